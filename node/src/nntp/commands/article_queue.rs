//! Gathers the articles that a client asks for in a row, so that two threads can share the work of decompressing them.

use std::{net::IpAddr, slice::Chunks};

use compeer_protocol::nntp::Part;
use parking_lot::Mutex;

use super::{article, helper::Helper};
use crate::nntp::reader::{FoundArticle, Reader};

/// With fewer bytes of articles than this, waking a second thread takes longer than it saves.
const SHARED_FROM_BYTES: usize = 32 << 10;
/// A thread takes this many requests at a time.
const REQUESTS_AT_ONCE: usize = 3;
/// Each response counts as this many bytes besides its article, so that a queue of `STAT`s fills up too.
const BYTES_PER_RESPONSE: usize = 64;

type Request = (Part, FoundArticle);

/// The articles that have been found, and whose responses are still to be written.
#[derive(Default)]
pub(in crate::nntp) struct ArticleQueue {
    requests: Vec<Request>,
    text_bytes: usize,
}

impl ArticleQueue {
    pub(in crate::nntp) fn push(&mut self, part: Part, article: FoundArticle) {
        if part != Part::Nothing {
            self.text_bytes += article.size_bytes;
        }
        self.requests.push((part, article));
    }

    /// About how large the responses can be.
    pub(in crate::nntp) fn bytes(&self) -> usize {
        self.text_bytes + self.requests.len() * BYTES_PER_RESPONSE
    }

    /// Writes all the responses in order, and leaves the queue empty.
    pub(in crate::nntp) fn write(&mut self, reader: &Reader, client: IpAddr, out: &mut Vec<u8>) {
        let Self { requests, text_bytes } = std::mem::take(self);
        let is_worth_sharing = text_bytes >= SHARED_FROM_BYTES && requests.len() > REQUESTS_AT_ONCE;
        let helper = if is_worth_sharing { Helper::take_if_free() } else { None };
        let Some(helper) = helper else { return write_each(reader, client, &requests, out) };
        // This thread takes from the front and the helper from the back, so it does not matter how late the helper starts.
        let unwritten = Mutex::new(requests.chunks(REQUESTS_AT_ONCE));
        let from_back = helper.work_beside(
            || write_from_back(reader, client, &unwritten),
            || write_from_front(reader, client, &unwritten, out),
        );
        for responses in from_back.into_iter().rev() {
            out.extend(responses);
        }
    }
}

/// Answers chunks of requests from the front until none is left.
fn write_from_front(reader: &Reader, client: IpAddr, unwritten: &Mutex<Chunks<'_, Request>>, out: &mut Vec<u8>) {
    loop {
        let Some(first) = unwritten.lock().next() else { return };
        write_each(reader, client, first, out);
    }
}

/// Answers chunks of requests from the back until none is left. Gives one buffer for each chunk, in reverse order.
fn write_from_back(reader: &Reader, client: IpAddr, unwritten: &Mutex<Chunks<'_, Request>>) -> Vec<Vec<u8>> {
    let mut written = Vec::new();
    loop {
        let Some(last) = unwritten.lock().next_back() else { return written };
        let mut responses = Vec::new();
        write_each(reader, client, last, &mut responses);
        written.push(responses);
    }
}

fn write_each(reader: &Reader, client: IpAddr, requests: &[Request], out: &mut Vec<u8>) {
    for (part, found) in requests {
        let response_start = out.len();
        if let Err(failure) = article::write(reader, *part, found, out) {
            out.truncate(response_start);
            failure.write(client, out);
        }
    }
}
