//! The page of one group, which lists its threads of all time or of one period.

use compeer_protocol::{GroupName, pyramid::Period};
use compeer_store::{
    OpenedGroup,
    search::{Query, ThreadOrder},
};
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::{Activity, period_name},
            filters::Filters,
            layout::Document,
            thread_list::ListedThread,
            widgets::{breadcrumbs, more_in_wider_edition, out_of_reach, paged},
        },
        failure::Result,
        links,
        personal::following,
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
    #[serde(skip)]
    more_in_wider: u64,
    /// Whether the visitor's account hides any author or thread.
    #[serde(skip)]
    hides_some: bool,
    #[serde(skip)]
    buttons: Markup,
}

impl Page for GroupPage {
    fn load(request: &Request) -> Result<Self> {
        let view = request.view()?;
        let OpenedGroup { group, unreached } = request.open_group(&request.path_argument)?;
        let (page, positions) = request.page(THREADS_ON_A_PAGE)?;
        let period = request.period()?;
        let all = Query::default().in_group(group.name.clone());
        let personal = request.personal();
        let mut listed = all.clone().during(period);
        let mut hides_some = false;
        let mut buttons = html! {};
        if let Some(personal) = &personal {
            let hidden = personal.hidden()?;
            hides_some = !hidden.is_empty();
            listed = hidden.authors.iter().copied().fold(listed, Query::not_by);
            listed = hidden.threads.iter().copied().fold(listed, Query::outside_thread);
            buttons = following::group_buttons(request, personal, &group, &hidden)?;
        }
        let threads = view.conversations(&listed, ThreadOrder::Latest, positions)?;
        let months = Activity(view.activity(&all)?);
        let in_wider = match request.wider_view() {
            Some(wider) => wider.activity(&all.during(period))?.values().sum(),
            None => 0u64,
        };
        Ok(Self {
            more_in_wider: in_wider.saturating_sub(months.count(period)),
            hides_some,
            buttons,
            name: group.name,
            description: request.masked(&group.listing.description),
            articles: group.count,
            months,
            period,
            page,
            pages: (threads.total as usize).div_ceil(THREADS_ON_A_PAGE),
            total: threads.total,
            unreached,
            threads: ListedThread::all(request, &threads.list)?,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let name = self.name.as_str();
        let whole = Filters::none().in_group(&self.name);
        let filters = whole.during(self.period);
        let feed = filters.feed(request);
        let in_period = |period| request.in_same_edition(&links::group(name, period));
        let main = html! {
            (breadcrumbs(name))
            h1 { a href=(in_period(Period::ALL)) { (name) } }
            p.meta {
                @if !self.description.is_empty() { (self.description) " · " }
                a href=(whole.link(request, "/search")) { (counted(self.articles.into(), "article")) }
                " · " a href=(filters.link(request, "/summary")) { "Summary" }
                " · " a href=(feed) { "Atom feed" }
            }
            .buttons { (self.buttons) }
            (out_of_reach(&self.unreached))
            (more_in_wider_edition(request, self.more_in_wider))
            (self.months.chart(self.period, in_period))
            h2 {
                (counted(self.total, "thread"))
                @if self.period != Period::ALL {
                    " with " a href=(filters.link(request, "/search")) { (counted(self.months.count(self.period), "article")) }
                    " dated " (period_name(self.period))
                }
            }
            @if self.hides_some { p.meta { "What " a href="/my/hidden" { "you hide" } " is left out." } }
            (paged(request, self.page, self.pages, html! { ol.entries { @for thread in &self.threads { (thread.row(request)) } } }))
        };
        Document::new(format!("{name} {}", period_name(self.period)).trim_end(), main).with_feed(&feed)
    }

    fn pages(&self) -> usize {
        self.pages
    }
}
