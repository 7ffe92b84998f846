//! Compares the articles of an export, as an import has read them, with those that its manifest lists.

use std::collections::HashMap;

use compeer_protocol::{Article, ContentHash, MessageId};
use serde::Serialize;

use super::{collect::Summary, sort::Sorted};
use crate::base::error::{Error, Result};

const MAX_NAMED_ARTICLES: usize = 10;

/// The ways in which an export differs from its manifest.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ManifestDifferences {
    /// How many listed articles the export lacks.
    pub missing: u64,
    /// How many articles in the export have another text than the listed one.
    pub altered: u64,
    /// How many entries of the export are not listed, or are no articles at all.
    pub unlisted: u64,
    /// A line of text for each of the first few differences.
    pub examples: Vec<String>,
}

impl ManifestDifferences {
    /// Compares a manifest's list with `summary` and `articles`, which an import of the export has given.
    pub fn between(listed: HashMap<MessageId, ContentHash>, summary: &Summary, articles: Sorted) -> Result<Self> {
        let mut listed: HashMap<_, _> = listed.into_iter().map(|(id, content)| (id, (content, false))).collect();
        let mut differences = Self::default();
        for waiting in articles {
            let article = Article::parse(waiting?.bytes).map_err(|cause| Error::Refused(cause.to_string()))?;
            let Some((content, is_seen)) = listed.get_mut(article.id()) else {
                differences.unlisted += 1;
                differences.add_example("Not listed", article.id());
                continue;
            };
            *is_seen = true;
            if *content != article.content_hash() {
                differences.altered += 1;
                differences.add_example("Altered", article.id());
            }
        }
        for (id, (_, is_seen)) in &listed {
            if !is_seen {
                differences.missing += 1;
                differences.add_example("Missing", id);
            }
        }
        differences.unlisted += summary.quarantined;
        differences.examples.extend(summary.rejections.iter().map(|rejection| format!("No article: {rejection}")));
        Ok(differences)
    }

    fn add_example(&mut self, fault: &str, id: &MessageId) {
        if self.examples.len() < MAX_NAMED_ARTICLES {
            self.examples.push(format!("{fault}: {id}"));
        }
    }
}
