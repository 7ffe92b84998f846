//! Exports, manifests and libraries.

use std::fs;

use crate::harness::{Node, article, id_of, workload};

#[test]
fn a_running_node_exports_a_part_in_each_format_with_a_manifest_that_fits() {
    let node = Node::serving(&workload(1, 300));
    let expected = Node::new();
    let part = ["--groups", "demo.sci.*", "--since", "2000-01-01"];
    expected.json(&[&["join", &node.invite(&[])], &part[..]].concat());
    for format in ["mbox", "rnews", "maildir", "bff", "lff"] {
        let out = node.path(format);
        let copy = Node::new();
        assert_eq!(
            node.json(&[&["export", "--format", format, &out], &part[..]].concat())["written"],
            expected.count()
        );
        let signer = node.status("node");
        let checked =
            copy.json(&["manifest", "check", &format!("{out}.manifest"), &out, "--signer", signer.as_str().unwrap()]);
        assert!(checked["articles"] == expected.count() && !copy.data.exists());
        assert_eq!(copy.json(&["import", &out])["quarantined"], 0);
        assert_eq!(copy.status("root"), expected.status("root"));
    }
}

#[test]
fn an_export_has_only_its_edition_and_nothing_that_was_taken_down() {
    let many = Vec::from_iter((0..13).map(|n| format!("g.g{n}"))).join(",");
    let node =
        Node::serving(&[article(1, "a.b", "One.\n"), article(2, &many, "Two.\n"), article(3, "a.b", "Three.\n")]);
    node.json(&["takedown", "3@made-up.example"]);
    let text = |edition| {
        String::from_utf8(node.run(&["export", "--format", "mbox", "--edition", edition, "-"], b"").stdout).unwrap()
    };
    let has = |text: String| ["One.", "Two.", "Three."].map(|body| text.contains(body));
    assert_eq!([has(text("pur")), has(text("raw"))], [[true, false, false], [true, true, false]]);
}

#[test]
fn a_manifest_shows_what_has_been_changed() {
    let node = Node::serving(&[1, 2, 3].map(|n| article(n, "a.b", &format!("Body {n}.\n"))));
    let out = node.path("all.mbox");
    let manifest = node.path("list");
    node.json(&["export", "--format", "mbox", &out]);
    node.json(&["attest", &manifest]);
    let changed =
        node.file("changed", fs::read_to_string(&out).unwrap().replace("Body 1", "Body 9").replace("<2@", "<4@"));
    let found = node.json_of_failure(&["manifest", "check", &manifest, &changed]);
    assert_eq!(["altered", "missing", "unlisted"].map(|fault| found[fault].as_u64().unwrap()), [1, 1, 1]);
    let forged = node.file("forged", fs::read_to_string(&manifest).unwrap().replace("articles 3", "articles 4"));
    node.fails(&["manifest", "check", &forged], "has been changed since it was signed");
    node.fails(&["manifest", "check", &manifest, "--signer", &"0".repeat(64)], "signed by another key");
}

#[test]
fn an_export_replaces_nothing_unasked() {
    let node = Node::serving(&[article(1, "a.b", "")]);
    let old = node.file("old", "precious");
    node.fails(&["export", "--format", "mbox", &old], "add --force");
    node.fails(&["export", "--format", "bff", &old], "old");
    node.fails(&["export", "--format", "rnews", "--force", node.data.to_str().unwrap()], "no plain file");
    node.fails(&["export", "--format", "lff", "-"], "name a folder");
    assert_eq!(fs::read_to_string(&old).unwrap(), "precious");
    assert_eq!(node.json(&["export", "--format", "mbox", "--force", &old])["written"], 1);
}

#[test]
fn a_library_is_searched_without_a_node() {
    let articles = workload(1, 50);
    let stranger = Node::new();
    let node = Node::serving(&articles);
    node.json(&["export", "--format", "lff", &node.path("library")]);
    assert_eq!(
        stranger.run(&["library", "find", &node.path("library"), id_of(&articles[7])], b"").stdout,
        articles[7].as_bytes()
    );
    stranger.fails(&["library", "find", &node.path("library"), "absent@made-up.example"], "is not in");
    stranger.fails(&["library", "find", node.data.to_str().unwrap(), "absent@made-up.example"], "is no library");
    assert!(!stranger.data.exists());
}
