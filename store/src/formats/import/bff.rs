//! Puts an article together from the files of its BFF directory.

use super::piece::Piece;

/// The files that have been read so far of one article's directory.
pub(super) struct Parts {
    pub(super) folder: String,
    head: Option<Piece>,
    body: Option<Piece>,
    /// Whether the directory has the file `dd`, which marks its article as removed.
    pub(super) is_removed: bool,
}

/// Splits a path into its folder and file name, if it is that of a file in a BFF directory.
pub(super) fn part(path: &str) -> Option<(&str, &str)> {
    let (folder, name) = path.rsplit_once('/')?;
    let parent = folder.rsplit('/').nth(1)?;
    let is_quarter_of_hash = parent.len() == 8 && parent.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_part = is_quarter_of_hash && ["id", "hd", "bd", "yd", "dd"].contains(&name);
    is_part.then_some((folder, name))
}

impl Parts {
    pub(super) fn new(folder: &str) -> Self {
        Self { folder: folder.into(), head: None, body: None, is_removed: false }
    }

    pub(super) fn add(&mut self, file_name: &str, contents: Piece) {
        match file_name {
            "hd" => self.head = Some(contents),
            "bd" => self.body = Some(contents),
            "dd" => self.is_removed = true,
            _ => {}
        }
    }

    /// Joins the head and the body. The result has a fault if either file is missing.
    pub(super) fn join(self) -> Piece {
        let absent = |name| Piece::faulty(0, format!("it has no file {name}"));
        let mut piece = self.head.unwrap_or_else(|| absent("hd"));
        let body = self.body.unwrap_or_else(|| absent("bd"));
        // Other programs may end the head with its empty line, or with no line end at all.
        let line_ends = match &piece.bytes[..] {
            [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => "",
            [.., b'\n'] => "\n",
            _ => "\n\n",
        };
        piece.bytes.extend(line_ends.bytes().chain(body.bytes));
        piece.fault = piece.fault.or(body.fault);
        piece
    }
}
