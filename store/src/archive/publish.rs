//! Keeps a bucket up to date with the archive, and takes sealed packs off the local disk once they are there.
//!
//! An upload may take many minutes, so sealing is paused only while files are opened or deleted.
//! Every upload is on the condition that the object is as it was while the bucket's state was this archive's.
//! So a node that has been taken over from cannot overwrite what its successor wrote.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    os::unix::fs::FileExt,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    bucket::{Bucket, PART_BYTES, Seen, part_path},
    local::LocalFiles,
    names::{JOURNALS, PACKS, PackName, Snapshot, segment_path},
    packs::Packs,
    state::{Link, State, json},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
};

/// A bucket that keeps versions keeps a copy of each growing object per upload, so uploads to it are this far apart.
const VERSIONED_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Publisher {
    bucket: Arc<Bucket>,
    /// Packs that this process has seen in the bucket, though its state may not name them yet.
    uploaded: BTreeSet<PackName>,
    /// Objects as this process has written them since the list of packs last changed.
    written: HashMap<String, Seen>,
    /// The archive's files when the bucket last had all of them.
    last_sent: Option<Snapshot>,
    /// Until this time, nothing is sent if the files have only grown.
    pause_ends: Option<Instant>,
}

/// What is to be published.
struct Publication {
    snapshot: Snapshot,
    /// The snapshot's unsealed packs, which stay readable should they be sealed meanwhile.
    unsealed: Vec<File>,
    /// Sealed packs that are to leave the local disk.
    leaving: Vec<PackName>,
}

impl Publisher {
    pub(super) fn new(bucket: Arc<Bucket>) -> Self {
        Self { bucket, uploaded: BTreeSet::new(), written: HashMap::new(), last_sent: None, pause_ends: None }
    }

    /// Has the next step send whatever is waiting. Gives whether anything may have been held back.
    pub(super) fn end_pause(&mut self) -> bool {
        self.pause_ends.take().is_some()
    }

    /// Sends one sealed pack or, if none is waiting, everything else. Gives whether another step is due.
    pub(super) fn step(&mut self, files: &LocalFiles) -> Result<bool> {
        let Some(publication) = files.sealer.while_paused(|| self.prepare(files))? else { return Ok(false) };
        let Publication { snapshot, leaving, .. } = &publication;
        let packs = &*files.packs;
        let settings = &self.bucket.settings;
        let published = Some(blake3::hash(&json(&(&settings.endpoint, &settings.url, snapshot))).to_string());
        let is_due = Link::load(&packs.archive)?.published != published || !leaving.is_empty();
        if is_due {
            let old = self.claim(packs, snapshot)?;
            if let Some(name) = self.next_to_upload(&old.snapshot, &publication) {
                self.upload(files, name)?;
                return Ok(true);
            }
            self.publish(packs, &old, &publication)?;
            self.clean_up(files, &publication)?;
            Link { published, ..Link::load(&packs.archive)? }.save(&packs.archive)?;
        }
        if self.bucket.settings.keep_local && files.sealer.while_paused(|| fetch_one(packs))? {
            self.last_sent = None;
            return Ok(true);
        }
        if is_due && self.bucket.keeps_versions() {
            self.pause_ends = Some(Instant::now() + VERSIONED_PAUSE);
        }
        // Packs that were sealed or erased from meanwhile are not left to the next call, which may never come.
        let have_packs_changed = snapshot.packs() != packs.names();
        self.last_sent = Some(publication.snapshot);
        Ok(have_packs_changed)
    }

    /// Deletes what a publication has made needless: local copies of sealed packs, and old generations in the bucket.
    fn clean_up(&mut self, files: &LocalFiles, publication: &Publication) -> Result<()> {
        files.sealer.while_paused(|| drop_local_copies(&files.packs, &publication.leaving))?;
        if !self.has_same_packs(&publication.snapshot) {
            self.written.clear();
            self.delete_superseded(&publication.snapshot)?;
        }
        Ok(())
    }

