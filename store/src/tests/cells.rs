//! The tallies of a group's days and months, whether their cells name the articles or not.

use compeer_protocol::{
    pyramid::{Period, Tally},
    reconcile::Holdings,
};
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::index::cell_rows::Counted;

const DATES: [&str; 3] = ["1 Jan 1990 00:00 GMT", "2 Jan 1990 00:00 GMT", "1 Feb 1990 00:00 GMT"];

#[derive(Debug, Clone)]
enum Step {
    /// Commits each id with one of the dates, and says whether that copy is preferred.
    Commit(Vec<(usize, usize, bool)>),
    Move(Vec<(usize, Edition)>),
    Expire(Vec<usize>),
    Lapse,
}

fn step() -> impl Strategy<Value = Step> {
    let id = || 0..24usize;
    prop_oneof![
        4 => vec((id(), 0..DATES.len(), any::<bool>()), 1..14).prop_map(Step::Commit),
        2 => vec((id(), prop::sample::select(Edition::ALL.to_vec())), 1..9).prop_map(Step::Move),
        2 => vec(id(), 1..30).prop_map(Step::Expire),
        1 => Just(Step::Lapse),
    ]
}

fn take(store: &Store, step: Step) {
    let changes = match step {
        Step::Commit(copies) => {
            let copy_of = |(id, date, is_preferred): (usize, usize, bool)| {
                let copy = arrival(id, "a.b", DATES[date], "Words.");
                if is_preferred { copy.preferred() } else { copy }
            };
            store.commit(&Vec::from_iter(copies.into_iter().map(copy_of)), NOW).unwrap();
            return;
        }
        Step::Move(moves) => moves.into_iter().map(|(id, edition)| Change::Move(key(id).short(), edition)).collect(),
        Step::Expire(ids) => vec![Change::Expire(ids.into_iter().map(|id| key(id).short()).collect())],
        Step::Lapse => vec![Change::Lapse],
    };
    store.change(changes, NOW).unwrap();
}

/// The tallies of articles and of copies, for each date's day and month.
fn tallies(store: &Arc<Store>, scope: &Scope) -> Vec<Tally> {
    let mut tallies = Vec::new();
    for view in [store.view(scope.clone()), store.view(scope.clone()).counting_copies()] {
        for date in DATES {
            let [.., month, day] = Period::holding(Time::from_header(date.as_bytes()).unwrap().day());
            tallies.extend([month, day].map(|period| view.tally(period.into()).unwrap()));
        }
    }
    tallies
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_only_group_s_tallies_are_those_of_all_groups(steps in vec(step(), 1..16)) {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        for step in steps {
            take(&store, step);
            for all in Edition::ALL.map(Scope::of) {
                let one = all.clone().in_groups(&"a.b".parse().unwrap());
                prop_assert_eq!(tallies(&store, &one), tallies(&store, &all));
            }
        }
    }

    #[test]
    fn a_root_that_is_added_up_between_commits_comes_out_right(steps in vec((step(), 0..3usize), 1..8)) {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        let all = Scope { since: Some("1990-01-01".parse().unwrap()), ..Scope::of(Edition::Raw) };
        let view = store.view(all.clone().in_groups(&"a.b".parse().unwrap()));
        store.index.read().roots.get_or_begin(view.scope(), Counted::Articles);
        take(&store, Step::Commit(Vec::from_iter((0..DATES.len()).map(|date| (30 + date, date, false)))));
        for (step, extensions) in steps {
            take(&store, step);
            for _ in 0..extensions {
                prop_assert!(view.extend_root().unwrap().is_some());
            }
        }
        let expected = store.view(all).tally(Period::ALL.into()).unwrap();
        prop_assert_eq!(expected.count, store.totals().articles(Edition::Raw));
        prop_assert_eq!(view.tally(Period::ALL.into()).unwrap(), expected);
    }
}
