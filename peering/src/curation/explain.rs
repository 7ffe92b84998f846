//! Explains in sentences why an article is in its edition, for `compeer why` and the web reader.
//!
//! This file decides no edition: `grounds.rs` does. Every curation rule needs a sentence here. Those that `rules.rs`
//! detects have theirs in [`exclusion_reason`].

use std::fmt;

use compeer_protocol::{Article, Edition, Grade, ShortKey};
use compeer_store::Result;
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    curator::Curator,
    fingerprint::Fingerprint,
    graph::FLOODER_FROM,
    grounds::Ground,
    repeats::{self, RepeatLevel, Repetition, Span},
    rows::{Author, AuthorNumber, KeptPost, Quality, Rank},
    rules::Exclusion,
    seats::{ESTABLISHED_FOR_TRACING, WEEKS_TO_BE_ESTABLISHED},
    tables::TESTIMONIES,
    verdict::{Ruling, Verdict},
    vocabulary::{BANNED_MIN_WORDS, BANNED_PERCENT, FAMILIAR_MIN_WORDS, FAMILIAR_PERCENT, FOREIGN_PERCENT},
};
use crate::base::settings::curation::Policy;

const MAX_WITNESSES: usize = 3;

/// How curation regards an author. The initials of the six standings give the scheme its name, NOOBNB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// The author is in conversation with an established author, or is vouched for.
    New,
    /// The author is established, by answering and being answered by several others on several days.
    Old,
    /// The author is Old, but the operator has marked them as off-topic in this group for now.
    Off,
    /// The author is a program, according to the operator or to the article itself.
    Bot,
    /// The author is unknown, which is no accusation.
    Non,
    /// The author floods, or is banned.
    Bad,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why one article is in its edition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explanation {
    /// The narrowest edition that holds the article.
    pub edition: Edition,
    /// The standing of the article's author, at the article's date.
    pub standing: Standing,
    /// The author's name and address, in the form in which a verdict names them.
    pub author: String,
    /// The server at which the article was injected.
    pub site: String,
    /// The reasons for the edition and the standing, as sentences for the operator.
    pub reasons: Vec<String>,
}

impl Curator {
    fn read_article(&self, key: ShortKey) -> Result<Option<(Article, Edition)>> {
        let Some(found) = self.view.find(key)? else { return Ok(None) };
        let Ok(article) = Article::parse(self.view.read(found.handle)?.bytes) else { return Ok(None) };
        Ok(Some((article, found.edition)))
    }

    pub(crate) fn verdicts(&self) -> Vec<Ruling> {
        self.graph.verdicts.all()
    }

    pub(crate) fn is_hidden(&self, subject: &Subject) -> bool {
        self.graph.verdicts.hiding(subject.id()).is_some()
    }

    /// Returns an article's author, the author's address and the injecting site, in that order.
    pub(crate) fn subjects(&self, key: ShortKey) -> Result<Option<[Subject; 3]>> {
        let Some((article, _)) = self.read_article(key)? else { return Ok(None) };
        Ok(Some(Subject::all_of(&article.head())))
    }

    pub(crate) fn explain(&mut self, key: ShortKey) -> Result<Option<Explanation>> {
        self.graph.tables.trim_caches();
        let Some(id) = self.graph.tables.find(key)? else { return Ok(None) };
        let node = self.graph.tables.node(id)?.clone();
        let Some((article, edition)) = self.read_article(key)? else { return Ok(None) };
        let Some(post) = &node.post else { return Ok(None) };
        let subjects = &self.graph.tables.subjects(post.poster())?;
        let author = self.graph.tables.author(post.author)?;

        let ground = self.graph.ground(id)?;
        let mut reasons = Vec::from_iter(self.ground_reason(ground)?);
        if let Some(exclusion) = post.exclusion {
            reasons.push(exclusion_reason(exclusion, &self.graph.policy));
        }
        if matches!(post.exclusion, Some(Exclusion::OperatorRule(_))) {
            reasons.push("The operator's rules are under [[curation.rules]] in compeer.toml, counted from 1.".into());
        }
        reasons.extend(self.repetition_reason(post)?);
        reasons.extend(self.graph.verdicts.all_on(subjects).map(Ruling::to_string));
        reasons.extend(grade_reason(post.grade));
        let standing = if let Some(standing) = self.standing_by_verdict_or_rank(&article, post, subjects, author.rank) {
            standing
        } else if self.graph.is_by_a_flooder(id)? && edition == Edition::Raw {
            reasons
                .push(format!("The author has {FLOODER_FROM} or more repeated posts in its month or the one before."));
            Standing::Bad
        } else if post.grade == Grade::Good {
            Standing::New
        } else {
            Standing::Non
        };
        // A banned author's conversations are not counted, so the counts would mislead.
        let is_ruled_out = matches!(self.graph.verdicts.on(subjects), Some(Verdict::Ban | Verdict::Bot));
        if is_ruled_out {
            reasons.push("It is only in Raw until that verdict is withdrawn, as with `compeer author clear`.".into());
        } else {
            reasons.push(conversation_reason(&author));
        }
        let is_by_own_evidence = author.rank == author.rank_by_conversation(&self.graph.policy);
        if !is_by_own_evidence {
            reasons.extend(self.outside_evidence(post.author, &author)?);
        } else if matches!(
            ground,
            Ground::KnownAuthor | Ground::UnknownAuthor | Ground::Suspect | Ground::ForeignWords | Ground::LikeBanned
        ) {
            reasons.extend(self.standing_rule(standing, &author));
        }
        if edition == Edition::Cur && ground == Ground::UnknownAuthor && self.graph.reprieves.has(post.author) {
            reasons.push("The author was known until lately. It leaves Cur unless they soon converse again.".into());
        }
        if node.quality != Quality::Clean && !is_ruled_out {
            reasons.push("This article itself is not counted for or against its author.".into());
        }

        let [name, _, site] = Subject::all_of(&article.head());
        Ok(Some(Explanation { edition, standing, author: name.text().into(), site: site.text().into(), reasons }))
    }

