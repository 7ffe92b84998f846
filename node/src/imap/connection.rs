//! Reads commands, and carries out those that involve waiting: TLS, logins, IDLE and long fetches.

use std::{io, sync::Arc, time::Duration};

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
    Imap,
    fetch::Fetch,
    quoting::with_literals,
    reply::{Output, Refusal, Result},
    session::Session,
};
use crate::service::listener::{Caller, MAX_LOGIN_FAILURES, access::Access, link::Link, login::Login};

const MAX_COMMAND_BYTES: u32 = 64 << 10;
const BEFORE_LOGIN: Duration = Duration::from_secs(60);
/// RFC 3501 asks for at least half an hour.
const AFTER_LOGIN: Duration = Duration::from_secs(31 * 60);
/// An idling client hears of news at most this often, and of anything else at least this often.
const IDLE_LOOKS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(30)];
const CAPABILITIES: &str =
    "IMAP4rev1 LITERAL+ SASL-IR CHILDREN IDLE SORT THREAD=REFERENCES THREAD=ORDEREDSUBJECT UNSELECT";

struct Connection {
    imap: Arc<Imap>,
    caller: Caller,
    link: Link,
    input: Fragmentizer,
    out: Vec<u8>,
    is_tls: bool,
    failures: u8,
    /// With the login that it was opened by.
    session: Option<(Session, (String, String))>,
}

/// What follows a command's response.
enum Next {
    Read,
    StartTls,
    Close,
}

