//! Explains which edition an article is in.

use anyhow::Result;
use compeer_peering::curation::Explanation;
use serde::{Deserialize, Serialize};

use super::{
    named_article::{NamedArticle, absence_error},
    operation::BlockingOperation,
};
use crate::service::node::Node;

#[derive(Serialize, Deserialize)]
pub(crate) struct Explain(pub(crate) NamedArticle);

impl BlockingOperation for Explain {
    type Response = Explanation;

    fn run(self, node: &Node) -> Result<Explanation> {
        let id = self.0.id()?;
        node.site.explain(id.key())?.ok_or_else(|| absence_error(node, &id))
    }
}
