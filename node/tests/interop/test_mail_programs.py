"""IMAP and POP3 clients."""

import email
import imaplib
import ssl

from harness import Case, Node, Terminal, body_lines, eventually, header, run, twenty_news
from test_clients import ARTICLES, Tap


class MailPrograms(Case):
    def start(self, articles: list[bytes], password: str = "sesame") -> None:
        self.node, self.home = Node(self), self.folder()
        self.node.load(articles)
        self.node.json("user", "add", "ansa", "--edition", "raw", "--password-stdin", stdin=password.encode())
        ports = [word for flag in ("--imap", "--imaps", "--pop3", "--pop3s") for word in (flag, "127.0.0.1:0")]
        self.node.serve(*ports)
        self.certificate = self.node.data / "tls-certificate.pem"

    def test_mbsync_mirrors_a_group_and_then_fetches_only_what_is_new(self) -> None:
        articles = [text for text in twenty_news().values() if b"sci.space" in header(text, b"Newsgroups").split(b",")]
        self.start(articles[:-5])
        (self.home / "rc").write_text(
            f"IMAPStore node\nHost localhost\nPort {self.node.port_of('imap')}\nUser ansa\nPass sesame\n"
            f"SSLType STARTTLS\nCertificateFile {self.certificate}\n\n"
            f"MaildirStore here\nPath {self.home}/\nInbox {self.home}/INBOX\nSubFolders Verbatim\n\n"
            "Channel news\nFar :node:\nNear :here:\nPatterns sci/space\nCreate Near\nSync Pull\nSyncState *\n"
        )

        def fetched() -> int:
            return run("mbsync", "-c", self.home / "rc", "-Dn", "news").count(b"BODY.PEEK[]")

        self.assertEqual((fetched(), fetched()), (len(articles) - 5, 0))
        self.node.load(articles[-5:])
        self.assertEqual(fetched(), 5)
        mirrored = [file.read_bytes() for file in (self.home / "sci/space/new").iterdir()]
        bodies = [{header(text, b"Message-ID"): body_lines(text) for text in all} for all in (mirrored, articles)]
        self.assertEqual(*bodies)

    def test_mpop_downloads_a_followed_group_once_and_its_deletions_mark_as_read(self) -> None:
        articles = [text for text in twenty_news().values() if b"sci.space" in header(text, b"Newsgroups").split(b",")]
        self.start(articles[:-5])
        imap = self.enterContext(imaplib.IMAP4("127.0.0.1", self.node.port_of("imap")))
        imap.login("ansa", "sesame")
        imap.subscribe("sci.space")
        for folder in ("new", "cur", "tmp"):
            (self.home / folder).mkdir()

        def download(service: str, *flags: str) -> list[bytes]:
            server = ["--host=localhost", f"--port={self.node.port_of(service)}", "--tls=on"]
            login = [f"--tls-trust-file={self.certificate}", "--user=ansa", "--passwordeval=echo sesame"]
            files = [f"--delivery=maildir,{self.home}", f"--uidls-file={self.home}/uidls"]
            run("mpop", "-Q", *server, *login, *files, *flags)
            return [file.read_bytes() for file in (self.home / "new").iterdir()]

        self.assertEqual(len(download("pop3", "--keep=on")), len(articles) - 5)
        self.node.load(articles[-5:])
        downloaded = download("pop3s", "--tls-starttls=off", "--keep=off")
        bodies = [{header(text, b"Message-ID"): body_lines(text) for text in all} for all in (downloaded, articles)]
        self.assertEqual((len(downloaded), bodies[0]), (len(articles), bodies[1]))
        counts = imap.status("sci.space", "(MESSAGES UNSEEN)")[1]
        self.assertEqual(counts, [b'"sci.space" (MESSAGES %d UNSEEN 0)' % len(articles)])

    def test_mbsync_logs_in_with_a_password_that_is_not_ascii(self) -> None:
        self.start(ARTICLES, "passwörd1")
        (self.home / "rc").write_text(
            f"IMAPStore node\nHost 127.0.0.1\nPort {self.node.port_of('imap')}\nUser ansa\nPass passwörd1\n"
            "SSLType None\nAuthMechs LOGIN\n\n"
            f"MaildirStore here\nPath {self.home}/\nInbox {self.home}/INBOX\nSubFolders Verbatim\n\n"
            "Channel news\nFar :node:\nNear :here:\nPatterns made/up\nCreate Near\nSync All\nSyncState *\n",
            encoding="utf-8",
        )
        run("mbsync", "-c", self.home / "rc", "news")
        self.assertEqual(len(list((self.home / "made/up/new").iterdir())), 5)

    def mutt(self) -> tuple[Terminal, Tap]:
        self.start([*ARTICLES[:4], ARTICLES[4].replace(b"late.", "late in Köln.".encode())])
        tap = Tap(self, self.node.port_of("imap"))
        (self.home / "rc").write_text(
            f"set folder=imap://ansa@127.0.0.1:{tap.port}/ spoolfile=+made.up imap_pass=sesame\n"
            "set ssl_starttls=no ssl_force_tls=no quit=yes mark_old=no sleep_time=0\n"
        )
        return Terminal(self, self.home, "mutt", "-n", "-F", self.home / "rc"), tap

    def test_mutt_syncs_what_it_has_read(self) -> None:
        mutt, tap = self.mutt()
        mutt.expect("Tides 5", "Enter")
        mutt.expect(".High water came late.", "q", "$")
        eventually("it syncs", lambda: b"EXPUNGE" in tap.sent)
        eventually("it says how that went", lambda: "5 kept" in mutt.screen() or "failed" in mutt.screen())
        self.assertNotIn("failed", mutt.screen())

    def test_mutt_has_the_server_search_for_a_word_that_is_not_ascii(self) -> None:
        mutt, tap = self.mutt()
        mutt.expect("Tides 5", "l", "=b Köln", "Enter")
        mutt.expect("Msgs:1/5")
        self.assertIn('"Köln"'.encode(), tap.sent)

    def test_imaplib(self) -> None:
        self.start(ARTICLES)
        context = ssl.create_default_context(cafile=self.certificate)
        upgraded = imaplib.IMAP4("localhost", self.node.port_of("imap"))
        upgraded.starttls(context)
        direct = imaplib.IMAP4_SSL("localhost", self.node.port_of("imaps"), ssl_context=context)
        for n, client in enumerate([upgraded, direct], 1):
            with client:
                client.login("ansa", "sesame")
                self.assertIn(b'(\\HasNoChildren) "." "made.up"', client.list()[1])
                self.assertEqual(client.select("made.up"), ("OK", [b"5"]))
                self.assertEqual(client.search(None, "UNSEEN")[1][0].split()[0], b"%d" % n)
                message = email.message_from_bytes(client.uid("FETCH", str(n), "(RFC822)")[1][0][1])
                self.assertEqual(message["Subject"], f"Tides {n}")
                self.assertEqual(message.get_payload(), ".High water came late.\r\n")
                self.assertEqual(client.sort("(REVERSE DATE)", "UTF-8", "ALL")[1], [b"5 4 3 2 1"])
                self.assertEqual(client.append("made.up", None, None, ARTICLES[0])[0], "NO")

    def test_neomutt_reads_and_what_it_has_read_stays_read(self) -> None:
        self.start(ARTICLES)
        (self.home / "rc").write_text(
            f"set folder=imaps://ansa@localhost:{self.node.port_of('imaps')}/ spoolfile=+made.up imap_pass=sesame\n"
            f"set ssl_ca_certificates_file={self.certificate} sort=threads quit=yes mark_old=no\n"
        )
        mutt = Terminal(self, self.home, "neomutt", "-n", "-F", self.home / "rc")
        mutt.expect("Tides 5", "Enter")
        mutt.expect(".High water came late.", "q", "q")
        mutt.expect("Exited with 0")
        with imaplib.IMAP4("127.0.0.1", self.node.port_of("imap")) as client:
            client.login("ansa", "sesame")
            self.assertEqual(client.status("made.up", "(UNSEEN)")[1], [b'"made.up" (UNSEEN 4)'])
