//! The second stage: scores a crop around each candidate.
//!
//! The score depends only on the direction of the features, which is all that prototypes see.

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::augment::{MeanDensity, turn};
use whyslide_nn::{Frozen, Images, Layer, Layers, Normalisation, Tensor, resnet, values};
use whyslide_predictions::Detection;
use whyslide_slide::{Microns, Point, RgbImage, Slide};

use crate::{logistic::sigmoid, settings::Stages};

const STAGES: usize = 3;
pub const FEATURES: usize = 32;
/// The side of a crop in pixels. They are finer than any scanner's: the first layers shrink the crop fourfold,
/// and the texture of chromatin has to survive that.
pub const CROP: usize = 96;
/// The logit is this times the cosine between the features and the first axis. A small gain bounds the pull of a
/// wrong label, and spreads the scores over directions that prototypes can tell apart.
pub(crate) const GAIN: f32 = 5.;
/// The pixel and the side of the square that gives a crop's mean optical density: 24 µm.
const SURROUNDINGS: (Microns, u32) = (Microns(0.5), 48);
/// A place gets its further views if the first scores this share of the floor.
const HOPEFUL: f32 = 0.8;
/// Enough crops that each fetch of the widest weights is used often.
const BATCH: usize = 12;

pub(crate) fn trunk() -> Vec<Layer> {
    resnet::layers(STAGES, resnet::BLOCKS)
}

pub fn layers() -> Vec<Layer> {
    [trunk(), vec![Layer::new("hidden", resnet::channels(STAGES), FEATURES, 1)]].concat()
}

/// The features of each crop.
pub fn forward(net: &dyn Layers, crops: Tensor<4>) -> Tensor<2> {
    head(net, resnet::forward(net, crops))
}

fn head(net: &dyn Layers, maps: Tensor<4>) -> Tensor<2> {
    net.linear("hidden", resnet::global_average_pool(maps)).flatten(1, 3)
}

/// [`forward`] on crops laid end to end, as fast as this machine allows.
pub fn infer(net: &Frozen, pixels: &[u8], normalisation: Normalisation) -> Vec<f32> {
    values(head(net, net.resnet(Images { pixels, height: CROP, width: CROP, normalisation })))
}

pub(crate) fn logit(features: &[f32]) -> f32 {
    GAIN * features[0] / features.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12)
}

pub(crate) fn score(features: &[f32]) -> f32 {
    sigmoid(logit(features))
}

/// The crop around a place, restained by its own surroundings. A score thus depends on nothing outside the picture
/// that results keep, however a slide's staining varies or its region is drawn.
pub(crate) fn crop(settings: &Stages, slide: &Slide, at: Point) -> Result<RgbImage> {
    let mut crop = slide.read(slide.around(at, settings.classifier_pixel, CROP as u32))?;
    if let Some(typical) = settings.mean_density {
        MeanDensity::of(&slide.read(slide.around(at, SURROUNDINGS.0, SURROUNDINGS.1))?).restain(&mut crop, typical);
    }
    Ok(crop)
}

fn turned(crop: &RgbImage, view: usize) -> impl Iterator<Item = [u8; 3]> {
    let places = (0..CROP * CROP).map(move |index| turn(view, CROP, (index % CROP, index / CROP)));
    places.map(|(x, y)| crop.as_raw().as_chunks().0[y * CROP + x])
}

/// The features of each crop, summed over some of its views.
pub(crate) fn features(
    net: &Frozen,
    settings: &Stages,
    crops: &[&RgbImage],
    views: std::ops::Range<usize>,
) -> Vec<Vec<f32>> {
    let looks: Vec<_> = crops.iter().flat_map(|&crop| views.clone().map(move |view| (crop, view))).collect();
    let batches = looks.par_chunks(BATCH).flat_map_iter(|looks| {
        let mut pixels = Vec::with_capacity(looks.len() * CROP * CROP);
        looks.iter().for_each(|&(crop, view)| pixels.extend(turned(crop, view)));
        infer(net, pixels.as_flattened(), settings.normalisation)
    });
    let each: Vec<f32> = batches.collect();
    let sum = |views: &[f32]| (0..FEATURES).map(|index| views[index..].iter().step_by(FEATURES).sum()).collect();
    each.chunks(views.len().max(1) * FEATURES).map(sum).collect()
}

/// The places that score at least the floor.
pub(crate) fn classify(
    net: &Frozen,
    settings: &Stages,
    floor: f32,
    slide: &Slide,
    places: &[Point],
) -> Result<Vec<Detection>> {
    let crops = places.par_iter().map(|&at| crop(settings, slide, at)).collect::<Result<Vec<_>>>()?;
    let first_look = features(net, settings, &crops.iter().collect::<Vec<_>>(), 0..1);
    // Most places are plainly nothing, and need no further views.
    let mut hopeful: Vec<_> =
        first_look.into_iter().enumerate().filter(|(_, first)| score(first) >= HOPEFUL * floor).collect();
    let more = features(
        net,
        settings,
        &hopeful.iter().map(|&(index, _)| &crops[index]).collect::<Vec<_>>(),
        1..settings.views,
    );
    for ((_, features), more) in hopeful.iter_mut().zip(more) {
        features.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }
    let classified = hopeful
        .into_iter()
        .map(|(index, features)| Detection::new(places[index].rounded(), score(&features), features));
    Ok(classified.filter(|candidate| candidate.score >= floor).collect())
}
