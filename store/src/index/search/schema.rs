//! The fields of the search index.

use std::sync::LazyLock;

use compeer_protocol::{ShortKey, Time};
use tantivy::schema::{FAST, Field, IndexRecordOption, NumericOptions, Schema, TextFieldIndexing, TextOptions};

pub(crate) const TOKENIZER: &str = "words";
/// The value of [`Fields::time`] for an undated article.
pub(crate) const NO_TIME: Time = Time(0);

pub(crate) static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::new);

pub(crate) struct Fields {
    pub(crate) schema: Schema,
    /// The words that the author wrote, with the subject unless the article is a reply.
    pub(crate) own: Field,
    /// The words that the author quoted.
    pub(crate) quoted: Field,
    pub(crate) subject: Field,
    pub(crate) from: Field,
    /// The two halves of the short key. An article is found by its high half, in a [sorted list](super::sorted_docs).
    pub(crate) key_high: Field,
    pub(crate) key_low: Field,
    /// The edition and the day are kept only in the segment's [rows](super::rows).
    pub(crate) edition: Field,
    pub(crate) day: Field,
    /// The year is indexed, so that a dated query reads only the parts of the index that have its years.
    pub(crate) year: Field,
    pub(crate) time: Field,
    /// The code of the day on which the article reached this node.
    pub(crate) arrived: Field,
    /// Only an article with some letters of its body in neither `own` nor `quoted` has this field.
    pub(crate) is_abridged: Field,
    pub(crate) author: Field,
    pub(crate) group: Field,
    /// Identifies the thread, by the high half of the key of the article that it starts with.
    pub(crate) root: Field,
    /// The same of the parent, if that was missing when the article was indexed, and is not the root.
    pub(crate) awaited_parent: Field,
}

impl Fields {
    fn new() -> Self {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(TOKENIZER)
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let scored_text = TextOptions::default().set_indexing_options(indexing.clone());
        // Only scoring needs the length of a field, which takes a byte for each article.
        let text = TextOptions::default().set_indexing_options(indexing.set_fieldnorms(false));
        let indexed = NumericOptions::default().set_indexed();
        let mut schema = Schema::builder();
        Self {
            own: schema.add_text_field("own", scored_text),
            quoted: schema.add_text_field("quoted", text.clone()),
            subject: schema.add_text_field("subject", text.clone()),
            from: schema.add_text_field("from", text),
            key_high: schema.add_u64_field("key_high", FAST),
            key_low: schema.add_u64_field("key_low", FAST),
            edition: schema.add_u64_field("edition", NumericOptions::default()),
            day: schema.add_u64_field("day", NumericOptions::default()),
            year: schema.add_u64_field("year", indexed.clone()),
            time: schema.add_i64_field("time", FAST),
            arrived: schema.add_u64_field("arrived", indexed.clone()),
            is_abridged: schema.add_bool_field("is_abridged", indexed.clone()),
            author: schema.add_u64_field("author", indexed.clone()),
            group: schema.add_u64_field("group", indexed.clone()),
            root: schema.add_u64_field("root", FAST),
            awaited_parent: schema.add_u64_field("awaited_parent", indexed),
            schema: schema.build(),
        }
    }

    pub(crate) fn name(&self, field: Field) -> &str {
        self.schema.get_field_name(field)
    }
}

/// The value of [`Fields::year`] for a day's code.
pub(crate) fn year_of(day_code: u32) -> u64 {
    u64::from(day_code >> 9)
}

/// The first two bytes of a key, from its high half.
pub(crate) fn key_start(key_high: u64) -> u16 {
    (key_high >> 48) as u16
}

/// Splits a key into its high and low half.
pub(crate) fn halves(key: ShortKey) -> [u64; 2] {
    let whole = u128::from_be_bytes(*key.as_bytes());
    [(whole >> 64) as u64, whole as u64]
}
