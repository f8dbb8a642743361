//! Ending a job early, from its [`Progress`](crate::Progress).

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use anyhow::{Result, anyhow};

/// The error of a job that [`stop`] ended.
#[derive(Debug)]
pub struct Stopped;

impl fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the run was stopped")
    }
}

impl std::error::Error for Stopped {}

/// Ends the job that called a [`Progress`](crate::Progress). The job must be running inside [`until_stopped`].
pub fn stop() -> ! {
    resume_unwind(Box::new(Stopped))
}

/// Runs a job that [`stop`] may end, with the error [`Stopped`]. Files are left whole, and a batch or a training
/// can resume.
///
/// ```
/// use whyslide_job::{Progress, Stopped, stop, until_stopped};
///
/// struct Impatient;
/// impl Progress for Impatient {
///     fn advance(&self, _: usize) {
///         stop()
///     }
/// }
///
/// let job = |progress: &dyn Progress| Ok(progress.advance(1));
/// assert!(until_stopped(|| job(&Impatient)).unwrap_err().is::<Stopped>());
/// ```
pub fn until_stopped<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(job)) {
        Ok(result) => result,
        Err(cause) if cause.is::<Stopped>() => Err(Stopped.into()),
        Err(panic) => resume_unwind(panic),
    }
}

/// Turns a panic into an error, so that a decoder that crashes on one file does not end a batch. A [`stop`] passes.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(cause) if cause.is::<Stopped>() => resume_unwind(cause),
        Err(_) => Err(anyhow!("whyslide crashed on this input; please report that")),
    }
}
