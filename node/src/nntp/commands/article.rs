//! `ARTICLE`, `HEAD`, `BODY` and `STAT` (RFC 3977 section 6.2).

use compeer_protocol::{
    ArticleNumber,
    nntp::{Part, Pick, write_stuffed},
};
use compeer_store::{Error, Order};

use crate::{
    nntp::{
        reader::{FoundArticle, NO_SUCH_NUMBER, Reader},
        reply::{Output, Result},
    },
    service::listener::replies::MAX_ARTICLE_BYTES_IN_PART,
};

/// Finds the article that a command names. An article that is named by its number becomes the selected one.
pub(super) fn find(reader: &mut Reader, pick: Pick) -> Result<FoundArticle> {
    match pick {
        Pick::Current => reader.find_selected(),
        Pick::Id(id) => reader.find_or_borrow(&id),
        Pick::Number(number) => {
            let article = match reader.find_first(number..=number, Order::Up)? {
                Some(article) => article,
                None => find_after_reopening(reader, number)?,
            };
            reader.selected_number = Some(number);
            Ok(article)
        }
    }
}

fn find_after_reopening(reader: &Reader, number: ArticleNumber) -> Result<FoundArticle> {
    let unreached = reader.reopen_group()?;
    match reader.find_first(number..=number, Order::Up)? {
        Some(article) => Ok(article),
        None if unreached.is_empty() || number > reader.require_group()?.high => Err(NO_SUCH_NUMBER.into()),
        None => Err(Error::out_of_reach(&unreached).into()),
    }
}

/// Whether the response may be too large for one part of the output.
pub(super) fn is_large(reader: &Reader, part: Part, article: &FoundArticle) -> bool {
    part != Part::Nothing && article.size_bytes > reader.part_bytes.min(MAX_ARTICLE_BYTES_IN_PART)
}

pub(super) fn write(reader: &Reader, part: Part, article: &FoundArticle, out: &mut Vec<u8>) -> Result {
    let response_code = part as u16;
    out.line(format_args!("{response_code} {} {}", article.number, article.id));
    if part == Part::Nothing {
        return Ok(());
    }
    let text = match reader.read(article) {
        Err(Error::Withdrawn) if article.number != ArticleNumber(0) => return Err(NO_SUCH_NUMBER.into()),
        text => text?,
    };
    if part != Part::Body {
        write_stuffed(&text.served_head, out);
    }
    if part == Part::Whole {
        out.line("");
    }
    if part != Part::Head {
        // Reserving more than the body leaves room for the closing dot, which would otherwise double the buffer.
        out.reserve(text.served_head.len() + text.body().len());
        write_stuffed(text.body(), out);
    }
    out.end_block();
    Ok(())
}
