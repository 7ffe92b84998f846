//! Times the deal of a billion articles' shards to 1,000 members, and shows how much moves when one more joins.
//! It then plays out ten years in which those members die and are replaced.

mod decade;

use std::time::Instant;

use compeer_protocol::{
    keeping::{Assignment, Band, Demand, Keeper, Portion, Shard, Year, disk_cost, place},
    mesh::NodeId,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const MEMBERS: usize = 1000;
const COPIES: usize = 3;
const ARTICLES: f64 = 1e9;
const ARTICLE_BYTES: u64 = 2200;
const NEWCOMERS: usize = 20;
const GB: u64 = 1_000_000_000;

/// Shards of 45 years, whose sizes differ by up to a hundred times.
fn demands(random: &mut Xoshiro256PlusPlus) -> Vec<Demand> {
    let years = (1981..2026).filter_map(|number| Year::try_from(number).ok());
    let shards: Vec<_> =
        years.flat_map(|year| (0..=u8::MAX).map(move |band| Shard { year, band: Band(band) })).collect();
    let weights: Vec<_> = shards.iter().map(|_| 100f64.powf(random.random())).collect();
    let articles_per_weight = ARTICLES / weights.iter().sum::<f64>();
    let demand = |(shard, weight): (Shard, f64)| {
        let articles = (weight * articles_per_weight) as u64;
        Demand::new(shard, disk_cost(articles, articles * ARTICLE_BYTES), Vec::new())
    };
    shards.into_iter().zip(weights).map(demand).collect()
}

fn keeper(zone: usize, random: &mut Xoshiro256PlusPlus) -> Keeper {
    let space = random.random_range(20 * GB..500 * GB);
    let node = NodeId::from(random.random::<[u8; 32]>());
    Keeper { node, place: node, weight: space, room: space / 4 * 3, zone, is_limited: false }
}

fn deal(keepers: &[Keeper], demands: &[Demand]) -> Vec<Assignment> {
    place(keepers, demands, COPIES, |_, _| Portion::Whole)
}

fn main() {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let demands = demands(random);
    let mut keepers: Vec<_> = (0..MEMBERS).map(|zone| keeper(zone, random)).collect();
    let started = Instant::now();
    let before = deal(&keepers, &demands);
    println!("{} shards are dealt to {MEMBERS} members in {:.2} s", demands.len(), started.elapsed().as_secs_f64());

    let mut ratios = Vec::new();
    for _ in 0..NEWCOMERS {
        keepers.push(keeper(MEMBERS, random));
        let mut moved = 0;
        for ((old, new), demand) in before.iter().zip(deal(&keepers, &demands)).zip(&demands) {
            moved += demand.bytes * new.whole.iter().filter(|keeper| !old.whole.contains(keeper)).count() as u64;
        }
        let all_bytes: u64 = demands.iter().map(|demand| demand.bytes * COPIES as u64).sum();
        let pledged: u64 = keepers.iter().map(|keeper| keeper.weight).sum();
        ratios.push(moved as f64 / (all_bytes as f64 * keepers[MEMBERS].weight as f64 / pledged as f64));
        keepers.pop();
    }
    let mean = ratios.iter().sum::<f64>() / NEWCOMERS as f64;
    let most = ratios.into_iter().fold(0.0, f64::max);
    println!("One more member moves {mean:.2} times its fair share on average, and at most {most:.2} times");

    decade::print_header();
    for copies in 2..=5 {
        decade::print_rows(MEMBERS, &demands, &place(&keepers, &demands, copies, |_, _| Portion::Whole), random);
    }
}
