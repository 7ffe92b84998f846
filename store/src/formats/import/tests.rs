use std::{
    fs,
    io::{self, Write},
};

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;

use compeer_protocol::{Wildmat, article::SizeLimits};

use super::*;

fn article(id: usize, body: &str) -> String {
    format!(
        "From: Ada <ada@made-up.example>\nNewsgroups: test.a\nDate: 1 Jan 1990 00:00 GMT\n\
         Message-ID: <{id}@made-up.example>\n\n{body}"
    )
}

fn options() -> Options {
    Options { groups: Wildmat::default(), sizes: SizeLimits::flat(200_000), unescape_from: false, keep_numbers: false }
}

/// The articles with LF line ends, and the summary.
fn read_with(options: Options, mut input: &[u8]) -> (Vec<String>, Summary) {
    let data = tempfile::tempdir().unwrap();
    let mut import = Import::new(data.path(), options);
    import.read_stream("input", &mut input, &|_| {}).unwrap();
    texts(import)
}

fn texts(import: Import) -> (Vec<String>, Summary) {
    let (summary, sorted) = import.finish().unwrap();
    (sorted.map(|article| String::from_utf8_lossy(&article.unwrap().bytes).replace("\r\n", "\n")).collect(), summary)
}

#[track_caller]
fn assert_reads(input: impl AsRef<[u8]>, expected: &[String]) {
    let (articles, summary) = read_with(options(), input.as_ref());
    assert_eq!((articles.as_slice(), summary.rejections), (expected, Vec::new()));
}

fn mbox(separator: &str, articles: &[String]) -> String {
    articles.iter().map(|article| format!("{separator}\n{article}\n")).collect()
}

