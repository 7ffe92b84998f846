//! What a client can do once it has logged in.

use std::sync::Arc;

use compeer_protocol::Scope;
use compeer_store::Group;
use imap_codec::imap_types::{
    command::CommandBody,
    flag::{Flag, StoreResponse, StoreType},
    mailbox::Mailbox as Name,
    status::StatusDataItemName,
};

use super::{
    Imap, criteria, fetch, folders,
    mailbox::Mailbox,
    marks::Marks,
    message::Reader,
    ordering,
    reply::{Output, Refusal, Result},
};
use crate::service::node::Node;

pub(super) const NOT_SELECTED: Refusal = Refusal("BAD No mailbox is selected");
const UNCHANGEABLE: Refusal = Refusal("NO [CANNOT] Mailboxes here are newsgroups, and cannot be changed");

pub(super) struct Session {
    pub(super) reader: Reader,
    pub(super) marks: Marks,
    pub(super) selected: Option<Mailbox>,
}

impl Session {
    pub(super) fn new(imap: Arc<Imap>, node: &Node, account: String, scope: Scope) -> Self {
        let reader = Reader { view: node.store().view(scope), node: node.site.settings().name.clone() };
        Self { reader, marks: Marks::new(imap, node.store().clone(), account), selected: None }
    }

    pub(super) fn tell_changes(&mut self, out: &mut Vec<u8>) -> Result {
        self.selected.as_mut().map_or(Ok(()), |mailbox| mailbox.refresh(&self.reader.view, out))
    }

    /// Whether a command that has been carried out is answered by a [`listing`](Self::listing).
    pub(super) fn has_listing(command: &CommandBody<'_>) -> bool {
        matches!(
            command,
            CommandBody::List { .. }
                | CommandBody::Lsub { .. }
                | CommandBody::Store { response: StoreResponse::Answer, .. }
        )
    }

