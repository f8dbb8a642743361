/// Told how a long job is going.
pub trait Progress: Sync {
    fn begin(&self, _stage: &str, _steps: usize) {}
    fn advance(&self, _steps: usize) {}
    /// A passing figure, such as the loss.
    fn status(&self, _text: &str) {}
    /// Something that the user should know.
    fn note(&self, _text: &str) {}
}

/// Reports nothing.
impl Progress for () {}
