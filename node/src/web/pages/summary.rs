//! The page that sums up who wrote, and about what, in a group or a period.

use compeer_protocol::{GroupName, keeping::SearchTerms, pyramid::Period};
use maud::html;
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::period_name,
            article::ListedThread,
            findings::Findings,
            layout::Document,
            result_counts::ResultCounts,
            widgets::{breadcrumbs, out_of_reach},
        },
        failure::Result,
        links,
        request::Request,
    },
};

const THREADS_SHOWN: usize = 15;
/// The distinctive terms come from the subjects of this many of the longest threads.
const THREADS_READ: u32 = 300;

#[derive(Serialize)]
pub(crate) struct SummaryPage {
    group: Option<GroupName>,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    counts: ResultCounts,
    threads: Vec<ListedThread>,
    terms: Vec<String>,
    unsearched: Vec<String>,
}

impl Page for SummaryPage {
    fn load(request: &Request) -> Result<Self> {
        let view = request.view()?;
        let period = request.period()?;
        let group = match request.field::<String>("group")? {
            Some(name) => Some(request.group(&name)?.name),
            None => None,
        };
        let terms = SearchTerms { group: group.clone(), period, threads: THREADS_READ, ..SearchTerms::everything() };
        let Findings { results, longest_threads: threads, unsearched, .. } = Findings::of(request, &terms, 0..0)?;
        Ok(Self {
            group,
            period,
            counts: ResultCounts::of(request, &results),
            unsearched,
            terms: view.distinctive_terms(&threads)?,
            threads: threads.iter().take(THREADS_SHOWN).map(|thread| ListedThread::of(request, thread)).collect(),
        })
    }

    fn render(&self, _: &Request) -> Document {
        let group = self.group.as_ref().map_or("", GroupName::as_str);
        let period = period_name(self.period);
        let title = format!("{} {period}", if group.is_empty() { "The archive" } else { group });
        // The link of a term searches for it in the same group and period.
        let mut limits = String::new();
        for (field, value) in [("group", group), ("date", &self.period.to_string())] {
            if !value.is_empty() {
                limits += &format!(" {field}:{value}");
            }
        }
        let main = html! {
            (breadcrumbs(group))
            h1 { (title) }
            (out_of_reach(&self.unsearched))
            p.meta {
                "A summary of " (counted(self.counts.total, "article"))
                @if !group.is_empty() { " · " a href=(links::group(group, self.period)) { "All threads" } }
                @if !period.is_empty() { " · " a href=(links::summary(group, Period::ALL)) { "All time" } }
            }
            (self.counts.months.chart(self.period, |period| links::summary(group, period)))
            @if !self.terms.is_empty() {
                h2 { "Distinctive terms" }
                p.terms { @for term in &self.terms { a href=(links::search(&format!("{term}{limits}"))) { (term) } " " } }
            }
            .beside {
                section { h2 { "Longest threads" } ol.entries { @for thread in &self.threads { (thread) } } }
                aside { (self.counts.authors()) (self.counts.groups(|name| links::summary(name, self.period))) }
            }
        };
        Document::new(title.trim_end(), main)
    }
}
