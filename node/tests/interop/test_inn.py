"""Compeer as INN's peer, and as its reader."""

import email.utils
import nntplib
import os
import subprocess
import sys

from harness import CORPORA, Case, Inn, Node, Server, body_lines, eventually, groups_of, header, run, twenty_news


def ids_on(server: Server) -> set[str]:
    found = set()
    with server.reader() as reader:
        for group in reader.list()[1]:
            if int(group.last) >= int(group.first):
                reader.group(group.group)
                found |= {message_id for _, message_id in reader.xhdr("Message-ID", "1-")[1]}
    return found


def assert_bodies(server: Server, ids: set[str]) -> None:
    """Asks for many at once, since INN takes 40 ms over each lone request."""
    with server.reader() as reader:
        for start in range(0, len(ids), 200):
            some = sorted(ids)[start : start + 200]
            reader.sock.sendall("".join(f"BODY {message_id}\r\n" for message_id in some).encode())
            for message_id in some:
                assert reader._getlongresp()[1] == body_lines(twenty_news()[message_id]), message_id


class Feeds(Case):
    def test_20news_goes_both_ways_and_nothing_loops(self) -> None:
        """The node feeds two INNs. The first feeds it; the second is stopped and started in mid-feed."""
        node, articles = Node(self), list(twenty_news().values())
        node.serve("--reader-edition", "raw")
        first, second = Inn(self, groups_of(articles), feed_to=node.port), Inn(self, groups_of(articles))
        node.json(
            "peer", "add", first.name, "--from", "127.0.0.1", "--to", f"127.0.0.1:{first.port}", "--edition", "raw"
        )
        node.json("peer", "add", second.name, "--to", f"127.0.0.1:{second.port}", "--edition", "raw", "--history")

        def feed(inn: Inn) -> dict:
            return next(peer for peer in node.json("peer", "list") if peer["name"] == inn.name)

        taken = first.load(articles[:5000])
        eventually("the feed is under way", lambda: feed(second)["accepted"] > 0)
        second.stop()
        taken |= first.load(articles[5000:])
        self.assertEqual(len(taken), len(articles) - 3)
        eventually("the node has them all", lambda: node.count() == len(taken))
        assert_bodies(node, taken)
        self.assertGreater(feed(second)["backlog"], 0)

        second.start()
        eventually("the backlog shrinks", lambda: feed(second)["accepted"] > 6000)
        second.stop()
        second.start()
        node.load([text for message_id, text in twenty_news().items() if message_id not in taken])
        eventually("both feeds drain", lambda: feed(first)["backlog"] == feed(second)["backlog"] == 0)
        self.assertEqual(ids_on(second), taken)
        assert_bodies(second, taken)
        self.assertEqual((feed(first)["accepted"], feed(first)["refused"]), (0, {}))

        posted = node.json("post", "--groups", "sci.space", stdin=b"Made up.\n")["message_id"]
        eventually("the post is sent", lambda: feed(first)["accepted"] == 1)
        with first.reader() as reader:
            self.assertIn(f"Path: {first.name}!node.test!.POSTED!not-for-mail".encode(), reader.head(posted)[1].lines)

    def test_a_retransfer_delivers_exactly_the_range(self) -> None:
        node = Node(self)
        node.json("import", CORPORA / "20news.tar.gz")
        node.serve()
        inn = Inn(self, groups_of(list(twenty_news().values())))
        node.json("peer", "add", inn.name, "--to", f"127.0.0.1:{inn.port}", "--edition", "raw")
        request = f"X-RETRANSFER-TO {inn.name} sci.space,sci.med 1993-04-20 1993-04-22"
        with node.reader() as client:
            self.assertRaisesRegex(nntplib.NNTPPermanentError, "^502", client._shortcmd, request)
            node.json("peer", "add", inn.name, "--from", "127.0.0.1")
            self.assertRaisesRegex(nntplib.NNTPPermanentError, "^502", client._shortcmd, "X-RETRANSFER-TO localhost")
            self.assertRegex(client._shortcmd(request), "^290")
        eventually("the job is done", lambda: node.json("retransfer", "--list")[0]["done"])

        def is_due(article: bytes) -> bool:
            if not {"sci.space", "sci.med"} & set(groups_of([article])):
                return False
            moment = email.utils.mktime_tz(email.utils.parsedate_tz(header(article, b"Date").decode()))
            return 735_264_000 <= moment < 735_264_000 + 3 * 86_400

        due = {message_id for message_id, article in twenty_news().items() if is_due(article)}
        self.assertGreater(len(due), 100)
        self.assertEqual(ids_on(inn), due)

    def test_a_home_node_posts_through_a_reader_account(self) -> None:
        node, inn = Node(self), Inn(self, ["made.up"])
        node.serve()
        node.json("peer", "add", inn.name, "--to", f"127.0.0.1:{inn.port}", "--post", "--edition", "raw")
        posted = node.json("post", "--groups", "made.up", stdin=b"Made up.\n")["message_id"]
        eventually("the post is sent", lambda: node.json("peer", "list")[0]["backlog"] == 0)
        self.assertEqual(ids_on(inn), {posted}, node.json("peer", "list"))


