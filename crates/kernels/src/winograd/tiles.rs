//! Winograd's transforms of image tiles, filters and gradients.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};

use super::matrices::{
    Evaluate, FilterGradient, FilterTransform, InputTransform, InverseTransform, Matrix, for_kernel, transform,
    unrolled,
};
use crate::{
    Conv, Epilogue,
    buffer::{Output, Scratch},
    epilogue::lower_bound,
    prefetch::Prefetcher,
    simd::{MAX_LANES, vectorised},
};

/// The stride of the 36 planes, each of `len` values. An extra cache line keeps them from sharing cache sets.
pub(super) fn plane_stride(len: usize) -> usize {
    len + MAX_LANES
}

/// For each of the 36 positions of a transformed tile, a `[tiles, channels]` matrix.
pub(super) struct Planes {
    pub values: Scratch,
    pub stride: usize,
}

impl Planes {
    pub fn new(len: usize) -> Self {
        Self { values: Scratch::new(36 * plane_stride(len)), stride: plane_stride(len) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.stride)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.stride)
    }
}

/// How an image's output is cut into tiles, which are numbered row by row across the batch.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub side: usize,
    pub down: usize,
    pub across: usize,
}

impl Grid {
    pub fn of(shape: Conv) -> Self {
        let side = 7 - shape.input.kernel;
        Self { side, down: shape.input.out_height().div_ceil(side), across: shape.input.out_width().div_ceil(side) }
    }

    /// Lists for prefetching the pixels under some tiles, with `halo` more rows above and below. `batch` points to the
    /// start of a batch of shape `size`.
    pub fn prefetch(
        self,
        prefetcher: &mut Prefetcher,
        tiles: Range<usize>,
        batch: *const f32,
        size: [usize; 4],
        halo: usize,
    ) {
        let Self { side, down, across } = self;
        let [images, height, width, channels] = size;
        for tile_row in (tiles.start / across..tiles.end.div_ceil(across).min(images * down)).rev() {
            let [left, right] =
                [tiles.start, tiles.end].map(|tile| (tile.saturating_sub(tile_row * across) * side).min(width));
            let image = tile_row / down;
            let top = tile_row % down * side;
            let rows = top.saturating_sub(halo)..height.min(top + side + halo);
            let start = |y: usize| batch.wrapping_add(((image * height + y) * width + left) * channels);
            if right - left == width {
                prefetcher.add(start(rows.start), rows.len() * width * channels);
            } else {
                rows.rev().for_each(|y| prefetcher.add(start(y), (right - left) * channels));
            }
        }
    }
}

/// A range of channels in a range of tiles.
#[derive(Clone)]
pub(super) struct Block {
    pub shape: Conv,
    pub tiles: Range<usize>,
    pub channels: Range<usize>,
}

impl Block {
    /// The image, top and left of each tile.
    #[inline(always)]
    fn corners(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let Grid { side, down, across } = Grid::of(self.shape);
        self.tiles.clone().map(move |tile| (tile / across / down, tile / across % down * side, tile % across * side))
    }
}

vectorised! {
    pub(super) fn transform_input<'a>(ops, block: &'a Block, input: &'a [f32], planes: &'a mut Planes) {
        let window = block.shape.input;
        let width = block.channels.len();
        let stride = planes.stride;
        let planes = &mut planes.values[..];
        for (tile, (image, top, left)) in block.corners().enumerate() {
            let (top, left) = (top.wrapping_sub(window.padding), left.wrapping_sub(window.padding));
            let image = &input[image * window.image_len() + block.channels.start..];
            for channel in (0..width).step_by(ops.len()) {
                transform!(
                    ops, InputTransform, 6 => 6,
                    |at| {
                        let (y, x) = (top.wrapping_add(at / 6), left.wrapping_add(at % 6));
                        if y < window.height && x < window.width {
                            ops.load(&image[(y * window.width + x) * window.channels + channel..])
                        } else {
                            ops.zero()
                        }
                    },
                    |at, value| ops.store(value, &mut planes[at * stride + tile * width + channel..])
                );
            }
        }
    }
}

