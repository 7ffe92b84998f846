//! `compeer author`: prints reports on authors, and what a verdict has changed.

use std::fmt;

use anyhow::Result;
use compeer_peering::curation::{AuthorReport, Subject};

use super::why;
use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::author::{AuthorRequest, AuthorResponse, ListedVerdict, VerdictEffect},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: AuthorRequest, output: Output) -> Result<()> {
    match node.call(request).await? {
        AuthorResponse::Author(report) => {
            output.show_as(&report, format!("{}\n{}", heading(&report), why::describe(&report.explanation)))
        }
        AuthorResponse::Authors(reports) => output.show_list(&reports, heading, "Purgatory is empty."),
        AuthorResponse::Verdicts(rulings) => output.show_list(&rulings, describe, "There are no verdicts."),
        AuthorResponse::Ruled(effect) => {
            if effect.verdict.is_some() && effect.is_unknown {
                remark("Warning: no article by that author is held. Give 'Name <address>' as it is in From.");
            }
            if effect.verdict.is_some()
                && matches!(effect.subject, Subject::Address(_))
                && effect.cur == 0
                && effect.pur == 0
            {
                remark(
                    "Warning: that was taken as a mail address, and moves no article. If it is a Message-ID, no such article is held.",
                );
            }
            if effect.matches_no_group {
                remark("Warning: --groups matches none of this node's groups. See `compeer group list`.");
            }
            output.show(&effect)
        }
    }
}

fn describe(ListedVerdict { ruling, hides }: &ListedVerdict) -> String {
    if *hides { format!("{ruling} Those articles are kept out of Cur.") } else { ruling.to_string() }
}

fn heading(report: &AuthorReport) -> String {
    let AuthorReport { articles, latest, subject, day, explanation } = report;
    format!("{}: {}\n    latest {day} {latest} {subject}", explanation.author, counted(*articles, "article"))
}

impl fmt::Display for VerdictEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, cur, pur, .. } = self;
        if self.verdict.is_some() {
            write!(f, "Noted for the {subject}. Articles in Cur: {cur:+}; in Pur: {pur:+}.")?;
        } else if self.has_changed {
            write!(f, "Cleared the {subject}. Articles in Cur: {cur:+}; in Pur: {pur:+}.")?;
        } else {
            write!(f, "Nothing changed: you have no verdict on the {subject}. See `compeer author verdicts`.")?;
        }
        if let Some(ruling) = &self.remaining {
            write!(f, "\nStill in force: {ruling}")?;
        }
        Ok(())
    }
}
