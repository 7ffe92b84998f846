//! Federations of several nodes, which keep in sync without an operator's commands.

use std::{collections::BTreeSet, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Node, article, eventually, header, id_of, workload};

/// Starts a node named `{name}.example` with these articles. If there is an inviter, the node joins its federation.
pub(crate) fn member(name: &str, articles: &[String], inviter: Option<&Node>) -> Node {
    let mut node = Node::new();
    node.json(&["init", "--name", &format!("{name}.example")]);
    node.import(articles);
    node.serve(&[]);
    if let Some(inviter) = inviter {
        node.json(&["join", &inviter.invite(&[])]);
    }
    node
}

/// The entry for `{name}.example` in the node's list of members.
pub(crate) fn entry(node: &Node, name: &str) -> Value {
    let members = node.json(&["member", "list"]);
    let is_meant = |member: &&Value| member["name"] == format!("{name}.example");
    members.as_array().unwrap().iter().find(is_meant).cloned().unwrap_or_default()
}

fn year_of(article: &str) -> u32 {
    header(article, "Date").split(' ').nth(3).unwrap().parse().unwrap()
}

#[test]
fn twelve_nodes_in_a_chain_end_with_what_each_wants_though_the_founder_dies() {
    type Wants = (&'static [&'static str], fn(&str) -> bool);
    const SCOPES: [Wants; 4] = [
        (&[], |_| true),
        (&["--groups", "demo.sci.*"], |article| header(article, "Newsgroups").contains(".sci.")),
        (&["--since", "2005-01-01"], |article| year_of(article) >= 2005),
        (&["--groups", "*.rec.*", "--until", "1999-12-31"], |article| {
            header(article, "Newsgroups").contains(".rec.") && year_of(article) < 2000
        }),
    ];
    let all = workload(1, 1200);
    let mut nodes = Vec::<Node>::new();
    for n in 0..12 {
        let mut node = Node::new();
        // Two links are too few to reach every member, so members must also learn of new articles through others.
        node.configure("[mesh]\nlinks = 2\n");
        node.import(&all.iter().skip(n).step_by(12).cloned().collect::<Vec<_>>());
        node.serve(&[]);
        if let Some(inviter) = nodes.last() {
            node.json(&[&["join", &inviter.invite(&[])], SCOPES[n % 4].0].concat());
        }
        nodes.push(node);
        if n == 5 {
            nodes[0].kill();
        }
    }
    let news: Vec<_> =
        (1..12).map(|n| article(n, ["demo.sci.moths", "demo.rec.bread"][n as usize % 2], "News.\n")).collect();
    for (node, article) in nodes[1..].iter().zip(&news) {
        node.feed(std::slice::from_ref(article));
    }
    for (n, node) in nodes.iter().enumerate().skip(1) {
        let own: Vec<_> = all.iter().skip(n).step_by(12).chain([&news[n - 1]]).collect();
        let due: BTreeSet<_> = all.iter().chain(&news).filter(|article| SCOPES[n % 4].1(article)).chain(own).collect();
        eventually(&format!("node {n} has all that it wants"), || node.count() >= due.len());
        assert_eq!(node.count(), due.len());
        node.connect().assert_has(due);
        assert_eq!(node.json(&["member", "list"]).as_array().unwrap().len(), 11);
    }
}

#[test]
fn a_newcomer_backfills_from_three_holders_and_outlives_one() {
    let all = workload(1, 9000);
    let mut holders = Vec::<Node>::new();
    for name in ["alder", "birch", "cedar"] {
        let mut holder = member(name, &all, holders.first());
        // The upload is slow enough that the backfill is still under way when a node is killed.
        holder.configure("[mesh]\nupload_rate = \"64 KiB\"\n");
        holder.serve(&[]);
        holders.push(holder);
    }
    let newcomer = member("damson", &[], None);
    let join = newcomer.command(&["--json", "join", &holders[0].invite(&[])]).stdout(Stdio::piped()).spawn().unwrap();
    let has_sent = |name| entry(&newcomer, name)["fetched"].as_u64() > Some(0);
    eventually("each holder has sent some", || ["alder", "birch", "cedar"].into_iter().all(has_sent));
    holders[1].kill();
    assert!(newcomer.count() < all.len());
    let report: Value = serde_json::from_slice(&join.wait_with_output().unwrap().stdout).unwrap();
    // What a holder is slow to send is asked of another too, and how much that is depends on the machine's load.
    assert!(report["fetched"] == all.len() && report["duplicates"].as_u64() < Some(all.len() as u64), "{report}");
    assert_eq!(newcomer.status("root"), holders[0].status("root"));
}

