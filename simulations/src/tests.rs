//! The simulator as its callers see it.

use std::collections::BTreeSet;

use compeer_protocol::Edition;

use crate::*;

const SMALL: &str = "nodes = 4\nduration = '10m'\n[workload]\nhistory = 40\nposts = 20\ngroups = 6\n";

fn outcome(text: &str, strategy: Strategy) -> Outcome {
    run(&Scenario::parse(text).unwrap(), strategy, &|_| ()).unwrap()
}

fn random(seed: u64) -> Result<Scenario, String> {
    drawn(RANDOM, seed)
}

fn drawn(name: &str, seed: u64) -> Result<Scenario, String> {
    let mut scenario = Scenario::parse(&built_in(name, seed).unwrap())?;
    scenario.seed = seed;
    Ok(scenario)
}

/// Returns the seed's random scenario with no faults but outages, spam and takedowns.
fn without_malice(seed: u64) -> Result<Scenario, String> {
    let mut scenario = random(seed)?;
    scenario.clock.clear();
    scenario.forgery.clear();
    scenario.junk.clear();
    scenario.censor.clear();
    Ok(scenario)
}

#[test]
fn each_checker_fails_on_a_broken_node_and_on_no_sound_one() {
    let crash = "[[takedown]]\nat = '1m'\narticles = 10\n[[crash]]\nat = '5m'\nlasts = '1m'\nshare = 1";
    let flood = "[[flood]]\nat = '1m'\narticles = 40";
    for (defect, rest, expected) in [
        ("deaf", "", &[Check::Convergence][..]),
        ("unbounded", "groups = '*.sci.*'", &[Check::Leak]),
        ("unbounded", &format!("edition = 'cur'\n{flood}"), &[Check::Leak]),
        ("unbounded", &format!("edition = 'pur'\nlegacy = true\n{flood}"), &[Check::Leak]),
        ("forgetful", crash, &[Check::Removal, Check::Loss]),
        ("restless", "", &[Check::Quiet]),
    ] {
        let failed = |defect: &str| {
            let violations =
                outcome(&format!("{SMALL}[[kind]]\ncount = 1\n{defect}\n{rest}"), Strategy::Pyramid).violations;
            Vec::from_iter(violations.iter().map(|violation| violation.check).collect::<BTreeSet<_>>())
        };
        assert_eq!((failed(&format!("defect = '{defect}'")), failed("")), (expected.to_vec(), Vec::new()), "{defect}");
    }
}

const SMALL_DISKS: &str = "nodes = 5\nduration = '2h'\n[workload]\nhistory = 60\nposts = 5\ngroups = 6\n\
                           [keeping]\ncopies = 2\ngrace = '5m'\nspace = '120 kB'\n";

#[test]
fn each_check_on_keeping_fails_on_a_broken_node_and_on_no_sound_one() {
    for (defect, rest, expected) in [
        ("hasty", "[[kind]]\ncount = 1", "has lost"),
        ("overfull", "[[kind]]\ncount = 1\nspace = '20 kB'", "past its pledge"),
        ("idle", "[[kind]]\ncount = 4", "too few copies"),
        ("idle", "founder_dies = '90m'\n[[kind]]\ncount = 4", "has died with the last copy"),
    ] {
        let violations =
            |defect: &str| outcome(&format!("{SMALL_DISKS}{rest}\n{defect}"), Strategy::Pyramid).violations;
        let broken = violations(&format!("defect = '{defect}'"));
        assert!(broken.iter().any(|violation| violation.detail.contains(expected)), "{defect}: {broken:?}");
        assert_eq!(violations("").len(), 0, "{rest}");
    }
}

#[test]
fn a_disagreement_is_found_at_a_broken_node_and_at_no_sound_one() {
    for (defect, rest, expected) in [
        ("distrustful", "[[rival]]\nat = '0s'\narticles = 20", "serves a rival"),
        ("loyal", "[coup]\nstewards = 3\nat = '1m'\nlasts = '1m'", "takes the founder for a member"),
    ] {
        let violations = |defect: &str| {
            let five_nodes = SMALL.replace("nodes = 4", "nodes = 5");
            outcome(&format!("{five_nodes}[[kind]]\ncount = 1\n{defect}\n{rest}"), Strategy::Pyramid).violations
        };
        let broken = violations(&format!("defect = '{defect}'"));
        assert!(broken.iter().any(|violation| violation.detail.contains(expected)), "{defect}: {broken:?}");
        assert_eq!(violations("").len(), 0, "{rest}");
    }
}

