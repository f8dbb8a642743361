//! Quantized feature maps, and the layers that run on them.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    QuantizedFilters, dot,
    quantization::{QUAD, Quantization},
};
use crate::{Window, buffer::bytes_in_parts, gemm::PANEL, simd::vectorised};

/// A job has at least this many pixels, so that each panel of weights is reused often.
const JOB_PIXELS: usize = 432;

/// A quantized, channels-last batch. Each image is stored with a border of padding, so that convolutions can read their
/// windows in place.
pub struct QuantizedMaps {
    values: Vec<u8>,
    shape: [usize; 4],
    border: usize,
    quantization: Arc<[Quantization]>,
}

/// A row of an image. `start` is the index of its first pixel within a job's part of the buffer.
struct Row {
    start: usize,
    image: usize,
    y: usize,
}

impl QuantizedMaps {
    /// Builds the maps in parallel jobs of whole rows. `write` gets a job's offset in the buffer, its zeroed part of
    /// the buffer, and those of its rows that are not border.
    fn from_rows(
        shape @ [batch, height, width, channels]: [usize; 4],
        border: usize,
        quantization: Arc<[Quantization]>,
        write: impl Fn(usize, &mut [u8], &[Row]) + Sync,
    ) -> Self {
        assert_eq!(quantization.len(), channels);
        let padded_height = height + 2 * border;
        let row_len = (width + 2 * border) * channels;
        let rows = JOB_PIXELS.div_ceil(width);
        // The buffer has a few spare bytes, because the last dot product in a window's row may read past that row.
        let values = bytes_in_parts(batch * padded_height * row_len + QUAD, rows * row_len, |job, values| {
            let row = |(index, row): (usize, usize)| {
                let y = (row % padded_height).wrapping_sub(border);
                (y < height).then_some(Row {
                    start: index * row_len + border * channels,
                    image: row / padded_height,
                    y,
                })
            };
            let inside: Vec<Row> =
                (job * rows..(batch * padded_height).min((job + 1) * rows)).enumerate().filter_map(row).collect();
            write(job * rows * row_len, values, &inside);
        });
        Self { values, shape, border, quantization }
    }

    pub fn new(
        values: &[u8],
        shape @ [_, height, width, channels]: [usize; 4],
        border: usize,
        quantization: Arc<[Quantization]>,
    ) -> Self {
        assert_eq!(values.len(), shape.iter().product::<usize>());
        let zero_points: Vec<u8> = quantization.iter().map(|channel| channel.zero_point.round() as u8).collect();
        let zero_points = zero_points.repeat(width + 2 * border);
        let inner = width * channels;
        Self::from_rows(shape, border, quantization, |_, target, rows| {
            target.chunks_exact_mut(zero_points.len()).for_each(|row| row.copy_from_slice(&zero_points));
            for Row { start, image, y } in rows {
                target[*start..][..inner].copy_from_slice(&values[(image * height + y) * inner..][..inner]);
            }
        })
    }

    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    pub fn quantization(&self) -> &[Quantization] {
        &self.quantization
    }

    fn row_len(&self) -> usize {
        (self.shape[2] + 2 * self.border) * self.shape[3]
    }

    /// The index in the buffer at which the first window of an output row starts.
    fn row_start(&self, Window { height, channels, stride, padding, .. }: Window, image: usize, y: usize) -> usize {
        let spare = self.border - padding;
        (image * (height + 2 * self.border) + y * stride + spare) * self.row_len() + spare * channels
    }

    fn check(&self, window: Window) {
        assert!(window.shape() == self.shape && window.padding <= self.border, "the window does not suit these maps");
    }

    pub fn dequantize(&self) -> Vec<f32> {
        let [batch, height, width, channels] = self.shape;
        let pixels = Window::new(self.shape, 1, 1, 0);
        let mut output = vec![0.; batch * height * width * channels];
        let (zero_points, scales): (Vec<f32>, Vec<f32>) =
            self.quantization.iter().map(|channel| (channel.zero_point, channel.scale)).unzip();
        output.par_chunks_mut(width * channels).enumerate().with_min_len(32).for_each(|(row, output)| {
            dequantize_row(
                &self.values[self.row_start(pixels, row / height, row % height)..],
                &zero_points,
                &scales,
                output,
            );
        });
        output
    }

    /// A convolution with its bias, plus `residual`. Results saturate at the ends of their quantized range, which acts
    /// as the ReLU when the zero point is 0.
    ///
    /// # Panics
    /// If the processor lacks VNNI: see [`has_vnni`](super::has_vnni).
    pub fn conv(&self, window: Window, filters: &QuantizedFilters, residual: Option<&Self>) -> Self {
        self.check(window);
        assert_eq!(filters.window, (window.kernel, window.channels));
        let shape @ [_, _, width, channels] = window.out_shape(filters.quantization.len());
        assert!(residual.is_none_or(|residual| (residual.shape, residual.border) == (shape, 1)));
        let windows = dot::Windows { values: &self.values, kernel: window.kernel, row_len: self.row_len() };
        Self::from_rows(shape, 1, filters.quantization.clone(), |offset, output, rows| {
            let mut pixels = Vec::with_capacity(rows.len() * width);
            for &Row { start, image, y } in rows {
                let from = self.row_start(window, image, y);
                pixels.extend((0..width).map(|x| (from + x * window.stride * window.channels, start + x * channels)));
            }
            let residual = residual.map(|residual| &residual.values[offset..]);
            for (index, panel) in filters.panels.iter().enumerate() {
                dot::convolve(windows, &pixels, panel, index * PANEL, residual, output);
            }
        })
    }

    /// Max pooling of the output of a ReLU. No value is then negative, so the border's zeros do not change a maximum.
    pub fn max_pool(&self, window: Window) -> Self {
        self.check(window);
        assert!(
            window.channels.is_multiple_of(PANEL) && self.quantization.iter().all(|channel| channel.zero_point == 0.)
        );
        Self::from_rows(window.out_shape(window.channels), 1, self.quantization.clone(), |_, output, rows| {
            for &Row { start, image, y } in rows {
                let output = &mut output[start..][..window.out_width() * window.channels];
                pool_row(window, &self.values[self.row_start(window, image, y)..], self.row_len(), output);
            }
        })
    }
}

vectorised! {
    fn dequantize_row<'a>(_, values: &'a [u8], zero_points: &'a [f32], scales: &'a [f32], output: &'a mut [f32]) {
        for (output, values) in output.chunks_exact_mut(zero_points.len()).zip(values.chunks_exact(zero_points.len())) {
            let channels = zero_points.iter().zip(scales);
            for ((float, &value), (zero_point, scale)) in output.iter_mut().zip(values).zip(channels) {
                *float = (f32::from(value) - zero_point) * scale;
            }
        }
    }
}

vectorised! {
    fn pool_row<'a>(_, window: Window, input: &'a [u8], row_len: usize, output: &'a mut [u8]) {
        for (x, output) in output.chunks_exact_mut(window.channels).enumerate() {
            for (panel, output) in output.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                let mut best = [0; PANEL];
                for y in 0..window.kernel {
                    for x in x * window.stride..x * window.stride + window.kernel {
                        let values = &input[y * row_len + x * window.channels + panel * PANEL..][..PANEL];
                        best.iter_mut().zip(values).for_each(|(best, &value)| *best = value.max(*best));
                    }
                }
                *output = best;
            }
        }
    }
}
