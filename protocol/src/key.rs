//! The hashes that name articles and their contents.

/// Defines a fixed-size value that is hexadecimal in text and raw in binary formats.
macro_rules! hex_value {
    ($(#[$doc:meta])* $name:ident, $length:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name([u8; $length]);

        /// The order is that of the bytes. Comparing eight bytes at a time avoids a call to `memcmp`, which matters
        /// because these values are the keys of busy maps.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                let number = |&word: &[u8; 8]| u64::from_be_bytes(word);
                self.0.as_chunks().0.iter().map(number).cmp(other.0.as_chunks().0.iter().map(number))
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl $name {
            /// Returns the raw bytes.
            pub fn as_bytes(&self) -> &[u8; $length] {
                &self.0
            }
        }

        impl From<[u8; $length]> for $name {
            fn from(bytes: [u8; $length]) -> Self {
                Self(bytes)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                data_encoding::HEXLOWER.encode_write(&self.0, f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let bytes = data_encoding::HEXLOWER_PERMISSIVE.decode(text.as_bytes()).ok();
                let value = bytes.and_then(|bytes| bytes.try_into().ok()).map(Self);
                value.ok_or_else(|| $crate::value::InvalidValue::new(text, concat!($length, " bytes in hexadecimal")))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
                } else {
                    <[u8; $length]>::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}
pub(crate) use hex_value;

hex_value!(
    /// The key of an article: the BLAKE3 hash of its Message-ID. When keys are added up, each is read as a big-endian
    /// number.
    Key, 32
);
hex_value!(
    /// The low half of a [`Key`]. The index and the mesh name articles by it.
    ///
    /// The low half of a sum is the sum of the low halves, so short keys can be checked against the sum that a cell of
    /// the pyramid stores.
    ShortKey, 16
);

impl ShortKey {
    /// Returns the key of one copy of the article. It starts as the article's key does, so it lies in the same slice.
    pub fn of_copy(self, content: ContentPrefix) -> Self {
        let content = u64::from_be_bytes(content.0.as_chunks().0[0]);
        Self::from_number(self.number() ^ u128::from(content))
    }
}

hex_value!(
    /// The BLAKE3 hash of those parts of an article that do not change when servers relay it.
    ContentHash, 32
);

hex_value!(
    /// The first half of a [`ContentHash`]. The tables of packs and the index keep only this half.
    ContentPrefix, 16
);

hex_value!(
    /// A hash that identifies an author without revealing their address.
    AuthorId, 8
);

impl ContentHash {
    /// Returns the first half of the hash.
    pub fn prefix(&self) -> ContentPrefix {
        ContentPrefix(self.0.as_chunks().0[0])
    }
}

impl Key {
    /// Returns the low 128 bits of the key.
    pub fn short(&self) -> ShortKey {
        ShortKey::from_number(self.halves().1)
    }

    /// Returns the high half of the key, then the low half.
    pub(crate) fn halves(&self) -> (u128, u128) {
        let (halves, _) = self.0.as_chunks::<16>();
        (u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
    }
}

impl ShortKey {
    pub(crate) fn from_number(number: u128) -> Self {
        Self(number.to_be_bytes())
    }

    pub(crate) fn number(self) -> u128 {
        u128::from_be_bytes(self.0)
    }
}
