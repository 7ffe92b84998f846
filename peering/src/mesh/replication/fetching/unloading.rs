//! Takes apart one frame of articles, and checks that it holds what was asked for and nothing else.

use std::collections::HashSet;

use compeer_protocol::{
    Article, Edition, ShortKey,
    article::{BadChunk, Unpacked},
    mesh::{Batch, Parcel, WholeChunk},
};

use crate::mesh::error::{MeshError, Result};

const NOT_ASKED_FOR: MeshError = MeshError::PeerMisbehaved("an article that was not asked for");
const FALSE_CHUNK: MeshError = MeshError::PeerMisbehaved("a chunk that does not hold what it is said to");

/// What has come in answer to the request for one key.
pub(super) struct Delivery {
    pub(super) key: ShortKey,
    /// This is `None` if what came is no article with that key.
    pub(super) article: Option<Article>,
    pub(super) edition: Edition,
    pub(super) live: bool,
}

/// The contents of one frame.
#[derive(Default)]
pub(super) struct Unloaded {
    pub(super) deliveries: Vec<Delivery>,
    /// The positions in the request of the articles whose chunks could not be expanded.
    pub(super) unreadable: Vec<usize>,
}

/// Where the text of one parcel's article is.
enum Text {
    InParcel,
    InChunk(Unpacked),
    Unreadable,
}

/// Unloads a batch that answers a request for the keys `requested`, and removes those that came from `awaited`.
/// It fails unless every article was asked for, and comes once.
pub(super) fn unload(
    batch: &Batch,
    chunks: Vec<WholeChunk>,
    requested: &[ShortKey],
    awaited: &mut HashSet<ShortKey>,
    max_article_bytes: usize,
) -> Result<Unloaded> {
    let more_room = if chunks.is_empty() { 0 } else { Batch::MAX_BYTES_WITH_CHUNKS };
    let parcels = batch.unpack(max_article_bytes + more_room)?;
    if parcels.is_empty() {
        return Err(MeshError::PeerMisbehaved("an empty batch"));
    }
    let mut keys = Vec::new();
    for parcel in &parcels {
        let &key = requested.get(parcel.want as usize).ok_or(NOT_ASKED_FOR)?;
        let was_awaited = awaited.remove(&key);
        if !was_awaited {
            return Err(NOT_ASKED_FOR);
        }
        keys.push(key);
    }
    let texts = unpack_chunks(chunks, &parcels, max_article_bytes)?;
    let mut unloaded = Unloaded::default();
    for ((Parcel { want, edition, live, article }, text), key) in parcels.into_iter().zip(texts).zip(keys) {
        let article = match text {
            Text::InParcel => Article::parse(article),
            Text::InChunk(unpacked) => Article::parse_unpacked(unpacked),
            Text::Unreadable => {
                unloaded.unreadable.push(want as usize);
                continue;
            }
        };
        let article = article.ok().filter(|article| article.key().short() == key);
        unloaded.deliveries.push(Delivery { key, article, edition, live });
    }
    Ok(unloaded)
}

/// Gives a [`Text`] for each parcel. Every article in a chunk must have an empty parcel of its own.
fn unpack_chunks(chunks: Vec<WholeChunk>, parcels: &[Parcel], max_article_bytes: usize) -> Result<Vec<Text>> {
    let mut texts: Vec<_> = parcels.iter().map(|_| Text::InParcel).collect();
    let mut room = Batch::MAX_BYTES_WITH_CHUNKS.max(Batch::room_for(max_article_bytes));
    for WholeChunk { parcels: positions, content } in chunks {
        // Damage may make a chunk claim any size, so one that does not fit is only taken for unsound.
        let unpacked = match room.checked_sub(content.text_bytes()) {
            Some(left) => {
                room = left;
                content.unpack(max_article_bytes)
            }
            None => Err(BadChunk::Unsound),
        };
        let own_texts: Vec<_> = match unpacked {
            Ok(articles) => articles.into_iter().map(Text::InChunk).collect(),
            Err(BadChunk::Unsound) => positions.iter().map(|_| Text::Unreadable).collect(),
            Err(BadChunk::Malformed) => return Err(FALSE_CHUNK),
        };
        if positions.is_empty() || own_texts.len() != positions.len() {
            return Err(FALSE_CHUNK);
        }
        for (position, text) in positions.into_iter().map(|position| position as usize).zip(own_texts) {
            match texts.get_mut(position) {
                Some(slot @ Text::InParcel) if parcels[position].article.is_empty() => *slot = text,
                _ => return Err(FALSE_CHUNK),
            }
        }
    }
    Ok(texts)
}
