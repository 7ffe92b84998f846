use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::InvalidValue;

/// Where a copy of an article came from, written `route:name`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    route: Route,
    name: Box<str>,
}

/// The ways into a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Read from a file.
    Import,
    /// Offered by an NNTP peer.
    Feed,
    /// Fetched from an NNTP server.
    Pull,
    /// Fetched from a member of the federation.
    Mesh,
    /// Posted here.
    Post,
}

impl Route {
    const NAMES: [(Self, &'static str); 5] = [
        (Self::Import, "import"),
        (Self::Feed, "feed"),
        (Self::Pull, "pull"),
        (Self::Mesh, "mesh"),
        (Self::Post, "post"),
    ];
}

impl Source {
    /// The name is a label: it is cut to 100 characters, and all but visible ASCII becomes `_`.
    pub fn new(route: Route, name: &str) -> Self {
        let name = name.chars().take(100).map(|c| if c.is_ascii_graphic() { c } else { '_' }).collect();
        Self { route, name }
    }

    /// The way that it came.
    pub fn route(&self) -> Route {
        self.route
    }

    /// The file, peer, server, member or account.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Source {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let source = text.split_once(':').and_then(|(route, name)| {
            Route::NAMES.iter().find(|known| known.1 == route).map(|known| Self::new(known.0, name))
        });
        source.ok_or_else(|| InvalidValue::new(text, "a source such as feed:news.example.org"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Route::NAMES[self.route as usize].1, self.name)
    }
}

serde_as_text!(Source);

/// How far the operator trusts a source to be free of spam. The greater grade is the better.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Mostly spam.
    Bad,
    /// Like Usenet at large.
    #[default]
    Mixed,
    /// Already curated.
    Good,
}

impl FromStr for Grade {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "bad" => Ok(Self::Bad),
            "mixed" => Ok(Self::Mixed),
            "good" => Ok(Self::Good),
            _ => Err(InvalidValue::new(text, "a grade: good, mixed or bad")),
        }
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["bad", "mixed", "good"][*self as usize])
    }
}
