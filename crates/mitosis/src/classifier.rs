//! The second stage: scores a crop around each candidate, and describes how the cell looks.
//!
//! One trunk feeds up to three linear heads: `hidden` gives the score, `kinds` the atypia and form of a mitosis, and
//! `appearance` the features by which prototypes find cells that look alike.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::{
    MitosisKind,
    augment::{MeanDensity, standardise, turn},
};
use whyslide_nn::{Frozen, Images, Layer, Layers, Normalisation, Tensor, resnet, rows, values};
use whyslide_slide::{Microns, Point, RgbImage, Slide};

use crate::{logistic::sigmoid, settings::Stages};

const STAGES: usize = 3;
/// The length of the trunk's output.
pub(crate) const POOLED: usize = resnet::channels(STAGES);
pub(crate) const HIDDEN: usize = 32;
pub(crate) const APPEARANCE: usize = 31;
/// The side of a crop in pixels. They are finer than a scanner's: the first layers shrink the crop fourfold,
/// and the texture of chromatin has to survive that.
pub const CROP: usize = 96;
/// The logit is this times the cosine between the hidden values and the first axis. The bound limits the pull of a
/// wrong label.
pub(crate) const GAIN: f32 = 5.;
/// The first feature is the logit times this, and the others are the appearance, at length 1.
const LOGIT_WEIGHT: f32 = 0.4;
/// For format 3: the pixel and the side of the square whose mean optical density restains a crop.
const SURROUNDINGS: (Microns, u32) = (Microns(0.5), 48);
/// Enough crops that each fetch of the widest weights is used often.
const BATCH: usize = 12;

/// Which of the optional heads a classifier has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heads {
    pub kinds: bool,
    pub appearance: bool,
}

impl Heads {
    pub(crate) fn present(has: impl Fn(&str) -> bool) -> Self {
        Self { kinds: has("kinds"), appearance: has("appearance") }
    }
}

pub(crate) fn trunk() -> Vec<Layer> {
    resnet::layers(STAGES, resnet::BLOCKS)
}

pub fn layers(heads: Heads) -> Vec<Layer> {
    let mut layers = trunk();
    layers.push(Layer::new("hidden", POOLED, HIDDEN, 1));
    layers.extend(heads.kinds.then(|| Layer::new("kinds", POOLED, MitosisKind::TARGETS, 1)));
    layers.extend(heads.appearance.then(|| Layer::new("appearance", POOLED, APPEARANCE, 1)));
    layers
}

/// The hidden values of each crop.
pub fn forward(net: &dyn Layers, crops: Tensor<4>) -> Tensor<2> {
    head(net, "hidden", &resnet::global_average_pool(resnet::forward(net, crops)))
}

/// [`forward`] on crops laid end to end, as fast as this machine allows.
pub fn infer(net: &Frozen, pixels: &[u8], normalisation: Normalisation) -> Vec<f32> {
    values(head(net, "hidden", &pooled(net, pixels, normalisation)))
}

/// The trunk's output for crops laid end to end.
pub(crate) fn pooled(net: &Frozen, pixels: &[u8], normalisation: Normalisation) -> Tensor<4> {
    resnet::global_average_pool(net.resnet(Images { pixels, height: CROP, width: CROP, normalisation }))
}

pub(crate) fn head(net: &dyn Layers, name: &str, pooled: &Tensor<4>) -> Tensor<2> {
    net.linear(name, pooled.clone()).flatten(1, 3)
}

fn length(vector: &[f32]) -> f32 {
    vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12)
}

pub(crate) fn unit(vector: &[f32]) -> Vec<f32> {
    let length = length(vector);
    vector.iter().map(|value| value / length).collect()
}

pub(crate) fn logit(hidden: &[f32]) -> f32 {
    GAIN * hidden[0] / length(hidden)
}

/// What the heads make of one crop, summed over some of its views. A head that the network lacks gives nothing.
#[derive(Clone, Default)]
pub(crate) struct Outputs {
    views: usize,
    hidden: Vec<f32>,
    kinds: Vec<f32>,
    appearance: Vec<f32>,
}

