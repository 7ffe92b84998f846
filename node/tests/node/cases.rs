//! Archives as they come. Each file in `tests/cases` stands for one kind of oddity that real archives have.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::Node;

fn path_of(case: &str) -> String {
    format!("{}/tests/cases/{case}", env!("CARGO_MANIFEST_DIR"))
}

/// Imports these cases, and serves them to readers.
fn reading(cases: &[&str]) -> Node {
    let mut node = Node::new();
    for case in cases {
        assert_eq!(node.json(&["import", "--into", "lists.boats", &path_of(case)])["quarantined"], 0, "{case}");
    }
    node.serve_readers(&[]);
    node
}

fn shown(node: &Node, name: &str) -> Value {
    node.api(&format!("/id/{name}@field.example"))
}

fn text_of(node: &Node, name: &str) -> String {
    shown(node, name)["text"].as_str().unwrap().into()
}

/// The ids of the articles that a search finds, without their common end.
fn found(node: &Node, query: &str) -> BTreeSet<String> {
    let results = node.json(&["search", "--edition", "raw", query]);
    let name = |hit: &Value| hit["message_id"].as_str().unwrap()[1..].replace("@field.example>", "");
    results["hits"].as_array().unwrap().iter().map(name).collect()
}

#[track_caller]
fn assert_shown_and_found(node: &Node, name: &str, word: &str) {
    let text = text_of(node, name);
    assert!(text.contains(word) && !text.contains(['\u{fffd}', '\x1b', '\x08']), "{name}: {text}");
    assert!(found(node, word).contains(name), "{name}: {word}");
}

#[test]
fn text_without_a_declared_character_set_is_shown_and_found() {
    let node = reading(&["undeclared-8bit.mbox", "undeclared-jis.mbox", "split-word.mbox"]);
    for (name, subject, word) in [
        ("undecl.de", "Brücke gesperrt", "Fluß"),
        ("undecl.ru", "Мост закрыт", "мост"),
        ("undecl.tw", "橋樑封閉", "繞道"),
        ("jis.1", "通行止め", "今日"),
        ("split.1", "Паром уходит", "ferry"),
    ] {
        assert_eq!(shown(&node, name)["subject"], subject);
        assert!(found(&node, subject).contains(name), "{subject}");
        assert_shown_and_found(&node, name, word);
    }
    assert_eq!(shown(&node, "undecl.de")["author"]["name"], "Jörg Müßig");
    assert!(node.page("/atom/relcom.test").contains("Мост закрыт"));

    node.add_user("ansa", &["--edition", "raw"]);
    let mut imap = node.imap("ansa");
    imap.ok("SELECT relcom.test");
    assert!(imap.ok("SEARCH CHARSET UTF-8 BODY {8+}\r\nмост").contains("* SEARCH 1"));
}

#[test]
fn the_operator_names_the_character_set_of_a_hierarchy() {
    let node = reading(&["undeclared-8bit.mbox"]);
    node.configure("[charsets]\nde = \"koi8-r\"\n");
    node.json(&["reload"]);
    assert_eq!(shown(&node, "undecl.de")["subject"], "BrЭcke gesperrt");
    assert!(found(&node, "BrЭcke").len() == 1 && found(&node, "Brücke").is_empty());
    node.configure("[charsets]\nde = \"koi-9\"\n");
    node.fails(&["reload"], "a character set such as");
}

#[test]
fn rare_labels_are_understood() {
    let node = reading(&["charset-labels.mbox"]);
    for (number, word) in
        ["나룻배", "渡船", "паром", "паром", "渡し船", "Fähre", "Fähre", "łódź"].into_iter().enumerate()
    {
        assert_eq!(text_of(&node, &format!("label.{number}")).trim(), format!("Ferry {number}: {word}"));
        assert_shown_and_found(&node, &format!("label.{number}"), word);
    }
    node.json(&["group", "load", &path_of("active"), &path_of("newsgroups.latin1")]);
    assert_eq!(node.json(&["group", "list", "de.test"])[0]["description"], "Grüße und Versuche.");
}

