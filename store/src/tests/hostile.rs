//! Forged cancels, long names, floods of group names, wrong clocks and panics.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

use compeer_protocol::{
    Day,
    pyramid::{Cell, Tally},
    reconcile::Memory,
};
use proptest::prelude::*;

use super::*;
use crate::{
    archive::event::Replayed,
    base::position::Seq,
    index::{bar_id::BarId, tables::BARS},
};

/// Each key with its lock, by `printf KEY | openssl dgst -binary -sha256 | base64`.
const KEYS: [(&str, &str); 2] = [
    ("c2VzYW1l", "xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk="),
    ("d3Jvbmc=", "w9ZWG1HISrhII+GuwIpY8jBTqF8mg9/Fe6brAQIJsiA="),
];

fn news(id: usize, headers: &str, body: &str) -> Arrival {
    let text = format!("{headers}Newsgroups: a.b\nMessage-ID: <{id}@made-up.example>\n\n{body}\n");
    let origin = Origin { source: Source::new(Route::Feed, "test"), live: true, grade: Grade::Mixed };
    Arrival::new(Article::parse(text.into_bytes()).unwrap(), origin, Arc::new(Scope::of(Edition::Raw)))
}

/// A text of article 1. Text 0 has the first lock, text 1 the second, text 2 both, and text 3 none.
fn text(which: usize) -> Arrival {
    let locks: String = locks_of(which).iter().map(|&n| format!(" sha256:{}", KEYS[n].1)).collect();
    news(1, &format!("Cancel-Lock:{locks}\n"), &format!("Text {which}."))
}

fn locks_of(text: usize) -> &'static [usize] {
    [&[0][..], &[1], &[0, 1], &[]][text]
}

fn cancel(which_key: usize) -> Arrival {
    let headers = format!("Control: cancel <1@made-up.example>\nCancel-Key: sha256:{}\n", KEYS[which_key].0);
    news(100 + which_key, &headers, "Cancelled.")
}

/// Takes articles in by the same steps as a node's intake.
fn admit(store: &Store, arrivals: Vec<Arrival>) {
    let are_cancelled = store.obey_cancels(&arrivals, NOW).unwrap();
    store.commit(&store.successors(&arrivals).unwrap(), NOW).unwrap();
    let wanted = arrivals.into_iter().zip(are_cancelled).filter(|(_, is_cancelled)| !is_cancelled);
    store.commit(&wanted.map(|(arrival, _)| arrival).collect::<Vec<_>>(), NOW).unwrap();
}

fn served(store: &Arc<Store>) -> Option<Vec<u8>> {
    let view = everything(store);
    view.find(key(1).short()).unwrap().map(|found| view.read(found.handle).unwrap().bytes)
}

fn bars(store: &Store) -> usize {
    BARS.scan_all(&store.index.read().kv).count()
}

proptest! {
    #![proptest_config(seeded(300))]
    /// In a batch, numbers below 4 stand for texts, and the others for cancels.
    #[test]
    fn the_first_text_that_no_cancel_opens_is_served(
        batches in prop::collection::vec((prop::collection::vec(0..6usize, 1..4), any::<bool>()), 1..7),
    ) {
        let home = Home::Memory(Arc::default());
        let mut store = home.open().unwrap();
        let mut texts = Vec::new();
        let mut opened = BTreeSet::new();
        for (batch, restarts) in batches {
            admit(&store, batch.iter().map(|&n| if n < 4 { text(n) } else { cancel(n - 4) }).collect());
            texts.extend(batch.iter().copied().filter(|&n| n < 4));
            opened.extend(batch.iter().filter_map(|n| n.checked_sub(4)));
            if restarts {
                drop(store);
                store = home.open().unwrap();
            }
            let first = texts.iter().find(|&&n| !locks_of(n).iter().any(|lock| opened.contains(lock)));
            prop_assert_eq!(served(&store), first.map(|&n| text(n).article().bytes().to_vec()));
        }
    }
}

#[test]
fn a_cancel_that_finds_no_target_leaves_nothing_once_it_has_gone() {
    on_both(|store| {
        admit(&store, vec![cancel(0), cancel(1)]);
        admit(&store, vec![text(0)]);
        assert_eq!((bars(&store), store.facts::<Removal>("cancel").unwrap()), (2, Vec::new()));
        store.change(vec![Change::Expire(vec![key(100).short(), key(101).short()])], NOW).unwrap();
        store.reclaim(true, &|_, _| true).unwrap();
        assert_eq!(bars(&store), 1);
        store.reindex(NOW).unwrap();
        let met = BarId::of_lock(key(1).short(), &format!("sha256:{}", KEYS[0].1));
        assert!(bars(&store) == 1 && store.index.read().bar(met).unwrap().is_some());
    });
}

#[test]
fn a_cancel_holds_when_the_notice_that_withheld_its_target_is_lifted() {
    on_both(|store| {
        admit(&store, vec![text(0)]);
        store.change(vec![Change::Remove(key(1), Removal::Notice)], NOW).unwrap();
        admit(&store, vec![cancel(0)]);
        let copy = store.withheld_copy(key(1)).unwrap().unwrap();
        assert_eq!(store.commit(&[copy], NOW).unwrap(), [Outcome::Removed]);
    });
}

