"""Newsreaders and fetchers, in plain text and over TLS."""

import contextlib
import nntplib
import socket
import ssl
import threading

from harness import INN_TOOLS, PATIENCE_S, Case, Inn, Node, Terminal, eventually, run

ARTICLES = [
    b"Path: made-up.example!not-for-mail\nFrom: Ansa <ansa@made-up.example>\nNewsgroups: made.up\nSubject: Tides %d\n"
    b"Date: %d Jan 1999 00:00:00 +0000\nMessage-ID: <%d@made-up.example>\n\n.High water came late.\n" % (n, n, n)
    for n in range(1, 6)
]


class Tap:
    """Passes one connection on to a port, and keeps what the client sends."""

    def __init__(self, case: Case, target: int) -> None:
        self.listener = case.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(PATIENCE_S)
        self.port, self.sent = self.listener.getsockname()[1], bytearray()
        threading.Thread(target=self.relay, args=[target], daemon=True).start()

    def relay(self, target: int) -> None:
        with self.listener.accept()[0] as client, socket.create_connection(("127.0.0.1", target)) as server:
            threading.Thread(target=self.copy, args=[server, client, bytearray()], daemon=True).start()
            self.copy(client, server, self.sent)

    @staticmethod
    def copy(source: socket.socket, sink: socket.socket, kept: bytearray) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                kept += data
                sink.sendall(data)


