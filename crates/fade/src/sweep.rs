//! The settings of a fade sweep, and how a patch is scored.
//!
//! A patch is blended with a fill, from t = 0 (all fill) to t = 1 (unchanged). A measure of the model's embedding, as a
//! function of t, is the patch's shape function. A summary of that function is the patch's score.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Embedding, Fill, Rect};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The patch fades out of its image.
    Out,
    /// The patch fades into an empty image of its own size.
    In,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The distance from the embedding at the start of the fade: that of the whole image, or of the empty one.
    Distance,
    /// The signed position along the [`Axis`].
    Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summary {
    /// The least-squares slope a.
    Slope,
    /// The area between the shape function and its level where the fade starts.
    Area,
}

/// The line from the negative class's centre, at position 0, to the positive class's, at 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub negative: Embedding,
    pub positive: Embedding,
}

impl Axis {
    pub fn position(&self, embedding: &[f32]) -> f32 {
        let steps = self.negative.iter().zip(&self.positive).map(|(from, to)| to - from);
        let along: f32 =
            steps.clone().zip(embedding.iter().zip(&self.negative)).map(|(step, (at, from))| step * (at - from)).sum();
        along / steps.map(|step| step * step).sum::<f32>().max(f32::MIN_POSITIVE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// The side of a patch in pixels.
    pub patch: usize,
    /// The number of values of t, from 0 (all fill) to 1 (the patch as it is). The paper calls it s.
    pub steps: usize,
    pub fill: Fill,
    pub direction: Direction,
    pub measure: Measure,
    pub summary: Summary,
}

/// The patches of an image, row by row. Those at the right and bottom edges may be cut short.
pub fn grid(width: usize, height: usize, patch: usize) -> Vec<Rect> {
    let row = |y: usize| {
        (0..width).step_by(patch).map(move |x| Rect {
            x,
            y,
            width: patch.min(width - x),
            height: patch.min(height - y),
        })
    };
    (0..height).step_by(patch).flat_map(row).collect()
}

impl Sweep {
    pub fn check(&self) -> Result<()> {
        ensure!((2..=51).contains(&self.steps), "a fade has 2 to 51 steps, not {}", self.steps);
        ensure!((1..=512).contains(&self.patch), "a patch has 1 to 512 px a side, not {}", self.patch);
        Ok(())
    }

    /// The values of t. They are truncated to two decimals, which gives the paper's 0.33 and 0.66.
    pub fn levels(&self) -> Vec<f32> {
        (0..self.steps).map(|step| (100 * step / (self.steps - 1)) as f32 / 100.).collect()
    }

    pub(crate) fn measured(&self, axis: &Axis, start: &[f32], embedding: &[f32]) -> f32 {
        match self.measure {
            Measure::Distance => start.iter().zip(embedding).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt(),
            Measure::Position => axis.position(embedding),
        }
    }

    /// Summarises a shape function. With [`Measure::Distance`], a larger score means that the patch matters more. With
    /// [`Measure::Position`], it means more evidence for the positive class.
    pub fn score(&self, shape: &[f32]) -> f32 {
        let levels = self.levels();
        let signed = match self.summary {
            Summary::Slope => {
                let middle = levels.iter().sum::<f32>() / levels.len() as f32;
                let rise: f32 = levels.iter().zip(shape).map(|(t, value)| (t - middle) * (value - shape[0])).sum();
                rise / levels.iter().map(|t| (t - middle) * (t - middle)).sum::<f32>()
            }
            Summary::Area => {
                let under: f32 = levels
                    .windows(2)
                    .zip(shape.windows(2))
                    .map(|(t, value)| (t[1] - t[0]) * (value[0] + value[1]) / 2.)
                    .sum();
                if self.direction == Direction::In { under - shape[0] } else { shape[shape.len() - 1] - under }
            }
        };
        if self.measure == Measure::Distance { signed.abs() } else { signed }
    }
}
