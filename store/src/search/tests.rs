use std::sync::Arc;

use compeer_protocol::{Edition, MessageId, Scope};
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::{
    archive::event::Removal,
    store::{change::Change, state::Store},
    tests::{NOW, arrival, arrival_of, everything, key, open, seeded},
    view::scoped::View,
};

fn number(id: &MessageId) -> usize {
    id.as_str()[1..].split('@').next().unwrap().parse().unwrap()
}

fn found(view: &View, query: &str) -> Vec<usize> {
    let results = view.search(&query.parse().unwrap(), Ranking::Best, 0..100).unwrap();
    assert_eq!(results.total as usize, results.hits.len(), "{query}");
    results.hits.iter().map(|hit| number(&hit.id)).collect()
}

fn has(view: &View, id: usize) -> bool {
    view.find(key(id).short()).unwrap().is_some()
}

fn update(store: &Store) {
    store.update_search(&|_, _| true).unwrap();
}

fn conversation() -> Arc<Store> {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    let articles = [
        (
            "Ansa <ansa@alder.example>",
            "comp.lang.c",
            "5 Apr 1993",
            "Tail calls",
            "",
            "A tail call is\na jump. Even in C.",
        ),
        (
            "bo@birch.example (Bo)",
            "comp.lang.c,rec.bread",
            "6 May 1993",
            "Re: Tail calls",
            "1",
            "> A tail call is\n> a jump.\nNot in C++.",
        ),
        (
            "Cy <cy@alder.example>",
            "rec.bread",
            "7 Apr 1995",
            "Café",
            "",
            "Call the tail of a loaf a heel. 日本語のパン",
        ),
        ("Cy <cy@alder.example>", "rec.bread", "never", "Re: Tail calls", "2", "Crumbs."),
    ];
    let arrivals = articles.iter().zip(1..).map(|((from, groups, date, subject, parent, body), id)| {
        let references = if parent.is_empty() { String::new() } else { format!("References: <{parent}@made-up.example>\n") };
        arrival_of(format!(
            "From: {from}\nNewsgroups: {groups}\nDate: {date} 12:00 GMT\nSubject: {subject}\n{references}Message-ID: <{id}@made-up.example>\n\n{body}\n"
        ))
    });
    store.commit(&arrivals.collect::<Vec<_>>(), NOW).unwrap();
    update(&store);
    store
}

#[test]
fn each_kind_of_query_finds_its_articles() {
    let view = everything(&conversation());
    for (query, expected) in [
        ("JUMP", &[1, 2][..]),
        ("\"call is a jump\"", &[1, 2]),
        ("“is a jump”", &[1, 2]),
        ("\"jump not\"", &[]),
        ("call loaf", &[3]),
        ("jump -c++", &[1]),
        ("c", &[1]),
        ("cafe", &[3]),
        ("本語", &[3]),
        ("語本", &[]),
        ("crumbs|heel from:cy since:1995", &[3]),
        ("crumbs OR nothing", &[4]),
        ("from:bo|ansa", &[2, 1]),
        ("from:alder.example -subject:tail", &[3]),
        ("group:*,!comp.* -from:bo", &[3, 4]),
        ("until:1993-04", &[1]),
        ("date:1993-05..1995-04-07", &[3, 2]),
        ("date:undated", &[4]),
        ("Re: crumbs &", &[4]),
    ] {
        assert_eq!(found(&view, query), expected, "{query}");
    }
}

#[test]
fn whoever_said_it_comes_before_all_who_quote_it() {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    let said = arrival(1, "a.b", "2 Jan 1990 00:00 GMT", &format!("{} Rye rises slowly.", "Other words. ".repeat(500)));
    store.commit(&[arrival(2, "a.b", "1 Jan 1990 00:00 GMT", &"> Rye rises slowly.\n".repeat(9)), said], NOW).unwrap();
    update(&store);
    for query in ["rye", "rye slowly", "\"rye rises\""] {
        assert_eq!(found(&everything(&store), query), [1, 2]);
    }
}

#[test]
fn a_bad_query_says_what_to_do() {
    for (query, advice) in [
        (" ?! ", "nothing to look for"),
        ("-a", "only leaves things out"),
        ("\"a b", "not closed"),
        ("a |", "each side"),
        ("a|-b", "-cat|dog"),
        ("from: ansa", "right after the colon"),
        ("author:ansa", "use from:"),
        ("since:1993-13", "such as 1993"),
        ("date:1995..1993", "wrong way round"),
        (&"a ".repeat(65), "64 words"),
    ] {
        let error = query.parse::<Query>().unwrap_err().to_string();
        assert!(error.contains(advice), "{query}: {error}");
    }
}

