"""Both gateways, through an SMTP server that pipes the group's address to the node."""

import asyncio
import base64
import email
import os
import smtplib
import subprocess
import time
from email.message import Message

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session
from harness import Case, Node, eventually, free_port

GATEWAY, LIST = "made-up@news.example", "list@mail.example"


class Mail(Case):
    def setUp(self) -> None:
        self.node, self.port, self.flags = Node(self), free_port(), []
        self.refusal = ""
        self.received: list[tuple[str, Message]] = []
        with (self.node.data / "compeer.toml").open("a") as settings:
            settings.write(f'[mail]\nserver = "smtp://127.0.0.1:{self.port}"\nfrom = "news@news.example"\n')
        self.node.json("group", "add", "made.up")
        self.node.serve(log="off")

    def start_server(self) -> None:
        server = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="mail.example")
        server.start()
        self.addCleanup(server.stop)

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        """The list passes all that it gets on to the gateway, and strips the gateway's mark from some."""
        [to], mail = envelope.rcpt_tos, envelope.content
        status = 0
        if to == LIST and self.refusal:
            return self.refusal
        if to in (GATEWAY, LIST):
            piped = b"From x@mail.example Mon Jan  1 00:00:00 2001\n" + mail.replace(b"\r\n", b"\n")
            piped = piped.replace(b"X-Compeer", b"X-Was") if b"Stripped" in mail else piped
            command = self.node.command("mail", "--groups", "made.up", *self.flags)
            status = (await asyncio.to_thread(subprocess.run, command, input=piped, capture_output=True)).returncode
        self.received.append((to, email.message_from_bytes(mail)))
        return {0: "250 Taken", 75: "451 Later"}.get(status, "550 Refused")

    def send(self, headers: str, body: str = "Text.") -> None:
        with smtplib.SMTP("127.0.0.1", self.port, "mail.example") as client:
            client.sendmail("bo@mail.example", GATEWAY, f"{headers}\n\n{body}\n".replace("\n", "\r\n").encode())

    def post(self, subject: str) -> str:
        headers = ["--header", f"Subject: {subject}", "--header", "Bcc: victim@mail.example"]
        return self.node.json("post", "--groups", "made.up", *headers, stdin=".Käse.\n.\n".encode())["message_id"]

    def mailed(self, address: str) -> list[Message]:
        return [mail for to, mail in self.received if to == address]

    def test_mail_passes_both_ways_and_nothing_loops(self) -> None:
        self.node.json("subscriber", "add", "list", "--groups", "made.*", "--mail", LIST)
        first = self.post("While the server is down")
        eventually("it is held up", lambda: self.node.json("subscriber", "list")[0]["error"])
        self.start_server()
        self.post("Stripped")
        self.send(
            f"From: Bo <bo@mail.example>\nIn-Reply-To: {first}\nDate: soon\nApproved: me\nControl: cancel {first}"
        )
        self.send("From: daemon@mail.example\nAuto-Submitted: auto-replied\nSubject: Away")
        with self.assertRaises(smtplib.SMTPDataError) as refusal:
            self.send("Subject: From nobody")
        self.assertEqual(refusal.exception.smtp_code, 550)
        self.post("Last")
        eventually("the last is mailed", lambda: any(mail["Subject"] == "Last" for mail in self.mailed(LIST)))

        self.assertEqual(
            [mail["Subject"] for mail in self.mailed(LIST)], ["While the server is down", "Stripped", "Last"]
        )
        mail = self.mailed(LIST)[0]
        self.assertEqual((mail["Message-ID"], mail["Bcc"]), (first, None))
        self.assertEqual(mail.get_payload(decode=True).decode(), ".Käse.\r\n.\r\n")
        with self.node.reader() as reader:
            self.assertEqual((reader.group("made.up")[1], self.node.count()), (4, 4))
            gated = email.message_from_bytes(b"\n".join(reader.article(3)[1].lines))
        self.assertEqual([gated[name] for name in ("References", "Approved", "Control")], [first, None, None])
        # Mail is no good source. Its author is New only by answering a post of this node.
        reasons = " ".join(self.node.json("why", gated["Message-ID"])["reasons"])
        self.assertIn("one of this node's accounts", reasons)
        self.assertNotIn("good source", reasons)

        (self.node.data / "compeer.toml").write_text("broken")
        with self.assertRaises(smtplib.SMTPDataError) as refusal:
            self.send("From: bo@mail.example")
        self.assertEqual(refusal.exception.smtp_code, 451)

    def test_a_refusal_passes_an_article_over_only_if_it_is_about_that_article(self) -> None:
        self.node.json("subscriber", "add", "list", "--groups", "made.*", "--mail", LIST)
        self.refusal = "554 5.7.1 Relay access denied"
        self.start_server()
        self.post("Waits")
        eventually("it is held up", lambda: "Relay" in (self.node.json("subscriber", "list")[0]["error"] or ""))
        self.refusal = "550 5.6.0 Content refused"
        eventually("it is passed over", lambda: self.node.json("subscriber", "list")[0]["refused"] == 1)

    def test_articles_wait_while_a_mailbox_is_full(self) -> None:
        self.node.json("subscriber", "add", "list", "--groups", "made.*", "--mail", LIST)
        self.refusal = "552 5.2.2 Mailbox full"
        self.start_server()
        self.post("Waits")

        def state() -> tuple[str, int]:
            [status] = self.node.json("subscriber", "list")
            return status["error"] or "", status["refused"]

        for self.refusal in ("552 5.2.2 Mailbox full", "552 Over quota"):
            eventually("it is tried", lambda: self.refusal[4:] in state()[0] or state()[1])
            self.assertEqual(state()[1], 0)
        self.refusal = "552 Message size exceeds the limit"
        eventually("it is passed over", lambda: state()[1] == 1)

    def test_long_lines_are_mailed_whole_to_a_server_that_refuses_them(self) -> None:
        self.node.json("subscriber", "add", "list", "--groups", "made.*", "--history", "--mail", LIST)
        self.start_server()
        line, subject = "Ebb and flow. " * 200, "Tides " * 300 + "end"
        head = "From: ansa@made-up.example\nNewsgroups: made.up\nDate: 1 Jan 2020 00:00 GMT\n"
        parts = f"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nShort.\n--b\n\n{line}\n--b--\n"
        self.node.load([f"{head}Subject: {subject}\n\n{line}\n".encode()])
        self.node.load([f"{head}Subject: Parts\n{parts}".encode()])
        eventually("both are mailed", lambda: len(self.mailed(LIST)) == 2 or self.error())
        self.assertIsNone(self.error())
        plain, multipart = self.mailed(LIST)
        self.assertEqual(plain["Subject"].replace("\r\n", ""), subject)
        self.assertEqual(plain.get_payload(decode=True).decode(), f"{line}\r\n")
        self.assertEqual([part.get_payload(decode=True).decode() for part in multipart.get_payload()], ["Short.", line])

    def error(self) -> str | None:
        return self.node.json("subscriber", "list")[0]["error"]

    def gate(self, mail: str, groups: str = "made.up") -> str:
        return self.node.json("mail", "--groups", groups, "--confirm", GATEWAY, stdin=mail.encode())["outcome"]

    def test_a_program_is_not_asked_to_confirm_and_cannot(self) -> None:
        self.start_server()
        notice = "From: ci@mail.example\nAuto-Submitted: auto-generated\nSubject: Built\n\nText.\n"
        with self.assertRaisesRegex(AssertionError, "author vouch"):
            self.gate(notice)
        self.node.json("author", "vouch", "ci@mail.example")
        self.assertEqual(self.gate(notice), "posted")
        self.assertEqual(self.gate("From: bo@mail.example\nSubject: Forged\n\nText.\n"), "held")
        [(_, question)] = self.received
        absence = f"From: bo@mail.example\nAuto-Submitted: auto-generated\nSubject: Away: {question['Subject']}\n\n"
        self.assertEqual((self.gate(absence), self.node.count()), ("dropped", 1))

    def test_held_mail_keeps_its_groups_and_outlasts_a_leap_of_the_clock(self) -> None:
        self.node.json("group", "add", "made.other")
        self.start_server()
        self.assertEqual(self.gate("From: bo@mail.example\nSubject: Hello\n\nText.\n", "made.other"), "held")
        [folder] = (self.node.data / "held-mail").iterdir()
        os.utime(folder, (time.time() - 365 * 86_400,) * 2)
        self.assertEqual(self.gate("From: cy@mail.example\nSubject: Hello\n\nText.\n"), "held")
        [question] = self.mailed("bo@mail.example")
        self.assertEqual(self.gate(f"From: bo@mail.example\nSubject: Re: {question['Subject']}\n\n"), "confirmed")
        counts = {group["name"]: group["articles"] for group in self.node.json("group", "list", "made.*")}
        self.assertEqual(counts, {"made.other": 1, "made.up": 0})

    def test_an_unknown_author_confirms_once_and_is_then_vouched_for(self) -> None:
        self.flags = ["--confirm", GATEWAY]
        self.start_server()
        for n in (1, 2):
            self.send(f"From: Bo <bo@mail.example>\nSubject: Number {n}\nMessage-ID: <{n}@mail.example>")
        [question] = self.mailed("bo@mail.example")
        self.send(f"From: cy@mail.example\nSubject: Re: {question['Subject']}")
        self.assertEqual(self.node.count(), 0)
        with self.assertRaises(smtplib.SMTPDataError):
            self.send("From: Vic <vic@mail.example>" + " " * 400 + "<cy@mail.example>\nSubject: Two faces")
        reply = base64.b64encode(f"回复: {question['Subject']}".encode()).decode()
        self.send(f"From: bo@mail.example\nSubject: =?UTF-8?B?{reply}?=")
        self.send("From: Bo <bo@mail.example>\nSubject: Number 3")
        self.assertEqual(self.node.json("status")["editions"], {"cur": 3, "pur": 3, "raw": 3})
