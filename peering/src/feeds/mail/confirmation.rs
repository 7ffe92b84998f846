//! Has an unknown author's mail wait until they have shown that the address is theirs.

use std::{fs, io, path::Path};

use compeer_protocol::{
    GroupName,
    article::{Author, Decoded, Head},
    mesh::Identity,
};

use super::{
    held::{HeldMail, Waiting},
    inbound::{Gated, MailError, Writer, head_of, loop_in, post_mail},
};
use crate::{
    base::host::{block_in_place, now, random},
    curation::{author::Subject, explain::Standing, verdict::Verdict},
    feeds::{
        mailer::{
            headers::CROSSED,
            smtp::{MailSettings, address},
        },
        worker::Setback,
    },
    intake::site::Site,
};

impl From<io::Error> for MailError {
    fn from(error: io::Error) -> Self {
        Self::Later(error.to_string())
    }
}

impl MailSettings {
    /// Posts a mail as [`Site::gate_mail`] does, but an unknown author must first confirm it by a reply to `own`, which is
    /// the gateway's address. Until then the mail waits under `held`, in a folder for each sender.
    pub async fn gate_confirmed(
        &self,
        site: &Site,
        mail: &[u8],
        groups: &[GroupName],
        own: &str,
        held: &Path,
        identity: &Identity,
    ) -> Result<Gated, MailError> {
        let head = head_of(mail);
        if let Some(dropped) = loop_in(&head) {
            return Ok(dropped);
        }
        let from = head.get("From").unwrap_or_default();
        let sender = Author::split(&String::from_utf8_lossy(from)).address;
        // The address that confirms must be the one that curation will then vouch for.
        if sender.to_lowercase() != Author::canonical(from).address {
            return Err(MailError::Refused("its From header is too long or unclear".into()));
        }
        address(&sender).map_err(MailError::Refused)?;
        address(own).map_err(MailError::Refused)?;
        let secret = identity.secret_for("compeer mail 1");
        let token = blake3::keyed_hash(&secret, format!("{} {own}", sender.to_lowercase()).as_bytes()).to_hex()[..24]
            .to_owned();
        let held = HeldMail::new(held, &token);
        let is_automatic = Writer::of(&head) != Writer::Person;
        if subject_has(&head, &token) {
            // An absence notice must not confirm a forger's mail.
            if is_automatic {
                return Ok(Gated::Dropped { reason: "a program cannot confirm".into() });
            }
            return block_in_place(|| release(site, &held, groups, identity));
        } else if block_in_place(|| is_known(site, &head))? {
            return block_in_place(|| post_mail(site, mail, groups, identity));
        } else if is_automatic {
            // RFC 3834 section 2 advises against answering a program's mail.
            let advice =
                "a program sent it, which cannot confirm; the operator can let it in with `compeer author vouch`";
            return Err(MailError::Refused(advice.into()));
        }
        // A sender is asked once for all their waiting mails, so that a forger cannot have an address flooded.
        if !block_in_place(|| held.make_room())? {
            let (node, date) = (site.settings().name.clone(), now().to_header());
            let question = format!(
                "From: {own}\r\nTo: {sender}\r\nSubject: Confirm {token}\r\nDate: {date}\r\nMessage-ID: <{:x}@{node}>\r\n\
                 Auto-Submitted: auto-replied\r\n{CROSSED}: {node}\r\n\r\n\
                 Mail from your address waits to be posted to {}.\r\nIf it is yours, reply within a week, and keep the subject.\r\n",
                random::<u64>(),
                groups.iter().map(GroupName::as_str).collect::<Vec<_>>().join(", "),
            );
            self.send(&sender, question.as_bytes())
                .await
                .map_err(|(Setback::Passing(reason) | Setback::Lasting(reason))| MailError::Later(reason))?;
        }
        block_in_place(|| held.add(mail, groups))?;
        Ok(Gated::Held)
    }
}

/// Looks in the subject both as it was sent and decoded, since some mail programs encode the whole of a reply's subject.
fn subject_has(head: &Head<'_>, token: &str) -> bool {
    let Some(subject) = head.get("Subject") else { return false };
    memchr::memmem::find(subject, token.as_bytes()).is_some()
        || Decoded::lone_value(subject).is_some_and(|decoded| decoded.contains(token))
}

/// Whether a mail's author needs no confirmation. One who has been vouched for may have no article yet, and so no standing.
fn is_known(site: &Site, head: &Head<'_>) -> Result<bool, MailError> {
    let [author, address, _] = Subject::all_of(head);
    if let Some(report) = site.author(&author)? {
        return Ok(report.explanation.standing != Standing::Non);
    }
    let mut vouches = site.verdicts()?.into_iter().filter(|ruling| ruling.verdict == Verdict::Vouch);
    Ok(vouches.any(|ruling| ruling.subject == author || ruling.subject == address))
}

/// Posts a sender's waiting mails, each to the groups that it was sent to. `usual_groups` are for a file that names none.
fn release(
    site: &Site,
    held: &HeldMail<'_>,
    usual_groups: &[GroupName],
    identity: &Identity,
) -> Result<Gated, MailError> {
    let mut posted = 0;
    let mut refusal = None;
    for path in held.files()? {
        let Waiting { groups, mail } = Waiting::read(&path)?;
        let subjects = Subject::all_of(&head_of(&mail));
        // A confirmation does not overrule a verdict of the operator's.
        if site.verdicts()?.iter().all(|ruling| !subjects.contains(&ruling.subject)) {
            site.rule(subjects[0].clone(), Some(Verdict::Vouch))?;
        }
        match post_mail(site, &mail, groups.as_deref().unwrap_or(usual_groups), identity) {
            Ok(Gated::Posted { .. }) => posted += 1,
            Ok(_) => {}
            Err(error @ MailError::Refused(_)) => refusal = Some(error),
            Err(error @ MailError::Later(_)) => return Err(error),
        }
        // The file goes at once: if a later mail is put off, the next try must not post this one again.
        fs::remove_file(path)?;
    }
    held.remove()?;
    match refusal {
        Some(error) => Err(error),
        None => Ok(Gated::Confirmed { posted }),
    }
}
