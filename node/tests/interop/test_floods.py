"""Clients that send too much, or take too little."""

import contextlib
import http.client
import socket
import ssl
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from harness import CORPORA, PATIENCE_S, Case, Node

MIB = 1 << 20


def peak_mib(node: Node) -> int:
    return int(Path(f"/proc/{node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


class Floods(Case):
    def setUp(self) -> None:
        self.node = Node(self)
        self.node.json("import", CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz")
        self.node.json("peer", "add", "flood.test", "--from", "127.0.0.1")
        self.node.serve()
        self.start_mib = peak_mib(self.node)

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
        self.assertLess(peak_mib(self.node) - self.start_mib, 48)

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


class StalledReaders(Case):
    """A crowd asks for long replies and reads none. Others are served, and the first can still read on later."""

    BODY = b"".join(b"Line %07d of a long article. %s\r\n" % (n, b"tide " * 190) for n in range(4100))
    CROWD = 100

    def setUp(self) -> None:
        self.node = Node(self)
        head = b"From: ansa@made-up.example\r\nNewsgroups: made.up\r\nMessage-ID: <1@made-up.example>\r\n\r\n"
        self.node.load([head + self.BODY])
        self.node.json("user", "add", "ansa", "--edition", "raw", "--password-stdin", stdin=b"sesame\n")

    def serve(self) -> None:
        self.node.serve("--http", "127.0.0.1:0", "--imap", "127.0.0.1:0", "--reader-edition", "raw")
        self.node.json("search", "indexed")
        self.start_mib = peak_mib(self.node)

    def stall(self, service: str, request: bytes, start: bytes) -> socket.socket:
        """Returns once the reply has begun with `start`. It has read nothing."""
        link = self.enterContext(socket.socket())
        link.settimeout(PATIENCE_S)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
        # With the huge segments of loopback, the kernel would take a whole reply off the node's hands.
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        link.connect(("127.0.0.1", self.node.port_of(service)))
        link.sendall(request)
        deadline = time.monotonic() + PATIENCE_S
        while start not in link.recv(9999, socket.MSG_PEEK):
            self.assertLess(time.monotonic(), deadline, "the reply never began")
            time.sleep(0.005)
        return link

    def read_until(self, link: socket.socket, end: bytes) -> bytes:
        text = bytearray()
        while not text.endswith(end):
            text += (more := link.recv(MIB))
            self.assertTrue(more, "the reply was cut off")
        return bytes(text)

    def assert_contained(self) -> None:
        # The replies' 64 MiB, and what the allocator keeps of making them. Held whole, they take over 400.
        self.assertLess(peak_mib(self.node) - self.start_mib, 200)

    def test_an_article_by_nntp(self) -> None:
        self.serve()
        links = [self.stall("nntp", b"BODY <1@made-up.example>\r\n", b"222 ") for _ in range(self.CROWD)]
        for link in (links[-1], links[0]):
            self.assertTrue(self.read_until(link, b"\r\n.\r\n").endswith(b">\r\n" + self.BODY + b".\r\n"))
        self.assert_contained()

    def test_the_list_of_groups(self) -> None:
        names = [b"made.%05d.%s" % (n, b"long" * 55) for n in range(20_000)]
        active = self.folder() / "active"
        active.write_bytes(b"".join(name + b" 0 1 y\n" for name in names))
        self.node.json("group", "load", active)
        self.serve()
        links = [self.stall("nntp", b"LIST ACTIVE\r\n", b"215 ") for _ in range(self.CROWD)]
        for link in (links[-1], links[0]):
            lines = self.read_until(link, b"\r\n.\r\n").splitlines()
            self.assertTrue([line.split()[0] for line in lines[2:-1]] == [*names, b"made.up"])
        self.assert_contained()

    def test_a_fetch_that_names_the_text_many_times(self) -> None:
        self.serve()
        items = b" ".join([b"BODY.PEEK[TEXT]"] * 32)
        request = b"a LOGIN ansa sesame\r\nb SELECT made.up\r\nc FETCH 1 (%s)\r\n" % items
        links = [self.stall("imap", request, b"* 1 FETCH") for _ in range(16)]
        self.assertEqual(self.read_until(links[0], b"c OK FETCH is done\r\n").count(self.BODY), 32)
        self.assert_contained()

    def test_a_download(self) -> None:
        self.serve()
        request = b"GET /raw/1@made-up.example HTTP/1.1\r\nHost: localhost\r\n\r\n"
        links = [self.stall("http", request, b"200 OK") for _ in range(self.CROWD)]
        for link in (links[-1], links[0]):
            with http.client.HTTPResponse(link) as response:
                response.begin()
                self.assertTrue(response.read().endswith(b"\r\n\r\n" + self.BODY))
        self.assert_contained()
