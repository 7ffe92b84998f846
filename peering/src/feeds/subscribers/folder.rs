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
/// If the name is taken by other contents, part of a hash goes before its extension. So writing it again changes nothing.
pub fn write_into(folder: &Path, file: &Product<'_>) -> Result<PathBuf> {
    let write = || {
        let (name, hash) = (file.safe_name(), blake3::hash(file.bytes).to_hex());
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        fs::create_dir_all(folder)?;
        // A poster can take the name with the hash too.
        let numbered = (1..MAX_NAMES).map(|n| format!("{stem}.{}.{n}{extension}", &hash[..16]));
        let names = [name.clone(), format!("{stem}.{}{extension}", &hash[..16])].into_iter().chain(numbered);
        for path in names.map(|name| folder.join(name)) {
            match fs::symlink_metadata(&path) {
                Ok(old) if old.is_file() && old.len() == file.bytes.len() as u64 && fs::read(&path)? == file.bytes => {
                    return Ok(path);
                }
                Ok(_) => continue,
                Err(_) => {}
            }
            let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            draft.write_all(file.bytes).and_then(|()| draft.as_file().sync_all())?;
            draft.persist_noclobber(&path)?;
            return File::open(folder)?.sync_all().map(|()| path);
        }
        Err(io::Error::other(format!("all names for {name:?} are taken")))
    };
    write().map_err(|cause| Error::File { path: folder.into(), cause })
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
