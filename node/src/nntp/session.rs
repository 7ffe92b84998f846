//! One client's conversation, as bytes in and bytes out.

use std::{net::IpAddr, sync::Arc, time::Duration};

use compeer_peering::{
    JobError, NntpPeer, PostError, Poster,
    nntp::{Offer, Transit},
    now,
};
use compeer_protocol::{
    MessageId, PathName, Scope,
    article::SizeLimits,
    nntp::{Block, BlockReader, Command, CommandError, LineEnd, List, MAX_COMMAND_BYTES},
};

use super::{
    listing::Listing,
    lists,
    reader::{LongAnswer, Reader, Rest},
    reply::{Failure, Output, Result},
    security::{Security, plain_login},
};
use crate::service::{
    listener::{access::Access, login::Login},
    node::Node,
};

/// A feed's articles are committed in batches of up to this.
const FEED_INPUT_BYTES: usize = 1 << 20;
/// A line that goes on past this is no mistake, and ends the connection.
const MAX_LINE_BYTES: usize = 16 << 10;
/// An article that is over the limit is skipped, unless it goes on for this much longer.
const MAX_SKIPPED_BYTES: usize = 64 << 20;
/// For a client that may do nothing until it logs in.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(60);

const MAY_NOT_READ: &str = "502 This client may not read";
const HELP: &str = include_str!("help.txt");

/// What the connection does once it has sent the output.
pub(super) enum Next {
    Read,
    /// There is more to do without further input.
    Resume,
    /// Send what [`Session::make_long`] gives, and resume.
    Answer(LongAnswer),
    StartTls,
    Compress,
    /// Check it, and call [`Session::finish_login`].
    Login(Login),
    Close,
}

enum State {
    Command,
    SaslResponse,
    Receiving(BlockReader, Expected),
    Listing(Listing),
}

/// What the block being received is.
enum Expected {
    Offered(Offer, MessageId),
    Post,
    /// Follows a command that has failed, with this response.
    Unwanted(&'static str),
}

pub(super) struct Session {
    node: Arc<Node>,
    address: IpAddr,
    security: Security,
    access: Access,
    reader: Option<Reader>,
    transit: Transit,
    state: State,
    has_asked_capabilities: bool,
}

impl Session {
    pub(super) fn new(node: Arc<Node>, address: IpAddr, is_tls: bool) -> Self {
        let (access, transit) = (Access::of(&node, address, None), Transit::new(node.site.clone()));
        let security = Security::new(address.is_loopback(), is_tls);
        let mut session = Self {
            node,
            address,
            security,
            access,
            reader: None,
            transit,
            state: State::Command,
            has_asked_capabilities: false,
        };
        session.refresh_access();
        session
    }

    fn refresh_access(&mut self) {
        self.access = Access::of(&self.node, self.address, self.security.login.as_ref());
        self.security.follow_accounts(&self.node.accounts());
        let Access { settings, reads, .. } = &self.access;
        let old = self.reader.take();
        self.reader = reads.clone().map(|scope| Reader::new(self.node.store().view(scope), settings.name.clone(), old));
    }

    fn is_stranger(&self) -> bool {
        self.reader.is_none() && self.access.peer.is_none()
    }

    /// How long the client may take over its next command.
    pub(super) fn patience(&self) -> Duration {
        let idle = Duration::from_secs(self.access.settings.gate.idle_s.into());
        if self.is_stranger() { idle.min(TIME_TO_LOG_IN) } else { idle }
    }

    /// How much input is worth having at once.
    pub(super) fn input_bytes(&self) -> usize {
        if self.access.peer.is_some() { FEED_INPUT_BYTES } else { MAX_LINE_BYTES }
    }

    pub(super) fn greet(&self, out: &mut Vec<u8>) -> Next {
        if self.is_stranger() && self.node.accounts().users.is_empty() {
            out.line("502 This address may neither read nor feed");
            return Next::Close;
        }
        self.write_welcome(out);
        Next::Read
    }

