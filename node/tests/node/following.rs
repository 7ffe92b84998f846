//! What an account follows, has read, stars and hides, in the web reader and in IMAP alike.

use crate::{
    federation::member,
    harness::{Node, article, eventually},
    http::{Visitor, link_named},
    provider::Provider,
    web::reply,
};

pub(crate) fn home(articles: &[String]) -> Node {
    let mut node = Node::serving(articles);
    for name in ["ansa", "bo"] {
        node.add_user(name, &["--edition", "raw", "--post"]);
    }
    node.serve_readers(&[]);
    node
}

pub(crate) fn follow(visitor: &Visitor<'_>, group: &str) -> String {
    visitor.submit("/my/group", &[("group", group), ("do", "follow")])
}

fn bring(node: &Node, articles: &[String]) {
    node.import(articles);
    node.json(&["search", "anything"]);
}

#[test]
fn the_web_and_imap_share_marks_stars_and_subscriptions_across_a_restart() {
    let mut node = home(&[article(1, "a.b,c.d", "One.\n"), reply(2, &[1], "Two.\n"), article(3, "a.b", "Three.\n")]);
    let ansa = node.visitor("ansa");
    assert!(follow(&ansa, "a.b").contains(">3 unread<"));
    node.request("/thread/1@made-up.example", &[&ansa.cookie, "Sec-Purpose: prefetch"], None);
    ansa.page("/api/v1/thread/1@made-up.example");
    assert!(ansa.page("/thread/1@made-up.example").contains(">2 unread<"));
    ansa.submit("/my/article", &[("id", "<2@made-up.example>"), ("do", "star")]);

    node.serve_readers(&[]);
    let mut mail = node.imap("ansa");
    assert!(mail.ok("LSUB \"\" *").contains("a.b") && mail.ok("STATUS c.d (UNSEEN)").contains("UNSEEN 0"));
    mail.ok("SELECT a.b");
    assert_eq!(mail.ok("FETCH 2:3 FLAGS"), "* 2 FETCH (FLAGS (\\Seen \\Flagged))\n* 3 FETCH (FLAGS ())\n");
    mail.ok("STORE 3 FLAGS (\\Flagged \\Answered \\Seen)");
    mail.ok("STORE 2 -FLAGS (\\Flagged \\Seen)");
    assert_eq!(mail.ok("SEARCH FLAGGED ANSWERED"), "* SEARCH 3\n");

    let ansa = node.visitor("ansa");
    let stars = ansa.page("/my/stars");
    assert!(stars.contains("Number 3") && !stars.contains("Number 2"));
    let unread = ansa.page(&link_named(&ansa.page("/group/a.b"), "1 unread"));
    assert!(unread.contains("Number 2") && !unread.contains("Number 3"));
    assert!(node.visitor("bo").page("/group/a.b").contains(">3 unread<"));
}

#[test]
fn the_front_page_has_what_arrived_since_the_last_visit_whatever_its_date() {
    let node = home(&[article(500, "a.b", "Old.\n"), article(501, "c.d", "Elsewhere.\n")]);
    let ansa = node.visitor("ansa");
    follow(&ansa, "a.b");
    assert!(ansa.submit("/my/thread", &[("id", "<501@made-up.example>"), ("do", "follow")]).contains("Number 500"));
    bring(&node, &[article(9, "a.b", "Nine.\n"), reply(8, &[501], "Eight.\n").replace("a.b", "c.d")]);
    bring(&node, &[article(7, "a.b", "Seven.\n"), article(6, "c.d", "Not followed.\n")]);

    let next_visit = node.visitor("ansa");
    for _ in 0..2 {
        let page = next_visit.page("/");
        let subjects = page
            .split("class=\"title\"")
            .skip(1)
            .map(|row| row.split_once("Number ").unwrap().1.split('<').next().unwrap());
        let mut subjects = Vec::from_iter(subjects);
        assert_eq!(subjects.remove(0), "7");
        subjects.sort_unstable();
        assert!(subjects == ["8", "9"] && page.contains(">3 unread<"), "{page}");
    }
}

#[test]
fn catching_up_leaves_later_arrivals_unread_and_counts_past_long_runs() {
    let node = home(&(1..=2100).map(|n| article(n, "a.b", &format!("Text {n}.\n"))).collect::<Vec<_>>());
    let ansa = node.visitor("ansa");
    assert!(follow(&ansa, "a.b").contains(">300+ unread<"));
    let front = ansa.submit("/my/group", &[("group", "a.b"), ("last", "2098"), ("do", "catch-up")]);
    assert!(front.contains("group=a.b\">2 unread<"));
    let mut mail = node.imap("ansa");
    mail.ok("SELECT a.b");
    mail.ok("STORE 1,1024,1100:1102 -FLAGS (\\Seen)");
    assert!(ansa.page("/").contains("group=a.b\">7 unread<") && mail.ok("STATUS a.b (UNSEEN)").contains("UNSEEN 7"));
}

