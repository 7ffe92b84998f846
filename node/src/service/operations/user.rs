//! Lists, adds and removes the accounts that may log in.

use anyhow::{Result, ensure};
use compeer_protocol::Edition;
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::{config::accounts::Account, node::Node};

const MAX_NAME_BYTES: usize = 64;

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum UserRequest {
    /// Add an account, or replace one
    Add {
        /// With a peer's name, it lets that peer feed from any address
        name: String,
        /// What it reads: cur, pur or raw [default: as readers without a login]
        #[arg(long, value_name = "E")]
        edition: Option<Edition>,
        /// Let it post
        #[arg(long)]
        post: bool,
        /// Let it use the operator's page, and send X-RETRANSFER-TO for any peer or member
        #[arg(long)]
        operator: bool,
        /// Let it log in to NNTP without TLS, as INN's innfeed must; the password can then be overheard
        #[arg(long, conflicts_with = "operator")]
        plain_login: bool,
        /// Read the password from the first line of standard input
        #[arg(long, required = true)]
        password_stdin: bool,
        /// The password's hash. The command makes it, so that the password itself never reaches the node.
        #[arg(skip)]
        hash: String,
    },
    /// Show the accounts
    List,
    /// Remove an account, also from connections that are open
    Remove { name: String },
}

/// An account as it is listed, without its password's hash.
#[derive(Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) edition: Edition,
    pub(crate) post: bool,
    pub(crate) operator: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) plain_login: bool,
}

impl BlockingOperation for UserRequest {
    /// The response lists all accounts as they are after the request.
    type Response = Vec<User>;

    fn run(self, node: &Node) -> Result<Vec<User>> {
        match self {
            Self::List => {}
            Self::Add { name, edition, post, operator, plain_login, hash, .. } => {
                ensure!(is_valid_name(&name), "a name has up to {MAX_NAME_BYTES} letters, digits and -._@+");
                let edition = edition.unwrap_or(node.config().readers.edition);
                let account = Account { edition, post, operator, plain_login, hash };
                node.edit_accounts(|accounts| accounts.users.insert(name, account))?;
            }
            Self::Remove { name } => {
                let removed = node.edit_accounts(|accounts| accounts.users.remove(&name))?;
                ensure!(removed.is_some(), "there is no account {name:?}: see `compeer user list`");
            }
        }
        Ok(list(node))
    }
}

fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@+".contains(c))
}

fn list(node: &Node) -> Vec<User> {
    let mut users = Vec::new();
    for (name, &Account { edition, post, operator, plain_login, .. }) in &node.accounts().users {
        users.push(User { name: name.clone(), edition, post, operator, plain_login });
    }
    users
}
