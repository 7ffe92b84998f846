//! Tests of the IMAP server, with a client that shares no code with the node.

use crate::{
    client::Client,
    harness::{Node, article},
    web::reply,
};

pub(crate) struct ImapClient(Client);

impl Node {
    pub(crate) fn imap(&self, name: &str) -> ImapClient {
        let mut mail = ImapClient(Client::connect(self.address("imap")));
        mail.ok(&format!("LOGIN {name} \"{name} {name}\""));
        mail
    }
}

impl ImapClient {
    /// Sends a command. Returns its untagged responses with LF line ends, and its tagged response.
    pub(crate) fn ask(&mut self, command: &str) -> (String, String) {
        self.0.send(&format!("tag {command}\r\n"));
        let mut text = String::new();
        loop {
            let mut line = String::new();
            assert_ne!(std::io::BufRead::read_line(&mut self.0.stream, &mut line).unwrap(), 0, "{command}: {text}");
            match line.strip_prefix("tag ") {
                Some(result) => return (text, result.trim_end().into()),
                None => text += &line.replace("\r\n", "\n"),
            }
        }
    }

    #[track_caller]
    pub(crate) fn ok(&mut self, command: &str) -> String {
        let (text, result) = self.ask(command);
        assert!(result.starts_with("OK"), "{command}: {result}");
        text
    }
}

/// Starts a node with these articles and two accounts, and logs in as `ansa` with `a.b` selected.
fn selected(articles: &[String]) -> (Node, ImapClient) {
    let mut node = Node::serving(articles);
    for name in ["ansa", "bo"] {
        node.add_user(name, &["--edition", "raw"]);
    }
    node.serve_readers(&[]);
    let mut mail = node.imap("ansa");
    mail.ok("SELECT a.b");
    (node, mail)
}

#[test]
fn nothing_is_read_without_a_login_or_changed_with_one() {
    let (node, mut mail) = selected(&[article(1, "a.b", "Text.\n")]);
    let changes = ["CREATE x", "DELETE a.b", "RENAME a.b x", "COPY 1 a.b", "STORE 1 +FLAGS (\\Deleted)"];
    for command in changes.into_iter().chain(["APPEND a.b {1+}\r\nx", "APPEND a.b {99999999}", "SELECT c.d"]) {
        assert!(mail.ask(command).1.starts_with("NO"), "{command}");
    }
    for command in ["FETCH 1 UID", "FROB", "LOGIN a b"] {
        assert!(mail.ask(command).1.starts_with("BAD"), "{command}");
    }
    node.json(&["user", "remove", "ansa"]);
    mail.0.expect("tag NOOP", "* BYE");

    let mut stranger = ImapClient(Client::connect(node.address("imap")));
    assert!(stranger.ask("LIST \"\" *").1.starts_with("BAD") && stranger.ask("LOGIN bo wrong").1.starts_with("NO"));
    stranger.0.expect("tag AUTHENTICATE PLAIN", "+ ");
    stranger.0.expect("AGJvAGJvIGJv", "tag OK");
    stranger.0.expect(&"x".repeat(70_000), "* BYE");
}

#[test]
fn expunging_succeeds_and_removes_nothing() {
    let (_node, mut mail) = selected(&[article(1, "a.b", "Text.\n")]);
    assert_eq!(mail.ok("EXPUNGE"), "");
    assert_eq!(mail.ok("FETCH 1 UID"), "* 1 FETCH (UID 1)\n");
    mail.ok("CLOSE");
    assert!(mail.ask("EXPUNGE").1.starts_with("BAD"));
}

#[test]
fn quoted_strings_may_be_utf_8() {
    let (node, mut mail) = selected(&[article(1, "a.b", "Bonn.\n"), article(2, "a.b", "In \"Köln\".\n")]);
    for criteria in [r#"BODY "Köln""#, r#"CHARSET UTF-8 BODY "\"köln\"""#, "BODY {7+}\r\n\"Köln\" TEXT \"ö\""] {
        assert_eq!(mail.ok(&format!("SEARCH {criteria}")), "* SEARCH 2\n");
    }
    node.json_with(&["user", "add", "cy", "--password-stdin"], "passwörd1".as_bytes());
    ImapClient(Client::connect(node.address("imap"))).ok("LOGIN cy \"passwörd1\"");
}

#[test]
fn a_long_message_comes_in_its_place_and_is_then_seen() {
    let long = "A line of a long text.\n".repeat(10_000);
    let (_node, mut mail) =
        selected(&[article(1, "a.b", "One.\n"), article(2, "a.b", &long), article(3, "a.b", "Six.\n")]);
    let expected = |n: usize, body: &str| {
        let size = body.len() + body.lines().count();
        let start = &body[..2];
        format!("* {n} FETCH (UID {n} BODY[TEXT] {{{size}}}\n{body} BODY[TEXT]<0> {{2}}\n{start} FLAGS (\\Seen))\n")
    };
    let all = expected(1, "One.\n") + &expected(2, &long) + &expected(3, "Six.\n");
    assert!(mail.ok("UID FETCH 1:* (BODY[TEXT] BODY[TEXT]<0.2>)") == all);
    assert_eq!(mail.ok("SEARCH UNSEEN"), "* SEARCH\n");
}

