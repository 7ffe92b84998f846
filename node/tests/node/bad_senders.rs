//! A node withstands a peer that sends harmful articles, and an operator's accidents.

use std::{fs, process::Command};

use crate::{
    client::takethis,
    harness::{Node, article, batch, eventually, program, workload},
};

/// This is the lock for the key `c2VzYW1l`, as `openssl dgst -sha256` computes it.
const LOCK: &str = "Cancel-Lock: sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\n";

fn real(n: u32) -> String {
    article(n, "a.b", "The real text.\n")
}

fn forged(n: u32) -> String {
    format!("{LOCK}{}", article(n, "a.b", "Forged.\n"))
}

fn cancel(n: u32) -> String {
    format!("Control: cancel <{n}@made-up.example>\nCancel-Key: sha256:c2VzYW1l\n{}", article(1000 + n, "a.b", "x\n"))
}

fn cross_post(n: u32) -> String {
    article(n, &(0..500).map(|group| format!("flood.n{n}.g{group}")).collect::<Vec<_>>().join(","), "x\n")
}

fn said(node: &Node, args: &[&str], input: &str) -> String {
    let output = node.run(args, input.as_bytes());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_forgery_that_cancels_itself_does_not_shut_the_real_article_out() {
    let mut node = Node::serving(&[]);
    let mut member = Node::new();
    member.json(&["join", &node.invite(&[])]);
    member.serve(&[]);
    node.feed(&[forged(1), forged(2), forged(3), real(3), forged(4)]);
    eventually("the forgeries spread", || member.count() == 4);
    node.feed(&[1, 2, 3, 4, 5].map(cancel));
    node.feed(&[forged(5)]);
    eventually("the cancels spread", || member.has(&cancel(5)) && !member.has(&real(1)));

    assert_eq!(node.import(&[real(1), real(5)])["stored"], 2);
    assert!(node.feeder().submit("IHAVE <2@made-up.example>", &real(2)).starts_with("235"));
    node.json(&["takedown", "<4@made-up.example>"]);
    assert_eq!(node.import(&[real(4), forged(1), forged(5)])["removed"], 3);
    let restored = [1, 2, 3, 5].map(real);
    eventually("the real articles spread", || restored.iter().all(|text| member.has(text)));
    member.connect().assert_has(&restored);

    let overview = node.connect().list("LIST COUNTS", "215");
    node.kill();
    fs::remove_dir_all(node.data.join("index")).unwrap();
    node.serve(&[]);
    node.connect().assert_has(&restored);
    assert_eq!(node.connect().list("LIST COUNTS", "215"), overview);
    assert!(!node.has(&real(4)));
}

#[test]
fn a_real_article_that_waited_behind_a_forgery_lists_its_group_and_has_its_request_obeyed() {
    let node = Node::serving(&[]);
    let headers = "Supersedes: <2@made-up.example>\nCancel-Key: sha256:c2VzYW1l\n";
    let correction = format!("{headers}{}", article(1, "new.group", "Corrected.\n"));
    node.feed(&[format!("{LOCK}{}", real(2)), forged(1), correction.clone()]);
    node.feed(&[cancel(1)]);
    node.connect().assert_has([&correction]);
    node.connect().expect("GROUP new.group", "211 1 ");
    assert!(!node.has(&real(2)));
}

#[test]
fn a_member_that_offered_a_cancelled_text_is_asked_again_when_it_has_another() {
    // This member imported the cancel as history and did not act on it, so it keeps the forged article.
    let member = Node::serving(&[forged(1), cancel(1)]);
    let mut node = Node::serving(&[]);
    node.feed(&[cancel(1)]);
    assert_eq!(node.json(&["join", &member.invite(&[])])["level"], true);
    assert!(!node.has(&real(1)));
    node.stop();
    assert_eq!(member.json(&["import", "--prefer", &member.file("real", real(1))])["preferred"], 1);
    node.serve(&[]);
    eventually("it asks again", || {
        node.json(&["sync"]);
        node.has(&real(1))
    });
    node.connect().assert_has(&[real(1)]);
}

#[test]
fn cancels_that_find_no_target_leave_nothing_in_the_journal() {
    let node = Node::serving(&[]);
    let keys: String = (0..16).map(|n| format!(" sha256:key{n}")).collect();
    node.feed(&Vec::from_iter((1..20).map(|n| cancel(n).replace(" sha256:c2VzYW1l", &keys))));
    let journal = fs::read_to_string(node.data.join("archive/journal-a/000000000001.log")).unwrap();
    assert!(node.count() == 19 && !journal.contains("sha256:"), "{journal}");
}

#[test]
fn a_long_header_is_stored_like_any_other() {
    let names = ["Cancel-Lock", "Cancel-Key", "From", "Subject", "References", "Injection-Info", "Supersedes", "Xref"];
    let long = |first: u32| {
        let with_header = |(n, name)| format!("{name}: sha256:{}\n{}", "A".repeat(70_000), real(n));
        Vec::from_iter((first..).zip(names).map(with_header))
    };
    let node = Node::serving(&long(1));
    node.feed(&long(11));
    node.json(&["reindex"]);
    assert_eq!(node.json(&["search", "real"])["total"], 16);
    node.fails(&["author", "ban", "--site", &"a".repeat(70_000)], "over 64000 bytes");
}

#[test]
fn a_flood_of_cross_posts_uses_only_its_share_of_names_and_can_be_pruned() {
    let node = Node::serving(&[real(9000)]);
    let mut feeder = node.feeder();
    let mut takes = |text: &str| {
        feeder.send(&takethis(text));
        feeder.line().starts_with("239")
    };
    assert_eq!((1..=25).filter(|&n| takes(&cross_post(n))).count(), 20);
    assert!(takes(&article(100, "new.group", "x\n")) && takes(&article(101, "new.one,new.two", "x\n")));
    assert_eq!(node.status("groups"), 10_004);

    let preview = node.json(&["group", "prune"]);
    assert_eq!((&preview["articles"], &preview["groups"], node.count()), (&20.into(), &10_000.into(), 23));
    assert_eq!(node.json(&["group", "prune", "--apply"])["groups"], 10_000);
    assert_eq!((node.status("groups"), node.count()), (4.into(), 3));
    assert_eq!(said(&node, &["group", "prune", "--apply"], ""), "There is nothing to prune.\n");
    assert!(!takes(&cross_post(1)) && takes(&cross_post(21)));
}

#[test]
fn an_import_stores_what_follows_a_flood_and_says_what_it_could_not() {
    let node = Node::new();
    let articles = Vec::from_iter((1..=22).map(cross_post).chain([article(100, "new.group", "x\n")]));
    node.fails(&["import", &node.file("flood", batch(&articles))], "2 articles could not be stored");
    assert_eq!(node.count(), 21);
}

#[test]
fn a_lack_of_open_files_deletes_no_index() {
    let node = Node::new();
    node.import(&workload(1, 300));
    let tables: Vec<_> = fs::read_dir(node.data.join("index")).unwrap().map(|entry| entry.unwrap().path()).collect();
    for table in &tables {
        fs::write(table.join("sentinel"), "").unwrap();
    }
    let mut failures = 0;
    for limit in 10..40 {
        let mut status = Command::new("sh");
        status.args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"]).arg(program());
        let output = status.arg("--data").arg(&node.data).arg("status").output().unwrap();
        failures += usize::from(!output.status.success());
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(tables.iter().all(|table| table.join("sentinel").exists()), "at {limit}: {said}");
        assert!(!said.contains("delete"), "at {limit}: {said}");
    }
    assert!(tables.len() >= 2 && failures > 0);
    assert_eq!(node.count(), 300);
}

#[test]
fn an_import_does_not_call_what_was_taken_down_held() {
    let node = Node::new();
    node.import(&[real(1), real(2)]);
    node.json(&["takedown", "<1@made-up.example>"]);
    assert_eq!(
        said(&node, &["import", "-"], &batch(&[real(1), real(2)])),
        "Read 2 articles: 0 stored, 1 already held, 1 refused as taken down, cancelled or expired.\n"
    );
}

#[test]
fn a_verdict_is_cleared_by_the_name_that_it_is_listed_under() {
    let node = Node::new();
    node.import(&[real(1).replace("Ansa <ansa@made-up.example>", "ansa@host.uucp")]);
    node.json(&["author", "ban", "<1@made-up.example>"]);
    assert!(said(&node, &["author", "verdicts"], "").contains("author <ansa@host.uucp>"));
    assert!(said(&node, &["author", "clear", "Ciro <ciro@made-up.example>"], "").starts_with("Nothing changed"));
    assert_eq!(node.json(&["author", "clear", "<ansa@host.uucp>"])["pur"], 1);
    assert_eq!(node.json(&["author", "clear", "<ansa@host.uucp>"])["changed"], false);
}

#[test]
fn review_lists_an_author_whose_latest_article_is_in_raw_alone() {
    let node = Node::new();
    let mut articles = Vec::from_iter((1..4).map(|n| article(n, "a.b", &format!("Words {n}.\n"))));
    articles.push(format!("Auto-Submitted: auto-generated\n{}", real(4)));
    articles.push(real(5).replace("Ansa <ansa", "Ciro <ciro"));
    node.import(&articles);
    let queue = node.json(&["author", "review", "--limit", "1"]);
    assert_eq!((&queue[0]["latest"], &queue[0]["articles"]), (&"<3@made-up.example>".into(), &4.into()));
}

#[test]
fn a_command_that_makes_a_new_node_says_so() {
    for command in [&["status"][..], &["search", "word"], &["why", "<1@made-up.example>"]] {
        let node = Node::new();
        assert!(said(&node, command, "").contains("new"), "{command:?}");
        assert!(!said(&node, command, "").contains("new"), "{command:?}");
    }
}
