//! What one subscriber gets, and how.

use std::path::PathBuf;

use compeer_protocol::{Edition, Wildmat};
use serde::{Deserialize, Serialize};

use crate::feeds::mailer::smtp::{MailSettings, address};

const MAX_TIMEOUT_S: u32 = 86_400;

/// The `[subscribers.NAME]` settings. A subscriber has exactly one of `write`, `pipe`, `run` and `mail`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscriber {
    /// The groups whose articles the subscriber gets.
    pub groups: Wildmat,
    /// The widest edition that the subscriber gets.
    #[serde(default = "Subscriber::usual_edition")]
    pub edition: Edition,
    /// Whether the subscriber starts from the beginning, and also gets what is imported or backfilled.
    #[serde(default)]
    pub history: bool,
    /// How many seconds one delivery may take.
    #[serde(default = "Subscriber::usual_timeout_s")]
    pub timeout_s: u32,
    /// A folder into which each article's file is written. An article that carries no file is written as its text.
    pub write: Option<PathBuf>,
    /// A program with its arguments, which gets each article's file on standard input.
    pub pipe: Option<Vec<String>>,
    /// A program with its arguments, which gets the path of each article's file as a last argument.
    pub run: Option<Vec<String>>,
    /// An address to which the articles are mailed.
    pub mail: Option<String>,
}

impl Subscriber {
    fn usual_edition() -> Edition {
        Edition::Pur
    }

    fn usual_timeout_s() -> u32 {
        60
    }

    /// Names the first setting that cannot work, if there is one.
    pub fn check(&self, mail: Option<&MailSettings>) -> Result<(), String> {
        let actions = [self.write.is_some(), self.pipe.is_some(), self.run.is_some(), self.mail.is_some()];
        if actions.into_iter().filter(|&is_given| is_given).count() != 1 {
            Err("it needs just one of write, pipe, run and mail".into())
        } else if self.pipe.iter().chain(&self.run).any(Vec::is_empty) {
            Err("it names no program".into())
        } else if self.write.as_ref().is_some_and(|folder| !folder.is_absolute()) {
            Err("write needs a whole path, from /".into())
        } else if !(1..=MAX_TIMEOUT_S).contains(&self.timeout_s) {
            Err(format!("timeout_s must be from 1 to {MAX_TIMEOUT_S}"))
        } else if self.mail.is_some() && mail.is_none() {
            Err("mail needs server and from, under [mail] in compeer.toml".into())
        } else if let Some(to) = &self.mail {
            address(to).map(drop)
        } else {
            Ok(())
        }
    }
}
