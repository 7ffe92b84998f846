//! One NNTP connection to another server: how it is opened, and how commands and answers pass over it.

use std::{fs, io, path::Path, time::Duration};

use compeer_protocol::nntp::{Block, BlockReader, Deflate, Inflated, LineEnd};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, timeout},
};

use super::{
    dialer::Dialer,
    error::{ClientError, Result, broken},
    packed_answer::{self, Garbled, MAX_LIST_BYTES, PackedList, YENC_START},
    response::Response,
    tls,
};
use crate::base::{
    host::{Stream, block_in_place},
    settings::endpoint::Endpoint,
};

/// Connecting may take this long, and so may the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// No single read or write waits longer than this.
const IO_TIMEOUT: Duration = Duration::from_secs(120);
const QUIT_TIMEOUT: Duration = Duration::from_secs(2);
/// Waiting uses up the time that an answer is allowed, and each byte that comes adds this much to it again.
/// So a slow link works, but a server cannot hold a connection for ever by sending a trickle.
const TIME_EARNED_PER_BYTE: Duration = Duration::from_millis(2);
/// Lines may be this long because an overview line can hold a very long `References` header.
const MAX_LINE_BYTES: usize = 1 << 20;
/// An article over the size limit is read and thrown away. If it is over by this much, the connection is given up.
const MAX_SKIPPED_BYTES: usize = 256 << 20;
/// Deflate has blocks that hold no text, of which a server could send any number.
const MAX_READS_WITHOUT_TEXT: usize = 1024;
const IO_BYTES: usize = 64 << 10;

pub(crate) struct Client {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    /// How many bytes at the start of `input` have been parsed already.
    consumed: usize,
    /// How much longer the client will wait for more of the answer that it is reading.
    time_left: Duration,
    has_logged_in: bool,
    deflate: Option<Box<Deflate>>,
    /// The last answer was a compressed list. Some servers send a line with a dot after that, and others none.
    may_get_stray_end: bool,
}

