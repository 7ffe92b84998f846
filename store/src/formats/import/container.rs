//! Tells formats apart by their first bytes, and unwraps one from another.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use super::{
    bff,
    collect::{Import, source_of},
    mbox,
    piece::Piece,
    rnews, single,
    window::{Window, unreadable},
};
use crate::{
    base::error::{At, Result},
    formats::{
        expansion::{MAX_EXPANSION, is_plausible_expansion},
        signatures::PRESENCE_FORMAT,
    },
};

/// How deep containers may nest: enough for a gzipped mbox in a tar in a gzip in a zip.
const MAX_DEPTH: usize = 4;

/// The first bytes of formats that cannot be read, each with advice for the user.
const UNSUPPORTED: [(&[u8], &str); 8] = [
    (b"\xfd7zXZ", "it is compressed with xz: pipe it in through xzcat"),
    (b"BZh", "it is compressed with bzip2: pipe it in through bzcat"),
    (b"\x1f\x9d", "it is compressed with compress: pipe it in through zcat"),
    (b"#! cunbatch", "it is compressed with compress: pipe all but its first line in through zcat"),
    (b"7z\xbc\xaf", "it is a 7z archive: unpack it first"),
    (b"Rar!", "it is a RAR archive: unpack it first"),
    (b"\xff\xfe", "it is UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8"),
    (b"\xfe\xff", "it is UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8"),
];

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
        self.expanded_bytes.update(|total| total + bytes);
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
        if window.peek(12) == b"#! gunbatch\n" && bff::part(name).is_none() {
            window.skip_line();
        }
        let start = window.peek(512);
        let is_gzip = start.starts_with(b"\x1f\x8b");
        let is_zstd = start.starts_with(b"\x28\xb5\x2f\xfd");
        let is_zip = start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06");
        let is_tar = is_tar(start);
        let is_aid = is_finding_aid(name, start);
        let unsupported = UNSUPPORTED.iter().find(|known| start.starts_with(known.0));
        if let Some(part) = bff::part(name) {
            self.import.take_part(part, &mut window)?;
        } else if is_aid {
            // Such a file holds no article.
        } else if let Some((_, reason)) = unsupported {
            self.reject(name, 0, reason.to_string())?;
        } else if (is_gzip || is_zstd || is_zip || is_tar) && depth == MAX_DEPTH {
            self.reject(name, 0, format!("it is packed more than {MAX_DEPTH} deep: unpack it first"))?;
        } else if is_gzip {
            self.expand(name, MultiGzDecoder::new(&mut window), depth)?;
        } else if is_zstd {
            self.expand(name, zstd::Decoder::new(&mut window).at(Path::new(name))?, depth)?;
        } else if is_tar {
            self.unwrap_tar(name, &mut window, depth)?;
        } else if let Some(file) = file.filter(|_| is_zip) {
            self.unwrap_zip(name, file, true, depth)?;
        } else if is_zip {
            // A zip's directory is at its end, so a stream is first copied to a file that can seek.
            let mut copy = tempfile::tempfile_in(&self.import.data).at(&self.import.data)?;
            match io::copy(&mut window, &mut copy) {
                Ok(_) => self.unwrap_zip(name, &copy, false, depth)?,
                Err(failure) => window.failure = Some(failure),
            }
        } else {
            self.split(name, &mut window)?;
        }
        if let Some(failure) = window.failure.take() {
            self.fail(name, window.offset(), failure)?;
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
                Err(failure) => return self.fail(name, window.offset(), failure),
            };
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if entry.header().entry_type().is_file() && !is_litter(Path::new(&path)) {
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
            Err(failure) => return self.fail(name, 0, failure.into()),
        };
        for index in 0..archive.len() {
            let path = archive.name_for_index(index).and_then(std::result::Result::ok).unwrap_or_default().into_owned();
            let inner = format!("{name}/{path}");
            match archive.by_index(index) {
                Ok(entry) if !entry.is_file() || is_litter(Path::new(&path)) => {}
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
                Err(failure) => self.fail(&inner, 0, failure.into())?,
            }
        }
        Ok(())
    }

    /// Splits unpacked text into articles, by the format that it starts with. A new import format is recognised here.
    fn split(&mut self, name: &str, window: &mut Window<'_>) -> Result<()> {
        if window.peek(3) == "\u{feff}".as_bytes() {
            window.skip(3);
        }
        window.skip_blank_lines();
        let options = self.import.options.clone();
        let source = source_of(name);
        let mut take = |piece| self.import.take(name, &source, piece);
        if window.peek(1).is_empty() {
            Ok(())
        } else if window.peek(5) == b"From " && window.peek_line().ends_with(b"\n") {
            mbox::split(window, &options, take)
        } else if rnews::is_next(window) && window.peek_line().ends_with(b"\n") {
            rnews::split(window, &options, take)
        } else if single::is_next(window) {
            take(single::read(window, &options))
        } else {
            // The text may be a batch that has lost its beginning, or has a note in front.
            let starts_batch = |window: &mut Window<'_>, text: &[u8]| {
                !text.is_empty()
                    && (mbox::is_next(window) || rnews::is_next(window))
                    && window.peek_line().ends_with(b"\n")
            };
            take(window.take_lines(window.offset(), options.sizes.largest(), starts_batch))?;
            self.split(name, window)
        }
    }

    /// Damage to an archive costs only the rest of that archive; a failing disk ends the import.
    fn fail(&mut self, name: &str, offset: u64, failure: io::Error) -> Result<()> {
        match failure.raw_os_error() {
            Some(_) => Err(failure).at(Path::new(name)),
            None => self.reject(name, offset, unreadable(&failure)),
        }
    }

    fn reject(&mut self, name: &str, offset: u64, reason: String) -> Result<()> {
        self.import.take(name, &source_of(name), Piece { offset, bytes: Vec::new(), fault: Some(reason) })
    }
}

/// Recognises a tar by its header's checksum, since the tars of the 1980s have no magic number.
fn is_tar(start: &[u8]) -> bool {
    if start.len() != 512 {
        return false;
    }
    let mut header = tar::Header::from_byte_slice(start).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    stated.is_some() && stated == header.cksum().ok()
}
