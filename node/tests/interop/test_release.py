"""Today's program against the first release, which COMPEER_RELEASE names: its data, its interface, and its peers."""

import json
import nntplib
import os
import re
import shutil
import subprocess
import threading
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import COMPEER, PATIENCE_S, Case, Node, eventually, run
from scripted_s3 import BUCKET, ScriptedS3

RELEASE = os.environ["COMPEER_RELEASE"]
EDITIONS = ["raw", "pur", "cur"]
NEWER = "was written by a newer version of Compeer: upgrade to open it"
PASSWORD = "made-up secret"
# The lock is the key's hash, by `openssl dgst -sha256`.
LOCK = "Cancel-Lock: sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\n"
KEY = "Cancel-Key: sha256:c2VzYW1l\n"
WORDS = ["rye", "spelt", "oven", "crust", "flour", "salt", "yeast", "knead", "loaf", "crumb", "steam"]


def id_of(n: int) -> str:
    return f"<{n}@made-up.example>"


def article(n: int, headers: str = "", groups: str = "") -> bytes:
    """By one of seven writers, in one or two groups, and unlike any other."""
    groups = groups or ["made.up", "made.down", "made.up,made.down"][n % 3]
    body = " ".join(f"{WORDS[n * k % len(WORDS)]}{n * k}" for k in range(1, 12))
    return (
        f"Path: made-up.example\nFrom: Writer {n % 7} <w{n % 7}@made-up.example>\nNewsgroups: {groups}\n"
        f"Subject: Number {n}\nDate: {n % 28 + 1} Jan {1990 + n % 9} 12:00 GMT\nMessage-ID: {id_of(n)}\n"
        f"{headers}\nBread: {body}\n"
    ).encode()


def articles(first: int, count: int) -> list[bytes]:
    return [article(n) for n in range(first, first + count)]


def conversation() -> list[bytes]:
    """Makes writer 1 an Old author, by answering three others and being answered by them."""
    answers = {603: 2, 610: 3, 617: 4, 604: 603, 612: 610, 620: 617}
    return [article(n, f"References: {id_of(parent)}\n") for n, parent in answers.items()]


def cancel(n: int) -> bytes:
    return article(1000 + n, f"Control: cancel {id_of(n)}\n{KEY}")


def feed(node: Node, *news: bytes) -> None:
    """As a peer on loopback, which the node must know of."""
    with nntplib.NNTP("127.0.0.1", node.port, timeout=PATIENCE_S) as peer:
        for text in news:
            peer.ihave(re.search(rb"^Message-ID: (.*)$", text, re.MULTILINE)[1].decode(), text)


def post(node: Node, subject: str) -> str:
    return node.json("post", stdin=f"Newsgroups: made.up\nSubject: {subject}\n\n{subject}\n".encode())["message_id"]


def has(node: Node, message_id: str) -> bool:
    with node.reader() as reader:
        try:
            return bool(reader.stat(message_id))
        except nntplib.NNTPTemporaryError as refusal:
            assert refusal.response.startswith("430"), refusal
            return False


def serve(node: Node, *args: object) -> Node:
    node.serve("--reader-edition", "raw", *args)
    return node


def bucket_section(s3: ScriptedS3) -> str:
    keys = 'access_key_id = "made-up-id"\nsecret_access_key = "made-up-secret"'
    return f'[bucket]\nurl = "s3://{BUCKET}"\nendpoint = "{s3.url}"\n{keys}\n'


def holdings(node: Node) -> tuple[int, str]:
    status = node.json("status")
    return status["articles"], status["root"]


