"""A node whose clock is wrong, by libfaketime."""

import datetime
import email.utils
import nntplib
import subprocess
import time

from harness import PATIENCE_S, Case, Node, eventually, faking_time

DAY_S = 86_400


def article(n: int, age_s: int = 0) -> bytes:
    date = email.utils.formatdate(time.time() - age_s, usegmt=True)
    return (
        f"Path: made-up.example\nFrom: Ansa <ansa@made-up.example>\nNewsgroups: made.up\nSubject: Number {n}\n"
        f"Date: {date}\nMessage-ID: <{n}@made-up.example>\n\nWords {n}.\n"
    ).encode()


def wrong_by(seconds: int) -> list[str]:
    return [*faking_time(f"{seconds:+}"), "FAKETIME_DONT_FAKE_MONOTONIC=1"]


class Clock(Case):
    def setUp(self) -> None:
        self.node = Node(self)
        self.node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")

    def at(self, error_s: int, *args: object, stdin: bytes = b"") -> str:
        """What a command says under a clock that is wrong by so much."""
        command = [*wrong_by(error_s), *(word for word in self.node.command(*args) if word != "--json")]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE_S)
        return (done.stdout + done.stderr).decode()

    def keep_90_days(self, error_s: int = 0) -> None:
        with (self.node.data / "compeer.toml").open("a") as settings:
            settings.write('\n[[retention]]\nmax_age = "90d"\n')
        self.assertIn("Erased 0 articles", self.at(error_s, "retention", "apply"))

    def serve_until_expiry_has_run(self, error_s: int) -> None:
        """A very old article goes at the first round, by any of these clocks."""
        bait = 9000 + error_s % 997
        self.node.load([article(bait, 3650 * DAY_S)])
        self.node.serve("--reader-edition", "raw", wrapper=wrong_by(error_s))
        eventually("expiry runs", lambda: "expired" in self.at(0, "why", f"{bait}@made-up.example"))

    def test_a_clock_set_back_by_a_minute_erases_and_hides_nothing(self) -> None:
        self.keep_90_days()
        self.node.load([article(n) for n in range(100)])
        self.node.serve(wrapper=wrong_by(-60))
        with nntplib.NNTP("127.0.0.1", self.node.port, timeout=PATIENCE_S) as peer:
            peer.ihave("<100@made-up.example>", article(100))
        with self.node.reader() as reader:
            self.assertEqual(len(reader.newnews("*", datetime.date.today() - datetime.timedelta(3))[1]), 101)
        self.node.stop()
        self.serve_until_expiry_has_run(0)
        self.assertEqual(self.node.count(), 101)

    def test_after_a_start_a_year_fast_expiry_waits_and_says_so(self) -> None:
        year_s = 365 * DAY_S
        self.keep_90_days()
        self.node.load([article(n, n * DAY_S) for n in range(80)])
        self.serve_until_expiry_has_run(year_s)
        self.assertEqual(self.node.count(), 80)
        for command in (["status"], ["doctor"], ["retention", "apply"]):
            self.assertIn("expiry by age waits", self.at(year_s, *command).lower())
        self.assertEqual(self.node.count(), 80)

        self.node.stop()
        self.assertNotIn("waits", self.at(0, "status"))
        self.assertIn("Erased 80 articles", self.at(year_s, "retention", "apply", "--trust-clock"))

    def test_correcting_a_first_boot_that_was_a_year_slow_erases_nothing(self) -> None:
        slow_s = -365 * DAY_S
        self.keep_90_days(slow_s)
        batch = b"".join(b"#! rnews %d\n%s" % (len(text), text) for text in map(article, range(50)))
        self.assertIn("50 stored", self.at(slow_s, "import", "-", stdin=batch))
        self.serve_until_expiry_has_run(0)
        self.assertEqual(self.node.count(), 50)
        self.assertIn("Erased 0 articles", self.at(0, "retention", "apply", "--trust-clock"))

    def test_a_refusal_to_lose_last_copies_leaves_the_clock_distrusted(self) -> None:
        year_s = 365 * DAY_S
        other = Node(self, "other.test")
        other.serve()
        self.node.json("join", other.json("invite")["ticket"], "--space", "1 GB")
        other.stop()
        self.keep_90_days()
        self.node.load([article(1)])
        self.assertIn("so nothing is erased", self.at(year_s, "retention", "apply", "--trust-clock"))
        self.assertIn("expiry by age waits", self.at(year_s, "status").lower())

    def test_a_monthly_job_expires_without_a_flag(self) -> None:
        self.keep_90_days()
        self.node.load([article(1, 80 * DAY_S), article(2)])
        self.assertIn("Erased 1 article ", self.at(31 * DAY_S, "retention", "apply"))
