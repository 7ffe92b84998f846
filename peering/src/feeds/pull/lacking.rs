//! Picks, from the articles that a server lists, those that a pull should fetch.

use compeer_protocol::{Edition, Grade, Scope, ShortKey, article::has_mask};
use compeer_store::{Result, View};

use super::{context::Context, reader::RemoteArticle};

/// A dry run remembers this many articles. Beyond that, it may count a cross-post once for each of its groups.
const MAX_REMEMBERED: usize = 2_000_000;

/// Returns the listed articles that this node lacks and wants, and counts them in the pull's report.
pub(super) fn find_lacking(context: &Context<'_>, listed: &[RemoteArticle]) -> Result<Vec<RemoteArticle>> {
    let grade = context.options.grade;
    if grade > Grade::Bad && !context.is_dry {
        // An article that this node already holds gets the grade of the best source that has offered it.
        let offers: Vec<_> = listed.iter().filter_map(RemoteArticle::key).map(|key| (key, grade)).collect();
        context.site.note_offers(&offers)?;
    }
    let max_bytes = context.max_article_bytes();
    let held = context.site.store().view(Scope::of(Edition::Raw));
    let mut lacking = Vec::new();
    let mut too_large = 0;
    for article in listed {
        if article.day.is_some_and(|day| !context.scope.has_day(day)) {
            continue;
        }
        if let Some(key) = article.key() {
            let is_first_meeting = note_meeting(context, key);
            if !is_first_meeting || (context.site.store().knows(key)? && !may_unmask(&held, key, article)?) {
                continue;
            }
        }
        if article.bytes.is_some_and(|bytes| bytes > max_bytes) {
            too_large += 1;
        } else {
            lacking.push(article.clone());
        }
    }
    let lacking_bytes: u64 = lacking.iter().map(RemoteArticle::expected_bytes).sum();
    context.reporter.update(|report| {
        report.refused += too_large;
        report.lacking += lacking.len() as u64;
        report.lacking_bytes += lacking_bytes;
    });
    Ok(lacking)
}

/// Whether the server may have the original of an article that is held here in one copy, with its author masked.
fn may_unmask(held: &View, key: ShortKey, listed: &RemoteArticle) -> Result<bool> {
    let is_masked = listed.has_plain_author && held.row(key, |row| has_mask(row.overview().from()))? == Some(true);
    Ok(is_masked && held.contents(key)?.len() == 1)
}

/// Returns false if a dry run has already met the article in another group.
/// A real pull needs no such memory, because it has stored the article by then.
fn note_meeting(context: &Context<'_>, key: ShortKey) -> bool {
    if !context.is_dry {
        return true;
    }
    let mut met = context.met_in_dry_run.lock();
    if met.len() < MAX_REMEMBERED { met.insert(key) } else { !met.contains(&key) }
}
