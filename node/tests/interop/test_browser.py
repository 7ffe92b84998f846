"""The web reader in headless Chromium, with scripts turned off."""

import os
import urllib.request
from xml.etree import ElementTree

from harness import CORPORA, PATIENCE_S, Case, Node, eventually
from selenium.webdriver import Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.expected_conditions import url_changes
from selenium.webdriver.support.wait import WebDriverWait

PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}


def chromium() -> Chrome:
    options = ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    # It can reach nothing but loopback. Its sandbox does not run as root.
    flags = ["--headless", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["--no-proxy-server"] + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"profile.managed_default_content_settings.javascript": 2})
    return Chrome(options, ChromeService("/usr/bin/chromedriver"))


class Browser(Case):
    def setUp(self) -> None:
        self.node = Node(self)
        self.node.json("import", CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz")
        self.node.json("user", "add", "op", "--operator", "--edition", "raw", "--password-stdin", stdin=b"sesame\n")
        self.node.serve("--http", "127.0.0.1:0")
        self.node.json("search", "anything")
        self.site, self.browser = f"http://{self.node.listen['http']}", chromium()
        self.addCleanup(self.browser.quit)
        self.browser.get(self.site)

    def find(self, selector: str) -> WebElement:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def press(self, element: WebElement, text: str = "") -> None:
        """Goes on by the keyboard alone."""
        before = self.browser.current_url
        element.send_keys(text + Keys.ENTER)
        WebDriverWait(self.browser, PATIENCE_S).until(url_changes(before))
        width = self.browser.execute_cdp_cmd("Page.getLayoutMetrics", {})
        self.assertLessEqual(width["cssContentSize"]["width"], width["cssLayoutViewport"]["clientWidth"], before)

    def follow(self, text: str) -> None:
        self.press(self.browser.find_element(By.LINK_TEXT, text))

    def test_browse_search_change_edition_and_vouch_on_a_phone(self) -> None:
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        self.follow("comp.lang.lisp")
        self.press(self.find("[aria-label^='2016:']"))
        self.press(self.find("[aria-label^='March 2016:']"))
        self.follow("Summary")
        subject = self.find(".entries .title").text
        self.press(self.find(".entries .title"))
        self.assertIn(subject.removeprefix("Re: "), self.find("h1").text)
        self.assertGreater(len(self.browser.find_elements(By.CSS_SELECTOR, ".branch article")), 10)
        quotation = self.find(".quotation")
        self.assertFalse(self.find(".quotation blockquote").is_displayed())
        quotation.find_element(By.TAG_NAME, "summary").send_keys(Keys.ENTER)
        self.assertTrue(self.find(".quotation blockquote").is_displayed())
        self.follow("Why?")
        self.press(self.find("a.author"))
        self.assertIn("Standing", self.find(".standing").text)

        def shows(edition: str) -> None:
            total = self.node.json("search", "--edition", edition, "lisp")["total"]
            self.assertEqual(self.find("h1").text, f"{total:,} articles for lisp")

        self.press(self.find("[name=q]"), "lisp")
        shows("pur")
        self.assertEqual(
            (self.find("mark").text.lower(), self.find(".editions").text.split()), ("lisp", ["Cur", "Pur"])
        )
        self.follow("Cur")
        shows("cur")

        self.follow("Log in")
        self.find("[name=name]").send_keys("op")
        self.press(self.find("[name=password]"), "sesame")
        shows("cur")
        self.follow("Raw")
        shows("raw")
        self.follow("Operator")
        author = self.node.json("author", "review")[0]
        self.assertIn(author["author"], self.find(".queue li").text)
        self.press(self.find("[value=vouch]"))
        self.assertEqual(self.node.json("why", author["latest"])["edition"], "cur")
        self.assertNotIn(author["author"], self.find(".queue").text)
        self.follow("Coverage by group and year")
        self.assertIn("comp.lang.lisp", self.find(".map").text)

    def test_browse_and_search_at_a_member_that_holds_nothing_and_is_told_when_the_holder_is_dead(self) -> None:
        member = Node(self, "member.test")
        member.read_through(self.node)
        member.serve("--http", "127.0.0.1:0")
        eventually("the group is listed", lambda: member.lists("comp.lang.lisp"))
        self.browser.get(f"http://{member.listen['http']}")
        self.follow("comp.lang.lisp")
        subject = self.find(".entries .title").text
        self.press(self.find(".entries .title"))
        self.assertIn(subject.removeprefix("Re: "), self.find("h1").text)
        self.press(self.find("[name=q]"), "lisp")
        total = self.node.json("search", "--edition", "pur", "lisp")["total"]
        self.assertEqual((self.find("h1").text, member.count()), (f"{total:,} articles for lisp", 0))

        self.node.stop()
        self.press(self.find("[name=q]"), " macro")
        self.assertIn("Out of reach just now: 2016", self.find(".notice").text)

    def test_the_operator_serves_another_copy(self) -> None:
        head = b"From: ansa@made-up.example\nNewsgroups: made.up\nSubject: Tides\nMessage-ID: <1@made-up.example>\n\n"
        self.node.load([head + b"Cheap watches!\n"])
        self.node.load([head + b"High water came late.\n"])
        self.follow("Log in")
        self.find("[name=name]").send_keys("op")
        self.press(self.find("[name=password]"), "sesame")
        self.follow("Operator")
        self.follow("1 further text")
        self.press(self.find("button[name=content]"))
        self.follow("<1@made-up.example>")
        self.assertIn("High water came late.", self.find("article").text)
        self.assertIn("operator", self.find(".notice").text)

    def test_a_feed_is_xml_whose_links_lead_to_its_articles(self) -> None:
        with urllib.request.urlopen(f"{self.site}/atom/comp.lang.lisp") as response:
            entries = ElementTree.parse(response).findall("{http://www.w3.org/2005/Atom}entry")
        self.assertEqual(len(entries), 30)
        self.browser.get(entries[0].find("{*}link").get("href"))
        self.assertEqual(self.find("h1").text, entries[0].findtext("{*}title"))
