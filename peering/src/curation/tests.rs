//! Tests curation as a whole, with made-up articles in a real store.

mod roots;
mod words;

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc};

use compeer_protocol::{
    Article,
    Edition::{self, *},
    Grade, MessageId, Route, Scope, ShortKey, Source, Time,
};
use compeer_store::{Arrival, Change, Order, Origin, Removal, Store};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{
    author::Subject,
    curator::Curator,
    explain::Standing,
    text::own_links,
    verdict::{Ruling, TOPIC, Verdict},
};
use crate::base::settings::curation::Policy;

/// A made-up article. Tests refer to it, and to its parent, by the number `n` in its Message-ID.
#[derive(Debug, Clone)]
struct Draft {
    n: usize,
    author: String,
    day: i64,
    parent: Option<usize>,
    headers: String,
    body: String,
    grade: Grade,
    route: Route,
}

fn id(n: usize) -> MessageId {
    format!("<{n}@made-up.example>").parse().unwrap()
}

fn key(n: usize) -> ShortKey {
    id(n).key().short()
}

fn draft(n: usize, author: &str, day: i64, parent: Option<usize>) -> Draft {
    Draft {
        n,
        author: author.into(),
        day,
        parent,
        headers: String::new(),
        body: format!("Words {n}.\n"),
        grade: Grade::Mixed,
        route: Route::Feed,
    }
}

/// Puts articles into threads of four, in which the other three answer the first.
fn parent_in_thread_of_four(n: usize) -> Option<usize> {
    if n.is_multiple_of(4) { None } else { Some(n - n % 4) }
}

impl Draft {
    fn saying(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }

    fn imported(self) -> Self {
        Self { route: Route::Import, ..self }
    }

    fn arrival(&self) -> Arrival {
        let Self { n, author, headers, body, .. } = self;
        let date = Time(915_148_800 + self.day * Time::DAY_S).to_header();
        let parent = self.parent.map(|n| format!("References: {}\n", id(n)));
        let text = format!(
            "{headers}From: {author} <{author}@made-up.example>\nNewsgroups: a.b\nSubject: Hello\nDate: {date}\nMessage-ID: {}\n{}\n{body}",
            id(*n),
            parent.unwrap_or_default()
        );
        let origin =
            Origin { source: Source::new(self.route, "test"), live: self.route != Route::Import, grade: self.grade };
        Arrival::new(Article::parse(text.into_bytes()).unwrap(), origin, Arc::new(Scope::of(Raw)))
    }
}

struct Fixture {
    curator: Curator,
    store: Arc<Store>,
    _folder: TempDir,
}

impl Fixture {
    fn with(policy: Policy) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, Time(0)).unwrap();
        Self { curator: Curator::open(&store, &policy).unwrap(), store, _folder: folder }
    }

    /// Starts with four Old authors, who answer each other over four days in articles 0 to 15. Ansa wrote article 0.
    fn with_regulars() -> Self {
        let names = ["ansa", "ciro", "eskil", "fenna"];
        let mut fixture = Self::with(Policy::default());
        fixture.add((0..16).map(|n| draft(n, names[(n / 4 + n) % 4], n as i64 / 4, parent_in_thread_of_four(n))));
        fixture
    }

    fn add(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        self.add_with_reprieves(drafts);
        self.curator.end_reprieves(None);
        self.settle();
    }

    fn settle(&mut self) {
        self.curator.update().unwrap();
        self.curator.review_all().unwrap();
        self.curator.update().unwrap();
    }

    fn add_with_reprieves(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        self.curator.read_and_commit(drafts.into_iter().map(|draft| draft.arrival()).collect()).unwrap();
        self.curator.update().unwrap();
    }

    fn rule(&mut self, subject: Subject, verdict: Option<Verdict>) {
        self.curator.rule(subject, verdict).unwrap();
        self.settle();
    }

    fn placement(&mut self, n: usize) -> Option<(Edition, Standing)> {
        self.curator.explain(key(n)).unwrap().map(|why| (why.edition, why.standing))
    }

    #[track_caller]
    fn expect(&mut self, numbers: impl IntoIterator<Item = usize>, edition: Edition, standing: Standing) {
        for n in numbers {
            assert_eq!(self.placement(n), Some((edition, standing)), "article {n}");
        }
    }

    /// Opens the curator again as after a crash, in which it loses what it had not written.
    fn reopen(self) -> Self {
        let Self { curator, store, _folder } = self;
        let policy = curator.policy().clone();
        drop(curator);
        Self { curator: Curator::open(&store, &policy).unwrap(), store, _folder }
    }
}

