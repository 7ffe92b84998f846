//! Runs an export: passes each article of a view to one format's writer, and signs a manifest.

use std::{
    fs::File,
    io::BufWriter,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, MessageId, PathName, Time, manifest, mesh::Identity};
use serde::{Deserialize, Serialize};

use super::{
    batch, bff,
    format::{Format, Sink},
    lff, maildir,
    table::{Table, TableFormat},
};
use crate::{
    base::{
        advance::{Advance, report},
        disk,
        error::{At, Error, Result},
    },
    view::scoped::View,
};

/// One export, or only its manifest.
pub struct Export<'a> {
    /// Every article in this view is written.
    pub view: &'a View,
    /// The format and where it goes, or `None` for only a manifest.
    /// A file is replaced once the new one is whole, and a folder is added to.
    pub out: Option<(Format, PathBuf)>,
    /// Where the manifest goes.
    pub manifest: PathBuf,
    /// The node's key, which signs the manifest.
    pub signer: &'a Identity,
    /// The node's name.
    pub name: &'a PathName,
}

/// How an export went.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exported {
    /// How many articles were written.
    pub written: u64,
    /// The articles that were left out, since they turned out to be damaged.
    pub damaged: Vec<MessageId>,
}

impl Export<'_> {
    /// Writes the articles, oldest first. The store may change meanwhile.
    pub fn run(self, now: Time, advance: Advance<'_>) -> Result<Exported> {
        self.write(None, now, advance)
    }

    /// Does what [`run`](Self::run) does, and also writes a table with a row for each article.
    pub fn run_with_table(self, format: TableFormat, out: &Path, now: Time, advance: Advance<'_>) -> Result<Exported> {
        let table = Table::new(format, out, self.view)?;
        self.write(Some(table), now, advance)
    }

    fn write(self, mut table: Option<Table<'_>>, now: Time, advance: Advance<'_>) -> Result<Exported> {
        let Self { view, out, manifest: path, signer, name } = self;
        let draft = disk::open_draft_of(&path)?;
        let total = view.size()?.articles;
        let mut exported = Exported::default();
        let mut manifest =
            manifest::Writer::new(BufWriter::new(draft.as_file()), signer, name, view.scope(), now).at(&path)?;
        let mut sink = match &out {
            Some((format, out)) => Some(open_sink(*format, out, view, signer)?),
            None => None,
        };
        for day in view.days()? {
            for found in view.of_day(day)? {
                report(advance, exported.written as usize, total as usize)?;
                let stored = match view.read(found.handle) {
                    Err(Error::Damaged(_)) => {
                        let id = view.row(found.key, |row| row.overview().id())?;
                        exported.damaged.extend(id.flatten());
                        continue;
                    }
                    stored => stored?,
                };
                let article = Article::parse(stored.bytes).map_err(|error| Error::Index(error.to_string()))?;
                if !view.scope().admits(article.groups()) {
                    continue;
                }
                if let Some(sink) = &mut sink {
                    sink.add(&article)?;
                }
                let source = view.store.standing_source(found.key, stored.origin.source)?;
                if let Some(table) = &mut table {
                    table.add(&article, &found, &source)?;
                }
                manifest.add(&article, &source).at(&path)?;
                exported.written += 1;
            }
        }
        if let Some(sink) = sink {
            sink.finish()?;
        }
        if let Some(table) = table {
            table.finish()?;
        }
        if let Some((_, folder)) = out.filter(|(format, _)| !format.is_one_file()) {
            // The whole file system is synced at once, since syncing each of so many files would take far longer.
            File::open(&folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).at(&folder)?;
        }
        manifest.finish().at(&path)?;
        disk::publish(draft, &path)?;
        Ok(exported)
    }
}

fn open_sink<'a>(format: Format, out: &Path, view: &'a View, signer: &Identity) -> Result<Box<dyn Sink + 'a>> {
    if !format.is_one_file() {
        disk::make_folder(out)?;
    }
    Ok(match format {
        Format::Mbox | Format::Rnews => Box::new(batch::Batch::new(format, out)?),
        Format::Maildir => Box::new(maildir::Maildir::new(out)?),
        Format::Bff => Box::new(bff::Bff { root: out.to_owned(), view, node: signer.id() }),
        Format::Lff => Box::new(lff::Lff::new(out, view.scope().clone())?),
    })
}
