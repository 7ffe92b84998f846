"""Clients that send too much, or take too little."""

import contextlib
import socket
import ssl
import zlib
from collections.abc import Iterable
from pathlib import Path

from harness import CORPORA, Case, Node

MIB = 1 << 20


class Floods(Case):
    def setUp(self) -> None:
        self.node = Node(self)
        self.node.json("import", CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz")
        self.node.json("peer", "add", "flood.test", "--from", "127.0.0.1")
        self.node.serve()
        self.start_mib = self.peak_mib()

    def peak_mib(self) -> int:
        return int(Path(f"/proc/{self.node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

    def connect(self, command: bytes = b"DATE") -> socket.socket:
        link = self.enterContext(socket.create_connection(("127.0.0.1", self.node.port), 60))
        link.recv(999)
        link.sendall(command + b"\r\n")
        link.recv(999)
        return link

    def assert_contained(self) -> None:
        with self.node.reader() as reader:
            reader.group("comp.lang.lisp")
            self.assertTrue(reader.body(1)[1].lines)
        self.assertLess(self.peak_mib() - self.start_mib, 48)

    def assert_cut_off(self, link: socket.socket, parts: Iterable[bytes]) -> None:
        with self.assertRaises(ConnectionError):
            for part in parts:
                link.sendall(part)
        self.assert_contained()

    def test_an_endless_line(self) -> None:
        self.assert_cut_off(self.connect(), [b"x" * MIB] * 1000)

    def test_an_oversized_article_and_an_endless_one(self) -> None:
        link = self.connect(b"IHAVE <1@made-up.example>")
        link.sendall(b"Newsgroups: a.b\r\n\r\n" + b"x\r\n" * (20 * MIB) + b".\r\n")
        self.assertRegex(link.recv(999), b"^437 .* over 4.0 MiB")
        self.assert_cut_off(self.connect(b"IHAVE <1@made-up.example>"), [b"x" * MIB] * 1000)

    def test_a_compression_bomb(self) -> None:
        for start in (b"", b"TAKETHIS <1@made-up.example>\r\n"):
            packer = zlib.compressobj(9, wbits=-15)
            head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
            bomb = packer.compress(b"x" * 100 * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
            self.assert_cut_off(self.connect(b"COMPRESS DEFLATE"), [head] + [bomb] * 1000)

    def test_clients_that_never_read(self) -> None:
        for _ in range(10):
            link = self.connect(b"GROUP comp.lang.lisp")
            link.settimeout(0.5)
            with self.assertRaises(TimeoutError):
                for _ in range(1000):
                    link.sendall(b"OVER 1-\r\n" * 100_000)
        self.assert_contained()

    def test_commands_behind_starttls(self) -> None:
        link = self.connect(b"STARTTLS\r\nGROUP comp.lang.lisp")
        context = ssl.create_default_context(cafile=self.node.data / "tls-certificate.pem")
        with contextlib.closing(context.wrap_socket(link, server_hostname="localhost")) as secure:
            secure.sendall(b"STAT\r\n")
            self.assertRegex(secure.recv(999), b"^412 ")
        self.assert_contained()
