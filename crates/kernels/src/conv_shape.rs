//! The sizes of a convolution.

use crate::{Window, simd::MAX_LANES};

/// A convolution's window on its input, and its number of output channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    pub input: Window,
    pub outputs: usize,
}

impl Conv {
    pub(crate) fn suits_winograd(&self) -> bool {
        let Window { kernel, stride, channels, .. } = self.input;
        matches!((kernel, stride), (3 | 5, 1)) && channels % MAX_LANES == 0 && self.outputs.is_multiple_of(MAX_LANES)
    }

    /// The number of weights that contribute to one output value.
    pub(crate) fn depth(&self) -> usize {
        self.input.kernel * self.input.kernel * self.input.channels
    }

    pub(crate) fn out_len(&self) -> usize {
        self.input.out_pixels() * self.outputs
    }

    /// The sizes that determine the layout of packed weights.
    pub(crate) fn layer(&self) -> [usize; 4] {
        [self.input.kernel, self.input.stride, self.input.channels, self.outputs]
    }
}
