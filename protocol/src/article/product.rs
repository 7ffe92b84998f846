//! Data products: files that travel as articles. Each is ordinary MIME, with a digest as in RFC 9530.

use data_encoding::{BASE64, BASE64_MIME};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::mime::decoded::Decoded;

const MAX_NAME_BYTES: usize = 200;

/// A file that travels as an article.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Product<'a> {
    /// The file's name as its sender gave it. Use [`safe_name`](Self::safe_name) for a name to save the file under.
    pub name: &'a str,
    /// The file's contents.
    pub bytes: &'a [u8],
}

/// The error for an article whose file is absent, or does not match the article's `Content-Digest` header.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its file does not match its checksum")]
pub struct BadChecksum;

impl<'a> Product<'a> {
    /// The size of the largest file that can be posted.
    pub const MAX_BYTES: usize = 32 << 20;

    /// Returns the first file attached to an article, if there is one. An attached signature does not count as a file.
    pub fn of(article: &'a Decoded<'_>) -> Result<Option<Self>, BadChecksum> {
        let part = article.attachments().find(|part| !part.kind.ends_with("-signature"));
        let file = part.map(|part| Self { name: part.name.unwrap_or_default(), bytes: part.bytes });
        match article.head().get("Content-Digest").filter(|digest| digest.starts_with(b"sha-256=")) {
            Some(digest) if file.is_none_or(|file| !digest.starts_with(file.digest().as_bytes())) => Err(BadChecksum),
            _ => Ok(file),
        }
    }

    /// Returns the value of the `Content-Digest` header for this file.
    fn digest(&self) -> String {
        format!("sha-256=:{}:", BASE64.encode(&Sha256::digest(self.bytes)))
    }

    /// Returns the MIME headers for an article that carries this file, without line ends.
    pub fn headers(&self) -> Vec<String> {
        let name = self.safe_name();
        let parameter = if name.is_ascii() {
            format!("filename=\"{name}\"")
        } else {
            format!("filename*=UTF-8''{}", utf8_percent_encode(&name, NON_ALPHANUMERIC))
        };
        vec![
            "MIME-Version: 1.0".into(),
            "Content-Type: application/octet-stream".into(),
            "Content-Transfer-Encoding: base64".into(),
            format!("Content-Disposition: attachment; {parameter}"),
            format!("Content-Digest: {}", self.digest()),
        ]
    }

    /// Returns the body for an article that carries this file. An empty file gets one empty line, because servers
    /// refuse an article without a body.
    pub fn body(&self) -> String {
        if self.bytes.is_empty() { "\r\n".into() } else { BASE64_MIME.encode(self.bytes) }
    }

    /// Returns a name under which the file can safely be saved. It has no directory part, does not start with a dot or
    /// a dash, and has no character that is special to a shell except the space.
    pub fn safe_name(&self) -> String {
        let last = self.name.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches(['.', '-', ' ']);
        let name = last.replace(|c: char| !c.is_alphanumeric() && !" ._-+,=@%".contains(c), "_");
        if name.is_empty() {
            "unnamed".into()
        } else {
            name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim_end().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn a_text_file_keeps_its_bytes_and_a_signature_is_no_file() {
        let signed = "Content-Type: multipart/signed; boundary=b\r\n\r\n--b\r\n\r\nText.\r\n\
                      --b\r\nContent-Type: application/pgp-signature\r\n\r\nx\r\n";
        assert_eq!(Product::of(&Decoded::of(format!("{signed}--b--\r\n").as_bytes())), Ok(None));
        for (encoding, text) in [("base64", "Y2Fm6Q=="), ("quoted-printable", "caf=E9")] {
            let article = format!(
                "{signed}--b\r\nContent-Type: text/csv; charset=iso-8859-1\r\nContent-Disposition: attachment\r\n\
                 Content-Transfer-Encoding: {encoding}\r\n\r\n{text}\r\n--b--\r\n"
            );
            assert_eq!(Product::of(&Decoded::of(article.as_bytes())).unwrap().unwrap().bytes, b"caf\xe9");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn any_file_comes_back_whole_under_a_safe_name(name in "[a.\\-/\\\\é \"$\n;%]{0,9}", bytes in vec(any::<u8>(), 0..200)) {
            let sent = Product { name: &name, bytes: &bytes };
            let article = format!("{}\r\n\r\n{}", sent.headers().join("\r\n"), sent.body());
            let decoded = Decoded::of(article.as_bytes());
            let received = Product::of(&decoded).unwrap().unwrap();
            prop_assert_eq!((received.safe_name(), received.bytes), (sent.safe_name(), sent.bytes));
            prop_assert!(!sent.safe_name().starts_with(['.', '-']) && !sent.safe_name().contains(['/', '$', '\n', '"']));
            let altered = article.replacen("\r\n\r\n", "\r\n\r\nAAAA", 1);
            prop_assert!(Product::of(&Decoded::of(altered.as_bytes())).is_err());
        }
    }
}
