//! Has an unknown author's mail wait until they have shown that the address is theirs.

use std::{fs, io, path::Path, time::Duration};

use compeer_protocol::{
    GroupName,
    article::{Author, Decoded},
    mesh::Identity,
};

use super::{
    CROSSED, Gated, MailError, MailSettings,
    inbound::{head_of, loop_in},
};
use crate::{
    Site, block_in_place,
    curation::{Standing, Subject, Verdict},
    cursor::Setback,
    now, random,
};

const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const MAX_SENDERS: usize = 1000;
const MAX_FROM_ONE: usize = 10;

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
        let [author, ..] = Subject::all_of(&head);
        let sender = Author::split(&String::from_utf8_lossy(from)).address;
        // Or one address would confirm, and another be vouched for.
        if sender.to_lowercase() != Author::canonical(from).address {
            return Err(MailError::Refused("its From header is too long or unclear".into()));
        }
        [&sender, own].into_iter().try_for_each(|text| super::address(text).map(drop)).map_err(MailError::Refused)?;
        let secret = identity.secret_for("compeer mail 1");
        let token = blake3::keyed_hash(&secret, format!("{} {own}", sender.to_lowercase()).as_bytes()).to_hex()[..24]
            .to_owned();
        let folder = held.join(&token);
        if head.get("Subject").and_then(Decoded::lone_value).is_some_and(|subject| subject.contains(&token))
            || memchr::memmem::find(head.get("Subject").unwrap_or_default(), token.as_bytes()).is_some()
        {
            return block_in_place(|| release(site, &folder, groups, identity));
        } else if block_in_place(|| site.author(&author))?
            .is_some_and(|report| report.explanation.standing != Standing::Non)
        {
            return block_in_place(|| site.gate_mail(mail, groups, identity));
        }
        // One question for all that waits, so that a forger cannot have an address flooded.
        if !block_in_place(|| make_room(held, &folder))? {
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
        let path = folder.join(format!("{:020}", crate::now_ms()) + &blake3::hash(mail).to_hex()[..16]);
        block_in_place(|| {
            fs::create_dir_all(&folder)
                .map_err(MailError::from)
                .and_then(|()| Ok(compeer_store::write_whole(&path, mail)?))
        })?;
        Ok(Gated::Held)
    }
}

/// Forgets what has waited too long, and gives whether that sender has mail waiting.
fn make_room(held: &Path, own: &Path) -> Result<bool, MailError> {
    fs::create_dir_all(held)?;
    for folder in fs::read_dir(held)?.collect::<io::Result<Vec<_>>>()? {
        if folder.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LIFETIME) {
            fs::remove_dir_all(folder.path())?;
        }
    }
    match fs::read_dir(own).map(Iterator::count) {
        Ok(MAX_FROM_ONE..) => Err(MailError::Refused("your earlier mail still awaits your confirmation".into())),
        Err(_) if fs::read_dir(held)?.count() >= MAX_SENDERS => {
            Err(MailError::Later("too much mail awaits confirmation".into()))
        }
        waiting => Ok(waiting.is_ok()),
    }
}

fn release(site: &Site, folder: &Path, groups: &[GroupName], identity: &Identity) -> Result<Gated, MailError> {
    let Ok(files) = fs::read_dir(folder) else { return Ok(Gated::Confirmed { posted: 0 }) };
    let (mut paths, mut posted, mut refusal) =
        (files.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?, 0, None);
    paths.sort();
    for path in paths {
        let mail = fs::read(&path)?;
        let subjects = Subject::all_of(&head_of(&mail));
        // The operator's word counts for more.
        if site.verdicts()?.iter().all(|ruling| !subjects.contains(&ruling.subject)) {
            site.rule(subjects[0].clone(), Some(Verdict::Vouch))?;
        }
        match site.gate_mail(&mail, groups, identity) {
            Err(error @ MailError::Refused(_)) => refusal = Some(error),
            gated => posted += usize::from(matches!(gated?, Gated::Posted { .. })),
        }
    }
    fs::remove_dir_all(folder)?;
    refusal.map_or(Ok(Gated::Confirmed { posted }), Err)
}
