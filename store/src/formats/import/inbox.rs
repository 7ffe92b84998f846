//! Reads the messages of a public-inbox repository, with the help of `git`.
//!
//! In version 2 each commit has one message as the file `m`, or withdraws one by having it as the file `d`. In version 1
//! each message is a file that is named by a hash, and is withdrawn by deleting it.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
    process::{Command, Stdio},
};

use super::{
    collect::Import,
    piece::{Piece, too_large},
    program::Printed,
};
use crate::base::error::Result;

pub(super) fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

pub(super) fn read(import: &mut Import, repository: &Path) -> Result<()> {
    let name = repository.to_string_lossy();
    let source = import.naming.source_of(&name);
    let (count, mut blobs) = match open(repository, &import.data) {
        Ok(opened) => opened,
        Err(failure) => return import.fail(&name, 0, failure),
    };
    if count == 0 {
        import.omissions.pass_over(&name, "it is a git repository without messages");
    }
    for _ in 0..count {
        match next_blob(&mut blobs, import.options.sizes.largest()) {
            Ok(piece) => import.take(&name, &source, piece)?,
            Err(failure) => return import.fail(&name, 0, failure),
        }
    }
    Ok(())
}

/// Only plumbing commands are run, and no transport is allowed, so the repository's settings can start no program.
fn git(repository: &Path, arguments: &[&str], input: impl Into<Stdio>) -> io::Result<BufReader<Printed>> {
    let mut command = Command::new("git");
    command.arg("--git-dir").arg(repository).args(["-c", "core.fsmonitor=false"]).args(arguments);
    Printed::by(command.env("GIT_ALLOW_PROTOCOL", "none").stdin(input)).map(BufReader::new)
}

fn scratch_copy(mut text: impl Read, scratch: &Path) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(scratch)?;
    io::copy(&mut text, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Gives the number of messages, and a stream of them in the order in which they were added.
fn open(repository: &Path, scratch: &Path) -> io::Result<(usize, impl BufRead + use<>)> {
    let commits = scratch_copy(git(repository, &["rev-list", "--all", "--reverse"], Stdio::null())?, scratch)?;
    let mut added = Vec::new();
    let mut withdrawn = HashSet::new();
    for line in git(repository, &["diff-tree", "--stdin", "-r", "--root", "--no-commit-id"], commits)?.lines() {
        let line = line?;
        let [_, _, old, new, status, path] = Vec::from_iter(line.split([' ', '\t']))[..] else { continue };
        let is_hash = path.len() == 41 && path.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'/');
        match (status, path) {
            ("A" | "M", "d") => withdrawn.extend([format!("{new}\n")]),
            ("A" | "M", _) if path == "m" || is_hash => added.push(format!("{new}\n")),
            ("D", _) if is_hash => withdrawn.extend([format!("{old}\n")]),
            _ => {}
        }
    }
    added.retain(|blob| !withdrawn.contains(blob));
    let wanted = scratch_copy(added.concat().as_bytes(), scratch)?;
    Ok((added.len(), git(repository, &["cat-file", "--batch=%(objectsize)"], wanted)?))
}

/// Each blob comes after a line with its size, and is followed by a line end.
fn next_blob(blobs: &mut impl BufRead, max_bytes: usize) -> io::Result<Piece> {
    let mut line = String::new();
    blobs.read_line(&mut line)?;
    let size: usize = line.trim().parse().map_err(|_| io::Error::other("git lacks one of its messages"))?;
    let mut piece = Piece { bytes: vec![0; size.min(max_bytes)], ..Piece::default() };
    blobs.read_exact(&mut piece.bytes)?;
    io::copy(&mut blobs.take((size - piece.bytes.len()) as u64 + 1), &mut io::sink())?;
    piece.fault = (size > max_bytes).then(|| too_large(max_bytes));
    Ok(piece)
}
