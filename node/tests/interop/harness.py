"""Runs Compeer beside other people's programs, on loopback. docs/development.md says what these tests need."""

import json
import nntplib
import os
import re
import signal
import socket
import subprocess
import tarfile
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

COMPEER = os.environ["COMPEER_BIN"]
CORPORA = Path(os.environ["COMPEER_CORPORA"])
INN_TOOLS = Path("/usr/lib/news/bin")
PATIENCE_S = int(os.environ.get("COMPEER_PATIENCE_S", 240))

nntplib._MAXLINE = 1 << 20


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.1)


def run(*command: object, stdin: bytes = b"", **options: object) -> bytes:
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, timeout=PATIENCE_S, **options)
    assert done.returncode == 0, f"{command[:4]}: {done.stdout[-2000:]!r} {done.stderr[-2000:]!r}"
    return done.stdout


def faking_time(setting: str) -> list[str]:
    """A wrapper that becomes the program, with libfaketime loaded.

    The `faketime` command would stay in between, and fails if a killed process once had its process id.
    """
    libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert libraries, "install the package faketime"
    return ["env", f"LD_PRELOAD={libraries[0]}", f"FAKETIME={setting}"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def header(article: bytes, name: bytes) -> bytes:
    for line in article.partition(b"\n\n")[0].split(b"\n"):
        if line.lower().startswith(name.lower() + b":"):
            return line[len(name) + 1 :].strip()
    return b""


def body_lines(article: bytes) -> list[bytes]:
    lines = article.replace(b"\r\n", b"\n").partition(b"\n\n")[2].split(b"\n")
    return lines[:-1] if lines[-1] == b"" else lines


@cache
def twenty_news() -> dict[str, bytes]:
    """By Message-ID."""
    with tarfile.open(CORPORA / "20news.tar.gz") as tar:
        articles = [file.read() for member in tar if (file := tar.extractfile(member))]
    return {header(article, b"Message-ID").decode(): article for article in articles}


def groups_of(articles: list[bytes]) -> list[str]:
    names = {name.strip().decode() for article in articles for name in header(article, b"Newsgroups").split(b",")}
    return sorted(name for name in names if re.fullmatch(r"\w[\w+-]*(\.[\w+-]+)*", name))


class Case(unittest.TestCase):
    def folder(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="compeer-", dir="/tmp")))


class Server:
    port: int

    def reader(self) -> nntplib.NNTP:
        return nntplib.NNTP("127.0.0.1", self.port, readermode=True, timeout=PATIENCE_S)

    def lists(self, group: str) -> bool:
        """Whether the group is listed as having articles."""
        with self.reader() as reader:
            return any(int(listed.last) > 0 for listed in reader.list(group)[1])


class Node(Server):
    def __init__(self, case: Case, name: str = "node.test", program: str = COMPEER) -> None:
        self.program = program
        self.data, self.port, self.process = case.folder(), free_port(), None
        case.addCleanup(self.stop)
        self.json("init", "--name", name)

    def command(self, *args: object) -> list[str]:
        return [self.program, "--data", str(self.data), "--json", *map(str, args)]

    def json(self, *args: object, stdin: bytes = b"") -> Any:  # noqa: ANN401
        return json.loads(run(*self.command(*args), stdin=stdin))

    def count(self) -> int:
        return self.json("status")["articles"]

    def configure(self, section: str) -> None:
        with (self.data / "compeer.toml").open("a") as settings:
            settings.write(f"\n{section}\n")

    def read_through(self, holder: "Node") -> None:
        """Joins the holder's federation as a member that keeps nothing."""
        settings = self.data / "compeer.toml"
        settings.write_text(settings.read_text().replace("\n[read_through]\n", "\n[read_through]\nenabled = true\n"))
        self.json("join", holder.json("invite")["ticket"], "--groups", "no.such.group")

    def load(self, articles: list[bytes]) -> None:
        self.json("import", "-", stdin=b"".join(b"#! rnews %d\n%s" % (len(text), text) for text in articles))

    def serve(self, *args: object, log: str = "off,compeer=warn", wrapper: Sequence[str] = ()) -> None:
        self.stop()
        usual = {"--mesh": "127.0.0.1:0", "--http": "off", "--imap": "off"}
        rest = [word for flag, address in usual.items() if flag not in args for word in (flag, address)]
        command = self.command("serve", "--nntp", f"127.0.0.1:{self.port}", *rest, *args)
        environment = {"COMPEER_LOG": log, **os.environ}
        self.process = subprocess.Popen([*wrapper, *command], stdout=subprocess.PIPE, env=environment)
        self.listen = json.loads(self.process.stdout.readline())["listen"]

    def api(self, path: str) -> Any:  # noqa: ANN401
        with urllib.request.urlopen(f"http://{self.listen['http']}/api/v1/{urllib.parse.quote(path)}") as response:
            return json.load(response)

    def port_of(self, service: str) -> int:
        return int(self.listen[service].rpartition(":")[2])

    def shut_down(self) -> None:
        """Asks it to stop, and checks that it does so cleanly."""
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0, f"it ended with {self.process.returncode}"
        self.process = None

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None