#[test]
fn a_name_too_long_for_a_key_is_refused() {
    on_both(|store| {
        let name = "x".repeat(70_000);
        assert!(matches!(store.change(vec![Change::fact("topic", &name, Some(&1))], NOW), Err(Error::Refused(_))));
        assert_eq!(store.fact::<u8>("topic", &name).unwrap(), None);
    });
}

#[test]
fn recorded_times_never_fall() {
    on_both(|store| {
        store.commit(&[plain(1), plain(2)], NOW).unwrap();
        store.commit(&[plain(3)], NOW.plus(-60)).unwrap();
        let view = everything(&store);
        let (found, _) = view.arrivals(view.mark_at(NOW.plus(-3600)).unwrap(), 10).unwrap();
        let times: Vec<_> = found.iter().map(|(_, article)| view.read(article.handle).unwrap().arrived).collect();
        assert_eq!(times, [NOW; 3]);
    });
}

#[test]
fn after_a_panic_in_indexing_no_number_is_drawn_twice() {
    for home in Home::both() {
        let store = home.open().unwrap();
        store.commit(&[plain(1)], NOW).unwrap();
        // Counting the variant overflows, after both records are durable and before article 2 is indexed.
        store.index.write().progress.totals.variants = u64::MAX;
        let batch = [arrival(1, "a.b", "", "Other text."), plain(2)];
        assert!(catch_unwind(AssertUnwindSafe(|| store.commit(&batch, NOW))).is_err());
        assert!(store.commit(&[plain(3)], NOW).is_err());
        assert!(store.compact_index().is_err(), "half a change must not be written");
        drop(store);
        let store = home.open().unwrap();
        store.commit(&[plain(3)], NOW).unwrap();
        assert_eq!(numbered(&everything(&store), "a.b"), [(1, 1), (2, 2), (3, 3)]);
    }
}

#[test]
fn a_forgotten_name_stays_forgotten_and_its_numbers_are_not_used_again() {
    for home in Home::both() {
        let mut store = home.open().unwrap();
        let names: Vec<_> = (0..20).map(|n| format!("flood.g{n}")).collect();
        let mut flood = arrival(2, &format!("{},a.b", names.join(",")), "", "Flood.");
        flood.edition = Edition::Raw;
        store.commit(&[plain(1), flood, arrival(3, "c.d", "", "Later.")], NOW).unwrap();
        let open_view = store.view(Scope::of(Edition::Raw).in_groups(&"c.*,flood.*".parse().unwrap()));
        let found = store.overgrowth().unwrap();
        assert_eq!((&found.articles[..], found.groups.len()), (&[key(2).short()][..], 20));
        assert_eq!(store.forget_groups(&found.groups, NOW).unwrap(), []);
        store.remove_texts(&found.articles, NOW).unwrap();
        assert_eq!(store.forget_groups(&found.groups, NOW).unwrap().len(), 20);
        store.commit(&[arrival(4, "flood.g7", "", "An ordinary article.")], NOW).unwrap();
        assert_eq!(numbered(&open_view, "flood.g7"), [(2, 4)]);
        drop(open_view);
        for step in ["restart", "reindex", "restart"] {
            if step == "reindex" {
                store.reindex(NOW).unwrap();
            } else {
                drop(store);
                store = home.open().unwrap();
            }
            let view = everything(&store);
            assert_eq!(store.index.read().groups.count(), 3);
            assert_eq!(["a.b", "c.d", "flood.g7"].map(|name| numbered(&view, name)), [[(1, 1)], [(1, 3)], [(2, 4)]]);
        }
    }
}

#[test]
fn a_peer_is_asked_again_after_a_cancel_and_ever_more_seldom_while_it_sends_the_cancelled_text() {
    on_both(|store| {
        let memory = PeerMemory::open(store.clone(), [1; 32].into(), &"terms").unwrap();
        let id = key(1).short();
        let is_asked_at = |seconds: i64| {
            memory.reopen_cancelled(NOW.plus(seconds)).unwrap();
            !memory.knows(id).unwrap() && memory.settled(Cell::ROOT).unwrap().is_none()
        };
        let settle = || memory.settle(&[(Cell::ROOT, Tally::default())]).unwrap();
        admit(&store, vec![text(0)]);
        assert!(!is_asked_at(0));
        settle();
        admit(&store, vec![cancel(0)]);
        assert!(is_asked_at(0));
        for (sent_at, due_at) in [(0, 5), (5, 45), (45, 365)] {
            memory.put_off(id, Day::UNDATED, NOW.plus(sent_at)).unwrap();
            settle();
            assert!(!is_asked_at(due_at - 1) && is_asked_at(due_at));
        }
    });
}

/// Article `id`, in Raw alone and in 20 groups of its own.
fn flood(id: usize) -> Arrival {
    let names: Vec<_> = (0..20).map(|n| format!("flood.n{id}.g{n}")).collect();
    let mut flood = arrival(id, &names.join(","), "", "Flood.");
    flood.edition = Edition::Raw;
    flood
}

