//! An NNTP client that shares no code with the node.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
};

use crate::harness::{PATIENCE, body_of, id_of};

pub(crate) trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub(crate) struct Client {
    pub(crate) stream: BufReader<Box<dyn Stream>>,
    pub(crate) socket: TcpStream,
    pub(crate) greeting: String,
}

/// Encodes an article for NNTP: CRLF line ends, doubled leading dots, and a closing dot.
pub(crate) fn wire(article: &str) -> String {
    let stuffed = |line: &str| format!("{}{line}\r\n", if line.starts_with('.') { "." } else { "" });
    article.lines().map(stuffed).collect::<String>() + ".\r\n"
}

pub(crate) fn takethis(article: &str) -> String {
    format!("TAKETHIS {}\r\n{}", id_of(article), wire(article))
}

impl Client {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut client =
            Self { stream: BufReader::new(Box::new(socket.try_clone().unwrap())), socket, greeting: String::new() };
        client.greeting = client.line();
        client
    }

    pub(crate) fn send(&mut self, text: &str) {
        self.stream.get_mut().write_all(text.as_bytes()).unwrap();
        self.stream.get_mut().flush().unwrap();
    }

    /// Reads one line. It is empty once the connection has ended.
    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.stream.read_line(&mut line).ok();
        line.strip_suffix("\r\n").unwrap_or_default().to_owned()
    }

    /// Reads a multi-line response, and returns it with LF line ends and without doubled dots.
    pub(crate) fn block(&mut self) -> String {
        let mut text = String::new();
        loop {
            let mut line = String::new();
            assert_ne!(self.stream.read_line(&mut line).unwrap(), 0, "the block was cut off");
            match line.strip_suffix("\r\n").expect("every line ends in CRLF") {
                "." => return text,
                line => text = text + line.strip_prefix('.').unwrap_or(line) + "\n",
            }
        }
    }

    pub(crate) fn ask(&mut self, command: &str) -> String {
        self.send(&format!("{command}\r\n"));
        self.line()
    }

    /// Sends a command, and checks that the response begins with `response`.
    #[track_caller]
    pub(crate) fn expect(&mut self, command: &str, response: &str) {
        let line = self.ask(command);
        assert!(line.starts_with(response), "{command:.80} got {line:?}, not {response}");
    }

    #[track_caller]
    pub(crate) fn list(&mut self, command: &str, response: &str) -> String {
        self.expect(command, response);
        self.block()
    }

    /// Sends an article by `IHAVE` or `POST`, and gives the last response.
    #[track_caller]
    pub(crate) fn submit(&mut self, command: &str, article: &str) -> String {
        self.expect(command, "3");
        self.send(&wire(article));
        self.line()
    }

    #[track_caller]
    pub(crate) fn assert_has<'a>(&mut self, articles: impl IntoIterator<Item = &'a String>) {
        for article in articles {
            assert_eq!(self.list(&format!("BODY {}", id_of(article)), "222"), body_of(article));
        }
    }
}
