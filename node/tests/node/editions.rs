//! Every way of getting articles out of a node keeps to the edition that it is given: Cur, Pur or Raw.

use std::{collections::BTreeSet, fs};

use serde_json::json;

use crate::{
    client::Client,
    harness::{Node, article, eventually, id_of, workload},
    http::basic,
    outfeeds::{drained, sink},
};

fn by(author: &str, n: u32, body: &str) -> String {
    article(n, "a.b", body).replace("Ansa <ansa@", &format!("{author} <{author}@"))
}

/// Feeds the node four articles. Article 2 ends up in Cur, 1 and 3 only in Pur, and 4 only in Raw. Article 3 was once in Cur.
fn with_each_edition(node: &Node) -> [String; 4] {
    let articles =
        [by("non", 1, "Unknown.\n"), by("new", 2, "Wanted.\n"), by("was", 3, "Demoted.\n"), by("bad", 4, "Spam.\n")];
    node.feed(&articles);
    for (verdict, author) in [("vouch", "was"), ("vouch", "new"), ("clear", "was"), ("ban", "bad")] {
        node.json(&["author", verdict, &format!("{author} <{author}@made-up.example>")]);
    }
    articles
}

/// Sends every command that could tell a newsreader about the articles, and returns all the responses.
fn everything_said(client: &mut Client) -> String {
    let mut commands = vec!["NEWNEWS * 20200101 000000".to_owned(), "LIST COUNTS".into(), "LISTGROUP a.b".into()];
    commands.extend(["STAT", "NEXT", "ARTICLE", "LAST", "LAST", "OVER"].map(String::from));
    let numbers = (1..=9).map(|n| n.to_string());
    let ids = (1..=4).map(|n| format!("<{n}@made-up.example>"));
    for which in numbers.chain(ids).chain(["1-".into()]) {
        let verbs = [
            "ARTICLE",
            "HEAD",
            "BODY",
            "STAT",
            "OVER",
            "XOVER",
            "HDR Message-ID",
            "XHDR From",
            "HDR Path",
            "HDR :bytes",
        ];
        commands.extend(verbs.map(|verb| format!("{verb} {which}")));
        commands.push(format!("XPAT Subject {which} *"));
    }
    let has_block =
        |line: &str| ["211", "215", "220", "221", "222", "224", "225", "230"].iter().any(|code| line.starts_with(code));
    let mut responses = String::new();
    for command in &commands {
        let line = client.ask(command);
        responses += &format!("{line}\n");
        if has_block(&line) {
            responses += &client.block();
        }
    }
    responses
}

/// The numbers of the four test articles of which a text reveals the id, subject, author or body.
fn told_of(text: &str) -> Vec<u32> {
    let signs = [(1, "non@", "Unknown."), (2, "new@", "Wanted."), (3, "was@", "Demoted."), (4, "bad@", "Spam.")];
    let is_told = |&(n, from, body): &(u32, &str, &str)| {
        [&format!("<{n}@"), &format!("Number {n}"), from, body].iter().any(|sign| text.contains(sign))
    };
    signs.into_iter().filter(is_told).map(|(n, ..)| n).collect()
}

#[test]
fn a_cur_client_gets_nothing_outside_cur_by_any_way() {
    let mut node = Node::serving(&[]);
    let articles = with_each_edition(&node);
    node.serve(&["--reader-edition", "cur"]);

    let said = everything_said(&mut node.connect());
    assert_eq!(told_of(&said), [2]);
    assert!(said.contains("\na.b 6 6 1 y\n211 1 6 6 a.b\n6\n"), "{said}");
    for (edition, expected) in [("cur", &[2][..]), ("pur", &[1, 2, 3]), ("raw", &[1, 2, 3, 4])] {
        node.add_user(edition, &["--edition", edition]);
        assert_eq!(told_of(&everything_said(&mut node.log_in(edition))), expected);
    }

    let (peer, taken) = sink();
    let sent = || told_of(&std::mem::take(&mut *taken.lock().unwrap()).concat());
    let added = node.json(&["peer", "add", "far.example", "--to", &peer.address, "--from", "127.0.0.1", "--history"]);
    drained(&node);
    assert_eq!((&added["withheld"], sent(), peer.count("CHECK")), (&json!(3), vec![2], 1));
    node.connect().expect("X-RETRANSFER-TO far.example", "290");
    eventually("the job is done", || node.json(&["retransfer", "--list"])[0]["done"] == true);
    assert_eq!((sent(), peer.count("CHECK")), (vec![2], 2));

    // A member that may have only Cur gets the same exchange, to the byte, as from a node that holds nothing else.
    let only_cur = Node::serving(&[]);
    only_cur.json(&["import", "--grade", "good", &only_cur.file("wanted", &articles[1])]);
    let [first, second] = [&node, &only_cur].map(|inviter| {
        let member = Node::new();
        let ticket = inviter.invite(&["--edition", "cur"]);
        let size = member.json(&["join", &ticket, "--dry-run"]);
        let report = member.json(&["join", &ticket]);
        (size["articles"].clone(), report["reconcile_bytes"].clone(), member.status("editions"), member.status("root"))
    });
    assert_eq!((&first, &first.2), (&second, &json!({"cur": 1, "pur": 1, "raw": 1})));
    let view_of_raw = Node::new();
    assert_eq!(view_of_raw.json(&["join", &node.invite(&[])])["fetched"], 4);

    crate::intruder::assert_fetches_only(&node, &articles, &articles[1]);
}

