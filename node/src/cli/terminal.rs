//! Standard input and output of a command: results, remarks and progress bars.

use std::{
    fmt::{self, Display},
    io::{self, IsTerminal, Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use serde::Serialize;

use crate::service::{
    progress::Completion,
    text::{harmless_json, is_commanding},
};

pub(crate) const ARTICLE_FIGURES: &str = "{human_pos}/{human_len} articles, {rate} a second, {eta} left";
pub(crate) const PERCENT_FIGURES: &str = "{percent}%, {eta} left";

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
        ignore_closed_pipe(writeln!(io::stdout(), "{}", text.trim_end()))
    }
}

/// Copies bytes such as an article to standard output, unchanged. Only for a terminal are control characters replaced.
pub(crate) fn print_bytes(mut bytes: impl Read) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = if out.is_terminal() {
        let mut all = Vec::new();
        bytes.read_to_end(&mut all)?;
        let between_tabs: Vec<_> = String::from_utf8_lossy(&all).split('\t').map(harmless).collect();
        out.write_all(between_tabs.join("\t").as_bytes())
    } else {
        io::copy(&mut bytes, &mut out).map(drop)
    };
    ignore_closed_pipe(written.and_then(|()| out.flush()))
}

/// Treats it as success if the reader of standard output has stopped reading, as `head` does.
fn ignore_closed_pipe(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a line that is not part of the result, to standard error.
pub(crate) fn remark(text: impl Display) {
    writeln!(io::stderr(), "{}", harmless(&text.to_string())).ok();
}

/// Prints why a command has failed, as one line.
pub(crate) fn complain(cause: impl Display) {
    remark(format!("compeer: {cause}").replace('\n', " "));
}

/// Replaces control characters, so that text from articles, files and peers cannot send commands to the terminal.
fn harmless(text: &str) -> String {
    text.replace(|c| is_commanding(c) && c != '\n', "\u{fffd}")
}

/// Tells whether a path on the command line is `-`, which stands for standard input or output.
pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(crate) fn read_standard_input(max_bytes: usize) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    io::stdin().take(max_bytes as u64 + 1).read_to_end(&mut text).context("cannot read standard input")?;
    ensure!(
        text.len() <= max_bytes,
        "the input is over {}, which [limits] in compeer.toml sets",
        ByteSize(max_bytes as u64)
    );
    Ok(text)
}

/// Makes a progress bar, which is drawn only on a terminal and is cleared when dropped.
///
/// `figures` is an indicatif template for what follows the bar.
pub(crate) fn progress_bar(label: &'static str, figures: &str) -> ProgressBar {
    let template = format!("{{msg:9}} {{wide_bar}} {figures}");
    let style = ProgressStyle::with_template(&template).expect("the templates are this program's own");
    let write_rate =
        |state: &ProgressState, out: &mut dyn fmt::Write| _ = write!(out, "{}", HumanCount(state.per_sec() as u64));
    let style = style.with_key("rate", write_rate);
    let bar = ProgressBar::no_length().with_style(style).with_message(label).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// Makes a bar that shows only the elapsed time, for work that reports no progress.
pub(crate) fn elapsed_bar(label: &'static str) -> ProgressBar {
    progress_bar(label, "{elapsed}")
}

pub(crate) fn show_completion(bar: &ProgressBar, completion: &Completion) {
    if completion.is_sending {
        bar.set_message("Sending");
    }
    if let Some(pulled) = &completion.pulled {
        bar.set_prefix(pulled.clone());
    }
    bar.set_length(completion.total);
    bar.set_position(completion.done);
}
