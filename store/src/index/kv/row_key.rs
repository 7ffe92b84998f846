//! How values are written as keys, so that their bytes sort as they do.

use arrayvec::ArrayVec;

/// A key's bytes. They stay on the stack, since a commit makes dozens of keys for each article.
pub type KeyBytes = ArrayVec<u8, 48>;

/// A value of fixed length whose bytes sort as the value does, so that it can be a row's key or a part of one.
pub trait RowKey: Copy {
    /// The length of the value in a key.
    const BYTES: usize;

    /// Appends the value to a key.
    fn write(self, bytes: &mut KeyBytes);

    /// Takes the value off the start of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

impl<const LENGTH: usize> RowKey for [u8; LENGTH] {
    const BYTES: usize = LENGTH;

    fn write(self, bytes: &mut KeyBytes) {
        bytes.try_extend_from_slice(&self).expect("no table has keys as long as that");
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (&own, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        Some(own)
    }
}

impl<A: RowKey, B: RowKey> RowKey for (A, B) {
    const BYTES: usize = A::BYTES + B::BYTES;

    fn write(self, bytes: &mut KeyBytes) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

/// Makes a type a [`RowKey`] by converting it to and from another that is one.
#[macro_export]
macro_rules! key_by_way_of {
    ($type:ty, $plain:ty, $to_plain:expr, $from_plain:expr) => {
        impl $crate::RowKey for $type {
            const BYTES: usize = <$plain as $crate::RowKey>::BYTES;

            fn write(self, bytes: &mut $crate::KeyBytes) {
                let to_plain: fn($type) -> $plain = $to_plain;
                $crate::RowKey::write(to_plain(self), bytes);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                <$plain as $crate::RowKey>::take(bytes).map($from_plain)
            }
        }
    };
}
pub(crate) use key_by_way_of;

key_by_way_of!(u8, [u8; 1], u8::to_be_bytes, u8::from_be_bytes);
key_by_way_of!(u32, [u8; 4], u32::to_be_bytes, u32::from_be_bytes);
key_by_way_of!(u64, [u8; 8], u64::to_be_bytes, u64::from_be_bytes);
