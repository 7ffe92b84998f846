//! Tests of the command line: what commands print, how they fail, and that they can run at the same time.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use serde_json::json;

use crate::harness::{Node, article, batch, workload};

#[test]
fn an_import_accounts_for_everything_and_can_be_repeated() {
    let node = Node::new();
    let late =
        node.file("late", batch(&[article(2, "a.b", "x\n"), article(3, "c.d", "x\n"), "Subject: Mail\n\nx\n".into()]));
    let early =
        node.file("early", batch(&[article(1, "a.b", "x\n"), article(2, "a.b", "x\n"), article(2, "a.b", "y\n")]));
    let counts = |stored, duplicates, variants| json!({"read": 5, "stored": stored, "duplicates": duplicates, "variants": variants, "preferred": 0, "quarantined": 1, "skipped": 1, "undated": 0});
    assert_eq!(node.json(&["import", "--groups", "a.*", &late, &early]), counts(2, 1, 1));
    assert_eq!(node.json(&["import", "--groups", "a.*", &late, &early]), counts(0, 4, 0));
    let kept: Vec<_> = fs::read_dir(node.data.join("quarantine"))
        .unwrap()
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let offset = fs::read_to_string(&late).unwrap().rfind("#!").unwrap();
    assert_eq!(
        kept,
        [format!("File: {late:?}\nOffset: {offset}\nReason: it has no Newsgroups header\n\nSubject: Mail\n\nx\n")]
    );
}

#[test]
fn init_tells_of_a_new_name_once_the_node_has_articles() {
    let node = Node::new();
    let tells_of_rename = |name| {
        let output = node.run(&["init", "--name", name], b"");
        assert!(output.status.success());
        String::from_utf8_lossy(&output.stderr).contains("Renamed the node")
    };
    assert!(!tells_of_rename("first.example"));
    node.import(&[article(1, "a.b", "x\n")]);
    assert!(!tells_of_rename("first.example"));
    assert!(tells_of_rename("second.example"));
}

#[test]
fn a_failure_is_one_line_that_names_its_cause() {
    let node = Node::serving(&[]);
    let other = Node::new();
    node.fails(&["import", "no\nsuch"], "No such file");
    node.fails(&["import", &node.file("note", "Just a note.\n")], "no article was found");
    node.fails(&["serve"], "already serving");
    node.fails(&["sync"], "no federation");
    node.fails(&["join", "hello"], "no ticket");
    node.fails(&["join", "x", "--since", "yesterday"], "YYYY-MM-DD");
    node.fails(&["peer", "add", "x", "--from", "news.example"], "an IP address");
    other.fails(&["serve", "--nntp", &node.address("nntp").to_string()], "--nntp");
    other.fails(
        &["serve", "--nntp", "off", "--http", "off", "--imap", "off", "--mesh", &node.address("mesh").to_string()],
        "--mesh",
    );
    other.configure("[limit]\n");
    other.fails(&["status"], "line 2: unknown field `limit`");
}

#[test]
fn status_is_the_same_whether_or_not_the_node_serves() {
    let mut node = Node::new();
    node.data = node.data.join("deeper than a socket's path may be long ".repeat(3));
    node.import(&workload(1, 100));
    let mut direct = node.json(&["status"]);
    node.serve(&[]);
    assert_eq!(fs::metadata(node.data.join("control.sock")).unwrap().permissions().mode() & 0o077, 0);
    direct["serving"] = true.into();
    direct["listen"] = json!({"nntp": node.address("nntp"), "nntps": null, "mesh": node.address("mesh"), "http": null, "https": null, "imap": null, "imaps": null, "pop3": null, "pop3s": null});
    assert_eq!(node.json(&["status"]), direct);
    assert_eq!(
        (&direct["articles"], &direct["groups"], &direct["editions"]["raw"]),
        (&json!(100), &json!(6), &json!(100))
    );
    node.stop();
}

#[test]
fn commands_may_run_at_the_same_time() {
    let node = Node::new();
    thread::scope(|scope| {
        for seed in 1..=4 {
            let node = &node;
            scope.spawn(move || node.import(&workload(seed, 500)));
        }
    });
    assert_eq!(node.count(), 2000);
}