#[test]
fn verdicts_and_takedowns_bind_only_those_who_trust_and_can_be_undone() {
    let all = [article(1, "a.b", "One.\n"), article(2, "a.b", "Two.\n")];
    let judge = member("judge", &all, None);
    let mut follower = member("follower", &[], Some(&judge));
    let doubter = member("doubter", &[], Some(&judge));
    let editions = |node: &Node| ["pur", "raw"].map(|edition| node.status("editions")[edition].as_u64().unwrap());
    follower.json(&["member", "trust", "judge.example"]);
    judge.json(&["takedown", id_of(&all[0]), "--purge"]);
    judge.json(&["author", "ban", id_of(&all[1])]);
    eventually("the follower obeys", || editions(&follower) == [0, 1]);
    assert_eq!((editions(&doubter), follower.json(&["sync"])["fetched"].as_u64()), ([2, 2], Some(0)));

    // With nobody to fetch from, the article can come back only from the follower's own packs.
    drop((judge, doubter));
    follower.json(&["member", "distrust", "judge.example"]);
    assert_eq!(editions(&follower), [2, 2]);
    follower.json(&["reindex"]);
    follower.serve(&[]);
    follower.connect().assert_has(&all);
    follower.json(&["member", "trust", "judge.example"]);
    assert_eq!(editions(&follower), [0, 1]);
}

#[test]
fn a_revoke_holds_at_every_member_and_may_spare_the_invited() {
    let alder = member("alder", &[], None);
    let birch = member("birch", &[], Some(&alder));
    let cedar = member("cedar", &[], Some(&birch));
    let unused = birch.invite(&[]);
    eventually("the founder knows the third", || !entry(&alder, "cedar").is_null());
    cedar.fails(&["member", "revoke", "birch.example", "--with-invited"], "did not come in through this node");
    alder.fails(&["member", "revoke", "birch.example"], "--keep-invited");
    alder.json(&["member", "revoke", "birch.example", "--keep-invited"]);
    eventually("the third hears of it", || entry(&cedar, "birch")["tenure"] == "revoked");
    alder.feed(&[article(1, "a.b", "For members.\n")]);
    eventually("the third still gets news", || cedar.count() == 1);
    birch.fails(&["sync"], "no longer a member");
    let late = Node::new();
    late.run(&["join", &unused], b"");
    assert_eq!((birch.count(), late.count()), (0, 0));
    assert_eq!(birch.json(&["join", &cedar.invite(&[])])["fetched"], 1);
}

#[test]
fn an_operator_can_narrow_block_and_ration_a_member() {
    let alder = member("alder", &[], None);
    let birch = Node::new();
    birch.json(&["init", "--name", "birch.example"]);
    birch.json(&["join", &alder.invite(&[])]);
    alder.import(&[article(1, "a.b", "One.\n"), article(2, "c.d", "Two.\n")]);
    alder.json(&["member", "limit", "birch.example", "--groups", "a.*"]);
    assert_eq!(birch.json(&["sync"])["fetched"], 1);
    alder.json(&["member", "block", "birch.example"]);
    birch.fails(&["sync"], "has blocked this node");
    alder.json(&["member", "unblock", "birch.example"]);
    alder.json(&["member", "limit", "birch.example", "--groups", "*", "--quota", "10"]);
    birch.fails(&["sync"], "quota");
    alder.json(&["member", "limit", "birch.example", "--quota", "0"]);
    assert_eq!(birch.json(&["sync"])["fetched"], 1);
    alder.fails(&["member", "trust", "nobody.example"], "there is no member");
}

