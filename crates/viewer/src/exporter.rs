//! Keeps the exports and the summary up with the decisions, without making a decision wait for them.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow};
use whyslide_review::{ImageFolder, Job, has_stale_exports, merge};

use crate::server::locked;

/// How long the reviewer must pause.
const PAUSE: Duration = Duration::from_millis(1500);

pub(crate) struct Exporter {
    changes: mpsc::Sender<()>,
    shared: Arc<Shared>,
}

struct Shared {
    results: PathBuf,
    /// Whether a change is still to be exported. Held meanwhile, so that the program does not end part way.
    is_behind: Mutex<bool>,
    problem: Mutex<Option<String>>,
}

impl Shared {
    /// A merge goes on past a folder whose exports it cannot write, and only lists the reason.
    fn export(&self) -> Result<()> {
        let is_stale =
            |name: &str| ImageFolder::named(&self.results, name, Job::Mitoses).is_ok_and(|own| has_stale_exports(&own));
        let failure = merge(&self.results)?.into_iter().find_map(|row| row.error.filter(|_| is_stale(&row.folder)));
        failure.map_or(Ok(()), |reason| Err(anyhow!(reason)))
    }

    fn catch_up(&self, has_changed: bool) -> Result<()> {
        let mut is_behind = locked(&self.is_behind);
        // A viewer that was killed leaves its decisions saved and their exports stale.
        let folders = || ImageFolder::all(&self.results, Job::Mitoses).unwrap_or_default();
        *is_behind |= has_changed || folders().iter().any(has_stale_exports);
        let merged = if *is_behind { self.export() } else { Ok(()) };
        *is_behind = merged.is_err();
        *locked(&self.problem) = merged.as_ref().err().map(|error| format!("{error:#}"));
        merged
    }
}

impl Exporter {
    pub fn start(results: &Path) -> Self {
        let (changes, changed) = mpsc::channel();
        let shared = Arc::new(Shared { results: results.into(), is_behind: false.into(), problem: None.into() });
        let own = shared.clone();
        thread::spawn(move || {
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

    pub fn finish(&self) -> Result<()> {
        self.shared.catch_up(false)
    }
}
