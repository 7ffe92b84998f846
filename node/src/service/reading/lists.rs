//! An account's lists: what it follows, what it hides, and what it has posted.

use std::{fmt::Display, marker::PhantomData, str::FromStr};

use compeer_protocol::{AuthorId, GroupName, MessageId, Time};
use serde::{Deserialize, Serialize};

use super::account::{Account, AccountError, Result};

/// A list with a fact for each entry, which is named by the account and the entry.
///
/// It keeps no subject or name. Those come from the view when they are shown, so that a purge leaves none behind.
pub(crate) struct List<Key> {
    topic: &'static str,
    /// What the entries are called in a message.
    what: &'static str,
    limit: Option<usize>,
    entry: PhantomData<Key>,
}

/// These are also IMAP's subscriptions. Mail programs subscribe to thousands at a time, so only the quota limits them.
pub(crate) const FOLLOWED_GROUPS: List<GroupName> = List::new("imap subscription", "followed groups", None);
/// A thread is named by any of its articles.
pub(crate) const FOLLOWED_THREADS: List<MessageId> = List::new("followed thread", "followed threads", Some(500));
pub(crate) const HIDDEN_THREADS: List<MessageId> = List::new("hidden thread", "hidden threads", Some(500));
pub(crate) const HIDDEN_AUTHORS: List<AuthorId> = List::new("hidden author", "hidden authors", Some(1000));

/// The fact of this topic has the account's last posts from the web reader.
const POSTS: &str = "web posts";
const MAX_POSTS_LISTED: usize = 50;

impl<Key> List<Key> {
    const fn new(topic: &'static str, what: &'static str, limit: Option<usize>) -> Self {
        Self { topic, what, limit, entry: PhantomData }
    }
}

impl<Key: Display + FromStr> List<Key> {
    pub(crate) fn of(&self, account: &Account) -> Result<Vec<Key>> {
        let facts = account.facts::<bool>(self.topic, "")?.into_iter();
        Ok(facts.filter_map(|(name, _)| name.parse().ok()).collect())
    }

    pub(crate) fn has(&self, account: &Account, key: &Key) -> Result<bool> {
        Ok(account.fact::<bool>(self.topic, &key.to_string())?.is_some())
    }

    pub(crate) fn add(&self, account: &Account, key: &Key) -> Result {
        account.edit(|edits| {
            if self.has(account, key)? {
                return Ok(());
            }
            if let Some(limit) = self.limit
                && account.facts::<bool>(self.topic, "")?.len() >= limit
            {
                return Err(AccountError::ListFull { what: self.what, limit });
            }
            edits.set(self.topic, &key.to_string(), Some(&true));
            Ok(())
        })
    }

    pub(crate) fn remove(&self, account: &Account, key: &Key) -> Result {
        account.edit(|edits| {
            if self.has(account, key)? {
                edits.set(self.topic, &key.to_string(), None::<&bool>);
            }
            Ok(())
        })
    }
}

/// What an account has posted in the web reader.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Posts {
    /// The name and the address under which the account last posted.
    pub(crate) name: String,
    pub(crate) address: String,
    /// The newest post comes first.
    pub(crate) latest: Vec<(MessageId, Time)>,
}

impl Account {
    pub(crate) fn posts(&self) -> Result<Posts> {
        Ok(self.fact(POSTS, "latest")?.unwrap_or_default())
    }

    pub(crate) fn note_post(&self, id: &MessageId, time: Time, name: &str, address: &str) -> Result {
        self.edit(|edits| {
            let mut latest = self.posts()?.latest;
            latest.insert(0, (id.clone(), time));
            latest.truncate(MAX_POSTS_LISTED);
            edits.set(POSTS, "latest", Some(&Posts { name: name.into(), address: address.into(), latest }));
            Ok(())
        })
    }
}