# Sends its standard input to a port of 192.0.2.1, and prints all that is answered.
RELAY = """
import socket, sys
with socket.create_connection(("192.0.2.1", int(sys.argv[1])), 120) as link:
    link.sendall(sys.stdin.buffer.read())
    sys.stdout.buffer.write(link.makefile("rb").read())
"""


class Logins(Case):
    def test_a_feeder_without_tls_logs_in_only_if_it_is_let(self) -> None:
        """Both ends are in a network namespace of this test's own, at an address that is not loopback."""
        space = f"compeer-{os.getpid()}-login"
        run("ip", "netns", "add", space)
        self.addCleanup(run, "ip", "netns", "delete", space)
        run("ip", "-n", space, "-batch", "-", stdin=b"link set lo up\naddress add 192.0.2.1/32 dev lo\n")
        inside = ["ip", "netns", "exec", space]
        node = Node(self)
        for name in ("far.test", "ansa"):
            node.json("user", "add", name, "--password-stdin", stdin=b"open sesame\n")
        node.json("peer", "add", "far.test")
        command = node.command("serve", "--nntp", "192.0.2.1:119", "--mesh", "off", "--http", "off", "--imap", "off")
        node.process = subprocess.Popen([*inside, *command], stdout=subprocess.PIPE)
        node.process.stdout.readline()

        def codes(name: str) -> list[bytes]:
            commands = f"AUTHINFO USER {name}\r\nAUTHINFO PASS open sesame\r\nMODE STREAM\r\nQUIT\r\n"
            answers = run(*inside, sys.executable, "-c", RELAY, 119, stdin=commands.encode())
            return [line[:3] for line in answers.splitlines()[1:-1]]

        refused = [b"483", b"483", b"502"]
        self.assertEqual(codes("far.test"), refused)
        node.json("user", "add", "far.test", "--plain-login", "--password-stdin", stdin=b"open sesame\n")
        self.assertEqual(codes("ansa"), refused)
        self.assertEqual(codes("far.test"), [b"381", b"281", b"203"])


class Pulls(Case):
    def test_an_interrupted_pull_fetches_only_the_rest(self) -> None:
        node, articles = Node(self), list(twenty_news().values())
        inn = Inn(self, groups_of(articles))
        taken, pull = inn.load(articles), ("pull", f"nntp://127.0.0.1:{inn.port}")
        with subprocess.Popen(node.command(*pull, "--rate", "1MB")) as slow:
            eventually("the pull is under way", lambda: (node.data / "control.sock").exists() and node.count() > 2000)
            slow.kill()
        held = node.count()
        self.assertLess(held, len(taken))
        report = node.json(*pull, "--keep-numbers")
        self.assertEqual((report["fetched"], report["lacking"]), (len(taken) - held,) * 2)
        self.assertEqual(node.json(*pull)["bytes"], 0)
        node.serve("--reader-edition", "raw")
        assert_bodies(node, taken)

    def test_the_whole_list_of_groups_loads(self) -> None:
        node = Node(self)
        node.json("group", "load", CORPORA / "isc-active.gz", CORPORA / "isc-newsgroups.gz")
        node.serve()
        with node.reader() as reader:
            self.assertEqual(len(reader.list()[1]), 45_185)
            self.assertIn("LISP", reader.description("comp.lang.lisp"))
