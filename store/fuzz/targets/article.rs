//! Whatever parses is stored with CRLF, is the same article when read again, and can be shown.

#![no_main]

use compeer_protocol::{
    Article,
    article::{Author, Decoded, Lock, Overview, Product, Stamp, Withdrawal, control, write_served_head},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(article) = Article::parse(bytes.to_vec()) else { return };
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
    _ = (decoded.text(), decoded.header("Subject"), Product::of(&decoded), Author::canonical(overview.field(1)));
    _ = (Lock::all_on(&head), Withdrawal::asked_by(&head), control::signed_parts(&head), head.xref_numbers());
});