impl Client {
    fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            input: Vec::new(),
            consumed: 0,
            time_left: IO_TIMEOUT,
            has_logged_in: false,
            deflate: None,
            may_get_stray_end: false,
        }
    }

    /// Connects to a server, and starts TLS and logs in if the endpoint's settings call for that.
    /// With `is_reader`, the client asks for reader mode before anything else, as INN needs.
    pub(crate) async fn connect(dialer: &dyn Dialer, endpoint: &Endpoint, is_reader: bool) -> Result<Self> {
        let Endpoint { address, credentials } = endpoint;
        let dialing = dialer.dial(&address.host, address.port);
        let (stream, is_local) = within(CONNECT_TIMEOUT, dialing).await.map_err(ClientError::Connect)?;
        let mut client = Self::new(stream);
        if address.is_tls {
            client = client.start_tls(endpoint).await?;
        }
        let greeting = client.response().await?;
        if !matches!(greeting.code, 200 | 201) {
            return Err(greeting.unexpected("the connection"));
        }

        // A server may refuse reader mode until the client has started TLS or logged in.
        let mut must_ask_for_mode_again = false;
        if is_reader {
            let response = client.ask_for_reader_mode().await?;
            must_ask_for_mode_again = (400..500).contains(&response.code);
        }
        let sends_password_over_network = credentials.user.is_some() && !is_local;
        let wants_tls_by_default = sends_password_over_network || credentials.certificate.is_some();
        if !address.is_tls && credentials.starttls.unwrap_or(wants_tls_by_default) {
            if client.ask("STARTTLS").await?.code != 382 {
                return Err(ClientError::NoTls);
            }
            client = client.start_tls(endpoint).await?;
        }
        if let Some(user) = &credentials.user {
            client.log_in(user, credentials.password_file.as_deref()).await?;
        }
        if must_ask_for_mode_again {
            client.ask_for_reader_mode().await?;
        }
        Ok(client)
    }

    async fn ask_for_reader_mode(&mut self) -> Result<Response> {
        let response = self.ask("MODE READER").await?;
        if response.is_too_many_connections() { Err(response.unexpected("MODE READER")) } else { Ok(response) }
    }

    pub(crate) fn has_logged_in(&self) -> bool {
        self.has_logged_in
    }

    /// Encrypts the connection. Unread input is dropped, because it came in plain text and could have been forged.
    async fn start_tls(self, endpoint: &Endpoint) -> Result<Self> {
        let stream = tls::handshake(self.stream, endpoint, CONNECT_TIMEOUT).await.map_err(ClientError::Tls)?;
        Ok(Self::new(stream))
    }

    async fn log_in(&mut self, user: &str, password_file: Option<&Path>) -> Result<()> {
        let password = match password_file {
            Some(path) if !user.contains(char::is_control) => read_password(path)?,
            _ => return Err(ClientError::Password("a login needs a plain user name and a password file".into())),
        };
        let mut response = self.ask(&format!("AUTHINFO USER {user}")).await?;
        if response.code == 381 {
            response = self.ask(&format!("AUTHINFO PASS {password}")).await?;
        }
        if response.code != 281 {
            return Err(response.unexpected("the login"));
        }
        self.has_logged_in = true;
        Ok(())
    }

    /// Asks the server to compress both directions from now on. Gives whether it does.
    pub(crate) async fn start_deflate(&mut self) -> Result<bool> {
        let is_active = self.ask("COMPRESS DEFLATE").await?.code == 206;
        if is_active {
            self.deflate = Some(Box::new(Deflate::new(self.input.split_off(self.consumed))));
        }
        Ok(is_active)
    }

    /// Sends bytes, and reads nothing meanwhile. If they hold several commands, the responses must fit into the
    /// sockets' buffers, or client and server would wait for each other.
    pub(crate) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let compressed =
            self.deflate.as_mut().map(|deflate| deflate.compress(bytes)).transpose().map_err(ClientError::Broken)?;
        for part in compressed.as_deref().unwrap_or(bytes).chunks(IO_BYTES) {
            within(IO_TIMEOUT, self.stream.write_all(part)).await.map_err(ClientError::Broken)?;
        }
        within(IO_TIMEOUT, self.stream.flush()).await.map_err(ClientError::Broken)
    }

    /// Sends one command, and reads the response line.
    pub(crate) async fn ask(&mut self, command: &str) -> Result<Response> {
        self.send(format!("{command}\r\n").as_bytes()).await?;
        self.response().await
    }

    /// Reads the next response line.
    pub(crate) async fn response(&mut self) -> Result<Response> {
        self.time_left = IO_TIMEOUT;
        let may_be_stray_end = std::mem::take(&mut self.may_get_stray_end);
        let line = self.line().await?;
        let is_stray_end = may_be_stray_end && line == b".";
        if is_stray_end { Response::parse(self.line().await?) } else { Response::parse(line) }
    }

    /// Reads a list that follows a response in compressed form, so that [`block_line`](Self::block_line) gives its lines.
    pub(crate) async fn expand_list(&mut self) -> Result<()> {
        if self.consumed == self.input.len() {
            self.read_more().await?;
        }
        let lines = match self.input[self.consumed] {
            YENC_START => match self.block(MAX_LIST_BYTES).await? {
                Block::Whole(block) => packed_answer::from_yenc(&block)?,
                Block::TooLarge => return Err(Garbled.into()),
            },
            first_byte => self.read_stream(PackedList::starting_with(first_byte)).await?,
        };
        self.input.splice(..self.consumed, lines);
        self.consumed = 0;
        self.may_get_stray_end = true;
        Ok(())
    }

    async fn read_stream(&mut self, mut list: PackedList) -> Result<Vec<u8>> {
        let mut bytes_left = MAX_LIST_BYTES;
        loop {
            let mut unread = &self.input[self.consumed..];
            bytes_left = bytes_left.saturating_sub(unread.len());
            let lines = list.read(&mut unread).transpose();
            self.consumed = self.input.len() - unread.len();
            match lines {
                Some(lines) => return Ok(lines?),
                None if bytes_left == 0 => return Err(Garbled.into()),
                None => self.read_more().await?,
            }
        }
    }

    /// Reads the next line of a multi-line answer, and undoes its dot-stuffing. Returns `None` at the answer's end.
    pub(crate) async fn block_line(&mut self) -> Result<Option<&[u8]>> {
        let line = self.line().await?;
        if line == b"." {
            return Ok(None);
        }
        Ok(Some(line.strip_prefix(b".").unwrap_or(line)))
    }

    /// Reads a whole multi-line answer, such as an article. One of over `max_bytes` is read but not kept.
    pub(crate) async fn block(&mut self, max_bytes: usize) -> Result<Block> {
        let mut reader = BlockReader::new(max_bytes, LineEnd::Crlf);
        loop {
            let mut unread = &self.input[self.consumed..];
            let block = reader.read(&mut unread);
            self.consumed = self.input.len() - unread.len();
            if let Some(block) = block {
                return Ok(block);
            }
            if reader.seen_bytes() > max_bytes + MAX_SKIPPED_BYTES {
                return Err(broken("the server sent an endless article"));
            }
            self.read_more().await?;
        }
    }

    /// Reads one line, and returns it without its line end.
    async fn line(&mut self) -> Result<&[u8]> {
        let mut searched = 0;
        let length = loop {
            let unread = &self.input[self.consumed..];
            if let Some(offset) = unread[searched..].iter().position(|&byte| byte == b'\n') {
                break searched + offset;
            }
            if searched > MAX_LINE_BYTES {
                return Err(broken("the server sent an endless line"));
            }
            searched = unread.len();
            self.read_more().await?;
        };
        let line = &self.input[self.consumed..self.consumed + length];
        self.consumed += length + 1;
        Ok(line.strip_suffix(b"\r").unwrap_or(line))
    }

    async fn read_more(&mut self) -> Result<()> {
        self.input.drain(..self.consumed);
        self.consumed = 0;
        self.input.reserve(IO_BYTES);
        let Self { stream, input, deflate, time_left, .. } = self;
        let Some(deflate) = deflate else { return receive(stream, input, time_left).await };
        for _ in 0..MAX_READS_WITHOUT_TEXT {
            match deflate.inflate(input).map_err(ClientError::Broken)? {
                Inflated::Text => return Ok(()),
                Inflated::NeedsInput(compressed) => receive(stream, compressed, time_left).await?,
                Inflated::End => return Err(broken("the server ended its compressed stream")),
            }
        }
        Err(broken("the server sent an endless compressed stream without any text"))
    }

    /// Sends `QUIT` and waits briefly for the answer, because a server counts a connection against its account until
    /// it has seen the connection end.
    pub(crate) async fn quit(mut self) {
        timeout(QUIT_TIMEOUT, self.ask("QUIT")).await.ok();
    }
}

