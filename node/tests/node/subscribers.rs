//! Deliveries to folders and programs.

use std::fs;

use serde_json::Value;

use crate::{
    harness::{Node, article, eventually},
    products::files_in,
};

fn state(node: &Node) -> Value {
    node.json(&["subscriber", "list"])[0].clone()
}

#[test]
fn a_folder_gets_what_matches_also_what_came_while_the_node_was_down() {
    let mut node = Node::new();
    node.post_file("data.radar.N0R", "before", b"0", &[]);
    node.json(&[
        "subscriber",
        "add",
        "radar",
        "--groups",
        "data.radar.N?R,!data.radar.N3R,a.b",
        "--write",
        &node.path("out"),
    ]);
    node.post_file("data.radar.N0R", "while-down", b"1", &[]);
    node.json(&["author", "ban", "ansa@made-up.example"]);
    node.serve(&[]);
    node.feed(&[article(1, "a.b", "Spam.\n"), article(2, "a.b", "Text.\n").replace("ansa@", "bo@")]);
    node.import(&[article(3, "a.b", "History.\n").replace("ansa@", "bo@")]);
    node.post_file("data.radar.N3R", "unwanted", b"2", &[]);
    eventually("two have come", || state(&node)["delivered"] == 2);
    node.kill();
    fs::remove_dir_all(node.data.join("ledger")).unwrap();
    node.post_file("data.radar.N1R", "last", b"3", &[]);
    node.serve(&[]);
    eventually("the last has come", || files_in(&node.path("out")).contains_key("last"));
    let mut contents: Vec<_> = files_in(&node.path("out")).into_values().collect();
    contents.sort();
    assert_eq!(contents, [&b"1"[..], b"3", b"Text.\n"]);
}

#[test]
fn a_program_is_run_until_it_succeeds_and_gets_no_text_as_code() {
    let node = Node::serving(&[]);
    let subject = "$(touch pwned); `false`";
    let script = "cd \"$0\"; test -e open || exit 1; test \"$COMPEER_NAME\" = bad && exit 65; echo \"$COMPEER_SUBJECT\" $(cat \"$@\") >>log";
    for action in ["--pipe", "--run"] {
        let folder = node.path(action);
        fs::create_dir(&folder).unwrap();
        node.json(&["subscriber", "add", "s", "--groups", "data.*", action, "sh", "-c", script, &folder]);
        for name in ["-rf $(touch pwned)", "bad", "good"] {
            node.post_file("data.a", name, name.as_bytes(), &["--header", &format!("Subject: {subject}")]);
        }
        eventually("it fails", || state(&node)["error"].as_str().is_some_and(|error| error.contains("exit status: 1")));
        assert_eq!(state(&node)["backlog"], 3);
        fs::write(format!("{folder}/open"), "").unwrap();
        eventually("it has caught up", || state(&node)["delivered"] == 2);
        let files = files_in(&folder);
        assert_eq!(
            (files.len(), &files["log"], &state(&node)["refused"]),
            (2, &format!("{subject} -rf $(touch pwned)\n{subject} good\n").into_bytes(), &1.into())
        );
        node.json(&["subscriber", "remove", "s"]);
    }
}

#[test]
fn a_program_that_hangs_is_ended_with_its_children() {
    let node = Node::serving(&[]);
    let script = "test -e \"$0\" && exit; sleep 600 & echo $! >\"$0\"; wait";
    node.json(&[
        "subscriber",
        "add",
        "s",
        "--groups",
        "data.*",
        "--timeout",
        "2",
        "--pipe",
        "sh",
        "-c",
        script,
        &node.path("child"),
    ]);
    node.post_file("data.a", "file", b"1", &[]);
    eventually("the second try succeeds", || state(&node)["delivered"] == 1);
    let status = format!("/proc/{}/stat", fs::read_to_string(node.path("child")).unwrap().trim());
    eventually("the child is gone", || !fs::read_to_string(&status).is_ok_and(|status| status.contains("(sleep) S")));
    node.fails(&["subscriber", "add", "m", "--groups", "*", "--mail", "a@made-up.example"], "under [mail]");
}

#[test]
fn the_operator_can_skip_the_article_that_holds_the_rest_up() {
    let node = Node::serving(&[]);
    node.json(&["subscriber", "add", "s", "--groups", "data.*", "--pipe", "grep", "-q", "good"]);
    node.fails(&["subscriber", "skip", "s"], "nothing waits");
    for name in ["bad", "good"] {
        node.post_file("data.a", name, name.as_bytes(), &[]);
    }
    eventually("it fails", || state(&node)["error"].is_string());
    node.json(&["subscriber", "skip", "s"]);
    eventually("the next is delivered", || state(&node)["delivered"] == 1);
    assert_eq!((&state(&node)["refused"], &state(&node)["backlog"]), (&1.into(), &0.into()));
}
