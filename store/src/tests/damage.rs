//! Torn writes, flipped bits, lost files and restored backups.

use std::{fs, io::Read, path::PathBuf};

use compeer_protocol::{
    mesh::NodeId,
    pyramid::{Cell, Tally},
    reconcile::Memory,
};
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const OPEN_PACK: &str = "archive/packs/000000000001-0.gz";
const SEALED_PACK: &str = "archive/packs/000000000001-1.gz";

fn long(id: usize) -> Arrival {
    arrival(id, "a.b", "", &"long ".repeat(4000))
}

fn verify(store: &Store) -> Findings {
    store.verify(NOW, &|_, _| true).unwrap()
}

/// A closed store with articles 1 to 3, each in a chunk of its own.
struct DataDir(TempDir);

impl DataDir {
    fn new(is_sealed: bool) -> Self {
        let data = Self(tempfile::tempdir().unwrap());
        let store = data.open();
        for id in 1..=3 {
            store.commit(&[long(id)], NOW).unwrap();
        }
        if is_sealed {
            store.seal().unwrap();
        }
        data
    }

    fn open(&self) -> Arc<Store> {
        open(self.0.path())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        edit(&mut bytes);
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Flips the same bit in both copies of the journal, so that neither can mend the other.
    fn damage_both_journals(&self) {
        for copy in ["a", "b"] {
            self.edit(&format!("archive/journal-{copy}/000000000001.log"), |bytes| bytes[40] ^= 1);
        }
    }

    fn forget_index(&self) {
        fs::remove_dir_all(self.path("index")).unwrap();
    }

    /// Commits one more article, restarts, and gives the group's numbers with their articles' ids.
    fn carry_on(&self) -> Vec<(u32, usize)> {
        let store = self.open();
        store.commit(&[plain(9)], NOW).unwrap();
        drop(store);
        numbered(&everything(&self.open()), "a.b")
    }
}

#[test]
fn any_gzip_reader_gets_the_text_of_a_pack() {
    for (data, pack) in [(DataDir::new(false), OPEN_PACK), (DataDir::new(true), SEALED_PACK)] {
        let mut text = String::new();
        flate2::read::MultiGzDecoder::new(fs::File::open(data.path(pack)).unwrap()).read_to_string(&mut text).unwrap();
        assert!(text.starts_with("#! compeer-pack 2\n#! article 20062 seq=1 id=<1@made-up.example> "), "{text:.99}");
        assert_eq!(text.matches("numbers=a.b:2\n#! rnews 20062\nNewsgroups: a.b\r\n").count(), 1);
        assert_eq!(text.matches("#! article").count(), 3);
    }
}

#[test]
fn damage_in_the_open_pack_costs_one_chunk_and_no_number_is_used_again() {
    let first = (1, 1);
    let second = (2, 2);
    for (at, has_index, expected) in [
        (30_000, true, [first, (3, 3), (4, 9)]),
        (50_000, true, [first, second, (4, 9)]),
        // The lost record may have had any group's next number.
        (30_000, false, [first, (3, 3), (5, 9)]),
    ] {
        for is_rebuilt in [false, true] {
            let data = DataDir::new(false);
            data.edit(OPEN_PACK, |bytes| bytes[at] ^= 1);
            if !has_index {
                data.forget_index();
            }
            if is_rebuilt {
                data.open().reindex(NOW).unwrap();
            }
            verify(&data.open());
            assert_eq!((data.carry_on(), data.open().totals().damaged), (expected.into(), has_index.into()));
            assert_eq!(fs::read_dir(data.path("archive/damaged")).unwrap().count(), 1);
        }
    }
}

#[test]
fn damage_to_either_record_of_a_preferred_article_changes_nothing_at_a_rebuild() {
    let better = || arrival(1, "a.b", "", "Qz7Xk2Vw9Jp4").preferred();
    for (pack, is_preferred) in [(SEALED_PACK, false), ("archive/packs/000000000004-1.gz", true)] {
        let data = DataDir::new(true);
        let store = data.open();
        for edition in [Edition::Raw, Edition::Pur] {
            store.change(vec![Change::Move(key(1).short(), edition)], NOW).unwrap();
        }
        store.commit(&[better()], NOW).and_then(|_| store.seal()).unwrap();
        drop(store);
        data.edit(pack, |bytes| bytes[90] ^= 1);
        data.forget_index();
        let store = data.open();
        assert_eq!(store.fate(key(1).short()).unwrap() == Fate::Damaged, is_preferred);
        store.commit(&[better()], NOW).and_then(|_| store.reindex(NOW)).unwrap();
        assert_eq!(numbered(&store.view(Scope::of(Edition::Pur)), "a.b"), [(2, 2), (3, 3), (4, 1)]);
        verify(&store);
        store.purge(key(1), NOW).unwrap();
        assert_eq!(files_with(&data.path("archive/packs"), "<1@"), Vec::<PathBuf>::new());
    }
}

#[test]
fn no_damage_reaches_a_backup() {
    let spoilers: [fn(&DataDir); 3] = [
        |data| {
            data.edit(SEALED_PACK, |bytes| bytes[90] ^= 1);
            data.open().purge(key(3), NOW).unwrap();
        },
        |data| {
            data.edit(SEALED_PACK, |bytes| bytes[90] ^= 1);
            data.edit("archive/packs/000000000001-1.table", |bytes| bytes[66] ^= 1);
        },
        DataDir::damage_both_journals,
    ];
    for spoil in spoilers {
        let data = DataDir::new(true);
        let backup = tempfile::tempdir().unwrap();
        data.open().change(vec![Change::fact("test", "later", Some(&7))], NOW).unwrap();
        data.open().back_up(backup.path(), false, &|_, _| true).unwrap();
        spoil(&data);
        assert!(data.open().back_up(backup.path(), false, &|_, _| true).is_err());
        assert_eq!(numbered(&everything(&open(backup.path())), "a.b"), [(1, 1), (2, 2), (3, 3)]);
    }
}

#[test]
fn a_number_lost_with_its_chunk_is_not_used_again() {
    let data = DataDir::new(true);
    data.edit(SEALED_PACK, |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 1);
    data.open().purge(key(1), NOW).unwrap();
    data.forget_index();
    assert_eq!(data.carry_on(), [(2, 2), (4, 9)]);
}

#[test]
fn a_table_is_rebuilt_from_its_pack() {
    let table = "archive/packs/000000000001-1.table";
    for is_lost in [true, false] {
        let data = DataDir::new(true);
        let sound = fs::read(data.path(table)).unwrap();
        if is_lost {
            fs::remove_file(data.path(table)).unwrap()
        } else {
            data.edit(table, |bytes| bytes[66] ^= 1)
        }
        assert_eq!(verify(&data.open()).checked, 3);
        assert_eq!(data.carry_on(), [(1, 1), (2, 2), (3, 3), (4, 9)]);
        assert_eq!(fs::read(data.path(table)).unwrap(), sound);
    }
}

#[test]
fn a_missing_pack_or_a_newer_format_stops_the_store() {
    let data = DataDir::new(true);
    fs::remove_file(data.path(SEALED_PACK)).unwrap();
    assert!(matches!(Store::open(data.0.path(), None, NOW), Err(Error::MissingPack(_))));
    data.edit("archive/packs.list", |bytes| bytes["compeer-packs ".len()] = b'3');
    assert!(matches!(Store::open(data.0.path(), None, NOW), Err(Error::Newer(_))));
}

#[test]
fn either_copy_of_the_journal_mends_the_other() {
    let data = DataDir::new(false);
    let fact = |name: &str| vec![Change::fact("test", name, Some(&7))];
    for name in ["x", "y"] {
        data.open().change(fact(name), NOW).unwrap();
    }
    let copies = ["archive/journal-a/000000000001.log", "archive/journal-b/000000000001.log"];
    let sound = fs::read(data.path(copies[0])).unwrap();
    data.edit(copies[0], |bytes| bytes[40] ^= 1);
    data.edit(copies[1], |bytes| bytes.truncate(bytes.len() - 5));
    assert_eq!(data.open().facts::<u8>("test").unwrap(), [("x".into(), 7), ("y".into(), 7)]);
    assert_eq!(copies.map(|copy| fs::read(data.path(copy)).unwrap()), [sound.clone(), sound]);
}

#[test]
fn the_journal_takes_entries_after_it_has_been_read_with_damage() {
    let data = DataDir::new(false);
    let store = data.open();
    data.damage_both_journals();
    store.purge(key(1), NOW).unwrap();
    store.change(vec![Change::fact("test", "late", Some(&7))], NOW).unwrap();
    drop(store);
    data.forget_index();
    assert_eq!(data.open().fact("test", "late").unwrap(), Some(7));
}

#[test]
fn an_older_archive_under_a_newer_index_reuses_no_number_and_settles_nothing() {
    let data = DataDir::new(false);
    let backup = fs::read(data.path(OPEN_PACK)).unwrap();
    let memory = |store| PeerMemory::open(store, NodeId::from([1; 32]), &"terms").unwrap();
    let store = data.open();
    store.commit(&[plain(4), plain(5)], NOW).unwrap();
    index::articles::Index::flush(&store.index).unwrap();
    memory(store).settle(&[(Cell::ROOT, Tally::default())]).unwrap();
    assert!(memory(data.open()).settled(Cell::ROOT).unwrap().is_some());

    fs::write(data.path(OPEN_PACK), backup).unwrap();
    assert_eq!(data.carry_on(), [(1, 1), (2, 2), (3, 3), (6, 9)]);
    assert!(memory(data.open()).settled(Cell::ROOT).unwrap().is_none());
}

proptest! {
    #![proptest_config(seeded(16))]
    #[test]
    fn a_torn_write_loses_only_itself(cut in 1..20_000usize, zeros in 0..2usize) {
        let data = DataDir::new(false);
        // An index never has what was not acknowledged.
        data.forget_index();
        data.edit(OPEN_PACK, |bytes| {
            bytes.truncate(bytes.len() - cut);
            bytes.extend(vec![0xff; zeros * 4096]);
        });
        prop_assert_eq!(data.carry_on(), [(1, 1), (2, 2), (3, 9)]);
    }
}

proptest! {
    #![proptest_config(seeded(40))]
    #[test]
    fn a_flipped_bit_is_found_and_repair_gives_back_the_same_numbers(
        place: prop::sample::Index,
        bit in 0..8u8,
        loses_index in prop::sample::select(vec![0, 1, 2, 3]),
    ) {
        let data = DataDir::new(true);
        let in_editions = |store: &Arc<Store>| Edition::ALL.map(|edition| numbered(&store.view(Scope::of(edition)), "a.b"));
        let store = data.open();
        store.change(Vec::from_iter((1..=3).map(|id| Change::Move(key(id).short(), Edition::Cur))), NOW).unwrap();
        index::articles::Index::flush(&store.index).unwrap();
        let before = in_editions(&store);
        drop(store);
        data.edit(SEALED_PACK, |bytes| *place.get_mut(bytes) ^= 1 << bit);
        let open_at = |step| {
            if loses_index == step { data.forget_index(); }
            data.open()
        };
        let findings = verify(&open_at(1));
        prop_assert_eq!(findings.mended, ["packs/000000000001-1.gz"]);
        let store = open_at(2);
        let damaged = store.damaged().unwrap();
        prop_assert!(damaged.len() <= 1 && findings.checked + damaged.len() as u64 == 3);
        prop_assert_eq!(in_editions(&store)[2].len() as u64, findings.checked);
        let mut copies: Vec<_> = (1..=3).flat_map(|id| [arrival(id, "a.b", "", "Other text."), long(id)]).collect();
        for copy in &mut copies {
            copy.edition = Edition::Cur;
        }
        store.commit(&copies, NOW).unwrap();
        drop(store);
        let store = open_at(3);
        prop_assert_eq!((verify(&store), store.totals().damaged), (Findings { checked: 6, ..Findings::default() }, 0));
        // Only the index knew of the promotion, if it was lost before the damage was found.
        let known = usize::from(loses_index == 1);
        prop_assert_eq!(&in_editions(&store)[known..], &before[known..]);
        let view = everything(&store);
        for id in 1..=3 {
            let found = view.find(key(id).short()).unwrap().unwrap();
            prop_assert!(view.read(found.handle).unwrap().bytes == long(id).article().bytes());
        }
    }
}

#[test]
fn verifying_mends_the_open_pack_tables_and_the_journal() {
    let data = DataDir::new(true);
    let store = data.open();
    for id in 4..=5 {
        store.commit(&[long(id)], NOW).unwrap();
    }
    let files = ["packs/000000000001-1.table", "packs/000000000004-0.gz", "journal-b/000000000001.log"];
    for file in files.iter() {
        data.edit(&format!("archive/{file}"), |bytes| bytes[100] ^= 1);
    }
    assert_eq!(verify(&store), Findings { checked: 4, mended: files.map(String::from).into(), unmended: Vec::new() });
    assert_eq!(store.damaged().unwrap()[0].message_id.as_ref().unwrap().key(), key(4));
    store.commit(&[long(4)], NOW).unwrap();
    data.damage_both_journals();
    assert_eq!(verify(&store).unmended.len(), 1);
    assert_eq!(numbered(&everything(&store), "a.b"), [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5)]);
}

