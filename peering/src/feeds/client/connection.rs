//! One connection to another server.

use std::{fs, io, path::Path, time::Duration};

use compeer_protocol::nntp::{Block, BlockReader, LineEnd};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, timeout},
};
use tokio_rustls::TlsConnector;

use super::{
    dialer::{Dialer, Tcp},
    error::{ClientError, Result, broken},
    response::Response,
    tls,
};
use crate::base::{
    host::{Stream, block_in_place},
    settings::endpoint::Endpoint,
};

const CONNECTING: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(120);
/// Each byte of an answer earns this much more patience, so that a trickle cannot hold a connection for ever.
const PATIENCE_PER_BYTE: Duration = Duration::from_millis(2);
/// An overview line can hold a very long `References`.
const MAX_LINE_BYTES: usize = 1 << 20;
/// An article that is over the limit is skipped, unless it goes on for this much longer.
const MAX_SKIPPED_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 64 << 10;

pub(crate) struct Client {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    taken: usize,
    /// How much longer the present answer may keep this client waiting.
    patience: Duration,
    has_logged_in: bool,
}

impl Endpoint {
    /// Connects and logs in, and gives the server's time if it tells.
    pub async fn probe(&self) -> std::result::Result<Option<compeer_protocol::Time>, ClientError> {
        let mut client = Client::connect(&Tcp, self, false).await?;
        let date = client.ask("DATE").await?;
        client.quit().await;
        Ok(compeer_protocol::Time::from_nntp(date.word(0)).filter(|_| date.code == 111))
    }
}

