//! One client's conversation, as bytes in and bytes out.

use std::{net::IpAddr, sync::Arc};

use compeer_peering::now;
use compeer_protocol::{
    MessageId,
    nntp::{BlockReader, Command, CommandError, LineEnd, MAX_COMMAND_BYTES},
};

use super::{
    access::Access,
    listing::Listing,
    reader::Reader,
    reply::{Failure, Output, Result},
    transit::{Offer, Transit},
};
use crate::node::Node;

/// Output is sent once there is this much, before more is made.
pub(super) const OUTPUT_BYTES: usize = 128 << 10;
/// A line that goes on past this is no mistake, and ends the connection.
const MAX_LINE_BYTES: usize = 16 << 10;
/// An article that is over the limit is skipped, unless it goes on for this much longer.
const MAX_SKIPPED_BYTES: usize = 64 << 20;

const HELP: &str = "ARTICLE, HEAD, BODY or STAT [number|<id>]\r\nGROUP group\r\nLISTGROUP [group [range]]\r\nNEXT\r\nLAST\r\n\
                    OVER [range|<id>]\r\nHDR header [range|<id>]\r\nLIST [keyword [wildmat]]\r\nNEWGROUPS date time\r\n\
                    NEWNEWS wildmat date time\r\nIHAVE, CHECK or TAKETHIS <id>\r\nMODE READER|STREAM\r\n\
                    CAPABILITIES\r\nDATE\r\nHELP\r\nQUIT";

/// What the connection does once it has sent the output.
pub(super) enum Next {
    Read,
    /// There is more to do without further input.
    Resume,
    Close,
}

enum State {
    Command,
    Receiving(BlockReader, Expected),
    Listing(Listing),
}

/// What the block being received is.
enum Expected {
    Offered(Offer, MessageId),
    /// Follows a command that has failed, with this response.
    Unwanted(&'static str),
}

pub(super) struct Session {
    node: Arc<Node>,
    address: IpAddr,
    access: Access,
    reader: Option<Reader>,
    transit: Transit,
    state: State,
}

impl Session {
    pub(super) fn new(node: Arc<Node>, address: IpAddr) -> Self {
        let (access, transit) = (Access::of(&node, address), Transit::new(node.site.clone()));
        let mut session = Self { node, address, access, reader: None, transit, state: State::Command };
        session.refresh_access();
        session
    }

    fn refresh_access(&mut self) {
        self.access = Access::of(&self.node, self.address);
        let Access { settings, reads, .. } = &self.access;
        if self.reader.as_ref().map(|reader| reader.view.scope()) != reads.as_ref() {
            self.reader = reads.clone().map(|scope| Reader::new(self.node.store().view(scope), settings.name.clone()));
        }
    }

    pub(super) fn greet(&self, out: &mut Vec<u8>) -> Next {
        if self.access.reads.is_none() && self.access.peer.is_none() {
            out.line("502 This address may neither read nor feed");
            return Next::Close;
        }
        out.line(format_args!("201 {} Compeer ready, no posting", self.access.settings.name));
        Next::Read
    }

    /// Takes what it can from the front of `input`. Articles are durable before the output says so.
    pub(super) fn advance(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Next {
        if !matches!(self.state, State::Listing(_)) && !Arc::ptr_eq(&self.access.settings, &self.node.site.settings()) {
            self.refresh_access();
        }
        let next = loop {
            if out.len() >= OUTPUT_BYTES {
                break Next::Resume;
            }
            if let Some(next) = self.step(input, out) {
                break next;
            }
        };
        if self.transit.commit(out) { next } else { Next::Close }
    }

    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Option<Next> {
        match std::mem::replace(&mut self.state, State::Command) {
            State::Command => match input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
                Some(end) => self.handle_line(input.split_off(..=end)?, out),
                None if input.len() < MAX_LINE_BYTES => Some(Next::Read),
                None => {
                    out.line(format_args!("400 A command may have at most {MAX_COMMAND_BYTES} bytes"));
                    Some(Next::Close)
                }
            },
            State::Receiving(mut block, expected) => {
                match (block.read(input), expected) {
                    (Some(_), Expected::Unwanted(response)) => out.line(response),
                    (Some(article), Expected::Offered(offer, id)) => {
                        self.transit.take(&self.access, offer, &id, article, out)
                    }
                    (None, _)
                        if block.seen_bytes() > self.access.settings.limits.max_article_bytes() + MAX_SKIPPED_BYTES =>
                    {
                        out.line("400 The article is far too large");
                        return Some(Next::Close);
                    }
                    (None, expected) => {
                        self.state = State::Receiving(block, expected);
                        return Some(Next::Read);
                    }
                }
                None
            }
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
        }
    }

