//! Writes the files that articles carry into a folder, choosing the articles by their headers.

use std::{cmp::Ordering, str::FromStr, sync::Arc};

use anyhow::Result;
use compeer_peering::subscriber::{Extracted, extract_files};
use compeer_protocol::{InvalidValue, article::Decoded, glob_matches};
use compeer_store::Advance;
use serde::{Deserialize, Serialize};

use super::{
    absolute_path::AbsolutePath,
    operation::{Operation, run_with_progress},
    part::Part,
};
use crate::service::{node::Node, progress::Watcher};

/// The comparisons that a condition can make. The longer ones come first, so that `<=` is not read as `<`.
const OPERATORS: [&str; 8] = ["==", "!=", "<=", ">=", "=", "<", ">", "~"];
const OPERATOR_CHARACTERS: [char; 5] = ['=', '!', '<', '>', '~'];

#[derive(Serialize, Deserialize)]
pub(crate) struct FetchFiles {
    pub(crate) part: Part,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) folder: AbsolutePath,
}

impl Operation for FetchFiles {
    type Response = Extracted;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Extracted> {
        run_with_progress(node, watcher, move |node, advance| self.write(node, advance)).await
    }
}

impl FetchFiles {
    fn write(&self, node: &Node, advance: Advance<'_>) -> Result<Extracted> {
        let view = node.store().view(self.part.scope()?);
        let is_wanted = |article: &Decoded<'_>| self.conditions.iter().all(|condition| condition.holds_for(article));
        Ok(extract_files(&view, is_wanted, self.folder.path(), advance)?)
    }
}

/// A test of one header, such as `X-Name>10`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Condition {
    header: String,
    operator: String,
    value: String,
}

impl FromStr for Condition {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = || InvalidValue::new(text, "a condition such as 'X-Name>10'");
        let (header, rest) = text.split_at(text.find(OPERATOR_CHARACTERS).ok_or_else(invalid)?);
        let header = header.trim();
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator)).ok_or_else(invalid)?;
        let value = &rest[operator.len()..];

        let is_header_name = !header.is_empty() && header.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        // This catches a mistyped operator such as `=>` or `<>`. A value that really starts so needs a space before it.
        let is_mistyped = value.starts_with(OPERATOR_CHARACTERS);
        if !is_header_name || is_mistyped {
            return Err(invalid());
        }
        Ok(Self { header: header.into(), operator: operator.into(), value: value.trim().into() })
    }
}

impl Condition {
    /// Tests an article. A missing header meets no condition, and a word is neither less nor greater than a number.
    fn holds_for(&self, article: &Decoded<'_>) -> bool {
        let Some(actual) = article.header(&self.header) else { return false };
        let ordering = match (parse_number(&actual), parse_number(&self.value)) {
            (Some(actual), Some(wanted)) => actual.partial_cmp(&wanted),
            (None, Some(_)) => None,
            (_, None) => Some(actual.cmp(&self.value)),
        };
        match (self.operator.as_str(), ordering) {
            ("~", _) => glob_matches(self.value.as_bytes(), actual.as_bytes()),
            ("!=", ordering) => ordering != Some(Ordering::Equal),
            (operator, Some(Ordering::Less)) => operator.contains('<'),
            (operator, Some(Ordering::Equal)) => operator.contains('='),
            (operator, Some(Ordering::Greater)) => operator.contains('>'),
            (_, None) => false,
        }
    }
}

fn parse_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