    /// Newsreaders take a greeting of 201, or capabilities without `POST`, as final. They log in only when 480 asks them to.
    fn could_post_after_login(&self) -> bool {
        self.security.may_log_in() && self.node.accounts().users.values().any(|account| account.post)
    }

    fn write_welcome(&self, out: &mut Vec<u8>) {
        let (code, posting) = match self.access.poster {
            Some(_) => (200, "posting allowed"),
            None if self.could_post_after_login() => (200, "log in to post"),
            None => (201, "no posting"),
        };
        out.line(format_args!("{code} {} Compeer ready, {posting}", self.access.settings.name));
    }

    /// Takes what it can from the front of `input`, until there are about `part_bytes` of output. Articles are
    /// durable before the output says so.
    pub(super) fn advance(&mut self, input: &mut &[u8], out: &mut Vec<u8>, part_bytes: usize) -> Next {
        if !matches!(self.state, State::Listing(_)) && !Arc::ptr_eq(&self.access.settings, &self.node.site.settings()) {
            self.refresh_access();
        }
        if let Some(reader) = &mut self.reader {
            reader.part_bytes = part_bytes;
        }
        let next = loop {
            if out.len() >= part_bytes {
                break Next::Resume;
            }
            if let Some(next) = self.step(input, out) {
                break next;
            }
        };
        if self.transit.commit(out) { next } else { Next::Close }
    }

    /// `login` is the name with its account's hash, if the password was right.
    pub(super) fn finish_login(&mut self, login: Option<(String, String)>, out: &mut Vec<u8>) -> Next {
        if login.is_none() {
            out.line("481 Wrong name or password");
            return if self.security.note_failure() { Next::Resume } else { Next::Close };
        }
        self.security.login = login;
        self.refresh_access();
        out.line("281 Logged in");
        Next::Resume
    }

    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Option<Next> {
        match std::mem::replace(&mut self.state, State::Command) {
            State::Receiving(block, expected) => self.read_block(block, expected, input, out),
            State::Listing(listing) => match listing.write_more(self.reader.as_ref()?, out) {
                Ok(rest) => {
                    self.state = rest.map_or(State::Command, State::Listing);
                    None
                }
                // Part of the list has been sent, and no response can take that back.
                Err(error) => {
                    tracing::warn!("{}: {error}", self.address);
                    Some(Next::Close)
                }
            },
            state => match input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
                Some(end) => self.handle_line(input.split_off(..=end)?, matches!(state, State::SaslResponse), out),
                None if input.len() < MAX_LINE_BYTES => {
                    self.state = state;
                    Some(Next::Read)
                }
                None => {
                    out.line(format_args!("400 A command may have at most {MAX_COMMAND_BYTES} bytes"));
                    Some(Next::Close)
                }
            },
        }
    }

    pub(super) fn peer(&self) -> Option<&compeer_protocol::PathName> {
        self.access.peer.as_ref().map(|(name, _)| name)
    }

    fn read_block(
        &mut self,
        mut reader: BlockReader,
        expected: Expected,
        input: &mut &[u8],
        out: &mut Vec<u8>,
    ) -> Option<Next> {
        match (reader.read(input), expected) {
            (Some(_), Expected::Unwanted(response)) => out.line(response),
            (Some(block), Expected::Offered(offer, id)) => {
                self.transit.take(self.access.peer.as_ref(), offer, &id, block, out)
            }
            (Some(block), Expected::Post) => self.post(block, out),
            (None, _) if reader.seen_bytes() > self.access.settings.limits.sizes().text_bytes + MAX_SKIPPED_BYTES => {
                out.line("400 The article is far too large");
                return Some(Next::Close);
            }
            (None, expected) => {
                self.state = State::Receiving(reader, expected);
                return Some(Next::Read);
            }
        }
        None
    }

