use std::{collections::BTreeMap, fmt, io::ErrorKind};

use anyhow::{Result, bail};
use compeer_protocol::{Edition, GroupName, MessageId, Scope, Time, article::Decoded};
use compeer_store::{
    Advance, Error, Heading,
    search::{Query, Ranking},
};
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
#[command(after_help = "Example: compeer search '\"garbage collection\" lisp|scheme -java group:comp.* since:1990'")]
pub(crate) struct Args {
    /// Words, "phrases", a|b, -not, from:, subject:, group:, since:, until: and date:
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Joined to the query
    #[arg(hide = true)]
    more: Vec<String>,
    /// How many hits to show
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(..=100_000))]
    limit: u32,
    /// Where to look: cur, pur or raw
    #[arg(long, value_name = "E", default_value = "raw")]
    edition: Edition,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    total: u64,
    hits: Vec<Hit>,
    years: BTreeMap<String, u64>,
    groups: BTreeMap<GroupName, u64>,
    authors: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Hit {
    message_id: MessageId,
    subject: String,
    from: String,
    date: Option<String>,
    groups: Vec<GroupName>,
    snippet: String,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    output.show(&node.call_showing::<Found>(Request::Search(args), "Indexing").await?)
}

pub(crate) fn carry_out(node: &Node, args: &Args, advance: Advance<'_>) -> Result<Found> {
    let query: Query = format!("{} {}", args.query, args.more.join(" ")).parse()?;
    match node.store().update_search(advance) {
        Err(Error::File { path, cause })
            if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            bail!("there is no space for the search index in {path:?}: make room on that disk, and search again")
        }
        updated => updated?,
    }
    let view = node.store().view(Scope::of(args.edition));
    let results = view.search(&query, Ranking::Best, 0..args.limit as usize)?;
    let hit = |Heading { handle, id, subject, from, time, groups, .. }| {
        let body = view.read(handle).map(|stored| Decoded::of(&stored.bytes).text()).unwrap_or_default();
        let snippet = query.snippet(&body).into_iter().map(|piece| piece.text).collect();
        Hit { message_id: id, subject, from, date: time.map(Time::to_rfc3339), groups, snippet }
    };
    Ok(Found {
        total: results.total,
        years: results.years().into_iter().map(|(year, count)| (year.to_string(), count)).collect(),
        hits: results.hits.into_iter().map(hit).collect(),
        groups: results.groups.into_iter().collect(),
        authors: results.authors.into_iter().map(|(heading, count)| (heading.from, count)).collect(),
    })
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Hit { message_id, subject, from, date, groups, snippet } in &self.hits {
            let day = date.as_deref().and_then(|date| date.get(..10)).unwrap_or("undated");
            let groups: Vec<_> = groups.iter().map(GroupName::as_str).collect();
            writeln!(f, "{day}  {subject}\n    {from} in {}\n    {message_id}\n    {snippet}\n", groups.join(", "))?;
        }
        let more = if self.total > self.hits.len() as u64 { ": --limit shows more" } else { "." };
        write!(f, "Found {}{more}", counted(self.total, "article"))
    }
}
