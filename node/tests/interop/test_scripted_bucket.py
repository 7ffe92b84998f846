"""The archive in stores that are slow, lack parts of S3, keep old versions, or have two writers."""

import gzip
import json
import os
import subprocess
import threading
import time
from random import Random

from harness import PATIENCE_S, Case, Node, eventually, faking_time
from scripted_s3 import BUCKET, Request, Response, ScriptedS3, error

FIRST_PACK = "packs/000000000001-1.gz"
JOURNAL = "journal-a/000000000001.log"
# The program's minute passes in six seconds.
HASTE = faking_time("+0 x10")


def article(n: int, body: str = "") -> bytes:
    return (
        f"From: Writer <w{n}@made-up.example>\nNewsgroups: made.up\nSubject: Number {n}\nDate: 1 Jan 2001 00:00 GMT\n"
        f"Message-ID: <{n}@made-up.example>\n\nText of article {n}.\n{body}"
    ).encode()


def noise(size: int) -> str:
    """Lines that are still about that size once compressed."""
    return Random(1).randbytes(size).hex("\n", 32) + "\n"


def post(node: Node, subject: str) -> None:
    node.json("post", stdin=f"Newsgroups: made.up\nSubject: {subject}\n\n{subject}\n".encode())


def subjects(node: Node) -> set[str]:
    return {hit["subject"] for hit in node.json("search", "group:made.up")["hits"]}


def sealed_packs(node: Node) -> list[str]:
    return [path.name for path in (node.data / "archive/packs").glob("*.gz") if not path.name.endswith("-0.gz")]


def attempt(*command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=False)


class BucketCase(Case):
    def setUp(self) -> None:
        self.s3 = ScriptedS3(self)

    def attach(self, node: Node, more: str = "", key_id: str | None = "made-up-id") -> Node:
        keys = f'access_key_id = "{key_id}"\nsecret_access_key = "made-up-secret"\n' if key_id else ""
        section = f'[bucket]\nurl = "s3://{BUCKET}"\nendpoint = "{self.s3.url}"\n{keys}{more}'
        (node.data / "compeer.toml").write_text(f'name = "node.test"\n{section}')
        return node

    def loaded(self, *articles: bytes) -> Node:
        node = Node(self)
        node.load(list(articles or [article(1), article(2)]))
        return node

    def follower(self, key_id: str = "follower") -> Node:
        return self.attach(Node(self), "read_only = true", key_id)

    def published(self) -> int:
        """How many records the bucket's state names."""
        return json.loads(self.s3.objects["state.json"])["last_seq"]

    def has_text(self, n: int) -> bool:
        packs = [content for key, content in self.s3.objects.items() if ".gz" in key]
        return any(b"Text of article %d." % n in gzip.decompress(pack) for pack in packs)


class SlowLines(BucketCase):
    def test_a_pack_arrives_though_it_takes_over_a_minute(self) -> None:
        node = self.attach(self.loaded(article(1, noise(1_500_000))))
        self.s3.seconds_to_receive = lambda key: 7 if key == FIRST_PACK else 0
        done = attempt(*HASTE, *node.command("status"))
        self.assertEqual((done.stderr, sealed_packs(node), self.published()), ("", [], 1))

    def test_a_store_that_takes_an_upload_and_never_answers_is_given_up(self) -> None:
        node, ended = self.attach(self.loaded()), threading.Event()
        self.addCleanup(ended.set)

        def stay_silent(request: Request) -> None:
            if request.key == FIRST_PACK and request.method == "PUT":
                ended.wait(2 * PATIENCE_S)

        self.s3.script = stay_silent
        self.assertIn("not level with the bucket", attempt(*HASTE, *node.command("status")).stderr)
        self.assertEqual(len(sealed_packs(node)), 1)

    def test_importing_and_reindexing_do_not_wait_for_an_upload(self) -> None:
        node, begun, may_end = self.attach(self.loaded()), threading.Event(), threading.Event()
        self.addCleanup(may_end.set)

        def hold_up(request: Request) -> None:
            if request.key == FIRST_PACK and request.method == "PUT":
                begun.set()
                may_end.wait(2 * PATIENCE_S)

        self.s3.script = hold_up
        node.serve()
        self.assertTrue(begun.wait(PATIENCE_S))
        node.load([article(3)])
        node.json("reindex")
        self.assertIsNone(node.json("status")["bucket"]["error"], "they waited until the upload was given up")
        may_end.set()
        eventually("all is in the bucket", lambda: self.published() == 3 and not sealed_packs(node))
        self.assertEqual(len(subjects(self.follower())), 3)


