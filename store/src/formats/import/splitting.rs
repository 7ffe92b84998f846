//! Cuts unpacked text into articles, by the format that it starts with. A new import format is recognised here.

use std::io::{self, Read};

use super::{collect::Import, mailboxes::Mailbox, mbox, rnews, single, window::Window};
use crate::base::error::Result;

/// A file that has a CR but no LF in this many bytes has its lines ended by CR alone.
const SAMPLE_BYTES: usize = 8 << 10;

/// Reads text as old Macintoshes wrote it, with LF in place of each CR.
struct FromMacintosh<R>(R);

impl<R: Read> Read for FromMacintosh<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        out[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}

impl Import {
    pub(super) fn split(&mut self, name: &str, window: &mut Window<'_>) -> Result<()> {
        if window.peek(3) == "\u{feff}".as_bytes() {
            window.skip(3);
        }
        let sample = window.peek(SAMPLE_BYTES);
        if sample.contains(&b'\n') || !sample.contains(&b'\r') {
            return self.split_lines(name, window);
        }
        let mut converted = FromMacintosh(window);
        let mut window = Window::new(&mut converted);
        self.split_lines(name, &mut window)?;
        self.report_failure(name, &mut window)
    }

    fn split_lines(&mut self, name: &str, window: &mut Window<'_>) -> Result<()> {
        window.skip_blank_lines();
        if mbox::is_next_escaped(window) {
            window.skip(">".len());
        }
        let options = self.options.clone();
        let source = self.naming.source_of(name);
        let mut take = |piece| self.take(name, &source, piece);
        let is_whole_line = window.peek_line().ends_with(b"\n");
        if window.peek(1).is_empty() {
            Ok(())
        } else if is_whole_line && mbox::is_envelope(window.peek_line()) {
            mbox::split(window, &options, take)
        } else if is_whole_line && rnews::is_next(window) {
            rnews::split(window, &options, take)
        } else if let Some(mailbox) = Mailbox::next_in(window) {
            mailbox.split(window, &options, take)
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
            self.split_lines(name, window)
        }
    }
}
