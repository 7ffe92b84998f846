//! Tests the rules that judge an unknown author's article by its words or its age.

use std::ops::Range;

use parking_lot::Mutex;

use super::*;
use crate::curation::review::{SAMPLED_ANSWERS, Steps, review};

/// A text of made-up words, of which each number gives another.
fn text(words: Range<usize>) -> String {
    let letter = |n: usize| char::from(b'a' + (n % 26) as u8);
    words.map(|n| format!("w{}{}{} ", letter(n), letter(n / 26), letter(n / 676))).collect::<String>() + "\n"
}

/// Twelve regulars converse in the words from 0 to 200. Three in four of the articles are answers.
fn conversations(numbers: Range<usize>) -> impl Iterator<Item = Draft> {
    numbers.map(|n| {
        let author = format!("regular{}", (n / 4 * 5 + n) % 12);
        draft(n, &author, n as i64 / 8, parent_in_thread_of_four(n)).saying(&text(n % 170..n % 170 + 30)).imported()
    })
}

fn stranger(n: usize, body: &str) -> Draft {
    draft(n, &format!("stranger{n}"), 30, None).saying(body).imported()
}

#[test]
fn a_strangers_words_are_judged_only_once_the_groups_are_known() {
    let mut fixture = Fixture::with(Policy::default());
    let quoting = format!("> {}{}", text(0..100), text(1000..1020));
    fixture.add(conversations(0..100).chain([
        stranger(1000, &text(1000..1020)),
        stranger(1001, &quoting),
        stranger(1002, &(text(50..51) + &text(1000..1005))),
        stranger(1003, &text(10..50)),
        Draft { route: Route::Feed, ..stranger(1004, &text(20..60)) },
    ]));
    fixture.expect(1000..1005, Pur, Standing::Non);

    fixture.add(conversations(100..200));
    fixture.expect([1000, 1001], Raw, Standing::Non);
    fixture.expect([1002, 1004], Pur, Standing::Non);
    fixture.expect([1003], Cur, Standing::Non);

    // The next year is judged by this one's words, and a vouch overrules them.
    fixture.add([Draft { day: 370, ..stranger(1005, &text(1100..1120)) }]);
    fixture.expect([1005], Raw, Standing::Non);
    fixture.rule("stranger1000@made-up.example".parse().unwrap(), Some(Verdict::Vouch));
    fixture.expect([1000], Cur, Standing::New);

    let mark = fixture.store.last_mark();
    let mut fixture = fixture.reopen();
    let mut anew = Curator::gather(&fixture.store, Policy { max_groups: 13, ..Policy::default() }).unwrap();
    assert!(anew.shifts().unwrap().is_empty() && fixture.store.last_mark() == mark);

    // So few are left that the group would be passed over, if it had never been judged.
    fixture.store.change((60..200).map(|n| Change::Remove(id(n).key(), Removal::Cancel)).collect(), Time(0)).unwrap();
    fixture.settle();
    fixture.expect(1001..1006, Pur, Standing::Non);
}

#[test]
fn a_ban_catches_its_like_until_it_is_withdrawn() {
    let mut fixture = Fixture::with(Policy::default());
    let offer = |n: usize, own: Range<usize>| stranger(n, &(text(n % 100..n % 100 + 40) + &text(own)));
    fixture.add(conversations(0..200).chain([
        offer(1000, 1000..1020),
        offer(1001, 1010..1030),
        offer(1002, 1100..1120),
    ]));
    fixture.expect(1000..1003, Pur, Standing::Non);
    let example: Subject = "stranger1000@made-up.example".parse().unwrap();
    fixture.rule(example.clone(), Some(Verdict::Ban));
    fixture.expect([1001], Raw, Standing::Non);
    fixture.expect([1002], Pur, Standing::Non);
    fixture.rule(example, None);
    fixture.expect(1000..1003, Pur, Standing::Non);
}

#[test]
fn only_history_is_admitted_for_its_age() {
    let mut fixture = Fixture::with(Policy::default());
    let old = |n| draft(n, "goran", -3000, None);
    fixture.add([old(0).imported(), old(1), Draft { grade: Grade::Bad, ..old(2).imported() }]);
    fixture.expect([0], Cur, Standing::Non);
    fixture.expect([1], Pur, Standing::Non);
    fixture.expect([2], Raw, Standing::Non);
}

#[test]
fn a_ban_that_follows_the_verdict_bot_catches_its_like() {
    let mut fixture = Fixture::with(Policy::default());
    let offer = |n: usize, own: Range<usize>| stranger(n, &(text(n % 100..n % 100 + 40) + &text(own)));
    fixture.add(conversations(0..200).chain([offer(1000, 1000..1020), offer(1001, 1010..1030)]));
    for (verdict, edition) in [(Verdict::Bot, Pur), (Verdict::Ban, Raw), (Verdict::Bot, Pur)] {
        fixture.rule("stranger1000@made-up.example".parse().unwrap(), Some(verdict));
        fixture.expect([1001], edition, Standing::Non);
    }
}

#[test]
fn a_review_looks_at_its_sample_and_at_new_strangers_alone() {
    let mut fixture = Fixture::with(Policy::default());
    let foreign = |n: usize| stranger(n, &text(n..n + 20));
    fixture.add(conversations(0..2000).chain((3000..3300).map(foreign)));
    fixture.add_with_reprieves([foreign(4000)]);
    let view = fixture.store.view(Scope::of(Raw));
    let volumes = fixture.curator.unreviewed();
    assert_eq!(review(&Mutex::new(&mut fixture.curator), &view, &volumes).unwrap(), SAMPLED_ANSWERS + 1);
    fixture.settle();
    fixture.expect((3000..3300).chain([4000]), Raw, Standing::Non);
}

