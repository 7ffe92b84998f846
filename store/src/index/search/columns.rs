//! What one segment of the index has of each of its articles, besides words. All of it is read from mapped files.

use std::sync::Arc;

use compeer_protocol::{ShortKey, Time};
use tantivy::{DocId, SegmentReader, columnar::ColumnValues};

use super::{
    rows::Rows,
    schema::{FIELDS, halves},
    sorted_docs::{SortedBy, SortedColumn},
};

/// What searches count and sort by, for one segment.
pub(crate) struct Columns {
    pub(crate) rows: Rows,
    key_high: SortedColumn,
    key_low: Arc<dyn ColumnValues>,
    time: Arc<dyn ColumnValues<i64>>,
    root: SortedColumn,
}

/// An article in the search index.
#[derive(Clone, Copy)]
pub(crate) struct Match<'a> {
    pub(crate) columns: &'a Columns,
    pub(crate) doc: DocId,
}

impl Columns {
    pub(crate) fn of(segment: &SegmentReader) -> tantivy::Result<Self> {
        let fields = &*FIELDS;
        let all = segment.fast_fields();
        // Every article has one value in each column, so an article's number is also the position of its value.
        Ok(Self {
            rows: Rows::of(segment)?,
            key_high: SortedColumn::of(segment, SortedBy::Key)?,
            key_low: all.u64(fields.name(fields.key_low))?.values,
            time: all.i64(fields.name(fields.time))?.values,
            root: SortedColumn::of(segment, SortedBy::Root)?,
        })
    }

    /// The articles that have this key, in rising order. Deleted articles are among them.
    pub(crate) fn docs_with_key(&self, key: ShortKey) -> impl Iterator<Item = DocId> {
        let [high, low] = halves(key);
        self.key_high.docs_with(high).filter(move |&doc| self.key_low.get_val(doc) == low)
    }

    /// The articles of one thread, in rising order. Deleted articles are among them.
    pub(crate) fn docs_with_root(&self, root: u64) -> impl Iterator<Item = DocId> {
        self.root.docs_with(root)
    }

    /// Gives the times of these articles, in seconds. This is quicker than calling [`Match::time`] for each.
    pub(crate) fn times(&self, docs: &[DocId]) -> Vec<i64> {
        let mut times = vec![0; docs.len()];
        self.time.get_vals(docs, &mut times);
        times
    }
}

impl Match<'_> {
    pub(crate) fn key_high(self) -> u64 {
        self.columns.key_high.value_of(self.doc)
    }

    pub(crate) fn key(self) -> ShortKey {
        (u128::from(self.key_high()) << 64 | u128::from(self.columns.key_low.get_val(self.doc))).to_be_bytes().into()
    }

    pub(crate) fn time(self) -> Time {
        Time(self.columns.time.get_val(self.doc))
    }

    pub(crate) fn root(self) -> u64 {
        self.columns.root.value_of(self.doc)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tantivy::TantivyDocument;

    use super::*;
    use crate::{index::search::catalogue::Catalogue, tests::seeded};

    /// Few values, so that articles share a root, a key or only half of one.
    const VALUES: [u64; 5] = [0, 1, 1 << 63, u64::MAX - 1, u64::MAX];

    #[derive(Debug, Clone)]
    enum Step {
        Add(ShortKey, u64),
        Delete(ShortKey),
        Commit,
        Merge,
    }

    fn key_of(high: u64, low: u64) -> ShortKey {
        (u128::from(high) << 64 | u128::from(low)).to_be_bytes().into()
    }

    fn step() -> impl Strategy<Value = Step> {
        let value = || prop::sample::select(&VALUES[..]);
        let key = || (value(), 0..2u64).prop_map(|(high, low)| key_of(high, low));
        prop_oneof![
            8 => (key(), value()).prop_map(|(key, root)| Step::Add(key, root)),
            2 => key().prop_map(Step::Delete),
            2 => Just(Step::Commit),
            1 => Just(Step::Merge),
        ]
    }

    fn document(key: ShortKey, root: u64) -> TantivyDocument {
        let fields = &*FIELDS;
        let [high, low] = halves(key);
        let mut document = TantivyDocument::new();
        document.add_u64(fields.key_high, high);
        document.add_u64(fields.key_low, low);
        document.add_u64(fields.root, root);
        document.add_i64(fields.time, 0);
        for field in [fields.author, fields.day, fields.edition] {
            document.add_u64(field, 0);
        }
        document
    }

    /// Gives the index after these steps, and the key and root of each article that it should have.
    fn play(steps: Vec<Step>) -> (Catalogue, Vec<(ShortKey, u64)>) {
        let catalogue = Catalogue::create_in_memory(0).unwrap();
        let mut draft = catalogue.draft(1).unwrap();
        draft.writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
        let mut expected = Vec::new();
        for step in steps {
            match step {
                Step::Add(key, root) => {
                    draft.add(document(key, root)).unwrap();
                    expected.push((key, root));
                }
                Step::Delete(key) => {
                    draft.delete(key).unwrap();
                    expected.retain(|&(other, _)| other != key);
                }
                Step::Commit => catalogue.commit(&mut draft).unwrap(),
                Step::Merge => {
                    let segments = catalogue.index.searchable_segment_ids().unwrap();
                    if !segments.is_empty() {
                        draft.writer.merge(&segments).wait().unwrap();
                    }
                }
            }
        }
        catalogue.commit(&mut draft).unwrap();
        (catalogue, expected)
    }

    proptest! {
        #![proptest_config(seeded(40))]

        #[test]
        fn keys_and_threads_are_found_after_any_deletions_and_merges(steps in prop::collection::vec(step(), 0..60)) {
            let (catalogue, mut expected) = play(steps);
            let snapshot = catalogue.state.lock().clone();
            let mut alive = Vec::new();
            for (segment, columns) in snapshot.searcher.segment_readers().iter().zip(&*snapshot.columns) {
                let all = || (0..segment.max_doc()).map(|doc| Match { columns, doc });
                for value in VALUES {
                    let in_thread = all().filter(|found| found.root() == value).map(|found| found.doc);
                    prop_assert!(columns.docs_with_root(value).eq(in_thread));
                    let key = key_of(value, 1);
                    let with_key = all().filter(|found| found.key() == key).map(|found| found.doc);
                    prop_assert!(columns.docs_with_key(key).eq(with_key));
                }
                let kept = all().filter(|found| !segment.is_deleted(found.doc));
                alive.extend(kept.map(|found| (found.key(), found.root())));
            }
            alive.sort();
            expected.sort();
            prop_assert_eq!(alive, expected);
        }
    }
}
