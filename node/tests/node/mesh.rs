//! Nodes that join and sync.

use serde_json::Value;

use crate::harness::{Node, article, eventually, header, id_of, workload};

fn figure(report: &Value, name: &str) -> usize {
    report[name].as_u64().unwrap() as usize
}

#[track_caller]
fn assert_quiet(node: &Node) {
    let report = node.json(&["sync"]);
    assert!(figure(&report, "fetched") == 0 && figure(&report, "reconcile_bytes") <= 300, "{report}");
}

#[test]
fn both_sides_pull_though_only_one_can_dial() {
    let theirs = workload(1, 2000);
    let ours = workload(2, 300);
    let inviter = Node::serving(&theirs);
    let mut joiner = Node::new();
    joiner.import(&ours);
    let report = joiner.json(&["join", &inviter.invite(&[])]);
    assert_eq!((figure(&report, "fetched"), inviter.count()), (2000, 2300));
    assert_eq!(joiner.status("root"), inviter.status("root"));
    assert_quiet(&joiner);
    joiner.serve(&["--mesh", "off"]);
    joiner.connect().assert_has(theirs.iter().chain(&ours));
}

#[test]
fn a_backfill_is_numbered_oldest_first() {
    let inviter = Node::serving(&[article(9000, "a.b", "Late.\n")]);
    inviter.import(&[article(1, "a.b", "Early.\n"), article(2, "a.b", "Next.\n")]);
    let joiner = Node::serving(&[]);
    assert_eq!(joiner.json(&["join", &inviter.invite(&[])])["fetched"], 3);
    let mut client = joiner.connect();
    client.expect("GROUP a.b", "211 3");
    assert_eq!(client.list("HDR Subject 1-", "225"), "1 Number 1\n2 Number 2\n3 Number 9000\n");
}

#[test]
fn scattered_gaps_cost_little() {
    let all = workload(1, 20_000);
    let lacking = |rest: usize| {
        all.iter().enumerate().filter(|(n, _)| n % 400 != rest).map(|(_, a)| a.clone()).collect::<Vec<_>>()
    };
    let inviter = Node::serving(&lacking(7));
    let joiner = Node::new();
    joiner.import(&lacking(211));
    let report = joiner.json(&["join", &inviter.invite(&[])]);
    assert!(figure(&report, "fetched") == 50 && figure(&report, "reconcile_bytes") <= 50 * 600, "{report}");
    assert_eq!((joiner.count(), inviter.count()), (all.len(), all.len()));
}

#[test]
fn a_member_gets_what_it_both_wants_and_may_have() {
    let all = workload(1, 3000);
    let inviter = Node::serving(&all);
    let mut joiner = Node::new();
    let ticket = inviter.invite(&["--groups", "demo.rec.*,demo.sci.*"]);
    let wanted = ["--groups", "*,!demo.rec.*", "--since", "2000-01-01", "--until", "2009-12-31"];
    let is_due =
        |article: &&String| header(article, "Newsgroups").contains(".sci.") && header(article, "Date").contains(" 200");
    let due: Vec<_> = all.iter().filter(is_due).collect();

    let preview = joiner.json(&[&["join", &ticket, "--dry-run"], &wanted[..]].concat());
    assert!(
        (due.len()..due.len() * 11 / 10).contains(&figure(&preview, "articles")) && joiner.count() == 0,
        "{preview}"
    );
    assert_eq!(figure(&joiner.json(&[&["join", &ticket], &wanted[..]].concat()), "fetched"), due.len());
    assert_quiet(&joiner);

    // No member can grant more than it was granted, whichever member the newcomer then asks.
    joiner.serve(&[]);
    joiner.import(&[article(1, "demo.comp.editors", "Withheld.\n")]);
    let third = Node::new();
    let is_granted =
        |article: &&String| [".rec.", ".sci."].iter().any(|part| header(article, "Newsgroups").contains(part));
    assert_eq!(figure(&third.json(&["join", &joiner.invite(&[])]), "fetched"), all.iter().filter(is_granted).count());
    joiner.connect().assert_has(due);
}

#[test]
fn a_ticket_is_good_for_its_uses_and_a_stranger_gets_nothing() {
    let mut inviter = Node::serving(&workload(1, 10));
    let first = Node::new();
    let second = Node::new();
    let ticket = inviter.invite(&[]);
    inviter.fails(&["join", &ticket], "issued that ticket");
    first.fails(&["join", &ticket[..ticket.len() - 9]], "cut off");
    assert_eq!(first.json(&["join", &ticket])["fetched"], 10);
    assert_eq!(first.json(&["join", &ticket])["fetched"], 0);
    second.fails(&["join", &ticket], "has been used");
    first.fails(&["join", &Node::serving(&[]).invite(&[])], "another federation");

    // Another node takes over the address, with the same key but none of the history.
    let unused = inviter.invite(&[]);
    inviter.stop();
    std::fs::remove_dir_all(inviter.data.join("archive")).unwrap();
    inviter.serve(&[]);
    second.fails(&["join", &unused], "did not issue");
    assert_eq!(second.count(), 0);
}

#[test]
fn what_is_refused_is_asked_for_once_until_the_limit_changes() {
    let inviter = Node::serving(&[article(1, "a.b", "Small.\n"), article(2, "a.b", &"Large.\n".repeat(500))]);
    let joiner = Node::new();
    joiner.configure("[limits]\nmax_article = \"2 KiB\"\n");
    let report = joiner.json(&["join", &inviter.invite(&[])]);
    assert_eq!((figure(&report, "fetched"), figure(&report, "refused")), (1, 1));
    assert_eq!(joiner.json(&["sync"])["round_trips"], 1);
    joiner.configure("");
    assert_eq!(joiner.json(&["sync"])["fetched"], 1);
}

#[test]
fn a_backfill_pauses_at_the_floor_of_free_space() {
    let inviter = Node::serving(&workload(1, 10));
    let joiner = Node::new();
    joiner.configure("[limits]\nmin_free = \"900 PiB\"\n");
    let output = joiner.run(&["join", &inviter.invite(&[])], b"");
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("min_free"));
    joiner.configure("");
    assert_eq!(joiner.json(&["sync"])["fetched"], 10);
}

#[test]
fn serving_nodes_keep_level_by_themselves_and_reconnect() {
    let mut first = Node::serving(&workload(1, 50));
    let middle = Node::serving(&[]);
    let mut last = Node::new();
    last.serve(&["--mesh", "off"]);
    middle.json(&["join", &first.invite(&[])]);
    last.json(&["join", &middle.invite(&[])]);
    let news = article(1, "a.b", "From the far end.\n");
    assert!(last.feeder().submit(&format!("IHAVE {}", id_of(&news)), &news).starts_with("235"));
    eventually("news crosses two links", || first.count() == 51);

    first.kill();
    first.import(&workload(2, 20));
    last.import(&workload(3, 30));
    first.serve(&[]);
    eventually("all are level again", || [&first, &middle, &last].iter().all(|node| node.count() == 101));
}

#[test]
fn coverage_counts_a_group_whose_keys_take_several_pages() {
    let all: Vec<_> = (0..8300).map(|n| article(n, "a.b", "Text.\n")).collect();
    let inviter = Node::serving(&all);
    let joiner = Node::new();
    joiner.import(&all[..1]);
    joiner.json(&["join", &inviter.invite(&[]), "--groups", "c.*"]);
    let cell = joiner.json(&["coverage"])["cells"][0].clone();
    assert_eq!((figure(&cell, "total"), figure(&cell, "single")), (8300, 8299));
}
