use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Embedding, Fill, Image, Model, Rect, fades::Fades};

/// Patches that go to the model together.
const PATCHES_AT_ONCE: usize = 16;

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
    /// From the embedding where the fade starts: that of the whole image, or of the empty one.
    Distance,
    /// Along the [`Axis`], with its sign.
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
    /// s: how many values of t, from 0 (all fill) to 1 (the patch as it is).
    pub steps: usize,
    pub fill: Fill,
    pub direction: Direction,
    pub measure: Measure,
    pub summary: Summary,
}

/// For each patch, row by row, the measure at each of [`Sweep::levels`].
pub type Shapes = Vec<Vec<f32>>;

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

    /// The values of t, cut to two decimals as the paper's 0.33 and 0.66 are.
    pub fn levels(&self) -> Vec<f32> {
        (0..self.steps).map(|step| (100 * step / (self.steps - 1)) as f32 / 100.).collect()
    }

    /// The image must be at least one patch wide and high. Also gives its own embedding, if the sweep needed that.
    pub fn shapes(&self, model: &(impl Model + ?Sized), axis: &Axis, image: &Image) -> (Shapes, Option<Embedding>) {
        let (fades, patches) = (Fades::new(self, image), grid(image.width, image.height, self.patch));
        let editor = (self.direction == Direction::Out).then(|| model.editor(image));
        let shared = match &editor {
            Some(editor) => Some(editor.unedited()),
            None => fades.shared().map(|empty| model.embed(&[empty]).remove(0)),
        };
        let of_group = |rects: &[Rect]| {
            let edits = rects.iter().flat_map(|&rect| fades.of(rect));
            let embeddings = match &editor {
                Some(editor) => editor.edited(&edits.collect::<Vec<_>>()),
                None => model.embed(&edits.map(|edit| edit.pixels).collect::<Vec<_>>()),
            };
            embeddings
                .chunks(fades.moving.len())
                .map(|fade| fades.shape(axis, shared.as_ref(), fade))
                .collect::<Vec<_>>()
        };
        (patches.par_chunks(PATCHES_AT_ONCE).flat_map_iter(of_group).collect(), editor.and(shared))
    }

    pub(crate) fn measured(&self, axis: &Axis, start: &[f32], embedding: &[f32]) -> f32 {
        match self.measure {
            Measure::Distance => start.iter().zip(embedding).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt(),
            Measure::Position => axis.position(embedding),
        }
    }

    /// One number for a shape function: the larger, the more the patch matters (by distance), or the more it
    /// speaks for the positive class (by position).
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