#[test]
fn an_account_cannot_fill_the_journal_with_flags() {
    let (node, mut mail) = selected(&(1..=1000).map(|n| article(n, "a.b", "Text.\n")).collect::<Vec<_>>());
    let odd: Vec<_> = (1..1000).step_by(2).map(|n| n.to_string()).collect();
    mail.ok(&format!("STORE {} +FLAGS.SILENT (\\Seen)", odd.join(",")));
    let mut is_limited = false;
    for sign in ["+", "-"].iter().cycle().take(1000) {
        let (_, result) = mail.ask(&format!("STORE 2 {sign}FLAGS (\\Seen)"));
        if result.starts_with("NO [LIMIT]") {
            is_limited = true;
            break;
        }
    }
    assert!(is_limited);
    assert!(mail.ok("FETCH 4 BODY[TEXT]").ends_with("Text.\n)\n"));
    let mut other = node.imap("bo");
    other.ok("SELECT a.b");
    other.ok("STORE 2 +FLAGS (\\Seen)");
}

#[test]
fn groups_are_folders() {
    let (_node, mut mail) = selected(&[article(1, "a.b,a.b.c,d.e.f", "Text.\n")]);
    for (command, expected) in [
        ("LIST \"\" \"\"", "(\\Noselect) \".\" \"\""),
        (
            "LIST \"\" %",
            "(\\Noinferiors) \".\" INBOX|(\\Noselect \\HasChildren) \".\" \"a\"|(\\Noselect \\HasChildren) \".\" \"d\"",
        ),
        ("LIST a. *", "(\\HasChildren) \".\" \"a.b\"|(\\HasNoChildren) \".\" \"a.b.c\""),
        ("SUBSCRIBE d.e.f", ""),
        ("LSUB \"\" d*", "() \".\" \"d.e.f\""),
        ("LSUB \"\" d.%", "(\\Noselect) \".\" \"d.e\""),
        ("UNSUBSCRIBE d.e.f", ""),
        ("LSUB \"\" d*", ""),
    ] {
        assert_eq!(mail.ok(command).lines().map(|line| &line[7..]).collect::<Vec<_>>().join("|"), expected);
    }
    assert!(mail.ok("SELECT inbox").contains("* 0 EXISTS"));
}

#[test]
fn flags_and_subscriptions_belong_to_an_account_and_last() {
    let (mut node, mut mail) = selected(&[1, 2, 3].map(|n| article(n, "a.b", "Text.\n")));
    assert!(mail.ok("FETCH 1 BODY[TEXT]").ends_with("Text.\n FLAGS (\\Seen))\n"));
    assert_eq!(
        mail.ok("UID STORE 2:* +FLAGS (\\Seen)"),
        "* 2 FETCH (UID 2 FLAGS (\\Seen))\n* 3 FETCH (UID 3 FLAGS (\\Seen))\n"
    );
    for command in
        ["STORE 2 -FLAGS.SILENT (\\Seen)", "FETCH 2 BODY.PEEK[]", "EXAMINE a.b", "FETCH 2 BODY[]", "SUBSCRIBE a.b"]
    {
        assert!(!mail.ok(command).contains("FLAGS (\\Seen))"), "{command}");
    }
    node.kill();
    std::fs::remove_dir_all(node.data.join("index")).unwrap();
    node.serve_readers(&[]);
    for (name, unseen, subscriptions) in [("ansa", 1, 1), ("bo", 3, 0)] {
        let mut mail = node.imap(name);
        assert_eq!(
            mail.ok("STATUS a.b (MESSAGES UNSEEN UIDNEXT)"),
            format!("* STATUS \"a.b\" (MESSAGES 3 UNSEEN {unseen} UIDNEXT 4)\n")
        );
        assert_eq!(mail.ok("LSUB \"\" a*").lines().count(), subscriptions);
    }
}

