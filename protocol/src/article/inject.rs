//! Turns a post into an article (RFC 5537 section 3.5). Unlike archives, posts are checked strictly.

use std::collections::HashSet;

use data_encoding::BASE64;
use jiff::fmt::rfc2822::DateTimeParser;

use super::{
    cancel::{Lock, Withdrawal},
    head::Head,
    line_ends::with_crlf,
    newsgroups::NotAnArticle,
    parsed::Article,
};
use crate::{
    day::Time,
    group::{GroupName, PathName},
    message_id::MessageId,
};

const MAX_LINE_BYTES: usize = 998;
/// The headers that RFC 5536 allows only once in an article, separated by spaces.
const SINGLE_HEADERS: &str = "approved archive cancel-key cancel-lock control date distribution expires followup-to from \
    injection-date message-id newsgroups organization path references reply-to sender subject summary supersedes user-agent";
/// The headers that a post may not have. Each is obsolete, or shows that the article was injected before.
const FORBIDDEN_HEADERS: [&str; 8] = [
    "Injection-Info",
    "Xref",
    "NNTP-Posting-Host",
    "NNTP-Posting-Date",
    "Also-Control",
    "Article-Names",
    "Article-Updates",
    "See-Also",
];

/// What a node needs in order to inject one post, which means to turn it into an article.
#[derive(Debug, Clone, Copy)]
pub struct Injector<'a> {
    /// The name of this node.
    pub node: &'a PathName,
    /// The name of the poster's account.
    pub account: &'a str,
    /// The secret from which cancel keys are derived. Only this node may know it, and it must never change.
    pub secret: [u8; 32],
    /// A number that makes the Message-ID unique, if the post needs one.
    pub nonce: u64,
    /// The current time.
    pub now: Time,
}

