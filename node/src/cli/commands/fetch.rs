//! Writes the files in articles.

use std::{cmp::Ordering, collections::BTreeSet, ops::ControlFlow, path::PathBuf, str::FromStr};

use anyhow::{Result, ensure};
use compeer_peering::subscriber::write_into;
use compeer_protocol::{
    InvalidValue,
    article::{Decoded, Product, valid_groups},
    glob_matches,
};
use compeer_store::{Advance, Error, Order};
use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::{
    cli::terminal::{Output, remark},
    control::{
        Control,
        request::{AbsolutePath, Request},
    },
    service::{node::Node, text::counted},
};

const SIGNS: [char; 5] = ['=', '!', '<', '>', '~'];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    part: Part,
    /// A header, one of = != < <= > >= ~, and a value; all must hold
    #[arg(long = "where", value_name = "'X-Name>10'")]
    conditions: Vec<Condition>,
    /// Where the files go
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    part: Part,
    conditions: Vec<Condition>,
    folder: AbsolutePath,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Fetched {
    written: u64,
    /// Each with its reason.
    failed: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Condition {
    header: String,
    sign: String,
    value: String,
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

impl FromStr for Condition {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (header, rest) = text.split_at(text.find(SIGNS).unwrap_or(0));
        let signed = ["==", "!=", "<=", ">=", "=", "<", ">", "~"]
            .into_iter()
            .find_map(|sign| Some((sign, rest.strip_prefix(sign)?)))
            // As in `=>` or `<>`. A value that starts so needs a space before it.
            .filter(|(_, value)| !value.starts_with(SIGNS));
        let is_name =
            !header.trim().is_empty() && header.trim().bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        let (sign, value) =
            signed.filter(|_| is_name).ok_or_else(|| InvalidValue::new(text, "a condition such as 'X-Name>10'"))?;
        Ok(Self { header: header.trim().into(), sign: sign.into(), value: value.trim().into() })
    }
}

impl Condition {
    /// Against a number, only numbers are greater or less. A header that is absent meets no condition.
    fn holds(&self, article: &Decoded<'_>) -> bool {
        let Some(actual) = article.header(&self.header) else { return false };
        let order = match (number(&actual), number(&self.value)) {
            (Some(actual), Some(wanted)) => actual.partial_cmp(&wanted),
            (None, Some(_)) => None,
            (_, None) => Some(actual.cmp(&self.value)),
        };
        match (&*self.sign, order) {
            ("~", _) => glob_matches(self.value.as_bytes(), actual.as_bytes()),
            ("!=", order) => order != Some(Ordering::Equal),
            (sign, Some(Ordering::Less)) => sign.contains('<'),
            (sign, Some(Ordering::Equal)) => sign.contains('='),
            (sign, Some(Ordering::Greater)) => sign.contains('>'),
            (_, None) => false,
        }
    }
}

pub(super) async fn run(node: &mut Control, Args { part, conditions, folder }: Args, output: Output) -> Result<()> {
    let errand = Errand { part, conditions, folder: AbsolutePath::of(&folder)? };
    let fetched: Fetched = node.call_showing(Request::Fetch(errand), "Fetching").await?;
    fetched.failed.iter().for_each(|reason| remark(format_args!("Skipped {reason}.")));
    output.show_as(&fetched, format!("Wrote {}.", counted(fetched.written, "file")))?;
    ensure!(
        fetched.failed.is_empty(),
        "{} could not be decoded: ask for a new post",
        counted(fetched.failed.len() as u64, "file")
    );
    Ok(())
}

pub(crate) fn carry_out(
    node: &Node,
    Errand { part, conditions, folder }: &Errand,
    advance: Advance<'_>,
) -> Result<Fetched> {
    let (view, mut handles, mut fetched) = (node.store().view(part.scope()?), BTreeSet::new(), Fetched::default());
    std::fs::create_dir_all(folder.path()).map_err(|cause| Error::File { path: folder.path().into(), cause })?;
    for group in view.groups() {
        view.scan(&group, group.low..=group.high, Order::Up, |row| {
            ControlFlow::<()>::Continue(_ = handles.insert(row.handle))
        })?;
    }
    for (&handle, done) in handles.iter().zip(0..) {
        ensure!(advance(done, handles.len() as u64), Error::Interrupted);
        let stored = match view.read(handle) {
            Err(error @ Error::Damaged(_)) => {
                fetched.failed.push(error.to_string());
                continue;
            }
            stored => stored?,
        };
        let article = Decoded::of(&stored.bytes);
        let groups = valid_groups(article.head().get("Newsgroups").unwrap_or_default()).unwrap_or_default();
        if !view.scope().admits(&groups) || !conditions.iter().all(|condition| condition.holds(&article)) {
            continue;
        }
        match Product::of(&article) {
            Ok(Some(file)) => fetched.written += write_into(folder.path(), &file).map(|_| 1)?,
            Ok(None) => {}
            Err(error) => fetched.failed.push(format!("{}: {error}", stored.id)),
        }
    }
    Ok(fetched)
}
