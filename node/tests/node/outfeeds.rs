//! What a node sends to NNTP peers.

use std::{
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::{
    harness::{Node, article, eventually, header, id_of, program, workload},
    mock::Mock,
};

fn add_peer(node: &Node, to: &str, flags: &[&str]) {
    node.json(&[&["peer", "add", "far.example", "--to", to, "--edition", "raw"], flags].concat());
}

/// Waits until the feed has nothing left to send, and returns its status.
pub(crate) fn drained(node: &Node) -> Value {
    eventually("the feed drains", || node.json(&["peer", "list"])[0]["backlog"] == 0);
    node.json(&["peer", "list"])[0].clone()
}

/// Starts a streaming peer that accepts everything. Returns it, and the list of articles that it has accepted.
pub(crate) fn sink() -> (Mock, Arc<Mutex<Vec<String>>>) {
    let taken = Arc::<Mutex<Vec<String>>>::default();
    let keep = taken.clone();
    let mock = Mock::start(move |command, article| {
        keep.lock().unwrap().extend(article.map(String::from));
        Some(command.replace("MODE", "203").replace("CHECK", "238").replace("TAKETHIS", "239"))
    });
    (mock, taken)
}

fn subjects(taken: &Mutex<Vec<String>>) -> Vec<String> {
    let mut subjects: Vec<_> =
        taken.lock().unwrap().drain(..).map(|article| header(&article, "Subject").replace("Number ", "")).collect();
    subjects.sort();
    subjects
}

#[test]
fn a_feed_carries_only_what_is_due() {
    let node = Node::serving(&[article(1, "a.b", "History.\n")]);
    let (peer, taken) = sink();
    add_peer(&node, &peer.address, &["--groups", "a.*,!a.not,@*.bin", "--max-article", "1000"]);
    node.import(&[article(2, "a.b", "History too.\n")]);
    node.feed(&[
        article(3, "a.b,a.not", ".\n"),
        article(4, "a.not", "x\n"),
        article(5, "a.b,c.bin", "x\n"),
        article(6, "a.b", &"x".repeat(1000)),
        article(7, "a.b", "x\n").replace("Path: ", "Path: hub!FAR.example!"),
        article(8, "a.b", "x\n").replace("not-for-mail", "far.example"),
    ]);
    drained(&node);
    let first = taken.lock().unwrap()[0].clone();
    assert_eq!(first, article(3, "a.b,a.not", "..\n").replace("Path: ", "Path: node.example!"));
    assert_eq!(subjects(&taken), ["3", "8"]);
    add_peer(&node, &peer.address, &["--history"]);
    drained(&node);
    assert_eq!(subjects(&taken), ["1", "2", "3", "8"]);
}

#[test]
fn each_kind_of_refusal_is_handled_and_shown() {
    let mut is_busy = true;
    let peer = Mock::start(move |command, _| {
        let (verb, id) = command.split_once(' ')?;
        Some(match (verb, &id[..2]) {
            ("MODE", _) => "203".into(),
            ("CHECK", "<1") => "501 Syntax error".into(),
            ("CHECK", "<2") if std::mem::take(&mut is_busy) => format!("431 {id}"),
            ("CHECK", "<3") => format!("438 {id}"),
            ("CHECK", _) => format!("238 {id}"),
            (_, "<4") => format!("439 {id} Too old"),
            _ => format!("239 {id}"),
        })
    });
    let node = Node::serving(&[]);
    add_peer(&node, &peer.address, &[]);
    node.feed(&[1, 2, 3, 4, 5].map(|n| article(n, "a.b", "x\n")));
    let status = drained(&node);
    assert_eq!((&status["accepted"], &status["deferred"], peer.count("CHECK <1@")), (&json!(2), &json!(1), 1));
    assert_eq!(status["refused"], json!({"501 Syntax error": 1, "already held": 1, "439 Too old": 1}));
}

#[test]
fn a_peer_without_streaming_is_offered_by_ihave() {
    let mut responses = ["500 What?", "436 Later", "335 Send", "235 Thanks"].into_iter();
    let node = Node::serving(&[]);
    let peer = Mock::start(move |_, _| responses.next().map(String::from));
    add_peer(&node, &peer.address, &[]);
    node.feed(&[article(1, "a.b", "x\n")]);
    assert_eq!((drained(&node)["accepted"].clone(), peer.count("IHAVE <1@")), (json!(1), 2));
}

#[test]
fn a_peer_that_was_away_catches_up_across_a_crash_and_a_lost_ledger() {
    let mut node = Node::serving(&workload(9, 5));
    let mut peer = Node::new();
    let articles = workload(1, 3000);
    peer.serve(&[]);
    peer.add_user("node.example", &[]);
    peer.json(&["peer", "add", "node.example"]);
    let password = node.file("password", "node.example node.example\r\n");
    let certificate = peer.data.join("tls-certificate.pem");
    let login =
        ["--user", "node.example", "--password-file", &password, "--certificate", certificate.to_str().unwrap()];
    add_peer(&node, &peer.address("nntp").to_string(), &login);
    node.feed(&articles[..10]);
    drained(&node);
    peer.kill();
    node.feed(&articles[10..]);
    eventually("the failure shows", || node.json(&["peer", "list"])[0]["error"].is_string());
    node.kill();
    assert!(node.json(&["peer", "list"])[0]["backlog"].as_u64() >= Some(2990));
    std::fs::remove_dir_all(node.data.join("ledger")).unwrap();
    peer.serve(&[]);
    node.serve(&[]);
    drained(&node);
    assert_eq!(peer.count(), 3000);
}

#[test]
fn a_home_node_sends_only_its_own_posts_upstream() {
    let home = Node::serving(&[]);
    let upstream = Node::serving(&[article(1, "a.b", "x\n")]);
    upstream.add_user("ansa", &["--post"]);
    let login = ["--post", "--user", "ansa", "--password-file", &home.file("password", "ansa ansa")];
    add_peer(&home, &upstream.address("nntp").to_string(), &login);
    home.feed(&[article(2, "a.b", "Another's.\n")]);
    let id = home.json_with(&["post", "--groups", "a.b"], b"Mine.\n")["message_id"].clone();
    assert_eq!((drained(&home)["accepted"].clone(), upstream.count()), (json!(1), 2));
    assert_eq!(upstream.connect().list(&format!("BODY {}", id.as_str().unwrap()), "222"), "Mine.\n");
}

#[test]
fn a_retransfer_is_only_for_the_peer_that_asks_and_within_its_limits() {
    let dated = |day: u32, groups| article(day * 1440 + 1439, groups, "x\n");
    let articles =
        [dated(0, "a.b"), dated(1, "a.b"), dated(2, "a.c,c.d"), dated(3, "a.b"), article(2000, "c.d", "x\n")];
    let mut node = Node::serving(&articles);
    let (peer, taken) = sink();
    let ids = || taken.lock().unwrap().drain(..).map(|article| id_of(&article).to_owned()).collect::<Vec<_>>();
    add_peer(&node, &peer.address, &["--groups", "a.*"]);
    let mut client = node.feeder();
    client.expect("X-RETRANSFER-TO far.example", "502");
    add_peer(&node, &peer.address, &["--from", "127.0.0.1"]);
    for (asked, response) in [
        ("feeder.example", "502"),
        ("127.0.0.1", "502"),
        (&peer.address, "501"),
        ("far.example * 1999-01-02 1999-01-03", "290 1"),
    ] {
        client.expect(&format!("X-RETRANSFER-TO {asked}"), response);
    }
    eventually("the job is done", || node.json(&["retransfer", "--list"])[0]["done"] == true);
    assert_eq!(ids(), [id_of(&articles[1]), id_of(&articles[2])]);

    node.kill();
    assert_eq!((node.json(&["retransfer", "--again", "1"])["accepted"].clone(), ids().len()), (json!(2), 2));
    assert_eq!(node.json(&["retransfer", "far.example", "a.b", "--since", "1999-01-03", "--detach"])["backlog"], 1);
    node.serve(&[]);
    eventually("the job is taken up", || node.json(&["retransfer", "--list"])[2]["done"] == true);
    assert_eq!(ids(), [id_of(&articles[3])]);
    node.fails(&["retransfer", "feeder.example"], "no peer that this node feeds");
}

#[test]
fn a_post_that_the_provider_refuses_is_told_to_the_poster_the_log_and_the_doctor() {
    let mut has_relented = false;
    let provider = Mock::start(move |command, article| {
        let subject = article.map(|article| header(article, "Subject"));
        has_relented |= subject == Some("Sorry");
        Some(match (command, subject) {
            ("POST", None) => "340 Send it".into(),
            ("POST", Some("Quoted")) if !has_relented => "441 More quoted text than new text".into(),
            ("POST", Some("Twice")) => "441 Duplicate".into(),
            ("POST", _) => "240 Posted".into(),
            ("STAT <twice@made-up.example>", _) => "223 0 <twice@made-up.example>".into(),
            _ => "430 No such article".into(),
        })
    });
    let mut node = Node::new();
    add_peer(&node, &provider.address, &["--post"]);
    let log = node.path("log");
    // The harness turns the log off, so a shell turns it on again.
    let mut logging = Command::new("sh");
    logging.args(["-c", "COMPEER_LOG=compeer=warn exec \"$@\" 2>\"$0\"", &log]);
    logging.arg(program()).arg("--data").arg(&node.data);
    node.serve_by(logging, &[]);
    let post = |subject: &str| {
        let id = format!("<{}@made-up.example>", subject.to_lowercase());
        let text = format!("Subject: {subject}\nMessage-ID: {id}\n\nText.\n");
        let output = node.run(&["post", "--groups", "a.b"], text.as_bytes());
        assert!(output.status.success() && output.stdout == format!("{id}\n").as_bytes(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let findings = || node.json(&["doctor"]).to_string();

    let warning = post("Quoted");
    assert!(warning.contains("far.example refused it: 441 More quoted text"), "{warning}");
    let logged = "far.example refused the post <quoted@made-up.example> by (operator): 441 More quoted text";
    assert!(fs::read_to_string(&log).unwrap().contains(logged));
    assert_eq!([post("Twice"), post("Sorry")], ["", ""]);
    assert!(findings().contains("refused <quoted@made-up.example>") && !findings().contains("<twice@"));

    node.json(&["retransfer", "far.example"]);
    assert!(!findings().contains("<quoted@"));

    node.json(&["reindex"]);
    eventually("nothing is shown as waiting", || node.json(&["peer", "list"])[0]["backlog"] == 0);
}

#[test]
fn an_account_that_may_not_post_upstream_is_told_to_the_poster_and_the_doctor() {
    let provider = Mock::start(|_, _| Some("440 Posting not permitted".into()));
    let node = Node::serving(&[]);
    add_peer(&node, &provider.address, &["--post"]);
    let upstream = &node.json_with(&["post", "--groups", "a.b"], b"Mine.\n")["upstream"][0];
    assert!(upstream["state"] == "waiting" && upstream["error"].to_string().contains("440"), "{upstream}");
    assert!(node.json(&["doctor"]).to_string().contains("440 Posting not permitted"));
}

#[test]
fn a_cancelled_job_is_not_called_done() {
    let node = Node::new();
    node.import(&[article(1, "a.b", "x\n")]);
    add_peer(&node, &sink().0.address, &[]);
    node.json(&["retransfer", "far.example", "--detach"]);
    let text = String::from_utf8(node.run(&["retransfer", "--cancel", "1"], b"").stdout).unwrap();
    assert!(text.contains("ended early") && !text.contains("done"), "{text}");
}

#[test]
fn a_newsreader_is_told_of_its_own_refused_posts() {
    let provider = Mock::start(|command, article| {
        Some(if (command, article) == ("POST", None) { "340" } else { "441 No" }.into())
    });
    let node = Node::serving(&[article(1, "a.b", "x\n")]);
    add_peer(&node, &provider.address, &["--post"]);
    for name in ["ansa", "ciro"] {
        node.add_user(name, &["--post"]);
    }
    let mut ansa = node.log_in("ansa");
    let post =
        "From: ansa@made-up.example\nNewsgroups: a.b\nSubject: Hello\nMessage-ID: <2@made-up.example>\n\nHello.\n";
    assert!(ansa.submit("POST", post).starts_with("240"));
    assert_eq!(drained(&node)["refused"], json!({"441 No": 1}));
    assert_eq!(node.log_in("ciro").list("LIST MOTD", "215"), "");
    let told = "Your post <2@made-up.example> is here, but far.example refused it: 441 No\n";
    assert_eq!(ansa.list("LIST MOTD", "215"), told);
}
