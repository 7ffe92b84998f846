//! Any run of commits, removals, expiries, sealings, restarts and rebuilds leaves what a simple model says.

use std::{collections::BTreeMap, fs};

use compeer_protocol::{
    Day, Editions,
    pyramid::{Cell, Item},
    reconcile::Holdings,
};
use proptest::prelude::*;

use super::*;

const DATES: [&str; 5] = ["1 Jan 1990", "2 Jan 1990", "5 Mar 1990", "1 Jan 2001", "never"];
const GROUPS: [&str; 4] = ["a.b", "a.b,c.d", "c.d", "e.0,e.1,e.2,e.3,e.4,e.5,e.6,e.7,a.b"];

#[derive(Debug, Clone)]
enum Action {
    /// Commits these ids, each with the given version of its body.
    Commit(Vec<(usize, u8)>),
    Remove(usize),
    Purge(usize),
    /// Commits a preferred copy of an id, with the given version of its body.
    Prefer(usize, u8),
    Expire(Vec<usize>),
    Lapse,
    Reclaim,
    Verify,
    Move(usize, Edition),
    Reindex,
    Seal,
    Flush,
    Restart,
    Rebuild,
}

fn version(id: usize, body: u8) -> Arrival {
    arrival(id, GROUPS[id % GROUPS.len()], DATES[id % DATES.len()], &"words ".repeat(1 + id * usize::from(body) * 99))
}

#[derive(Default)]
struct Model {
    bodies: BTreeMap<usize, Vec<u8>>,
    removed: Vec<usize>,
    expired: Vec<usize>,
    editions: BTreeMap<usize, Edition>,
    /// Every number ever drawn in each group: its id, and the editions that still have it under that number.
    groups: BTreeMap<String, Vec<(usize, Editions)>>,
}

impl Model {
    fn commit(&mut self, id: usize, body: u8) -> Outcome {
        if self.removed.contains(&id) || self.expired.contains(&id) {
            return Outcome::Removed;
        }
        let bodies = self.bodies.entry(id).or_default();
        if bodies.contains(&body) {
            return Outcome::Duplicate;
        }
        bodies.push(body);
        if bodies.len() > 1 {
            return Outcome::Variant;
        }
        self.enter(id, Editions::holding(Edition::Pur));
        self.editions.insert(id, Edition::Pur);
        Outcome::Stored
    }

    fn prefer(&mut self, id: usize, body: u8) -> Outcome {
        match (self.commit(id, body), self.bodies.get_mut(&id)) {
            (Outcome::Variant | Outcome::Duplicate, Some(bodies)) if bodies[0] != body => {
                bodies.insert(0, body);
                Outcome::Preferred
            }
            (outcome, _) => outcome,
        }
    }

    fn expire(&mut self, id: usize) {
        if !self.removed.contains(&id) && self.bodies.remove(&id).is_some() {
            self.editions.remove(&id);
            for row in self.groups.values_mut().flatten().filter(|row| row.0 == id) {
                row.1 = Editions::default();
            }
            self.expired.push(id);
        }
    }

    fn enter(&mut self, id: usize, editions: Editions) {
        for group in GROUPS[id % GROUPS.len()].split(',') {
            self.groups.entry(group.into()).or_default().push((id, editions));
        }
    }

    fn move_to(&mut self, id: usize, edition: Edition) {
        let Some(old) = self.editions.get_mut(&id).filter(|_| !self.removed.contains(&id)) else { return };
        let previous = std::mem::replace(old, edition);
        let old = Editions::holding(previous);
        let new = Editions::holding(edition);
        for row in self.groups.values_mut().flatten().filter(|row| row.0 == id) {
            row.1 = row.1.without(old.without(new));
        }
        if !new.without(old).is_empty() {
            self.enter(id, new.without(old));
        }
    }

    fn items(&self, scope: &Scope) -> Vec<(usize, Day, Item)> {
        let item = |&id: &usize| {
            let article = version(id, 0).article().clone();
            let weight = article.groups().iter().filter(|group| scope.has_group(group)).count() as u16;
            let is_seen =
                !self.removed.contains(&id) && scope.edition.holds(self.editions[&id]) && scope.has_day(article.day());
            (is_seen && weight > 0).then(|| (id, article.day(), Item { key: article.key().short(), weight }))
        };
        self.bodies.keys().filter_map(item).collect()
    }

    fn check(&self, view: &View) {
        let items = self.items(view.scope());
        for id in 1..40 {
            let is_held = self.bodies.contains_key(&id) && !self.removed.contains(&id);
            assert_eq!(view.store.grade(key(id).short()).unwrap().is_some(), is_held);
        }
        let is_seen = |id: usize| items.iter().any(|item| item.0 == id);
        check_cell(view, Cell::ROOT, &items, 0);
        assert_eq!(view.arrivals(Mark::default(), 1000).unwrap().0.len(), items.len());
        check_arrivals_in_groups(view);
        for (&id, bodies) in &self.bodies {
            let text = view.find(key(id).short()).unwrap().map(|found| view.read(found.handle).unwrap().bytes);
            assert_eq!(text, is_seen(id).then(|| version(id, bodies[0]).article().bytes().to_vec()));
            assert_eq!(view.row(key(id).short(), |_| ()).unwrap().is_some(), is_seen(id));
        }
        for (name, ids) in self.groups.iter().filter(|(name, _)| view.scope().has_group(&name.parse().unwrap())) {
            let expected: Vec<_> = (1..)
                .zip(ids)
                .filter(|(_, row)| is_seen(row.0) && row.1.contains(view.scope().edition))
                .map(|(n, row)| (n, row.0))
                .collect();
            assert_eq!(numbered(view, name), expected);
            if view.scope().since.is_none() {
                let group = view.group(name).unwrap();
                let low = expected.first().map_or(group.high.0 + 1, |first| first.0);
                assert_eq!((group.count as usize, group.low.0), (expected.len(), low));
            }
        }
    }
}

