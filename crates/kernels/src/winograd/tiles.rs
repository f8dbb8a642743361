//! Moves tiles of an image into and out of Winograd's domain.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};

use super::matrices::{Filter, Input, Matrix, Product, transform, unrolled};
use crate::{
    Conv, Finish,
    buffer::{Output, Scratch},
    conv::floor,
    lookahead::Lookahead,
    simd::{MAX_LANES, vectorised},
};

/// The distance between the 36 planes of `len` values. One spare cache line keeps them off the same cache sets.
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

/// Some channels of a run of the 4×4 output tiles, which are numbered row by row across the batch.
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
        let (down, across) = tile_grid(self.shape);
        self.tiles.clone().map(move |tile| (tile / across / down, tile / across % down * 4, tile % across * 4))
    }
}

/// Adds the pixels under some tiles, and `halo` rows above and below, to what is fetched ahead.
/// `batch` is where a batch of the given size starts.
pub(super) fn look_ahead(
    ahead: &mut Lookahead,
    shape: Conv,
    tiles: Range<usize>,
    batch: *const f32,
    size: [usize; 4],
    halo: usize,
) {
    let ((down, across), [images, height, width, channels]) = (tile_grid(shape), size);
    for tile_row in (tiles.start / across..tiles.end.div_ceil(across).min(images * down)).rev() {
        let [left, right] =
            [tiles.start, tiles.end].map(|tile| (tile.saturating_sub(tile_row * across) * 4).min(width));
        let (image, top) = (tile_row / down, tile_row % down * 4);
        let rows = top.saturating_sub(halo)..height.min(top + 4 + halo);
        let start = |y: usize| batch.wrapping_add(((image * height + y) * width + left) * channels);
        if right - left == width {
            ahead.add(start(rows.start), rows.len() * width * channels);
        } else {
            rows.rev().for_each(|y| ahead.add(start(y), (right - left) * channels));
        }
    }
}

/// Tiles down and across one image.
pub(super) fn tile_grid(shape: Conv) -> (usize, usize) {
    (shape.input.out_height().div_ceil(4), shape.input.out_width().div_ceil(4))
}

vectorised! {
    pub(super) fn transform_input<'a>(ops, block: &'a Block, input: &'a [f32], planes: &'a mut Planes) {
        let (window, width, stride) = (block.shape.input, block.channels.len(), planes.stride);
        let planes = &mut planes.values[..];
        for (tile, (image, top, left)) in block.corners().enumerate() {
            let (top, left) = (top.wrapping_sub(window.padding), left.wrapping_sub(window.padding));
            let image = &input[image * window.image_len() + block.channels.start..];
            for channel in (0..width).step_by(ops.len()) {
                transform!(
                    ops, Input, 6 => 6,
                    |at| {
                        let (y, x) = (top.wrapping_add(at / 6), left.wrapping_add(at % 6));
                        let inside = y < window.height && x < window.width;
                        if inside { ops.load(&image[(y * window.width + x) * window.channels + channel..]) } else { ops.zero() }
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
        finish: Finish<'a>,
        first_row: usize,
        output: &'a mut Output,
    ) {
        let [_, height, width, channels] = block.shape.input.out_shape(block.shape.outputs);
        let (floor, stride, planes) = (ops.splat(floor(finish.relu)), planes.stride, &planes.values[..]);
        for (tile, (image, top, left)) in block.corners().enumerate() {
            let corner = ((image * height + top - first_row) * width + left) * channels;
            for channel in block.channels.clone().step_by(ops.len()) {
                let source = tile * block.channels.len() + channel - block.channels.start;
                let bias = match finish.bias {
                    Some(bias) => ops.load(&bias[channel..]),
                    None => ops.zero(),
                };
                transform!(
                    ops, Product, 6 => 4,
                    |at| ops.load(&planes[at * stride + source..]),
                    |at, value| if top + at / 4 < height && left + at % 4 < width {
                        let target = corner + (at / 4 * width + at % 4) * channels + channel;
                        let mut value = ops.add(value, bias);
                        if let Some(residual) = finish.residual {
                            value = ops.add(value, ops.load(&residual[target..]));
                        }
                        ops.store_uninit(ops.max(floor, value), &mut output[target..]);
                    }
                );
            }
        }
    }
}

vectorised! {
    pub(super) fn transform_gradient<'a>(ops, block: &'a Block, gradient: &'a [f32], planes: &'a mut Planes) {
        let [_, height, width, channels] = block.shape.input.out_shape(block.shape.outputs);
        let (stride, planes) = (planes.stride, &mut planes.values[..]);
        for (tile, (image, top, left)) in block.corners().enumerate() {
            let corner = &gradient[((image * height + top) * width + left) * channels + block.channels.start..];
            for channel in (0..block.channels.len()).step_by(ops.len()) {
                transform!(
                    ops, Product, 4 => 6,
                    |at| {
                        let inside = top + at / 4 < height && left + at % 4 < width;
                        if inside { ops.load(&corner[(at / 4 * width + at % 4) * channels + channel..]) } else { ops.zero() }
                    },
                    |at, value| ops.store(value, &mut planes[at * stride + tile * block.channels.len() + channel..])
                );
            }
        }
    }
}

vectorised! {
    /// From nine taps of `len` weights each to 36 planes.
    pub(super) fn transform_filters<'a>(ops, taps: &'a [f32], len: usize, planes: &'a mut [f32]) {
        for index in (0..len).step_by(ops.len()) {
            transform!(
                ops, Filter, 3 => 6,
                |at| ops.load(&taps[at * len + index..]),
                |at, value| ops.store(value, &mut planes[at * plane_stride(len) + index..])
            );
        }
    }
}

vectorised! {
    /// The transpose of [`transform_filters`].
    pub(super) fn collect_filters<'a>(ops, planes: &'a [f32], len: usize, taps: &'a mut [f32]) {
        for index in (0..len).step_by(ops.len()) {
            transform!(
                ops, Filter, 6 => 3,
                |at| ops.load(&planes[at * plane_stride(len) + index..]),
                |at, value| ops.store(value, &mut taps[at * len + index..])
            );
        }
    }
}
