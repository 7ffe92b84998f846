use anyhow::{Context, Result};
use compeer_peering::curation::{AuthorReport, Subject, Verdict};
use compeer_protocol::{Edition, MessageId, Time, Wildmat};
use serde::{Deserialize, Serialize};

use super::why::describe;
use crate::{
    control::{Control, Request},
    node::Node,
    terminal::{Output, counted},
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Show how an author stands, and why
    Show {
        /// 'Name <address>', or the Message-ID of one of their articles
        who: String,
    },
    /// List the unknown authors with the most articles in purgatory
    #[command(alias = "purgatory")]
    Review {
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        limit: u32,
    },
    /// Put an author's articles into Cur
    Vouch(Whom),
    /// Keep an author's articles to Raw
    Ban(Whom),
    /// Declare an author an automaton, whose articles are kept to Raw
    Bot(Whom),
    /// Mark an Old author as off-topic for a while
    Off {
        /// 'Name <address>', or the Message-ID of one of their articles
        who: String,
        /// Where
        #[arg(long, value_name = "W", default_value = "*")]
        groups: Wildmat,
        /// For how long after the date of their latest article
        #[arg(long, value_name = "N", default_value_t = 30)]
        days: u16,
    },
    /// Withdraw a verdict
    Clear(Whom),
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Whom {
    /// 'Name <address>', a bare address for every name with it, or the Message-ID of one of their articles
    #[arg(required_unless_present = "site", conflicts_with = "site")]
    who: Option<String>,
    /// Every article injected at this server, as `compeer why` names it
    #[arg(long, value_name = "HOST")]
    site: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Author(AuthorReport),
    Authors(Vec<AuthorReport>),
    Ruled(Ruled),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ruled {
    subject: Subject,
    verdict: Option<Verdict>,
    /// How each edition has grown: Cur, then Pur.
    cur: i64,
    pur: i64,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let heading = |report: &AuthorReport| {
        let AuthorReport { articles, latest, subject, day, explanation } = report;
        format!("{}: {}\n    latest {day} {latest} {subject}", explanation.author, counted(*articles, "article"))
    };
    match node.call(Request::Author(command)).await? {
        Answer::Author(report) => {
            output.show_as(&report, format!("{}\n{}", heading(&report), describe(&report.explanation)))
        }
        Answer::Authors(reports) => output.show_list(&reports, heading, "Purgatory is empty."),
        Answer::Ruled(ruled) => {
            let done = if ruled.verdict.is_some() { "Noted for" } else { "Cleared" };
            output.show_as(
                &ruled,
                format!("{done} the {}. Articles in Cur: {:+}; in Pur: {:+}.", ruled.subject, ruled.cur, ruled.pur),
            )
        }
    }
}

pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Answer> {
    let whom = |Whom { who, site }| {
        site.map_or_else(|| subject(node, &who.unwrap_or_default()), |site| Ok(Subject::Site(site.to_lowercase())))
    };
    let (subject, verdict) = match command {
        Command::Show { who } => return Ok(Answer::Author(report(node, &subject(node, &who)?)?)),
        Command::Review { limit } => return Ok(Answer::Authors(node.site.purgatory(limit as usize)?)),
        Command::Vouch(target) => (whom(target)?, Some(Verdict::Vouch)),
        Command::Ban(target) => (whom(target)?, Some(Verdict::Ban)),
        Command::Bot(target) => (whom(target)?, Some(Verdict::Bot)),
        Command::Clear(target) => (whom(target)?, None),
        Command::Off { who, groups, days } => {
            let subject = subject(node, &who)?;
            let latest = report(node, &subject)?.day;
            let until = latest.start().map_or(latest, |start| start.plus(i64::from(days) * Time::DAY_S).day());
            (subject, Some(Verdict::Off { groups, until }))
        }
    };
    let before = node.store().totals();
    node.site.rule(subject.clone(), verdict.clone())?;
    let growth = |edition| node.store().totals().articles(edition) as i64 - before.articles(edition) as i64;
    Ok(Answer::Ruled(Ruled { subject, verdict, cur: growth(Edition::Cur), pur: growth(Edition::Pur) }))
}

fn subject(node: &Node, who: &str) -> Result<Subject> {
    match who.trim().parse::<MessageId>().ok().map(|id| node.site.subjects(id.key())).transpose()?.flatten() {
        Some([author, ..]) => Ok(author),
        None => Ok(who.parse()?),
    }
}

fn report(node: &Node, subject: &Subject) -> Result<AuthorReport> {
    let report = node.site.author(subject)?;
    report.with_context(|| {
        format!("no article is held by the {subject}: give 'Name <address>' as in From, or a Message-ID")
    })
}
