//! The prefixes of the checkpoints' names. Shedding finds feeds and subscribers by them, and waits for those.

pub(crate) const FEED_CHECKPOINT: &str = "feed ";
pub(crate) const SUBSCRIBER_CHECKPOINT: &str = "subscriber ";
