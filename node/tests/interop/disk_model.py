"""Replays a program's system calls, as strace wrote them, to show what a power cut would have left on the disk."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

CALLS = (
    "open,openat,creat,close,write,writev,pwrite64,pwritev,lseek,ftruncate,fallocate,fsync,fdatasync,"
    "rename,renameat,renameat2,unlink,unlinkat,rmdir,mkdir,mkdirat,sendto"
)
STRACE = ["strace", "--seccomp-bpf", "-f", "-qq", "-xx", "-s", "100000000", "-e", f"trace={CALLS}", "-e", "signal=none"]
SECTOR = 512
# A file without the zeros at its end, which may be many, and its whole length.
Contents = tuple[bytes, int]


@dataclass(eq=False)
class File:
    durable: Contents = (b"", 0)
    # Each an offset with the bytes written there, or with None for a new length.
    unsynced: list[tuple[int, bytes | None]] = field(default_factory=list)

    def after(self, writes: list[tuple[int, bytes | None]]) -> Contents:
        contents, length = bytearray(self.durable[0]), self.durable[1]
        for offset, data in writes:
            if data is None:
                contents, length = contents[:offset], offset
            else:
                contents += bytes(max(0, offset - len(contents)))
                contents[offset : offset + len(data)], length = data, max(length, offset + len(data))
        return bytes(contents).rstrip(b"\0"), length

    def sync(self) -> None:
        self.durable, self.unsynced = self.after(self.unsynced), []

    def torn(self, chance: Random) -> Contents:
        """Some of the writes. Of the last, some sectors are zeros, and the end may be missing."""
        writes = self.unsynced[: chance.randint(0, len(self.unsynced))]
        if writes and (data := writes[-1][1]):
            sectors = [data[at : at + SECTOR] for at in range(0, len(data), SECTOR)]
            data = b"".join(sector if chance.random() < 0.8 else bytes(len(sector)) for sector in sectors)
            writes[-1] = (writes[-1][0], data[: chance.choice([len(data), chance.randrange(len(data))])])
        return self.after(writes)


@dataclass(eq=False)
class Folder:
    durable: dict[str, "File | Folder"] = field(default_factory=dict)
    # Each sets or removes names, all at once.
    unsynced: list[dict[str, "File | Folder | None"]] = field(default_factory=list)

    def after(self, changes: list[dict[str, "File | Folder | None"]]) -> dict[str, "File | Folder"]:
        entries: dict[str, File | Folder | None] = dict(self.durable)
        for change in changes:
            entries |= change
        return {name: entry for name, entry in entries.items() if entry}

    def now(self) -> dict[str, "File | Folder"]:
        return self.after(self.unsynced)

    def sync(self) -> None:
        self.durable, self.unsynced = self.now(), []


# By path. A folder is None.
Image = dict[str, Contents | None]


class Disk:
    """One folder, which holds `start` when the trace starts."""

    def __init__(self, root: Path, start: Image) -> None:
        self.prefix, self.root = f"{root}/", Folder()
        self.opened: dict[int, tuple[File | Folder, list[int], bool]] = {}
        self.sent = b""
        folders = {Path(): self.root}
        for name, contents in sorted(start.items()):
            path = Path(name)
            entry = folders.setdefault(path, Folder()) if contents is None else File(contents)
            folders[path.parent].durable[path.name] = entry

    def image(self, text: Callable[[File], Contents], names: Callable[[Folder], dict[str, File | Folder]]) -> Image:
        image: Image = {}
        folders = [("", self.root)]
        for path, folder in folders:
            for name, entry in names(folder).items():
                image[path + name] = text(entry) if isinstance(entry, File) else None
                folders += [(f"{path}{name}/", entry)] if isinstance(entry, Folder) else []
        return image

    def whole(self) -> Image:
        return self.image(lambda file: file.after(file.unsynced), Folder.now)

    def dropped(self) -> Image:
        return self.image(lambda file: file.durable, lambda folder: folder.durable)

    def torn(self, chance: Random) -> Image:
        def names(folder: Folder) -> dict[str, File | Folder]:
            return folder.after(folder.unsynced[: chance.randint(0, len(folder.unsynced))])

        return self.image(lambda file: file.torn(chance), names)

    def replay(self, trace: Path) -> Iterator[str]:
        """Gives each call that has changed the disk or sent something, just after it has."""
        unfinished: dict[str, str] = {}
        for line in trace.read_text().splitlines():
            thread, text = line.split(maxsplit=1)
            if text.endswith("<unfinished ...>"):
                # Another thread may be given the same descriptor before this returns.
                if text.startswith("close("):
                    self.opened.pop(int(re.findall(r"\d+", text)[0]), None)
                unfinished[thread] = "" if text.startswith("close(") else text.removesuffix(" <unfinished ...>")
                continue
            text = unfinished.pop(thread) + text.partition(" resumed>")[2] if text.startswith("<...") else text
            if call := re.fullmatch(r"(\w+)\((.*)\) += (\d+)", text):
                strings = [bytes.fromhex(text.replace("\\x", "")) for text in re.findall(r'"([^"]*)"', call[2])]
                words = re.sub(r'"[^"]*"', "_", call[2]).split(", ")
                if self.apply(call[1], words, strings, int(call[3])):
                    yield f"{call[1]} {[text[:80] for text in strings]}"

    def locate(self, folder_word: str, path: bytes) -> tuple[Folder, str] | None:
        name = path.decode() + ("/." if path.decode() + "/" == self.prefix else "")
        if name.startswith(self.prefix):
            folder, name = self.root, name.removeprefix(self.prefix)
        elif folder_word.isdigit() and int(folder_word) in self.opened:
            folder = self.opened[int(folder_word)][0]
        else:
            return None
        *parents, last = Path(name).parts or ["."]
        for parent in parents:
            folder = folder.now()[parent]
        return folder, last

    def apply(self, call: str, words: list[str], strings: list[bytes], result: int) -> bool:
        if call == "sendto":
            self.sent += strings[0][:result]
            return bool(re.search(rb"^23[89] ", strings[0], re.MULTILINE))
        if words[0].isdigit() and not call.endswith(("at", "at2")):
            return int(words[0]) in self.opened and self.apply_to_open(call, words, b"".join(strings), result)
        if not (place := self.locate(words[0], strings[0])):
            return False
        folder, name = place
        entry = folder if name == "." else folder.now().get(name)
        if call.startswith("open"):
            flags, is_new = " ".join(words), entry is None
            if entry is None:
                folder.unsynced.append({name: (entry := File())})
            elif "O_TMPFILE" in flags:
                return False
            elif "O_TRUNC" in flags:
                entry.unsynced.append((0, None))
            self.opened[result] = (entry, [0], "O_APPEND" in flags)
            return is_new
        if call.startswith("rename"):
            other, new_name = self.locate(words[2] if len(words) > 2 else "", strings[1])
            changes = [{name: None, new_name: entry}] if other is folder else [{name: None}, {new_name: entry}]
            for changed, change in zip([folder, other], changes, strict=False):
                changed.unsynced.append(change)
        else:
            assert call.startswith(("mkdir", "unlink", "rmdir")), call
            folder.unsynced.append({name: Folder() if call.startswith("mkdir") else None})
        return True

    def apply_to_open(self, call: str, words: list[str], data: bytes, result: int) -> bool:
        entry, position, appends = self.opened[int(words[0])]
        if call == "close":
            del self.opened[int(words[0])]
        elif call == "lseek":
            position[0] = result
        elif call in ("fsync", "fdatasync"):
            was_unsynced = bool(entry.unsynced)
            entry.sync()
            return was_unsynced
        elif call == "ftruncate":
            entry.unsynced.append((int(words[1]), None))
        elif call.startswith("pwrite"):
            entry.unsynced.append((int(words[-1]), data[:result]))
        else:
            assert call.startswith("write"), call
            offset = entry.after(entry.unsynced)[1] if appends else position[0]
            entry.unsynced.append((offset, data[:result]))
            position[0] = offset + result
        return call not in ("close", "lseek")


def write_image(image: Image, root: Path) -> None:
    for path, contents in image.items():
        if contents is None:
            (root / path).mkdir()
        else:
            with (root / path).open("wb") as file:
                file.write(contents[0])
                file.truncate(contents[1])


def read_image(root: Path) -> Image:
    def contents(path: Path) -> Contents | None:
        return (path.read_bytes().rstrip(b"\0"), path.stat().st_size) if path.is_file() else None

    return {str(path.relative_to(root)): contents(path) for path in root.rglob("*")}
