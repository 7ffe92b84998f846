//! Reads INN's lists of groups, `active` and `newsgroups`, for `compeer group load`.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use compeer_protocol::{ArticleNumber, GroupName};
use compeer_store::{Listing, Posting};
use flate2::read::MultiGzDecoder;

use super::terminal::remark;
use crate::service::operations::group::GroupUpdate;

/// The largest file that is read. It is twenty times the size of the list of all Usenet's groups.
const MAX_FILE_BYTES: u64 = 48 << 20;

/// Reads an `active` file. With `keep_numbers`, each group's numbers are reserved up to its highest one there.
pub(super) fn read_active(path: &Path, keep_numbers: bool) -> Result<BTreeMap<GroupName, GroupUpdate>> {
    let mut groups = BTreeMap::new();
    for (number, line) in read_lines(path)? {
        let (name, high, flag) = parse_active_line(&line)
            .with_context(|| format!("{path:?}, line {number}: an active file has \"name high low flag\""))?;
        let Some(name) = GroupName::from_bytes(name) else {
            remark(format_args!("Skipped line {number}: {:?} is no valid group name.", String::from_utf8_lossy(name)));
            continue;
        };
        let reserved = if keep_numbers && high.can_be_kept() { Some(high) } else { None };
        groups.insert(name, GroupUpdate { posting: Some(Posting::from_flag(flag)), description: None, reserved });
    }
    ensure!(!groups.is_empty(), "{path:?} names no groups");
    Ok(groups)
}

/// Gives a group's name, its highest article number and its posting flag.
fn parse_active_line(line: &[u8]) -> Option<(&[u8], ArticleNumber, &[u8])> {
    let words: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
    let [name, high, _low, flag] = words[..] else { return None };
    let high = str::from_utf8(high).ok()?.parse().ok()?;
    Some((name, ArticleNumber(high), flag))
}

/// Reads a `newsgroups` file, and gives its descriptions to those of `groups` that it names.
pub(super) fn add_descriptions(path: &Path, groups: &mut BTreeMap<GroupName, GroupUpdate>) -> Result<()> {
    for (_, line) in read_lines(path)? {
        if let Some((name, description)) = Listing::parse_description(&line)
            && let Some(update) = groups.get_mut(&name)
        {
            update.description = Some(description);
        }
    }
    Ok(())
}

/// Gives the lines of a file that are neither empty nor comments, each with its number. A lone CR also ends a line.
fn read_lines(path: &Path) -> Result<Vec<(usize, Vec<u8>)>> {
    let bytes = read_text(path)?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let all = text.split(|&byte| byte == b'\n').flat_map(|line| line.trim_ascii().split(|&byte| byte == b'\r'));
    let mut lines = Vec::new();
    for (line, number) in all.zip(1..) {
        if !line.is_empty() && !line.starts_with(b"#") {
            lines.push((number, line.to_vec()));
        }
    }
    Ok(lines)
}

fn read_text(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
    let input: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES).read_to_end(&mut bytes).with_context(|| format!("cannot read {path:?}"))?;
    ensure!((bytes.len() as u64) < MAX_FILE_BYTES, "{path:?} is too large to be a list of groups");
    ensure!(!bytes.contains(&0), "{path:?} is not plain text: unpack it, or convert it to UTF-8");
    Ok(bytes)
}