    /// Gathers what is to be published, or gives `None` if nothing is due. Call it while sealing is paused.
    fn prepare(&self, files: &LocalFiles) -> Result<Option<Publication>> {
        let snapshot = files.snapshot()?;
        let is_pausing = self.pause_ends.is_some_and(|end| Instant::now() < end) && self.has_same_packs(&snapshot);
        if is_pausing || self.last_sent.as_ref() == Some(&snapshot) {
            return Ok(None);
        }
        let mut unsealed = Vec::new();
        for &(name, _) in &snapshot.unsealed {
            let path = files.packs.path(name, "gz");
            unsealed.push(File::open(&path).at(&path)?);
        }
        let is_leaving = |&name: &PackName| !self.bucket.settings.keep_local && files.packs.path(name, "gz").exists();
        let leaving = snapshot.sealed.iter().copied().filter(is_leaving).collect();
        Ok(Some(Publication { snapshot, unsealed, leaving }))
    }

    fn has_same_packs(&self, snapshot: &Snapshot) -> bool {
        self.last_sent.as_ref().is_some_and(|last_sent| last_sent.packs() == snapshot.packs())
    }

    /// Gives the bucket's state, if this archive follows on from it. An empty bucket is made this archive's.
    fn claim(&mut self, packs: &Packs, snapshot: &Snapshot) -> Result<State> {
        if let Some(state) = self.own_state(packs)? {
            return Ok(state);
        }
        if snapshot.sealed.iter().any(|&name| !packs.path(name, "gz").exists()) {
            return Err(Error::Bucket(format!("{} does not have this node's archive", self.bucket.settings.url)));
        }
        self.uploaded.clear();
        self.written.clear();
        State::write(&self.bucket, &packs.archive, None, Snapshot::default())?.ok_or_else(|| self.conflict(packs))
    }

    /// Reads the bucket's state, if it has one. Fails if this archive does not follow on from that state.
    fn own_state(&self, packs: &Packs) -> Result<Option<State>> {
        let tokens = Link::load(&packs.archive)?.tokens;
        match State::read(&self.bucket)? {
            Some(state) if !tokens.contains(&state.token) => Err(Error::Refused(format!(
                "{} has been written by another node, or by a later state of this one: \
                 set read_only to serve from it, or name another url",
                self.bucket.settings.url
            ))),
            state => Ok(state),
        }
    }

    /// Gives the error for an upload that was refused because the object had changed.
    fn conflict(&self, packs: &Packs) -> Error {
        match self.own_state(packs) {
            Ok(_) => Error::Bucket(format!("{}: an object changed while it was written", self.bucket.settings.url)),
            Err(error) => error,
        }
    }

    fn put(&mut self, packs: &Packs, name: String, bytes: Vec<u8>) -> Result<()> {
        let seen = match self.written.remove(&name) {
            Some(seen) => seen,
            None => {
                // The object is looked at before the state is checked. A successor takes the state first, so none of
                // its objects can pass for ours.
                let seen = self.bucket.see(&name)?;
                self.own_state(packs)?;
                seen
            }
        };
        let written = self.bucket.replace(&name, bytes, &seen)?.ok_or_else(|| self.conflict(packs))?;
        self.written.insert(name, written);
        Ok(())
    }

    fn next_to_upload(&self, old: &Snapshot, publication: &Publication) -> Option<PackName> {
        // A pack whose local copy is about to be deleted is checked in the bucket, even if the bucket's state names it.
        let is_due = |name: &PackName| {
            old.sealed.binary_search(name).is_err() || publication.leaving.binary_search(name).is_ok()
        };
        publication.snapshot.sealed.iter().copied().find(|name| !self.uploaded.contains(name) && is_due(name))
    }

    fn upload(&mut self, files: &LocalFiles, name: PackName) -> Result<()> {
        let packs = &*files.packs;
        let Some((pack, table)) = files.sealer.while_paused(|| read_sealed(packs, name))? else { return Ok(()) };
        // The table goes last, so it shows that an earlier try went through.
        let is_there = self.bucket.find(&name.path("table"))?.as_ref() == Some(&table)
            && self.bucket.length(&name.path("gz"))? == Some(pack.bytes.len() as u64);
        if !is_there {
            if !pack.is_sound {
                return Err(Error::DamagedFile(packs.path(name, "gz")));
            }
            self.put(packs, name.path("gz"), pack.bytes)?;
            self.put(packs, name.path("table"), table)?;
        }
        self.uploaded.insert(name);
        Ok(())
    }

