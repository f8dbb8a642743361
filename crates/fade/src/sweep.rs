use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Edit, Embedding, Fill, Image, Model, Rect};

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
        let (levels, patches) = (self.levels(), grid(image.width, image.height, self.patch));
        let blurred = (self.fill == Fill::Blur).then(|| image.blurred(self.patch.div_ceil(4)));
        let colour = if self.fill == Fill::Mean {
            image.mean_colour()
        } else {
            [if self.fill == Fill::White { 255. } else { 0. }; 3]
        };
        let fill_of = |rect: Rect| {
            blurred.as_ref().map_or_else(|| Image::plain(rect.width, rect.height, colour), |blurred| blurred.crop(rect))
        };
        let fades = |rect: Rect, levels: &[f32]| -> Vec<Image> {
            let (patch, fill) = (image.crop(rect), fill_of(rect));
            levels.iter().map(|&t| patch.faded(&fill, t)).collect()
        };
        let groups = patches.par_chunks(PATCHES_AT_ONCE);
        let shape = |start: &Embedding, embeddings: &mut dyn Iterator<Item = &Embedding>| -> Vec<f32> {
            embeddings.map(|embedding| self.measured(axis, start, embedding)).collect()
        };
        if self.direction == Direction::Out {
            let (editor, moving) = (model.editor(image), &levels[..self.steps - 1]);
            let whole = editor.unedited();
            let of_group = |rects: &[Rect]| {
                let edits = rects
                    .iter()
                    .flat_map(|&rect| fades(rect, moving).into_iter().map(move |pixels| Edit { rect, pixels }));
                let embeddings = editor.edited(&edits.collect::<Vec<_>>());
                embeddings
                    .chunks(moving.len())
                    .map(|fade| shape(&whole, &mut fade.iter().chain([&whole])))
                    .collect::<Vec<_>>()
            };
            return (groups.flat_map_iter(of_group).collect(), Some(whole));
        }
        // A plain fill makes one empty image for all patches.
        let empty = blurred.is_none().then(|| model.embed(&[Image::plain(self.patch, self.patch, colour)]).remove(0));
        let moving = &levels[usize::from(empty.is_some())..];
        let of_group = |rects: &[Rect]| {
            let embeddings = model
                .embed(&rects.iter().flat_map(|rect| fades(rect.grown_to(self.patch), moving)).collect::<Vec<_>>());
            let of_patch =
                |fade: &[Embedding]| shape(empty.as_ref().unwrap_or(&fade[0]), &mut empty.iter().chain(fade));
            embeddings.chunks(moving.len()).map(of_patch).collect::<Vec<_>>()
        };
        (groups.flat_map_iter(of_group).collect(), None)
    }

    fn measured(&self, axis: &Axis, start: &[f32], embedding: &[f32]) -> f32 {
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
