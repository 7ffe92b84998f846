//! Tests where standing comes from: a group's established authors, this node's accounts, and witnesses.

use compeer_protocol::keeping::KnownAuthor;

use super::*;
use crate::{
    base::host::now,
    curation::overheard::{Line, Overheard},
};

/// Four authors who answer each other on four days, in sixteen articles from `first` on.
fn circle(first: usize, name: &str, first_day: i64) -> impl Iterator<Item = Draft> {
    (0..16).map(move |n| {
        let parent = parent_in_thread_of_four(n).map(|parent| first + parent);
        draft(first + n, &format!("{name}{}", (n / 4 + n) % 4), first_day + n as i64 / 4, parent)
    })
}

fn with_history() -> Fixture {
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(circle(0, "elder", 0).map(Draft::imported));
    fixture
}

#[test]
fn a_ring_stays_out_of_an_established_group_however_it_dates_and_cross_posts() {
    let mut fixture = with_history();
    let cross_posted = |draft| Draft { headers: "Newsgroups: new.group,a.b\n".into(), ..draft };
    fixture.add(circle(100, "sock", 10).chain(circle(200, "puppet", 10).map(cross_posted)));
    fixture.expect((100..116).chain(200..216), Pur, Standing::Old);

    // An answer admits the one who is answered, and nobody else through them.
    fixture.add([draft(20, "elder0", 20, Some(100))]);
    fixture.expect([100], Cur, Standing::Old);
    fixture.expect(101..104, Pur, Standing::Old);
    fixture.add([draft(21, "goran", 20, Some(0))]);
    fixture.expect([21], Cur, Standing::New);

    fixture.add(circle(300, "founder", 10).map(|draft| Draft { headers: "Newsgroups: new.group\n".into(), ..draft }));
    fixture.expect(300..316, Cur, Standing::Old);
}

#[test]
fn a_newcomer_to_many_groups_gets_roots_only_where_a_partner_is_established() {
    let in_groups = |count: usize, draft| {
        let names = Vec::from_iter((0..count).map(|number| format!("a.g{number}")));
        Draft { headers: format!("Newsgroups: {}\n", names.join(",")), ..draft }
    };
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(circle(0, "elder", 0).map(|draft| in_groups(9, draft.imported())));
    fixture.add(circle(100, "dean", 0).map(|draft| in_groups(10, draft.imported())));
    fixture.add(circle(200, "sock", 10).map(|draft| in_groups(10, draft)));
    fixture.add([in_groups(9, draft(300, "sock0", 20, None)), in_groups(1, draft(301, "elder0", 20, Some(200)))]);
    fixture.expect([200], Pur, Standing::Old);
    fixture.expect([300], Cur, Standing::Old);
    fixture.add([in_groups(1, draft(302, "dean0", 20, Some(200)))]);
    fixture.expect([200], Cur, Standing::Old);
}

#[test]
fn recent_news_counts_on_the_day_of_its_arrival() {
    let today = (now().0 - 915_148_800) / Time::DAY_S;
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(circle(0, "sock", today - 7).chain(circle(100, "puppet", today + 7)));
    fixture.expect((0..16).chain(100..116), Pur, Standing::Non);
    fixture.add(circle(200, "elder", today - 7).map(Draft::imported));
    fixture.expect(200..216, Cur, Standing::Old);
}

#[test]
fn whoever_converses_with_an_account_is_new_but_not_with_a_forgery_of_it() {
    let mut fixture = with_history();
    let posted = |draft| Draft { route: Route::Post, grade: Grade::Good, ..draft };
    fixture.add([draft(20, "goran", 5, None), posted(draft(21, "me", 5, Some(20))), draft(22, "hesper", 5, Some(21))]);
    fixture.add([draft(23, "spammer", 5, None), draft(24, "me", 5, Some(23))]);
    fixture.expect([20, 22], Cur, Standing::New);
    fixture.expect([23], Pur, Standing::Non);
}

