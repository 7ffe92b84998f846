//! Reloading, the doctor and metrics.

use std::{fs, net::TcpListener};

use serde_json::{Value, json};

use crate::{
    harness::{Node, article, eventually},
    http::basic,
};

#[test]
fn a_reload_keeps_clients_and_a_bad_one_changes_nothing() {
    let node = Node::serving(&[]);
    let mut client = node.connect();
    let path = node.data.join("compeer.toml");
    node.configure("[readers]\nmotd = \"Hello\"\n[listen]\nnntps = \"127.0.0.1:1\"\n");
    assert_eq!(node.json(&["reload"]), json!({"needs_restart": ["[listen]"]}));
    assert_eq!(client.list("LIST MOTD", "215"), "Hello\n");
    for (text, cause) in [
        ("[readers]\nmotd = \"Bye\"\neditoin = \"cur\"", "did you mean `edition`?"),
        ("[control]\nkeyring = \"none\"", "cannot read the keyring"),
    ] {
        fs::write(&path, text).unwrap();
        node.fails(&["reload"], cause);
        assert_eq!(client.list("LIST MOTD", "215"), "Hello\n");
    }
}

#[test]
fn the_doctor_says_what_to_do() {
    let mut node = Node::new();
    let peer = Node::serving(&[]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let problems = |findings: Value| -> Vec<String> {
        let problems = findings.as_array().unwrap().iter().filter(|finding| finding["level"] == "problem");
        problems.map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
    };
    let key = rcgen::KeyPair::generate().unwrap();
    let mut expired = rcgen::CertificateParams::default();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let [chain, key] = [("chain", expired.self_signed(&key).unwrap().pem()), ("key", key.serialize_pem())]
        .map(|(name, pem)| node.file(name, pem));
    node.configure(&format!(
        "[listen]\nnntp = \"{}\"\nmesh = \"off\"\nhttp = \"off\"\nimap = \"off\"\n[limits]\nmin_free = \"1000 TB\"\n\
         [tls]\ncertificate = {chain:?}\nkey = {key:?}\n[peers.gone]\nto = \"127.0.0.1:1\"\n",
        taken.local_addr().unwrap()
    ));
    assert_eq!(problems(node.json_of_failure(&["doctor"])), ["certificate", "disk", "ports", "peers"]);

    node.configure(&format!("[peers.there]\nto = \"{}\"\n", peer.address("nntp")));
    node.serve(&[]);
    node.json(&["join", &peer.invite(&[])]);
    let findings = node.json(&["doctor"]).to_string();
    assert!(
        ["1 of 1 member can be reached", "no public address", "answers"].iter().all(|text| findings.contains(text)),
        "{findings}"
    );
}

#[test]
fn metrics_count_by_peer_and_hierarchy() {
    let mut node = Node::new();
    let member = Node::serving(&[]);
    node.fails(&["top"], "not serving");
    node.configure("[limits]\nmin_free = \"1000 TB\"\n");
    node.add_user("op", &["--operator"]);
    node.serve_readers(&[]);
    assert_eq!(node.request("/health", &[], None).status, 503);
    node.configure("");
    node.json(&["reload"]);
    assert_eq!(node.page("/health"), "ok\n");

    member.json(&["join", &node.invite(&[])]);
    let articles = [article(1, "a.b", "One.\n"), article(2, "a.c", "Two.\n"), article(3, "d.e", "Three.\n")];
    let _feeder = node.feeder();
    node.feed(&articles);
    let bytes = articles[2].replace('\n', "\r\n").len();
    for line in [
        "received_articles_total{peer=\"feed:feeder.example\",hierarchy=\"a\"} 2\n".into(),
        format!("received_bytes_total{{peer=\"feed:feeder.example\",hierarchy=\"d\"}} {bytes}\n"),
        format!("sent_bytes_total{{peer=\"mesh:node.example\",hierarchy=\"d\"}} {bytes}\n"),
        "latency_seconds_bucket{peer=\"feed:feeder.example\",hierarchy=\"a\",le=\"86400\"} 0\n".into(),
        "latency_seconds_count{peer=\"feed:feeder.example\",hierarchy=\"a\"} 2\n".into(),
        "path_articles_total{peer=\"feed:feeder.example\",path=\"made-up.example\"} 3\n".into(),
        "connections{peer=\"feed:feeder.example\"} 1\n".into(),
    ] {
        eventually(&line, || node.page("/metrics").contains(&line));
    }
    assert!(
        String::from_utf8(node.run(&["top"], b"").stdout).unwrap().contains("3  feed:feeder.example < made-up.example")
    );
    let forwarded = "X-Forwarded-Proto: https";
    let op = basic("op");
    assert_eq!(
        [&[forwarded][..], &[forwarded, &op]].map(|headers| node.request("/metrics", headers, None).status),
        [401, 200]
    );
}

#[test]
fn commands_leave_each_comment_in_the_settings_under_its_heading() {
    let server = Node::serving(&[]);
    let node = Node::new();
    let url = server.address("nntp").to_string();
    node.json(&["init"]);
    let path = node.data.join("compeer.toml");
    let fresh = fs::read_to_string(&path).unwrap();
    node.json(&["peer", "add", "far.example", "--from", "192.0.2.7"]);
    node.json(&["pull", &url, "--subscribe"]);
    node.json(&["peer", "add", "far.example", "--grade", "good"]);
    let edited = fs::read_to_string(&path).unwrap();
    assert!(edited.starts_with(&fresh), "{edited}");

    let uncommented = |text: &str| text.replace("# every = ", "every = ");
    fs::write(&path, uncommented(&edited)).unwrap();
    node.json(&["peer", "remove", "far.example"]);
    node.json(&["pull", &url, "--unsubscribe"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), uncommented(&fresh));
}

#[test]
fn a_file_on_a_disk_that_is_away_is_not_replaced() {
    for name in ["node.key", "compeer.toml", "accounts.toml"] {
        let node = Node::new();
        node.add_user("ansa", &[]);
        let path = node.data.join(name);
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink(node.path("unmounted/file"), &path).unwrap();
        node.fails(&["status"], name);
        assert!(path.is_symlink());
    }
}
