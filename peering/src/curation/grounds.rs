//! Decides each article's edition. Every rule of curation takes effect here, and `explain.rs` puts it into words.

use compeer_protocol::{Edition, Grade};
use compeer_store::Result;

use super::{
    author::Id,
    graph::Graph,
    rows::{ArticleId, Coming, GroupId, KeptPost, Node, Quality, Rank, Wording},
    verdict::Verdict,
};

/// The rule that decides an article's edition. The first that holds counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Ground {
    Excluded,
    OffTopic,
    Vouched,
    KnownAuthor,
    /// The article is repeated, or its author floods, or its only source is bad.
    Suspect,
    /// The author has a rank, but it does not trace back to this group's established authors.
    Rootless(GroupId),
    BeforeSpam,
    ForeignWords,
    LikeBanned,
    FamiliarWords,
    UnknownAuthor,
}

impl Ground {
    fn by_words(wording: Wording, coming: Coming) -> Self {
        match wording {
            Wording::Foreign => Self::ForeignWords,
            Wording::LikeBanned => Self::LikeBanned,
            // Whoever writes news can read the group first, and copy its words.
            Wording::Familiar if coming == Coming::History => Self::FamiliarWords,
            Wording::Familiar | Wording::Ordinary => Self::UnknownAuthor,
        }
    }

    fn edition(self) -> Edition {
        match self {
            Self::Vouched | Self::KnownAuthor | Self::BeforeSpam | Self::FamiliarWords => Edition::Cur,
            Self::OffTopic | Self::Rootless(_) | Self::UnknownAuthor => Edition::Pur,
            Self::Excluded | Self::Suspect | Self::ForeignWords | Self::LikeBanned => Edition::Raw,
        }
    }
}

impl Graph {
    /// Gives the edition that an article is to be put in. It also remembers the article if its author has a reprieve, and
    /// begins or ends the trial of its words.
    pub(super) fn place(&mut self, id: ArticleId) -> Result<Edition> {
        if let Some(&KeptPost { author, .. }) = self.tables.post(id)? {
            self.reprieves.note_placed(author, id);
        }
        self.update_trial(id)?;
        Ok(self.ground(id)?.edition())
    }

    pub(super) fn ground(&mut self, id: ArticleId) -> Result<Ground> {
        let Node { quality, teaches, ref post, .. } = *self.tables.node(id)?;
        let Some(post) = post.as_ref().filter(|_| !matches!(quality, Quality::Excluded | Quality::Flood)) else {
            return Ok(Ground::Excluded);
        };
        let post = post.without_fingerprints();
        let subjects = self.tables.subjects(post.poster())?;
        let is_vouched = post.grade == Grade::Good || self.verdicts.on(&subjects) == Some(&Verdict::Vouch);
        let has_rank = self.tables.author(post.author)?.rank > Rank::Non;
        let rootless_in = if has_rank && !is_vouched { self.rootless_in(&post)? } else { None };
        let ground = if is_vouched {
            Ground::Vouched
        } else if has_rank && rootless_in.is_none() {
            Ground::KnownAuthor
        } else if quality != Quality::Clean || self.is_by_a_flooder(id)? {
            Ground::Suspect
        } else if let Some(group) = rootless_in {
            Ground::Rootless(group)
        } else if post.coming == Coming::History && post.year().number() < self.policy.spam_free_before {
            Ground::BeforeSpam
        } else if teaches {
            Ground::UnknownAuthor
        } else {
            Ground::by_words(self.wording(id, &post)?, post.coming)
        };
        let is_hidden = ground.edition() == Edition::Cur && self.is_hidden_as_off_topic(subjects[0], &post)?;
        Ok(if is_hidden { Ground::OffTopic } else { ground })
    }

    fn is_hidden_as_off_topic(&mut self, author: Id, post: &KeptPost) -> Result<bool> {
        let Some((groups, until)) = self.verdicts.hiding(author) else { return Ok(false) };
        let mut names = Vec::new();
        for &group in &post.groups {
            names.extend(self.tables.group(group)?.name.clone());
        }
        Ok(post.day <= until && groups.admits(&names))
    }
}
