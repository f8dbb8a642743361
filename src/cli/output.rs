//! Printing results, and the exit status.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use serde::Serialize;

use super::progress::Bars;
use crate::{Outcome, dataset::OverlapWarning, flags::describe, results::Job};

pub enum Status {
    AllDone,
    SomeFailed,
}

impl Status {
    pub fn failed_if(any_failed: bool) -> Self {
        if any_failed { Self::SomeFailed } else { Self::AllDone }
    }
}

/// Prints a line of results. Unlike `println!`, it does not panic when the reader has left.
macro_rules! say {
    ($($argument:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($argument)*)))?
    };
}
pub(super) use say;

pub fn say_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// A number, or a dash where there is none.
pub fn shown(value: Option<f64>, digits: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.digits$}"))
}

pub fn warn_of_overlap(warnings: &[OverlapWarning]) {
    warnings.iter().for_each(|warning| eprintln!("warning: overlap with training data. {}", warning.message));
}

/// Prints a line for each input. `summarise` gives its summary and any warning.
pub fn list<T>(
    outcomes: &[Outcome<T>],
    job: Job,
    results: &Path,
    bars: &Bars,
    summarise: fn(&T) -> (String, Option<&String>),
) -> Result<Status> {
    bars.clear();
    for Outcome { input, folder, result, was_finished } in outcomes {
        match result.as_ref().map(summarise) {
            Ok((summary, warning)) => {
                // A separate job leaves the report to a later step.
                let report = folder.report(job);
                say!(
                    "{input}: {summary}, {}{}",
                    if report.exists() { &report } else { report.parent().unwrap_or(&report) }.display(),
                    if *was_finished { " (already done)" } else { "" }
                );
                if let Some(warning) = warning {
                    eprintln!("warning: {input}: {warning}");
                }
            }
            Err(error) => eprintln!("error: {input}: {}", describe(error)),
        }
    }
    if outcomes.len() > 1 {
        say!("All results: {}", results.join("index.html").display());
    }
    Ok(Status::failed_if(outcomes.iter().any(|outcome| outcome.result.is_err())))
}
