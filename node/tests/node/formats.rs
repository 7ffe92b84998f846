//! A data directory of each format version, which every later build must open whole.

use std::{fs, io};

use flate2::read::{GzDecoder, MultiGzDecoder};
use serde_json::Value;

use crate::harness::{Node, eventually};

/// These data directories must never change. `docs/development.md` says how they were made.
const VERSION_1: &[u8] = include_bytes!("../formats/1.tar.gz");
const VERSION_2: &[u8] = include_bytes!("../formats/2.tar.gz");

fn unpacked(directory: &[u8]) -> Node {
    let node = Node::new();
    tar::Archive::new(GzDecoder::new(directory)).unpack(node.path("")).unwrap();
    node
}

#[test]
fn a_directory_of_each_version_opens_whole() {
    for directory in [VERSION_1, VERSION_2] {
        for keeps_index in [true, false] {
            let mut node = unpacked(directory);
            if !keeps_index {
                fs::remove_dir_all(node.data.join("index")).unwrap();
            }
            assert_answers_as_it_did(&mut node);
        }
    }
}

#[test]
fn packs_of_version_1_are_converted_while_the_node_serves() {
    let mut node = unpacked(VERSION_1);
    // The directory lacks one article, which was lost to damage.
    let checked = node.json_of_failure(&["verify"])["checked"].clone();
    let list = fs::read_to_string(node.data.join("archive/packs.list")).unwrap();
    assert!(list.starts_with("compeer-packs 1\n"), "reading alone converts nothing");
    node.serve(&[]);
    // The open pack, which is named last, stays as it is until an article comes.
    let sealed_text = || {
        let list = fs::read_to_string(node.data.join("archive/packs.list")).unwrap();
        let read =
            |name| io::read_to_string(MultiGzDecoder::new(fs::File::open(node.data.join("archive/packs").join(name))?));
        list.lines().rev().skip(1).filter(|line| line.ends_with(".gz")).map(read).collect::<io::Result<String>>()
    };
    eventually("all are converted", || sealed_text().is_ok_and(|text| !text.contains("compeer-pack 1")));
    assert!(sealed_text().unwrap().contains("compeer-pack 2"));
    node.stop();
    fs::remove_dir_all(node.data.join("index")).unwrap();
    assert_eq!(node.json_of_failure(&["verify"])["checked"], checked);
    assert_answers_as_it_did(&mut node);
}

/// Checks a node against what the program that made its directory answered.
fn assert_answers_as_it_did(node: &mut Node) {
    let expected: Value = serde_json::from_slice(&fs::read(node.path("expected.json")).unwrap()).unwrap();
    let expected = |part: &str| expected[part].as_array().unwrap().iter().map(|pair| (&pair[0], &pair[1]));
    for (command, result) in expected("commands") {
        let args: Vec<_> = command.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        assert!(has(&node.json(&args), result), "{command}: {} lacks {result}", node.json(&args));
    }
    node.serve(&[]);
    let mut client = node.connect();
    for (command, response) in expected("dialogue") {
        client.send(&format!("{}\r\n", command.as_str().unwrap()));
        // Only the start of a response's first line is fixed: its code, and for GROUP the figures after it.
        for (line, n) in response.as_array().unwrap().iter().zip(0..) {
            let line = line.as_str().unwrap();
            let got = client.line();
            assert!(
                if n == 0 { got.starts_with(line) } else { got.trim_end_matches(['\r', '\n']) == line },
                "{command}: {got}"
            );
        }
    }
}

/// Whether `value` has everything that is in `part`. It may have more fields, since a later version may add some.
fn has(value: &Value, part: &Value) -> bool {
    match (value, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, field)| has(&value[name], field)),
        (Value::Array(all), Value::Array(parts)) => {
            all.len() == parts.len() && all.iter().zip(parts).all(|(a, b)| has(a, b))
        }
        _ => value == part,
    }
}
