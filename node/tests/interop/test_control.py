"""Control messages and NoCeM notices, signed with GnuPG."""

import itertools
import time

from harness import INN_TOOLS, Case, Inn, Node, eventually, run

RULES = """\
/encoding/:*:*:cp1252
all:*:*:mail
newgroup:*:free.*:doit
newgroup:admin@made.example:made.*|other.*:verify-made.admin=mail
rmgroup:admin@made.example:made.*:verify-made.admin
checkgroups:admin@made.example:made.*:verify-made.admin
all:*:made.fixed:drop
"""
ADMIN, WARDEN, STRANGER = "made.admin", "Warden <warden@made.example>", "made.admin (not in the keyring)"
DAY_S = 86_400


class Control(Case):
    def setUp(self) -> None:
        self.node, self.home, self.numbers = Node(self), self.folder(), itertools.count()
        self.addCleanup(run, "gpgconf", "--homedir", self.home, "--kill", "all")
        # INN checks with GnuPG 1, which knows no curves.
        for user, kind in ((ADMIN, "rsa2048"), (WARDEN, "ed25519"), (STRANGER, "ed25519")):
            self.gpg(99 * DAY_S, "--passphrase", "", "--quick-generate-key", user, kind, "sign", "never")
        keys = self.gpg(0, "--export", f"={ADMIN}", f"={WARDEN}")
        (self.node.data / "control-keys.gpg").write_bytes(keys)
        (self.node.data / "control.ctl").write_text(RULES)
        self.node.json("peer", "add", "feeder.test", "--from", "127.0.0.1")
        self.node.serve(log="off")
        self.feed(self.order("newgroup made.early"))
        with (self.node.data / "compeer.toml").open("a") as settings:
            settings.write('[control]\nkeyring = "control-keys.gpg"\nrules = "control.ctl"\n')
            settings.write('nocem = { "warden@made.example" = ["spam"] }\n')
        self.node.json("reload")

    def gpg(self, age_s: int, *args: str, stdin: bytes = b"") -> bytes:
        clock = f"--faked-system-time={int(time.time()) - age_s}"
        return run("gpg", "--homedir", self.home, "--batch", "--pinentry-mode=loopback", clock, *args, stdin=stdin)

    def headers(self, groups: str, **more: str) -> dict[str, str]:
        usual = {"From": "Admin <admin@made.example>", "Subject": "cmsg", "Date": "1 Jan 2020 00:00 GMT"}
        return {"Newsgroups": groups, "Message-ID": f"<{next(self.numbers)}@made.example>", **usual, **more}

    def order(self, control: str, body: str = "Text. \n", signer: str | None = ADMIN, age_s: int = 0) -> str:
        headers = self.headers(control.split()[1] if "check" not in control else "made.admin", Control=control)
        names = ["Subject", "Control", "Message-ID", "Date", "From", "Sender"]
        lines = [f"X-Signed-Headers: {','.join(names)}", *(f"{name}: {headers.get(name, '')}" for name in names), ""]
        if signer:
            lines = "\n".join(lines).split("\n")
            text = "".join(line.rstrip() + "\n" for line in lines + body.splitlines()).encode()
            armour = self.gpg(age_s, "--detach-sign", "--armor", "--textmode", "-u", f"={signer}", stdin=text).decode()
            headers["X-PGP-Sig"] = "\n\t".join([f"2 {','.join(names)}", *armour.partition("\n\n")[2].splitlines()[:-1]])
        return text_of(headers, body)

    def feed(self, *articles: str) -> None:
        with self.node.reader() as client:
            for article in articles:
                client.ihave(article.partition("Message-ID: ")[2].partition("\n")[0], article.encode())

    def groups(self) -> dict[str, str]:
        """Once all that was fed has been looked at."""
        last = f"other.last{next(self.numbers)}"
        self.feed(self.order(f"newgroup {last}"))
        eventually("it has been obeyed", lambda: self.node.json("group", "list", last))
        listed = self.node.json("group", "list", "made.*,free.*")
        return {group["name"]: f"{group['posting']} {group['description']}".strip() for group in listed}

    def test_only_good_fresh_and_allowed_orders_are_obeyed(self) -> None:
        first = self.order("newgroup made.a moderated", "For your newsgroups file:\nmade.a\tA. (Moderated)\n", age_s=99)
        settings = Inn(self, ["made.a"]).folder / "etc"
        (settings / "pgp").mkdir()
        (settings / "pgp/pubring.gpg").write_bytes(self.gpg(0, "--export", f"={ADMIN}"))
        environment = {"HOME": self.home, "INNCONF": settings / "inn.conf", "PATH": "/usr/bin"}
        self.assertEqual(run(INN_TOOLS / "pgpverify", stdin=first.encode(), env=environment), b"made.admin\n")
        self.feed(
            first,
            self.order("newgroup made.b", age_s=99),
            self.order("newgroup made.unsigned", signer=None),
            self.order("newgroup free.unsigned", signer=None),
            self.order("newgroup made.stranger", signer=STRANGER),
            self.order("newgroup made.warden", signer=WARDEN),
            self.order("newgroup made.x").replace("made.x", "made.altered"),
            self.order("newgroup made.body").replace("Text.", "Test."),
            self.order("newgroup made.c").replace("Control:", "Control: newgroup made.twice\nControl:"),
            self.order("newgroup made.old", age_s=31 * DAY_S),
            self.order("newgroup made.fixed"),
            self.order("newgroup free.signed"),
        )
        self.assertEqual(self.groups(), {"made.a": "moderated A. (Moderated)", "made.b": "open"})

        self.feed(text_of(self.headers("made.a"), "It stays.\n"), self.order("rmgroup made.a", age_s=50))
        self.feed(first.replace("Message-ID: <", "Message-ID: <again"), self.order("newgroup made.a", age_s=60))
        self.assertEqual(self.groups()["made.a"], "closed A. (Moderated)")
        self.assertEqual(self.node.json("group", "list", "made.a")[0]["articles"], 1)

        self.feed(self.order("checkgroups made #1", "made.a\tAgain.\nmade.d\tD.\nmade.fixed\tNo.\nfree.e\tNo.\n"))
        self.feed(self.order("newgroup made.late", age_s=10))
        self.assertEqual(self.groups(), {"made.a": "open Again.", "made.b": "closed", "made.d": "open D."})

    def test_a_checkgroups_with_a_vast_scope_is_obeyed_and_stops_nothing(self) -> None:
        scope = " ".join(f"!made.{'x' * 200}{n}" for n in range(400))
        self.feed(self.order(f"checkgroups made {scope}".replace(" !", "\n !"), "made.a\tA.\n"))
        self.assertEqual(self.groups(), {"made.a": "open A."})
        # A command on a stopped node writes the index out, and so makes keys of what was obeyed.
        self.node.stop()
        self.assertEqual(self.node.count(), 3)

    def test_an_order_from_a_clock_that_is_ahead_blocks_no_later_one(self) -> None:
        self.feed(self.order("newgroup made.a", age_s=-365 * DAY_S))
        self.assertEqual(self.groups(), {"made.a": "open"})
        self.feed(self.order("rmgroup made.a"))
        self.assertEqual(self.groups(), {"made.a": "closed"})

    def test_only_good_notices_of_a_trusted_issuer_and_type_are_obeyed(self) -> None:
        def notice(
            target: str,
            signer: str | None = WARDEN,
            kind: str = "spam",
            age_s: int = 0,
            issuer: str = "warden@made.example",
        ) -> str:
            text = f"@BEGIN NCM HEADERS\nVersion: 0.93\nIssuer: {issuer}\nType: {kind}\nAction: hide\n"
            text += f"@BEGIN NCM BODY\n<{target}@made.example>\tmade.a\n@END NCM BODY\n"
            return self.gpg(age_s, "--clearsign", "-u", f"={signer}", stdin=text.encode()).decode() if signer else text

        notices = {
            "hidden": notice("hidden"),
            "named": notice("named", issuer=WARDEN),
            "borrowed": notice("borrowed", ADMIN, issuer=f"{ADMIN} <warden@made.example>"),
            "longer": notice("longer", issuer="not-the-warden@made.example"),
            "unsigned": notice("unsigned", None),
            "altered": notice("x").replace("<x@", "<altered@"),
            "before": notice("before", None) + notice("y"),
            "after": notice("z") + notice("after", None),
            "other": notice("other", ADMIN),
            "kind": notice("kind", kind="taste"),
            "replayed": notice("replayed", age_s=31 * DAY_S),
        }
        for name, text in notices.items():
            spam = text_of(self.headers("made.a", **{"Message-ID": f"<{name}@made.example>"}), f"Buy {name}.\n")
            self.feed(spam, text_of(self.headers("news.lists.filters"), text))
        self.groups()

        def hidden() -> set[str]:
            held = {hit["message_id"] for hit in self.node.json("search", "group:made.a")["hits"]}
            return {name for name in notices if f"<{name}@made.example>" not in held}

        def trust(old: str, new: str) -> None:
            settings = self.node.data / "compeer.toml"
            settings.write_text(settings.read_text().replace(old, new))
            self.node.json("reload")

        self.assertEqual(hidden(), {"hidden", "named"})
        self.node.json("takedown", "<named@made.example>")
        trust('"warden@made.example"', '"nobody@made.example"')
        eventually("the issuer's notices are undone", lambda: hidden() == {"named"})
        trust('"nobody@made.example"', '"warden@made.example"')
        eventually("they are in force again", lambda: hidden() == {"hidden", "named"})


def text_of(headers: dict[str, str], body: str) -> str:
    return "Path: made.example!x\n" + "".join(f"{name}: {value}\n" for name, value in headers.items()) + "\n" + body
