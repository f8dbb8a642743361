//! Makes the results that are due, and commits them to their folders.

use std::{
    collections::HashSet,
    sync::{Mutex, OnceLock},
    time::Instant,
};

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use whyslide_job::{Advance, Progress, catch_panic, in_shares, locked, stop, until_stopped};
use whyslide_results::{Draft, ImageFolder, Job, JobState, review::ReviewIndex};
use whyslide_store::Lock;

use super::{groups::groups, plan::Plan, summary::SummaryWriter, task::Task};
use crate::{input::Input, region_files::RegionFiles};

/// Each commit rewrites the summary. Waiting this many times as long as the last took keeps that a small share of
/// the work, however many rows there are.
const COMMIT_SPACING: u32 = 20;
/// Each waiting result holds a file open, and a Mac allows 256.
const MOST_WAITING: usize = 96;
/// How many inputs are checked at once. Checking all first would leave a large cohort without progress for long.
const PLANNED_AT_ONCE: usize = 64;

/// A successful attempt: the result's stamp, and whether it was already there.
pub(super) struct Attempt {
    pub stamp: String,
    pub was_finished: bool,
}

/// A result that is written, and not yet in place.
struct Waiting {
    index: usize,
    draft: Draft,
    _reservation: Lock,
}

pub(super) struct Batch<'a, T> {
    task: &'a T,
    regions: &'a RegionFiles,
    summary: &'a SummaryWriter,
    progress: &'a dyn Progress,
    /// Read when the first image is met that is new to its folder.
    reviews: OnceLock<Option<ReviewIndex>>,
    waiting: Mutex<Vec<Waiting>>,
    /// The inputs whose results could not be put in place, by index.
    uncommitted: Mutex<Vec<(usize, anyhow::Error)>>,
}

impl<'a, T: Task> Batch<'a, T> {
    pub fn new(task: &'a T, regions: &'a RegionFiles, summary: &'a SummaryWriter, progress: &'a dyn Progress) -> Self {
        Self {
            task,
            regions,
            summary,
            progress,
            reviews: OnceLock::new(),
            waiting: Mutex::default(),
            uncommitted: Mutex::default(),
        }
    }

    /// An attempt for each input, in order. If the job is stopped, what was finished is committed first.
    pub fn process(&self, claimed: &[(&Input, ImageFolder)]) -> Vec<Result<Attempt>> {
        let mut attempts = Vec::with_capacity(claimed.len());
        let ended = until_stopped(|| {
            self.attempt_all(claimed, &mut attempts);
            Ok(())
        });
        self.commit();
        if ended.is_err() {
            stop();
        }
        for (index, error) in locked(&self.uncommitted).drain(..) {
            attempts[index] = Err(error);
        }
        attempts
    }

    fn attempt_all(&self, claimed: &[(&Input, ImageFolder)], attempts: &mut Vec<Result<Attempt>>) {
        let advance = in_shares(self.progress, T::STAGE, claimed.len());
        let mut next_commit = Instant::now();
        for part in claimed.chunks(PLANNED_AT_ONCE) {
            let plans: Vec<_> = part.par_iter().map(|(input, folder)| self.plan(input, folder)).collect();
            let mut due = Vec::new();
            for ((_, folder), plan) in part.iter().zip(plans) {
                let index = attempts.len();
                attempts.push(plan.map(|plan| {
                    let attempt = Attempt { stamp: plan.stamp.clone(), was_finished: plan.is_done };
                    due.extend((!plan.is_done).then_some((index, folder, plan)));
                    attempt
                }));
            }
            advance((part.len() - due.len()) as f64);

            for group in groups(&due, |(_, _, plan)| &plan.work.input.path) {
                // A group of one is a large slide, for which finished results should not wait.
                if group.len() == 1 || Instant::now() >= next_commit || locked(&self.waiting).len() >= MOST_WAITING {
                    let began = Instant::now();
                    self.commit();
                    next_commit = Instant::now() + began.elapsed() * COMMIT_SPACING;
                }
                let failures = group.par_iter().filter_map(|(index, folder, plan)| {
                    self.make(*index, folder, plan, &advance).err().map(|error| (*index, error))
                });
                for (index, error) in failures.collect::<Vec<_>>() {
                    attempts[index] = Err(error);
                }
            }
        }
    }

