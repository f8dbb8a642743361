//! How many images are worked on at once.
//!
//! Several small ones are, since decoding one takes a single core. A large one is alone, to bound memory.

use std::path::Path;

use rayon::prelude::*;
use whyslide_job::catch_panic;
use whyslide_slide::{GivenScale, Pyramid};

/// The size of the images in a group, unless one alone is larger.
const MOST_PIXELS: u64 = 48 << 20;

/// Cuts the items into runs that may be worked on at once.
pub(super) fn groups<'a, T>(items: &'a [T], path: fn(&T) -> &Path) -> impl Iterator<Item = &'a [T]> + 'a {
    let size = move |item: &T| {
        let opened = catch_panic(|| Pyramid::open(path(item), GivenScale::default()));
        opened.map_or(0, |image| u64::from(image.size().0) * u64::from(image.size().1))
    };
    let mut rest = items;
    std::iter::from_fn(move || {
        let mut pixels = 0;
        let fitting = rest.iter().take(4 * rayon::current_num_threads()).take_while(|item| {
            pixels += size(item);
            pixels <= MOST_PIXELS
        });
        let count = fitting.count().max(1);
        rest.split_off(..count)
    })
}

/// Works on the items a group at a time, and gives the results in order.
pub(crate) fn map_in_groups<'a, T: Sync, U: Send + 'a>(
    items: &'a [T],
    path: fn(&T) -> &Path,
    work: impl Fn(&'a T) -> U + Sync + 'a,
) -> impl Iterator<Item = U> + 'a {
    groups(items, path).flat_map(move |group| group.par_iter().map(&work).collect::<Vec<_>>())
}