#[test]
fn conversation_admits_an_author_with_their_earlier_posts_but_only_so_far() {
    let mut fixture = Fixture::with_regulars();
    fixture.expect(0..16, Cur, Standing::Old);
    fixture.add([draft(20, "goran", 5, None), draft(21, "hesper", 5, Some(20)), draft(22, "ivo", 5, Some(21))]);
    fixture.expect(20..23, Pur, Standing::Non);
    fixture.add([draft(23, "goran", 6, Some(0))]);
    fixture.expect([20, 21, 23], Cur, Standing::New);
    fixture.expect([22], Pur, Standing::Non);
}

#[test]
fn a_scolding_admits_no_spammer_and_a_ring_needs_days() {
    let mut fixture = Fixture::with_regulars();
    fixture.add(
        (20..26)
            .map(|n| draft(n, "spammer", 5, None))
            .chain([draft(30, "ansa", 5, Some(20)), draft(31, "ciro", 5, Some(21))]),
    );
    fixture.expect(20..26, Pur, Standing::Non);
    fixture.add((40..56).map(|n| draft(n, &format!("sock{}", (n / 4 + n) % 4), 5, parent_in_thread_of_four(n))));
    fixture.expect(40..56, Pur, Standing::Non);
}

#[test]
fn a_flood_in_a_regulars_name_is_excluded_and_the_regular_is_not() {
    let mut fixture = Fixture::with_regulars();
    fixture.add([draft(20, "goran", 5, Some(0))]);
    for (first, author) in [(100, "ansa"), (200, "goran")] {
        for n in first..first + 45 {
            fixture.add([draft(n, author, 6, Some(1)).saying(&format!("Offer {n} at http://{author}.example/x\n"))]);
        }
    }
    fixture.expect(100..145, Raw, Standing::Old);
    fixture.expect(200..245, Raw, Standing::New);
    fixture.expect(0..16, Cur, Standing::Old);
    fixture.expect([20], Cur, Standing::New);
}

#[test]
fn a_flooder_is_bad_until_article_time_has_passed() {
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(
        (0..9)
            .map(|n| draft(n, "goran", 1, None).saying("Buy.\n"))
            .chain([draft(20, "goran", 40, None), draft(21, "goran", 70, None)]),
    );
    fixture.expect([0, 20], Pur, Standing::Non);
    fixture.add([draft(9, "other", 2, None).saying("\nBuy.\n\n"), draft(22, "far", 36_500, None)]);
    fixture.expect([0, 20], Raw, Standing::Bad);
    fixture.expect([9], Raw, Standing::Non);
    fixture.expect([21], Pur, Standing::Non);
}

#[test]
fn links_in_quotations_and_signatures_do_not_count() {
    for (text, expected) in [
        ("See <HTTP://www.A.example/x#top>, or www.b.example.\n", &["a.example/x", "b.example"][..]),
        ("> http://a.example\nYes.\n-- \nhttp://b.example\n", &[]),
        ("Yes.\n\n-----\nMy page: http://b.example\n", &[]),
        ("Yes.\n\nAnsa Marlwick\nhttp://b.example\n", &[]),
        ("-- \nhttp://a.example\n", &["a.example"]),
    ] {
        assert_eq!(own_links(text, "ansa"), expected, "{text}");
    }
}

