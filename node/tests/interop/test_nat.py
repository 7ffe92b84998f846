"""Home nodes behind routers, in network namespaces of this test's own. It needs root."""

import json
import os

from harness import CORPORA, Case, Node, eventually, run, twenty_news

ROUTER = """
table ip home {
    chain out { type nat hook postrouting priority srcnat; oifname "wan" masquerade %s; }
    chain in { type filter hook input priority filter; iifname "wan" drop; }
    chain through { type filter hook forward priority filter; iifname "wan" ct state new drop; }
}
"""
CUT = "table ip cut { chain through { type filter hook forward priority filter; policy drop; }; }"


class Host(Node):
    def __init__(self, case: Case, space: str, name: str) -> None:
        self.space = space
        super().__init__(case, name)

    def command(self, *args: object) -> list[str]:
        return ["ip", "netns", "exec", self.space, *super().command(*args)]

    def member(self, name: str) -> dict[str, object]:
        return next((member for member in self.json("member", "list") if member["name"] == name), {})

    def post(self, text: str) -> None:
        self.json("post", "--groups", "sci.space", "--header", "Subject: Hello", stdin=text.encode())


class Nat(Case):
    def space(self, name: str) -> str:
        space = f"compeer-{os.getpid()}-{name}"
        run("ip", "netns", "add", space)
        self.addCleanup(run, "ip", "netns", "delete", space)
        self.ip(space, "link set lo up")
        return space

    def ip(self, space: str, *commands: str) -> None:
        run("ip", "-n", space, "-batch", "-", stdin="\n".join(commands).encode())

    def nft(self, space: str, rules: str) -> None:
        run("ip", "netns", "exec", space, "nft", "-f", "-", stdin=rules.encode() + b"\n")

    def cable(self, near: str, plug: str, far: str, socket: str, net: str) -> None:
        """The far end is .1 of the net, and routes for the near one, which is .2."""
        self.ip(near, f"link add {plug} type veth peer name {socket} netns {far}")
        self.ip(far, f"address add {net}.1/24 dev {socket}", f"link set {socket} up")
        self.ip(near, f"address add {net}.2/24 dev {plug}", f"link set {plug} up", f"route add default via {net}.1")
        run("ip", "netns", "exec", far, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")

    def federation(self, ports: str) -> tuple[Host, Host, Host]:
        """A public node that wants nothing, and two at home."""
        self.internet, public = self.space("internet"), self.space("public")
        self.cable(public, "wan", self.internet, "public", "192.0.2")
        nodes = [Host(self, public, "public.test")]
        for n, net in enumerate(["198.51.100", "203.0.113"]):
            router, home = self.space(f"router{n}"), self.space(f"home{n}")
            self.cable(router, "wan", self.internet, f"router{n}", net)
            self.cable(home, "wan", router, "lan", f"10.0.{n}")
            self.nft(router, ROUTER % ports)
            nodes.append(Host(self, home, f"home{n}.test"))
        nodes[0].json("scope", "--groups", "nothing.at.all")
        nodes[0].serve("--mesh", "192.0.2.2:4119")
        nodes[1].json("import", CORPORA / "20news.tar.gz")
        for node in nodes[1:]:
            node.serve()
        nodes[1].json("join", nodes[0].json("invite")["ticket"])
        return nodes[0], nodes[1], nodes[2]

    def exchange(self, first: Host, second: Host) -> None:
        """The one at home invites the other, with no address of its own."""
        eventually("it has a relay", lambda: "via" in json.dumps(first.json("status")["federation"]["addresses"]))
        report = second.json("join", first.json("invite")["ticket"])
        self.assertEqual(second.count(), len(twenty_news()), report)
        second.post("From the second home.")
        eventually("both are level", lambda: first.json("status")["root"] == second.json("status")["root"])

    def test_a_hole_is_punched_and_a_partition_heals(self) -> None:
        public, first, second = self.federation("")
        self.exchange(first, second)
        eventually(
            "the link is direct", lambda: (link := first.member("home1.test"))["connected"] and not link["relayed"]
        )

        self.nft(self.internet, CUT)
        first.post("From one side.")
        second.post("From the other.")
        links = [(first, "home1.test"), (second, "home0.test"), (first, "public.test"), (second, "public.test")]
        eventually("every link is down", lambda: not any(node.member(name)["connected"] for node, name in links))
        self.assertEqual(first.count(), len(twenty_news()) + 2)
        self.nft(self.internet, "delete table ip cut")
        eventually("it heals", lambda: first.count() == second.count() == len(twenty_news()) + 3)
        self.assertEqual(public.count(), 0)

    def test_a_relay_carries_a_backfill_where_no_hole_can_be_punched(self) -> None:
        public, first, second = self.federation("fully-random")
        self.exchange(first, second)
        eventually("the link is relayed", lambda: first.member("home1.test")["relayed"])
        self.assertEqual(public.count(), 0)