#[test]
fn an_author_who_is_off_topic_is_hidden_only_in_those_groups_and_days() {
    let mut fixture = Fixture::with_regulars();
    let elsewhere = Draft { headers: "Newsgroups: c.d\n".into(), ..draft(20, "ansa", 5, None) };
    fixture.add([elsewhere, draft(21, "ansa", 60, None)]);
    let ansa: Subject = "Ansa <ansa@made-up.example>".parse().unwrap();
    fixture.curator.hide_off_topic(ansa.clone(), "a.*".parse().unwrap(), "1999-02-01".parse().unwrap()).unwrap();
    let mut fixture = fixture.reopen();
    fixture.expect([0], Pur, Standing::Off);
    fixture.expect([1, 20, 21], Cur, Standing::Old);
    fixture.rule(ansa, None);
    fixture.expect([0], Cur, Standing::Old);
}

fn known_by_overview(drafts: &[Draft], policy: &Policy) -> Vec<KnownAuthor> {
    let mut overheard = Overheard::default();
    for draft in drafts {
        let arrival = draft.arrival();
        let article = arrival.article();
        let head = article.head();
        overheard.push(Line::of(article.id(), head.get("From").unwrap(), &head.references(), article.day()));
    }
    overheard.known_authors(policy)
}

#[test]
fn a_witness_gives_standing_and_roots_until_it_is_forgotten_also_after_a_crash() {
    let mut fixture = Fixture::with(Policy::default());
    fixture.add(circle(100, "sock", 10).chain([draft(20, "elder0", 20, None), draft(21, "goran", 20, Some(20))]));
    fixture.curator.flush().unwrap();
    let witness = Source::new(Route::Pull, "news.example");
    let known = known_by_overview(&Vec::from_iter(circle(0, "elder", 0)), &Policy::default());
    let crash = |Fixture { curator, store, _folder }| {
        curator.abandon();
        Fixture { curator: Curator::open(&store, &Policy::default()).unwrap(), store, _folder }
    };

    fixture.curator.hear(&witness, &"a.b".parse().unwrap(), &known).unwrap();
    let mut fixture = crash(fixture);
    fixture.expect([20], Cur, Standing::Old);
    fixture.expect([21], Cur, Standing::New);
    fixture.expect(100..116, Pur, Standing::Old);
    assert!(fixture.curator.explain(key(20)).unwrap().unwrap().reasons.concat().contains("pull:news.example"));

    fixture.curator.flush().unwrap();
    fixture.curator.forget_witness(&witness).unwrap();
    let mut fixture = crash(fixture);
    fixture.expect(20..22, Pur, Standing::Non);
    fixture.expect(100..116, Cur, Standing::Old);
}

proptest! {
    #![proptest_config(crate::seeded(12))]
    #[test]
    fn an_overview_gives_the_standings_that_its_articles_would(
        posts in prop::collection::vec((0..25usize, 0..6i64, prop::option::weighted(0.7, 0..70usize)), 70),
    ) {
        let policy = Policy { old_correspondents: 2, ..Policy::default() };
        let drafts = posts.into_iter().enumerate().map(|(n, (author, day, parent))| draft(n, &format!("p{author}"), day, parent));
        let drafts: Vec<_> = drafts.map(Draft::imported).collect();
        let known = known_by_overview(&drafts, &policy);
        let mut fixture = Fixture::with(policy);
        fixture.add(drafts.clone());
        for Draft { n, author, .. } in drafts {
            let subject: Subject = format!("{author} <{author}@made-up.example>").parse().unwrap();
            let standing = match known.iter().find(|known| known.author == subject.id().0) {
                Some(KnownAuthor { hops: 0, .. }) => Standing::Old,
                Some(_) => Standing::New,
                None => Standing::Non,
            };
            prop_assert_eq!(fixture.placement(n).unwrap().1, standing);
        }
    }
}
