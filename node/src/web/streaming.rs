//! Sends a page piece by piece, within the bound that all replies share.

use std::io;

use axum::{
    body::{Body, HttpBody, to_bytes},
    http::header,
    response::Response,
};

use super::visit::{Result, Visit};
use crate::service::listener::replies::{LongReply, PIECE_BYTES, Piece};

/// Makes a page, and changes nothing.
pub(super) type MakePage = fn(&Visit) -> Result<Response>;

struct Download {
    visit: Visit,
    make: MakePage,
    reply: LongReply,
}

pub(super) async fn answer(visit: Visit, make: MakePage) -> Response {
    let response = visit.answer(make).await;
    if response.body().size_hint().lower() <= PIECE_BYTES as u64 {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let bytes = bytes_of(body).await;
    head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
    let reply = visit.connection.caller.replies().keep_repeatable(bytes);
    let pieces = futures::stream::try_unfold(Download { visit, make, reply }, Download::advance);
    Response::from_parts(head, Body::from_stream(pieces))
}

async fn bytes_of(body: Body) -> Vec<u8> {
    to_bytes(body, usize::MAX).await.expect("a page is made in memory").into()
}

impl Download {
    async fn advance(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        loop {
            match self.reply.next_piece() {
                Piece::Bytes(bytes) => return Ok(Some((bytes, self))),
                Piece::End => return Ok(None),
                Piece::Discarded => {
                    let again = self.visit.answer(self.make).await;
                    self.reply.restore(&bytes_of(again.into_body()).await)?;
                }
            }
        }
    }
}