#[test]
fn a_short_sweep_of_disputes_passes() {
    let disputes = |seed| drawn(DISPUTES, seed);
    assert_eq!(sweep(1..20, &disputes, &|| ()), []);
}

#[test]
fn small_disks_outlast_a_liar_and_the_founder_and_shed_what_is_spare() {
    let outcome =
        outcome(&format!("{SMALL_DISKS}founder_dies = '80m'\n[[kind]]\ncount = 1\nlie = 'boasts'"), Strategy::Pyramid);
    let keeping = outcome.keeping.unwrap();
    assert!(outcome.violations.is_empty(), "{:?}", outcome.violations);
    assert_eq!((keeping.deaths, keeping.lost, keeping.at_risk), (1, 0, 0));
    assert!(keeping.repair_bytes > 0 && outcome.copies.keys().next() == Some(&2), "{:?}", outcome.copies);
}

#[test]
fn flooding_misses_history_that_the_other_strategies_bring() {
    let [pyramid, nntp, ids] =
        [Strategy::Pyramid, Strategy::Nntp, Strategy::Ids].map(|strategy| outcome(SMALL, strategy));
    assert_eq!([pyramid.missing, nntp.missing, ids.missing], [0, 3 * 40, 0]);
    assert!(nntp.violations.is_empty() && pyramid.bytes.articles < ids.bytes.articles);
}

#[test]
fn the_network_sets_the_pace() {
    let delay = |network: &str| {
        outcome(&format!("{SMALL}[network]\n{network}"), Strategy::Pyramid).delay_ms.unwrap().percentiles
    };
    let (near, far) = (delay("latency = '10ms'"), delay("latency = '1s'"));
    assert!(near[90] < 200 && far[0] > 2000, "{near:?} {far:?}");
    assert!(delay("[[partition]]\nat = '0s'\nlasts = '10m'\nshare = 0.5")[100] > 300_000);
    let backfill = "nodes = 2\nduration = '1s'\n[network]\nbandwidth = '16 kB'\n[workload]\nhistory = 2000\nposts = 0";
    let slow = outcome(backfill, Strategy::Pyramid);
    assert!(slow.convergence.last().unwrap().0 > slow.bytes.articles as f64 / 2.0 / 16_000.0);
}

#[test]
fn what_a_narrow_node_cannot_pass_on_is_out_of_reach_and_not_missing() {
    let with = |network: &str| {
        outcome(&format!("{SMALL}[network]\n{network}\n[[kind]]\nnodes = [2]\ngroups = '*.sci.*'"), Strategy::Pyramid)
    };
    let open = with("");
    let line = with("topology = 'list'\nlist = [[0, 1], [1, 2], [2, 3]]");
    assert_eq!([open.missing, open.unreachable, line.missing], [0; 3]);
    assert!(line.unreachable > 0 && line.held + line.unreachable == open.held);
    assert!(line.per_node[2].unreachable == 0 && line.per_node[3].unreachable > 0);
}

#[test]
fn a_random_network_with_two_links_is_no_ring() {
    let scenario = Scenario::parse("[network]\ntopology = 'random'\nlinks = 2").unwrap();
    let profiles = profile::draw_profiles(&scenario, Strategy::Pyramid, &[]);
    let degrees = BTreeSet::from_iter(profiles.iter().map(|node| node.neighbours.as_ref().unwrap().len()));
    assert!(degrees.first() == Some(&1) && degrees.last() > Some(&2), "{degrees:?}");
}

#[test]
fn each_measure_is_a_field_of_a_run() {
    let run = serde_json::json!(outcome(SMALL_DISKS, Strategy::Pyramid));
    let posting = serde_json::json!(outcome(SMALL, Strategy::Pyramid));
    for measure in study::measures::MEASURES {
        assert!(
            [&run, &posting].iter().any(|run| study::measures::field(run, measure.name).is_number()),
            "{}",
            measure.name
        );
    }
}

#[test]
fn a_flood_ends_in_raw_alone() {
    let spam = outcome(&format!("{SMALL}[[flood]]\nat = '1m'\nlasts = '1m'\narticles = 60"), Strategy::Pyramid).spam;
    assert_eq!(Edition::ALL.map(|edition| spam.at_end[&edition]), [0.0, 0.0, 60.0]);
    assert!(spam.ever[&Edition::Pur] > 0.0);
}

