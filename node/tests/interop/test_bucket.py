"""The archive in an S3-compatible store: SeaweedFS, which COMPEER_WEED names."""

import json
import nntplib
import os
import subprocess

from harness import CORPORA, Case, Node, body_lines, eventually, free_port, twenty_news

KEYS = {"accessKey": "made-up-id", "secretKey": "made-up-secret"}


class Weed:
    def __init__(self, case: Case) -> None:
        self.folder, self.process = case.folder(), None
        self.ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        owner = {"name": "owner", "credentials": [KEYS], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [owner]}))
        case.addCleanup(self.stop)
        self.start()

    def start(self) -> None:
        ports = [f"-{name}={port}" for name, port in self.ports.items()]
        command = [os.environ["COMPEER_WEED"], "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += [
            "-s3",
            f"-s3.config={self.folder}/s3.json",
            "-master.volumeSizeLimitMB=64",
            *ports,
            "-s3.port.iceberg=0",
            "-volume.max=30",
        ]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        eventually("the bucket is there", lambda: self.curl("-X", "PUT", "news").returncode == 0 or self.objects())

    def curl(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(KEYS.values())]
        login += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        url = f"http://127.0.0.1:{self.ports['s3.port']}/{args[-1]}"
        return subprocess.run(["curl", "-sf", "-m", "5", *login, *args[:-1], url], capture_output=True, check=False)

    def objects(self) -> str:
        return self.curl("news").stdout.decode()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def configure(self, node: Node, extra: str = "") -> None:
        (node.data / "compeer.toml").write_text(
            'name = "node.test"\n[bucket]\nurl = "s3://news/one"\n'
            f'endpoint = "http://127.0.0.1:{self.ports["s3.port"]}"\n'
            f'access_key_id = "{KEYS["accessKey"]}"\nsecret_access_key = "{KEYS["secretKey"]}"\n'
            f'cache = "4 MiB"\n{extra}'
        )


def sealed_packs(node: Node) -> list[str]:
    return [path.name for path in (node.data / "archive/packs").glob("*.gz") if not path.name.endswith("-0.gz")]


def listing(node: Node) -> dict[str, list[tuple[int, str]]]:
    with node.reader() as reader:
        names = [group.group for group in reader.list()[1]]
        groups = ((name, reader.group(name)) for name in names)
        return {
            name: [(n, row["message-id"]) for n, row in reader.over(group[2:4])[1]]
            for name, group in groups
            if group[1]
        }


def post(node: Node, subject: str) -> str:
    return node.json("post", stdin=f"Newsgroups: sci.space\nSubject: {subject}\n\n{subject}\n".encode())["message_id"]


def state(node: Node) -> list[object]:
    status = node.json("status")
    return [status["root"], status["editions"]]


def complaint(node: Node, *args: object) -> str:
    return subprocess.run(node.command(*args), capture_output=True, text=True, check=False).stderr


class Bucket(Case):
    def assert_serves_all(self, node: Node, but: list[str]) -> None:
        with node.reader() as reader:
            for message_id in [row[1] for rows in listing(node).values() for row in rows]:
                if message_id in twenty_news():
                    self.assertEqual(reader.body(message_id)[1].lines, self.bodies[message_id], message_id)
            for message_id in but:
                self.assertRaisesRegex(nntplib.NNTPTemporaryError, "^430", reader.body, message_id)

    def test_two_nodes_serve_20news_from_one_bucket_and_outlast_its_absence(self) -> None:
        weed, writer, reader = Weed(self), Node(self), Node(self)
        self.bodies = {message_id: body_lines(article) for message_id, article in twenty_news().items()}
        writer.load(list(twenty_news().values()))
        weed.configure(writer)
        writer.serve("--reader-edition", "raw")
        eventually("the packs have moved", lambda: not sealed_packs(writer))
        weed.configure(reader, "read_only = true")
        reader.serve("--reader-edition", "raw")
        self.assertEqual((reader.count(), state(reader)), (len(self.bodies), state(writer)))

        taken_down, purged, *others = self.bodies
        writer.json("takedown", taken_down)
        writer.json("takedown", "--purge", purged)
        writer.json("author", "ban", others[0])
        first = post(writer, "First")
        self.assertNotIn("000000000001-1.gz", weed.objects())
        eventually("the reader has followed", lambda: state(reader) == state(writer))
        self.assertEqual(listing(reader), listing(writer))
        self.assert_serves_all(reader, but=[taken_down, purged])
        self.assertEqual((sealed_packs(reader), reader.json("why", others[0])["edition"]), ([], "raw"))
        self.assertIn("read-only", complaint(reader, "takedown", first))

        weed.stop()
        for node in (writer, reader):
            node.serve("--reader-edition", "raw", log="off")
            with node.reader() as client:
                self.assertRaisesRegex(nntplib.NNTPTemporaryError, "^403", client.body, others[9000])
                self.assertEqual(client.body(first)[1].lines, [b"First"])
        self.assertIn("bucket cannot be used just now", complaint(writer, "verify"))
        post(writer, "Second")
        writer.json("import", CORPORA / "utzoo")
        eventually("status says so", lambda: writer.json("status")["bucket"]["error"])
        self.assertEqual((len(sealed_packs(writer)), writer.json("status")["damaged"]), (1, 0))

        weed.start()
        eventually("both are level again", lambda: not sealed_packs(writer) and state(reader) == state(writer))
        eventually("the bucket can be read", lambda: not complaint(writer, "verify"))
        self.assertEqual(writer.json("verify")["checked"], len(self.bodies) + 3)

        # A stranger may not write there. The reader may take over, which shuts the old writer out.
        stranger = Node(self)
        weed.configure(stranger)
        self.assertIn("written by another node", complaint(stranger, "status"))
        reader.stop()
        post(writer, "Last")
        writer.stop()
        writer.count()
        weed.configure(reader, "keep_local = true")
        post(reader, "Third")
        self.assertIn("written by another node", complaint(writer, "takedown", first))

        # A sound pack in the bucket mends a damaged one on the disk, and is not replaced by what is left of it.
        pack = reader.data / "archive/packs" / min(sealed_packs(reader))
        pack.write_bytes(pack.read_bytes()[:5000] + b"?" * 9 + pack.read_bytes()[5009:])
        self.assertEqual(reader.json("verify")["mended"], [f"packs/{pack.name}"])

        # Local packs go only once the place that is named now has them.
        weed.curl("-X", "DELETE", f"news/one/packs/{pack.name}")
        weed.configure(reader)
        reader.count()
        self.assertEqual((sealed_packs(reader), reader.json("verify")["damaged"]), ([], 0))
        weed.configure(reader, "keep_local = true")
        reader.count()
        weed.stop()
        (reader.data / "compeer.toml").write_text('name = "node.test"')
        self.assertEqual(reader.json("verify")["checked"], len(self.bodies) + 5)
