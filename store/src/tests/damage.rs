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

/// A closed store with articles 1 to 3, each in a member of its own.
struct Site(TempDir);

impl Site {
    fn new(is_sealed: bool) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let store = site.open();
        (1..=3).for_each(|id| drop(store.commit(&[arrival(id, "a.b", "", &"long ".repeat(4000))], NOW).unwrap()));
        if is_sealed {
            store.seal().unwrap();
        }
        site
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

    /// The group after one more article.
    fn carry_on(&self) -> Vec<(u32, usize)> {
        let store = self.open();
        store.commit(&[plain(9)], NOW).unwrap();
        drop(store);
        numbered(&everything(&self.open()), "a.b")
    }
}

#[test]
fn any_gzip_reader_gets_the_text_of_a_pack() {
    for (site, pack) in [(Site::new(false), OPEN_PACK), (Site::new(true), SEALED_PACK)] {
        let mut text = String::new();
        flate2::read::MultiGzDecoder::new(fs::File::open(site.path(pack)).unwrap()).read_to_string(&mut text).unwrap();
        assert!(text.starts_with("#! compeer-pack 1\n#! article 20062 seq=1 id=<1@made-up.example> "), "{text:.99}");
        assert_eq!(text.matches("#! article").count(), 3);
    }
}

#[test]
fn damage_in_the_open_pack_costs_one_member() {
    let site = Site::new(false);
    site.edit(OPEN_PACK, |bytes| bytes[30_000] ^= 1);
    assert_eq!(site.carry_on(), [(1, 1), (3, 3), (4, 9)]);
    site.open().seal().unwrap();
    assert_eq!(numbered(&everything(&site.open()), "a.b"), [(1, 1), (3, 3), (4, 9)]);
    assert_eq!(fs::read_dir(site.path("archive/damaged")).unwrap().count(), 1);
}

#[test]
fn a_number_lost_with_its_member_is_not_used_again() {
    let site = Site::new(true);
    site.edit(SEALED_PACK, |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 1);
    site.open().purge(key(1), NOW).unwrap();
    fs::remove_dir_all(site.path("index")).unwrap();
    assert_eq!(site.carry_on(), [(2, 2), (4, 9)]);
}

#[test]
fn a_table_is_rebuilt_from_its_pack() {
    let table = "archive/packs/000000000001-1.table";
    for is_lost in [true, false] {
        let site = Site::new(true);
        let sound = fs::read(site.path(table)).unwrap();
        if is_lost {
            fs::remove_file(site.path(table)).unwrap()
        } else {
            site.edit(table, |bytes| bytes[66] ^= 1)
        }
        assert_eq!(site.carry_on(), [(1, 1), (2, 2), (3, 3), (4, 9)]);
        assert_eq!(fs::read(site.path(table)).unwrap(), sound);
    }
}

#[test]
fn a_missing_pack_or_a_newer_format_stops_the_store() {
    let site = Site::new(true);
    fs::remove_file(site.path(SEALED_PACK)).unwrap();
    assert!(matches!(Store::open(site.0.path(), NOW), Err(Error::MissingPack(_))));
    site.edit("archive/packs.list", |bytes| bytes["compeer-packs ".len()] = b'2');
    assert!(matches!(Store::open(site.0.path(), NOW), Err(Error::Newer(_))));
}

#[test]
fn either_copy_of_the_journal_mends_the_other() {
    let site = Site::new(false);
    let fact = |name: &str| vec![Change::fact("test", name, Some(&7))];
    ["x", "y"].into_iter().for_each(|name| site.open().change(fact(name), NOW).unwrap());
    let copies = ["archive/journal-a/000000000001.log", "archive/journal-b/000000000001.log"];
    let sound = fs::read(site.path(copies[0])).unwrap();
    site.edit(copies[0], |bytes| bytes[40] ^= 1);
    site.edit(copies[1], |bytes| bytes.truncate(bytes.len() - 5));
    assert_eq!(site.open().facts::<u8>("test").unwrap(), [("x".into(), 7), ("y".into(), 7)]);
    assert_eq!(copies.map(|copy| fs::read(site.path(copy)).unwrap()), [sound.clone(), sound]);
}

