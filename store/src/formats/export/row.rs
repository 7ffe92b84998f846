//! One article as a row of a table. `docs/exporting.md` explains the columns.

use compeer_protocol::{Edition, GroupName, MessageId, Time};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) message_id: MessageId,
    #[serde(serialize_with = "as_rfc3339")]
    pub(super) date: Option<Time>,
    pub(super) groups: Vec<GroupName>,
    pub(super) subject: String,
    pub(super) from: String,
    pub(super) author: String,
    pub(super) parent: Option<MessageId>,
    pub(super) thread: MessageId,
    pub(super) edition: Edition,
    pub(super) source: String,
    pub(super) text: String,
}

fn as_rfc3339<S: Serializer>(date: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    date.map(Time::to_rfc3339).serialize(serializer)
}