    /// States the rule that has decided, unless the other sentences do.
    fn ground_reason(&mut self, ground: Ground) -> Result<Option<String>> {
        Ok(Some(match ground {
            Ground::Excluded | Ground::Vouched | Ground::KnownAuthor | Ground::Suspect | Ground::UnknownAuthor => {
                return Ok(None);
            }
            Ground::OffTopic => "It is kept out of Cur, since its date is within an off-topic verdict. Withdrawing that would let it in.".into(),
            Ground::Rootless(group) => {
                let name = self.graph.tables.group(group)?.name.as_ref().map(ToString::to_string).unwrap_or_default();
                format!(
                    "It is not in Cur, since it came as news to {name}, which has {ESTABLISHED_FOR_TRACING} or more established \
                     authors. It enters Cur once one of those answers the author, or they are a quarter of the people that the \
                     author converses with, or the author is a regular who has conversed there in {WEEKS_TO_BE_ESTABLISHED} \
                     different weeks."
                )
            }
            Ground::BeforeSpam => format!(
                "It is in Cur whoever wrote it, as history from before {}, when spam was rare.",
                self.graph.policy.spam_free_before
            ),
            Ground::ForeignWords => format!(
                "It is only in Raw, since its author is unknown, and over {FOREIGN_PERCENT}% of its words are ones that nobody \
                 else in the group's conversations uses. That is also more than in 99 of 100 answers there."
            ),
            Ground::LikeBanned => format!(
                "It is only in Raw, since its author is unknown, and it is like articles whose authors are banned. Of its words \
                 that are new to the group, at least {BANNED_MIN_WORDS}, and at least {BANNED_PERCENT}%, are in those."
            ),
            Ground::FamiliarWords => format!(
                "It is in Cur although its author is unknown, since it is history in the group's own words. It has at least \
                 {FAMILIAR_MIN_WORDS} different words, and at most {FAMILIAR_PERCENT}% of them are ones that nobody else there uses. \
                 A quarter of the group's answers have that share or more."
            ),
        }))
    }

    /// Says whose evidence has given an author more standing than the articles here would.
    fn outside_evidence(&self, number: AuthorNumber, author: &Author) -> Result<Vec<String>> {
        let mut reasons = Vec::new();
        if author.local_answers > 0 {
            reasons.push("The author is New by answering, or being answered by, one of this node's accounts.".into());
        }
        let testimonies = TESTIMONIES.of(&self.graph.tables.disk, number)?.into_iter().map(|(_, testimony)| testimony);
        for testimony in testimonies.filter(|testimony| testimony.rank == author.rank).take(MAX_WITNESSES) {
            let standing = if testimony.rank == Rank::Old { "a regular" } else { "New" };
            reasons.push(format!(
                "The author is {standing} by the conversations in {} that {} holds.",
                testimony.group, testimony.witness
            ));
        }
        Ok(reasons)
    }

