//! `compeer user`: reads and hashes a new account's password, and prints the accounts.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};

use crate::{
    cli::{
        connection::with_node,
        terminal::{Output, remark},
    },
    service::{
        config::{accounts::Accounts, home::Home},
        operations::user::{User, UserRequest},
    },
};

/// A password of this length still fits on one line of a SASL login, together with the account's name.
const MAX_PASSWORD_BYTES: usize = 255;
const MAX_LINE_BYTES: u64 = 1024;

pub(crate) async fn run(home: &Home, mut request: UserRequest, output: Output) -> Result<()> {
    if let UserRequest::Add { hash, .. } = &mut request {
        *hash = Accounts::hash(read_password()?.as_bytes())?;
    }
    let is_removal = matches!(request, UserRequest::Remove { .. });
    let users = with_node(home, async |node| node.call(request).await).await?;
    if is_removal {
        remark(
            "Do not give that name to somebody else: they would get its marks and lists, and could cancel its posts.",
        );
    }
    output.show_list(&users, line, "There are no accounts.")
}

fn read_password() -> Result<String> {
    let mut line = String::new();
    io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut line).context("the password must be UTF-8 text")?;
    let password = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let is_valid = (1..=MAX_PASSWORD_BYTES).contains(&password.len()) && !password.contains(char::is_control);
    ensure!(is_valid, "the first line of standard input must be the password, of 1 to {MAX_PASSWORD_BYTES} bytes");
    Ok(password.into())
}

fn line(user: &User) -> String {
    let role = if user.operator { " (operator)" } else { "" };
    let posts = if user.post { ", and posts" } else { "" };
    let plain = if user.plain_login { ", also without TLS" } else { "" };
    format!("{}{role}: reads {}{posts}{plain}", user.name, user.edition)
}