/// Article `n` has the body of article `original`, and is dated in another month than any other such copy.
fn late_copy(n: usize, original: usize) -> Draft {
    let body = conversations(original..original + 1).next().unwrap().body;
    draft(n, &format!("copier{n}"), 2000 + (n % 1000) as i64 * 40, None).saying(&body).imported()
}

#[test]
fn a_body_that_becomes_common_over_the_years_brings_no_review_of_its_first_year() {
    let mut fixture = Fixture::with(Policy::default());
    let answer_to_it = Draft { parent: Some(49), ..stranger(1001, &text(1100..1120)) };
    fixture.add(conversations(0..200).chain([stranger(1000, &text(1000..1020)), answer_to_it]));
    fixture.add_with_reprieves((2000..2100).map(|n| late_copy(n, 49)));
    assert_eq!(fixture.placement(2000).unwrap().0, Raw);
    assert_eq!(fixture.curator.unreviewed().iter().filter(|(_, year)| year.number() <= 2000).count(), 0);
    fixture.settle();
    fixture.expect([1000], Raw, Standing::Non);
    fixture.expect([1001], Pur, Standing::Non);
}

#[test]
fn answers_that_are_repeated_within_a_month_teach_no_words() {
    let mut fixture = Fixture::with(Policy::default());
    let offer = |n: usize| Draft { parent: Some(n % 200), ..stranger(n, &text(1000..1020)) };
    fixture.add(conversations(0..200).chain([stranger(1000, &text(1000..1019))]).chain((2000..2009).map(offer)));
    assert_ne!(fixture.placement(1000).unwrap().0, Raw);
    fixture.add([offer(2009)]);
    fixture.expect([1000], Raw, Standing::Non);
}

/// Gives the first steps to one curator, and the rest to another.
struct Succession<'a> {
    curators: Mutex<[&'a mut Curator; 2]>,
    steps_of_first: Mutex<usize>,
}

impl Steps for Succession<'_> {
    fn step<T>(&self, work: impl FnOnce(&mut Curator) -> compeer_store::Result<T>) -> compeer_store::Result<T> {
        let mut left = self.steps_of_first.lock();
        let place = usize::from(*left == 0);
        *left = left.saturating_sub(1);
        work(self.curators.lock()[place])
    }
}

#[test]
fn a_review_changes_nothing_for_a_curator_that_takes_over_meanwhile() {
    for steps in 1..8 {
        let mut fixture = Fixture::with(Policy::default());
        let foreign_if_even =
            |n: usize| stranger(n, &if n.is_multiple_of(2) { text(n..n + 20) } else { text(n % 99..n % 99 + 33) });
        fixture.add_with_reprieves(conversations(0..200).chain((1000..1100).map(foreign_if_even)));
        let mut successor = Curator::gather(&fixture.store, Policy { max_groups: 13, ..Policy::default() }).unwrap();
        let view = fixture.store.view(Scope::of(Raw));
        let volumes = fixture.curator.unreviewed();
        let curators = Mutex::new([&mut fixture.curator, &mut successor]);
        review(&Succession { curators, steps_of_first: Mutex::new(steps) }, &view, &volumes).unwrap();
        fixture.curator = successor;
        fixture.settle();
        fixture.expect((1000..1100).step_by(2), Raw, Standing::Non);
        fixture.expect((1001..1100).step_by(2), Cur, Standing::Non);
    }
}

#[test]
fn answers_that_have_expired_make_room_in_the_sample() {
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(conversations(0..2000));
    fixture.store.change(vec![Change::Expire((0..1800).map(key).collect())], Time(0)).unwrap();
    fixture.add([stranger(3000, &text(1000..1020))]);
    fixture.expect([3000], Raw, Standing::Non);
}

/// Conversations of which some have gone, and strangers whose words are foreign, mixed or familiar. Some of those answer
/// an article, and some are answered.
fn group_with_strangers() -> impl Strategy<Value = Vec<Event>> {
    let strangers = prop::collection::vec((0..260usize, 0..400i64, prop::option::weighted(0.3, 0..180usize)), 30);
    (strangers, prop::collection::vec(0..180usize, 0..30)).prop_map(|(strangers, gone)| {
        let mut drafts: Vec<_> = conversations(0..180).collect();
        for (n, (word, day, parent)) in (1000..).zip(strangers) {
            drafts.push(Draft { day, parent, ..stranger(n, &text(word..word + 25)) });
            if word % 5 == 0 {
                drafts.push(draft(n + 100, "regular1", day, Some(n)).saying(&text(n % 99..n % 99 + 31)).imported());
            }
        }
        drafts.into_iter().map(Event::Offer).chain(gone.into_iter().map(Event::Remove)).collect()
    })
}

fn strangers_after(events: &[Event], batch: usize) -> Vec<Option<(Edition, Standing)>> {
    let mut fixture = Fixture::with(Policy::default());
    for some in events.chunks(batch) {
        fixture.play(some);
        fixture.settle();
    }
    fixture.add([]);
    (1000..1030).map(|n| fixture.placement(n)).collect()
}

proptest! {
    #![proptest_config(crate::seeded(12))]
    #[test]
    fn reviews_on_the_way_end_as_one_review_at_the_end_does(
        events in group_with_strangers().prop_shuffle(),
        batch in 5..40usize,
    ) {
        prop_assert_eq!(strangers_after(&events, 1000), strangers_after(&events, batch));
    }
}
