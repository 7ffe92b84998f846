//! `accounts.toml`: who may log in.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Argon2, PasswordHasher, PasswordVerifier, password_hash::phc::PasswordHash};
use compeer_protocol::Edition;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Accounts {
    version: u32,
    #[serde(default)]
    pub(crate) users: BTreeMap<String, Account>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Account {
    pub(crate) edition: Edition,
    pub(crate) post: bool,
    /// Whether it may use the operator's page, and order a retransfer to any peer or member.
    #[serde(default)]
    pub(crate) operator: bool,
    /// Whether it may log in to NNTP without TLS, which INN's innfeed lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) plain_login: bool,
    /// Argon2, in the PHC string format.
    pub(crate) hash: String,
}

impl Accounts {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        if super::is_absent(path) {
            return Ok(Self { version: VERSION, users: BTreeMap::new() });
        }
        let read = || {
            let accounts: Self = super::parse_toml(&fs::read_to_string(path)?)?;
            ensure!(accounts.version == VERSION, "it is for a newer version of Compeer: upgrade");
            Ok(accounts)
        };
        read().with_context(|| format!("{path:?}"))
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        Ok(compeer_store::write_whole(path, toml::to_string(self)?.as_bytes())?)
    }

    pub(crate) fn hash(password: &[u8]) -> Result<String> {
        Ok(Argon2::default()
            .hash_password(password)
            .map_err(|error| anyhow!("cannot hash the password: {error}"))?
            .to_string())
    }

    /// Takes as long for a name that has no account, so that the time does not tell.
    pub(crate) fn check(&self, name: &str, password: &[u8]) -> Option<&Account> {
        let account = self.users.get(name);
        let hash = PasswordHash::new(&account.or(self.users.values().next())?.hash).ok()?;
        Argon2::default().verify_password(password, &hash).ok().and(account)
    }
}
