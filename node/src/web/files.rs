//! Articles and their parts as files. A browser is never told to interpret one.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use compeer_protocol::{Article, article::Decoded};
use compeer_store::{Error, Stored, export::write_mbox};

use super::{
    links, mask,
    visit::{Failure, Result, Visit, typed},
};

const MAX_MBOX_BYTES: usize = 16 << 20;
const MAX_NAME_CHARS: usize = 100;

fn shown(visit: &Visit, Stored { bytes, .. }: Stored) -> Vec<u8> {
    if visit.visitor.sees_addresses { bytes } else { mask::article(&bytes) }
}

fn download(kind: &'static str, name: &str, bytes: Vec<u8>) -> Response {
    let fit = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    let name: String = name.trim_start_matches('.').chars().take(MAX_NAME_CHARS).map(fit).collect();
    ([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))], typed(kind, bytes)).into_response()
}

pub(super) fn raw(visit: &Visit) -> Result<Response> {
    Ok(typed("text/plain; charset=utf-8", shown(visit, visit.view()?.read(visit.article()?.handle)?)))
}

pub(super) fn part(visit: &Visit) -> Result<Response> {
    let stored = visit.view()?.read(visit.article()?.handle)?;
    let (decoded, number) = (Decoded::of(&stored.bytes), visit.field("number")?.unwrap_or(1usize));
    let part = decoded.attachments().nth(number.wrapping_sub(1)).ok_or_else(|| Failure::absent("attachment"))?;
    let bytes = if visit.visitor.sees_addresses {
        part.bytes.to_vec()
    } else if part.kind == "message/rfc822" {
        mask::article(part.bytes)
    } else {
        mask::file(part.bytes)
    };
    Ok(download("application/octet-stream", &visit.shown(part.name.unwrap_or("attachment")), bytes))
}

pub(super) fn mbox(visit: &Visit) -> Result<Response> {
    let (named, mut mbox) = (visit.article()?, Vec::new());
    for relative in visit.view()?.thread(named.id.key().short())? {
        match visit.view()?.read(relative.handle) {
            Err(Error::Damaged(_)) => continue,
            stored => write_mbox(&Article::parse(shown(visit, stored?))?, &mut mbox)?,
        }
        if mbox.len() > MAX_MBOX_BYTES {
            let advice = format!("This thread has over {} MiB. Fetch it by NNTP or IMAP.", MAX_MBOX_BYTES >> 20);
            return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, advice));
        }
    }
    Ok(download("application/mbox", &format!("thread-{}.mbox", links::anchor(&named.id)), mbox))
}
