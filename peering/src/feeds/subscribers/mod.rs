//! Subscribers: folders, programs and mailboxes that get each new article of some groups.

pub(crate) mod folder;
pub(crate) mod program;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, PathName, Scope, Wildmat,
    article::{Decoded, Product, valid_groups},
};
use compeer_store::{Change, Mark, Result, Stored};
pub use folder::write_into;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{
    mail::MailSettings,
    outbound::delivery::CHECKPOINT,
    worker::{Cursor, CursorStatus, Setback},
};
use crate::{
    base::host::{block_in_place, now, random},
    intake::site::Site,
};

/// Facts of each subscriber's cursor id, by its name.
const SUBSCRIBER: &str = "subscriber";
const MAX_TIMEOUT_S: u32 = 86_400;
const PAUSE_BETWEEN_STARTS: Duration = Duration::from_secs(60);

/// `[subscribers.NAME]` in `compeer.toml`. It has one of `write`, `pipe`, `run` and `mail`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscriber {
    /// Which articles.
    pub groups: Wildmat,
    /// The widest edition.
    #[serde(default = "Subscriber::usual_edition")]
    pub edition: Edition,
    /// Whether it starts from the beginning, and also gets what is imported or backfilled.
    #[serde(default)]
    pub history: bool,
    /// For one delivery.
    #[serde(default = "Subscriber::usual_timeout_s")]
    pub timeout_s: u32,
    /// A folder for the files.
    pub write: Option<PathBuf>,
    /// A program with its arguments, which gets each file on standard input.
    pub pipe: Option<Vec<String>>,
    /// The same, but it gets the file's path as a last argument.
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

    /// Says what is wrong with it.
    pub fn check(&self, mail: Option<&MailSettings>) -> std::result::Result<(), String> {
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
        } else {
            self.mail.iter().try_for_each(|address| super::mail::address(address).map(drop))
        }
    }

    async fn deliver(
        &self,
        site: &Site,
        mail: Option<&MailSettings>,
        stored: Stored,
    ) -> std::result::Result<bool, Setback> {
        let decoded = block_in_place(|| Decoded::of(&stored.bytes));
        let groups = valid_groups(decoded.head().get("Newsgroups").unwrap_or_default()).unwrap_or_default();
        if !self.groups.admits(&groups) || decoded.head().get("Control").is_some() {
            return Ok(false);
        } else if let Some((mail, to)) = mail.zip(self.mail.as_ref()) {
            return mail.forward(&site.settings().name, to, &stored).await;
        }
        let file = block_in_place(|| Product::of(&decoded))
            .map_err(|error| Setback::Lasting(format!("{}: {error}", stored.id)))?;
        let (name, text) =
            (format!("{}.txt", &stored.id.key().to_string()[..16]), decoded.text().replace("\r\n", "\n"));
        let file = file.unwrap_or(Product { name: &name, bytes: text.as_bytes() });
        match &self.write {
            Some(folder) => block_in_place(|| write_into(folder, &file)).map(drop)?,
            None => program::run(self, &stored.id, &decoded, &file).await?,
        }
        Ok(true)
    }
}

impl Site {
    /// Gives each new subscriber a cursor, and forgets those of the others. Call it whenever they may have changed.
    pub fn enrol(&self, subscribers: &BTreeMap<PathName, Subscriber>) -> Result<()> {
        let (store, _changing, mut changes) = (self.store(), self.ordering.lock(), Vec::new());
        let known: BTreeMap<_, String> = store.facts(SUBSCRIBER)?.into_iter().collect();
        for (name, id) in known.iter().filter(|(name, _)| subscribers.keys().all(|kept| kept.as_str() != *name)) {
            changes.extend([Change::fact(SUBSCRIBER, name, None::<&()>), Change::fact(CHECKPOINT, id, None::<&()>)]);
        }
        for (name, subscriber) in subscribers.iter().filter(|(name, _)| !known.contains_key(name.as_str())) {
            let id = format!("subscriber {:016x}", random::<u64>());
            let start = if subscriber.history { Mark::default() } else { store.last_mark() };
            changes.extend([Change::fact(CHECKPOINT, &id, Some(&start)), Change::fact(SUBSCRIBER, name, Some(&id))]);
        }
        store.change(changes, now())
    }

    fn cursor_of(self: &Arc<Self>, name: &PathName, subscriber: &Subscriber) -> Result<Option<Cursor>> {
        let scope = Scope::of(subscriber.edition).in_groups(&subscriber.groups);
        Ok(self.store().fact(SUBSCRIBER, name)?.map(|id| Cursor::new(self.clone(), id, scope, subscriber.history)))
    }

    /// How one stands.
    pub fn subscriber_status(self: &Arc<Self>, name: &PathName, subscriber: &Subscriber) -> Result<CursorStatus> {
        self.cursor_of(name, subscriber)?.map_or(Ok(CursorStatus::default()), |cursor| cursor.status())
    }

    /// Passes over the first article that waits for one, and gives whether there was any.
    pub fn skip_for_subscriber(self: &Arc<Self>, name: &PathName, subscriber: &Subscriber) -> Result<bool> {
        self.cursor_of(name, subscriber)?.map_or(Ok(false), |cursor| cursor.skip())
    }

    /// Delivers to one that has been [enrolled](Self::enrol), until it is dropped.
    pub async fn serve_subscriber(self: Arc<Self>, name: PathName, subscriber: Subscriber, mail: Option<MailSettings>) {
        let deliver = |stored| async {
            let late = |_| Err(Setback::Passing(format!("it took over {} s", subscriber.timeout_s)));
            timeout(Duration::from_secs(subscriber.timeout_s.into()), subscriber.deliver(&self, mail.as_ref(), stored))
                .await
                .unwrap_or_else(late)
        };
        loop {
            match block_in_place(|| self.cursor_of(&name, &subscriber)) {
                Ok(Some(cursor)) => return cursor.follow(&format!("subscriber {name}"), deliver).await,
                Ok(None) => return,
                Err(error) => tracing::error!("subscriber {name} cannot start yet: {error}"),
            }
            sleep(PAUSE_BETWEEN_STARTS).await;
        }
    }
}
