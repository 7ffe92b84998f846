//! The scenarios that come with the program.

use rand::{RngExt, seq::IndexedRandom};

use crate::random::{Random, random_for};

/// The name and the TOML text of each fixed scenario that comes with the program.
pub const BUILT_IN: [(&str, &str); 5] = [
    ("backfill", include_str!("../../scenarios/backfill.toml")),
    ("partition", include_str!("../../scenarios/partition.toml")),
    ("churn", include_str!("../../scenarios/churn.toml")),
    ("flood", include_str!("../../scenarios/flood.toml")),
    ("relay", include_str!("../../scenarios/relay.toml")),
];
/// The name of the built-in scenario that is generated at random from the seed.
pub const RANDOM: &str = "random";

/// The name of the built-in scenario in which members share an archive that none of them has room for.
pub const KEEPING: &str = "keeping";
/// The name of the built-in scenario that is generated from the seed, with forgers and often a hostile founder.
pub const DISPUTES: &str = "disputes";
/// Of every so many seeds, one gives a random scenario with pledges.
const SEEDS_PER_KEEPING_SCENARIO: u64 = 3;
/// About how much of a pledge a made-up article takes.
const PLEDGE_PER_ARTICLE: f64 = 2000.0;

/// Returns the TOML text of the built-in scenario that has this name. Only [`RANDOM`] and [`DISPUTES`] depend on the seed.
pub fn built_in(name: &str, seed: u64) -> Option<String> {
    if name == RANDOM {
        let generator = Generator { random: random_for("scenario", seed) };
        return Some(if seed.is_multiple_of(SEEDS_PER_KEEPING_SCENARIO) {
            generator.keeping_scenario()
        } else {
            generator.scenario()
        });
    }
    if name == DISPUTES {
        return Some(Generator { random: random_for("disputes", seed) }.disputes_scenario());
    }
    if name == KEEPING {
        return Some(include_str!("../../scenarios/keeping.toml").into());
    }
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| text.to_string())
}