class PartialStores(BucketCase):
    def assert_moves_and_purges(self) -> None:
        node = self.attach(Node(self))
        node.load([article(1), article(2)])
        self.assertEqual((sealed_packs(node), self.has_text(1)), ([], True))
        said = attempt(node.program, "--data", str(node.data), "takedown", "--purge", "1@made-up.example")
        self.assertEqual((said.stderr, self.has_text(1), self.has_text(2)), ("", False, True))
        self.assertIn("is erased", said.stdout)
        self.assertEqual(subjects(self.follower()), {"Number 2"})

    def test_one_without_bulk_delete(self) -> None:
        self.s3.script = lambda request: error(501, "NotImplemented") if request.method == "POST" else None
        self.assert_moves_and_purges()

    def test_one_without_conditional_writes(self) -> None:
        def refuse_conditions(request: Request) -> Response | None:
            is_conditional = request.headers["If-Match"] or request.headers["If-None-Match"]
            return error(501, "NotImplemented") if is_conditional else None

        self.s3.script = refuse_conditions
        self.assert_moves_and_purges()

    def test_one_that_matches_no_tag(self) -> None:
        self.s3.script = lambda request: error(412, "PreconditionFailed") if request.headers["If-Match"] else None
        self.assert_moves_and_purges()

    def test_packs_leave_though_nothing_may_be_deleted_and_a_purge_says_that_it_is_unfinished(self) -> None:
        node = self.attach(Node(self))
        self.s3.script = lambda request: error(403, "AccessDenied") if request.method in ("POST", "DELETE") else None
        node.load([article(1), article(2)])
        self.assertEqual(sealed_packs(node), [])
        purge = node.command("takedown", "--purge", "1@made-up.example")
        failed = attempt(*purge)
        self.assertTrue(failed.returncode and "not erased yet" in failed.stderr and self.has_text(1), failed)
        self.s3.script = lambda _: None
        self.assertEqual((attempt(*purge).returncode, self.has_text(1)), (0, False))


class Takeovers(BucketCase):
    def setUp(self) -> None:
        super().setUp()
        self.old = self.attach(self.loaded(), key_id="old")
        self.old.count()
        self.new = self.follower("new")
        self.new.count()
        self.attach(self.new, key_id="new")

    def assert_new_is_the_writer(self, expected: set[str]) -> None:
        self.s3.script = lambda _: None
        self.assertIn("written by another node", attempt(*self.old.command("group", "add", "made.old")).stderr)
        self.assertEqual(attempt(*self.new.command("group", "add", "made.new")).stderr, "")
        self.assertEqual(subjects(self.follower()), {"Number 1", "Number 2", *expected})

    def take_over_during_the_upload_of(self, key: str) -> None:
        def overtake(request: Request) -> None:
            if (request.key_id, request.method, request.key) == ("old", "PUT", key):
                self.s3.script = lambda _: None
                self.new.load([article(4)])

        self.s3.script = overtake
        self.old.load([article(3).replace(b"made.up", b"made.up,made.down")])
        self.assertEqual(self.s3.objects[JOURNAL], (self.new.data / "archive" / JOURNAL).read_bytes())
        self.assert_new_is_the_writer({"Number 4"})

    def test_the_old_writer_cannot_overwrite_the_state(self) -> None:
        self.take_over_during_the_upload_of("state.json")

    def test_the_old_writer_cannot_overwrite_the_journal(self) -> None:
        self.take_over_during_the_upload_of(JOURNAL)

    def test_the_old_writer_cannot_overwrite_a_pack(self) -> None:
        self.take_over_during_the_upload_of("packs/000000000003-1.gz")

    def test_what_the_old_writer_publishes_at_the_last_moment_is_kept(self) -> None:
        def slip_in(request: Request) -> None:
            if (request.key_id, request.method) == ("new", "PUT"):
                self.s3.script = lambda _: None
                post(self.old, "Last")

        self.s3.script = slip_in
        post(self.new, "First")
        self.assert_new_is_the_writer({"Last", "First"})


