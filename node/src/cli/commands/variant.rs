use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use compeer_protocol::{Article, ContentPrefix, Edition, MessageId, Scope, Source, Time};
use compeer_store::{Arrival, Origin, Outcome, Variant};
use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use serde_json::json;
use similar::TextDiff;

use super::why;
use crate::{
    cli::terminal::{Output, pass_on},
    control::{Control, request::Request},
    service::node::Node,
};

/// After that a difference is still right, but may be longer than need be.
const DIFF_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// List an article's copies, or those of all articles that have several
    List {
        #[arg(value_name = "MESSAGE-ID", value_parser = why::message_id)]
        message_id: Option<MessageId>,
        /// Of articles
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Print one copy
    Show(Choice),
    /// Show how a copy differs from the one that is served
    Diff(Choice),
    /// Serve a copy from now on, under the same numbers
    Prefer(Choice),
}

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(crate) struct Choice {
    #[arg(value_name = "MESSAGE-ID", value_parser = why::message_id)]
    message_id: MessageId,
    /// Its number in `compeer variant list` [default: the only one that is not served]
    copy: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listed {
    message_id: MessageId,
    copy: usize,
    served: bool,
    content: ContentPrefix,
    source: Source,
    arrived: Time,
    bytes: usize,
    /// In Base64, if it is needed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let copies: Vec<Listed> = node.call(Request::Variant(command.clone())).await?;
    let texts = copies.iter().map(|copy| BASE64.decode(copy.text.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let show = |field: &str, text: &[u8]| match output.is_json {
        true => output.show_as(&json!({ field: String::from_utf8_lossy(text) }), ""),
        false => pass_on(text),
    };
    match (command, &texts[..]) {
        (Command::Show(_), [chosen, ..]) => show("text", chosen),
        (Command::Diff(_), [chosen, served]) => {
            let [served, chosen] = [served, chosen].map(|text| String::from_utf8_lossy(text));
            let difference =
                TextDiff::configure().deadline(Instant::now() + DIFF_PATIENCE).diff_lines(&served, &chosen);
            show(
                "diff",
                difference.unified_diff().header("served", &format!("copy {}", copies[0].copy)).to_string().as_bytes(),
            )
        }
        (Command::Diff(_), _) => bail!("no copy of it is served, to compare with: use `compeer variant show`"),
        _ => output.show_list(&copies, line, "No article has copies that differ."),
    }
}

fn line(Listed { message_id, copy, served, source, arrived, bytes, .. }: &Listed) -> String {
    format!("{message_id} {copy}: {bytes} bytes from {source} at {arrived}{}", if *served { ", served" } else { "" })
}

fn listed((variant, copy): (&Variant, usize)) -> Listed {
    let Variant { content, is_served, stored } = variant;
    Listed {
        message_id: stored.id.clone(),
        copy,
        served: *is_served,
        content: *content,
        source: stored.origin.source.clone(),
        arrived: stored.arrived,
        bytes: stored.bytes.len(),
        text: String::new(),
    }
}

fn copies_of(node: &Node, id: &MessageId) -> Result<Vec<Variant>> {
    Some(node.store().variants(id.key().short())?)
        .filter(|copies| !copies.is_empty())
        .ok_or_else(|| why::absence(node, id))
}

impl Choice {
    fn among(&self, copies: &[Variant]) -> Result<usize> {
        let (id, unserved) = (&self.message_id, Vec::from_iter((0..copies.len()).filter(|&n| !copies[n].is_served)));
        match (self.copy, &unserved[..]) {
            (None, &[only]) => Ok(only),
            (None, []) => bail!("{id} has no copy but the one that is served"),
            (copy, _) => (copy.and_then(|copy| copy.checked_sub(1)).filter(|&n| n < copies.len()))
                .with_context(|| format!("name a copy of {id}, from 1 to {}", copies.len())),
        }
    }
}

pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<Listed>> {
    let all = |copies: Vec<Variant>| copies.iter().zip(1..).map(listed).collect::<Vec<_>>();
    match command {
        Command::List { message_id: Some(id), .. } => copies_of(node, &id).map(all),
        Command::List { message_id: None, limit } => {
            let keys = node.store().with_variants(limit as usize)?;
            let lists = keys.into_iter().map(|key| node.store().variants(key).map(all));
            Ok(lists.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        }
        Command::Show(choice) | Command::Diff(choice) => {
            let copies = copies_of(node, &choice.message_id)?;
            let with_text = |n: usize| {
                let text = BASE64.encode(&Article::parse(copies[n].stored.bytes.clone())?.to_text());
                Ok(Listed { text, ..listed((&copies[n], n + 1)) })
            };
            [choice.among(&copies)?]
                .into_iter()
                .chain(copies.iter().position(|copy| copy.is_served))
                .map(with_text)
                .collect()
        }
        Command::Prefer(choice) => {
            let (id, mut copies) = (&choice.message_id, copies_of(node, &choice.message_id)?);
            let Variant { stored, is_served, .. } = copies.swap_remove(choice.among(&copies)?);
            let origin = Origin { live: false, ..stored.origin };
            let arrival = Arrival::new(Article::parse(stored.bytes)?, origin, Arc::new(Scope::of(Edition::Raw)));
            match node.site.admit(vec![arrival.preferred()])?[..] {
                [Outcome::Declined] => bail!("that copy of {id} asks not to be archived, and x_no_archive refuses it"),
                [Outcome::Duplicate] if !is_served => {
                    bail!("that copy of {id} is in other groups, so it cannot have the same numbers")
                }
                _ => {}
            }
            copies_of(node, id).map(all)
        }
    }
}