#[test]
fn guests_read_what_the_operator_opens_and_do_not_join() {
    let host = member("host", &[article(1, "a.b", "Open.\n"), article(2, "c.d", "Closed.\n")], None);
    let guest = Node::new();
    let ticket = host.invite(&["--anyone", "--groups", "a.*"]);
    assert_eq!(guest.json(&["join", &ticket])["fetched"], 1);
    assert_eq!([&host, &guest].map(|node| node.status("peers")), [json!([]), json!([])]);
    host.json(&["member", "no-guests"]);
    guest.fails(&["join", &ticket], "no longer lets guests read");
}

#[test]
fn scope_retransfer_and_coverage_go_by_group_and_year() {
    let all = [
        article(1, "a.b", "One.\n"),
        article(2, "c.d", "Two.\n"),
        article(3, "e.f", "Three.\n"),
        article(600_000, "a.b", "Late.\n"),
    ];
    let mut alder = member("alder", &all, None);
    let birch = member("birch", &[article(4, "a.b", "Own.\n")], None);
    alder.json(&["scope", "--groups", "c.*"]);
    birch.json(&["join", &alder.invite(&[]), "--groups", "a.*", "--until", "1999-12-31"]);
    let cells = birch.json(&["coverage", "--groups", "a.*"])["cells"].clone();
    let figures = |cell: &Value| ["year", "total", "held", "single"].map(|name| cell[name].as_u64().unwrap());
    assert_eq!(cells.as_array().unwrap().iter().map(figures).collect::<Vec<_>>(), [[1999, 2, 2, 1], [2000, 1, 0, 1]]);

    birch.json(&["scope", "--all", "--groups", "a.*"]);
    eventually("a wider scope is fetched", || birch.has(&all[3]));
    assert_eq!(birch.json(&["retransfer", "--here", "--groups", "c.*"])["fetched"], 1);
    // An offer brings only what the member wants.
    assert_eq!(alder.json(&["retransfer", "birch.example", "e.*"])["accepted"], 0);
    alder.add_user("keeper", &["--operator"]);
    alder.connect().expect("X-RETRANSFER-TO birch.example e.*", "502");
    alder.log_in("keeper").expect("X-RETRANSFER-TO birch.example e.*", "290");

    // A member that holds the articles, but was stopped, answers the notice when it is back.
    alder.stop();
    birch.run(&["retransfer", "--here", "--groups", "e.*"], b"");
    assert_eq!(birch.count(), 4);
    alder.serve(&[]);
    eventually("the request is answered", || birch.has(&all[2]));
}

#[test]
fn a_founder_can_leave_and_found_or_join_another_federation() {
    let alder = member("alder", &[article(1, "a.b", "One.\n")], None);
    let birch = member("birch", &[], Some(&alder));
    let cedar = member("cedar", &[], Some(&alder));
    assert_eq!(alder.json(&["leave"])["told"], true);
    eventually("all know", || [&birch, &cedar].iter().all(|node| entry(node, "alder")["tenure"] == "left"));
    birch.feed(&[article(2, "a.b", "Two.\n")]);
    eventually("the rest carry on", || cedar.count() == 2);
    alder.fails(&["sync"], "in no federation");
    // A federation that the node founds after leaving is a new one.
    let other = member("other", &[article(3, "a.b", "Three.\n")], None);
    let mut damson = member("damson", &[], Some(&alder));
    assert_eq!((damson.count(), damson.status("peers").as_array().unwrap().len()), (1, 1));
    damson.stop();
    alder.json(&["leave", "--force"]);
    assert_eq!((alder.json(&["join", &other.invite(&[])])["fetched"].as_u64(), alder.count()), (Some(1), 2));
}

