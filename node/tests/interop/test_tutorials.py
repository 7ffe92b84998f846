"""Follows each page of docs/tutorials, and plays the friend or the provider that the page assumes."""

import json
import os
import re
import signal
from pathlib import Path
from typing import Any

import made_up_news
from harness import eventually
from tutorial import HOSTS, Person, Tutorial

PAGES = Path(__file__).resolve().parents[3] / "docs/tutorials"
DATA = ".local/share/compeer"


def import_articles(person: Person, articles: list[str]) -> None:
    (person.home / "articles.rnews").write_text(made_up_news.as_rnews(articles))
    person.run("compeer import articles.rnews")


def status(person: Person) -> dict[str, Any]:
    return dict(json.loads(person.run("compeer --json status")))


def set_setting(person: Person, name: str, value: str) -> None:
    """Changes a line of compeer.toml, which may be commented out, and has the running node read it."""
    settings = person.home / DATA / "compeer.toml"
    text, count = re.subn(rf"(?m)^(# )?{name} = .*$", f"{name} = {value}", settings.read_text(), count=1)
    assert count == 1, f"compeer.toml has no {name}"
    settings.write_text(text)
    person.run("compeer reload")


class WithServer(Tutorial):
    """A tutorial in which somebody else runs a node that holds the made-up archive."""

    def start_server(self, name: str, flags: str) -> None:
        """Starts that node. Its owner, `self.host`, is the reader's friend or provider."""
        self.host = Person(self, self.network)
        self.host.run(f"compeer init --name {name}")
        import_articles(self.host, made_up_news.archive())
        _, output = self.host.start(f"compeer serve --nntp off --http off --imap off {flags}")
        eventually("the server listens", lambda: "Listening" in output())

    def some_articles_arrive(self) -> None:
        # A status command that came before the fetch would open the directory itself.
        eventually("the fetch has started", (self.reader.home / DATA / "control.sock").exists)
        already = status(self.reader)["articles"]
        eventually("articles arrive", lambda: status(self.reader)["articles"] > already + 1)

    def somebody_answers(self) -> None:
        import_articles(self.host, [made_up_news.ANSWER])


class WithProvider(WithServer):
    """A tutorial whose reader has an account at news.example.org, and uses it over TLS."""

    def setUp(self) -> None:
        super().setUp()
        self.start_server("news.example.org", f"--mesh off --nntps {HOSTS['news.example.org']}:563")
        self.host.run("echo sesame | compeer user add ann --post --edition raw --password-stdin")
        self.network.trusted_certificates.write_text((self.host.home / DATA / "tls-certificate.pem").read_text())
        # The provider lets nobody read without a login, not even on loopback.
        set_setting(self.host, "from", "[]")


class Join(WithServer):
    def test_page(self) -> None:
        self.start_server("alder.example.org", f"--mesh {HOSTS['alder.example.org']}:4119")
        # At this rate the first fetch is still under way when the reader interrupts it.
        set_setting(self.host, "upload_rate", '"16 KiB"')
        self.follow(PAGES / "join.md")

    def friend_sends_a_ticket(self) -> None:
        self.host.run(f"compeer invite > {self.reader.home}/ticket.txt")

    def friend_lifts_the_rate_limit(self) -> None:
        set_setting(self.host, "upload_rate", "0")

    def roots_are_equal(self) -> None:
        self.assertEqual(status(self.reader)["root"], status(self.host)["root"])

    def somebody_says_thanks(self) -> None:
        import_articles(self.host, [made_up_news.THANKS])


class Backfill(WithProvider):
    def test_page(self) -> None:
        self.follow(PAGES / "backfill.md")


class Home(WithProvider):
    def test_page(self) -> None:
        # The reader's text editor adds one line to the article that tin gives it.
        editor = self.reader.home / "bin/editor"
        editor.write_text('#!/bin/sh\nfor last; do :; done\necho "Does anybody bake with spelt?" >>"$last"\n')
        editor.chmod(0o700)
        self.follow(PAGES / "home.md")

    def leave_tin(self) -> None:
        assert self.terminal
        self.terminal.expect("", "Q")
        self.terminal.expect("Exited with 0")

    def provider_has_both_posts(self) -> None:
        for word in ("spelt", "oats"):
            self.assertIn("Found 1 article.", self.host.run(f"compeer search '{word} from:ann@example.org'"))


class Share(Tutorial):
    def test_page(self) -> None:
        self.follow(PAGES / "share.md")

    def there_is_an_archive(self) -> None:
        (self.reader.home / "old.rnews").write_text(made_up_news.as_rnews(made_up_news.archive()))

    def the_founder_sheds(self) -> None:
        def held(node: str) -> int:
            return int(json.loads(self.reader.run(f"compeer --data {node} --json status"))["articles"])

        everything = len(made_up_news.archive())
        eventually("the founder has shed some", lambda: 0 < held("alder") < everything)

    def the_founder_dies(self) -> None:
        founder = self.reader.running.pop(0)
        os.killpg(founder.pid, signal.SIGINT)
        founder.wait()


class Simulate(Tutorial):
    def test_page(self) -> None:
        self.follow(PAGES / "simulate.md")
        self.assertIn("<svg", (self.reader.home / "partition.html").read_text())


class Checks(Tutorial):
    """A page that is wrong, or that would go unchecked, must fail."""

    def test_every_page_has_a_test(self) -> None:
        self.assertEqual({page.stem for page in PAGES.glob("*.md")}, {"backfill", "home", "join", "share", "simulate"})

    def test_faulty_pages_fail(self) -> None:
        true_block = "```console\n$ echo one\none\n```\n"
        complaints = {
            "```console\n$ echo one\ntwo\n```\n": "the real output",
            "```console\n$ echo one\n```\n": "the real output",
            "```console\n$ false\n```\n": "It failed",
            "```console fails\n$ true\n```\n": "It succeeded",
            "Only prose.\n": "has no commands",
            true_block + "```sh\necho two\n```\n": "nothing checks",
            true_block + "  ```console\n  $ echo two\n  ```\n": "would be skipped",
        }
        page = self.folder() / "page.md"
        for text, complaint in complaints.items():
            page.write_text(text)
            with self.subTest(text), self.assertRaisesRegex(AssertionError, complaint):
                self.follow(page)
