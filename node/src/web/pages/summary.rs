use compeer_protocol::{GroupName, pyramid::Period};
use compeer_store::search::{Query, Ranking, ThreadOrder};
use maud::html;
use serde::Serialize;

use super::{Page, hierarchy::trail, tallies::Tallies};
use crate::{
    service::text::counted,
    web::{
        entry::Topic,
        layout::Document,
        links,
        plot::name_of,
        visit::{Result, Visit},
    },
};

const THREADS_SHOWN: usize = 15;
/// The terms come from the subjects of this many of the longest threads.
const THREADS_READ: usize = 300;

/// Who wrote, and about what, in a group or a period.
#[derive(Serialize)]
pub(crate) struct Summary {
    group: Option<GroupName>,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    tallies: Tallies,
    threads: Vec<Topic>,
    terms: Vec<String>,
}

impl Page for Summary {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, period) = (visit.view()?, visit.field("period")?.unwrap_or(Period::ALL));
        let group = visit.field::<String>("group")?.map(|name| visit.group(&name)).transpose()?.map(|group| group.name);
        let query = group.iter().cloned().fold(Query::default().during(period), Query::in_group);
        let threads = view.conversations(&query, ThreadOrder::Longest, 0..THREADS_READ)?.list;
        Ok(Self {
            group,
            period,
            tallies: Tallies::of(visit, &view.search(&query, Ranking::Newest, 0..0)?),
            terms: view.distinctive_terms(&threads)?,
            threads: threads.iter().take(THREADS_SHOWN).map(|thread| Topic::of(visit, thread)).collect(),
        })
    }

    fn render(&self, _: &Visit) -> Document {
        let (group, period) = (self.group.as_ref().map_or("", GroupName::as_str), name_of(self.period));
        let title = format!("{} {period}", if group.is_empty() { "The archive" } else { group });
        let limits = [("group", group.into()), ("date", self.period.to_string())]
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        let limits: String = limits.map(|(field, value)| format!(" {field}:{value}")).collect();
        let main = html! {
            (trail(group))
            h1 { (title) }
            p.meta {
                "A summary of " (counted(self.tallies.total, "article"))
                @if !group.is_empty() { " · " a href=(links::group(group, self.period)) { "All threads" } }
                @if !period.is_empty() { " · " a href=(links::summary(group, Period::ALL)) { "All time" } }
            }
            (self.tallies.months.plot(self.period, |period| links::summary(group, period)))
            @if !self.terms.is_empty() {
                h2 { "Distinctive terms" }
                p.terms { @for term in &self.terms { a href=(links::search(&format!("{term}{limits}"))) { (term) } " " } }
            }
            .beside {
                section { h2 { "Longest threads" } ol.entries { @for thread in &self.threads { (thread) } } }
                aside { (self.tallies.authors()) (self.tallies.groups(|name| links::summary(name, self.period))) }
            }
        };
        Document::new(title.trim_end(), main)
    }
}
