//! The settings of a pull.

use bytesize::ByteSize;
use compeer_protocol::{Day, Grade, Wildmat};
use serde::{Deserialize, Serialize};

use crate::base::settings::endpoint::Credentials;

/// What to pull, and how hard. A `[subscriptions."URL"]` section has these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullOptions {
    /// Binary groups are taken only by a pattern that names them as such.
    pub groups: Wildmat,
    /// The first day.
    pub since: Option<Day>,
    /// The last day.
    pub until: Option<Day>,
    /// At most.
    pub connections: u8,
    /// Article bytes in a second.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub rate: Option<ByteSize>,
    /// Article bytes in one run.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub quota: Option<ByteSize>,
    /// How free of spam the server is.
    pub grade: Grade,
    /// Whether articles keep the server's numbers.
    pub keep_numbers: bool,
    /// Between the runs of a subscription.
    pub every_s: u32,
    /// To get in.
    pub credentials: Credentials,
}

impl Default for PullOptions {
    fn default() -> Self {
        Self {
            groups: Wildmat::default(),
            since: None,
            until: None,
            connections: 3,
            rate: None,
            quota: None,
            grade: Grade::default(),
            keep_numbers: false,
            every_s: 600,
            credentials: Credentials::default(),
        }
    }
}
