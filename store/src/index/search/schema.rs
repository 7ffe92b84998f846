//! The fields of the search index.

use std::sync::LazyLock;

use compeer_protocol::ShortKey;
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};

pub(crate) const TOKENIZER: &str = "words";

pub(crate) static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::new);

pub(crate) struct Fields {
    pub(crate) schema: Schema,
    /// The words that the author wrote, with the subject unless the article is a reply.
    pub(crate) own: Field,
    /// The words that the author quoted, with the subject if the article is a reply.
    pub(crate) quoted: Field,
    pub(crate) subject: Field,
    pub(crate) from: Field,
    /// The article's whole short key, by which it is deleted.
    pub(crate) key: Field,
    /// The two halves of the short key, from which it is read back.
    pub(crate) key_high: Field,
    pub(crate) key_low: Field,
    pub(crate) edition: Field,
    pub(crate) day: Field,
    pub(crate) time: Field,
    pub(crate) author: Field,
    pub(crate) group: Field,
    /// Identifies the thread: the high half of the key of the first reference, or else of the article's own.
    pub(crate) root: Field,
    /// The high halves of the keys of the first and the last reference, by which replies are found.
    pub(crate) answers: Field,
}

impl Fields {
    fn new() -> Self {
        let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER);
        let text = TextOptions::default()
            .set_indexing_options(indexing.set_index_option(IndexRecordOption::WithFreqsAndPositions));
        let mut schema = Schema::builder();
        Self {
            own: schema.add_text_field("own", text.clone()),
            quoted: schema.add_text_field("quoted", text.clone()),
            subject: schema.add_text_field("subject", text.clone()),
            from: schema.add_text_field("from", text),
            key: schema.add_bytes_field("key", INDEXED),
            key_high: schema.add_u64_field("key_high", FAST),
            key_low: schema.add_u64_field("key_low", FAST),
            edition: schema.add_u64_field("edition", FAST),
            day: schema.add_u64_field("day", FAST),
            time: schema.add_i64_field("time", FAST),
            author: schema.add_u64_field("author", FAST | INDEXED),
            group: schema.add_u64_field("group", FAST | INDEXED),
            root: schema.add_u64_field("root", FAST),
            answers: schema.add_u64_field("answers", INDEXED),
            schema: schema.build(),
        }
    }

    pub(crate) fn name(&self, field: Field) -> &str {
        self.schema.get_field_name(field)
    }
}

/// Splits a key into its high and low half.
pub(crate) fn halves(key: ShortKey) -> [u64; 2] {
    let whole = u128::from_be_bytes(*key.as_bytes());
    [(whole >> 64) as u64, whole as u64]
}
