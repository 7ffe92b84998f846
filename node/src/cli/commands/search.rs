//! `compeer search`: prints the best hits of a query.

use std::fmt;

use anyhow::Result;
use compeer_protocol::GroupName;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::search::{Hit, Search, SearchResults},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: Search, output: Output) -> Result<()> {
    let results = node.call_with_percent(request, "Indexing").await?;
    output.show(&results)?;
    if !output.is_json {
        for culprit in &results.culprits {
            remark(&culprit.reason);
        }
    }
    if results.local_only && !output.is_json {
        remark("Only this node was searched: --federation searches the members too.");
    }
    Ok(())
}

impl fmt::Display for SearchResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Hit { message_id, subject, from, date, groups, snippet } in &self.hits {
            let day = date.as_deref().and_then(|date| date.get(.."YYYY-MM-DD".len())).unwrap_or("undated");
            let groups: Vec<_> = groups.iter().map(GroupName::as_str).collect();
            writeln!(f, "{day}  {subject}\n    {from} in {}\n    {message_id}\n    {snippet}\n", groups.join(", "))?;
        }
        for part in &self.unsearched {
            writeln!(f, "Not searched, since it is out of reach: {part}.")?;
        }
        let ending = if self.total > self.hits.len() as u64 { ": --limit shows more" } else { "." };
        write!(f, "Found {}{ending}", counted(self.total, "article"))
    }
}
