//! `takedown --purge`, and every place from which it must erase an article.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::read::MultiGzDecoder;

use crate::harness::{Node, article, workload};

const SECRET: &str = "Qz7Xk2Vw9Jp4";
const ID: &str = "<1@made-up.example>";
const JOURNALS: [&str; 2] = ["archive/journal-a/000000000001.log", "archive/journal-b/000000000001.log"];

fn secret(more: &str) -> String {
    article(1, "a.b", &format!("{SECRET}\n{more}"))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Expands every zstd frame that is anywhere in a file, as the index's blocks are.
fn zstd_frames_in(bytes: &[u8]) -> Vec<u8> {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut expanded = Vec::new();
    for start in (0..bytes.len()).filter(|&start| bytes[start..].starts_with(&MAGIC)) {
        zstd::Decoder::new(&bytes[start..]).unwrap().single_frame().read_to_end(&mut expanded).ok();
    }
    expanded
}

/// The node's files that contain the secret, either plainly or in whatever part of them can be decompressed.
fn traces(node: &Node) -> Vec<PathBuf> {
    let has_secret = |path: &PathBuf| {
        let bytes = fs::read(path).unwrap_or_default();
        let mut inflated = Vec::new();
        MultiGzDecoder::new(&bytes[..]).read_to_end(&mut inflated).ok();
        [zstd_frames_in(&bytes), bytes, inflated].iter().any(|bytes| String::from_utf8_lossy(bytes).contains(SECRET))
    };
    files_in(&node.data).into_iter().filter(has_secret).collect()
}

#[track_caller]
fn assert_no_trace(node: &Node) {
    assert_eq!(traces(node), Vec::<PathBuf>::new());
}

#[test]
fn a_purge_that_is_killed_after_its_first_write_is_finished_at_the_next_start() {
    let finished = Node::new();
    let killed = Node::new();
    finished.import(&[secret(""), article(2, "a.b", "Harmless.\n")]);
    assert!(Command::new("cp").arg("-R").args([&finished.data, &killed.data]).status().unwrap().success());
    finished.json(&["takedown", "--purge", ID]);

    // The copy gets the journal only as far as the tombstone.
    let journal = fs::read_to_string(finished.data.join(JOURNALS[0])).unwrap();
    let tombstone = journal.find(r#""event":"remove""#).unwrap();
    let end = tombstone + journal[tombstone..].find('\n').unwrap();
    for copy in JOURNALS {
        fs::write(killed.data.join(copy), &journal[..=end]).unwrap();
    }
    assert_eq!(traces(&killed).len(), 1);
    assert_eq!(killed.count(), 1);
    assert_no_trace(&killed);
}

#[test]
fn a_purge_deletes_quarantined_copies_whether_or_not_the_article_is_held() {
    for is_held in [true, false] {
        let node = Node::new();
        node.configure("[limits]\nmax_article = '64 KiB'");
        let filler = "Far too long.\n".repeat(6000);
        let reply = format!("References: {ID}\n{}", article(2, "a.b", &filler));
        let mut articles = vec![secret(&filler), reply, article(3, "a.b", "Harmless.\n")];
        if is_held {
            articles.push(secret(""));
        }
        assert_eq!(node.import(&articles)["quarantined"], 2);
        let done = node.json(&["takedown", "--purge", ID]);
        assert_no_trace(&node);
        assert!(done["known"] == is_held && done["purged"] == true && done["files_deleted"] == 1, "{done}");
        assert_eq!(files_in(&node.data.join("quarantine")).len(), 1, "the reply stays");
    }
}

#[test]
fn a_purge_deletes_the_copies_of_its_damaged_pack_and_no_others() {
    // Without `verify`, it is the purge itself that finds the damage, and sets a copy aside.
    for is_verified in [true, false] {
        let node = Node::new();
        let others = workload(1, 400);
        node.import(&[&[secret("")], &others[..200]].concat());
        node.import(&others[200..]);
        let damage = |pack: &str| {
            let path = node.data.join("archive/packs").join(pack);
            let mut bytes = fs::read(&path).unwrap();
            *bytes.iter_mut().nth_back(100).unwrap() ^= 1;
            fs::write(path, bytes).unwrap();
        };
        damage("000000000202-1.gz");
        node.json_of_failure(&["verify"]);
        damage("000000000001-1.gz");
        if is_verified {
            node.json_of_failure(&["verify"]);
        }
        node.json(&["takedown", "--purge", ID]);
        assert_no_trace(&node);
        let kept = files_in(&node.data.join("archive/damaged"));
        assert!(kept.len() == 1 && kept[0].to_str().unwrap().contains("000000000202-1.gz"), "{kept:?}");
    }
}

#[test]
fn a_purge_deletes_a_torn_write_of_the_article() {
    let mut node = Node::serving(&[]);
    node.feed(&[secret(&"More.\n".repeat(100))]);
    node.kill();
    let pack = node.data.join("archive/packs/000000000001-0.gz");
    let bytes = fs::read(&pack).unwrap();
    fs::write(pack, &bytes[..bytes.len() - 100]).unwrap();
    fs::remove_dir_all(node.data.join("index")).unwrap();
    assert_eq!((node.count(), traces(&node).len()), (0, 1));

    let said = String::from_utf8(node.run(&["takedown", "--purge", ID], b"").stdout).unwrap();
    assert_no_trace(&node);
    assert!(said.contains("Deleted 1 file"), "{said}");
}
