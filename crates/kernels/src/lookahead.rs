/// Values in a cache line.
pub(crate) const LINE: usize = 16;

/// Memory that will be needed soon. A matrix product fetches it a line at a time, in the shadow of its arithmetic;
/// without that, Winograd's transforms spend most of their time waiting.
///
/// The addresses are only ever prefetched, so they need not be valid.
#[derive(Default)]
pub(crate) struct Lookahead(Vec<(*const f32, usize)>);

impl Lookahead {
    /// The run added last is fetched first.
    pub fn add(&mut self, start: *const f32, len: usize) {
        self.0.push((start, len.div_ceil(LINE)));
    }

    /// The start of the next `lines` cache lines to fetch.
    #[inline(always)]
    pub fn take(&mut self, lines: usize) -> Option<*const f32> {
        let (start, left) = self.0.pop()?;
        if left > lines {
            self.0.push((start.wrapping_add(lines * LINE), left - lines));
        }
        Some(start)
    }
}