#[test]
fn rules_exclude_what_they_should_and_no_more() {
    let rules = r#"{"rules": [
        {"kind": "sure", "site": "trusted.example"}, {"kind": "no", "subject": "*CAF\u00c9*"}, {"kind": "no", "mime_type": "text/html"},
        {"kind": "yes", "groups": "de.*", "script": "Latin"}]}"#;
    let mut fixture = Fixture::with(serde_json::from_str(rules).unwrap());
    let wide = format!("Newsgroups: a.b{}\n", (0..12).map(|n| format!(",g.{n}")).collect::<String>());
    let encoded = "Content-Transfer-Encoding: base64\n";
    let file = format!("{}\n", "AP8B".repeat(19)).repeat(400);
    let prose = format!("{}\n", "YSBi".repeat(19)).repeat(400);
    let russian = "Привет, как дела?\n";
    for (n, (headers, body, edition)) in [
        (wide.clone(), "", Raw),
        (format!("Path: hub!trusted.example!.POSTED!x\n{wide}"), "", Pur),
        ("Subject: =?ISO-8859-1?Q?Caf=E9?= offer\n".into(), "", Raw),
        ("Content-Type: text/html\n".into(), "<p>Hi</p>\n", Raw),
        ("Newsgroups: de.test\n".into(), russian, Raw),
        (String::new(), russian, Pur),
        (format!("Content-Type: image/png\n{encoded}"), &file, Raw),
        (format!("Newsgroups: a.binaries.x\nContent-Type: image/png\n{encoded}"), &file, Pur),
        (format!("Content-Type: application/pgp-signature\n{encoded}"), &file, Pur),
        (encoded.into(), &prose, Pur),
        (String::new(), &format!("M{}\n", "!@#$".repeat(15)).repeat(400), Raw),
        ("Auto-Submitted: auto-generated\n".into(), "", Raw),
    ]
    .into_iter()
    .enumerate()
    {
        fixture.add([Draft { headers: headers.clone(), ..draft(n, "goran", 0, None).saying(body) }]);
        assert_eq!(fixture.placement(n).unwrap().0, edition, "{headers}");
    }
}

#[test]
fn verdicts_take_effect_and_can_be_undone() {
    let mut fixture = Fixture::with_regulars();
    fixture.add([
        Draft { headers: "Injection-Info: Spam.example; x=y\n".into(), ..draft(20, "goran", 5, None) },
        draft(21, "ansa", 60, None),
    ]);
    let goran: Subject = "goran@made-up.example (Goran)".parse().unwrap();
    let site = Subject::Site("spam.example".into());
    for (subject, verdict, edition, standing) in [
        (&site, Some(Verdict::Ban), Raw, Standing::Bad),
        (&goran, Some(Verdict::Vouch), Cur, Standing::New),
        (&goran, None, Raw, Standing::Bad),
        (&"goran@made-up.example".parse().unwrap(), Some(Verdict::Bot), Raw, Standing::Bot),
    ] {
        fixture.rule(subject.clone(), verdict);
        fixture.expect([20], edition, standing);
    }
    let off = Verdict::Off { groups: "a.*".parse().unwrap(), until: "1999-02-01".parse().unwrap() };
    fixture.rule("Ansa <ansa@made-up.example>".parse().unwrap(), Some(off));
    let mut fixture = fixture.reopen();
    fixture.expect([0], Cur, Standing::Off);
    fixture.expect([21], Cur, Standing::Old);
    fixture.expect([20], Raw, Standing::Bot);
}

#[derive(Debug, Clone)]
enum Event {
    Offer(Draft),
    Remove(usize),
}

