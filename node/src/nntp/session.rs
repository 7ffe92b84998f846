//! Cuts one client's input into commands and articles, and collects the responses. It touches no socket.

use std::{net::IpAddr, sync::Arc, time::Duration};

use compeer_peering::{nntp::Transit, now};
use compeer_protocol::{
    PathName,
    article::SizeLimits,
    nntp::{Block, BlockReader, Command, CommandError, LineEnd, MAX_COMMAND_BYTES, Part},
};

use super::{
    client::{Client, MAY_NOT_READ},
    commands::{
        self, Incoming, Outcome,
        article_queue::ArticleQueue,
        capabilities,
        long_replies::{LargeReply, Listing},
        post,
    },
    reader::FoundArticle,
    reply::{Failure, Output, Result},
    security::decode_sasl_plain,
};
use crate::service::{
    listener::login::{Login, VerifiedLogin},
    node::Node,
};

/// A peer's input is read, and its articles are committed, in batches of up to this size.
const FEED_INPUT_BYTES: usize = 1 << 20;
/// A command line longer than this cannot be an honest mistake, so it ends the connection.
const MAX_LINE_BYTES: usize = 16 << 10;
/// An article over the size limit is skipped. If it exceeds the limit by this much, the connection ends.
const MAX_SKIPPED_BYTES: usize = 64 << 20;
/// A client that may neither read nor feed until it logs in has this long for each command.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(60);

/// What the connection must do after it has sent the session's output.
///
/// Before any step but `Read` and `Resume`, the connection first sends the responses that wait for a commit.
pub(super) enum Next {
    /// Wait for more input.
    Read,
    /// Call [`Session::advance`] again, since the session has more to do without further input.
    Resume,
    /// Resume once the peer's articles so far are committed, since the next command must see them.
    AwaitCommits,
    /// Send what [`Session::make_large_reply`] returns, and then resume.
    SendLarge(LargeReply),
    StartTls,
    Compress,
    /// Verify the password, and pass the result to [`Session::finish_login`].
    Login(Login),
    Close,
}

type ParsedCommand<'a> = std::result::Result<Command<'a>, CommandError>;

enum State {
    AwaitingCommand,
    AwaitingSaslResponse,
    ReceivingArticle(BlockReader, Incoming),
    SendingListing(Listing),
}

pub(super) struct Session {
    client: Client,
    /// This holds the articles that a peer has sent, and the responses to them, until they are committed.
    pub(super) transit: Transit,
    state: State,
    /// This is empty between calls of [`Self::advance`].
    articles: ArticleQueue,
}

impl Session {
    pub(super) fn new(node: Arc<Node>, address: IpAddr, is_tls: bool) -> Self {
        let transit = Transit::new(node.site.clone());
        Self {
            client: Client::new(node, address, is_tls),
            transit,
            state: State::AwaitingCommand,
            articles: ArticleQueue::default(),
        }
    }

    pub(super) fn peer_name(&self) -> Option<&PathName> {
        self.client.access.peer.as_ref().map(|(name, _)| name)
    }

    /// How long the client may take to send its next command.
    pub(super) fn command_timeout(&self) -> Duration {
        let idle = Duration::from_secs(self.client.access.settings.gate.idle_s.into());
        if self.client.may_read_or_feed() { idle } else { idle.min(TIME_TO_LOG_IN) }
    }

    /// How much input the connection should gather before it calls [`Self::advance`].
    pub(super) fn max_input_bytes(&self) -> usize {
        if self.client.is_peer() { FEED_INPUT_BYTES } else { MAX_LINE_BYTES }
    }

    pub(super) fn greet(&self, out: &mut Vec<u8>) -> Next {
        if !self.client.may_read_or_feed() && !self.client.has_accounts_to_log_in_to() {
            out.line("502 This address may neither read nor feed");
            return Next::Close;
        }
        capabilities::write_greeting(&self.client, out);
        Next::Read
    }

