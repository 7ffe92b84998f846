//! `THREAD` (RFC 5256).

use std::collections::HashMap;

use compeer_protocol::{
    MessageId, Time,
    thread::{Missing, arrange},
};
use imap_codec::imap_types::{core::Charset, extensions::thread::ThreadingAlgorithm, search::SearchKey};
use mail_parser::parsers::fields::thread::thread_name;

use super::{search::map_matches, sort::base_subject};
use crate::imap::{
    message::Message,
    reply::{Output, Refusal, Result},
    session::Session,
};

pub(super) fn thread(
    session: &Session,
    algorithm: &ThreadingAlgorithm<'_>,
    charset: &Charset<'_>,
    search_keys: &[SearchKey<'_>],
    is_by_uid: bool,
    out: &mut Vec<u8>,
) -> Result {
    let mut messages =
        map_matches(session, Some(charset), search_keys, |message| ThreadedMessage::of(message, is_by_uid))?;
    messages.sort_by_key(|message| message.time);
    let mut forest = Forest { messages: &messages, children: vec![Vec::new(); messages.len()] };
    let mut roots = match algorithm {
        ThreadingAlgorithm::OrderedSubject => forest.link_by_subject(),
        ThreadingAlgorithm::References => forest.link_by_references(),
        _ => return Err(Refusal("BAD That algorithm is not offered")),
    };
    for children in &mut forest.children {
        children.sort_unstable();
    }
    roots.sort_by_key(|&root| forest.first_message(root));
    out.put(if roots.is_empty() { "* THREAD" } else { "* THREAD " });
    forest.write(roots, out);
    out.line("");
    Ok(())
}

/// What threading needs to know about a message.
struct ThreadedMessage {
    number: u32,
    time: Time,
    id: String,
    references: Vec<u8>,
    base_subject: String,
    is_reply: bool,
}

impl ThreadedMessage {
    fn of(message: &Message<'_>, is_by_uid: bool) -> Result<Self> {
        let subject = message.first_header_value("Subject")?;
        let references = message.overview_field("References").unwrap_or_default().to_vec();
        Ok(Self {
            number: message.number(is_by_uid),
            time: message.time(),
            id: String::from_utf8_lossy(message.overview_field("Message-ID").unwrap_or_default()).into(),
            references,
            is_reply: thread_name(&subject).len() < subject.trim().len(),
            base_subject: base_subject(&subject),
        })
    }
}

/// The threads, as trees whose nodes are numbered.
///
/// Node `n` is `messages[n]`. Any further node is a placeholder for a parent that is missing.
struct Forest<'a> {
    /// The messages are sorted by time, so sorting nodes sorts their messages by time.
    messages: &'a [ThreadedMessage],
    children: Vec<Vec<usize>>,
}

/// A step in writing a [`Forest`].
enum WriteStep {
    Subtree(usize),
    CloseParenthesis,
}

impl Forest<'_> {
    fn is_placeholder(&self, node: usize) -> bool {
        node >= self.messages.len()
    }

    fn is_reply(&self, node: usize) -> bool {
        self.messages.get(node).is_some_and(|message| message.is_reply)
    }

    /// The node itself, or a placeholder's first child, which gives the placeholder its subject and date.
    fn first_message(&self, node: usize) -> usize {
        if self.is_placeholder(node) { self.children[node][0] } else { node }
    }

    fn add_placeholder(&mut self, children: Vec<usize>) -> usize {
        self.children.push(children);
        self.children.len() - 1
    }

    /// Gathers nodes that have the same subject. A node without a subject stays alone.
    fn gather_by_subject(&self, nodes: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut sets = Vec::new();
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for node in nodes {
            let subject = &self.messages[self.first_message(node)].base_subject;
            if subject.is_empty() {
                sets.push(vec![node]);
            } else {
                by_subject.entry(subject).or_default().push(node);
            }
        }
        sets.extend(by_subject.into_values());
        sets
    }

    /// Makes the earliest message of each subject the parent of the others, and returns the roots.
    fn link_by_subject(&mut self) -> Vec<usize> {
        let mut roots = Vec::new();
        for set in self.gather_by_subject(0..self.messages.len()) {
            self.children[set[0]].extend(&set[1..]);
            roots.push(set[0]);
        }
        roots
    }

    /// Links each message to the one that it replies to, merges trees that share a subject, and returns the roots.
    fn link_by_references(&mut self) -> Vec<usize> {
        let articles: Vec<_> = self
            .messages
            .iter()
            .map(|message| (&*message.id, MessageId::all_in(&message.references).collect()))
            .collect();
        let mut roots = Vec::new();
        let mut ancestors = Vec::<usize>::new();
        for place in arrange(&articles, Missing::Roots) {
            let node = match place.article {
                Some(node) => node,
                None => self.add_placeholder(Vec::new()),
            };
            ancestors.truncate(place.depth);
            match ancestors.last() {
                Some(&parent) => self.children[parent].push(node),
                None => roots.push(node),
            }
            ancestors.push(node);
        }
        let mut merged_roots = Vec::new();
        for set in self.gather_by_subject(roots.into_iter()) {
            merged_roots.push(self.merge(set));
        }
        merged_roots
    }

    /// Makes one tree of trees that share a subject, and returns its root. This is step 5 of `REFERENCES` in RFC 5256.
    fn merge(&mut self, mut roots: Vec<usize>) -> usize {
        // The best root for the whole is a placeholder, and the next best is a message that is not a reply.
        let best =
            (0..roots.len()).min_by_key(|&index| (!self.is_placeholder(roots[index]), self.is_reply(roots[index])));
        let mut merged = roots.remove(best.unwrap_or(0));
        for root in roots {
            if self.is_placeholder(root) {
                let orphans = std::mem::take(&mut self.children[root]);
                self.children[merged].extend(orphans);
            } else if self.is_placeholder(merged) || (self.is_reply(root) && !self.is_reply(merged)) {
                self.children[merged].push(root);
            } else {
                merged = self.add_placeholder(vec![merged, root]);
            }
        }
        merged
    }

    /// Writes the trees as nested lists. It keeps its own stack, since a thread may be too deep for recursion.
    fn write(&self, roots: Vec<usize>, out: &mut Vec<u8>) {
        let mut steps: Vec<_> = roots.into_iter().rev().map(WriteStep::Subtree).collect();
        while let Some(step) = steps.pop() {
            let WriteStep::Subtree(mut node) = step else {
                out.put(")");
                continue;
            };
            out.put("(");
            // A chain of single replies is written as one flat list.
            while let Some(message) = self.messages.get(node) {
                let separator = if self.children[node].is_empty() { "" } else { " " };
                out.put(format_args!("{}{separator}", message.number));
                let [only_child] = self.children[node][..] else { break };
                node = only_child;
            }
            steps.push(WriteStep::CloseParenthesis);
            steps.extend(self.children[node].iter().rev().copied().map(WriteStep::Subtree));
        }
    }
}
