#!/usr/bin/env python3
"""Kill two busy members at random moments, again and again. Fail if either loses anything or needs help to go on."""

import argparse
import os
import random
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

import load
from articles import articles, group_names, takethis
from nodes import Client, Server, command, join, run, serving
from servers import compeer_folder

BATCH_ARTICLES, LONGEST_LIFE_S = 100, 2.5
# Articles expire from this group, so they may go missing.
SHORT_LIVED = b"bench.g007"
GROUPS = group_names(8)


def free_udp_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Member:
    """A node, and the Message-ID that it has shown under each article number."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mesh = f"127.0.0.1:{free_udp_port()}"
        self.ids_by_number: dict[tuple[str, bytes], bytes] = {}

    def alive(self) -> AbstractContextManager[Server]:
        return serving(self.folder, "--reader-edition", "raw", http="127.0.0.1:0", mesh=self.mesh)

    def list_articles(self, server: Server) -> set[bytes]:
        """Gives the Message-IDs in all groups. It fails if a number has come to mean another article."""
        ids = set()
        for group in GROUPS:
            listing = load.pipeline(server.port("nntp"), b"READER", f"GROUP {group}\r\nXHDR Message-ID 1-\r\n".encode())
            for number, message_id in re.findall(rb"\n(\d+) (<\S+>)", listing[1]):
                assert self.ids_by_number.setdefault((group, number), message_id) == message_id, (group, number)
                ids.add(message_id)
        return ids


class Storm:
    def __init__(self, seed: int, backup: Path) -> None:
        self.rng = random.Random(seed)
        self.news = articles(1_000_000, GROUPS, seed, is_short=True)
        self.backup = backup
        # The articles that have been acknowledged, and that nothing has been asked to remove.
        self.promised: list[bytes] = []
        self.commands_done = 0

    def feed(self, server: Server, is_killed: threading.Event) -> None:
        with suppress(ConnectionError):
            client = Client(server)
            while not is_killed.wait(0.05):
                batch = [next(self.news) for _ in range(BATCH_ARTICLES)]
                client.link.sendall(b"".join(takethis(*pair) for pair in batch))
                for message_id, article in batch:
                    reply = client.replies.readline()
                    assert reply.startswith(b"239") or is_killed.is_set(), reply
                    if reply.startswith(b"239") and SHORT_LIVED not in article:
                        self.promised.append(message_id)

    def next_command(self) -> list[str]:
        author = self.rng.randrange(1, 30)
        address = f"p{author}@host{author}.example"
        if self.promised and self.rng.random() < 0.3:
            victim = self.promised.pop(self.rng.randrange(len(self.promised)))
            return ["takedown", *self.rng.choice([[], ["--purge"]]), victim.decode()]
        choices = [["author", "ban", address], ["author", "vouch", address], ["search", "the"], ["search", "the"]]
        choices += [["retention", "apply"], ["policy", "apply"], ["reindex"], ["import", "-"]]
        return self.rng.choice([*choices, ["backup", str(self.backup)]])

    def operate(self, node: Path, is_killed: threading.Event) -> None:
        while not is_killed.is_set():
            words = self.next_command()
            done = subprocess.run(command(node, *words), input=b"", capture_output=True, check=False)
            assert done.returncode == 0 or is_killed.is_set(), (words, done.stderr)
            self.commands_done += done.returncode == 0

    def work_and_kill(self, fed: Member, servers: list[Server]) -> None:
        is_killed = threading.Event()
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(self.feed, servers[0], is_killed), pool.submit(self.operate, fed.folder, is_killed)]
            time.sleep(self.rng.uniform(0, LONGEST_LIFE_S))
            is_killed.set()
            for server in servers:
                os.kill(server.pid, signal.SIGKILL)
            for job in jobs:
                job.result()


def check_at_rest(member: Member, server: Server, promised: list[bytes]) -> None:
    listed = member.list_articles(server)
    assert listed.issuperset(promised), f"{len(set(promised) - listed)} acknowledged articles are missing"
    status = run(member.folder, "status")
    assert not status["failed_tasks"] and not status["sealing_error"], status
    assert run(member.folder, "search", "since:1990")["total"] == status["articles"] == len(listed)
    report = run(member.folder, "verify")
    assert not (report["damaged"] or report["mended"] or report["unmended"]), report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fed, other = Member(stack.enter_context(compeer_folder())), Member(scratch / "other")
        with (fed.folder / "compeer.toml").open("a") as config:
            config.write(f'\n[[retention]]\ngroups = "{SHORT_LIVED.decode()}"\nmax_size = "1 MB"\n')
        with fed.alive():
            join(other.folder, fed.folder)
        storm = Storm(args.seed, scratch / "backup")
        for _ in range(args.kills):
            with fed.alive() as server, other.alive() as other_server:
                assert fed.list_articles(server).issuperset(storm.promised), "an acknowledged article is missing"
                other.list_articles(other_server)
                storm.work_and_kill(fed, [server, other_server])

        with fed.alive() as server, other.alive() as other_server:
            run(fed.folder, "retention", "apply")
            assert run(other.folder, "sync")["level"]
            check_at_rest(fed, server, storm.promised)
            check_at_rest(other, other_server, storm.promised)
            run(fed.folder, "backup", str(storm.backup))
            root = run(fed.folder, "status")["root"]
        run(scratch / "restored", "restore", str(storm.backup))
        assert run(scratch / "restored", "status")["root"] == root
    print(f"{args.kills} kills, {storm.commands_done} commands, and all {len(storm.promised):,} articles are there")


if __name__ == "__main__":
    main()
