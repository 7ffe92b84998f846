use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use compeer_protocol::{Article, Edition, MessageId, Scope, mesh::Identity};
use proptest::prelude::*;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::*;
use crate::{
    archive::{event::Removal, memory::MemoryDisk},
    formats::import::{collect::Import, options::Options},
    store::{change::Change, state::Store},
    tests::{NOW, arrival, arrival_of, everything, key, plain, seeded},
    view::scoped::View,
};

const FORMATS: [Format; 5] = [Format::Mbox, Format::Rnews, Format::Maildir, Format::Bff, Format::Lff];

fn store_of(arrivals: &[crate::store::arrival::Arrival]) -> Arc<Store> {
    let store = Store::in_memory(&Arc::new(MemoryDisk::default()), NOW).unwrap();
    store.commit(arrivals, NOW).map(|_| store).unwrap()
}

fn export_to(view: &View, format: Format, folder: &Path) -> PathBuf {
    let out = folder.join("out");
    let signer = Identity::from_seed([1; 32]);
    let name = "a.example".parse().unwrap();
    let export =
        Export { view, out: Some((format, out.clone())), manifest: folder.join("list"), signer: &signer, name: &name };
    export.run(NOW, &|_, _| true).map(|_| out).unwrap()
}

fn exported(arrivals: &[crate::store::arrival::Arrival], format: Format) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    export_to(&everything(&store_of(arrivals)), format, folder.path());
    folder
}

/// Each article's text, by its id.
fn imported(path: &Path) -> BTreeMap<MessageId, Vec<u8>> {
    let options = Options {
        groups: Default::default(),
        sizes: compeer_protocol::article::SizeLimits::flat(1 << 20),
        unescape_from: false,
        keep_numbers: false,
    };
    let scratch = tempfile::tempdir().unwrap();
    let mut import = Import::new(scratch.path(), options);
    for file in import.files(path) {
        import.read_file(&file.unwrap(), &|_| ()).unwrap();
    }
    let (summary, sorted) = import.finish().unwrap();
    assert_eq!(summary.rejections, []);
    sorted
        .map(|waiting| Article::parse(waiting.unwrap().bytes).unwrap())
        .map(|one| (one.id().clone(), one.into_bytes()))
        .collect()
}

fn texts(arrivals: &[crate::store::arrival::Arrival]) -> BTreeMap<MessageId, Vec<u8>> {
    arrivals.iter().rev().map(|one| (one.article().id().clone(), one.article().bytes().to_vec())).collect()
}

fn files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = WalkDir::new(root).into_iter().map(|entry| entry.unwrap()).filter(|entry| !entry.file_type().is_dir());
    files.map(|file| (file.path().strip_prefix(root).unwrap().to_owned(), fs::read(file.path()).unwrap())).collect()
}

fn unpack_over(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        fs::create_dir_all(to.join(&path).parent().unwrap()).unwrap();
        fs::write(to.join(path), bytes).unwrap();
    }
}

fn id(n: usize) -> MessageId {
    format!("<{n}@made-up.example>").parse().unwrap()
}

fn is_safe(name: &str) -> bool {
    let stem = name.split('.').next().unwrap();
    (1..=100).contains(&name.len())
        && !name.starts_with(['.', '-'])
        && !name.ends_with(['.', ' '])
        && !name.contains(|c: char| c.is_ascii_uppercase() || !c.is_ascii_graphic() || r#"<>:"/\|?*"#.contains(c))
        && !["con", "prn", "aux", "nul", "com1", "lpt9"].contains(&stem)
}

fn awkward_line() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec![
        "",
        "",
        ".",
        "\r",
        "a\r\r",
        "From here",
        ">From there",
        ">>From afar",
        "#! rnews 4",
        "#! gunbatch",
        "BZh",
        "\u{feff}",
        "\0",
        "From mboxrd@compeer.invalid Thu Jan  1 00:00:00 1970",
        "From -12345",
        "Newsgroups: c.d",
        "compeer-pyr 1",
    ])
}

fn awkward_name() -> impl Strategy<Value = String> {
    let fixed = vec![
        "../x", "..", "CON", "con", "con.txt", "nul@x", "com1", "a", "A", "%41", "a.", "-r", "a/b", "c:\\x", "0.ids",
        "hd",
    ];
    prop_oneof![prop::sample::select(fixed).prop_map(String::from), "[!-=?-~]{1,9}", "X{246}[a-c]{2}"]
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_article_comes_back_from_any_format_under_a_safe_name(
        articles in prop::collection::vec(
            (
                prop::option::weighted(0.9, awkward_name()),
                prop::sample::select(vec!["a.b".into(), "CON,con.CON,aux.nul".into(), "../x".into(), "A.b,a.B,a.0.pyr".into(), "g".repeat(250)]),
                prop::sample::select(vec!["1 Jan 1990", "2 Jan 1969", "never"]),
                prop::collection::vec(awkward_line(), 0..6),
            ),
            1..8,
        ),
    ) {
        let write = |(id, groups, date, lines): &(Option<String>, String, &str, Vec<&str>)| {
            let id = id.as_ref().map(|id| format!("Message-ID: <{id}>\n")).unwrap_or_default();
            arrival_of(format!("Newsgroups: {groups}\n{id}Date: {date}\n\n{}", lines.join("\n")))
        };
        let arrivals: Vec<_> = articles.iter().map(write).collect();
        for format in FORMATS {
            let folder = exported(&arrivals, format);
            prop_assert_eq!(imported(&folder.path().join("out")), texts(&arrivals), "{:?}", format);
            for path in files(folder.path()).keys() {
                prop_assert!(path.starts_with("out") || path == Path::new("list"));
                prop_assert!(path.iter().all(|name| is_safe(name.to_str().unwrap())), "{:?}", path);
            }
            let mut tar = tar::Builder::new(fs::File::create(folder.path().join("tar")).unwrap());
            if !format.is_one_file() {
                tar.append_dir_all(".", folder.path().join("out")).and_then(|()| tar.finish()).unwrap();
                prop_assert_eq!(imported(&folder.path().join("tar")), texts(&arrivals), "{:?}", format);
            }
        }
    }

    #[test]
    fn different_texts_have_different_names(texts in prop::collection::btree_set(awkward_name(), 1..40)) {
        let names: std::collections::BTreeSet<_> = texts.iter().map(|text| names::escaped(text)).collect();
        prop_assert!(names.len() == texts.len() && names.iter().all(|name| is_safe(name)));
    }
}

