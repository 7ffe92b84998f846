//! Lets a fuzzer past the checksums, to the parsers behind them.

use std::{fs, io, path::Path};

use compeer_protocol::article::ContentChunk;

use super::{
    bundle::Bundle,
    chunk::{self, ChunkKind, Deflater, Packing},
    scan::scan,
    table,
};
use crate::base::error::{At, Result};

/// Reads the bytes as a pack, as the text of a sound bundle of either version, as the text of a chunk from another
/// node, and as a table. `path` is a scratch file. Only a failing disk is an error.
pub fn read_as_pack_and_table(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut deflater = Deflater::new(Packing::Stored);
    let body = deflater.body_of(bytes).at(path)?.to_vec();
    let mut of_version_1 = Vec::new();
    chunk::write(&mut of_version_1, 0, ChunkKind::Other, &body).at(path)?;
    _ = ContentChunk::new(body).unpack(1000);
    for pack in [bytes, &of_version_1, &labelled(bytes, &mut deflater).at(path)?] {
        _ = Bundle::expand(pack, 0).map(|bundle| bundle.records().count());
        fs::write(path, pack).at(path)?;
        _ = scan(path, |_, _, place| assert!((place.offset + place.length) as usize <= pack.len()));
    }
    let body = [b"compeer-table 1\n", bytes].concat();
    fs::write(path, [&body[..], blake3::hash(&body).as_bytes()].concat()).at(path)?;
    _ = table::read(path);
    Ok(())
}

/// Makes a bundle of version 2. The bytes before the first zero are its label, and those after it its content.
fn labelled(bytes: &[u8], deflater: &mut Deflater) -> io::Result<Vec<u8>> {
    let mut texts = bytes.splitn(2, |&byte| byte == 0);
    let mut pack = Vec::new();
    let label = deflater.body_of(texts.next().unwrap_or_default())?;
    let offset = chunk::write(&mut pack, 0, ChunkKind::Label(label.len()), label)?;
    chunk::write(&mut pack, offset, ChunkKind::Other, deflater.body_of(texts.next().unwrap_or_default())?)?;
    Ok(pack)
}
