//! What each account has read, follows and hides. The web reader, IMAP and POP3 all share it.

pub(crate) mod account;
pub(crate) mod fetches;
pub(crate) mod flags;
pub(crate) mod lists;
pub(crate) mod personal_view;
pub(crate) mod served;
