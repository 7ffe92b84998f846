//! Turns on the best compression that a server says it has.

use crate::feeds::client::{
    connection::Client,
    error::{Result, broken},
};

/// A server lists about a dozen capabilities.
const MAX_CAPABILITIES: usize = 1000;

/// What a connection's compression means for listing articles.
#[derive(PartialEq)]
pub(super) enum Overviews {
    /// The usual commands are used. Their answers may be compressed.
    ByUsualCommands,
    ByXzver,
}

#[derive(Default)]
struct Offered {
    reader: bool,
    deflate: bool,
    xzver: bool,
    xfeature: bool,
}

/// Call this after any login, which RFC 8054 forbids once compression is active.
pub(super) async fn negotiate(client: &mut Client) -> Result<Overviews> {
    let offered = ask_what_is_offered(client).await?;
    // Once compression is active, a server that wants a login could no longer say so.
    if offered.deflate && (offered.reader || client.has_logged_in()) {
        let is_active = client.start_deflate().await?;
        if is_active {
            return Ok(Overviews::ByUsualCommands);
        }
    }
    if offered.xzver {
        return Ok(Overviews::ByXzver);
    }
    if offered.xfeature {
        // Each compressed answer says so, so it does not matter whether the server agrees.
        client.ask("XFEATURE COMPRESS GZIP").await?;
    }
    Ok(Overviews::ByUsualCommands)
}

async fn ask_what_is_offered(client: &mut Client) -> Result<Offered> {
    let mut offered = Offered::default();
    let response = client.ask("CAPABILITIES").await?;
    if response.is_too_many_connections() {
        return Err(response.unexpected("CAPABILITIES"));
    } else if response.code != 101 {
        return Ok(offered);
    }
    for _ in 0..MAX_CAPABILITIES {
        let Some(line) = client.block_line().await? else { return Ok(offered) };
        let line = line.to_ascii_uppercase();
        let mut words = line.split(u8::is_ascii_whitespace);
        match words.next() {
            Some(b"COMPRESS") => offered.deflate = words.any(|algorithm| algorithm == b"DEFLATE"),
            Some(b"READER") => offered.reader = true,
            Some(b"XZVER") => offered.xzver = true,
            Some(b"XFEATURE-COMPRESS") => offered.xfeature = true,
            _ => {}
        }
    }
    Err(broken("the server sent endless capabilities"))
}
