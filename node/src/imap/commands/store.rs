//! `STORE`, which sets or clears `\Seen`, `\Answered` and `\Flagged`. No other flag is kept.

use imap_codec::imap_types::{
    flag::{Flag as WireFlag, StoreType},
    sequence::SequenceSet,
};

use crate::{
    imap::{
        flags::{MailboxFlags, flag_list, wire_flag},
        reply::{Output, Result, UNCHANGEABLE},
        session::Session,
    },
    service::reading::flags::Flag,
};

pub(super) fn store(
    session: &Session,
    set: &SequenceSet,
    kind: StoreType,
    flags: &[WireFlag<'_>],
    is_by_uid: bool,
) -> Result {
    let mailbox = session.require_mailbox()?;
    let sets_deleted = kind != StoreType::Remove && flags.contains(&WireFlag::Deleted);
    if !mailbox.keeps_flags || sets_deleted {
        return Err(UNCHANGEABLE);
    }
    let positions: Vec<_> = mailbox.positions(set, is_by_uid).into_iter().flatten().collect();
    let kept = MailboxFlags::new(&session.account, mailbox);
    // Other flags are not among PERMANENTFLAGS, so IMAP allows ignoring them.
    for flag in Flag::ALL {
        let is_named = flags.contains(&wire_flag(flag));
        if is_named || kind == StoreType::Replace {
            kept.set(flag, &positions, is_named && kind != StoreType::Remove)?;
        }
    }
    Ok(())
}

/// Tells the client the flags that each message in `set` now has.
pub(super) fn write_flags(session: &Session, set: &SequenceSet, is_by_uid: bool, out: &mut Vec<u8>) -> Result {
    let mailbox = session.require_mailbox()?;
    let flags = MailboxFlags::new(&session.account, mailbox);
    for position in mailbox.positions(set, is_by_uid).into_iter().flatten() {
        let uid = mailbox.uids[position];
        out.line(format_args!("* {} FETCH (UID {uid} FLAGS {})", position + 1, flag_list(&flags.all_of(uid)?)));
    }
    Ok(())
}
