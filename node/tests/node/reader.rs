//! What a newsreader sees.

use std::io::Read;

use crate::{
    client::Client,
    harness::{Node, article, header, workload},
};

fn three() -> Node {
    Node::serving(&[article(3, "a.b", "Three.\n"), article(1, "a.b,c.d", "One.\n"), article(2, "a.b", ".\n..x\n")])
}

#[test]
fn responses_follow_the_standard() {
    let node = three();
    let mut client = node.connect();
    let long = format!("GROUP {}", "x".repeat(600));
    for (command, response) in [
        ("XOVER", "412"),
        ("XHDR Path", "412"),
        ("ARTICLE 1", "412"),
        ("LISTGROUP", "412"),
        ("mode reader", "20"),
        ("group a.b", "211 3 1 3 a.b"),
        ("STAT", "223 1 <1@made-up.example>"),
        ("LAST", "422"),
        ("NEXT", "223 2 <2@made-up.example>"),
        ("GROUP no.such", "411"),
        ("STAT <1@made-up.example>", "223 0 <1@made-up.example>"),
        ("STAT 9", "423"),
        ("STAT <9@made-up.example>", "430"),
        ("NEXT", "223 3"),
        ("NEXT", "421"),
        ("LAST", "223 2"),
        ("OVER 7-9", "423"),
        ("HDR Subject 3-1", "423"),
        ("OVER <9@made-up.example>", "430"),
        ("HDR :colour 1", "503"),
        (&long, "501"),
        ("STAT one", "501"),
        ("FROBNICATE", "500"),
        ("IHAVE <9@made-up.example>", "502"),
        ("DATE", "111 20"),
        ("QUIT", "205"),
    ] {
        client.expect(command, response);
    }
    assert_eq!(client.line(), "");
}

#[test]
fn commands_that_are_sent_together_get_what_they_get_one_by_one() {
    let body = |number| format!("{}Number {number}.\n", ".A line that begins with a dot.\n".repeat(150));
    let node = Node::serving(&Vec::from_iter((1..=200).map(|number| article(number, "a.b", &body(number)))));
    let mut commands = vec!["GROUP a.b".to_owned()];
    for number in 1..=200 {
        commands.push(format!("ARTICLE {number}"));
        commands.push(format!("{} <{}@made-up.example>", ["HEAD", "BODY", "STAT"][number % 3], 201 - number));
        if number % 30 == 0 {
            let other = ["ARTICLE 999", "NEXT", "BODY", "ARTICLE one", "OVER", "GROUP a.b"][number / 30 - 1];
            commands.push(other.into());
        }
    }
    let response_from = |client: &mut Client| {
        let line = client.line();
        let has_block = ["220", "221", "222", "224"].contains(&&line[..3]);
        if has_block { line + &client.block() } else { line }
    };
    // Several at once have to share the threads that help with such replies.
    let mut hasty = [(); 4].map(|()| node.connect());
    for client in &mut hasty {
        client.send(&(commands.join("\r\n") + "\r\n"));
    }
    let mut patient = node.connect();
    for command in commands {
        patient.send(&format!("{command}\r\n"));
        let expected = response_from(&mut patient);
        for client in &mut hasty {
            assert_eq!(response_from(client), expected, "{command}");
        }
    }
}

#[test]
fn lists_hold_what_they_should() {
    let node = three();
    let mut client = node.connect();
    for (command, response, lines) in [
        ("LIST", "215", "a.b 3 1 y\nc.d 1 1 y\n"),
        ("LIST COUNTS *,!a.*", "215", "c.d 1 1 1 y\n"),
        ("LISTGROUP a.b 2-", "211 3 1 3 a.b", "2\n3\n"),
        ("XOVER 7-9", "224", ""),
        ("HDR subject -", "501", ""),
        ("HDR subject 2-", "225", "2 Number 2\n3 Number 3\n"),
        ("HDR Xref 1", "225", "1 node.example a.b:1 c.d:1\n"),
        ("HDR Path <2@made-up.example>", "225", "0 node.example!made-up.example!not-for-mail\n"),
        ("XHDR Subject <2@made-up.example>", "221", "<2@made-up.example> Number 2\n"),
        ("HDR Keywords 1-2", "225", "1 \n2 \n"),
        ("XHDR Keywords 1-2", "221", ""),
        ("XPAT Subject 1- *r [13]", "221", "1 Number 1\n3 Number 3\n"),
        ("XPAT Subject 1- number*", "221", ""),
        ("LIST DISTRIBUTIONS", "215", ""),
        ("BODY 2", "222 2 <2@made-up.example>", ".\n..x\n"),
        ("NEWNEWS c.* 20200101 000000 GMT", "230", "<1@made-up.example>\n"),
        ("NEWNEWS * 21000101 000000 GMT", "230", ""),
        ("NEWGROUPS 20200101 000000", "231", "a.b 3 1 y\nc.d 1 1 y\n"),
    ] {
        client.expect(command, response);
        assert_eq!(if response == "501" { String::new() } else { client.block() }, lines, "{command}");
    }
}

