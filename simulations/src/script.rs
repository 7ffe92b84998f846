//! The script of a run: all its articles, and when each is written. The rest of the simulator names an article by its
//! index in the script.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
    time::Duration,
};

use compeer_peering::Limits;
use compeer_protocol::{Article, Day, GroupName, Scope, ShortKey, Time, keeping::Band};
use compeer_store::import::{Import, Options};
use rand::{RngExt, seq::IndexedRandom};

use crate::{
    error::Error,
    hostile,
    random::{Random, random_for},
    scenario::{Burst, Scenario},
    workload::Workload,
};

/// The wall-clock time at which every run starts: 2020-01-01, which is when a generated history ends.
pub(crate) const START: Time = Time(1_577_836_800);

const BANDS: usize = 256;

/// What an article is for. The durations say when it is written, counted from the start of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArticleKind {
    /// Some nodes hold the article when the run starts.
    History,
    Post(Duration),
    /// The article is spam, of the scenario's flood that has this index.
    Spam(Duration, usize),
    Junk(Duration),
    /// The article cancels a [`Forgery`], and is sent some time after it.
    Cancel,
}

/// An article with other text under the Message-ID of a real post. Its forger later cancels it.
pub(crate) struct Forgery {
    pub(crate) text: Article,
    pub(crate) time: Duration,
    /// The index of the forger's cancel in the script.
    pub(crate) cancel: usize,
}

/// An article with other text under the Message-ID of a real post. Nobody cancels it.
pub(crate) struct Rival {
    pub(crate) text: Article,
    pub(crate) time: Duration,
    /// Whether it differs only by a masked address, so that it must lose without anybody's preference.
    pub(crate) is_masked: bool,
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) articles: Vec<Article>,
    /// The kind of each article, in the order of `articles`.
    pub(crate) kinds: Vec<ArticleKind>,
    /// The groups of the history and the posts, sorted.
    pub(crate) groups: Vec<GroupName>,
    /// The forgeries, by the index of the real article.
    pub(crate) forgeries: BTreeMap<usize, Forgery>,
    /// The rivals, by the index of the real article.
    pub(crate) rivals: BTreeMap<usize, Rival>,
    /// Each article's index, by its key.
    pub(crate) by_key: HashMap<ShortKey, usize>,
    /// For each article, its day and the indices of its groups in `groups`.
    filed: Vec<(Day, Vec<usize>)>,
}

impl Script {
    pub(crate) fn of(scenario: &Scenario) -> Result<Self, Error> {
        let random = &mut random_for("script", scenario.seed);
        let mut script = Self::default();
        script.add_history_and_posts(scenario, random)?;
        script.list_groups();
        for (flood, burst) in scenario.flood.iter().enumerate() {
            script.add_flood(flood, burst.get_ref(), random);
        }
        for burst in &scenario.junk {
            script.add_junk(burst.get_ref(), random);
        }
        for burst in &scenario.forgery {
            script.add_forgeries(burst.get_ref(), random);
        }
        for burst in &scenario.rival {
            script.add_rivals(burst.get_ref(), random);
        }
        script.build_lookups();
        Ok(script)
    }

    fn add(&mut self, article: Article, kind: ArticleKind) {
        self.articles.push(article);
        self.kinds.push(kind);
    }

    fn add_history_and_posts(&mut self, scenario: &Scenario, random: &mut Random) -> Result<(), Error> {
        let load = &scenario.workload;
        let mut post_times = Vec::new();
        for _ in 0..load.posts.0 {
            post_times.push(scenario.duration.0.mul_f64(random.random()));
        }
        post_times.sort_unstable();
        let articles = match &load.archive {
            Some(path) => oldest_in_archive(path, load.history.0 + load.posts.0)?,
            None => generate(scenario, &post_times),
        };
        // An archive may have fewer articles than were asked for. It is then the history that is cut short first.
        let history = std::iter::repeat_n(ArticleKind::History, articles.len().saturating_sub(post_times.len()));
        let posts = post_times.into_iter().map(ArticleKind::Post);
        for (article, kind) in articles.into_iter().zip(history.chain(posts)) {
            self.add(article, kind);
        }
        Ok(())
    }

    /// Fills `groups` from the articles so far. The list is never empty, so that spam and junk have a group to go to.
    fn list_groups(&mut self) {
        let groups: BTreeSet<_> = self.articles.iter().flat_map(Article::groups).cloned().collect();
        self.groups = Vec::from_iter(groups);
        if self.groups.is_empty() {
            self.groups.push("junk".parse().expect("it is a name"));
        }
    }

    fn add_flood(&mut self, flood: usize, burst: &Burst, random: &mut Random) {
        for n in 0..burst.articles.0 {
            let time = burst.time_at(n as f64 / burst.articles.0 as f64);
            let group = self.groups.choose(random).expect("there is one");
            self.add(parse(spam(flood, n, group, wall_time(time))), ArticleKind::Spam(time, flood));
        }
    }

    fn add_junk(&mut self, burst: &Burst, random: &mut Random) {
        for _ in 0..burst.articles.0 {
            let time = burst.time_at(random.random());
            let group = self.groups.choose(random).expect("there is one");
            self.add(hostile::junk(self.articles.len(), group, wall_time(time)), ArticleKind::Junk(time));
        }
    }