#[test]
fn text_is_shown_whatever_it_is_wrapped_in() {
    let node = reading(&["hidden-body.mbox", "delsp.mbox", "control-chars.mbox", "gg-double-header.eml"]);
    for name in (0..5).map(|number| format!("hid.{number}")) {
        assert_shown_and_found(&node, &name, "lighthouse");
        assert_eq!(shown(&node, &name)["attachments"], json!([]));
    }
    for (name, word) in [("delsp.1", "waterproofing"), ("delsp.1", "時刻表"), ("ctl.1", "ferry"), ("ctl.1", "yellow")]
    {
        assert_shown_and_found(&node, name, word);
    }
    assert!(node.page("/id/ctl.1@field.example").contains("<u>_ferry_</u>"));
    assert_eq!(text_of(&node, "dbl.1"), "Real text about mooring.\n");
}

#[test]
fn files_links_and_authors_are_recognised() {
    let node = reading(&["uuencoded.mbox", "link-parens.mbox", "author-at.mbox"]);
    let article = shown(&node, "uu.1");
    assert_eq!(
        (&article["text"], &article["attachments"][0]["name"]),
        (&json!("The chart follows.\n\n"), &json!("chart.txt"))
    );
    assert_eq!(
        node.page(article["attachments"][0]["url"].as_str().unwrap()),
        "depth of the northern channel, in feet\n"
    );
    assert!(node.page("/id/link.1@field.example").contains("href=\"http://wiki.example/Ferry_(boat)\""));
    let author = &shown(&node, "at.1")["author"];
    assert!(author["name"] == "Mira Okonen" && author["address"] == "mira@lake.example", "{author}");
}

#[test]
fn replies_are_threaded_however_they_name_their_parents() {
    let node = reading(&["in-reply-to.mbox", "folded-id.mbox", "pipermail.txt", "takeout.mbox"]);
    for (reply, parent, size) in [("irt.2", "irt.1", 3), ("fold.1", "fold.0", 2), ("piper.1", "piper.0", 2)] {
        assert_eq!(shown(&node, reply)["parent"]["message_id"], format!("<{parent}@field.example>"));
        assert_eq!(node.api(&format!("/thread/{reply}@field.example"))["total"], size);
    }
    assert_eq!(node.json(&["group", "list", "lists.boats"])[0]["articles"], 3);
    assert!(node.connect().list("HEAD <takeout.1@field.example>", "221").contains("X-Compeer-Added: Newsgroups"));
}

#[test]
fn mailboxes_of_every_kind_give_all_their_articles() {
    let node = Node::new();
    for (case, count) in [
        ("sep-mixed.mbox", 4),
        ("rn-saved.txt", 1),
        ("escaped-envelope.eml", 1),
        ("babyl.rmail", 2),
        ("mmdf.mbox", 2),
        ("maildirpp", 2),
    ] {
        let counts = node.json(&["import", &path_of(case)]);
        assert!(
            counts["read"] == count && counts["stored"] == count && counts["passed_over"].is_null(),
            "{case}: {counts}"
        );
    }
    node.fails(&["import", &path_of("pipermail.txt")], "2 messages without a Newsgroups header");
    assert!(!node.data.join("quarantine").exists());
}

#[test]
fn articles_are_dated_by_the_best_evidence() {
    let node = reading(&["date-local.mbox", "date-fallback.mbox", "future-date.mbox"]);
    for _ in 0..2 {
        for (name, date) in [
            ("loc.0", "2007-08-30T13:55:12Z"),
            ("loc.1", "1998-10-14T08:00:00Z"),
            ("loc.2", "2000-01-03T10:00:00Z"),
            ("loc.3", "2002-06-03T19:58:14Z"),
            ("nodate.env", "2015-04-16T09:53:04Z"),
            ("nodate.recv", "2004-10-28T21:00:38Z"),
            ("nodate.nntp", "2004-10-28T21:00:38Z"),
            ("future.1", "1996-03-17T05:32:00Z"),
        ] {
            assert!(found(&node, &format!("date:{}", &date[..10])).contains(name), "{name}");
            assert_eq!(shown(&node, name)["date"], date);
        }
        node.json(&["reindex"]);
    }
}
