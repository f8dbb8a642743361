//! The second stage: judges a crop around each candidate.
//!
//! The score depends only on the direction of the features, which is all that prototypes see.

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::augment::turn;
use whyslide_nn::{Layer, Layers, Tensor, image_batch, resnet, values};
use whyslide_slide::{Point, RgbImage, Slide};

use crate::{Candidate, Stages, sigmoid};

pub(crate) const STAGES: usize = 3;
pub const FEATURES: usize = 32;
/// The side of a crop in pixels. They are finer than any scanner's: the first layers shrink the crop fourfold,
/// and the texture of chromatin has to survive that.
pub const CROP: usize = 96;
/// The logit is this times the cosine between the features and the first axis. A small gain bounds the pull of a
/// wrong label, and spreads the scores over directions that prototypes can tell apart.
pub(crate) const GAIN: f32 = 5.;
/// Enough crops that each fetch of the widest weights is used often.
const BATCH: usize = 12;

pub fn layers() -> Vec<Layer> {
    [resnet::layers(STAGES), vec![Layer::new("hidden", resnet::channels(STAGES), FEATURES, 1)]].concat()
}

/// The features of each crop.
pub fn forward(net: &dyn Layers, crops: Tensor<4>) -> Tensor<2> {
    net.linear("hidden", resnet::pooled(net, STAGES, crops)).flatten(1, 3)
}

pub(crate) fn logit(features: &[f32]) -> f32 {
    GAIN * features[0] / features.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12)
}

pub(crate) fn score(features: &[f32]) -> f32 {
    sigmoid(logit(features))
}

fn turned(crop: &RgbImage, view: usize) -> impl Iterator<Item = [u8; 3]> {
    let places = (0..CROP * CROP).map(move |index| turn(view, CROP, (index % CROP, index / CROP)));
    places.map(|(x, y)| crop.as_raw().as_chunks().0[y * CROP + x])
}

/// The features of each crop, summed over some of its views.
pub(crate) fn features(
    net: &(impl Layers + Sync),
    settings: &Stages,
    crops: &[&RgbImage],
    views: std::ops::Range<usize>,
) -> Vec<Vec<f32>> {
    let looks: Vec<_> = crops.iter().flat_map(|&crop| views.clone().map(move |view| (crop, view))).collect();
    let batches = looks.par_chunks(BATCH).flat_map_iter(|looks| {
        let mut pixels = Vec::with_capacity(looks.len() * CROP * CROP);
        looks.iter().for_each(|&(crop, view)| pixels.extend(turned(crop, view)));
        values(forward(net, image_batch(pixels.as_flattened(), CROP, CROP, settings.normalisation)))
    });
    let each: Vec<f32> = batches.collect();
    let sum = |views: &[f32]| (0..FEATURES).map(|index| views[index..].iter().step_by(FEATURES).sum()).collect();
    each.chunks(views.len().max(1) * FEATURES).map(sum).collect()
}

/// The places that score at least the floor.
pub(crate) fn judge(
    net: &(impl Layers + Sync),
    settings: &Stages,
    floor: f32,
    slide: &Slide,
    places: &[Point],
) -> Result<Vec<Candidate>> {
    let read = |&at: &Point| slide.read(slide.around(at, settings.classifier_pixel, CROP as u32));
    let crops = places.par_iter().map(read).collect::<Result<Vec<_>>>()?;
    let first_look = features(net, settings, &crops.iter().collect::<Vec<_>>(), 0..1);
    // Most places are plainly nothing, and need no further views.
    let mut hopeful: Vec<_> =
        first_look.into_iter().enumerate().filter(|(_, first)| score(first) >= floor / 2.).collect();
    let more = features(
        net,
        settings,
        &hopeful.iter().map(|&(index, _)| &crops[index]).collect::<Vec<_>>(),
        1..settings.views,
    );
    for ((_, features), more) in hopeful.iter_mut().zip(more) {
        features.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }
    let judged =
        hopeful.into_iter().map(|(index, features)| Candidate { at: places[index], score: score(&features), features });
    Ok(judged.filter(|candidate| candidate.score >= floor).collect())
}
