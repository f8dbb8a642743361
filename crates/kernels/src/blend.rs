//! A sparse matrix product: each output row is a weighted sum of a few input rows. Upsampling, RoIAlign and gathering
//! pixels are all done this way.

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};

use crate::{
    buffer::{Output, build_uninit},
    simd::{MAX_LANES, vectorised},
};

/// The most channels that are summed at once, in registers.
const RUN: usize = 4 * MAX_LANES;
const JOB_ROWS: usize = 196;

/// A sparse matrix in compressed rows. A tap is the index of an input row and its weight.
#[derive(Clone, Debug, Default)]
pub struct Blend {
    taps: Vec<(u32, f32)>,
    /// For each output row, the index in `taps` at which its taps end.
    ends: Vec<usize>,
}

impl Blend {
    pub fn push_row(&mut self, taps: impl IntoIterator<Item = (usize, f32)>) {
        self.taps.extend(taps.into_iter().map(|(row, weight)| (row as u32, weight)));
        self.ends.push(self.taps.len());
    }

    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    /// The taps of one output row.
    #[inline(always)]
    pub fn taps_of(&self, row: usize) -> &[(u32, f32)] {
        &self.taps[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// The transposed matrix, which maps the output's gradient to that of an input with `inputs` rows.
    pub fn transposed(&self, inputs: usize) -> Self {
        let mut ends = vec![0; inputs + 1];
        for &(input, _) in &self.taps {
            ends[input as usize + 1] += 1;
        }
        for input in 0..inputs {
            ends[input + 1] += ends[input];
        }
        let mut taps = vec![(0, 0.); self.taps.len()];
        for row in 0..self.rows() {
            for &(input, weight) in self.taps_of(row) {
                taps[ends[input as usize]] = (row as u32, weight);
                ends[input as usize] += 1;
            }
        }
        ends.pop();
        Self { taps, ends }
    }

    /// Multiplies the matrix by `input`, whose rows have `channels` values. That must be a multiple of 64.
    #[allow(unsafe_code)]
    pub fn apply(&self, input: &[f32], channels: usize) -> Vec<f32> {
        assert!(channels > 0 && channels.is_multiple_of(RUN));
        let write = |output: &mut Output| {
            let jobs = output.par_chunks_mut(JOB_ROWS * channels).enumerate();
            jobs.for_each(|(job, output)| blend_rows(self, job * JOB_ROWS, input, channels, output));
        };
        // SAFETY: `blend_rows` writes every run of channels of every row that it is given.
        unsafe { build_uninit(self.rows() * channels, write) }
    }
}

vectorised! {
    fn blend_rows<'a>(ops, blend: &'a Blend, first: usize, input: &'a [f32], channels: usize, output: &'a mut Output) {
        let lanes = ops.len();
        for (row, output) in (first..).zip(output.chunks_exact_mut(channels)) {
            let taps = blend.taps_of(row);
            for (run, output) in output.chunks_exact_mut(4 * lanes).enumerate() {
                let mut sums = [ops.zero(); 4];
                for &(from, weight) in taps {
                    let values = ops.load_many::<4>(&input[from as usize * channels + run * 4 * lanes..]);
                    for (sum, value) in sums.iter_mut().zip(values) {
                        *sum = ops.mul_add(ops.splat(weight), value, *sum);
                    }
                }
                for (sum, output) in sums.into_iter().zip(output.chunks_exact_mut(lanes)) {
                    ops.store_uninit(sum, output);
                }
            }
        }
    }
}
