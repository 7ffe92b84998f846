//! How the names of checkpoints in the log start. Shedding waits for these followers, so it must know them.

pub(crate) const FEED_CHECKPOINT: &str = "feed ";
pub(crate) const SUBSCRIBER_CHECKPOINT: &str = "subscriber ";