#[test]
fn sizes_sections_and_structure_agree() {
    let mime =
        article(2, "a.b", "--b\n\nSee this.\n--b\nContent-Type: message/rfc822\n\nSubject: In\n\nInner.\n--b--\n");
    let mime = mime.replacen("Date:", "Content-Type: multipart/mixed; boundary=b\nDate:", 1);
    let (_node, mut mail) =
        selected(&[article(1, "a.b", ".Dot.\n"), mime, "Newsgroups: a.b\nSubject: No body\nLines: 0\n".into()]);
    for n in 1..=3 {
        let text = mail.ok(&format!("FETCH {n} (RFC822.SIZE BODY.PEEK[]<0.393216>)"));
        let (first, rest) = text.split_once('\n').unwrap();
        let size = rest.strip_suffix(")\n").unwrap().replace('\n', "\r\n").len();
        assert_eq!(first, format!("* {n} FETCH (RFC822.SIZE {size} BODY[]<0> {{{size}}}"));
    }
    let ansa = "((\"Ansa\" NIL \"ansa\" \"made-up.example\"))";
    let text = |bytes| format!("(\"TEXT\" \"PLAIN\" (\"CHARSET\" \"US-ASCII\") NIL NIL \"7BIT\" {bytes} 1)");
    let inner =
        format!("(\"MESSAGE\" \"RFC822\" NIL NIL NIL \"7BIT\" 21 (NIL \"In\"{}) {} 3)", " NIL".repeat(8), text(6));
    for (request, expected) in [
        (
            "1 ENVELOPE",
            format!(
                "ENVELOPE (\"Fri, 01 Jan 1999 00:01:00 +0000\" \"Number 1\" {ansa} {ansa} {ansa} NIL NIL NIL NIL \"<1@made-up.example>\")"
            ),
        ),
        ("1 INTERNALDATE", "INTERNALDATE \"01-Jan-1999 00:01:00 +0000\"".into()),
        (
            "1 BODY.PEEK[HEADER.FIELDS (subject X-No)]",
            "BODY[HEADER.FIELDS (subject X-No)] {21}\nSubject: Number 1\n\n".into(),
        ),
        ("1 BODY.PEEK[1]<1.3>", "BODY[1]<1> {3}\nDot".into()),
        ("1 BODY.PEEK[TEXT]<99.3>", "BODY[TEXT]<99> {0}\n".into()),
        ("2 BODY", format!("BODY ({}{inner} \"MIXED\")", text(9))),
        ("2 BODY.PEEK[1]", "BODY[1] {9}\nSee this.".into()),
        ("2 BODY.PEEK[2.MIME]", "BODY[2.MIME] {32}\nContent-Type: message/rfc822\n\n".into()),
        ("2 BODY.PEEK[2.HEADER]", "BODY[2.HEADER] {15}\nSubject: In\n\n".into()),
        ("2 BODY.PEEK[2.1]", "BODY[2.1] {6}\nInner.".into()),
        ("2 BODY.PEEK[1.1]", "BODY[1.1] {0}\n".into()),
    ] {
        assert_eq!(mail.ok(&format!("FETCH {request}")), format!("* {} FETCH ({expected})\n", &request[..1]));
    }
}

#[test]
fn search_sort_and_thread() {
    let (node, mut mail) = selected(&[
        article(0, "a.b", "Gone.\n"),
        reply(3, &[1], "Rye, a longer text.\n").replace("Number 3", "Re: Number 1"),
        article(1, "a.b", "Rye.\n"),
        reply(2, &[1], "Café.\n").replace("Ansa <ansa", "Bo <bo"),
        article(4, "a.b", "Wheat.\n").replace("Number 4", "Re: number 1").replace("Fri, 01 Jan", "Sat, 02 Jan"),
        reply(5, &[8], "Oats.\n"),
        reply(6, &[8], "Spelt.\n"),
    ]);
    node.json(&["takedown", "0@made-up.example"]);
    assert_eq!(mail.ask("FETCH 1 UID"), (String::new(), "NO [EXPUNGEISSUED] Some of those articles are gone".into()));
    assert_eq!(mail.ok("NOOP"), "* 1 EXPUNGE\n");
    for (command, expected) in [
        ("SEARCH BODY RYE", "SEARCH 1 3"),
        ("UID SEARCH OR FROM bo@ SUBJECT \"re: num\" NOT 3", "SEARCH 3 7"),
        ("SEARCH CHARSET UTF-8 TEXT {5+}\r\nCAFÉ", "SEARCH 2"),
        ("SEARCH SINCE 2-Jan-1999 UNSEEN UID 3:*", "SEARCH 6"),
        ("SEARCH HEADER References \"\" SMALLER 9999 ON 1-Jan-1999", "SEARCH 2 3 4 5"),
        ("SEARCH DELETED", "SEARCH"),
        ("SORT (SUBJECT REVERSE DATE) UTF-8 ALL", "SORT 6 3 1 2 4 5"),
        ("UID SORT (REVERSE FROM SIZE) UTF-8 1:3", "SORT 3 2 4"),
        ("THREAD REFERENCES UTF-8 ALL", "THREAD (1 (2)(3)(6))((4)(5))"),
        ("UID THREAD ORDEREDSUBJECT UTF-8 1:3,6", "THREAD (2 (4)(7))(3)"),
    ] {
        assert_eq!(mail.ok(command), format!("* {expected}\n"), "{command}");
    }
}

#[test]
fn an_idling_client_hears_what_comes_and_goes() {
    let (node, mut mail) = selected(&[article(1, "a.b", "Text.\n")]);
    mail.0.expect("tag IDLE", "+ ");
    node.feed(&[article(2, "a.b", "News.\n")]);
    assert_eq!(mail.0.line(), "* 2 EXISTS");
    node.json(&["takedown", "1@made-up.example"]);
    assert_eq!(mail.0.line(), "* 1 EXPUNGE");
    mail.0.expect("DONE", "tag OK");
    assert_eq!(mail.ok("FETCH 1:* UID"), "* 1 FETCH (UID 2)\n");
}
