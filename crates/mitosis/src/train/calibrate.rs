//! Chooses a model's three thresholds on images that it was not trained on.

use std::collections::HashSet;

use anyhow::{Context, Result};
use whyslide_dataset::MarkedImage;
use whyslide_job::bounded_map;
use whyslide_nn::Frozen;
use whyslide_slide::Tissue;

use super::TrainingSet;
use crate::{Settings, TwoStage, finder, scoring::Matching, sigmoid};

/// More than this costs time, and adds no calls.
const CANDIDATES_PER_MM2: f64 = 120.;
const LOWEST_FLOOR: f32 = 0.05;
/// In logits: about how far scores drift between laboratories. The threshold is the best one under such drift.
const DRIFT: f32 = 0.5;
const MOST_WEIGHT: f64 = 3.;
/// Rejected candidates kept per accepted one, so that a library has enough contradicting examples.
const REJECTED_PER_ACCEPTED: f32 = 1.5;

pub(super) fn calibrate(
    detector: &mut TwoStage<Frozen>,
    shared: &mut Settings,
    lessons: &TrainingSet,
    advance: &dyn Fn(),
) -> Result<()> {
    let images = &lessons.val;
    detector.settings.candidate_threshold = 0.02;
    let (mut peaks, mut area_mm2) = (Vec::new(), 0.);
    for image in images {
        let slide = image.open()?;
        let (settings, tissue) = (&detector.settings, Tissue::of(&slide)?);
        let tiles = finder::tiles(&slide, settings.finder_pixel, finder::TILE, |corners| tissue.extent_within(corners));
        let found = bounded_map(&tiles, |tile| finder::find_in_tile(&detector.finder, settings, &slide, tile))?;
        peaks.extend(found.iter().flatten().map(|peak| peak.score));
        area_mm2 += tissue.area_mm2();
        advance();
    }
    peaks.sort_by(|a, b| b.total_cmp(a));
    // Small crops around mitoses would exhaust an allowance by area alone.
    let allowed =
        ((area_mm2 * CANDIDATES_PER_MM2) as usize).max(5 * images.iter().flat_map(|image| image.mitoses()).count());
    detector.settings.candidate_threshold = peaks.get(allowed).map_or(0.02, |&score| score.min(0.5));

    let matched = |image: &&MarkedImage| {
        let slide = image.open()?;
        let found = detector
            .detect(LOWEST_FLOOR, finder::TILE, &slide, &Tissue::of(&slide)?, &|_| ())
            .with_context(|| image.path.display().to_string())?;
        let found: Vec<_> = found.iter().map(|candidate| (candidate.at, candidate.score)).collect();
        advance();
        Ok(Matching::new(&found, &image.mitoses().collect::<Vec<_>>(), slide.scale(), slide.area_mm2()))
    };
    let matchings = images.iter().map(matched).collect::<Result<Vec<_>>>()?;
    shared.threshold = steadiest_threshold(&matchings, mitosis_weight(lessons)?);
    shared.floor = floor_below(shared.threshold, &matchings);
    Ok(())
}

/// The best threshold depends on how common mitoses are, and a few cases are a poor guide to that. So a mitosis in
/// `val` counts as many times as they are commoner in the same datasets' training images.
fn mitosis_weight(TrainingSet { train, val }: &TrainingSet) -> Result<f32> {
    let density = |images: &[&MarkedImage]| {
        let area_mm2 = images.iter().map(|image| Ok(image.open()?.area_mm2())).sum::<Result<f64>>()?;
        anyhow::Ok(images.iter().flat_map(|image| image.mitoses()).count() as f64 / area_mm2)
    };
    let sources: HashSet<&str> = val.iter().map(|image| image.source.as_str()).collect();
    let kin: Vec<_> = train.iter().copied().filter(|image| sources.contains(image.source.as_str())).collect();
    Ok(if kin.is_empty() { 1. } else { (density(&kin)? / density(val)?).clamp(1. / MOST_WEIGHT, MOST_WEIGHT) as f32 })
}

fn logit(score: f32) -> f32 {
    (score / (1. - score)).ln()
}

/// Maximises F1 with each call softened, since the sharp best of a small set is mostly luck.
fn steadiest_threshold(matchings: &[Matching], mitosis_weight: f32) -> f32 {
    let marks: usize = matchings.iter().map(|matching| matching.marks).sum();
    let soft_f1 = |threshold: f32| {
        let (mut hits, mut false_calls) = (0., 0.);
        for (score, mark) in matchings.iter().flat_map(|matching| &matching.detections) {
            let called = sigmoid((logit(*score) - logit(threshold)) / DRIFT);
            *if mark.is_some() { &mut hits } else { &mut false_calls } += called;
        }
        2. * hits / (hits + false_calls / mitosis_weight + marks as f32)
    };
    let options = (15..=95).map(|percent| percent as f32 / 100.).map(|threshold| (threshold, soft_f1(threshold)));
    options.fold((0.5, 0.), |best, option| if option.1 > best.1 { option } else { best }).0
}

fn floor_below(threshold: f32, matchings: &[Matching]) -> f32 {
    let mut scores: Vec<f32> =
        matchings.iter().flat_map(|matching| &matching.detections).map(|(score, _)| *score).collect();
    scores.sort_by(|a, b| b.total_cmp(a));
    let accepted = scores.partition_point(|&score| score >= threshold);
    let last_kept = scores.get((accepted as f32 * (1. + REJECTED_PER_ACCEPTED)) as usize);
    last_kept.map_or(LOWEST_FLOOR, |score| ((score * 100.).floor() / 100.).clamp(LOWEST_FLOOR, threshold - 0.1))
}