#[test]
fn what_one_account_hides_is_gone_from_its_lists_alone() {
    let by_cy = |text: String| text.replace("Ansa <ansa@", "Cy <cy@");
    let node = home(&[
        article(1, "a.b", "One.\n"),
        by_cy(reply(2, &[1], "Rude.\n")),
        by_cy(article(3, "a.b", "x\n")),
        article(4, "a.b", "y\n"),
    ]);
    let cy = node.api("/id/3@made-up.example")["author"]["id"].as_str().unwrap().to_owned();
    let ansa = node.visitor("ansa");
    ansa.submit("/my/author", &[("author", &cy), ("do", "hide")]);
    ansa.submit("/my/thread", &[("id", "<4@made-up.example>"), ("do", "hide")]);
    bring(&node, &[reply(5, &[4], "More.\n")]);
    for page in [follow(&ansa, "a.b"), ansa.page("/group/a.b")] {
        assert!(page.contains("group=a.b\">1 unread<") && page.matches("Number ").count() == 1, "{page}");
    }
    assert!(!ansa.page("/thread/1@made-up.example").contains("Rude."));
    assert!(node.visitor("bo").page("/thread/1@made-up.example").contains("Rude."));
    let list = ansa.page("/my/hidden");
    assert!(list.contains("cy@made-up.example") && list.contains("Number 4"));
    ansa.submit("/my/thread", &[("id", "<5@made-up.example>"), ("do", "unhide")]);
    assert!(ansa.page("/group/a.b").contains("Number 4"));
}

#[test]
fn following_a_group_fetches_it_from_a_subscribed_server_if_the_operator_allows() {
    let provider =
        Provider::start(&[article(1, "a.b", "One.\n"), article(2, "c.d", "Two.\n"), article(3, "e.f", "Three.\n")]);
    let mut node = home(&[]);
    let subscription = format!("[subscriptions.\"nntp://{}\"]\ngroups = \"a.b\"\n", provider.address);
    node.configure(&format!("[readers]\nfetch_followed = \"c.*\"\n{subscription}"));
    node.serve_readers(&[]);
    let ansa = node.visitor("ansa");
    assert_eq!(ansa.send("/my/group", &[("group", "e.f"), ("do", "follow")]).status, 404);
    follow(&ansa, "C.d");
    follow(&ansa, "c.mistyped");
    eventually("the group is fetched", || ansa.page("/").contains("Number 2"));
    eventually("the other is missed", || ansa.page("/").contains("No server or member has it"));
    assert!(!node.has(&article(3, "e.f", "")));
}

#[test]
fn subscribing_fetches_a_group_from_the_members_and_a_dead_one_is_told_of() {
    let mut holder = member("holder", &[article(1, "a.b", "One.\n"), article(2, "c.d", "Two.\n")], None);
    let mut node = home(&[]);
    node.configure("[readers]\nfetch_followed = \"*\"\n");
    node.serve_readers(&[]);
    node.json(&["join", &holder.invite(&[]), "--groups", "a.b"]);
    node.imap("ansa").ok("SUBSCRIBE c.d");
    let ansa = node.visitor("ansa");
    eventually("the group is fetched", || ansa.page("/").contains("Number 2"));
    holder.stop();
    follow(&ansa, "e.f");
    eventually("the failure shows", || ansa.page("/").contains("could not be fetched"));
}

#[test]
fn imap_finds_the_same_with_the_search_index_as_without() {
    let bodies = ["Rye rises.\n", "A dryer.\n", "Rye> Yes.\n", "Oats.\n", &format!("{}rye\n", "x".repeat(70))];
    let node = home(&Vec::from_iter((1..).zip(bodies).map(|(n, body)| article(n, "a.b", body))));
    node.import(&[article(6, "a.b", "Late rye.\n")]);
    let mut mail = node.imap("ansa");
    mail.ok("SELECT a.b");
    for (criteria, expected) in
        [("BODY rye", " 1 2 3 5 6"), ("NOT BODY rye", " 4"), ("BODY \"e ris\"", " 1"), ("TEXT \"number 4\"", " 4")]
    {
        assert_eq!(mail.ok(&format!("SEARCH {criteria}")), format!("* SEARCH{expected}\n"), "{criteria}");
    }
}
