//! A backfill passes compressed chunks from disk to disk, and trusts none of them unread.

use std::{collections::BTreeMap, fs, io, io::Write};

use compeer_protocol::{
    Day, Edition, ShortKey,
    article::ContentChunk,
    mesh::{Batch, Parcel, Request, Response, WholeChunk},
    pyramid::{Cell, Item, Tally},
    reconcile::Holdings,
};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};

use crate::{
    bad_members::be_pulled,
    harness::{Node, article, eventually},
    intruder::{Intruder, intrude, key_of},
};

/// Articles of 1 KB in ten groups. Every tenth is cross-posted.
fn archive(count: u32) -> Vec<String> {
    let groups = |n: u32| {
        if n % 10 == 3 { format!("g.n{},g.n{}", n / 10 % 5, 5 + n / 50 % 5) } else { format!("g.n{}", n / 7 % 10) }
    };
    (1..=count).map(|n| article(n, &groups(n), &format!("Some words of article {n}.\n").repeat(30))).collect()
}

fn ids_by_number(node: &Node, group: &str) -> Vec<String> {
    let mut client = node.connect();
    client.expect(&format!("GROUP {group}"), "211");
    client.list("XHDR Message-ID 1-", "221").lines().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect()
}

/// All the text that `zcat` gets from a node's packs.
fn text_of_packs(node: &Node) -> String {
    let paths = fs::read_dir(node.data.join("archive/packs")).unwrap().map(|file| file.unwrap().path());
    let packs = paths.filter(|path| path.extension().is_some_and(|extension| extension == "gz"));
    packs.map(|path| io::read_to_string(MultiGzDecoder::new(fs::File::open(path).unwrap())).unwrap()).collect()
}

#[test]
fn most_of_a_backfill_comes_in_whole_chunks_and_is_numbered_in_order() {
    let founder = Node::serving(&archive(6000));
    for scope in [&[][..], &["--groups", "g.n2"]] {
        let mut member = Node::new();
        let report = member.json(&[&["join", &founder.invite(&[])], scope].concat());
        let [fetched, whole] = ["fetched", "passed_through"].map(|field| report[field].as_u64().unwrap());
        assert!(whole * 10 > fetched * 8 && report["level"] == true, "{report}");
        assert!(!text_of_packs(&member).contains("source=import"));
        assert_eq!(member.json(&["verify"])["checked"], fetched);
        member.serve(&[]);
        assert_eq!(ids_by_number(&member, "g.n2"), ids_by_number(&founder, "g.n2"));
    }
}

#[test]
fn damage_on_the_senders_disk_costs_only_its_own_chunk() {
    let mut founder = Node::serving(&archive(200));
    let path = founder.data.join("archive/packs/000000000001-1.gz");
    let mut pack = fs::read(&path).unwrap();
    *pack.iter_mut().nth_back(20).unwrap() ^= 1;
    fs::write(path, pack).unwrap();
    founder.serve(&[]);

    let member = Node::new();
    let report = member.json(&["join", &founder.invite(&[])]);
    assert!((190..200).contains(&member.count()) && report["refused"] == 0, "{report}");
    eventually("the sender notices", || founder.status("damaged") == 200 - member.count());
    assert_eq!(member.json(&["verify"])["damaged"], 0);
}

/// These holdings claim the same articles in every cell.
struct Claims(Vec<ShortKey>);

impl Holdings for Claims {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(self.items(cell)?.into_iter().sum())
    }

    fn children(&self, _: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        unreachable!("a node that holds nothing asks for a list")
    }

    fn items(&self, _: Cell) -> io::Result<Vec<Item>> {
        Ok(self.0.iter().map(|&key| Item { key, weight: 1 }).collect())
    }

    fn has(&self, _: Cell, item: Item) -> io::Result<bool> {
        Ok(self.0.contains(&item.key))
    }
}

fn deflated(text: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(text).unwrap();
    gzip.finish().unwrap().split_off(10)
}

fn text_of(articles: &[&String]) -> Vec<u8> {
    let mut text = Vec::new();
    for article in articles {
        ContentChunk::write_article(article.replace('\n', "\r\n").as_bytes(), &mut text);
    }
    text
}

/// Has a member offer two articles, and answer the first request for them with this chunk. Gives the node that asked.
fn node_that_was_sent(offered: [&String; 2], chunk: Vec<u8>, parcels: &[u32]) -> Node {
    let node = Node::serving(&[]);
    intrude(async {
        let mut sender = Intruder::join(&node, &[]).await;
        let mut chunk = Some(WholeChunk { parcels: parcels.into(), content: ContentChunk::new(chunk) });
        let (_asking, mut wire, mut responder) = be_pulled(&mut sender).await;
        while let Some(request) = wire.receive().await {
            if let Request::Ask(asks) = request {
                let claims = Claims(offered.map(|article| key_of(article)).into());
                wire.send(&Response::Answers(responder.answer(&claims, &asks).unwrap())).await;
                continue;
            }
            if let Some(chunk) = chunk.take() {
                let empty = [0, 1].map(|want| Parcel { want, edition: Edition::Pur, live: false, article: Vec::new() });
                wire.send(&(Response::Batch(Batch::pack(&empty).unwrap()), vec![chunk])).await;
            }
            wire.send(&Response::End).await;
        }
        assert!(chunk.is_none());
    });
    node
}