/// Reads once from the server. Waiting uses up `time_left`, and what comes adds to it.
async fn receive(stream: &mut Box<dyn Stream>, buffer: &mut Vec<u8>, time_left: &mut Duration) -> Result<()> {
    let start = Instant::now();
    let bytes = within(*time_left, stream.read_buf(buffer)).await.map_err(ClientError::Broken)?;
    if bytes == 0 {
        return Err(broken("the server hung up"));
    }
    let unused = time_left.saturating_sub(start.elapsed());
    *time_left = IO_TIMEOUT.min(unused + TIME_EARNED_PER_BYTE * bytes as u32);
    Ok(())
}

/// Returns the first line of a password file, without any byte order mark.
fn read_password(path: &Path) -> Result<String> {
    let text = block_in_place(|| fs::read_to_string(path))
        .map_err(|error| ClientError::Password(format!("{path:?}: {error}")))?;
    let first_line = text.trim_start_matches('\u{feff}').split(['\r', '\n']).next().unwrap_or_default();
    if first_line.is_empty() {
        return Err(ClientError::Password(format!("the first line of {path:?} is empty")));
    }
    Ok(first_line.to_owned())
}

/// Runs an I/O operation, and fails with a timeout error if it takes longer than `limit`.
async fn within<T>(limit: Duration, operation: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, operation).await?
}

#[cfg(test)]
mod tests {
    use tokio::{io::duplex, time::sleep};

    use super::*;

    /// Reads an article from a server that sends one line of `line_bytes` each minute, for an hour.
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