    fn handle_line(&mut self, line: &[u8], is_sasl: bool, out: &mut Vec<u8>) -> Option<Next> {
        let command = Command::parse(line, now());
        let can_wait =
            matches!(&command, Ok(Command::Check(id) | Command::TakeThis(id)) if !self.transit.is_pending(id));
        if !can_wait && !self.transit.commit(out) {
            return Some(Next::Close);
        }
        let line_end = if line.ends_with(b"\r\n") { LineEnd::Crlf } else { LineEnd::Lf };
        let start = out.len();
        let result = match command {
            _ if is_sasl => plain_login(line.trim_ascii()).map(|login| Some(Next::Login(login))),
            Ok(command) => self.handle(command, line_end, out),
            Err(CommandError::Unknown) => Err("500 Unknown command".into()),
            Err(CommandError::Syntax) => Err("501 Syntax error".into()),
            Err(CommandError::TakeThisSyntax) => {
                self.receive(line_end, Expected::Unwanted("501 Syntax error in the Message-ID"));
                Ok(None)
            }
        };
        result.unwrap_or_else(|failure| {
            out.truncate(start);
            self.write_failure(failure, out);
            None
        })
    }

    pub(super) fn write_failure(&self, failure: Failure, out: &mut Vec<u8>) {
        match failure {
            Failure::Refused(response) => out.line(response),
            Failure::Store(error) => {
                tracing::warn!("{}: {error}", self.address);
                out.line("403 The archive cannot be used just now");
            }
        }
    }

    pub(super) fn make_long(&self, answer: &LongAnswer) -> Result<Vec<u8>> {
        self.reader.as_ref().ok_or(MAY_NOT_READ)?.make_long(answer)
    }

    fn handle(&mut self, command: Command<'_>, line_end: LineEnd, out: &mut Vec<u8>) -> Result<Option<Next>> {
        const NO_PEER: &str = "502 Only a peer may feed this node";
        let (is_peer, grade) =
            (self.access.peer.is_some(), self.access.peer.as_ref().map(|(_, peer)| peer.grade).unwrap_or_default());
        let mut then = |response: &str, next| {
            out.line(response);
            Ok(Some(next))
        };
        match command {
            Command::Quit => return then("205 Goodbye", Next::Close),
            Command::StartTls => {
                self.security.start_tls()?;
                // Nothing said in plain text may carry over.
                self.reader = None;
                self.refresh_access();
                return then("382 Start TLS now", Next::StartTls);
            }
            Command::Compress(algorithm) => {
                return self.security.compress(algorithm).and_then(|()| then("206 Compression is on", Next::Compress));
            }
            Command::AuthUser(name) => self.security.user(name).map(|()| out.line("381 Password, please"))?,
            Command::AuthPass(password) => return Ok(Some(Next::Login(self.security.password(password)?))),
            Command::AuthSasl { mechanism, response } => {
                self.security.start_sasl(mechanism)?;
                if let Some(response) = response {
                    return Ok(Some(Next::Login(plain_login(response.as_bytes())?)));
                }
                self.state = State::SaslResponse;
                out.line("383 =");
            }
            Command::Capabilities => {
                self.has_asked_capabilities = true;
                self.write_capabilities(out);
            }
            Command::Help => {
                ["100 Commands"].into_iter().chain(HELP.lines()).chain(["."]).for_each(|line| out.line(line))
            }
            Command::Date => out.line(format_args!("111 {}", now().to_nntp())),
            Command::ModeReader => self.write_welcome(out),
            Command::Post if self.access.poster.is_some() => {
                out.line("340 Send it");
                self.receive(line_end, Expected::Post);
            }
            Command::Post if self.security.may_log_in() && !self.node.accounts().users.is_empty() => {
                return Err("480 Log in to post".into());
            }
            Command::Post => return Err("440 Posting needs an account that may post".into()),
            Command::ModeStream | Command::Check(_) | Command::Ihave(_) if !is_peer => return Err(NO_PEER.into()),
            Command::TakeThis(_) if !is_peer => self.receive(line_end, Expected::Unwanted(NO_PEER)),
            Command::ModeStream => out.line("203 Streaming permitted"),
            Command::Check(id) => self.transit.check(&id, grade, out)?,
            Command::Ihave(id) => {
                if self.transit.ihave(&id, grade, out)? {
                    self.receive(line_end, Expected::Offered(Offer::Ihave, id));
                }
            }
            Command::TakeThis(id) => self.receive(line_end, Expected::Offered(Offer::TakeThis, id)),
            Command::RetransferTo(peer, scope) => self.retransfer(&peer, scope, out)?,
            command => {
                let refusal = if self.security.may_log_in() { "480 Log in to read" } else { MAY_NOT_READ };
                let config = self.node.config();
                let readers = match command {
                    Command::List(List::Motd) => &self.access.readers_with_notices(&self.node)?,
                    _ => &config.readers,
                };
                let reader = self.reader.as_mut().ok_or(refusal)?;
                reader.knows_rfc_3977 = self.has_asked_capabilities;
                match reader.handle(command, readers, out)? {
                    Rest::Nothing => {}
                    Rest::Listing(listing) => self.state = State::Listing(listing),
                    Rest::Long(answer) => return Ok(Some(Next::Answer(answer))),
                }
            }
        }
        Ok(None)
    }

