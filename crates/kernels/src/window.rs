//! The geometry of convolution and pooling windows.

use std::ops::Range;

/// A square window sliding over a channels-last batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Window {
    /// # Panics
    /// When the padded input is empty or smaller than the window.
    pub fn new([batch, height, width, channels]: [usize; 4], kernel: usize, stride: usize, padding: usize) -> Self {
        assert!(batch * height * width * channels > 0 && stride > 0 && padding < kernel, "empty input or window");
        assert!(height.min(width) + 2 * padding >= kernel, "the window is larger than the input");
        Self { batch, height, width, channels, kernel, stride, padding }
    }

    pub fn out_height(&self) -> usize {
        (self.height + 2 * self.padding - self.kernel) / self.stride + 1
    }

    pub fn out_width(&self) -> usize {
        (self.width + 2 * self.padding - self.kernel) / self.stride + 1
    }

    pub fn shape(&self) -> [usize; 4] {
        [self.batch, self.height, self.width, self.channels]
    }

    pub fn out_shape(&self, channels: usize) -> [usize; 4] {
        [self.batch, self.out_height(), self.out_width(), channels]
    }

    pub(crate) fn out_pixels(&self) -> usize {
        self.batch * self.out_height() * self.out_width()
    }

    pub(crate) fn image_len(&self) -> usize {
        self.height * self.width * self.channels
    }

    pub(crate) fn len(&self) -> usize {
        self.batch * self.image_len()
    }

    /// The input positions that the window of output position `at` covers, along an axis of length `size`.
    #[inline(always)]
    pub(crate) fn covered(&self, at: usize, size: usize) -> Range<usize> {
        let start = at * self.stride;
        start.saturating_sub(self.padding)..size.min(start + self.kernel - self.padding)
    }
}
