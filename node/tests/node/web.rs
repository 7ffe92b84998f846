//! What the web reader shows.

use serde_json::{Value, json};

use crate::{
    harness::{Node, article},
    http::link_named,
};

pub(crate) fn reply(n: u32, references: &[u32], body: &str) -> String {
    let references: Vec<_> = references.iter().map(|n| format!("<{n}@made-up.example>")).collect();
    article(n, "a.b", body).replacen("Date:", &format!("References: {}\nDate:", references.join(" ")), 1)
}

fn reading(articles: &[String]) -> Node {
    let mut node = Node::new();
    node.import(articles);
    node.serve_readers(&[]);
    node
}

/// Describes a thread by the depth and the number of each of its articles.
fn outline(thread: &Value) -> String {
    let line = |branch: &Value| {
        format!("{}:{}", branch["depth"], branch["subject"].as_str().map_or("?", |subject| &subject[7..]))
    };
    thread["articles"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_thread_is_a_tree_whichever_article_names_it() {
    let node = reading(&[
        reply(5, &[1, 2], "Five.\n"),
        article(1, "a.b,c.d", "One.\nFrom here.\n"),
        reply(2, &[1], "Two.\n"),
        reply(4, &[1, 3], "Four.\n"),
        reply(6, &[5], "Six.\n"),
        reply(7, &[8], "Seven.\n"),
        reply(8, &[7, 8], "Eight.\n"),
    ]);
    for n in [1, 4, 6] {
        assert_eq!(outline(&node.api(&format!("/thread/{n}@made-up.example"))), "0:1 1:2 2:5 3:6 1:? 2:4");
    }
    assert_eq!(outline(&node.api("/thread/%3C7@made-up.example%3E")), "0:8 1:7");
    assert!(node.page("/thread/8@made-up.example").contains("Seven."));

    let copy = Node::new();
    let mbox = node.page("/mbox/6@made-up.example");
    assert_eq!(copy.json(&["import", &copy.file("thread", mbox)])["stored"], 5);
    assert_eq!(copy.json(&["search", "here"])["hits"][0]["snippet"], "One. From here.");
    assert_eq!(node.page("/raw/2@made-up.example"), reply(2, &[1], "Two.\n").replace('\n', "\r\n"));
    assert!(
        node.page("/id/2@made-up.example").contains("<meta name=\"DC.identifier\" content=\"news:2@made-up.example\">")
    );
    let group = node.api("/group/a.b?period=1999-01");
    let sizes = Vec::from_iter(group["threads"].as_array().unwrap().iter().map(|thread| &thread["articles"]));
    assert!(group["months"] == json!({"1999-01": 7}) && sizes == [2, 5], "{group}");
    assert_eq!(node.api("/group/a.b?period=1998")["total"], 0);
}

#[test]
fn a_thread_ten_thousand_deep_is_paged() {
    let node = reading(&(1..=10_000).map(|n| reply(n, &[n - 1], &format!("Step {n}.\n"))).collect::<Vec<_>>());
    let last = node.api("/thread/10000@made-up.example");
    assert_eq!((&last["total"], &last["page"], outline(&last)), (&json!(10_000), &json!(251), "10000:10000".into()));
    assert!(node.page("/thread/1@made-up.example?page=126").contains("Step 5000."));
    node.add_user("ansa", &["--edition", "raw"]);
    let mut mail = node.imap("ansa");
    mail.ok("EXAMINE a.b");
    assert!(mail.ok("THREAD REFERENCES UTF-8 ALL").ends_with(" 9999 10000)\n"));
}

#[test]
fn any_message_id_has_a_permanent_link() {
    let ids = ["a/../b?c#d%20e+f&\"g'@made-up.example", "..", "<x@made-up.example"];
    let node = reading(&ids.map(|id| article(1, "a.b", "Text.\n").replace("<1@made-up.example>", &format!("<{id}>"))));
    let page = node.page("/group/a.b");
    let links = page.split("href=\"/thread").skip(1).map(|rest| rest.split('"').next().unwrap());
    let mut found: Vec<_> =
        links.map(|link| node.api(&format!("/id{link}"))["message_id"].as_str().unwrap().to_owned()).collect();
    found.sort_by_key(|id| std::cmp::Reverse(id.len()));
    assert_eq!(found, [0, 2, 1].map(|index| format!("<{}>", ids[index])));
}

#[test]
fn markup_and_control_characters_stay_text() {
    const EVIL: &str = "<evil x=\"'><script>\x1b[2J\x07\u{9b}\u{202e}]]>";
    let encoded =
        format!("=?UTF-8?B?{}?=", data_encoding::BASE64.encode(format!("{EVIL}\r\nSet-Cookie: evil").as_bytes()));
    let mut node = reading(&[format!(
        "From: {encoded} <\"<evil>\"@made-up.example>\nNewsgroups: a.b\nSubject: Number {EVIL}\nX-{EVIL}: {EVIL}\n\
         Organization: {encoded}\nMessage-ID: <1@made-up.example>\nReferences: <<evil\"@made-up.example>\n\
         Content-Type: multipart/mixed; boundary=b\n\n--b\n\nNumber {EVIL}\n> {EVIL}\nhttp://a.example/{EVIL} javascript:alert(1)\n\
         --b\nContent-Type: text/html\n\n&lt;evil&gt;<script>alert(1)</script>\n\
         --b\nContent-Type: text/html\nContent-Disposition: attachment; filename=\"{encoded}\"\n\n{EVIL}\n--b--\n"
    )]);
    node.add_user("op", &["--operator", "--post"]);
    node.serve_readers(&[]);
    let paths = Node::every_path(1, &node.author_ids()).into_iter().chain([
        "/post?reply=%3C1@made-up.example%3E".into(),
        "/my/unread?group=a.b".into(),
        "/operator".into(),
        "/search?q=%22%3Cevil%1B".into(),
    ]);
    for path in paths {
        let reply = node.request(&path, &[&crate::http::basic("op")], None);
        let has = |header: &str| reply.head.contains(header);
        assert!(reply.status == if path.contains("%22") { 400 } else { 200 }, "{path}");
        assert!(has("x-content-type-options: nosniff") && has("default-src 'none'") && !has("\nSet-Cookie"), "{path}");
        if has("text/plain") || has("content-disposition: attachment") {
            continue;
        }
        assert!(!reply.body.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{path}");
        assert!(
            has("application/json")
                || ["<evil", "<script", "href=\"javascript"].iter().all(|tag| !reply.body.contains(tag)),
            "{path}"
        );
    }
    assert!(node.page("/id/1@made-up.example").contains("Number &lt;evil x=&quot;'&gt;&lt;script&gt;"));
    for flags in [&["search", "number"][..], &["--json", "search", "number"]] {
        let printed = String::from_utf8(node.run(flags, b"").stdout).unwrap();
        assert!(
            printed.contains("<evil") && !printed.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']),
            "{printed}"
        );
    }
}

#[test]
fn a_bad_request_names_its_cause() {
    let node = reading(&[article(1, "a.b", "Text.\n")]);
    for (path, status, cause) in [
        ("/search?q=from:", 400, "right after the colon"),
        ("/search?q=a&page=0", 400, "from 1 to"),
        ("/group/a.b?period=May", 400, "such as 1993"),
        ("/groups?edition=best", 400, "cur, pur or raw"),
        ("/id/%FF", 404, "no such article"),
        ("/author/x", 404, "no such author"),
        ("/group/c.d", 404, "no such group"),
        ("/nothing", 404, "no page"),
    ] {
        for reply in [path.to_owned(), format!("/api/v1{path}")].map(|path| node.request(&path, &[], None)) {
            assert!(reply.status == status && reply.body.contains(cause), "{path}: {}", reply.body);
        }
    }
    assert!(node.page("/robots.txt").contains("Disallow: /search"));
}

#[test]
fn each_article_of_a_deep_thread_links_to_its_parent_across_pages() {
    let node = reading(&(1..=45).map(|n| reply(n, &[(n - 1).min(40)], &format!("Step {n}.\n"))).collect::<Vec<_>>());
    let last_page = node.page("/thread/45@made-up.example");
    assert_eq!(last_page.matches("Answers #40 ").count(), 5);
    assert_eq!(last_page.matches("class=\"branch t4 d1\"").count(), 5);
    let parent = link_named(&node.page("/thread/40@made-up.example"), "Answers #39 ");
    let (address, anchor) = parent.split_once('#').unwrap();
    assert!(node.page(address).split_once(&format!("id=\"{anchor}\"")).unwrap().1.contains("Step 39."));
    assert_eq!(link_named(&last_page, "January 1999"), "/group/a.b?period=1999-01");
    assert!(last_page.contains("1 Jan 1999, 00:45 UTC"));
}

#[test]
fn a_thread_has_its_whole_size_in_the_list_of_any_month() {
    let in_march = reply(2, &[1], "Two.\n").replace("Jan 1999", "Mar 1999");
    let node = reading(&[article(1, "a.b", "One.\n"), in_march, reply(3, &[1], "Three.\n").replace("a.b", "c.d")]);
    for path in ["/group/a.b", "/group/a.b?period=1999-03", "/group/c.d", "/summary?period=1999-01"] {
        assert_eq!(node.api(path)["threads"][0]["articles"], 3, "{path}");
    }
}

#[test]
fn an_original_is_not_declared_utf_8_unless_it_is() {
    let mut node = Node::new();
    let latin = |n, header: &str| [header.as_bytes(), article(n, "a.b", "Br").as_bytes(), b"\xfccke\n"].concat();
    node.json_with(&["import", "-"], &latin(1, "Content-Type: text/plain; charset=ISO-8859-1\n"));
    node.json_with(&["import", "-"], &latin(2, ""));
    node.import(&[article(3, "a.b", "Brücke\n")]);
    node.serve_readers(&[]);
    for (n, expected) in [(1, "; charset=iso-8859-1"), (2, ""), (3, "; charset=utf-8")] {
        let head = node.request(&format!("/raw/{n}@made-up.example"), &[], None).head;
        assert!(head.contains(&format!("content-type: text/plain{expected}\r")), "{head}");
    }
}

#[test]
fn a_slip_in_an_address_leads_on() {
    let node = reading(&[article(1, "a.b", "Text.\n")]);
    assert_eq!(node.request("/group/a.b/?period=1999", &[], None).location(), "/group/a.b?period=1999");
    assert_eq!(node.request("/groups/", &[], None).location(), "/groups");
    let beyond = node.request("/group/a.b?page=99", &[], None);
    assert_eq!((beyond.status, &*link_named(&beyond.body, "last page")), (404, "/group/a.b?page=1"));
}
