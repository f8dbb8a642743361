//! Software prefetching.

/// The number of `f32` values in a cache line.
pub(crate) const LINE: usize = 16;

/// A list of memory that will be needed soon. A matrix product prefetches one cache line of it per step, which its
/// arithmetic hides. Without that, Winograd's transforms would spend most of their time waiting for memory.
///
/// The addresses are only ever prefetched, so they need not be valid.
#[derive(Default)]
pub(crate) struct Prefetcher(Vec<(*const f32, usize)>);

impl Prefetcher {
    /// Adds `len` values to the list. What is added last is fetched first.
    pub fn add(&mut self, start: *const f32, len: usize) {
        self.0.push((start, len.div_ceil(LINE)));
    }

    /// Removes up to `lines` cache lines from the list, and gives the address of the first.
    #[inline(always)]
    pub fn take(&mut self, lines: usize) -> Option<*const f32> {
        let (start, left) = self.0.pop()?;
        if left > lines {
            self.0.push((start.wrapping_add(lines * LINE), left - lines));
        }
        Some(start)
    }
}