    /// Returns `None` for an author who has no verdict, is not declared automatic, and has no rank in the reply graph.
    fn standing_by_verdict_or_rank(
        &self,
        article: &Article,
        post: &KeptPost,
        subjects: &[Id; 3],
        rank: Rank,
    ) -> Option<Standing> {
        let verdict = self.graph.verdicts.on(subjects);
        if verdict == Some(&Verdict::Ban) {
            return Some(Standing::Bad);
        }
        if verdict == Some(&Verdict::Bot) || post.exclusion == Some(Exclusion::Automatic) {
            return Some(Standing::Bot);
        }
        match rank {
            Rank::Old if self.is_off_topic(article, post, subjects) => Some(Standing::Off),
            Rank::Old => Some(Standing::Old),
            Rank::OneHop | Rank::TwoHops => Some(Standing::New),
            Rank::Non if verdict == Some(&Verdict::Vouch) => Some(Standing::New),
            Rank::Non => None,
        }
    }

    /// States the rule by which an author has their standing, with its thresholds. A verdict needs no rule.
    fn standing_rule(&self, standing: Standing, author: &Author) -> Vec<String> {
        let Policy { old_correspondents, old_days, .. } = *self.graph.policy;
        let others = counted(old_correspondents, "other author");
        let days = counted(old_days, "day");
        let old = format!(
            "A regular, called Old, has answered {others}, has been answered by as many, and has conversed on {days}."
        );
        let share = if author.has_answered > 0 { "a quarter" } else { "half" };
        let new = format!(
            "An author is called New if {share} of their posts are in conversation, and they converse with a regular or with \
             somebody who does."
        );
        match (standing, author.rank) {
            (Standing::Old | Standing::Off, _) => vec![format!("{old} Their articles are in Cur.")],
            (Standing::New, Rank::OneHop | Rank::TwoHops) => vec![format!("{new} Their articles are in Cur."), old],
            (Standing::Non, _) => {
                vec![format!("{new} That, or the operator's vouching for them, would put their articles in Cur."), old]
            }
            _ => Vec::new(),
        }
    }

    fn is_off_topic(&self, article: &Article, post: &KeptPost, subjects: &[Id; 3]) -> bool {
        self.graph.verdicts.all_on(subjects).any(|ruling| match &ruling.verdict {
            Verdict::Off { groups, until } => groups.admits(article.groups()) && post.day <= *until,
            _ => false,
        })
    }

    /// Says which body or link the article repeats too often, if any.
    fn repetition_reason(&mut self, post: &KeptPost) -> Result<Option<String>> {
        let worst = repeats::worst_repetition(&mut self.graph.tables, &self.graph.policy, post, &Span::ALL)?;
        let Some(Repetition { level, fingerprint, span, count }) = worst else { return Ok(None) };
        let what = match fingerprint {
            Fingerprint::Body(_) => "Its body",
            Fingerprint::Link(_) => "A link in it",
            Fingerprint::Host(_) => "A site that it links to",
        };
        let span = match span {
            Span::Ever => "in all",
            Span::Month => "of its month",
            Span::AuthorMonth => "of its month under this name",
        };
        let condition = if level == RepeatLevel::Flood { "under any name" } else { "unless the author is established" };
        Ok(Some(format!("{what} is in {count} articles {span}, which excludes it {condition}.")))
    }
}

fn exclusion_reason(exclusion: Exclusion, policy: &Policy) -> String {
    match exclusion {
        Exclusion::CrossPosted => format!("It is posted to more than {} groups.", policy.max_groups),
        Exclusion::Binary => {
            format!("It has over {} bytes of binary data, in a group for text.", policy.max_binary_bytes)
        }
        Exclusion::Automatic => "Its Auto-Submitted header declares it automatic.".into(),
        Exclusion::OperatorRule(number) => format!("Curation rule {number} excludes it."),
    }
}

fn grade_reason(grade: Grade) -> Option<String> {
    match grade {
        Grade::Good => Some("It was posted here, or came from a good source or a member's Cur.".into()),
        Grade::Bad => Some("Only a source graded bad has offered it.".into()),
        Grade::Mixed => None,
    }
}

fn conversation_reason(author: &Author) -> String {
    let Author { posts, conversing, days, has_answered, answered_by, partners, .. } = author;
    let old = partners[Rank::Old as usize];
    let new = partners[Rank::OneHop as usize] + partners[Rank::TwoHops as usize];
    if *conversing == 0 {
        return "No post of the author answers somebody else, or has been answered.".into();
    }
    format!(
        "Posts in conversation: {conversing} of {posts}, on {}. The author has answered {}, and been answered by {answered_by}. \
         Regulars among those: {old}; New authors: {new}.",
        counted(*days, "day"),
        counted(*has_answered, "other author"),
    )
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
