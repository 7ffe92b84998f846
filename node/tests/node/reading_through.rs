//! Readers at a member that does not hold what they read.

use std::collections::BTreeSet;

use crate::{
    federation::member,
    harness::{Node, article, body_of, bytes_in, eventually, header, id_of},
    keeping::{GROUPS, archive, sharing},
};

/// Starts a member that holds nothing, and reads through with these further settings.
fn window(ticket: &str, settings: &str) -> Node {
    let mut node = Node::new();
    node.configure(&format!("[read_through]\nenabled = true\n{settings}"));
    node.json(&["join", ticket, "--groups", "no.such.group"]);
    node.serve_readers(&[]);
    node
}

fn in_group<'a>(all: &'a [String], group: &str) -> BTreeSet<&'a str> {
    all.iter().filter(|article| header(article, "Newsgroups").contains(group)).map(|article| id_of(article)).collect()
}

/// A group's numbers, each with its Message-ID.
fn numbers(node: &Node, group: &str) -> String {
    let mut reader = node.connect();
    reader.expect(&format!("GROUP {group}"), "211");
    reader.list("HDR Message-ID 1-", "225")
}

#[test]
fn every_member_reads_lists_and_finds_the_whole_archive() {
    let all = archive(240);
    let mut nodes = sharing(&all, 3, "1", "2s");
    for node in &mut nodes {
        node.serve_readers(&[]);
    }
    for node in &nodes {
        eventually("all are in reach", || node.json(&["coverage"])["reached"] == 2);
    }
    for node in &nodes {
        let found = node.json(&["search", "--federation", "lantern"]);
        assert!(found["total"] == all.len() && found["unsearched"].as_array().unwrap().is_empty(), "{found}");
        assert_eq!(node.api("/summary")["total"], all.len());
        assert_eq!(node.api("/search?q=word17")["hits"][0]["message_id"], id_of(&all[17]));
        assert_eq!(node.api("/thread/7@made-up.example")["total"], all.len() / GROUPS as usize);
        assert_eq!(node.api("/group/kept.g2")["articles"], in_group(&all, "kept.g2").len());
        node.connect().assert_has(&all);
        node.connect().expect("STAT <absent@made-up.example>", "430");
        for group in (0..GROUPS).map(|number| format!("kept.g{number}")) {
            let listed = numbers(node, &group);
            assert_eq!(
                BTreeSet::from_iter(listed.lines().map(|line| line.split_once(' ').unwrap().1)),
                in_group(&all, &group)
            );
        }
    }
}

#[test]
fn numbers_outlast_a_restart_a_rebuild_a_full_cache_and_the_articles_themselves() {
    let all = archive(240);
    let holder = member("alder", &all, None);
    let mut node = window(&holder.invite(&[]), "cache = \"150 kB\"");
    let first = numbers(&node, "kept.g1");
    assert_eq!((first.lines().count(), node.count()), (in_group(&all, "kept.g1").len(), 0));

    node.add_user("ansa", &[]);
    let mut imap = node.imap("ansa");
    assert!(imap.ok("SELECT kept.g1").contains(&format!("* {} EXISTS", first.lines().count())));
    assert!(imap.ok("FETCH 2 BODY[TEXT]").contains(body_of(&all[1]).trim_end()));
    // The cache has room for three groups at a time.
    for group in ["kept.g3", "kept.g4", "kept.g5", "kept.g0"] {
        assert_eq!(numbers(&node, group).lines().count(), in_group(&all, group).len());
    }
    assert!(node.json(&["federation", "show"])["spent_cache_bytes"].as_u64() > Some(0));
    node.serve(&[]);
    node.json(&["reindex"]);
    assert_eq!(numbers(&node, "kept.g1"), first);
    node.json(&["scope", "--all"]);
    eventually("it holds everything", || node.count() == all.len());
    assert_eq!(numbers(&node, "kept.g1"), first);
}

#[test]
fn a_reader_who_goes_round_and_round_cannot_grow_the_node_past_its_cache() {
    let holder = member("alder", &archive(240), None);
    let mut node = window(&holder.invite(&[]), "cache = \"100 kB\"");
    let go_round = |node: &Node| {
        let mut reader = node.connect();
        for number in 0..GROUPS * 10 {
            reader.ask(&format!("GROUP kept.g{}", number % GROUPS));
        }
        ["archive/journal-a", "archive/packs"].map(|folder| bytes_in(&node.data.join(folder), |_| true))
    };
    let [journal, packs] = go_round(&node);
    assert!((1..50_000).contains(&journal) && go_round(&node) == [journal, packs], "{journal} {packs}");
    assert!(node.connect().ask("GROUP kept.g1").contains("cache is too small"));
    assert!(String::from_utf8_lossy(&node.run(&["doctor"], b"").stdout).contains("raise `cache`"));

    node.configure("[read_through]\nenabled = true\n");
    node.serve(&[]);
    node.connect().expect("GROUP kept.g1", "211 48 ");
}

