"""Somebody at home follows, catches up and replies in a browser, and every page is checked with axe-core."""

import email.utils
import os
import socket
import subprocess
import time
import urllib.parse
from pathlib import Path

from browser import DESKTOP, PHONE, BrowserCase
from harness import CORPORA, Inn, Node, eventually, free_port
from selenium.webdriver import Keys

PEOPLE = ["Bo Birch", "Cy Alder", "Dee Rowan"]


def article(n: int, parent: int = 0, group: str = "made.up") -> bytes:
    name = PEOPLE[n % 3]
    references = f"References: <{parent}@made-up.example>\n" if parent else ""
    subject = "Re: Tides" if parent else "Tides" if n == 1 else f"Moorings {n}"
    return (
        f"Path: made-up.example!not-for-mail\nFrom: {name} <{name[:2].lower()}@made-up.example>\nNewsgroups: {group}\n"
        f"Subject: {subject}\nDate: {email.utils.formatdate(time.time() - 3600 + n)}\n"
        f"Message-ID: <{n}@made-up.example>\n{references}\nHigh water came {n} minutes late at our end of the bay.\n"
    ).encode()


THREAD = [article(1), *(article(n, n - 1) for n in range(2, 45)), article(45, 2)]


def add_account(node: Node, name: str, *flags: str) -> None:
    node.json("user", "add", name, "--post", *flags, "--password-stdin", stdin=b"sesame\n")


class DailyReading(BrowserCase):
    def write(self, text: str) -> None:
        self.find("[name=text]").send_keys(text)
        for field, value in [("author", "Änsa Koivu"), ("address", "ansa@made-up.example")]:
            self.find(f"[name={field}]").clear()
            self.find(f"[name={field}]").send_keys(value)

    def a_day_at_home(self, screen: dict[str, int]) -> None:
        provider = Inn(self, ["made.up", "made.down"])
        provider.load([*THREAD, article(60), article(70, group="made.down")])
        node = Node(self)
        settings = node.data / "compeer.toml"
        settings.write_text(settings.read_text().replace("\n[readers]\n", '\n[readers]\nfetch_followed = "made.*"\n'))
        node.json("pull", f"nntp://127.0.0.1:{provider.port}", "--groups", "made.up", "--subscribe")
        node.json("peer", "add", "provider.test", "--to", f"127.0.0.1:{provider.port}", "--post")
        add_account(node, "ansa")
        address = f"127.0.0.1:{free_port()}"
        node.serve("--http", address)
        eventually("the group is pulled", lambda: node.json("search", "water")["total"] == 46)
        self.start_browser()
        self.resize(screen)
        self.browser.get(f"http://{address}")
        self.log_in("ansa")

        self.follow("made.up")
        self.push("Follow")
        self.follow("Home")
        self.assertIn("46 unread", self.find(".followed").text)
        self.screenshot("front")
        self.follow("45 unread")
        self.assertIn("Answers #1 Cy Alder", self.find(".parent").text)
        indents = [card.rect["x"] for card in self.find_all(".branch article")]
        self.assertTrue(all(left < right for left, right in zip(indents, indents[1:], strict=False)))
        self.screenshot("thread")
        self.press(self.find_all(".next-unread")[-1])
        self.assertIn("#41", self.find(":target").text)
        self.screenshot("thread-deep")
        self.press(self.find_all(".parent a")[-1])
        self.assertIn("came 2 minutes", self.find(":target").text)
        self.press(self.find(":target [value=star]"))
        self.press(self.find(":target [value=unread]"))
        self.assertIn("unread", self.find(":target header").text)

        self.press(self.find(":target a.button"))
        self.write("At ours it was early, and the ferry had to wait for the water to come back. " * 3)
        self.push("Preview")
        self.assertIn("> High water came 2 minutes", self.find(".preview").text)
        self.screenshot("preview")
        node.serve("--http", address)
        self.press(self.find("[value=post]"))
        self.assertIn("Nothing was posted", self.find("[role=alert]").text)
        self.screenshot("login-ended")
        self.find("[name=name]").send_keys("ansa")
        self.find("[name=password]").send_keys("sesame")
        self.press(self.find("[value=post]"))
        eventually("the provider takes it", lambda: self.follow("Check again") or "Has taken it" in self.text())
        self.screenshot("posted")
        posted = f"<{urllib.parse.unquote(self.browser.current_url.rpartition('/')[2])}>"
        with provider.reader() as reader:
            self.assertLessEqual(max(map(len, reader.body(posted)[1].lines)), 72)
        self.unfold("Cancel this post")
        self.push("Yes, withdraw it")
        self.assertEqual(self.find("h1").text, "Your post is cancelled")

        self.follow("Stars")
        self.press(self.find(".entries .author"))
        self.push("Hide this author")
        self.follow("Hidden")
        self.assertIn("Dee Rowan", self.text())
        self.push("Stop hiding")
        self.follow("Home")
        self.press(self.find(".by-name [name=group]"), "made.down")
        eventually("the group is fetched", lambda: self.follow("Home") or "Moorings 70" in self.text())
        self.follow("made.up")
        self.screenshot("group")
        self.unfold("Mark all as read")
        self.push("Yes, all of made.up")
        self.assertEqual(self.find_all(".unread"), [])

    def test_on_a_desktop(self) -> None:
        self.a_day_at_home(DESKTOP)

    def test_on_a_phone(self) -> None:
        self.a_day_at_home(PHONE)

    def nginx_before(self, node: Node) -> str:
        """Starts nginx with the lines that docs/web.md gives, and returns its address."""
        folder, port = self.folder(), free_port()
        manual = (Path(__file__).parents[3] / "docs/web.md").read_text()
        location = manual.split("```nginx\n")[1].split("```")[0].replace("127.0.0.1:8119", node.listen["http"])
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
            + "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
            + f"server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {node.data}/tls-certificate.pem;"
            f"ssl_certificate_key {node.data}/tls-key.pem; {location} }} }}"
        )
        nginx = self.enterContext(subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]))
        self.addCleanup(nginx.terminate)

        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually("nginx listens", listens)
        return f"https://127.0.0.1:{port}"

    def test_behind_nginx_a_stranger_must_log_in_and_can_then_reply(self) -> None:
        node = Node(self)
        node.load(THREAD[:2])
        add_account(node, "ansa")
        node.serve("--http", "127.0.0.1:0")
        node.json("search", "water")
        site = self.nginx_before(node)
        self.start_browser()
        self.browser.get(f"{site}/thread/1@made-up.example")
        self.assertNotIn("High water", self.text())
        self.log_in("ansa")
        self.assertTrue(all(cookie["secure"] for cookie in self.browser.get_cookies()))
        self.follow("Reply")
        self.write("So it did here.")
        self.press(self.find("[value=post]"))
        self.assertEqual((self.find("h1").text, node.count()), ("Your post is on this node", 3))
        self.assertTrue(self.browser.current_url.startswith(site))


