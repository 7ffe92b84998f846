"""Real archives go out in every format, and are read back by Compeer and by stock tools."""

import hashlib
import mailbox
import re
import subprocess
import zipfile
from pathlib import Path

from harness import CORPORA, Case, Node, run
from test_archives import ARCHIVES

DOCS = Path(__file__).parents[3] / "docs"


def documented(page: str, language: str, word: str) -> str:
    (block,) = [
        text for text in re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S) if word in text
    ]
    return block


def listed(manifest: Path) -> dict[bytes, str]:
    """The SHA-256 of each article's text, by id."""
    lines = [line.split() for line in manifest.read_bytes().splitlines() if line.startswith(b"article ")]
    return {fields[1]: fields[4].decode() for fields in lines}


def hashes(texts: list[bytes]) -> set[str]:
    return {hashlib.sha256(text).hexdigest() for text in texts}


class Exports(Case):
    def test_every_corpus_survives_every_format(self) -> None:
        node, folder = Node(self), self.folder()
        node.json("import", *[CORPORA / name for name in ARCHIVES])
        total = sum(stored for _, stored in ARCHIVES.values())
        for kind in ("mbox", "rnews", "maildir", "bff", "lff"):
            copy = Node(self)
            self.assertEqual(node.json("export", "--format", kind, folder / kind)["written"], total)
            counts = copy.json("import", folder / kind)
            self.assertEqual([counts[fate] for fate in ("stored", "variants", "quarantined")], [total, 0, 0], kind)
            self.assertEqual(copy.json("status")["root"], node.json("status")["root"])
            copy.json("attest", folder / f"{kind}.copy")
            self.assertTrue(listed(folder / f"{kind}.copy") == listed(folder / f"{kind}.manifest"), kind)
        expected = set(listed(folder / "mbox.manifest").values())

        box, maildir = mailbox.mbox(folder / "mbox"), mailbox.Maildir(folder / "maildir", create=False)
        self.addCleanup(box.close)
        self.assertTrue(
            hashes([re.sub(rb"(?m)^>(>*From )", rb"\1", box.get_bytes(key)) for key in box.iterkeys()]) == expected
        )
        self.assertTrue(hashes([maildir.get_bytes(key) for key in maildir.iterkeys()]) == expected)
        for path in (folder / "lff").rglob("0.zip"):
            run("unzip", "-qo", path, "-d", folder / "unzipped")
        self.assertTrue(hashes([path.read_bytes() for path in (folder / "unzipped").iterdir()]) == expected)

        (folder / "recover.py").write_text(documented("storage-format.md", "python", "gzip"))
        run("python3", folder / "recover.py", node.data / "archive", folder / "recovered")
        texts = [re.sub(rb"(?<!\r)\r\n", b"\n", path.read_bytes()) for path in (folder / "recovered").glob("*.article")]
        self.assertTrue(len(texts) == total and hashes(texts) == expected)

    def test_openssl_checks_a_manifest(self) -> None:
        node, folder = Node(self), self.folder()
        node.json("import", CORPORA / "utzoo")
        node.json("attest", manifest := folder / "out.manifest")
        recipe = ["bash", "-ec", documented("exporting.md", "sh", "openssl")]
        self.assertIn(b"Verified Successfully", run(*recipe, cwd=folder))
        manifest.write_text(manifest.read_text().replace("articles 2", "articles 3"))
        self.assertIn(
            b"Verification Failure", subprocess.run(recipe, cwd=folder, capture_output=True, check=False).stdout
        )

    def test_hostile_zips_stay_in_bounds(self) -> None:
        node, folder = Node(self), self.folder()
        with zipfile.ZipFile(folder / "names.zip", "w") as archive:
            for n, name in enumerate(["../../x", f"{folder}/absolute", "CON", "n" * 250]):
                archive.writestr(name, f"Newsgroups: ../x,CON,{'g' * 250}\nMessage-ID: <../{n}@made-up.example>\n\n")
        with zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in "abc":
                with archive.open(name, "w") as entry:
                    for _ in range(600):
                        entry.write(bytes(1 << 20))
        self.assertEqual(node.json("import", folder / "names.zip")["stored"], 4)
        self.assertEqual(node.json("import", folder / "bomb.zip")["stored"], 0)
        self.assertTrue(
            any(b"500 times its size" in path.read_bytes() for path in (node.data / "quarantine").iterdir())
        )
        self.assertEqual(node.json("export", "--format", "lff", folder / "out")["written"], 4)
        self.assertEqual({path.name for path in folder.iterdir()}, {"names.zip", "bomb.zip", "out", "out.manifest"})