/// Writes the text of a random scenario.
struct Generator {
    random: Random,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).copied().unwrap_or_default()
    }

    /// With the given chance, returns a line that sets `key` to one of `values`. Otherwise returns an empty string.
    fn optional_line(&mut self, chance: f64, key: &str, values: &[&'static str]) -> String {
        if self.random.random_bool(chance) { format!("{key} = {}\n", self.pick(values)) } else { String::new() }
    }

    fn scenario(mut self) -> String {
        let mut text = format!(
            "about = \"A small federation with faults of every sort, drawn from the seed\"\nnodes = {}\nduration = \"20m\"\n\n\
             [network]\ntopology = \"{}\"\nlinks = {}\nlatency = \"{}\"\nbandwidth = \"{}\"\nloss = {}\n\n\
             [workload]\nhistory = {}\ncopies = {}\nposts = {}\ngroups = 6\n",
            self.random.random_range(3..10),
            self.pick(&["open", "open", "open", "random", "ring", "line", "star"]),
            self.pick(&["1", "1", "2", "6"]),
            self.pick(&["2ms", "40ms", "400ms"]),
            self.pick(&["16 kB", "1 MB"]),
            self.pick(&["0.0", "0.0", "0.05", "0.3"]),
            self.pick(&["0", "20", "60", "300"]),
            self.random.random_range(1..4),
            self.random.random_range(1..40),
        );
        for _ in 0..self.random.random_range(0..5) {
            text += &self.kind();
        }
        for _ in 0..self.random.random_range(1..6) {
            text += &self.fault(&["partition", "crash", "churn", "flood", "takedown"]);
        }
        for _ in 0..self.random.random_range(0..4) {
            text += &self.fault(&["clock", "forgery", "junk", "censor"]);
        }
        text
    }

    fn keeping_scenario(mut self) -> String {
        let nodes = self.random.random_range(4..10);
        let copies = self.random.random_range(1..4);
        let history = self.random.random_range(20..120);
        let posts = self.random.random_range(1..30);
        let plenty = [0.7, 1.5, 2.5, 2.5, 4.0].choose(&mut self.random).copied().unwrap_or_default();
        let space = (f64::from((history + posts) * copies) * PLEDGE_PER_ARTICLE * plenty / f64::from(nodes)) as u64;
        let mut text = format!(
            "about = \"Members with small disks share an archive, with faults drawn from the seed\"\nnodes = {nodes}\nduration = \"3h\"\n\n\
             [network]\nlinks = {}\nlatency = \"{}\"\nloss = {}\n\n\
             [workload]\nhistory = {history}\ncopies = {}\nposts = {posts}\ngroups = {}\n\n\
             [keeping]\ncopies = {copies}\ngrace = \"{}\"\nspace = {space}\n",
            self.pick(&["1", "2", "6"]),
            self.pick(&["2ms", "40ms", "200ms"]),
            self.pick(&["0.0", "0.0", "0.05"]),
            self.random.random_range(1..3),
            self.pick(&["2", "6"]),
            self.pick(&["4m", "10m"])
        );
        text += &self.optional_line(0.4, "founder_space", &["\"20 kB\""]);
        let founder_dies = self.optional_line(0.3, "founder_dies", &["\"1m\"", "\"70m\""]);
        text += &founder_dies;

        let deaths = self.random.random_range(0..3);
        let all_survive = deaths == 0 && founder_dies.is_empty();
        for _ in 0..self.random.random_range(0..3) {
            text += &self.keeping_kind(space);
            // Members behind routers cannot reach each other once all the others are dead.
            if all_survive {
                text += &self.optional_line(0.4, "nat", &["true"]);
            }
        }
        if copies > 1 && self.random.random_bool(0.4) {
            text += &format!(
                "\n[[kind]]\ncount = 1\nlie = \"{}\"\n",
                self.pick(&["boasts", "boasts", "withholds", "stalls", "forges"])
            );
        }
        for _ in 0..deaths {
            let at = self.pick(&["2m", "80m", "160m"]);
            text += &format!("\n[[death]]\nat = \"{at}\"\nlasts = \"1m\"\nshare = {}\n", 1.0 / f64::from(nodes));
        }
        // A takedown may die with the founder, or with the only member that has heard of it.
        let sorts = ["partition", "crash", "churn", "flood", "takedown"];
        let sorts = if all_survive { &sorts[..] } else { &sorts[..4] };
        for _ in 0..self.random.random_range(0..4) {
            text += &self.fault(sorts);
        }
        text
    }

    fn disputes_scenario(mut self) -> String {
        let nodes = self.random.random_range(5..10);
        let mut text = format!(
            "about = \"Forgers and a hostile founder, with faults drawn from the seed\"\nnodes = {nodes}\nduration = \"30m\"\n\n\
             [network]\nlinks = {}\nlatency = \"{}\"\nloss = {}\n\n\
             [workload]\nhistory = {}\nposts = {}\ngroups = 6\n",
            self.pick(&["1", "2", "6"]),
            self.pick(&["2ms", "40ms", "400ms"]),
            self.pick(&["0.0", "0.0", "0.05"]),
            self.pick(&["0", "20", "60"]),
            self.random.random_range(5..30),
        );
        if self.random.random_bool(0.75) {
            let stewards = self.random.random_range(3..nodes.min(6));
            let at = self.pick(&["1s", "4m", "9m"]);
            text += &format!(
                "\n[coup]\nstewards = {stewards}\nat = \"{at}\"\nlasts = \"{}\"\n",
                self.pick(&["0s", "20s", "11m"])
            );
        } else {
            text += &format!(
                "\n[keeping]\ncopies = {}\ngrace = \"10m\"\nspace = \"1 MB\"\n",
                self.random.random_range(1..4)
            );
        }
        if self.random.random_bool(0.4) {
            text += &format!("\n[[kind]]\ncount = 1\njoins = \"{}\"\n", self.pick(&["1s", "4m", "12m", "25m"]));
        }
        for _ in 0..self.random.random_range(1..3) {
            text += &self.fault(&["rival"]);
        }
        for _ in 0..self.random.random_range(1..5) {
            text += &self.fault(&["partition", "partition", "crash", "churn", "flood", "censor"]);
        }
        text
    }

    fn keeping_kind(&mut self, usual_space: u64) -> String {
        let space = usual_space * self.random.random_range(0..5) / 2;
        [
            format!("\n[[kind]]\ncount = {}\nspace = {space}\n", self.random.random_range(1..3)),
            self.optional_line(0.3, "zone", &["\"east\"", "\"west\""]),
            self.optional_line(0.2, "edition", &["\"pur\""]),
            self.optional_line(0.2, "groups", &["\"*.sci.*\"", "\"*,!*.rec.*\""]),
            self.optional_line(0.3, "joins", &["\"1s\"", "\"12m\""]),
        ]
        .concat()
    }

    fn kind(&mut self) -> String {
        let mut lines = vec![
            format!("\n[[kind]]\ncount = {}\n", self.random.random_range(1..4)),
            self.optional_line(0.4, "edition", &["\"cur\"", "\"pur\""]),
            self.optional_line(0.3, "groups", &["\"*.sci.*\"", "\"*,!*.rec.*\""]),
            self.optional_line(0.4, "interest", &["0.2", "0.5"]),
            self.optional_line(0.3, "holds", &["0.1", "0.95"]),
            self.optional_line(0.3, "joins", &["\"1s\"", "\"4m\"", "\"12m\""]),
        ];
        if self.random.random_bool(0.2) {
            lines.push("legacy = true\n".into());
        } else {
            lines.push(self.optional_line(0.2, "since", &["\"2005-06-15\""]));
            lines.push(self.optional_line(0.1, "until", &["\"2012-02-03\""]));
            lines.push(self.optional_line(0.3, "nat", &["true"]));
            lines.push(self.optional_line(0.25, "lie", &["\"withholds\"", "\"stalls\"", "\"forges\"", "\"babbles\""]));
        }
        lines.concat()
    }

    fn fault(&mut self, sorts: &[&'static str]) -> String {
        let sort = self.pick(sorts);
        let size = match sort {
            "flood" => format!("articles = {}", self.random.random_range(5..130)),
            "takedown" | "censor" | "junk" => format!("articles = {}", self.random.random_range(1..6)),
            "forgery" | "rival" => format!("articles = {}", self.random.random_range(1..20)),
            "clock" => {
                let share = self.pick(&["0.3", "0.5", "1.0"]);
                format!("share = {share}\nby = \"{}\"", self.pick(&["-1min", "-1y", "3h", "1y", "60y"]))
            }
            _ => format!("share = {}", self.pick(&["0.3", "0.5", "0.8", "1.0"])),
        };
        let at = self.pick(&["0s", "1s", "4m", "9m"]);
        let lasts = self.pick(&["2s", "20s", "3m", "11m"]);
        format!("\n[[{sort}]]\nat = \"{at}\"\nlasts = \"{lasts}\"\n{size}\n")
    }
}
