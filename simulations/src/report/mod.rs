//! Draws outcomes as one self-contained page of HTML.

mod outcomes;
mod pages;
mod plot;

pub use pages::{comparison_report, report};