#[test]
fn the_articles_of_a_pack_that_is_given_up_are_awaited() {
    let data = DataDir::new(true);
    index::articles::Index::flush(&data.open().index).unwrap();
    fs::remove_file(data.path(SEALED_PACK)).unwrap();
    fs::write(data.path("archive/packs.list"), "compeer-packs 1\n").unwrap();
    let store = data.open();
    assert_eq!((verify(&store).checked, store.totals().damaged), (0, 3));
}

#[test]
fn expiry_gives_room_back_and_reuses_no_number() {
    let data = DataDir::new(true);
    let store = data.open();
    store.commit(&[arrival(2, "a.b", "", "A variant."), plain(4)], NOW).unwrap();
    store.change(vec![Change::Expire(Vec::from_iter((1..=4).map(|id| key(id).short())))], NOW).unwrap();
    store.reclaim(true, &|_, _| true).unwrap();
    assert_eq!((files_with(data.0.path(), "made-up"), store.totals()), (Vec::new(), Totals::default()));
    drop(store);
    data.forget_index();
    let group = everything(&data.open()).group("a.b").unwrap();
    assert_eq!((group.low.0, data.carry_on()), (5, vec![(5, 9)]));
}

/// Expands every zstd frame that is anywhere in a file, as the index's blocks are.
fn zstd_frames_in(bytes: &[u8]) -> Vec<u8> {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut expanded = Vec::new();
    for start in (0..bytes.len()).filter(|&start| bytes[start..].starts_with(&MAGIC)) {
        zstd::Decoder::new(&bytes[start..]).unwrap().single_frame().read_to_end(&mut expanded).ok();
    }
    expanded
}

