//! The `[control]` section, which says whose signed control messages and NoCeM notices are obeyed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use compeer_peering::control::{Trust, check_keyring};
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Control {
    keyring: Option<PathBuf>,
    rules: Option<PathBuf>,
    nocem: BTreeMap<String, Vec<String>>,
}

impl Control {
    /// Reads the keyring and the rules, whose paths are relative to `data`. It gives `None` if no keyring is set.
    pub(crate) fn trust(&self, data: &Path) -> Result<Option<Trust>> {
        let Some(keyring) = &self.keyring else {
            ensure!(self.rules.is_none() && self.nocem.is_empty(), "[control] in compeer.toml needs a keyring");
            return Ok(None);
        };
        let keyring = data.join(keyring);
        check_keyring(&keyring).map_err(|cause| anyhow!(cause))?;
        let mut trust = Trust { keyring, rules: Default::default(), nocem: self.nocem.clone() };
        if let Some(rules) = &self.rules {
            let path = data.join(rules);
            let text = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
            trust.rules = String::from_utf8_lossy(&text).parse().map_err(|cause| anyhow!("{path:?}: {cause}"))?;
        }
        Ok(Some(trust))
    }
}
