//! Cancel-Lock (RFC 8315): proof that whoever withdraws an article also wrote it.

use std::fmt;

use data_encoding::BASE64;
use sha2::Digest;

use super::head::Head;
use crate::message_id::MessageId;

/// The most locks or keys that are read from one header. That is plenty, since the author and each agent on the way add
/// only one or two.
const MAX_ELEMENTS: usize = 16;

/// One `scheme:hash` element of a `Cancel-Lock` header.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lock(String);

impl Lock {
    /// Returns the locks in an article's `Cancel-Lock` header.
    pub fn all_on(head: &Head<'_>) -> Vec<Self> {
        elements(head, "Cancel-Lock").map(|(scheme, hash)| Self(format!("{scheme}:{hash}"))).collect()
    }

    /// Returns the lock that a key opens, or `None` if the hash scheme is unknown.
    pub(super) fn opened_by(scheme: &str, key: &str) -> Option<Self> {
        let hash = match scheme {
            "sha1" => sha1::Sha1::digest(key).to_vec(),
            "sha224" => sha2::Sha224::digest(key).to_vec(),
            "sha256" => sha2::Sha256::digest(key).to_vec(),
            "sha384" => sha2::Sha384::digest(key).to_vec(),
            "sha512" => sha2::Sha512::digest(key).to_vec(),
            _ => return None,
        };
        Some(Self(format!("{scheme}:{}", BASE64.encode(&hash))))
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A request to withdraw an article, made by a cancel or by an article with a `Supersedes` header.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withdrawal {
    /// The article to be withdrawn.
    pub target: MessageId,
    /// Whether the article that makes the request replaces the target.
    pub supersedes: bool,
    /// The locks that the keys in the request's `Cancel-Key` header open.
    pub opens: Vec<Lock>,
}

impl Withdrawal {
    /// Returns the request that an article makes, if it makes one.
    pub fn asked_by(head: &Head<'_>) -> Option<Self> {
        let (value, supersedes) = match head.get("Control") {
            Some(control) if is_cancel(control) => (control, false),
            Some(_) => return None,
            None => (head.get("Supersedes")?, true),
        };
        let opens = elements(head, "Cancel-Key").filter_map(|(scheme, key)| Lock::opened_by(&scheme, key)).collect();
        Some(Self { target: MessageId::all_in(value).next()?.parse().ok()?, supersedes, opens })
    }
}

/// Returns whether the value of a `Control` header asks for a cancel.
pub(super) fn is_cancel(control: &[u8]) -> bool {
    control.split(u8::is_ascii_whitespace).next().is_some_and(|verb| verb.eq_ignore_ascii_case(b"cancel"))
}

/// Iterates over the `scheme:value` elements of a `Cancel-Lock` or `Cancel-Key` header, with each scheme in lower case.
/// Words without a colon, such as those of comments, are skipped.
fn elements<'a>(head: &Head<'a>, name: &str) -> impl Iterator<Item = (String, &'a str)> {
    let words = head.get(name).unwrap_or_default().split(|byte| byte.is_ascii_whitespace() || b"()".contains(byte));
    let pairs = words.filter_map(|word| str::from_utf8(word).ok()?.split_once(':'));
    pairs.map(|(scheme, value)| (scheme.to_ascii_lowercase(), value)).take(MAX_ELEMENTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_opens_only_its_own_lock() {
        // The hashes are from `printf c2VzYW1l | openssl dgst -binary -sha256 | base64`, and -sha1.
        let locked = Head::parse(b"Cancel-Lock: SHA256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\r\n (old) sha1:qjpSkcjEr8ciSv7C/e3x+Zp1sw0=\r\n");
        for (asking, is_opened) in [
            ("Control: cancel <a@b>\nCancel-Key: md5:x sha256:c2VzYW1l\n", true),
            ("Supersedes: <a@b>\nCancel-Key: ShA1:c2VzYW1l\n", true),
            ("Control: cancel <a@b>\nCancel-Key: sha512:c2VzYW1l sha256:C2VzYW1l\n", false),
            ("Control: cancel <a@b>\nCancel-Key: sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=\n", false),
            ("Control: cancel <a@b>\n", false),
        ] {
            let request = Withdrawal::asked_by(&Head::parse(asking.as_bytes())).unwrap();
            assert_eq!(Lock::all_on(&locked).iter().any(|lock| request.opens.contains(lock)), is_opened, "{asking}");
        }
        assert_eq!(Withdrawal::asked_by(&Head::parse(b"Control: sendme <a@b>\nSupersedes: <a@b>\n")), None);
    }
}
