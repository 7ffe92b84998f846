//! Fetches the outlines of a thread from the members that keep its groups.

use std::collections::BTreeSet;

use compeer_protocol::{
    Edition, GroupName, Scope, ShortKey,
    keeping::{Band, Outline, Question},
};
use futures::{StreamExt, stream};

use super::{groups::only_group, outline_cache::OutlineCache, sources::Sources};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::Result,
        keeping::{answering::update_search_briefly, calling::Caller},
        replication::roll_call::CALLS_AT_ONCE,
    },
};

/// The last of the keys is that of an article that is held or outlined. Gives a line for each part out of reach.
pub(super) async fn bring_thread(
    caller: &Caller,
    cache: &OutlineCache,
    keys: &[ShortKey],
    scope: &Scope,
) -> Result<Vec<String>> {
    let store = caller.knowledge.site.store();
    let readable = caller.knowledge.readable();
    let Some(&key) = keys.last() else { return Ok(Vec::new()) };
    let mut groups: Vec<GroupName> = match store.outline(key)? {
        Some(outline) => outline.groups,
        None => {
            store.view(Scope::of(Edition::Raw)).find_with_groups(key)?.map(|(_, groups)| groups).unwrap_or_default()
        }
    };
    groups.retain(|group| readable.has_group(group));

    let mut sources = Sources::for_questions(caller)?;
    let atlas = sources.atlas.clone();
    let shards: Vec<_> = groups.iter().flat_map(|group| atlas.in_band(Band::of(group))).collect();
    let question = Question::Thread(keys.into());
    let mut asked = BTreeSet::new();
    loop {
        let nodes: Vec<_> =
            sources.covering(shards.iter().map(|&(_, holders)| holders)).difference(&asked).copied().collect();
        if nodes.is_empty() {
            break;
        }
        asked.extend(nodes.iter().copied());
        let ask = async |node| (node, sources.ask::<Vec<Outline>>(node, &readable, &question).await);
        let answers: Vec<_> = stream::iter(nodes).map(ask).buffered(CALLS_AT_ONCE).collect().await;
        for (node, answer) in answers {
            let mut outlines = sources.take(node, answer)?.unwrap_or_default();
            outlines.truncate(Question::MAX_KEYS.min(cache.capacity() as usize));
            block_in_place(|| cache.add_new(node, outlines))?;
        }
    }
    block_in_place(|| update_search_briefly(store))?;

    let unreached =
        groups.iter().flat_map(|group| sources.unreached(atlas.in_band(Band::of(group)), &only_group(scope, group)));
    Ok(BTreeSet::from_iter(unreached).into_iter().collect())
}
