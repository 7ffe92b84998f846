"""Power cuts, kill -9 and a full disk."""

import gzip
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

from disk_model import STRACE, Disk, Image, read_image, write_image
from harness import COMPEER, PATIENCE_S, Case, Node, eventually

AT_ONCE = 3
GROUPS = ["made.up", "made.down"]
Numbers = dict[tuple[str, int], int]
Step = Callable[[], object]
# Feeds a count of articles, from a first number on.
Feed = Callable[[int, int], None]


def article(n: int, lines: int = 30) -> bytes:
    head = (
        f"Path: made-up.example\r\nFrom: Writer <w{n % 3}@made-up.example>\r\nNewsgroups: {GROUPS[n % 2]}\r\n"
        f"Subject: {n}\r\nDate: 1 Jan 2001 00:00 GMT\r\nMessage-ID: <{n}@made-up.example>\r\n\r\n"
    )
    return head.encode() + body(n, lines)


def body(n: int, lines: int = 30) -> bytes:
    return b"".join(b"Line %d of article %d.\r\n" % (line, n) for line in range(lines))


def takethis(n: int, lines: int = 30) -> bytes:
    return b"TAKETHIS <%d@made-up.example>\r\n%s.\r\n" % (n, article(n, lines))


class Client:
    def __init__(self, node: Node) -> None:
        self.link = socket.create_connection(("127.0.0.1", node.port), PATIENCE_S)
        self.replies = self.link.makefile("rb")
        self.replies.readline()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.replies.close()
        self.link.close()

    def ask(self, command: bytes) -> bytes:
        self.link.sendall(command.removesuffix(b"\r\n") + b"\r\n")
        return self.replies.readline()

    def block(self, command: bytes) -> bytes | None:
        return b"".join(iter(self.replies.readline, b".\r\n")) if self.ask(command).startswith(b"22") else None

    def numbers(self) -> Numbers:
        """Which article has each number."""
        listed = [(group, self.ask(b"GROUP " + group.encode()) and self.block(b"XOVER 1-")) for group in GROUPS]
        rows = [(group, row.split(b"\t")) for group, rows in listed for row in (rows or b"").splitlines()]
        return {(group, int(fields[0])): int(fields[1]) for group, fields in rows}

    def has(self, n: int, lines: int = 30) -> bool:
        return self.block(b"BODY <%d@made-up.example>" % n) == body(n, lines)


def acknowledged(replies: bytes) -> set[int]:
    return {int(n) for n in re.findall(rb"239 <(\d+)@", replies)}


