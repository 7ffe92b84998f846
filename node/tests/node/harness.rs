//! Starts nodes and runs commands on them.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpStream},
    ops::Range,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use compeer_simulations::Workload;
use serde_json::Value;
use tempfile::TempDir;

use crate::client::{Client, takethis};

/// This timeout is far longer than anything takes. It only keeps a failing test from hanging.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// The program that cargo has built, unless `COMPEER_UNDER_TEST` names another, such as an earlier release.
pub(crate) fn program() -> PathBuf {
    std::env::var_os("COMPEER_UNDER_TEST").map_or(env!("CARGO_BIN_EXE_compeer").into(), PathBuf::from)
}

/// A free address below the ports that the system hands out, so that no other socket gets it while its node is stopped.
fn lasting_address() -> String {
    const PORTS: Range<u32> = 20_000..32_000;
    static TRIED: AtomicU32 = AtomicU32::new(0);
    for _ in PORTS {
        let turn = std::process::id() % 600 * 20 + TRIED.fetch_add(1, Ordering::Relaxed);
        let address = format!("127.0.0.1:{}", PORTS.start + turn % PORTS.len() as u32);
        if TcpStream::connect(&address).is_err() {
            return address;
        }
    }
    panic!("no port is free");
}

/// A process that is killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().unwrap();
    }
}

pub(crate) struct Node {
    server: Option<Process>,
    listen: Value,
    pub(crate) data: PathBuf,
    scratch: TempDir,
}

impl Node {
    pub(crate) fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self { server: None, listen: Value::Null, data: scratch.path().join("node"), scratch }
    }

    /// Starts a node named `node.example` that serves these articles.
    pub(crate) fn serving(articles: &[String]) -> Self {
        let mut node = Self::new();
        node.json(&["init", "--name", "node.example"]);
        node.import(articles);
        node.serve(&[]);
        node
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(program());
        command.arg("--data").arg(&self.data).args(args).stdin(Stdio::null());
        command
    }

    pub(crate) fn run(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).ok();
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub(crate) fn json_with(&self, args: &[&str], input: &[u8]) -> Value {
        let output = self.run(&[&["--json"], args].concat(), input);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.json_with(args, b"")
    }

    /// Checks that a command fails with one line that has `cause` in it.
    #[track_caller]
    pub(crate) fn fails(&self, args: &[&str], cause: &str) {
        let output = self.run(args, b"");
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty(), "{args:?} did not fail: {text}");
        assert!(text.lines().count() == 1 && text.contains(cause), "{args:?}: {text}");
    }

    /// Checks that a command fails, and returns the JSON that it printed anyway.
    #[track_caller]
    pub(crate) fn json_of_failure(&self, args: &[&str]) -> Value {
        let output = self.run(&[&["--json"], args].concat(), b"");
        assert!(!output.status.success(), "{args:?} did not fail");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The path of a scratch file beside the data directory.
    pub(crate) fn path(&self, name: &str) -> String {
        self.scratch.path().join(name).to_str().unwrap().to_owned()
    }

    /// The overview of the group `demo.rec.bread`, as a newsreader gets it.
    pub(crate) fn overview(&self) -> String {
        let mut client = self.connect();
        client.expect("GROUP demo.rec.bread", "211");
        client.list("XOVER 1-", "224")
    }

    pub(crate) fn status(&self, field: &str) -> Value {
        self.json(&["status"])[field].clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.status("articles").as_u64().unwrap() as usize
    }

    /// Writes a scratch file beside the data directory, and returns its path.
    pub(crate) fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub(crate) fn import(&self, articles: &[String]) -> Value {
        self.json_with(&["import", "-"], batch(articles).as_bytes())
    }

    /// Replaces all the settings except the node's name. They take effect at the next start.
    pub(crate) fn configure(&self, text: &str) {
        let name = self.status("name");
        std::fs::write(self.data.join("compeer.toml"), format!("name = {name}\n{text}")).unwrap();
    }

    /// Starts or restarts the node, on the ports that it had last or else on free ones.
    pub(crate) fn serve(&mut self, args: &[&str]) {
        self.serve_by(self.command(&[]), args);
    }

    /// Like [`Self::serve`], but through `command`, which may set up the environment or wrap the program.
    pub(crate) fn serve_by(&mut self, mut command: Command, args: &[&str]) {
        self.server = None;
        command.env("COMPEER_LOG", "off").args(["--json", "serve"]).args(args);
        // Most fixtures repeat one body, which curation takes for a flood.
        if !args.contains(&"--reader-edition") {
            command.args(["--reader-edition", "raw"]);
        }
        for (flag, service) in [("--nntp", "nntp"), ("--mesh", "mesh")] {
            if !args.contains(&flag) {
                command.args([flag, &self.listen[service].as_str().map_or_else(lasting_address, str::to_owned)]);
            }
        }
        for flag in ["--http", "--imap"] {
            if !args.contains(&flag) {
                command.args([flag, "off"]);
            }
        }
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().expect("the node starts").unwrap();
        self.listen = serde_json::from_str::<Value>(&line).unwrap()["listen"].clone();
        self.server = Some(process);
    }

    /// Starts the node with the web reader and IMAP too, and waits until all articles are in the search index.
    pub(crate) fn serve_readers(&mut self, args: &[&str]) {
        self.serve(&[&["--http", "127.0.0.1:0", "--imap", "127.0.0.1:0"], args].concat());
        self.json(&["search", "anything"]);
    }

    /// Ends the node with `kill -9`.
    pub(crate) fn kill(&mut self) {
        self.server = None;
    }

    /// Asks the node to stop, and checks that it does so cleanly.
    pub(crate) fn stop(&mut self) {
        let mut server = self.server.take().unwrap();
        assert!(Command::new("sh").args(["-c", "kill $0", &server.0.id().to_string()]).status().unwrap().success());
        assert!(server.0.wait().unwrap().success());
    }

    pub(crate) fn address(&self, service: &str) -> SocketAddr {
        self.listen[service].as_str().unwrap().parse().unwrap()
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(self.address("nntp"))
    }

    /// Connects as a peer, which may offer articles.
    pub(crate) fn feeder(&self) -> Client {
        self.json(&["peer", "add", "feeder.example", "--from", "127.0.0.1"]);
        self.connect()
    }

    /// Adds an account. Its password is its name twice, with a space between.
    pub(crate) fn add_user(&self, name: &str, flags: &[&str]) {
        self.json_with(
            &[&["user", "add", name, "--password-stdin"], flags].concat(),
            format!("{name} {name}\r\n").as_bytes(),
        );
    }

    pub(crate) fn log_in(&self, name: &str) -> Client {
        let mut client = self.connect();
        client.expect(&format!("AUTHINFO USER {name}"), "381");
        client.expect(&format!("AUTHINFO PASS {name} {name}"), "281");
        client
    }

    /// Sends these articles to the node as a peer's feed does.
    pub(crate) fn feed(&self, articles: &[String]) {
        let mut client = self.feeder();
        for some in articles.chunks(100) {
            client.send(&some.iter().map(|article| takethis(article)).collect::<String>());
            for _ in some {
                assert!(client.line().contains("39 <"));
            }
        }
    }

    pub(crate) fn has(&self, article: &str) -> bool {
        self.connect().ask(&format!("STAT {}", id_of(article))).starts_with("223")
    }

    pub(crate) fn invite(&self, args: &[&str]) -> String {
        self.json(&[&["invite"], args].concat())["ticket"].as_str().unwrap().to_owned()
    }
}

