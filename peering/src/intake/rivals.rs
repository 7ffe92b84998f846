//! The rule by which a node chooses which of an article's differing copies it serves.

use compeer_protocol::{Article, ContentPrefix, mesh::NodeId};
use serde::{Deserialize, Serialize};

/// Why one copy of an article is served, and not its rivals. The reasons are tried in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChoiceReason {
    /// This node's operator prefers the copy.
    Operator,
    /// The operator of this member, who is trusted here, prefers the copy.
    TrustedMember(NodeId),
    /// The copy is the first one with its masked addresses written out.
    Unmasked,
    /// The copy came first.
    First,
}

/// An operator's choice of one copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct Preference {
    pub(crate) content: ContentPrefix,
    pub(crate) reason: ChoiceReason,
}

/// Gives the position of the copy that is to be served. There must be one, and the copies must be in order of arrival.
/// Of the preferences, the first counts whose copy is among them.
pub(super) fn choose(copies: &[&Article], preferences: &[Preference]) -> (usize, ChoiceReason) {
    for preference in preferences {
        if let Some(position) = copies.iter().position(|copy| copy.content_hash().prefix() == preference.content) {
            return (position, preference.reason);
        }
    }
    let mut choice = (0, ChoiceReason::First);
    // This ends, since each step leaves fewer addresses masked.
    while let Some(position) = copies.iter().position(|copy| copy.unmasks(copies[choice.0])) {
        choice = (position, ChoiceReason::Unmasked);
    }
    choice
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn copy(body: &str) -> Article {
        let text = format!("Message-ID: <1@made-up.example>\nNewsgroups: a.b\nFrom: Ansa\n\n{body}\n");
        Article::parse(text.into_bytes()).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn the_order_of_arrival_decides_only_between_copies_that_nothing_else_tells_apart(
            order in Just(vec![0usize, 1, 2, 3]).prop_shuffle(),
        ) {
            let texts = ["an...@a ci...@b", "ansa@a ci...@b", "ansa@a ciro@b", "ansa@a ciro@b Buy now!"].map(copy);
            let copies: Vec<_> = order.iter().map(|&position| &texts[position]).collect();
            let winner = |preferences: &[Preference]| order[choose(&copies, preferences).0];
            prop_assert_eq!(winner(&[]), if order[0] == 3 { 3 } else { 2 });

            let preferring = |text: &Article| Preference { content: text.content_hash().prefix(), reason: ChoiceReason::Operator };
            prop_assert_eq!(winner(&[&copy("Absent."), &texts[0], &texts[1]].map(preferring)), 0);
        }
    }
}
