//! Keeps the exports and the summary up with the decisions, without making a decision wait for them.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow};
use whyslide_job::locked;
use whyslide_results::{Entry, Libraries};

use crate::{flags::describe, mitosis::finish, pipeline::SummaryWriter};

/// How long the reviewer must pause.
const PAUSE: Duration = Duration::from_millis(1500);

pub(super) struct Exporter {
    changes: mpsc::Sender<()>,
    shared: Arc<Shared>,
}

struct Shared {
    summary: Arc<SummaryWriter>,
    /// Whether a change is still to be exported. Held meanwhile, so that the program does not end part way.
    is_behind: Mutex<bool>,
    problem: Mutex<Option<String>>,
}

impl Shared {
    fn has_entry(&self, test: fn(&Entry) -> bool) -> bool {
        self.summary.catalogue().entries().is_ok_and(|entries| entries.iter().any(|entry| test(entry)))
    }

    /// Finishes a run or a curation that was killed. Results that need nothing are not written to, since they may
    /// be on a share that is only readable.
    fn recover(&self) {
        let libraries = Libraries::open(self.summary.catalogue().results());
        let is_curating = libraries.and_then(|libraries| libraries.adopting()).is_ok_and(|library| library.is_some());
        if is_curating
            || self.has_entry(|entry| entry.is_being_replaced || entry.mitoses.is_some() && !entry.has_report)
        {
            *locked(&self.problem) = finish(&self.summary, &()).err().as_ref().map(describe);
        }
    }

    /// The summary goes on past a folder whose exports it cannot write, and only lists the reason.
    fn export(&self) -> Result<()> {
        let rows = self.summary.publish()?.rows;
        let entries = self.summary.catalogue().entries()?;
        let behind = entries.iter().filter(|entry| entry.needs_exports).map(|entry| entry.folder.name());
        let mut reasons = behind.filter_map(|name| rows.iter().find(|row| row.folder == name)?.error.clone());
        reasons.next().map_or(Ok(()), |reason| Err(anyhow!(reason)))
    }

    fn catch_up(&self, has_changed: bool) -> Result<()> {
        let mut is_behind = locked(&self.is_behind);
        // A viewer that was killed leaves its decisions saved and their exports behind.
        if !(*is_behind || has_changed || self.has_entry(|entry| entry.needs_exports)) {
            return Ok(());
        }
        let exported = self.export();
        *is_behind = exported.is_err();
        *locked(&self.problem) = exported.as_ref().err().map(describe);
        exported
    }
}

impl Exporter {
    pub fn start(summary: Arc<SummaryWriter>) -> Self {
        let (changes, changed) = mpsc::channel();
        let shared = Arc::new(Shared { summary, is_behind: false.into(), problem: None.into() });
        let own = shared.clone();
        thread::spawn(move || {
            own.recover();
            // The page shows what went wrong.
            own.catch_up(false).ok();
            while changed.recv().is_ok() {
                while changed.recv_timeout(PAUSE).is_ok() {}
                own.catch_up(true).ok();
            }
        });
        Self { changes, shared }
    }

    pub fn note_change(&self) {
        self.changes.send(()).ok();
    }

    /// Why the files on disk are behind the decisions.
    pub fn problem(&self) -> Option<String> {
        locked(&self.shared.problem).clone()
    }

    /// Also explains the slides that a detection finished before it was ended.
    pub fn finish(&self) -> Result<()> {
        self.shared.recover();
        self.shared.catch_up(false)
    }
}
