//! The calls with which a reader's view makes sure that it shows what other members keep. They block.

use compeer_protocol::{GroupName, MessageId, ShortKey};

use super::scoped::{Group, View};
use crate::base::error::{Error, Result};

/// A group that has been brought up to date with what the members keep.
#[derive(Debug)]
pub struct OpenedGroup {
    /// The group as it is now.
    pub group: Group,
    /// A line for each part of the group that could not be reached.
    pub unreached: Vec<String>,
}

impl View {
    /// Does what [`group`](Self::group) does, after fetching the outlines of what other members keep of the group.
    /// It fails if there is nothing to show and some part is out of reach, since the group may then not be empty.
    pub fn open_group(&self, name: &str) -> Result<Option<OpenedGroup>> {
        let valid_name = name.parse::<GroupName>().ok().filter(|name| self.scope().has_group(name));
        let unreached = match (self.elsewhere(), valid_name) {
            (Some(elsewhere), Some(name)) => elsewhere.open_group(&name, self.scope())?,
            _ => Vec::new(),
        };
        let group = self.group(name);
        if !unreached.is_empty() && group.as_ref().is_none_or(|group| group.count == 0) {
            return Err(Error::out_of_reach(&unreached));
        }
        Ok(group.map(|group| OpenedGroup { group, unreached }))
    }

    /// Asks the members for an article that the view lacks. If one has it, the view can find it afterwards.
    pub fn bring(&self, key: ShortKey) -> Result<()> {
        match self.elsewhere() {
            Some(elsewhere) if self.find(key)?.is_none() => elsewhere.bring(key, self.scope()),
            _ => Ok(()),
        }
    }

    /// Asks the members for the rest of an article's thread. Gives a line for each part that could not be reached.
    pub fn bring_thread(&self, key: ShortKey) -> Result<Vec<String>> {
        let Some(elsewhere) = self.elsewhere() else { return Ok(Vec::new()) };
        let root = self.row(key, |row| row.overview().references().next()?.parse::<MessageId>().ok())?;
        let keys: Vec<_> = root.flatten().map(|root| root.key().short()).into_iter().chain([key]).collect();
        elsewhere.bring_thread(&keys, self.scope())
    }
}
