//! Replaces damaged articles with sound copies, from a backup or from the members.

use std::{path::Path, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    intake::{pipeline::IntakeError, site::Site},
    mesh::handle::Mesh,
};

const COPIES_AT_ONCE: usize = 256;
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// The members are asked again after this time for what they could not give.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(3600);

/// Has the mesh's links compare again if any article is damaged, since a damaged article counts as missing.
pub(super) fn ask_for_damaged(site: &Site) {
    if site.store().totals().damaged > 0 {
        site.editor.wanted_again.raise();
    }
}

/// Goes on after a batch that cannot be committed, and gives the first such error at the end.
pub(super) fn from_folder(site: &Site, folder: &Path) -> Result<(), IntakeError> {
    let mut copies = Vec::new();
    let mut first_error = None;
    let mut commit = |batch| {
        if let Err(error) = site.admit(batch) {
            first_error.get_or_insert(error);
        }
    };
    site.store().find_copies(folder, |copy| {
        copies.push(copy);
        if copies.len() == COPIES_AT_ONCE {
            commit(std::mem::take(&mut copies));
        }
    })?;
    commit(copies);
    match first_error {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Asks the members as soon as there is new damage, and then every hour while any is left. It runs for ever.
pub(super) async fn keep_asking_members(site: &Site, mesh: &Arc<Mesh>) {
    let mut damaged_before = 0;
    let mut last_asked = Instant::now();
    loop {
        sleep(LOOK_EVERY).await;
        let damaged = site.store().totals().damaged;
        if damaged > damaged_before || (damaged > 0 && last_asked.elapsed() > ASK_AGAIN_AFTER) {
            if let Err(error) = mesh.repair().await {
                tracing::warn!("cannot repair: {error}");
            }
            last_asked = Instant::now();
        }
        damaged_before = site.store().totals().damaged;
    }
}
