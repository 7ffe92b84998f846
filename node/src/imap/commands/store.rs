//! `STORE`, which sets or clears `\Seen`. No other flag is kept.

use imap_codec::imap_types::{
    flag::{Flag, StoreType},
    sequence::SequenceSet,
};

use super::fetch::flags_item;
use crate::imap::{
    reply::{Output, Result, UNCHANGEABLE},
    session::Session,
};

pub(super) fn store(
    session: &Session,
    set: &SequenceSet,
    kind: StoreType,
    flags: &[Flag<'_>],
    is_by_uid: bool,
) -> Result {
    let mailbox = session.require_mailbox()?;
    let sets_deleted = kind != StoreType::Remove && flags.contains(&Flag::Deleted);
    if !mailbox.keeps_flags || sets_deleted {
        return Err(UNCHANGEABLE);
    }
    // Flags other than \Seen are not among PERMANENTFLAGS, so IMAP allows ignoring them.
    let names_seen = flags.contains(&Flag::Seen);
    if names_seen || kind == StoreType::Replace {
        let positions: Vec<_> = mailbox.positions(set, is_by_uid).into_iter().flatten().collect();
        session.account.set_seen(mailbox, &positions, names_seen && kind != StoreType::Remove)?;
    }
    Ok(())
}

/// Tells the client the flags that each message in `set` now has.
pub(super) fn write_flags(session: &Session, set: &SequenceSet, is_by_uid: bool, out: &mut Vec<u8>) -> Result {
    let mailbox = session.require_mailbox()?;
    let seen = session.account.seen_flags(mailbox);
    for position in mailbox.positions(set, is_by_uid).into_iter().flatten() {
        let uid = mailbox.uids[position];
        out.line(format_args!("* {} FETCH (UID {uid} {})", position + 1, flags_item(seen.has(uid)?)));
    }
    Ok(())
}
