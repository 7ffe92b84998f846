//! Content chunks go from one store to another as they are, and only if every article in them may.

use std::fs;

use compeer_protocol::article::ContentChunk;
use proptest::{collection::vec, prelude::*};
use tempfile::TempDir;

use super::{damage::files_with, *};

fn wordy(id: usize) -> Arrival {
    arrival(id, ["a.b", "c.d"][id % 2], "1 Jan 1990 00:00 GMT", &format!("Words of article {id}.\n").repeat(100))
}

/// A store with articles 1 to 20, sealed.
fn sender() -> (TempDir, Arc<Store>) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    store.commit(&(1..=20).map(wordy).collect::<Vec<_>>(), NOW).and_then(|_| store.seal()).unwrap();
    (folder, store)
}

fn chunks_within(store: &Arc<Store>, ids: impl IntoIterator<Item = usize>) -> Vec<ContentChunk> {
    let view = everything(store);
    let handles: Vec<_> = ids.into_iter().map(|id| view.find(key(id).short()).unwrap().unwrap().handle).collect();
    view.chunks_within(&handles).unwrap().into_iter().map(|chunk| chunk.content).collect()
}

/// The chunks' articles, in the order of their ids, which is not that of the chunks.
fn arrivals_from(chunks: &[ContentChunk]) -> Vec<Arrival> {
    let origin = Origin { source: Source::new(Route::Mesh, "other"), live: false, grade: Grade::Mixed };
    let unpacked = chunks.iter().flat_map(|chunk| chunk.clone().unpack(1 << 20).unwrap());
    let mut articles: Vec<_> = unpacked.map(|one| Article::parse_unpacked(one).unwrap()).collect();
    articles.sort_by_key(|article| (article.id().as_str().len(), article.id().to_string()));
    articles
        .into_iter()
        .map(|article| Arrival::new(article, origin.clone(), Arc::new(Scope::of(Edition::Raw))))
        .collect()
}

fn packs_have(folder: &Path, chunk: &ContentChunk) -> bool {
    let files = fs::read_dir(folder.join("archive/packs")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    files.into_iter().any(|file| memchr::memmem::find(&file, chunk.bytes()).is_some())
}

#[test]
fn a_chunk_is_stored_as_it_came_through_a_restart_and_sealing() {
    let (_sender_folder, sender) = sender();
    let chunks = chunks_within(&sender, 1..=20);
    assert!(chunks.len() > 3);
    for is_restarted in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let mut store = open(folder.path());
        store.commit(&arrivals_from(&chunks), NOW).unwrap();
        assert!(chunks.iter().all(|chunk| packs_have(folder.path(), chunk)));
        if is_restarted {
            drop(store);
            fs::remove_dir_all(folder.path().join("index")).unwrap();
            store = open(folder.path());
        }
        store.seal().unwrap();
        assert_eq!(chunks_within(&store, 1..=20).len(), chunks.len());
        assert!(chunks.iter().all(|chunk| packs_have(folder.path(), chunk)));
        assert_eq!(numbered(&everything(&store), "c.d"), numbered(&everything(&sender), "c.d"));
        assert_eq!(store.verify(NOW, &|_, _| true).unwrap(), Findings { checked: 20, ..Findings::default() });
    }
}

#[test]
fn a_chunk_holds_articles_alone_and_is_given_only_for_all_of_them() {
    let (_folder, store) = sender();
    let all = arrivals_from(&chunks_within(&store, 1..=20));
    let texts = |arrivals: &[Arrival]| arrivals.iter().map(|one| one.article().bytes().to_vec()).collect::<Vec<_>>();
    assert_eq!(texts(&all), texts(&(1..=20).map(wordy).collect::<Vec<_>>()));
    for withheld in 1..=20 {
        let others = arrivals_from(&chunks_within(&store, (1..=20).filter(|&id| id != withheld)));
        assert!(others.len() >= 15 && others.iter().all(|one| one.article().key() != key(withheld)));
    }
}

#[test]
fn a_chunk_with_an_article_that_is_refused_or_later_purged_is_not_kept() {
    let chunks = chunks_within(&sender().1, 1..=20);
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    store.change(vec![Change::Remove(key(7), Removal::Takedown)], NOW).unwrap();
    store.commit(&arrivals_from(&chunks), NOW).unwrap();
    assert!(files_with(folder.path(), "article 7.").is_empty());
    assert_eq!(files_with(folder.path(), "article 8.").len(), 1);
    store.purge(key(8), NOW).unwrap();
    assert!(files_with(folder.path(), "article 8.").is_empty());
    assert_eq!(chunks.iter().filter(|chunk| packs_have(folder.path(), chunk)).count(), chunks.len() - 2);
    assert_eq!(["a.b", "c.d"].map(|group| numbered(&everything(&store), group).len()), [9, 9]);
}

#[test]
fn a_purge_finds_an_article_in_a_compressed_chunk_that_was_cut_off_as_damaged() {
    let chunks = chunks_within(&sender().1, 1..=20);
    let arrivals = arrivals_from(&chunks[..1]);
    let folder = tempfile::tempdir().unwrap();
    open(folder.path()).commit(&arrivals, NOW).unwrap();
    let path = folder.path().join("archive/packs/000000000001-0.gz");
    let mut pack = fs::read(&path).unwrap();
    let label = memchr::memmem::find(&pack, b"#! article").unwrap();
    pack[label..label + 100].fill(0);
    fs::write(path, pack).unwrap();
    fs::remove_dir_all(folder.path().join("index")).unwrap();

    let set_aside = || fs::read_dir(folder.path().join("archive/damaged")).unwrap().count();
    let store = open(folder.path());
    store.purge(key(99), NOW).unwrap();
    assert_eq!(set_aside(), 1);
    store.purge(arrivals[0].article().key(), NOW).unwrap();
    assert_eq!(set_aside(), 0);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_pack_that_is_cut_anywhere_gives_whole_articles_or_none(
        bodies in vec(("(#! rnews 3\n|#! article 1 seq=1\n|[ -~]){0,20}", 0..900usize), 1..12),
        cut: prop::sample::Index,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let arrivals: Vec<_> = bodies.iter().zip(1..).map(|((line, count), id)| arrival(id, "a.b", "", &line.repeat(*count))).collect();
        open(folder.path()).commit(&arrivals, NOW).unwrap();
        let path = folder.path().join("archive/packs/000000000001-0.gz");
        let pack = fs::read(&path).unwrap();
        let length = cut.index(pack.len() + 1);
        fs::write(&path, &pack[..length]).unwrap();
        fs::remove_dir_all(folder.path().join("index")).unwrap();

        let view = everything(&open(folder.path()));
        let found = arrivals.iter().map_while(|arrival| view.find(arrival.article().key().short()).unwrap());
        let texts: Vec<_> = found.map(|found| view.read(found.handle).unwrap().bytes).collect();
        prop_assert_eq!(texts.len() == arrivals.len(), length == pack.len());
        prop_assert!(texts.iter().zip(&arrivals).all(|(text, arrival)| text == arrival.article().bytes()));
    }
}
