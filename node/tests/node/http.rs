//! An HTTP client that shares no code with the node.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::harness::{Node, PATIENCE};

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Reply {
    /// What the browser would send back.
    pub(crate) fn cookie(&self) -> String {
        let value = self.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).expect("a cookie is set");
        format!("Cookie: {}", value.split(';').next().unwrap())
    }
}

/// For an account of [`Node::add_user`].
pub(crate) fn basic(name: &str) -> String {
    format!("Authorization: Basic {}", data_encoding::BASE64.encode(format!("{name}:{name} {name}").as_bytes()))
}

impl Node {
    /// With a `form`, it is a POST.
    pub(crate) fn request(&self, path: &str, headers: &[&str], form: Option<&str>) -> Reply {
        let mut text =
            format!("{} {path} HTTP/1.1\r\nConnection: close\r\n", if form.is_some() { "POST" } else { "GET" });
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            text += &format!("Host: {}\r\n", self.address("http"));
        }
        text.extend(headers.iter().map(|header| format!("{header}\r\n")));
        text.extend(form.map(|form| {
            format!("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n", form.len())
        }));
        let (mut socket, mut bytes) = (TcpStream::connect(self.address("http")).unwrap(), Vec::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("{text}\r\n{}", form.unwrap_or_default()).as_bytes()).unwrap();
        socket.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    pub(crate) fn page(&self, path: &str) -> String {
        let reply = self.request(path, &[], None);
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.body
    }

    #[track_caller]
    pub(crate) fn api(&self, path: &str) -> Value {
        serde_json::from_str(&self.page(&format!("/api/v1{path}"))).unwrap()
    }

    /// Each address that may tell of articles `<1@made-up.example>` to `<{last}@…>` in `a.b`, by these authors.
    pub(crate) fn every_path(last: u32, authors: &[String]) -> Vec<String> {
        let of_articles = |kinds: &'static [&str]| {
            (1..=last).flat_map(move |n| kinds.iter().map(move |kind| format!("/{kind}/{n}@made-up.example")))
        };
        let lists =
            ["/groups", "/group/a.b", "/summary", "/summary?group=a.b", "/search?q=number", "/search?q=group:*"];
        let pages = lists.map(String::from).into_iter().chain(of_articles(&["id", "thread", "why"]));
        let pages = pages
            .chain(authors.iter().map(|id| format!("/author/{id}")))
            .flat_map(|path| [format!("/api/v1{path}"), path]);
        pages
            .chain(of_articles(&["raw", "mbox", "part"]))
            .chain(["/", "/atom/a.b", "/atom?q=number"].map(String::from))
            .collect()
    }

    pub(crate) fn author_ids(&self) -> Vec<String> {
        let authors = self.api("/summary")["authors"].clone();
        authors.as_array().unwrap().iter().map(|author| author["id"].as_str().unwrap().to_owned()).collect()
    }
}
