//! Reports on authors, for `compeer author show` and for the operator's review of unknown authors.

use std::cmp::Reverse;

use compeer_protocol::{Day, Edition};
use compeer_store::{Found, Heading, Result};
use serde::{Deserialize, Serialize};

use super::{
    author::Subject,
    curator::Curator,
    explain::Explanation,
    rows::{AuthorNumber, Rank},
    tables::WORKS,
};

/// How one author stands, shown by their latest article.
/// In the list of unknown authors, that is their latest article that is in Pur but not in Cur.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuthorReport {
    /// How many of the author's articles this node holds.
    pub articles: u64,
    /// The Message-ID of the author's latest article.
    pub latest: String,
    /// The Subject header of the author's latest article.
    pub subject: String,
    /// The date of the author's latest article.
    pub day: Day,
    /// Why the author's latest article is in its edition.
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// An unknown author who has articles in purgatory, which means in Pur but not in Cur.
struct AuthorInPurgatory {
    all_articles: usize,
    articles_in_pur: usize,
    latest_in_pur: Found,
}

impl Curator {
    /// Reports on one author. A bare address finds only the author who posts from that address without a name.
    pub(crate) fn report(&mut self, subject: &Subject) -> Result<Option<AuthorReport>> {
        let id = match subject {
            Subject::Address(address) => Subject::Author(format!("<{address}>")).id(),
            _ => subject.id(),
        };
        let Some(author) = self.graph.tables.find_author(id)? else { return Ok(None) };
        let works = WORKS.of(&self.graph.tables.disk, author)?;
        // The articles are in order of months, but in no order of dates within a month.
        let Some(&((last_month, _), ())) = works.last() else { return Ok(None) };
        let mut of_last_month = Vec::new();
        for id in WORKS.part_of(&self.graph.tables.disk, author, last_month)? {
            of_last_month.extend(self.find_in_store(id)?);
        }
        match latest(of_last_month) {
            Some(article) => self.report_as_of(&article, works.len()),
            None => Ok(None),
        }
    }

    fn report_as_of(&mut self, latest: &Found, articles: usize) -> Result<Option<AuthorReport>> {
        let Some(Heading { id, subject, .. }) = self.view.heading(latest.key)? else { return Ok(None) };
        let Some(explanation) = self.explain(latest.key)? else { return Ok(None) };
        Ok(Some(AuthorReport {
            articles: articles as u64,
            latest: id.to_string(),
            subject,
            day: latest.day,
            explanation,
        }))
    }

    /// Reports on the unknown authors who have the most articles that are in Pur but not in Cur.
    pub(crate) fn purgatory(&mut self, limit: usize) -> Result<Vec<AuthorReport>> {
        let mut top: Vec<AuthorInPurgatory> = Vec::new();
        for (clean_posts, number) in self.unknown_authors()? {
            // Only clean posts are in Pur, and the remaining authors have no more clean posts than this one.
            let is_final =
                top.len() == limit && top.last().is_none_or(|last| last.articles_in_pur >= clean_posts as usize);
            if is_final {
                break;
            }
            if let Some(author) = self.author_in_purgatory(number)? {
                top.push(author);
                top.sort_by_key(|author| Reverse(author.articles_in_pur));
                top.truncate(limit);
            }
        }
        let mut reports = Vec::new();
        for author in &top {
            reports.extend(self.report_as_of(&author.latest_in_pur, author.all_articles)?);
        }
        Ok(reports)
    }

    /// Returns each unknown author who has clean posts, with the number of those posts. The most prolific come first.
    fn unknown_authors(&mut self) -> Result<Vec<(u32, AuthorNumber)>> {
        let mut unknown = Vec::new();
        let tables = &mut self.graph.tables;
        for (number, author) in tables.authors.all(&mut tables.disk)? {
            if author.rank == Rank::Non && author.posts > 0 {
                unknown.push((author.posts, author.id, number));
            }
        }
        // Ties go by the id, which unlike the number is the same on every node.
        unknown.sort_unstable_by_key(|&author| Reverse(author));
        Ok(unknown.into_iter().map(|(posts, _, number)| (posts, number)).collect())
    }

    /// Returns `None` if the author has no article that is in Pur but not in Cur.
    fn author_in_purgatory(&mut self, author: AuthorNumber) -> Result<Option<AuthorInPurgatory>> {
        self.graph.tables.trim_caches();
        let articles = self.graph.tables.articles_of(author)?;
        let mut in_pur = Vec::new();
        for &id in &articles {
            if let Some(found) = self.find_in_store(id)?
                && found.edition == Edition::Pur
            {
                in_pur.push(found);
            }
        }
        let articles_in_pur = in_pur.len();
        let Some(latest_in_pur) = latest(in_pur) else { return Ok(None) };
        Ok(Some(AuthorInPurgatory { all_articles: articles.len(), articles_in_pur, latest_in_pur }))
    }
}

fn latest(articles: Vec<Found>) -> Option<Found> {
    articles.into_iter().max_by_key(|found| (found.day, found.handle))
}
