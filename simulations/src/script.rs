//! The articles of a run, and when each is written.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
    time::Duration,
};

use compeer_peering::Limits;
use compeer_protocol::{Article, Day, GroupName, Scope, ShortKey, Time};
use compeer_store::import::{Import, Options};
use rand::{RngExt, seq::IndexedRandom};

use crate::{Error, Scenario, Workload, hostile, random_for};

/// When every run starts: 2020-01-01, where a generated history ends.
pub(crate) const START: Time = Time(1_577_836_800);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Birth {
    History,
    Post(Duration),
    /// With the number of its flood.
    Spam(Duration, usize),
    Junk(Duration),
    /// It follows its [`Forgery`].
    Cancel,
}

/// Other text under the Message-ID of a post, which the forger then cancels.
pub(crate) struct Forgery {
    pub(crate) text: Article,
    pub(crate) time: Duration,
    /// The cancel's place in the list of articles.
    pub(crate) cancel: usize,
}

pub(crate) struct Script {
    pub(crate) articles: Vec<(Article, Birth)>,
    pub(crate) groups: Vec<GroupName>,
    /// By the place of the real article.
    pub(crate) forgeries: BTreeMap<usize, Forgery>,
    /// Each article's place in the list.
    pub(crate) places: HashMap<ShortKey, usize>,
    /// Each article's day, and the places of its groups.
    filed: Vec<(Day, Vec<usize>)>,
}

impl Script {
    pub(crate) fn of(scenario: &Scenario) -> Result<Self, Error> {
        let (load, random) = (&scenario.workload, &mut random_for("script", scenario.seed));
        let mut times: Vec<_> = (0..load.posts.0).map(|_| scenario.duration.0.mul_f64(random.random())).collect();
        times.sort_unstable();
        let written = match &load.archive {
            Some(path) => replay(path, load.history.0 + load.posts.0)?,
            None => {
                let mut workload = Workload::new(scenario.seed, load.history.0 as u64).varied(load.groups.0);
                let mut texts: Vec<_> = workload.by_ref().collect();
                texts.extend(times.iter().map(|&time| workload.write(clock(time))));
                texts.into_iter().map(parse).collect()
            }
        };
        let history = std::iter::repeat_n(Birth::History, written.len().saturating_sub(times.len()));
        let mut articles: Vec<_> = written.into_iter().zip(history.chain(times.into_iter().map(Birth::Post))).collect();
        let groups: BTreeSet<_> = articles.iter().flat_map(|(article, _)| article.groups()).cloned().collect();
        let groups =
            if groups.is_empty() { vec!["junk".parse().expect("it is a name")] } else { Vec::from_iter(groups) };
        for (flood, burst) in scenario.flood.iter().map(|burst| burst.get_ref()).enumerate() {
            for n in 0..burst.articles.0 {
                let time = burst.at.0 + burst.lasts.0.mul_f64(n as f64 / burst.articles.0 as f64);
                let group = groups.choose(random).expect("there is one");
                articles.push((parse(spam(flood, n, group, clock(time))), Birth::Spam(time, flood)));
            }
        }
        for burst in scenario.junk.iter().map(|burst| burst.get_ref()) {
            for _ in 0..burst.articles.0 {
                let time = burst.at.0 + burst.lasts.0.mul_f64(random.random());
                let group = groups.choose(random).expect("there is one");
                articles.push((hostile::junk(articles.len(), group, clock(time)), Birth::Junk(time)));
            }
        }
        let posts: Vec<_> = (0..articles.len()).filter(|&n| matches!(articles[n].1, Birth::Post(_))).collect();
        let mut forgeries = BTreeMap::new();
        for burst in scenario.forgery.iter().map(|burst| burst.get_ref()) {
            let unforged: Vec<_> = posts.iter().copied().filter(|post| !forgeries.contains_key(post)).collect();
            for &post in unforged.sample(random, burst.articles.0) {
                let (text, cancel) = hostile::forgery(&articles[post].0, articles.len());
                let time = burst.at.0 + burst.lasts.0.mul_f64(random.random());
                forgeries.insert(post, Forgery { text, time, cancel: articles.len() });
                articles.push((cancel, Birth::Cancel));
            }
        }
        let places = articles.iter().enumerate().map(|(n, (article, _))| (article.key().short(), n)).collect();
        let filed = (articles.iter())
            .map(|(article, _)| {
                (article.day(), article.groups().iter().flat_map(|name| groups.binary_search(name)).collect())
            })
            .collect();
        Ok(Self { articles, groups, forgeries, places, filed })
    }

    pub(crate) fn key(&self, article: usize) -> ShortKey {
        self.articles[article].0.key().short()
    }

    /// For each article, whether its day and one of its groups are in the scope.
    pub(crate) fn within(&self, scope: &Scope) -> Vec<bool> {
        let has_group: Vec<_> = self.groups.iter().map(|group| scope.has_group(group)).collect();
        self.filed.iter().map(|(day, groups)| scope.has_day(*day) && groups.iter().any(|&n| has_group[n])).collect()
    }
}

fn clock(time: Duration) -> Time {
    START.plus(time.as_secs() as i64)
}

fn parse(text: String) -> Article {
    Article::parse(text.into_bytes()).expect("made-up articles are sound")
}

/// Every one has a new name and new words around the flood's link.
fn spam(flood: usize, n: usize, group: &GroupName, time: Time) -> String {
    format!(
        "Path: made-up.example!not-for-mail\nFrom: Seller {n} <seller{n}@flood{flood}.example>\nNewsgroups: {group}\n\
         Subject: Offer {n}\nDate: {}\nMessage-ID: <{n}@flood{flood}.example>\n\n\
         Only {n} left: http://shop{flood}.example/bargains\n",
        time.to_header()
    )
}

/// The oldest distinct articles of an archive.
fn replay(path: &Path, count: usize) -> Result<Vec<Article>, Error> {
    let scratch = tempfile::tempdir()?;
    let sizes = Limits::default().sizes();
    let options = Options { groups: Default::default(), sizes, unescape_from: false, keep_numbers: false };
    let mut import = Import::new(scratch.path(), options);
    import.files(path).try_for_each(|file| import.read_file(&file?, &|_| ()))?;
    let (mut articles, mut seen) = (Vec::new(), HashSet::new());
    for waiting in import.finish()?.1 {
        if articles.len() == count {
            break;
        }
        articles.extend(Article::parse(waiting?.bytes).ok().filter(|article| seen.insert(article.key())));
    }
    if articles.is_empty() { Err(Error::EmptyArchive(path.to_owned())) } else { Ok(articles) }
}
