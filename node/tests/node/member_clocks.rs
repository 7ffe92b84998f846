//! Members whose clocks are wrong. These tests need the package `faketime`.

use std::{path::PathBuf, process::Command};

use compeer_protocol::mesh::{Notice, decode};

use crate::{
    federation::member,
    harness::{Node, article, eventually, program},
    intruder::{Intruder, intrude},
};

/// The `faketime` command would stay between the test and the node, and fails if a killed process once had its id.
fn libfaketime() -> PathBuf {
    let folders = std::fs::read_dir("/usr/lib").unwrap().flatten().map(|folder| folder.path());
    let mut candidates = folders.chain(["/usr/lib".into()]).map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    candidates.find(|library| library.exists()).expect("the package faketime is installed")
}

/// Serves with the wall clock moved by an offset such as `+1y`.
fn serve_at(node: &mut Node, offset: &str) {
    let mut command = Command::new(program());
    command.env("LD_PRELOAD", libfaketime());
    command.env("FAKETIME", offset).env("FAKETIME_DONT_FAKE_MONOTONIC", "1").arg("--data").arg(&node.data);
    node.serve_by(command, &[]);
}

/// Makes the node announce a new article, and returns that notice.
async fn news(node: &Node, listener: &mut Intruder) -> Notice {
    loop {
        node.import(&[article(rand::random::<u16>().into(), "a.b", "News.\n")]);
        if let Ok(Some(bytes)) = tokio::time::timeout(std::time::Duration::from_secs(1), listener.heard.recv()).await {
            return decode(&bytes).unwrap();
        }
    }
}

#[test]
fn news_is_not_dated_before_that_of_a_run_with_a_fast_clock() {
    let mut node = Node::serving(&[]);
    intrude(async {
        let Intruder { identity, chain, .. } = Intruder::join(&node, &[]).await;
        let mut heard = Vec::new();
        for offset in ["+1y", "+0"] {
            serve_at(&mut node, offset);
            heard.push(news(&node, &mut Intruder::connect(&node, identity.clone(), chain.clone()).await).await);
        }
        assert!(heard[1].issued < heard[0].issued && heard[1].thread.epoch > heard[0].thread.epoch);
    });
}

#[test]
fn a_request_from_a_member_with_a_slow_clock_is_answered() {
    let mut alder = member("alder", &[article(1, "a.b", "One.\n")], None);
    let mut birch = member("birch", &[], None);
    birch.json(&["join", &alder.invite(&[]), "--groups", "c.*"]);
    alder.stop();
    serve_at(&mut birch, "-1y");
    birch.run(&["retransfer", "--here", "--groups", "a.*"], b"");
    assert_eq!(birch.count(), 0);
    alder.serve(&[]);
    eventually("the request is answered", || birch.count() == 1);
}

#[test]
fn a_ticket_from_a_fast_clock_lasts_only_its_days() {
    let mut inviter = Node::new();
    serve_at(&mut inviter, "+1y");
    let ticket = inviter.invite(&["--uses", "2"]);
    serve_at(&mut inviter, "+0");
    Node::new().json(&["join", &ticket]);
    serve_at(&mut inviter, "+8d");
    Node::new().fails(&["join", &ticket], "has expired");
}