def refusal_of(node: Node, *args: object) -> str:
    done = subprocess.run(node.command(*args), capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert done.returncode != 0 and done.stderr.count("\n") == 1, done
    return done.stderr


def setUpModule() -> None:
    assert Path(RELEASE).read_bytes() != Path(COMPEER).read_bytes(), "COMPEER_RELEASE is today's program"


class Data(Case):
    def write(self) -> tuple[Node, Node]:
        """A founder that has lived through most of what the journal can record, and a member."""
        node, member = Node(self, "one.test", RELEASE), Node(self, "two.test", RELEASE)
        for edition in EDITIONS:
            node.json("user", "add", edition, "--edition", edition, "--password-stdin", stdin=PASSWORD.encode())
        node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")
        node.json("group", "add", "made.empty", "--moderated", "--description", "Nothing yet")
        node.load(articles(1, 60))
        serve(node)
        member.load(articles(61, 20))
        member.json("join", node.json("invite")["ticket"])
        node.json("member", "trust", "two.test")

        feed(node, *(article(n, LOCK) for n in (81, 82, 83)), cancel(81), cancel(90))
        feed(node, article(84, f"Supersedes: {id_of(82)}\n{KEY}"))
        for verdict, writer in [("vouch", 1), ("vouch", 2), ("ban", 3), ("ban", 2), ("clear", 2), ("bot", 4)]:
            node.json("author", verdict, id_of(writer))
        node.json("takedown", id_of(5))
        node.json("takedown", "--purge", id_of(6))
        node.json("takedown", id_of(91))
        node.load([article(n) + b"Another ending.\n" for n in (7, 8)])
        node.json("variant", "prefer", id_of(8))
        serve(member)
        member.json("takedown", id_of(9))
        member.json("author", "ban", id_of(12))
        eventually("the member's verdict holds", lambda: node.json("why", id_of(12))["edition"] == "raw")
        eventually("the member's takedown holds", lambda: not has(node, id_of(9)))
        post(node, "In the open pack")
        node.json("search", "bread")
        member.shut_down()
        return node, member

    def editions(self, node: Node) -> dict[str, Any]:
        """All that a reader of each edition gets: each group's figures, and its numbers with their articles."""
        seen = {}
        for edition in EDITIONS:
            with node.reader() as reader:
                reader.login(edition, PASSWORD, usenetrc=False)
                seen[edition] = {}
                for group in reader.list()[1]:
                    _, count, low, high, _ = reader.group(group.group)
                    rows = reader.over((low, high))[1] if count else []
                    numbered = [(number, row, reader.article(number)[1].lines) for number, row in rows]
                    seen[edition][group.group] = (group.flag, count, low, numbered)
        return seen

    def facts(self, node: Node) -> dict[str, Any]:
        status = node.json("status")
        return {
            **{name: status[name] for name in ("node", "name", "articles", "groups", "root", "editions", "variants")},
            "verdicts": [(one["subject"], one["verdict"], one.get("by")) for one in node.json("author", "verdicts")],
            "members": sorted((one["node"], one["name"], one["trusted"]) for one in node.json("member", "list")),
            "found": node.json("search", "bread")["total"],
        }

    def test_a_directory_of_the_release_opens_with_the_same_articles_and_numbers(self) -> None:
        old, member = self.write()
        editions, facts = self.editions(old), self.facts(old)
        counts = [facts["editions"][edition] for edition in EDITIONS]
        self.assertTrue(counts[0] > counts[1] > counts[2] > 0, f"the editions should differ: {counts}")
        old.shut_down()
        journal = (old.data / "archive/journal-a/000000000001.log").read_text()
        for entry in ['"move"', '"cancel"', '"supersede"', '"takedown"', '"notice"', '"verdict"', '"trusted-verdict"']:
            self.assertIn(entry, journal)

        for keeps_index in (True, False):
            with self.subTest(keeps_index=keeps_index):
                node = Node(self)
                shutil.rmtree(node.data)
                shutil.copytree(old.data, node.data, ignore=None if keeps_index else shutil.ignore_patterns("index"))
                serve(node)
                self.assertEqual(self.editions(node), editions)
                self.assertEqual(self.facts(node), facts)
                self.assertEqual(node.json("verify")["damaged"], 0)

                # What was removed stays out, and a cancel still waits for its target.
                node.load([article(5), article(6), article(9), article(91), article(81, LOCK), article(82, LOCK)])
                node.load([article(90, LOCK)])
                self.assertEqual([n for n in (5, 6, 9, 81, 82, 90, 91) if has(node, id_of(n))], [])
                newest = post(node, "After the upgrade")
                with node.reader() as reader:
                    high = reader.group("made.up")[3]
                    self.assertEqual(reader.stat(high)[2], newest)
                self.assertGreater(high, max(row[0] for edition in editions.values() for row in edition["made.up"][3]))
                if not keeps_index:
                    serve(member)
                    member.json("join", node.json("invite")["ticket"])
                    self.assertTrue(has(member, newest))
                node.stop()

    def test_the_newer_rules_of_curation_say_what_they_will_move_and_wait_to_be_applied(self) -> None:
        node = Node(self, program=RELEASE)
        node.load(articles(1, 36))
        node.program = COMPEER
        with subprocess.Popen(
            node.command("serve", "--nntp", "127.0.0.1:0", "--mesh", "off", "--http", "off", "--imap", "off"),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as serving:
            stop = threading.Timer(PATIENCE_S, serving.terminate)
            stop.start()
            warning = next((line for line in serving.stderr if "newer rules" in line), "")
            stop.cancel()
            serving.terminate()
        # Four of every nine are from before 1994.
        self.assertIn("will move 16 articles", warning)
        self.assertEqual(node.json("status")["editions"]["cur"], 0)
        self.assertEqual(node.json("policy", "apply")["moved"], 16)
        self.assertEqual(node.json("status")["editions"]["cur"], 16)

    def test_a_backup_of_the_release_is_restored_and_kept_up_and_the_release_refuses_what_is_converted(self) -> None:
        node, backup = Node(self, program=RELEASE), self.folder() / "backup"
        node.load(articles(1, 60))
        post(node, "In the open pack")
        node.json("backup", backup)

        def without_archive(program: str) -> Node:
            spare = Node(self, program=program)
            shutil.rmtree(spare.data)
            return spare

        def restored() -> tuple[int, str]:
            spare = without_archive(COMPEER)
            spare.json("restore", backup)
            self.assertEqual(spare.json("verify")["damaged"], 0)
            return holdings(spare)

        self.assertEqual(restored(), holdings(node))
        node.program = COMPEER
        node.load(articles(61, 5))
        node.json("backup", backup)
        self.assertEqual(restored(), holdings(node))

        node.program = RELEASE
        archive = {path: path.read_bytes() for path in (node.data / "archive").rglob("*.*")}
        self.assertIn(NEWER, refusal_of(node, "status"))
        self.assertIn(NEWER, refusal_of(without_archive(RELEASE), "restore", backup))
        self.assertEqual({path: path.read_bytes() for path in (node.data / "archive").rglob("*.*")}, archive)


def help_of(program: str, command: tuple[str, ...]) -> str:
    return run(program, *command, "--help").decode()


def commands_of(program: str, command: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield command
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", help_of(program, command), re.MULTILINE)
    for name in re.findall(r"^  (\S+)", listed[1] if listed else "", re.MULTILINE):
        if name != "help":
            yield from commands_of(program, (*command, name))


def flags_in(text: str) -> set[tuple[str, str]]:
    """Each flag, long or short, with how a value follows it."""
    flags = set()
    for short, long, value in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)( <|\[=<)?", text, re.MULTILINE):
        flags |= {(name, value) for name in (short, long) if name}
    return flags


def required_in(text: str) -> set[str]:
    """The flags and the places of arguments that the usage line does not have in brackets."""
    usage = re.sub(r"\[.*?\]", "", re.search(r"^Usage: (.*)$", text, re.MULTILINE)[1])
    arguments = re.findall(r"<.*?>", re.sub(r"(?<= )--[\w-]+ <.*?>", "", usage))
    return {*re.findall(r"(?<= )--[\w-]+", usage), *(f"argument {place}" for place in range(len(arguments)))}


def shape_of(value: object, path: str = "") -> set[tuple[str, str]]:
    """The path of each field, with its type. All items of a list have one path, and so have all nodes' keys."""
    kinds = {dict: "object", list: "list", str: "text", int: "integer", float: "fraction", bool: "boolean"}
    shape = {(path, "present")}
    if value is None and path.endswith(".error"):
        # Whether a link has one just then is a matter of timing.
        shape.add((path, "text"))
    elif value is not None:
        shape.add((path, kinds[type(value)]))
    if isinstance(value, dict):
        for name, field in value.items():
            shape |= shape_of(field, f"{path}.{re.sub('[0-9a-f]{64}', 'KEY', name)}")
    if isinstance(value, list):
        for item in value:
            shape |= shape_of(item, f"{path}[]")
    return shape


class Tour:
    """Runs every command of one program, with something for each to show, and keeps the shapes of what they print."""

    def __init__(self, case: Case, program: str) -> None:
        self.shapes: set[tuple[str, str]] = set()
        self.visited: set[tuple[str, ...]] = set()
        self.files = case.folder()
        self.node, self.other, self.spare = (Node(case, f"{name}.test", program) for name in ("one", "two", "three"))
        self.import_and_curate()
        self.export()
        self.node.serve("--reader-edition", "raw", "--http", "127.0.0.1:0", log="off")
        self.note(("serve",), {"listen": self.node.listen})
        self.read_the_web()
        self.peer()
        self.federate()
        self.keep_the_archive(ScriptedS3(case))
        self.simulate()

    def note(self, command: tuple[str, ...], value: object) -> None:
        self.visited.add(command)
        self.shapes |= shape_of(value, " ".join(command) + ": ")

    def ask(self, command: str, *args: object, at: Node | None = None, stdin: bytes = b"", status: int = 0) -> Any:  # noqa: ANN401
        line = (at or self.node).command(*command.split(), *args)
        done = subprocess.run(line, input=stdin, capture_output=True, timeout=PATIENCE_S, check=False)
        assert done.returncode == status, f"{line} ended with {done.returncode}: {done.stderr!r}"
        value = json.loads(done.stdout)
        self.note(tuple(command.split()), value)
        return value

    def file(self, name: str, content: bytes) -> Path:
        (self.files / name).write_bytes(content)
        return self.files / name

    def import_and_curate(self) -> None:
        self.ask("init")
        texts = [*articles(1, 30), *conversation(), article(32, groups="made.brief")]
        texts += [article(1) + b"Another ending.\n", b"No article.\n"]
        self.ask("import", "-", stdin=b"".join(b"#! rnews %d\n%s" % (len(text), text) for text in texts))
        self.ask("group add", "made.empty", "--description", "Nothing yet")
        self.ask("group load", self.file("active", b"made.loaded 0 1 y\n"))
        self.ask("group list")
        self.ask("group remove", "made.empty")
        self.ask("user add", "ansa", "--password-stdin", stdin=PASSWORD.encode())
        self.ask("user list")
        self.ask("user remove", "ansa")
        self.ask("author review")
        for verdict, writer in [("off", 1), ("vouch", 5), ("bot", 6), ("ban", 7), ("clear", 5)]:
            self.ask(f"author {verdict}", id_of(writer))
            self.ask("author show", id_of(writer))
            self.ask("why", id_of(writer))
        self.ask("author verdicts")
        self.node.configure('[[curation.rules]]\nkind = "no"\nsubject = "Number 1?"')
        self.ask("policy preview")
        self.ask("policy apply")
        self.ask("variant list")
        for action in ("list", "show", "diff", "prefer"):
            self.ask(f"variant {action}", id_of(1))
        self.ask("takedown", id_of(6))
        self.ask("takedown", "--purge", id_of(7))
        self.ask("search", "bread")
        self.ask("post", stdin=b"Newsgroups: made.up\nSubject: Posted\n\nPosted.\n")
        self.ask("post", "--groups", "data.made", "--file", self.file("scan.bin", bytes(100)))
        self.ask("fetch", "--groups", "data.*", self.files / "fetched")
        self.ask("mail", "--groups", "made.up", stdin=b"From: ansa@made-up.example\nSubject: Mailed\n\nMailed.\n")

    def export(self) -> None:
        manifest = self.files / "manifest"
        self.ask("export", "--format", "mbox", "--manifest", manifest, self.files / "all.mbox")
        self.ask("manifest check", manifest, self.files / "all.mbox")
        self.ask("attest", self.files / "attested")
        self.ask("export", "--format", "lff", self.files / "library")
        self.ask("library find", self.files / "library", id_of(1))

    def read_the_web(self) -> None:
        def read(page: str, name: str) -> Any:  # noqa: ANN401
            with urllib.request.urlopen(f"http://{self.node.listen['http']}/api/v1/{page}{name}") as response:
                value = json.load(response)
            self.note(("GET", page), value)
            return value

        self.ask("search", "bread")
        for page, name in [("groups", ""), ("groups/", "made"), ("group/", "made.down"), ("search", "?q=bread")]:
            read(page, name)
        for page in ("id/", "thread/", "why/"):
            read(page, "603@made-up.example")
        read("author/", read("summary", "")["authors"][0]["id"])

    def peer(self) -> None:
        server = f"nntp://127.0.0.1:{self.node.port}"
        self.ask("pull", server, "--groups", "made.up", "--dry-run", at=self.other)
        self.ask("pull", server, "--groups", "made.up", "--subscribe", at=self.other)
        self.ask("status", at=self.other)
        self.ask("pull", server, "--unsubscribe", at=self.other)
        self.ask("peer add", "one.test", "--from", "127.0.0.1", at=self.other)
        serve(self.other)
        self.ask("peer add", "two.test", "--to", f"127.0.0.1:{self.other.port}", "--edition", "raw")
        self.ask("subscriber add", "spool", "--groups", "made.*", "--write", self.files / "spool")
        self.ask("subscriber add", "stuck", "--groups", "made.*", "--history", "--run", "false")
        self.ask("retransfer", "two.test", "made.down")
        self.ask("retransfer", "--list")
        posted = post(self.node, "Fed")
        eventually("it is fed", lambda: has(self.other, posted))
        eventually("a delivery fails", lambda: any(one["error"] for one in self.node.json("subscriber", "list")))
        for command in ("subscriber list", "peer list", "status", "top", "reload"):
            self.ask(command)
        self.ask("subscriber skip", "stuck")
        self.ask("subscriber remove", "stuck")
        self.ask("peer remove", "two.test")
        self.ask("doctor")

    def federate(self) -> None:
        ticket = self.ask("invite", "--uses", 2)["ticket"]
        self.ask("join", ticket, "--dry-run", at=self.other)
        self.ask("join", ticket, at=self.other)
        self.ask("join", ticket, at=self.spare)
        self.ask("leave", "--force", at=self.spare)
        self.ask("sync", at=self.other)
        self.ask("scope", "--groups", "made.*", "--since", "1980-01-01", at=self.other)
        self.ask("retransfer", "--here", "--groups", "data.*", at=self.other)
        self.ask("coverage")
        self.ask("member limit", "two.test", "--groups", "made.*", "--quota", "1GB")
        self.ask("member trust", "two.test")
        self.ask("member list")
        self.ask("status")
        for action in ("distrust", "block", "unblock", "revoke"):
            self.ask(f"member {action}", "two.test")
        self.ask("invite", "--anyone")
        self.ask("member no-guests")

    def keep_the_archive(self, s3: ScriptedS3) -> None:
        self.node.shut_down()
        self.node.configure('[[retention]]\ngroups = "made.brief"\nmax_size = "1 MB"\nmax_age = "1y"')
        self.ask("retention preview")
        self.ask("retention apply")
        self.ask("status")
        self.ask("reindex")
        self.ask("backup", self.files / "backup")
        shutil.rmtree(self.spare.data)
        self.ask("restore", self.files / "backup", at=self.spare)
        pack = min((self.node.data / "archive/packs").glob("*.gz"))
        pack.write_bytes(pack.read_bytes()[:-20] + bytes(20))
        self.ask("verify", status=1)
        self.ask("repair", "--from", self.files / "backup")
        self.node.configure(bucket_section(s3))
        self.ask("status")

    def simulate(self) -> None:
        self.ask("sim list")
        self.ask("sim show", "partition")
        self.ask("sim run", "partition", "--nodes", 4)
        self.ask("sim sweep", "partition", "--nodes", 4, "--seeds", 1)
        self.ask("demo")


class Interface(Case):
    def test_every_command_and_flag_remains_and_nothing_more_is_required(self) -> None:
        commands, flag_count = list(commands_of(RELEASE)), 0
        self.assertLessEqual(set(commands), set(commands_of(COMPEER)))
        for command in commands:
            with self.subTest(command=command):
                old, new = help_of(RELEASE, command), help_of(COMPEER, command)
                self.assertLessEqual(flags_in(old), flags_in(new))
                self.assertLessEqual(required_in(new), required_in(old))
                flag_count += len(flags_in(old))
        self.assertTrue(len(commands) > 70 and flag_count > 400, "the release's help was not understood")

    def test_every_json_field_remains_with_its_type(self) -> None:
        old, new = Tour(self, RELEASE), Tour(self, COMPEER)
        commands = set(commands_of(RELEASE))
        with_json = commands - {command[:-1] for command in commands} - {("completions",), ("man",)}
        self.assertEqual(with_json - old.visited, set(), "the tour leaves these out")
        self.assertEqual(sorted(old.shapes - new.shapes), [], "these are gone, or of another type")


class Peers(Case):
    def overlapping(self, first_program: str, second_program: str) -> tuple[Node, Node]:
        """Two nodes with 400 articles between them, of which both have 100."""
        one, two = Node(self, "one.test", first_program), Node(self, "two.test", second_program)
        one.load(articles(1, 300))
        two.load(articles(201, 200))
        return one, two

    def assert_level(self, one: Node, two: Node, count: int) -> None:
        eventually(f"both hold the same {count}", lambda: (held := holdings(one)) == holdings(two) and held[0] == count)

    def assert_news_passes(self, sender: Node, receiver: Node) -> None:
        posted = post(sender, f"News from {sender.port}")
        eventually("the post arrives", lambda: has(receiver, posted))
        with sender.reader() as here, receiver.reader() as there:
            self.assertEqual(there.body(posted)[1].lines, here.body(posted)[1].lines)

    def stay_level_by_the_mesh(self, founder_program: str, member_program: str) -> None:
        founder, member = self.overlapping(founder_program, member_program)
        serve(founder)
        joined = member.json("join", founder.json("invite")["ticket"])
        self.assertEqual((joined["fetched"], joined["level"]), (200, True))
        self.assert_level(founder, member, 400)

        serve(member)
        self.assert_news_passes(founder, member)
        self.assert_news_passes(member, founder)
        for judge, other, n in [(founder, member, 1), (member, founder, 2)]:
            other.json("member", "trust", judge.json("status")["name"])
            judge.json("takedown", id_of(n))
        self.assert_level(founder, member, 400)
        self.assertEqual([has(node, id_of(n)) for node in (founder, member) for n in (1, 2)], [False] * 4)

        member.shut_down()
        founder.load(articles(401, 50))
        member.load(articles(451, 30))
        synced = member.json("sync")
        self.assertEqual((synced["fetched"], synced["level"]), (50, True))
        self.assert_level(founder, member, 480)

    def stay_level_by_nntp(self, server_program: str, client_program: str) -> None:
        server, client = self.overlapping(server_program, client_program)
        serve(server)
        client.json("pull", f"nntp://127.0.0.1:{server.port}")
        self.assertEqual(client.count(), 400)

        serve(client)
        for node, name, peer in [(server, "two.test", client), (client, "one.test", server)]:
            node.json("peer", "add", name, "--from", "127.0.0.1")
            node.json("peer", "add", name, "--to", f"127.0.0.1:{peer.port}", "--edition", "raw")
        client.json("retransfer", "one.test", "made.*")
        self.assert_level(server, client, 400)
        self.assert_news_passes(server, client)
        self.assert_news_passes(client, server)
        self.assert_level(server, client, 402)

    def test_members_that_pledge_share_what_the_release_holds_and_it_syncs_as_before(self) -> None:
        old = Node(self, "old.test", RELEASE)
        old.load(articles(1, 200))
        serve(old)
        keeper = Node(self, "keeper.test")
        self.assertEqual(keeper.json("join", old.json("invite")["ticket"], "--space", "50 MB")["fetched"], 200)
        serve(keeper)
        self.assert_news_passes(old, keeper)
        self.assert_news_passes(keeper, old)
        self.assert_level(old, keeper, 202)
        self.assertEqual(keeper.json("audit")["passed"], 1)
        self.assertEqual((old.json("coverage")["reached"], old.json("sync")["level"]), (1, True))

        # What only the release holds is read through by its id.
        keeper.json("keep", "--groups", "made.up")
        old.load([article(900, groups="made.elsewhere")])
        eventually("it is read through", lambda: has(keeper, id_of(900)))
        self.assertEqual(keeper.count(), 202)

    def test_a_federation_that_the_release_has_founded_appoints_stewards_who_can_revoke_its_founder(self) -> None:
        def stewards(node: Node) -> list[str]:
            return sorted(one["name"] for one in node.json("steward", "list")["stewards"])

        def members(node: Node) -> list[str]:
            return [one["name"] for one in node.json("member", "list") if one["tenure"] != "revoked"]

        alder, birch, cedar, old = (Node(self, f"{name}.test", RELEASE) for name in ("alder", "birch", "cedar", "old"))
        alder.load(articles(1, 20))
        serve(alder, "--mesh", f"127.0.0.1:{alder.port}")
        for node in (birch, cedar, old):
            node.json("join", alder.json("invite")["ticket"])
            serve(node, "--mesh", f"127.0.0.1:{node.port}")
        for node in (alder, birch, cedar):
            node.shut_down()
            node.program = COMPEER
            serve(node, "--mesh", f"127.0.0.1:{node.port}")
        eventually("all know each other", lambda: all(len(members(node)) >= 3 for node in (alder, birch, cedar, old)))
        self.assertEqual(stewards(cedar), ["alder.test"])

        alder.json("steward", "add", "birch.test")
        alder.json("steward", "add", "cedar.test")
        eventually("it is a steward", lambda: "birch.test" in stewards(birch))
        birch.json("steward", "add", "cedar.test")
        eventually("there are three", lambda: len(stewards(cedar)) == 3)
        for node in (birch, cedar):
            node.json("member", "revoke", "alder.test", "--keep-invited")
        eventually("the founder is out", lambda: all("alder.test" not in members(node) for node in (birch, cedar)))
        self.assertEqual(stewards(birch), ["birch.test", "cedar.test"])

        # The release goes on with both sides, as the manual says.
        self.assert_news_passes(birch, old)
        self.assert_news_passes(old, cedar)
        self.assertIn("alder.test", members(old))

    def test_articles_that_today_are_dated_better_settle_with_the_release_and_keep_their_numbers(self) -> None:
        def numbers(node: Node) -> list[tuple[int, str]]:
            with node.reader() as reader:
                return [(number, row["message-id"]) for number, row in reader.over(reader.group("field.x")[2:4])[1]]

        cases = Path(__file__).parents[1] / "cases"
        text = b"".join(path.read_bytes() for path in sorted(cases.glob("*date*.mbox")))
        old, new = Node(self, "old.test", RELEASE), Node(self, "new.test")
        old.json("import", "-", stdin=re.sub(rb"Newsgroups: .*", b"Newsgroups: field.x", text))
        serve(old)
        self.assertEqual(new.json("join", old.json("invite")["ticket"])["fetched"], 9)
        self.assertEqual([node.json("search", "--edition", "raw", "date:2007")["total"] for node in (old, new)], [0, 1])
        serve(new)
        for node in (old, new):
            node.json("sync")
            synced = node.json("sync")
            self.assertEqual((synced["level"], synced["fetched"], synced["duplicates"]), (True, 0, 0))
            self.assertLess(synced["reconcile_bytes"], 100)

        before = numbers(old)
        old.shut_down()
        old.program = COMPEER
        self.assertEqual((numbers(serve(old)), holdings(old)), (before, holdings(new)))
        self.assertEqual(old.json("search", "--edition", "raw", "date:2007")["total"], 1)

    def test_by_the_mesh_with_the_release_as_founder(self) -> None:
        self.stay_level_by_the_mesh(RELEASE, COMPEER)

    def test_by_the_mesh_with_today_as_founder(self) -> None:
        self.stay_level_by_the_mesh(COMPEER, RELEASE)

    def test_by_nntp_with_the_release_as_server(self) -> None:
        self.stay_level_by_nntp(RELEASE, COMPEER)

    def test_by_nntp_with_today_as_server(self) -> None:
        self.stay_level_by_nntp(COMPEER, RELEASE)

    def test_through_a_bucket_that_the_release_writes_and_after_its_writer_is_upgraded(self) -> None:
        section = bucket_section(ScriptedS3(self))
        writer, reader, old_reader = Node(self, program=RELEASE), Node(self), Node(self, program=RELEASE)
        writer.configure(section)
        for node in (reader, old_reader):
            node.configure(f"{section}read_only = true")
        writer.load(articles(1, 100))
        self.assert_level(writer, reader, 100)
        for program, purged in [(RELEASE, 1), (COMPEER, 2)]:
            writer.program = program
            writer.json("takedown", "--purge", id_of(purged))
            post(writer, f"In the open pack, after {purged}")
            self.assert_level(writer, reader, 100)
            self.assertEqual(reader.json("search", "bread")["total"], 100 - purged)
        self.assertIn(NEWER, refusal_of(old_reader, "status"))