fn batch(articles: &[String]) -> String {
    articles.iter().map(|article| format!("#! rnews {}\n{article}", article.len())).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_old();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

const ENVELOPE: &str = "From a@b.example Mon Jan  1 00:00:00 +0000 2001";
const SEPARATORS: [&str; 4] = ["From ...", "From -4471902", ENVELOPE, "From news"];

#[test]
fn separators_of_different_styles_each_start_an_article() {
    let articles = [0, 1, 2].map(|id| article(id, "Hello.\n"));
    let input: String =
        SEPARATORS.iter().zip(&articles).map(|(from, article)| format!("{from}\n{article}\n")).collect();
    assert_reads(input, &articles);
}

#[test]
fn short_separators_start_an_article_only_before_headers() {
    let articles = [0, 1, 2, 3, 4].map(|id| article(id, "Hello.\n\nFrom me\n\nFrom\n"));
    let separators = [ENVELOPE, "From - ", "From", "From a@b.example", "From a Mon Jan 1 10:00 95\n>From b"];
    assert_reads(
        String::from_iter(separators.iter().zip(&articles).map(|(from, one)| format!("{from}\n{one}\n"))),
        &articles,
    );
}

#[test]
fn a_stated_length_keeps_an_envelope_in_the_body() {
    let body = format!("See below.\n\n{ENVELOPE}\n{}", article(9, "Old words.\n"));
    let articles = [format!("Content-Length: {}\n{}", body.len(), article(1, &body)), article(2, "Next.\n")];
    for line_end in ["\n", "\r\n", "\r"] {
        assert_reads(mbox(ENVELOPE, &articles).replace('\n', line_end), &articles);
    }
}

#[test]
fn other_mailboxes_give_their_articles() {
    let articles = [0, 1].map(|id| article(id, "Hello.\n\nArticle 1 of many: no.\n"));
    let each = |wrap: &dyn Fn(&str) -> String| String::from_iter(articles.iter().map(|article| wrap(article)));
    let reformatted = |article: &str| article.replacen("\n\n", "\n\n*** EOOH ***\nFrom: Ada\n\n", 1);
    for input in [
        each(&|article| format!("\x01\x01\x01\x01\n{article}\x01\x01\x01\x01\n")),
        each(&|article| format!("\x01\x01\x01\x01\n{ENVELOPE}\n{article}\x01\x01\x01\x01\n")),
        format!(
            "BABYL OPTIONS:\nVersion: 5\n{}\x1f",
            each(&|article| format!("\x1f\x0c\n0,,\nSummary-line: x\n*** EOOH ***\n{article}"))
        ),
        format!("BABYL OPTIONS:\n{}\x1f", each(&|article| format!("\x1f\x0c\n1,,\n{}", reformatted(article)))),
        each(&|article| format!("Article 300 of test.a:\n{article}\n")),
        format!(">{}", mbox(ENVELOPE, &articles)),
    ] {
        assert_reads(&input, &articles);
        assert_reads(input.replace('\n', "\r\n"), &articles);
    }
}

#[test]
fn what_follows_a_compressed_stream_costs_no_article() {
    let articles = [0, 1].map(|id| article(id, "Hello.\n"));
    let [first, second] = [0, 1].map(|at| gzip(mbox(ENVELOPE, &articles[at..=at]).as_bytes()));
    let tape = [&first[..], &[0; 700], &second, &[0; 70_000]].concat();
    assert_reads(&tape, &articles);
    let (read, summary) = read_with(options(), &[&tape[..], b"noise"].concat());
    assert!(read == articles && summary.rejections[0].reason.contains("follows the end"), "{summary:?}");
}

#[test]
fn a_file_without_any_article_gets_one_entry_in_quarantine_and_mail_gets_none() {
    let mail = Vec::from_iter((0..30).map(|id| article(id, "x\n").replace("Newsgroups: test.a\n", "")));
    let noise = "#! rnews 6\nNoise\n".repeat(30);
    let tar = tar_of(&[("mail", mbox(ENVELOPE, &mail).as_bytes()), ("noise", noise.as_bytes()), (".index", b"x")]);
    let data = tempfile::tempdir().unwrap();
    let mut import = Import::new(data.path(), options());
    import.read_stream("input", &mut &tar[..], &|_| {}).unwrap();
    let (summary, omissions, _) = import.finish_and_tell().unwrap();
    assert_eq!((summary.quarantined, summary.rejections.len(), omissions.without_groups), (60, 1, 30));
    assert_eq!(omissions.first_passed_over, [("input/.index".into(), "it is hidden")]);
    assert_eq!(fs::read_dir(data.path().join("quarantine")).unwrap().count(), 1);
}

#[test]
fn mail_without_ids_is_split_and_gets_its_group_and_the_date_of_its_envelope() {
    let mail = Vec::from_iter((0..3).map(|n| format!("From: ada@made-up.example\nSubject: {n}\n\nHello.\n")));
    for (separator, undated) in [("From -", 3), ("From a!b Thu Apr  1 12:00 EST 93", 0), (ENVELOPE, 0)] {
        let data = tempfile::tempdir().unwrap();
        let mut import = Import::new(data.path(), options());
        import.file_mail_under("lists.a".parse().unwrap());
        import.read_stream("input", &mut mbox(separator, &mail).as_bytes(), &|_| {}).unwrap();
        let (articles, summary) = texts(import);
        assert_eq!((articles.len(), summary.undated), (3, undated), "{separator}");
        assert!(articles[2].ends_with(&format!("Newsgroups: lists.a\nX-Compeer-Added: Newsgroups\n{}", mail[2])));
    }
}

#[test]
fn an_article_quoted_whole_stays_in_the_body() {
    let quote = format!("{ENVELOPE}\n{}", article(9, "Old words.\n"));
    let introduced = article(1, &format!("I found this:\n\n{quote}"));
    let counted = format!("Lines: 9\n{}", article(1, &format!("See below.\n\n{quote}")));
    let bare = article(1, &format!("See below.\n\n{}", article(9, "Old words.\n")));
    for (separator, quoting) in [("From ...", introduced), (ENVELOPE, counted), (ENVELOPE, bare)] {
        let articles = [quoting, article(2, "Next.\n")];
        assert_reads(mbox(separator, &articles), &articles);
    }
    let among_many =
        [0, 1, 2, 3].map(|id| article(id, &format!("See below.\n\n{}", if id == 2 { &quote } else { "x\n" })));
    assert_reads(mbox("From ...", &among_many), &among_many);
}

#[test]
fn escaped_lines_are_unescaped_only_on_request() {
    let input = mbox(ENVELOPE, &[article(1, ">From the manual\n>>From me\n> From you\n")]);
    let (articles, _) = read_with(Options { unescape_from: true, ..options() }, input.as_bytes());
    assert_eq!(articles, [article(1, "From the manual\n>From me\n> From you\n")]);
}

#[test]
fn a_damaged_record_is_quarantined_with_its_offset() {
    let good = [article(1, "One.\n"), article(3, "Three.\n")];
    let first = &good[..1];
    let last = &good[1..];
    for (before, damaged, after, reason) in [
        (mbox("From ...", first), "From ...\n\0\0\0 noise\n\n", mbox("From ...", last), "does not start with a header"),
        (mbox(ENVELOPE, first), &format!("{ENVELOPE}\nNewsgroups: a.b\nSubj\n"), mbox(ENVELOPE, last), "cut off"),
        (batch(first), "#! rnews 900\nNewsgroups: a.b\n\nShort.\n", batch(last), "states 900 bytes"),
        (batch(first), "#! rnews lots\nNewsgroups: a.b\n\nShort.\n", batch(last), "no number"),
        (batch(first), &batch(&[article(2, &"long\n".repeat(60_000))]), batch(last), "over the limit"),
        (String::new(), "the end of a lost article\n\n", mbox("From ...", &good), "does not start with a header"),
    ] {
        let (articles, summary) = read_with(options(), [&before, damaged, &after].concat().as_bytes());
        assert_eq!((articles.as_slice(), summary.quarantined), (&good[..], 1), "{reason}");
        assert_eq!(summary.rejections[0].offset, before.len() as u64);
        assert!(summary.rejections[0].reason.contains(reason), "{}", summary.rejections[0]);
    }
}

#[test]
fn a_news_gets_headers_and_a_spool_file_loses_its_dots() {
    let a_news = "Aeagle.642\nnet.general\ncbosgd!eagle!ada\nFri Nov 19 16:14:55 1982\nTabs: why?\nBecause.\n";
    let named = "Article-I.D.: eagle.642\nNewsgroups: net.general\nPath: cbosgd!eagle!ada\n\
                 Date: Fri Nov 19 16:14:55 1982\nSubject: Tabs: why?\n\nBecause.\n";
    assert_reads(a_news, &[named.into()]);
    let wire = format!("Xref: x test.a:1\n{}", article(1, "..\n...x\n.\n")).replace('\n', "\r\n");
    assert_reads(wire, &[format!("Xref: x test.a:1\n{}", article(1, ".\n..x\n"))]);
}

#[test]
fn containers_nest() {
    let articles = [0, 1, 2].map(|id| article(id, "Hello.\n"));
    let inner = tar_of(&[
        ("a/1", articles[1].as_bytes()),
        ("a/.overview", b"x"),
        ("b.gz", &gzip(batch(&articles[2..]).as_bytes())),
    ]);
    let first = zstd::encode_all(mbox("From ...", &articles[..1]).as_bytes(), 1).unwrap();
    let zip = zip_of(&[("first.zst", &first), ("__MACOSX/first", b"x"), ("inner.tgz", &gzip(&inner))]);
    assert_reads(&zip, &articles);

    let data = tempfile::tempdir().unwrap();
    fs::write(data.path().join("all.zip"), &zip).unwrap();
    let mut import = Import::new(data.path(), options());
    import.read_file(&data.path().join("all.zip"), &|_| {}).unwrap();
    assert_eq!(texts(import).0, articles);
}

#[test]
fn what_cannot_be_unpacked_says_why() {
    let deep = (0..17).fold(article(1, "x\n").into_bytes(), |bytes, _| gzip(&bytes));
    let bomb = gzip(&gzip(&[b'x'; 1 << 20]).repeat(2000));
    for (input, reason) in [
        (&deep[..], "deep"),
        (&bomb, "expands"),
        (b"BZh91AY", "unpacked"),
        (b"\xfd7zXZ\0", "unpacked"),
        (b"7z\xbc\xaf", "unpacked"),
        (b"\x1f\x9d\x7f", "gzip"),
        (b"Rar!", "RAR"),
        (b"#! rnews 5", "header"),
        (b"PK\x03\x04..", "unpacked"),
    ] {
        let (articles, summary) = read_with(options(), input);
        assert!(articles.is_empty() && summary.rejections[0].reason.contains(reason), "{summary:?}");
    }
}

#[test]
fn a_folder_gives_its_articles_and_nothing_of_the_node() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("cur/1", article(1, "x\n")), ("new/2", article(2, "x\n")), (".x", "x".into()), ("node/key", "x".into())]
    {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("expired", folder.path().join("cur/3")).unwrap();
    let import = Import::new(&folder.path().join("node"), options());
    let files: Vec<_> = import.files(folder.path()).map(Result::unwrap).collect();
    assert_eq!(files, ["cur/1", "new/2"].map(|name| folder.path().join(name)));
    assert!(import.files(&folder.path().join("typo")).next().unwrap().is_err());
}

