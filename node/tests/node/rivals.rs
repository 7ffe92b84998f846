//! Copies of one article that differ: which is served, and how that spreads among members.

use serde_json::{Value, json};

use crate::{
    federation::member,
    harness::{Node, article, batch, body_of, eventually, id_of},
    keeping::{archive, sharing},
};

fn real(n: u32) -> String {
    article(n, "demo.rec.bread", &format!("Lantern {n}: write to ansa@made-up.example.\n"))
}

fn masked(n: u32) -> String {
    real(n).replace("ansa@", "an...@")
}

fn padded(n: u32) -> String {
    real(n) + "Cheap watches!\n"
}

fn served_copy(node: &Node, article: &str) -> Value {
    let copies = node.json(&["variant", "list", id_of(article)]);
    copies.as_array().unwrap().iter().find(|copy| copy["served"] == true).unwrap().clone()
}

fn serves(node: &Node, article: &str) -> bool {
    let mut reader = node.connect();
    node.has(article) && reader.list(&format!("BODY {}", id_of(article)), "222").lines().eq(body_of(article).lines())
}

#[test]
fn an_unmasked_copy_wins_in_any_order_and_a_longer_one_never() {
    let first = [masked(1), real(2), real(3), masked(4)];
    let second = [real(1), masked(2), padded(3), padded(4)];
    let in_one_import = Node::serving(&[first.clone(), second.clone()].concat());
    let in_two = Node::serving(&first);
    assert_eq!(in_two.import(&second)["preferred"], 1);
    for node in [&in_one_import, &in_two] {
        for _ in 0..2 {
            node.connect().assert_has(&[real(1), real(2), real(3), masked(4)]);
            assert_eq!([1, 3].map(|n| served_copy(node, &real(n))["reason"].clone()), ["unmasked", "first"]);
            assert!(node.overview().starts_with("1\tNumber 1\tAnsa <ansa@"));
            node.json(&["reindex"]);
        }
    }
}

#[test]
fn the_operator_s_choice_outlasts_the_rule_a_restart_and_a_rebuild() {
    let mut node = Node::serving(&[masked(1), real(1), masked(2), padded(2)]);
    node.configure("[mesh]\nshare_verdicts = false\n");
    node.serve(&[]);
    node.json(&["variant", "prefer", id_of(&real(1)), "1"]);
    node.json(&["variant", "prefer", id_of(&real(2)), "1"]);
    node.json(&["reindex"]);
    node.serve(&[]);
    node.import(&[padded(1), real(2)]);
    node.connect().assert_has(&[masked(1), masked(2)]);
    assert_eq!(served_copy(&node, &real(2))["reason"], "operator");
}

#[test]
fn an_import_says_how_many_copies_are_past_the_limit() {
    let copies = Vec::from_iter((0..20).map(|n| format!("{}Copy {n}.\n", real(1))));
    let counts = Node::new().import(&[&copies[..], &copies[..1]].concat());
    assert_eq!([&counts["variants"], &counts["duplicates"], &counts["past_variant_limit"]], [16, 4, 3]);
}

#[test]
fn a_source_is_preferred_also_for_a_copy_that_it_gave_second() {
    let node = Node::serving(&[real(1), padded(1)]);
    node.json(&["import", "--name", "tape", &node.file("tape", batch(&[padded(1)]))]);
    assert_eq!(node.json(&["variant", "prefer", "--source", "import:tape"])["changed"], 1);
    assert!(serves(&node, &padded(1)));
}

#[test]
fn a_pull_fetches_the_original_of_a_masked_article() {
    let server = Node::serving(&[real(1), masked(2), real(3)]);
    let node = Node::serving(&[masked(1), masked(2), real(3)]);
    let url = format!("nntp://{}", server.address("nntp"));
    assert_eq!(node.json(&["pull", &url, "--groups", "*"])["fetched"], 1);
    node.connect().assert_has(&[real(1), masked(2), real(3)]);
}

#[test]
fn members_find_differing_texts_at_a_cost_that_goes_by_their_number() {
    let cost_of = |total: u32| {
        let text = |n, is_masked| if is_masked { masked(n) } else { real(n) };
        let alder = member("alder", &Vec::from_iter((0..total).map(|n| text(n, n == 7))), None);
        let birch = Node::new();
        birch.import(&Vec::from_iter((0..total).map(|n| text(n, n == 90))));
        let joined = birch.json(&["join", &alder.invite(&[])]);
        assert!(joined["fetched"] == 0 && joined["variants"] == 2, "{joined}");
        alder.connect().assert_has(&[real(7), real(90)]);
        assert_eq!(served_copy(&birch, &real(90))["served_by"], json!(["alder.example"]));

        let level = birch.json(&["sync"]);
        assert!(level["variants"] == 0 && level["reconcile_bytes"].as_u64() < Some(100), "{level}");
        joined["reconcile_bytes"].as_u64().unwrap()
    };
    let (small, large) = (cost_of(100), cost_of(10_000));
    assert!(large < small + 2000, "{small} {large}");
}

