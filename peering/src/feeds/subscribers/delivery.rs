//! Gives each new article to one subscriber.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    PathName,
    article::{Product, valid_groups},
};
use compeer_store::Stored;
use tokio::time::timeout;

use super::{enrolment::worker_of, folder::write_into, program, settings::Subscriber};
use crate::{
    base::{host::block_in_place, tasks::retry},
    feeds::{mailer::smtp::MailSettings, worker::Setback},
    intake::site::Site,
};

const PAUSE_BETWEEN_STARTS: Duration = Duration::from_secs(60);

/// Runs for ever, unless the subscriber has not been enrolled.
pub(crate) async fn serve(site: &Arc<Site>, name: &PathName, subscriber: &Subscriber, mail: Option<&MailSettings>) {
    let deliver_in_time = |stored| async {
        // Sending mail has a time limit of its own.
        if subscriber.mail.is_some() {
            return deliver(site, subscriber, mail, stored).await;
        }
        let patience = Duration::from_secs(subscriber.timeout_s.into());
        match timeout(patience, deliver(site, subscriber, mail, stored)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Setback::Passing(format!("it took over {} s", subscriber.timeout_s))),
        }
    };
    let start = || async {
        if let Some(worker) = block_in_place(|| worker_of(site, name, subscriber))? {
            worker.run(deliver_in_time).await;
        }
        compeer_store::Result::Ok(())
    };
    retry(&format!("subscriber {name}"), PAUSE_BETWEEN_STARTS, start).await;
}

/// Gives whether the article was one for this subscriber.
async fn deliver(
    site: &Site,
    subscriber: &Subscriber,
    mail: Option<&MailSettings>,
    stored: Stored,
) -> Result<bool, Setback> {
    let decoded = block_in_place(|| site.store().decode(&stored.bytes));
    let groups = valid_groups(decoded.head().get("Newsgroups").unwrap_or_default()).unwrap_or_default();
    if !subscriber.groups.admits(&groups) || decoded.head().get("Control").is_some() {
        return Ok(false);
    }
    if let Some((mail, to)) = mail.zip(subscriber.mail.as_ref()) {
        return mail.forward(&site.settings().name, to, &stored.id, &decoded).await;
    }
    let carried_file = block_in_place(|| Product::of(&decoded))
        .map_err(|error| Setback::Lasting(format!("{}: {error}", stored.id)))?;
    // An article that carries no file is delivered as a file of its text.
    let text_name = format!("{}.txt", &stored.id.key().to_string()[..16]);
    let text = decoded.text().replace("\r\n", "\n");
    let file = carried_file.unwrap_or(Product { name: &text_name, bytes: text.as_bytes() });
    if let Some(folder) = &subscriber.write {
        block_in_place(|| write_into(folder, &file))?;
    } else {
        program::run(subscriber, &stored.id, &decoded, &file).await?;
    }
    Ok(true)
}
