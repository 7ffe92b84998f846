use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use compeer_protocol::article::Product;
use compeer_store::{Error, Result};

/// Writes a file whole and durably, and gives its path. It replaces nothing and follows no link.
///
/// If the name is taken by other contents, part of a hash goes before its extension. So writing it again changes nothing.
pub fn write_into(folder: &Path, file: &Product<'_>) -> Result<PathBuf> {
    let write = || {
        let (name, hash) = (file.safe_name(), blake3::hash(file.bytes).to_hex());
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        fs::create_dir_all(folder)?;
        for path in [name.clone(), format!("{stem}.{}{extension}", &hash[..16])].map(|name| folder.join(name)) {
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
        Err(io::Error::other(format!("both names for {name:?} are taken")))
    };
    write().map_err(|cause| Error::File { path: folder.into(), cause })
}
