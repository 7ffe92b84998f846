//! `SORT` and `THREAD` (RFC 5256).

use std::{cmp::Ordering, collections::HashMap};

use compeer_protocol::{
    MessageId, Time,
    article::Author,
    thread::{Missing, arrange},
};
use imap_codec::imap_types::extensions::{
    sort::{SortCriterion, SortKey},
    thread::ThreadingAlgorithm,
};
use mail_parser::parsers::fields::thread::thread_name;

use super::{
    message::Message,
    reply::{Output, Refusal, Result},
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Time(Time),
    Size(usize),
    Text(String),
}

pub(super) fn write_numbers(verb: &str, numbers: Vec<u32>, out: &mut Vec<u8>) {
    out.put(format_args!("* {verb}"));
    numbers.iter().for_each(|number| out.put(format_args!(" {number}")));
    out.line("");
}

fn first_value(message: &Message<'_>, name: &str) -> Result<String> {
    Ok(message.values(name)?.into_iter().next().unwrap_or_default())
}

fn base_subject(subject: &str) -> String {
    thread_name(subject).split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_uppercase()
}

pub(super) fn ranks(message: &Message<'_>, keys: &[SortCriterion]) -> Result<Vec<Rank>> {
    const MAX_KEYS: usize = 16;
    let mailbox = |name| {
        let Author { address, .. } = Author::split(&first_value(message, name)?);
        Ok(Rank::Text(address.split('@').next().unwrap_or_default().to_ascii_uppercase()))
    };
    let rank = |criterion: &SortCriterion| match criterion.key {
        SortKey::Arrival | SortKey::Date => Ok(Rank::Time(message.time())),
        SortKey::Size => Ok(Rank::Size(message.size)),
        SortKey::Subject => Ok(Rank::Text(base_subject(&first_value(message, "Subject")?))),
        SortKey::From => mailbox("From"),
        SortKey::To => mailbox("To"),
        SortKey::Cc => mailbox("Cc"),
        _ => Err(Refusal("BAD That key is not offered")),
    };
    if keys.len() > MAX_KEYS {
        Err(Refusal("NO [LIMIT] That is too many keys"))
    } else {
        keys.iter().map(rank).collect()
    }
}

/// Ties keep the order of the mailbox.
pub(super) fn sort(mut messages: Vec<(Vec<Rank>, u32)>, keys: &[SortCriterion]) -> Vec<u32> {
    messages.sort_by(|(a, _), (b, _)| {
        let orders = a.iter().zip(b).zip(keys).map(|((a, b), key)| if key.reverse { b.cmp(a) } else { a.cmp(b) });
        orders.fold(Ordering::Equal, Ordering::then)
    });
    messages.into_iter().map(|(_, number)| number).collect()
}

/// What threading needs of a message.
pub(super) struct Member {
    number: u32,
    time: Time,
    id: String,
    references: Vec<u8>,
    subject: String,
    is_reply: bool,
}

impl Member {
    pub(super) fn of(message: &Message<'_>, is_by_uid: bool) -> Result<Self> {
        let (subject, listed) = (first_value(message, "Subject")?, |name| message.listed(name).unwrap_or_default());
        Ok(Self {
            number: message.number(is_by_uid),
            time: message.time(),
            id: String::from_utf8_lossy(listed("Message-ID")).into(),
            references: match listed("References") {
                b"" => {
                    MessageId::all_in(first_value(message, "In-Reply-To")?.as_bytes()).next().unwrap_or_default().into()
                }
                references => references.into(),
            },
            is_reply: thread_name(&subject).len() < subject.trim().len(),
            subject: base_subject(&subject),
        })
    }
}

/// Each member's replies, by place. Places beyond the members are parents that are missing.
struct Trees<'a> {
    members: &'a [Member],
    children: Vec<Vec<usize>>,
}

