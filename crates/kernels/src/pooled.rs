//! Direct convolution and max pooling in one pass. A network's first layer makes its largest tensor, and here that
//! tensor never leaves the cache. The output channels must be a multiple of `MAX_LANES`.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};

use crate::{
    Conv, Window,
    buffer::{Output, Scratch},
    direct::{tap_offsets, with_band},
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply},
    simd::vectorised,
};

/// Pooled rows per job. Where windows overlap, each job repeats one row of its neighbour's.
const JOB_ROWS: usize = 16;

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, bias: &[f32], pool: Window, output: &mut Output) {
    let (taps, row_len) = (tap_offsets(shape.input), pool.out_width() * shape.outputs);
    output.par_chunks_mut(pool.out_height() * row_len).enumerate().for_each(|(image, output)| {
        output.par_chunks_mut(JOB_ROWS * row_len).enumerate().for_each(|(job, output)| {
            let under = |row: usize| pool.covered(job * JOB_ROWS + row, pool.height);
            let (top, bottom) = (under(0).start, under(output.len() / row_len - 1).end);
            // The last `kernel` convolved rows, each at its number modulo that.
            let mut ring = Scratch::new(pool.kernel * pool.width * PANEL);
            with_band(shape.input, input, image * pool.height + top..image * pool.height + bottom, |values, starts| {
                for (first, panel) in weights.iter() {
                    let mut next = top;
                    for (row, output) in output.chunks_mut(row_len).enumerate() {
                        for y in next.max(under(row).start)..under(row).end {
                            let windows = Gathered {
                                values,
                                rows: &starts[(y - top) * pool.width..][..pool.width],
                                depth: &taps,
                            };
                            multiply(
                                windows,
                                panel,
                                &mut ring[y % pool.kernel * pool.width * panel.width..],
                                Store::Replace,
                            );
                        }
                        next = under(row).end;
                        pool_ring(pool, Panel { values: &ring, width: panel.width }, under(row), first, bias, output);
                    }
                }
            });
        });
    });
}

vectorised! {
    /// The bias and the ReLU keep the order of values, so they can wait until after the maximum.
    fn pool_ring<'a>(ops, pool: Window, ring: Panel<'a>, rows: Range<usize>, first: usize, bias: &'a [f32], output: &'a mut Output) {
        let row_len = pool.width * ring.width;
        let rows: Vec<&[f32]> = rows.map(|y| &ring.values[y % pool.kernel * row_len..][..row_len]).collect();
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
