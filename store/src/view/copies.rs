//! Shows another member the copies of each article, so that it can find those whose texts it lacks.

use compeer_protocol::{Article, ContentPrefix, ShortKey};

use super::scoped::{Lens, View};
use crate::{
    base::error::Result,
    index::{cell_rows::Counted, rows::Held},
};

impl Lens<'_> {
    /// The article in view that has a copy with this key.
    pub(super) fn held_with_copy(&self, copy: ShortKey) -> Result<Option<Held>> {
        match self.index.held_for_copy(copy)? {
            Some(held) if held.copy_keys().any(|key| key == copy) => self.held(held.key),
            _ => Ok(None),
        }
    }
}

impl View {
    /// Makes the view's pyramid add up the keys of copies, and not those of articles.
    pub fn counting_copies(mut self) -> Self {
        self.counted = Counted::Copies;
        self
    }

    /// The content hashes of an article's copies, the served one first. There are none if it is not in view.
    pub fn contents(&self, key: ShortKey) -> Result<Vec<ContentPrefix>> {
        Ok(self.lens().held(key)?.filter(|held| !held.is_outline()).iter().flat_map(Held::contents).collect())
    }

    /// Reads the copy with that key, and says whether it is the served one. Its own groups and date must be in view.
    pub fn read_copy(&self, copy: ShortKey) -> Result<Option<(Article, bool)>> {
        let Some(key) = self.lens().held_with_copy(copy)?.map(|held| held.key) else { return Ok(None) };
        let variants = self.store.variants_where(key, |content| key.of_copy(content) == copy)?;
        let Some(variant) = variants.into_iter().next() else { return Ok(None) };
        let Ok(article) = Article::parse(variant.stored.bytes) else { return Ok(None) };
        let scope = self.scope();
        let is_in_view = scope.has_day(article.day()) && article.groups().iter().any(|group| scope.has_group(group));
        Ok(if is_in_view { Some((article, variant.is_served)) } else { None })
    }
}
