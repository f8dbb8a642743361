//! Many inputs, one folder of results. One bad input never stops the others, and finished work is not done again.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use rayon::prelude::*;
use whyslide_review::{ImageFolder, Job, check_results_folder};
use whyslide_slide::{GivenScale, ensure_not_folder, inspect};
use whyslide_store::{file_stamp, fingerprint};

use crate::Progress;

/// Progress steps per image. A slide has thousands of tiles, and each must count.
const STEPS: f64 = 1e6;
/// The size of the images worked on at once, unless one alone is larger.
const MOST_PIXELS: u64 = 48 << 20;

/// How one input's job ended.
pub struct Outcome<T> {
    pub input: String,
    pub folder: ImageFolder,
    pub result: Result<T>,
    /// Whether an earlier run's result still stood.
    pub was_finished: bool,
}

pub(crate) type Advance<'a> = &'a (dyn Fn(f64) + Sync);

/// One kind of job, with its model and settings.
pub(crate) trait Task: Sync {
    type Done: Send;
    const JOB: Job;

    /// Everything but the image itself that the result depends on.
    fn settings(&self, image: &Path) -> Result<String>;
    /// `advance` is told each share of the work done.
    fn run(&self, image: &Path, folder: &ImageFolder, advance: Advance) -> Result<Self::Done>;
    fn recall(&self, folder: &ImageFolder) -> Result<Self::Done>;
}

pub(crate) fn run_each<T: Task>(
    task: &T,
    images: &[PathBuf],
    results: &Path,
    progress: &dyn Progress,
) -> Result<Vec<Outcome<T::Done>>> {
    check_results_folder(results)?;
    // In order, so that which of two inputs with one stem gets the plain name does not depend on timing.
    let claims: Vec<_> = images.iter().zip(ImageFolder::claim_each(results, images, T::JOB)?).collect();
    progress.begin(if T::JOB == Job::Mitoses { "Detecting" } else { "Mapping" }, images.len() * STEPS as usize);
    let advance = |share: f64| progress.advance((share * STEPS) as usize);
    let attempt = |image: &Path, folder: &ImageFolder| {
        ensure_not_folder(image)?;
        let stamp =
            fingerprint([env!("CARGO_PKG_VERSION"), &file_stamp(image)?, &task.settings(image)?].map(str::as_bytes));
        if folder.is_current(&stamp)
            && let Ok(done) = task.recall(folder)
        {
            advance(1.);
            return Ok((done, true));
        }
        folder.begin()?;
        // The decoders are other people's code, run on anybody's files.
        let done = catch_unwind(AssertUnwindSafe(|| task.run(image, folder, &advance)));
        let done = done.unwrap_or_else(|payload| {
            // A panic carries text. Anything else is `stop`, which leaves the folder unfinished for the next run.
            if !payload.is::<&str>() && !payload.is::<String>() {
                resume_unwind(payload);
            }
            Err(anyhow!("whyslide crashed on this input; please report that"))
        })?;
        folder.finish(stamp).map(|()| (done, false))
    };
    let run = |(image, folder): &(&PathBuf, ImageFolder)| {
        // On a full disk the reason cannot be written, but the folder still counts as unfinished.
        let result = attempt(image, folder).inspect_err(|error| drop(folder.fail(&anyhow!(progress.describe(error)))));
        let was_finished = matches!(result, Ok((_, true)));
        Outcome {
            input: image.display().to_string(),
            folder: folder.clone(),
            result: result.map(|(done, _)| done),
            was_finished,
        }
    };
    Ok(few_at_a_time(&claims, |(image, _)| image, run).collect())
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Works on several small images at once, since decoding one takes a single core, but on a large one alone, to
/// bound memory. Results come in order.
pub(crate) fn few_at_a_time<'a, T: Sync, U: Send + 'a>(
    items: &'a [T],
    path: impl Fn(&T) -> &Path + 'a,
    work: impl Fn(&'a T) -> U + Sync + 'a,
) -> impl Iterator<Item = U> + 'a {
    let mut rest = items;
    let size = move |item: &T| {
        let info = catch_unwind(AssertUnwindSafe(|| inspect(path(item), GivenScale::default())));
        info.ok().and_then(Result::ok).map_or(0, |info| u64::from(info.width) * u64::from(info.height))
    };
    let groups = std::iter::from_fn(move || {
        let mut pixels = 0;
        let fitting = rest.iter().take(4 * rayon::current_num_threads()).take_while(|item| {
            pixels += size(item);
            pixels <= MOST_PIXELS
        });
        let count = fitting.count().max(1);
        rest.split_off(..count)
    });
    groups.flat_map(move |group| group.par_iter().map(&work).collect::<Vec<_>>())
}
