//! Turns a post into an article (RFC 5537 section 3.5). Unlike archives, posts are checked strictly.

use std::collections::HashSet;

use data_encoding::BASE64;
use jiff::fmt::rfc2822::DateTimeParser;

use super::{Article, Head, Lock, NotAnArticle, Withdrawal, with_crlf};
use crate::{GroupName, MessageId, PathName, Time};

const MAX_LINE_BYTES: usize = 998;
/// RFC 5536 allows each of these once.
const SINGLE_HEADERS: &str = "approved archive cancel-key cancel-lock control date distribution expires followup-to from \
    injection-date message-id newsgroups organization path references reply-to sender subject summary supersedes user-agent";
/// They show that an article was injected before, or are obsolete.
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

/// Who injects, and when.
#[derive(Debug, Clone, Copy)]
pub struct Injector<'a> {
    /// This node.
    pub node: &'a PathName,
    /// The poster's account.
    pub account: &'a str,
    /// Never changes, and is known only to this node: cancel keys come from it.
    pub secret: [u8; 32],
    /// Makes a Message-ID unique.
    pub nonce: u64,
    /// The time.
    pub now: Time,
}

/// Why a post is refused.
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
    /// Checks a post, and adds what an injecting agent must. The caller decides whether its groups take posts.
    pub fn inject(&self, post: Vec<u8>) -> Result<Article, BadPost> {
        let post = with_crlf(post);
        let head = Head::parse(&post);
        check_form(&post, &head)?;
        self.check_values(&head)?;

        let (node, date) = (self.node, self.now.to_header());
        let id = head
            .message_id()
            .map_or_else(|| format!("<{:x}.{:016x}@{node}>", self.now.0, self.nonce), |id| id.to_string());
        let lock = Lock::opened_by("sha256", &self.cancel_key(&id)).map(|lock| lock.to_string());
        let key =
            Withdrawal::asked_by(&head).map(|request| format!("sha256:{}", self.cancel_key(request.target.as_str())));
        let mut out = Vec::with_capacity(post.len() + 512);
        let mut put = |parts: &[&[u8]]| out.extend(parts.iter().copied().flatten().chain(b"\r\n"));

        put(&[format!("Path: {node}!.POSTED!").as_bytes(), head.get("Path").unwrap_or(b"not-for-mail")]);
        let is_rewritten = |field: &&super::Field<'_>| {
            field.is("Path") || field.is("Cancel-Lock") || field.is("Cancel-Key") && key.is_some()
        };
        head.fields()
            .iter()
            .filter(|field| !is_rewritten(field))
            .for_each(|field| put(&[&field.lines()[..field.lines().len() - 2]]));
        // A post with both may have been injected elsewhere too, and the copies must not differ in this.
        let is_complete = head.get("Message-ID").and(head.get("Date")).is_some();
        let defaults = [("Message-ID", &id), ("Date", &date), ("Injection-Date", &date)];
        for (name, value) in defaults.into_iter().filter(|(name, _)| !is_complete && head.get(name).is_none()) {
            put(&[format!("{name}: {value}").as_bytes()]);
        }
        // Opaque, since a login name is half of a login.
        let account = blake3::keyed_hash(&self.secret, format!("account {}", self.account).as_bytes()).to_hex();
        put(&[format!("Injection-Info: {node}; posting-account=\"{}\"", &account[..16]).as_bytes()]);
        for (name, ours) in [("Cancel-Lock", lock), ("Cancel-Key", key.clone())] {
            let theirs = head.get(name).map(|theirs| [theirs, b"\r\n "].concat()).unwrap_or_default();
            ours.inspect(|ours| put(&[name.as_bytes(), b": ", &theirs, ours.as_bytes()]));
        }
        put(&[]);
        out.extend_from_slice(head.body());
        Ok(Article::parse(out)?)
    }

    fn cancel_key(&self, id: &str) -> String {
        BASE64.encode(blake3::keyed_hash(&self.secret, format!("cancel {}{id}", self.account).as_bytes()).as_bytes())
    }

    fn check_values(&self, head: &Head<'_>) -> Result<(), BadPost> {
        let names = |value: &[u8]| {
            value.split(|&byte| byte == b',').all(|name| GroupName::from_bytes(name.trim_ascii()).is_some())
        };
        type IsSound<'a> = &'a dyn Fn(&[u8]) -> bool;
        let checks: [(&'static str, IsSound<'_>); 7] = [
            ("From", &|value| {
                value.split(|&byte| byte == b'@').filter(|side| !side.trim_ascii().is_empty()).count() > 1
            }),
            ("Newsgroups", &names),
            ("Followup-To", &names),
            ("Message-ID", &is_modern_id),
            ("Supersedes", &|value| MessageId::from_bytes(value).is_some()),
            ("Date", &|value| strict_time(value).is_some()),
            ("Injection-Date", &|value| strict_time(value).is_some()),
        ];
        if let Some((name, _)) =
            checks.iter().find(|(name, is_sound)| head.get(name).is_some_and(|value| !is_sound(value)))
        {
            return Err(BadPost::Malformed(name));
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

fn check_form(post: &[u8], head: &Head<'_>) -> Result<(), BadPost> {
    if post.contains(&0) || memchr::memchr_iter(b'\r', post).any(|at| post.get(at + 1) != Some(&b'\n')) {
        return Err(BadPost::Unprintable);
    }
    let mut seen = HashSet::new();
    for field in head.fields() {
        let name = String::from_utf8_lossy(field.name());
        let is_single = || SINGLE_HEADERS.split(' ').any(|single| field.is(single));
        if name.is_empty() {
            return Err(BadPost::StrayLine);
        } else if field.lines().split(|&byte| byte == b'\n').any(|line| line.len() > MAX_LINE_BYTES + 1) {
            return Err(BadPost::LongLine);
        } else if field.value().is_empty() || is_single() && !seen.insert(name.to_ascii_lowercase()) {
            return Err(BadPost::EmptyOrRepeated(name.chars().take(40).collect()));
        } else if let Some(name) = FORBIDDEN_HEADERS.iter().find(|name| field.is(name)) {
            return Err(BadPost::Forbidden(name));
        }
    }
    ["From", "Newsgroups", "Subject"]
        .into_iter()
        .find(|name| head.get(name).is_none())
        .map_or(Ok(()), |name| Err(BadPost::Missing(name)))
}

fn is_modern_id(value: &[u8]) -> bool {
    let sides = || value.split(|&byte| byte == b'@');
    MessageId::from_bytes(value).is_some()
        && !value[1..].contains(&b'<')
        && sides().count() == 2
        && sides().all(|side| side.len() > 1)
}

fn strict_time(value: &[u8]) -> Option<Time> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(value).ok().map(|moment| Time(moment.as_second()))
}

/// An article of this node's as a post again, for a server that takes it only from a reader (RFC 5537 section 3.4.2).
pub fn as_post(head: &Head<'_>) -> Vec<u8> {
    let kept =
        head.fields().iter().filter(|field| !["Path", "Injection-Info", "Xref"].iter().any(|name| field.is(name)));
    kept.map(|field| field.lines()).chain([b"\r\n", head.body()]).flatten().copied().collect()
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
