//! The sweep for a user's own model, such as a Python function. It is called from one thread, in batches, and may fail.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{Axis, Direction, Edit, Embedding, Fill, Image, Measure, Rect, Shapes, Summary, Sweep, fades::Fades, grid};

/// The colours of negative and positive scores, as in the reports.
const NEGATIVE_COLOUR: [f32; 3] = [213., 94., 0.];
const POSITIVE_COLOUR: [f32; 3] = [0., 114., 178.];
const OPACITY: f32 = 0.75;

/// How to make a [`FadeMap`].
#[derive(Clone, Debug, Deserialize)]
pub struct Options {
    /// The side of a patch in pixels.
    pub patch: usize,
    /// The number of values of t, from all fill to the patch as it is.
    pub steps: usize,
    pub fill: Fill,
    pub direction: Direction,
    pub summary: Summary,
    /// The index of the output whose signed change is measured. By default that is a model's only output. If it has
    /// several, the default measures the distance that the whole vector moves.
    pub target: Option<usize>,
    /// The most images that the model gets at once.
    pub batch_size: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            patch: 32,
            steps: 4,
            fill: Fill::Mean,
            direction: Direction::Out,
            summary: Summary::Slope,
            target: None,
            batch_size: 16,
        }
    }
}

/// How much each patch of an image matters to a model.
#[derive(Clone, Debug, PartialEq)]
pub struct FadeMap {
    pub sweep: Sweep,
    /// The patches, row by row.
    pub patches: Vec<Rect>,
    pub shapes: Shapes,
    pub scores: Vec<f32>,
}

impl FadeMap {
    /// `embed` gives a vector for each image of a batch. Its second argument is the batch's share of all the work.
    ///
    /// ```
    /// use whyslide_fade::{FadeMap, Fill, Image, Options};
    ///
    /// let image = Image::from_bytes(2, 1, &[10, 0, 0, 200, 0, 0]);
    /// let redness = |image: &Image| vec![image.values.iter().step_by(3).sum()];
    /// let options = Options { patch: 1, fill: Fill::Black, ..Options::default() };
    /// let map = FadeMap::of(&image, &options, |batch, _| Ok(batch.iter().map(redness).collect()))?;
    /// assert_eq!(map.scores.iter().map(|score| score.round()).collect::<Vec<_>>(), [10., 200.]);
    /// # anyhow::Ok(())
    /// ```
    pub fn of(
        image: &Image,
        options: &Options,
        mut embed: impl FnMut(&[Image], f64) -> Result<Vec<Embedding>>,
    ) -> Result<Self> {
        let &Options { patch, steps, fill, direction, summary, target, batch_size } = options;
        let sweep = Sweep { patch, steps, fill, direction, summary, measure: Measure::Distance };
        sweep.check()?;
        let (width, height) = (image.width, image.height);
        ensure!(
            width.min(height) >= patch,
            "at {width} × {height} px, the image is smaller than a patch of {patch} px"
        );
        ensure!(batch_size > 0, "a batch needs at least one image");

        let fades = Fades::new(&sweep, image);
        let patches = grid(width, height, patch);
        let seen = |edit: Edit| match direction {
            Direction::Out => edit.applied_within(image, image.bounds()),
            Direction::In => edit.pixels,
        };
        let shared = fades.shared();
        let leading = usize::from(shared.is_some());
        let own = patches.len() * fades.own_levels.len();
        let mut images = shared.into_iter().chain(patches.iter().flat_map(|&rect| fades.of(rect).map(seen)));
        let mut embeddings = Vec::new();
        while let batch @ [_, ..] = &images.by_ref().take(batch_size).collect::<Vec<_>>()[..] {
            let answers = embed(batch, batch.len() as f64 / (leading + own) as f64)?;
            check(&answers, batch.len(), embeddings.first(), target)?;
            embeddings.extend(answers);
        }
        drop(images);

        let outputs = embeddings[0].len();
        let target = target.or((outputs == 1).then_some(0));
        let positive = (0..outputs).map(|output| f32::from(Some(output) == target)).collect();
        let axis = Axis { negative: vec![0.; outputs], positive };
        let sweep = Sweep { measure: if target.is_some() { Measure::Position } else { Measure::Distance }, ..sweep };
        let fades = fades.measured_by(&sweep);
        let (shared, own) = embeddings.split_at(leading);
        let shapes: Shapes =
            own.chunks(fades.own_levels.len()).map(|own| fades.shape(&axis, shared.first(), own)).collect();
        Ok(Self { scores: shapes.iter().map(|shape| sweep.score(shape)).collect(), sweep, patches, shapes })
    }

    /// The image in grey, blue where a patch raises the target or moves the outputs, and orange where it lowers it.
    pub fn painted_on(&self, image: &Image) -> Image {
        let strongest = self.scores.iter().fold(f32::MIN_POSITIVE, |most, score| most.max(score.abs()));
        let mut result = image.clone();
        let patch = self.sweep.patch;
        for (index, pixel) in result.values.as_chunks_mut::<3>().0.iter_mut().enumerate() {
            let score =
                self.scores[index / image.width / patch * image.width.div_ceil(patch) + index % image.width / patch];
            let grey = pixel.iter().sum::<f32>() / 3.;
            let alpha = OPACITY * score.abs() / strongest;
            *pixel =
                if score < 0. { NEGATIVE_COLOUR } else { POSITIVE_COLOUR }.map(|colour| grey + alpha * (colour - grey));
        }
        result
    }
}

fn check(answers: &[Embedding], images: usize, earlier: Option<&Embedding>, target: Option<usize>) -> Result<()> {
    ensure!(answers.len() == images, "the model gave {} rows for a batch of {images} images", answers.len());
    let outputs = earlier.unwrap_or(&answers[0]).len();
    ensure!(answers.iter().all(|answer| answer.len() == outputs), "the model's outputs change in number");
    ensure!(answers.iter().flatten().all(|value| value.is_finite()), "the model gave NaN or infinity");
    let last = outputs.checked_sub(1).context("the model gave no outputs")?;
    ensure!(target <= Some(last), "the target must be one of the model's outputs, 0 to {last}");
    Ok(())
}