class Inn(Server):
    def __init__(self, case: Case, groups: list[str], feed_to: int | None = None) -> None:
        self.folder, self.port = case.folder(), free_port()
        self.name = f"inn{self.port}.test"
        self.arguments = (["--feed-to", feed_to] if feed_to else []) + groups
        self.start()
        case.addCleanup(self.stop)

    def start(self) -> None:
        run("bash", Path(__file__).with_name("inn.sh"), "start", self.folder, self.port, *self.arguments)

    def stop(self) -> None:
        run("bash", Path(__file__).with_name("inn.sh"), "stop", self.folder)

    def load(self, articles: list[bytes]) -> set[str]:
        """Gives the ids that it took."""
        taken = set()
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE_S) as link, link.makefile("rb") as replies:
            link.sendall(b"MODE STREAM\r\n")
            assert replies.readline().startswith(b"200") and replies.readline().startswith(b"203")
            for article in articles:
                lines = article.replace(b"\r\n", b"\n").removesuffix(b"\n").replace(b"\n.", b"\n..")
                message_id = header(article, b"Message-ID")
                link.sendall(b"TAKETHIS %s\r\n%s\r\n.\r\n" % (message_id, lines.replace(b"\n", b"\r\n")))
                if replies.readline().startswith(b"239"):
                    taken.add(message_id.decode())
        return taken


class Terminal:
    """A full-screen program, in a tmux server of its own."""

    def __init__(self, case: Case, home: Path, *command: object) -> None:
        self.tmux = ["tmux", "-S", case.folder() / "tmux"]
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "SHELL": "/bin/sh"}
        # A shell tells how the program ended, since tmux 3.3 often misses that its own child has.
        shell = ["sh", "-c", '"$@"; echo "Exited with $?"; read -r line', "sh"]
        start = ["new-session", "-d", "-x", 140, "-y", 50, *shell, *command]
        run(*self.tmux, *start, ";", "set", "remain-on-exit", "on", env=environment)
        case.addCleanup(self.close)

    def close(self) -> None:
        # A newsreader that loses its terminal may spin for ever, so it goes first.
        pid, is_dead = run(*self.tmux, "display-message", "-p", "#{pane_pid} #{pane_dead}").split()
        if is_dead != b"1":
            os.killpg(int(pid), signal.SIGKILL)
        run(*self.tmux, "kill-server")

    def screen(self) -> str:
        return run(*self.tmux, "capture-pane", "-p").decode(errors="replace")

    def expect(self, text: str, *keys: str) -> None:
        """Waits for the text to show, then presses the keys."""
        try:
            eventually(f"{text!r} shows", lambda: text in self.screen() or "Exited with" in self.screen())
        finally:
            assert text in self.screen(), f"{text!r} is not in:\n{self.screen()}"
        if keys:
            run(*self.tmux, "send-keys", *keys)
