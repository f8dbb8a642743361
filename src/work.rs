//! Where jobs run, and how they report.

use anyhow::{Result, ensure};

use crate::Progress;

/// A slide has thousands of tiles, and each must count.
const STEPS: f64 = 1e6;

/// Threads for jobs to run on, with [`rayon::ThreadPool::install`]; by default one for each core.
/// Jobs also run without this, on rayon's global pool.
pub fn thread_pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    ensure!(threads.is_none_or(|threads| (1..=1024).contains(&threads)), "there can be 1 to 1024 threads");
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(8 << 20).build()?)
}

/// Begins a stage. The function that this gives is to be told each share of the work done.
pub fn in_shares<'a>(progress: &'a dyn Progress, stage: &str) -> impl Fn(f64) + Sync + use<'a> {
    progress.begin(stage, STEPS as usize);
    move |share| progress.advance((share * STEPS) as usize)
}
