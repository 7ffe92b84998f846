//! The accounts in `accounts.toml`, and the hashing of their passwords.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Argon2, PasswordHasher, PasswordVerifier, password_hash::phc::PasswordHash};
use compeer_protocol::Edition;
use serde::{Deserialize, Serialize};

use super::files::{is_absent, parse_toml};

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
    /// Whether the account may use the operator's page, and order a retransfer to any peer or member.
    #[serde(default)]
    pub(crate) operator: bool,
    /// Whether the account may log in to NNTP without TLS, as INN's innfeed must.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) plain_login: bool,
    /// The password's Argon2 hash, in the PHC string format.
    pub(crate) hash: String,
}

impl Accounts {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        if is_absent(path) {
            return Ok(Self { version: VERSION, users: BTreeMap::new() });
        }
        Self::read(path).with_context(|| format!("{path:?}"))
    }

    fn read(path: &Path) -> Result<Self> {
        let accounts: Self = parse_toml(&fs::read_to_string(path)?)?;
        ensure!(accounts.version == VERSION, "it is for a newer version of Compeer: upgrade");
        Ok(accounts)
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        Ok(compeer_store::write_whole(path, toml::to_string(self)?.as_bytes())?)
    }

    pub(crate) fn hash(password: &[u8]) -> Result<String> {
        let hash =
            Argon2::default().hash_password(password).map_err(|error| anyhow!("cannot hash the password: {error}"))?;
        Ok(hash.to_string())
    }

    /// Gives the account of that name, if the password is right.
    pub(crate) fn check(&self, name: &str, password: &[u8]) -> Option<&Account> {
        let account = self.users.get(name);
        // An unknown name is tried against another account's hash, so that the time taken does not reveal which exist.
        let compared = account.or(self.users.values().next())?;
        let hash = PasswordHash::new(&compared.hash).ok()?;
        let is_right = Argon2::default().verify_password(password, &hash).is_ok();
        if is_right { account } else { None }
    }
}
