//! Unwraps compressed files and archives from each other, until plain text is left.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::Path,
    process::Command,
};

use lzma_rust2::XzReader;
use sevenz_rust2::{ArchiveReader, EntryDecision, Password};

use super::{
    bff,
    collect::Import,
    packing::{Packing, Streams},
    program::Printed,
    window::Window,
};
use crate::{
    base::error::{At, Result},
    formats::{
        expansion::{MAX_EXPANSION, is_plausible_expansion},
        signatures::PRESENCE_FORMAT,
    },
};

/// How deep containers may nest. A gzipped mbox in a tar in a gzip in a zip is four deep.
const MAX_DEPTH: usize = 16;
/// The most memory that xz or 7z may ask for. Their strongest settings need a quarter of this.
const MAX_DECODER_KIB: u32 = 1 << 20;
/// The lines with which news servers have announced a compressed batch.
const BATCH_LINES: [&[u8]; 3] = [b"#! gunbatch\n", b"#! cunbatch\n", b"#! bunbatch\n"];

pub(super) const HIDDEN: &str = "it is hidden";
pub(super) const NO_FILE: &str = "it is no plain file";

/// Whether a file is one that file managers and news servers leave among articles.
pub(super) fn is_litter(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    is_hidden || path.iter().any(|name| name == "__MACOSX")
}

/// Whether a file is one that an export writes to help find or check its articles.
fn is_finding_aid(name: &str, start: &[u8]) -> bool {
    [PRESENCE_FORMAT, "compeer-manifest "].iter().any(|format| start.starts_with(format.as_bytes()))
        || name.ends_with(".ids") && start.starts_with(b"<")
        || name.ends_with(".num") && start.get(10..12) == Some(b" <")
}

/// A reader that reports the length of each read to `count`, which may fail the read.
struct Counted<R, F> {
    input: R,
    count: F,
}

impl<R: Read, F: Fn(u64) -> io::Result<()>> Read for Counted<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(out)?;
        (self.count)(length as u64)?;
        Ok(length)
    }
}

/// Compares how much of one input has been read with how much that has expanded to.
struct Meter<'a> {
    advance: &'a dyn Fn(u64),
    read_bytes: Cell<u64>,
    expanded_bytes: Cell<u64>,
}

impl Meter<'_> {
    fn read(&self, bytes: u64) -> io::Result<()> {
        self.read_bytes.update(|total| total.saturating_add(bytes));
        (self.advance)(bytes);
        Ok(())
    }

    fn expand(&self, bytes: u64) -> io::Result<()> {
        self.expanded_bytes.update(|total| total.saturating_add(bytes));
        if !is_plausible_expansion(self.read_bytes.get(), self.expanded_bytes.get()) {
            return Err(io::Error::other(format!("it expands to more than {MAX_EXPANSION} times its size")));
        }
        Ok(())
    }
}

pub(super) struct Unwrapper<'a> {
    import: &'a mut Import,
    meter: &'a Meter<'a>,
}

