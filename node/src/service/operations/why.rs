//! Explains which edition an article is in, and where it came from.

use anyhow::Result;
use compeer_peering::curation::Explanation;
use serde::{Deserialize, Serialize};

use super::{
    named_article::{NamedArticle, absence_error},
    operation::BlockingOperation,
    source::sources_of,
};
use crate::service::node::Node;

#[derive(Serialize, Deserialize)]
pub(crate) struct Explain(pub(crate) NamedArticle);

#[derive(Serialize, Deserialize)]
pub(crate) struct Explained {
    #[serde(flatten)]
    pub(crate) explanation: Explanation,
    pub(crate) sources: Vec<String>,
}

impl BlockingOperation for Explain {
    type Response = Explained;

    fn run(self, node: &Node) -> Result<Explained> {
        let id = self.0.id()?;
        let explanation = node.site.explain(id.key())?.ok_or_else(|| absence_error(node, &id))?;
        Ok(Explained { explanation, sources: sources_of(node, id.key().short())? })
    }
}
