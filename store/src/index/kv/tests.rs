use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path, thread, time::Duration};

use proptest::{collection::vec, prelude::*};

use super::{
    filter::{COARSE_FILTER_BITS, FINE_FILTER_BITS, KeyHash, filter_of, may_contain},
    layout::{Layout, Layouts},
    map::Kv,
    order::Order,
};
use crate::{
    base::{error::Error, place::Place},
    tests::seeded,
};

/// The blocks and files are so small that a few rows fill several.
fn open(folder: &Path) -> Result<Kv, Error> {
    let small = |layout| Layout { block_bytes: 24, ..layout };
    let in_lists = |layout| Layout { list_name_bytes: Some(2), ..layout };
    let with_text = Layout::overviews(|value| value.len() / 3..value.len() / 2);
    let layouts = [in_lists(Layout::LOOKED_UP), Layout::MIXED, in_lists(Layout::SCANNED), with_text].map(small);
    let mut layouts = Layouts::new((0..).zip(layouts));
    layouts.file_bytes = 220;
    Kv::open(&Place::Folder(folder.to_owned()), layouts)
}

fn flush(kv: &mut Kv) {
    kv.flush().unwrap();
}

fn count_runs(folder: &Path) -> usize {
    names_in(folder).iter().filter(|name| name.ends_with(".run")).count()
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = crate::base::disk::names_in(folder).unwrap();
    names.sort();
    names
}

type Row = (Vec<u8>, Vec<u8>);

fn scan(kv: &Kv, first: &[u8], last: &[u8], order: Order) -> Result<Vec<Row>, Error> {
    kv.read_range(first, last, order, |key, value| Ok((key.to_vec(), value.to_vec()))).collect()
}

#[derive(Debug, Clone)]
enum Step {
    Set(Vec<u8>, Option<Vec<u8>>),
    /// A scan sorts the pending rows, so that later ones must be merged in.
    ScanKind(u8),
    Flush,
    FlushInBackground,
    MergeAll,
    EraseOldValues(Vec<Vec<u8>>),
    Crash,
}

/// Some keys are padded, so that they share a long start. That tests the sorting of pending rows, which first goes by
/// a key's start, and the long form of a row's header.
fn key() -> impl Strategy<Value = Vec<u8>> {
    let padding = prop::sample::select(vec![0, 0, 0, 10, 13]);
    (vec(0..4u8, 1..6), padding).prop_map(|(key, padding)| [&key[..1], &vec![0; padding], &key[1..]].concat())
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        60 => (key(), prop::option::weighted(0.75, vec(any::<u8>(), 0..18))).prop_map(|(key, value)| Step::Set(key, value)),
        8 => (0..4u8).prop_map(Step::ScanKind),
        2 => Just(Step::Flush),
        2 => Just(Step::FlushInBackground),
        1 => vec(key(), 0..20).prop_map(Step::EraseOldValues),
        1 => prop::sample::select(vec![Step::MergeAll, Step::Crash]),
    ]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn it_reads_as_one_sorted_map_and_a_crash_goes_back_to_the_last_flush(steps in vec(step(), 0..400), probes in vec((key(), key()), 40)) {
        let folder = tempfile::tempdir().unwrap();
        let mut kv = open(folder.path()).unwrap();
        let mut model = BTreeMap::<Vec<u8>, Vec<u8>>::new();
        let mut flushed = model.clone();
        for step in steps {
            match step {
                Step::Set(key, value) => {
                    kv.set(&key, value.as_deref());
                    match value {
                        Some(value) => model.insert(key, value),
                        None => model.remove(&key),
                    };
                }
                Step::ScanKind(kind) => {
                    let expected: Vec<_> = model.clone().into_iter().filter(|(key, _)| key[0] == kind).collect();
                    prop_assert_eq!(scan(&kv, &[kind], &[kind, u8::MAX], Order::Up).unwrap(), expected);
                }
                Step::Flush => {
                    flush(&mut kv);
                    flushed = model.clone();
                }
                Step::FlushInBackground => {
                    kv.flush_in_background().unwrap();
                    flushed = model.clone();
                }
                Step::MergeAll => kv.runs().unwrap().merge_all().unwrap(),
                Step::EraseOldValues(keys) => {
                    let keys: Vec<_> = keys.into_iter().map(Into::into).collect();
                    kv.runs().unwrap().erase_old_values(&keys).unwrap();
                }
                Step::Crash => {
                    drop(kv);
                    kv = open(folder.path()).unwrap();
                    model = flushed.clone();
                }
            }
        }
        for key in model.keys().chain(probes.iter().map(|(key, _)| key)) {
            prop_assert_eq!(kv.get(key).unwrap().map(|value| value.to_vec()), model.get(key).cloned());
        }
        for (one, mut other) in probes {
            other[0] = one[0];
            let first = one.clone().min(other.clone());
            let last = one.max(other);
            let mut expected: Vec<_> = model.range(first.clone()..=last.clone()).map(|(key, value)| (key.clone(), value.clone())).collect();
            prop_assert_eq!(&scan(&kv, &first, &last, Order::Up).unwrap(), &expected);
            expected.reverse();
            prop_assert_eq!(scan(&kv, &first, &last, Order::Down).unwrap(), expected);
        }
    }
}