impl Unwrapper<'_> {
    /// Reads one input into `import`. `file` is the same input again, if it can seek, as a zip needs.
    pub(super) fn read(
        import: &mut Import,
        name: &str,
        input: &mut dyn Read,
        file: Option<&File>,
        advance: &dyn Fn(u64),
    ) -> Result<()> {
        let meter = &Meter { advance, read_bytes: 0.into(), expanded_bytes: 0.into() };
        Unwrapper { import, meter }.unwrap_stream(
            name,
            &mut Counted { input, count: |bytes| meter.read(bytes) },
            file,
            0,
        )
    }

    /// Recognises a stream's format, and unpacks it or splits it into articles.
    /// `depth` counts the containers around it.
    fn unwrap_stream(&mut self, name: &str, input: &mut dyn Read, file: Option<&File>, depth: usize) -> Result<()> {
        let mut window = Window::new(input);
        if BATCH_LINES.contains(&window.peek(BATCH_LINES[0].len())) && bff::part(name).is_none() {
            window.skip_line();
        }
        let start = window.peek(Packing::START_BYTES);
        let is_aid = is_finding_aid(name, start);
        match (bff::part(name), Packing::of(start)) {
            (Some(part), _) => self.import.take_part(part, &mut window)?,
            _ if is_aid => self.import.omissions.pass_over(name, "it only helps to find or check articles"),
            (_, Some(_)) if depth == MAX_DEPTH => {
                self.import.reject(name, 0, format!("it is packed more than {MAX_DEPTH} deep: unpack it first"))?
            }
            (_, Some(packing)) => self.unpack(name, packing, &mut window, file, depth)?,
            (_, None) => self.import.split(name, &mut window)?,
        }
        self.import.report_failure(name, &mut window)
    }

    fn unpack(
        &mut self,
        name: &str,
        packing: Packing,
        window: &mut Window<'_>,
        file: Option<&File>,
        depth: usize,
    ) -> Result<()> {
        match (packing, file) {
            (Packing::Gzip | Packing::Bzip2, _) => self.expand_streams(name, window, depth),
            (Packing::Xz, _) => self.expand(name, XzReader::new_mem_limit(window, true, MAX_DECODER_KIB), depth),
            (Packing::Zstd, _) => self.expand(name, zstd::Decoder::new(window).at(Path::new(name))?, depth),
            (Packing::Tar, _) => self.unwrap_tar(name, window, depth),
            (Packing::Zip, Some(file)) => self.unwrap_zip(name, file, true, depth),
            (Packing::SevenZip, Some(file)) => {
                let unread = file.metadata().at(Path::new(name))?.len().saturating_sub(self.meter.read_bytes.get());
                self.meter.read(unread).at(Path::new(name))?;
                self.unwrap_7z(name, file, depth)
            }
            (Packing::Zip | Packing::SevenZip | Packing::Compress, _) => self.unpack_copy(name, packing, window, depth),
            (Packing::Unsupported(advice), _) => self.import.reject(name, 0, advice.into()),
        }
    }

    /// Unpacks a kind that needs a file: zip and 7z have their directories at the end, and `gzip` is another program.
    fn unpack_copy(&mut self, name: &str, packing: Packing, window: &mut Window<'_>, depth: usize) -> Result<()> {
        let mut copy = tempfile::tempfile_in(&self.import.data).at(&self.import.data)?;
        if let Err(failure) = io::copy(window, &mut copy).and_then(|_| copy.rewind()) {
            return self.import.fail(name, window.offset(), failure);
        }
        match packing {
            Packing::Zip => self.unwrap_zip(name, &copy, false, depth),
            Packing::SevenZip => self.unwrap_7z(name, &copy, depth),
            // No library expands this kind as a stream, which it must be to stop a bomb.
            _ => match Printed::by(Command::new("gzip").arg("-dc").stdin(copy)) {
                Ok(text) => self.expand(name, text, depth),
                Err(failure) => self.import.fail(name, 0, failure),
            },
        }
    }

    fn expand_streams(&mut self, name: &str, window: &mut Window<'_>, depth: usize) -> Result<()> {
        let mut streams = Streams::next_in(window);
        self.expand(name, &mut streams, depth)?;
        let has_leftovers = matches!(streams, Streams::Ended { has_leftovers: true });
        drop(streams);
        if has_leftovers {
            self.import.reject(
                name,
                window.offset(),
                "something else follows the end of its compressed data".into(),
            )?;
        }
        Ok(())
    }

    fn expand(&mut self, name: &str, decoder: impl Read, depth: usize) -> Result<()> {
        let meter = self.meter;
        self.unwrap_stream(name, &mut Counted { input: decoder, count: |bytes| meter.expand(bytes) }, None, depth + 1)
    }

    fn unwrap_tar(&mut self, name: &str, window: &mut Window<'_>, depth: usize) -> Result<()> {
        let mut archive = tar::Archive::new(&mut *window);
        // Tars that were joined end to end have zeros between them.
        archive.set_ignore_zeros(true);
        for entry in archive.entries().at(Path::new(name))? {
            let mut entry = match entry {
                Ok(entry) => entry,
                Err(failure) => return self.import.fail(name, window.offset(), failure),
            };
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = entry.header().entry_type();
            if kind.is_dir() || kind.is_pax_global_extensions() {
                continue;
            }
            if !kind.is_file() || is_litter(Path::new(&path)) {
                self.import
                    .omissions
                    .pass_over(&format!("{name}/{path}"), if kind.is_file() { HIDDEN } else { NO_FILE });
            } else {
                let size = entry.size();
                let seen = Cell::new(0);
                let check = |bytes| {
                    seen.update(|total| total + bytes);
                    if bytes == 0 && seen.get() < size { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
                };
                self.unwrap_stream(
                    &format!("{name}/{path}"),
                    &mut Counted { input: &mut entry, count: check },
                    None,
                    depth + 1,
                )?;
                let is_cut_short = seen.get() < size && matches!(entry.read(&mut [0]), Ok(0));
                if is_cut_short {
                    break;
                }
            }
        }
        Ok(())
    }

    fn unwrap_zip(&mut self, name: &str, file: &File, is_the_input: bool, depth: usize) -> Result<()> {
        let mut archive = match zip::ZipArchive::new(BufReader::new(file)) {
            Ok(archive) => archive,
            Err(failure) => return self.import.fail(name, 0, failure.into()),
        };
        for index in 0..archive.len() {
            let path = archive.name_for_index(index).and_then(std::result::Result::ok).unwrap_or_default().into_owned();
            let inner = format!("{name}/{path}");
            match archive.by_index(index) {
                Ok(entry) if entry.is_dir() => {}
                Ok(entry) if !entry.is_file() => self.import.omissions.pass_over(&inner, NO_FILE),
                Ok(_) if is_litter(Path::new(&path)) => self.import.omissions.pass_over(&inner, HIDDEN),
                Ok(entry) => {
                    let unread = file.metadata().at(Path::new(name))?.len().saturating_sub(self.meter.read_bytes.get());
                    // The bytes of a zip inside another container were counted when that was read.
                    let newly_read = if is_the_input { entry.compressed_size().min(unread) } else { 0 };
                    self.meter.read(newly_read).at(Path::new(name))?;
                    self.expand(&inner, entry, depth)?;
                    // Once the zip has expanded too far, each further entry would be quarantined for the same reason.
                    if self.meter.expand(0).is_err() {
                        break;
                    }
                }
                Err(failure) => self.import.fail(&inner, 0, failure.into())?,
            }
        }
        Ok(())
    }

    fn unwrap_7z(&mut self, name: &str, mut file: &File, depth: usize) -> Result<()> {
        file.rewind().at(Path::new(name))?;
        let unreadable =
            |failure: sevenz_rust2::Error| io::Error::other(format!("it is damaged, or encrypted ({failure})"));
        let mut archive = match ArchiveReader::new_with_memory_limit(file, Password::empty(), MAX_DECODER_KIB as usize)
        {
            Ok(archive) => archive,
            Err(failure) => return self.import.fail(name, 0, unreadable(failure)),
        };
        // Even the files that are passed over must be expanded, so all are counted before any is.
        let bytes = archive.archive().files.iter().map(|entry| entry.size).fold(0, u64::saturating_add);
        if let Err(failure) = self.meter.expand(bytes) {
            return self.import.fail(name, 0, failure);
        }
        let mut outcome = Ok(());
        let unpacked = archive.for_each_entries_with_decision(|entry, contents| {
            outcome = self.unwrap_7z_entry(&format!("{name}/{}", entry.name), entry.is_directory, contents, depth);
            Ok(if outcome.is_ok() { EntryDecision::Continue } else { EntryDecision::Stop })
        });
        outcome?;
        unpacked.or_else(|failure| self.import.fail(name, 0, unreadable(failure)))
    }

    fn unwrap_7z_entry(&mut self, name: &str, is_folder: bool, contents: &mut dyn Read, depth: usize) -> Result<()> {
        match (is_folder, is_litter(Path::new(name))) {
            (true, _) => {}
            (_, true) => self.import.omissions.pass_over(name, HIDDEN),
            _ => self.unwrap_stream(name, contents, None, depth + 1)?,
        }
        Ok(())
    }
}
