"""Curation with the default policy, on real archives. The spam labels are model-labelled."""

import email.utils
import json
import random
import time
from typing import Any

from harness import CORPORA, Case, Node, eventually, faking_time

LISP = CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz"
DAY_S = 86_400
LABELS = dict(
    reversed(line.split())
    for line in (CORPORA / "comp.lang.lisp.2016-2017h1.labels").read_text().splitlines()
    if line.startswith(("spam", "unsure"))
)
SPAM = {name for name, label in LABELS.items() if label == "spam"}


def held(node: Node) -> dict[str, dict[str, Any]]:
    """Each article's row of an export, by Message-ID."""
    path = node.data / "rows.jsonl"
    path.unlink(missing_ok=True)
    node.json("export", "--format", "jsonl", path)
    return {row["message_id"]: row for row in map(json.loads, path.read_bytes().splitlines())}


def within(rows: dict[str, dict[str, Any]], *names: str) -> set[str]:
    return {name for name, row in rows.items() if row["edition"] in names}


def report(what: str, found: set[str], among: set[str]) -> float:
    share = len(found & among) / len(among)
    print(f"\n{what}: {len(found & among)} of {len(among)}, {share:.1%}", end="")
    return share


def ring_day(day: int, date_s: float) -> dict[str, bytes]:
    """A thousand made-up authors post once, and each answers another one's post of the day before."""
    chance, posts = random.Random(day), {}
    for n in range(1000):
        name = f"<{day}.{n}@ring.example>"
        parent = f"References: <{day - 1}.{(n + day * 37) % 1000}@ring.example>\n" if day else ""
        text = " ".join(chance.choices(["the", "macro", "list", "function", "works", "with", "this", "code"], k=30))
        posts[name] = (
            f"Path: ring.example!x\nFrom: Ring {n} <r{n}@ring.example>\nNewsgroups: comp.lang.lisp\nSubject: Macros\n"
            f"Message-ID: {name}\n{parent}Date: {email.utils.formatdate(date_s)}\n\n{text}\n"
        ).encode()
    return posts


def editions(node: Node, group: str) -> dict[str, dict[str, dict[str, str]]]:
    """The overview of each edition, by Message-ID."""
    found = {}
    for edition in ("cur", "pur", "raw"):
        node.serve("--reader-edition", edition)
        with node.reader() as reader:
            reader.group(group)
            found[edition] = {row["message-id"]: row for _, row in reader.over((1, None))[1]}
        node.stop()
    return found


def flood(count: int, regulars: list[dict[str, str]]) -> list[bytes]:
    """Fresh names answer each other and the regulars for a year. One post in fifty bears a regular's name."""
    chance, posts = random.Random(1), []
    words = ["".join(chance.choices("aeioubdklmnrst", k=6)) for _ in range(2000)]
    for n in range(count):
        name = chance.randrange(4000)
        author = chance.choice(regulars)["from"] if n % 50 == 0 else f"Fresh {name} <f{name}@flood.example>"
        parent = chance.choice(regulars)["message-id"] if n % 10 == 0 else f"<{chance.randrange(n)}@flood.example>"
        lines = [" ".join(chance.choices(words, k=9)) for _ in range(4)]
        lines.insert(chance.randrange(5), f"{chance.choice(words)} http://offer{chance.randrange(5)}.example/now")
        head = (
            f"From: {author}\nNewsgroups: comp.lang.lisp\nSubject: {lines[0][:30]}\nMessage-ID: <{n}@flood.example>\n"
            f"References: {parent}\nDate: {email.utils.formatdate(1_460_000_000 + 315 * n)}\n\n"
        )
        posts.append((head + "\n".join(lines) + "\n").encode(errors="surrogateescape"))
    return posts


