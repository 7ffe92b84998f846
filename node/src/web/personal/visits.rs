//! Remembers when an account last looked at its front page. If that is lost, all that is unread counts as new.

use compeer_peering::now;
use compeer_protocol::Time;
use compeer_store::{Mark, Result};
use serde::{Deserialize, Serialize};

use crate::service::node::Node;

/// A look at the front page after a longer pause than this, or after a login, begins a new visit.
const PAUSE_BETWEEN_VISITS_S: i64 = 30 * 60;

/// One look at the front page.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::web) struct Look {
    pub(in crate::web) time: Time,
    /// Where the log ended then.
    pub(in crate::web) mark: Mark,
}

#[derive(Default, Serialize, Deserialize)]
struct Visits {
    /// The last look of the visit before this one.
    previous: Option<Look>,
    /// The last look of this visit.
    current: Option<Look>,
}

fn note_name(account: &str) -> String {
    format!("visits of {account}")
}

/// Gives the last look of the previous visit. With `is_looking`, it also notes that the account looks now.
pub(in crate::web) fn previous(node: &Node, account: &str, is_looking: bool) -> Result<Option<Look>> {
    let Visits { previous, current } = node.store().note(&note_name(account))?.unwrap_or_default();
    let ended = current.filter(|look| (now().0 - look.time.0).abs() > PAUSE_BETWEEN_VISITS_S);
    let previous = ended.or(previous);
    if is_looking {
        let current = Some(Look { time: now(), mark: node.store().last_mark() });
        node.store().set_note(&note_name(account), &Visits { previous, current })?;
    }
    Ok(previous)
}

pub(in crate::web) fn end(node: &Node, account: &str) -> Result<()> {
    match node.store().note(&note_name(account))? {
        Some(Visits { current: Some(look), .. }) => {
            node.store().set_note(&note_name(account), &Visits { previous: Some(look), current: None })
        }
        _ => Ok(()),
    }
}
