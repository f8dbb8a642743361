//! Hard-negative mining: the finder's false candidates, drawn more often the more they fool the classifier.

use std::ops::Range;

use anyhow::Result;
use rand::{
    Rng,
    distr::{Distribution, weighted::WeightedIndex},
};
use whyslide_job::bounded_map;
use whyslide_nn::Frozen;
use whyslide_slide::Point;

use super::fields::{Field, Fields, Spot, Unmarked, distance};
use crate::{classifier, finder, logistic::sigmoid, settings::Stages};

/// Low, so that the classifier meets weaker candidates than it will be given.
const MINING_THRESHOLD: f32 = 0.02;
const MOST_PER_MM2: f32 = 1000.;
/// Hardness counts up to this, since the very hardest negatives are often mitoses that nobody marked.
const HARDEST: f32 = 0.5;
/// An unmarked cell of an image that is not exhaustive is left out once it is this hard: it may well be a mitosis.
const DOUBTFUL: f32 = 0.85;
/// How far one showing moves a negative's hardness towards the score that it got.
const MEMORY: f32 = 0.5;
const RATED_AT_ONCE: usize = 96;

/// Added to the logit in training only, where mitoses are far commoner than among real candidates. It brings the
/// useful threshold near a cosine of 0, where the score is steepest.
pub(super) const PRIOR: f32 = 1.5;

struct Negative {
    spot: Spot,
    /// Whether it is marked as no mitosis, or lies in an exhaustive image.
    is_sure: bool,
}

pub(super) struct Negatives {
    /// Grouped by source.
    all: Vec<Negative>,
    by_source: Vec<Range<usize>>,
    /// For each negative, a running mean of its scores.
    pub hardness: Vec<f32>,
}

impl Negatives {
    pub fn mine(fields: &Fields, finder: &Frozen, settings: &Stages, advance: &(dyn Fn() + Sync)) -> Result<Self> {
        let settings = Stages { candidate_threshold: MINING_THRESHOLD, ..settings.clone() };
        let mine = |&index: &usize| mine_field(index, &fields.all[index], finder, &settings).inspect(|_| advance());
        let mut negatives = Self { all: Vec::new(), by_source: Vec::new(), hardness: Vec::new() };
        for source in &fields.sources {
            let start = negatives.all.len();
            for (negative, hardness) in bounded_map(&source.fields, mine)?.into_iter().flatten() {
                negatives.all.push(negative);
                negatives.hardness.push(hardness);
            }
            negatives.by_source.push(start..negatives.all.len());
        }
        Ok(negatives)
    }

    /// Takes each negative's hardness from a classifier that is already trained, so that no step is spent on finding
    /// out which are easy.
    pub fn rate(
        &mut self,
        fields: &Fields,
        net: &Frozen,
        settings: &Stages,
        advance: &(dyn Fn(usize) + Sync),
    ) -> Result<()> {
        let rate = |negatives: &&[Negative]| {
            let crop = |Negative { spot, .. }: &Negative| {
                let field = &fields.all[spot.field];
                let [x, y] = spot.at.map(|microns| f64::from(microns / field.mpp));
                classifier::crop(settings, &field.slide(), Point { x, y })
            };
            let crops = negatives.iter().map(crop).collect::<Result<Vec<_>>>()?;
            let outputs = classifier::outputs(net, settings, &crops.iter().collect::<Vec<_>>(), 0..1);
            advance(negatives.len());
            Ok(outputs.iter().map(|outputs| sigmoid(outputs.logit() + PRIOR)).collect::<Vec<_>>())
        };
        self.hardness = bounded_map(&self.all.chunks(RATED_AT_ONCE).collect::<Vec<_>>(), rate)?.concat();
        Ok(())
    }

    /// Draws negatives by the hardness that they have now.
    pub fn sampler(&self) -> Sampler {
        let weight = |index: usize| {
            let hardness = self.hardness[index];
            if self.all[index].is_sure || hardness < DOUBTFUL { hardness.min(HARDEST).powf(1.5) } else { 0. }
        };
        let of_source = |range: &Range<usize>| Some((range.start, WeightedIndex::new(range.clone().map(weight)).ok()?));
        Sampler {
            spots: self.all.iter().map(|negative| negative.spot).collect(),
            by_source: self.by_source.iter().map(of_source).collect(),
        }
    }
}

/// Moves a negative's hardness towards the score that it has just got.
pub(super) fn record(hardness: &mut f32, score: f32) {
    *hardness += MEMORY * (score - *hardness);
}

pub(super) struct Sampler {
    spots: Vec<Spot>,
    /// For each source that has negatives: the number of its first, and their weights.
    by_source: Vec<Option<(usize, WeightedIndex<f32>)>>,
}

impl Sampler {
    /// A negative of the source and its number, or `None` if the source has none.
    pub fn draw(&self, source: usize, rng: &mut impl Rng) -> Option<(usize, Spot)> {
        let (first, weights) = self.by_source[source].as_ref()?;
        let index = first + weights.sample(rng);
        Some((index, self.spots[index]))
    }
}

/// The field's marked look-alikes and its unmarked peaks, each with a first guess at its hardness.
fn mine_field(index: usize, field: &Field, finder: &Frozen, settings: &Stages) -> Result<Vec<(Negative, f32)>> {
    let negative = |at, is_sure| Negative { spot: Spot { field: index, at }, is_sure };
    let slide = field.slide();
    let peaks = finder::find(finder, settings, &slide)?;
    let unmarked = peaks
        .iter()
        .map(|peak| ([peak.at.x, peak.at.y].map(|pixels| pixels as f32 * field.mpp), peak.score))
        .filter(|&(at, _)| field.is_negative(at) && field.lookalikes.iter().all(|&marked| distance(marked, at) > 5.))
        .take((slide.area_mm2() as f32 * MOST_PER_MM2).ceil() as usize)
        .map(|(at, score)| (negative(at, field.unmarked == Unmarked::Negative), score));
    Ok(field.lookalikes.iter().map(|&at| (negative(at, true), 1.)).chain(unmarked).collect())
}
