//! Members that break the mesh protocol gain nothing, and do the node no harm.

use std::{io, iter, time::Duration};

use compeer_peering::{
    curation::Verdict,
    mesh::{Body, Profile},
};
use compeer_protocol::{
    Edition, MessageId, Scope, ShortKey, Time,
    mesh::{
        Batch, Chain, Greeting, Hello, Identity, MAX_NOTICE_BYTES, Notice, Outbox, Parcel, Purpose, Refusal, Request,
        Response, Revoke, Ticket, Trade, encode,
    },
    pyramid::{Cell, Item, Period, Tally},
    reconcile::{Holdings, Responder, Tuning},
};
use serde_bytes::Bytes;
use tokio::time::timeout;

use crate::{
    harness::{Node, Process, article, eventually, id_of},
    intruder::{Intruder, Wire, admit, intrude, key_of, notices, pull},
};

fn verdicts(node: &Node) -> usize {
    node.json(&["author", "verdicts"]).as_array().unwrap().len()
}

fn ruling(signer: &Intruder, outbox: &mut Outbox, verdict: Option<Verdict>) -> Notice {
    let body = Body::Verdict("Ansa <ansa@made-up.example>".parse().unwrap(), verdict);
    Notice::new(&signer.identity, 1, outbox.next_set(&[true])[0], Time(0), encode(&body))
}

async fn trade(intruder: &Intruder, sender: &Intruder, notices: &[&Notice]) -> bool {
    intruder.trade(&sender.chain, &notices.iter().copied().cloned().collect::<Vec<_>>()).await
}