    fn plan<'b>(&self, input: &'b Input, folder: &ImageFolder) -> Result<Plan<'b>> {
        let plan = Plan::new(self.task, input, folder, self.regions, self.summary.catalogue());
        let plan = plan.map_err(|error| self.record(folder, error))?;
        if plan.is_done {
            // The same image and region may now be at other paths, from which staleness is judged.
            let confirmed = plan.state();
            folder
                .update_state(T::JOB, |state| if state.stamp == confirmed.stamp { confirmed.clone() } else { state })?;
        }
        Ok(plan)
    }

    /// Writes one result beside its folder's files, where it waits for the next commit.
    fn make(&self, index: usize, folder: &ImageFolder, plan: &Plan, advance: Advance) -> Result<()> {
        // This failure is not recorded, since the row is the other run's to write.
        let reservation = folder.reserve(T::JOB)?.context("another run is working on this image")?;
        let write = || {
            let earlier = self.summary.catalogue().entry(folder);
            let draft = Draft::new(folder, T::JOB, T::JOB.name())?;
            // The decoders are other people's code, run on anybody's files.
            catch_panic(|| self.task.write(&plan.work, &earlier, &draft, advance))?;
            draft.write_state(&plan.state())?;
            let is_new_here = earlier.image_of(T::JOB).is_none_or(|(_, contents)| contents != plan.work.fingerprint);
            if T::JOB == Job::Mitoses && is_new_here {
                self.bring_review(&plan.work.fingerprint, folder)?;
            }
            Ok(draft)
        };
        let draft = write().map_err(|error| self.record(folder, error))?;
        locked(&self.waiting).push(Waiting { index, draft, _reservation: reservation });
        Ok(())
    }

    /// Copies this image's review from another folder. A cluster's jobs skip this, since it reads every folder, and the
    /// summary warns instead.
    fn bring_review(&self, image: &str, folder: &ImageFolder) -> Result<()> {
        let read = || (!self.summary.is_for_separate_jobs()).then(|| ReviewIndex::of(folder.results()).ok())?;
        self.reviews.get_or_init(read).as_ref().map_or(Ok(()), |reviews| reviews.bring_review(image, folder))
    }

    /// Puts the waiting results in place.
    fn commit(&self) {
        let waiting = std::mem::take(&mut *locked(&self.waiting));
        if waiting.is_empty() {
            return;
        }
        let folders = waiting.iter().map(|result| result.draft.folder());
        let replaced: HashSet<_> = folders.filter(|folder| folder.has_result(T::JOB)).cloned().collect();
        self.summary.replace(&replaced, |withheld| {
            for Waiting { index, draft, _reservation } in waiting {
                let folder = draft.folder().clone();
                let committed = match withheld {
                    // The table would go on showing the old count as the present one.
                    Err(error) if replaced.contains(&folder) => Err(anyhow!("{error:#}")),
                    _ => draft.commit(),
                };
                self.summary.catalogue().forget(&folder);
                if let Err(error) = committed {
                    locked(&self.uncommitted).push((index, self.record(&folder, error)));
                }
            }
        });
    }

    /// Notes in the folder what an attempt met.
    fn record(&self, folder: &ImageFolder, error: anyhow::Error) -> anyhow::Error {
        // On a full disk the reason cannot be written, and the caller still gets it.
        let failure = Some(self.progress.describe(&error));
        folder.update_state(T::JOB, |state| JobState { failure: failure.clone(), ..state }).ok();
        self.summary.catalogue().forget(folder);
        error
    }
}
