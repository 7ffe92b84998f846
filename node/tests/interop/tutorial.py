"""Follows a page of docs/tutorials as its reader would, and checks each output that the page shows.

The first line of a fenced block says what to do with the block. Markdown viewers show none of it.

    console               Run each `$ ` line in bash. It must succeed, and print exactly the lines under it.
    console fails         The same, but each command must fail.
    console retry         The same, but run each command again until it prints those lines.
    console numbers-vary  The same, but any number matches any other. It is for counts after a Ctrl-C.
    console keep-running  Start the command, wait for its lines, and leave it running.
    console full-screen   Start the command in a terminal, and wait for its lines on the screen.
    text keys=A,B         Press those keys in that terminal, and wait for the block's lines on the screen.
    text url=URL          Wait for the block's lines in the text of that web page.
    LANGUAGE file=NAME    Save the block as that file.

A log, a screen or a web page may have further lines around and between those that the block shows.
The reader's home folder is written as /home/ann.
A comment `<!-- test: NAME -->` calls the test's method of that name, for what the prose says happens at that point.
Apart from `numbers-vary`, only what `VARYING` names may differ between the page and the real output.
"""

import contextlib
import difflib
import html
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import COMPEER, PATIENCE_S, Case, Terminal

# Each pattern is replaced by its name, in the page and in the real output, before the two are compared.
VARYING = {
    "NODE-KEY": r"(?<=\()[0-9a-f]{12}(?=\))",
    "TIME": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
    "FREE-SPACE": r"[\d.]+ \w?i?B(?= is free)",
    "NEW-MESSAGE-ID": r"<[0-9a-f]{8}\.[0-9a-f]{16}@",
    # A node starts to fetch before it prints this count.
    "COUNT-AT-START": r"(?<= is serving )[\d,]+",
}
HOME_IN_PAGES = "/home/ann"
# The example hosts of the pages. All of 127.0.0.0/8 is loopback.
HOSTS = {"localhost": "127.0.0.1", "alder.example.org": "127.0.0.2", "news.example.org": "127.0.0.3"}
RETRY_PAUSE_S = 0.2
# This prefix runs a command in a terminal that is narrow enough for its screens to fit in a page.
IN_80_COLUMNS = ["sh", "-c", 'tmux resize-window -x 80 -y 24 && stty cols 80 rows 24 && exec "$@"', "sh"]