#[test]
fn a_run_can_be_repeated() {
    for seed in 1..6 {
        let [first, second] =
            [(); 2].map(|()| run(&random(seed).unwrap(), Strategy::Pyramid, &|_| ()).unwrap().trace_hash);
        assert_eq!(first, second, "seed {seed}");
    }
}

#[test]
fn a_short_sweep_passes() {
    assert_eq!(sweep(1..40, &random, &|| ()), []);
}

#[test]
fn seeds_that_have_shown_faults_pass() {
    // With this seed, a member that withholds articles must not be asked again every minute.
    let asked_too_often = [944];
    // With these seeds, no member can introduce two newcomers to each other, so they must not be expected to sync.
    let strangers = [1255, 1672, 1723];
    // With this seed, two such newcomers meet all the same, and the run must last until what they exchange has spread.
    let ended_early = [1097];
    for seed in asked_too_often.into_iter().chain(strangers).chain(ended_early) {
        assert_eq!(sweep(seed..seed + 1, &without_malice, &|| ()), []);
    }
}

#[test]
fn a_shard_that_fits_only_until_it_is_fetched_is_not_fetched_and_shed_for_ever() {
    // With the second seed, the shard's articles are cross-posts, and are shed as part of another shard.
    for seed in [2334, 14634] {
        assert_eq!(sweep(seed..seed + 1, &random, &|| ()), []);
    }
}

#[test]
fn no_copy_is_due_of_a_shard_that_is_larger_than_every_pledge() {
    assert_eq!(sweep(17985..17986, &random, &|| ()), []);
}

#[test]
fn a_takedown_reaches_keepers_that_are_linked_only_with_each_other() {
    assert_eq!(sweep(10896..10897, &random, &|| ()), []);
}

#[test]
fn no_forger_censor_or_wrong_clock_costs_an_article() {
    for fault in [
        "[[forgery]]\narticles = 20",
        "[[junk]]\narticles = 21",
        "[[censor]]\narticles = 20",
        "[[clock]]\nshare = 1\nby = '-1min'",
        "[[clock]]\nshare = 0.5\nby = '60y'",
    ] {
        let outcome = outcome(&format!("{SMALL}{fault}\nat = '1s'\nlasts = '2m'"), Strategy::Pyramid);
        assert!(outcome.violations.is_empty(), "{fault}: {:?}", outcome.violations);
        assert_eq!(Vec::from_iter(outcome.copies.keys()), [&4], "{fault}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_a_suggestion() {
    for (text, expected) in [
        ("nodes = 5\n[network]\nlatncy = '1s'", "line 3: unknown field `latncy`: did you mean `latency`?"),
        ("[network]\ntopology = 'rign'", "line 2: unknown variant `rign`: did you mean `ring`?"),
        ("[network]\nloss = 5", "line 2: 5 is no share: use 0 to 1"),
        ("[network]\nbandwidth = '10 Mb'", "line 2: \"10 Mb\" is no bandwidth"),
        ("duration = '1M'", "the duration is over 14 days"),
        ("duration = '2y'", "line 1: that is over 400 days"),
        ("[[kind]]\ncount = 1\nspace = '1 MB'", "[[death]], `space` and `zone` need"),
        ("[[clock]]\nby = 'soon'", "line 2: \"soon\" is no step of a clock"),
        ("[network]\nlist = [[0, 1]]", "topology = \"list\" and a `list`"),
        ("[network]\ntopology = 'list'\nlist = [[0, 20]]", "`list` names node 20, but"),
        ("[[kind]]\nnodes = [1]\n[[kind]]\nnodes = [1]", "[[kind]] names node 1 twice"),
        ("[[kind]]\nnodes = [0]", "line 1: node 0 is the founder"),
        ("[[crash]]\nat = '1s'\nlasts = '1s'", "line 1: give this fault either"),
        ("\nnodes = 1", "line 2: 1 is out of range"),
        ("\n\n[[kind]]\nnat = true", "line 3: give this kind either a `count` or a `share`"),
        ("\n[[crash]]\nat = '2h'\nlasts = '1s'\nshare = 1", "line 2: this goes on past"),
    ] {
        let mistake = Scenario::parse(text).unwrap_err();
        assert!(mistake.starts_with(expected), "{mistake}");
    }
}
