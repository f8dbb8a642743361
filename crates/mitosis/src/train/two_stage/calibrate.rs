//! Chooses a model's three thresholds on images that it was not trained on.

use std::collections::HashSet;

use anyhow::{Context, Result};
use whyslide_dataset::MarkedImage;
use whyslide_job::bounded_map;
use whyslide_nn::{Frozen, Weights};
use whyslide_predictions::scoring::Matching;
use whyslide_slide::Tissue;

use crate::{
    finder::{self, Peak},
    logistic::{logit, sigmoid},
    settings::Settings,
    train::{run::Run, set::mitoses_in},
    two_stage::{TwoStage, one_per_mitosis},
};

const LOWEST_CANDIDATE_THRESHOLD: f32 = 0.02;
/// What the finder drops is lost for good, and in another laboratory's tissue it scores mitoses lower than at home. So
/// it lets through as many places as there is time for.
const CANDIDATES_PER_MM2: f64 = 500.;
/// The floor is as low as a reviewer can bear, so that checking the list is enough. This many false candidates in
/// validation become up to twice as many in dense tumour.
const FALSE_CANDIDATES_PER_MM2: f64 = 60.;
const LOWEST_FLOOR: f32 = 0.01;
/// In logits: about how far scores drift between laboratories. The threshold is the best one under such drift.
const DRIFT: f32 = 0.5;
const MOST_WEIGHT: f64 = 3.;

/// What the finder made of one image.
struct Searched<'a> {
    image: &'a MarkedImage,
    tissue: Tissue,
    /// The peaks of each tile.
    peaks: Vec<Vec<Peak>>,
}

pub(crate) fn calibrate(networks: &mut TwoStage<Weights>, settings: &mut Settings, run: &Run) -> Result<()> {
    let images = &run.set.val;
    run.progress.begin("Choosing thresholds", 2 * images.len());
    let mut detector = networks.frozen();
    detector.settings.candidate_threshold = LOWEST_CANDIDATE_THRESHOLD;
    let searched = images.iter().map(|image| search(&detector, image).inspect(|_| run.progress.advance(1)));
    let searched = searched.collect::<Result<Vec<_>>>()?;
    let candidate_threshold = candidate_threshold(&searched, mitoses_in(images));

    let matched = |searched: &Searched| {
        let matching = matching(&detector, searched, candidate_threshold);
        run.progress.advance(1);
        matching.with_context(|| searched.image.path.display().to_string())
    };
    let matchings = searched.iter().map(matched).collect::<Result<Vec<_>>>()?;
    networks.settings.candidate_threshold = candidate_threshold;
    settings.threshold = steadiest_threshold(&matchings, mitosis_weight(run));
    settings.floor = floor_below(settings.threshold, &matchings);
    Ok(())
}

fn search<'a>(detector: &TwoStage<Frozen>, image: &'a MarkedImage) -> Result<Searched<'a>> {
    let slide = image.open()?;
    let tissue = Tissue::of(&slide)?;
    let tiles = detector.tiles(finder::TILE, &slide, &tissue);
    let peaks = bounded_map(&tiles, |tile| finder::find_in_tile(&detector.finder, &detector.settings, &slide, tile))?;
    Ok(Searched { image, tissue, peaks })
}

fn candidate_threshold(searched: &[Searched], marks: usize) -> f32 {
    let mut scores: Vec<f32> = searched.iter().flat_map(|one| &one.peaks).flatten().map(|peak| peak.score).collect();
    scores.sort_by(|a, b| b.total_cmp(a));
    let area_mm2: f64 = searched.iter().map(|one| one.tissue.area_mm2()).sum();
    // Small crops around mitoses would exhaust an allowance by area alone.
    let allowed = ((area_mm2 * CANDIDATES_PER_MM2) as usize).max(5 * marks);
    scores.get(allowed).map_or(LOWEST_CANDIDATE_THRESHOLD, |&score| score.min(0.5))
}

