//! Tests the search index's files: after a purge, damage or a crash.

use std::path::{Path, PathBuf};

use super::*;

/// The search index's files with this extension, in a store's folder. Each segment has one "rows" and one "term".
fn files_of(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder.join("index/search")).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension() == Some(extension.as_ref())).collect()
}

#[test]
fn a_purge_leaves_no_word_and_the_index_may_be_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let index = folder.path().join("index/search");
    // The dictionary of a segment counts its deleted articles too.
    let has_word = || {
        let searcher = store.catalogue().unwrap().snapshot(&store).unwrap().searcher;
        assert_eq!(files_of(folder.path(), "term").len(), searcher.segment_readers().len());
        searcher.doc_freq(&tantivy::Term::from_field_text(crate::index::search::schema::FIELDS.own, "secret")).unwrap()
            > 0
    };
    store.commit(&[arrival(1, "a.b", "", "Rye secret."), arrival(2, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    assert!(has_word());
    store.purge(key(1), NOW).unwrap();
    assert!(!has_word());

    std::fs::remove_dir_all(&index).unwrap();
    store.commit(&[arrival(3, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    drop(store);
    assert_eq!(found(&everything(&open(folder.path())), "rye").len(), 2);
}

#[test]
fn a_search_index_that_lacks_a_file_is_built_again() {
    for extension in ["rows", "bykey", "byroot"] {
        let folder = tempfile::tempdir().unwrap();
        let store = open(folder.path());
        store.commit(&[arrival(1, "a.b", "", "Rye.")], NOW).unwrap();
        update(&store);
        drop(store);
        std::fs::remove_file(&files_of(folder.path(), extension)[0]).unwrap();
        let store = open(folder.path());
        update(&store);
        assert_eq!(found(&everything(&store), "rye"), [1]);
    }
}

#[test]
fn a_search_index_with_a_garbled_file_of_rows_is_built_again() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    store.commit(&[arrival(1, "a.b", "1 Jan 1990 00:00 GMT", "Marmalade.")], NOW).unwrap();
    update(&store);
    drop(store);
    let rows = files_of(folder.path(), "rows").remove(0);
    let mut bytes = std::fs::read(&rows).unwrap();
    // This is the high byte of the position of the first row's author.
    bytes[7] ^= 0x40;
    std::fs::write(&rows, bytes).unwrap();

    let store = open(folder.path());
    update(&store);
    assert_eq!(found(&everything(&store), "marmalade"), [1]);
}

#[test]
fn a_search_index_with_a_garbled_list_is_built_again() {
    for extension in ["bykey", "byroot"] {
        let folder = tempfile::tempdir().unwrap();
        let store = open(folder.path());
        store.commit(&[arrival(1, "a.b", "", "Rye."), arrival(2, "a.b", "", "Rye.")], NOW).unwrap();
        update(&store);
        drop(store);
        let list = files_of(folder.path(), extension).remove(0);
        let mut bytes = std::fs::read(&list).unwrap();
        // This is the list's lowest value, so each article's number is now out of range.
        bytes[1] ^= 0x40;
        std::fs::write(&list, bytes).unwrap();

        let store = open(folder.path());
        update(&store);
        assert!(!list.exists());
        assert_eq!(found(&everything(&store), "rye").len(), 2);
    }
}

/// The files that keep their old contents when a commit is cut off. The first list is for a kill, and the second for a
/// power cut.
const LOST_FILES: [&[&str]; 2] = [&["meta.json"], &["meta.json", ".managed.json"]];

/// Makes a store with articles 1 and 2, and cuts off the commit in which its search index learns of `change`.
fn cut_off_in_a_search_commit(folder: &Path, lost_files: &[&str], change: fn(&Store)) -> Arc<Store> {
    let search = folder.join("index/search");
    let store = open(folder);
    store.commit(&[arrival(1, "a.b", "", "Rye."), arrival(2, "a.b", "", "Rye.")], NOW).unwrap();
    update(&store);
    let before: Vec<_> = lost_files.iter().map(|name| (name, std::fs::read(search.join(name)).unwrap())).collect();
    change(&store);
    update(&store);
    drop(store);
    for (name, bytes) in before {
        std::fs::write(search.join(name), bytes).unwrap();
    }
    open(folder)
}

fn take_down_first(store: &Store) {
    store.change(vec![Change::Remove(key(1), Removal::Takedown)], NOW).unwrap();
}

#[test]
fn a_commit_that_was_cut_off_is_made_again() {
    for lost_files in LOST_FILES {
        let folder = tempfile::tempdir().unwrap();
        let store = cut_off_in_a_search_commit(folder.path(), lost_files, take_down_first);
        update(&store);
        assert_eq!(found(&everything(&store), "rye"), [2]);
    }
}

#[test]
fn a_purge_follows_a_commit_that_was_cut_off() {
    for lost_files in LOST_FILES {
        let folder = tempfile::tempdir().unwrap();
        let store = cut_off_in_a_search_commit(folder.path(), lost_files, take_down_first);
        store.erase_from_search(&[key(1).short()].into()).unwrap();
        assert_eq!(store.catalogue().unwrap().state.lock().searcher.num_docs(), 1);
    }
}

#[test]
fn a_commit_that_was_cut_off_leaves_no_segment_behind() {
    let add_third = |store: &Store| drop(store.commit(&[arrival(3, "a.b", "", "Spelt.")], NOW).unwrap());
    for lost_files in LOST_FILES {
        let folder = tempfile::tempdir().unwrap();
        let store = cut_off_in_a_search_commit(folder.path(), lost_files, add_third);
        update(&store);
        let segments = files_of(folder.path(), "term").len();
        assert_eq!((segments, found(&everything(&store), "spelt")), (2, vec![3]));
    }
}