pub(super) fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let has_text = |path: &PathBuf| {
        let bytes = fs::read(path).unwrap_or_default();
        let mut expanded = Vec::new();
        flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut expanded).ok();
        [zstd_frames_in(&bytes), bytes, expanded]
            .iter()
            .any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    };
    files.filter(has_text).collect()
}

#[test]
fn a_purge_leaves_no_trace_even_if_it_is_interrupted() {
    const SECRET: &str = "Qz7Xk2Vw9Jp4";
    let copy =
        |body| arrival_of(format!("Subject: {SECRET}\nNewsgroups: a.b\nMessage-ID: <4@made-up.example>\n\n{body}\n"));
    for is_interrupted in [false, true] {
        let data = DataDir::new(false);
        let store = data.open();
        store.commit(&[copy("First."), plain(5)], NOW).unwrap();
        store.seal().unwrap();
        index::articles::Index::flush(&store.index).unwrap();
        store.commit(&[copy("Second.")], NOW).unwrap();
        assert_eq!(files_with(data.0.path(), SECRET).len(), 3);
        if is_interrupted {
            store
                .change(
                    vec![Change::Remove(key(4), Removal::Takedown), Change::fact("purge", key(4), Some(&[4, 6]))],
                    NOW,
                )
                .unwrap();
            drop(store);
            data.open();
        } else {
            store.purge(key(4), NOW).unwrap();
            assert_eq!(files_with(data.0.path(), SECRET), Vec::<PathBuf>::new());
            drop(store);
        }
        assert_eq!(files_with(data.0.path(), SECRET), Vec::<PathBuf>::new());
        data.forget_index();
        assert_eq!(data.carry_on(), [(1, 1), (2, 2), (3, 3), (5, 5), (6, 9)]);
    }
}