class Clients(Case):
    def setUp(self) -> None:
        self.node, self.home = Node(self), self.folder()
        self.node.load(ARTICLES)
        self.node.json("user", "add", "ansa", "--post", "--password-stdin", stdin=b"sesame\n")
        self.node.serve("--nntps", "127.0.0.1:0")
        self.tls_port = self.node.port_of("nntps")
        self.certificate = self.node.data / "tls-certificate.pem"

    def test_nntplib(self) -> None:
        context = ssl.create_default_context(cafile=self.certificate)
        upgraded = self.node.reader()
        upgraded.starttls(context)
        for n, client in enumerate([upgraded, nntplib.NNTP_SSL("localhost", self.tls_port, ssl_context=context)]):
            with client:
                client.login("ansa", "sesame", usenetrc=False)
                client.post(b"From: ansa@made-up.example\nNewsgroups: made.up\nSubject: Again\n\n.\n")
                self.assertEqual(client.group("made.up")[1], 6 + n)
                self.assertEqual(client.body(6 + n)[1].lines, [b"."])

    def test_suck(self) -> None:
        for options in (["-N", self.node.port], ["-ssl", "-N", self.tls_port, "-U", "ansa", "-P", "sesame"]):
            folder = self.folder()
            (folder / "sucknewsrc").write_text("made.up 0\n")
            text = run("suck", "127.0.0.1", "-H", "-q", "-dt", folder, "-dd", folder, "-dm", folder, *options)
            self.assertEqual(text.count(b"High water came late."), 5)

    def test_pullnews_from_the_node_and_into_it(self) -> None:
        inn, sink = Inn(self, ["made.up"]), Node(self, "sink.test")
        sink.json("peer", "add", "fetcher.test", "--from", "127.0.0.1")
        sink.serve()
        for source, target in ((self.node, inn), (inn, sink)):
            marks = self.folder() / "marks"
            marks.write_text(f"127.0.0.1:{source.port}\n\tmade.up\n")
            environment = {"INNCONF": str(inn.folder / "etc/inn.conf"), "HOME": str(self.home), "PATH": "/usr/bin:/bin"}
            run(INN_TOOLS / "pullnews", "-c", marks, "-s", f"127.0.0.1:{target.port}", env=environment)
        self.assertEqual(sink.json("status")["root"], self.node.json("status")["root"])

    def test_tin_over_tls_with_a_login(self) -> None:
        (self.home / ".tin").mkdir()
        (self.home / ".tin/tinrc").write_text(f"tls_ca_cert_file={self.certificate}\n")
        (self.home / ".newsrc").write_text("made.up:\n")
        (self.home / ".newsauth").write_text(f"localhost:{self.tls_port} sesame ansa\nlocalhost sesame ansa\n")
        (self.home / ".newsauth").chmod(0o600)
        tin = Terminal(self, self.home, "tin", "-r", "-T", "-A", "-g", "localhost", "-p", self.tls_port)
        tin.expect("5  made.up", "Enter")
        tin.expect("Tides 5", "Enter")
        tin.expect(".High water came late.")

    def test_tin_logs_in_when_it_first_posts(self) -> None:
        (self.home / ".tin").mkdir()
        editor = self.home / "editor"
        editor.write_text('#!/bin/sh\nfor last; do :; done\necho "Low water came early." >>"$last"\n')
        editor.chmod(0o700)
        (self.home / ".tin/tinrc").write_text("mail_address=Ansa <ansa@made-up.example>\n")
        (self.home / ".newsrc").write_text("made.up:\n")
        (self.home / ".newsauth").write_text(f"127.0.0.1:{self.node.port} sesame ansa\n127.0.0.1 sesame ansa\n")
        (self.home / ".newsauth").chmod(0o600)
        command = ["tin", "-r", "-g", "127.0.0.1", "-p", self.node.port]
        tin = Terminal(self, self.home, "env", f"VISUAL={editor}", *command)
        tin.expect("5  made.up", "w")
        tin.expect("Post subject", "Ebb", "Enter")
        tin.expect("p=post", "p")
        eventually("it is posted", lambda: self.node.count() == 6)

    def test_slrn_enters_a_group_by_its_overview(self) -> None:
        tap = Tap(self, self.node.port)
        (self.home / "newsrc").write_text("made.up:\n")
        (self.home / ".slrnrc").write_text('set hostname "made-up.example"\nset check_new_groups 0\n')
        server = f"news://127.0.0.1:{tap.port}"
        slrn = Terminal(self, self.home, "slrn", "--nntp", "-h", server, "-f", self.home / "newsrc")
        slrn.expect("made.up", "Enter")
        slrn.expect("Tides 5")
        self.assertIn(b"XOVER 1-5", tap.sent)
        self.assertNotIn(b"HEAD", tap.sent)

    def test_slrn_and_tin_open_a_group_that_another_member_keeps(self) -> None:
        for program in ("slrn", "tin"):
            member, home = Node(self, f"{program}.test"), self.folder()
            member.read_through(self.node)
            member.serve()
            eventually("the group is listed", lambda member=member: member.lists("made.up"))
            (home / ".tin").mkdir()
            (home / ".tin/tinrc").touch()
            (home / ".newsrc").write_text("made.up:\n")
            (home / ".slrnrc").write_text('set hostname "made-up.example"\nset check_new_groups 0\n')
            server = {
                "slrn": ["--nntp", "-h", f"news://127.0.0.1:{member.port}", "-f", home / ".newsrc"],
                "tin": ["-r", "-g", "127.0.0.1", "-p", member.port],
            }
            reader = Terminal(self, home, program, *server[program])
            reader.expect("made.up", "Enter")
            reader.expect("Tides 5", "Space" if program == "slrn" else "Enter")
            reader.expect(".High water came late.")
            self.assertEqual(member.count(), 0)

    def test_slrn(self) -> None:
        for server in (f"news://127.0.0.1:{self.node.port}", f"snews://localhost:{self.tls_port}"):
            home = self.folder()
            (home / "newsrc").write_text("made.up:\n")
            (home / ".slrnrc").write_text('set hostname "made-up.example"\nset check_new_groups 0\n')
            slrn = Terminal(self, home, "slrn", "--nntp", "-h", server, "-f", home / "newsrc")
            slrn.expect("made.up", "Enter")
            slrn.expect("Tides 5", "Space")
            slrn.expect(".High water came late.")
