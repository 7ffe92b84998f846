//! The archivist's tools: dry runs, sources and their undoing, and what is missing.

use std::fs;

use serde_json::{Value, json};

use crate::{
    federation::member,
    harness::{Node, article, batch, id_of},
    http::basic,
};

fn plain(n: u32) -> String {
    article(n, "a.b", &format!("Lantern {n}.\n"))
}

fn garbled(n: u32) -> String {
    plain(n).replace("Lantern", "L4nt3rn")
}

fn reply(n: u32, groups: &str, ancestors: &[u32]) -> String {
    let ids = Vec::from_iter(ancestors.iter().map(|n| format!("<{n}@made-up.example>")));
    format!("References: {}\n{}", ids.join(" "), article(n, groups, &format!("Answer {n}.\n")))
}

/// Makes a folder with a file for each article, numbered from 1.
fn tape(node: &Node, name: &str, articles: &[String]) -> String {
    let folder = node.path(name);
    fs::create_dir_all(format!("{folder}/news")).unwrap();
    for (article, number) in articles.iter().zip(1..) {
        fs::write(format!("{folder}/news/{number}"), article).unwrap();
    }
    folder
}

fn sources(node: &Node) -> Value {
    let row = |source: &Value| json!([source["source"], source["articles"], source["only"]]);
    node.json(&["source", "list"]).as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_dry_run_counts_as_the_import_does_and_changes_nothing() {
    let node = Node::new();
    node.import(&[plain(1), plain(2), plain(3)]);
    node.json(&["takedown", id_of(&plain(3))]);
    let texts = [plain(1), garbled(2), plain(3), plain(4), plain(4), garbled(4), "No article.\n".into()];
    let file = node.file("batch", batch(&texts));
    let dry = node.json(&["import", "--dry-run", &file]);
    assert!(node.count() == 2 && dry["stored"] == 1 && !node.data.join("quarantine").exists());
    assert_eq!(dry, node.json(&["import", &file]));
}

#[test]
fn a_source_is_undone_as_far_as_no_other_gave_the_same() {
    let mut node = Node::new();
    let bad = tape(&node, "bad", &[garbled(1), plain(2), garbled(3), garbled(5)]);
    node.json(&["import", "--name", "first", &tape(&node, "early", &[plain(5)])]);
    node.json(&["import", &bad]);
    node.json(&["import", &tape(&node, "good", &[plain(2), plain(3), plain(4)])]);
    assert_eq!(node.json(&["why", id_of(&plain(2))])["sources"], json!(["import:bad/news/2", "import:good/news/1"]));
    assert_eq!(sources(&node), json!([["import:bad", 4, 1], ["import:first", 1, 0], ["import:good", 3, 1]]));

    node.add_user("op", &["--operator", "--edition", "raw"]);
    node.serve_readers(&[]);
    let seen_by = |headers: &[&str]| node.request("/api/v1/id/2@made-up.example", headers, None).body;
    assert!(seen_by(&[&basic("op")]).contains("import:good/news/1") && !seen_by(&[]).contains("import:"));
    let numbers = |node: &Node| {
        let mut reader = node.connect();
        reader.expect("GROUP a.b", "211");
        reader.list("HDR Message-ID 1-", "225")
    };
    let numbers_before = numbers(&node);

    node.fails(&["source", "undo", "bda"], "no source is named");
    let dry = node.json(&["source", "undo", "--dry-run", "bad"]);
    assert!(dry["removed"] == 1 && dry["variants"] == 2 && dry["kept"] == 3 && node.count() == 5, "{dry}");
    assert_eq!(node.json(&["source", "undo", "import:bad"]), dry);
    for _ in 0..2 {
        node.connect().assert_has(&[plain(2), plain(3), plain(4), plain(5)]);
        assert!(
            !node.has(&plain(1)) && node.status("variants") == 0 && node.json(&["search", "L4nt3rn"])["total"] == 0
        );
        assert_eq!(sources(&node), json!([["import:first", 1, 1], ["import:good", 3, 3]]));
        assert!(!String::from_utf8_lossy(&node.run(&["attest"], b"").stdout).contains("import:bad"));
        node.json(&["reindex"]);
        node.serve_readers(&[]);
    }

    assert_eq!(node.json(&["import", &tape(&node, "bad", &[plain(1), plain(2), plain(3), plain(5)])])["stored"], 1);
    node.connect().assert_has(&[plain(1)]);
    assert_eq!((numbers(&node), node.json(&["verify"])["damaged"].clone()), (numbers_before, json!(0)));
    assert_eq!(node.json(&["source", "undo", "good"])["removed"], 1);
    assert_eq!(node.json(&["source", "undo", "bad"])["removed"], 3);
}

#[test]
fn undoing_a_source_takes_nothing_from_the_members() {
    let alder = member("alder", &[plain(1), plain(2)], None);
    let mut birch = member("birch", &[], Some(&alder));
    birch.kill();
    assert_eq!(birch.json(&["source", "undo", "alder.example"])["removed"], 2);
    assert_eq!((birch.count(), alder.count()), (0, 2));
    assert_eq!(birch.json(&["sync"])["fetched"], 2);
}

#[test]
fn what_is_cited_and_missing_is_listed_and_fetched_from_a_server_or_a_member() {
    let mut node = Node::new();
    node.import(&[reply(10, "a.b,c.d", &[2, 3]), reply(11, "a.b", &[2, 10]), reply(12, "c.d", &[4, 5, 6])]);
    node.json(&["takedown", "<5@made-up.example>"]);
    let ids = |numbers: &[u32]| Value::from_iter(numbers.iter().map(|n| format!("<{n}@made-up.example>")));
    assert_eq!(node.json(&["missing"])["ids"], ids(&[2, 3, 4, 6]));
    let most_cited = node.json(&["missing", "--groups", "a.*", "--limit", "1"]);
    assert!(most_cited["total"] == 2 && most_cited["ids"] == ids(&[2]), "{most_cited}");
    let share = json!({ "group": "a.b", "year": 1999, "cited": 3, "held": 1 });
    assert_eq!(node.json(&["coverage", "--cited", "--groups", "a.b"])["cited"], json!([share]));
    node.serve_readers(&[]);
    assert!(node.page("/thread/10@made-up.example").contains("&lt;3@made-up.example&gt;"));

    let server = Node::serving(&[plain(2), plain(9)]);
    let url = format!("nntp://{}", server.address("nntp"));
    let pulled = node.json_with(&["pull", &url, "--ids", "-"], &node.run(&["missing"], b"").stdout);
    assert!(pulled["fetched"] == 1 && pulled["missing"] == 3 && node.has(&plain(2)), "{pulled}");
    node.fails(&["pull", &url, "--ids", &node.file("ids", "\u{feff}9@made-up.example\r\n\r\nnine\r\n")], "line 3");

    node.fails(&["missing", "--fetch"], "no members");
    let alder = member("alder", &[reply(3, "e.f", &[1]), plain(8)], None);
    node.json(&["join", &alder.invite(&[]), "--groups", "c.d"]);
    let left = node.json(&["missing", "--fetch"]);
    assert!(left["fetched"] == 1 && left["ids"] == ids(&[1, 4, 6]), "{left}");
}
