//! Stewards, tickets and keys: who decides for a federation, also against its founder.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    federation::{entry, member},
    harness::{Node, article, eventually},
};

fn stewards(node: &Node) -> Vec<String> {
    let list = node.json(&["steward", "list"]);
    let name = |steward: &Value| steward["name"].as_str().unwrap().trim_end_matches(".example").to_owned();
    list["stewards"].as_array().unwrap().iter().map(name).collect()
}

fn doctor_on_stewards(node: &Node) -> Value {
    let findings: Value = serde_json::from_slice(&node.run(&["--json", "doctor"], b"").stdout).unwrap();
    findings.as_array().unwrap().iter().find(|finding| finding["check"] == "stewards").unwrap()["level"].clone()
}

/// Starts these members, the first as the founder, and waits until they all know each other.
fn federation<const N: usize>(names: [&str; N]) -> [Node; N] {
    let mut nodes = Vec::<Node>::new();
    for name in names {
        nodes.push(member(name, &[], nodes.first()));
    }
    for (node, own) in nodes.iter().zip(names) {
        eventually("all know each other", || names.iter().all(|&name| name == own || !entry(node, name).is_null()));
    }
    nodes.try_into().ok().unwrap()
}

/// Makes birch and cedar stewards beside the founder alder.
fn appoint_two(alder: &Node, birch: &Node, cedar: &Node) {
    assert_eq!(alder.json(&["steward", "add", "birch"])["vote"]["decided"], true);
    assert_eq!(alder.json(&["steward", "add", "cedar"])["vote"]["votes_needed"], 1);
    eventually("it is a steward", || stewards(birch).len() == 2);
    birch.json(&["steward", "add", "cedar"]);
    for node in [alder, birch, cedar] {
        eventually("there are three", || stewards(node) == ["alder", "birch", "cedar"]);
    }
}

/// Copies a stopped node, as restoring its backup would.
fn copy_of(node: &Node) -> Node {
    let copy = Node::new();
    assert!(Command::new("cp").arg("-a").args([&node.data, &copy.data]).status().unwrap().success());
    copy
}

#[test]
fn a_majority_decides_while_the_founder_is_dead() {
    let [mut alder, birch, cedar, eve] = federation(["alder", "birch", "cedar", "eve"]);
    assert_eq!(doctor_on_stewards(&eve), "warning");
    birch.fails(&["steward", "add", "cedar"], "only the stewards");
    alder.fails(&["steward", "remove", "alder"], "the only steward");
    appoint_two(&alder, &birch, &cedar);
    assert_eq!(doctor_on_stewards(&birch), "ok");
    alder.fails(&["steward", "add", "cedar"], "a steward already");
    birch.fails(&["leave"], "first have it dismissed");
    alder.kill();

    assert_eq!(birch.json(&["federation", "set", "--copies", "5"])["copies"], 3);
    birch.json(&["steward", "withdraw"]);
    birch.fails(&["steward", "withdraw"], "no vote");
    birch.json(&["federation", "set", "--copies", "2"]);
    eventually("one vote stands", || {
        cedar.json(&["steward", "list"])["pending"][0]["command"] == "compeer federation set --copies 2"
    });
    assert_eq!(cedar.json(&["federation", "set", "--copies", "5"])["copies"], 3);
    cedar.json(&["federation", "set", "--copies", "2"]);
    eventually("the rule spreads", || eve.json(&["federation", "show"])["copies"] == 2);

    assert_eq!(birch.json(&["member", "revoke", "eve"])["tenure"], "member");
    cedar.json(&["member", "revoke", "eve"]);
    alder.serve(&[]);
    for node in [&alder, &birch, &cedar] {
        eventually("it is revoked", || entry(node, "eve")["tenure"] == "revoked");
    }
    eventually("it gets nothing more", || !eve.run(&["sync"], b"").status.success());
}

#[test]
fn a_founder_that_turns_on_the_others_from_an_old_backup_is_revoked() {
    let [mut alder, mut birch, mut cedar, mut dove] = federation(["alder", "birch", "cedar", "dove"]);
    dove.stop();
    alder.stop();
    let mut usurper = copy_of(&alder);
    alder.serve(&[]);
    appoint_two(&alder, &birch, &cedar);
    assert_eq!(alder.json(&["member", "revoke", "birch"])["tenure"], "member");
    for node in [&mut alder, &mut birch, &mut cedar] {
        node.kill();
    }

    // In the backup it is the only steward. Dove has heard nothing else, so it believes the revokes.
    for name in ["birch", "cedar"] {
        assert_eq!(usurper.json(&["member", "revoke", name])["tenure"], "revoked");
    }
    usurper.json(&["federation", "set", "--copies", "1"]);
    usurper.serve(&["--mesh", &alder.address("mesh").to_string()]);
    dove.serve(&[]);
    eventually("it hears the founder", || dove.json(&["federation", "show"])["copies"] == 1);
    birch.serve(&[]);
    cedar.serve(&[]);

    birch.fails(&["member", "revoke", "alder"], "add --keep-invited or --with-invited");
    birch.json(&["member", "revoke", "alder", "--keep-invited"]);
    cedar.json(&["member", "revoke", "alder", "--keep-invited"]);
    birch.serve(&[]);
    let newcomer = member("fir", &[], Some(&birch));
    let news = article(1, "a.b", "After the founder.\n");
    cedar.import(std::slice::from_ref(&news));
    for node in [&birch, &cedar, &dove, &newcomer] {
        eventually("all go on without it", || stewards(node) == ["birch", "cedar"] && node.has(&news));
        assert_eq!(node.json(&["federation", "show"])["copies"], 3);
    }
    assert!(entry(&dove, "alder")["tenure"] == "revoked" && entry(&dove, "birch")["tenure"] == "member");
    assert!(!usurper.has(&news));
}

