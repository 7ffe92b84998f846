"""Runs INN or Compeer, each in a folder of its own, for as long as a `with` block lasts."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nodes import Server, run, serving

INN_SCRIPT = Path(__file__).resolve().parents[2] / "node/tests/interop/inn.sh"


@dataclass
class Inn:
    folder: Path
    port: int
    arguments: list[str]

    def start(self) -> None:
        subprocess.run(["bash", INN_SCRIPT, "start", self.folder, str(self.port), *self.arguments], check=True)

    def stop(self) -> None:
        subprocess.run(["bash", INN_SCRIPT, "stop", self.folder], check=True, stdout=subprocess.DEVNULL)

    def pids(self) -> list[int]:
        """Returns the process ids of INN's server, and of the process that it starts for each reader."""
        pid = int((self.folder / "run/innd.pid").read_text())
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


@contextmanager
def inn(port: int, groups: list[str], *options: str) -> Iterator[Inn]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = Inn(Path(folder), port, [*options, *groups])
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def compeer_folder() -> Iterator[Path]:
    """Makes a node that takes a feed from loopback."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        run(Path(folder), "peer", "add", "feeder.example", "--from", "127.0.0.1")
        yield Path(folder)


@contextmanager
def compeer() -> Iterator[tuple[Path, Server]]:
    """Serves a node with its defaults, so the web reader and search indexing are on. Readers see all, as in INN."""
    with compeer_folder() as node, serving(node, "--reader-edition", "raw", http="127.0.0.1:0") as server:
        yield node, server


def seal(node: Path) -> None:
    """Returns when every pack is sealed, which is how any import ends."""
    run(node, "import", "-")


def disk_bytes(*folders: Path) -> int:
    """Adds up the disk blocks in use, so that space which INN has reserved and not yet written does not count."""
    return sum(file.stat().st_blocks * 512 for folder in folders for file in folder.rglob("*") if file.is_file())
