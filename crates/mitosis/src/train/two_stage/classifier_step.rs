//! The classifier's training samples and its loss.
//!
//! Both classes get the same pasting and restaining, so that neither the background nor the laboratory gives the
//! label away.

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use whyslide_dataset::augment::Canvas;
use whyslide_nn::{Tensor, Trainer, activation, image_batch, tensor_beside, values};

use super::{
    fields::{Fields, INSET, Spot},
    negatives::{self, Sampler},
    source_bias::SourceBias,
};
use crate::{
    classifier::{self, CROP, GAIN},
    logistic::sigmoid,
    settings::Stages,
    train::recipe::Seeds,
};

const BATCH: usize = 48;
const MITOSES_PER_BATCH: usize = 18;
/// Added to the logit in training only, where mitoses are far commoner than among real candidates. It brings the
/// useful threshold near a cosine of 0, where the score is steepest.
const PRIOR: f32 = 1.5;
/// The share of negatives taken from whole fields, over and above their sources' own share.
const FROM_WHOLE_FIELDS: f64 = 0.2;
/// How far, in microns, a candidate may be from the centre of its cell.
const JITTER: f32 = 1.6;
/// In microns: the disc of its own surroundings that a cell keeps.
const RADII: std::ops::Range<f32> = 6.5..11.;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mitosis,
    Mined(usize),
    Ordinary,
    /// An ordinary place with painted granules on it.
    Speckled,
}

pub(super) struct Cell {
    kind: Kind,
    source: usize,
    spot: Spot,
}

/// The stream of the classifier's samples.
pub(super) struct Crops<'a> {
    pub fields: &'a Fields,
    pub settings: &'a Stages,
    pub seeds: Seeds,
}

impl Crops<'_> {
    pub fn batch(&self, negatives: &Sampler, step: usize) -> (Tensor<4>, Vec<Cell>) {
        let mut pixels = vec![0; BATCH * CROP * CROP * 3];
        let samples = pixels.par_chunks_mut(CROP * CROP * 3).enumerate().map(|(index, pixels)| {
            let rng = &mut self.seeds.rng(step * BATCH + index);
            let cell = choose(self.fields, negatives, index < MITOSES_PER_BATCH, rng);
            picture(self.fields, &cell, self.settings.classifier_pixel.0 as f32, rng, pixels);
            cell
        });
        let cells = samples.collect();
        (image_batch(&pixels, CROP, CROP, self.settings.normalisation), cells)
    }

    /// Also updates the hardness of the negatives that it shows, and the sources' biases.
    pub fn step(
        &self,
        trainer: &mut Trainer,
        sampler: &Sampler,
        hardness: &mut [f32],
        bias: &mut SourceBias,
    ) -> Result<f32> {
        let (crops, cells) = self.batch(sampler, trainer.steps_done());
        trainer.step(|net| {
            let features = classifier::forward(net, crops);
            let column =
                |value: &dyn Fn(&Cell) -> f32| tensor_beside(&features, cells.iter().map(value).collect(), [BATCH, 1]);
            let cosines = features.clone().narrow(1, 0, 1) / (features.clone().square().sum_dim(1) + 1e-12).sqrt();
            let logits = cosines * GAIN + column(&|cell| PRIOR + bias.of(cell.source));
            for (cell, logit) in cells.iter().zip(values(logits.clone())) {
                bias.learn(cell.source, f32::from(cell.kind == Kind::Mitosis) - sigmoid(logit));
                if let Kind::Mined(index) = cell.kind {
                    negatives::record(&mut hardness[index], sigmoid(logit));
                }
            }
            -activation::log_sigmoid(column(&|cell| if cell.kind == Kind::Mitosis { 1. } else { -1. }) * logits).mean()
        })
    }
}

fn choose(fields: &Fields, negatives: &Sampler, mitosis: bool, rng: &mut impl Rng) -> Cell {
    for _ in 0..100 {
        let source =
            if !mitosis && rng.random_bool(FROM_WHOLE_FIELDS) { fields.large_source(rng) } else { fields.source(rng) };
        let chosen = if mitosis {
            fields.sources[source].mitoses.choose(rng).map(|&spot| (Kind::Mitosis, spot))
        } else {
            let mined = negatives.draw(source, rng).filter(|_| rng.random_bool(0.92));
            mined.map(|(index, spot)| (Kind::Mined(index), spot)).or_else(|| {
                let field = fields.field_of(source, rng);
                let kind = if rng.random() { Kind::Speckled } else { Kind::Ordinary };
                let at = fields.all[field].anywhere(0., rng);
                fields.all[field].is_negative(at).then_some((kind, Spot { field, at }))
            })
        };
        if let Some((kind, spot)) = chosen {
            return Cell { kind, source, spot };
        }
    }
    // The data has next to none of that class. A background with nothing pasted on it will do.
    Cell { kind: Kind::Ordinary, source: 0, spot: Spot { field: 0, at: [-100.; 2] } }
}

/// Every cell is pasted, even one with room around it: only some sources have such room.
fn picture(fields: &Fields, &Cell { kind, spot, .. }: &Cell, mpp: f32, rng: &mut impl Rng, pixels: &mut [u8]) {
    let field = &fields.all[spot.field];
    let mut canvas = Canvas::new(CROP, mpp);
    let middle = [CROP as f32 * mpp / 2.; 2];
    let behind = fields.background(rng);
    let backdrop = behind.piece(behind.anywhere(16., rng), middle, rng);
    let gain = behind.density.gain_towards(field.density, rng.random_range(0.7..1.));
    // Sometimes glass stays behind the cell, as at an image's edge.
    if rng.random_bool(0.95) {
        canvas.paste(&backdrop, &behind.stencil(middle, f32::INFINITY), gain);
    }
    let mut stencil = field.stencil(middle, rng.random_range(RADII));
    // The negatives of a small image lie by its edges, so a cell in the clear gets false edges like theirs.
    for axis in 0..2 {
        let room = spot.at[axis].min(field.size()[axis] - spot.at[axis]);
        if room > 2. * INSET && rng.random_bool(0.65) {
            let side = rng.random_range(0..2);
            let cut = rng.random_range(INSET..2. * INSET);
            stencil.bounds[axis + 2 * side] = spot.at[axis] + [-cut, cut][side];
        }
    }
    canvas.paste(
        &field.piece(spot.at, middle.map(|along| along + rng.random_range(-JITTER..JITTER)), rng),
        &stencil,
        [1.; 3],
    );
    if kind == Kind::Speckled {
        canvas.speckle(rng);
    }
    canvas.develop(field.density, fields.style(rng), rng, pixels);
}
