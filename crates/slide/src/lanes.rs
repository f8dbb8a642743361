use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rayon::prelude::*;

/// Works on the parts of a slide in order, one part per thread at a time, and gives the results in order.
///
/// One thread's decoding thus overlaps the others' inference. A plain parallel loop would let a thread that waits
/// for help take on further parts, and memory would have no bound.
pub fn in_lanes<T: Sync, U: Send>(parts: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let lane = |_| {
        let taken =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < parts.len());
        let stop_all = |_: &anyhow::Error| next.store(parts.len(), Ordering::Relaxed);
        taken.map(|index| Ok((index, work(&parts[index]).inspect_err(stop_all)?))).collect::<Result<Vec<_>>>()
    };
    let lanes =
        (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).map(lane).collect::<Result<Vec<_>>>()?;
    let mut results: Vec<(usize, U)> = lanes.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
