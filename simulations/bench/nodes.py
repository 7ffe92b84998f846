"""Runs the program that COMPEER_BIN names."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Server:
    pid: int
    listen: dict[str, str]

    def port(self, service: str) -> int:
        return int(self.listen[service].rpartition(":")[2])


class Client:
    def __init__(self, server: Server) -> None:
        self.link = socket.create_connection(("127.0.0.1", server.port("nntp")))
        self.replies = self.link.makefile("rb")
        self.replies.readline()

    def ask(self, command: bytes) -> bytes:
        self.link.sendall(command)
        return self.replies.readline()


def command(node: Path, *args: str) -> list[str]:
    return [os.environ["COMPEER_BIN"], "--data", str(node), "--json", *args]


def run(node: Path, *args: str, stdin: bytes = b"") -> Json:
    done = subprocess.run(command(node, *args), input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    result: Json = json.loads(done.stdout)
    return result


@contextmanager
def serving(node: Path, *flags: str, http: str = "off", mesh: str = "127.0.0.1:0") -> Iterator[Server]:
    ports = ["--nntp", "127.0.0.1:0", "--mesh", mesh, "--http", http, "--imap", "off", *flags]
    with subprocess.Popen(command(node, "serve", *ports), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield Server(server.pid, json.loads(server.stdout.readline())["listen"])
        finally:
            server.terminate()


def join(node: Path, inviter: Path, *scope: str) -> Json:
    return run(node, "join", run(inviter, "invite")["ticket"], *scope)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pid: int, field: str = "VmRSS", file: str = "status") -> int:
    """Reads one figure of a process's memory from /proc.

    RssAnon is the heap and the stacks. Pss, in smaps_rollup, divides each shared page among the processes that use it.
    """
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{field}:")[2].split()[0]) * 1024


def loopback_bytes() -> int:
    """Returns the bytes that have crossed the loopback interface, counting IP and UDP or TCP headers."""
    return next(int(line.split()[1]) for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)


def isolate() -> None:
    """Starts this program again in a network namespace of its own, so that all the traffic there is its own."""
    if "COMPEER_ISOLATED" not in os.environ:
        os.execvpe("unshare", ["unshare", "--net", *sys.orig_argv], {**os.environ, "COMPEER_ISOLATED": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