pub(super) async fn converse(imap: Arc<Imap>, caller: Caller, link: Link) -> io::Result<()> {
    let (input, is_tls) = (Fragmentizer::new(MAX_COMMAND_BYTES), caller.is_tls);
    let mut connection = Connection { imap, caller, link, input, out: Vec::new(), is_tls, failures: 0, session: None };
    connection.out.line(format!("* OK [CAPABILITY {}] Compeer", connection.capabilities()));
    loop {
        match connection.answer().await {
            Ok(Next::Read) => {}
            Ok(Next::StartTls) => {
                connection.flush().await?;
                connection.link = connection.caller.secure(connection.link).await?;
                // What came behind the command came in plain text, and could be anybody's.
                (connection.input, connection.is_tls) = (Fragmentizer::new(MAX_COMMAND_BYTES), true);
            }
            Ok(Next::Close) => break,
            Err(error) if error.kind() == io::ErrorKind::Other => {
                break connection.out.line(format_args!("* BYE {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    connection.flush().await?;
    connection.link.close().await;
    Ok(())
}

impl Connection {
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

    /// An idle connection keeps no buffer.
    async fn flush(&mut self) -> io::Result<()> {
        self.link.write(&mut std::mem::take(&mut self.out)).await
    }

    /// Waits for input. It may be abandoned without loss.
    async fn receive(&mut self, deadline: Instant) -> io::Result<()> {
        let mut bytes = Vec::new();
        let read = timeout_at(deadline, self.link.read(&mut bytes, MAX_COMMAND_BYTES as usize)).await;
        if !read.or(Err(io::Error::other("Idle for too long")))?? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.input.enqueue_bytes(&bytes);
        Ok(())
    }

    /// A whole command or line, with its literals. With `is_idling`, the client is told of changes meanwhile.
    async fn read(&mut self, is_idling: bool) -> io::Result<Vec<u8>> {
        let deadline = Instant::now() + if self.session.is_some() { AFTER_LOGIN } else { BEFORE_LOGIN };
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
                    self.tell_changes();
                    self.flush().await?;
                    tokio::select! {
                        received = self.receive(deadline) => received?,
                        _ = async { tokio::join!(sleep(IDLE_LOOKS[0]), timeout(IDLE_LOOKS[1], news.changed())) } => {}
                    }
                }
                None => {
                    self.flush().await?;
                    self.receive(deadline).await?;
                }
            }
        }
    }

    fn refuse(&mut self, response: &str) {
        let tag = self.input.decode_tag();
        self.out.line(format_args!("{} {response}", tag.as_ref().map_or("*", AsRef::as_ref)));
    }

    fn check_access(&self) -> io::Result<()> {
        let Some((session, login)) = &self.session else { return Ok(()) };
        let access = Access::of(self.caller.node(), self.caller.address, Some(login));
        let is_same = access.account.is_some() && access.reads.as_ref() == Some(session.reader.view.scope());
        is_same.then_some(()).ok_or_else(|| io::Error::other("The account has changed"))
    }

    fn tell_changes(&mut self) {
        // A failure is logged, and the changes are told later.
        self.session.iter_mut().for_each(|(session, _)| _ = block_in_place(|| session.tell_changes(&mut self.out)));
    }

    async fn answer(&mut self) -> io::Result<Next> {
        // A client may send many commands without reading.
        self.flush().await?;
        let bytes = self.read(false).await?;
        let bytes = with_literals(&bytes);
        self.check_access()?;
        let Ok((_, Command { tag, body })) = CommandCodec::default().decode(&bytes) else {
            self.refuse("BAD That is no command, or its arguments are wrong");
            return Ok(Next::Read);
        };
        // While these run, the client counts on the sequence numbers.
        let holds_numbers = matches!(
            body,
            CommandBody::Fetch { uid: false, .. }
                | CommandBody::Store { uid: false, .. }
                | CommandBody::Search { .. }
                | CommandBody::Sort { .. }
                | CommandBody::Thread { .. }
                | CommandBody::Logout
        );
        let mut next = Next::Read;
        let outcome = self.carry_out(&body, &mut next).await?;
        if !holds_numbers {
            self.tell_changes();
        }
        match outcome {
            Ok(code) => self.out.line(format_args!("{} OK {code}{} is done", tag.as_ref(), body.name())),
            Err(Refusal(response)) => self.out.line(format_args!("{} {response}", tag.as_ref())),
        }
        if self.failures >= MAX_LOGIN_FAILURES { Err(io::Error::other("Too many wrong passwords")) } else { Ok(next) }
    }

    /// Gives the response code that goes with OK.
    async fn carry_out(&mut self, body: &CommandBody<'_>, next: &mut Next) -> io::Result<Result<&'static str>> {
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
                    Some(message) => self.log_in(Login::from_plain(message.declassify())).await,
                    None => self.ask_for_login().await?,
                }
            }
            (CommandBody::Authenticate { .. }, None) => Err(Refusal("NO Only PLAIN is supported")),
            (_, None) => Err(Refusal("BAD Log in first")),
            (CommandBody::Idle, Some(_)) => {
                self.out.line("+ Idling");
                let is_done = self.read(true).await?.trim_ascii().eq_ignore_ascii_case(b"DONE");
                is_done.then_some(()).ok_or(Refusal("BAD IDLE must end with DONE"))
            }
            (CommandBody::Fetch { sequence_set, macro_or_item_names, uid, .. }, Some((session, _))) => {
                Fetch::new(sequence_set, macro_or_item_names, *uid).run(session, &mut self.link, &mut self.out).await?
            }
            (_, Some((session, _))) => {
                let outcome = block_in_place(|| session.carry_out(body, &mut self.out));
                if outcome.is_err() || !Session::has_listing(body) {
                    return Ok(outcome);
                }
                self.link.write(&mut self.out).await?;
                self.link.write_long(|| session.listing(body)).await?
            }
        };
        Ok(outcome.map(|()| ""))
    }

    async fn ask_for_login(&mut self) -> io::Result<Result> {
        self.out.line("+ ");
        Ok(match AuthenticateDataCodec::default().decode(&self.read(false).await?) {
            Ok((_, AuthenticateData::Continue(message))) => self.log_in(Login::from_plain(message.declassify())).await,
            _ => Err(Refusal("BAD The login is abandoned")),
        })
    }

    async fn log_in(&mut self, offer: Option<Login>) -> Result {
        const WRONG: Refusal = Refusal("NO [AUTHENTICATIONFAILED] Wrong name or password");
        self.failures += 1;
        let login = self.caller.check(offer.ok_or(WRONG)?).await.ok_or(WRONG)?;
        let scope = Access::of(self.caller.node(), self.caller.address, Some(&login)).reads.ok_or(WRONG)?;
        let session = Session::new(self.imap.clone(), self.caller.node(), login.0.clone(), scope);
        (self.session, self.failures) = (Some((session, login)), 0);
        Ok(())
    }
}
