//! Serves articles, attachments and threads as files. None gets a content type that a browser would run or render as HTML.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use compeer_protocol::{
    Article,
    article::{Attachment, Decoded, Head, split_off_files},
};
use compeer_store::{Error, Stored, export::write_mbox};
use mail_parser::MimeHeaders;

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
    if request.visitor.sees_addresses {
        return bytes;
    }
    mask::article(&bytes, &request.id_test(&Head::parse(&bytes).references()))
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
    let charset = charset_of(&request.view()?.decode(&stored.bytes), &stored.bytes);
    let content_type = charset.map_or("text/plain".into(), |name| format!("text/plain; charset={name}"));
    Ok(([(header::CONTENT_TYPE, content_type)], masked_article(request, stored)).into_response())
}

/// Gives `None` for an article that is not UTF-8 and declares nothing else, so that the browser guesses.
fn charset_of(decoded: &Decoded<'_>, bytes: &[u8]) -> Option<String> {
    const ESCAPE: u8 = 0x1b;
    // The old Japanese sets have only ASCII's bytes, and switch between alphabets with an escape.
    if str::from_utf8(bytes).is_ok() && !bytes.contains(&ESCAPE) {
        return Some("utf-8".into());
    }
    let declared =
        decoded.parts().iter().find_map(|part| part.content_type()?.attribute("charset"))?.to_ascii_lowercase();
    let is_name =
        declared.len() <= 40 && declared.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_untrue = declared.starts_with("utf") || declared.contains("ascii");
    if is_name && !is_untrue { Some(declared) } else { None }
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
        mask::article(part.bytes, &request.id_test(b""))
    } else {
        mask::file(part.bytes, &request.id_test(b""))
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
