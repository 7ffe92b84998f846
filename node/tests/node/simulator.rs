//! `compeer sim`, as a user runs it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    harness::{Node, batch, header, workload},
    keeping::{archive, sharing},
};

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

const SMALL: &str = "nodes = 4\nduration = '10m'\n[workload]\nhistory = 20\nposts = 20\ngroups = 6\n";

/// The rows of a table in which no cell needs quotes.
fn rows_of(path: &str) -> Vec<BTreeMap<String, String>> {
    let text = std::fs::read_to_string(path).unwrap();
    let cells = |line: &str| Vec::from_iter(line.split(',').map(str::to_owned));
    let names = cells(text.lines().next().unwrap());
    text.lines().skip(1).map(|line| names.iter().cloned().zip(cells(line)).collect()).collect()
}

#[test]
fn a_sweep_varies_keys_and_its_tables_have_the_figures_of_single_runs() {
    let node = Node::new();
    let scenario = node.file("small.toml", SMALL);
    let [csv, node_csv, report] = ["runs.csv", "nodes.csv", "report.html"].map(|name| node.path(name));
    let outputs = ["--csv", &csv, "--node-csv", &node_csv, "--report", &report];
    let sweep = ["sim", "sweep", &scenario, "--seeds", "3", "--vary", "network.latency=10ms,1s", "--vary", "nodes=3,5"];
    let result = node.json(&[&sweep[..], &outputs].concat());
    assert!(result["passed"] == 3 && result["cases"].as_array().unwrap().len() == 4, "{result}");
    let delay = |case: usize, bound| result["cases"][case]["measures"]["delay_ms.median"][bound].as_f64().unwrap();
    assert!(delay(1, "low") <= delay(1, "mean") && delay(1, "high") < delay(3, "low"), "{result}");

    let rows = rows_of(&csv);
    let last = &rows[11];
    assert_eq!((rows.len(), &*last["seed"], &*last["network.latency"], &*last["nodes"]), (12, "3", "1s", "5"));
    let alone = node.json(&["sim", "run", &scenario, "--seed", "3", "--set", "network.latency=1s", "--nodes", "5"]);
    assert!(
        alone["delay_ms"]["median"] == last["delay_ms.median"].parse::<u64>().unwrap()
            && alone["trace_hash"] == last["trace_hash"]
    );
    let nodes = rows_of(&node_csv);
    assert!(nodes.len() == 3 * 2 * (3 + 5) && nodes.iter().all(|row| row["held"] == "40" && row["bytes_sent"] != "0"));
    assert!(std::fs::read_to_string(report).unwrap().contains("1s, 5: "));
}

#[test]
fn a_comparison_has_a_column_for_each_scenario_and_strategy() {
    let node = Node::new();
    let open = node.file("<open>.toml", SMALL);
    let cut = format!("strategies = ['pyramid', 'ids']\n{SMALL}[network]\ntopology = 'list'\nlist = [[0, 1], [2, 3]]");
    let cut = node.file("cut.toml", cut);
    let report = node.path("report.html");
    let result = node.json(&["sim", "compare", &open, &cut, "--seeds", "2", "--report", &report]);
    let means = |name: &str| [0, 1, 2].map(|case| result["cases"][case]["measures"][name]["mean"].as_f64().unwrap());
    assert_eq!([means("held"), means("unreachable")], [[160.0, 80.0, 80.0], [0.0, 80.0, 0.0]]);
    assert_eq!(means("missing"), [0.0, 0.0, 80.0]);
    let page = std::fs::read_to_string(report).unwrap();
    assert!(page.contains("&lt;open&gt;") && !page.contains("<open>"));
}

#[test]
fn a_mistake_in_a_sweep_is_found_before_a_file_is_overwritten() {
    let node = Node::new();
    let scenario = node.file("small.toml", SMALL);
    let csv = node.file("earlier.csv", "earlier");
    let many = format!("workload.posts={}", Vec::from_iter((0..201).map(|n| n.to_string())).join(","));
    for (flags, cause) in [
        (&["--vary", "network.latency=10ms,soon"][..], "with network.latency=soon"),
        (&["--vary", "nodes=3,4", "--nodes", "5"], "`nodes` is given twice"),
        (&["--vary", &many], "more than 200 cases"),
        (&["--report", &scenario], "is the scenario"),
        (&["--node-csv", &csv], "is named twice"),
    ] {
        node.fails(&[&["sim", "sweep", &scenario, "--csv", &csv], flags].concat(), cause);
    }
    assert_eq!([scenario, csv].map(|path| std::fs::read_to_string(path).unwrap()), [SMALL, "earlier"]);
}

#[test]
fn a_scenario_drawn_from_a_federation_foretells_what_a_death_loses() {
    // The model has no cross-posts.
    let mut all = archive(300);
    all.retain(|text| !header(text, "Newsgroups").contains(','));
    let mut nodes = sharing(&all, 3, "1", "1s");
    let fullest = (0..3).max_by_key(|&number| nodes[number].count()).unwrap();
    let asker = (fullest + 1) % 3;
    let lost_in_model = |flags: &[&str], copies: &str| {
        let drawn = nodes[asker].json(&[&["sim", "draw"], flags].concat());
        let file = nodes[asker].file("drawn.toml", drawn["toml"].as_str().unwrap());
        // With a grace of a second, members would call each other without rest.
        let copies = format!("keeping.copies={copies}");
        let settings =
            [&*copies, "keeping.grace=6h", "duration=2d", "death.lasts=0s"].map(|setting| ["--set", setting]);
        let run = nodes[asker].json(&[&["sim", "run", &file], settings.as_flattened()].concat());
        run["keeping"]["lost"].as_f64().unwrap() / run["articles"].as_f64().unwrap()
    };
    let foretold = lost_in_model(&["--lose", &format!("m{fullest}")], "1");
    assert_eq!([lost_in_model(&["--lose", "m0,m1,m2"], "1"), lost_in_model(&[], "2")], [1.0, 0.0]);
    nodes[asker].fails(&["sim", "draw", "--lose", "nobody"], "there is no member");

    nodes[fullest].kill();
    let real = nodes[asker].json(&["coverage"])["lost"].as_f64().unwrap() / all.len() as f64;
    assert!(real > 0.3 && (foretold - real).abs() < 0.05, "{foretold} {real}");
    nodes[asker].fails(&["sim", "draw", "--lose", &format!("m{fullest}")], "leaves out");
}
