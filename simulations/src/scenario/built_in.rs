//! The scenarios that come with the program.

use rand::{RngExt, seq::IndexedRandom};

use crate::{Random, random_for};

/// Each name with its text.
pub const BUILT_IN: [(&str, &str); 5] = [
    ("backfill", include_str!("../../scenarios/backfill.toml")),
    ("partition", include_str!("../../scenarios/partition.toml")),
    ("churn", include_str!("../../scenarios/churn.toml")),
    ("flood", include_str!("../../scenarios/flood.toml")),
    ("relay", include_str!("../../scenarios/relay.toml")),
];
/// The name of the one that is drawn from the seed.
pub const RANDOM: &str = "random";

/// The text of the scenario with that name.
pub fn built_in(name: &str, seed: u64) -> Option<String> {
    let fixed = BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| text.to_string());
    fixed.or_else(|| (name == RANDOM).then(|| Draw(random_for("scenario", seed)).scenario()))
}

struct Draw(Random);

impl Draw {
    fn one(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).copied().unwrap_or_default()
    }

    /// A line, or with that chance nothing.
    fn maybe(&mut self, chance: f64, key: &str, values: &[&'static str]) -> String {
        if self.0.random_bool(chance) { format!("{key} = {}\n", self.one(values)) } else { String::new() }
    }

    fn scenario(mut self) -> String {
        let mut text = format!(
            "about = \"A small federation with faults of every sort, drawn from the seed\"\nnodes = {}\nduration = \"20m\"\n\n\
             [network]\ntopology = \"{}\"\nlinks = {}\nlatency = \"{}\"\nbandwidth = \"{}\"\nloss = {}\n\n\
             [workload]\nhistory = {}\ncopies = {}\nposts = {}\ngroups = 6\n",
            self.0.random_range(3..10),
            self.one(&["open", "open", "open", "random", "ring", "line", "star"]),
            self.one(&["1", "1", "2", "6"]),
            self.one(&["2ms", "40ms", "400ms"]),
            self.one(&["16 kB", "1 MB"]),
            self.one(&["0.0", "0.0", "0.05", "0.3"]),
            self.one(&["0", "20", "60", "300"]),
            self.0.random_range(1..4),
            self.0.random_range(1..40),
        );
        (0..self.0.random_range(0..5)).for_each(|_| text += &self.kind());
        for _ in 0..self.0.random_range(1..6) {
            text += &self.fault(&["partition", "crash", "churn", "flood", "takedown"]);
        }
        for _ in 0..self.0.random_range(0..4) {
            text += &self.fault(&["clock", "forgery", "junk", "censor"]);
        }
        text
    }

    fn kind(&mut self) -> String {
        let mut lines = vec![
            format!("\n[[kind]]\ncount = {}\n", self.0.random_range(1..4)),
            self.maybe(0.4, "edition", &["\"cur\"", "\"pur\""]),
            self.maybe(0.3, "groups", &["\"*.sci.*\"", "\"*,!*.rec.*\""]),
            self.maybe(0.4, "interest", &["0.2", "0.5"]),
            self.maybe(0.3, "holds", &["0.1", "0.95"]),
            self.maybe(0.3, "joins", &["\"1s\"", "\"4m\"", "\"12m\""]),
        ];
        if self.0.random_bool(0.2) {
            lines.push("legacy = true\n".into());
        } else {
            lines.push(self.maybe(0.2, "since", &["\"2005-06-15\""]));
            lines.push(self.maybe(0.1, "until", &["\"2012-02-03\""]));
            lines.push(self.maybe(0.3, "nat", &["true"]));
            lines.push(self.maybe(0.25, "lie", &["\"withholds\"", "\"stalls\"", "\"forges\"", "\"babbles\""]));
        }
        lines.concat()
    }

    fn fault(&mut self, sorts: &[&'static str]) -> String {
        let sort = self.one(sorts);
        let size = match sort {
            "flood" => format!("articles = {}", self.0.random_range(5..130)),
            "takedown" | "censor" | "junk" => format!("articles = {}", self.0.random_range(1..6)),
            "forgery" => format!("articles = {}", self.0.random_range(1..20)),
            "clock" => {
                let share = self.one(&["0.3", "0.5", "1.0"]);
                format!("share = {share}\nby = \"{}\"", self.one(&["-1min", "-1y", "3h", "1y", "60y"]))
            }
            _ => format!("share = {}", self.one(&["0.3", "0.5", "0.8", "1.0"])),
        };
        let (at, lasts) = (self.one(&["0s", "1s", "4m", "9m"]), self.one(&["2s", "20s", "3m", "11m"]));
        format!("\n[[{sort}]]\nat = \"{at}\"\nlasts = \"{lasts}\"\n{size}\n")
    }
}