pub(super) fn thread(mut members: Vec<Member>, algorithm: &ThreadingAlgorithm<'_>, out: &mut Vec<u8>) -> Result {
    members.sort_by_key(|member| member.time);
    let mut trees = Trees { members: &members, children: vec![Vec::new(); members.len()] };
    let mut roots = match algorithm {
        ThreadingAlgorithm::OrderedSubject => trees.by_subject(),
        ThreadingAlgorithm::References => trees.by_references(),
        _ => return Err(Refusal("BAD That algorithm is not offered")),
    };
    trees.children.iter_mut().for_each(|children| children.sort_unstable());
    roots.sort_by_key(|&root| trees.first(root));
    out.put(if roots.is_empty() { "* THREAD" } else { "* THREAD " });
    trees.write(roots, out);
    out.line("");
    Ok(())
}

impl Trees<'_> {
    fn is_missing(&self, node: usize) -> bool {
        node >= self.members.len()
    }

    /// The member that stands for a node.
    fn first(&self, node: usize) -> usize {
        if self.is_missing(node) { self.children[node][0] } else { node }
    }

    fn add_missing(&mut self, children: Vec<usize>) -> usize {
        self.children.push(children);
        self.children.len() - 1
    }

    /// Those without a subject stay apart.
    fn with_same_subject(&self, nodes: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut sets = HashMap::<_, Vec<_>>::new();
        for node in nodes {
            let subject = &self.members[self.first(node)].subject;
            sets.entry((subject, subject.is_empty().then_some(node))).or_default().push(node);
        }
        sets.into_values().collect()
    }

    fn by_subject(&mut self) -> Vec<usize> {
        let sets = self.with_same_subject(0..self.members.len());
        sets.iter().for_each(|set| self.children[set[0]].extend(&set[1..]));
        sets.iter().map(|set| set[0]).collect()
    }

    fn by_references(&mut self) -> Vec<usize> {
        let articles: Vec<_> =
            self.members.iter().map(|member| (&*member.id, MessageId::all_in(&member.references).collect())).collect();
        let (mut roots, mut ancestors) = (Vec::new(), Vec::<usize>::new());
        for place in arrange(&articles, Missing::Roots) {
            let node = place.article.unwrap_or_else(|| self.add_missing(Vec::new()));
            ancestors.truncate(place.depth);
            ancestors.last().map_or(&mut roots, |&parent| &mut self.children[parent]).push(node);
            ancestors.push(node);
        }
        self.with_same_subject(roots.into_iter()).into_iter().map(|set| self.merge(set)).collect()
    }

    /// Step 5 of the algorithm: trees with one subject become one.
    fn merge(&mut self, mut roots: Vec<usize>) -> usize {
        let is_reply = |root: usize| self.members.get(root).is_some_and(|member| member.is_reply);
        let best = (0..roots.len()).min_by_key(|&index| (!self.is_missing(roots[index]), is_reply(roots[index])));
        let mut host = roots.remove(best.unwrap_or(0));
        for root in roots {
            if self.is_missing(root) {
                let orphans = std::mem::take(&mut self.children[root]);
                self.children[host].extend(orphans);
            } else if self.is_missing(host) || self.members[root].is_reply && !self.members[host].is_reply {
                self.children[host].push(root);
            } else {
                host = self.add_missing(vec![host, root]);
            }
        }
        host
    }

    fn write(&self, roots: Vec<usize>, out: &mut Vec<u8>) {
        // None closes a list.
        let mut waiting: Vec<_> = roots.into_iter().rev().map(Some).collect();
        while let Some(next) = waiting.pop() {
            let Some(mut node) = next else {
                out.put(")");
                continue;
            };
            out.put("(");
            while let Some(member) = self.members.get(node) {
                out.put(format_args!("{}{}", member.number, if self.children[node].is_empty() { "" } else { " " }));
                let [only] = self.children[node][..] else { break };
                node = only;
            }
            waiting.push(None);
            waiting.extend(self.children[node].iter().rev().copied().map(Some));
        }
    }
}
