//! Reads IMAP commands, and answers those that concern the connection itself: TLS, logins, `IDLE` and `LOGOUT`.

use std::{io, time::Duration};

use imap_codec::{
    AuthenticateDataCodec, CommandCodec,
    decode::Decoder,
    fragmentizer::{FragmentInfo, Fragmentizer},
    imap_types::{
        auth::{AuthMechanism, AuthenticateData},
        command::{Command, CommandBody},
        core::LiteralMode,
    },
};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    commands::{self, CAPABILITIES, ResponseCode},
    reply::{Output, Refusal, Result},
    session::Session,
    utf8_strings::with_literals,
};
use crate::service::listener::{
    Caller,
    access::Access,
    link::Link,
    login::{Login, MAX_LOGIN_FAILURES},
};

const MAX_COMMAND_BYTES: u32 = 64 << 10;
const TIMEOUT_BEFORE_LOGIN: Duration = Duration::from_secs(60);
/// RFC 3501 asks that a client that has logged in may stay quiet for at least half an hour.
const TIMEOUT_AFTER_LOGIN: Duration = Duration::from_secs(31 * 60);
/// During `IDLE`, the mailbox is checked when articles arrive, but no more often than this.
const MIN_IDLE_INTERVAL: Duration = Duration::from_millis(200);
/// During `IDLE`, the mailbox and the account are checked at least this often, even if no article arrives.
const MAX_IDLE_INTERVAL: Duration = Duration::from_secs(30);

struct Connection {
    caller: Caller,
    link: Link,
    input: Fragmentizer,
    out: Vec<u8>,
    is_tls: bool,
    failed_logins: u8,
    /// There is no session until the client has logged in.
    session: Option<Session>,
}

/// What the connection does after a command's response.
enum Next {
    Read,
    StartTls,
    Close,
}

pub(super) async fn converse(caller: Caller, link: Link) -> io::Result<()> {
    let input = Fragmentizer::new(MAX_COMMAND_BYTES);
    let is_tls = caller.is_tls;
    let mut connection = Connection { caller, link, input, out: Vec::new(), is_tls, failed_logins: 0, session: None };
    connection.out.line(format!("* OK [CAPABILITY {}] Compeer", connection.capabilities()));
    loop {
        match connection.answer_next_command().await {
            Ok(Next::Read) => {}
            Ok(Next::StartTls) => {
                connection.flush().await?;
                connection.link = connection.caller.start_tls(connection.link).await?;
                connection.is_tls = true;
                // Input that followed STARTTLS came in plain text, so an attacker could have inserted it.
                connection.input = Fragmentizer::new(MAX_COMMAND_BYTES);
            }
            Ok(Next::Close) => break,
            // An error of this kind is the server's own reason to end the connection, which the client is told.
            Err(error) if error.kind() == io::ErrorKind::Other => {
                connection.out.line(format_args!("* BYE {error}"));
                break;
            }
            Err(error) => return Err(error),
        }
    }
    connection.flush().await?;
    connection.link.close().await;
    Ok(())
}

impl Connection {
    /// Whether a password can be sent on this connection without being overheard.
    fn is_private(&self) -> bool {
        self.is_tls || self.caller.address.is_loopback()
    }

    fn capabilities(&self) -> String {
        let tls = if self.is_tls { "" } else { " STARTTLS" };
        match self.session {
            Some(_) => CAPABILITIES.into(),
            None => format!("{CAPABILITIES}{tls} {}", if self.is_private() { "AUTH=PLAIN" } else { "LOGINDISABLED" }),
        }
    }

    /// Sends the output and frees its buffer, so that a quiet connection takes little memory.
    async fn flush(&mut self) -> io::Result<()> {
        self.link.write(&mut std::mem::take(&mut self.out)).await
    }

    /// Waits for input. No input is lost if the wait is cancelled.
    async fn receive(&mut self, deadline: Instant) -> io::Result<()> {
        let mut bytes = Vec::new();
        let read = timeout_at(deadline, self.link.read(&mut bytes, MAX_COMMAND_BYTES as usize)).await;
        let Ok(is_open) = read else { return Err(io::Error::other("Idle for too long")) };
        if !is_open? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.input.enqueue_bytes(&bytes);
        Ok(())
    }

    /// Reads a whole command or line, with its literals. With `is_idling`, the client is told of changes while this waits.
    async fn read(&mut self, is_idling: bool) -> io::Result<Vec<u8>> {
        let deadline = Instant::now() + if self.session.is_some() { TIMEOUT_AFTER_LOGIN } else { TIMEOUT_BEFORE_LOGIN };
        let mut news = self.caller.node().site.news();
        loop {
            let fragment = self.input.progress();
            if self.input.is_max_message_size_exceeded() {
                return Err(io::Error::other("The command is too long"));
            }
            match fragment {
                Some(_) if self.input.is_message_complete() => return Ok(self.input.message_bytes().to_vec()),
                Some(FragmentInfo::Line { announcement: Some(literal), .. }) if literal.mode == LiteralMode::Sync => {
                    if literal.length < MAX_COMMAND_BYTES {
                        self.out.line("+ Go on");
                    } else {
                        self.refuse("NO [LIMIT] That is too long, and mailboxes here cannot be changed");
                        self.input.skip_message();
                    }
                }
                Some(_) => {}
                None if is_idling => {
                    self.check_access()?;
                    self.report_changes();
                    self.flush().await?;
                    tokio::select! {
                        received = self.receive(deadline) => received?,
                        _ = async { tokio::join!(sleep(MIN_IDLE_INTERVAL), timeout(MAX_IDLE_INTERVAL, news.changed())) } => {}
                    }
                }
                None => {
                    self.flush().await?;
                    self.receive(deadline).await?;
                }
            }
        }
    }