    /// Sends what has grown, and then the state that names it.
    fn publish(&mut self, packs: &Packs, old: &State, publication: &Publication) -> Result<()> {
        if old.snapshot == publication.snapshot {
            return Ok(());
        }
        self.send_growth(packs, &old.snapshot, publication)?;
        match State::write(&self.bucket, &packs.archive, Some(old), publication.snapshot.clone())? {
            Some(_) => Ok(()),
            None => Err(self.conflict(packs)),
        }
    }

    /// Sends the unsealed packs and journal segments that have grown. They only grow, so a reader of the old state
    /// still finds all that it names.
    fn send_growth(&mut self, packs: &Packs, old: &Snapshot, publication: &Publication) -> Result<()> {
        let new = &publication.snapshot;
        for (&(name, length), file) in new.unsealed.iter().zip(&publication.unsealed) {
            if old.unsealed.contains(&(name, length)) {
                continue;
            }
            let earlier = old.unsealed.iter().find(|&&(old_name, old_length)| old_name == name && old_length < length);
            let sent = earlier.map_or(0, |&(_, old_length)| old_length);
            for part in sent / PART_BYTES..length.div_ceil(PART_BYTES) {
                let start = part * PART_BYTES;
                let mut bytes = vec![0; PART_BYTES.min(length - start) as usize];
                file.read_exact_at(&mut bytes, start).at(&packs.path(name, "gz"))?;
                self.put(packs, part_path(name, part), bytes)?;
            }
        }
        for &(segment, length) in new.journal.iter().filter(|segment| old.journal.binary_search(segment).is_err()) {
            for path in JOURNALS.map(|copy| segment_path(copy, segment)) {
                let bytes = disk::read(&packs.archive.join(&path), 0..length)?;
                self.put(packs, path, bytes)?;
            }
        }
        Ok(())
    }

    /// Deletes older generations of current packs from the bucket. Nothing else is ever deleted there.
    fn delete_superseded(&self, snapshot: &Snapshot) -> Result<()> {
        for object in self.bucket.list(PACKS)? {
            let file_name = object.rsplit('/').next().unwrap_or_default();
            // The name of an unsealed pack's part ends in a dot and the part's number.
            let whole_name = file_name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('.');
            let is_superseded = PackName::of_pack_or_table(whole_name).is_some_and(|old| {
                let next = snapshot.sealed.get(snapshot.sealed.partition_point(|&name| name <= old));
                next.is_some_and(|next| next.first == old.first)
            });
            if is_superseded {
                self.bucket.delete(&object)?;
            }
        }
        Ok(())
    }
}

struct LocalPack {
    bytes: Vec<u8>,
    /// Whether the pack's hash is the one that its table records.
    is_sound: bool,
}

/// Reads a sealed pack and its table. Gives `None` if a later generation has replaced them.
fn read_sealed(packs: &Packs, name: PackName) -> Result<Option<(LocalPack, Vec<u8>)>> {
    if !packs.names().contains(&name) {
        return Ok(None);
    }
    let pack_hash = packs.table(name)?.pack_hash;
    let bytes = disk::read(&packs.local_copy(name)?.path, 0..u64::MAX)?;
    let is_sound = blake3::hash(&bytes) == pack_hash;
    Ok(Some((LocalPack { bytes, is_sound }, disk::read(&packs.path(name, "table"), 0..u64::MAX)?)))
}

/// Fetches a sealed pack that is not on the local disk. Gives whether there was one.
fn fetch_one(packs: &Packs) -> Result<bool> {
    match packs.names().into_iter().find(|&name| name.is_sealed() && !packs.path(name, "gz").exists()) {
        Some(name) => packs.fetch(name),
        None => Ok(false),
    }
}

/// Deletes the local copies of sealed packs or, with `keep_local`, fetches one that is missing.
/// Gives whether it fetched one. Every sealed pack must be in the bucket.
pub(super) fn place_copies(packs: &Packs, bucket: &Bucket) -> Result<bool> {
    if bucket.settings.keep_local {
        return fetch_one(packs);
    }
    let mut local = packs.names();
    local.retain(|&name| name.is_sealed() && packs.path(name, "gz").exists());
    drop_local_copies(packs, &local)?;
    Ok(false)
}

fn drop_local_copies(packs: &Packs, names: &[PackName]) -> Result<()> {
    for &name in names {
        packs.drop_local_copy(name)?;
    }
    Ok(())
}
