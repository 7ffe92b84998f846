//! Notes which sources have given a copy, and takes back the copies of a source that is undone.

use compeer_protocol::{ContentPrefix, ShortKey, Source};

use super::{
    articles::Index,
    pyramid::Gathered,
    rows::Held,
    tables::{COPIES, GIVERS, UNDONE},
};
use crate::{archive::event::ShedArticle, base::error::Result};

/// This many further sources are remembered of one copy. The one that gave it longest ago makes way.
const MAX_GIVERS: usize = 16;

impl Index {
    pub(super) fn add_giver(&mut self, source: &Source, copies: &[ShortKey]) -> Result<()> {
        for &copy in copies {
            let mut givers = GIVERS.get(&self.kv, copy)?.unwrap_or_default();
            givers.retain(|(other, _)| other != source);
            givers.drain(..(givers.len() + 1).saturating_sub(MAX_GIVERS));
            givers.push((source.clone(), self.progress.frame + 1));
            GIVERS.put(&mut self.kv, copy, &givers);
        }
        Ok(())
    }

    pub(super) fn undo(&mut self, articles: &[ShedArticle], gathered: &mut Gathered) -> Result<()> {
        for article in articles {
            let held = self.held(article.key)?;
            self.give_up_records(article.key, held.as_ref())?;
        }
        self.shed(articles, gathered)?;
        for article in articles {
            UNDONE.put(&mut self.kv, article.key, &());
        }
        Ok(())
    }

    /// The copy's records stay in their packs, since the article may have first arrived with one of them.
    pub(super) fn retract(
        &mut self,
        key: ShortKey,
        content: ContentPrefix,
        held: Option<Held>,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let Some(mut held) = held.filter(|held| held.variants.contains(&content)) else { return Ok(()) };
        let full_key = self.full_key(&held)?;
        self.count_out(full_key, &held, gathered);
        held.variants.retain(|&other| other != content);
        self.count_in(full_key, &held, gathered);
        for (seq, other) in self.copies(key)? {
            if other == content || held.variants.is_empty() {
                COPIES.delete(&mut self.kv, (key, seq));
            }
        }
        self.update_held(held);
        self.lose_trace(key);
        self.progress.totals.variants = self.progress.totals.variants.saturating_sub(1);
        self.progress.forgettings += 1;
        Ok(())
    }
}
