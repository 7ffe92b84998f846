//! Where a copy of an article came from, and how far that source is trusted.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::value::{InvalidValue, serde_as_text};

/// The place from which a copy of an article came. As text it is `route:name`, such as `feed:news.example.org`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    route: Route,
    name: Box<str>,
}

/// A way by which articles enter a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// The article was read from a file.
    Import,
    /// An NNTP peer offered the article.
    Feed,
    /// The article was fetched from an NNTP server, as a newsreader would fetch it.
    Pull,
    /// The article was fetched from a member of the federation.
    Mesh,
    /// The article was posted to this node.
    Post,
}

impl Route {
    /// Each route with its name as text. The order must be that of the enum, because `Source`'s `Display` indexes this
    /// array by route.
    const NAMES: [(Self, &'static str); 5] = [
        (Self::Import, "import"),
        (Self::Feed, "feed"),
        (Self::Pull, "pull"),
        (Self::Mesh, "mesh"),
        (Self::Post, "post"),
    ];
}

impl Source {
    /// Returns the source as exports give it. The source of a post is an account's name, which must not be published.
    pub fn for_publication(&self) -> String {
        if self.route() == Route::Post { "post:local".into() } else { self.to_string() }
    }

    /// Makes a source. The name is only a label, so it is cut to 100 characters, and every character that is not
    /// visible ASCII becomes `_`.
    pub fn new(route: Route, name: &str) -> Self {
        const MAX_CHARACTERS: usize = 100;
        if name.len() <= MAX_CHARACTERS && name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Self { route, name: name.into() };
        }
        let name = name.chars().take(MAX_CHARACTERS).map(|c| if c.is_ascii_graphic() { c } else { '_' }).collect();
        Self { route, name }
    }

    /// Returns the way by which the article came.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Returns the name of the file, peer, server, member or account from which the article came.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the source without what follows its first slash. For an import, that is the path within its input.
    pub fn whole(&self) -> Self {
        Self::new(self.route, self.name.split('/').next().unwrap_or_default())
    }
}

impl FromStr for Source {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = || InvalidValue::new(text, "a source such as feed:news.example.org");
        let (route_name, name) = text.split_once(':').ok_or_else(invalid)?;
        let &(route, _) = Route::NAMES.iter().find(|(_, known)| *known == route_name).ok_or_else(invalid)?;
        Ok(Self::new(route, name))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Route::NAMES[self.route as usize].1, self.name)
    }
}

serde_as_text!(Source);

/// How far the operator trusts a source to be free of spam. A better grade compares as greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// The source carries mostly spam.
    Bad,
    /// The source carries about as much spam as Usenet at large.
    #[default]
    Mixed,
    /// The source has already been curated.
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
