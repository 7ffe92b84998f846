//! What a member can try, and gets nowhere with.

use std::{io, time::Duration};

use compeer_peering::{curation::Verdict, mesh::Body};
use compeer_protocol::{
    Edition, ShortKey, Time,
    mesh::{Batch, Notice, Outbox, Parcel, Purpose, Refusal, Request, Response, Trade, encode},
    pyramid::{Cell, Item, Period, Tally},
    reconcile::{Holdings, Responder, Tuning},
};
use serde_bytes::Bytes;
use tokio::time::timeout;

use crate::{
    harness::{Node, article, eventually},
    intruder::{Intruder, Wire, intrude, key_of, pull},
};

fn verdicts(node: &Node) -> usize {
    node.json(&["author", "verdicts"]).as_array().unwrap().len()
}

fn ruling(signer: &Intruder, outbox: &mut Outbox, verdict: Option<Verdict>) -> Notice {
    let body = Body::Verdict("Ansa <ansa@made-up.example>".parse().unwrap(), verdict);
    Notice::new(&signer.identity, 1, outbox.next_set(&[true])[0], Time(0), encode(&body))
}

/// Hands notices over in a trade. Gives whether the node went on with it.
async fn trade(intruder: &Intruder, sender: &Intruder, notices: &[&Notice]) -> bool {
    let mut wire = intruder.open(Purpose::Notices([1; 16])).await;
    assert!(matches!(wire.receive().await, Some(Trade::Heads(_))));
    wire.send(&Trade::Notices(sender.chain.clone(), notices.iter().copied().cloned().collect())).await;
    wire.send(&Trade::End).await;
    wire.send(&Trade::Heads(Vec::new())).await;
    wire.receive::<Trade>().await.is_some()
}

#[test]
fn a_notice_counts_once_and_only_from_its_signer() {
    let mut node = Node::serving(&[article(1, "a.b", "Text.\n")]);
    intrude(async {
        let (trusted, liar) = (Intruder::join(&node, &[]).await, Intruder::join(&node, &[]).await);
        node.json(&["member", "trust", &trusted.identity.id().brief()]);
        let mut forged = ruling(&liar, &mut Outbox::default(), Some(Verdict::Ban));
        assert!(trade(&liar, &liar, &[&forged]).await);
        forged.thread.sender = trusted.identity.id();
        assert!(!trade(&liar, &trusted, &[&forged]).await);
        assert_eq!(verdicts(&node), 0);

        let mut outbox = Outbox::default();
        let [ban, pardon] = [Some(Verdict::Ban), None].map(|verdict| ruling(&trusted, &mut outbox, verdict));
        assert!(trade(&liar, &trusted, &[&ban]).await);
        assert_eq!((verdicts(&node), &node.status("editions")["pur"]), (1, &0.into()));
        assert!(trade(&liar, &trusted, &[&pardon, &ban]).await);
        assert_eq!(verdicts(&node), 0);

        node.serve(&[]);
        let liar = Intruder::connect(&node, liar.identity, liar.chain).await;
        assert!(trade(&liar, &trusted, &[&ban]).await);
        assert_eq!((verdicts(&node), &node.status("editions")["pur"]), (0, &1.into()));
    });
}

#[test]
fn gossip_passes_on_nothing_forged_or_replayed() {
    let node = Node::serving(&[]);
    intrude(async {
        let (speaker, mut listener) = (Intruder::join(&node, &[]).await, Intruder::join(&node, &[]).await);
        let (mut outbox, mut genuine, mut heard) = (Outbox::default(), Vec::new(), Vec::new());
        // The listener takes a moment to become one that gossip is passed to, so this goes on until three have come.
        while heard.len() < 3 {
            let mut notice = ruling(&speaker, &mut outbox, None);
            genuine.push(encode(&notice));
            notice.issued = Time(1);
            // Bytes after a notice are ignored, so this is a replay that gossipsub does not know for one.
            let replay = [&genuine[0][..], &genuine.len().to_be_bytes()].concat();
            let replay = if genuine.len() > 1 { replay } else { Vec::new() };
            for bytes in [encode(&notice), replay, genuine[genuine.len() - 1].clone()] {
                speaker.say.send(bytes).await.unwrap();
            }
            while let Ok(Some(bytes)) = timeout(Duration::from_millis(100), listener.heard.recv()).await {
                heard.extend(bytes.starts_with(speaker.identity.id().as_bytes()).then_some(bytes));
            }
        }
        assert!(heard.iter().all(|bytes| genuine.contains(bytes)));
    });
}

#[test]
fn a_revoked_member_is_cut_off_in_mid_stream_and_stays_out() {
    let mut node = Node::serving(&[article(1, "a.b", "Text.\n")]);
    intrude(async {
        let intruder = Intruder::join(&node, &[]).await;
        let mut wire = intruder.open(pull()).await;
        node.json(&["member", "revoke", &intruder.identity.id().brief()]);
        assert!(wire.receive::<Response>().await.is_none());
        node.serve(&[]);
        let again = Intruder::connect(&node, intruder.identity, intruder.chain).await;
        assert_eq!(again.refusal().await, Some(Refusal::Revoked));
    });
}

