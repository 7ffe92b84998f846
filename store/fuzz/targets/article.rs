//! Whatever parses is stored with CRLF, is the same article when read again, can be shown, and can be committed.
//!
//! A form feed parts the input into articles, so that one may cancel another. A byte 1 repeats the byte before it
//! 70,000 times, which is longer than the fuzzer would make a header, and than a key of the index may be.

#![no_main]

use std::sync::Arc;

use compeer_peering::{Settings, Site, now};
use compeer_protocol::{
    Article, Edition, Grade, Route, Scope, Source,
    article::{Author, Decoded, Lock, Overview, Product, Stamp, Withdrawal, control, write_served_head},
};
use compeer_store::{Arrival, MemoryDisk, Origin, Outcome, Store};

const STRETCH_BYTES: usize = 70_000;
const MAX_STRETCHES: usize = 3;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pieces = bytes.split(|&byte| byte == 0x0c).map(stretched);
    let articles: Vec<_> = pieces.filter_map(|piece| Article::parse(piece).ok()).collect();
    articles.iter().for_each(show);
    if !articles.is_empty() {
        commit(articles);
    }
});

fn stretched(piece: &[u8]) -> Vec<u8> {
    let mut parts = piece.splitn(MAX_STRETCHES + 1, |&byte| byte == 1);
    let mut text = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let last = text.last().copied().unwrap_or(b'a');
        text.resize(text.len() + STRETCH_BYTES, last);
        text.extend_from_slice(part);
    }
    text
}

fn show(article: &Article) {
    let again = Article::parse(article.bytes().to_vec()).expect("what is stored parses");
    assert_eq!(
        (again.bytes(), again.id(), again.content_hash()),
        (article.bytes(), article.id(), article.content_hash())
    );

    let (head, stamp, mut served) = (article.head(), Stamp { node: "n.test", xref: b"Xref: n.test a:1" }, Vec::new());
    let overview = Overview::of(&head, article.id());
    write_served_head(&head, article.id(), stamp, &mut served);
    assert_eq!(overview.bytes(stamp), served.len() + 2 + head.body().len());
    assert_eq!(overview.id().as_ref(), Some(article.id()));
    assert!(!overview.text().iter().any(|byte| b"\r\n\0".contains(byte)));

    let decoded = Decoded::of(article.bytes());
    _ = (decoded.text(), decoded.header("Subject"), Product::of(&decoded), Author::canonical(overview.from()));
    _ = (Lock::all_on(&head), Withdrawal::asked_by(&head), control::signed_parts(&head), head.xref_numbers());
}

/// Takes them as news, through cancels, curation and the index. A rebuilt index must then agree.
fn commit(articles: Vec<Article>) {
    let disk = Arc::new(MemoryDisk::default());
    let everything = Scope::of(Edition::Raw);
    let site = open(&disk);
    for article in articles {
        let origin = Origin { source: Source::new(Route::Feed, "fuzzer"), live: true, grade: Grade::Mixed };
        let arrival = Arrival::new(article.clone(), origin, Arc::new(everything.clone()));
        if site.admit(vec![arrival]).expect("intake goes on") == [Outcome::Stored] {
            let view = site.store().view(everything.clone());
            let found = view.find(article.key().short()).expect("memory can be read").expect("it is held");
            assert_eq!(view.read(found.handle).expect("memory can be read").bytes, article.bytes());
        }
    }
    let summary = |site: &Site| (site.store().totals(), site.store().view(everything.clone()).groups());
    let before = summary(&site);
    drop(site);
    assert_eq!(summary(&open(&disk)), before);
}

fn open(disk: &Arc<MemoryDisk>) -> Arc<Site> {
    let settings = Settings {
        name: "n.test".parse().expect("it is a name"),
        limits: Default::default(),
        policy: Default::default(),
        curation: Default::default(),
        gate: Default::default(),
        peers: Default::default(),
        mesh: Default::default(),
        members: Default::default(),
    };
    Site::new(Store::in_memory(disk, now()).expect("the store opens"), settings).expect("curation opens")
}
