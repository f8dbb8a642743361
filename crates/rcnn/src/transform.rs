//! Resizes and pads tiles for the network.

use whyslide_nn::{Tensor, tensor, values};

/// The pyramid halves its input five times.
const PADDED_TO: usize = 32;

/// Where a tile lies in the network's input.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// The side of the resized tile, without the padding.
    pub side: f32,
    /// Input pixels per pixel of the tile.
    pub zoom: f32,
}

/// Linear interpolation: the two positions on either side of `at`, on an axis of `length`, and their weights.
pub(crate) fn neighbours(at: f32, length: usize) -> [(usize, f32); 2] {
    let at = at.clamp(0., (length - 1) as f32);
    [(at as usize, 1. - at.fract()), ((at as usize + 1).min(length - 1), at.fract())]
}

/// Resizes normalised squares bilinearly, and pads them with zeros.
pub(crate) fn resize_and_pad(squares: Tensor<4>, zoom: f64) -> (Tensor<4>, Frame) {
    let [count, from, ..] = squares.dims();
    let side = (from as f64 * zoom) as usize;
    let padded = side.next_multiple_of(PADDED_TO);
    let frame = Frame { side: side as f32, zoom: side as f32 / from as f32 };
    if (side, padded) == (from, from) {
        return (squares, frame);
    }
    let step = from as f32 / side as f32;
    let taps: Vec<_> = (0..side).map(|index| neighbours((index as f32 + 0.5) * step - 0.5, from)).collect();
    let given = values(squares);
    let mut resized = vec![[0.; 3]; count * padded * padded];
    for (given, resized) in given.as_chunks::<3>().0.chunks(from * from).zip(resized.chunks_mut(padded * padded)) {
        for (row, down) in resized.chunks_mut(padded).zip(&taps) {
            for (pixel, across) in row.iter_mut().zip(&taps) {
                for (&(y, y_weight), &(x, x_weight)) in down.iter().flat_map(|y| across.iter().map(move |x| (y, x))) {
                    pixel
                        .iter_mut()
                        .zip(given[y * from + x])
                        .for_each(|(sum, value)| *sum += y_weight * x_weight * value);
                }
            }
        }
    }
    (tensor(resized.into_flattened(), [count, padded, padded, 3]), frame)
}