class Accessibility(BrowserCase):
    def faults(self) -> list[str]:
        """What axe-core finds serious or critical on the page."""
        axe = Path(os.environ["COMPEER_AXE"]).read_text()
        violations = self.browser.execute_async_script(axe + "; axe.run().then(r => arguments[0](r.violations))")
        grave = [found for found in violations if found["impact"] in ("serious", "critical")]
        return [f"{found['id']}: {found['nodes'][0]['html'][:200]}" for found in grave]

    def test_no_page_has_a_serious_fault_in_either_size_or_colour_scheme(self) -> None:
        node = Node(self)
        node.json("import", CORPORA / "net.lang.lisp.1982-1986.mbox.gz", CORPORA / "comp.lang.java.programmer.mbox")
        node.load([*THREAD[:4], article(9, 8), article(60)])
        node.load([article(60) + b"Another text.\n"])
        add_account(node, "op", "--operator", "--edition", "raw")
        node.serve("--http", "127.0.0.1:0")
        first = "1@made-up.example"
        old = urllib.parse.quote(node.json("search", "lambda defun")["hits"][0]["message_id"])
        author = node.api(f"id/{first}")["author"]["id"]
        site = f"http://{node.listen['http']}"
        self.start_browser(with_scripts=True)
        faults = {}

        def check(name: str) -> None:
            for screen, scheme in [(DESKTOP, "light"), (PHONE, "dark")]:
                self.resize(screen)
                colours = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
                self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", colours)
                self.check_width()
                self.screenshot("".join(c if c.isalnum() else "_" for c in name)[:40])
                faults[name, scheme] = self.faults()

        def visit(*paths: str) -> None:
            for path in paths:
                self.browser.get(site + path)
                check(path)

        visit("/", "/groups/net", "/login", "/nothing", "/search?q=lisp", "/search?q=lisp+zzz", "/search?q=from:")
        visit("/summary", "/summary?group=net.lang.lisp&period=1985", f"/why/{first}", f"/thread/{old}")
        self.log_in("op")
        visit("/group/net.lang.lisp?period=1985", "/thread/9@made-up.example", f"/id/{first}", f"/author/{author}")
        self.push("Hide this author")
        self.push("Ban")
        check("a verdict's outcome")
        visit("/group/made.up")
        self.push("Follow")
        visit("/?page=1", f"/thread/{first}")
        self.push("Star")
        visit("/my/stars", "/my/hidden", "/my/unread?group=net.lang.lisp", "/post?group=made.up")
        for field, value in [("subject", "Tides"), ("text", "Late."), ("address", "op@made-up.example")]:
            self.find(f"[name={field}]").send_keys(value + Keys.TAB)
        self.push("Preview")
        check("a preview")
        self.press(self.find("[value=post]"))
        check("a post's delivery")
        visit("/my/posts", "/operator", "/operator/purgatory?page=2", "/operator/verdicts")
        visit("/operator/coverage", "/operator/variants")
        self.maxDiff = None
        self.assertEqual({page: found for page, found in faults.items() if found}, {})

        self.browser.execute_script("document.querySelector('main').append(document.createElement('button'))")
        self.assertIn("button-name", self.faults()[0])