    /// A line for each mailbox or message. It changes nothing, and so can be made again.
    pub(super) fn listing(&self, command: &CommandBody<'_>) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match command {
            CommandBody::List { reference, mailbox_wildcard } => {
                let groups = self.reader.view.groups();
                let names = groups.iter().map(|group| group.name.as_str());
                folders::list(names, &folders::pattern(reference, mailbox_wildcard)?, "LIST", &mut out);
            }
            CommandBody::Lsub { reference, mailbox_wildcard } => {
                let subscriptions = self.marks.subscriptions()?;
                let names =
                    subscriptions.iter().map(String::as_str).filter(|name| self.reader.view.group(name).is_some());
                folders::list(names, &folders::pattern(reference, mailbox_wildcard)?, "LSUB", &mut out);
            }
            CommandBody::Store { sequence_set, uid, .. } => {
                let mailbox = self.selected.as_ref().ok_or(NOT_SELECTED)?;
                let places: Vec<_> = mailbox.places(sequence_set, *uid).into_iter().flatten().collect();
                fetch::write_flags(mailbox, &self.marks.seen(mailbox), &places, &mut out)?;
            }
            _ => {}
        }
        Ok(out)
    }

    /// Gives the response code that goes with OK.
    pub(super) fn carry_out(&mut self, command: &CommandBody<'_>, out: &mut Vec<u8>) -> Result<&'static str> {
        match command {
            CommandBody::Select { mailbox, .. } => return self.select(mailbox, self.marks.can_change(), out),
            CommandBody::Examine { mailbox, .. } => return self.select(mailbox, false, out),
            CommandBody::Close | CommandBody::Unselect => self.selected.take().map(drop).ok_or(NOT_SELECTED)?,
            CommandBody::Status { mailbox, item_names } => self.status(mailbox, item_names, out)?,
            CommandBody::List { .. } | CommandBody::Lsub { .. } => {}
            // No message can be marked as deleted, so there is never one to remove. mutt asks on every sync.
            CommandBody::Expunge | CommandBody::ExpungeUid { .. } => {
                self.selected.as_ref().ok_or(NOT_SELECTED)?;
            }
            CommandBody::Subscribe { mailbox } | CommandBody::Unsubscribe { mailbox } => {
                let is_wanted = matches!(command, CommandBody::Subscribe { .. });
                self.group(mailbox)?.map_or(Ok(()), |group| self.marks.subscribe(&group.name, is_wanted))?;
            }
            CommandBody::Create { .. }
            | CommandBody::Delete { .. }
            | CommandBody::Rename { .. }
            | CommandBody::Append { .. }
            | CommandBody::Copy { .. }
            | CommandBody::Move { .. } => return Err(UNCHANGEABLE),
            _ => self.in_mailbox(command, out)?,
        }
        Ok("")
    }

    fn in_mailbox(&self, command: &CommandBody<'_>, out: &mut Vec<u8>) -> Result {
        let mailbox = || self.selected.as_ref().ok_or(NOT_SELECTED);
        match command {
            CommandBody::Check => mailbox().map(drop),
            CommandBody::Search { charset, criteria, uid } => {
                let numbers =
                    criteria::select(self, charset.as_ref(), criteria.as_ref(), |message| Ok(message.number(*uid)))?;
                ordering::write_numbers("SEARCH", numbers, out);
                Ok(())
            }
            CommandBody::Sort { sort_criteria, charset, search_criteria, uid } => {
                let keys = sort_criteria.as_ref();
                let ranked = criteria::select(self, Some(charset), search_criteria.as_ref(), |message| {
                    Ok((ordering::ranks(message, keys)?, message.number(*uid)))
                });
                ordering::write_numbers("SORT", ordering::sort(ranked?, keys), out);
                Ok(())
            }
            CommandBody::Thread { algorithm, charset, search_criteria, uid } => {
                let members = criteria::select(self, Some(charset), search_criteria.as_ref(), |message| {
                    ordering::Member::of(message, *uid)
                });
                ordering::thread(members?, algorithm, out)
            }
            CommandBody::Store { sequence_set, kind, flags, uid, .. } => {
                let mailbox = mailbox()?;
                if !mailbox.keeps_flags || *kind != StoreType::Remove && flags.contains(&Flag::Deleted) {
                    return Err(UNCHANGEABLE);
                }
                let places: Vec<_> = mailbox.places(sequence_set, *uid).into_iter().flatten().collect();
                // Other flags are not among PERMANENTFLAGS, and so may be ignored.
                if flags.contains(&Flag::Seen) || *kind == StoreType::Replace {
                    let is_seen = flags.contains(&Flag::Seen) && *kind != StoreType::Remove;
                    self.marks.set_seen(mailbox, &places, is_seen)?;
                }
                Ok(())
            }
            _ => Err(Refusal("BAD That command is not offered now")),
        }
    }

    /// None stands for INBOX, which must exist, and is empty.
    fn group(&self, name: &Name<'_>) -> Result<Option<Group>> {
        let Name::Other(name) = name else { return Ok(None) };
        let group = self.reader.view.group(&folders::group_name(name.as_ref()));
        group.map(Some).ok_or(Refusal("NO [NONEXISTENT] There is no such group"))
    }

    fn select(&mut self, name: &Name<'_>, keeps_flags: bool, out: &mut Vec<u8>) -> Result<&'static str> {
        self.selected = None;
        let mailbox = Mailbox::open(&self.reader.view, self.group(name)?, keeps_flags)?;
        out.line("* FLAGS (\\Seen)");
        out.line(format_args!(
            "* OK [PERMANENTFLAGS ({})] Kept for this account",
            if keeps_flags { "\\Seen" } else { "" }
        ));
        out.line(format_args!("* {} EXISTS\r\n* 0 RECENT", mailbox.uids.len()));
        if let Some(place) = self.unseen(&mailbox)?.first() {
            out.line(format_args!("* OK [UNSEEN {}] The first unseen", place + 1));
        }
        out.line(format_args!("* OK [UIDVALIDITY {}] UIDs are article numbers", mailbox.validity));
        out.line(format_args!("* OK [UIDNEXT {}] The next number", mailbox.next_uid()));
        self.selected = Some(mailbox);
        Ok(if keeps_flags { "[READ-WRITE] " } else { "[READ-ONLY] " })
    }

    fn unseen(&self, mailbox: &Mailbox) -> Result<Vec<usize>> {
        let seen = self.marks.seen(mailbox);
        let unseen = |(place, &uid)| seen.has(uid).map(|is_seen| (!is_seen).then_some(place)).transpose();
        mailbox.uids.iter().enumerate().filter_map(unseen).collect()
    }

    fn status(&self, name: &Name<'_>, items: &[StatusDataItemName], out: &mut Vec<u8>) -> Result {
        let (view, group) = (&self.reader.view, self.group(name)?);
        let (mailbox, mut values) = (Mailbox::unread(view, group.clone(), false), Vec::new());
        for item in items {
            values.push(match item {
                StatusDataItemName::Messages => ("MESSAGES", group.as_ref().map_or(0, |group| group.count)),
                StatusDataItemName::Recent => ("RECENT", 0),
                StatusDataItemName::UidNext => ("UIDNEXT", mailbox.next_uid()),
                StatusDataItemName::UidValidity => ("UIDVALIDITY", mailbox.validity),
                StatusDataItemName::Unseen => {
                    ("UNSEEN", self.unseen(&Mailbox::open(view, group.clone(), false)?)?.len() as u32)
                }
                _ => return Err(Refusal("BAD That item is not offered")),
            });
        }
        out.put("* STATUS ");
        out.string(if let Name::Other(name) = name { name.as_ref() } else { b"INBOX" });
        out.put(" ");
        out.list(values, |out, (name, value)| out.put(format_args!("{name} {value}")));
        out.line("");
        Ok(())
    }
}