/// The reason why a post is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadPost {
    #[error("it has no {0} header")]
    Missing(&'static str),
    #[error("its {0} header is malformed")]
    Malformed(&'static str),
    #[error("its {0} header is empty or repeated")]
    EmptyOrRepeated(String),
    #[error("a post may not have the header {0}")]
    Forbidden(&'static str),
    #[error("a line among its headers is no header: put an empty line before the body")]
    StrayLine,
    #[error("a header line is over {MAX_LINE_BYTES} bytes: fold it")]
    LongLine,
    #[error("it holds a NUL, or a CR that ends no line")]
    Unprintable,
    #[error("it is dated more than a day ahead")]
    InTheFuture,
    #[error("its Path shows that it was posted before")]
    AlreadyPosted,
    #[error("the only control message that can be posted is a cancel")]
    Control,
    #[error(transparent)]
    NotAnArticle(#[from] NotAnArticle),
}

impl Injector<'_> {
    /// Checks a post, and adds the headers that an injecting agent must add. The caller decides whether the post's
    /// groups accept posts.
    pub fn inject(&self, post: Vec<u8>) -> Result<Article, BadPost> {
        let post = with_crlf(post);
        let head = Head::parse(&post);
        check_form(&post, &head)?;
        self.check_values(&head)?;

        let mut out = Vec::with_capacity(post.len() + 512);
        self.write_headers(&head, &mut out);
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(head.body());
        Ok(Article::parse(out)?)
    }

    /// Appends the post's own headers to `out`, together with those that this node adds or extends.
    fn write_headers(&self, head: &Head<'_>, out: &mut Vec<u8>) {
        let node = self.node;
        let id = match head.message_id() {
            Some(id) => id.to_string(),
            None => format!("<{:x}.{:016x}@{node}>", self.now.0, self.nonce),
        };
        let withdrawal = Withdrawal::asked_by(head);

        let posters_path = head.get("Path").unwrap_or(b"not-for-mail");
        write_header("Path", &[format!("{node}!.POSTED!").as_bytes(), posters_path].concat(), out);
        for field in head.fields() {
            let is_rewritten =
                field.is("Path") || field.is("Cancel-Lock") || (field.is("Cancel-Key") && withdrawal.is_some());
            if !is_rewritten {
                out.extend_from_slice(field.lines());
            }
        }
        // A post that has both a Message-ID and a Date may have been injected at another server too. It gets no
        // Injection-Date, because the copies must not differ in that.
        if head.get("Message-ID").is_none() || head.get("Date").is_none() {
            let date = self.now.to_header();
            for (name, value) in [("Message-ID", &id), ("Date", &date), ("Injection-Date", &date)] {
                if head.get(name).is_none() {
                    write_header(name, value.as_bytes(), out);
                }
            }
        }
        // The account is given only as a hash, because its name would help somebody to guess a login.
        let account = blake3::keyed_hash(&self.secret, format!("account {}", self.account).as_bytes()).to_hex();
        write_header("Injection-Info", format!("{node}; posting-account=\"{}\"", &account[..16]).as_bytes(), out);
        if let Some(lock) = Lock::opened_by("sha256", &self.cancel_key(&id)) {
            write_extended_header(head, "Cancel-Lock", &lock.to_string(), out);
        }
        if let Some(withdrawal) = withdrawal {
            let key = format!("sha256:{}", self.cancel_key(withdrawal.target.as_str()));
            write_extended_header(head, "Cancel-Key", &key, out);
        }
    }

    /// Returns the key with which this account can cancel the article that has this Message-ID.
    fn cancel_key(&self, id: &str) -> String {
        BASE64.encode(blake3::keyed_hash(&self.secret, format!("cancel {}{id}", self.account).as_bytes()).as_bytes())
    }

    fn check_values(&self, head: &Head<'_>) -> Result<(), BadPost> {
        for (name, is_valid) in VALUE_CHECKS {
            if head.get(name).is_some_and(|value| !is_valid(value)) {
                return Err(BadPost::Malformed(name));
            }
        }
        let latest = ["Date", "Injection-Date"].iter().filter_map(|name| strict_time(head.get(name)?)).max();
        if latest > Some(self.now.plus(Time::DAY_S)) {
            Err(BadPost::InTheFuture)
        } else if head.get("Path").is_some_and(|path| memchr::memmem::find(path, b".POSTED").is_some()) {
            Err(BadPost::AlreadyPosted)
        } else if head.get("Control").is_some() && head.get("Supersedes").is_some() {
            Err(BadPost::Forbidden("Supersedes beside Control"))
        } else if head.get("Control").is_some() && Withdrawal::asked_by(head).is_none() {
            Err(BadPost::Control)
        } else {
            Ok(())
        }
    }
}

fn write_header(name: &str, value: &[u8], out: &mut Vec<u8>) {
    out.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
}

/// Appends a header that has the poster's own value, if there is one, and then `addition` on a continuation line.
fn write_extended_header(head: &Head<'_>, name: &str, addition: &str, out: &mut Vec<u8>) {
    match head.get(name) {
        Some(posters) => write_header(name, &[posters, b"\r\n ", addition.as_bytes()].concat(), out),
        None => write_header(name, addition.as_bytes(), out),
    }
}

/// Checks a post's characters and lines, and which headers it has. It does not look at what the headers say.
fn check_form(post: &[u8], head: &Head<'_>) -> Result<(), BadPost> {
    if post.contains(&0) || memchr::memchr_iter(b'\r', post).any(|at| post.get(at + 1) != Some(&b'\n')) {
        return Err(BadPost::Unprintable);
    }
    let mut seen = HashSet::new();
    for field in head.fields() {
        let name = String::from_utf8_lossy(field.name());
        if name.is_empty() {
            return Err(BadPost::StrayLine);
        }
        // Each line still has its CR here, which does not count towards the limit.
        if field.lines().split(|&byte| byte == b'\n').any(|line| line.len() > MAX_LINE_BYTES + 1) {
            return Err(BadPost::LongLine);
        }
        let is_single = SINGLE_HEADERS.split(' ').any(|single| field.is(single));
        let is_first = seen.insert(name.to_ascii_lowercase());
        if field.value().is_empty() || (is_single && !is_first) {
            return Err(BadPost::EmptyOrRepeated(name.chars().take(40).collect()));
        }
        if let Some(name) = FORBIDDEN_HEADERS.iter().find(|name| field.is(name)) {
            return Err(BadPost::Forbidden(name));
        }
    }
    for name in ["From", "Newsgroups", "Subject"] {
        if head.get(name).is_none() {
            return Err(BadPost::Missing(name));
        }
    }
    Ok(())
}

/// A function that returns whether a header's value is well formed.
type ValueCheck = fn(&[u8]) -> bool;

/// The headers whose values are checked if a post has them, each with its check.
const VALUE_CHECKS: [(&str, ValueCheck); 7] = [
    ("From", has_address),
    ("Newsgroups", is_list_of_groups),
    ("Followup-To", is_list_of_groups),
    ("Message-ID", is_modern_id),
    ("Supersedes", |value| MessageId::from_bytes(value).is_some()),
    ("Date", |value| strict_time(value).is_some()),
    ("Injection-Date", |value| strict_time(value).is_some()),
];

/// Returns whether a `From` header has text on both sides of an `@`.
fn has_address(value: &[u8]) -> bool {
    value.split(|&byte| byte == b'@').filter(|side| !side.trim_ascii().is_empty()).count() > 1
}

fn is_list_of_groups(value: &[u8]) -> bool {
    value.split(|&byte| byte == b',').all(|name| GroupName::from_bytes(name.trim_ascii()).is_some())
}

/// Returns whether a Message-ID has the form `<left@right>` that a new post must use.
fn is_modern_id(value: &[u8]) -> bool {
    let sides = || value.split(|&byte| byte == b'@');
    MessageId::from_bytes(value).is_some()
        && !value[1..].contains(&b'<')
        && sides().count() == 2
        && sides().all(|side| side.len() > 1)
}

/// Parses a date that follows RFC 2822. The only fault that it forgives is a wrong day of the week.
fn strict_time(value: &[u8]) -> Option<Time> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(value).ok().map(|moment| Time(moment.as_second()))
}

/// Turns an article that was posted to this node back into a post, by dropping the headers that a server refuses in
/// one. It is for an upstream server that takes articles only by `POST` (RFC 5537 section 3.4.2).
pub fn as_post(head: &Head<'_>) -> Vec<u8> {
    let mut post = Vec::new();
    for field in head.fields() {
        if !["Path", "Injection-Info", "Xref"].iter().any(|name| field.is(name)) {
            post.extend_from_slice(field.lines());
        }
    }
    post.extend_from_slice(b"\r\n");
    post.extend_from_slice(head.body());
    post
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const POST: &str = "From: Ansa <ansa@made-up.example>\nNewsgroups: a.b\nSubject: Hello\n\nHello.\n";

    fn inject(account: &str, post: &str) -> Result<Article, BadPost> {
        let node = "node.example".parse().unwrap();
        Injector { node: &node, account, secret: [7; 32], nonce: 1, now: Time(1_000_000_000) }.inject(post.into())
    }

    #[test]
    fn a_post_gets_what_it_lacks() {
        let article = inject("ansa", POST).unwrap();
        let head = article.head();
        assert_eq!(head.get("Path").unwrap(), b"node.example!.POSTED!not-for-mail");
        assert_eq!(article.id().as_str(), "<3b9aca00.0000000000000001@node.example>");
        assert_eq!([head.get("Date"), head.get("Injection-Date")], [Some(&b"Sun, 09 Sep 2001 01:46:40 +0000"[..]); 2]);
        let complete = inject("ansa", &format!("Date: 1 Jan 1990 00:00 GMT (old)\nMessage-ID: <a@b>\n{POST}")).unwrap();
        assert_eq!(complete.head().get("Injection-Date"), None);
    }

    #[test]
    fn only_the_same_account_gets_the_key() {
        let original = inject("ansa", &format!("Cancel-Lock: sha1:own\n{POST}")).unwrap();
        let locks = Lock::all_on(&original.head());
        let opens = |account| {
            let cancel = inject(account, &format!("Control: cancel {}\n{POST}", original.id())).unwrap();
            Withdrawal::asked_by(&cancel.head()).unwrap().opens.iter().any(|lock| locks.contains(lock))
        };
        assert_eq!((locks.len(), opens("ansa"), opens("ciro")), (2, true, false));
    }

    #[test]
    fn a_bad_post_is_told_why() {
        let folded = format!("References:{}\n", " <a@made-up.example>\n".repeat(99).trim_end());
        assert!(inject("ansa", &(folded.clone() + POST)).is_ok());
        for (headers, expected) in [
            (&(folded.replace('\n', "") + "\n")[..], BadPost::LongLine),
            ("subject: Again\n", BadPost::EmptyOrRepeated("Subject".into())),
            ("Xref: x a.b:1\n", BadPost::Forbidden("Xref")),
            ("Message-ID: <a@b@c>\n", BadPost::Malformed("Message-ID")),
            ("Date: Fri, 19-Nov-82 16:14:55 EST\n", BadPost::Malformed("Date")),
            ("Date: 11 Sep 2001 00:00 +0000\n", BadPost::InTheFuture),
            ("Followup-To: a b\n", BadPost::Malformed("Followup-To")),
            ("Path: x!.POSTED!y\n", BadPost::AlreadyPosted),
            ("Control: newgroup c.d\n", BadPost::Control),
            ("X-A: b\rX-B: c\n", BadPost::Unprintable),
            ("Dear all\n", BadPost::StrayLine),
        ] {
            assert_eq!(inject("ansa", &format!("{headers}{POST}")).unwrap_err(), expected);
        }
        assert_eq!(inject("ansa", &POST.replace("Subject", "Title")).unwrap_err(), BadPost::Missing("Subject"));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn what_is_injected_keeps_its_body_and_can_be_posted_again(
            headers in "((Path|Cancel-Key|Supersedes|X-A|Message-ID):[ \n]{0,2}(<a@b>|x|sha1:k)\n){0,3}",
            body in "([ -~]{0,5}\r\n){0,4}",
        ) {
            if let Ok(article) = inject("ansa", &format!("{headers}{}{body}", POST.replace("Hello.\n", ""))) {
                let again = inject("upstream", str::from_utf8(&as_post(&article.head())).unwrap()).unwrap();
                prop_assert_eq!((again.id(), again.head().body()), (article.id(), body.as_bytes()));
            }
        }
    }
}