    /// Handles what it can from the front of `input`, until `out` has about `part_bytes`.
    ///
    /// Output that must wait until a peer's articles are on disk is left in [`Self::transit`], to be collected.
    pub(super) fn advance(&mut self, input: &mut &[u8], out: &mut Vec<u8>, part_bytes: usize) -> Next {
        // A listing is finished with the access that it was begun with.
        let is_listing = matches!(self.state, State::SendingListing(_));
        if !is_listing && self.client.is_access_stale() {
            self.client.refresh_access();
        }
        if let Some(reader) = &mut self.client.reader {
            reader.part_bytes = part_bytes;
        }
        let next = loop {
            if out.len() + self.articles.bytes() >= part_bytes {
                break Next::Resume;
            }
            if let Some(next) = self.step(input, out) {
                break next;
            }
        };
        self.write_articles(out);
        self.transit.submit(out);
        next
    }

    /// Answers a login. `login` is `None` if the name or the password was wrong.
    pub(super) fn finish_login(&mut self, login: Option<VerifiedLogin>, out: &mut Vec<u8>) -> Next {
        if login.is_none() {
            out.line("481 Wrong name or password");
            self.client.security.note_failed_login();
            return if self.client.security.has_attempts_left() { Next::Resume } else { Next::Close };
        }
        self.client.security.login = login;
        self.client.refresh_access();
        out.line("281 Logged in");
        Next::Resume
    }

    pub(super) fn make_large_reply(&self, reply: &LargeReply) -> Result<Vec<u8>> {
        reply.make(self.client.reader.as_ref().ok_or(MAY_NOT_READ)?)
    }

    pub(super) fn write_failure(&self, failure: Failure, out: &mut Vec<u8>) {
        failure.write(self.client.address, out);
    }

    /// Queues an article's response, or writes it at once if this node reads through. There, a queued article could
    /// keep a whole borrowed text in memory, or lose its outline to the next command.
    fn queue_article(&mut self, part: Part, found: FoundArticle, out: &mut Vec<u8>) {
        self.articles.push(part, found);
        if self.client.reader.as_ref().is_some_and(|reader| reader.view.elsewhere().is_some()) {
            self.write_articles(out);
        }
    }

    /// Answers the queued requests for articles. To keep responses in order, call this before any other kind of command
    /// runs, before a failure is written, and before the output is sent.
    fn write_articles(&mut self, out: &mut Vec<u8>) {
        if let Some(reader) = &self.client.reader {
            self.articles.write(reader, self.client.address, out);
        }
    }

    /// Handles one line, one article, or one part of a listing.
    ///
    /// This and the functions that it calls return `None` if the session can go on without the connection's help.
    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Option<Next> {
        let state = std::mem::replace(&mut self.state, State::AwaitingCommand);
        match state {
            State::ReceivingArticle(block_reader, incoming) => self.read_article(block_reader, incoming, input, out),
            State::SendingListing(listing) => self.continue_listing(listing, out),
            State::AwaitingCommand | State::AwaitingSaslResponse => self.read_line(state, input, out),
        }
    }

    fn continue_listing(&mut self, listing: Listing, out: &mut Vec<u8>) -> Option<Next> {
        match listing.write_part(self.client.reader.as_ref()?, out) {
            Ok(Some(rest)) => self.state = State::SendingListing(rest),
            Ok(None) => {}
            // Part of the listing has been sent, so it is too late for an error response.
            Err(error) => {
                tracing::warn!("{}: {error}", self.client.address);
                return Some(Next::Close);
            }
        }
        None
    }

    fn read_article(
        &mut self,
        mut block_reader: BlockReader,
        incoming: Incoming,
        input: &mut &[u8],
        out: &mut Vec<u8>,
    ) -> Option<Next> {
        if let Some(block) = block_reader.read(input) {
            self.handle_article(block, incoming, out);
            return None;
        }
        let max_bytes = self.client.access.settings.limits.sizes().text_bytes + MAX_SKIPPED_BYTES;
        if block_reader.seen_bytes() > max_bytes {
            out.line("400 The article is far too large");
            return Some(Next::Close);
        }
        self.state = State::ReceivingArticle(block_reader, incoming);
        Some(Next::Read)
    }

