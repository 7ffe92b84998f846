//! Writes and removes sections of `compeer.toml`, and leaves each comment under the heading that it had.
//!
//! To the parser, the comments at the end of a section belong to the next heading, or to the end of the file.
//! They are often settings to be uncommented, and would be wrong under any other heading.

use anyhow::{Context, Result};
use serde::Serialize;
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// Writes the section `[parent."name"]`. A new one goes at the end of the file.
pub(crate) fn set_section(document: &mut DocumentMut, parent: &str, name: &str, value: &impl Serialize) -> Result<()> {
    let end_of_file = document.trailing().as_str().unwrap_or_default().to_owned();
    let is_inline = document.get(parent).is_some_and(Item::is_inline_table);
    let sections = sections_under(document, parent)?;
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

/// Removes the section `[parent."name"]`, if there is one.
pub(crate) fn remove_section(document: &mut DocumentMut, parent: &str, name: &str) -> Result<()> {
    if let Some(Item::Table(removed)) = sections_under(document, parent)?.remove(name) {
        keep_comments_before(&removed, document);
    }
    Ok(())
}

/// Gives the table `parent`. If it is missing, it is added without a heading of its own.
fn sections_under<'a>(document: &'a mut DocumentMut, parent: &str) -> Result<&'a mut dyn TableLike> {
    let mut without_heading = Table::new();
    without_heading.set_implicit(true);
    let item = document.entry(parent).or_insert(without_heading.into());
    item.as_table_like_mut().with_context(|| format!("{parent} in compeer.toml is no table"))
}

/// Gives a section new contents. Each key that stays keeps the comments above it.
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
    // An empty line just above the heading is removed together with the heading.
    let above = above.strip_suffix('\n').filter(|rest| rest.is_empty() || rest.ends_with('\n')).unwrap_or(above);

    let mut positions = Vec::new();
    visit_tables(document, &mut |table| positions.extend(table.position()));
    let Some(next) = positions.into_iter().filter(|&other| other > position).min() else {
        let end_of_file = format!("{above}{}", document.trailing().as_str().unwrap_or_default());
        document.set_trailing(end_of_file);
        return;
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
            Item::ArrayOfTables(array) => {
                for inner in array.iter_mut() {
                    visit_tables(inner, visit);
                }
            }
            Item::Value(_) | Item::None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::{super::settings::TEMPLATE, *};

    fn edited(text: &str, parent: &str, name: &str, value: Option<u8>) -> String {
        let mut document: DocumentMut = text.parse().unwrap();
        match value {
            Some(value) => set_section(&mut document, parent, name, &BTreeMap::from([("n", value)])).unwrap(),
            None => remove_section(&mut document, parent, name).unwrap(),
        }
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
