"""As much of S3 as Compeer uses, on loopback, with the quirks of real stores to be switched on."""

import hashlib
import re
import select
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness import Case

BUCKET = "news"


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes = b""

    @property
    def key(self) -> str:
        return urlsplit(self.target).path.removeprefix(f"/{BUCKET}").removeprefix("/")

    @property
    def key_id(self) -> str | None:
        credential = re.search(r"Credential=([^/]+)/", self.headers.get("Authorization", ""))
        return credential[1] if credential else None


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def error(status: int, code: str) -> Response:
    return Response(status, f"<Error><Code>{code}</Code></Error>".encode())


def tag_of(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


class ScriptedS3:
    def __init__(self, case: Case) -> None:
        self.objects: dict[str, bytes] = {}
        self.requests: list[Request] = []
        self.keeps_versions = False
        # Sees each request first. It may answer in the store's place, or hold the request up.
        self.script: Callable[[Request], Response | None] = lambda _: None
        # How long the body of a request for that key takes to arrive.
        self.seconds_to_receive: Callable[[str], float] = lambda _: 0
        self.lock = threading.Lock()
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.store = self
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        case.addCleanup(server.server_close)
        case.addCleanup(server.shutdown)

    def answer(self, request: Request) -> Response:
        self.requests.append(request)
        if scripted := self.script(request):
            return scripted
        with self.lock:
            match request.method:
                case "PUT":
                    return self.put(request)
                case "DELETE":
                    self.objects.pop(request.key, None)
                    return Response(204)
                case "POST":
                    return self.delete_many(request)
                case _:
                    return self.get(request) if request.key else self.listing(request)

    def put(self, request: Request) -> Response:
        old = self.objects.get(request.key)
        if request.headers["If-Match"] and old is None:
            return error(404, "NoSuchKey")
        if old is not None and (
            request.headers["If-None-Match"] == "*" or request.headers["If-Match"] not in (None, tag_of(old))
        ):
            return error(412, "PreconditionFailed")
        self.objects[request.key] = request.body
        version = {"x-amz-version-id": f"v{len(self.requests)}"} if self.keeps_versions else {}
        return Response(200, headers={"ETag": tag_of(request.body), **version})

    def get(self, request: Request) -> Response:
        content = self.objects.get(request.key)
        if content is None:
            return error(404, "NoSuchKey")
        headers = {"ETag": tag_of(content)}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
            return Response(206, content[first : last + 1], headers)
        return Response(200, content, headers)

    def listing(self, request: Request) -> Response:
        (prefix,) = parse_qs(urlsplit(request.target).query)["prefix"]
        rows = [
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size>"
            "<LastModified>2001-01-01T00:00:00Z</LastModified></Contents>"
            for key, content in sorted(self.objects.items())
            if key.startswith(prefix)
        ]
        return Response(200, f"<ListBucketResult>{''.join(rows)}</ListBucketResult>".encode())

    def delete_many(self, request: Request) -> Response:
        keys = re.findall(r"<Key>(.*?)</Key>", request.body.decode())
        for key in keys:
            self.objects.pop(key, None)
        rows = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        return Response(200, f"<DeleteResult>{rows}</DeleteResult>".encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        request = Request(self.command, self.path, self.headers)
        length = int(self.headers.get("Content-Length", 0))
        try:
            request.body = self.receive(length, self.server.store.seconds_to_receive(request.key))
            response = self.server.store.answer(request)
            self.send_response(response.status)
            for name, value in {**response.headers, "Content-Length": str(len(response.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(response.body)
        except ConnectionError:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def receive(self, length: int, seconds: float) -> bytes:
        body = b""
        while len(body) < length:
            piece = self.rfile.read(min(length - len(body), 16384))
            if not piece:
                raise ConnectionError
            body += piece
            time.sleep(seconds * len(piece) / length)
        if seconds and self.has_client_left():
            raise ConnectionError
        return body

    def has_client_left(self) -> bool:
        """The kernel has buffered what a slow line would not have carried yet, so the body alone does not tell."""
        return bool(select.select([self.connection], [], [], 0)[0])

    def log_message(self, *_: object) -> None:
        pass
