//! Recognises a copy in which an archive has masked mail addresses, as in `an...@example.org`.

use super::{content::canonical, parsed::Article};

const MASK: &[u8] = b"...@";
/// RFC 5321 allows no more before the `@` of an address.
const MAX_HIDDEN_BYTES: usize = 64;

impl Article {
    /// Returns whether the other copy is this one with some addresses masked, and otherwise the same.
    pub fn unmasks(&self, masked: &Self) -> bool {
        unmasks(&canonical(&self.head()), &canonical(&masked.head()))
    }
}

/// Returns whether some text has a masked address.
pub fn has_mask(text: &[u8]) -> bool {
    memchr::memmem::find(text, MASK).is_some()
}

fn unmasks(mut original: &[u8], mut masked: &[u8]) -> bool {
    let mut has_revealed = false;
    while let Some(position) = memchr::memmem::find(masked, MASK) {
        let Some(rest) = original.strip_prefix(&masked[..position]) else { return false };
        let length = rest.iter().take_while(|&&byte| is_in_mailbox_name(byte)).count();
        let (hidden, after) = rest.split_at(length);
        let Some(after) = after.strip_prefix(b"@") else { return false };
        if hidden != b"..." {
            if hidden.is_empty() || hidden.len() > MAX_HIDDEN_BYTES || hidden.ends_with(b".") {
                return false;
            }
            has_revealed = true;
        }
        original = after;
        masked = &masked[position + MASK.len()..];
    }
    has_revealed && original == masked
}

/// Spaces, colons and slashes are left out, so that no sentence or link can pass for the hidden part of an address.
fn is_in_mailbox_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+=%$#!'&*~".contains(&byte)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_hidden_part_of_an_address_may_differ() {
        let masked = "Ask an...@a.example or ci...@b.example.";
        for (other, expected) in [
            ("Ask ansa@a.example or ciro.q@b.example.", true),
            ("Ask ansa@a.example or ci...@b.example.", true),
            (masked, false),
            ("Ask ansa@a.example or ciro@b.example. Buy now!", false),
            ("Ask an buy now@a.example or ciro@b.example.", false),
            ("Ask anhttp://shop.example/@a.example or ciro@b.example.", false),
            ("Ask an@a.example or ciro@b.example.", false),
            ("Ask ansa...@a.example or ci...@b.example.", false),
            ("Ask eve@a.example or ciro@b.example.", false),
            ("Ask ansa@c.example or ciro@b.example.", false),
            (&format!("Ask an{}@a.example or ciro@b.example.", "s".repeat(65)), false),
        ] {
            assert_eq!(unmasks(other.as_bytes(), masked.as_bytes()), expected, "{other}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(3000))]

        #[test]
        fn no_two_texts_unmask_each_other(a in "(a|\\.|\\.\\.\\.@|@| ){0,6}", b in "(a|\\.|\\.\\.\\.@|@| ){0,6}") {
            let masks = |text: &str| text.matches("...@").count();
            prop_assert!(!unmasks(a.as_bytes(), b.as_bytes()) || masks(&a) < masks(&b));
        }
    }
}
