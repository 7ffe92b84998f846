//! Lets a fuzzer past the checksums, to the parsers behind them.

use std::{fs, io::Write, path::Path};

use flate2::{Compression, GzBuilder};

use super::{chunk, table};
use crate::base::error::{At, Result};

/// Reads the bytes as a pack, as the text of a sound chunk, and as a table, using `path` as a scratch file. Only a
/// failing disk is an error.
pub fn read_as_pack_and_table(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut encoder = GzBuilder::new().comment("0").write(Vec::new(), Compression::none());
    let chunk = encoder.write_all(bytes).and_then(|()| encoder.finish()).at(path)?;
    for pack in [bytes, &chunk] {
        _ = chunk::expand_whole(pack, 0);
        fs::write(path, pack).at(path)?;
        _ = chunk::scan(path, |_, _, place| assert!((place.offset + place.length) as usize <= pack.len()));
    }
    let body = [b"compeer-table 1\n", bytes].concat();
    fs::write(path, [&body[..], blake3::hash(&body).as_bytes()].concat()).at(path)?;
    _ = table::read(path);
    Ok(())
}
