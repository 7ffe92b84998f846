//! The flags that an account has set on articles, by their numbers in the account's edition.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::RangeInclusive,
};

use compeer_protocol::{ArticleNumber, GroupName};

use super::account::{Account, Result};

/// Flags are stored in blocks of this many article numbers, so that reading one article writes little.
const NUMBERS_PER_BLOCK: u32 = 1024;
const MAX_CACHED_BLOCKS: usize = 256;

/// An article's number in one of its groups.
pub(crate) type Place = (GroupName, ArticleNumber);
/// The first and last number of each run of flagged articles, in rising order.
type Runs = Vec<(u32, u32)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flag {
    Seen,
    Answered,
    /// The web reader shows this flag as a star.
    Flagged,
}

impl Flag {
    pub(crate) const ALL: [Self; 3] = [Self::Seen, Self::Answered, Self::Flagged];

    /// A fact of this topic is named `ACCOUNT GROUP BLOCK`, and holds the block's runs.
    fn topic(self) -> &'static str {
        match self {
            Self::Seen => "imap seen",
            Self::Answered => "imap answered",
            Self::Flagged => "imap flagged",
        }
    }
}

/// All the numbers that are stored together with this one.
pub(super) fn block_around(ArticleNumber(number): ArticleNumber) -> RangeInclusive<u32> {
    let first = number - number % NUMBERS_PER_BLOCK;
    first..=first + (NUMBERS_PER_BLOCK - 1)
}

impl Account {
    pub(crate) fn flags(&self, flag: Flag) -> Flags<'_> {
        Flags { account: self, flag, blocks: RefCell::default() }
    }

    /// Sets or clears a flag at these places.
    pub(crate) fn set_flag<'a>(
        &self,
        flag: Flag,
        places: impl IntoIterator<Item = (&'a GroupName, ArticleNumber)>,
        is_set: bool,
    ) -> Result {
        let mut by_block = BTreeMap::<_, Vec<u32>>::new();
        for (group, ArticleNumber(number)) in places {
            by_block.entry((group, number / NUMBERS_PER_BLOCK)).or_default().push(number);
        }
        self.edit(|edits| {
            for ((group, block), numbers) in by_block {
                let name = format!("{group} {block}");
                let runs: Runs = self.fact(flag.topic(), &name)?.unwrap_or_default();
                let old: BTreeSet<_> = runs.into_iter().flat_map(|(first, last)| first..=last).collect();
                let named = BTreeSet::from_iter(numbers);
                let new = if is_set { &old | &named } else { &old - &named };
                if new.len() != old.len() {
                    let runs = runs_of(new);
                    edits.set(flag.topic(), &name, if runs.is_empty() { None } else { Some(&runs) });
                }
            }
            Ok(())
        })
    }

    /// The runs of a group's numbers that have a flag, in rising order.
    pub(super) fn runs_in(&self, flag: Flag, group: &GroupName) -> Result<Runs> {
        let blocks = self.facts::<Runs>(flag.topic(), &format!("{group} "))?;
        let mut runs: Runs = blocks.into_iter().flat_map(|(_, runs)| runs).collect();
        runs.sort_unstable();
        Ok(runs)
    }

    /// The runs that have a flag, in all groups.
    pub(super) fn runs_by_group(&self, flag: Flag) -> Result<Vec<(String, Runs)>> {
        let group_of = |name: &str| name.split(' ').next().unwrap_or_default().to_owned();
        Ok(self.facts(flag.topic(), "")?.into_iter().map(|(name, runs)| (group_of(&name), runs)).collect())
    }
}

fn runs_of(numbers: BTreeSet<u32>) -> Runs {
    let numbers = Vec::from_iter(numbers);
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// Reads one kind of an account's flags, a block at a time. It does not see changes to a block that it has read.
pub(crate) struct Flags<'a> {
    account: &'a Account,
    flag: Flag,
    blocks: RefCell<HashMap<(GroupName, u32), Runs>>,
}

impl Flags<'_> {
    pub(crate) fn has(&self, group: &GroupName, ArticleNumber(number): ArticleNumber) -> Result<bool> {
        let block = (group.clone(), number / NUMBERS_PER_BLOCK);
        let mut blocks = self.blocks.borrow_mut();
        if !blocks.contains_key(&block) {
            if blocks.len() == MAX_CACHED_BLOCKS {
                blocks.clear();
            }
            let runs = self.account.fact(self.flag.topic(), &format!("{group} {}", block.1))?;
            blocks.insert(block.clone(), runs.unwrap_or_default());
        }
        let runs = &blocks[&block];
        let candidate = runs.get(runs.partition_point(|&(_, last)| last < number));
        Ok(candidate.is_some_and(|&(first, _)| first <= number))
    }

    /// A cross-post has a flag if it has that in any of its groups.
    pub(crate) fn has_any(&self, places: &[Place]) -> Result<bool> {
        for (group, number) in places {
            if self.has(group, *number)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