#[test]
fn search_the_web_and_imap_keep_to_the_edition_too() {
    let mut node = Node::serving(&[]);
    with_each_edition(&node);
    node.serve_readers(&[]);
    let paths = Node::every_path(4, &node.author_ids());
    node.serve_readers(&["--reader-edition", "cur"]);
    let on_the_web = |headers: &[&str], edition: &str| {
        let ask = |path: &String| {
            node.request(
                &format!("{path}{}edition={edition}", if path.contains('?') { '&' } else { '?' }),
                headers,
                None,
            )
        };
        let counts = ask(&"/api/v1/search?q=unknown|wanted|demoted|spam".into()).body;
        let counts: serde_json::Value = serde_json::from_str(&counts).unwrap();
        let told = told_of(&paths.iter().map(|path| ask(path).body).collect::<String>());
        let group = serde_json::from_str::<serde_json::Value>(&ask(&"/api/v1/group/a.b".into()).body).unwrap();
        let authors = json!(counts["authors"].as_array().unwrap().len());
        for count in [
            &counts["total"],
            &counts["years"]["1999"],
            &counts["groups"][0]["articles"],
            &authors,
            &group["total"],
            &group["articles"],
        ] {
            assert_eq!(*count, told.len());
        }
        told
    };
    let by_imap = |name| {
        let mut mail = node.imap(name);
        let commands = ["SELECT a.b", "FETCH 1:* (ENVELOPE BODY[])", "UID FETCH 1:99 RFC822"];
        let told = told_of(&commands.map(|command| mail.ok(command)).concat());
        for command in ["SEARCH ALL", "UID SORT (DATE) UTF-8 ALL", "UID THREAD REFERENCES UTF-8 ALL"] {
            assert_eq!(mail.ok(command).matches(char::is_numeric).count(), told.len(), "{command}");
        }
        assert!(mail.ok("STATUS a.b (MESSAGES)").contains(&format!("MESSAGES {}", told.len())));
        told
    };
    assert_eq!(on_the_web(&[], "raw"), [2]);
    for (edition, expected) in [("cur", &[2][..]), ("pur", &[1, 2, 3]), ("raw", &[1, 2, 3, 4])] {
        node.add_user(edition, &["--edition", edition]);
        let found = node.json(&["search", "number", "--edition", edition]).to_string();
        let told = [on_the_web(&[&basic(edition)], "raw"), by_imap(edition), told_of(&found)];
        assert_eq!(told, [expected; 3]);
    }
    assert_eq!(on_the_web(&[&basic("raw")], "cur"), [2]);
    node.json(&["takedown", "1@made-up.example"]);
    node.json(&["author", "ban", "3@made-up.example"]);
    assert_eq!([on_the_web(&[&basic("pur")], "raw"), by_imap("pur")], [[2]; 2]);
}

#[test]
fn an_accounts_own_pages_and_pop3_keep_to_its_edition_also_after_that_is_narrowed() {
    let mut node = Node::serving(&[]);
    with_each_edition(&node);
    node.add_user("ansa", &["--edition", "raw", "--post"]);
    node.serve_readers(&["--reader-edition", "cur", "--pop3", "127.0.0.1:0"]);
    let ids = [1, 2, 3, 4].map(|n| format!("<{n}@made-up.example>"));
    let authors = node.visitor("ansa").page("/api/v1/summary");
    let authors: serde_json::Value = serde_json::from_str(&authors).unwrap();
    let told = || {
        let ansa = node.visitor("ansa");
        let get = |path: &str| node.request(path, &[&ansa.cookie], None).body;
        let mut said = ansa.send("/my/group", &[("group", "a.b"), ("do", "follow")]).body;
        let mut pop3 = node.pop3("ansa");
        let messages = pop3.list("LIST", "+OK").lines().count();
        let mailed: String = (1..=messages).map(|n| pop3.list(&format!("RETR {n}"), "+OK")).collect();
        for id in &ids {
            said += &ansa.send("/my/article", &[("id", id), ("do", "star")]).body;
            said += &ansa.send("/my/thread", &[("id", id), ("do", "follow")]).body;
            said += &get(&format!("/my/post/{}", &id[1..id.len() - 1]));
            said += &get(&format!("/post?reply={}", id.replace('<', "%3C").replace('>', "%3E")));
        }
        said += &["/", "/my/stars", "/my/unread?group=a.b", "/my/posts"].map(get).concat();
        for verb in ["hide", "unhide"] {
            for author in authors["authors"].as_array().unwrap() {
                said += &ansa.send("/my/author", &[("author", author["id"].as_str().unwrap()), ("do", verb)]).body;
            }
            said += &get("/my/hidden");
        }
        [told_of(&said), told_of(&mailed)]
    };
    assert_eq!(told(), [[1, 2, 3, 4]; 2]);
    node.add_user("ansa", &["--edition", "cur", "--post"]);
    assert_eq!(told(), [[2]; 2]);
}

