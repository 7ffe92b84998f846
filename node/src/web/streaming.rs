//! Sends a large page piece by piece, within the memory limit that all replies share.

use std::io;

use axum::{
    body::{Body, HttpBody, to_bytes},
    http::header,
    response::Response,
};

use super::{failure::Result, request::Request, respond::respond};
use crate::service::listener::replies::{LongReply, PIECE_BYTES, Piece};

/// A function that makes a page. It may be called again for a client that reads slowly, and if the page then differs,
/// the connection is closed.
pub(super) type MakePage = fn(&Request) -> Result<Response>;

/// A page that is being sent, with what is needed to make it again.
struct PageStream {
    request: Request,
    make: MakePage,
    reply: LongReply,
}

pub(super) async fn respond_in_pieces(request: Request, make: MakePage) -> Response {
    let response = respond(&request, make).await;
    if response.body().size_hint().lower() <= PIECE_BYTES as u64 {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let bytes = bytes_of(body).await;
    head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
    let reply = request.connection.caller.replies().keep_repeatable(bytes);
    let pieces = futures::stream::try_unfold(PageStream { request, make, reply }, PageStream::advance);
    Response::from_parts(head, Body::from_stream(pieces))
}

async fn bytes_of(body: Body) -> Vec<u8> {
    to_bytes(body, usize::MAX).await.expect("a page is made in memory").into()
}

impl PageStream {
    /// Returns the next piece, and makes the page again if the rest of it has been discarded.
    async fn advance(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        loop {
            match self.reply.next_piece() {
                Piece::Bytes(bytes) => return Ok(Some((bytes, self))),
                Piece::End => return Ok(None),
                Piece::Discarded => {
                    let again = respond(&self.request, self.make).await;
                    self.reply.restore(&bytes_of(again.into_body()).await)?;
                }
            }
        }
    }
}
