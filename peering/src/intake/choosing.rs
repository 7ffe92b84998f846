//! Keeps the served copy of each article the one that the rule for rivals names, as copies and preferences come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{Article, ContentPrefix, Edition, Scope, ShortKey, keeping::Fingerprint};
use compeer_store::{Arrival, CopyFate, Origin, Outcome, Result, Store, Variant};
use serde::{Deserialize, Serialize};

use super::{
    editor::{Editor, SharedPreferences},
    rivals::{ChoiceReason, Preference, choose},
};
use crate::curation::curator::Curator;

const NOTE: &str = "choices";
/// This many articles are looked at in one turn.
const ARTICLES_IN_A_TURN: usize = 256;

/// The state in which every article was last known to have the right copy served. A crash can leave it behind.
#[derive(Serialize, Deserialize)]
struct Checked {
    variants: u64,
    preferences: Fingerprint,
}

impl Checked {
    fn load(store: &Store) -> Result<Self> {
        let never = || Self { variants: 0, preferences: Fingerprint::of(&SharedPreferences::new()) };
        Ok(store.note(NOTE)?.unwrap_or_else(never))
    }
}

/// The preferred copies that this node lacks, of articles that it holds.
pub(crate) fn unmet_preferences(editor: &Editor, limit: usize) -> Result<Vec<(ShortKey, ContentPrefix)>> {
    let mut unmet = Vec::new();
    for (&key, &Preference { content, .. }) in editor.shared_preferences.load_full().iter() {
        if unmet.len() == limit {
            break;
        }
        if editor.store().fate_of_copy(key.of_copy(content))? == CopyFate::Lacking {
            unmet.push((key, content));
        }
    }
    Ok(unmet)
}

/// The copies of one held article, oldest first, with the preferences among them.
pub(crate) struct Rivals {
    pub(crate) copies: Vec<(Article, Variant)>,
    preferences: Vec<Preference>,
}

impl Rivals {
    /// Gives `None` unless one of the article's copies is served.
    pub(crate) fn of(editor: &Editor, key: ShortKey) -> Result<Option<Self>> {
        let mut copies = Vec::new();
        for mut variant in editor.store().variants(key)? {
            if let Ok(article) = Article::parse(std::mem::take(&mut variant.stored.bytes)) {
                copies.push((article, variant));
            }
        }
        let own = editor.store().preferred_copy(key)?;
        let own = own.map(|content| Preference { content, reason: ChoiceReason::Operator });
        let preferences = own.into_iter().chain(editor.shared_preferences.load().get(&key).copied()).collect();
        let is_served = copies.iter().any(|(_, variant)| variant.is_served);
        Ok(if is_served { Some(Self { copies, preferences }) } else { None })
    }

    fn articles(&self) -> impl Iterator<Item = &Article> {
        self.copies.iter().map(|(article, _)| article)
    }

    /// The position of the copy that is to be served, and why.
    pub(crate) fn choice(&self) -> (usize, ChoiceReason) {
        choose(&Vec::from_iter(self.articles()), &self.preferences)
    }

    /// Why a further copy would be served, if it would.
    pub(crate) fn reason_for(&self, newcomer: &Article) -> Option<ChoiceReason> {
        let (position, reason) = choose(&Vec::from_iter(self.articles().chain([newcomer])), &self.preferences);
        if position == self.copies.len() { Some(reason) } else { None }
    }
}

/// Applies the rule to these articles. Gives the content of each copy that is now served in place of another.
pub(super) fn serve_best(
    editor: &Editor,
    curator: &mut Curator,
    keys: impl IntoIterator<Item = ShortKey>,
) -> Result<BTreeMap<ShortKey, ContentPrefix>> {
    let may_list = Arc::new(Scope::of(Edition::Raw));
    let mut winners = Vec::new();
    for key in BTreeSet::from_iter(keys) {
        let Some(mut rivals) = Rivals::of(editor, key)? else { continue };
        let (article, variant) = rivals.copies.swap_remove(rivals.choice().0);
        if !variant.is_served {
            let origin = Origin { live: false, ..variant.stored.origin };
            winners.push(Arrival::new(article, origin, may_list.clone()).chosen());
        }
    }
    if winners.is_empty() {
        return Ok(BTreeMap::new());
    }
    let names: Vec<_> = winners.iter().map(|winner| (winner.article().key().short(), winner.content())).collect();
    let outcomes = curator.read_and_commit(winners)?;
    Ok(names
        .into_iter()
        .zip(outcomes)
        .filter(|(_, outcome)| *outcome == Outcome::Preferred)
        .map(|(name, _)| name)
        .collect())
}

/// Applies the rule after a commit, and corrects the outcomes of the copies that it has served after all.
/// `copies` has each arrival's key and content.
pub(super) fn follow_commit(
    editor: &Editor,
    curator: &mut Curator,
    copies: &[(ShortKey, ContentPrefix)],
    outcomes: &mut [Outcome],
) -> Result<()> {
    let is_rival = |outcome: &Outcome| matches!(outcome, Outcome::Variant | Outcome::Preferred);
    if !outcomes.iter().any(is_rival) {
        return Ok(());
    }
    let contested = copies.iter().zip(&*outcomes).filter(|(_, outcome)| is_rival(outcome)).map(|(copy, _)| copy.0);
    let served = serve_best(editor, curator, contested)?;
    for ((key, content), outcome) in copies.iter().zip(outcomes) {
        if *outcome == Outcome::Variant && served.get(key) == Some(content) {
            *outcome = Outcome::Preferred;
        }
    }
    let store = editor.store();
    store.set_note(NOTE, &Checked { variants: store.totals().variants, ..Checked::load(store)? })
}

/// Makes these the preferences that members have shared, and applies the rule wherever it may now name another copy.
pub(super) fn follow_preferences(editor: &Editor, preferences: SharedPreferences) -> Result<()> {
    let store = editor.store();
    let new = Arc::new(preferences);
    let old = editor.shared_preferences.swap(new.clone());
    let fingerprint = Fingerprint::of(&*new);
    let (checked, variants) = editor.in_turn(|| Ok((Checked::load(store)?, store.totals().variants)))?;
    if checked.variants == variants && checked.preferences == fingerprint {
        return Ok(());
    }

    if checked.variants == variants && checked.preferences == Fingerprint::of(&*old) {
        let changed: BTreeSet<_> =
            old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key)).copied().collect();
        for keys in Vec::from_iter(changed).chunks(ARTICLES_IN_A_TURN) {
            editor.curate(|curator| serve_best(editor, curator, keys.iter().copied()))?;
        }
    } else {
        serve_best_of_all(editor)?;
    }

    let checked = || Checked { variants: store.totals().variants, preferences: fingerprint };
    editor.in_turn(|| store.set_note(NOTE, &checked()))?;
    editor.preferences_changed.raise();
    Ok(())
}

fn serve_best_of_all(editor: &Editor) -> Result<()> {
    let mut after = None;
    loop {
        let keys = editor.store().with_variants_after(after, ARTICLES_IN_A_TURN)?;
        let Some(&last) = keys.last() else { return Ok(()) };
        after = Some(last);
        editor.curate(|curator| serve_best(editor, curator, keys))?;
    }
}