#[test]
fn the_journal_takes_entries_after_it_has_been_read_with_damage() {
    let site = Site::new(false);
    let store = site.open();
    ["a", "b"]
        .iter()
        .for_each(|copy| site.edit(&format!("archive/journal-{copy}/000000000001.log"), |bytes| bytes[40] ^= 1));
    store.purge(key(1), NOW).unwrap();
    store.change(vec![Change::fact("test", "late", Some(&7))], NOW).unwrap();
    drop(store);
    fs::remove_dir_all(site.path("index")).unwrap();
    assert_eq!(site.open().fact("test", "late").unwrap(), Some(7));
}

#[test]
fn an_older_archive_under_a_newer_index_reuses_no_number_and_settles_nothing() {
    let site = Site::new(false);
    let backup = fs::read(site.path(OPEN_PACK)).unwrap();
    let memory = |store| PeerMemory::open(store, NodeId::from([1; 32]), &"terms").unwrap();
    let store = site.open();
    store.commit(&[plain(4), plain(5)], NOW).unwrap();
    index::Index::flush(&store.index).unwrap();
    memory(store).settle(&[(Cell::ROOT, Tally::default())]).unwrap();
    assert!(memory(site.open()).settled(Cell::ROOT).unwrap().is_some());

    fs::write(site.path(OPEN_PACK), backup).unwrap();
    assert_eq!(site.carry_on(), [(1, 1), (2, 2), (3, 3), (6, 9)]);
    assert!(memory(site.open()).settled(Cell::ROOT).unwrap().is_none());
}

proptest! {
    #![proptest_config(seeded(16))]
    #[test]
    fn a_torn_write_loses_only_itself(cut in 1..20_000usize, zeros in 0..2usize) {
        let site = Site::new(false);
        site.edit(OPEN_PACK, |bytes| {
            bytes.truncate(bytes.len() - cut);
            bytes.extend(vec![0xff; zeros * 4096]);
        });
        prop_assert_eq!(site.carry_on(), [(1, 1), (2, 2), (3, 9)]);
    }
}

fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let has_text = |path: &PathBuf| {
        let (bytes, mut expanded) = (fs::read(path).unwrap_or_default(), Vec::new());
        flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut expanded).ok();
        [bytes, expanded].iter().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    };
    files.filter(has_text).collect()
}

#[test]
fn a_purge_leaves_no_trace_even_if_it_is_interrupted() {
    // No four bytes of it occur twice, so that the index's compression leaves it as it is.
    const SECRET: &str = "Qz7Xk2Vw9Jp4";
    let copy =
        |body| arrival_of(format!("Subject: {SECRET}\nNewsgroups: a.b\nMessage-ID: <4@made-up.example>\n\n{body}\n"));
    for is_interrupted in [false, true] {
        let site = Site::new(false);
        let store = site.open();
        store.commit(&[copy("First."), plain(5)], NOW).unwrap();
        store.seal().unwrap();
        index::Index::flush(&store.index).unwrap();
        store.commit(&[copy("Second.")], NOW).unwrap();
        assert_eq!(files_with(site.0.path(), SECRET).len(), 3);
        if is_interrupted {
            store
                .change(
                    vec![Change::Remove(key(4), Removal::Takedown), Change::fact("purge", key(4), Some(&[4, 6]))],
                    NOW,
                )
                .unwrap();
            drop(store);
            site.open();
        } else {
            store.purge(key(4), NOW).unwrap();
            assert_eq!(files_with(site.0.path(), SECRET), Vec::<PathBuf>::new());
            drop(store);
        }
        assert_eq!(files_with(site.0.path(), SECRET), Vec::<PathBuf>::new());
        fs::remove_dir_all(site.path("index")).unwrap();
        assert_eq!(site.carry_on(), [(1, 1), (2, 2), (3, 3), (5, 5), (6, 9)]);
    }
}