#[test]
fn a_chunk_with_a_smuggled_extra_or_oversized_article_is_refused() {
    let [first, second] = [1, 2].map(|n| article(n, "a.b", &"Asked for.\n".repeat(50)));
    let other = article(3, "a.b", &"Smuggled.\n".repeat(50));
    let oversized = article(2, "a.b", &"Smuggled.\n".repeat(7_000_000));
    let honest = deflated(&text_of(&[&first, &second]));
    let after_the_stream = [&honest[..], &deflated(&text_of(&[&other])), &honest[honest.len() - 8..]].concat();
    for (case, chunk, parcels, taken) in [
        ("honest", honest.clone(), &[0, 1][..], 2),
        ("in place of another", deflated(&text_of(&[&first, &other])), &[0, 1], 1),
        ("extra", deflated(&text_of(&[&first, &second, &other])), &[0, 1], 0),
        ("extra, with a parcel twice", deflated(&text_of(&[&first, &second, &other])), &[0, 1, 1], 0),
        ("extra, with no such parcel", deflated(&text_of(&[&first, &second, &other])), &[0, 1, 2], 0),
        ("text after the articles", deflated(&[&text_of(&[&first, &second])[..], b"Smuggled."].concat()), &[0, 1], 0),
        ("bytes after the stream", after_the_stream, &[0, 1], 0),
        ("oversized", deflated(&text_of(&[&first, &oversized])), &[0, 1], 0),
    ] {
        let node = node_that_was_sent([&first, &second], chunk.clone(), parcels);
        assert_eq!(node.count(), taken, "{case}");
        assert!(!text_of_packs(&node).contains("Smuggled"), "{case}");
        let pack = fs::read(node.data.join("archive/packs/000000000001-0.gz")).unwrap();
        assert_eq!(pack.windows(chunk.len()).any(|bytes| bytes == chunk), case == "honest", "{case}");
    }
}

/// These holdings claim each article on the day that is given with it.
struct DatedClaims(Vec<(Day, ShortKey)>);

impl DatedClaims {
    fn within(&self, cell: Cell) -> impl Iterator<Item = (Day, Item)> {
        self.0.iter().filter(move |&&(day, key)| cell.holds(day, key)).map(|&(day, key)| (day, Item { key, weight: 1 }))
    }
}

impl Holdings for DatedClaims {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(self.items(cell)?.into_iter().sum())
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let mut children = BTreeMap::<Cell, Tally>::new();
        for (day, item) in self.within(cell) {
            let tally = children.entry(cell.child_holding(day, item.key).unwrap()).or_default();
            *tally = *tally + item.into();
        }
        Ok(children.into_iter().collect())
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        Ok(self.within(cell).map(|(_, item)| item).collect())
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        Ok(self.items(cell)?.contains(&item))
    }
}

#[test]
fn the_next_questions_follow_the_last_request_and_a_damaged_chunk_is_still_asked_for_again() {
    let early = article(1, "a.b", "Early.\n");
    // The later year is too large to be listed whole, so its months are asked about after the early article is found.
    let [first_day, march, april] = ["1999-01-01", "2001-03-01", "2001-04-01"].map(|day| day.parse::<Day>().unwrap());
    let later = (0..17_000u128).map(|n| (if n % 2 == 0 { march } else { april }, n.to_le_bytes().into()));
    let claims = DatedClaims([(first_day, key_of(&early))].into_iter().chain(later).collect());
    let node = Node::serving(&[]);
    intrude(async {
        let mut sender = Intruder::join(&node, &[]).await;
        let (_asking, mut wire, mut responder) = be_pulled(&mut sender).await;
        // The loop ends with the request for the early article, which is left unanswered until more questions come.
        while let Request::Ask(asks) = wire.receive().await.unwrap() {
            wire.send(&Response::Answers(responder.answer(&claims, &asks).unwrap())).await;
        }
        let Some(Request::Ask(asks)) = wire.receive().await else { panic!("no questions came before the articles") };

        let mut damaged = deflated(&text_of(&[&early]));
        damaged[0] ^= 1;
        let chunk = WholeChunk { parcels: vec![0], content: ContentChunk::new(damaged) };
        let parcel = |article| [Parcel { want: 0, edition: Edition::Pur, live: false, article }];
        wire.send(&(Response::Batch(Batch::pack(&parcel(Vec::new())).unwrap()), vec![chunk])).await;
        wire.send(&Response::End).await;
        wire.send(&Response::Answers(responder.answer(&claims, &asks).unwrap())).await;

        let Some(Request::Fetch(wants)) = wire.receive().await else { panic!("the article was not asked for again") };
        assert_eq!(responder.resolve(&wants).unwrap(), [key_of(&early)]);
        wire.send(&Response::Batch(Batch::pack(&parcel(early.replace('\n', "\r\n").into())).unwrap())).await;
        wire.send(&Response::End).await;

        let Some(Request::Fetch(wants)) = wire.receive().await else { panic!("the later articles were not asked for") };
        let in_march: Vec<_> = claims.0.iter().filter(|&&(day, _)| day == march).map(|&(_, key)| key).collect();
        assert!(!wants.is_empty());
        assert!(responder.resolve(&wants).unwrap().iter().all(|key| in_march.contains(key)));
    });
    assert_eq!(node.count(), 1);
}
