//! The salt for the hashes of one exchange.

use serde::{Deserialize, Serialize};

/// Random bytes that go into the hashes of summaries and bitmaps. Each exchange has a new salt, so that a chance
/// collision which hides an article does not happen again in the next exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Salt(pub [u8; 8]);