impl Fixture {
    fn play(&mut self, events: &[Event]) {
        let mut removals = Vec::new();
        let mut offers = Vec::new();
        for event in events {
            match event {
                Event::Remove(n) => removals.push(Change::Remove(id(*n).key(), Removal::Cancel)),
                Event::Offer(draft) => offers.push(draft.clone()),
            }
        }
        self.store.change(removals, Time(0)).unwrap();
        self.add_with_reprieves(offers);
    }
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let grade = prop::sample::select([[Grade::Mixed; 6].as_slice(), &[Grade::Bad, Grade::Bad, Grade::Good]].concat());
    let post = (
        0..14usize,
        0..50i64,
        prop::option::weighted(0.8, 0..60usize),
        0..14u8,
        prop::collection::vec(grade, 1..3),
        0..15u8,
    );
    prop::collection::vec(post, 30..70).prop_map(|posts| {
        let mut events = Vec::new();
        for (n, (author, day, parent, kind, grades, fate)) in posts.into_iter().enumerate() {
            let draft = draft(n, &format!("p{}", author * author / 20), day, parent);
            // Some authors write only news, which must trace back to the history of the others.
            let draft = if n % 3 > 0 && author < 10 { draft.imported() } else { draft };
            let draft = match kind {
                0 | 1 => draft.saying("The same.\n"),
                2..5 => draft.saying(&format!("{n} http://a.example/{}\n", kind % 2)),
                _ => draft,
            };
            for grade in grades {
                events.push(Event::Offer(Draft { grade, ..draft.clone() }));
            }
            if fate == 0 {
                events.push(Event::Remove(n));
            }
        }
        events
    })
}

/// Plays events into a new store, `batch` at a time, and returns the edition and standing of every article.
fn outcome(events: &[Event], batch: usize, is_restarted: bool) -> BTreeMap<usize, Option<(Edition, Standing)>> {
    let mut fixture =
        Fixture::with(Policy { old_correspondents: 2, body_copies: 3, link_copies: 2, ..Policy::default() });
    for (index, some) in events.chunks(batch).enumerate() {
        fixture.play(some);
        if is_restarted && index * batch % 40 < batch {
            fixture.add([]);
            let mark = fixture.store.last_mark();
            fixture = fixture.reopen();
            assert_eq!(fixture.store.last_mark(), mark, "gathering the evidence again moved an article");
        }
    }
    fixture.add([]);
    (0..70).map(|n| (n, fixture.placement(n))).collect()
}

proptest! {
    #![proptest_config(crate::seeded(24))]
    #[test]
    fn the_order_of_arrival_does_not_matter(
        (events, shuffled) in events().prop_flat_map(|events| (Just(events.clone()), Just(events).prop_shuffle())),
        batch in 1..8usize,
    ) {
        prop_assert_eq!(outcome(&events, 1000, false), outcome(&shuffled, batch, true));
    }
}

#[test]
fn a_start_after_a_verdict_does_not_go_through_every_article_again() {
    for subject in ["ansa <ansa@made-up.example>", "ciro@made-up.example"] {
        let mut fixture = Fixture::with_regulars();
        fixture.rule(subject.parse().unwrap(), Some(Verdict::Ban));
        fixture.curator.abandon();
        assert!(!Curator::gather(&fixture.store, Policy::default()).unwrap().has_swept(), "{subject}");
    }
}

#[test]
fn the_text_that_follows_a_cancelled_one_is_judged_anew_after_a_crash() {
    let mut fixture = Fixture::with_regulars();
    let lock = "Cancel-Lock: sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\n";
    fixture.add([Draft { headers: lock.into(), ..draft(50, "forger", 5, None) }]);
    fixture.curator.flush().unwrap();
    let cancel = format!("Control: cancel {}\nCancel-Key: sha256:c2VzYW1l\n", id(50));
    let cancel = Draft { headers: cancel, ..draft(51, "forger", 5, None) };
    fixture.store.obey_cancels(&[cancel.arrival()], Time(0)).unwrap();
    fixture.add([cancel, draft(50, "ansa", 5, None)]);
    fixture.reopen().expect([50], Cur, Standing::Old);
}