    /// Refuses the command that is being read, under its tag if that can be made out.
    fn refuse(&mut self, response: &str) {
        let tag = self.input.decode_tag();
        self.out.line(format_args!("{} {response}", tag.as_ref().map_or("*", AsRef::as_ref)));
    }

    /// Fails if the account has been removed, has a new password, or may now read something else.
    fn check_access(&self) -> io::Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        let access = Access::of(self.caller.node(), self.caller.address, Some(&session.login));
        if access.account.is_none() || access.read_scope.as_ref() != Some(session.reader.view.scope()) {
            return Err(io::Error::other("The account has changed"));
        }
        Ok(())
    }

    fn report_changes(&mut self) {
        if let Some(session) = &mut self.session {
            // A failure has been logged, and the next call reports the changes that this one could not.
            _ = block_in_place(|| session.report_changes(&mut self.out));
        }
    }

    async fn answer_next_command(&mut self) -> io::Result<Next> {
        // Sending before each command bounds the output of a client that sends many commands without reading.
        self.flush().await?;
        let bytes = self.read(false).await?;
        let bytes = with_literals(&bytes);
        self.check_access()?;
        let Ok((_, Command { tag, body })) = CommandCodec::default().decode(&bytes) else {
            self.refuse("BAD That is no command, or its arguments are wrong");
            return Ok(Next::Read);
        };
        // The client relies on the sequence numbers during these commands, so it must not be told of changes.
        let needs_stable_numbers = matches!(
            body,
            CommandBody::Fetch { uid: false, .. }
                | CommandBody::Store { uid: false, .. }
                | CommandBody::Search { .. }
                | CommandBody::Sort { .. }
                | CommandBody::Thread { .. }
                | CommandBody::Logout
        );
        let mut next = Next::Read;
        let outcome = self.run_command(&body, &mut next).await?;
        if !needs_stable_numbers {
            self.report_changes();
        }
        match outcome {
            Ok(code) => self.out.line(format_args!("{} OK {code}{} is done", tag.as_ref(), body.name())),
            Err(Refusal(response)) => self.out.line(format_args!("{} {response}", tag.as_ref())),
        }
        if self.failed_logins >= MAX_LOGIN_FAILURES {
            return Err(io::Error::other("Too many wrong passwords"));
        }
        Ok(next)
    }

    /// Runs a command, and sets `next` if the connection must then start TLS or close. The outer error ends the connection.
    async fn run_command(&mut self, body: &CommandBody<'_>, next: &mut Next) -> io::Result<Result<ResponseCode>> {
        let is_private = self.is_private();
        let outcome = match (body, &mut self.session) {
            (CommandBody::Noop, _) => Ok(()),
            (CommandBody::Capability, _) => {
                self.out.line(format!("* CAPABILITY {}", self.capabilities()));
                Ok(())
            }
            (CommandBody::Logout, _) => {
                *next = Next::Close;
                self.out.line("* BYE Goodbye");
                Ok(())
            }
            (CommandBody::StartTLS, None) if !self.is_tls => {
                *next = Next::StartTls;
                Ok(())
            }
            (CommandBody::StartTLS, _) => Err(Refusal("BAD TLS cannot be started now")),
            (CommandBody::Login { .. } | CommandBody::Authenticate { .. }, None) if !is_private => {
                Err(Refusal("NO [PRIVACYREQUIRED] A login needs TLS: use STARTTLS"))
            }
            (CommandBody::Login { username, password }, None) => {
                let name = String::from_utf8_lossy(username.as_ref()).into();
                self.log_in(Some(Login { name, password: password.declassify().as_ref().into() })).await
            }
            (CommandBody::Authenticate { mechanism: AuthMechanism::Plain, initial_response }, None) => {
                match initial_response {
                    Some(message) => self.log_in(Login::from_sasl_plain(message.declassify())).await,
                    None => self.ask_for_login().await?,
                }
            }
            (CommandBody::Authenticate { .. }, None) => Err(Refusal("NO Only PLAIN is supported")),
            (_, None) => Err(Refusal("BAD Log in first")),
            (CommandBody::Idle, Some(_)) => {
                self.out.line("+ Idling");
                let is_done = self.read(true).await?.trim_ascii().eq_ignore_ascii_case(b"DONE");
                if is_done { Ok(()) } else { Err(Refusal("BAD IDLE must end with DONE")) }
            }
            (_, Some(session)) => return commands::run(body, session, &mut self.link, &mut self.out).await,
        };
        Ok(outcome.map(|()| ""))
    }

    async fn ask_for_login(&mut self) -> io::Result<Result> {
        self.out.line("+ ");
        let line = self.read(false).await?;
        Ok(match AuthenticateDataCodec::default().decode(&line) {
            Ok((_, AuthenticateData::Continue(message))) => {
                self.log_in(Login::from_sasl_plain(message.declassify())).await
            }
            _ => Err(Refusal("BAD The login is abandoned")),
        })
    }

    /// Starts a session if the password is right. `offered` is `None` if the client's message was malformed.
    async fn log_in(&mut self, offered: Option<Login>) -> Result {
        const WRONG: Refusal = Refusal("NO [AUTHENTICATIONFAILED] Wrong name or password");
        // The attempt counts as failed until it has succeeded.
        self.failed_logins += 1;
        let login = self.caller.verify(offered.ok_or(WRONG)?).await.ok_or(WRONG)?;
        let scope = Access::of(self.caller.node(), self.caller.address, Some(&login)).read_scope.ok_or(WRONG)?;
        self.session = Some(Session::new(self.caller.node(), login, scope));
        self.failed_logins = 0;
        Ok(())
    }
}
