//! The pages for readers. Each is a value, which the API gives as JSON.

mod article;
mod author;
mod group;
mod hierarchy;
mod search;
mod summary;
mod tallies;
mod thread;

pub(super) use article::{Article, Why};
pub(super) use author::AuthorPage;
pub(super) use group::GroupPage;
pub(super) use hierarchy::Hierarchy;
pub(super) use search::{Search, query_of, search_help};
pub(super) use summary::Summary;
pub(super) use thread::Thread;

use super::{
    layout::Document,
    visit::{Result, Visit},
};

pub(super) trait Page: serde::Serialize + Sized {
    fn load(visit: &Visit) -> Result<Self>;

    fn render(&self, visit: &Visit) -> Document;
}
