//! `[control]`: whose signed messages are obeyed.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use compeer_peering::control::{Trust, check_keyring};
use serde::Deserialize;

use super::home::Home;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Control {
    keyring: Option<PathBuf>,
    rules: Option<PathBuf>,
    nocem: BTreeMap<String, Vec<String>>,
}

impl Control {
    /// Reads the files that it names. None if nobody is trusted.
    pub(crate) fn trust(&self, home: &Home) -> Result<Option<Trust>> {
        let Some(keyring) = self.keyring.as_ref().map(|path| home.path().join(path)) else {
            ensure!(self.rules.is_none() && self.nocem.is_empty(), "[control] in compeer.toml needs a keyring");
            return Ok(None);
        };
        check_keyring(&keyring).map_err(|cause| anyhow!(cause))?;
        let read = |path: PathBuf| {
            let text = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
            String::from_utf8_lossy(&text).parse().map_err(|cause| anyhow!("{path:?}: {cause}"))
        };
        let rules = self.rules.as_ref().map(|path| read(home.path().join(path))).transpose()?.unwrap_or_default();
        Ok(Some(Trust { keyring, rules, nocem: self.nocem.clone() }))
    }
}
