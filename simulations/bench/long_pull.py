#!/usr/bin/env python3
"""Pull from INN with Compeer, suck and pullnews, at 50 Mbit/s with a round trip of 100 ms. It needs root."""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import load
import servers
from articles import articles, group_names, takethis
from delay import FAR, NEAR, lay_link, limit_rate
from nodes import command, isolate, run, serving

INN_PORT, GROUPS = 11_190, group_names(10)


def let_far_end_reach_loopback() -> None:
    """INN listens on loopback, and serves only readers who come from there."""
    Path("/proc/sys/net/ipv4/conf/near/route_localnet").write_text("1")
    rules = f"""table ip nat {{
        chain before {{ type nat hook prerouting priority -100; ip saddr {FAR} dnat to 127.0.0.1; }}
        chain after {{ type nat hook input priority 100; ip saddr {FAR} snat to 127.0.0.1; }}
    }}"""
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


def pull(program: str, far_prefix: list[str], port: int, inn: servers.Inn, folder: Path) -> int:
    """Runs one program until it has all articles of the server at `port` in `folder`. Gives how many it has there."""
    batch = folder / "batch"
    (folder / "sucknewsrc").write_text("".join(f"{group} 0\n" for group in GROUPS))
    (folder / "marks").write_text(f"{NEAR}:{port}\n" + "".join(f"\t{group} 1 0\n" for group in GROUPS))
    folders = [word for flag in ("-dt", "-dd", "-dm") for word in (flag, str(folder))]
    line = {
        "Compeer": command(folder / "node", "pull", f"nntp://{NEAR}:{port}", "--groups", "bench.*"),
        "suck": ["suck", NEAR, "-N", str(port), "-H", "-q", "-M", "-br", str(batch), *folders],
        "pullnews": ["/usr/lib/news/bin/pullnews", "-q", "-R", "-c", str(folder / "marks"), "-r", str(batch)],
    }[program]
    environment = {**os.environ, "INNCONF": str(inn.folder / "etc/inn.conf"), "HOME": str(folder)}
    subprocess.run([*far_prefix, *line], env=environment, capture_output=True, check=True)
    if program == "Compeer":
        return int(run(folder / "node", "status")["articles"])
    return len(
        {line for line in batch.read_bytes().splitlines() if line.startswith(b"Message-ID: <") and b"@host" in line}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="of articles for all three")
    parser.add_argument("--many", type=int, default=50_000, help="articles for Compeer alone")
    args = parser.parse_args()
    isolate()
    with ExitStack() as stack:
        far_prefix = lay_link(stack)
        limit_rate("50mbit")
        let_far_end_reach_loopback()
        print("| Client | Server | Articles | Seconds | Articles a second |\n|---|---|---|---|---|")
        few = [("Compeer", "INN"), ("suck", "INN"), ("pullnews", "INN")]
        for count, pairs in [(args.count, few), (args.many, [("Compeer", "INN"), ("Compeer", "Compeer")])]:
            with (
                servers.inn(INN_PORT, GROUPS) as inn,
                servers.compeer_folder() as folder,
                serving(folder, "--reader-edition", "raw") as node,
            ):
                ports = {"INN": inn.port, "Compeer": node.port("nntp")}
                feed = b"".join(takethis(*pair) for pair in articles(count, GROUPS))
                for port in ports.values():
                    load.rate(port, b"STREAM", feed, b"\n239 ", count)
                inn.stop()
                inn.start()
                for client, server in pairs:
                    with tempfile.TemporaryDirectory() as scratch:
                        started = time.monotonic()
                        assert pull(client, far_prefix, ports[server], inn, Path(scratch)) == count
                        seconds = time.monotonic() - started
                    print(f"| {client} | {server} | {count:,} | {seconds:.1f} | {count / seconds:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