/// Classifies the peaks that reach the finder's threshold, and matches the candidates to the marks.
fn matching(detector: &TwoStage<Frozen>, searched: &Searched, candidate_threshold: f32) -> Result<Matching> {
    let Searched { image, tissue, peaks } = searched;
    let slide = image.open()?;
    let classified = bounded_map(peaks, |peaks| {
        let kept: Vec<Peak> = peaks.iter().copied().filter(|peak| peak.score >= candidate_threshold).collect();
        detector.classify(LOWEST_FLOOR, &slide, tissue, &kept)
    })?;
    let found: Vec<_> = one_per_mitosis(classified.concat(), &slide).iter().map(|one| (one.at, one.score)).collect();
    Ok(Matching::new(&found, &image.mitoses().collect::<Vec<_>>(), slide.scale(), slide.area_mm2()))
}

/// The best threshold depends on how common mitoses are, and a few cases are a poor guide to that. So a mitosis in
/// `val` counts as many times as mitoses are commoner in the same datasets' exhaustive training images.
fn mitosis_weight(Run { set, sizes, .. }: &Run) -> f32 {
    let sources: HashSet<&str> = set.val.iter().map(|image| image.source.as_str()).collect();
    // A dataset that is only validated on, such as crops from another laboratory, has nothing to be compared with.
    if !sources.iter().all(|&source| set.train.iter().any(|image| image.source == source)) {
        return 1.;
    }
    let (train_sizes, val_sizes) = sizes.split_at(set.train.len());
    let [in_train, in_val] = [(&set.train, train_sizes), (&set.val, val_sizes)].map(|(images, sizes)| {
        let like_val =
            images.iter().zip(sizes).filter(|(image, _)| image.exhaustive && sources.contains(image.source.as_str()));
        let area_mm2: f64 = like_val.clone().map(|(_, size)| size.area_mm2).sum();
        (area_mm2 > 0.).then(|| like_val.flat_map(|(image, _)| image.mitoses()).count() as f64 / area_mm2)
    });
    in_train.zip(in_val).map_or(1., |(train, val)| (train / val).clamp(1. / MOST_WEIGHT, MOST_WEIGHT) as f32)
}

/// Maximises F1 with each call softened, since the sharp best of a small set is mostly luck.
fn steadiest_threshold(matchings: &[Matching], mitosis_weight: f32) -> f32 {
    let marks: usize = matchings.iter().map(|matching| matching.marks).sum();
    let soft_f1 = |threshold: f32| {
        let mut hits = 0.;
        let mut false_calls = 0.;
        for (score, mark) in matchings.iter().flat_map(|matching| &matching.detections) {
            let called = sigmoid((logit(*score) - logit(threshold)) / DRIFT);
            *if mark.is_some() { &mut hits } else { &mut false_calls } += called;
        }
        2. * hits / (hits + false_calls / mitosis_weight + marks as f32)
    };
    let options = (5..=95).map(|percent| percent as f32 / 100.).map(|threshold| (threshold, soft_f1(threshold)));
    options.fold((0.5, 0.), |best, option| if option.1 > best.1 { option } else { best }).0
}

/// The score at which the list is as long as it may be.
fn floor_below(threshold: f32, matchings: &[Matching]) -> f32 {
    let detections = matchings.iter().flat_map(|matching| &matching.detections);
    let mut scores: Vec<f32> = detections.filter(|(_, mark)| mark.is_none()).map(|(score, _)| *score).collect();
    scores.sort_by(|a, b| b.total_cmp(a));
    let area_mm2: f64 = matchings.iter().map(|matching| matching.area_mm2).sum();
    let marks: usize = matchings.iter().map(|matching| matching.marks).sum();
    // Small images would leave no room by area alone, and a library needs contradicting examples.
    let allowed = ((area_mm2 * FALSE_CANDIDATES_PER_MM2) as usize).max(marks / 2);
    let floor = scores.get(allowed).map_or(0., |score| (score * 1000.).floor() / 1000.);
    floor.min(threshold / 2.).max(LOWEST_FLOOR)
}
