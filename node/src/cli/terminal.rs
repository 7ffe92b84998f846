//! What a command prints.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Read, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use compeer_peering::nntp::DeliveryStatus;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::service::text::{harmless_json, is_commanding};

/// Prints results for a person or, with `--json`, for a program.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) is_json: bool,
}

impl Output {
    pub(crate) fn show(self, result: &(impl Serialize + Display)) -> Result<()> {
        self.show_as(result, result)
    }

    pub(crate) fn show_list<T: Serialize>(
        self,
        items: &[T],
        line: impl Fn(&T) -> String,
        if_empty: &str,
    ) -> Result<()> {
        let lines: Vec<_> = items.iter().map(line).collect();
        self.show_as(&items, if items.is_empty() { if_empty.into() } else { lines.join("\n") })
    }

    pub(crate) fn show_as(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        let text = if self.is_json { harmless_json(json)? } else { harmless(&text.to_string()) };
        unless_cut_off(writeln!(io::stdout(), "{}", text.trim_end()))
    }
}

/// Gives a result that is no text of this program's: as it is, unless that is to a terminal.
pub(crate) fn pass_on(mut bytes: impl Read) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = if out.is_terminal() {
        let mut all = Vec::new();
        bytes.read_to_end(&mut all)?;
        let text = String::from_utf8_lossy(&all);
        out.write_all(text.split('\t').map(harmless).collect::<Vec<_>>().join("\t").as_bytes())
    } else {
        io::copy(&mut bytes, &mut out).map(drop)
    };
    unless_cut_off(written.and_then(|()| out.flush()))
}

fn unless_cut_off(written: io::Result<()>) -> Result<()> {
    match written {
        // As when piped into `head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Says something that is not the result.
pub(crate) fn remark(text: impl Display) {
    writeln!(io::stderr(), "{}", harmless(&text.to_string())).ok();
}

/// The one line of a failure.
pub(crate) fn complain(cause: impl Display) {
    remark(format!("compeer: {cause}").replace('\n', " "));
}

/// Text from articles, files and peers must not drive the terminal.
fn harmless(text: &str) -> String {
    text.replace(|c| is_commanding(c) && c != '\n', "\u{fffd}")
}

/// Drawn only on a terminal, and cleared when dropped.
pub(crate) fn progress_bar(label: &'static str, figures: &str) -> ProgressBar {
    let template = format!("{{msg:9}} {{wide_bar}} {figures}");
    let style = ProgressStyle::with_template(&template).expect("the templates are this program's own");
    let bar = ProgressBar::no_length().with_style(style).with_message(label).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

pub(crate) const ARTICLE_FIGURES: &str = "{human_pos}/{human_len} articles, {eta} left";

/// Indented lines about a feed or a job.
pub(crate) fn deliveries(DeliveryStatus { backlog, lag_s, tallies }: &DeliveryStatus) -> String {
    let lag = if *backlog > 0 {
        format!(", the oldest for {}", HumanDuration(Duration::from_secs(*lag_s)))
    } else {
        String::new()
    };
    let mut lines =
        vec![format!("{backlog} waiting{lag}; {} accepted, {} put off", tallies.accepted, tallies.deferred)];
    lines.extend(tallies.refused.iter().map(|(reason, count)| format!("{count} refused: {reason}")));
    lines.extend(tallies.error.clone());
    format!("    {}", lines.join("\n    "))
}
