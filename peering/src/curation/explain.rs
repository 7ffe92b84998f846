//! Why an article is where it is, and how an author stands.

use std::{cmp::Reverse, fmt};

use compeer_protocol::{Article, Edition, Grade, ShortKey};
use compeer_store::{Found, Heading, Result};
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    curator::Curator,
    fingerprint::Fingerprint,
    graph::{AUTHOR, Author, FLOODER_FROM, Quality, Rank},
    post::{Fault, Post},
    repeats::{self, Heat, Span},
    verdict::{Ruling, Verdict},
};

/// NOOBNB
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// In conversation with an established author, or vouched for.
    New,
    /// An established correspondent.
    Old,
    /// Old, but off-topic in this group for now.
    Off,
    /// A declared automaton.
    Bot,
    /// Unknown.
    Non,
    /// A flooder, or banned.
    Bad,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// About one article.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explanation {
    /// The narrowest that holds it.
    pub edition: Edition,
    /// Its author's, at its date.
    pub standing: Standing,
    /// As verdicts name its author.
    pub author: String,
    /// Where it was injected.
    pub site: String,
    /// In sentences.
    pub reasons: Vec<String>,
}

/// About one author, as of their latest article. In purgatory, that is the latest one there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuthorReport {
    /// How many of theirs are held.
    pub articles: u64,
    /// The latest one's Message-ID.
    pub latest: String,
    /// Its subject.
    pub subject: String,
    /// Its day.
    pub day: compeer_protocol::Day,
    /// Why it is where it is.
    #[serde(flatten)]
    pub explanation: Explanation,
}

impl Curator {
    fn article(&self, key: ShortKey) -> Result<Option<(Article, Edition)>> {
        let Some(found) = self.view.find(key)? else { return Ok(None) };
        Ok(Article::parse(self.view.read(found.handle)?.bytes).ok().map(|article| (article, found.edition)))
    }

    pub(crate) fn verdicts(&self) -> Vec<Ruling> {
        self.graph.verdicts.all()
    }

    /// The author, address and site of an article.
    pub(crate) fn subjects(&self, key: ShortKey) -> Result<Option<[Subject; 3]>> {
        Ok(self.article(key)?.map(|(article, _)| Subject::all_of(&article.head())))
    }

    pub(crate) fn explain(&self, key: ShortKey) -> Result<Option<Explanation>> {
        let node = self.graph.node(key)?;
        let (Some((article, edition)), Some(post)) = (self.article(key)?, &node.post) else { return Ok(None) };
        let (author, policy) = (self.graph.author(post.author())?, &self.graph.policy);
        let mut reasons: Vec<_> = post
            .fault
            .iter()
            .map(|fault| match fault {
                Fault::CrossPosted => format!("It is posted to more than {} groups.", policy.max_groups),
                Fault::Binary => {
                    format!("It has over {} bytes of binary data, in a group for text.", policy.max_binary_bytes)
                }
                Fault::Automatic => "Its Auto-Submitted header declares it automatic.".into(),
                Fault::Rule(number) => format!("Curation rule {number} excludes it."),
            })
            .collect();
        reasons.extend(self.repetition(key, post)?);

        let is_off = |verdict: &Verdict| matches!(verdict, Verdict::Off { groups, until } if groups.admits(article.groups()) && post.day <= *until);
        let (rulings, verdict) =
            (|| self.graph.verdicts.all_on(&post.subjects), self.graph.verdicts.on(&post.subjects));
        reasons.extend(rulings().map(Ruling::to_string));
        reasons.extend(match post.grade {
            Grade::Good => Some("It was posted here, or came from a good source or a member's Cur.".into()),
            Grade::Bad => Some("Only a source graded bad has offered it.".into()),
            Grade::Mixed => None,
        });
        let standing = match (verdict, author.rank) {
            (Some(Verdict::Ban), _) => Standing::Bad,
            (Some(Verdict::Bot), _) => Standing::Bot,
            _ if post.fault == Some(Fault::Automatic) => Standing::Bot,
            (_, Rank::Old) if rulings().any(|ruling| is_off(&ruling.verdict)) => Standing::Off,
            (_, Rank::Old) => Standing::Old,
            (Some(Verdict::Vouch), _) | (_, Rank::Near | Rank::Far) => Standing::New,
            _ if self.graph.is_flooding(post)? && edition == Edition::Raw => {
                reasons.push(format!(
                    "The author has {FLOODER_FROM} or more repeated posts in its month or the one before."
                ));
                Standing::Bad
            }
            _ if post.grade == Grade::Good => Standing::New,
            _ => Standing::Non,
        };
        reasons.push(conversation(&author));
        if node.quality != Quality::Clean {
            reasons.push("This article counts neither for nor against that.".into());
        }
        let [author, _, site] = Subject::all_of(&article.head()).map(|subject| subject.text().to_owned());
        Ok(Some(Explanation { edition, standing, author, site, reasons }))
    }

