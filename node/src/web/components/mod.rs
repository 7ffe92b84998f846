//! The parts that pages are built from.

pub(crate) mod activity_chart;
pub(crate) mod article;
pub(crate) mod article_buttons;
pub(crate) mod article_text;
pub(crate) mod filters;
pub(crate) mod findings;
pub(crate) mod forms;
pub(crate) mod layout;
pub(crate) mod prose;
pub(crate) mod result_counts;
pub(crate) mod thread_list;
pub(crate) mod widgets;
