//! A pull uses the compression that its server has, and does without if that proves faulty.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use flate2::{Compression, read::ZlibEncoder};

use crate::{
    harness::{Node, article},
    provider::{Move, Provider, say},
};

fn articles() -> Vec<String> {
    (1..=50).map(|n| article(n, "a.b", &format!("Some words of article {n}.\n").repeat(100))).collect()
}

fn zlib(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    ZlibEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn overviews() -> String {
    (1..=50).map(|n| format!("{n}\t\t\t\t<{n}@made-up.example>\t\t3000\t1\r\n")).collect()
}

fn fetched_from(address: &str) -> u64 {
    Node::new().json(&["pull", address, "--connections", "1"])["fetched"].as_u64().unwrap()
}

#[test]
fn with_compress_deflate_a_pull_takes_a_fraction_of_the_bytes() {
    let server = Node::serving(&articles());
    let far = TcpStream::connect(server.address("nntp")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let counter = thread::spawn(move || {
        let (near, _) = listener.accept().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &near, &mut &far).and_then(|_| far.shutdown(Shutdown::Write)));
            io::copy(&mut &far, &mut &near).unwrap()
        })
    });
    assert_eq!(fetched_from(&address), 50);
    assert!(counter.join().unwrap() < articles().concat().len() as u64 / 10);
}

#[test]
fn overviews_come_by_xzver_or_xfeature_in_each_form_that_servers_send() {
    let with_end = zlib(&(overviews() + ".\r\n"));
    let marked = b"224 Overview [COMPRESS=GZIP]\r\n";
    for (capability, command, answer) in [
        ("XZVER", "XZVER 1-50", [b"224 Overview\r\n", &with_end[..]].concat()),
        ("XFEATURE-COMPRESS GZIP", "OVER 1-50", [marked, &with_end[..]].concat()),
        ("XFEATURE-COMPRESS GZIP TERMINATOR", "OVER 1-50", [marked, &zlib(&overviews())[..], b".\r\n"].concat()),
    ] {
        let provider = Provider::start(&articles());
        provider.follow(move |_, heard| match heard {
            "CAPABILITIES" => say(&format!("101 Here\r\nVERSION 2\r\n{capability}\r\n.")),
            "XFEATURE COMPRESS GZIP" => say("290 On"),
            _ if heard == command => Move::Send(answer.clone()),
            _ => Move::Behave,
        });
        assert_eq!(fetched_from(&provider.address), 50, "{capability}");
        assert_eq!([provider.heard("OVER"), provider.heard("XZVER")].concat(), [command]);
        assert_eq!(provider.heard("XFEATURE").len(), usize::from(capability != "XZVER"));
    }
}

#[test]
fn a_server_whose_compression_is_faulty_is_pulled_without() {
    for answer in ["224 Overview\r\nxThis is no zlib stream.\r\n.", "500 What?"] {
        let provider = Provider::start(&articles());
        provider.follow(move |_, heard| match heard {
            "CAPABILITIES" => say("101 Here\r\nREADER\r\nCOMPRESS DEFLATE\r\nXZVER\r\n."),
            "XZVER 1-50" => say(answer),
            _ => Move::Behave,
        });
        assert_eq!(fetched_from(&provider.address), 50);
        assert_eq!(["COMPRESS", "XZVER", "OVER"].map(|command| provider.heard(command).len()), [1, 1, 1]);
    }
}
