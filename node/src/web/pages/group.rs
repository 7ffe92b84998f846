//! The page of one group, which lists its threads of all time or of one period.

use compeer_protocol::{GroupName, pyramid::Period};
use compeer_store::{
    OpenedGroup,
    search::{Query, ThreadOrder},
};
use maud::html;
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::{Activity, period_name},
            article::ListedThread,
            layout::Document,
            widgets::{breadcrumbs, out_of_reach, pager},
        },
        failure::Result,
        links,
        request::Request,
    },
};

const THREADS_ON_A_PAGE: usize = 50;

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
    threads: Vec<ListedThread>,
    unreached: Vec<String>,
}

impl Page for GroupPage {
    fn load(request: &Request) -> Result<Self> {
        let view = request.view()?;
        let OpenedGroup { group, unreached } = request.open_group(&request.path_argument)?;
        let (page, positions) = request.page(THREADS_ON_A_PAGE)?;
        let period = request.period()?;
        let all = Query::default().in_group(group.name.clone());
        let threads = view.conversations(&all.clone().during(period), ThreadOrder::Latest, positions)?;
        Ok(Self {
            name: group.name,
            description: request.masked(&group.listing.description),
            articles: group.count,
            months: Activity(view.activity(&all)?),
            period,
            page,
            pages: (threads.total as usize).div_ceil(THREADS_ON_A_PAGE),
            total: threads.total,
            unreached,
            threads: threads.list.iter().map(|thread| ListedThread::of(request, thread)).collect(),
        })
    }

    fn render(&self, request: &Request) -> Document {
        let name = self.name.as_str();
        let feed = links::named("atom", name);
        let main = html! {
            (breadcrumbs(name))
            h1 { a href=(links::group(name, Period::ALL)) { (name) } }
            p.meta {
                @if !self.description.is_empty() { (self.description) " · " }
                (counted(self.articles.into(), "article"))
                " · " a href=(links::summary(name, self.period)) { "Summary" }
                " · " a href=(feed) { "Atom feed" }
            }
            (out_of_reach(&self.unreached))
            (self.months.chart(self.period, |period| links::group(name, period)))
            h2 { (counted(self.total, "thread")) @if self.period != Period::ALL { ", " (period_name(self.period)) } }
            ol.entries { @for thread in &self.threads { (thread) } }
            (pager(request, self.page, self.pages))
        };
        Document::new(format!("{name} {}", period_name(self.period)).trim_end(), main).with_feed(&feed)
    }
}