fn articles() -> impl Strategy<Value = Vec<String>> {
    let lines = [
        "",
        "Words.",
        "From what I hear",
        ">From the manual",
        "From 1985",
        "From 10:30 on 3 May 1993 it is down",
        ".",
        "Subject: x",
        "#! rnews",
        "--",
    ];
    let body = prop::collection::vec(prop::sample::select(lines.to_vec()), 0..8);
    prop::collection::vec(body, 1..6).prop_map(|bodies| {
        let text = |lines: &Vec<&str>| lines.iter().map(|line| format!("{line}\n")).collect::<String>() + "End.\n";
        bodies.iter().enumerate().map(|(id, lines)| article(id, &text(lines))).collect()
    })
}

proptest! {
    #![proptest_config(crate::tests::seeded(200))]

    #[test]
    fn a_batch_reads_the_same_however_it_was_saved(articles in articles(), format in 0..5usize, saved: [bool; 4]) {
        let mut text = SEPARATORS.get(format).map_or_else(|| batch(&articles), |from| mbox(from, &articles));
        let [no_last_line_end, leading_blank, crlf, bom] = saved;
        if no_last_line_end {
            text.truncate(text.trim_end().len());
        }
        text.insert_str(0, if leading_blank { "\n" } else { "" });
        text = text.replace('\n', if crlf { "\r\n" } else { "\n" });
        text.insert_str(0, if bom { "\u{feff}" } else { "" });
        assert_reads(text, &articles);
    }

    #[test]
    fn a_download_cut_short_gives_only_whole_articles(articles in articles(), format in 0..3, cut: prop::sample::Index) {
        let files: Vec<_> = articles.iter().map(|article| ("a", article.as_bytes())).collect();
        let whole = gzip(&match format {
            0 => mbox("From ...", &articles).into_bytes(),
            1 => batch(&articles).into_bytes(),
            _ => tar_of(&files),
        });
        let (read, summary) = read_with(options(), &whole[..1 + cut.index(whole.len() - 1)]);
        prop_assert!(articles.starts_with(&read) && summary.quarantined > 0, "{read:?} {summary:?}");
    }

    #[test]
    fn articles_come_out_by_date_however_many_runs_there_are(days in prop::collection::vec(0..9u8, 0..300), run_bytes in 1..1000usize) {
        let dated = |(id, day): (usize, &u8)| format!("Date: {day} Jan 1990 00:00 GMT\n{}", article(id, "x\n"));
        let articles: Vec<_> = days.iter().enumerate().map(dated).collect();
        let data = tempfile::tempdir().unwrap();
        let mut import = Import::new(data.path(), options());
        import.sorter.run_bytes = run_bytes;
        import.read_stream("input", &mut batch(&articles).as_bytes(), &|_| {}).unwrap();
        let mut expected: Vec<_> = days.iter().zip(articles).collect();
        // There is no day 0, so those are undated.
        expected.sort_by_key(|(day, _)| day.wrapping_sub(1));
        prop_assert_eq!(texts(import).0, expected.into_iter().map(|(_, article)| article).collect::<Vec<_>>());
    }
}
