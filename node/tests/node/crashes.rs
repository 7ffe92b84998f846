//! A node that gets `kill -9` in the middle of any kind of work loses nothing that it has acknowledged.

use std::{io::Write, process::Stdio, thread};

use crate::{
    client::takethis,
    harness::{Node, Process, batch, bytes_in, eventually, id_of, workload},
};

fn start(node: &Node, args: &[&str]) -> Process {
    Process(node.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

fn await_packs(node: &Node, what: &str, bytes: u64, is_counted: fn(&str) -> bool) {
    eventually(what, || bytes_in(&node.data.join("archive/packs"), is_counted) > bytes);
}

#[test]
fn a_killed_feed_keeps_what_it_acknowledged_under_the_same_numbers() {
    let mut node = Node::serving(&[]);
    let articles = workload(1, 12_000);
    let mut acknowledged = 0;
    for _ in 0..3 {
        let mut client = node.feeder();
        let mut socket = client.socket.try_clone().unwrap();
        let rest = articles[acknowledged..].to_vec();
        let sender =
            thread::spawn(move || rest.iter().try_for_each(|article| socket.write_all(takethis(article).as_bytes())));
        for _ in 0..1000 {
            assert!(client.line().contains("39 <"));
        }
        let shown = node.overview();
        node.kill();
        acknowledged +=
            1000 + std::iter::repeat_with(|| client.line()).take_while(|line| line.contains("39 <")).count();
        sender.join().unwrap().ok();
        node.serve(&[]);
        assert!(node.overview().starts_with(&shown));
        acknowledged = acknowledged.min(articles.len() - 1000);
    }
    node.connect().assert_has(&articles[..acknowledged]);
}

#[test]
fn a_killed_import_or_sealing_resumes() {
    let articles = workload(1, 20_000);
    let whole = Node::serving(&articles);
    let is_draft: fn(&str) -> bool = |name| name.starts_with(".draft");
    for (what, is_counted) in [("storing", (|name| name.ends_with("-0.gz")) as fn(&str) -> bool), ("sealing", is_draft)]
    {
        let mut node = Node::new();
        node.json(&["init", "--name", "node.example"]);
        let file = node.file("batch", batch(&articles));
        let import = start(&node, &["import", &file]);
        await_packs(&node, what, 100_000, is_counted);
        drop(import);
        let kept = node.count();
        assert!(if what == "sealing" { kept == articles.len() } else { kept < articles.len() });

        assert_eq!(node.json(&["import", &file])["stored"], articles.len() - kept);
        assert!(bytes_in(&node.data.join("archive/packs"), |name| !name.contains("-1.")) < 100);
        node.serve(&[]);
        assert_eq!((node.status("root"), node.overview()), (whole.status("root"), whole.overview()));
        node.connect().assert_has(articles.iter().step_by(20));
    }
}

#[test]
fn a_killed_backfill_fetches_only_the_rest() {
    let articles = workload(1, 20_000);
    let inviter = Node::serving(&articles);
    let mut joiner = Node::new();
    let ticket = inviter.invite(&[]);
    let join = start(&joiner, &["join", &ticket]);
    await_packs(&joiner, "backfilling", 1_500_000, |_| true);
    drop(join);
    let kept = joiner.count();
    assert!((1..articles.len()).contains(&kept));
    assert_eq!(joiner.json(&["join", &ticket])["fetched"], articles.len() - kept);
    assert_eq!(joiner.status("root"), inviter.status("root"));
    joiner.serve(&[]);
    joiner.connect().expect(&format!("STAT {}", id_of(&articles[kept])), "223");
}

#[test]
fn a_join_whose_inviter_is_killed_says_how_to_get_the_rest() {
    let articles = workload(1, 9000);
    let mut inviter = Node::serving(&articles);
    // The upload is slow enough that the backfill is still under way when the inviter is killed.
    inviter.configure("[mesh]\nupload_rate = \"64 KiB\"\n");
    inviter.serve(&[]);
    let joiner = Node::new();
    let ticket = inviter.invite(&[]);
    let join = joiner.command(&["join", &ticket]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    await_packs(&joiner, "backfilling", 50_000, |_| true);
    inviter.kill();
    let output = join.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && text.contains("run it again") && !text.contains("empty"), "{text}");

    let kept = joiner.count();
    assert!((1..articles.len()).contains(&kept));
    inviter.configure("");
    inviter.serve(&[]);
    assert_eq!(joiner.json(&["join", &ticket])["fetched"], articles.len() - kept);
}
