//! Any input is articles or quarantine, as an mbox and as whatever else an import takes it for.

#![no_main]

use compeer_protocol::{Article, Wildmat, article::SizeLimits};
use compeer_store::import::{Import, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let options =
        Options { groups: Wildmat::default(), sizes: SizeLimits::flat(2000), unescape_from: true, keep_numbers: true };
    let mut import = Import::new(folder.path(), options);
    let mbox = [b"From a@made-up.example Thu Jan  1 00:00:00 1998\n", bytes].concat();
    import.read_stream("mbox", &mut &mbox[..], &|_| ()).expect("no text makes an mbox unreadable");
    _ = import.read_stream("any", &mut &bytes[..], &|_| ());
    let (summary, sorted) = import.finish().expect("the disk works");
    let articles = sorted.flatten().filter(|article| Article::parse(article.bytes.clone()).is_ok());
    assert_eq!(articles.count() as u64, summary.articles);
});
