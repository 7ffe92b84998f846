//! Lets background work give way while articles come faster than it could keep up with.

use std::time::Duration;

use compeer_store::Seq;
use tokio::time::{sleep, timeout};

use crate::intake::site::Site;

const PAUSE: Duration = Duration::from_millis(500);
/// This many records in one [`PAUSE`] are a burst.
const BURST_RECORDS: u64 = 4000;
/// Work gives way to a burst for no longer than this at a time.
const LONGEST_BURST: Duration = Duration::from_secs(60);

/// Waits for the end of a burst, if the records since `before` are one.
/// Even at a low priority, work beside such a feed would take a fifth off its rate.
pub(super) async fn give_way(site: &Site, before: Seq) {
    timeout(LONGEST_BURST, end_of_burst(site, before)).await.ok();
}

async fn end_of_burst(site: &Site, mut before: Seq) {
    loop {
        let now = site.store().last_seq();
        if now.0.saturating_sub(before.0) < BURST_RECORDS {
            return;
        }
        before = now;
        sleep(PAUSE).await;
    }
}
