"""Runs the program that COMPEER_BIN names."""

import json
import os
import socket
import subprocess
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
def serving(node: Path, http: str = "off") -> Iterator[Server]:
    ports = ["--nntp", "127.0.0.1:0", "--mesh", "127.0.0.1:0", "--http", http, "--imap", "off"]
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
