#!/usr/bin/env python3
"""Time searches and pages over HTTP, on a node with COUNT articles of articles.py.

Search words are drawn from the articles' own text, so common words come up as often as they are written.
"""

import argparse
import http.client
import json
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlencode

from articles import articles, rnews, text_lines
from nodes import Json, command, run, serving

REQUESTS = 200
FOLLOWED_GROUPS = 10
FOLLOWED_THREADS = 20


def fill(node: Path, count: int) -> None:
    started = time.monotonic()
    with subprocess.Popen(command(node, "import", "-"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importer:
        assert importer.stdin
        importer.stdin.writelines(rnews(*pair) for pair in articles(count))
    assert importer.returncode == 0
    print(f"Imported {count:,} articles in {time.monotonic() - started:.0f} s")


def submit(link: http.client.HTTPConnection, path: str, form: dict[str, str], cookie: str = "") -> str:
    """Sends a form, and gives the cookie that is set."""
    link.request("POST", path, urlencode(form), {"Content-Type": "application/x-www-form-urlencoded", "Cookie": cookie})
    response = link.getresponse()
    response.read()
    assert response.status == 303, path
    return response.getheader("Set-Cookie", "").split(";")[0]


def measure(link: http.client.HTTPConnection, account: str, only: str | None) -> None:
    def get(path: str, cookie: str = "") -> bytes:
        link.request("GET", path, headers={"Cookie": cookie})
        response = link.getresponse()
        assert response.status == 200, path
        return response.read()

    def api(path: str) -> Json:
        answer: Json = json.loads(get(f"/api/v1{path}"))
        return answer

    rng = random.Random(1)
    lines = [found for line in text_lines() if len(found := re.findall("[a-z]+", line.decode("latin-1").lower())) > 5]
    groups = [group["name"] for group in api("/groups")["groups"]]
    months = [f"{rng.randrange(1995, 2025)}-{rng.randrange(1, 13):02}" for _ in range(REQUESTS)]
    sample = [rng.choice(api(f"/search?q=date:{month}")["hits"]) for month in months]

    session = submit(link, "/login", {"name": account, "password": "sesame"})
    token = get("/groups", session).decode().split('name="token" value="')[1][:64]
    for group in rng.sample(groups, FOLLOWED_GROUPS):
        submit(link, "/my/group", {"do": "follow", "group": group, "token": token}, session)
    for hit in sample[:FOLLOWED_THREADS]:
        submit(link, "/my/thread", {"do": "follow", "id": hit["message_id"], "token": token}, session)
    submit(link, "/my/author", {"do": "hide", "author": sample[0]["author"]["id"], "token": token}, session)

    def words(count: int) -> str:
        line = rng.choice(lines)
        start = rng.randrange(len(line) - count)
        return " ".join(line[start : start + count])

    def search(query: str) -> str:
        return f"/search?{urlencode({'q': query})}"

    def article(kind: str) -> str:
        return f"/{kind}/{quote(rng.choice(sample)['message_id'][1:-1])}"

    kinds: dict[str, Callable[[], str]] = {
        "one word": lambda: search(words(1)),
        "three words": lambda: search(words(3)),
        "phrase of three": lambda: search(f'"{words(3)}"'),
        "a|b -c": lambda: search(f"{words(1)}|{words(1)} -{words(1)}"),
        "word, group, dates": lambda: search(f"{words(1)} group:bench.g00* since:{rng.choice(months)}"),
        "from:": lambda: search(f"from:{rng.choice(sample)['author']['address']}"),
        "(a AND b) OR start*": lambda: search(f"({words(1)} AND {words(1)}) OR {words(1)[:5]}*"),
        "groups": lambda: "/",
        "group": lambda: f"/group/{rng.choice(sample)['groups'][0]}",
        "group in a month": lambda: f"/group/{rng.choice(groups)}?period={rng.choice(months)}",
        "thread": lambda: article("thread"),
        "article": lambda: article("id"),
        "why": lambda: article("why"),
        "author": lambda: f"/author/{rng.choice(sample)['author']['id']}",
        "summary of a group": lambda: f"/summary?group={rng.choice(groups)}",
        "summary of a year": lambda: f"/summary?period={rng.choice(months)[:4]}",
        "feed": lambda: f"/atom/{rng.choice(groups)}",
        "account: front page": lambda: "/",
        "account: group": lambda: f"/group/{rng.choice(sample)['groups'][0]}",
        "account: thread": lambda: article("thread"),
        "account: unread": lambda: f"/my/unread?group={rng.choice(groups)}",
    }
    if only:
        kinds = {only: kinds[only]}
    times: dict[str, list[float]] = {kind: [] for kind in kinds}
    for kind in list(kinds) * REQUESTS:
        path, started = kinds[kind](), time.perf_counter()
        get(path, session if kind.startswith("account") else "")
        times[kind].append((time.perf_counter() - started) * 1000)
    rows = list(times.values())
    if not only:
        times |= {"all searches": sum(rows[:7], []), "all pages": sum(rows[7:], [])}
    print(f"{'ms':20} {'median':>7} {'95%':>7} {'most':>7}")
    for kind, row in times.items():
        row.sort()
        print(f"{kind:20} {row[len(row) // 2]:7.1f} {row[len(row) * 95 // 100]:7.1f} {row[-1]:7.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a data directory to use again, filled if it is new")
    parser.add_argument("--only", help='one kind of request, such as "one word"')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        node = args.keep or Path(scratch)
        if not (node / "archive").exists():
            fill(node, args.count)
        started = time.monotonic()
        run(node, "search", "anything")
        size = sum(file.stat().st_size for file in (node / "index/search").iterdir())
        print(f"Indexed in {time.monotonic() - started:.0f} s, to {size / 1e6:,.0f} MB")
        # A new account has read nothing, which is the most work for its pages.
        account = f"reader{time.time_ns()}"
        run(node, "user", "add", account, "--password-stdin", stdin=b"sesame")
        with serving(node, http="127.0.0.1:0") as server:
            measure(http.client.HTTPConnection("127.0.0.1", server.port("http")), account, args.only)
