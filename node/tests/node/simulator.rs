//! `compeer sim`, as a user runs it.

use serde_json::Value;

use crate::harness::{Node, batch, workload};

#[test]
fn the_same_seed_gives_the_same_trace_in_another_process() {
    let node = Node::new();
    let run = |seed| node.json(&["sim", "run", "churn", "--nodes", "6", "--seed", seed]);
    let first = run("7");
    let again = run("7");
    let other = run("8");
    assert!(first == again && first["trace_hash"] != other["trace_hash"]);
    assert!(first["converged"] == true && first["missing"] == 0 && !node.data.exists());
}

#[test]
fn each_built_in_can_be_saved_and_run_as_a_file() {
    let node = Node::new();
    for entry in node.json(&["sim", "list"]).as_array().unwrap() {
        let name = entry["name"].as_str().unwrap();
        let file = node.file("saved.toml", node.run(&["sim", "show", name], b"").stdout);
        let [built_in, saved] =
            [name, &file].map(|name| node.json(&["sim", "run", name, "--nodes", "5", "--strategy", "pyramid"]));
        assert!(saved["converged"] == true && saved["trace_hash"] == built_in["trace_hash"], "{name}");
    }
    node.fails(&["sim", "run", "backfil"], "choose from backfill");
    node.fails(
        &["sim", "run", &node.file("bad.toml", "\nnodse = 3")],
        "line 2: unknown field `nodse`: did you mean `nodes`?",
    );
}

#[test]
fn an_archive_is_replayed_and_the_report_keeps_text_as_text() {
    let node = Node::new();
    node.file("old.rnews", batch(&workload(1, 50)));
    let scenario = "about = '<script>'\nnodes = 3\n[workload]\narchive = 'old.rnews'\nposts = 10";
    let scenario = node.file("replay.toml", scenario);
    let report = node.file("report.html", "");
    let result = node.json(&["sim", "run", &scenario, "--strategy", "pyramid,nntp", "--report", &report]);
    assert!(result["copies"]["3"] == 50 && result["compared"][0]["missing"] == 2 * 40, "{result}");
    let page = std::fs::read_to_string(report).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && page.matches("<svg").count() == 4);
}

#[test]
fn a_failure_prints_the_command_that_replays_it() {
    let node = Node::new();
    let file = node
        .file("it's deaf.toml", "nodes = 3\n[workload]\nhistory = 9\nposts = 0\n[[kind]]\ncount = 1\ndefect = 'deaf'");
    let swept = node.run(&["--json", "sim", "sweep", &file, "--first", "5", "--seeds", "2"], b"");
    let result = serde_json::from_slice::<Value>(&swept.stdout).unwrap();
    let text = String::from_utf8(swept.stderr).unwrap();
    assert!(!swept.status.success() && result["passed"] == 0);
    let command = shlex::split(text.split_once("Replay it: ").unwrap().1).unwrap();
    let replayed = node.run(&command[1..].iter().map(String::as_str).collect::<Vec<_>>(), b"");
    let reason = result["failed"][0]["reason"].as_str().unwrap();
    assert!(
        !replayed.status.success()
            && String::from_utf8(replayed.stderr).unwrap().contains(&format!("seed 5, {reason}"))
    );
}
