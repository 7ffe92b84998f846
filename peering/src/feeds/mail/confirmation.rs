//! Has an unknown author's mail wait until they have shown that the address is theirs.

use std::{fs, io, path::Path};

use compeer_protocol::{
    GroupName,
    article::{Author, Decoded, Head},
    mesh::Identity,
};

use super::{
    CROSSED, MailSettings,
    held::{HeldMail, Waiting},
    inbound::{Gated, MailError, Writer, head_of, loop_in},
};
use crate::{
    base::host::{block_in_place, now, random},
    curation::{author::Subject, explain::Standing, verdict::Verdict},
    feeds::worker::Setback,
    intake::site::Site,
};

impl From<io::Error> for MailError {
    fn from(error: io::Error) -> Self {
        Self::Later(error.to_string())
    }
}

impl MailSettings {
    /// As [`Site::gate_mail`], for a gateway with the address `own`. Mail waits under `held`, in a folder for each sender.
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
        // Or one address would confirm, and another be vouched for.
        if sender.to_lowercase() != Author::canonical(from).address {
            return Err(MailError::Refused("its From header is too long or unclear".into()));
        }
        [&sender, own].into_iter().try_for_each(|text| super::address(text).map(drop)).map_err(MailError::Refused)?;
        let secret = identity.secret_for("compeer mail 1");
        let token = blake3::keyed_hash(&secret, format!("{} {own}", sender.to_lowercase()).as_bytes()).to_hex()[..24]
            .to_owned();
        let held = HeldMail::new(held, &token);
        let is_automatic = Writer::of(&head) != Writer::Person;
        if head.get("Subject").and_then(Decoded::lone_value).is_some_and(|subject| subject.contains(&token))
            || memchr::memmem::find(head.get("Subject").unwrap_or_default(), token.as_bytes()).is_some()
        {
            // Or an absence notice would confirm a forger's mail.
            if is_automatic {
                return Ok(Gated::Dropped { reason: "a program cannot confirm".into() });
            }
            return block_in_place(|| release(site, &held, groups, identity));
        } else if block_in_place(|| is_known(site, &head))? {
            return block_in_place(|| site.gate_mail(mail, groups, identity));
        } else if is_automatic {
            // RFC 3834 section 2 advises against answering it.
            let advice =
                "a program sent it, which cannot confirm; the operator can let it in with `compeer author vouch`";
            return Err(MailError::Refused(advice.into()));
        }
        // One question for all that waits, so that a forger cannot have an address flooded.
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

/// An author who has been vouched for may have no article yet, and so no standing.
fn is_known(site: &Site, head: &Head<'_>) -> Result<bool, MailError> {
    let [author, address, _] = Subject::all_of(head);
    if let Some(report) = site.author(&author)? {
        return Ok(report.explanation.standing != Standing::Non);
    }
    let mut vouches = site.verdicts()?.into_iter().filter(|ruling| ruling.verdict == Verdict::Vouch);
    Ok(vouches.any(|ruling| ruling.subject == author || ruling.subject == address))
}

/// Each mail goes to the groups that it was sent to. `usual_groups` are for a file that names none.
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
        // The operator's word counts for more.
        if site.verdicts()?.iter().all(|ruling| !subjects.contains(&ruling.subject)) {
            site.rule(subjects[0].clone(), Some(Verdict::Vouch))?;
        }
        match site.gate_mail(&mail, groups.as_deref().unwrap_or(usual_groups), identity) {
            Err(error @ MailError::Refused(_)) => refusal = Some(error),
            gated => posted += usize::from(matches!(gated?, Gated::Posted { .. })),
        }
        // If a later one is put off, the next try must not post this one again.
        fs::remove_file(path)?;
    }
    held.remove()?;
    match refusal {
        Some(error) => Err(error),
        None => Ok(Gated::Confirmed { posted }),
    }
}
