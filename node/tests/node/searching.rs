//! `compeer search`, and the decoding that it shares with the web reader.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::harness::{Node, article, eventually};

#[test]
fn search_answers_with_or_without_a_server_and_knows_what_has_just_come() {
    let mut node = Node::new();
    node.import(&[article(1, "a.b,c.d", "Rye rises slowly.\n"), article(2, "a.b", "> Rye rises slowly.\nIt does.\n")]);
    let hit = json!({
        "message_id": "<1@made-up.example>", "subject": "Number 1", "from": "Ansa <ansa@made-up.example>",
        "date": "1999-01-01T00:01:00Z", "groups": ["a.b", "c.d"], "snippet": "Rye rises slowly.",
    });
    let found = node.json(&["search", "-wheat rye", "--limit", "1"]);
    assert_eq!((&found["total"], &found["hits"], &found["years"]), (&json!(2), &json!([hit]), &json!({"1999": 2})));
    node.fails(&["search", "\"rye"], "not closed");

    node.serve_readers(&[]);
    node.feed(&[article(3, "a.b", "Spelt.\n")]);
    eventually("it is indexed unasked", || node.api("/search?q=spelt")["total"] == 1);
    node.feed(&[article(4, "a.b", "More rye.\n")]);
    node.json(&["takedown", "1@made-up.example"]);
    assert_eq!(node.json(&["search", "rye"])["total"], 2);
    node.json(&["reindex"]);
    assert_eq!(node.json(&["search", "rye", "more"])["total"], 1);
    node.stop();
    fs::remove_dir_all(node.data.join("index/search")).unwrap();
    assert_eq!(node.json(&["search", "rye"])["total"], 2);
}

#[test]
fn each_encoding_is_found_and_shown() {
    let cases: [(&str, &str, &[u8], &str); 6] = [
        ("koi8-r", "8bit", b"\xf2\xd6\xc1\xce\xcf\xca", "Ржаной"),
        ("ISO-2022-JP", "7bit", b"\x1b$B%i%$G~\x1b(B", "ライ麦"),
        ("iso-8859-1", "8bit", b"Sm\xf8rrebr\xf8d", "Smørrebrød"),
        ("iso-8859-1", "quoted-printable", b"Kn=E4cke=\nbr=F6d", "Knäckebröd"),
        ("utf-8", "base64", b"zqjPic68zq8=", "Ψωμί"),
        ("koi8-r", "base64", b"6MzFwg==", "Хлеб"),
    ];
    let mut node = Node::new();
    for (n, (charset, encoding, body, _)) in cases.iter().enumerate() {
        let subject = if encoding.ends_with("bit") { body.to_vec() } else { b"=?KOI8-R?B?6MzFwsXD?=".to_vec() };
        let head = format!(
            "\nFrom: a@made-up.example\nNewsgroups: a.b\nMessage-ID: <{n}@made-up.example>\n\
             Content-Type: text/plain; charset={charset}\nContent-Transfer-Encoding: {encoding}\n\n"
        );
        node.json(&["import", &node.file("article", [b"Subject: ", &*subject, head.as_bytes(), body, b"\n"].concat())]);
    }
    node.serve_readers(&[]);
    for (n, (_, encoding, _, word)) in cases.iter().enumerate() {
        let found = node.json(&["search", &word.to_lowercase()]);
        let subject = if encoding.ends_with("bit") { word } else { "Хлебец" };
        assert_eq!(
            (&found["total"], &found["hits"][0]["snippet"], &found["hits"][0]["subject"]),
            (&json!(1), &json!(word), &json!(subject))
        );
        assert!(node.page(&format!("/id/{n}@made-up.example")).contains(&format!(">{word}</p>")), "{word}");
        assert!(node.page("/group/a.b").contains(subject) && node.page("/atom/a.b").contains(word));
    }
}

#[test]
fn an_article_that_was_unreadable_is_found_once_its_file_is_mended() {
    let node = Node::new();
    node.import(&[article(1, "a.b", "Rye.\n"), article(2, "a.b", "Rye again.\n")]);
    let table = node.data.join("archive/packs/000000000001-1.table");
    let mut bytes = fs::read(&table).unwrap();
    // Byte 66 is part of the first record's position in the table.
    bytes[66] ^= 1;
    fs::write(table, bytes).unwrap();
    assert_eq!(node.json(&["search", "rye"])["total"], 1);
    assert_eq!(node.json(&["verify"])["damaged"], 0);
    assert_eq!(node.json(&["search", "rye"])["total"], 2);
    assert_eq!(node.json(&["search", "rye"])["total"], 2);
}

#[test]
fn the_search_index_and_the_ledger_are_discarded_for_corruption_alone() {
    let node = Node::new();
    node.import(&[article(1, "a.b", "Rye.\n")]);
    node.json(&["search", "rye"]);
    for (folder, file) in [("ledger", "conf"), ("index/search", "meta.json")] {
        let folder = node.data.join(folder);
        let file = folder.join(file);
        let aside = folder.join("aside");
        let witness = folder.join("witness");
        fs::write(&witness, "").unwrap();

        // The operating system refuses to open a symbolic link to itself, even for root.
        fs::rename(&file, &aside).unwrap();
        symlink(&file, &file).unwrap();
        let said = String::from_utf8(node.run(&["search", "rye"], b"").stderr).unwrap();
        assert!(witness.exists(), "{folder:?} was discarded");
        assert!(said.contains("symbolic links") && !said.contains("delete"), "{said}");
        fs::rename(&aside, &file).unwrap();
        assert!(node.json(&["search", "rye"])["total"] == 1 && witness.exists());

        fs::write(&file, "This is not what the file should have.").unwrap();
        assert!(node.json(&["search", "rye"])["total"] == 1 && !witness.exists());
    }
}
