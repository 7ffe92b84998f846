//! The one way in: who may connect, and how an article gets from any route into the store.

pub(crate) mod cancels;
pub(crate) mod choosing;
pub(crate) mod claims;
pub(crate) mod editor;
pub(crate) mod gate;
pub(crate) mod jobs;
pub(crate) mod lifting;
pub(crate) mod long_work;
pub(crate) mod moderation;
pub(crate) mod nocem;
pub(crate) mod pass;
pub(crate) mod pipeline;
pub(crate) mod posting;
pub(crate) mod rivals;
pub(crate) mod site;
pub(crate) mod traffic;
pub(crate) mod undoing;
