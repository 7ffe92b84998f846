//! Serves articles, attachments and threads as files. None gets a content type that a browser would run or render as HTML.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use compeer_protocol::{
    Article,
    article::{Attachment, split_off_files},
};
use compeer_store::{Error, Stored, export::write_mbox};

use super::{
    failure::{Failure, Result},
    headers::with_content_type,
    links, mask,
    request::Request,
};

const MAX_MBOX_BYTES: usize = 16 << 20;
const MAX_NAME_CHARS: usize = 100;

/// The bytes of an article, with its mail addresses masked unless the visitor may see them.
fn masked_article(request: &Request, Stored { bytes, .. }: Stored) -> Vec<u8> {
    if request.visitor.sees_addresses { bytes } else { mask::article(&bytes) }
}

/// Makes a response that a browser saves as a file. `name` may come from an article, so it is made safe first.
fn download(kind: &'static str, name: &str, bytes: Vec<u8>) -> Response {
    let safe_char = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    let name: String = name.trim_start_matches('.').chars().take(MAX_NAME_CHARS).map(safe_char).collect();
    ([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))], with_content_type(kind, bytes))
        .into_response()
}

/// Serves an article as it is stored.
pub(super) fn raw(request: &Request) -> Result<Response> {
    let stored = request.view()?.read(request.article()?.handle)?;
    Ok(with_content_type("text/plain; charset=utf-8", masked_article(request, stored)))
}

/// Serves one attachment of an article. Attachments are numbered from 1, with the uuencoded ones last.
pub(super) fn part(request: &Request) -> Result<Response> {
    let stored = request.view()?.read(request.article()?.handle)?;
    let decoded = request.view()?.decode(&stored.bytes);
    let (_, pasted_files) = split_off_files(&decoded.text());
    let pasted =
        pasted_files.iter().map(|file| Attachment { name: Some(&file.name), kind: String::new(), bytes: &file.bytes });
    let number: usize = request.field("number")?.unwrap_or(1);
    let part = decoded
        .attachments()
        .chain(pasted)
        .nth(number.wrapping_sub(1))
        .ok_or_else(|| Failure::not_found("attachment"))?;
    let bytes = if request.visitor.sees_addresses {
        part.bytes.to_vec()
    } else if part.kind == "message/rfc822" {
        mask::article(part.bytes)
    } else {
        mask::file(part.bytes)
    };
    Ok(download("application/octet-stream", &request.masked(part.name.unwrap_or("attachment")), bytes))
}

/// Serves an article's whole thread as an mbox file, without the articles that are damaged.
pub(super) fn mbox(request: &Request) -> Result<Response> {
    let named = request.article()?;
    let unreached = request.view()?.bring_thread(named.id.key().short())?;
    if !unreached.is_empty() {
        return Err(Error::out_of_reach(&unreached).into());
    }
    let mut mbox = Vec::new();
    for relative in request.view()?.thread(named.id.key().short())? {
        match request.view()?.read(relative.handle) {
            Err(Error::Damaged(_) | Error::Withdrawn) => continue,
            stored => write_mbox(&Article::parse(masked_article(request, stored?))?, &mut mbox)?,
        }
        if mbox.len() > MAX_MBOX_BYTES {
            let advice = format!("This thread has over {} MiB. Fetch it by NNTP or IMAP.", MAX_MBOX_BYTES >> 20);
            return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, advice));
        }
    }
    Ok(download("application/mbox", &format!("thread-{}.mbox", links::anchor(&named.id)), mbox))
}
