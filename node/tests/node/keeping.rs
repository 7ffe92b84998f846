//! Members that pledge: how copies are made, shed and audited, and how losses are reported.

use std::{ops::Range, path::Path};

use serde_json::Value;

use crate::{
    federation::member,
    harness::{Node, article, eventually},
};

pub(crate) const GROUPS: u32 = 6;
const MINUTES_IN_TWO_YEARS: u32 = 2 * 366 * 1440;

/// Articles in a few groups and years. Every fifth is cross-posted, and each answers the one [`GROUPS`] before it.
pub(crate) fn archive(count: u32) -> Vec<String> {
    let write = |n: u32| {
        let second = if n.is_multiple_of(5) { format!(",kept.g{}", (n + 1) % GROUPS) } else { String::new() };
        let text = article(n, &format!("kept.g{}{second}", n % GROUPS), &format!("Lantern word{n} of {}.\n", n * 7919));
        let date = compeer_protocol::Time(915_148_800 + 60 * i64::from(MINUTES_IN_TWO_YEARS / count * n)).to_header();
        let parent = n
            .checked_sub(GROUPS)
            .map(|parent| format!("References: <{}@made-up.example> <{parent}@made-up.example>\n", n % GROUPS));
        text.replace(crate::harness::header(&text, "Date"), &date).replacen(
            "Subject:",
            &(parent.unwrap_or_default() + "Subject:"),
            1,
        )
    };
    (0..count).map(write).collect()
}

/// Starts a node that joins with a pledge.
pub(crate) fn keeper(name: &str, inviter: &Node, flags: &[&str]) -> Node {
    let mut node = Node::new();
    node.json(&["init", "--name", &format!("{name}.example")]);
    node.json(&[&["join", &inviter.invite(&[]), "--space", "20 MB"], flags].concat());
    node.serve(&[]);
    node
}

/// Starts a founder with these articles and further members, and waits until each holds just its share.
pub(crate) fn sharing(articles: &[String], members: usize, copies: &str, grace: &str) -> Vec<Node> {
    let founder = member("m0", articles, None);
    founder.json(&["federation", "set", "--copies", copies, "--grace", grace]);
    founder.json(&["keep", "--space", "20 MB"]);
    let mut nodes = vec![founder];
    for number in 1..members {
        nodes.push(keeper(&format!("m{number}"), &nodes[0], &[]));
    }
    wait_for_copies(&nodes, articles.len(), copies.parse().unwrap());
    nodes
}

/// Waits until every cell has exactly that many holders, and every node knows so.
fn wait_for_copies(nodes: &[Node], articles: usize, copies: usize) {
    for node in nodes {
        eventually("each shard has its copies, and no more", || {
            let coverage = node.json(&["coverage"]);
            let holders = |cell: &Value| cell["members"].as_object().unwrap().len() + usize::from(cell["held"] != 0);
            let has_copies = coverage["cells"].as_array().unwrap().iter().all(|cell| holders(cell) == copies);
            has_copies && coverage["at_risk"] == 0 && coverage["lost"] == 0 && coverage["articles"] == articles
        });
    }
}

fn doctor_on_copies(node: &Node) -> Value {
    let findings: Value = serde_json::from_slice(&node.run(&["--json", "doctor"], b"").stdout).unwrap();
    findings.as_array().unwrap().iter().find(|finding| finding["check"] == "copies").unwrap()["level"].clone()
}

