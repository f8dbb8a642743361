//! RGB images in `f32`, and rectangles in them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rect {
    pub fn intersection(self, other: Self) -> Option<Self> {
        let (x, y) = (self.x.max(other.x), self.y.max(other.y));
        let (right, bottom) =
            ((self.x + self.width).min(other.x + other.width), (self.y + self.height).min(other.y + other.height));
        (x < right && y < bottom).then(|| Self { x, y, width: right - x, height: bottom - y })
    }

    /// Extends a patch left and up to a full square, if the image's right or bottom edge cut it short.
    pub fn grown_to(self, side: usize) -> Self {
        Self { x: self.x + self.width - side, y: self.y + self.height - side, width: side, height: side }
    }
}

/// What a patch fades to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    Black,
    White,
    /// The image's mean colour.
    Mean,
    /// The image, blurred by a box half a patch wide.
    Blur,
}

/// RGB from 0 to 255, row by row. The values are not rounded, so that a fade is exact.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub width: usize,
    pub height: usize,
    pub values: Vec<f32>,
}

impl Image {
    pub fn from_bytes(width: usize, height: usize, bytes: &[u8]) -> Self {
        assert_eq!(bytes.len(), width * height * 3);
        Self { width, height, values: bytes.iter().copied().map(f32::from).collect() }
    }

    /// The values of all the images, one image after another.
    pub fn stacked(images: &[Self]) -> Vec<f32> {
        images.iter().map(|image| &image.values[..]).collect::<Vec<_>>().concat()
    }

    pub fn bounds(&self) -> Rect {
        Rect { x: 0, y: 0, width: self.width, height: self.height }
    }

    pub(crate) fn row(&self, rect: Rect, y: usize) -> &[f32] {
        &self.values[((rect.y + y) * self.width + rect.x) * 3..][..rect.width * 3]
    }

    pub fn crop(&self, rect: Rect) -> Self {
        Self {
            width: rect.width,
            height: rect.height,
            values: (0..rect.height).map(|y| self.row(rect, y)).collect::<Vec<_>>().concat(),
        }
    }

    pub(crate) fn plain(width: usize, height: usize, colour: [f32; 3]) -> Self {
        Self { width, height, values: colour.repeat(width * height) }
    }

    pub(crate) fn mean_colour(&self) -> [f32; 3] {
        let sum = |channel: usize| self.values[channel..].iter().step_by(3).map(|&value| f64::from(value)).sum::<f64>();
        [0, 1, 2].map(|channel| (sum(channel) / (self.width * self.height) as f64) as f32)
    }

    /// A box blur that reaches `radius` pixels each way. At the edges it averages only the pixels inside the image.
    pub(crate) fn blurred(&self, radius: usize) -> Self {
        let along = |values: &[f32], step: usize, length: usize| -> Vec<f32> {
            let mean = |index: usize| {
                let at = index / step % length;
                let reach = at.saturating_sub(radius)..length.min(at + radius + 1);
                reach.clone().map(|other| values[index - at * step + other * step]).sum::<f32>() / reach.len() as f32
            };
            (0..values.len()).map(mean).collect()
        };
        Self { values: along(&along(&self.values, 3, self.width), 3 * self.width, self.height), ..*self }
    }

    /// `t·self + (1 − t)·fill`
    pub(crate) fn faded(&self, fill: &Self, t: f32) -> Self {
        Self {
            values: self.values.iter().zip(&fill.values).map(|(value, fill)| t * value + (1. - t) * fill).collect(),
            ..*self
        }
    }
}