#[test]
fn a_promotion_is_news_to_readers_feeds_and_members_and_outlasts_a_reindex() {
    let mut node = Node::serving(&[]);
    let (peer, taken) = sink();
    let member = Node::serving(&[]);
    node.json(&["peer", "add", "far.example", "--to", &peer.address]);
    member.json(&["join", &node.invite(&["--edition", "cur"])]);
    let articles = workload(1, 600);
    for some in articles.chunks(50) {
        node.feed(some);
    }
    let in_cur = node.status("editions")["cur"].as_u64().unwrap() as usize;
    assert!(in_cur > 550);
    drained(&node);
    let sent: BTreeSet<_> = taken.lock().unwrap().iter().map(|article| id_of(article).to_owned()).collect();
    assert!(sent.len() >= in_cur && sent.contains(id_of(&articles[0])));
    eventually("the member has them in Cur", || member.status("editions")["cur"].as_u64() >= Some(in_cur as u64));

    node.serve(&["--reader-edition", "cur"]);
    let listed = |node: &Node| {
        let mut client = node.connect();
        (client.ask("GROUP demo.rec.bread"), client.list("OVER 1-", "224"), client.list("LIST COUNTS", "215"))
    };
    let before = listed(&node);
    node.json(&["reindex"]);
    assert_eq!(listed(&node), before);
    node.kill();
    fs::remove_dir_all(node.data.join("index")).unwrap();
    node.serve(&["--reader-edition", "cur"]);
    assert_eq!(listed(&node), before);
}

#[test]
fn the_best_source_counts_also_when_it_only_offers() {
    let node = Node::serving(&[]);
    let why = || node.json(&["why", "1@made-up.example"])["edition"].clone();
    node.json(&["import", "--grade", "bad", &node.file("one", article(1, "a.b", "x\n"))]);
    assert_eq!(why(), "raw");
    node.feeder().expect("CHECK <1@made-up.example>", "438");
    assert_eq!(why(), "pur");
    node.json(&["peer", "add", "feeder.example", "--grade", "good"]);
    node.connect().expect("IHAVE <1@made-up.example>", "435");
    assert_eq!(why(), "cur");
}

#[test]
fn the_operator_reviews_purgatory_and_previews_a_policy() {
    let mut node = Node::serving(&[]);
    with_each_edition(&node);
    node.import(&[by("non", 5, "Again.\n")]);
    let review = node.json(&["author", "review"]);
    assert_eq!(
        (review.as_array().unwrap().len(), &review[0]["articles"], &review[0]["latest"]),
        (2, &json!(2), &json!("<5@made-up.example>"))
    );
    assert_eq!(node.json(&["author", "show", "<4@made-up.example>"])["standing"], "bad");

    node.configure("[[curation.rules]]\nkind = \"no\"\nsubject = \"* [25]\"\n");
    node.serve(&[]);
    let before = json!({"cur": 1, "pur": 4, "raw": 5});
    assert_eq!(
        (node.json(&["policy", "preview"])["moved"].clone(), node.status("policy_pending")),
        (json!(2), json!(true))
    );
    assert_eq!(node.status("editions"), before);
    node.json(&["policy", "apply"]);
    assert_eq!(node.json(&["why", "<2@made-up.example>"])["reasons"][0], "Curation rule 1 excludes it.");
    assert_eq!(node.status("editions"), json!({"cur": 0, "pur": 2, "raw": 5}));
    node.configure("");
    node.json(&["policy", "apply"]);
    assert_eq!(node.status("editions"), before);
}

#[test]
fn a_takedown_is_gone_by_every_way_and_does_not_come_back() {
    let node = Node::serving(&[]);
    let holder = Node::serving(&[]);
    let articles = with_each_edition(&node);
    holder.import(&articles);
    node.json(&["takedown", "<2@made-up.example>"]);
    node.json(&["takedown", "3@made-up.example", "--purge"]);
    node.feed(&articles);
    assert_eq!(
        (node.import(&articles)["stored"].clone(), node.json(&["join", &holder.invite(&[])])["fetched"].clone()),
        (json!(0), json!(0))
    );
    assert_eq!(told_of(&everything_said(&mut node.connect())), [1, 4]);
    node.fails(&["why", "<2@made-up.example>"], "taken down");

    let packs =
        std::process::Command::new("sh").args(["-c", "zcat archive/packs/*.gz"]).current_dir(&node.data).output();
    assert_eq!(told_of(&String::from_utf8(packs.unwrap().stdout).unwrap()), [1, 2, 4]);
}
