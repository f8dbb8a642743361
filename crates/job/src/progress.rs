//! How a job reports to its caller.

/// The steps of a stage that is measured in shares. A slide has thousands of tiles, and each must move the bar.
const STEPS: f64 = 1e6;

/// Receives the progress of a long job.
pub trait Progress: Sync {
    /// A stage of this many steps begins.
    fn begin(&self, _stage: &str, _steps: usize) {}
    /// This many more steps are done.
    fn advance(&self, _steps: usize) {}
    /// A value that soon changes again, such as the loss.
    fn status(&self, _text: &str) {}
    /// Something that the user should know.
    fn note(&self, _text: &str) {}
    /// Words an error that the job stores and goes on from. See [`describe_error`](crate::describe_error).
    fn describe(&self, error: &anyhow::Error) -> String {
        format!("{error:#}")
    }
}

/// Reports nothing.
impl Progress for () {}

/// Is called with each share of an item that gets done. The shares of one item add up to 1.
pub type Advance<'a> = &'a (dyn Fn(f64) + Sync);

/// Begins a stage of this many items, and gives the function to report shares of an item to.
pub fn in_shares<'a>(progress: &'a dyn Progress, stage: &str, items: usize) -> impl Fn(f64) + Sync + use<'a> {
    progress.begin(stage, items * STEPS as usize);
    move |share| progress.advance((share * STEPS) as usize)
}