#[test]
fn the_overview_format_is_in_the_words_that_the_client_knows() {
    let node = three();
    let mut client = node.connect();
    let format = |sizes| format!("Subject:\nFrom:\nDate:\nMessage-ID:\nReferences:\n{sizes}\nXref:full\n");
    assert_eq!(client.list("LIST OVERVIEW.FMT", "215"), format("Bytes:\nLines:"));
    client.list("CAPABILITIES", "101");
    assert_eq!(client.list("LIST OVERVIEW.FMT", "215"), format(":bytes\n:lines"));
}

#[test]
fn posting_is_offered_if_a_login_could_allow_it() {
    let node = three();
    let offers_posting = |mut client: Client| client.list("CAPABILITIES", "101").lines().any(|line| line == "POST");
    node.add_user("bo", &[]);
    assert!(!offers_posting(node.connect()));
    node.add_user("ansa", &["--post"]);
    assert!(offers_posting(node.connect()) && !offers_posting(node.log_in("bo")));
}

#[test]
fn long_lists_and_articles_come_whole_between_other_answers() {
    let long = ".A line with a dot.\n".repeat(20_000);
    let node = Node::serving(&[article(1, "a.b", &long)]);
    let active: String = (0..9000).map(|n| format!("made.up.number.{n:04} 0 1 y\n")).collect();
    node.json(&["group", "load", &node.file("active", &active)]);
    let mut client = node.connect();
    client.send("LIST ACTIVE made.*\r\nBODY <1@made-up.example>\r\nLIST ACTIVE.TIMES\r\nLIST NEWSGROUPS\r\nDATE\r\n");
    assert!(client.line().starts_with("215") && client.block() == active);
    assert!(client.line().starts_with("222") && client.block() == long);
    assert!(client.line().starts_with("215") && client.block().lines().count() == 9001);
    assert!(client.line().starts_with("215") && client.block().is_empty());
    assert!(client.line().starts_with("111"));
}

#[test]
fn odd_articles_are_served_with_what_a_newsreader_needs() {
    let references: String = (0..12_000).map(|n| format!("\n <{n}@old.example>")).collect();
    let node = Node::serving(&[
        format!(".Dot: x\nXref: old.example a.b:7\n c.d:9\n{}", article(1, "a.b", ".\n..x\n")),
        format!("References:{references}\n{}", article(2, "a.b", "Deep.\n")),
        "Newsgroups: a.b,\n c.d,\nTitle: Bare\n\nNothing else.\n".into(),
    ]);
    let mut client = node.connect();
    client.expect("GROUP a.b", "211 3");
    for row in client.list("OVER 1-", "224").lines() {
        let fields: Vec<_> = row.split('\t').collect();
        let text = client.list(&format!("ARTICLE {}", fields[0]), "220");
        let listed = ["Subject", "From", "Date", "Message-ID"].map(|name| header(&text, name));
        assert!(listed.iter().all(|value| !value.is_empty()) && header(&text, "Path").starts_with("node.example!"));
        assert_eq!(fields[1..5], listed);
        assert_eq!(fields[6], (text.len() + text.lines().count()).to_string());
        assert_eq!(fields[8], format!("Xref: {}", header(&text, "Xref")));
        assert!(row.len() < 5000 && !text.contains("c.d:9"));
    }
}

#[test]
fn long_and_pipelined_answers_come_whole_and_in_order() {
    let articles: Vec<_> = (1..=3000).map(|n| article(n, "a.b", "x\n")).collect();
    let node = Node::serving(&articles);
    let mut client = node.connect();
    client.send("GROUP a.b\r\nOVER 1-\r\nHDR Path 1-\r\nNEWNEWS * 20200101 000000\r\nSTAT 3000\r\n");
    assert_eq!(client.line(), "211 3000 1 3000 a.b");
    for start in ["", "", "<"] {
        client.line();
        let block = client.block();
        assert_eq!(block.lines().count(), 3000);
        assert!(block.lines().zip(1..).all(|(line, n)| line.starts_with(&format!("{start}{n}"))));
    }
    assert_eq!(client.line(), "223 3000 <3000@made-up.example>");
}

#[test]
fn an_idle_connection_is_closed_without_a_response() {
    let mut node = Node::new();
    node.configure("[gate]\nidle_s = 1\n");
    node.serve(&[]);
    let mut said = String::new();
    node.connect().stream.read_to_string(&mut said).unwrap();
    assert_eq!(said, "");
}

#[test]
fn an_address_that_is_not_let_in_gets_nothing() {
    let mut node = Node::serving(&workload(1, 5));
    node.configure("[readers]\nfrom = []\n");
    node.serve(&[]);
    let mut feeder = node.feeder();
    for command in ["LIST", "ARTICLE <1.0@made-up.example>", "NEWNEWS * 20200101 000000"] {
        feeder.expect(command, "480");
    }
    assert!(!feeder.list("CAPABILITIES", "101").contains("OVER"));
}
