use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use compeer_protocol::Edition;
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::Output,
    control::request::Request,
    service::{
        config::{
            accounts::{Account, Accounts},
            home::Home,
        },
        node::Node,
    },
};

/// With a name, it fits on a line of SASL.
const MAX_PASSWORD_BYTES: usize = 255;
const MAX_NAME_BYTES: usize = 64;

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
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
        #[arg(skip)]
        hash: String,
    },
    /// Show the accounts
    List,
    /// Remove an account, also from connections that are open
    Remove { name: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct User {
    name: String,
    edition: Edition,
    post: bool,
    operator: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    plain_login: bool,
}

pub(super) async fn run(home: &Home, mut command: Command, output: Output) -> Result<()> {
    if let Command::Add { hash, .. } = &mut command {
        *hash = Accounts::hash(read_password()?.as_bytes())?;
    }
    let users: Vec<User> = super::with_node(home, async |node| node.call(Request::User(command)).await).await?;
    let line = |user: &User| {
        let posts = if user.post { ", and posts" } else { "" };
        let plain = if user.plain_login { ", also without TLS" } else { "" };
        format!("{}{}: reads {}{posts}{plain}", user.name, if user.operator { " (operator)" } else { "" }, user.edition)
    };
    output.show_list(&users, line, "There are no accounts.")
}

fn read_password() -> Result<String> {
    let mut text = String::new();
    io::BufRead::read_line(&mut io::stdin().lock().take(1024), &mut text).context("the password must be UTF-8 text")?;
    let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let is_fit = (1..=MAX_PASSWORD_BYTES).contains(&password.len()) && !password.contains(char::is_control);
    ensure!(is_fit, "the first line of standard input must be the password, of 1 to {MAX_PASSWORD_BYTES} bytes");
    Ok(password.into())
}

/// Gives the accounts as they then are.
pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<User>> {
    match command {
        Command::List => {}
        Command::Add { name, edition, post, operator, plain_login, hash, .. } => {
            let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@+".contains(c));
            ensure!(is_fit, "a name has up to {MAX_NAME_BYTES} letters, digits and -._@+");
            let edition = edition.unwrap_or(node.config().readers.edition);
            let account = Account { edition, post, operator, plain_login, hash };
            node.edit_accounts(|accounts| accounts.users.insert(name, account))?;
        }
        Command::Remove { name } => {
            let removed = node.edit_accounts(|accounts| accounts.users.remove(&name))?;
            ensure!(removed.is_some(), "there is no account {name:?}: see `compeer user list`");
        }
    }
    let user = |(name, account): (&String, &Account)| User {
        name: name.clone(),
        edition: account.edition,
        post: account.post,
        operator: account.operator,
        plain_login: account.plain_login,
    };
    Ok(node.accounts().users.iter().map(user).collect())
}
