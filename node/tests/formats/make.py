"""Writes a data directory of the current format, with what its node answered: make.py COMPEER OUT.tar.gz"""

import json
import socket
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

COMPEER, OUT = sys.argv[1:]
SETTINGS = '\n[[retention]]\ngroups = "made.brief"\nmax_age = "1y"\n'


def run(node: Path, *args: str, stdin: str = "") -> Any:  # noqa: ANN401
    done = subprocess.run(
        [COMPEER, "--data", node, "--json", *args], input=stdin.encode(), stdout=subprocess.PIPE, check=False
    )
    return json.loads(done.stdout)


def batch(*articles: tuple[int, str, str]) -> str:
    texts = [
        f"Path: made-up.example\nFrom: Writer {n} <w{n}@made-up.example>\nNewsgroups: {groups}\nSubject: Number {n}\n"
        f"Date: {n} Jan 1999 12:00 GMT\nMessage-ID: <{n}@made-up.example>\n\n{body}\n"
        for n, groups, body in articles
    ]
    return "".join(f"#! rnews {len(text)}\n{text}" for text in texts)


@contextmanager
def serving(node: Path) -> Iterator[int]:
    command = [COMPEER, "--data", str(node), "--json", "serve", "--nntp", "127.0.0.1:0", "--mesh", "127.0.0.1:0"]
    with subprocess.Popen([*command, "--reader-edition", "raw"], stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield int(json.loads(server.stdout.readline())["listen"]["nntp"].rpartition(":")[2])
        server.terminate()


def live(first: Path, other: Path, backup: Path, node: Path) -> None:
    run(first, "init", "--name", "one.example")
    run(first, "user", "add", "ansa", "--edition", "cur", "--password-stdin", stdin="made-up secret\n")
    damaged = batch((9, "made.up", "A long line.\n" * 2000), (10, "made.up", "Another long line.\n" * 2000))
    with serving(first):
        run(first, "import", "-", stdin=batch(*[(n, "made.up,made.down", f"Text {n}.") for n in range(1, 7)]) + damaged)
        pack = first / "archive/packs/000000000001-1.gz"
        pack.write_bytes(pack.read_bytes()[:-400])
        run(first, "verify")
    run(
        first,
        "import",
        "-",
        stdin=batch((1, "made.up,made.down", "A variant."), (7, "made.brief", ""), (8, "made.short", "")),
    )
    run(first, "import", "-", stdin=damaged[: damaged.rindex("#! rnews")])
    run(first, "import", "--prefer", "--grade", "good", "-", stdin=batch((2, "made.up,made.down", "Preferred.")))
    run(first, "import", "--grade", "good", "-", stdin=batch((6, "made.up,made.down", "Text 6.")))
    run(first, "author", "ban", "3@made-up.example")
    run(first, "takedown", "4@made-up.example")
    run(first, "takedown", "--purge", "5@made-up.example")
    settings = (first / "compeer.toml").read_text()
    for rule in (SETTINGS.replace("brief", "short"), SETTINGS):
        (first / "compeer.toml").write_text(settings + rule)
        run(first, "retention", "apply")
    run(other, "import", "-", stdin=batch(*[(n, "made.far", f"From another member, {n}.\n" * 20) for n in (11, 12)]))
    with serving(first):
        run(other, "join", run(first, "invite", "--groups", "made.*")["ticket"])
    run(first, "backup", str(backup))
    run(node, "restore", str(backup), "--skip-numbers", "100")
    run(node, "post", stdin="Newsgroups: made.up\nSubject: In the open pack\n\nA post.\n")


def dialogue(port: int) -> list[tuple[str, list[str]]]:
    reading = ["GROUP made.up", "LISTGROUP made.down", "LISTGROUP made.up", "XHDR Message-ID 1-"]
    commands = [
        *reading,
        *[f"BODY <{n}@made-up.example>" for n in (1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12)],
        "STAT <9@made-up.example>",
    ]
    said = []
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("r") as replies:
        replies.readline()
        for command in [*commands, "AUTHINFO USER ansa", "AUTHINFO PASS made-up secret", *reading]:
            link.sendall(f"{command}\r\n".encode())
            words = replies.readline().split()
            lines = [" ".join(words[: 4 if words[0] == "211" else 1])]
            while words[0] in ("211", "221", "222") and not command.startswith("GROUP") and lines[-1] != ".":
                lines.append(replies.readline().rstrip("\n"))
            said.append((command, lines))
    return said


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        live(folder / "first", folder / "other", folder / "backup", node := folder / "node")
        status = run(node, "status")
        kept = ["node", "name", "articles", "groups", "root", "editions", "variants", "damaged", "retention"]
        commands: list[tuple[list[str], object]] = [(["status"], {field: status[field] for field in kept})]
        commands += [
            (args, run(node, *args)) for args in (["variant", "list"], ["author", "verdicts"], ["user", "list"])
        ]
        commands += [
            (
                ["member", "list"],
                [{field: one[field] for field in ("node", "name")} for one in run(node, "member", "list")],
            )
        ]
        with serving(node) as port:
            (folder / "expected.json").write_text(
                json.dumps({"commands": commands, "dialogue": dialogue(port)}, indent=1)
            )
        with tarfile.open(OUT, "w:gz") as tar:
            tar.add(node, "node")
            tar.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    main()
