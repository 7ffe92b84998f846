//! The pages for readers, one in each file.
//!
//! To add a page, implement [`Page`] in a new file here, and give it an address in `routes.rs`.

pub(crate) mod article;
pub(crate) mod author;
pub(crate) mod group;
pub(crate) mod hierarchy;
pub(crate) mod search;
pub(crate) mod summary;
pub(crate) mod thread;
pub(crate) mod why;

use super::{components::layout::Document, failure::Result, request::Request};

/// The data of a page. People get it rendered as HTML, and the API gives the same data as JSON.
pub(super) trait Page: serde::Serialize + Sized {
    /// Reads from the archive what the request asks for.
    fn load(request: &Request) -> Result<Self>;

    fn render(&self, request: &Request) -> Document;

    /// The number of pages that the page's list has.
    fn pages(&self) -> usize {
        1
    }

    /// This is called when a person has been given the page.
    fn note_shown(&self, _: &Request) {}
}
