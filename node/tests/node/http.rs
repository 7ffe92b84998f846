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
    /// The `Cookie` header that a browser would send after this reply.
    pub(crate) fn cookie(&self) -> String {
        let value = self.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).expect("a cookie is set");
        format!("Cookie: {}", value.split(';').next().unwrap())
    }

    #[track_caller]
    pub(crate) fn location(&self) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix("location: ")).unwrap_or_else(|| panic!("{}", self.body))
    }
}

/// A browser that has logged in.
pub(crate) struct Visitor<'a> {
    node: &'a Node,
    pub(crate) cookie: String,
    pub(crate) token: String,
}

impl Visitor<'_> {
    #[track_caller]
    pub(crate) fn page(&self, path: &str) -> String {
        let reply = self.node.request(path, &[&self.cookie], None);
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.body
    }

    pub(crate) fn send(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.node.request(path, &[&self.cookie], Some(&encoded(&[fields, &[("token", &self.token)]].concat())))
    }

    /// Sends a form that must succeed, and gives the page that it leads to.
    #[track_caller]
    pub(crate) fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        self.page(self.send(path, fields).location())
    }
}

pub(crate) fn encoded(fields: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

/// The address and the text of each link in a page.
pub(crate) fn links_in(page: &str) -> Vec<(String, String)> {
    let link = |rest: &str| {
        let (attributes, text) = rest.split_once("</a>")?.0.split_once('>')?;
        let address = attributes.split_once("href=\"")?.1.split('"').next()?.replace("&amp;", "&");
        Some((address, text.split('<').map(|piece| piece.rsplit('>').next().unwrap()).collect()))
    };
    page.split("<a ").skip(1).filter_map(link).collect()
}

/// The address of the first link whose text has `text`.
#[track_caller]
pub(crate) fn link_named(page: &str, text: &str) -> String {
    let found = links_in(page).into_iter().find(|(_, shown)| shown.contains(text));
    found.unwrap_or_else(|| panic!("no link has {text:?}: {page}")).0
}

/// The `Authorization` header for an account that [`Node::add_user`] has made.
pub(crate) fn basic(name: &str) -> String {
    format!("Authorization: Basic {}", data_encoding::BASE64.encode(format!("{name}:{name} {name}").as_bytes()))
}

impl Node {
    /// Sends a GET request, or a POST request if there is a `form`.
    pub(crate) fn request(&self, path: &str, headers: &[&str], form: Option<&str>) -> Reply {
        let mut text =
            format!("{} {path} HTTP/1.1\r\nConnection: close\r\n", if form.is_some() { "POST" } else { "GET" });
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            text += &format!("Host: {}\r\n", self.address("http"));
        }
        for header in headers {
            text += &format!("{header}\r\n");
        }
        if let Some(form) = form {
            text += &format!("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n", form.len());
        }
        let mut socket = TcpStream::connect(self.address("http")).unwrap();
        let mut bytes = Vec::new();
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

    pub(crate) fn visitor(&self, name: &str) -> Visitor<'_> {
        let cookie = self.request("/login", &[], Some(&format!("name={name}&password={name}+{name}"))).cookie();
        let page = self.request("/groups", &[&cookie], None).body;
        Visitor { node: self, cookie, token: page.split_once("name=\"token\" value=\"").unwrap().1[..64].into() }
    }

    #[track_caller]
    pub(crate) fn api(&self, path: &str) -> Value {
        serde_json::from_str(&self.page(&format!("/api/v1{path}"))).unwrap()
    }

    /// Every path that could reveal something about the group `a.b`, its articles 1 to `last`, or these authors.
    pub(crate) fn every_path(last: u32, authors: &[String]) -> Vec<String> {
        let of_articles = |kinds: &'static [&str]| {
            (1..=last).flat_map(move |n| kinds.iter().map(move |kind| format!("/{kind}/{n}@made-up.example")))
        };
        let lists =
            ["/groups", "/group/a.b", "/summary", "/summary?group=a.b", "/search?q=number", "/search?q=group:*"];
        let mut pages = Vec::from(lists.map(String::from));
        pages.extend(of_articles(&["id", "thread", "why"]));
        pages.extend(authors.iter().map(|id| format!("/author/{id}")));
        let mut paths: Vec<_> = pages.into_iter().flat_map(|path| [format!("/api/v1{path}"), path]).collect();
        paths.extend(of_articles(&["raw", "mbox", "part"]));
        paths.extend(["/", "/atom/a.b", "/atom?q=number"].map(String::from));
        paths
    }

    pub(crate) fn author_ids(&self) -> Vec<String> {
        let authors = self.api("/summary")["authors"].clone();
        authors.as_array().unwrap().iter().map(|author| author["id"].as_str().unwrap().to_owned()).collect()
    }
}
