//! The calls of [`Site`] that the feeds answer. Each is passed to the folder that has its logic.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{GroupName, PathName, mesh::Identity};
use compeer_store::Error;

use super::{
    control::signed::{self, Trust},
    mail::inbound::{Gated, MailError, post_mail},
    mailer::smtp::MailSettings,
    subscribers::{delivery, enrolment, settings::Subscriber},
    worker::CursorStatus,
};
use crate::intake::site::Site;

impl Site {
    /// Gives each new subscriber its place in the log, and forgets those that have gone. Call it after each change.
    pub fn enrol(&self, subscribers: &BTreeMap<PathName, Subscriber>) -> Result<(), Error> {
        enrolment::enrol(self.store(), subscribers)
    }

    /// Says how far a subscriber has come, and what holds it up.
    pub fn subscriber_status(
        self: &Arc<Self>,
        name: &PathName,
        subscriber: &Subscriber,
    ) -> Result<CursorStatus, Error> {
        match enrolment::worker_of(self, name, subscriber)? {
            Some(worker) => worker.status(),
            None => Ok(CursorStatus::default()),
        }
    }

    /// Passes over the first article that waits for a subscriber, and gives whether there was any.
    pub fn skip_for_subscriber(self: &Arc<Self>, name: &PathName, subscriber: &Subscriber) -> Result<bool, Error> {
        match enrolment::worker_of(self, name, subscriber)? {
            Some(worker) => worker.skip(),
            None => Ok(false),
        }
    }

    /// Delivers articles to a subscriber that has been [enrolled](Self::enrol), until the future is dropped.
    pub async fn serve_subscriber(self: Arc<Self>, name: PathName, subscriber: Subscriber, mail: Option<MailSettings>) {
        delivery::serve(&self, &name, &subscriber, mail.as_ref()).await;
    }

    /// Notes whether the operator trusts any signer. Only messages that come after trust was given are obeyed.
    pub fn note_trust(&self, is_given: bool) -> Result<(), Error> {
        signed::note_trust(self.store(), is_given)
    }

    /// Makes these the NoCeM issuers whose earlier notices are in force. The notices of all others are undone.
    pub fn trust_nocem_issuers(&self, issuers: impl IntoIterator<Item = String>) -> Result<(), Error> {
        crate::intake::nocem::trust(&self.editor, &issuers.into_iter().collect())
    }

    /// Obeys trusted control messages and NoCeM notices as they come, until the future is dropped.
    pub async fn obey_signed(self: Arc<Self>, trust: Trust) {
        signed::obey(&self, &trust).await;
    }

    /// Posts a mail to `groups`, whatever groups its own headers name.
    pub fn gate_mail(&self, mail: &[u8], groups: &[GroupName], identity: &Identity) -> Result<Gated, MailError> {
        post_mail(self, mail, groups, identity)
    }
}