vectorised! {
    /// Writes the block into `output`, which starts at `first_row` of the batch's output rows.
    pub(super) fn write_output<'a>(
        ops,
        block: &'a Block,
        planes: &'a Planes,
        epilogue: Epilogue<'a>,
        first_row: usize,
        output: &'a mut Output,
    ) {
        let [_, height, width, channels] = block.shape.input.out_shape(block.shape.outputs);
        let minimum = ops.splat(lower_bound(epilogue.relu));
        let stride = planes.stride;
        let planes = &planes.values[..];
        for_kernel!(block.shape.input.kernel, |KERNEL, TILE| {
            for (tile, (image, top, left)) in block.corners().enumerate() {
                let corner = ((image * height + top - first_row) * width + left) * channels;
                for channel in block.channels.clone().step_by(ops.len()) {
                    let source = tile * block.channels.len() + channel - block.channels.start;
                    let bias = match epilogue.bias {
                        Some(bias) => ops.load(&bias[channel..]),
                        None => ops.zero(),
                    };
                    transform!(
                        ops, InverseTransform, 6 => TILE,
                        |at| ops.load(&planes[at * stride + source..]),
                        |at, value| if top + at / TILE < height && left + at % TILE < width {
                            let target = corner + (at / TILE * width + at % TILE) * channels + channel;
                            let mut value = ops.add(value, bias);
                            if let Some(residual) = epilogue.residual {
                                value = ops.add(value, ops.load(&residual[target..]));
                            }
                            ops.store_uninit(ops.max(minimum, value), &mut output[target..]);
                        }
                    );
                }
            }
        })
    }
}

vectorised! {
    pub(super) fn transform_gradient<'a>(ops, block: &'a Block, gradient: &'a [f32], planes: &'a mut Planes) {
        let [_, height, width, channels] = block.shape.input.out_shape(block.shape.outputs);
        let stride = planes.stride;
        let planes = &mut planes.values[..];
        for_kernel!(block.shape.input.kernel, |KERNEL, TILE| {
            for (tile, (image, top, left)) in block.corners().enumerate() {
                let corner = &gradient[((image * height + top) * width + left) * channels + block.channels.start..];
                for channel in (0..block.channels.len()).step_by(ops.len()) {
                    let target = tile * block.channels.len() + channel;
                    transform!(
                        ops, Evaluate, TILE => 6,
                        |at| if top + at / TILE < height && left + at % TILE < width {
                            ops.load(&corner[(at / TILE * width + at % TILE) * channels + channel..])
                        } else {
                            ops.zero()
                        },
                        |at, value| ops.store(value, &mut planes[at * stride + target..])
                    );
                }
            }
        })
    }
}

vectorised! {
    /// Transforms `kernel`² taps, each of `len` weights, into 36 planes.
    pub(super) fn transform_filters<'a>(ops, kernel: usize, taps: &'a [f32], len: usize, planes: &'a mut [f32]) {
        for_kernel!(kernel, |KERNEL, TILE| {
            for index in (0..len).step_by(ops.len()) {
                transform!(
                    ops, FilterTransform, KERNEL => 6,
                    |at| ops.load(&taps[at * len + index..]),
                    |at, value| ops.store(value, &mut planes[at * plane_stride(len) + index..])
                );
            }
        })
    }
}

vectorised! {
    /// The transpose of [`transform_filters`].
    pub(super) fn inverse_transform_filters<'a>(ops, kernel: usize, planes: &'a [f32], len: usize, taps: &'a mut [f32]) {
        for_kernel!(kernel, |KERNEL, TILE| {
            for index in (0..len).step_by(ops.len()) {
                transform!(
                    ops, FilterGradient, 6 => KERNEL,
                    |at| ops.load(&planes[at * plane_stride(len) + index..]),
                    |at, value| ops.store(value, &mut taps[at * len + index..])
                );
            }
        })
    }
}
