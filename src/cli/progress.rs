use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

/// How often a log file gets a line in place of the bar.
const LOG_EVERY: Duration = Duration::from_secs(30);

/// Progress on standard error.
pub struct Bars {
    bar: ProgressBar,
    last_logged: Mutex<Instant>,
}

impl Bars {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}% {eta} left {msg}")
            .expect("the template is valid");
        Self {
            bar: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
            last_logged: Mutex::new(Instant::now()),
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Progress for Bars {
    fn begin(&self, stage: &str, steps: usize) {
        self.bar.reset();
        self.bar.set_length(steps as u64);
        self.bar.set_prefix(stage.to_owned());
        self.bar.set_message("");
    }

    fn advance(&self, steps: usize) {
        let bar = &self.bar;
        bar.inc(steps as u64);
        if let Ok(mut last) = self.last_logged.try_lock()
            && bar.is_hidden()
            && last.elapsed() >= LOG_EVERY
        {
            *last = Instant::now();
            let (done, all) = (bar.position().max(1), bar.length().unwrap_or(0).max(1));
            // The bar's own estimate follows the last few seconds, and is far off when steps come in bursts.
            let left = bar.elapsed().mul_f64(all.saturating_sub(done) as f64 / done as f64);
            eprintln!("{}: {}%, {} left {}", bar.prefix(), 100 * done / all, HumanDuration(left), bar.message());
        }
    }

    fn status(&self, text: &str) {
        self.bar.set_message(text.to_owned());
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        crate::flags::describe(error)
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| eprintln!("{text}"));
    }
}