fn directory_bytes(path: &Path) -> u64 {
    let size_of = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => directory_bytes(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    std::fs::read_dir(path).into_iter().flatten().flatten().map(size_of).sum()
}

#[test]
fn four_members_keep_two_copies_though_the_founder_and_another_die() {
    let mut all = archive(300);
    let mut nodes = sharing(&all, 4, "2", "2s");
    assert!(nodes[0].count() < all.len());

    all.push(article(9000, "kept.new", "News.\n"));
    nodes[3].feed(&all[300..]);
    wait_for_copies(&nodes, all.len(), 2);
    for _ in 0..2 {
        nodes.remove(0);
        wait_for_copies(&nodes, all.len(), 2);
    }
    assert_eq!([nodes[0].count(), nodes[1].count()], [all.len(); 2]);
    assert_eq!(doctor_on_copies(&nodes[0]), "ok");
    nodes[0].json(&["coverage", "--check"]);
}

#[test]
fn a_dead_member_s_only_copies_count_as_lost_until_it_is_back() {
    let alder = member("alder", &[article(1, "a.b", "One.\n")], None);
    let mut birch = member("birch", &[article(2, "c.d", "Two.\n"), article(3, "c.d", "Three.\n")], None);
    alder.json(&["scope", "--groups", "a.*"]);
    birch.json(&["join", &alder.invite(&[]), "--groups", "c.*"]);
    let figures = |report: Value| [report["at_risk"].clone(), report["lost"].clone()];
    assert_eq!(figures(alder.json(&["coverage"])), [3, 0]);

    birch.kill();
    assert_eq!(figures(alder.json_of_failure(&["coverage", "--check"])), [1, 2]);
    assert_eq!(figures(alder.status("keeping")), [1, 2]);
    assert_eq!(doctor_on_copies(&alder), "warning");
    birch.serve(&[]);
    eventually("the loss is undone", || alder.json(&["coverage"])["lost"] == 0);
    birch.kill();
    alder.fails(&["coverage", "--accept-losses", "--groups", "c.*"], "cannot be used with");
    assert_eq!(figures(alder.json(&["coverage", "--accept-losses"])), [1, 0]);
}

#[test]
fn a_lone_node_and_a_member_that_wants_only_its_share_are_described_as_such() {
    let founder = member("alder", &[], None);
    let printed = |args| String::from_utf8(founder.run(args, b"").stdout).unwrap();
    assert!(printed(&["federation", "show"]).contains("This node is alone"));

    let _birch = keeper("birch", &founder, &[]);
    eventually("the founder knows what the member wants", || {
        printed(&["member", "list"]).contains("wants no groups apart from its share")
    });
    assert!(!printed(&["federation", "show"]).contains("This node is alone"));
}

#[test]
fn a_pledged_member_needs_a_flag_to_lose_last_copies() {
    let all = archive(60);
    let nodes = sharing(&all, 2, "1", "1s");
    let holder = nodes.iter().max_by_key(|node| node.count()).unwrap();
    let held = holder.count();
    holder.fails(&["leave"], "last copies");
    holder.configure("[[retention]]\nmax_age = \"1y\"\n");
    assert!(holder.json(&["retention", "preview"])["last_copies"].as_u64() > Some(0));
    holder.fails(&["retention", "apply"], "last copies");
    assert_eq!(holder.count(), held);

    assert!(holder.json(&["leave", "--lose-last-copies"])["last_copies"].as_u64() > Some(0));
    assert_eq!((holder.count(), holder.json(&["keep"])["pledge"].clone()), (held, Value::Null));
}

#[test]
fn a_member_whose_packs_have_rotted_fails_an_audit() {
    let all = archive(120);
    let mut nodes = sharing(&all, 2, "2", "1h");
    let audit = nodes[0].json(&["audit"]);
    assert!(audit["passed"] == 1 && audit["failed"] == 0, "{audit}");

    nodes[1].json(&["import", "-"]);
    nodes[1].stop();
    for pack in std::fs::read_dir(nodes[1].data.join("archive/packs")).unwrap().flatten() {
        let mut bytes = std::fs::read(pack.path()).unwrap();
        if pack.path().extension().is_some_and(|extension| extension == "gz") && bytes.len() > 1000 {
            bytes[200..].fill(0);
            std::fs::write(pack.path(), bytes).unwrap();
        }
    }
    // While the only other member is away, it cannot mend itself.
    nodes[0].stop();
    nodes[1].serve(&[]);
    let audit = nodes[0].json_of_failure(&["audit", "m1"]);
    assert!(audit["members"][0]["failure"].as_str().unwrap().contains("than it claims"), "{audit}");
    nodes[0].serve(&[]);
    eventually("it passes again", || nodes[0].run(&["audit"], b"").status.success() && nodes[1].count() == all.len());
}

#[test]
fn a_member_says_that_its_share_has_no_room_until_it_has() {
    let one_in_each_group =
        |numbers: Range<u32>| Vec::from_iter(numbers.map(|n| article(n, &format!("g.n{n}"), "x\n")));
    let alder = member("alder", &one_in_each_group(0..40), None);
    let mut birch = Node::new();
    birch.import(&one_in_each_group(40..80));
    let ballast = birch.data.join("ballast");
    std::fs::write(&ballast, vec![0; 17_000_000]).unwrap();
    birch.json(&["join", &alder.invite(&[]), "--space", "20 MB"]);
    birch.serve(&[]);
    eventually("it says that it has no room", || {
        String::from_utf8_lossy(&birch.run(&["keep"], b"").stdout).contains("no room for about")
    });

    std::fs::remove_file(ballast).unwrap();
    birch.json(&["keep", "--space", "21 MB"]);
    eventually("it has its share", || birch.count() == 80);
    assert_eq!(birch.json(&["keep"])["out_of_room"], false);
}

#[test]
fn with_too_little_room_a_member_stays_within_its_pledge_and_says_what_is_needed() {
    let noise = |n: u32| {
        (0..60).map(|line| format!("{}\n", blake3::hash(format!("{n} {line}").as_bytes()))).collect::<String>()
    };
    let all: Vec<_> = (0..2400).map(|n| article(n, &format!("kept.g{}", n % 24), &noise(n))).collect();
    let founder = member("alder", &all, None);
    founder.json(&["federation", "set", "--copies", "2"]);
    let mut small = Node::new();
    small.json(&["join", &founder.invite(&[]), "--space", "6 MB"]);
    small.serve_readers(&[]);

    assert!((1..all.len()).contains(&small.count()));
    let keeping = small.json(&["federation", "show"]);
    assert!(keeping["room_needed"].as_u64() > Some(1_000_000) && keeping["lost"] == 0, "{keeping}");
    assert!(small.page("/metrics").contains(&format!("compeer_at_risk_articles {}", all.len() - small.count())));
    let mut reader = small.connect();
    for group in 0..24 {
        reader.expect(&format!("GROUP kept.g{group}"), "211 100 ");
        assert!(directory_bytes(&small.data) <= 6_000_000);
    }
    reader.assert_has(all.iter().step_by(50));
    assert!(directory_bytes(&small.data) <= 6_000_000);
}

#[test]
fn members_of_one_zone_do_not_both_get_a_shard() {
    let all = archive(60);
    let founder = member("alder", &all, None);
    founder.json(&["federation", "set", "--copies", "2", "--grace", "2s"]);
    founder.json(&["keep", "--space", "20 MB", "--zone", "attic"]);
    let nodes =
        [keeper("birch", &founder, &["--zone", "attic"]), keeper("cedar", &founder, &["--zone", "cellar"]), founder];
    wait_for_copies(&nodes, all.len(), 2);
    assert_eq!(nodes[1].count(), all.len());
}

#[test]
fn mistakes_with_pledges_and_rules_are_refused_with_their_cause() {
    let alder = member("alder", &[], None);
    let birch = member("birch", &[], Some(&alder));
    birch.fails(&["keep", "--zone", "attic"], "give --space");
    birch.fails(&["keep", "--space", "200"], "with its unit");
    birch.fails(&["keep", "--stop"], "pledged nothing");
    birch.fails(&["scope", "--share-only"], "no share");
    birch.fails(&["federation", "set", "--copies", "2"], "only the stewards");
    alder.fails(&["federation", "set", "--grace", "2y"], "--grace must be");
    alder.fails(&["audit", "nobody"], "there is no member");
    Node::new().fails(&["join", &alder.invite(&["--anyone"]), "--space", "1 GB"], "for guests");

    alder.json(&["federation", "set", "--grace", "10s"]);
    eventually("the rules are known", || birch.json(&["federation", "show"])["grace_s"] == 10);
    assert_eq!(birch.json(&["federation", "show"])["copies"], 3);
}