#[test]
fn a_trusted_member_s_preference_undoes_a_poisoned_id_everywhere() {
    let genuine = article(1, "demo.rec.bread,a.b", "Lantern.\n");
    let forged = article(1, "demo.rec.bread,spam.here", "Cheap watches!\n").replace("Ansa <ansa", "Eve <eve");
    let alder = member("alder", &[forged.clone(), real(2)], None);
    let mut birch = member("birch", &[], Some(&alder));
    let cedar = member("cedar", &[], Some(&alder));
    birch.serve_readers(&[]);
    birch.add_user("ansa", &[]);
    let mut imap = birch.imap("ansa");
    imap.ok("SELECT demo.rec.bread");
    assert!(imap.ok("UID FETCH 1 BODY[TEXT]").contains("watches"));

    cedar.import(std::slice::from_ref(&genuine));
    eventually("the variant spreads", || birch.status("variants") == 1 && alder.status("variants") == 1);
    assert!(birch.page("/id/1@made-up.example").contains("because it came first"));
    cedar.json(&["variant", "prefer", id_of(&genuine)]);
    eventually("it knows of that member", || birch.run(&["member", "trust", "cedar"], b"").status.success());
    eventually("the preference binds", || serves(&birch, &genuine));
    assert!(serves(&alder, &forged));
    assert!(birch.overview().starts_with("1\tNumber 1\tAnsa <ansa@"));
    birch.connect().expect("GROUP a.b", "211 1 ");
    birch.connect().expect("GROUP spam.here", "211 0 ");
    assert_eq!(["watches", "from:eve"].map(|query| birch.json(&["search", query])["total"].clone()), [0, 0]);
    assert!(birch.json(&["why", id_of(&genuine)])["author"].as_str().unwrap().contains("ansa@"));
    assert!(imap.ok("UID FETCH 1 BODY[TEXT]").contains("Lantern"));
    let page = birch.page("/id/1@made-up.example");
    assert!(page.contains("a member that this node trusts") && !page.contains("cedar"), "{page}");

    birch.json(&["reindex"]);
    birch.connect().expect("GROUP a.b", "211 1 ");
    birch.json(&["member", "distrust", "cedar"]);
    assert!(serves(&birch, &forged));
}

#[test]
fn a_source_is_preferred_in_bulk_and_a_member_whose_texts_lose_is_pointed_out() {
    let eve = member("eve", &Vec::from_iter((0..12).map(padded)), None);
    let alder = member("alder", &[], Some(&eve));
    let tape = alder.file("tape", batch(&Vec::from_iter((0..12).map(real))));
    assert_eq!(alder.json(&["import", &tape])["variants"], 12);
    alder.fails(&["variant", "prefer", "--source", "import:other"], "no copy that has rivals");
    assert_eq!(alder.json(&["variant", "prefer", "--source", "import:tape"])["changed"], 12);
    alder.connect().assert_has(&Vec::from_iter((0..12).map(real)));
    let worst = &alder.json(&["variant", "sources"])[0];
    assert!(worst["often_loses"] == true && worst["member"].as_str().unwrap().starts_with("eve"), "{worst}");
    assert!(String::from_utf8_lossy(&alder.run(&["doctor"], b"").stdout).contains("12 texts that lost"));
    assert_eq!(alder.json(&["variant", "prefer", "--source", "eve"])["changed"], 12);
}

#[test]
fn one_member_brings_few_copies_of_an_article_and_none_outside_the_grant() {
    let mut copies = vec![real(1), article(1, "secret.group", "Hidden.\n")];
    copies.extend((0..12).map(|n| format!("{}Offer {n}.\n", real(1))));
    let eve = member("eve", &copies, None);
    let alder = Node::new();
    alder.import(&[real(1)]);
    assert_eq!(alder.json(&["join", &eve.invite(&["--groups", "demo.*"])])["variants"], 2);
    for copy in ["2", "3"] {
        assert!(alder.json(&["variant", "show", id_of(&real(1)), copy])["text"].as_str().unwrap().contains("Offer"));
    }
    let level = alder.json(&["sync"]);
    assert!(level["variants"] == 0 && level["reconcile_bytes"].as_u64() < Some(100), "{level}");

    let limited = Node::new();
    let holder = member("birch", &copies[..2], None);
    assert_eq!(limited.json(&["join", &holder.invite(&["--groups", "demo.*"])])["variants"], 0);
}

#[test]
fn the_keepers_of_a_shard_all_come_to_serve_the_unmasked_copy() {
    let originals = archive(24);
    let masked: Vec<_> = originals.iter().map(|text| text.replace("ansa@", "an...@")).collect();
    let nodes = sharing(&masked, 3, "2", "2s");
    nodes[2].import(&originals);
    for node in &nodes {
        eventually("it holds no masked copy", || {
            let output = node.run(&["export", "--format", "rnews", "--edition", "raw", "-"], b"");
            output.status.success() && !String::from_utf8_lossy(&output.stdout).contains("...@")
        });
    }
}
