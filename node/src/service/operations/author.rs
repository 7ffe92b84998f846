//! Reports on authors, and the operator's verdicts on them.

use anyhow::{Context, Result, ensure};
use compeer_peering::curation::{AuthorReport, Ruling, Standing, Subject, Verdict};
use compeer_protocol::{Edition, Scope, Time, Wildmat};
use serde::{Deserialize, Serialize};

use super::{named_article::parse_message_id, operation::BlockingOperation};
use crate::service::node::Node;

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum AuthorRequest {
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
        /// Also take those articles out of Cur
        #[arg(long)]
        #[serde(default)]
        hide: bool,
    },
    /// Withdraw a verdict
    Clear(Whom),
    /// List the verdicts in force
    Verdicts,
}

/// The author or the site that a verdict is about.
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
pub(crate) enum AuthorResponse {
    Author(AuthorReport),
    Authors(Vec<AuthorReport>),
    Ruled(VerdictEffect),
    Verdicts(Vec<ListedVerdict>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedVerdict {
    #[serde(flatten)]
    pub(crate) ruling: Ruling,
    /// Whether this is an off-topic mark that takes articles out of Cur.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) hides: bool,
}

/// What giving or withdrawing a verdict has changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct VerdictEffect {
    pub(crate) subject: Subject,
    pub(crate) verdict: Option<Verdict>,
    /// The number of articles that Cur has gained, which is negative for a loss.
    pub(crate) cur: i64,
    /// The number of articles that Pur has gained, which is negative for a loss.
    pub(crate) pur: i64,
    /// Whether the subject is an author of whom no article is held.
    #[serde(rename = "unknown")]
    pub(crate) is_unknown: bool,
    /// Whether the operator's verdict on the subject differs from the one before.
    #[serde(rename = "changed")]
    pub(crate) has_changed: bool,
    /// Whether this is an off-topic mark whose pattern matches none of the node's groups.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) matches_no_group: bool,
    /// A verdict that stays in force once this one is cleared: a trusted member's, or one on the author's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) remaining: Option<Ruling>,
}

impl BlockingOperation for AuthorRequest {
    type Response = AuthorResponse;

    fn run(self, node: &Node) -> Result<AuthorResponse> {
        let rule = |subject, verdict| set_verdict(node, subject, verdict).map(AuthorResponse::Ruled);
        match self {
            Self::Show { who } => Ok(AuthorResponse::Author(report_on(node, &find_author(node, &who)?)?)),
            Self::Review { limit } => Ok(AuthorResponse::Authors(node.site.purgatory(limit as usize)?)),
            Self::Verdicts => Ok(AuthorResponse::Verdicts(listed_verdicts(node)?)),
            Self::Vouch(whom) => rule(whom.subject(node)?, Some(Verdict::Vouch)),
            Self::Ban(whom) => rule(whom.subject(node)?, Some(Verdict::Ban)),
            Self::Bot(whom) => rule(whom.subject(node)?, Some(Verdict::Bot)),
            Self::Clear(whom) => rule(whom.subject_to_clear(node)?, None),
            Self::Off { who, groups, days, hide } => {
                let subject = find_author(node, &who)?;
                let verdict = off_topic_verdict(node, &subject, groups, days)?;
                give_verdict(node, subject, Some(verdict), hide).map(AuthorResponse::Ruled)
            }
        }
    }
}

impl Whom {
    fn subject(&self, node: &Node) -> Result<Subject> {
        match &self.site {
            Some(site) => Ok(Subject::Site(site.to_lowercase())),
            None => find_author(node, self.who.as_deref().unwrap_or_default()),
        }
    }

