//! Decides which unreadable pieces go into quarantine. A file that has no article at all gets one entry, not many.

use super::omissions::Omissions;
use crate::base::{
    error::Result,
    quarantine::{MAX_KEPT_BYTES, Quarantine, Rejection},
};

const MAX_SHOWN: usize = 5;
/// This many pieces are remembered, in case their file turns out to have articles after all.
const MAX_WAITING: usize = 20;

pub(super) struct Reject {
    pub(super) rejection: Rejection,
    pub(super) bytes: Vec<u8>,
    /// Whether the piece lacks nothing but a group.
    pub(super) is_mail: bool,
}

/// What has been read so far of one file.
#[derive(Default)]
struct FileState {
    name: String,
    has_article: bool,
    waiting: Vec<Reject>,
    pieces: u64,
    mails: u64,
}

pub(super) struct Rejects {
    /// A dry run has none.
    pub(super) quarantine: Option<Quarantine>,
    pub(super) shown: Vec<Rejection>,
    file: FileState,
}

impl Rejects {
    pub(super) fn new(quarantine: Quarantine) -> Self {
        Self { quarantine: Some(quarantine), shown: Vec::new(), file: FileState::default() }
    }

    /// Call this before each piece, with the file that it is from.
    pub(super) fn enter(&mut self, name: &str, omissions: &mut Omissions) -> Result<()> {
        if self.file.name != name {
            self.close_file(omissions)?;
            self.file.name = name.into();
        }
        Ok(())
    }

    pub(super) fn add(&mut self, mut reject: Reject) -> Result<()> {
        if self.file.has_article {
            return self.keep(reject);
        }
        self.file.pieces += 1;
        self.file.mails += u64::from(reject.is_mail);
        if self.file.waiting.len() < MAX_WAITING {
            reject.bytes = reject.bytes[..reject.bytes.len().min(MAX_KEPT_BYTES)].into();
            self.file.waiting.push(reject);
        }
        Ok(())
    }

    /// The file has an article, so the pieces before that were damaged ones.
    pub(super) fn note_article(&mut self) -> Result<()> {
        self.file.has_article = true;
        let mut waiting = std::mem::take(&mut self.file.waiting);
        let forgotten = self.file.pieces - waiting.len() as u64;
        if let Some(last) = waiting.last_mut().filter(|_| forgotten > 0) {
            last.rejection.reason += &format!("; the next {forgotten} pieces are no articles either");
        }
        waiting.into_iter().try_for_each(|reject| self.keep(reject))
    }

    pub(super) fn close_file(&mut self, omissions: &mut Omissions) -> Result<()> {
        let FileState { name, has_article, waiting, pieces, mails } = std::mem::take(&mut self.file);
        if mails > 0 && !has_article {
            omissions.leave_mail(&name, mails);
        }
        let Some(mut first) = waiting.into_iter().find(|reject| !reject.is_mail) else { return Ok(()) };
        if pieces - mails > 1 {
            first.rejection.reason += &format!("; none of the file's {pieces} pieces is an article");
        }
        self.keep(first)
    }

    fn keep(&mut self, Reject { rejection, bytes, .. }: Reject) -> Result<()> {
        if let Some(quarantine) = &self.quarantine {
            quarantine.keep(&rejection, &bytes)?;
        }
        if self.shown.len() < MAX_SHOWN {
            self.shown.push(rejection);
        }
        Ok(())
    }
}
