//! Writes and removes sections of `compeer.toml`, and leaves each comment under the heading that it had.
//!
//! To the parser, the comments at the end of a section belong to the next heading, or to the end of the file.
//! They are often settings to be uncommented, and would be wrong under any other heading.

use anyhow::{Context, Result};
use serde::Serialize;
use toml_edit::{DocumentMut, Item, Table};

/// Writes the section `[parent."name"]`, or with `None` removes it.
pub(crate) fn set_section(
    document: &mut DocumentMut,
    parent: &str,
    name: &str,
    value: Option<&impl Serialize>,
) -> Result<()> {
    let mut heading = Table::new();
    heading.set_implicit(true);
    let end_of_file = document.trailing().as_str().unwrap_or_default().to_owned();
    let parent_item = document.entry(parent).or_insert(heading.into());
    let is_inline = parent_item.is_inline_table();
    let sections = parent_item.as_table_like_mut().with_context(|| format!("{parent} in compeer.toml is no table"))?;
    let Some(value) = value else {
        if let Some(Item::Table(removed)) = sections.remove(name) {
            keep_comments_before(&removed, document);
        }
        return Ok(());
    };
    let mut section = toml_edit::ser::to_document(value)?.into_table();
    section.retain(|_, item| item.as_inline_table().is_none_or(|table| !table.is_empty()));
    if let Some(old) = sections.get_mut(name).and_then(Item::as_table_mut) {
        update(old, section);
    } else if is_inline {
        sections.insert(name, section.into());
    } else {
        section.set_position(Some(isize::MAX));
        section.decor_mut().set_prefix(end_of_file + "\n");
        sections.remove(name);
        sections.insert(name, section.into());
        document.set_trailing("");
    }
    Ok(())
}

/// A key that stays keeps the comments above it.
fn update(section: &mut Table, new: Table) {
    section.set_implicit(false);
    section.retain(|key, _| new.contains_key(key));
    for (key, item) in new {
        section[key.as_str()] = item;
    }
}

/// Hands the comments above a removed heading to whatever follows it.
fn keep_comments_before(removed: &Table, document: &mut DocumentMut) {
    let Some(position) = removed.position() else { return };
    let above = comments_before(removed);
    // The empty line above the heading goes with it.
    let above = above.strip_suffix('\n').filter(|rest| rest.is_empty() || rest.ends_with('\n')).unwrap_or(above);

    let mut later = Vec::new();
    visit_tables(document, &mut |table| later.extend(table.position().filter(|&other| other > position)));
    let Some(next) = later.into_iter().min() else {
        let end_of_file = format!("{above}{}", document.trailing().as_str().unwrap_or_default());
        return document.set_trailing(end_of_file);
    };
    visit_tables(document, &mut |table| {
        if table.position() == Some(next) {
            let comments = format!("{above}{}", comments_before(table));
            table.decor_mut().set_prefix(comments);
        }
    });
}

fn comments_before(table: &Table) -> &str {
    table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}

fn visit_tables(table: &mut Table, visit: &mut impl FnMut(&mut Table)) {
    visit(table);
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => visit_tables(inner, visit),
            Item::ArrayOfTables(array) => array.iter_mut().for_each(|inner| visit_tables(inner, visit)),
            Item::Value(_) | Item::None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::{super::TEMPLATE, *};

    fn edited(text: &str, parent: &str, name: &str, value: Option<u8>) -> String {
        let mut document: DocumentMut = text.parse().unwrap();
        set_section(&mut document, parent, name, value.map(|value| BTreeMap::from([("n", value)])).as_ref()).unwrap();
        document.to_string()
    }

    #[test]
    fn a_section_that_was_written_in_another_way_is_changed() {
        for text in [
            "peers = { a = { n = 1 } }\n# End\n",
            "peers.a.n = 1\n# End\n",
            "[peers]\na = { n = 1 }\n# End\n",
            "[peers.a.inner]\nm = 1\n# End\n",
            "[peers.a]\nm = 1\n[peers.a.n]\nm = 1\n# End\n",
        ] {
            let after = edited(text, "peers", "a", Some(2));
            assert_eq!(toml::from_str::<toml::Table>(&after), toml::from_str("peers.a.n = 2"), "{after}");
            assert!(after.contains("# End\n"), "{after}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn sections_come_and_go_without_touching_the_rest(
            edits in prop::collection::vec((0..3usize, "[ab]", prop::option::of(0..9u8)), 0..12),
        ) {
            let parents = ["peers", "subscriptions", "mesh"];
            let mut text = TEMPLATE.to_owned();
            for (parent, name, value) in &edits {
                text = edited(&text, parents[*parent], name, *value);
                prop_assert!(text.starts_with(TEMPLATE), "{}", text);
            }
            for (parent, name, _) in &edits {
                text = edited(&text, parents[*parent], name, None);
            }
            prop_assert_eq!(text, TEMPLATE);
        }
    }
}