    fn receive(&mut self, line_end: LineEnd, expected: Expected) {
        let is_wanted = !matches!(expected, Expected::Unwanted(_));
        let sizes = if is_wanted { self.access.settings.limits.sizes() } else { SizeLimits::flat(0) };
        self.state = State::Receiving(BlockReader::for_article(sizes, line_end), expected);
    }

    fn post(&self, block: Block, out: &mut Vec<u8>) {
        let posted = match (block, &self.access.poster) {
            (_, None) => return out.line("441 This account may no longer post"),
            (Block::TooLarge, _) => Err(PostError::TooLarge(self.access.settings.limits.max_article)),
            (Block::Whole(text), Some(name)) => {
                self.node.site.post(text, Poster::Account(name), self.node.federation.identity())
            }
        };
        match posted {
            Ok(id) => out.line(format_args!("240 {id} Posted")),
            Err(PostError::Intake(error)) => {
                tracing::error!("cannot store a post: {error}");
                out.line("403 The post cannot be stored just now; try again later");
            }
            Err(error) => out.line(format_args!("441 Refused: {error}")),
        }
    }

    fn retransfer(&self, peer: &PathName, scope: Scope, out: &mut Vec<u8>) -> Result {
        // The same for a stranger as for an unknown name, so that the peers' names cannot be guessed.
        const REFUSED: &str =
            "502 Only an operator may ask, or a peer for itself, and only for a peer that is fed or a member";
        if !self.access.speaks_for(peer, self.address) {
            return Err(REFUSED.into());
        }
        match self.node.order_job(peer, scope) {
            Ok(job) => out.line(format_args!("290 {} Retransfer queued", job.id)),
            Err(JobError::Store(error)) => return Err(error.into()),
            Err(JobError::TooMany) => return Err("490 Too many retransfers are unfinished; try again later".into()),
            Err(_) => return Err(REFUSED.into()),
        }
        Ok(())
    }

    fn write_capabilities(&self, out: &mut Vec<u8>) {
        out.line(concat!("101 Capabilities\r\nVERSION 2\r\nIMPLEMENTATION Compeer ", env!("CARGO_PKG_VERSION")));
        if self.reader.is_some() {
            out.line(format_args!("READER\r\nNEWNEWS\r\nHDR\r\nOVER MSGID\r\nXPAT\r\nLIST {}", lists::KEYWORDS));
        }
        // A client that may not read has to log in anyway.
        if self.access.poster.is_some() || self.reader.is_some() && self.could_post_after_login() {
            out.line("POST");
        }
        if self.access.peer.is_some() {
            out.line("IHAVE\r\nSTREAMING");
        }
        let may_ask = |(name, peer): (&PathName, &NntpPeer)| {
            self.access.speaks_for(name, self.address)
                && (peer.to.is_some() || self.node.federation.find(name.as_str()).is_ok())
        };
        if self.access.is_operator || self.access.settings.peers.iter().any(may_ask) {
            out.line("X-RETRANSFER-TO");
        }
        self.security.write_capabilities(out);
        out.end_block();
    }
}
