//! `compeer why`: prints an article's edition, and the reasons for it.

use anyhow::Result;
use compeer_peering::curation::Explanation;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::{named_article::NamedArticle, why::Explain},
};

pub(crate) async fn run(node: &mut Connection, article: NamedArticle, output: Output) -> Result<()> {
    let explained = node.call(Explain(article)).await?;
    let explanation = &explained.explanation;
    let site = if explanation.site.is_empty() { "no known site" } else { &explanation.site };
    let sources = explained.sources.join(", ");
    let text = format!("By {}, posted at {site}\n{}\nGiven by {sources}", explanation.author, describe(explanation));
    output.show_as(&explained, text)
}

pub(super) fn describe(Explanation { edition, standing, reasons, .. }: &Explanation) -> String {
    format!("Edition {edition}, standing {standing}\n    {}", reasons.join("\n    "))
}
