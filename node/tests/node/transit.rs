//! Articles that peers offer.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Shutdown, TcpStream},
    process::Command,
    thread,
};

use crate::{
    client::{takethis, wire},
    harness::{Node, article, eventually, id_of},
};

#[test]
fn a_pipelined_feed_is_answered_in_order() {
    let node = Node::serving(&[article(1, "a.b", "x\n")]);
    let mut client = node.feeder();
    let [old, new, next] = [1, 2, 3].map(|n| takethis(&article(n, "a.b", "x\n")));
    let check = |n| format!("CHECK <{n}@made-up.example>\r\n");
    client.send(
        &["MODE STREAM\r\n", &check(1), &check(2), &old, &new, &check(2), &new, &next, "STAT <3@made-up.example>\r\n"]
            .concat(),
    );
    for expected in ["203", "438 <1@", "238 <2@", "439 <1@", "239 <2@", "438 <2@", "439 <2@", "239 <3@", "223 0 <3@"] {
        let line = client.line();
        assert!(line.starts_with(expected), "{line}, not {expected}");
    }
}

#[test]
fn an_article_in_flight_makes_other_peers_wait() {
    let node = Node::serving(&[]);
    let mut first = node.feeder();
    let mut second = node.connect();
    first.expect("IHAVE <1@made-up.example>", "335");
    second.expect("CHECK <1@made-up.example>", "431");
    second.expect("IHAVE <1@made-up.example>", "436");
    first.send(&wire(&article(1, "a.b", "x\n")));
    assert!(first.line().starts_with("235"));
    second.expect("IHAVE <1@made-up.example>", "435");

    first.expect("CHECK <2@made-up.example>", "238");
    drop(first);
    eventually("the claim is dropped", || second.ask("CHECK <2@made-up.example>").starts_with("238"));
}

#[test]
fn a_refusal_names_its_cause_and_is_not_held_against_a_better_copy() {
    let mut node = Node::new();
    node.configure("[limits]\nmax_article = \"2 KiB\"\n");
    node.serve(&[]);
    let mut client = node.connect();
    client.send(&takethis(&article(1, "a.b", "QUIT\n")));
    assert!(client.line().starts_with("502"));
    node.json(&["peer", "add", "feeder.example", "--from", "127.0.0.0/8", "--groups", "a.*,@*.bin"]);
    for (bad, cause) in [
        (article(2, "a.b", "x\n"), "Message-ID"),
        (article(1, "c.d", "x\n"), "not wanted"),
        (article(1, "a.b,a.bin", "x\n"), "not wanted"),
        (article(1, "a.b", &"x\n".repeat(2000)), "over 2.0 KiB"),
        ("Message-ID: <1@made-up.example>\n\nx\n".into(), "no Newsgroups"),
    ] {
        let response = client.submit("IHAVE <1@made-up.example>", &bad);
        assert!(response.starts_with("437") && response.contains(cause), "{response}");
    }
    assert!(client.submit("IHAVE <1@made-up.example>", &article(1, "a.b,c.d", "x\n")).starts_with("235"));
    assert_eq!(client.list("LIST", "215"), "a.b 1 1 y\n");
    node.json(&["peer", "remove", "feeder.example"]);
    client.expect("CHECK <5@made-up.example>", "502");
}

#[test]
fn a_disk_that_fills_ends_the_feed_and_loses_nothing_acknowledged() {
    let mut node = Node::serving(&[]);
    node.feeder();
    // A limit on the size of files makes writes fail part of the way, as on a full disk.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 8000; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_compeer"), "--data"]);
    limited.arg(&node.data);
    node.serve_by(limited, &[]);
    let mut client = node.connect();
    let articles: Vec<_> =
        (1..100).map(|n| article(n, "a.b", &format!("{}\n", "x".repeat(99)).repeat(2_000))).collect();
    let mut taken = 0;
    for article in &articles {
        let response = client.submit(&format!("IHAVE {}", id_of(article)), article);
        if !response.starts_with("235") {
            break;
        }
        taken += 1;
    }
    assert!((1..articles.len()).contains(&taken));
    assert_eq!(client.line(), "");
    let refused = &articles[taken];
    assert!(node.connect().submit(&format!("IHAVE {}", id_of(refused)), refused).starts_with("400"));

    node.serve(&[]);
    assert_eq!(node.count(), taken);
    assert!(node.connect().submit(&format!("IHAVE {}", id_of(refused)), refused).starts_with("235"));
    node.connect().assert_has(&articles[..=taken]);
}

#[test]
fn a_long_stream_is_answered_in_order_and_to_its_end_though_the_peer_has_stopped_sending() {
    let node = Node::serving(&[]);
    node.feeder();
    let body = "A line that makes the stream fill many batches.\n".repeat(60);
    let mut stream = String::new();
    let mut expected = vec!["201".to_owned()];
    for n in 0..4000 {
        stream += &takethis(&article(n, "a.b", &format!("{n}\n{body}")));
        expected.push(format!("239 <{n}@"));
        if n % 500 == 499 {
            stream += &format!("CHECK <{}@made-up.example>\r\nCHECK <x{n}@made-up.example>\r\n", n - 400);
            stream += &takethis(&article(n - 499, "a.b", "Another text.\n"));
            expected.extend([format!("438 <{}@", n - 400), format!("238 <x{n}@"), format!("439 <{}@", n - 499)]);
        }
    }
    let mut socket = TcpStream::connect(node.address("nntp")).unwrap();
    let responses = BufReader::new(socket.try_clone().unwrap());
    let sender = thread::spawn(move || {
        socket.write_all(stream.as_bytes()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
    });
    let lines: Vec<_> = responses.lines().map(Result::unwrap).collect();
    sender.join().unwrap();
    assert_eq!(lines.len(), expected.len());
    for (line, start) in lines.iter().zip(&expected) {
        assert!(line.starts_with(start), "{line}, not {start}");
    }
    assert_eq!(node.count(), 4000);
}
