//! Keeps a bucket level with the archive, and takes sealed packs off the local disk once they are there.

use std::{collections::BTreeSet, fs, sync::Arc};

use super::{
    Files, Packs,
    bucket::{Bucket, Link, PART_BYTES, STATE, State, VERSION, json, part_path},
    names::{JOURNALS, PACKS, PackName, Snapshot, segment_path},
    table,
};
use crate::{Error, Result, disk};

pub(super) struct Publisher {
    bucket: Arc<Bucket>,
    /// Packs that this process has seen in the bucket, though its state may not name them yet.
    uploaded: BTreeSet<PackName>,
    /// When it was last level.
    level: Option<Snapshot>,
}

impl Publisher {
    pub(super) fn new(bucket: Arc<Bucket>) -> Self {
        Self { bucket, uploaded: BTreeSet::new(), level: None }
    }

    /// Sends one sealed pack, or else all the rest. Gives whether more is due.
    pub(super) fn step(&mut self, files: &Files) -> Result<bool> {
        files.sealer.while_paused(|| {
            let (packs, snapshot) = (&*files.packs, files.snapshot()?);
            if self.level.as_ref() == Some(&snapshot) {
                return Ok(false);
            }
            let settings = self.bucket.settings.clone();
            let published = Some(blake3::hash(&json(&(&settings.endpoint, &settings.url, &snapshot))).to_string());
            let mut link = Link::load(&packs.archive)?;
            let is_leaving = |&name: &PackName| !settings.keep_local && packs.path(name, "gz").exists();
            let leaving: Vec<_> = snapshot.sealed.iter().copied().filter(is_leaving).collect();
            if link.published != published || !leaving.is_empty() {
                let old = self.claim(packs, &mut link, &snapshot)?;
                // The bucket's word is not taken for a pack whose last other copy is about to go.
                let is_due = |name: &&PackName| {
                    !self.uploaded.contains(name)
                        && (old.snapshot.sealed.binary_search(name).is_err() || leaving.binary_search(name).is_ok())
                };
                if let Some(&name) = snapshot.sealed.iter().find(is_due) {
                    return self.upload(packs, name).map(|()| true);
                }
                self.send_growth(packs, &old.snapshot, &snapshot)?;
                self.write_state(packs, &mut link, Some(old.token), snapshot.clone())?;
                if self.level.as_ref().is_none_or(|level| level.packs() != snapshot.packs()) {
                    self.delete_superseded(&snapshot)?;
                }
                Link { published, ..link }.save(&packs.archive)?;
            }
            let is_fetching = place_copies(packs, &self.bucket)?;
            self.level = (!is_fetching).then_some(snapshot);
            Ok(is_fetching)
        })
    }

    /// Gives the bucket's state, if this archive follows on from it. An empty bucket is made this archive's.
    fn claim(&mut self, packs: &Packs, link: &mut Link, snapshot: &Snapshot) -> Result<State> {
        let url = self.bucket.settings.url.clone();
        match self.bucket.state()? {
            Some(state) if link.tokens.contains(&state.token) => Ok(state),
            Some(_) => Err(Error::Refused(format!(
                "{url} has been written by another node, or by a later state of this one: \
                 set read_only to serve from it, or name another url"
            ))),
            None if snapshot.sealed.iter().any(|&name| !packs.path(name, "gz").exists()) => {
                Err(Error::Bucket(format!("{url} does not have this node's archive")))
            }
            None => {
                self.uploaded.clear();
                self.write_state(packs, link, None, Snapshot::default())
            }
        }
    }

    fn write_state(&self, packs: &Packs, link: &mut Link, old: Option<String>, snapshot: Snapshot) -> Result<State> {
        let draw = || format!("{:032x}", rand::random::<u128>());
        let state =
            State { version: VERSION, archive: link.archive.get_or_insert_with(draw).clone(), token: draw(), snapshot };
        // Whether or not the bucket takes it, the next state follows on from one of the two.
        (link.tokens, link.published) = (old.into_iter().chain([state.token.clone()]).collect(), None);
        link.save(&packs.archive)?;
        self.bucket.put(STATE, json(&state)).map(|()| state)
    }

    fn upload(&mut self, packs: &Packs, name: PackName) -> Result<()> {
        let (pack_hash, path) = (packs.table(name)?.pack_hash, packs.path(name, "gz"));
        let table = disk::read(&packs.path(name, "table"), 0..u64::MAX)?;
        // The table goes last, so it shows that an earlier try went through.
        if self.bucket.find(&name.path("table"))?.as_ref() != Some(&table)
            || self.bucket.length(&name.path("gz"))? != Some(disk::length(&path)?)
        {
            if table::hash_of(&path)? != pack_hash {
                return Err(Error::DamagedFile(path));
            }
            self.bucket.put(&name.path("gz"), disk::read(&path, 0..u64::MAX)?)?;
            self.bucket.put(&name.path("table"), table)?;
        }
        self.uploaded.insert(name);
        Ok(())
    }

    /// What is replaced only grows, so a reader of the old state still finds all that it names.
    fn send_growth(&self, packs: &Packs, old: &Snapshot, new: &Snapshot) -> Result<()> {
        for &(name, length) in new.unsealed.iter().filter(|pack| !old.unsealed.contains(pack)) {
            let sent = old.unsealed.iter().find(|pack| pack.0 == name && pack.1 < length).map_or(0, |pack| pack.1);
            for part in sent / PART_BYTES..length.div_ceil(PART_BYTES) {
                let bytes =
                    disk::read(&packs.path(name, "gz"), part * PART_BYTES..length.min((part + 1) * PART_BYTES))?;
                self.bucket.put(&part_path(name, part), bytes)?;
            }
        }
        for &(segment, length) in new.journal.iter().filter(|segment| !old.journal.contains(segment)) {
            for path in JOURNALS.map(|copy| segment_path(copy, segment)) {
                self.bucket.put(&path, disk::read(&packs.archive.join(&path), 0..length)?)?;
            }
        }
        Ok(())
    }

    /// Only an older generation of a current pack is ever deleted.
    fn delete_superseded(&self, snapshot: &Snapshot) -> Result<()> {
        for object in self.bucket.list(PACKS)? {
            let file_name = object.rsplit('/').next().unwrap_or_default();
            let whole_name = file_name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('.');
            let is_superseded = PackName::of_either(whole_name).is_some_and(|old| {
                let next = snapshot.sealed.get(snapshot.sealed.partition_point(|&name| name <= old));
                next.is_some_and(|next| next.first == old.first)
            });
            is_superseded.then(|| self.bucket.delete(&object)).transpose()?;
        }
        Ok(())
    }
}

/// For when every sealed pack is in the bucket: deletes the local copies or, if they are to be kept, fetches one.
/// Gives whether it did the latter.
pub(super) fn place_copies(packs: &Packs, bucket: &Bucket) -> Result<bool> {
    for name in packs.names().into_iter().filter(|name| name.is_sealed()) {
        match (bucket.settings.keep_local, fs::exists(packs.path(name, "gz")).unwrap_or(false)) {
            (true, false) => return packs.fetch(name),
            (false, true) => packs.drop_local_copy(name)?,
            _ => {}
        }
    }
    Ok(false)
}
