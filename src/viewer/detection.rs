//! How the one detection in the background is going.

use std::{sync::Mutex, time::Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use whyslide_job::{Progress, locked, stop};
use whyslide_results::path_text;

use crate::{Input, flags::describe};

#[derive(Clone, Default, Serialize)]
pub(super) struct Status {
    running: bool,
    stopped: bool,
    images: Vec<String>,
    stage: String,
    /// How much of the stage is done.
    share: f64,
    seconds_left: Option<f64>,
    error: Option<String>,
    #[serde(skip)]
    steps: usize,
    #[serde(skip)]
    began: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Detection(Mutex<Status>);

impl Detection {
    pub fn status(&self) -> Status {
        locked(&self.0).clone()
    }

    pub fn start<'a>(&self, inputs: impl Iterator<Item = &'a Input>) -> Result<()> {
        let mut status = locked(&self.0);
        ensure!(!status.running, "a detection is running already");
        let images = inputs.map(|input| path_text(&input.path)).collect();
        *status = Status { running: true, images, stage: "Starting".into(), ..Status::default() };
        Ok(())
    }

    /// The detection ends at its next report of progress.
    pub fn stop(&self) {
        let mut status = locked(&self.0);
        status.stopped |= status.running;
    }

    pub fn end(&self, outcome: Result<()>) {
        let mut status = locked(&self.0);
        status.running = false;
        status.error = outcome.err().as_ref().map(describe);
    }
}

impl Progress for Detection {
    fn begin(&self, stage: &str, steps: usize) {
        let status = &mut *locked(&self.0);
        status.stage = stage.into();
        status.steps = steps;
        status.began = Some(Instant::now());
        status.share = 0.;
        status.seconds_left = None;
    }

    fn advance(&self, steps: usize) {
        let mut status = locked(&self.0);
        if status.stopped {
            drop(status);
            stop();
        }
        status.share = (status.share + steps as f64 / status.steps.max(1) as f64).min(1.);
        let left = |began: Instant| began.elapsed().as_secs_f64() * (1. / status.share - 1.);
        status.seconds_left = status.began.map(left).filter(|seconds| seconds.is_finite());
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        describe(error)
    }
}
