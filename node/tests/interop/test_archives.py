"""Real archives go in, cross the mesh, and come out whole in real readers."""

import gzip
import re

from harness import CORPORA, Case, Node, Terminal, body_lines, header, twenty_news

# Articles, and distinct ids.
ARCHIVES = {
    "20news.tar.gz": (19_997, 19_466),
    "net.lang.lisp.1982-1986.mbox.gz": (991, 991),
    "comp.lang.lisp.2016-2017h1.mbox.gz": (3_601, 3_599),
    "comp.lang.java.programmer.mbox": (50, 50),
    "calgary-1987.rnews": (241, 241),
    "utzoo": (2, 2),
}


def originals() -> list[bytes]:
    """Every article that has an id, split by the plainest rule that fits each file."""
    articles = [*twenty_news().values(), (CORPORA / "utzoo/1654").read_bytes()]
    for name in ARCHIVES:
        if ".mbox" in name:
            text = (CORPORA / name).read_bytes()
            text = gzip.decompress(text) if name.endswith(".gz") else text
            records = re.split(rb"(?m)^From (?:\.\.\.|-?\d+)\n", text)[1:]
            articles += [re.sub(rb"(?<=\n)\r?\n\Z", b"", record) for record in records]
    return articles + re.split(rb"(?m)^#! rnews \d+\n", (CORPORA / "calgary-1987.rnews").read_bytes())[1:]


class Archives(Case):
    def test_a_second_node_serves_every_article_intact(self) -> None:
        first, second = Node(self), Node(self)
        for name, (read, stored) in ARCHIVES.items():
            counts = first.json("import", CORPORA / name)
            found = [counts[field] for field in ("read", "stored", "quarantined", "undated")]
            self.assertEqual(found, [read, stored, 0, 0], name)
        total = sum(stored for _, stored in ARCHIVES.values())
        first.serve()
        self.assertEqual(second.json("join", first.json("invite")["ticket"])["fetched"], total)
        self.assertEqual(second.json("status")["root"], first.json("status")["root"])
        first.stop()

        second.serve("--reader-edition", "raw")
        copies: dict[str, list[list[bytes]]] = {}
        for article in originals():
            message_id = header(article.replace(b"\r\n", b"\n"), b"Message-ID").decode()
            copies.setdefault(message_id, []).append(body_lines(article))
        self.assertEqual(len(copies), total - 1)
        with second.reader() as reader:
            listed = set()
            for group in reader.list()[1]:
                _, _, low, high, _ = reader.group(group.group)
                listed |= {row["message-id"] for _, row in reader.over((low, high))[1]}
            for message_id, bodies in copies.items():
                self.assertIn(reader.body(message_id)[1].lines, bodies, message_id)
            (a_news,) = listed - copies.keys()
            self.assertEqual(reader.body(a_news)[1].lines, (CORPORA / "utzoo/mhtsa.157").read_bytes().splitlines()[5:])
        self.read_in_tin(second)

    def read_in_tin(self, node: Node) -> None:
        with node.reader() as reader:
            reader.group("net.lang.lisp")
            subject = reader.over((1, 1))[1][0][1]["subject"]
            line = next(line for line in reader.body(1)[1].lines if line.strip()).decode().split()
        home = self.folder()
        (home / ".newsrc").write_text("net.lang.lisp:\n")
        (home / ".tin").mkdir()
        tin = Terminal(self, home, "tin", "-r", "-g", "127.0.0.1", "-p", node.port)
        tin.expect("991  net.lang.lisp", "Enter")
        tin.expect("net.lang.lisp (", "Home")
        tin.expect(subject[:30], "l")
        tin.expect("Thread", "Home", "Enter")
        tin.expect(" ".join(line[:3]))