#[test]
fn a_verdict_looks_only_at_the_articles_of_the_authors_that_it_is_about() {
    let mut fixture = Fixture::with_regulars();
    let from_site = |draft| Draft { headers: "Injection-Info: spam.example\n".into(), ..draft };
    fixture.add([
        from_site(draft(20, "goran", 5, None)),
        from_site(draft(21, "hesper", 5, None)),
        draft(22, "ivo", 5, None),
    ]);
    fixture.curator.flush().unwrap();
    for (subject, articles) in [
        (Subject::Site("spam.example".into()), 2),
        (Subject::Address("ivo@made-up.example".into()), 1),
        (Subject::Address("nobody@made-up.example".into()), 0),
    ] {
        // The ban reaches the journal and nothing else, as if the node had crashed just then.
        let ruling = Ruling { subject: subject.clone(), verdict: Verdict::Ban, by: None };
        fixture.store.change(vec![Change::fact(TOPIC, &subject, Some(&ruling))], Time(0)).unwrap();
        let Fixture { curator, store, _folder } = fixture;
        curator.abandon();
        let mut curator = Curator::gather(&store, Policy::default()).unwrap();
        assert_eq!((curator.graph.touched.len(), curator.has_swept()), (articles, false), "{subject}");
        curator.take_over().unwrap();
        curator.flush().unwrap();
        fixture = Fixture { curator, store, _folder };
    }
    fixture.expect(20..23, Raw, Standing::Bad);
}

#[test]
fn a_policy_that_was_previewed_moves_what_came_meanwhile_too_even_after_a_crash() {
    let mut fixture = Fixture::with_regulars();
    let strict = Policy { old_days: 100, ..Policy::default() };
    let mut candidate = Curator::gather(&fixture.store, strict.clone()).unwrap();
    assert_eq!(candidate.shifts().unwrap().iter().map(|shift| shift.articles).sum::<u64>(), 16);
    fixture.add([draft(20, "ansa", 5, None)]);
    fixture.expect([20], Cur, Standing::Old);
    candidate.enact().unwrap();
    drop(candidate);
    fixture.reopen().expect((0..16).chain([20]), Pur, Standing::Non);
}

#[test]
fn a_large_promotion_is_numbered_in_order_of_date() {
    let mut fixture = Fixture::with(Policy::default());
    fixture.add((0..5000).map(|n| draft(n, "goran", 5000 - n as i64, None)));
    fixture.rule("goran@made-up.example".parse().unwrap(), Some(Verdict::Vouch));
    let view = fixture.store.view(Scope::of(Cur));
    let group = view.group("a.b").unwrap();
    let mut listed = Vec::new();
    let note = |row: &compeer_store::Row<'_>| {
        listed.push(row.overview().id().unwrap());
        ControlFlow::<()>::Continue(())
    };
    view.scan(&group, group.low..=group.high, Order::Up, note).unwrap();
    assert!(listed.into_iter().eq((0..5000).rev().map(id)));
}

proptest! {
    #![proptest_config(crate::seeded(8))]
    #[test]
    fn removing_every_article_leaves_no_row_behind(events in events()) {
        let mut fixture = Fixture::with(Policy { old_correspondents: 2, body_copies: 3, link_copies: 2, ..Policy::default() });
        fixture.add(events.into_iter().filter_map(|event| if let Event::Offer(draft) = event { Some(draft) } else { None }));
        let rows = |curator: &mut Curator| {
            curator.flush().unwrap();
            (b'A'..=b'Z').chain([b'g']).map(|kind| curator.graph.tables.disk.scan::<()>(&[kind], b"").count()).sum::<usize>()
        };
        prop_assert!(rows(&mut fixture.curator) > 100);
        fixture.store.change((0..70).map(|n| Change::Remove(id(n).key(), Removal::Takedown)).collect(), Time(0)).unwrap();
        fixture.curator.update().unwrap();
        prop_assert_eq!(rows(&mut fixture.curator), 0);
    }
}

