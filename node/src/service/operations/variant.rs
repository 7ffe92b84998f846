//! Lists the differing copies of an article, and chooses which one is served.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use compeer_peering::ChoiceReason;
use compeer_protocol::{Article, ContentPrefix, MessageId, ShortKey, Source, Time};
use compeer_store::{Outcome, Variant};
use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    named_article::{absence_error, parse_message_id},
    naming::name_of,
    operation::{BlockingOperation, Operation},
    prefer::prefer,
    rivalry::{SourceRecord, because, sender_of, source_records},
    telling::tell_members,
};
use crate::service::{node::Node, progress::Watcher};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum VariantRequest {
    List { message_id: Option<MessageId>, limit: u32 },
    Show(NamedCopy),
    Diff(NamedCopy),
    Prefer(NamedCopy),
}

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(crate) struct NamedCopy {
    #[arg(value_name = "MESSAGE-ID", value_parser = parse_message_id)]
    pub(crate) message_id: MessageId,
    /// Its number in `compeer variant list` [default: the only one that is not served]
    pub(crate) copy: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Copies {
    /// For `Show` and `Diff`, this has the named copy and then the served one, if any is served.
    pub(crate) copies: Vec<ListedCopy>,
    /// A line for each member that did not say which copies it has, with the reason.
    pub(crate) unasked: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedCopy {
    pub(crate) message_id: MessageId,
    /// The number of this copy among those of its article, counted from 1.
    pub(crate) copy: usize,
    pub(crate) served: bool,
    /// Why the copy is served, if it is and has rivals: for a program, and in words that follow "because".
    pub(crate) reason: Option<ChoiceReason>,
    pub(crate) because: Option<String>,
    pub(crate) content: ContentPrefix,
    pub(crate) source: Source,
    /// The name of the member that the copy came from.
    pub(crate) member: Option<String>,
    /// The members in reach that serve this copy, and those that have it as a variant.
    pub(crate) served_by: Vec<String>,
    pub(crate) kept_by: Vec<String>,
    pub(crate) arrived: Time,
    pub(crate) bytes: usize,
    /// The copy's text in Base64. Only the responses to `Show` and `Diff` have it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
}

impl ListedCopy {
    fn new(node: &Node, variant: &Variant, index: usize) -> Self {
        let source = variant.stored.origin.source.clone();
        Self {
            message_id: variant.stored.id.clone(),
            copy: index + 1,
            served: variant.is_served,
            reason: None,
            because: None,
            content: variant.content,
            member: sender_of(node, &source).map(|id| name_of(node, id)),
            source,
            served_by: Vec::new(),
            kept_by: Vec::new(),
            arrived: variant.stored.arrived,
            bytes: variant.stored.bytes.len(),
            text: String::new(),
        }
    }

    fn with_text(node: &Node, variant: &Variant, index: usize) -> Result<Self> {
        let text = Article::parse(variant.stored.bytes.clone())?.to_text();
        Ok(Self { text: BASE64.encode(&text), ..Self::new(node, variant, index) })
    }

    pub(crate) fn text(&self) -> Result<Vec<u8>> {
        Ok(BASE64.decode(self.text.as_bytes())?)
    }

    fn key(&self) -> ShortKey {
        self.message_id.key().short()
    }
}

impl Operation for VariantRequest {
    type Response = Copies;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Copies> {
        let copies = match self {
            Self::List { message_id, limit } => {
                let copies = block_in_place(|| list_some(node, message_id.as_ref(), limit as usize))?;
                return with_holders(node, copies).await;
            }
            Self::Show(named) | Self::Diff(named) => block_in_place(|| named_and_served(node, &named))?,
            Self::Prefer(named) => {
                block_in_place(|| prefer_one(node, &named))?;
                tell_members(node).await?;
                block_in_place(|| list_some(node, Some(&named.message_id), 1))?
            }
        };
        Ok(Copies { copies, unasked: Vec::new() })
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

/// Lists the copies of one article, or else of up to `limit` articles that have several.
pub(crate) fn list_some(node: &Node, id: Option<&MessageId>, limit: usize) -> Result<Vec<ListedCopy>> {
    if let Some(id) = id {
        return list(node, id.key().short(), &copies_of(node, id)?);
    }
    let mut all = Vec::new();
    for key in node.store().with_variants(limit)? {
        all.extend(list(node, key, &node.store().variants(key)?)?);
    }
    Ok(all)
}

fn list(node: &Node, key: ShortKey, copies: &[Variant]) -> Result<Vec<ListedCopy>> {
    let mut listed: Vec<_> =
        copies.iter().enumerate().map(|(index, copy)| ListedCopy::new(node, copy, index)).collect();
    if copies.len() > 1
        && let Some(served) = listed.iter_mut().find(|copy| copy.served)
    {
        served.reason = node.site.why_served(key)?;
        served.because = served.reason.map(|reason| because(reason, Some(node)));
    }
    Ok(listed)
}

/// Asks the members which of these copies they have.
pub(crate) async fn with_holders(node: &Node, mut copies: Vec<ListedCopy>) -> Result<Copies> {
    let mut unasked = Vec::new();
    if copies.is_empty() || node.federation.members().is_empty() || node.store().is_read_only() {
        return Ok(Copies { copies, unasked });
    }
    let mut keys: Vec<_> = copies.iter().map(ListedCopy::key).collect();
    keys.dedup();
    for member in node.mesh().await?.copies_at_members(&keys).await {
        let name = name_of(node, member.node);
        let lists = match member.copies {
            Ok(lists) => lists,
            Err(error) => {
                unasked.push(format!("{name}: {error}"));
                continue;
            }
        };
        for (of_article, theirs) in copies.chunk_by_mut(|a, b| a.message_id == b.message_id).zip(lists) {
            for copy in of_article {
                match theirs.iter().position(|&content| content == copy.content) {
                    Some(0) => copy.served_by.push(name.clone()),
                    Some(_) => copy.kept_by.push(name.clone()),
                    None => {}
                }
            }
        }
    }
    Ok(Copies { copies, unasked })
}

fn named_and_served(node: &Node, named: &NamedCopy) -> Result<Vec<ListedCopy>> {
    let copies = copies_of(node, &named.message_id)?;
    let index = named.index_in(&copies)?;
    let mut listed = vec![ListedCopy::with_text(node, &copies[index], index)?];
    if let Some(served) = copies.iter().position(|copy| copy.is_served) {
        listed.push(ListedCopy::with_text(node, &copies[served], served)?);
    }
    Ok(listed)
}

pub(crate) fn prefer_one(node: &Node, named: &NamedCopy) -> Result<()> {
    let id = &named.message_id;
    let mut copies = copies_of(node, id)?;
    let copy = copies.swap_remove(named.index_in(&copies)?);
    let was_served = copy.is_served;
    match prefer(node, vec![copy])?[..] {
        [Outcome::Declined] => bail!("that copy of {id} asks not to be archived, and x_no_archive refuses it"),
        [Outcome::NoRoom] => bail!("that copy of {id} names more new groups than its source may bring"),
        [Outcome::Duplicate] if !was_served => {
            bail!("the served copy of {id} is damaged, and that one is in other groups: run `compeer repair`")
        }
        _ => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSources;

impl BlockingOperation for ListSources {
    type Response = Vec<SourceRecord>;

    fn run(self, node: &Node) -> Result<Vec<SourceRecord>> {
        source_records(node)
    }
}
