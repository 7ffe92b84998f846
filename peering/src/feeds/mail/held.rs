//! Mail that awaits its author's confirmation: a folder for each sender, and a file for each mail.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use compeer_protocol::GroupName;

use super::inbound::{MailError, group_list};
use crate::base::host::now_ms;

const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const MAX_SENDERS: usize = 1000;
const MAX_FROM_ONE: usize = 10;
/// A file with this extension has the mail's groups in its first line. A file without it has only the mail.
const WITH_GROUPS: &str = "groups-and-mail";

/// The mails of one sender that await confirmation.
pub(super) struct HeldMail<'a> {
    /// The folder that contains the folders of all senders.
    parent: &'a Path,
    folder: PathBuf,
}

/// One mail that awaits confirmation, with the groups that it was sent to.
pub(super) struct Waiting {
    pub(super) groups: Option<Vec<GroupName>>,
    pub(super) mail: Vec<u8>,
}

impl<'a> HeldMail<'a> {
    pub(super) fn new(parent: &'a Path, token: &str) -> Self {
        Self { parent, folder: parent.join(token) }
    }

    /// Makes room for one more mail, and gives whether its sender has been asked to confirm already.
    ///
    /// Age alone deletes nothing, since the clock may be wrong. Old mail goes when its place is needed.
    pub(super) fn make_room(&self) -> Result<bool, MailError> {
        fs::create_dir_all(self.parent)?;
        if self.folder.try_exists()? && has_lapsed(&self.folder)? {
            self.remove()?;
        }
        match self.files()?.len() {
            0 => {}
            MAX_FROM_ONE.. => {
                return Err(MailError::Refused("your earlier mail still awaits your confirmation".into()));
            }
            _ => return Ok(true),
        }
        let senders = paths_in(self.parent)?;
        if senders.len() < MAX_SENDERS {
            return Ok(false);
        }
        for folder in senders {
            if has_lapsed(&folder)? {
                fs::remove_dir_all(folder)?;
                return Ok(false);
            }
        }
        Err(MailError::Later("too much mail awaits confirmation".into()))
    }

    pub(super) fn add(&self, mail: &[u8], groups: &[GroupName]) -> Result<(), MailError> {
        let contents = [group_list(groups).as_bytes(), b"\n", mail].concat();
        let name = format!("{:020}{}.{WITH_GROUPS}", now_ms(), &blake3::hash(&contents).to_hex()[..16]);
        fs::create_dir_all(&self.folder)?;
        Ok(compeer_store::write_whole(&self.folder.join(name), &contents)?)
    }

    /// The files of this sender's mails, oldest first.
    pub(super) fn files(&self) -> io::Result<Vec<PathBuf>> {
        if self.folder.try_exists()? { paths_in(&self.folder) } else { Ok(Vec::new()) }
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        if self.folder.try_exists()? { fs::remove_dir_all(&self.folder) } else { Ok(()) }
    }
}

impl Waiting {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let contents = fs::read(path)?;
        let has_groups = path.extension().is_some_and(|extension| extension == WITH_GROUPS);
        let Some(end) = memchr::memchr(b'\n', &contents).filter(|_| has_groups) else {
            return Ok(Self { groups: None, mail: contents });
        };
        let groups = contents[..end].split(|&byte| byte == b',').map(GroupName::from_bytes).collect();
        Ok(Self { groups, mail: contents[end + 1..].to_vec() })
    }
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Whether a folder is older than its lifetime. One that is dated as far ahead has lapsed too, or a clock that was set
/// back would keep every place taken.
fn has_lapsed(folder: &Path) -> io::Result<bool> {
    let distance = folder.metadata()?.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
    Ok(distance > LIFETIME)
}