    fn handle_line(&mut self, line: &[u8], out: &mut Vec<u8>) -> Option<Next> {
        let command = Command::parse(line, now());
        let can_wait = match &command {
            Ok(Command::Check(id) | Command::TakeThis(id)) => !self.transit.is_pending(id),
            _ => false,
        };
        if !can_wait && !self.transit.commit(out) {
            return Some(Next::Close);
        }
        let line_end = if line.ends_with(b"\r\n") { LineEnd::Crlf } else { LineEnd::Lf };
        let start = out.len();
        let result = match command {
            Ok(Command::Quit) => {
                out.line("205 Goodbye");
                return Some(Next::Close);
            }
            Ok(command) => self.handle(command, line_end, out),
            Err(CommandError::Unknown) => Err("500 Unknown command".into()),
            Err(CommandError::Syntax) => Err("501 Syntax error".into()),
            Err(CommandError::TakeThisSyntax) => {
                self.receive(line_end, Expected::Unwanted("501 Syntax error in the Message-ID"));
                Ok(())
            }
        };
        if let Err(failure) = result {
            out.truncate(start);
            out.line(match failure {
                Failure::Refused(response) => response,
                Failure::Store(error) => {
                    tracing::warn!("{}: {error}", self.address);
                    "403 The archive cannot be read just now"
                }
            });
        }
        None
    }

    fn handle(&mut self, command: Command<'_>, line_end: LineEnd, out: &mut Vec<u8>) -> Result {
        const NO_PEER: &str = "502 Only a peer may feed this node";
        let is_peer = self.access.peer.is_some();
        match command {
            Command::Capabilities => self.capabilities(out),
            Command::Help => out.line(format_args!("100 Commands\r\n{HELP}\r\n.")),
            Command::Date => out.line(format_args!("111 {}", now().to_nntp())),
            Command::ModeReader if self.reader.is_some() => out.line("201 Reader mode, no posting"),
            Command::Post => return Err("440 Posting is not allowed".into()),
            Command::ModeStream | Command::Check(_) | Command::Ihave(_) if !is_peer => return Err(NO_PEER.into()),
            Command::TakeThis(_) if !is_peer => self.receive(line_end, Expected::Unwanted(NO_PEER)),
            Command::ModeStream => out.line("203 Streaming permitted"),
            Command::Check(id) => self.transit.check(&id, out)?,
            Command::Ihave(id) => {
                self.transit.ihave(&id, out)?;
                self.receive(line_end, Expected::Offered(Offer::Ihave, id));
            }
            Command::TakeThis(id) => self.receive(line_end, Expected::Offered(Offer::TakeThis, id)),
            command => {
                let listing = self.reader.as_mut().ok_or("502 This address may not read")?.handle(command, out)?;
                self.state = listing.map_or(State::Command, State::Listing);
            }
        }
        Ok(())
    }

    fn receive(&mut self, line_end: LineEnd, expected: Expected) {
        let is_wanted = !matches!(expected, Expected::Unwanted(_));
        let max_bytes = if is_wanted { self.access.settings.limits.max_article_bytes() } else { 0 };
        self.state = State::Receiving(BlockReader::new(max_bytes, line_end), expected);
    }

    fn capabilities(&self, out: &mut Vec<u8>) {
        out.line(concat!("101 Capabilities\r\nVERSION 2\r\nIMPLEMENTATION Compeer ", env!("CARGO_PKG_VERSION")));
        if self.reader.is_some() {
            out.line("READER\r\nNEWNEWS\r\nHDR\r\nOVER MSGID");
            out.line("LIST ACTIVE ACTIVE.TIMES COUNTS HEADERS MOTD NEWSGROUPS OVERVIEW.FMT");
        }
        if self.access.peer.is_some() {
            out.line("IHAVE\r\nSTREAMING");
        }
        out.end_block();
    }
}
