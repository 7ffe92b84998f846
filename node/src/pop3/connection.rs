//! Reads POP3 commands, and answers those that concern the connection itself: TLS, logins and `QUIT`.

use std::{io, time::Duration};

use tokio::{
    task::block_in_place,
    time::{Instant, timeout_at},
};

use super::{
    command::{Command, MaildropCommand, Refusal, Result},
    maildrop::Maildrop,
};
use crate::service::listener::{
    Caller,
    access::Access,
    link::Link,
    login::{Login, MAX_LOGIN_FAILURES, VerifiedLogin},
};

const MAX_LINE_BYTES: usize = 512;
const TIMEOUT_BEFORE_LOGIN: Duration = Duration::from_secs(60);
/// RFC 1939 asks for at least ten minutes.
const TIMEOUT_AFTER_LOGIN: Duration = Duration::from_secs(10 * 60);
const CAPABILITIES: &str = "TOP\r\nUIDL\r\nRESP-CODES\r\nAUTH-RESP-CODE\r\nPIPELINING\r\n";

struct Connection {
    caller: Caller,
    link: Link,
    input: Vec<u8>,
    is_tls: bool,
    /// The name that `USER` has given.
    name: Option<String>,
    failed_logins: u8,
    session: Option<(VerifiedLogin, Maildrop)>,
}

/// What the connection does after a command's response.
enum Next {
    Read,
    StartTls,
    Close,
}

pub(super) async fn converse(caller: Caller, link: Link) -> io::Result<()> {
    let is_tls = caller.is_tls;
    let mut connection =
        Connection { caller, link, input: Vec::new(), is_tls, name: None, failed_logins: 0, session: None };
    connection.answer(Ok("Compeer")).await?;
    loop {
        match connection.answer_next_command().await? {
            Next::Read => {}
            Next::StartTls => {
                connection.link = connection.caller.start_tls(connection.link).await?;
                connection.is_tls = true;
                // What came in plain text could have been inserted by an attacker.
                connection.input.clear();
                connection.name = None;
            }
            Next::Close => break,
        }
    }
    connection.link.close().await;
    Ok(())
}

impl Connection {
    async fn answer(&mut self, outcome: Result<&str>) -> io::Result<()> {
        let line = match outcome {
            Ok(text) => format!("+OK {text}\r\n"),
            Err(Refusal(text)) => format!("-ERR {text}\r\n"),
        };
        self.link.write(&mut line.into()).await
    }

    /// Gives the next line without its end, or `None` if it is too long.
    async fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let deadline = Instant::now() + if self.session.is_some() { TIMEOUT_AFTER_LOGIN } else { TIMEOUT_BEFORE_LOGIN };
        loop {
            if let Some(end) = self.input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.input.drain(..=end).take(end).collect();
                return Ok(Some(line.strip_suffix(b"\r").unwrap_or(&line).into()));
            }
            if self.input.len() >= MAX_LINE_BYTES {
                return Ok(None);
            }
            let is_open = timeout_at(deadline, self.link.read(&mut self.input, MAX_LINE_BYTES)).await??;
            if !is_open {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Whether a password can be sent on this connection without being overheard.
    fn is_private(&self) -> bool {
        self.is_tls || self.caller.address.is_loopback()
    }

    /// Whether the account has been removed, has a new password, or may now read something else.
    fn has_account_changed(&self) -> bool {
        let Some((login, maildrop)) = &self.session else { return false };
        let access = Access::of(self.caller.node(), self.caller.address, Some(login));
        access.account.is_none() || access.read_scope.as_ref() != Some(maildrop.scope())
    }

    async fn answer_next_command(&mut self) -> io::Result<Next> {
        let Some(line) = self.read_line().await? else {
            self.answer(Err(Refusal("The command is too long"))).await?;
            return Ok(Next::Close);
        };
        if self.has_account_changed() {
            self.answer(Err(Refusal("[AUTH] The account has changed"))).await?;
            return Ok(Next::Close);
        }
        let (outcome, next) = match Command::parse(&line) {
            Ok(Command::OnMaildrop(command)) => return self.answer_from_maildrop(command).await.map(|()| Next::Read),
            Ok(Command::Capabilities) => return self.answer(Ok(&self.capabilities())).await.map(|()| Next::Read),
            Ok(Command::Quit) => (self.quit(), Next::Close),
            Ok(_) if self.session.is_some() => (Err(Refusal("You have logged in already")), Next::Read),
            Ok(Command::StartTls) if self.is_tls => (Err(Refusal("TLS has been started already")), Next::Read),
            Ok(Command::StartTls) => (Ok("Begin TLS"), Next::StartTls),
            Ok(_) if !self.is_private() => (Err(Refusal("[AUTH] A login needs TLS: use STLS")), Next::Read),
            Ok(Command::User(name)) => {
                self.name = Some(String::from_utf8_lossy(name).into());
                (Ok("Send the password"), Next::Read)
            }
            Ok(Command::Password(password)) => (self.log_in(password).await, Next::Read),
            Err(refusal) => (Err(refusal), Next::Read),
        };
        self.answer(outcome).await?;
        Ok(if self.failed_logins >= MAX_LOGIN_FAILURES { Next::Close } else { next })
    }

    fn capabilities(&self) -> String {
        let tls = if self.is_tls { "" } else { "STLS\r\n" };
        let login = if self.is_private() { "USER\r\n" } else { "" };
        format!("The capabilities follow\r\n{CAPABILITIES}{tls}{login}.")
    }

    async fn log_in(&mut self, password: &[u8]) -> Result<&'static str> {
        const WRONG: Refusal = Refusal("[AUTH] Wrong name or password");
        let name = self.name.take().ok_or(Refusal("Send USER first"))?;
        // The attempt counts as failed until it has succeeded.
        self.failed_logins += 1;
        let login = self.caller.verify(Login { name, password: password.into() }).await.ok_or(WRONG)?;
        let node = self.caller.node();
        let scope = Access::of(node, self.caller.address, Some(&login)).read_scope.ok_or(WRONG)?;
        let maildrop = block_in_place(|| Maildrop::open(node, &login.name, scope))?;
        self.session = Some((login, maildrop));
        self.failed_logins = 0;
        Ok("These are the unread articles of the groups that you follow")
    }

    async fn answer_from_maildrop(&mut self, command: MaildropCommand) -> io::Result<()> {
        let Some((_, maildrop)) = &mut self.session else { return self.answer(Err(Refusal("Log in first"))).await };
        let outcome = match maildrop.change(command) {
            Ok(()) => self.link.write_long(|| maildrop.response(command)).await?,
            refused => refused,
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(refusal) => self.answer(Err(refusal)).await,
        }
    }

    /// Only `QUIT` makes deletions last, so a client whose connection breaks loses nothing.
    fn quit(&self) -> Result<&'static str> {
        if let Some((_, maildrop)) = &self.session {
            block_in_place(|| maildrop.mark_deleted_as_read())?;
        }
        Ok("Goodbye")
    }
}