    /// Whether some other text than the article's own is sent under its Message-ID.
    pub(crate) fn is_contested(&self, article: usize) -> bool {
        self.forgeries.contains_key(&article) || self.rivals.contains_key(&article)
    }

    fn uncontested_posts(&self) -> Vec<usize> {
        let is_post = |&n: &usize| matches!(self.kinds[n], ArticleKind::Post(_));
        (0..self.articles.len()).filter(is_post).filter(|&n| !self.is_contested(n)).collect()
    }

    fn add_rivals(&mut self, burst: &Burst, random: &mut Random) {
        for &post in self.uncontested_posts().sample(random, burst.articles.0) {
            let group = self.groups.choose(random).expect("there is one");
            let (text, is_masked) = hostile::rival(&self.articles[post], post, group);
            self.rivals.insert(post, Rival { text, time: burst.time_at(random.random()), is_masked });
        }
    }

    fn add_forgeries(&mut self, burst: &Burst, random: &mut Random) {
        for &post in self.uncontested_posts().sample(random, burst.articles.0) {
            let (text, cancel) = hostile::forgery(&self.articles[post], self.articles.len());
            let time = burst.time_at(random.random());
            self.forgeries.insert(post, Forgery { text, time, cancel: self.articles.len() });
            self.add(cancel, ArticleKind::Cancel);
        }
    }

    /// Fills `by_key` and `filed`, once all the articles have been added.
    fn build_lookups(&mut self) {
        for (index, article) in self.articles.iter().enumerate() {
            self.by_key.insert(article.key().short(), index);
            let groups = article.groups().iter().filter_map(|name| self.groups.binary_search(name).ok()).collect();
            self.filed.push((article.day(), groups));
        }
    }

    pub(crate) fn key(&self, article: usize) -> ShortKey {
        self.articles[article].key().short()
    }

    /// Returns, for each article, whether its day and at least one of its groups are in the scope.
    pub(crate) fn within(&self, scope: &Scope) -> Vec<bool> {
        let has_group: Vec<_> = self.groups.iter().map(|group| scope.has_group(group)).collect();
        self.filed.iter().map(|(day, groups)| scope.has_day(*day) && groups.iter().any(|&n| has_group[n])).collect()
    }
}

/// Generates the scenario's history, and then one post for each of the times.
fn generate(scenario: &Scenario, post_times: &[Duration]) -> Vec<Article> {
    let load = &scenario.workload;
    let mut workload = Workload::new(scenario.seed, load.history.0 as u64).varied(load.groups.0);
    let mut articles: Vec<_> = if load.shards.is_empty() { workload.by_ref().map(parse).collect() } else { Vec::new() };
    let groups = group_for_each_band(load.shards.len());
    for (number, shard) in load.shards.iter().enumerate() {
        workload.move_to(groups[number % BANDS].clone());
        // The middle of a year before the run's.
        let time = START.plus(-(183 + (number / BANDS) as i64 * 365) * Time::DAY_S);
        for _ in 0..shard.articles.0 {
            articles.push(parse(workload.write(time)));
        }
    }
    for &time in post_times {
        articles.push(parse(workload.write(wall_time(time))));
    }
    articles
}

/// Names so many groups that no two are in one band, or one group for every band if that is fewer.
fn group_for_each_band(count: usize) -> Vec<String> {
    let mut by_band = BTreeMap::new();
    let mut number = 0;
    while by_band.len() < count.min(BANDS) {
        let name = format!("demo.shard.g{number}");
        by_band.entry(Band::of(&name.parse().expect("it is a name"))).or_insert(name);
        number += 1;
    }
    by_band.into_values().collect()
}

/// Converts a time since the start of the run to the time on a correct wall clock.
fn wall_time(time: Duration) -> Time {
    START.plus(time.as_secs() as i64)
}

fn parse(text: String) -> Article {
    Article::parse(text.into_bytes()).expect("made-up articles are sound")
}

/// Writes one spam of a flood. Each has a new author and slightly different words, but the same link as the rest of its
/// flood.
fn spam(flood: usize, n: usize, group: &GroupName, time: Time) -> String {
    format!(
        "Path: made-up.example!not-for-mail\nFrom: Seller {n} <seller{n}@flood{flood}.example>\nNewsgroups: {group}\n\
         Subject: Offer {n}\nDate: {}\nMessage-ID: <{n}@flood{flood}.example>\n\n\
         Only {n} left: http://shop{flood}.example/bargains\n",
        time.to_header()
    )
}

/// Reads up to `count` of the oldest articles of an archive, leaving out any that repeats a Message-ID.
fn oldest_in_archive(path: &Path, count: usize) -> Result<Vec<Article>, Error> {
    let scratch = tempfile::tempdir()?;
    let sizes = Limits::default().sizes();
    let options = Options { groups: Default::default(), sizes, unescape_from: false, keep_numbers: false };
    let mut import = Import::new(scratch.path(), options);
    for file in import.files(path) {
        import.read_file(&file?, &|_| ())?;
    }
    let mut articles = Vec::new();
    let mut seen = HashSet::new();
    for waiting in import.finish()?.1 {
        if articles.len() == count {
            break;
        }
        let Ok(article) = Article::parse(waiting?.bytes) else { continue };
        let is_new = seen.insert(article.key());
        if is_new {
            articles.push(article);
        }
    }
    if articles.is_empty() { Err(Error::EmptyArchive(path.to_owned())) } else { Ok(articles) }
}
