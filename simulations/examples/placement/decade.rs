//! Plays out ten years of deaths on a deal. It knows only who holds which shard: no node runs.

use compeer_protocol::keeping::{Assignment, Demand};
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

const DAYS: f64 = 3650.0;
const RUNS: u32 = 2000;
/// Each member dies at this rate, at which a third of them are dead after a year. A newcomer takes over its share.
const DEATHS_A_DAY: f64 = 0.405 / 365.0;
const DAYS_TO_COPY: f64 = 1.0;

struct Federation<'a> {
    demands: &'a [Demand],
    deal: &'a [Assignment],
    /// The positions of each member's shards.
    shares: Vec<Vec<usize>>,
}

impl Federation<'_> {
    /// Gives the bytes that one run loses, if a dead member's copies are lacking for so many days.
    fn lost_bytes(&self, days_lacking: f64, random: &mut Xoshiro256PlusPlus) -> u64 {
        let members = self.shares.len();
        let mut lacking_until = vec![0.0; members];
        let mut is_lost = vec![false; self.deal.len()];
        let mut day = 0.0;
        loop {
            day -= (1.0 - random.random::<f64>()).ln() / (DEATHS_A_DAY * members as f64);
            if day > DAYS {
                break;
            }
            let dead = random.random_range(0..members);
            lacking_until[dead] = day + days_lacking;
            for &shard in &self.shares[dead] {
                is_lost[shard] |= self.deal[shard].whole.iter().all(|&holder| lacking_until[holder] > day);
            }
        }
        self.demands.iter().zip(is_lost).filter(|&(_, is_lost)| is_lost).map(|(demand, _)| demand.bytes).sum()
    }
}

pub(crate) fn print_header() {
    println!(
        "\n| Copies | Mean share, GB | Largest, GB | Grace, days | Chance of any loss | Lost, per million | By formula |"
    );
    println!("|---|---|---|---|---|---|---|");
}

pub(crate) fn print_rows(members: usize, demands: &[Demand], deal: &[Assignment], random: &mut Xoshiro256PlusPlus) {
    let mut shares = vec![Vec::new(); members];
    for (shard, assignment) in deal.iter().enumerate() {
        for &member in &assignment.whole {
            shares[member].push(shard);
        }
    }
    let copies = deal[0].whole.len();
    assert!(deal.iter().all(|assignment| assignment.whole.len() == copies), "some copy has no room");
    let gigabytes = |share: &Vec<usize>| share.iter().map(|&shard| demands[shard].bytes as f64).sum::<f64>() / 1e9;
    let mean = shares.iter().map(gigabytes).sum::<f64>() / members as f64;
    let largest = shares.iter().map(gigabytes).fold(0.0, f64::max);
    let all_bytes = demands.iter().map(|demand| demand.bytes as f64).sum::<f64>();

    let federation = Federation { demands, deal, shares };
    for grace_days in [7.0, 1.0] {
        let days_lacking = grace_days + DAYS_TO_COPY;
        let losses: Vec<_> = (0..RUNS).map(|_| federation.lost_bytes(days_lacking, random)).collect();
        let chance = losses.iter().filter(|&&bytes| bytes > 0).count() as f64 * 100.0 / f64::from(RUNS);
        let lost = losses.iter().sum::<u64>() as f64 / f64::from(RUNS) / all_bytes * 1e6;
        // A shard is lost when any one of its holders dies while all the others' copies are lacking.
        let formula = copies as f64 * DEATHS_A_DAY * DAYS * (DEATHS_A_DAY * days_lacking).powi(copies as i32 - 1) * 1e6;
        println!("| {copies} | {mean:.1} | {largest:.1} | {grace_days} | {chance:.1}% | {lost:.2} | {formula:.2} |");
    }
}