    /// Finds the subject, and also accepts the words in which `author verdicts` lists one of the operator's own.
    fn subject_to_clear(&self, node: &Node) -> Result<Subject> {
        if let Some(who) = &self.who {
            let who = who.trim().to_lowercase();
            for Ruling { subject, by, .. } in node.site.verdicts()? {
                let is_named = subject == Subject::Author(who.clone()) || subject.to_string() == who;
                if by.is_none() && is_named {
                    return Ok(subject);
                }
            }
        }
        self.subject(node)
    }
}

fn listed_verdicts(node: &Node) -> Result<Vec<ListedVerdict>> {
    let mut listed = Vec::new();
    for ruling in node.site.verdicts()? {
        let is_own_mark = ruling.by.is_none() && matches!(ruling.verdict, Verdict::Off { .. });
        listed.push(ListedVerdict { hides: is_own_mark && node.site.hides_off_topic(&ruling.subject)?, ruling });
    }
    Ok(listed)
}

/// Takes `who` as the Message-ID of an article that is held, or else as a name and address.
fn find_author(node: &Node, who: &str) -> Result<Subject> {
    if let Ok(id) = parse_message_id(who)
        && let Some([author, ..]) = node.site.subjects(id.key())?
    {
        return Ok(author);
    }
    Ok(who.parse()?)
}

fn report_on(node: &Node, subject: &Subject) -> Result<AuthorReport> {
    let report = node.site.author(subject)?;
    report.with_context(|| {
        format!("no article is held by the {subject}: give 'Name <address>' as in From, or a Message-ID")
    })
}

/// Makes a verdict that lasts for `days` after the author's latest article. It fails if the author cannot have one.
fn off_topic_verdict(node: &Node, subject: &Subject, groups: Wildmat, days: u16) -> Result<Verdict> {
    let report = report_on(node, subject)?;
    let standing = report.explanation.standing;
    ensure!(
        matches!(standing, Standing::Old | Standing::Off),
        "the {subject} is {standing}, and only an Old author can be off-topic"
    );
    let has_other_verdict = node.site.verdicts()?.iter().any(|ruling| {
        ruling.subject == *subject && ruling.by.is_none() && !matches!(ruling.verdict, Verdict::Off { .. })
    });
    ensure!(!has_other_verdict, "the {subject} has a verdict: clear it first");
    let until = match report.day.start() {
        Some(start) => start.plus(i64::from(days) * Time::DAY_S).day(),
        None => report.day,
    };
    Ok(Verdict::Off { groups, until })
}

/// Sets the operator's verdict, or with `None` withdraws it, and tells the members.
pub(crate) fn set_verdict(node: &Node, subject: Subject, verdict: Option<Verdict>) -> Result<VerdictEffect> {
    give_verdict(node, subject, verdict, false)
}

fn covers(wider: &Subject, subject: &Subject) -> bool {
    match (wider, subject) {
        (Subject::Address(address), Subject::Author(author)) => author.ends_with(&format!("<{address}>")),
        _ => wider == subject,
    }
}

/// With `hides`, an `Off` verdict takes articles out of Cur.
fn give_verdict(node: &Node, subject: Subject, verdict: Option<Verdict>, hides: bool) -> Result<VerdictEffect> {
    let before = node.store().totals();
    let rulings = node.site.verdicts()?.into_iter().filter(|ruling| covers(&ruling.subject, &subject));
    let (own, others): (Vec<_>, Vec<_>) = rulings.partition(|ruling| ruling.by.is_none() && ruling.subject == subject);
    let has_changed = own.first().map(|ruling| &ruling.verdict) != verdict.as_ref();
    let remaining = if verdict.is_none() { others.into_iter().next() } else { None };
    if has_changed || verdict.is_some() {
        match verdict.clone() {
            Some(Verdict::Off { groups, until }) if hides => {
                node.site.hide_off_topic(subject.clone(), groups, until)?
            }
            verdict => node.site.rule(subject.clone(), verdict)?,
        }
        node.federation.share_verdict(subject.clone(), verdict.clone())?;
    }
    let is_unknown = matches!(subject, Subject::Author(_)) && node.site.author(&subject)?.is_none();
    let view = node.store().view(Scope::of(Edition::Raw));
    let matches_no_group =
        matches!(&verdict, Some(Verdict::Off { groups, .. }) if view.group_names(groups, None, 1).is_empty());
    let after = node.store().totals();
    let gain = |edition| after.articles(edition) as i64 - before.articles(edition) as i64;
    Ok(VerdictEffect {
        subject,
        verdict,
        cur: gain(Edition::Cur),
        pur: gain(Edition::Pur),
        is_unknown,
        has_changed: has_changed || (hides && gain(Edition::Cur) != 0),
        matches_no_group,
        remaining,
    })
}
