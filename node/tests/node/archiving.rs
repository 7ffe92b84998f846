//! Damage and repair, backups, variants and retention.

use std::fs;

use crate::harness::{Node, article, batch, bytes_in, eventually, id_of, workload};

fn flip_a_byte(node: &Node) {
    let path = node.data.join("archive/packs/000000000001-1.gz");
    let mut bytes = fs::read(&path).unwrap();
    bytes[5000] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

/// Makes two members with the same articles. The second is stopped and damaged, and its earlier overview is returned too.
fn pair(articles: &[String], settings: &str) -> (Node, Node, String) {
    let sound = Node::serving(articles);
    let mut node = Node::new();
    node.configure(settings);
    node.json(&["join", &sound.invite(&[])]);
    node.serve(&[]);
    let overview = node.overview();
    node.stop();
    flip_a_byte(&node);
    (sound, node, overview)
}

#[test]
fn damage_is_named_withheld_and_repaired_from_a_member() {
    let articles = workload(1, 1000);
    let (mut sound, mut node, overview) = pair(&articles, "");
    sound.stop();
    let found = node.json_of_failure(&["verify"]);
    let named: Vec<_> =
        found["articles"].as_array().unwrap().iter().map(|one| one["message_id"].as_str().unwrap()).collect();
    assert!(
        (1..40).contains(&named.len()) && found["damaged"] == named.len() && found["checked"] == 1000 - named.len()
    );
    assert_eq!(node.count(), 1000 - named.len());
    node.fails(&["why", named[0]], "is damaged");

    sound.serve(&[]);
    // A repair restores what the node held, even if its scope no longer includes that.
    node.json(&["scope", "--groups", "nothing"]);
    assert_eq!(node.json(&["repair"])["repaired"], named.len());
    assert!(node.json(&["verify"])["checked"] == 1000 && node.status("root") == sound.status("root"));
    for lost in ["index", "ledger"] {
        fs::remove_dir_all(node.data.join(lost)).unwrap();
        node.serve(&[]);
        assert_eq!(node.overview(), overview);
        node.connect().assert_has(&articles);
        node.stop();
    }
}

#[test]
fn a_serving_node_repairs_what_a_reader_or_the_scrub_finds() {
    let articles = workload(1, 1000);
    for (settings, is_read) in [("[scrub]\nenabled = false", true), ("[scrub]\nevery = '1s'", false)] {
        let (_sound, mut node, overview) = pair(&articles, settings);
        node.serve(&[]);
        if is_read {
            let mut client = node.connect();
            let is_refused = |article: &String| {
                let response = client.ask(&format!("BODY {}", id_of(article)));
                while response.starts_with("222") && client.line().trim_end() != "." {}
                response.starts_with("403")
            };
            assert!(articles.iter().any(is_refused));
        }
        eventually("the pack is written anew", || node.data.join("archive/packs/000000000001-2.gz").exists());
        eventually("it is repaired", || {
            node.json(&["status"])["damaged"] == 0 && node.run(&["verify"], b"").status.success()
        });
        assert_eq!(node.overview(), overview);
        node.connect().assert_has(&articles);
    }
}

#[test]
fn a_member_whose_copy_differs_repairs_nothing() {
    let articles = workload(1, 1000);
    let other = Node::serving(&Vec::from_iter(articles.iter().map(|article| format!("{article}Added.\n"))));
    let node = Node::new();
    node.import(&articles);
    flip_a_byte(&node);
    node.json(&["join", &other.invite(&[])]);
    let left = node.json_of_failure(&["repair"]);
    assert!(left["repaired"] == 0 && left["damaged"].as_u64() > Some(1), "{left}");
    assert!(node.status("variants") == articles.len() && node.json(&["sync"])["level"] == true);
    node.json(&["variant", "prefer", left["articles"][0]["message_id"].as_str().unwrap()]);
    assert_eq!(node.import(&articles)["stored"], left["damaged"].as_u64().unwrap() - 1);
    assert_eq!(node.json(&["verify"])["damaged"], 0);
}

#[test]
fn a_backup_of_a_running_node_restores_it() {
    let articles = workload(1, 1100);
    let mut restored = Node::new();
    let mut node = Node::serving(&articles[..1000]);
    let backup = node.path("backup");
    node.add_user("ansa", &[]);
    let first = node.json(&["backup", &backup])["bytes"].as_u64().unwrap();
    node.feed(&articles[1000..1010]);
    node.json(&["takedown", id_of(&articles[3])]);
    assert!(node.json(&["backup", &backup])["bytes"].as_u64().unwrap() < first / 4);

    assert_eq!(restored.json(&["restore", &backup])["damaged"], 0);
    restored.serve(&[]);
    assert_eq!(
        ["node", "root", "editions"].map(|field| restored.status(field)),
        ["node", "root", "editions"].map(|field| node.status(field))
    );
    assert_eq!(restored.overview(), node.overview());
    restored.feed(&[article(1, "demo.rec.bread", "New.\n")]);
    let number: u32 = restored.overview().lines().last().unwrap().split('\t').next().unwrap().parse().unwrap();
    assert!(number > 1_000_000);
    restored.log_in("ansa");
    restored.fails(&["restore", &backup], "in use as a node");
    Node::new().fails(&["backup", &backup], "neither empty nor a backup of this node");

    node.stop();
    flip_a_byte(&node);
    node.json_of_failure(&["verify"]);
    node.fails(&["backup", &backup], "first run `compeer repair --from");
    assert_eq!(node.json(&["repair", "--from", &backup])["damaged"], 0);
    node.json(&["backup", "--check", &backup]);
}

#[test]
fn a_better_copy_is_compared_and_preferred() {
    let better = [1, 2].map(|n| article(n, "demo.rec.bread", &format!("Write to ansa@made-up.example about {n}.\n")));
    let garbled = better.clone().map(|article| article.replace("ansa@", "an?a@"));
    let node = Node::serving(&garbled);
    assert_eq!(node.import(&better)["variants"], 2);
    assert_eq!(node.json(&["variant", "list"]).as_array().unwrap().len(), 4);
    let difference = node.json(&["variant", "diff", "1@made-up.example"])["diff"].as_str().unwrap().to_owned();
    assert!(difference.contains("\n-Write to an?a@") && difference.contains("\n+Write to ansa@"), "{difference}");

    node.json(&["variant", "prefer", "1@made-up.example"]);
    node.connect().assert_has([&better[0], &garbled[1]]);
    assert!(node.json(&["why", "1@made-up.example"])["author"].as_str().unwrap().contains("ansa@"));
    assert_eq!(node.json_with(&["import", "--prefer", "-"], batch(&better).as_bytes())["preferred"], 1);
    node.json(&["reindex"]);
    node.connect().assert_has(&better);
    assert!(node.overview().starts_with("1\tNumber 1\tAnsa <ansa@") && node.status("variants") == 2);
    assert_eq!(node.json(&["variant", "show", "2@made-up.example", "1"])["text"], garbled[1]);
    node.fails(&["variant", "show", "2@made-up.example", "3"], "from 1 to 2");
}

#[test]
fn retention_is_previewed_gives_room_back_and_is_not_undone_by_sync() {
    let full = Node::serving(&workload(1, 4000));
    let node = Node::new();
    let packs = || bytes_in(&node.data.join("archive/packs"), |_| true);
    let all = 4000;
    node.json(&["join", &full.invite(&[])]);
    let before = packs();
    node.configure("[[retention]]\nmax_size = '1 MB'\n[[retention]]\ngroups = 'demo.rec.*'\nmax_age = '1y'");
    let preview = node.json(&["retention", "preview"]);
    assert!(node.count() == all && node.status("retention_pending") == true);
    assert_eq!(node.json(&["retention", "apply"])["articles"], preview["articles"]);
    assert_eq!(node.count() as u64, all as u64 - preview["articles"].as_u64().unwrap());
    assert!(packs() < before / 2 && (1..1_000_000).contains(&node.status("bytes").as_u64().unwrap()));
    node.json(&["reindex"]);
    assert_eq!(node.json(&["sync"])["fetched"], 0);

    node.configure("");
    assert_eq!(node.json(&["retention", "apply"])["widened"], true);
    assert_eq!(node.json(&["sync"])["fetched"], preview["articles"]);
    assert_eq!(node.status("root"), full.status("root"));
}

#[test]
fn spam_expires_by_itself_and_what_is_left_of_a_flood_stays_out_of_pur() {
    let spam = |n| {
        article(n, "a.b", "Bargains.\n").replace("Ansa <ansa", &format!("Seller <s{n}")).replace(" 1999 ", " 2199 ")
    };
    let mut node = Node::new();
    node.configure("[[retention]]\nnot_in = 'pur'\nmax_age = '4s'");
    node.json(&["retention", "apply"]);
    node.serve(&[]);
    node.feed(&Vec::from_iter((1..=12).map(spam).chain([article(20, "a.b", "A question.\n")])));
    eventually("the flood expires", || node.count() == 1);
    node.fails(&["why", "1@made-up.example"], "has expired");
    node.feed(&[spam(13)]);
    assert_eq!(node.status("editions")["pur"], 1);
}
