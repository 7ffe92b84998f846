//! Articles: reading them leniently, telling copies apart, and presenting them to newsreaders.

pub(crate) mod author;
pub(crate) mod cancel;
pub(crate) mod charset;
pub(crate) mod chunk;
pub(crate) mod content;
pub mod control;
pub(crate) mod head;
pub(crate) mod inject;
mod line_ends;
pub(crate) mod masking;
pub(crate) mod mime;
pub(crate) mod newsgroups;
pub(crate) mod overview;
pub(crate) mod parsed;
pub(crate) mod product;
mod references;
pub(crate) mod served;
mod seven_bit;
pub(crate) mod size;
pub mod text;
pub(crate) mod uuencoded;

pub use author::Author;
pub use cancel::{Lock, Withdrawal};
pub use charset::{Charsets, undeclared_text};
pub use chunk::{BadChunk, ContentChunk, Seat, Unpacked};
pub use head::{Field, Head};
pub use inject::{BadPost, Injector, as_post};
pub use masking::has_mask;
pub use mime::{Attachment, Decoded, encoded_words, in_ascii, parse_mime};
pub use newsgroups::{MAX_GROUPS, NotAnArticle, valid_groups};
pub use overview::Overview;
pub use parsed::Article;
pub use product::{BadChecksum, Product};
pub use served::{Stamp, write_served_head};
pub use size::SizeLimits;
pub use uuencoded::{PastedFile, split_off_files};

#[cfg(test)]
mod tests;
