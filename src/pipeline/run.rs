//! The pipeline's steps, in order.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use whyslide_job::{Progress, Stopped, stop, until_stopped};
use whyslide_results::{ImageFolder, JobState, claim_folders, path_text};

use super::{
    batch::{Attempt, Batch},
    plan::{Plan, settings_stamp},
    summary::SummaryWriter,
    task::{Failures, Task},
};
use crate::{input::Input, region_files::RegionFiles};

/// How one input's job ended.
pub struct Outcome<T> {
    /// The input's path, as it was given.
    pub input: String,
    pub folder: ImageFolder,
    pub result: Result<T>,
    /// Whether an earlier run's result still stood.
    pub was_finished: bool,
}

/// Claims a folder for each input, does what is due, explains the results, and publishes the summary.
pub(crate) fn run<T: Task>(
    task: &T,
    inputs: &[Input],
    results: &Path,
    progress: &dyn Progress,
) -> Result<Vec<Outcome<T::Done>>> {
    let summary = SummaryWriter::open(results)?;
    let regions = RegionFiles::new(inputs);
    regions.check_classes(inputs)?;
    let claimed = claim(inputs, results)?;
    announce(task, claimed.par_iter().filter(|(_, folder)| !folder.has_result(T::JOB)))?;
    summary.publish()?;

    let work = until_stopped(|| {
        let attempts = Batch::new(task, &regions, &summary, progress).process(&claimed);
        let folders = claimed.iter().map(|(_, folder)| folder.clone()).collect();
        Ok((attempts, task.explain(summary.catalogue(), &folders, progress)?))
    });
    // Whatever became of the work, the table shows how far it got.
    let published = summary.publish();
    let (attempts, mut failures) = match work {
        Err(error) if error.is::<Stopped>() => stop(),
        work => work?,
    };
    for warning in published?.warnings {
        progress.note(&format!("warning: {warning}"));
    }
    let outcomes = claimed.into_iter().zip(attempts);
    Ok(outcomes.map(|(claim, attempt)| outcome::<T>(claim, attempt, &mut failures, &summary)).collect())
}

/// Only claims the folders, before the inputs go to separate jobs.
pub(crate) fn prepare<T: Task>(task: &T, inputs: &[Input], results: &Path) -> Result<()> {
    let summary = SummaryWriter::for_separate_jobs(results)?;
    let regions = RegionFiles::new(inputs);
    regions.check_classes(inputs)?;
    let claimed = claim(inputs, results)?;
    let is_due = |(input, folder): &&(&Input, ImageFolder)| {
        let plan = || Plan::new(task, input, folder, &regions, summary.catalogue());
        !folder.has_result(T::JOB) || plan().is_ok_and(|plan| !plan.is_done)
    };
    let due: Vec<_> = claimed.par_iter().filter(is_due).collect();
    announce(task, due.par_iter().copied())?;
    // The rows of results that the jobs will replace are taken out now, so that no job needs to touch the table.
    summary.withhold_awaited()
}

/// Notes the run's settings in folders that it has yet to reach, so that nothing finishes them with others unasked.
fn announce<'a, T: Task>(task: &T, claimed: impl ParallelIterator<Item = &'a (&'a Input, ImageFolder)>) -> Result<()> {
    claimed.try_for_each(|(input, folder)| {
        let awaited = Some(settings_stamp(task, input.region.is_some()));
        folder.update_state(T::JOB, |state| JobState { awaited: awaited.clone(), ..state })
    })
}

/// Only does the work for one of the `inputs`. It fails only if the outcome could not be put on record.
pub(crate) fn run_job<T: Task>(
    task: &T,
    input: &Input,
    inputs: &[Input],
    results: &Path,
    progress: &dyn Progress,
) -> Result<Outcome<T::Done>> {
    let summary = SummaryWriter::for_separate_jobs(results)?;
    let regions = RegionFiles::new(inputs);
    let mut claimed = claim(std::slice::from_ref(input), results)?;
    let attempt = Batch::new(task, &regions, &summary, progress).process(&claimed).remove(0);
    let claim = claimed.remove(0);
    match attempt {
        Err(error) if !claim.1.state(T::JOB).is_ok_and(|state| state.failure.is_some()) => Err(error),
        attempt => Ok(outcome::<T>(claim, attempt, &mut Failures::new(), &summary)),
    }
}

/// Each input with its folder. Of two paths to one file, the first stays.
fn claim<'a>(inputs: &'a [Input], results: &Path) -> Result<Vec<(&'a Input, ImageFolder)>> {
    let folders = claim_folders(results, &inputs.iter().map(|input| &*input.path).collect::<Vec<_>>())?;
    folders.iter().try_for_each(ImageFolder::recover)?;
    let mut seen = HashSet::new();
    Ok(inputs.iter().zip(folders).filter(|(_, folder)| seen.insert(folder.clone())).collect())
}

fn outcome<T: Task>(
    (input, folder): (&Input, ImageFolder),
    attempt: Result<Attempt>,
    failures: &mut Failures,
    summary: &SummaryWriter,
) -> Outcome<T::Done> {
    let was_finished = attempt.as_ref().is_ok_and(|attempt| attempt.was_finished);
    let result = attempt.and_then(|attempt| {
        failures.remove(&folder).map_or(Ok(()), Err)?;
        let entry = summary.catalogue().entry(&folder);
        let is_ours = folder.state(T::JOB)?.stamp == Some(attempt.stamp);
        ensure!(is_ours, "another run has replaced its result meanwhile");
        T::result_in(&entry)
            .with_context(|| entry.failure.clone().unwrap_or("another run is replacing its result".into()))
    });
    Outcome { input: path_text(&input.path), folder, result, was_finished }
}
