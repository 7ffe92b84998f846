//! The file with the node's secret key.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use compeer_protocol::mesh::Identity;
use data_encoding::HEXLOWER;

use super::files::is_absent;

const PREFIX: &str = "compeer-key 1 ";

pub(super) fn load_or_make(path: &Path) -> Result<Identity> {
    if is_absent(path) {
        let line = format!("{PREFIX}{}\n", HEXLOWER.encode(&rand::random::<[u8; 32]>()));
        compeer_store::write_whole(path, line.as_bytes())?;
    }
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    let seed =
        parse_seed(&text).with_context(|| format!("{path:?} is no key that this version can read: restore it"))?;
    Ok(Identity::from_seed(seed))
}

fn parse_seed(text: &str) -> Option<[u8; 32]> {
    let digits = text.trim().strip_prefix(PREFIX)?;
    HEXLOWER.decode(digits.as_bytes()).ok()?.try_into().ok()
}
