//! Files that are posted as articles, and fetched as files again.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

use crate::harness::{Node, article, eventually};

pub(crate) fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    noise
}

/// The names and contents of a folder's files, without the hidden ones, which are drafts.
pub(crate) fn files_in(folder: &str) -> BTreeMap<String, Vec<u8>> {
    let names = fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| !name.starts_with('.'))
        .map(|name| (name.clone(), fs::read(format!("{folder}/{name}")).unwrap()))
        .collect()
}

impl Node {
    pub(crate) fn post_file(&self, groups: &str, name: &str, bytes: &[u8], flags: &[&str]) -> Value {
        self.json(&[&["post", "--groups", groups, "--file", &self.file(name, bytes)], flags].concat())
    }
}

#[test]
fn files_are_selected_by_their_headers_and_come_back_whole() {
    let node = Node::new();
    for (name, group, tilt, bytes) in [
        ("low.bin", "N0R", "0.5", 2000),
        ("höhe 9.bin", "N1R", "9", 0),
        ("high", "N2R", "19.5", 1),
        ("odd", "N3R", "n/a", 3),
    ] {
        node.post_file(
            &format!("data.radar.{group},data.all"),
            name,
            &noise(bytes),
            &["--header", &format!("X-Tilt: {tilt}")],
        );
    }
    node.json_with(&["post", "--groups", "data.all"], b"No file.");
    let cases: [(&[&str], &[&str]); 7] = [
        (&[], &["high", "höhe 9.bin", "low.bin", "odd"]),
        (&["--where", "X-Tilt>10"], &["high"]),
        (&["--where", "x-tilt <= 9.0", "--where", "X-Tilt!=0.50"], &["höhe 9.bin"]),
        (&["--where", "X-Tilt=n/a"], &["odd"]),
        (&["--where", "Subject~*.bin", "--groups", "data.radar.N?R,!data.radar.N1R"], &["low.bin"]),
        (&["--where", "X-None!=1"], &[]),
        (&["--until", "2000-01-01"], &[]),
    ];
    for (index, (flags, expected)) in cases.into_iter().enumerate() {
        let folder = node.path(&format!("out{index}"));
        for already_there in [0, expected.len()] {
            let fetched = node.json(&[&["fetch", &folder], flags].concat());
            assert!(fetched["written"] == expected.len() && fetched["already_there"] == already_there, "{fetched}");
        }
        assert_eq!(files_in(&folder).keys().collect::<Vec<_>>(), expected);
        for (name, bytes) in &files_in(&folder) {
            assert_eq!(*bytes, fs::read(node.path(name)).unwrap());
        }
    }
    node.fails(&["fetch", "--where", "X-Tilt", "out"], "such as 'X-Name>10'");
}

#[test]
fn an_article_chooses_no_path_and_a_wrong_checksum_writes_nothing() {
    let node = Node::new();
    let part = |n, headers: &str| {
        article(n, "data.a", &format!("File {n}.\n"))
            .replace("Date:", &format!("Content-Type: application/octet-stream\n{headers}\nDate:"))
    };
    let named = |n, name| part(n, &format!("Content-Disposition: attachment; filename=\"{name}\""));
    node.import(&[
        named(1, "../../x.y"),
        named(2, "/tmp/x.y"),
        named(3, ".."),
        named(4, "link"),
        part(5, "Content-Digest: sha-256=:AAAA:"),
    ]);
    fs::create_dir(node.path("out")).unwrap();
    std::os::unix::fs::symlink(node.file("victim", "Mine."), node.path("out/link")).unwrap();
    let fetched = node.json_of_failure(&["fetch", &node.path("out")]);
    assert!(fetched["written"] == 4 && fetched["failed"][0].as_str().unwrap().contains("checksum"), "{fetched}");
    let files = files_in(&node.path("out"));
    assert_eq!(
        (files.len(), &files["link"][..], &files["x.y"][..], &files["unnamed"][..]),
        (5, &b"Mine."[..], &b"File 1.\r\n"[..], &b"File 3.\r\n"[..])
    );
}

#[test]
fn only_data_groups_take_large_articles_by_any_way() {
    let node = Node::serving(&[]);
    let member = Node::new();
    let restored = Node::new();
    node.fails(&["post", "--groups", "data.a,a.b", "--file", &node.file("small", "x")], "a.b is for text");
    node.fails(&["post", "--groups", "data.a", "--file", &node.file("huge", vec![0; (32 << 20) + 1])], "split it");
    node.post_file("data.a", "largest", &noise(32 << 20), &[]);
    let mut feeder = node.feeder();
    let body = format!("{}\n", "x ".repeat(400)).repeat(6000);
    for (n, groups, response) in [(1, "data.a,a.b", "437"), (2, "data.a", "235")] {
        assert!(
            feeder.submit(&format!("IHAVE <{n}@made-up.example>"), &article(n, groups, &body)).starts_with(response)
        );
    }
    assert_eq!(member.json(&["join", &node.invite(&[])])["fetched"], 2);
    member.json(&["export", "--format", "rnews", &member.path("all")]);
    assert_eq!(restored.json(&["import", &member.path("all")])["stored"], 2);
    restored.json(&["fetch", &restored.path("out")]);
    assert!(files_in(&restored.path("out"))["largest"] == noise(32 << 20));
}

#[test]
fn a_small_product_overtakes_a_large_one() {
    let mut node = Node::new();
    let member = Node::serving(&[]);
    // At this rate, sending the large product takes longer than any test may run.
    node.configure("[mesh]\nupload_rate = \"20 kB\"\n");
    node.serve(&[]);
    member.json(&["join", &node.invite(&[])]);
    node.post_file("data.a", "first", b"1", &[]);
    eventually("they are linked", || member.count() == 1 && member.status("peers")[0]["connected"] == true);
    node.post_file("data.a", "large", &noise(8 << 20), &[]);
    node.post_file("data.a", "small", &noise(2000), &[]);
    eventually("one comes", || member.count() > 1);
    member.json(&["fetch", &member.path("out")]);
    assert_eq!(files_in(&member.path("out")).keys().collect::<Vec<_>>(), ["first", "small"]);
}

#[test]
fn fetch_heeds_poison_patterns_and_refuses_a_mistyped_sign() {
    let node = Node::serving(&[]);
    node.post_file("data.a", "open", b"1", &[]);
    node.post_file("data.a,data.secret", "secret", b"2", &[]);
    assert_eq!(node.json(&["fetch", "--groups", "data.*,@data.secret", &node.path("out")])["written"], 1);
    for condition in ["X-Tilt=>2", "X-Tilt<>2"] {
        node.fails(&["fetch", "--where", condition, &node.path("out")], "a condition such as");
    }
}