/// Wherever the groups are read in place of the log, they give what the log would.
fn check_arrivals_in_groups(view: &View) {
    let (all, _) = view.arrivals(Mark::default(), 1000).unwrap();
    let is_in_group =
        |key| view.row(key, |row| row.numbers().any(|(group, _)| group.as_str() == "c.d")).unwrap().unwrap();
    for after in all.iter().map(|&(mark, _)| mark).chain([Mark::default()]) {
        let from_log = all.iter().filter(|(mark, found)| *mark > after && is_in_group(found.key));
        let from_groups = view.arrivals_in_groups(&"c.*".parse().unwrap(), after).unwrap();
        assert!(from_groups.is_some() || after > Mark::default());
        if let Some(keys) = from_groups {
            assert_eq!(keys, from_log.map(|(_, found)| found.key).collect::<Vec<_>>());
        }
    }
}

fn check_cell(view: &View, cell: Cell, items: &[(usize, Day, Item)], depth: usize) {
    let inside: Vec<_> = items.iter().copied().filter(|&(_, day, item)| cell.holds(day, item.key)).collect();
    let mut expected: Vec<_> = inside.iter().map(|item| item.2).collect();
    expected.sort();
    assert_eq!((view.tally(cell).unwrap(), view.items(cell).unwrap()), (expected.iter().copied().sum(), expected));
    assert!(items.iter().all(|item| view.has(cell, item.2).unwrap() == inside.contains(item)));
    let children = view.children(cell).unwrap();
    assert_eq!(
        children.iter().map(|child| child.1).sum::<compeer_protocol::pyramid::Tally>(),
        view.tally(cell).unwrap()
    );
    for (child, _) in children.into_iter().filter(|_| depth < 4) {
        check_cell(view, child, items, depth + 1);
    }
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        6 => prop::collection::vec((1..40usize, 0..2u8), 1..10).prop_map(Action::Commit),
        3 => (1..40usize).prop_map(Action::Remove),
        1 => (1..40usize).prop_map(Action::Purge),
        3 => (1..12usize, 0..3u8).prop_map(|(id, body)| Action::Prefer(id, body)),
        2 => prop::collection::vec(1..20usize, 1..6).prop_map(Action::Expire),
        2 => prop::sample::select(vec![Action::Lapse, Action::Reclaim, Action::Verify]),
        12 => (1..12usize, prop::sample::select(Edition::ALL.to_vec())).prop_map(|(id, edition)| Action::Move(id, edition)),
        4 => prop::sample::select(vec![Action::Reindex, Action::Seal, Action::Flush, Action::Restart, Action::Rebuild]),
    ]
}

fn play(home: &Home, actions: Vec<Action>) {
    let mut store = home.open().unwrap();
    let mut model = Model::default();
    let some_groups = Scope::of(Edition::Pur).in_groups(&"a.*,e.1".parse().unwrap());
    let some_days = Scope { since: Some("1990-01-02".parse().unwrap()), ..some_groups.clone() };
    for action in actions {
        // Asking for these sums has the index remember them, so that they must follow the change.
        for scope in [&some_groups, &some_days] {
            store.view(scope.clone()).root().unwrap();
        }
        match action {
            Action::Commit(batch) => {
                let arrivals: Vec<_> = batch.iter().map(|&(id, body)| version(id, body)).collect();
                let expected: Vec<_> = batch.iter().map(|&(id, body)| model.commit(id, body)).collect();
                assert_eq!(store.commit(&arrivals, NOW).unwrap(), expected);
            }
            Action::Remove(id) => {
                store.change(vec![Change::Remove(key(id), Removal::Cancel)], NOW).unwrap();
                model.removed.push(id);
            }
            Action::Purge(id) => {
                store.purge(key(id), NOW).unwrap();
                model.removed.push(id);
            }
            Action::Move(id, edition) => {
                store.change(vec![Change::Move(key(id).short(), edition)], NOW).unwrap();
                model.move_to(id, edition);
            }
            Action::Prefer(id, body) => {
                assert_eq!(store.commit(&[version(id, body).preferred()], NOW).unwrap(), [model.prefer(id, body)])
            }
            Action::Expire(ids) => {
                store.change(vec![Change::Expire(ids.iter().map(|&id| key(id).short()).collect())], NOW).unwrap();
                for id in ids {
                    model.expire(id);
                }
            }
            Action::Lapse => {
                store.change(vec![Change::Lapse], NOW).unwrap();
                model.expired.clear();
            }
            Action::Reclaim => store.reclaim(true, &|_, _| true).unwrap(),
            Action::Verify => {
                assert!(store.verify(NOW, &|_, _| true).unwrap().mended.is_empty() && store.totals().damaged == 0)
            }
            Action::Reindex => store.reindex(NOW).unwrap(),
            Action::Seal => store.seal().unwrap(),
            Action::Flush => index::articles::Index::flush(&store.index).unwrap(),
            Action::Restart | Action::Rebuild => {
                drop(store);
                if let (Action::Rebuild, Home::Folder(folder)) = (action, home) {
                    fs::remove_dir_all(folder.path().join("index")).unwrap();
                }
                store = home.open().unwrap();
            }
        }
    }
    for scope in [Scope::of(Edition::Raw), Scope::of(Edition::Cur), some_groups, some_days] {
        model.check(&store.view(scope));
    }
}

proptest! {
    #![proptest_config(seeded(48))]
    #[test]
    fn the_store_agrees_with_the_model(actions in prop::collection::vec(action(), 10..50)) {
        for home in Home::both() {
            play(&home, actions.clone());
        }
    }
}
