//! Posts, cancels, and the list of groups.

use crate::harness::{Node, article, header};

const POST: &str = "From: Ansa <ansa@made-up.example>\nNewsgroups: a.b\nSubject: Hello\n\nHello.\n";
/// This is the lock for the key `c2VzYW1l`, as `openssl dgst -sha256` computes it.
const LOCK: &str = "Cancel-Lock: sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\n";

#[test]
fn only_an_account_that_may_post_posts_and_only_where_posts_are_taken() {
    let node = Node::serving(&[]);
    for flags in [&["a.b"][..], &["a.mod", "--moderated"], &["a.shut", "--closed"]] {
        node.json(&[&["group", "add"], flags].concat());
    }
    node.connect().expect("POST", "440");
    node.add_user("ansa", &["--post"]);
    node.add_user("ciro", &[]);
    node.connect().expect("POST", "480");
    node.log_in("ciro").expect("POST", "440");
    let mut client = node.log_in("ansa");
    for (groups, more, response) in [
        ("a.b,no.such", "Message-ID: <1@made-up.example>\n", "240"),
        ("a.b", "Message-ID: <1@made-up.example>\n", "441 Refused: its Message-ID has been used"),
        ("no.such", "", "441 Refused: none of its groups"),
        ("a.b,a.shut", "", "441 Refused: a.shut takes no posts"),
        ("a.b,a.mod", "", "441 Refused: a.mod is moderated"),
        ("a.mod", "Approved: mod@made-up.example\n", "240"),
    ] {
        let line = client.submit("POST", &format!("{more}{}", POST.replace("a.b", groups)));
        assert!(line.starts_with(response), "{line}");
    }
    let text = client.list("ARTICLE <1@made-up.example>", "220");
    assert_eq!(
        (header(&text, "Path"), header(&text, "Xref")),
        ("node.example!.POSTED!not-for-mail", "node.example a.b:1")
    );
    assert_eq!(
        client.list("HDR :bytes <1@made-up.example>", "225"),
        format!("0 {}\n", text.len() + text.lines().count())
    );
    node.json(&["user", "remove", "ansa"]);
    client.expect("POST", "440");
}

#[test]
fn an_account_can_withdraw_its_own_posts_and_no_others() {
    let node = Node::serving(&[article(9, "a.b", "x\n")]);
    for name in ["ansa", "ciro"] {
        node.add_user(name, &["--post"]);
    }
    let mut ansa = node.log_in("ansa");
    let mut ciro = node.log_in("ciro");
    for (n, request) in [(1, "Control: cancel"), (2, "Supersedes:")] {
        let original = format!("Message-ID: <{n}@made-up.example>\n{POST}");
        let withdrawal = format!("{request} <{n}@made-up.example>\n{POST}");
        assert!(
            [ansa.submit("POST", &original), ciro.submit("POST", &withdrawal)]
                .iter()
                .all(|line| line.starts_with("240"))
        );
        assert!(node.has(&original));
        assert!(ansa.submit("POST", &withdrawal).starts_with("240") && !node.has(&original));
    }
    assert_eq!(ansa.list("LIST COUNTS", "215"), "a.b 5 1 3 y\ncontrol.cancel 2 1 2 y\n");
}