class Curation(Case):
    def lisp_node(self, name: str = "node.test") -> Node:
        node = Node(self, name)
        node.json("import", LISP)
        return node

    def test_wanted_posts_stay_in_cur_and_spam_and_floods_stay_out(self) -> None:
        node = self.lisp_node()
        before = editions(node, "comp.lang.lisp")
        wanted = before["raw"].keys() - LABELS
        self.assertLessEqual(report("comp.lang.lisp, spam in Pur", set(before["pur"]), SPAM), 0.25)
        self.assertGreaterEqual(report("comp.lang.lisp, wanted in Pur", set(before["pur"]), wanted), 0.997)
        self.assertLessEqual(report("comp.lang.lisp, spam in Cur", set(before["cur"]), SPAM), 0.01)
        self.assertGreaterEqual(report("comp.lang.lisp, wanted in Cur", set(before["cur"]), wanted), 0.99)

        node.load(flood(100_000, list(before["cur"].values())))
        after = editions(node, "comp.lang.lisp")
        entered = {edition: len(after[edition].keys() - before["raw"].keys()) for edition in after}
        print(f"of the flood: {entered}")
        self.assertTrue(entered["raw"] == 100_000 and entered["cur"] < 100 and entered["pur"] < 5000)
        self.assertEqual(before["cur"].keys() - after["cur"].keys(), set())
        node.json("reindex")
        self.assertEqual(editions(node, "comp.lang.lisp"), after)

    def test_old_archives_are_in_cur(self) -> None:
        for name in ("20news.tar.gz", "net.lang.lisp.1982-1986.mbox.gz"):
            node = Node(self)
            node.json("import", CORPORA / name)
            rows = held(node)
            self.assertGreaterEqual(report(f"{name}, in Cur", within(rows, "cur"), set(rows)), 0.85)
            self.assertGreaterEqual(report(f"{name}, in Pur", within(rows, "cur", "pur"), set(rows)), 0.995)

            settings = node.data / "compeer.toml"
            settings.write_text(settings.read_text().replace("# spam_free_before = 1994", "spam_free_before = 0"))
            self.assertGreater(node.json("policy", "apply")["moved"], 0)
            rows = held(node)
            report(f"{name}, whatever its age, in Cur", within(rows, "cur"), set(rows))
            in_pur = report(f"{name}, whatever its age, in Pur", within(rows, "cur", "pur"), set(rows))
            self.assertGreaterEqual(in_pur, 0.995)

    def test_banning_a_spammer_catches_their_like(self) -> None:
        node = self.lisp_node()
        before = held(node)
        served = within(before, "cur", "pur")
        caught = set()
        for author, example in {before[name]["author"]: name for name in sorted(SPAM)}.items():
            node.json("author", "ban", example)
            caught |= {name for name in served - within(held(node), "cur", "pur") if before[name]["author"] != author}
            node.json("author", "clear", example)
        self.assertGreater(report("spam in Pur that a ban of another spammer catches", caught, SPAM & served), 0)
        self.assertEqual(caught - LABELS.keys(), set())

    def test_a_short_pull_learns_standings_from_the_servers_overview(self) -> None:
        server = self.lisp_node("server.test")
        days = sorted({row["date"][:10] for row in held(server).values()})
        server.serve("--reader-edition", "raw")
        url = f"nntp://127.0.0.1:{server.port}"
        for what, since, until in [("the last two days", *days[-2:]), ("March 2017", "2017-03-01", "2017-03-31")]:
            node = Node(self)
            node.json("pull", url, "--groups", "comp.lang.lisp", "--since", since, "--until", until)
            rows = held(node)
            self.assertGreaterEqual(report(f"{what}, wanted in Cur", within(rows, "cur"), rows.keys() - LABELS), 0.95)
            self.assertEqual(within(rows, "cur") & SPAM, set())
            reasons = [json.dumps(node.json("why", name)) for name in rows]
            self.assertTrue(any("that pull:127.0.0.1 holds" in reason for reason in reasons))

    def test_a_member_with_one_month_judges_nearly_as_one_with_everything(self) -> None:
        whole = self.lisp_node("whole.test")
        everything = held(whole)
        month = self.folder() / "month.mbox"
        whole.json("export", "--format", "mbox", "--since", "2017-03-01", "--until", "2017-03-31", month)
        whole.serve()
        node = Node(self)
        # Articles that a member sends from its Cur need no evidence, so these come from a file.
        node.json("import", month)
        node.json("join", whole.json("invite")["ticket"], "--groups", "no.such.group")

        def differing(what: str) -> float:
            rows = held(node)
            others = {name for name, row in rows.items() if row["edition"] != everything[name]["edition"]}
            return report(f"one month {what}, in another edition than with everything", others, set(rows))

        alone = differing("alone")
        node.json("member", "trust", "whole.test")
        node.json("sync")
        self.assertLess(differing("with a trusted member"), alone / 2)
        node.json("member", "distrust", "whole.test")
        self.assertEqual(differing("after distrusting it"), alone)

    def test_a_ring_that_converses_for_a_week_stays_out_of_cur(self) -> None:
        node = self.lisp_node()
        before = within(held(node), "cur")
        node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")
        ring = set()
        for day in range(7):
            node.serve(wrapper=faking_time(f"+{day}d"))
            with node.reader() as client:
                for name, text in ring_day(day, time.time() + day * DAY_S).items():
                    client.ihave(name, text)
                    ring.add(name)
            self.assertEqual(node.json("status")["editions"]["cur"], len(before))
        self.assertEqual(node.json("why", "<6.1@ring.example>")["standing"], "old")
        self.assertEqual(report("the ring, in Cur", within(held(node), "cur"), ring), 0)

    def test_a_serving_node_hides_spam_that_comes_as_news_and_a_crash_does_not_bring_it_back(self) -> None:
        node = self.lisp_node()
        node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")
        node.serve()
        name = "<offer@made-up.example>"
        text = (
            "Path: a.example!x\nFrom: Sam <sam@made-up.example>\nNewsgroups: comp.lang.lisp\nSubject: Handbags\n"
            f"Message-ID: {name}\nDate: 1 Jul 2017 00:00 GMT\n\n"
            "Wholesale leather wallets, sunglasses, sneakers, jerseys, perfume, earrings, bracelets, scarves.\n"
        )
        with node.reader() as client:
            client.ihave(name, text.encode())
        eventually("it is hidden", lambda: node.json("why", name)["edition"] == "raw")
        node.stop()
        self.assertIn("nobody else in the group's conversations uses", json.dumps(node.json("why", name)))
        self.assertEqual(node.json("why", name)["edition"], "raw")