/// Gives a folder with the runs of three flushes, each of which has set the row `[1]` to its number.
fn three_runs() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut kv = open(folder.path()).unwrap();
    for number in 1..=3 {
        kv.set(&[1], Some(&[number]));
        kv.set(&[2, number], Some(b"compressed"));
        flush(&mut kv);
    }
    folder
}

#[test]
fn a_crash_before_a_merge_has_deleted_its_inputs_leaves_only_the_merged_run() {
    let folder = three_runs();
    let input = fs::read(folder.path().join("2-2.run")).unwrap();
    open(folder.path()).unwrap().runs().unwrap().merge_all().unwrap();
    fs::write(folder.path().join("2-2.run"), input).unwrap();

    assert_eq!(*open(folder.path()).unwrap().get(&[1]).unwrap().unwrap(), [3]);
    assert_eq!(names_in(folder.path()), ["1-3.run"]);
}

/// Gives a map with one run of many files, in which row `[1, n]` has the value `old n`.
fn large_run(folder: &Path) -> Kv {
    let mut kv = open(folder).unwrap();
    for number in 0..=255 {
        kv.set(&[1, number], Some(format!("old {number:03}").as_bytes()));
    }
    flush(&mut kv);
    assert!(names_in(folder).len() > 10);
    kv
}

#[test]
fn erasing_an_old_value_rewrites_only_the_file_that_has_it() {
    let folder = tempfile::tempdir().unwrap();
    let files = || names_in(folder.path()).into_iter().map(|name| fs::read(folder.path().join(name)).unwrap());
    let is_on_disk = || files().any(|file| memchr::memmem::find(&file, b"old 100").is_some());
    let mut kv = large_run(folder.path());
    kv.set(&[1, 100], None);
    flush(&mut kv);
    let before: Vec<_> = files().collect();
    assert!(is_on_disk());

    kv.runs().unwrap().erase_old_values(&[[1, 100].into()]).unwrap();
    assert!(!is_on_disk());
    assert_eq!(files().zip(&before).filter(|(now, before)| now != *before).count(), 1);
    assert_eq!(scan(&kv, &[1], &[1, 255], Order::Up).unwrap().len(), 255);
}

#[test]
fn the_files_of_an_unfinished_run_are_deleted_and_a_missing_one_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    drop(large_run(folder.path()));
    let whole = names_in(folder.path());
    fs::copy(folder.path().join("1-1.run.0"), folder.path().join("2-2.run.0")).unwrap();
    open(folder.path()).unwrap();
    assert_eq!(names_in(folder.path()), whole);

    fs::remove_file(folder.path().join("1-1.run.3")).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Index(_))));
}

/// Row `[kind, n]` is in the first run if `n` is below 200, and the second run sets or deletes every 7th from 100 on.
/// Gives the rows that result.
fn two_large_runs(folder: &Path) -> Vec<Row> {
    let mut kv = open(folder).unwrap();
    let mut rows = BTreeMap::new();
    for (age, numbers) in [("old", (0..200).step_by(1)), ("new", (100..255).step_by(7))] {
        for key in numbers.flat_map(|number| [vec![1, number], vec![2, number]]) {
            let value = (age == "old" || key[1] % 2 == 0).then(|| format!("{age} {:03}", key[1]).into_bytes());
            kv.set(&key, value.as_deref());
            rows.insert(key, value);
        }
        flush(&mut kv);
    }
    rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn all_rows(kv: &Kv) -> Vec<Row> {
    [1, 2].into_iter().flat_map(|kind| scan(kv, &[kind], &[kind, 255], Order::Up).unwrap()).collect()
}

/// Makes [`two_large_runs`], and leaves these files of their merge, as a process that was cut off does.
fn with_unfinished_merge(folder: &Path, files: impl IntoIterator<Item = usize>) -> Vec<Row> {
    let merged = tempfile::tempdir().unwrap();
    two_large_runs(merged.path());
    open(merged.path()).unwrap().runs().unwrap().merge_all().unwrap();
    let rows = two_large_runs(folder);
    for name in files.into_iter().map(|position| format!("1-2.run.{position}")) {
        fs::copy(merged.path().join(&name), folder.join(&name)).unwrap();
    }
    rows
}

fn count_files_of_merge(folder: &Path) -> usize {
    names_in(folder).iter().filter(|name| name.starts_with("1-2.run")).count()
}

#[test]
fn a_merge_that_is_cut_off_again_and_again_keeps_its_files_and_loses_no_row() {
    for files in [1, 5, 12] {
        let folder = tempfile::tempdir().unwrap();
        let rows = with_unfinished_merge(folder.path(), 0..files);
        let outside = tempfile::tempdir().unwrap();
        fs::hard_link(folder.path().join("1-2.run.0"), outside.path().join("first")).unwrap();
        let open_and_flush = || {
            let mut kv = open(folder.path()).unwrap();
            flush(&mut kv);
            kv
        };
        let before = count_files_of_merge(folder.path());
        drop(open_and_flush());
        assert!(count_files_of_merge(folder.path()) >= before);

        let kv = if folder.path().join("1-2.run").exists() { open(folder.path()).unwrap() } else { open_and_flush() };
        for _ in (0..6000).take_while(|_| folder.path().join("1-1.run").exists()) {
            thread::sleep(Duration::from_millis(10));
        }
        assert!(!folder.path().join("1-1.run").exists());
        assert_eq!(fs::metadata(outside.path().join("first")).unwrap().nlink(), 2, "the first file was written anew");
        assert_eq!(all_rows(&kv), rows);
        assert!(rows.iter().all(|(key, value)| *kv.get(key).unwrap().unwrap() == **value));
    }
}

#[test]
fn an_unfinished_merge_is_given_up_if_it_has_a_gap_or_no_room_or_values_are_erased() {
    let folder = tempfile::tempdir().unwrap();
    with_unfinished_merge(folder.path(), [0, 1, 3]);
    drop(open(folder.path()).unwrap());
    assert_eq!(count_files_of_merge(folder.path()), 0);

    let limit = |kv: &mut Kv| {
        kv.limit_merges(&std::sync::Arc::new(100.into()));
        flush(kv);
    };
    let erase = |kv: &mut Kv| kv.runs().unwrap().erase_old_values(&[[1, 5].into()]).unwrap();
    let limit_later = |kv: &mut Kv| kv.runs().unwrap().keep_unfinished_below(100);
    for give_up in [limit, limit_later, erase] {
        let folder = tempfile::tempdir().unwrap();
        let rows = with_unfinished_merge(folder.path(), 0..3);
        let mut kv = open(folder.path()).unwrap();
        assert_eq!(count_files_of_merge(folder.path()), 3);
        give_up(&mut kv);
        assert_eq!((count_files_of_merge(folder.path()), all_rows(&kv)), (0, rows));
    }
}

#[test]
fn a_missing_run_and_the_first_release_s_files_are_noticed() {
    let folder = three_runs();
    fs::write(folder.path().join("version"), "").unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Index(_))));
    fs::remove_file(folder.path().join("version")).unwrap();
    fs::remove_file(folder.path().join("2-2.run")).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Index(_))));
}

