//! One detection at a time, in the background.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use whyslide_job::Progress;
use whyslide_slide::GivenScale;

use crate::server::{App, locked};

#[derive(Clone, Default, Serialize)]
pub(crate) struct Status {
    running: bool,
    stopped: bool,
    images: Vec<String>,
    stage: String,
    /// Of the stage.
    share: f64,
    seconds_left: Option<f64>,
    error: Option<String>,
    #[serde(skip)]
    steps: usize,
    #[serde(skip)]
    began: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Detection(Mutex<Status>);

impl Detection {
    pub fn status(&self) -> Status {
        locked(&self.0).clone()
    }

    pub fn stop(&self) {
        let mut status = locked(&self.0);
        status.stopped |= status.running;
    }

    pub fn start(app: &Arc<App>, images: Vec<(PathBuf, GivenScale)>) -> Result<()> {
        let mut status = locked(&app.detection.0);
        ensure!(!status.running, "a detection is running already");
        let paths = images.iter().map(|(path, _)| path.to_string_lossy().into()).collect();
        *status = Status { running: true, images: paths, stage: "Starting".into(), ..Status::default() };
        let app = app.clone();
        thread::spawn(move || {
            let (_rewriting, is_stopped) = (locked(&app.rewriting), || locked(&app.detection.0).stopped);
            let result = catch_unwind(AssertUnwindSafe(|| app.models.detect(&images, &app.detection, &is_stopped)));
            let error = result.unwrap_or_else(|_| Err(anyhow!("whyslide crashed; please report that"))).err();
            let mut status = locked(&app.detection.0);
            (status.running, status.error) = (false, error.map(|error| format!("{error:#}")));
            // The run's summary may have missed a decision made meanwhile.
            app.exporter.note_change();
        });
        Ok(())
    }
}

impl Progress for Detection {
    fn begin(&self, stage: &str, steps: usize) {
        let status = &mut *locked(&self.0);
        (status.stage, status.steps, status.began) = (stage.into(), steps, Some(Instant::now()));
        (status.share, status.seconds_left) = (0., None);
    }

    fn advance(&self, steps: usize) {
        let mut status = locked(&self.0);
        status.share = (status.share + steps as f64 / status.steps.max(1) as f64).min(1.);
        let left = |began: Instant| began.elapsed().as_secs_f64() * (1. / status.share - 1.);
        status.seconds_left = status.began.map(left).filter(|seconds| seconds.is_finite());
    }
}
