//! Ending a job early, from its [`Progress`](crate::Progress).

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::{Result, bail};

struct Stopped;

/// Ends the job that called a [`Progress`](crate::Progress), which must be running inside [`until_stopped`].
pub fn stop() -> ! {
    resume_unwind(Box::new(Stopped))
}

/// Runs a job that [`stop`] may end, with an error. Files are left whole, and a batch or a training can resume.
///
/// ```
/// use whyslide::{Counter, Image, Progress, dataset};
///
/// struct Impatient;
/// impl Progress for Impatient {
///     fn advance(&self, _: usize) {
///         whyslide::stop()
///     }
/// }
///
/// let image = Image::from_pixels(dataset::paint(200, 200, 0).pixels, Some(0.25))?;
/// let counter = Counter::new(Default::default())?;
/// assert!(whyslide::until_stopped(|| counter.count(&image, None, &Impatient)).is_err());
/// # anyhow::Ok(())
/// ```
pub fn until_stopped<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(job)) {
        Ok(result) => result,
        Err(cause) if cause.is::<Stopped>() => bail!("the run was stopped"),
        Err(panic) => resume_unwind(panic),
    }
}
