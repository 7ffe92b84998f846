use std::fmt;

use anyhow::{Context, Result, ensure};
use compeer_peering::curation::{AuthorReport, Explanation, Ruling, Standing, Subject, Verdict};
use compeer_protocol::{Edition, Time, Wildmat};
use serde::{Deserialize, Serialize};

use super::why::{describe, message_id};
use crate::{
    cli::terminal::{Output, remark},
    control::{Control, request::Request},
    service::{node::Node, text::counted},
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
    /// List the verdicts in force
    Verdicts,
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

impl Whom {
    pub(crate) fn named(who: &str) -> Self {
        Self { who: Some(who.into()), site: None }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Author(AuthorReport),
    Authors(Vec<AuthorReport>),
    Ruled(Ruled),
    Verdicts(Vec<Ruling>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ruled {
    subject: Subject,
    verdict: Option<Verdict>,
    /// How each edition has grown: Cur, then Pur.
    cur: i64,
    pur: i64,
    /// Whether it names an author of whom nothing is held.
    #[serde(rename = "unknown")]
    is_unknown: bool,
    /// Whether the operator's verdicts are now other than they were.
    #[serde(rename = "changed")]
    has_changed: bool,
    /// A trusted member's verdict on the same subject, which stays in force once the operator has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remaining: Option<Ruling>,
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
        Answer::Verdicts(rulings) => output.show_list(&rulings, Ruling::to_string, "There are no verdicts."),
        Answer::Ruled(ruled) => {
            if ruled.verdict.is_some() && ruled.is_unknown {
                remark("Warning: no article by that author is held. Give 'Name <address>' as it is in From.");
            }
            output.show(&ruled)
        }
    }
}

impl fmt::Display for Ruled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, cur, pur, .. } = self;
        match (&self.verdict, self.has_changed) {
            (None, false) => {
                write!(f, "Nothing changed: you have no verdict on the {subject}. See `compeer author verdicts`.")
            }
            (None, true) => write!(f, "Cleared the {subject}. Articles in Cur: {cur:+}; in Pur: {pur:+}."),
            (Some(_), _) => write!(f, "Noted for the {subject}. Articles in Cur: {cur:+}; in Pur: {pur:+}."),
        }?;
        match &self.remaining {
            Some(ruling) => write!(f, "\nStill in force: {ruling}"),
            None => Ok(()),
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
        Command::Verdicts => return Ok(Answer::Verdicts(node.site.verdicts()?)),
        Command::Vouch(target) => (whom(target)?, Some(Verdict::Vouch)),
        Command::Ban(target) => (whom(target)?, Some(Verdict::Ban)),
        Command::Bot(target) => (whom(target)?, Some(Verdict::Bot)),
        Command::Clear(target) => match listed_subject(node, &target)? {
            Some(subject) => (subject, None),
            None => (whom(target)?, None),
        },
        Command::Off { who, groups, days } => {
            let subject = subject(node, &who)?;
            let AuthorReport { day: latest, explanation: Explanation { standing, .. }, .. } = report(node, &subject)?;
            ensure!(
                matches!(standing, Standing::Old | Standing::Off),
                "the {subject} is {standing}, and only an Old author can be off-topic"
            );
            let is_other = |ruling: &Ruling| {
                ruling.subject == subject && ruling.by.is_none() && !matches!(ruling.verdict, Verdict::Off { .. })
            };
            ensure!(!node.site.verdicts()?.iter().any(is_other), "the {subject} has a verdict: clear it first");
            let until = latest.start().map_or(latest, |start| start.plus(i64::from(days) * Time::DAY_S).day());
            (subject, Some(Verdict::Off { groups, until }))
        }
    };
    let before = node.store().totals();
    let rulings = node.site.verdicts()?.into_iter().filter(|ruling| ruling.subject == subject);
    let (own, trusted): (Vec<_>, Vec<_>) = rulings.partition(|ruling| ruling.by.is_none());
    let has_changed = own.first().map(|ruling| &ruling.verdict) != verdict.as_ref();
    let remaining = trusted.into_iter().next().filter(|_| verdict.is_none());
    if has_changed || verdict.is_some() {
        node.site.rule(subject.clone(), verdict.clone())?;
        node.federation.share_verdict(subject.clone(), verdict.clone())?;
    }
    let growth = |edition| node.store().totals().articles(edition) as i64 - before.articles(edition) as i64;
    let is_unknown = matches!(subject, Subject::Author(_)) && node.site.author(&subject)?.is_none();
    let [cur, pur] = [Edition::Cur, Edition::Pur].map(growth);
    Ok(Answer::Ruled(Ruled { subject, verdict, cur, pur, is_unknown, has_changed, remaining }))
}

/// The subject of the operator's own verdict that `author verdicts` prints in those words.
fn listed_subject(node: &Node, target: &Whom) -> Result<Option<Subject>> {
    let Some(who) = target.who.as_ref().map(|who| who.trim().to_lowercase()) else { return Ok(None) };
    let own = node.site.verdicts()?.into_iter().filter(|ruling| ruling.by.is_none());
    let mut subjects = own.map(|ruling| ruling.subject);
    Ok(subjects.find(|subject| *subject == Subject::Author(who.clone()) || subject.to_string() == who))
}

fn subject(node: &Node, who: &str) -> Result<Subject> {
    match message_id(who).ok().map(|id| node.site.subjects(id.key())).transpose()?.flatten() {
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