/// Gives how many names were forgotten.
fn prune(store: &Store) -> usize {
    let found = store.overgrowth().unwrap();
    store.remove_texts(&found.articles, NOW).unwrap();
    store.forget_groups(&found.groups, NOW).unwrap().len()
}

#[test]
fn pruning_spares_real_texts_and_the_operators_groups_and_works_again_above_any_floor() {
    on_both(|store| {
        let kept = || "local.kept".parse().unwrap();
        let load = vec![Change::Reserve(kept(), ArticleNumber(50)), Change::Group(kept(), Some(Listing::default()))];
        store.change(load, NOW).unwrap();
        store.commit(&[flood(1), flood(2), plain(1)], NOW).unwrap();
        store.change(vec![Change::Reserve("flood.n1.g0".parse().unwrap(), ArticleNumber(100))], NOW).unwrap();
        assert_eq!(prune(&store), 40);
        admit(&store, vec![flood(1), flood(2), plain(2), flood(3)]);
        assert_eq!(numbered(&everything(&store), "a.b"), [(101, 1), (102, 2)]);
        assert_eq!((prune(&store), everything(&store).groups().len()), (20, 2));
    });
}

#[test]
fn an_open_view_does_not_take_a_new_group_for_a_forgotten_one() {
    on_both(|store| {
        store.commit(&[plain(1), flood(2)], NOW).unwrap();
        let view = store.view(Scope::of(Edition::Raw).in_groups(&"flood.*".parse().unwrap()));
        assert_eq!(view.groups().len(), 20);
        prune(&store);
        store.reindex(NOW).unwrap();
        store.commit(&[arrival(3, "private.one", "", "Private.")], NOW).unwrap();
        assert!(view.find(key(3).short()).unwrap().is_none());
    });
}

#[test]
fn articles_and_groups_that_come_during_a_rebuild_keep_their_numbers_and_their_scopes() {
    on_both(|store| {
        store.commit(&(0..20_000).map(plain).collect::<Vec<_>>(), NOW).unwrap();
        let odd = store.view(Scope::of(Edition::Raw).in_groups(&"odd.*".parse().unwrap()));
        let group_of = |id: usize| format!("{}.g{}", ["even", "odd"][id % 2], id / 8);
        let mut next = 20_000;
        std::thread::scope(|scope| {
            let rebuild = scope.spawn(|| store.reindex(NOW));
            while !rebuild.is_finished() && next < 22_000 {
                store.commit(&[arrival(next, &group_of(next), "", "Meanwhile.")], NOW).unwrap();
                store.change(vec![Change::Move(key(next).short(), Edition::Cur)], NOW).unwrap();
                assert_eq!(odd.find(key(next).short()).unwrap().is_some(), next % 2 == 1);
                next += 1;
            }
            rebuild.join().unwrap().unwrap();
        });
        assert!(next > 20_002, "writing waited for the rebuild");
        assert_eq!(store.totals().articles(Edition::Raw), next as u64);
        let cur = store.view(Scope::of(Edition::Cur));
        for id in 20_000..next {
            assert_eq!(odd.find(key(id).short()).unwrap().is_some(), id % 2 == 1);
            assert!(numbered(&cur, &group_of(id)).contains(&(id as u32 % 8 / 2 * 2 + 2, id)));
        }
    });
}

#[test]
fn a_view_that_is_used_during_a_rebuild_still_knows_a_name_that_was_forgotten_and_came_back() {
    on_both(|store| {
        store.commit(&(10..20_000).map(plain).collect::<Vec<_>>(), NOW).unwrap();
        store.commit(&[flood(2)], NOW).unwrap();
        prune(&store);
        store.commit(&[arrival(3, "flood.n2.g0", "", "An ordinary article.")], NOW).unwrap();
        let views = ["flood.*", "*,!flood.*"]
            .map(|groups| store.view(Scope::of(Edition::Raw).in_groups(&groups.parse().unwrap())));
        let shown = || views.each_ref().map(|view| view.find(key(3).short()).unwrap().is_some());
        std::thread::scope(|scope| {
            let rebuild = scope.spawn(|| store.reindex(NOW));
            while !rebuild.is_finished() {
                assert_eq!(shown(), [true, false]);
            }
            rebuild.join().unwrap().unwrap();
        });
        assert_eq!(shown(), [true, false]);
    });
}

#[test]
fn a_pack_can_be_sealed_while_it_is_replayed() {
    on_both(|store| {
        store.commit(&[plain(1), plain(2)], NOW).unwrap();
        store.seal().unwrap();
        store.commit(&[plain(3), plain(4), plain(5)], NOW).unwrap();
        let mut replayed = Vec::new();
        let mut visit = |seq: Seq, record: Replayed| {
            replayed.push((seq.0, record.is_ok()));
            if seq == Seq(3) { store.seal() } else { Ok(()) }
        };
        store.archive.replay(Seq(1), &mut visit).unwrap();
        assert_eq!(replayed, [(2, true), (3, true), (4, true), (5, true)]);
    });
}