#[test]
fn two_halves_that_decide_differently_agree_once_they_meet() {
    let [mut alder, mut birch, mut cedar, mut dove] = federation(["alder", "birch", "cedar", "dove"]);
    appoint_two(&alder, &birch, &cedar);
    alder.json(&["federation", "set", "--copies", "2"]);
    alder.json(&["steward", "add", "dove"]);
    for node in [&birch, &cedar] {
        eventually("it has both votes", || node.json(&["steward", "list"])["pending"].as_array().unwrap().len() == 2);
    }
    for node in [&mut alder, &mut cedar, &mut dove] {
        node.stop();
    }
    assert_eq!(birch.json(&["federation", "set", "--copies", "2"])["vote"]["decided"], true);
    birch.stop();
    cedar.serve(&[]);
    assert_eq!(cedar.json(&["steward", "add", "dove"])["vote"]["decided"], true);

    for node in [&mut alder, &mut birch, &mut dove] {
        node.serve(&[]);
    }
    // If the appointment comes first, the two votes for the rule are no longer a majority of the four.
    let state = |node: &Node| (stewards(node).len(), node.json(&["federation", "show"])["copies"].clone());
    eventually("all agree", || {
        state(&alder).0 == 4 && [&birch, &cedar, &dove].iter().all(|node| state(node) == state(&alder))
    });
}

#[test]
fn a_node_replaces_its_key_and_keeps_its_place() {
    let [alder, mut birch, cedar] = federation(["alder", "birch", "cedar"]);
    appoint_two(&alder, &birch, &cedar);
    let dove = member("dove", &[], Some(&birch));
    cedar.json(&["member", "trust", "birch"]);
    let open_ticket = birch.invite(&[]);
    birch.stop();
    let thief = copy_of(&birch);
    birch.serve(&[]);

    let replaced = birch.json(&["key", "replace"]);
    assert!(replaced["told"] == true && replaced["ended_tickets"] == 1, "{replaced}");
    birch.fails(&["key", "replace"], "restart");
    birch.serve(&[]);
    assert_eq!(birch.status("node"), replaced["node"]);
    for node in [&alder, &birch, &cedar] {
        eventually("the seat follows", || node.json(&["steward", "list"])["stewards"][1]["node"] == replaced["node"]);
    }
    let seen = entry(&cedar, "birch");
    assert!(seen["node"] == replaced["node"] && seen["trusted"] == true && seen["steward"] == true, "{seen}");
    assert!(!thief.run(&["sync"], b"").status.success());
    birch.fails(&["ticket", "withdraw", "0123456789"], "no such ticket");
    assert!(!Node::new().run(&["join", &open_ticket], b"").status.success());

    let news = article(1, "a.b", "Under the new key.\n");
    birch.import(std::slice::from_ref(&news));
    eventually("it still takes part", || dove.has(&news));
    assert_eq!(birch.json(&["member", "revoke", "dove"])["tenure"], "revoked");
    eventually("its revoke counts", || entry(&cedar, "dove")["tenure"] == "revoked");
}

#[test]
fn the_only_member_that_can_be_dialled_replaces_its_key() {
    let mut alder = member("alder", &[article(1, "a.b", "One.\n")], None);
    let mut birch = Node::new();
    birch.serve(&["--mesh", "off"]);
    birch.json(&["join", &alder.invite(&[])]);
    eventually("they have a link", || entry(&birch, "alder")["connected"] == true);
    let replaced = alder.json(&["key", "replace"]);
    alder.serve(&[]);
    assert_eq!(alder.json(&["federation", "set", "--copies", "2"])["stewards"], json!([replaced["node"]]));
    eventually("it is found again", || birch.json(&["federation", "show"])["copies"] == 2);
}

#[test]
fn tickets_are_listed_and_withdrawn() {
    let alder = member("alder", &[], None);
    let for_three = alder.invite(&["--uses", "3"]);
    let birch = member("birch", &[], None);
    birch.json(&["join", &for_three]);
    let other = alder.invite(&[]);
    let tickets = alder.json(&["ticket", "list"]);
    let used = tickets.as_array().unwrap().iter().find(|ticket| ticket["uses"] == 3).unwrap();
    assert!(used["state"] == "open" && used["names"] == json!(["birch.example"]), "{tickets}");

    assert_eq!(alder.json(&["ticket", "withdraw", &used["id"].as_str().unwrap()[..12]])[0]["state"], "withdrawn");
    alder.json(&["ticket", "withdraw", &other]);
    alder.fails(&["ticket", "withdraw", &other], "already");
    alder.fails(&["ticket", "withdraw", &birch.invite(&[])], "no such ticket");
    alder.fails(&["ticket", "withdraw", &alder.invite(&["--anyone"])], "no-guests");
    for ticket in [&for_three, &other] {
        Node::new().fails(&["join", ticket], "withdrawn");
    }
    assert_eq!(birch.json(&["sync"])["level"], true);
}
