//! Mail that a mail server pipes to the node.

use serde_json::Value;

use crate::harness::{Node, article, header};

fn node() -> Node {
    let node = Node::serving(&[]);
    for group in ["a.b", "c.d"] {
        node.json(&["group", "add", group]);
    }
    node
}

fn gate(node: &Node, groups: &str, headers: &str) -> Value {
    let mail = format!("From: Bo <bo@mail.example>\nSubject: Tides\n{headers}\n\nText.\n");
    node.json_with(&["mail", "--groups", groups], mail.as_bytes())
}

#[test]
fn only_bounces_and_automatic_replies_are_dropped() {
    let node = node();
    for (headers, outcome) in [
        ("Auto-Submitted: no (typed (by hand))", "posted"),
        ("Auto-Submitted: (a comment) No; x=y", "posted"),
        ("Auto-Submitted: auto-generated", "posted"),
        ("Date: 1 Jan 2190 00:00 GMT", "posted"),
        ("Auto-Submitted: auto-replied (no)", "dropped"),
        ("Auto-Submitted: auto-generated\nReturn-Path: <>", "dropped"),
        ("Auto-Submitted: auto-generated\nContent-Type: multipart/report; boundary=b", "dropped"),
    ] {
        assert_eq!(gate(&node, "a.b", headers)["outcome"], outcome, "{headers}");
    }
}

#[test]
fn a_mail_to_two_addresses_reaches_the_groups_of_both_once() {
    let node = node();
    let first = "Message-ID: <first@mail.example> (added by postmaster@mail.example)";
    let reply = "Message-ID: <reply@mail.example>\nIn-Reply-To: <first@mail.example>";
    for (headers, outcome) in [(first, "posted"), (first, "dropped"), (reply, "posted")] {
        for groups in ["a.b", "c.d"] {
            assert_eq!(gate(&node, groups, headers)["outcome"], outcome, "{headers} to {groups}");
        }
    }
    let mut client = node.connect();
    for group in ["a.b", "c.d"] {
        client.expect(&format!("GROUP {group}"), "211 2 ");
        let [first, reply] = ["HEAD 1", "HEAD 2"].map(|command| client.list(command, "221"));
        assert_eq!(header(&reply, "References"), header(&first, "Message-ID"));
    }

    node.import(&[article(1, "a.b", "News that a list sends back.\n")]);
    node.json(&["takedown", "reply@mail.example"]);
    node.json(&["group", "add", "e.f"]);
    for headers in ["Message-ID: <1@made-up.example>", reply] {
        assert_eq!(gate(&node, "e.f", headers)["outcome"], "dropped", "{headers}");
    }
}
