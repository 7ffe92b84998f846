"""The web reader in headless Chromium, with scripts turned off."""

import urllib.request
from xml.etree import ElementTree

from browser import PHONE, BrowserCase
from harness import CORPORA, Node, eventually
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By


class Browser(BrowserCase):
    def setUp(self) -> None:
        self.node = Node(self)
        self.node.json("import", CORPORA / "comp.lang.lisp.2016-2017h1.mbox.gz")
        self.node.json("user", "add", "op", "--operator", "--edition", "raw", "--password-stdin", stdin=b"sesame\n")
        self.node.serve("--http", "127.0.0.1:0")
        self.node.json("search", "anything")
        self.site = f"http://{self.node.listen['http']}"
        self.start_browser()
        self.browser.get(self.site)

    def test_browse_search_change_edition_and_vouch_on_a_phone(self) -> None:
        self.resize(PHONE)
        self.follow("comp.lang.lisp")
        self.press(self.find("[title^='2016:']"))
        self.press(self.find("[title^='March 2016:']"))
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

        self.log_in("op")
        shows("cur")
        self.follow("Raw")
        shows("raw")
        self.follow("Operator")
        author = self.node.json("author", "review")[0]
        self.assertIn(author["author"], self.find(".queue li").text)
        self.press(self.find("[value=vouch]"))
        self.assertEqual(self.node.json("why", author["latest"])["edition"], "cur")
        self.assertIn(author["author"], self.find("[role=status]").text)
        self.follow("Go on")
        self.assertNotIn(author["author"], self.find(".queue").text)
        self.follow("Coverage by group and year")
        self.assertIn("comp.lang.lisp", self.find(".map").text)
        self.push("Log out")
        self.browser.back()
        self.assertEqual(self.find("h1").text, "Log in")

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

    def test_the_map_frames_what_members_have_more_of_and_names_a_dead_one(self) -> None:
        member = Node(self, "member.test")
        member.load([b"From: ansa@made-up.example\nNewsgroups: made.up\nMessage-ID: <1@made-up.example>\n\nTides.\n"])
        member.serve()
        self.node.json("join", member.json("invite", "--groups", "made.*")["ticket"], "--groups", "made.other")
        self.log_in("op")
        self.browser.get(f"{self.site}/operator/coverage")
        self.push("Ask the members too")
        self.assertIn("inset", self.find(".map .lacking").value_of_css_property("box-shadow"))
        self.assertIn("comp.lang.lisp", self.find(".map").text)
        self.assertIn("held by members: 1 article", self.text())
        member.stop()
        self.push("Ask the members too")
        self.assertIn("Skipped", self.text())
        self.assertIn("comp.lang.lisp", self.find(".map").text)

    def test_the_operator_serves_another_copy(self) -> None:
        head = b"From: ansa@made-up.example\nNewsgroups: made.up\nSubject: Tides\nMessage-ID: <1@made-up.example>\n\n"
        self.node.load([head + b"Cheap watches!\n"])
        self.node.load([head + b"High water came late.\n"])
        self.log_in("op")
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