#[test]
fn members_link_over_ipv6() {
    let mut alder = Node::new();
    let birch = member("birch", &[], None);
    alder.serve(&["--mesh", "[::1]:0"]);
    birch.json(&["join", &alder.invite(&[])]);
    alder.feed(&[article(1, "a.b", "One.\n")]);
    eventually("news comes", || birch.count() == 1);
}

/// Runs a command, and returns everything that it prints.
fn words(node: &Node, args: &[&str]) -> String {
    let output = node.run(args, b"");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_blocked_founder_neither_revokes_nor_takes_down() {
    let post = article(1, "a.b", "One.\n");
    let alder = member("alder", std::slice::from_ref(&post), None);
    let mut birch = member("birch", &[], Some(&alder));
    let cedar = member("cedar", &[], Some(&alder));
    birch.json(&["member", "trust", "alder.example"]);
    birch.json(&["member", "block", "alder.example"]);
    cedar.json(&["member", "block", "alder.example"]);
    alder.json(&["takedown", id_of(&post)]);
    alder.json(&["member", "revoke", "cedar.example"]);
    // A newcomer carries the founder's notices past the block.
    let damson = member("damson", &[], Some(&alder));
    eventually("the newcomer is level with the blocker", || {
        damson.json(&["sync"])["reached"] == 2 && !entry(&birch, "damson").is_null()
    });
    assert_eq!([&birch, &damson].map(|node| entry(node, "cedar")["tenure"] == "member"), [true, false]);
    birch.serve(&[]);
    cedar.feed(&[article(2, "a.b", "Two.\n")]);
    eventually("the two carry on", || birch.count() == 2);

    assert!(words(&birch, &["member", "unblock", "alder.example"]).contains("is revoked"));
    assert_eq!(birch.count(), 1);
    assert!(words(&birch, &["member", "block", "alder.example"]).contains("is a member here again"));
}

#[test]
fn blocking_a_founder_does_not_let_in_those_whom_its_victims_had_revoked() {
    let alder = member("alder", &[], None);
    let mut birch = member("birch", &[], Some(&alder));
    let mut cedar = member("cedar", &[], Some(&alder));
    let _damson = member("damson", &[], Some(&cedar));
    eventually("the newcomer is known", || !entry(&birch, "damson").is_null() && !entry(&cedar, "damson").is_null());
    let [cedar_key, damson_key] = ["cedar", "damson"].map(|name| entry(&birch, name)["node"].clone());
    let tenure = |node: &Node, key: &serde_json::Value| {
        let members = node.json(&["member", "list"]);
        members.as_array().unwrap().iter().find(|member| member["node"] == *key).unwrap()["tenure"].clone()
    };
    cedar.json(&["member", "revoke", "damson.example"]);
    eventually("the first revoke is heard", || tenure(&birch, &damson_key) == "revoked");
    cedar.kill();
    alder.json(&["member", "revoke", "cedar.example", "--with-invited"]);
    eventually("the second revoke is heard", || tenure(&birch, &cedar_key) == "revoked");
    birch.serve(&[]);
    birch.json(&["member", "block", "alder.example"]);
    birch.serve(&[]);
    assert_eq!([tenure(&birch, &cedar_key), tenure(&birch, &damson_key)], ["member", "revoked"]);
}

#[test]
fn a_serving_guest_follows_its_host_until_it_leaves() {
    let host = member("host", &[article(1, "a.b", "One.\n")], None);
    let mut guest = Node::new();
    guest.json(&["join", &host.invite(&["--anyone", "--groups", "a.*"]), "--groups", "*.b"]);
    host.import(&[article(2, "a.b", "Two.\n"), article(3, "a.c", "Unwanted.\n"), article(4, "c.b", "Closed.\n")]);
    let report = guest.json(&["sync"]);
    assert!(report["fetched"] == 1 && report["level"] == true, "{report}");

    guest.serve(&[]);
    host.feed(&[article(5, "a.b", "Five.\n")]);
    eventually("news comes by itself", || guest.count() == 3);
    host.json(&["member", "no-guests"]);
    eventually("the guest says why it is behind", || words(&guest, &["status"]).contains("no longer lets guests read"));
    guest.fails(&["sync"], "no longer lets guests read");
    assert_eq!(guest.json(&["leave"])["hosts"], 1);
    guest.fails(&["sync"], "in no federation");
}

#[test]
fn join_does_not_take_other_articles_for_those_that_it_will_fetch() {
    let inviter = member("alder", &workload(1, 30), None);
    let joiner = Node::new();
    joiner.import(&workload(2, 40));
    let ticket = inviter.invite(&[]);
    for flags in [&["--dry-run"][..], &[]] {
        let text = words(&joiner, &[&["join", &ticket], flags].concat());
        assert!(text.contains("Up to 30 articles") && text.contains("further members"), "{text}");
    }
    assert_eq!(joiner.count(), 70);
}

#[test]
fn join_counts_as_sent_what_a_link_fetched_meanwhile() {
    let mut inviter = member("alder", &workload(1, 500), None);
    let joiner = member("birch", &workload(2, 200), None);
    // The joiner's own fetching takes long enough for the inviter's link to be first.
    inviter.configure("[mesh]\nupload_rate = \"32 KiB\"\n");
    inviter.serve(&[]);
    let report = joiner.json(&["join", &inviter.invite(&[])]);
    assert!(report["fetched"] == 500 && report["sent"] == 200, "{report}");
}

#[test]
fn a_member_that_holds_less_is_not_called_level() {
    let alder = member("alder", &[article(1, "a.b", "One.\n"), article(2, "c.d", "Two.\n")], None);
    let birch = member("birch", &[], None);
    birch.json(&["join", &alder.invite(&[]), "--groups", "a.*"]);
    for command in ["sync", "status"] {
        let text = words(&alder, &[command]).to_lowercase();
        assert!(!text.contains("level") && text.contains("this node"), "{text}");
    }
}

#[test]
fn a_member_is_found_by_the_start_of_its_name_and_mistakes_get_advice_that_helps() {
    let alder = member("alder", &[], None);
    let eve = member("eve", &[], Some(&alder));
    assert_eq!(alder.json(&["member", "trust", "eve"])["trusted"], true);
    alder.fails(&["member", "trust", "ev"], "there is no member");
    let _twin = member("eve.other", &[], Some(&alder));
    alder.fails(&["member", "trust", "eve"], "could be any of");
    eventually("there is somebody else under the founder", || !entry(&eve, "eve.other").is_null());
    eve.fails(&["member", "revoke", "alder.example"], "only a majority of the stewards");
    let misspelt = Node::new();
    misspelt.configure("[mesh]\nupload_rate = \"x\"\n");
    misspelt.fails(&["status"], "line 3: invalid value: string \"x\", expected a size such as");
}

#[test]
fn a_frozen_member_is_not_waited_for_once_another_has_answered() {
    let alder = member("alder", &[article(1, "a.b", "One.\n")], None);
    let birch = member("birch", &[], Some(&alder));
    let cedar = member("cedar", &[], Some(&alder));
    eventually("they have a link", || entry(&cedar, "birch")["connected"] == true);
    // A killed node stands in for a frozen one: its connection also seems live until it times out.
    drop(birch);
    let report = cedar.json(&["sync"]);
    assert!(report["level"] == true && report["unreached"][0].as_str().unwrap().contains("gone silent"), "{report}");
}

#[test]
fn a_ticket_for_guests_warns_when_it_changes_the_terms_of_earlier_ones() {
    let host = member("alder", &[], None);
    let warns = |args: &[&str]| {
        let output = host.run(&[&["invite"], args].concat(), b"");
        assert!(output.status.success());
        String::from_utf8_lossy(&output.stderr).contains("earlier tickets")
    };
    assert!(!warns(&["--anyone", "--groups", "a.*"]));
    assert!(!warns(&["--anyone", "--groups", "a.*"]));
    assert!(!warns(&[]));
    assert!(warns(&["--anyone"]));
}
