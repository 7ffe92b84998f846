//! The settings of a pull.

use bytesize::ByteSize;
use compeer_protocol::{Day, Grade, Wildmat};
use serde::{Deserialize, Serialize};

use crate::base::settings::endpoint::Credentials;

/// Which articles a pull takes, and how fast. A `[subscriptions."URL"]` section of the config file has these fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullOptions {
    /// The groups to pull. A binary group is taken only if the pattern that matches it contains `bin`.
    pub groups: Wildmat,
    /// Articles dated before this day are not taken.
    pub since: Option<Day>,
    /// Articles dated after this day are not taken.
    pub until: Option<Day>,
    /// The most connections that the pull opens at once.
    pub connections: u8,
    /// The most bytes of articles to fetch in a second.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub rate: Option<ByteSize>,
    /// The most bytes of articles to fetch in one run.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub quota: Option<ByteSize>,
    /// How far curation trusts the server to be free of spam.
    pub grade: Grade,
    /// Whether articles keep the server's numbers.
    pub keep_numbers: bool,
    /// The seconds between two runs of a subscription.
    pub every_s: u32,
    /// The login and TLS settings for the server.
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
