//! A news server to pull from. It behaves correctly unless a test's script tells it otherwise.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::{
    client::wire,
    harness::{header, id_of},
};

/// The command that a script is given for a new connection.
pub(crate) const CONNECT: &str = "(connect)";

/// What the script does about one command.
pub(crate) enum Move {
    Behave,
    Say(String),
    /// Sends the bytes as they are, without a line end.
    Send(Vec<u8>),
    SayAndHangUp(&'static str),
    HangUp,
}

pub(crate) fn say(response: &str) -> Move {
    Move::Say(response.into())
}

pub(crate) struct Session {
    /// Connections are counted from 1.
    pub(crate) number: usize,
    pub(crate) group: String,
}

type Script = dyn FnMut(&Session, &str) -> Move + Send;

struct State {
    /// Each group's articles are numbered from 1.
    groups: BTreeMap<String, Vec<String>>,
    script: Box<Script>,
    commands: Vec<String>,
}

pub(crate) struct Provider {
    pub(crate) address: String,
    state: Arc<Mutex<State>>,
}

impl Provider {
    pub(crate) fn start(articles: &[String]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { groups: BTreeMap::new(), script: Box::new(|_, _| Move::Behave), commands: Vec::new() };
        let provider = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::new(Mutex::new(state)) };
        provider.add(articles);
        let state = provider.state.clone();
        thread::spawn(move || {
            for (number, socket) in (1..=1000).zip(listener.incoming().flatten()) {
                let state = state.clone();
                thread::spawn(move || converse(&socket, Session { number, group: String::new() }, &state));
            }
        });
        provider
    }

    pub(crate) fn add(&self, articles: &[String]) {
        let groups = &mut self.state.lock().unwrap().groups;
        for article in articles {
            groups.entry(header(article, "Newsgroups").into()).or_default().push(article.clone());
        }
    }

    /// Makes a group, or empties it.
    pub(crate) fn empty(&self, group: &str) {
        self.state.lock().unwrap().groups.insert(group.into(), Vec::new());
    }

    /// Replaces the script, which from now on decides what the provider does about each command.
    pub(crate) fn follow(&self, script: impl FnMut(&Session, &str) -> Move + Send + 'static) {
        self.state.lock().unwrap().script = Box::new(script);
    }

    pub(crate) fn behave(&self) {
        self.follow(|_, _| Move::Behave);
    }

    /// The commands received so far that begin with `start`.
    pub(crate) fn heard(&self, start: &str) -> Vec<String> {
        self.state.lock().unwrap().commands.iter().filter(|command| command.starts_with(start)).cloned().collect()
    }
}

fn converse(mut socket: &TcpStream, mut session: Session, state: &Mutex<State>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let commands = BufReader::new(socket).lines().map_while(Result::ok);
    for command in [CONNECT.to_owned()].into_iter().chain(commands) {
        let mut state = state.lock().unwrap();
        state.commands.push(command.clone());
        let (response, goes_on) = match (state.script)(&session, &command) {
            Move::Behave => (state.answer(&mut session, &command), command != "QUIT"),
            Move::Say(response) => (response, true),
            Move::SayAndHangUp(response) => (response.into(), false),
            Move::Send(bytes) => {
                socket.write_all(&bytes).ok()?;
                continue;
            }
            Move::HangUp => break,
        };
        drop(state);
        socket.write_all(format!("{}\r\n", response.trim_end()).as_bytes()).ok()?;
        if !goes_on {
            break;
        }
    }
    None
}

impl State {
    fn answer(&self, session: &mut Session, command: &str) -> String {
        let articles = self.groups.get(&session.group).map_or(&[][..], Vec::as_slice);
        match command.split(' ').collect::<Vec<_>>()[..] {
            [CONNECT] | ["MODE", "READER"] => "200 Ready".into(),
            ["AUTHINFO", "USER", _] => "381 More".into(),
            ["AUTHINFO", "PASS", _] => "281 Welcome".into(),
            ["QUIT"] => "205 Bye".into(),
            ["LIST"] => self.active("*"),
            ["LIST", "ACTIVE", pattern] => self.active(pattern),
            ["LIST", "NEWSGROUPS", ..] => "215 Descriptions\r\n.".into(),
            ["GROUP", name] => {
                session.group = name.into();
                format!("211 {0} 1 {0} {name}", self.groups[name].len())
            }
            ["OVER", range] => {
                let (first, last) = range.split_once('-').unwrap();
                let range = first.parse::<usize>().unwrap()..=last.parse().unwrap();
                let mut overview = String::from("224 Overview\r\n");
                for (number, text) in (1..).zip(articles).filter(|(number, _)| range.contains(number)) {
                    overview += &format!("{number}\t\t\t\t{}\t\t{}\t1\r\n", id_of(text), wire(text).len());
                }
                overview + "."
            }
            [verb @ ("STAT" | "ARTICLE"), number] => match articles.get(number.parse::<usize>().unwrap() - 1) {
                Some(text) if verb == "STAT" => format!("223 {number} {}", id_of(text)),
                Some(text) => format!("220 {number} {}\r\n{}", id_of(text), wire(text)),
                None => "423 No such number".into(),
            },
            _ => "500 What?".into(),
        }
    }

    /// Answers `LIST ACTIVE`. Like an old server, it understands only one pattern at a time.
    fn active(&self, pattern: &str) -> String {
        let mut list = String::from("215 Groups\r\n");
        for (name, articles) in &self.groups {
            if name == pattern || pattern.strip_suffix('*').is_some_and(|start| name.starts_with(start)) {
                list += &format!("{name} {} 1 y\r\n", articles.len());
            }
        }
        list + "."
    }
}
