//! The marks by which an import recognises what an export has written.

/// The sender in an exported mbox.
/// It tells an import that `From ` lines are escaped, as they seldom are in other mboxes of news.
pub(crate) const MBOX_SENDER: &str = "mboxrd@compeer.invalid";
/// A bitmap file of an LFF library starts with this text.
pub(crate) const PRESENCE_FORMAT: &str = "compeer-pyr ";
