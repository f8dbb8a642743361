//! Where jobs run.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;

/// Threads for jobs to run on, with [`rayon::ThreadPool::install`]; by default one for each core.
/// Jobs also run without this, on rayon's global pool.
pub fn thread_pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    ensure!(threads.is_none_or(|threads| (1..=1024).contains(&threads)), "there can be 1 to 1024 threads");
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(8 << 20).build()?)
}

/// Runs work that takes a lock and then goes parallel, on as many new threads as the present pool has.
///
/// While a thread of a pool waits for help, it takes on the pool's other jobs. If one of those needed the lock that
/// the thread holds, both would wait for ever.
pub fn on_own_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match thread_pool(Some(rayon::current_num_threads())) {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}

/// Locks a mutex whose value is whole between statements, so that a panic elsewhere does not spoil it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A parallel map in which each thread holds one part at a time. Parts are started, and returned, in order.
///
/// One thread's decoding thus overlaps the others' inference. A plain parallel loop would let a thread that waits
/// for help take on further parts, and memory would have no bound.
pub fn bounded_map<T: Sync, U: Send>(parts: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let worker = |_| {
        let taken =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < parts.len());
        let stop_all = |_: &anyhow::Error| next.store(parts.len(), Ordering::Relaxed);
        taken.map(|index| Ok((index, work(&parts[index]).inspect_err(stop_all)?))).collect::<Result<Vec<_>>>()
    };
    let workers =
        (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).map(worker).collect::<Result<Vec<_>>>()?;
    let mut results: Vec<(usize, U)> = workers.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
