//! Writing, posting and cancelling articles. A post takes the same path as one by NNTP's `POST`.

pub(crate) mod draft;
pub(crate) mod form;
pub(crate) mod own_posts;
pub(crate) mod sending;
pub(crate) mod wrapping;
