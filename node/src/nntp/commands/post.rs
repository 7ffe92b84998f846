//! `POST` (RFC 3977 section 6.3.1).

use compeer_peering::{PostError, Poster};
use compeer_protocol::nntp::Block;

use crate::nntp::{
    client::Client,
    reply::{Output, Result},
};

/// Asks for the article, if the client may post.
pub(super) fn begin(client: &Client, out: &mut Vec<u8>) -> Result {
    if client.access.poster.is_some() {
        out.line("340 Send it");
        Ok(())
    } else if client.security.may_log_in() && client.has_accounts_to_log_in_to() {
        Err("480 Log in to post".into())
    } else {
        Err("440 Posting needs an account that may post".into())
    }
}

/// Posts the article that the client has sent, and writes the response.
pub(in crate::nntp) fn finish(client: &Client, block: Block, out: &mut Vec<u8>) {
    let Some(account) = &client.access.poster else {
        out.line("441 This account may no longer post");
        return;
    };
    let posted = match block {
        Block::TooLarge => Err(PostError::TooLarge(client.access.settings.limits.max_article)),
        Block::Whole(text) => client.node.site.post(text, Poster::Account(account), client.node.federation.identity()),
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