impl Client {
    fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: Vec::new(), taken: 0, patience: PATIENCE, has_logged_in: false }
    }

    /// Connects, protects the connection and logs in. A reader asks for reader mode first, as INN needs.
    pub(crate) async fn connect(dialer: &dyn Dialer, endpoint: &Endpoint, is_reader: bool) -> Result<Self> {
        let Endpoint { address, credentials } = endpoint;
        let dialled = timeout(CONNECTING, dialer.dial(&address.host, address.port)).await;
        let (stream, is_local) = dialled.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(ClientError::Connect)?;
        let mut client = Self::new(stream);
        if address.is_tls {
            client = client.secure(endpoint).await?;
        }
        match client.response().await? {
            Response { code: 200 | 201, .. } => {}
            other => return Err(other.unexpected("the connection")),
        }
        let wants_mode = is_reader && client.ask_for_reader_mode().await?.code / 100 == 4;
        let has_secret = credentials.user.is_some() && !is_local || credentials.certificate.is_some();
        if !address.is_tls && credentials.starttls.unwrap_or(has_secret) {
            if client.ask("STARTTLS").await?.code != 382 {
                return Err(ClientError::NoTls);
            }
            client = client.secure(endpoint).await?;
        }
        if let Some(user) = &credentials.user {
            client.log_in(user, credentials.password_file.as_deref()).await?;
        }
        if wants_mode {
            client.ask_for_reader_mode().await?;
        }
        Ok(client)
    }

    async fn ask_for_reader_mode(&mut self) -> Result<Response> {
        let response = self.ask("MODE READER").await?;
        if response.is_crowded() { Err(response.unexpected("MODE READER")) } else { Ok(response) }
    }

    pub(crate) fn has_logged_in(&self) -> bool {
        self.has_logged_in
    }

    /// Whatever came in plain text and is still unread is dropped.
    async fn secure(self, endpoint: &Endpoint) -> Result<Self> {
        let handshake = async {
            let config = block_in_place(|| tls::client_config(endpoint.credentials.certificate.as_deref()))?;
            let name = ServerName::try_from(endpoint.address.host.clone()).map_err(io::Error::other)?;
            timeout(CONNECTING, TlsConnector::from(config).connect(name, self.stream)).await?
        };
        Ok(Self::new(Box::new(handshake.await.map_err(ClientError::Tls)?)))
    }

    async fn log_in(&mut self, user: &str, password_file: Option<&Path>) -> Result<()> {
        let path = password_file.filter(|_| !user.contains(char::is_control));
        let path =
            path.ok_or_else(|| ClientError::Password("a login needs a plain user name and a password file".into()))?;
        let text = block_in_place(|| fs::read_to_string(path))
            .map_err(|error| ClientError::Password(format!("{path:?}: {error}")))?;
        let password = text.trim_start_matches('\u{feff}').split(['\r', '\n']).next().filter(|line| !line.is_empty());
        let password = password.ok_or_else(|| ClientError::Password(format!("the first line of {path:?} is empty")))?;
        let mut response = self.ask(&format!("AUTHINFO USER {user}")).await?;
        if response.code == 381 {
            response = self.ask(&format!("AUTHINFO PASS {password}")).await?;
        }
        self.has_logged_in = response.code == 281;
        if self.has_logged_in { Ok(()) } else { Err(response.unexpected("the login")) }
    }

    /// The responses to what is sent at once must fit in the sockets' buffers.
    pub(crate) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for part in bytes.chunks(READ_BYTES) {
            within(PATIENCE, self.stream.write_all(part)).await?;
        }
        within(PATIENCE, self.stream.flush()).await
    }

    pub(crate) async fn ask(&mut self, command: &str) -> Result<Response> {
        self.send(format!("{command}\r\n").as_bytes()).await?;
        self.response().await
    }

    async fn fill(&mut self) -> Result<()> {
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.reserve(READ_BYTES);
        let start = Instant::now();
        let bytes = within(self.patience, self.stream.read_buf(&mut self.input)).await?;
        if bytes == 0 {
            return Err(broken("the server hung up"));
        }
        self.patience = PATIENCE.min(self.patience.saturating_sub(start.elapsed()) + PATIENCE_PER_BYTE * bytes as u32);
        Ok(())
    }

    /// Without its line end.
    async fn line(&mut self) -> Result<&[u8]> {
        let mut searched = 0;
        let length = loop {
            match self.input[self.taken + searched..].iter().position(|&byte| byte == b'\n') {
                Some(at) => break searched + at,
                None if searched > MAX_LINE_BYTES => return Err(broken("the server sent an endless line")),
                None => searched = self.input.len() - self.taken,
            }
            self.fill().await?;
        };
        let line = &self.input[self.taken..self.taken + length];
        self.taken += length + 1;
        Ok(line.strip_suffix(b"\r").unwrap_or(line))
    }

    pub(crate) async fn response(&mut self) -> Result<Response> {
        self.patience = PATIENCE;
        let line = self.line().await?;
        let text: String =
            line.iter().take(400).map(|&byte| if byte.is_ascii_graphic() { byte.into() } else { ' ' }).collect();
        let (code, text) = text.split_once(' ').unwrap_or((&text, ""));
        Ok(Response {
            code: code.parse().map_err(|_| broken("the server does not speak NNTP here"))?,
            text: text.trim().into(),
        })
    }

    /// The next line of a block, or `None` at its end.
    pub(crate) async fn block_line(&mut self) -> Result<Option<&[u8]>> {
        let line = self.line().await?;
        Ok((line != b".").then(|| line.strip_prefix(b".").unwrap_or(line)))
    }

    pub(crate) async fn block(&mut self, max_bytes: usize) -> Result<Block> {
        let mut reader = BlockReader::new(max_bytes, LineEnd::Crlf);
        loop {
            let mut rest = &self.input[self.taken..];
            let block = reader.read(&mut rest);
            self.taken = self.input.len() - rest.len();
            match block {
                Some(block) => return Ok(block),
                None if reader.seen_bytes() > max_bytes + MAX_SKIPPED_BYTES => {
                    return Err(broken("the server sent an endless article"));
                }
                None => self.fill().await?,
            }
        }
    }

    /// Servers count a connection against its account until they have seen it end.
    pub(crate) async fn quit(mut self) {
        timeout(Duration::from_secs(2), self.ask("QUIT")).await.ok();
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> Result<T> {
    timeout(patience, work).await.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(ClientError::Broken)
}

#[cfg(test)]
mod tests {
    use tokio::{io::duplex, time::sleep};

    use super::*;

    /// Reads an article of which a line of so many bytes comes each minute, for an hour.
    async fn read_slow_article(line_bytes: usize) -> Result<Block> {
        let (near, mut far) = duplex(1 << 20);
        tokio::spawn(async move {
            for _ in 0..60 {
                far.write_all(format!("{}\r\n", "x".repeat(line_bytes)).as_bytes()).await?;
                sleep(Duration::from_secs(60)).await;
            }
            far.write_all(b".\r\n").await
        });
        Client::new(Box::new(near)).block(4 << 20).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_is_given_up_but_a_slow_line_is_not() {
        assert!(matches!(read_slow_article(10).await, Err(ClientError::Broken(_))));
        assert!(matches!(read_slow_article(40_000).await, Ok(Block::Whole(_))));
    }
}