STEP = re.compile(r"^```(?P<info>.*)\n(?P<text>(?:.*\n)*?)```$|^<!-- test: (?P<method>\w+) -->$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


@dataclass
class Command:
    line: str
    shown: str


def commands_in(block: str) -> list[Command]:
    before, *parts = COMMAND.split(block)
    assert parts and not before, "a console block must start with a command"
    return [Command(line, shown) for line, shown in zip(parts[::2], parts[1::2], strict=True)]


def comparable_lines(text: str, numbers_vary: bool = False) -> list[str]:
    for name, pattern in VARYING.items():
        text = re.sub(pattern, name, text)
    if numbers_vary:
        text = re.sub(r"\d[\d,.]*( [KMG]?i?B)?", "NUMBER", text)
    return [line.rstrip() for line in text.rstrip().splitlines()]


def has_lines(text: str, shown: str) -> bool:
    """Tells whether the text has all the shown lines, in their order."""
    remaining = comparable_lines(text)
    for line in comparable_lines(shown):
        if not line:
            continue
        if line not in remaining:
            return False
        remaining = remaining[remaining.index(line) + 1 :]
    return True


def wait_for_lines(shown: str, read: Callable[[], str]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not has_lines(text := read(), shown):
        assert time.monotonic() < deadline, f"the page shows:\n{shown}\nbut there is only:\n{text}"
        time.sleep(RETRY_PAUSE_S)


class Network:
    """A network namespace that has only loopback, and a hosts file of its own.

    The pages can use the default ports in it, and nothing in it can reach another machine. It needs root.
    """

    def __init__(self, case: Case) -> None:
        folder = case.folder()
        hosts = folder / "hosts"
        hosts.write_text("".join(f"{address} {name}\n" for name, address in HOSTS.items()))
        # Programs inside trust the certificates in this file, in place of the system's.
        self.trusted_certificates = folder / "trusted.pem"
        # The namespace lasts until `cat` sees its input closed.
        script = 'ip link set lo up && mount --bind "$0" /etc/hosts && echo ready && exec cat'
        command = ["unshare", "--net", "--mount", "sh", "-c", script, str(hosts)]
        holder = case.enterContext(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout and holder.stdout.readline() == b"ready\n", "cannot make a network namespace"
        self.enter = ["nsenter", "--net", "--mount", "--target", str(holder.pid)]


class Person:
    """Somebody with a home folder and a shell on the network: the page's reader, a friend or a provider."""

    def __init__(self, case: Case, network: Network) -> None:
        self.case = case
        self.network = network
        self.home = case.folder()
        (self.home / "bin").mkdir()
        (self.home / "bin/compeer").symlink_to(Path(COMPEER).resolve())
        self.running: list[subprocess.Popen[bytes]] = []
        case.addCleanup(self.kill_running)

    def shell(self, line: str) -> list[str]:
        variables = [
            f"HOME={self.home}",
            f"PATH={self.home}/bin:/usr/bin:/bin",
            f"SSL_CERT_FILE={self.network.trusted_certificates}",
            "LANG=C.UTF-8",
            "TERM=screen",
            "VISUAL=editor",
        ]
        env = ["env", "--ignore-environment", "--default-signal=INT", f"--chdir={self.home}", *variables]
        return [*self.network.enter, *env, "bash", "--norc", "-o", "pipefail", "-c", line]

    def as_in_pages(self, output: bytes) -> str:
        return output.decode(errors="replace").replace(str(self.home), HOME_IN_PAGES)

    def attempt(self, line: str) -> tuple[bool, str]:
        """Runs a command to its end, and returns whether it succeeded and all that it printed."""
        process, output = self.start(line)
        status = process.wait(PATIENCE_S)
        self.running.remove(process)
        return status == 0, output()

    def run(self, line: str) -> str:
        succeeded, output = self.attempt(line)
        assert succeeded, f"{line} failed:\n{output}"
        return output

    def start(self, line: str) -> tuple[subprocess.Popen[bytes], Callable[[], str]]:
        """Starts a command, and returns its process and a function that reads what it has printed so far."""
        log = self.case.folder() / "output"
        with log.open("wb") as file:
            process = subprocess.Popen(
                self.shell(line), stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        self.running.append(process)
        return process, lambda: self.as_in_pages(log.read_bytes())

    def keep_running(self, line: str, shown: str) -> None:
        process, output = self.start(line)

        def output_while_alive() -> str:
            assert process.poll() is None, f"{line} has ended:\n{output()}"
            return output()

        wait_for_lines(shown, output_while_alive)

    def press_ctrl_c(self) -> None:
        """Interrupts the command that was last left running, and waits for it to end."""
        process = self.running[-1]
        assert process.poll() is None, "the command ended before it could be interrupted"
        os.killpg(process.pid, signal.SIGINT)
        process.wait(PATIENCE_S)
        self.running.pop()

    def kill_running(self) -> None:
        for process in self.running:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


class Tutorial(Case):
    """A test that follows one page. Its further methods play the other people in the page."""

    def setUp(self) -> None:
        self.network = Network(self)
        self.reader = Person(self, self.network)
        self.terminal: Terminal | None = None

    def press_ctrl_c(self) -> None:
        self.reader.press_ctrl_c()

    def follow(self, page: Path) -> None:
        text = page.read_text()
        steps = list(STEP.finditer(text))
        assert any(step["info"] and step["info"].startswith("console") for step in steps), f"{page} has no commands"
        prose = STEP.sub("", text)
        assert not re.search("```|~~~|<!--", prose), f"{page} has a block or comment that would be skipped"
        for step in steps:
            try:
                if step["method"]:
                    getattr(self, step["method"])()
                else:
                    self.follow_block(step["info"], step["text"])
            except Exception as error:
                line_number = text.count("\n", 0, step.start()) + 1
                error.add_note(f"This is the step at {page}:{line_number}")
                raise

    def follow_block(self, info: str, block: str) -> None:
        match re.split("[ =]", info, maxsplit=2):
            case ["console"]:
                self.check_commands(block, "")
            case ["console", "fails" | "retry" | "numbers-vary" as mode]:
                self.check_commands(block, mode)
            case ["console", "keep-running"]:
                [command] = commands_in(block)
                self.reader.keep_running(command.line, command.shown)
            case ["console", "full-screen"]:
                [command] = commands_in(block)
                self.terminal = Terminal(self, self.reader.home, *IN_80_COLUMNS, *self.reader.shell(command.line))
                wait_for_lines(command.shown, self.terminal.screen)
            case ["text", "keys", keys]:
                assert self.terminal, "no full-screen program has been started"
                self.terminal.expect("", *keys.split(","))
                wait_for_lines(block, self.terminal.screen)
            case ["text", "url", url]:
                wait_for_lines(block, lambda: self.text_of_web_page(url))
            case [_, "file", name]:
                path = self.reader.home / name
                path.parent.mkdir(exist_ok=True)
                path.write_text(block)
            case _:
                self.fail(f"nothing checks a block that starts with ```{info}")

    def check_commands(self, block: str, mode: str) -> None:
        for command in commands_in(block):
            deadline = time.monotonic() + PATIENCE_S
            while difference := self.difference_from_page(command, mode):
                assert mode == "retry" and time.monotonic() < deadline, f"$ {command.line}\n{difference}"
                time.sleep(RETRY_PAUSE_S)

    def difference_from_page(self, command: Command, mode: str) -> str:
        """Runs the command once. The result is empty if it did what the page shows."""
        succeeded, output = self.reader.attempt(command.line)
        if succeeded == (mode == "fails"):
            return f"It {'succeeded' if succeeded else 'failed'}, and printed:\n{output}"
        numbers_vary = mode == "numbers-vary"
        shown = comparable_lines(command.shown, numbers_vary)
        printed = comparable_lines(output, numbers_vary)
        return "\n".join(difflib.unified_diff(shown, printed, "the page", "the real output", lineterm=""))

    def text_of_web_page(self, url: str) -> str:
        """Returns each piece of text between two tags as one line."""
        page = self.reader.run(f"curl --silent --show-error --fail --location '{url}'")
        return "\n".join(html.unescape(piece).strip() for piece in re.split("<[^>]*>", page) if piece.strip())
