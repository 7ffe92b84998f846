//! Learns who is known in a group from the part of a server's overview whose articles a pull leaves out.

use compeer_protocol::{Grade, GroupName, Route, Source};
use compeer_store::Result;

use super::{context::Context, reader::RemoteArticle};
use crate::curation::overheard::Overheard;

#[derive(Default)]
pub(super) struct Learner {
    overheard: Overheard,
    has_left_out: bool,
}

impl Learner {
    pub(super) fn note(&mut self, context: &Context<'_>, listed: &[RemoteArticle]) {
        for article in listed {
            self.has_left_out |= article.day.is_some_and(|day| !context.scope.has_day(day));
            if let Some(line) = article.line {
                self.overheard.push(line);
            }
        }
    }

    /// A pull that takes every article learns nothing, since the articles are better evidence.
    pub(super) fn learn(&self, context: &Context<'_>, group: &GroupName) -> Result<()> {
        if !self.has_left_out || context.is_dry || context.options.grade == Grade::Bad {
            return Ok(());
        }
        let editor = &context.site.editor;
        let known = self.overheard.known_authors(&editor.applied_policy());
        if known.is_empty() {
            return Ok(());
        }
        editor.curate(|curator| curator.hear(&Source::new(Route::Pull, &context.address.host), group, &known))
    }
}