impl Outputs {
    fn add(&mut self, other: &Self) {
        self.views += other.views;
        let pairs = [
            (&mut self.hidden, &other.hidden),
            (&mut self.kinds, &other.kinds),
            (&mut self.appearance, &other.appearance),
        ];
        for (sums, more) in pairs {
            sums.resize(more.len().max(sums.len()), 0.);
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
    }

    pub fn logit(&self) -> f32 {
        logit(&self.hidden)
    }

    pub fn score(&self) -> f32 {
        sigmoid(self.logit())
    }

    /// The probability that the cell, if it is a mitosis, is an atypical one.
    pub fn atypical(&self) -> Option<f32> {
        self.kinds.first().map(|sum| sigmoid(sum / self.views as f32))
    }

    /// The vector for prototypes. They see only its direction, and that determines the score.
    pub fn features(&self) -> Vec<f32> {
        if self.appearance.is_empty() {
            return self.hidden.clone();
        }
        let length = length(&self.appearance);
        std::iter::once(LOGIT_WEIGHT * self.logit()).chain(self.appearance.iter().map(|value| value / length)).collect()
    }
}

/// The crop around a place, with its colours evened out. That needs only the pixels nearby, so a score depends on
/// nothing outside the picture that results keep.
pub(crate) fn crop(settings: &Stages, slide: &Slide, at: Point) -> Result<RgbImage> {
    let mut crop = slide.read(slide.around(at, settings.classifier_pixel, CROP as u32))?;
    if settings.standardised {
        standardise(&mut crop);
    }
    if let Some(typical) = settings.mean_density {
        MeanDensity::of(&slide.read(slide.around(at, SURROUNDINGS.0, SURROUNDINGS.1))?).restain(&mut crop, typical);
    }
    Ok(crop)
}

pub(crate) fn turned(crop: &RgbImage, view: usize) -> impl Iterator<Item = [u8; 3]> {
    let places = (0..CROP * CROP).map(move |index| turn(view, CROP, (index % CROP, index / CROP)));
    places.map(|(x, y)| crop.as_raw().as_chunks().0[y * CROP + x])
}

/// The outputs for each crop, summed over these views.
pub(crate) fn outputs(net: &Frozen, settings: &Stages, crops: &[&RgbImage], views: Range<usize>) -> Vec<Outputs> {
    let inputs: Vec<_> = crops.iter().flat_map(|&crop| views.clone().map(move |view| (crop, view))).collect();
    let batches = inputs.par_chunks(BATCH).flat_map_iter(|inputs| {
        let mut pixels = Vec::with_capacity(inputs.len() * CROP * CROP);
        inputs.iter().for_each(|&(crop, view)| pixels.extend(turned(crop, view)));
        let pooled = pooled(net, pixels.as_flattened(), settings.normalisation);
        let [hidden, kinds, appearance] = ["hidden", "kinds", "appearance"]
            .map(|name| if net.has(name) { rows(head(net, name, &pooled)) } else { vec![Vec::new(); inputs.len()] });
        let each = hidden.into_iter().zip(kinds).zip(appearance);
        each.map(|((hidden, kinds), appearance)| Outputs { views: 1, hidden, kinds, appearance })
    });
    let each: Vec<Outputs> = batches.collect();
    let sum = |views: &[Outputs]| {
        let mut sum = Outputs::default();
        views.iter().for_each(|view| sum.add(view));
        sum
    };
    each.chunks(views.len().max(1)).map(sum).collect()
}

/// The outputs for each crop. Most crops are plainly nothing, so only those whose first view scores at least
/// `more_views_from` get the other views.
pub(crate) fn classify(net: &Frozen, settings: &Stages, crops: &[RgbImage], more_views_from: f32) -> Vec<Outputs> {
    let mut all = outputs(net, settings, &crops.iter().collect::<Vec<_>>(), 0..1);
    let (promising, crops): (Vec<_>, Vec<_>) =
        all.iter_mut().zip(crops).filter(|(first, _)| first.score() >= more_views_from).unzip();
    for (first, more) in promising.into_iter().zip(outputs(net, settings, &crops, 1..settings.views)) {
        first.add(&more);
    }
    all
}