#[test]
fn matches_are_counted_and_threaded() {
    let view = everything(&conversation());
    let results = view.search(&"tail".parse().unwrap(), Ranking::Oldest, 1..2).unwrap();
    let years: Vec<_> = results.years().iter().map(|(year, count)| format!("{year} {count}")).collect();
    assert_eq!(
        (results.total, number(&results.hits[0].id), years.join(", ")),
        (4, 1, "1993 2, 1995 1, undated 1".into())
    );
    assert_eq!(results.groups, [("rec.bread".parse().unwrap(), 3), ("comp.lang.c".parse().unwrap(), 2)]);
    assert_eq!((&*results.authors[0].0.author().name, results.authors[0].1), ("Cy", 2));
    for id in [1, 2, 4] {
        let thread = view.thread(key(id).short()).unwrap();
        assert_eq!(thread.iter().map(|heading| number(&heading.id)).collect::<Vec<_>>(), [4, 1, 2]);
    }
    let longest = view.conversations(&Query::default(), ThreadOrder::Longest, 0..1).unwrap().list.remove(0);
    assert_eq!((number(&longest.first.id), longest.articles), (1, 2));
}

#[test]
fn places_and_counts_run_across_segments() {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    for days in [[1, 4, 7], [8, 2, 5], [6, 9, 3]] {
        store.commit(&days.map(|day| arrival(day, "a.b", &format!("{day} Jan 1990 00:00 GMT"), "Rye.")), NOW).unwrap();
        update(&store);
    }
    assert_eq!(store.catalogue().unwrap().snapshot(&store).unwrap().searcher.segment_readers().len(), 3);
    for (ranking, expected) in [(Ranking::Oldest, [2, 3, 4]), (Ranking::Newest, [8, 7, 6])] {
        let results = everything(&store).search(&"rye".parse().unwrap(), ranking, 1..4).unwrap();
        assert_eq!(results.hits.iter().map(|hit| number(&hit.id)).collect::<Vec<_>>(), expected);
        assert_eq!((results.total, results.groups), (9, vec![("a.b".parse().unwrap(), 9)]));
    }
}

#[test]
fn a_snippet_prefers_the_authors_own_words() {
    let marked = |query: &str, body: &str| -> String {
        let pieces = query.parse::<Query>().unwrap().snippet(body);
        pieces
            .iter()
            .map(|piece| if piece.is_match { format!("[{}]", piece.text) } else { piece.text.clone() })
            .collect()
    };
    assert_eq!(marked("\"rye rises\"", "> Rye rises?\nYes, rye\n  rises. Rye."), "Yes, [rye rises]. Rye.");
    assert_eq!(marked("rye", "> Rye rises?\nYes."), "[Rye] rises?");
    let long = marked("rye", &format!("{0}rye {0}", "wörd ".repeat(99)));
    assert!(
        long.starts_with("… wörd") && long.ends_with("wörd …") && long.contains("[rye]") && long.len() < 260,
        "{long}"
    );
}

#[test]
fn a_purge_leaves_no_word_and_the_index_may_be_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let index = folder.path().join("index/search");
    // The dictionary of a segment counts its deleted articles too.
    let has_word = || {
        let searcher = store.catalogue().unwrap().snapshot(&store).unwrap().searcher;
        let files = std::fs::read_dir(&index).unwrap().map(|file| file.unwrap().path());
        assert_eq!(
            files.filter(|file| file.extension() == Some("term".as_ref())).count(),
            searcher.segment_readers().len()
        );
        searcher.doc_freq(&tantivy::Term::from_field_text(crate::index::search::schema::FIELDS.own, "secret")).unwrap()
            > 0
    };
    store.commit(&[arrival(1, "a.b", "", "Rye secret."), arrival(2, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    assert!(has_word());
    store.purge(key(1), NOW).unwrap();
    assert!(!has_word());

    std::fs::remove_dir_all(&index).unwrap();
    store.commit(&[arrival(3, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    drop(store);
    assert_eq!(found(&everything(&open(folder.path())), "rye").len(), 2);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn search_shows_only_what_is_in_view_however_far_behind(steps in vec((0..7usize, 0..6usize), 1..30)) {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        let mut indexed = Vec::new();
        for (action, id) in steps {
            match action {
                0 | 1 => drop(store.commit(&[arrival(id, "a.b", "", "Rye.")], NOW).unwrap()),
                2..=4 => store.change(vec![Change::Move(key(id).short(), Edition::ALL[action - 2])], NOW).unwrap(),
                5 => store.change(vec![Change::Remove(key(id), Removal::Takedown)], NOW).unwrap(),
                _ => {
                    update(&store);
                    indexed = (0..6).filter(|&id| has(&everything(&store), id)).collect();
                }
            }
            for view in Edition::ALL.map(|edition| store.view(Scope::of(edition))) {
                let expected: Vec<_> = indexed.iter().copied().filter(|&id| has(&view, id)).collect();
                let mut hits = found(&view, "rye");
                hits.sort_unstable();
                prop_assert_eq!(hits, expected);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_text_is_a_query_or_an_error(text in "(a|é|語|-|\\||\"| |from:|date:|group:|1993|\\.\\.|OR |\\*){0,12}", body in "(a|é|語| |\n|>){0,300}") {
        if let Ok(query) = text.parse::<Query>() {
            prop_assert!(!query.wanted.is_empty() && query.wanted.iter().all(|choices| !choices.is_empty()));
            prop_assert!(query.snippet(&body).iter().all(|piece| !piece.text.contains('\n')));
        }
    }
}