#[test]
fn a_ticket_stands_alone_and_warns_of_loopback() {
    let node = Node::new();
    let output = node.run(&["invite"], b"");
    let [ticket, remarks] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(ticket.starts_with("compeer1") && ticket.split_whitespace().count() == 1);
    assert!(remarks.contains("only loopback") && remarks.contains("--mesh"));
}

#[test]
fn the_demo_comes_level() {
    let output = Node::new().run(&["--json", "demo"], b"");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("WARN"));
    let nodes = &serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["nodes"];
    assert!((0..3).all(|n| nodes[n]["articles"] == 3510 && nodes[n]["root"] == nodes[0]["root"]), "{nodes}");
}

#[test]
fn changing_a_group_keeps_what_is_not_given() {
    let node = Node::new();
    node.json(&["group", "add", "a.b", "--moderated"]);
    node.json(&["group", "add", "a.b", "--description", "About b."]);
    assert_eq!(node.json(&["group", "list"])[0]["posting"], "moderated");
    node.json(&["group", "add", "a.b", "--open"]);
    let group = &node.json(&["group", "list"])[0];
    assert_eq!((&group["posting"], &group["description"]), (&json!("open"), &json!("About b.")));
}

#[test]
fn a_slip_neither_lifts_a_ban_nor_makes_a_takedown() {
    let node = Node::new();
    node.import(&[article(1, "a.b", "Text.\n").replace("Number 1", "=?ISO-8859-1?Q?F=F6rst?=")]);
    assert_eq!(node.json(&["author", "review"])[0]["subject"], "Först");
    assert_eq!(node.json(&["author", "ban", "1@made-up.example"])["pur"], -1);
    node.fails(&["author", "off", "Ansa <ansa@made-up.example>"], "only an Old");
    assert_eq!(node.json(&["author", "verdicts"])[0]["verdict"], "ban");
    assert_eq!(node.json(&["author", "ban", "Anza <ansa@made-up.example>"])["unknown"], true);
    let mistyped = node.run(&["author", "ban", "<11@made-up.example>"], b"");
    assert!(String::from_utf8(mistyped.stderr).unwrap().contains("taken as a mail address"));
    node.json(&["author", "ban", "ansa@made-up.example"]);
    assert_eq!(node.json(&["author", "clear", "1@made-up.example"])["remaining"]["verdict"], "ban");
    let reasons = node.json(&["why", "1@made-up.example"])["reasons"].to_string();
    assert!(reasons.contains("author clear") && !reasons.contains("No post"), "{reasons}");
    node.fails(&["takedown", "typo"], "check the Message-ID");
}

#[test]
fn an_off_topic_mark_takes_articles_out_of_cur_only_with_a_flag() {
    let node = Node::new();
    node.import(&crate::harness::workload(1, 2000));
    let mark = ["author", "off", "<1.1999@made-up.example>", "--groups", "*", "--days", "30"];
    assert_eq!(node.json(&mark)["cur"], 0);
    assert!(node.json(&["author", "verdicts"])[0]["hides"].is_null());
    assert_eq!(node.json(&["author", "off", mark[2], "--groups", "no.such"])["matches_no_group"], true);
    let hidden = node.json(&[&mark[..], &["--hide"]].concat());
    assert!(node.json(&["author", "verdicts"])[0]["hides"] == true && hidden["matches_no_group"].is_null());
    assert!(hidden["cur"].as_i64() < Some(0) && hidden["pur"] == 0, "{hidden}");
    assert_eq!(node.json(&["author", "clear", mark[2]])["cur"].as_i64(), hidden["cur"].as_i64().map(|lost| -lost));
}

#[test]
fn a_file_that_has_been_emptied_is_not_taken_for_the_defaults() {
    let node = Node::new();
    node.json(&["init"]);
    node.fails(&["sim", "run", &node.file("scenario.toml", "\n")], "it is empty");
    fs::write(node.data.join("compeer.toml"), "").unwrap();
    node.fails(&["status"], "it is empty");
}
