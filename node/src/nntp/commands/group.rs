//! `GROUP`, `LISTGROUP`, `NEXT` and `LAST`, which select a group or an article in it (RFC 3977 section 6.1).

use compeer_protocol::{ArticleNumber, nntp::NumberRange};
use compeer_store::{Error, OpenedGroup, Order};

use super::overview::RowListing;
use crate::nntp::{
    reader::Reader,
    reply::{Output, Result, brief},
};

/// Selects a group, and its first article if it has any.
pub(super) fn select(reader: &mut Reader, name: &str, out: &mut Vec<u8>) -> Result {
    let OpenedGroup { group, unreached } = reader.view.open_group(name)?.ok_or("411 No such group")?;
    let remark = if unreached.is_empty() {
        String::new()
    } else {
        format!(" without what is {}", Error::out_of_reach(&unreached))
    };
    out.line(format_args!("211 {} {} {} {}{}", group.count, group.low, group.high, group.name, brief(&remark)));
    reader.selected_number = if group.count > 0 { Some(group.low) } else { None };
    reader.selected_group = Some(group);
    Ok(())
}

/// Selects the named group, or the selected group afresh, and begins to list its article numbers.
pub(super) fn listgroup(
    reader: &mut Reader,
    name: Option<&str>,
    numbers: NumberRange,
    out: &mut Vec<u8>,
) -> Result<RowListing> {
    let name = match name {
        Some(name) => name.to_owned(),
        None => reader.require_group()?.name.to_string(),
    };
    select(reader, &name, out)?;
    Ok(RowListing::of_numbers(reader.require_group()?.clone(), numbers))
}

/// Selects the article after the selected one for [`Order::Up`], and the one before it for [`Order::Down`].
pub(super) fn select_neighbour(reader: &mut Reader, order: Order, out: &mut Vec<u8>) -> Result {
    let selected = reader.require_number()?;
    let (candidates, refusal) = match order {
        Order::Up => (selected.next()..=ArticleNumber::MAX, "421 No next article"),
        Order::Down => (ArticleNumber(1)..=selected.previous(), "422 No previous article"),
    };
    let article = reader.find_first(candidates, order)?.ok_or(refusal)?;
    reader.selected_number = Some(article.number);
    out.line(format_args!("223 {} {}", article.number, article.id));
    Ok(())
}
