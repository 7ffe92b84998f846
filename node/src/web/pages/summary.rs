//! The page that sums up who wrote, and about what, in a group or a period.

use compeer_protocol::{GroupName, keeping::SearchTerms};
use maud::html;
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::{Activity, period_name},
            filters::Filters,
            findings::Findings,
            layout::Document,
            result_counts::ResultCounts,
            thread_list::ListedThread,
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
    filters: Filters,
    #[serde(skip)]
    in_all_periods: Activity,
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
        let filters = Filters { group: group.clone(), period, ..Filters::none() };
        let findings = Findings::of(request, &SearchTerms { threads: THREADS_READ, ..filters.terms() }, 0..0)?;
        let threads = &findings.longest_threads;
        Ok(Self {
            group,
            in_all_periods: findings.in_all_periods(request, &filters)?,
            filters,
            counts: ResultCounts::of(request, &findings.results),
            terms: view.distinctive_terms(threads)?,
            threads: ListedThread::all(request, &threads[..threads.len().min(THREADS_SHOWN)])?,
            unsearched: findings.unsearched,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let filters = &self.filters;
        let group = self.group.as_ref().map_or("", GroupName::as_str);
        let title = format!("{} {}", if group.is_empty() { "The archive" } else { group }, period_name(filters.period));
        let share_of_group = |name: &GroupName| {
            filters.in_group(name).link(request, if group.is_empty() { "/summary" } else { "/search" })
        };
        let main = html! {
            (breadcrumbs(group))
            h1 { (title) }
            (out_of_reach(&self.unsearched))
            p.meta {
                "A summary of " a href=(filters.link(request, "/search")) { (counted(self.counts.total, "article")) }
                @if !group.is_empty() { " · " a href=(request.in_same_edition(&links::group(group, filters.period))) { "All threads" } }
            }
            (filters.chips(request, "/summary", ""))
            (self.in_all_periods.chart(filters.period, |period| filters.during(period).link(request, "/summary")))
            @if !self.terms.is_empty() {
                h2 { "Distinctive terms" }
                p.terms { @for term in &self.terms { a href=(filters.with_words(term).link(request, "/search")) { (term) } " " } }
            }
            .beside {
                aside {
                    (self.counts.authors(|author| filters.link(request, &links::author(author))))
                    (self.counts.groups(share_of_group))
                }
                section { h2 { "Busiest threads" } ol.entries { @for thread in &self.threads { (thread.row(request)) } } }
            }
        };
        Document::new(title.trim_end(), main)
    }
}