#[test]
fn a_search_of_the_federation_offers_no_page_that_it_cannot_list() {
    let holder = member("alder", &archive(1100), None);
    let node = window(&holder.invite(&[]), "");
    holder.json(&["search", "lantern"]);
    let last = node.api("/search?q=lantern&page=50");
    assert!(last["total"] == 1100 && last["pages"] == 50, "{last}");
}

#[test]
fn what_is_out_of_reach_is_named_and_never_passed_off_as_absent() {
    let all = archive(60);
    let mut holder = member("alder", &all, None);
    let mut node = window(&holder.invite(&[]), "");
    let mut reader = node.connect();
    reader.expect("GROUP kept.g1", "211");

    holder.kill();
    for command in ["BODY 3", "ARTICLE <2@made-up.example>", "GROUP kept.g3"] {
        reader.expect(command, "403 out of reach");
    }
    assert!(reader.ask("GROUP kept.g1").contains("out of reach"));
    assert_eq!(node.request("/id/2@made-up.example", &[], None).status, 503);
    assert!(node.page("/search?q=lantern").contains("Out of reach just now: 1999"));
    assert!(!node.json(&["search", "--federation", "lantern"])["unsearched"].as_array().unwrap().is_empty());

    node.serve(&[]);
    node.connect().expect("STAT <2@made-up.example>", "403");
    holder.serve(&[]);
    eventually("it is read again", || node.has(&all[2]));
}

#[test]
fn grants_editions_takedowns_and_the_operator_s_groups_hold() {
    let banned = article(4, "a.b", "Lantern four.\n").replace("Ansa <ansa", "Ciro <ciro");
    let all = [
        article(1, "a.b", "Lantern one.\n"),
        article(2, "a.private", "Lantern two.\n"),
        article(3, "c.d", "Lantern three.\n"),
        banned,
        article(5, "a.b", "Lantern five.\n"),
        article(6, "a.b", "Lantern six.\n"),
    ];
    let holder = member("alder", &all, None);
    holder.json(&["author", "ban", id_of(&all[3])]);
    let node = window(&holder.invite(&["--edition", "pur", "--groups", "*,!a.private"]), "groups = \"a.*\"");
    assert_eq!(all.each_ref().map(|article| node.has(article)), [true, false, false, false, true, true]);
    assert_eq!(node.connect().list("LIST ACTIVE", "215").lines().count(), 1);
    assert_eq!(node.api("/search?q=lantern")["total"], 3);

    holder.json(&["takedown", id_of(&all[4])]);
    node.json(&["takedown", id_of(&all[5])]);
    eventually("both takedowns hold", || numbers(&node, "a.b").lines().count() == 1);
    for article in &all[4..] {
        node.connect().expect(&format!("BODY {}", id_of(article)), "430");
    }
    assert_eq!(node.api("/search?q=lantern")["hits"].as_array().unwrap().len(), 1);
}

#[test]
fn outlines_follow_a_ban_its_end_and_a_change_of_groups() {
    let by_ciro = article(2, "a.b", "Lantern two.\n").replace("Ansa <ansa", "Ciro <ciro");
    let all = [article(1, "a.b", "Lantern one.\n"), by_ciro, article(3, "c.d", "Lantern three.\n")];
    let holder = member("alder", &all, None);
    let mut node = window(&holder.invite(&[]), "");
    node.serve_readers(&["--reader-edition", "pur"]);
    let listed = |group| numbers(&node, group).lines().count();
    assert_eq!([listed("a.b"), listed("c.d")], [2, 1]);

    let ciro = header(&all[1], "From");
    node.json(&["author", "ban", ciro]);
    eventually("the ban holds", || listed("a.b") == 1);
    node.connect().expect(&format!("BODY {}", id_of(&all[1])), "430");
    node.json(&["author", "clear", ciro]);
    eventually("the ban has ended", || listed("a.b") == 2);

    node.configure("[read_through]\nenabled = true\ngroups = \"a.*\"\n");
    node.json(&["reload"]);
    eventually("the other group has gone", || !node.has(&all[2]));
    assert_eq!(listed("a.b"), 2);
}

#[test]
fn an_article_that_is_asked_for_by_its_id_takes_no_room() {
    let all = archive(12);
    let holder = member("alder", &all, None);
    let node = window(&holder.invite(&[]), "");
    let pack_bytes = || bytes_in(&node.data.join("archive/packs"), |_| true);
    let before = pack_bytes();
    let id = id_of(&all[3]);
    let mut reader = node.connect();
    assert_eq!(reader.ask(&format!("STAT {id}")).trim_end(), format!("223 0 {id}"));
    reader.assert_has(&all);
    assert_eq!(pack_bytes(), before);
}

#[test]
fn a_member_that_has_not_pledged_does_not_read_through_unless_told_to() {
    let all = archive(12);
    let holder = member("alder", &all, None);
    let node = member("birch", &[], None);
    node.json(&["join", &holder.invite(&[]), "--groups", "no.such.group"]);
    assert!(!node.has(&all[0]));
    node.connect().expect("GROUP kept.g1", "411");
    assert_eq!(
        [&["lantern"][..], &["--federation", "lantern"]]
            .map(|args| node.json(&[&["search"], args].concat())["total"].clone()),
        [0, 12]
    );
}
