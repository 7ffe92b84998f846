//! The pages and forms with which an account follows, marks and hides. IMAP and POP3 share what they change.

pub(crate) mod actions;
pub(crate) mod following;
pub(crate) mod lists;
pub(crate) mod news;
pub(crate) mod visits;
