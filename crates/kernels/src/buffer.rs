//! Memory for results and for scratch work.

use std::{
    cell::RefCell,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
};

use rayon::prelude::*;

use crate::simd::MAX_LANES;

pub(crate) type Output = [MaybeUninit<f32>];

/// Builds a vector of `len` values in uninitialised memory, which saves the pass that zeroing it would cost.
///
/// # Safety
/// `write` must write every element. Debug builds start from NaN, so the tests expose one that it misses.
#[allow(unsafe_code)]
pub(crate) unsafe fn build_uninit(len: usize, write: impl FnOnce(&mut Output)) -> Vec<f32> {
    let mut values = Vec::with_capacity(len);
    let spare = &mut values.spare_capacity_mut()[..len];
    if cfg!(debug_assertions) {
        spare.fill(MaybeUninit::new(f32::NAN));
    }
    write(spare);
    // SAFETY: the capacity is at least `len`, and the caller wrote that many elements.
    unsafe { values.set_len(len) };
    values
}

/// Builds `len` bytes in parallel. Each part is zeroed and handed to `write` at once, while it is still in cache.
#[allow(unsafe_code)]
pub(crate) fn bytes_in_parts(len: usize, part: usize, write: impl Fn(usize, &mut [u8]) + Sync) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    bytes.spare_capacity_mut()[..len].par_chunks_mut(part).enumerate().for_each(|(index, part)| {
        part.fill(MaybeUninit::new(0));
        // SAFETY: the line above initialised every byte of the part.
        write(index, unsafe { part.assume_init_mut() });
    });
    // SAFETY: the parts together cover `len` bytes.
    unsafe { bytes.set_len(len) };
    bytes
}

/// The number of scratch buffers that each thread keeps for reuse.
const MOST_SPARE: usize = 8;

thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

/// Cache-line aligned working memory with arbitrary contents. Each thread reuses its own, which keeps it in cache.
pub(crate) struct Scratch {
    values: Vec<f32>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let mut values = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if values.len() < len + MAX_LANES {
            values = vec![0.; len + MAX_LANES];
        }
        Self { values, len }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < MOST_SPARE {
                spare.push(std::mem::take(&mut self.values));
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.values[aligned_start(&self.values)..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        let start = aligned_start(&self.values);
        &mut self.values[start..][..self.len]
    }
}

/// The index of the first element that starts a cache line; always below `MAX_LANES`.
fn aligned_start(values: &[f32]) -> usize {
    values.as_ptr().addr().wrapping_neg() % (MAX_LANES * 4) / 4
}