#[test]
fn a_change_to_any_byte_of_a_run_and_any_cut_give_an_error() {
    let folder = three_runs();
    let path = folder.path().join("3-3.run");
    let sound = fs::read(&path).unwrap();
    let read_all = || {
        let kv = open(folder.path())?;
        scan(&kv, &[1], &[1], Order::Up)?;
        scan(&kv, &[2], &[2, 9], Order::Up)
    };
    assert_eq!(read_all().unwrap().len(), 3);
    for place in 0..sound.len() {
        let mut changed = sound.clone();
        changed[place] ^= 0x10;
        for damaged in [&changed[..], &sound[..place]] {
            fs::write(&path, damaged).unwrap();
            assert!(matches!(read_all(), Err(Error::Index(_))), "at byte {place}");
        }
    }
}

#[test]
fn many_flushes_leave_few_runs_and_lose_no_row_to_merges_in_the_background() {
    let folder = tempfile::tempdir().unwrap();
    let key = |number: u32| [&[1][..], &number.to_be_bytes()].concat();
    let value = |number: u32| number.to_le_bytes().repeat(50_000);
    let mut kv = open(folder.path()).unwrap();
    for number in 0..100 {
        kv.set(&key(number), Some(&value(number)));
        flush(&mut kv);
        assert_eq!(*kv.get(&key(number / 2)).unwrap().unwrap(), value(number / 2));
    }
    drop(kv);
    assert!(count_runs(folder.path()) <= 21, "{:?}", names_in(folder.path()));
    let kv = open(folder.path()).unwrap();
    assert!((0..100).all(|number| *kv.get(&key(number)).unwrap().unwrap() == value(number)));
}

#[test]
fn a_filter_passes_every_key_that_was_added_and_few_others() {
    let hash = |number: u32| KeyHash::of(&number.to_be_bytes());
    for (bits_per_key, too_many) in [(FINE_FILTER_BITS, 150), (COARSE_FILTER_BITS, 450)] {
        let filter = filter_of(&(0..10_000).map(hash).collect::<Vec<_>>(), bits_per_key);
        let passing =
            |numbers: std::ops::Range<u32>| numbers.filter(|&number| may_contain(&filter, hash(number))).count();
        assert_eq!(passing(0..10_000), 10_000);
        assert!(passing(10_000..20_000) < too_many);
    }
}

#[test]
fn short_commands_that_each_end_their_merge_leave_few_runs() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..60u8 {
        let mut kv = open(folder.path()).unwrap();
        kv.set(&[1, number], Some(&vec![number; 1_100_000]));
        flush(&mut kv);
    }
    assert!(count_runs(folder.path()) <= 21, "{:?}", names_in(folder.path()));
}

#[test]
fn a_folder_is_open_only_once_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = open(folder.path()).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::IndexUnavailable(_))));
    drop(first);
    open(folder.path()).unwrap();
}
