//! The pages for readers. Each is a value, which the API gives as JSON.

pub(crate) mod article;
pub(crate) mod author;
pub(crate) mod group;
pub(crate) mod hierarchy;
pub(crate) mod search;
pub(crate) mod summary;
pub(crate) mod tallies;
pub(crate) mod thread;

use super::{
    layout::Document,
    visit::{Result, Visit},
};

pub(super) trait Page: serde::Serialize + Sized {
    fn load(visit: &Visit) -> Result<Self>;

    fn render(&self, visit: &Visit) -> Document;
}
