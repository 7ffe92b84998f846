"""Curation with the default policy, on real archives. The spam labels are model-labelled."""

import email.utils
import random

from harness import CORPORA, Case, Node

LISP = CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz"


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
    def test_wanted_posts_stay_in_cur_and_spam_and_floods_stay_out(self) -> None:
        labels = dict(
            reversed(line.split())
            for line in (CORPORA / "comp.lang.lisp.2016-2017h1.labels").read_text().splitlines()
            if line.startswith(("spam", "unsure"))
        )
        node = Node(self)
        node.json("import", LISP)
        before = editions(node, "comp.lang.lisp")
        wanted, spam = before["raw"].keys() - labels, {name for name, label in labels.items() if label == "spam"}
        kept, passed = len(wanted & before["cur"].keys()), len(spam & before["cur"].keys())
        print(f"\nin Cur: {kept} of {len(wanted)} wanted, {passed} of {len(spam)} spam")
        self.assertGreaterEqual(kept, 0.985 * len(wanted))
        self.assertLessEqual(passed, 0.03 * len(spam))
        self.assertEqual(wanted - before["pur"].keys(), set())

        node.load(flood(100_000, list(before["cur"].values())))
        after = editions(node, "comp.lang.lisp")
        entered = {edition: len(after[edition].keys() - before["raw"].keys()) for edition in after}
        print(f"of the flood: {entered}")
        self.assertTrue(entered["raw"] == 100_000 and entered["cur"] < 100 and entered["pur"] < 5000)
        self.assertEqual(before["cur"].keys() - after["cur"].keys(), set())
        node.json("reindex")
        self.assertEqual(editions(node, "comp.lang.lisp"), after)

    def test_old_archives_are_in_pur(self) -> None:
        for name in ("20news.tar.gz", "net.lang.lisp.1982-1986.mbox.gz"):
            node = Node(self)
            node.json("import", CORPORA / name)
            counts = node.json("status")["editions"]
            print(f"\n{name}: {counts}")
            self.assertGreaterEqual(counts["pur"], 0.995 * counts["raw"])
