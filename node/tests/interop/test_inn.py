"""Compeer as INN's peer."""

from harness import Case, Inn, Node, body_lines, eventually, groups_of, twenty_news


class Feeds(Case):
    def test_inn_streams_articles_in(self) -> None:
        node, articles = Node(self), list(twenty_news().values())
        node.serve("--reader-edition", "raw")
        inn = Inn(self, groups_of(articles), feed_to=node.port)
        node.json("peer", "add", inn.name, "--from", "127.0.0.1")
        taken = inn.load(articles)
        self.assertEqual(len(taken), len(articles) - 3)
        eventually("the node has them all", lambda: node.count() == len(taken))
        with node.reader() as reader:
            for message_id in taken:
                self.assertEqual(reader.body(message_id)[1].lines, body_lines(twenty_news()[message_id]))
