//! ResNet's first convolution and its max pooling in one pass. That layer makes the network's largest tensor, and
//! here the tensor never leaves the cache.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};

use crate::{
    Conv, Window,
    buffer::{Output, Scratch},
    gemm::{PANEL, Panel, Panels},
    simd::vectorised,
    winograd::stem::{ROWS, Stem},
};

/// Pooled rows per job. Where windows overlap, each job repeats some of its neighbour's work.
const JOB_ROWS: usize = 24;

/// The size of the ring buffer of convolved rows. It holds one pooling window, and the extra rows that are computed
/// together with the window's last row.
fn ring_rows(pool: Window) -> usize {
    pool.kernel + ROWS - 1
}

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, bias: &[f32], pool: Window, output: &mut Output) {
    let row_len = pool.out_width() * shape.outputs;
    output.par_chunks_mut(pool.out_height() * row_len).zip(input.par_chunks(shape.input.image_len())).for_each(
        |(output, image)| {
            output.par_chunks_mut(JOB_ROWS * row_len).enumerate().for_each(|(job, output)| {
                let input_rows = |row: usize| pool.covered(job * JOB_ROWS + row, pool.height);
                let mut stem = Stem::new(shape.input, image);
                let mut ring = Scratch::new(ring_rows(pool) * pool.width * PANEL);
                for (first, panel) in weights.iter() {
                    let mut next = input_rows(0).start;
                    for (row, output) in output.chunks_mut(row_len).enumerate() {
                        while next < input_rows(row).end {
                            let starts = std::array::from_fn(|index| {
                                (next + index) % ring_rows(pool) * pool.width * panel.width
                            });
                            let rows =
                                ring.get_disjoint_mut(starts.map(|start| start..start + pool.width * panel.width));
                            stem.rows(next, panel, rows.expect("the ring has that many rows"));
                            next += ROWS;
                        }
                        pool_ring(
                            pool,
                            Panel { values: &ring, width: panel.width },
                            input_rows(row),
                            first,
                            bias,
                            output,
                        );
                    }
                }
            });
        },
    );
}

vectorised! {
    /// Pools one output row from the ring buffer. The bias and the ReLU are monotonic, so they are applied after the
    /// maximum, to fewer values.
    fn pool_ring<'a>(
        ops,
        pool: Window,
        ring: Panel<'a>,
        rows: Range<usize>,
        first: usize,
        bias: &'a [f32],
        output: &'a mut Output,
    ) {
        let row_len = pool.width * ring.width;
        let rows: Vec<&[f32]> = rows.map(|y| &ring.values[y % ring_rows(pool) * row_len..][..row_len]).collect();
        for (x, output) in output.chunks_exact_mut(pool.channels).enumerate() {
            let columns = pool.covered(x, pool.width);
            for channel in (0..ring.width).step_by(ops.len()) {
                let mut best = ops.splat(f32::NEG_INFINITY);
                for row in &rows {
                    for x in columns.clone() {
                        best = ops.max(best, ops.load(&row[x * ring.width + channel..]));
                    }
                }
                let value = ops.max(ops.zero(), ops.add(best, ops.load(&bias[first + channel..])));
                ops.store_uninit(value, &mut output[first + channel..]);
            }
        }
    }
}
