"""The Debian package, systemd's conventions, and Prometheus."""

import json
import nntplib
import os
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

from harness import COMPEER, PATIENCE_S, Case, Node, Terminal, eventually, free_port, run
from test_clients import ARTICLES

ROOT = Path(__file__).parents[3]


class Service(Case):
    def test_the_package_installs_and_its_program_backfills(self) -> None:
        installed = subprocess.run(["dpkg", "-s", "compeer"], capture_output=True).returncode == 0
        self.assertFalse(installed, "this test would replace the package that is installed")
        run("dpkg", "-i", run(ROOT / "packaging/build-deb", self.folder()).decode().strip())
        self.addCleanup(run, "dpkg", "--purge", "compeer")
        units = [f"/lib/systemd/system/compeer.{kind}" for kind in ("service", "socket")]
        verified = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], capture_output=True)
        self.assertEqual((verified.returncode, b"compeer" in verified.stderr), (0, False), verified.stderr)
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", units[0])
        self.assertIn("/usr/share/man/man1/compeer-import.1.gz", run("dpkg", "-L", "compeer").decode())
        self.assertIn(b"peer-to-peer", run("man", "-l", "-", stdin=run("/usr/bin/compeer", "man")))
        completion = "source /usr/share/bash-completion/completions/compeer; COMP_WORDS=(compeer doc); COMP_CWORD=1"
        self.assertEqual(run("bash", "-c", f"{completion}; _compeer compeer doc compeer; echo $COMPREPLY"), b"doctor\n")

        inviter, data = Node(self), self.folder()
        inviter.load(ARTICLES)
        inviter.serve()
        run("chown", "compeer:", data)
        program = ["runuser", "-u", "compeer", "--", "/usr/bin/compeer", "--json", "--data", data]
        self.assertEqual(json.loads(run(*program, "join", inviter.json("invite")["ticket"]))["fetched"], 5)
        self.assertEqual(json.loads(run(*program, "search", "tides"))["total"], 5)

    def test_sockets_are_inherited_readiness_is_told_and_a_hangup_reloads(self) -> None:
        node, ports = Node(self), [free_port(), free_port()]
        node.load(ARTICLES)
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.folder() / "notify"))
        manager.settimeout(PATIENCE_S)
        activate = ["systemd-socket-activate", "--fdname=http:nntp", *(f"--listen=127.0.0.1:{port}" for port in ports)]
        serve = [COMPEER, "--data", node.data, "serve", "--mesh", "off", "--imap", "off"]
        command = [*activate, f"--setenv=NOTIFY_SOCKET={manager.getsockname()}", *serve]
        node.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        eventually("it listens", lambda: f":{ports[1]:04X} " in Path("/proc/net/tcp").read_text())
        with nntplib.NNTP("127.0.0.1", ports[1], timeout=PATIENCE_S) as reader:
            self.assertEqual((reader.group("made.up")[1], manager.recv(99)), (5, b"READY=1\n"))
            self.assertEqual(urllib.request.urlopen(f"http://127.0.0.1:{ports[0]}/health").read(), b"ok\n")
            (node.data / "compeer.toml").write_text('name = "renamed.test"\n')
            os.kill(node.process.pid, signal.SIGHUP)
            eventually("it has reloaded", lambda: node.json("status")["name"] == "renamed.test")
            self.assertEqual(reader.group("made.up")[1], 5)
        node.process.terminate()
        self.assertEqual((manager.recv(99), node.process.wait()), (b"STOPPING=1\n", 0))

    def test_promtool_accepts_the_metrics_and_top_shows_them_live(self) -> None:
        node, sink = Node(self), Node(self, "sink.test")
        sink.json("peer", "add", "node.test", "--from", "127.0.0.1")
        sink.serve("--http", "127.0.0.1:0")
        node.json("peer", "add", "sink.test", "--to", f"127.0.0.1:{sink.port}")
        node.json("subscriber", "add", "files", "--groups", "*", "--write", self.folder())
        node.serve("--http", "127.0.0.1:0")
        top = Terminal(self, self.folder(), COMPEER, "--data", sink.data, "top")
        top.expect("raw 0")
        node.json("post", "--groups", "made.up", "--header", 'Path: a"b\\c!x', stdin=b"Hello.")
        top.expect("1  feed:node.test < node.test")
        for server, line in [
            (node, b'compeer_sent_articles_total{peer="feed:sink.test",hierarchy="made"} 1'),
            (sink, b'compeer_latency_seconds_bucket{peer="feed:node.test",hierarchy="made",le="3600"} 1'),
        ]:
            url = f"http://{server.listen['http']}/metrics"
            eventually(str(line), lambda url=url, line=line: line in urllib.request.urlopen(url).read())
            run("promtool", "check", "metrics", stdin=urllib.request.urlopen(url).read())