    fn repetition(&self, key: ShortKey, post: &Post) -> Result<Option<String>> {
        let (heat, cause) = repeats::heat(&self.graph.table, &self.graph.policy, key, post)?;
        Ok(cause.map(|(thing, span, count)| {
            let thing = match thing {
                Fingerprint::Body(_) => "Its body",
                Fingerprint::Link(_) => "A link in it",
                Fingerprint::Host(_) => "A site that it links to",
            };
            let span = match span {
                Span::Ever => "in all",
                Span::Month => "of its month",
                Span::AuthorMonth => "of its month under this name",
            };
            let whom = if heat == Heat::Hot { "under any name" } else { "unless the author is established" };
            format!("{thing} is in {count} articles {span}, which excludes it {whom}.")
        }))
    }

    /// Of an address, only the author who gives no name with it can be found.
    pub(crate) fn report(&self, subject: &Subject) -> Result<Option<AuthorReport>> {
        self.report_on(if let Subject::Address(address) = subject {
            Subject::Author(format!("<{address}>")).id()
        } else {
            subject.id()
        })
    }

    fn report_on(&self, author: Id) -> Result<Option<AuthorReport>> {
        let keys = self.graph.articles_of(author, None)?;
        let Some(last) = keys.last().map(|&key| self.graph.node(key)).transpose()?.and_then(|node| node.post) else {
            return Ok(None);
        };
        let found = self
            .graph
            .articles_of(author, Some(last.month()))?
            .into_iter()
            .filter_map(|key| self.view.find(key).transpose());
        let latest = found.collect::<Result<Vec<_>>>()?.into_iter().max_by_key(|found| (found.day, found.handle));
        match latest {
            Some(latest) => self.report_as_of(&latest, keys.len()),
            None => Ok(None),
        }
    }

    fn report_as_of(&self, &Found { key, day, .. }: &Found, articles: usize) -> Result<Option<AuthorReport>> {
        let report = |(Heading { id, subject, .. }, explanation)| AuthorReport {
            articles: articles as u64,
            latest: id.to_string(),
            subject,
            day,
            explanation,
        };
        Ok(self.view.heading(key)?.zip(self.explain(key)?).map(report))
    }

    /// The unknown authors with the most articles in purgatory.
    pub(crate) fn purgatory(&self, limit: usize) -> Result<Vec<AuthorReport>> {
        let mut unknown = Vec::new();
        for row in self.graph.table.scan::<Author>(AUTHOR, b"") {
            let (id, author) = row?;
            unknown.extend(
                id.try_into()
                    .ok()
                    .filter(|_| author.rank == Rank::Non && author.posts > 0)
                    .map(|id| (author.posts, Id(id))),
            );
        }
        unknown.sort_unstable_by(|a, b| b.cmp(a));
        let mut queue: Vec<Waiting> = Vec::new();
        for (clean_posts, id) in unknown {
            // Only a clean post is in Pur, so no later author can have more there.
            if queue.len() == limit && queue.last().is_none_or(|last| last.in_pur >= clean_posts as usize) {
                break;
            }
            if let Some(waiting) = self.waiting_in_pur(id)? {
                queue.push(waiting);
                queue.sort_by_key(|waiting| Reverse(waiting.in_pur));
                queue.truncate(limit);
            }
        }
        let reports = queue.iter().map(|waiting| self.report_as_of(&waiting.latest, waiting.articles));
        reports.filter_map(Result::transpose).collect()
    }

    /// Unless the author has no article that is in Pur but not in Cur.
    fn waiting_in_pur(&self, author: Id) -> Result<Option<Waiting>> {
        let keys = self.graph.articles_of(author, None)?;
        let mut in_pur = Vec::new();
        for &key in &keys {
            in_pur.extend(self.view.find(key)?.filter(|found| found.edition == Edition::Pur));
        }
        let latest = in_pur.iter().max_by_key(|found| (found.day, found.handle)).cloned();
        Ok(latest.map(|latest| Waiting { articles: keys.len(), in_pur: in_pur.len(), latest }))
    }
}

/// An unknown author's articles.
struct Waiting {
    articles: usize,
    in_pur: usize,
    /// Of those in Pur.
    latest: Found,
}

fn conversation(author: &Author) -> String {
    let Author { posts, conversing, days, has_answered, answered_by, partners: [_, far, near, old], .. } = author;
    format!(
        "Of the author's posts that count, {conversing} of {posts} are in conversation, on {days} days. They answer {has_answered} \
         and are answered by {answered_by} others. Of all those, {old} are Old and {} New.",
        far + near
    )
}
