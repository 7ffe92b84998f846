//! Answers a member that watches this node over a link, by naming each new article to it.

use std::time::Duration;

use compeer_protocol::{
    Scope, ShortKey,
    mesh::{Batch, Request, Response, Size},
};
use compeer_store::{Found, Mark, Store, View, follow::Follower};
use tokio::time::sleep;

use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{OUT_OF_TURN, Result},
        membership::members::Members,
        transport::wire::Wire,
    },
};

/// If more articles than this come at once, comparing holdings costs less than naming them.
pub(crate) const MAX_ANNOUNCED: usize = 256;
/// The pause between announcements during a backfill, in which there is no hurry.
const BACKFILL_PAUSE: Duration = Duration::from_secs(1);

/// Welcomes the member, and names each article that comes into `scope` until the member closes the stream.
pub(super) async fn send_news(site: &Site, members: &Members, wire: &mut Wire, scope: Scope) -> Result<()> {
    let store = site.store();
    let mut news = site.news();
    let mut follower = Follower::after(store.last_mark());
    let mut variants = store.totals().variants;
    let view = store.view(scope);
    wire.send_welcome(members.own_chain(), Size::default()).await?;
    wire.remove_time_limit();
    loop {
        tokio::select! {
            biased;
            request = wire.receive_or_end::<Request>() => return match request? {
                None => Ok(()),
                Some(_) => Err(OUT_OF_TURN),
            },
            _ = news.changed() => {}
        }
        let earlier_variants = std::mem::replace(&mut variants, store.totals().variants);
        match block_in_place(|| read_arrivals(&mut follower, store, &view))? {
            Some(arrivals) if variants <= earlier_variants => announce(wire, &view, &arrivals).await?,
            _ => {
                // News without keys tells the member to compare holdings, and then copies.
                wire.send(&Response::News(Vec::new())).await?;
                sleep(BACKFILL_PAUSE).await;
            }
        }
    }
}

/// Moves the follower to the end of the log. Gives the articles that came into view, or `None` if there were too many.
fn read_arrivals(follower: &mut Follower, store: &Store, view: &View) -> Result<Option<Vec<(Mark, Found)>>> {
    let end = store.last_mark();
    let arrivals = follower.next_arrivals(view, MAX_ANNOUNCED)?.unwrap_or_default();
    let reached = follower.position();
    let has_more = reached < end && Follower::after(reached).next_changes(store, 1)?.is_some();
    *follower = Follower::after(reached.max(end));
    Ok(if has_more { None } else { Some(arrivals) })
}

/// The start of the content hash of an article's served copy. By this, a member that has the article sees if its text differs.
pub(crate) type TextTag = Option<[u8; 4]>;

pub(crate) fn text_tag(view: &View, key: ShortKey) -> Result<TextTag> {
    Ok(view.contents(key)?.first().map(|content| content.as_bytes().as_chunks().0[0]))
}

/// Large articles are named apart, so that the member can fetch them without holding up the small ones.
async fn announce(wire: &mut Wire, view: &View, arrivals: &[(Mark, Found)]) -> Result<()> {
    let mut small = Vec::new();
    let mut large = Vec::new();
    for (_, article) in arrivals {
        if article.bytes > Batch::FULL_BYTES {
            large.push(article.key);
        } else {
            small.push(article.key);
        }
    }
    if !small.is_empty() {
        let tags = block_in_place(|| small.iter().map(|&key| text_tag(view, key)).collect::<Result<Vec<_>>>())?;
        wire.send(&(Response::News(small), tags)).await?;
    }
    if !large.is_empty() {
        wire.send(&Response::LargeNews(large)).await?;
    }
    Ok(())
}
