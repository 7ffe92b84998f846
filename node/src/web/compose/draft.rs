//! A post as the form has it, and the article that it becomes.

use compeer_protocol::{GroupName, MessageId, PathName, article::encoded_words};

use super::wrapping::wrapped;
use crate::web::request::{Fields, value_in};

const MAX_LINE_BYTES: usize = 998;
/// Some servers take no longer `References`, even in several lines (RFC 5537 section 3.4.4).
const MAX_REFERENCES_BYTES: usize = 980;
const MAX_SUBJECT_CHARS: usize = 900;
const FOLDED_WIDTH: usize = 68;

/// What the poster has typed.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) groups: String,
    pub(super) followup_to: String,
    pub(super) subject: String,
    pub(super) author: String,
    pub(super) address: String,
    pub(super) text: String,
    /// The Message-ID of the article that this one answers, or nothing.
    pub(super) parent: String,
    /// A random value, which tells this form from another with the same words.
    pub(super) nonce: String,
}

impl Draft {
    pub(super) fn of(form: &Fields) -> Self {
        let line = |name| one_line(value_in(form, name));
        Self {
            groups: line("groups"),
            followup_to: line("followup_to"),
            subject: line("subject"),
            author: line("author"),
            address: line("address"),
            text: value_in(form, "text").into(),
            parent: line("parent"),
            nonce: line("nonce"),
        }
    }

    /// Puts the names of unknown groups in lower case, since phones put a capital at the start of a field.
    pub(super) fn mend_capitals(&mut self, is_known: impl Fn(&str) -> bool) {
        for names in [&mut self.groups, &mut self.followup_to] {
            let mend = |name: &str| {
                if is_known(name.trim_end_matches([',', ' '])) { name.into() } else { name.to_ascii_lowercase() }
            };
            *names = names.split_inclusive([',', ' ']).map(mend).collect();
        }
    }

    /// The same form gives the same id, so that sending it twice posts once. One that has been edited gives another.
    pub(super) fn id(&self, account: &str, node: &PathName) -> MessageId {
        let Self { groups, followup_to, subject, author, address, text, parent, nonce } = self;
        let all = [account, nonce, groups, followup_to, subject, author, address, parent, text].join("\n");
        let hash = blake3::hash(all.as_bytes()).to_hex();
        format!("<{}@{node}>", &hash[..24]).parse().expect("a node's name is fit for an id")
    }

    /// Makes the article, or says what is wrong. `ancestors` are the ids that the parent refers to.
    pub(super) fn article(&self, id: &MessageId, ancestors: &[MessageId]) -> Result<String, String> {
        let body = wrapped(&self.text);
        self.check(&body)?;
        let mut headers = vec![
            ("From", sender(&self.author, &self.address)),
            ("Newsgroups", group_list(&self.groups)?),
            ("Subject", header_text(&self.subject)),
            ("Message-ID", id.to_string()),
        ];
        if !self.followup_to.is_empty() {
            headers.push(("Followup-To", group_list(&self.followup_to)?));
        }
        if let Ok(parent) = self.parent.parse() {
            headers.push(("References", references(ancestors, &parent)));
        }
        headers.extend([
            ("MIME-Version", "1.0".into()),
            ("Content-Type", "text/plain; charset=UTF-8".into()),
            ("Content-Transfer-Encoding", if body.is_ascii() { "7bit" } else { "8bit" }.into()),
        ]);
        let head: String = headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        Ok(format!("{head}\n{body}"))
    }

    fn check(&self, body: &str) -> Result<(), String> {
        let is_part = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>()[]\\,;:@\"".contains(&byte))
        };
        let has_address = self.address.split_once('@').is_some_and(|(user, host)| is_part(user) && is_part(host));
        if self.subject.is_empty() {
            Err("it has no subject".into())
        } else if self.subject.chars().count() > MAX_SUBJECT_CHARS {
            Err(format!("its subject has over {MAX_SUBJECT_CHARS} characters"))
        } else if !has_address {
            Err("the address must look like name@example.org".into())
        } else if body.trim().is_empty() {
            Err("it has no text".into())
        } else if let Some(index) = body.lines().position(|line| line.len() > MAX_LINE_BYTES) {
            Err(format!("line {} is over {MAX_LINE_BYTES} bytes, and cannot be wrapped", index + 1))
        } else {
            Ok(())
        }
    }
}

/// No line break that somebody has typed or pasted may begin a header of its own.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_ascii_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ")
}

fn group_list(typed: &str) -> Result<String, String> {
    let names: Vec<_> = typed.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    match names.iter().find(|name| name.parse::<GroupName>().is_err()) {
        Some(name) => Err(format!("{name} is not the name of a group")),
        None if names.is_empty() => Err("it names no group".into()),
        None => Ok(names.join(",")),
    }
}

fn needs_encoding(text: &str) -> bool {
    !text.is_ascii() || text.contains("=?")
}

/// Writes any text as the value of a header, in several lines if it is long.
fn header_text(text: &str) -> String {
    if !needs_encoding(text) {
        let options = textwrap::Options::new(FOLDED_WIDTH)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        return textwrap::wrap(text, options).join("\n ");
    }
    encoded_words(text).join("\n ")
}

fn sender(name: &str, address: &str) -> String {
    if name.is_empty() {
        address.into()
    } else if needs_encoding(name) {
        format!("{}\n <{address}>", header_text(name))
    } else if name.chars().all(|c| c.is_ascii_alphanumeric() || " -'".contains(c)) {
        format!("{name} <{address}>")
    } else {
        format!("\"{}\" <{address}>", name.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

/// If the ids are too many, those after the first go, and the last two always stay.
fn references(ancestors: &[MessageId], parent: &MessageId) -> String {
    let all: Vec<_> = ancestors.iter().chain([parent]).map(MessageId::as_str).collect();
    let mut kept = Vec::new();
    let mut bytes = all[0].len();
    for &id in all[1..].iter().rev() {
        bytes += 1 + id.len();
        if bytes > MAX_REFERENCES_BYTES && kept.len() >= 2 {
            break;
        }
        kept.push(id);
    }
    kept.push(all[0]);
    kept.reverse();
    kept.join("\n ")
}

#[cfg(test)]
mod tests {
    use compeer_protocol::article::Decoded;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn long_references_keep_their_ends() {
        let ids: Vec<MessageId> = (0..200).map(|n| format!("<{n}@made-up.example>").parse().unwrap()).collect();
        let header = references(&ids[..199], &ids[199]).replace('\n', "");
        assert!(header.len() <= MAX_REFERENCES_BYTES && header.starts_with("<0@made-up.example> <1"));
        assert!(header.ends_with("<198@made-up.example> <199@made-up.example>"));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn typed_text_stays_text_in_a_header(typed in "x(a|é|語|=\\?utf-8\\?q\\?b\\?=|\"|<| |\r\nApproved: y|\n){0,60}") {
            let fields = [("groups", "a.b"), ("subject", &typed), ("author", &typed), ("address", "a@b"), ("text", "Hello.")];
            let draft = Draft::of(&fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
            let article = draft.article(&"<1@made-up.example>".parse().unwrap(), &[]).unwrap().replace('\n', "\r\n");
            let decoded = Decoded::of(article.as_bytes());
            prop_assert_eq!(decoded.header("Subject").unwrap(), one_line(&typed));
            prop_assert!(decoded.head().fields().len() == 7 && article.is_ascii());
        }
    }
}