#[test]
fn a_notice_counts_once_and_only_from_its_signer() {
    let mut node = Node::serving(&[article(1, "a.b", "Text.\n")]);
    intrude(async {
        let trusted = Intruder::join(&node, &[]).await;
        let liar = Intruder::join(&node, &[]).await;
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
        let speaker = Intruder::join(&node, &[]).await;
        let mut listener = Intruder::join(&node, &[]).await;
        let mut outbox = Outbox::default();
        let mut genuine = Vec::new();
        let mut heard = Vec::new();
        // Gossip reaches the listener only after a moment, so the speaker goes on until three notices have arrived.
        while heard.len() < 3 {
            let mut notice = ruling(&speaker, &mut outbox, None);
            genuine.push(encode(&notice));
            notice.issued = Time(1);
            // Bytes after a notice are ignored, so adding some makes a replay that gossipsub takes for a new message.
            let replay = [&genuine[0][..], &genuine.len().to_be_bytes()].concat();
            let replay = if genuine.len() > 1 { replay } else { Vec::new() };
            for bytes in [encode(&notice), replay, genuine[genuine.len() - 1].clone()] {
                speaker.say.send(bytes).await.unwrap();
            }
            while let Ok(Some(bytes)) = timeout(Duration::from_millis(100), listener.heard.recv()).await {
                if bytes.starts_with(speaker.identity.id().as_bytes()) {
                    heard.push(bytes);
                }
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
        // The request is encoded by hand: the tag of `Ask`, then for each cell the tag of `Sift`, its round, hashes, bits and `send_yours`.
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

/// Makes the node pull from the intruder. Returns the stream that asked for it, the pull's stream, and a responder.
pub(crate) async fn be_pulled(intruder: &mut Intruder) -> (Wire, Wire, Responder) {
    let asking = intruder.open(Purpose::PullFromMe(None)).await;
    let (Purpose::Pull(terms), wire) = intruder.accept(|purpose| matches!(purpose, Purpose::Pull(_))).await else {
        unreachable!()
    };
    (asking, wire, Responder::new(terms.salt, Tuning::default()))
}

/// These holdings claim to have the same article in every cell.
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
    let promised = article(1, "a.b", "Promised.\n");
    let sent = article(2, "a.b", "Sent.\n");
    let node = Node::serving(&[]);
    let honest = Node::new();
    intrude(async {
        let mut liar = Intruder::join(&node, &[]).await;
        let mut has_lied = false;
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

/// These holdings claim that every cell is huge, and so are all its children.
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
        let cells =
            std::sync::Arc::new(Response::Cells(vec![("a.b".parse().unwrap(), Period::ALL, Tally::default()); 8192]));
        // The node also asks by itself, so every stream gets the same answer.
        tokio::spawn(async move {
            loop {
                let (purpose, mut wire) =
                    liar.accept(|purpose| matches!(purpose, Purpose::Notices(_) | Purpose::Coverage(_))).await;
                let cells = cells.clone();
                if matches!(purpose, Purpose::Coverage(_)) {
                    tokio::spawn(async move { while wire.send(&*cells).await {} });
                } else {
                    wire.send(&Trade::End).await;
                }
            }
        });
        let output = tokio::task::spawn_blocking(|| coverage.wait_with_output()).await.unwrap().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("endless cells"));
    });
}

#[test]
fn a_question_about_a_cell_within_another_is_refused() {
    const CHILDREN: u8 = 1;
    let node = Node::serving(&[article(1, "a.b", "Text.\n")]);
    intrude(async {
        let intruder = Intruder::join(&node, &[]).await;
        let day = Time(915_148_800).day();
        let whole_day = Cell::from(Period::holding(day)[3]);
        let [first, last] = [0, 255].map(|byte| whole_day.child_holding(day, [byte; 16].into()).unwrap());
        for (cells, is_answered) in [([whole_day, last], false), ([first, last], true)] {
            let mut wire = intruder.open(pull()).await;
            wire.send(&(0u8, cells.map(|cell| (cell, CHILDREN)).to_vec())).await;
            assert_eq!(wire.receive::<Response>().await.is_some(), is_answered);
        }
    });
}

#[test]
fn a_scope_of_endless_wildmats_is_not_taken_from_a_profile() {
    let node = Node::serving(&[]);
    intrude(async {
        let liar = Intruder::join(&node, &[]).await;
        let profile = |name: &str, wildmats| {
            let groups = (0..wildmats).map(|n| format!("{n}").parse().unwrap()).collect();
            let wanted = Scope { groups, ..Scope::of(Edition::Raw) };
            encode(&Body::Profile(Profile { name: name.parse().unwrap(), wanted }))
        };
        let profiles = notices(&liar.identity, 1, [profile("modest.example", 3), profile("vast.example", 9000)]);
        assert!(liar.trade(&liar.chain, &profiles).await);
        assert_eq!(node.json(&["member", "list"])[0]["name"], "modest.example");
    });
}

fn tenure(node: &Node, chain: &Chain) -> String {
    let members = node.json(&["member", "list"]);
    let entry = members.as_array().unwrap().iter().find(|member| member["node"] == chain.member().to_string());
    entry.map_or("unknown", |member| member["tenure"].as_str().unwrap()).to_owned()
}

fn revoke(chain: &Chain, survivors: &[&Chain]) -> Vec<u8> {
    encode(&Body::Revoke(Revoke {
        admit: chain.hash(),
        survivors: survivors.iter().map(|chain| chain.hash()).collect(),
    }))
}

#[test]
fn one_who_has_left_revokes_nobody_whatever_date_it_claims() {
    let mut node = Node::serving(&[]);
    intrude(async {
        let leaver = Intruder::join(&node, &[]).await;
        let carrier = Intruder::join(&node, &[]).await;
        let [(_, stays), (_, put_out)] = [(); 2].map(|()| admit(&leaver.identity, &leaver.chain));
        let say = async |epoch, bodies: Vec<Vec<u8>>| {
            assert!(carrier.trade(&leaver.chain, &notices(&leaver.identity, epoch, bodies)).await);
        };
        say(10, [&stays, &put_out].map(|chain| encode(&Body::Admit(chain.clone()))).into()).await;
        say(20, vec![revoke(&put_out, &[]), revoke(&leaver.chain, &[&stays, &put_out])]).await;
        for (epoch, body) in [
            (30, revoke(&stays, &[])),
            (31, revoke(&leaver.chain, &[])),
            (15, revoke(&stays, &[])),
            (16, revoke(&leaver.chain, &[])),
            (17, revoke(&leaver.chain, &[&stays, &put_out])),
        ] {
            say(epoch, vec![body]).await;
            assert_eq!(tenure(&node, &stays), "member", "epoch {epoch}");
        }
        node.stop();
        assert_eq!([&leaver.chain, &stays, &put_out].map(|chain| tenure(&node, chain)), ["left", "member", "revoked"]);
    });
}

#[test]
fn a_branch_that_fills_the_board_makes_way_for_the_notices_of_others() {
    let articles = [article(1, "a.b", "One.\n"), article(2, "a.b", "Two.\n")];
    let mut node = Node::serving(&articles);
    intrude(async {
        let flooder = Intruder::join(&node, &[]).await;
        let honest = Intruder::join(&node, &[]).await;
        node.json(&["member", "trust", &honest.identity.id().brief()]);
        for _ in 0..4 {
            let (key, chain) = admit(&flooder.identity, &flooder.chain);
            assert!(flooder.trade(&chain, &notices(&key, 1, iter::repeat_n(vec![99; MAX_NOTICE_BYTES], 275))).await);
        }
        let key = id_of(&articles[0]).parse::<MessageId>().unwrap().key();
        assert!(honest.trade(&honest.chain, &notices(&honest.identity, 1, [encode(&Body::Takedown(key))])).await);
        assert_eq!(node.count(), 1);
    });
    // The node still has room for its own admissions and takedowns, and they all outlast a restart.
    intrude(async { drop(Intruder::join(&node, &[]).await) });
    node.json(&["takedown", id_of(&articles[1])]);
    node.stop();
    assert_eq!(node.count(), 0);
}

#[test]
fn a_branch_that_fills_the_roster_makes_way_for_newcomers() {
    let node = Node::serving(&[]);
    intrude(async {
        let flooder = Intruder::join(&node, &[]).await;
        let honest = Intruder::join(&node, &[]).await;
        // The flooder's invitees are blocked, so that the node does not spend the test on dialling them all.
        node.json(&["member", "block", &flooder.identity.id().brief(), "--with-invited"]);
        let admits = (0..4100).map(|_| encode(&Body::Admit(admit(&flooder.identity, &flooder.chain).1)));
        assert!(honest.trade(&flooder.chain, &notices(&flooder.identity, 1, admits)).await);

        let (key, chain) = admit(&honest.identity, &honest.chain);
        assert!(honest.trade(&chain, &notices(&key, 1, [vec![99]])).await);
        assert_eq!(tenure(&node, &chain), "member");
        let secret = node.invite(&[]).parse::<Ticket>().unwrap().secret.unwrap();
        let stranger = Intruder::connect(&node, Identity::from_seed([7; 32]), chain).await;
        assert!(matches!(stranger.greet(&Hello::Join(secret)).await.0, Greeting::Admitted(_)));
        assert_eq!(node.json(&["member", "list"]).as_array().unwrap().len(), 4096);
    });
}

#[test]
fn the_connection_of_a_members_earlier_run_is_closed_at_once() {
    let node = Node::serving(&[]);
    intrude(async {
        let member = Intruder::join(&node, &[]).await;
        let (identity, chain) = admit(&member.identity, &member.chain);
        assert!(member.trade(&chain, &notices(&identity, 1, [vec![99]])).await);
        let earlier = Intruder::connect(&node, identity.clone(), chain.clone()).await;
        let mut wire = earlier.open(Purpose::Watch { scope: Scope::of(Edition::Raw), is_chosen: true }).await;
        let _later = Intruder::connect(&node, identity, chain).await;
        assert!(wire.receive::<Response>().await.is_none());
    });
}

#[test]
fn members_that_stall_do_not_keep_a_sync_from_the_others() {
    let node = Node::serving(&[]);
    intrude(async {
        let mut stallers = Vec::new();
        for _ in 0..5 {
            stallers.push(Intruder::join(&node, &[]).await);
        }
        let _sync = Process(node.command(&["sync"]).spawn().unwrap());
        // The node pulls from only four members at a time, and none of these members ever answers a question.
        let stall = async |staller: &mut Intruder| loop {
            match staller.accept(|purpose| matches!(purpose, Purpose::Notices(_) | Purpose::Pull(_))).await {
                (Purpose::Pull(terms), wire) if terms.wants_size => return wire,
                (Purpose::Notices(_), mut wire) => _ = wire.send(&Trade::End).await,
                _ => {}
            }
        };
        let mut wires = futures::future::join_all(stallers.iter_mut().map(stall)).await;
        for wire in &mut wires {
            assert!(matches!(wire.receive().await, Some(Request::Ask(_))));
            assert!(timeout(Duration::from_millis(100), wire.receive::<Request>()).await.is_err(), "it was given up");
        }
    });
}