#[test]
fn a_purge_erases_a_second_record_that_no_tombstone_names_and_reuses_none_of_its_numbers() {
    let data = DataDir::new(true);
    let store = data.open();
    let archive::record::Record { header, article } = store.archive.read(Seq(2)).unwrap();
    let again = archive::record::Header { seq: Seq(4), numbers: "a.b:4".parse().unwrap(), ..header };
    store.archive.append(&[(&again, &compeer_protocol::Article::parse(article).unwrap())]).unwrap();
    drop(store);
    data.open().purge(key(2), NOW).unwrap();
    assert_eq!(files_with(&data.path("archive/packs"), "<2@"), Vec::<PathBuf>::new());
    data.forget_index();
    assert_eq!(data.carry_on(), [(1, 1), (3, 3), (5, 9)]);
}

#[test]
fn a_purge_reads_no_other_pack() {
    let data = DataDir::new(true);
    let store = data.open();
    store.commit(&[arrival(4, "a.b,c.d", "", "Qz7Xk2Vw9Jp4")], NOW).and_then(|_| store.seal()).unwrap();
    let other_table = data.path("archive/packs/000000000001-1.table");
    fs::remove_file(&other_table).and_then(|()| fs::create_dir(&other_table)).unwrap();
    store.purge(key(4), NOW).unwrap();
    assert_eq!(files_with(data.0.path(), "<4@"), Vec::<PathBuf>::new());
}

#[test]
fn a_purge_finds_the_text_of_an_article_that_was_cancelled_or_had_expired() {
    for has_expired in [false, true] {
        let data = DataDir::new(true);
        let store = data.open();
        let leave =
            if has_expired { Change::Expire(vec![key(2).short()]) } else { Change::Remove(key(2), Removal::Cancel) };
        store.change(vec![leave], NOW).unwrap();
        store.change(vec![Change::Remove(key(2), Removal::Takedown)], NOW).unwrap();
        assert_eq!(files_with(data.0.path(), "<2@").len(), 2);
        store.purge(key(2), NOW).unwrap();
        assert_eq!(files_with(data.0.path(), "<2@"), Vec::<PathBuf>::new());
    }
}