/// Waits until `holds` returns true. `what` names the condition in the message of a test that gives up.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The size of the files directly in a folder whose names pass `is_counted`.
pub(crate) fn bytes_in(folder: &Path, is_counted: impl Fn(&str) -> bool) -> u64 {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    files
        .filter(|file| is_counted(&file.file_name().to_string_lossy()))
        .flat_map(|file| file.metadata())
        .map(|file| file.len())
        .sum()
}

pub(crate) fn workload(seed: u64, count: u64) -> Vec<String> {
    Workload::new(seed, count).collect()
}

/// Joins articles into an rnews batch.
pub(crate) fn batch(articles: &[String]) -> String {
    articles.iter().map(|article| format!("#! rnews {}\n{article}", article.len())).collect()
}

/// Article `<{n}@made-up.example>`, written `n` minutes into 1999.
pub(crate) fn article(n: u32, groups: &str, body: &str) -> String {
    let date = compeer_protocol::Time(915_148_800 + 60 * i64::from(n)).to_header();
    format!(
        "Path: made-up.example!not-for-mail\nFrom: Ansa <ansa@made-up.example>\nNewsgroups: {groups}\nSubject: Number {n}\n\
         Date: {date}\nMessage-ID: <{n}@made-up.example>\n\n{body}"
    )
}

pub(crate) fn header<'a>(article: &'a str, name: &str) -> &'a str {
    let mut head = article.lines().take_while(|line| !line.is_empty());
    head.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
}

pub(crate) fn id_of(article: &str) -> &str {
    header(article, "Message-ID")
}

pub(crate) fn body_of(article: &str) -> &str {
    article.split_once("\n\n").unwrap().1
}
