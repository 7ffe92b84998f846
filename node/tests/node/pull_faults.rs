//! A pull goes on past whatever one article, group or connection does, and says what it could not get.

use std::{ops::RangeInclusive, process::Output};

use serde_json::{Value, json};

use crate::{
    harness::{Node, article, eventually},
    provider::{CONNECT, Move, Provider, say},
};

fn articles(numbers: RangeInclusive<u32>, group: &str) -> Vec<String> {
    numbers.map(|n| article(n, group, &format!("Text {n}.\n"))).collect()
}

fn three_groups() -> Provider {
    Provider::start(&[articles(1..=5, "a.a"), articles(6..=10, "a.b"), articles(11..=15, "a.c")].concat())
}

fn pull(node: &Node, provider: &Provider, flags: &[&str]) -> Value {
    node.json(&[&["pull", &provider.address], flags].concat())
}

fn pull_with_login(node: &Node, provider: &Provider, flags: &[&str]) -> Value {
    let password = node.file("password", "sesame\n");
    pull(node, provider, &[&["--user", "ansa", "--password-file", &password], flags].concat())
}

fn complaints(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

fn group_names(node: &Node) -> Vec<String> {
    let groups = node.json(&["group", "list"]);
    groups.as_array().unwrap().iter().map(|group| group["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_removed_article_is_named_and_stops_nothing() {
    let provider = three_groups();
    provider.follow(|session, command| match (session.group.as_str(), command) {
        ("a.a", "ARTICLE 2" | "ARTICLE 5" | "STAT 5") => say("451 Removed on request"),
        ("a.b", "ARTICLE 3") => Move::HangUp,
        _ => Move::Behave,
    });
    let node = Node::new();
    let report = pull(&node, &provider, &[]);
    assert_eq!((&report["fetched"], &report["missing"]), (&json!(12), &json!(3)));

    let text = String::from_utf8(node.run(&["pull", &provider.address], b"").stdout).unwrap();
    assert!(
        text.contains("<2@made-up.example>: the server answered ARTICLE with \"451 Removed on request\""),
        "{text}"
    );
    assert!(text.contains("<8@made-up.example>: the connection broke"), "{text}");
    assert_eq!(provider.heard("OVER")[3..], ["OVER 2-2", "OVER 5-5", "OVER 3-3"]);
}

#[test]
fn an_article_that_comes_back_is_fetched() {
    let provider = three_groups();
    provider.follow(|_, command| match command {
        "ARTICLE 2" => say("430 No such article"),
        "ARTICLE 3" => say("423 No such number"),
        _ => Move::Behave,
    });
    let node = Node::new();
    assert_eq!(pull(&node, &provider, &[])["missing"], 6);
    provider.follow(|_, command| if command.starts_with("OVER") { say("423 None there") } else { Move::Behave });
    assert_eq!(pull(&node, &provider, &[])["fetched"], 0);
    provider.behave();
    assert_eq!(pull(&node, &provider, &["--dry-run"])["lacking"], 6);
    assert_eq!(pull(&node, &provider, &[])["fetched"], 6);

    let surveys = provider.heard("OVER").len();
    pull(&node, &provider, &[]);
    assert_eq!(provider.heard("OVER").len(), surveys);
}

#[test]
fn a_subscription_asks_again_for_a_missing_article_but_not_in_every_run() {
    let provider = Provider::start(&articles(1..=3, "a.b"));
    provider.follow(|_, command| if command == "ARTICLE 2" { say("430 No such article") } else { Move::Behave });
    let mut node = Node::new();
    pull(&node, &provider, &["--subscribe", "--every", "1"]);
    // The provider has the article again from the serving node's third pull on. That pull does not ask for it.
    let mut runs = 0;
    provider.follow(move |_, command| {
        runs += usize::from(command == "LIST");
        if command == "ARTICLE 2" && runs < 3 { say("430 No such article") } else { Move::Behave }
    });
    node.serve(&[]);
    eventually("the article is fetched", || node.count() == 3);
    assert!(provider.heard("ARTICLE 2").len() < provider.heard("GROUP").len());
}

#[test]
fn missing_articles_use_none_of_the_quota() {
    let provider = Provider::start(&articles(1..=30, "a.b"));
    provider.follow(|_, command| match command {
        "ARTICLE 30" => Move::Behave,
        _ if command.starts_with("ARTICLE") => say("430 No such article"),
        _ => Move::Behave,
    });
    let report = pull(&Node::new(), &provider, &["--quota", "1KB"]);
    assert_eq!((&report["fetched"], &report["quota_reached"]), (&json!(1), &json!(false)));
}

#[test]
fn a_group_that_is_refused_is_named_and_later_groups_are_pulled() {
    for response in ["502 Read access denied", "480 Log in to read that", "403 Overview is damaged", "503 Timeout"] {
        let provider = three_groups();
        provider.follow(move |_, command| if command == "GROUP a.b" { say(response) } else { Move::Behave });
        let node = Node::new();
        let output = node.run(&["--json", "pull", &provider.address, "--subscribe"], b"");
        assert_eq!(node.count(), 10, "{response}");
        let cause = format!("could not read 1 group: a.b (the server answered GROUP with \"{response}\")");
        assert!(!output.status.success() && complaints(&output).contains(&cause), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((&report["groups_done"], &report["first_failed"][0]["name"]), (&json!(2), &json!("a.b")));
        assert_eq!(node.status("subscriptions").as_array().unwrap().len(), 1);

        provider.behave();
        assert_eq!(pull(&node, &provider, &[])["fetched"], 5);
    }
}

#[test]
fn a_group_that_fails_once_is_tried_again_in_the_same_run() {
    let provider = three_groups();
    provider.follow(|session, command| match (session.number, command) {
        (1, "GROUP a.a") => say("502 Not on this connection"),
        _ => Move::Behave,
    });
    assert_eq!(pull(&Node::new(), &provider, &[])["fetched"], 15);
}

#[test]
fn a_broken_overview_or_list_of_descriptions_costs_no_article() {
    let provider = three_groups();
    provider.follow(|session, command| match session.group.as_str() {
        _ if command.starts_with("LIST NEWSGROUPS") => Move::HangUp,
        "a.a" if command.starts_with("OVER") => Move::SayAndHangUp("224 Overview\r\n1\tHalf a row"),
        "a.b" if command.starts_with("OVER") => say("403 Overview is damaged"),
        _ => Move::Behave,
    });
    assert_eq!(pull(&Node::new(), &provider, &[])["fetched"], 15);
}

#[test]
fn a_group_whose_articles_all_break_connections_is_left_for_later() {
    let provider = Provider::start(&[articles(1..=300, "a.a"), articles(301..=305, "a.b")].concat());
    provider.follow(|session, command| match session.group.as_str() {
        "a.a" if command.starts_with("ARTICLE") => Move::HangUp,
        _ => Move::Behave,
    });
    let node = Node::new();
    let report = node.json_of_failure(&["pull", &provider.address]);
    assert_eq!((&report["fetched"], &report["groups_failed"]), (&json!(5), &json!(1)));
    assert!(provider.heard(CONNECT).len() < 50);
    provider.behave();
    assert_eq!(pull(&node, &provider, &[])["fetched"], 300);
}

#[test]
fn too_many_connections_are_waited_out() {
    for (step, response) in [
        (CONNECT, "502 Too many connections"),
        ("AUTHINFO PASS sesame", "481 Connection limit exceeded"),
        ("AUTHINFO USER ansa", "482 Too many simultaneous sessions"),
    ] {
        let provider = three_groups();
        // The provider refuses as if an earlier connection were still open: at the start, and again after it drops one.
        provider.follow(move |session, command| match session.number {
            1 | 3 | 4 if command == step => Move::SayAndHangUp(response),
            2 if command == "ARTICLE 3" => Move::HangUp,
            _ => Move::Behave,
        });
        assert_eq!(pull_with_login(&Node::new(), &provider, &["--connections", "1"])["fetched"], 15, "{response}");
    }
}

#[test]
fn a_wrong_password_is_tried_only_once() {
    let provider = three_groups();
    provider.follow(|_, command| if command.starts_with("AUTHINFO PASS") { say("481 Wrong") } else { Move::Behave });
    let node = Node::new();
    node.fails(&["pull", &provider.address, "--user", "ansa", "--password-file", &node.file("password", "x")], "481");
    assert_eq!(provider.heard(CONNECT).len(), 1);
}

#[test]
fn a_session_that_lapses_is_made_anew() {
    for response in ["480 Authentication required", "503 Timeout"] {
        let provider = three_groups();
        let mut steps = vec!["ARTICLE 3", "OVER 1-5", "GROUP a.b", "LIST"];
        let mut lapsed = Vec::new();
        provider.follow(move |session, command| {
            if steps.last() == Some(&command) && !lapsed.contains(&session.number) {
                steps.pop();
                lapsed.push(session.number);
            }
            if lapsed.contains(&session.number) { say(response) } else { Move::Behave }
        });
        let report = pull_with_login(&Node::new(), &provider, &[]);
        assert_eq!((&report["fetched"], &report["missing"]), (&json!(15), &json!(0)), "{response}");
        assert_eq!(provider.heard("AUTHINFO PASS").len(), 5);
    }
}

#[test]
fn only_the_wanted_part_of_the_list_is_asked_for() {
    let provider = Provider::start(
        &["a.a", "a.b", "b.a", "c.a"].iter().zip(1..).map(|(group, n)| article(n, group, "x\n")).collect::<Vec<_>>(),
    );
    let flags = ["--groups", "a.*,!a.b,b.[a-m],a.a"];
    let report = pull(&Node::new(), &provider, &flags);
    assert_eq!((&report["fetched"], &report["groups"]), (&json!(2), &json!(2)));
    let expected = ["ACTIVE", "NEWSGROUPS"].map(|list| ["a.*", "b.*", "a.a"].map(|part| format!("LIST {list} {part}")));
    assert_eq!(provider.heard("LIST"), expected.concat());

    // One old server knows no patterns, and another takes no notice of them.
    for response in ["501 Syntax error", "215 Groups\r\na.a 1 1 y\r\na.b 1 1 y\r\nb.a 1 1 y\r\nc.a 1 1 y\r\n."] {
        provider
            .follow(move |_, command| if command.starts_with("LIST ACTIVE") { say(response) } else { Move::Behave });
        assert_eq!(pull(&Node::new(), &provider, &flags)["fetched"], 2);
    }
}

#[test]
fn a_flood_of_group_names_is_bounded_and_stops_nothing() {
    let provider = Provider::start(&articles(1..=5, "z.real"));
    let node = Node::new();
    for (flood, count) in [("first", 1_000_001), ("second", 10)] {
        let names: String = (0..count).map(|n| format!("{flood}.{n} 0 1 y\r\n")).collect();
        let list = format!("215 Groups\r\n{names}z.real 5 1 y\r\n.");
        provider.follow(move |_, command| if command == "LIST" { say(&list) } else { Move::Behave });
        pull(&node, &provider, &[]);
        let status = node.json(&["status"]);
        assert_eq!((&status["articles"], &status["groups"]), (&json!(5), &json!(100_000)));
    }
}

#[test]
fn a_second_subscription_says_what_it_replaces_or_adds_to_the_first() {
    let provider = three_groups();
    let mut node = Node::new();
    let subscribe = |flags: &[&str]| {
        let output = node.run(&[&["pull", &provider.address, "--subscribe"], flags].concat(), b"");
        assert!(output.status.success(), "{output:?}");
        complaints(&output)
    };
    assert!(!subscribe(&["--groups", "a.a"]).contains("Warning"));
    let text = subscribe(&["--groups", "a.b", "--every", "1"]);
    assert!(text.contains("replaces the subscription to a.a") && text.contains("--add --groups 'a.a'"), "{text}");
    let surveys = provider.heard("OVER").len();
    assert!(!subscribe(&["--add", "--groups", "a.a"]).contains("Warning"));
    assert_eq!(provider.heard("OVER").len(), surveys);
    node.fails(&["pull", &provider.address, "--subscribe", "--add"], "--groups");

    node.serve(&[]);
    for (count, group) in [(11, "a.a"), (12, "a.b")] {
        provider.add(&[article(100 + count, group, "News.\n")]);
        eventually("news is pulled", || node.count() == count as usize);
    }
}

#[test]
fn a_followed_group_that_is_empty_is_created_and_its_first_article_is_news() {
    let provider = Provider::start(&[]);
    for group in ["a.quiet", "b.other"] {
        provider.empty(group);
    }
    let mut node = Node::new();
    node.json(&["subscriber", "add", "all", "--groups", "*", "--edition", "raw", "--write", &node.path("out")]);
    pull(&node, &provider, &["--groups", "a.*", "--subscribe", "--every", "1"]);
    assert_eq!(group_names(&node), ["a.quiet"]);
    provider.add(&articles(1..=1, "a.quiet"));
    node.serve(&[]);
    eventually("it is passed on", || node.json(&["subscriber", "list"])[0]["delivered"] == 1);
}

#[test]
fn a_subscription_outlives_a_hostile_article() {
    let provider = Provider::start(&articles(1..=1, "a.b"));
    let mut node = Node::new();
    pull(&node, &provider, &["--subscribe", "--every", "1"]);
    let lock = format!("Cancel-Lock: sha256:{}\n", "A".repeat(70_000));
    provider.add(&[lock + &article(2, "a.b", "x\n")]);
    node.serve(&[]);
    eventually("the article is asked for", || !provider.heard("ARTICLE 2").is_empty());
    provider.follow(|_, command| if command == "ARTICLE 2" { say("430 No such article") } else { Move::Behave });
    let next = article(3, "a.b", "x\n");
    provider.add(std::slice::from_ref(&next));
    eventually("later news is pulled", || node.has(&next));
}

#[test]
fn the_doctor_tells_of_a_subscription_that_cannot_read_a_group() {
    let provider = three_groups();
    let mut node = Node::new();
    pull(&node, &provider, &["--subscribe", "--every", "1"]);
    provider.follow(|_, command| if command == "GROUP a.b" { say("502 Read access denied") } else { Move::Behave });
    node.serve(&[]);
    let is_told =
        || String::from_utf8(node.run(&["doctor"], b"").stdout).unwrap().contains("could not read 1 group: a.b");
    eventually("the trouble shows", is_told);
    provider.behave();
    eventually("the trouble is over", || !is_told());
}
