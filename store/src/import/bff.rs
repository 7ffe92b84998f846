//! Puts articles together from the files of their BFF directories, which come one directory after another.

use compeer_protocol::{Route, Source};

use super::{Import, Piece, window::Window};
use crate::Result;

#[derive(Default)]
pub(super) struct Parts {
    folder: String,
    head: Option<Piece>,
    body: Option<Piece>,
    is_removed: bool,
}

/// The folder and the name of a file of an article's directory.
pub(super) fn part(path: &str) -> Option<(&str, &str)> {
    let (folder, name) = path.rsplit_once('/').filter(|(_, name)| ["id", "hd", "bd", "yd", "dd"].contains(name))?;
    let is_quarter = |name: &str| name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    folder.rsplit('/').nth(1).is_some_and(is_quarter).then_some((folder, name))
}

impl Import {
    pub(super) fn take_part(&mut self, (folder, name): (&str, &str), window: &mut Window<'_>) -> Result<()> {
        if self.parts.as_ref().is_some_and(|parts| parts.folder != folder) {
            self.finish_parts()?;
        }
        let parts = self.parts.get_or_insert_with(|| Parts { folder: folder.into(), ..Parts::default() });
        let piece = Some(window.take_lines(0, self.options.sizes.largest(), |_, _| false));
        match name {
            "hd" => parts.head = piece,
            "bd" => parts.body = piece,
            _ => parts.is_removed |= name == "dd",
        }
        Ok(())
    }

    pub(super) fn finish_parts(&mut self) -> Result<()> {
        let Some(Parts { folder, head, body, is_removed }) = self.parts.take() else { return Ok(()) };
        if is_removed {
            self.summary.skipped += 1;
            return Ok(());
        }
        let absent = |name| Piece { offset: 0, bytes: Vec::new(), fault: Some(format!("it has no file {name}")) };
        let (mut piece, body) = (head.unwrap_or_else(|| absent("hd")), body.unwrap_or_else(|| absent("bd")));
        // Others may end the head with its empty line, or with no line end at all.
        let line_ends = match &piece.bytes[..] {
            [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => "",
            [.., b'\n'] => "\n",
            _ => "\n\n",
        };
        piece.bytes.extend(line_ends.bytes().chain(body.bytes));
        piece.fault = piece.fault.or(body.fault);
        self.take(&folder, &Source::new(Route::Import, "bff"), piece)
    }
}
