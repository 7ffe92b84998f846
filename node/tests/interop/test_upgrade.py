"""What a hostile feeder or a wrong clock has cost a node of the first release is restored by today's program."""

import datetime

from harness import COMPEER, Case, Node, eventually
from test_clock import article as dated_article
from test_clock import wrong_by
from test_release import LOCK, RELEASE, article, cancel, feed, has, id_of, serve


def forged(n: int) -> bytes:
    return article(n, LOCK) + b"Forged.\n"


def upgrade(node: Node) -> None:
    node.shut_down()
    node.program = COMPEER
    serve(node, "--mesh", node.listen["mesh"])


class Upgrade(Case):
    def setUp(self) -> None:
        self.node = Node(self, "old.test", RELEASE)
        self.node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")
        serve(self.node)

    def body(self, n: int) -> list[bytes]:
        with self.node.reader() as reader:
            return reader.body(id_of(n))[1].lines

    def test_ids_that_a_forged_cancel_shut_out_are_free_again(self) -> None:
        node, member = self.node, Node(self)
        feed(node, forged(1), forged(2), forged(3), article(4, LOCK))
        node.load([article(1)])
        feed(node, *map(cancel, (1, 2, 3, 4)))
        node.load([article(2)])
        member.load([article(3), article(4, LOCK)])
        member.json("join", node.json("invite")["ticket"])
        serve(member)
        self.assertEqual([n for n in (1, 2, 3, 4) if has(node, id_of(n))], [])

        upgrade(node)
        node.load([forged(2), article(2)])
        eventually("the member sends the real article", lambda: has(node, id_of(3)))
        for n in (1, 2, 3):
            self.assertEqual(self.body(n), article(n).partition(b"\n\n")[2].splitlines())
        self.assertTrue(node.json("sync")["level"])
        self.assertFalse(has(node, id_of(4)), "what its author cancelled stays out")

    def test_the_names_of_a_flood_are_given_back(self) -> None:
        node = self.node
        feed(node, article(1), *(article(n, groups=",".join(f"f.n{n}.g{k}" for k in range(500))) for n in range(2, 42)))
        upgrade(node)
        self.assertEqual(node.json("status")["groups"], 20_001)
        feed(node, article(50, groups="made.new"))
        self.assertEqual(node.json("group", "prune", "--apply")["groups"], 20_000)
        self.assertEqual([group["name"] for group in node.json("group", "list")], ["made.down", "made.new"])
        self.assertEqual(node.count(), 2)

    def test_arrivals_under_a_clock_that_was_set_back_are_listed_again(self) -> None:
        node = self.node
        node.load([dated_article(n) for n in range(10)])
        node.serve("--reader-edition", "raw", wrapper=wrong_by(-60))
        feed(node, dated_article(10))

        def news() -> int:
            with node.reader() as reader:
                return len(reader.newnews("*", datetime.date.today() - datetime.timedelta(3))[1])

        self.assertEqual(news(), 1)
        upgrade(node)
        self.assertEqual(news(), 11)