class PowerCuts(Case):
    TAKEN_DOWN, PURGED = 3, 4

    def usual_steps(self, node: Node, feed: Feed) -> list[Step]:
        founder = Node(self, "founder.test")
        founder.load([article(n) for n in range(50, 80)])
        founder.serve()

        def join() -> None:
            self.assertEqual(node.json("join", founder.json("invite")["ticket"])["passed_through"], 30)
            founder.stop()

        return [
            lambda: feed(1, 1),
            lambda: feed(2, 8),
            lambda: node.json("takedown", f"{self.TAKEN_DOWN}@made-up.example"),
            lambda: node.load([article(n) for n in range(10, 16)]),
            lambda: feed(20, 2),
            lambda: node.json("takedown", "--purge", f"{self.PURGED}@made-up.example"),
            lambda: feed(30, 2),
            lambda: node.json("reindex"),
            join,
            lambda: feed(40, 2),
        ]

    def record(self, node: Node, trace: Path, steps: Callable[[Node, Feed], list[Step]]) -> list[Numbers]:
        """Gives what a reader saw after each step. Step N ends on the wire with a response to CHECK <stepN@x>."""
        node.serve(wrapper=[*STRACE, "-o", str(trace)])
        node.json("peer", "add", "feeder.example", "--from", "127.0.0.1")
        seen = []
        with Client(node) as client:

            def feed(first: int, count: int) -> None:
                client.link.sendall(b"".join(map(takethis, range(first, first + count))))
                assert all(client.replies.readline().startswith(b"239") for _ in range(count))

            for step in steps(node, feed):
                step()
                seen.append(client.numbers())
                client.ask(b"CHECK <step%d@x>" % len(seen))
        (traced,) = Path(f"/proc/{node.process.pid}/task/{node.process.pid}/children").read_text().split()
        os.kill(int(traced), signal.SIGTERM)
        node.process.wait()
        return seen

    def check(self, node: Node, image: Image, acked: set[int], seen: list[Numbers]) -> None:
        shutil.rmtree(node.data)
        node.data.mkdir()
        write_image(image, node.data)
        (node.data / "compeer.toml").write_text('[peers."feeder.example"]\nfrom = ["127.0.0.1"]')
        # Every disk remembers the same port for the mesh, and several are served at once.
        node.serve("--mesh", "off", log="off")
        with Client(node) as client:
            self.assertEqual([client.ask(takethis(n))[:3] for n in (98, 99)], [b"239", b"239"])
            numbers, shown = client.numbers(), {place: n for step in seen for place, n in step.items()}
            kept = (acked | set(shown.values())) - {self.TAKEN_DOWN, self.PURGED}
            self.assertEqual([n for n in kept | set(numbers.values()) if not client.has(n)], [])
            removed = set(shown.values()) - set(seen[-1].values() if seen else [])
            self.assertFalse(removed & set(numbers.values()))
            may_be_gone = {place: n for place, n in shown.items() if n not in kept}
            self.assertLessEqual(shown.items(), (may_be_gone | numbers).items())
        self.assertEqual(node.json("verify")["damaged"], 0)

    def test_nothing_is_lost_and_no_number_changes_at_any_write(self) -> None:
        node = Node(self)
        shutil.rmtree(node.data)
        node.data.mkdir()
        self.assertEqual(self.cut_power_at_each_write(node, {}, self.usual_steps), 15)

    def test_nothing_is_lost_while_packs_of_the_first_release_are_converted(self) -> None:
        node = Node(self, program=os.environ["COMPEER_RELEASE"])
        node.load([article(n) for n in range(10, 30)])
        node.load([article(n) for n in range(30, 35)])
        node.json("peer", "add", "feeder.example", "--from", "127.0.0.1")
        node.serve()
        with Client(node) as client:
            self.assertEqual(client.ask(takethis(35))[:3], b"239")
            before = client.numbers()
        node.shut_down()
        node.program = COMPEER
        shutil.rmtree(node.data / "index")

        def versions() -> set[bytes]:
            packs = (node.data / "archive/packs").glob("*.gz")
            with suppress(FileNotFoundError):
                return {gzip.decompress(pack.read_bytes()).partition(b"\n")[0] for pack in packs}
            return set()

        def await_conversion() -> None:
            eventually("all packs are converted", lambda: versions() == {b"#! compeer-pack 2"})

        self.assertEqual((len(before), versions()), (26, {b"#! compeer-pack 1"}))
        self.cut_power_at_each_write(node, before, lambda _, feed: [lambda: feed(40, 2), await_conversion])

    def cut_power_at_each_write(self, node: Node, before: Numbers, steps: Callable[[Node, Feed], list[Step]]) -> int:
        """Checks each disk that a power cut during the steps could leave. Gives how many articles were acknowledged."""
        trace, chance, disk = self.folder() / "trace", Random(1), Disk(node.data, read_image(node.data))
        seen, points = [before, *self.record(node, trace, steps)], 0
        idle, checks = queue.SimpleQueue(), {}
        for _ in range(AT_ONCE):
            idle.put(Node(self))

        def check(node: Node, *state: object) -> None:
            try:
                self.check(node, *state)
            finally:
                node.stop()
                idle.put(node)

        with ThreadPoolExecutor(AT_ONCE) as pool:
            for points, call in enumerate(disk.replay(trace), 1):
                acked, done = acknowledged(disk.sent), 1 + len(re.findall(rb"238 <step", disk.sent))
                for image in (disk.dropped(), disk.torn(chance)):
                    if (state := hash((frozenset(image.items()), len(acked), done))) not in checks:
                        checks[state] = (points, call, pool.submit(check, idle.get(), image, acked, seen[:done]))
        for point, call, checked in checks.values():
            with self.subTest(point=point, call=call):
                checked.result()
        self.assertTrue(disk.whole() == read_image(node.data), "the model has missed a write")
        self.assertEqual(done, len(seen))
        print(f"{points} write points, {len(checks)} distinct disks", end=" ")
        return len(acked)


