//! The store as its callers see it, on a real disk and in memory.

mod cells;
mod chunks;
mod copies;
mod damage;
mod hostile;
mod model;

use std::{ops::ControlFlow, path::Path, sync::Arc};

use compeer_protocol::{Article, ArticleNumber, Edition, Grade, Key, MessageId, Route, Scope, Source, Time};
use proptest::test_runner::{Config, RngSeed};

use crate::*;

pub(crate) const NOW: Time = Time(1_000_000_000);

/// Property tests try the same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn key(id: usize) -> Key {
    format!("<{id}@made-up.example>").parse::<MessageId>().unwrap().key()
}

pub(crate) fn arrival_of(text: String) -> Arrival {
    let origin = Origin { source: Source::new(Route::Import, "test"), live: false, grade: Grade::Mixed };
    Arrival::new(Article::parse(text.into_bytes()).unwrap(), origin, Arc::new(Scope::of(Edition::Raw)))
}

pub(crate) fn arrival(id: usize, groups: &str, date: &str, body: &str) -> Arrival {
    arrival_of(format!("Newsgroups: {groups}\nDate: {date}\nMessage-ID: <{id}@made-up.example>\n\n{body}\n"))
}

pub(crate) fn plain(id: usize) -> Arrival {
    arrival(id, "a.b", "1 Jan 1990 00:00 GMT", &format!("Body {id}."))
}

pub(crate) fn open(folder: &Path) -> Arc<Store> {
    Store::open(folder, None, NOW).unwrap()
}

/// Where a test keeps its store.
enum Home {
    Folder(tempfile::TempDir),
    Memory(Arc<MemoryDisk>),
}

impl Home {
    fn both() -> [Self; 2] {
        [Self::Folder(tempfile::tempdir().unwrap()), Self::Memory(Arc::default())]
    }

    fn open(&self) -> Result<Arc<Store>> {
        match self {
            Self::Folder(folder) => Store::open(folder.path(), None, NOW),
            Self::Memory(disk) => Store::in_memory(disk, NOW),
        }
    }
}

fn on_both(test: impl Fn(Arc<Store>)) {
    for home in Home::both().iter() {
        test(home.open().unwrap());
    }
}

/// Each number in a group, with the id in the article's own text.
fn numbered(view: &View, group: &str) -> Vec<(u32, usize)> {
    let mut rows = Vec::new();
    let visit = |row: &Row<'_>| {
        rows.push((row.number.0, row.handle, row.overview().field(3).to_vec()));
        ControlFlow::<()>::Continue(())
    };
    if let Some(group) = view.group(group) {
        view.scan(&group, ArticleNumber(1)..=ArticleNumber::MAX, Order::Up, visit).unwrap();
    }
    let read = |(number, handle, listed): (u32, Handle, Vec<u8>)| {
        let article = Article::parse(view.read(handle).unwrap().bytes).unwrap();
        assert_eq!(article.id().as_str().as_bytes(), listed);
        (number, article.id().as_str()[1..].split('@').next().unwrap().parse().unwrap())
    };
    rows.into_iter().map(read).collect()
}

pub(crate) fn everything(store: &Arc<Store>) -> View {
    store.view(Scope::of(Edition::Raw))
}

#[test]
fn one_process_has_a_store_at_a_time() {
    for home in Home::both() {
        let first = home.open().unwrap();
        assert!(matches!(home.open(), Err(Error::InUse(_))));
        drop(first);
        home.open().unwrap();
    }
}

#[test]
fn a_relayed_copy_is_a_duplicate_and_variants_are_limited() {
    on_both(|store| {
        let relayed = arrival_of(format!("Path: far!away\n{}", str::from_utf8(plain(1).article().bytes()).unwrap()));
        assert_eq!(store.commit(&[plain(1), relayed], NOW).unwrap(), [Outcome::Stored, Outcome::Duplicate]);
        let altered: Vec<_> = (0..20).map(|copy| arrival(1, "a.b", "", &format!("Altered {copy}."))).collect();
        store.commit(&altered, NOW).unwrap();
        assert_eq!((store.totals().variants, store.totals().articles(Edition::Raw)), (16, 1));
    });
}

#[test]
fn an_emptied_group_keeps_its_place() {
    on_both(|store| {
        store.commit(&[plain(1), plain(2)], NOW).unwrap();
        store.change([1, 2].map(|id| Change::Remove(key(id), Removal::Takedown)).into(), NOW).unwrap();
        let group = everything(&store).group("a.b").unwrap();
        assert_eq!((group.count, group.low.0, group.high.0), (0, 3, 2));
    });
}

#[test]
fn a_group_that_is_listed_late_shows_what_came_before() {
    on_both(|store| {
        let name = || "a.b".parse().unwrap();
        store.change(vec![Change::Group(name(), None)], NOW).unwrap();
        store.commit(&[plain(1)], NOW).unwrap();
        assert_eq!(everything(&store).groups(), []);
        store.change(vec![Change::Group(name(), Some(Listing::default()))], NOW).unwrap();
        assert_eq!(numbered(&everything(&store), "a.b"), [(1, 1)]);
    });
}

#[test]
fn arrivals_are_found_by_time() {
    on_both(|store| {
        for id in 1..=3 {
            store.commit(&[plain(id)], NOW.plus(10 * id as i64)).unwrap();
        }
        let view = everything(&store);
        let (found, last) = view.arrivals(view.mark_at(NOW.plus(20)).unwrap(), 10).unwrap();
        assert_eq!(found.iter().map(|(_, article)| article.key).collect::<Vec<_>>(), [key(2).short(), key(3).short()]);
        assert_eq!(last, store.last_mark());
        assert!(view.arrivals(view.mark_at(NOW.plus(31)).unwrap(), 10).unwrap().0.is_empty());
    });
}

#[test]
fn numbers_from_another_server_are_kept_unless_they_were_ever_used() {
    on_both(|store| {
        let moved = |id, number| {
            arrival_of(format!("Xref: old a.b:{number}\nNewsgroups: a.b\nMessage-ID: <{id}@made-up.example>\n\n"))
                .keeping_numbers()
        };
        store.change(vec![Change::Reserve("a.b".parse().unwrap(), ArticleNumber(50))], NOW).unwrap();
        store.commit(&[moved(1, 30), moved(2, 10), moved(3, 10), plain(4)], NOW).unwrap();
        store.change([2, 4].map(|id| Change::Remove(key(id), Removal::Cancel)).into(), NOW).unwrap();
        store.reindex(NOW).unwrap();
        store.commit(&[moved(5, 10), moved(6, 30), moved(7, 20)], NOW).unwrap();
        assert_eq!(numbered(&everything(&store), "a.b"), [(20, 7), (30, 1), (51, 3), (53, 5), (54, 6)]);
        assert_eq!(everything(&store).group("a.b").unwrap().low.0, 20);
    });
}

#[test]
fn what_is_known_of_a_peer_holds_only_under_the_same_terms() {
    use compeer_protocol::reconcile::Memory;
    on_both(|store| {
        let memory = |peer, terms| PeerMemory::open(store.clone(), [peer; 32].into(), &terms).unwrap();
        for peer in [1, 2] {
            memory(peer, "old").refuse(key(1).short()).unwrap();
        }
        let knows = |(peer, terms)| memory(peer, terms).knows(key(1).short()).unwrap();
        assert_eq!([(1, "old"), (1, "new"), (1, "old"), (2, "old")].map(knows), [true, false, false, true]);
    });
}