#[test]
fn an_article_that_answers_itself_is_no_reply_and_can_be_removed() {
    let mut fixture = Fixture::with_regulars();
    fixture.add([draft(100, "goran", 5, Some(100))]);
    let tables = &mut fixture.curator.graph.tables;
    let article = tables.find(key(100)).unwrap().unwrap();
    assert_eq!(tables.node(article).unwrap().replies, 0);

    fixture.store.change(vec![Change::Remove(id(100).key(), Removal::Takedown)], Time(0)).unwrap();
    fixture.settle();
    assert_eq!(fixture.curator.graph.tables.find(key(100)).unwrap(), None);
}

#[test]
fn two_articles_whose_keys_start_alike_are_judged_and_moved_each_by_itself() {
    let [one, other] = [14_919_777, 33_884_643];
    assert_eq!(key(one).as_bytes()[..6], key(other).as_bytes()[..6]);
    for [banned, regular] in [[one, other], [other, one]] {
        let mut fixture = Fixture::with_regulars();
        let author_of = |n| if n == banned { "goran" } else { "ansa" };
        fixture.add([one, other].map(|n| draft(n, author_of(n), 5, None)));
        fixture.rule("goran@made-up.example".parse().unwrap(), Some(Verdict::Ban));
        fixture.expect([banned], Raw, Standing::Bad);
        fixture.expect([regular], Cur, Standing::Old);

        fixture.store.change(vec![Change::Remove(id(banned).key(), Removal::Takedown)], Time(0)).unwrap();
        fixture.rule("ansa@made-up.example".parse().unwrap(), Some(Verdict::Ban));
        fixture.expect([regular], Raw, Standing::Bad);
    }
}

/// Goran only announces, and a regular answers every second post. So each post takes him across the threshold.
fn announce(fixture: &mut Fixture, posts: usize) {
    for n in 0..posts {
        fixture.add_with_reprieves([draft(1000 + n, "goran", 5, None)]);
        if n % 2 == 0 {
            fixture.add_with_reprieves([draft(2000 + n, "ansa", 5, Some(1000 + n))]);
        }
    }
}

#[test]
fn an_author_at_a_threshold_has_each_article_enter_cur_once() {
    let mut fixture = Fixture::with_regulars();
    announce(&mut fixture, 200);
    fixture.expect(1000..1200, Cur, Standing::New);
    let cur = fixture.store.view(Scope::of(Cur)).group("a.b").unwrap();
    // Every second post arrives just below the threshold, and so draws a second number when it is promoted.
    assert_eq!((cur.count, cur.high.0), (316, 416));
}

#[test]
fn a_reprieve_is_not_for_new_articles_and_does_not_outlast_a_crash() {
    for is_saved in [false, true] {
        let mut fixture = Fixture::with_regulars();
        announce(&mut fixture, 10);
        fixture.add_with_reprieves([draft(30, "goran", 6, None)]);
        fixture.expect(1000..1010, Cur, Standing::Non);
        fixture.expect([30], Pur, Standing::Non);
        if is_saved {
            fixture.curator.flush().unwrap();
        }
        fixture.reopen().expect(1000..1010, Pur, Standing::Non);
    }
}

#[test]
fn a_large_verdict_is_applied_in_slices_that_articles_and_other_verdicts_and_crashes_may_come_between() {
    let goran = || "goran@made-up.example".parse::<Subject>().unwrap();
    for slices in 1..8 {
        let mut fixture = Fixture::with(Policy::default());
        fixture.add((0..5000).map(|n| draft(n, "goran", 0, None)));
        for (n, verdict) in [(5000, Verdict::Ban), (5001, Verdict::Vouch)] {
            fixture.curator.rule(goran(), Some(verdict)).unwrap();
            for _ in 0..slices {
                assert!(fixture.curator.has_work() || slices > 6, "the work took fewer than {slices} slices");
                fixture.curator.work_some().unwrap();
            }
            fixture.curator.read_and_commit(vec![draft(n, "goran", 0, None).arrival()]).unwrap();
        }
        fixture.curator.flush().unwrap();
        assert_eq!(fixture.reopen().store.totals().articles(Cur), 5002, "after {slices} slices");
    }
}
