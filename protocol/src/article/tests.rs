use proptest::prelude::*;

use super::{
    line_ends::with_crlf,
    newsgroups::{MAX_GROUPS, NotAnArticle},
    overview::Overview,
    parsed::Article,
    served::{Stamp, write_served_head},
};
use crate::group::GroupName;

const PLAIN: &str = "Path: b!a\nFrom: Ada <ada@a.example>\nNewsgroups: misc.test\nSubject: Kites\n\
                     Date: 5 Jan 1995 10:00:00 GMT\nMessage-ID: <1@a.example>\n\nHello.\n";
const STAMP: Stamp<'_> = Stamp { node: "here.example", xref: b"Xref: here.example misc.test:7" };

fn parse(text: &str) -> Article {
    Article::parse(text.into()).unwrap()
}

fn served_head(article: &Article) -> String {
    let mut out = Vec::new();
    write_served_head(&article.head(), article.id(), STAMP, &mut out);
    String::from_utf8(out).unwrap()
}

fn overview_field(text: &str, index: usize) -> String {
    let article = parse(text);
    String::from_utf8(Overview::of(&article.head(), article.id()).field(index).into()).unwrap()
}

#[test]
fn the_key_and_content_hash_are_fixed() {
    let content =
        b"date: 5 Jan 1995 10:00:00 GMT\nfrom: Ada <ada@a.example>\nnewsgroups: misc.test\nsubject: Kites\n\nHello.";
    assert_eq!(parse(PLAIN).content_hash().as_bytes(), blake3::hash(content).as_bytes());
    assert_eq!(parse(PLAIN).key().as_bytes(), blake3::hash(b"<1@a.example>").as_bytes());
}

#[test]
fn relaying_leaves_the_content_hash_and_editing_does_not() {
    let same = |text: String| parse(&text).content_hash() == parse(PLAIN).content_hash();
    assert!(same(PLAIN.replace("Path: b!a", "Xref: c misc.test:1\nX-Google-Thread: 1\nPath: c!b!a")));
    assert!(same(PLAIN.replace('\n', "\r\n")));
    assert!(same(PLAIN.replace("Hello.\n", "\nHello.\n\n\n")));
    assert!(same(PLAIN.replace("From: Ada <", "FROM: Ada\n\t<")));
    assert!(!same(PLAIN.replace("ada@", "a...@")));
    assert!(!same(PLAIN.replace("Hello.", "Hello!")));
}

#[test]
fn groups_are_unfolded_and_invalid_names_make_none() {
    let groups = |value: &str| {
        let article = parse(&PLAIN.replace("misc.test", value));
        article.groups().iter().map(GroupName::to_string).collect::<Vec<_>>()
    };
    assert_eq!(groups("a.b,\n c.d,"), ["a.b", "c.d"]);
    assert_eq!(groups("a.b, a/b,a..b,a.b"), ["a.b"]);
    assert_eq!(groups("../x"), ["junk"]);
    let many: Vec<_> = (0..=MAX_GROUPS).map(|n| format!("g{n}")).collect();
    let refusal = Article::parse(PLAIN.replace("misc.test", &many.join(",")).into()).unwrap_err();
    assert_eq!(refusal, NotAnArticle::TooManyGroups);
}

#[test]
fn the_day_comes_from_the_first_readable_date() {
    let day = |headers: &str| parse(&format!("Newsgroups: a.b\n{headers}\nx\n")).day().to_string();
    assert_eq!(day("Posted: Sat May 15 00:51:24 1982\nDate: 1 Jan 83 23:00 EST\n"), "1983-01-02");
    assert_eq!(day("Date: soon\nNNTP-Posting-Date: 3 Mar 2003\nInjection-Date: 2 Feb 2002\n"), "2002-02-02");
    assert_eq!(day(""), "undated");
}

#[test]
fn a_bare_article_is_served_with_what_a_newsreader_needs() {
    let article = parse("Newsgroups: a.b\nTitle: Old\nPosted: Sat May 15 00:51:24 1982\n\nText\n");
    assert_eq!(
        article.id(),
        parse("Path: x!y\r\nNewsgroups: a.b\nTitle: Old\nPosted: Sat May 15 00:51:24 1982\n\nText").id()
    );
    let expected = format!(
        "Newsgroups: a.b\nTitle: Old\nPosted: Sat May 15 00:51:24 1982\nPath: here.example!not-for-mail\n\
         Message-ID: {}\nSubject: Old\nFrom: unknown@unknown.invalid\nDate: Sat, 15 May 1982 00:51:24 +0000\n\
         Xref: here.example misc.test:7\n",
        article.id()
    );
    assert_eq!(served_head(&article), expected.replace('\n', "\r\n"));
}

#[test]
fn a_folded_xref_is_replaced_whole() {
    let served = served_head(&parse(&format!("Xref: there a.b:1\n c.d:2\n{PLAIN}")));
    assert_eq!(served, served_head(&parse(PLAIN)));
    assert!(served.starts_with("Path: here.example!b!a\r\n"));
}

#[test]
fn overview_fields_are_one_line_and_thread_by_whole_ids() {
    assert_eq!(overview_field(&PLAIN.replace("Kites", "Box\tand\n\tdelta"), 0), "Box and delta");
    assert_eq!(overview_field(&format!("References: <a@x>#1/1,<b@x> <cut\n{PLAIN}"), 4), "<a@x> <b@x>");
    let ids: Vec<_> = (0..20_000).map(|n| format!("<{n}@x>")).collect();
    let references = overview_field(&format!("References: {}\n{PLAIN}", ids.join("\n ")), 4);
    assert!(references.len() <= 4096 && references.starts_with("<0@x> <19") && references.ends_with(" <19999@x>"));
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn what_is_served_is_the_same_article_of_the_stated_size(
        rest in "((Path|Xref|Message-ID|Subject|From|Date|References):|<a@b>|[ \t\r\0xé.]|\n|\r\n|\n\n){0,25}"
    ) {
        let article = parse(&format!("Newsgroups: a.b\nX: y{rest}"));
        prop_assert_eq!(with_crlf(article.bytes().to_vec()), article.bytes());
        let served = [served_head(&article).as_bytes(), b"\r\n", article.head().body()].concat();
        let overview = Overview::of(&article.head(), article.id());
        prop_assert_eq!(overview.bytes(STAMP), served.len());
        prop_assert_eq!(overview.text().iter().filter(|byte| b"\t\r\n\0".contains(byte)).count(), 4);
        let again = Article::parse(served).unwrap();
        prop_assert_eq!((again.id(), again.day()), (article.id(), article.day()));
        prop_assert_eq!(again.head().body(), article.head().body());
    }
}
