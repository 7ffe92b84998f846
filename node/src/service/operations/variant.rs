//! Lists the differing copies of an article, and chooses which one is served.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use compeer_protocol::{Article, ContentPrefix, Edition, MessageId, Scope, Source, Time};
use compeer_store::{Arrival, Origin, Outcome, Variant};
use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use super::{
    named_article::{absence_error, parse_message_id},
    operation::BlockingOperation,
};
use crate::service::node::Node;

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum VariantRequest {
    /// List an article's copies, or those of all articles that have several
    List {
        #[arg(value_name = "MESSAGE-ID", value_parser = parse_message_id)]
        message_id: Option<MessageId>,
        /// Of articles
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Print one copy
    Show(NamedCopy),
    /// Show how a copy differs from the one that is served
    Diff(NamedCopy),
    /// Serve a copy from now on, under the same numbers
    Prefer(NamedCopy),
}

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(crate) struct NamedCopy {
    #[arg(value_name = "MESSAGE-ID", value_parser = parse_message_id)]
    message_id: MessageId,
    /// Its number in `compeer variant list` [default: the only one that is not served]
    copy: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedCopy {
    pub(crate) message_id: MessageId,
    /// The number of this copy among those of its article, counted from 1.
    pub(crate) copy: usize,
    pub(crate) served: bool,
    content: ContentPrefix,
    pub(crate) source: Source,
    pub(crate) arrived: Time,
    pub(crate) bytes: usize,
    /// The copy's text in Base64. Only the responses to `Show` and `Diff` have it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
}

impl ListedCopy {
    fn new(variant: &Variant, index: usize) -> Self {
        Self {
            message_id: variant.stored.id.clone(),
            copy: index + 1,
            served: variant.is_served,
            content: variant.content,
            source: variant.stored.origin.source.clone(),
            arrived: variant.stored.arrived,
            bytes: variant.stored.bytes.len(),
            text: String::new(),
        }
    }

    fn with_text(variant: &Variant, index: usize) -> Result<Self> {
        let text = Article::parse(variant.stored.bytes.clone())?.to_text();
        Ok(Self { text: BASE64.encode(&text), ..Self::new(variant, index) })
    }

    pub(crate) fn text(&self) -> Result<Vec<u8>> {
        Ok(BASE64.decode(self.text.as_bytes())?)
    }
}

impl BlockingOperation for VariantRequest {
    /// For `Show` and `Diff`, the response has the named copy and then the served one, if any is served.
    type Response = Vec<ListedCopy>;

    fn run(self, node: &Node) -> Result<Vec<ListedCopy>> {
        match self {
            Self::List { message_id: Some(id), .. } => Ok(list(&copies_of(node, &id)?)),
            Self::List { message_id: None, limit } => {
                let mut all = Vec::new();
                for key in node.store().with_variants(limit as usize)? {
                    all.extend(list(&node.store().variants(key)?));
                }
                Ok(all)
            }
            Self::Show(named) | Self::Diff(named) => named_and_served(node, &named),
            Self::Prefer(named) => {
                prefer(node, &named)?;
                Ok(list(&copies_of(node, &named.message_id)?))
            }
        }
    }
}

impl NamedCopy {
    fn index_in(&self, copies: &[Variant]) -> Result<usize> {
        let id = &self.message_id;
        let unserved: Vec<_> = (0..copies.len()).filter(|&index| !copies[index].is_served).collect();
        match (self.copy, &unserved[..]) {
            (Some(number), _) if (1..=copies.len()).contains(&number) => Ok(number - 1),
            (None, &[only]) => Ok(only),
            (None, []) => bail!("{id} has no copy but the one that is served"),
            _ => bail!("name a copy of {id}, from 1 to {}", copies.len()),
        }
    }
}

fn copies_of(node: &Node, id: &MessageId) -> Result<Vec<Variant>> {
    let copies = node.store().variants(id.key().short())?;
    ensure!(!copies.is_empty(), absence_error(node, id));
    Ok(copies)
}

fn list(copies: &[Variant]) -> Vec<ListedCopy> {
    copies.iter().enumerate().map(|(index, variant)| ListedCopy::new(variant, index)).collect()
}

fn named_and_served(node: &Node, named: &NamedCopy) -> Result<Vec<ListedCopy>> {
    let copies = copies_of(node, &named.message_id)?;
    let index = named.index_in(&copies)?;
    let mut listed = vec![ListedCopy::with_text(&copies[index], index)?];
    if let Some(served) = copies.iter().position(|copy| copy.is_served) {
        listed.push(ListedCopy::with_text(&copies[served], served)?);
    }
    Ok(listed)
}

/// Has a copy served from now on, by passing it through intake again as the preferred one.
fn prefer(node: &Node, named: &NamedCopy) -> Result<()> {
    let id = &named.message_id;
    let mut copies = copies_of(node, id)?;
    let Variant { stored, is_served, .. } = copies.swap_remove(named.index_in(&copies)?);
    let origin = Origin { live: false, ..stored.origin };
    let arrival = Arrival::new(Article::parse(stored.bytes)?, origin, Arc::new(Scope::of(Edition::Raw)));
    match node.site.admit(vec![arrival.preferred()])?[..] {
        [Outcome::Declined] => bail!("that copy of {id} asks not to be archived, and x_no_archive refuses it"),
        [Outcome::Duplicate] if !is_served => {
            bail!("that copy of {id} is in other groups, so it cannot have the same numbers")
        }
        _ => Ok(()),
    }
}
