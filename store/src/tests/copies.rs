//! Backups, and copies of an article that differ.

use std::fs;

use compeer_protocol::{pyramid::Period, reconcile::Holdings};

use super::*;

fn back_up(store: &Store, folder: &Path) -> Result<u64> {
    store.back_up(folder, false, &|_, _| true).map(|copied| copied.files)
}

#[test]
fn a_backup_copies_only_what_is_new_and_a_restore_reuses_no_number() {
    let [home, backup, restored] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let store = open(home.path());
    store.commit(&[plain(1)], NOW).and_then(|_| store.seal()).unwrap();
    assert_eq!([(); 2].map(|()| back_up(&store, backup.path()).unwrap()), [5, 0]);
    store.commit(&[plain(2)], NOW).unwrap();
    assert_eq!(back_up(&store, backup.path()).unwrap(), 1);
    store.commit(&[plain(3), arrival(4, "c.d", "", "")], NOW).unwrap();

    restore(backup.path(), restored.path(), Some(100), &|_, _| true).unwrap();
    assert!(matches!(restore(backup.path(), restored.path(), None, &|_, _| true), Err(Error::Refused(_))));
    drop(open(restored.path()));
    fs::remove_dir_all(restored.path().join("index")).unwrap();
    let copy = open(restored.path());
    copy.commit(&[plain(5), arrival(6, "c.d", "", "")], NOW).unwrap();
    assert_eq!(
        ["a.b", "c.d"].map(|group| numbered(&everything(&copy), group)),
        [vec![(1, 1), (2, 2), (103, 5)], vec![(103, 6)]]
    );
}

#[test]
fn a_backup_is_not_spoilt_by_damage_or_an_older_state() {
    let [home, backup, other] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let store = open(home.path());
    store.commit(&[plain(1)], NOW).and_then(|_| back_up(&store, backup.path())).unwrap();
    assert!(matches!(back_up(&open(other.path()), backup.path()), Err(Error::Refused(_))));
    assert!(matches!(back_up(&store, other.path()), Err(Error::Refused(_))));
    let pack = home.path().join("archive/packs/000000000001-0.gz");
    fs::write(
        &pack,
        fs::read(&pack).unwrap().iter().map(|byte| if *byte == b'B' { b'b' } else { *byte }).collect::<Vec<_>>(),
    )
    .unwrap();
    assert!(matches!(back_up(&store, backup.path()), Err(Error::DamagedFile(_))));

    store.verify(NOW, &|_, _| true).unwrap();
    assert!(matches!(back_up(&store, backup.path()), Err(Error::Refused(_))));
    store.find_copies(backup.path(), |copy| drop(store.commit(&[copy], NOW))).unwrap();
    assert_eq!(numbered(&everything(&store), "a.b"), [(1, 1)]);
}

#[test]
fn a_preferred_copy_may_have_other_groups_and_another_day_and_keeps_its_number() {
    on_both(|store| {
        let copies = [plain(1), arrival(1, "c.d,a.b", "", "Moved."), arrival(1, "a.b", "2 Feb 1992", "Better.")];
        let outcomes = copies.map(|copy| store.commit(&[copy.preferred()], NOW).unwrap()[0]);
        assert_eq!(outcomes, [Outcome::Stored, Outcome::Preferred, Outcome::Preferred]);
        let served: Vec<_> = store.variants(key(1).short()).unwrap().iter().map(|copy| copy.is_served).collect();
        assert_eq!((served, store.totals().variants), (vec![false, false, true], 2));
        let later = store.view(Scope { since: "1992-01-01".parse().ok(), ..Scope::of(Edition::Raw) });
        assert_eq!(
            (numbered(&later, "a.b"), later.root().unwrap()),
            (vec![(1, 1)], everything(&store).root().unwrap())
        );
    });
}

#[test]
fn a_remembered_tally_of_copies_follows_every_change() {
    on_both(|store| {
        let tallies = |scope: Scope| {
            let views = [store.view(scope.clone()), store.view(scope).counting_copies()];
            views.map(|view| view.tally(Period::ALL.into()).unwrap())
        };
        // Only the tallies of a scope that names groups are remembered.
        let limited = Scope::of(Edition::Raw).in_groups(&"a.*".parse().unwrap());
        let preferred = arrival(1, "a.b", "2 Feb 1992", "Better.").preferred();
        for copy in [plain(1), plain(2), arrival(1, "a.b", "", "Other."), preferred] {
            store.commit(&[copy], NOW).unwrap();
            let [articles, copies] = tallies(limited.clone());
            assert_ne!(articles, copies);
            assert_eq!([articles, copies], tallies(Scope::of(Edition::Raw)));
        }
    });
}
