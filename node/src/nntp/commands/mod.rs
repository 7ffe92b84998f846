//! Answers each NNTP command, or passes it to the file that does.
//!
//! To add a command, parse it in `compeer_protocol::nntp::Command`, answer it in [`run`], and name it in `help.txt`
//! and in [`capabilities`].

pub(crate) mod article;
pub(crate) mod article_queue;
pub(crate) mod capabilities;
pub(crate) mod group;
mod helper;
pub(crate) mod list;
pub(crate) mod long_replies;
pub(crate) mod newnews;
pub(crate) mod overview;
pub(crate) mod post;
pub(crate) mod retransfer;

use compeer_peering::{
    nntp::{Offer, Transit},
    now,
};
use compeer_protocol::{
    MessageId,
    nntp::{Command, Part},
};
use compeer_store::Order;

use super::{
    client::Client,
    reader::FoundArticle,
    reply::{Output, Result},
    security::decode_sasl_plain,
};
use crate::service::listener::login::Login;
use list::ListRest;
use long_replies::{LargeReply, Listing};

const NOT_A_PEER: &str = "502 Only a peer may feed this node; one that has an account must log in first";

/// What is left for the session to do after a command has run.
pub(super) enum Outcome {
    /// The whole response has been written.
    Done,
    ReceiveArticle(Incoming),
    ReceiveSaslResponse,
    /// Nothing has been written yet, so that this article can be read together with those that are asked for next.
    SendArticle(Part, FoundArticle),
    /// The response's first line has been written, and these lines follow it.
    SendListing(Listing),
    /// Nothing has been written yet, because the response may be too large for one part of the output.
    SendLarge(LargeReply),
    StartTls,
    Compress,
    /// The client has given a name and a password, which must be verified.
    Login(Login),
    Close,
}

/// Why the client is sending an article.
pub(super) enum Incoming {
    Offered(Offer, MessageId),
    Post,
    /// The article follows a `TAKETHIS` that has failed. It is skipped, and then this response is sent.
    Refused(&'static str),
}

/// Runs one command, and writes its response to `out`. After an error, the caller discards what was written.
pub(super) fn run(
    command: Command<'_>,
    client: &mut Client,
    transit: &mut Transit,
    out: &mut Vec<u8>,
) -> Result<Outcome> {
    let peer_grade = client.access.peer.as_ref().map(|(_, peer)| peer.grade);
    match command {
        // Any client may use these commands.
        Command::Capabilities => {
            client.knows_rfc_3977 = true;
            capabilities::write_capabilities(client, out);
        }
        Command::Help => capabilities::write_help(out),
        Command::ModeReader => capabilities::write_greeting(client, out),
        Command::Date => out.line(format_args!("111 {}", now().to_nntp())),
        Command::Quit => {
            out.line("205 Goodbye");
            return Ok(Outcome::Close);
        }

        // These commands secure the connection, or log in.
        Command::StartTls => {
            client.security.start_tls()?;
            // The group and the article that were selected in plain text must not carry over.
            client.reader = None;
            client.refresh_access();
            out.line("382 Start TLS now");
            return Ok(Outcome::StartTls);
        }
        Command::Compress(algorithm) => {
            client.security.start_compression(algorithm)?;
            out.line("206 Compression is on");
            return Ok(Outcome::Compress);
        }
        Command::AuthUser(name) => {
            client.security.accept_user(name)?;
            out.line("381 Password, please");
        }
        Command::AuthPass(password) => return Ok(Outcome::Login(client.security.accept_password(password)?)),
        Command::AuthSasl { mechanism, response } => {
            client.security.check_sasl(mechanism)?;
            if let Some(response) = response {
                return Ok(Outcome::Login(decode_sasl_plain(response.as_bytes())?));
            }
            out.line("383 =");
            return Ok(Outcome::ReceiveSaslResponse);
        }

        // These commands are for peers.
        Command::ModeStream if client.is_peer() => out.line("203 Streaming permitted"),
        Command::ModeStream => return Err(NOT_A_PEER.into()),
        Command::Check(id) => transit.check(&id, peer_grade.ok_or(NOT_A_PEER)?, out)?,
        Command::Ihave(id) => {
            let is_wanted = transit.ihave(&id, peer_grade.ok_or(NOT_A_PEER)?, out)?;
            if is_wanted {
                return Ok(Outcome::ReceiveArticle(Incoming::Offered(Offer::Ihave, id)));
            }
        }
        Command::TakeThis(id) => {
            let incoming =
                if client.is_peer() { Incoming::Offered(Offer::TakeThis, id) } else { Incoming::Refused(NOT_A_PEER) };
            return Ok(Outcome::ReceiveArticle(incoming));
        }
        Command::RetransferTo(peer, scope) => retransfer::order(client, &peer, scope, out)?,

        // These commands are for newsreaders.
        Command::Post => {
            post::begin(client, out)?;
            return Ok(Outcome::ReceiveArticle(Incoming::Post));
        }
        Command::Group(name) => group::select(client.require_reader_mut()?, name, out)?,
        Command::Next => group::select_neighbour(client.require_reader_mut()?, Order::Up, out)?,
        Command::Last => group::select_neighbour(client.require_reader_mut()?, Order::Down, out)?,
        Command::ListGroup(name, numbers) => {
            let rows = group::listgroup(client.require_reader_mut()?, name, numbers, out)?;
            return Ok(Outcome::SendListing(Listing::Rows(rows)));
        }
        Command::Article(part, pick) => {
            let reader = client.require_reader_mut()?;
            let found = article::find(reader, pick)?;
            if article::is_large(reader, part, &found) {
                return Ok(Outcome::SendLarge(LargeReply::Article(part, found)));
            }
            return Ok(Outcome::SendArticle(part, found));
        }
        Command::Over { span, legacy } => {
            let rows = overview::over(client.require_reader()?, span, legacy, out)?;
            return Ok(Outcome::SendListing(Listing::Rows(rows)));
        }
        Command::Hdr { header, span, legacy } => {
            let rows = overview::hdr(client.require_reader()?, header, span, legacy, out)?;
            return Ok(Outcome::SendListing(Listing::Rows(rows)));
        }
        Command::Pat { header, span, pattern } => {
            let rows = overview::xpat(client.require_reader()?, header, span, pattern, out)?;
            return Ok(Outcome::SendListing(Listing::Rows(rows)));
        }
        Command::List(keyword) => {
            return Ok(match list::list(client, keyword, out)? {
                ListRest::Nothing => Outcome::Done,
                ListRest::Groups(groups) => Outcome::SendListing(Listing::Groups(groups)),
                ListRest::ActiveTimes(wildmat) => Outcome::SendLarge(LargeReply::ActiveTimes(wildmat)),
            });
        }
        Command::NewGroups(since) => {
            client.require_reader()?;
            return Ok(Outcome::SendListing(Listing::Groups(list::newgroups(since, out))));
        }
        Command::NewNews(groups, since) => {
            let articles = newnews::begin(client.require_reader()?, groups, since, out)?;
            return Ok(Outcome::SendListing(Listing::NewArticles(articles)));
        }
    }
    Ok(Outcome::Done)
}
