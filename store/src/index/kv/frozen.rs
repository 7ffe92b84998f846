//! Changed rows that take no more changes, and are being written as a run.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::{pending::Pending, runs::Runs};
use crate::base::error::{Error, Result};

pub(super) struct Frozen {
    pub(super) rows: Arc<Pending>,
    runs: Arc<Runs>,
    writing: Mutex<Writing>,
}

enum Writing {
    /// The writing has not begun, or has failed.
    Due,
    Underway(JoinHandle<Result<()>>),
    Done,
}

impl Frozen {
    pub(super) fn new(rows: Pending, runs: Arc<Runs>) -> Self {
        Self { rows: Arc::new(rows), runs, writing: Mutex::new(Writing::Due) }
    }

    /// Begins the writing on another thread. If there is none to be had, the writing stays due.
    pub(super) fn begin_writing(&mut self) {
        let rows = self.rows.clone();
        let runs = self.runs.clone();
        if let Ok(thread) = thread::Builder::new().name("flush".into()).spawn(move || write(&rows, &runs)) {
            *self.writing.get_mut() = Writing::Underway(thread);
        }
    }

    /// Whether a thread was given the writing, and has come to an end.
    pub(super) fn has_thread_ended(&self) -> bool {
        matches!(&*self.writing.lock(), Writing::Underway(thread) if thread.is_finished())
    }

    /// Returns once the rows are in a run. If that fails, the next call tries again.
    pub(super) fn finish_writing(&self) -> Result<()> {
        let mut writing = self.writing.lock();
        match std::mem::replace(&mut *writing, Writing::Due) {
            Writing::Due => write(&self.rows, &self.runs)?,
            Writing::Underway(thread) => {
                thread.join().map_err(|_| Error::IndexUnavailable("writing it panicked".into()))??
            }
            Writing::Done => {}
        }
        *writing = Writing::Done;
        Ok(())
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // The folder must not be written to once its map has been closed.
        if let Writing::Underway(thread) = std::mem::replace(self.writing.get_mut(), Writing::Due) {
            thread.join().ok();
        }
    }
}

fn write(rows: &Pending, runs: &Arc<Runs>) -> Result<()> {
    runs.add(|writer| {
        for (key, value) in rows.in_order() {
            writer.push(key, value)?;
        }
        Ok(())
    })
}