class Kills(Case):
    def test_200_rounds_of_kill_9(self) -> None:
        node, chance, acked, shown, first = Node(self), Random(1), set(), {}, 0
        node.json("peer", "add", "feeder.example", "--from", "127.0.0.1")
        for turn in range(200):
            node.serve(log="off")
            with Client(node) as client:
                numbers = client.numbers()
                self.assertLessEqual(shown.items(), numbers.items())
                self.assertLessEqual(acked, set(numbers.values()))
                shown = numbers
                # Now and then a pack is being sealed, or the index rebuilt, when the blow falls.
                work = (
                    node.command(*[["import", os.devnull], ["reindex"]][turn // 10 % 2]) if turn % 10 == 9 else ["true"]
                )
                other = subprocess.Popen(work, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                blow, replies = threading.Timer(chance.uniform(0.002, 0.06), node.process.kill), b""
                blow.start()
                try:
                    for first in range(first + 3, first + 120, 3):  # noqa: B020
                        client.link.sendall(b"".join(map(takethis, range(first, first + 3))))
                        replies += b"".join(client.replies.readline() for _ in range(3))
                except OSError:
                    pass
                blow.join()
                acked |= acknowledged(replies)
            other.kill()
            other.wait()
            node.stop()
        node.serve()
        with Client(node) as client:
            self.assertEqual([n for n in acked if not client.has(n)], [])
        self.assertGreater(len(acked), 1000)
        self.assertEqual(node.json("verify")["damaged"], 0)


class FullDisk(Case):
    def node_on_small_disk(self) -> Node:
        node = Node(self)
        mount = 'mount -t tmpfs -o size=16m none "$0" && exec "$@"'
        node.serve(log="off", wrapper=["unshare", "--mount", "sh", "-c", mount, str(node.data)])
        node.data = Path(f"/proc/{node.process.pid}/root{node.data}")
        return node

    def test_it_refuses_clearly_and_carries_on_once_there_is_room(self) -> None:
        node, acked = self.node_on_small_disk(), set()
        node.json("peer", "add", "feeder.example", "--from", "127.0.0.1")
        (node.data / "filler").write_bytes(bytes(shutil.disk_usage(node.data).free - 500_000))
        with Client(node) as client:
            while (reply := client.ask(takethis(len(acked), 1000))).startswith(b"239"):
                acked |= acknowledged(reply)
            self.assertEqual((reply[:3], client.replies.readline()), (b"400", b""))
        post = b"Newsgroups: made.up\nSubject: Long\n\n" + b"Words.\n" * 20_000
        refused = subprocess.run(node.command("post"), input=post, capture_output=True, check=False)
        self.assertIn(b"No space left", refused.stderr)
        time.sleep(1)  # The ledger, which is written in the background, meets the full disk too.
        with Client(node) as client:
            self.assertTrue(len(acked) > 5 and all(client.has(n, 1000) for n in acked))
            (node.data / "filler").unlink()
            self.assertTrue(client.ask(takethis(len(acked), 1000)).startswith(b"239"))
            self.assertEqual(sorted(client.numbers().values()), [*range(len(acked) + 1)])
        self.assertIn("message_id", node.json("post", stdin=post))
        self.assertEqual((node.json("verify")["checked"], node.json("reindex")["articles"]), (len(acked) + 2,) * 2)

    def test_search_says_that_it_lacks_space_and_keeps_its_index(self) -> None:
        node, chance = self.node_on_small_disk(), Random(1)
        node.load([article(0)])
        self.assertEqual(node.json("search", "line")["total"], 1)
        node.load([article(n) + chance.randbytes(20_000).hex(" ", 4).encode() + b"\r\n" for n in range(1, 11)])
        index = node.data / "index/search"
        before = {file.name for file in index.iterdir()}
        for room in (0, 100_000):
            (node.data / "filler").write_bytes(bytes(shutil.disk_usage(node.data).free - room))
            said = subprocess.run(node.command("search", "line"), capture_output=True, text=True, check=False).stderr
            self.assertTrue("no space" in said and "make room" in said and "delete" not in said, said)
            self.assertEqual({file.name for file in index.iterdir()}, before)
            (node.data / "filler").unlink()
        self.assertEqual(node.json("search", "line")["total"], 11)
