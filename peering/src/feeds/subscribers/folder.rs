//! Writes the file that an article carries into a folder.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use compeer_protocol::article::Product;
use compeer_store::{Error, Result};

const MAX_NAMES: u32 = 1_000_000;

/// Writes a file whole and durably, and gives its path. It replaces nothing and follows no link.
///
/// If another file has the name, part of a hash of the contents goes before the extension. A file that is there
/// already is not written again.
pub fn write_into(folder: &Path, file: &Product<'_>) -> Result<PathBuf> {
    Ok(put_into(folder, file)?.path)
}

/// Where a file is in a folder.
pub(super) struct Placed {
    path: PathBuf,
    pub(super) was_there: bool,
}

/// Does what [`write_into`] does, and also tells whether the file was there already.
pub(super) fn put_into(folder: &Path, file: &Product<'_>) -> Result<Placed> {
    write_under_a_free_name(folder, file).map_err(|cause| Error::File { path: folder.into(), cause })
}

fn write_under_a_free_name(folder: &Path, file: &Product<'_>) -> io::Result<Placed> {
    let name = file.safe_name();
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let hash = &blake3::hash(file.bytes).to_hex()[..16];
    // A poster can take the name with the hash too, so numbered names follow it.
    let numbered = (1..MAX_NAMES).map(|number| format!("{stem}.{hash}.{number}{extension}"));
    let candidates = [name.clone(), format!("{stem}.{hash}{extension}")].into_iter().chain(numbered);
    fs::create_dir_all(folder)?;
    for candidate in candidates {
        let path = folder.join(candidate);
        let Ok(existing) = fs::symlink_metadata(&path) else {
            write_new(folder, &path, file.bytes)?;
            return Ok(Placed { path, was_there: false });
        };
        if existing.is_file() && existing.len() == file.bytes.len() as u64 && fs::read(&path)? == file.bytes {
            return Ok(Placed { path, was_there: true });
        }
    }
    Err(io::Error::other(format!("all names for {name:?} are taken")))
}

fn write_new(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_once_whatever_names_are_taken() {
        let folder = tempfile::tempdir().unwrap();
        let squatter = format!("a.{}.bin", &blake3::hash(b"y").to_hex()[..16]);
        for (name, bytes) in [("a.bin", b"x"), (&squatter, b"z"), ("a.bin", b"y"), ("a.bin", b"y")] {
            assert_eq!(fs::read(write_into(folder.path(), &Product { name, bytes }).unwrap()).unwrap(), bytes);
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }
}
