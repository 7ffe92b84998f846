use compeer_protocol::Edition;
use proptest::prelude::*;

use super::{
    checkpoint::{Checkpoint, Saved},
    follower::Follower,
};
use crate::{
    base::position::Mark,
    store::{change::Change, state::Store},
    tests::{NOW, arrival, everything, key, open, plain, seeded},
};

fn store_with(articles: usize) -> std::sync::Arc<Store> {
    let store = Store::in_memory(&Default::default(), NOW).unwrap();
    store.commit(&(0..articles).map(plain).collect::<Vec<_>>(), NOW).unwrap();
    store
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn each_arrival_is_read_once_and_none_past_the_end(before in 0..20usize, later in 0..5usize, limit in 1..8usize) {
        let store = store_with(before);
        let end = store.last_mark();
        store.commit(&(before..before + later).map(plain).collect::<Vec<_>>(), NOW).unwrap();

        let view = everything(&store);
        let mut follower = Follower::after(Mark::default()).up_to(end);
        let mut read = Vec::new();
        while let Some(arrivals) = follower.next_arrivals(&view, limit).unwrap() {
            read.extend(arrivals.iter().map(|(_, found)| found.key));
        }
        prop_assert_eq!(read, (0..before).map(|id| key(id).short()).collect::<Vec<_>>());
        prop_assert_eq!(follower.position(), end);
    }
}

#[test]
fn a_follower_sees_a_move_and_catches_up_past_a_second_copy() {
    let store = store_with(1);
    let mut follower = Follower::after(store.last_mark());
    store.change(vec![Change::Move(key(0).short(), Edition::Cur)], NOW).unwrap();
    store.commit(&[arrival(0, "a.b", "", "Another text.")], NOW).unwrap();

    let changes = follower.next_changes(&store, 10).unwrap().unwrap();
    assert_eq!(changes.iter().map(|&(_, key)| key).collect::<Vec<_>>(), [key(0).short()]);
    assert!(follower.next_changes(&store, 10).unwrap().is_none());
    assert_eq!(follower.position(), store.last_mark());
}

#[test]
fn a_lost_ledger_sets_a_checkpoint_back_to_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let checkpoint = Checkpoint::new(store.clone(), "feed");
    store.commit(&[plain(1)], NOW).unwrap();
    let durable = store.last_mark();
    checkpoint.save_durably(durable, NOW).unwrap();
    assert_eq!(store.last_mark(), durable, "a checkpoint must not be news, or an idle feed would save for ever");
    store.commit(&[plain(2)], NOW).unwrap();
    checkpoint.save(&Saved { mark: store.last_mark(), record: 2 }).unwrap();
    let saved = checkpoint.load::<u32>().unwrap();
    assert_eq!((saved.mark, saved.record), (store.last_mark(), 2));

    drop((checkpoint, store));
    std::fs::remove_dir_all(folder.path().join("ledger")).unwrap();
    let saved = Checkpoint::new(open(folder.path()), "feed").load::<u32>().unwrap();
    assert_eq!((saved.mark, saved.record), (durable, 0));
}
