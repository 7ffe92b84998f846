//! Backfilling from reader servers.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    client::wire,
    harness::{Node, article, eventually, id_of, workload},
    mock::Mock,
};

type Spool = Arc<Mutex<BTreeMap<u64, String>>>;

/// Starts a server with one group, which hangs up at every 40th article. It supports `listing` if that is `XOVER` or `XHDR`.
fn old_server(listing: &'static str, spool: Spool) -> Mock {
    let mut current = 0;
    let mut served = 0;
    Mock::start(move |command, _| {
        let spool = spool.lock().unwrap();
        let low = spool.keys().next()?;
        let high = spool.keys().next_back()?;
        let verb = command.split(' ').next()?;
        let last = command.rsplit(' ').next()?;
        Some(match verb {
            "LIST" if last == "LIST" => format!("215 List\r\na.b {high} {low} m\r\nalt.binaries.x 9 1 y\r\n."),
            "GROUP" => format!("211 {} {low} {high} a.b", spool.len()),
            "STAT" => match spool.get_key_value(&last.parse().ok()?) {
                Some((number, text)) => {
                    current = *number;
                    format!("223 {number} {}", id_of(text))
                }
                None => "423 None".into(),
            },
            "NEXT" => match spool.range(current + 1..).next() {
                Some((number, text)) => format!("223 {number} {}", id_of(text)),
                None => "421 None".into(),
            },
            "ARTICLE" => {
                served += 1;
                if served % 40 == 0 {
                    return None;
                }
                let text = spool.get(&last.parse().ok()?)?;
                format!("220 {last} {}\r\n{}", id_of(text), wire(text))
            }
            _ if verb == listing => {
                let (first, last) = last.split_once('-')?;
                let (response, before) = if verb == "XOVER" { ("224", "\t\t\t\t") } else { ("221", " ") };
                let rows = spool.range(first.parse::<u64>().ok()?..=last.parse().ok()?);
                let lines: String = rows.map(|(number, text)| format!("{number}{before}{}\r\n", id_of(text))).collect();
                format!("{response}\r\n{lines}.")
            }
            _ => "500 What?".into(),
        })
    })
}

#[test]
fn a_pull_survives_holes_renumbering_hangups_and_old_software() {
    for listing in ["XOVER", "XHDR", "neither"] {
        let articles: Vec<_> = (1..=110).map(|n| article(n, "a.b", ".x\n")).collect();
        let spool =
            Spool::new(Mutex::new((1..=50).chain(9_000_000_000..).zip(articles[..100].iter().cloned()).collect()));
        let server = old_server(listing, spool.clone());
        let mut node = Node::new();
        node.import(&articles[..10]);
        let pull = || node.json(&["pull", &server.address, "--connections", "1"]);
        let report = pull();
        assert_eq!((report["fetched"].as_u64(), report["binary_groups"].as_u64()), (Some(90), Some(1)), "{listing}");
        assert_eq!(server.count("ARTICLE 7"), 0);

        let asked = server.count("X");
        assert_eq!((pull()["fetched"].as_u64(), server.count("X")), (Some(0), asked));
        *spool.lock().unwrap() = (1..).zip(articles.iter().rev().cloned()).collect();
        assert_eq!(pull()["fetched"], 10);
        node.serve(&[]);
        node.connect().assert_has(&articles);
    }
}

#[test]
fn a_pull_keeps_to_its_dates_and_quota_and_goes_on_later() {
    let server = Node::serving(&workload(1, 3000));
    let node = Node::new();
    let url = format!("nntp://{}", server.address("nntp"));
    let pull = |flags: &[&str]| {
        node.json(&[&["pull", &url, "--since", "2000-01-01", "--until", "2009-12-31"], flags].concat())
    };
    let estimate = pull(&["--dry-run"]);
    assert_eq!((estimate["lacking"].as_u64(), node.count(), node.status("groups").as_u64()), (Some(1001), 0, Some(0)));
    let first = pull(&["--quota", "200KB", "--rate", "2MB"]);
    assert!(
        first["quota_reached"] == true && (190_000..=200_000).contains(&first["bytes"].as_u64().unwrap()),
        "{first}"
    );
    let second = pull(&[]);
    let total = |field: &str| first[field].as_u64().zip(second[field].as_u64()).map(|(a, b)| a + b);
    assert_eq!((total("fetched"), total("bytes")), (Some(1001), estimate["lacking_bytes"].as_u64()));
}

#[test]
fn a_subscription_follows_a_server_over_tls_with_its_numbers() {
    let mut server = Node::serving(&[article(2, "a.b", "x\n")]);
    let node = Node::serving(&[]);
    server.import(&[article(1, "a.b", "x\n")]);
    server.json(&["group", "add", "a.b", "--moderated", "--description", "Bees"]);
    server.configure("[readers]\nfrom = []\n");
    server.add_user("ansa", &[]);
    server.serve(&["--nntps", "127.0.0.1:0"]);
    let url = format!("nntps://{}", server.address("nntps"));
    let certificate = server.data.join("tls-certificate.pem");
    let trusting = ["pull", &url, "--certificate", certificate.to_str().unwrap()];
    node.fails(&["pull", &url], "--certificate");
    node.fails(&trusting, "480");
    let login = ["--user", "ansa", "--password-file", &node.file("password", "\u{feff}ansa ansa\r\n")];
    node.json(
        &[&trusting[..], &login, &["--since", "1999-01-01", "--keep-numbers", "--subscribe", "--every", "1"]].concat(),
    );
    assert_eq!(node.json(&["group", "list"]), server.json(&["group", "list"]));
    server.import(&[article(3, "a.b", "x\n")]);
    eventually("news is pulled", || node.count() == 3);
    node.json(&["pull", &url, "--unsubscribe"]);
    assert_eq!(node.status("subscriptions").as_array().unwrap().len(), 0);
}