#[test]
fn one_tree_unpacked_over_another_is_their_union() {
    let first = [plain(1), arrival(2, "a.c", "1 Jan 1991", "")];
    let second = [arrival(3, "a.b", "2 Jan 1990", "")];
    for format in [Format::Maildir, Format::Bff, Format::Lff] {
        let under = exported(&first, format);
        let over = exported(&second, format);
        unpack_over(over.path(), under.path());
        assert_eq!(imported(under.path()).into_keys().collect::<Vec<_>>(), [1, 2, 3].map(id));
        assert!(
            format != Format::Lff || (1..=3).all(|n| find(&under.path().join("out"), &id(n)).unwrap().text.is_some())
        );
    }
}

#[test]
fn a_library_has_the_same_bytes_however_it_was_made() {
    let article =
        |n: usize| arrival(n, ["a.b", "a.c,d.e"][n % 2], &format!("{} Jan 1990", 1 + n % 3), &"Text. ".repeat(n));
    let whole = exported(&Vec::from_iter((1..=12).map(article)), Format::Lff);
    let in_parts = exported(&Vec::from_iter((5..=12).rev().map(article)), Format::Lff);
    let out = export_to(&everything(&store_of(&Vec::from_iter((1..=6).map(article)))), Format::Lff, in_parts.path());
    assert!(files(&whole.path().join("out")) == files(&out));
    // No later version may write other bytes.
    let all: Vec<u8> =
        files(&out).into_iter().flat_map(|(path, bytes)| [path.to_str().unwrap().into(), bytes].concat()).collect();
    assert_eq!(names::digest(&all), "1ba9295a54fdd38e67ade915d9e1d06f");
}

#[test]
fn finding_an_id_reads_few_partitions() {
    let article =
        |n: usize| arrival(n, &format!("h{}.g{}", n % 3, n % 5), &format!("{} Jan {}", 1 + n % 11, 1990 + n % 2), "");
    let folder = exported(&Vec::from_iter((0..2000).map(article)), Format::Lff);
    let sought: Vec<_> = (1900..2100).map(|n| find(&folder.path().join("out"), &id(n)).unwrap()).collect();
    assert!(
        sought.iter().zip(1900..).all(|(sought, n)| sought.text == (n < 2000).then(|| article(n).article().to_text()))
    );
    assert!((100..110).contains(&sought.iter().map(|sought| sought.partitions_read).sum::<u64>()));
}

#[test]
fn a_bitmap_folds_into_one_of_half_the_size() {
    let lanes = |count| {
        let mut presence = presence::Presence::sized_for(count);
        for n in 0..20u8 {
            presence.insert(names::quarters(&[n]));
        }
        let bytes = presence.into_bytes();
        bytes[bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1..].to_vec()
    };
    let fold = |lane: &[u8]| Vec::from_iter((0..16).map(|n| lane[n] | lane[n + 16]));
    assert_eq!(lanes(64).chunks(32).flat_map(fold).collect::<Vec<_>>(), lanes(32));
}

#[test]
fn a_bff_tree_has_numbers_and_marks_what_has_been_removed() {
    let store = store_of(&[plain(1), plain(2), plain(3)]);
    let folder = tempfile::tempdir().unwrap();
    export_to(&everything(&store), Format::Bff, folder.path());
    store.change(vec![Change::Remove(key(2), Removal::Takedown)], NOW).unwrap();
    let out = export_to(&store.view(Scope::of(Edition::Raw)), Format::Bff, folder.path());
    assert_eq!(imported(&out).into_keys().collect::<Vec<_>>(), [1, 3].map(id));
    let numbers: Vec<_> = files(&out.join("groups/a.b")).into_values().collect();
    assert_eq!(
        numbers,
        [format!("0000000001 {:250}\n0000000003 {:250}\n", id(1).as_str(), id(3).as_str()).into_bytes()]
    );
    let first = files(&out.join("802c4c90/992786ba/884b3b20/52ef9de3/1@made-up.example"));
    assert_eq!(Vec::from_iter(first.keys().map(|name| name.to_str().unwrap())), ["bd", "hd", "id", "yd"]);
    assert_eq!([&first[Path::new("bd")][..], &first[Path::new("yd")]], [&b"Body 1.\n"[..], b"1990-01-01\n"]);
}