#[test]
fn a_malformed_question_ends_only_its_own_stream() {
    let node = Node::serving(&[article(1, "a.b", "Text.\n")]);
    intrude(async {
        let intruder = Intruder::join(&node, &[]).await;
        // A request to ask, then for each cell the number of `Sift`, and its round, hashes, bits and `send_yours`.
        let sift = |hashes: u8, bits: &'static [u8], count| {
            (0u8, vec![(Cell::ROOT, 3u8, 0u8, hashes, Bytes::new(bits), false); count])
        };
        for (request, is_answered) in [
            (sift(7, &[], 1), false),
            (sift(0, &[0], 1), false),
            (sift(200, &[0], 1), false),
            (sift(7, &[0], 2), false),
            (sift(7, &[0], 100_000), false),
            (sift(7, &[0], 1), true),
        ] {
            let mut wire = intruder.open(pull()).await;
            wire.send(&request).await;
            assert_eq!(wire.receive::<Response>().await.is_some(), is_answered);
        }
    });
}

/// Has the node pull from the intruder, and gives the stream that asked, the pull's, and a responder for it.
async fn be_pulled(intruder: &mut Intruder) -> (Wire, Wire, Responder) {
    let asking = intruder.open(Purpose::PullFromMe(None)).await;
    let (Purpose::Pull(terms), wire) = intruder.accept(|purpose| matches!(purpose, Purpose::Pull(_))).await else {
        unreachable!()
    };
    (asking, wire, Responder::new(terms.salt, Tuning::default()))
}

/// Claims one article, in every cell.
struct Claim(ShortKey);

impl Holdings for Claim {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(self.items(cell)?.into_iter().sum())
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        Ok(cell.child_holding(Time(0).day(), self.0).into_iter().zip(self.tally(cell)).collect())
    }

    fn items(&self, _: Cell) -> io::Result<Vec<Item>> {
        Ok(vec![Item { key: self.0, weight: 1 }])
    }

    fn has(&self, _: Cell, item: Item) -> io::Result<bool> {
        Ok(item.key == self.0)
    }
}

#[test]
fn an_article_under_the_wrong_key_is_refused_and_the_right_one_still_comes() {
    let (promised, sent) = (article(1, "a.b", "Promised.\n"), article(2, "a.b", "Sent.\n"));
    let (node, honest) = (Node::serving(&[]), Node::new());
    intrude(async {
        let (mut liar, mut has_lied) = (Intruder::join(&node, &[]).await, false);
        let (_asking, mut wire, mut responder) = be_pulled(&mut liar).await;
        while let Some(request) = wire.receive().await {
            if let Request::Ask(asks) = request {
                wire.send(&Response::Answers(responder.answer(&Claim(key_of(&promised)), &asks).unwrap())).await;
            } else {
                let parcel = Parcel { want: 0, edition: Edition::Cur, live: true, article: sent.clone().into() };
                wire.send(&Response::Batch(Batch::pack(&[parcel]).unwrap())).await;
                has_lied = wire.send(&Response::End).await;
            }
        }
        assert!(has_lied && node.count() == 0);
    });
    honest.import(std::slice::from_ref(&promised));
    honest.json(&["join", &node.invite(&[])]);
    eventually("the true article comes", || node.has(&promised));
    assert_eq!(node.count(), 1);
}

/// Every cell is vast, and so are all its children.
struct Bottomless;

impl Holdings for Bottomless {
    fn tally(&self, _: Cell) -> io::Result<Tally> {
        let mut tally = Tally::default();
        tally.count = 1 << 40;
        Ok(tally)
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let (first, last) = cell.keys().into_inner();
        let [first, last] = [first, last].map(|key| u128::from_be_bytes(*key.as_bytes()));
        let key = |digit: u128| ShortKey::from((first + (last - first) / 16 * digit + digit).to_be_bytes());
        let mut children: Vec<_> = (0..16).filter_map(|digit| cell.child_holding(Time(0).day(), key(digit))).collect();
        children.dedup();
        children.into_iter().map(|child| Ok((child, self.tally(child)?))).collect()
    }

    fn items(&self, _: Cell) -> io::Result<Vec<Item>> {
        Ok(Vec::new())
    }

    fn has(&self, _: Cell, _: Item) -> io::Result<bool> {
        Ok(false)
    }
}

#[test]
fn endless_cells_are_cut_off() {
    let node = Node::serving(&[]);
    intrude(async {
        let mut liar = Intruder::join(&node, &[]).await;
        let (mut asking, mut wire, mut responder) = be_pulled(&mut liar).await;
        while let Some(Request::Ask(asks)) = wire.receive().await {
            wire.send(&Response::Answers(responder.answer(&Bottomless, &asks).unwrap())).await;
        }
        while let Some(response) = asking.receive().await {
            assert!(matches!(response, Response::Pulled { done: false, .. }));
        }

        let coverage = node.command(&["--json", "coverage"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
        let cells = Response::Cells(vec![("a.b".parse().unwrap(), Period::ALL, Tally::default()); 8192]);
        loop {
            let (purpose, mut wire) =
                liar.accept(|purpose| matches!(purpose, Purpose::Notices(_) | Purpose::Coverage(_))).await;
            if matches!(purpose, Purpose::Coverage(_)) {
                while wire.send(&cells).await {}
                break;
            }
            wire.send(&Trade::End).await;
        }
        assert!(String::from_utf8_lossy(&coverage.wait_with_output().unwrap().stdout).contains("endless cells"));
    });
}
