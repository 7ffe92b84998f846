//! Counts, filters and editions in the web reader.

use std::collections::BTreeSet;

use crate::{
    harness::{Node, article, workload},
    http::{link_named, links_in},
};

/// The number that a page says it lists.
fn listed(page: &str) -> Option<u64> {
    let before_count = ["A summary of ", "<h1>", " threads with ", " thread with ", "<section><h2>"];
    let texts = before_count.iter().flat_map(|start| page.split(start).skip(1));
    let without_tag = texts.map(|text| if text.starts_with("<a ") { text.split_once('>').unwrap().1 } else { text });
    without_tag.filter_map(|text| text.split_once(" article")?.0.replace(',', "").parse().ok()).next()
}

#[test]
fn every_count_leads_to_what_it_counts() {
    let mut node = Node::new();
    node.import(&workload(1, 400));
    node.serve_readers(&[]);
    let author = node.author_ids().remove(0);
    let mut pages =
        Vec::from(["/summary", "/search?q=the&edition=cur", &format!("/author/{author}")].map(String::from));
    let mut checked = BTreeSet::new();
    // Each round follows some links of the round before, so the filters add up.
    for _ in 0..3 {
        let mut next = Vec::new();
        for (address, text) in pages.iter().flat_map(|path| links_in(&node.page(path))) {
            let is_bar = address.contains("period=") && text.starts_with(char::is_numeric) && !text.contains(' ');
            let count = match text.rsplit_once(' ') {
                // A bar has its count, and then a year or the three letters of a month.
                _ if is_bar => &text[..text.len() - if text.ends_with(char::is_numeric) { 4 } else { 3 }],
                Some((_, count)) if !address.starts_with("/thread") && !text.contains("Answers") => count,
                _ => continue,
            };
            if let Ok(count) = count.parse::<u64>()
                && checked.insert(address.clone())
            {
                assert_eq!(listed(&node.page(&address)), Some(count), "{address}, from the link {text:?}");
                next.push(address);
            }
        }
        pages = next.iter().step_by(next.len() / 6 + 1).cloned().collect();
    }
    let has_all =
        |address: &&String| ["q=the", "edition=cur", "period=", "group="].iter().all(|field| address.contains(field));
    assert!(checked.len() > 100 && checked.iter().any(|address| has_all(&address)));
}

#[test]
fn filters_stay_in_the_search_form_and_the_feed() {
    let mut node = Node::new();
    node.import(&[article(1, "a.b", "Rye.\n"), article(2, "a.b", "Rye.\n").replace("1999", "2001")]);
    node.serve_readers(&[]);
    let page = node.page("/search?q=rye&period=1999&order=oldest&group=a.b");
    assert!(page.contains("name=\"period\" value=\"1999\"") && page.contains("name=\"order\" value=\"oldest\""));
    assert!(page.contains("title=\"2001: 1 article\""), "the other years stay");
    let feed = link_named(&page, "Atom feed");
    assert!(feed.contains("edition=raw") && node.page(&feed).matches("<entry>").count() == 1, "{feed}");
}

#[test]
fn a_search_that_finds_nothing_names_the_part_to_blame() {
    let mut node = Node::new();
    node.import(&[article(1, "a.b", "Rye.\n"), article(2, "a.b", "Oats.\n").replace("1999", "2001")]);
    node.serve_readers(&[]);
    for (query, part, reason) in [
        ("rye barley", "barley", "No article matches barley"),
        ("group:no.such rye", "group:no.such", "No group"),
        ("since:2001 until:2000", "until:2000", "No article that matches since:2001 also"),
        ("-number rye", "-number", "that matches rye also"),
    ] {
        let on_the_web = node.api(&format!("/search?q={}", query.replace(' ', "+")));
        for culprits in [&on_the_web["culprits"], &node.json(&["search", query])["culprits"]] {
            assert!(
                culprits[0]["part"] == part && culprits[0]["reason"].as_str().unwrap().contains(reason),
                "{culprits}"
            );
        }
    }
    let page = node.page("/search?q=rye&period=2001");
    assert_eq!(link_named(&page, "Search without date:2001"), "/search?q=rye");
}

#[test]
fn a_narrow_edition_points_to_a_wider_one_only_for_those_who_may_read_that() {
    let mut node = Node::new();
    node.import(&[article(1, "a.b", "Rye.\n")]);
    node.serve_readers(&["--reader-edition", "pur"]);
    let author = format!("/author/{}?", node.author_ids()[0]);
    let paths = ["/id/1@made-up.example?", "/thread/1@made-up.example?", "/group/a.b?", "/search?q=rye&", &author];
    for path in paths {
        let reply = node.request(&format!("{path}edition=cur"), &[], None);
        assert!(node.page(&link_named(&reply.body, " in Pur")).contains("Number 1"), "{path}");
        assert!(!reply.head.contains("set-cookie"));
    }
    let switch = link_named(&node.page("/search?q=rye&page=1&edition=pur"), "Cur");
    let switched = node.request(&switch, &[], None);
    assert!(switched.location() == "/search?page=1&q=rye" && switched.cookie().ends_with("edition=cur"));
    assert!(!node.request(&switch, &["Sec-Fetch-Site: cross-site"], None).head.contains("set-cookie"));

    node.serve_readers(&["--reader-edition", "cur"]);
    for path in paths {
        assert!(!node.request(&format!("{path}edition=cur"), &[], None).body.contains("Pur"), "{path}");
    }
}
