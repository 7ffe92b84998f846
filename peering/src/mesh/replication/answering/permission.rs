//! Cuts an answer short when the other node loses the right to it.

use compeer_protocol::Scope;

use crate::{
    intake::site::Site,
    mesh::{error::Result, membership::members::Members},
};

/// Does `work`, but ends it as soon as `allowed_now` fails or gives another scope than `allowed_at_start`.
pub(super) async fn while_allowed(
    site: &Site,
    members: &Members,
    allowed_at_start: &Scope,
    allowed_now: impl Fn() -> Result<Scope>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut member_changes = members.changes();
    let mut settings_changes = site.settings_changes();
    let permission_changed = async {
        while allowed_now()? == *allowed_at_start {
            tokio::select! {
                biased;
                _ = member_changes.changed() => {}
                _ = settings_changes.changed() => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        ended = permission_changed => ended,
        ended = work => ended,
    }
}
