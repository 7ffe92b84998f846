//! Tests what searches find and count.

mod files;
mod queries;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Once, atomic::Ordering},
    thread,
    time::Duration,
};

use compeer_protocol::{AuthorId, Edition, MessageId, Scope};
use proptest::{collection::vec, prelude::*};

use super::{window::WINDOW, *};
use crate::{
    archive::event::Removal,
    index::search::schema::{halves, key_start},
    store::{arrival::Arrival, change::Change, state::Store},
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
        ("jump NOT c++", &[1]),
        ("jump AND even", &[1]),
        ("jump and", &[]),
        ("jump AND even OR loaf AND heel", &[1, 3]),
        ("from:cy jump OR loaf", &[3]),
        ("(jump -even) OR (crumbs NOT loaf)", &[4, 2]),
        ("tail NOT(jump OR heel)", &[4]),
        ("tail -jump OR heel", &[4]),
        ("from:cy (heel OR NOT subject:café)", &[3, 4]),
        ("(jump even", &[1]),
        ("from:bo OR ansa", &[2, 1]),
        ("from:(bo OR ansa)", &[2, 1]),
        ("(from:bo) OR loaf", &[3, 2]),
        ("crum*", &[4]),
        ("*crum*", &[]),
        ("calls-tai*", &[]),
        ("NOT NOT crum*", &[4]),
        ("from:ans* tail-cal*", &[1]),
        ("<2@made-up.example>", &[2]),
        ("3@made-up.example", &[3]),
        ("group:COMP.Lang.*", &[2, 1]),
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
fn matches_are_counted_and_threaded() {
    let view = everything(&conversation());
    let results = view.search(&"tail".parse().unwrap(), Ranking::Oldest, 0..1).unwrap();
    let years: Vec<_> = results.years().iter().map(|(year, count)| format!("{year} {count}")).collect();
    assert_eq!(
        (results.total, number(&results.hits[0].id), years.join(", ")),
        (4, 1, "1993 2, 1995 1, undated 1".into())
    );
    assert_eq!(results.groups, [("rec.bread".parse().unwrap(), 3), ("comp.lang.c".parse().unwrap(), 2)]);
    assert_eq!((&*results.authors[0].0.author().name, results.authors[0].1), ("Cy", 2));
    for id in [1, 2, 4] {
        let thread = view.thread(key(id).short()).unwrap();
        assert_eq!(thread.iter().map(|heading| number(&heading.id)).collect::<Vec<_>>(), [1, 2, 4]);
    }
    let longest = view.conversations(&Query::default(), ThreadOrder::Longest, 0..1).unwrap().list.remove(0);
    assert_eq!(longest.articles, 3);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_thread_has_one_size_everywhere_in_any_order_of_arrival(order in Just(Vec::from_iter(0..8usize)).prop_shuffle()) {
        let headers = [
            "Subject: Ferry",
            "Subject: Re: Ferry\nIn-Reply-To: <0@made-up.example>",
            "Subject: Tides\nIn-Reply-To: Your note of Monday\n <1@made-up.example>",
            "Subject: Re: Tides\nReferences: <lost@made-up.example> <2@made-\n up.example>",
            "Subject: RE: re: ferry - (nf)",
            "Subject: Re: Ferry\nReferences: <4@made-up.example>",
            "Subject: Re: Moorings",
            "Subject: Re: Moorings",
        ];
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        for id in order {
            let text = format!("{}\nNewsgroups: a.b\nDate: {} Jan 1985\nMessage-ID: <{id}@made-up.example>\n\nx\n", headers[id], id + 1);
            store.commit(&[arrival_of(text)], NOW).unwrap();
            update(&store);
        }
        let view = everything(&store);
        let threads = view.conversations(&Query::default(), ThreadOrder::Longest, 0..9).unwrap().list;
        prop_assert_eq!(Vec::from_iter(threads.iter().map(|one| (number(&one.first.id), one.articles))), [(0, 6), (6, 2)]);
        let thread = view.thread(key(3).short()).unwrap();
        prop_assert_eq!(Vec::from_iter(thread.iter().map(|one| one.has_inferred_parent)), [false, false, false, false, true, false]);
    }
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

/// A made-up article, all of whose properties follow from its number.
#[derive(Clone, Copy)]
struct Sample(usize);

impl Sample {
    fn from(self) -> String {
        format!("p{}@made-up.example", (self.0 * self.0 % 1009).isqrt())
    }

    fn year(self) -> usize {
        if self.0.is_multiple_of(97) { 1985 } else { 1990 + self.0 / 1000 }
    }

    fn month(self) -> usize {
        self.0 % 3 + 1
    }

    fn groups(self) -> Vec<String> {
        let mut groups = vec![format!("g.n{}", self.0 % 20)];
        if self.0.is_multiple_of(11) {
            groups.push("other.group".into());
        }
        groups
    }

    fn says(self, divisor: usize) -> bool {
        self.0.is_multiple_of(divisor)
    }

    fn arrival(self) -> Arrival {
        let Self(id) = self;
        let words = [(2, "two\n"), (3, "> three\n"), (5, "five times\n"), (7, "times five\n"), (2111, "rare\n")];
        let body: String = words.iter().filter(|(divisor, _)| self.says(*divisor)).map(|(_, line)| *line).collect();
        let month = ["Jan", "Feb", "Mar"][self.month() - 1];
        let time = format!("{:02}:{:02}:{:02}", id / 3600, id / 60 % 60, id % 60);
        arrival_of(format!(
            "From: {}\nNewsgroups: {}\nDate: 9 {month} {} {time} GMT\nMessage-ID: <{id}@made-up.example>\n\nall\n{body}",
            self.from(),
            self.groups().join(","),
            self.year()
        ))
    }
}

/// The ten values that come most often, with their counts.
fn most_frequent<T: Ord>(values: impl Iterator<Item = T>) -> Vec<(T, u64)> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.truncate(10);
    counts
}

/// Checks the hits and every count of some queries, in a view that holds these samples.
fn check_samples(view: &View, samples: &[Sample]) {
    type Test = fn(Sample) -> bool;
    let queries: [(&str, Test); 13] = [
        ("all", |_| true),
        ("rare all", |it| it.says(2111)),
        ("two three", |it| it.says(6)),
        ("two AND three OR rare", |it| it.says(6) || it.says(2111)),
        ("thr* NOT (two NOT \"five times\")", |it| it.says(3) && (!it.says(2) || it.says(5))),
        ("all (rare OR NOT ti*)", |it| it.says(2111) || !(it.says(5) || it.says(7))),
        ("rare|three -two", |it| (it.says(2111) || it.says(3)) && !it.says(2)),
        ("\"five times\" three", |it| it.says(15)),
        ("five -\"five times\"", |it| it.says(7) && !it.says(5)),
        ("two date:1985|1994", |it| it.says(2) && [1985, 1994].contains(&it.year())),
        ("date:1991-02..1993-01", |it| ((1991, 2)..=(1993, 1)).contains(&(it.year(), it.month()))),
        ("group:g.*,!g.n3 -since:1991", |it| it.0 % 20 != 3 && it.year() < 1991),
        ("group:other.*,g.n1 two", |it| it.says(22)),
    ];
    for (query, test) in queries {
        let mut expected: Vec<_> = samples.iter().copied().filter(|&it| test(it)).collect();
        expected.sort_by_key(|it| Reverse((it.year(), it.month(), it.0)));
        let results = view.search(&query.parse().unwrap(), Ranking::Newest, 0..5).unwrap();
        let hits = results.hits.iter().map(|hit| number(&hit.id));
        assert!(hits.eq(expected.iter().take(5).map(|it| it.0)), "{query}");
        assert_eq!(results.total as usize, expected.len(), "{query}");
        for (month, &count) in &results.months {
            let is_then = |it: &&Sample| month.to_string() == format!("{}-{:02}", it.year(), it.month());
            assert_eq!(count as usize, expected.iter().filter(is_then).count(), "{query}");
        }
        let groups: Vec<_> = results.groups.iter().map(|(name, count)| (name.to_string(), *count)).collect();
        assert_eq!(groups, most_frequent(expected.iter().flat_map(|it| it.groups())), "{query}");
        let authors: Vec<_> = results.authors.iter().map(|(hit, count)| (*hit.author_id.as_bytes(), *count)).collect();
        let author_ids = expected.iter().map(|it| *AuthorId::of(it.from().as_bytes()).as_bytes());
        assert_eq!(authors, most_frequent(author_ids), "{query}");
    }
}

#[test]
fn counts_are_exact_across_windows_segments_and_merges() {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    let mut samples: Vec<_> = (0..WINDOW as usize + 700).map(Sample).collect();
    for batch in samples.chunks(WINDOW as usize + 300) {
        store.commit(&batch.iter().map(|it| it.arrival()).collect::<Vec<_>>(), NOW).unwrap();
        update(&store);
    }
    check_samples(&everything(&store), &samples);

    // The shortest articles with the word rank best, and of those the oldest.
    let best = everything(&store).search(&"two -since:1990".parse().unwrap(), Ranking::Best, 0..3).unwrap();
    assert_eq!(best.hits.iter().map(|hit| number(&hit.id)).collect::<Vec<_>>(), [582, 1164, 1746]);

    // A search with room for every match scores them all. One for a few hits must give the same, though it does not.
    for query in ["all", "five", "three", "two five", "times -two"] {
        let ranked = |wanted| everything(&store).search(&query.parse().unwrap(), Ranking::Best, wanted).unwrap().hits;
        let all = ranked(0..samples.len());
        for count in [1, 40, 900] {
            let first = ranked(0..count);
            assert!(first.iter().map(|hit| &hit.id).eq(all.iter().take(count).map(|hit| &hit.id)), "{query}");
        }
    }

    let removals = samples.iter().filter(|it| it.says(13)).map(|it| Change::Remove(key(it.0), Removal::Takedown));
    store.change(removals.collect(), NOW).unwrap();
    samples.retain(|it| !it.says(13));
    check_samples(&everything(&store), &samples);
    update(&store);
    check_samples(&everything(&store), &samples);

    let catalogue = store.catalogue().unwrap();
    let mut draft = catalogue.draft(1).unwrap();
    draft.writer.merge(&catalogue.index.searchable_segment_ids().unwrap()).wait().unwrap();
    catalogue.commit(&mut draft).unwrap();
    check_samples(&everything(&store), &samples);
}

#[test]
fn a_removal_spares_an_article_whose_key_starts_the_same() {
    let mut seen = BTreeMap::new();
    let mut id = 0;
    let twin = loop {
        match seen.insert(key_start(halves(key(id).short())[0]), id) {
            Some(twin) => break twin,
            None => id += 1,
        }
    };
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    store.commit(&[arrival(id, "a.b", "", "Rye."), arrival(twin, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    store.change(vec![Change::Remove(key(id), Removal::Takedown)], NOW).unwrap();
    assert_eq!(found(&everything(&store), "rye"), [twin]);
    update(&store);
    assert_eq!(found(&everything(&store), "rye"), [twin]);
}

#[test]
fn a_purge_has_its_turn_during_a_long_update() {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    store.commit(&(0..800).map(|id| arrival(id, "a.b", "", "Rye.")).collect::<Vec<_>>(), NOW).unwrap();
    thread::scope(|scope| {
        let purge_started = Once::new();
        let advance = |done, _| {
            purge_started.call_once(|| {
                scope.spawn(|| store.erase_from_search(&[key(0).short()].into()).unwrap());
                while store.search.waiting_purges.load(Ordering::Relaxed) == 0 {
                    thread::yield_now();
                }
            });
            assert!(done < 600 || store.search.waiting_purges.load(Ordering::Relaxed) == 0);
            true
        };
        store.update_search_in_steps(Duration::ZERO, &advance).unwrap();
    });
    assert_eq!(everything(&store).search(&"rye".parse().unwrap(), Ranking::Best, 0..0).unwrap().total, 799);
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

#[test]
fn dates_may_count_back_from_today_and_be_those_of_arrival() {
    let store = Store::in_memory(&Arc::default(), NOW).unwrap();
    let days_on = |days: i64| NOW.plus(days * 86_400);
    for (id, written, arrived) in [(1, 0, 0), (2, 8, 9), (3, 0, 10)] {
        store.commit(&[arrival(id, "a.b", &days_on(written).to_header(), "Rye.")], days_on(arrived)).unwrap();
    }
    update(&store);
    for (text, expected) in [
        ("arrived:today", &[3][..]),
        ("arrived:Yesterday", &[2]),
        ("arrived:3d", &[2, 3]),
        ("arrived:..3d", &[1]),
        ("since:yesterday", &[]),
        ("since:2d", &[2]),
    ] {
        let query = Query::parse_at(text, days_on(10)).unwrap();
        let hits = everything(&store).search(&query, Ranking::Newest, 0..9).unwrap().hits;
        assert_eq!(Vec::from_iter(hits.iter().map(|hit| number(&hit.id))), expected, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn a_body_that_is_said_to_lack_a_text_lacks_it(
        bodies in vec("(rye|RYE|oat|é|e\u{301}|-| |\n|\nrye> |\n> |x{58}|\n7{60}rye\n){1,8}", 12),
        texts in vec("(rye|oat|ye|r|e| |-|xxx){1,3}", 12),
    ) {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        let bodies: Vec<_> = ["Barley.".into()].into_iter().chain(bodies).collect();
        store.commit(&Vec::from_iter(bodies.iter().enumerate().map(|(id, body)| arrival(id, "a.b", "", body))), NOW).unwrap();
        update(&store);
        let view = everything(&store);
        let said_to_lack = |text: &str, id: usize| {
            let found = view.find(key(id).short()).unwrap().unwrap();
            view.bodies_lacking(&"a.b".parse().unwrap(), text).unwrap().includes(found.key, found.handle)
        };
        prop_assert!(said_to_lack("rye", 0) && !said_to_lack("ARLE", 0));
        for text in &texts {
            for (id, _) in bodies.iter().enumerate().filter(|(_, body)| body.to_lowercase().contains(text)) {
                prop_assert!(!said_to_lack(text, id), "{:?} in {:?}", text, bodies[id]);
            }
        }
    }
}
