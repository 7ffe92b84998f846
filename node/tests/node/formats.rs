//! A data directory of each format version, which every later build must open whole.

use std::fs;

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::harness::Node;

/// This is a data directory of format 1, which must never change. `docs/development.md` says how it was made.
const VERSION_1: &[u8] = include_bytes!("../formats/1.tar.gz");

#[test]
fn a_directory_of_version_1_opens_whole() {
    for keeps_index in [true, false] {
        let mut node = Node::new();
        tar::Archive::new(GzDecoder::new(VERSION_1)).unpack(node.path("")).unwrap();
        if !keeps_index {
            fs::remove_dir_all(node.data.join("index")).unwrap();
        }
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