    fn handle_article(&mut self, block: Block, incoming: Incoming, out: &mut Vec<u8>) {
        match incoming {
            Incoming::Offered(offer, id) => self.transit.take(self.client.access.peer.as_ref(), offer, &id, block, out),
            Incoming::Post => post::finish(&self.client, block, out),
            Incoming::Refused(response) => out.line(response),
        }
    }

    fn read_line(&mut self, state: State, input: &mut &[u8], out: &mut Vec<u8>) -> Option<Next> {
        if let Some(end) = input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
            let (line, rest) = input.split_at(end + 1);
            let command = Command::parse(line, now());
            if self.must_await_commits(&command) {
                self.state = state;
                return Some(Next::AwaitCommits);
            }
            *input = rest;
            if !matches!(command, Ok(Command::Article(..))) {
                self.write_articles(out);
            }
            return self.handle_line(line, command, matches!(state, State::AwaitingSaslResponse), out);
        }
        if input.len() >= MAX_LINE_BYTES {
            self.write_articles(out);
            out.line(format_args!("400 A command may have at most {MAX_COMMAND_BYTES} bytes"));
            return Some(Next::Close);
        }
        self.state = state;
        Some(Next::Read)
    }

    /// Streamed offers share their commits. Any other command must see the articles that came before it.
    fn must_await_commits(&self, command: &ParsedCommand<'_>) -> bool {
        match command {
            Ok(Command::Check(id) | Command::TakeThis(id)) => self.transit.is_pending(id),
            _ => self.transit.has_uncommitted(),
        }
    }

    fn handle_line(
        &mut self,
        line: &[u8],
        command: ParsedCommand<'_>,
        is_sasl_response: bool,
        out: &mut Vec<u8>,
    ) -> Option<Next> {
        let response_start = out.len();
        let outcome = match command {
            _ if is_sasl_response => decode_sasl_plain(line.trim_ascii()).map(Outcome::Login),
            Ok(command) => commands::run(command, &mut self.client, &mut self.transit, out),
            Err(CommandError::Unknown) => Err("500 Unknown command".into()),
            Err(CommandError::Syntax) => Err("501 Syntax error".into()),
            Err(CommandError::TakeThisSyntax) => {
                Ok(Outcome::ReceiveArticle(Incoming::Refused("501 Syntax error in the Message-ID")))
            }
        };
        match outcome {
            Ok(outcome) => self.act_on(outcome, line, out),
            Err(failure) => {
                out.truncate(response_start);
                self.write_articles(out);
                self.write_failure(failure, out);
                None
            }
        }
    }

    fn act_on(&mut self, outcome: Outcome, command_line: &[u8], out: &mut Vec<u8>) -> Option<Next> {
        match outcome {
            Outcome::Done => {}
            Outcome::ReceiveArticle(incoming) => self.expect_article(incoming, command_line),
            Outcome::ReceiveSaslResponse => self.state = State::AwaitingSaslResponse,
            Outcome::SendArticle(part, found) => self.queue_article(part, found, out),
            Outcome::SendListing(listing) => self.state = State::SendingListing(listing),
            Outcome::SendLarge(reply) => return Some(Next::SendLarge(reply)),
            Outcome::StartTls => return Some(Next::StartTls),
            Outcome::Compress => return Some(Next::Compress),
            Outcome::Login(login) => return Some(Next::Login(login)),
            Outcome::Close => return Some(Next::Close),
        }
        None
    }

    /// Prepares to receive an article, whose lines are expected to end as the command's line did.
    fn expect_article(&mut self, incoming: Incoming, command_line: &[u8]) {
        let line_end = if command_line.ends_with(b"\r\n") { LineEnd::Crlf } else { LineEnd::Lf };
        let sizes = match incoming {
            Incoming::Refused(_) => SizeLimits::flat(0),
            Incoming::Offered(..) | Incoming::Post => self.client.access.settings.limits.sizes(),
        };
        self.state = State::ReceivingArticle(BlockReader::for_article(sizes, line_end), incoming);
    }
}
