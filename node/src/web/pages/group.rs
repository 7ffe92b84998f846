use compeer_protocol::{GroupName, pyramid::Period};
use compeer_store::search::{Query, ThreadOrder};
use maud::html;
use serde::Serialize;

use super::{Page, hierarchy::trail};
use crate::{
    service::text::counted,
    web::{
        entry::Topic,
        layout::{Document, pager},
        links,
        plot::{Activity, name_of},
        visit::{Result, Visit},
    },
};

const THREADS_ON_A_PAGE: usize = 50;

/// A group's threads, in all time or in one period.
#[derive(Serialize)]
pub(crate) struct GroupPage {
    name: GroupName,
    description: String,
    articles: u32,
    months: Activity,
    #[serde(skip)]
    period: Period,
    page: usize,
    pages: usize,
    total: u64,
    threads: Vec<Topic>,
}

impl Page for GroupPage {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, group, (page, places)) = (visit.view()?, visit.group(&visit.tail)?, visit.page(THREADS_ON_A_PAGE)?);
        let (all, period) =
            (Query::default().in_group(group.name.clone()), visit.field("period")?.unwrap_or(Period::ALL));
        let threads = view.conversations(&all.clone().during(period), ThreadOrder::Latest, places)?;
        Ok(Self {
            name: group.name,
            description: visit.shown(&group.listing.description),
            articles: group.count,
            months: Activity(view.activity(&all)?),
            period,
            page,
            pages: (threads.total as usize).div_ceil(THREADS_ON_A_PAGE),
            total: threads.total,
            threads: threads.list.iter().map(|thread| Topic::of(visit, thread)).collect(),
        })
    }

    fn render(&self, visit: &Visit) -> Document {
        let (name, feed) = (self.name.as_str(), links::named("atom", self.name.as_str()));
        let main = html! {
            (trail(name))
            h1 { a href=(links::group(name, Period::ALL)) { (name) } }
            p.meta {
                @if !self.description.is_empty() { (self.description) " · " }
                (counted(self.articles.into(), "article"))
                " · " a href=(links::summary(name, self.period)) { "Summary" }
                " · " a href=(feed) { "Atom feed" }
            }
            (self.months.plot(self.period, |period| links::group(name, period)))
            h2 { (counted(self.total, "thread")) @if self.period != Period::ALL { ", " (name_of(self.period)) } }
            ol.entries { @for thread in &self.threads { (thread) } }
            (pager(visit, self.page, self.pages))
        };
        Document::new(format!("{name} {}", name_of(self.period)).trim_end(), main).with_feed(&feed)
    }
}