class Keys(BucketCase):
    TEMPORARY = {"AWS_ACCESS_KEY_ID": "brief", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_SESSION_TOKEN": "to+ken/="}

    def logins(self, node: Node, **variables: str) -> set[tuple[str | None, str | None]]:
        """Each key's id, with its token, that a command has sent."""
        self.assertEqual(attempt(*node.command("group", "add", "made.new"), **variables).stderr, "")
        return {(request.key_id, request.headers["x-amz-security-token"]) for request in self.s3.requests}

    def test_temporary_keys_in_the_environment_go_with_their_token(self) -> None:
        self.assertEqual(self.logins(self.attach(Node(self), key_id=None), **self.TEMPORARY), {("brief", "to+ken/=")})

    def test_temporary_keys_in_the_settings_go_with_their_token(self) -> None:
        node = self.attach(Node(self), 'session_token = "own"')
        self.assertEqual(self.logins(node, **self.TEMPORARY), {("made-up-id", "own")})

    def test_other_keys_go_without_the_token_in_the_environment(self) -> None:
        self.assertEqual(self.logins(self.attach(Node(self)), **self.TEMPORARY), {("made-up-id", None)})

    def test_a_token_that_cannot_be_sent_is_named(self) -> None:
        node = self.attach(Node(self), 'session_token = "two\\nlines"')
        self.assertIn("session_token, or AWS_SESSION_TOKEN", attempt(*node.command("status")).stderr)

    def test_without_keys_nothing_is_signed_and_nobody_is_asked_for_any(self) -> None:
        # A request for any other host would come here too, and could not leave the machine.
        proxy = {"HTTP_PROXY": self.s3.url, "HTTPS_PROXY": self.s3.url, "NO_PROXY": "127.0.0.1"}
        self.assertEqual(self.logins(self.attach(Node(self), key_id=None), **proxy), {(None, None)})
        self.assertTrue(all(request.target.startswith(f"/{BUCKET}") for request in self.s3.requests))


class Versions(BucketCase):
    def setUp(self) -> None:
        super().setUp()
        self.s3.keeps_versions = True

    def test_a_purge_does_not_claim_to_have_erased_them(self) -> None:
        node = self.attach(self.loaded())
        said = attempt(node.program, "--data", str(node.data), "takedown", "--purge", "1@made-up.example").stdout
        self.assertTrue("erased" not in said and "old versions" in said, said)
        self.assertTrue(node.json("takedown", "--purge", "2@made-up.example")["bucket_keeps_versions"])

    def test_a_trickle_of_news_is_sent_together_but_a_takedown_at_once(self) -> None:
        node = self.attach(self.loaded())
        node.serve()
        eventually("the first pack has left", lambda: not sealed_packs(node))
        self.s3.requests.clear()
        started = time.monotonic()
        for n in range(3):
            post(node, f"Post {n}")
            time.sleep(2.1)
        states = [request for request in self.s3.requests if (request.method, request.key) == ("PUT", "state.json")]
        self.assertLessEqual(len(states), 1 + (time.monotonic() - started) // 60)

        node.json("takedown", "1@made-up.example")
        eventually("the takedown is published", lambda: self.published() == 5)
        self.assertLess(time.monotonic() - started, 55, "it was sent only when the minute had passed")
        post(node, "Last")
        node.shut_down()
        self.assertEqual(subjects(self.follower()), {"Number 2", "Post 0", "Post 1", "Post 2", "Last"})

    def test_a_small_change_does_not_send_a_long_journal_again(self) -> None:
        node, active = self.attach(self.loaded()), self.folder() / "active"
        active.write_text("".join(f"made.up.number{n} 0 1 y\n" for n in range(5000)))
        node.json("group", "load", active)
        self.s3.requests.clear()
        node.json("group", "add", "made.new")
        self.assertLess(sum(len(request.body) for request in self.s3.requests), 10_000)
        self.assertEqual(self.follower().json("status")["groups"], 5002)


class Mending(BucketCase):
    def test_articles_are_found_once_their_pack_is_mended_from_the_bucket(self) -> None:
        node = self.attach(self.loaded(), "keep_local = true")
        node.count()
        pack = node.data / "archive" / FIRST_PACK
        pack.write_bytes(pack.read_bytes()[:-20] + b"?" * 20)
        self.assertEqual(subjects(node), set())
        self.assertEqual(node.json("verify")["mended"], [FIRST_PACK])
        self.assertEqual(subjects(node), {"Number 1", "Number 2"})
