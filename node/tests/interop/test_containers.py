"""What other programs have packed is imported, and what is exported as a table is read by DuckDB and pandas."""

import contextlib
import shutil
from pathlib import Path

import duckdb
from harness import CORPORA, Case, Node, run
from test_exports import documented

IDENTITY = ["-c", "user.name=Ansa", "-c", "user.email=ansa@made-up.example"]


def message(n: int, groups: str = "Newsgroups: made.up\n") -> bytes:
    words = "".join(f"Line {line} of tide table {n}.\n" for line in range(3000))
    head = f"From: ansa@made-up.example\n{groups}Date: 1 Jan 1999 00:00 GMT\nMessage-ID: <{n}@made-up.example>\n"
    return f"{head}\n{words}".encode()


class Containers(Case):
    def test_every_kind_is_told_by_its_content_at_any_depth(self) -> None:
        work, inner = self.folder(), self.folder()

        def archived(n: int, *flags: str) -> bytes:
            (work / str(n)).write_bytes(message(n))
            run("7zz", "a", *flags, f"{n}.out", n, cwd=work)
            return (work / f"{n}.out").read_bytes()

        batch = b"#! rnews %d\n%s" % (len(message(4)), message(4))
        packed = [
            run("xz", stdin=message(1)) + bytes(512),
            run("bzip2", stdin=message(2)) + bytes(512),
            run("compress", "-c", stdin=message(3)),
            b"#! cunbatch\n" + run("compress", "-c", "-b", "12", stdin=batch),
            run("gzip", stdin=message(5)) + bytes(10240),
            archived(6, "-t7z"),
            archived(7, "-t7z", "-m0=PPMd"),
            archived(8, "-tzip", "-mm=Deflate64"),
        ]
        for number, contents in enumerate(packed):
            (inner / str(number)).write_bytes(contents)
        (inner / ".hidden").touch()
        (work / "all").write_bytes(run("xz", stdin=run("tar", "c", "-C", inner, ".")))
        run("7zz", "a", "outer.7z", "all", cwd=work)
        for source in (inner, work / "outer.7z"):
            node = Node(self)
            counts = node.json("import", source)
            self.assertEqual([counts[fate] for fate in ("stored", "quarantined", "passed_over")], [len(packed), 0, 1])
            self.assertTrue(counts["passed_over_files"][0].endswith("/.hidden"))
        self.assertEqual(node.json("why", "<3@made-up.example>")["sources"], ["import:outer.7z/all/2"])

    def test_a_public_inbox_gives_its_messages_without_the_withdrawn_ones(self) -> None:
        work, inbox = self.folder(), self.folder()
        run("git", "init", "-q", work)
        for name, n in [("m", 1), ("m", 2), ("d", 1), ("m", 3)]:
            for old in ("m", "d"):
                (work / old).unlink(missing_ok=True)
            (work / name).write_bytes(message(n, groups=""))
            run("git", "-C", work, "add", "-A")
            run("git", "-C", work, *IDENTITY, "commit", "-qm", "A message")
        run("git", "clone", "-q", "--mirror", work, inbox / "git/0.git")
        nodes = [Node(self), Node(self)]
        for node, source in zip(nodes, (inbox, work), strict=True):
            self.assertEqual(node.json("import", "--into", "lists.tides", source)["stored"], 2)
        self.assertEqual(nodes[0].json("status")["root"], nodes[1].json("status")["root"])
        self.assertEqual(nodes[0].json("why", "<2@made-up.example>")["sources"], [f"import:{inbox.name}/git/0.git"])
        shutil.rmtree(inbox / "git/0.git/objects")
        (inbox / "git/0.git/objects").mkdir()
        self.assertEqual(nodes[0].json("import", "--into", "lists.tides", inbox)["quarantined"], 1)


class Tables(Case):
    def test_the_manual_s_programs_read_both_tables(self) -> None:
        node, folder = Node(self), self.folder()
        total = node.json("import", CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz", CORPORA / "20news.tar.gz")["stored"]
        for kind in ("jsonl", "parquet"):
            self.assertEqual(node.json("export", "--format", kind, folder / f"news.{kind}")["written"], total)
        self.enterContext(contextlib.chdir(folder))

        names: dict[str, object] = {}
        exec(documented("exporting.md", "python", "pandas"), names)
        columns = ["message_id", "date", "groups", "subject", "from", "author", "parent", "thread", "edition"]
        columns += ["source", "text"]
        for frame in (names["articles"], names["same"]):
            self.assertEqual((list(frame.columns), len(frame)), (columns, total))
        self.assertEqual(list(names["articles"]["text"]), list(names["same"]["text"]))

        subject, size, thread = duckdb.sql(documented("exporting.md", "sql", "parquet")).fetchall()[0]
        node.serve("--http", "127.0.0.1:0", "--reader-edition", "raw")
        node.json("search", "anything")
        member = duckdb.execute("SELECT message_id FROM 'news.jsonl' WHERE thread = ?", [thread]).fetchall()[0][0]
        self.assertEqual(node.api(f"thread/{member[1:-1]}")["total"], size, subject)
        self.assertGreater(size, 100)
        differing = "SELECT message_id, groups, parent, epoch(date) FROM 'news.{}'"
        self.assertEqual(duckdb.sql(f"{differing.format('parquet')} EXCEPT {differing.format('jsonl')}").fetchall(), [])
        self.assertLess(Path("news.parquet").stat().st_size, Path("news.jsonl").stat().st_size / 2)