#[test]
fn a_cancel_needs_the_key_whichever_comes_first_and_history_is_not_obeyed() {
    let mut node = Node::serving(&[]);
    let target = |n| format!("{LOCK}{}", article(n, "a.b", "x\n"));
    let cancel = |n: u32, key| {
        format!("Control: cancel <{n}@made-up.example>\nCancel-Key: sha256:{key}\n{}", article(100 + n, "a.b", "x\n"))
    };
    let unlocked = article(7, "a.b", "x\n");
    node.feed(&[target(1), target(2), target(3), unlocked.clone()]);
    node.feed(&[
        cancel(1, "c2VzYW1l"),
        cancel(2, "d3Jvbmc="),
        cancel(4, "c2VzYW1l"),
        cancel(5, "d3Jvbmc="),
        cancel(7, "c2VzYW1l"),
    ]);
    node.import(&[cancel(3, "c2VzYW1l")]);
    node.kill();
    std::fs::remove_dir_all(node.data.join("index")).unwrap();
    node.serve(&[]);
    node.feed(&[target(4), target(5), target(6), cancel(6, "c2VzYW1l"), target(1)]);
    assert_eq!([1, 2, 3, 4, 5, 6, 7].map(|n| node.has(&target(n))), [false, true, true, false, true, false, true]);

    // A member that still has the cancelled article does not bring it back.
    let holder = Node::serving(&[target(1), article(8, "a.b", "x\n")]);
    assert_eq!(node.json(&["join", &holder.invite(&[])])["fetched"], 1);
    assert!(!node.has(&target(1)));
}

#[test]
fn the_operator_posts_a_body_or_an_article_without_set_up() {
    let node = Node::serving(&[]);
    let posted = |args: &[&str], text: &str| {
        let id = node.json_with(&[&["post"], args].concat(), text.as_bytes())["message_id"].clone();
        node.connect().list(&format!("ARTICLE {}", id.as_str().unwrap()), "220")
    };
    let text = posted(&["--groups", "new.group", "--header", "Subject: Tides"], "Note: caf\u{e9}\n");
    assert!(text.ends_with("\n\nNote: caf\u{e9}\n") && header(&text, "Content-Type").contains("UTF-8"));
    assert_eq!((header(&text, "Subject"), header(&text, "Xref")), ("Tides", "node.example new.group:1"));
    let text = posted(&["--header", "Subject: Other"], &format!("\u{feff}{}", POST.replace('\n', "\r\n")));
    assert!(
        text.ends_with("\n\nHello.\n")
            && header(&text, "Subject") == "Other"
            && header(&text, "From").starts_with("Ansa")
    );
    assert!(!node.run(&["post", "--groups", "a.b", "--header", "Subject: x\nApproved: y"], b"x\n").status.success());
}

#[test]
fn articles_that_ask_not_to_be_archived_follow_the_policy() {
    let articles = [
        format!("X-No-Archive: Yes\n{}", article(1, "a.b", "x\n")),
        article(2, "a.b", "x-no-archive: yes\n"),
        article(3, "a.b", "\nX-No-Archive: yes\n"),
    ];
    let keeper = Node::serving(&articles);
    let refuser = Node::new();
    refuser.configure("[policy]\nx_no_archive = \"refuse\"\n");
    assert_eq!(refuser.import(&articles)["skipped"], 2);
    assert_eq!(refuser.json(&["join", &keeper.invite(&[])])["refused"], 2);
    assert_eq!((keeper.count(), refuser.count()), (3, 1));
}

#[test]
fn a_server_is_replaced_with_its_groups_and_numbers() {
    let node = Node::serving(&[]);
    let active =
        node.file("active", "a.b 0000000070 0000000003 y\r\na.mod 0000000000 0000000001 m\r\na.old 0 1 =a.b\r\n");
    node.json(&["group", "load", &active, &node.file("newsgroups", b"a.b\t\tBees \xe9\n"), "--keep-numbers"]);
    node.json(&[
        "import",
        "--keep-numbers",
        &node.file("42", format!("Xref: old a.b:42\n{}", article(1, "a.b", "x\n"))),
    ]);
    node.feed(&[article(2, "a.b", "x\n")]);
    node.json(&["group", "remove", "a.mod"]);
    let mut client = node.connect();
    assert_eq!(client.list("LIST", "215"), "a.b 71 42 y\na.old 0 1 n\n");
    assert_eq!(client.list("LIST NEWSGROUPS", "215"), "a.b\tBees é\n");
    client.expect("GROUP a.old", "211 0 1 0 a.old");
    client.expect("NEXT", "420");
    node.fails(&["group", "load", &node.file("wrong", "a.b\tBees\n")], "line 1");
}
