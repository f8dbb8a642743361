//! Hard-negative mining: the finder's false candidates, drawn more often the more they fool the classifier.

use anyhow::Result;
use rand::{
    Rng,
    distr::{Distribution, weighted::WeightedIndex},
};
use rayon::prelude::*;
use whyslide_nn::Frozen;

use super::fields::{Field, Fields, Spot, distance};
use crate::{Stages, finder};

/// Low, so that the classifier meets weaker candidates than it will be given.
const MINING_THRESHOLD: f32 = 0.02;
const MOST_PER_MM2: f32 = 1500.;
/// Hardness counts up to this, since the very hardest negatives are often mitoses that nobody marked.
const HARDEST: f32 = 0.5;
/// Far faster than the network learns, so that the leanings get there first.
const LEANING_RATE: f32 = 0.02;
/// How far one showing moves a negative's hardness towards the score that it got.
const MEMORY: f32 = 0.5;

pub(super) struct Negatives {
    /// Grouped by source.
    spots: Vec<Spot>,
    by_source: Vec<std::ops::Range<usize>>,
    pub hardness: Vec<f32>,
    /// For each source, a learnt addition to the logit in training. Sources differ in how hard their negatives are;
    /// told that for free, the network gains nothing by recognising the laboratory.
    pub leanings: Vec<f32>,
}

/// Draws negatives by the hardness that they had when it was made.
pub(super) struct Urn(Vec<Option<WeightedIndex<f32>>>);

impl Negatives {
    pub fn mine(fields: &Fields, finder: &Frozen, settings: &Stages, advance: &(dyn Fn() + Sync)) -> Result<Self> {
        let settings = Stages { candidate_threshold: MINING_THRESHOLD, ..settings.clone() };
        let mut negatives = Self {
            spots: Vec::new(),
            by_source: Vec::new(),
            hardness: Vec::new(),
            leanings: vec![0.; fields.sources.len()],
        };
        for source in &fields.sources {
            let start = negatives.spots.len();
            for group in source.fields.chunks(4 * rayon::current_num_threads()) {
                let found = group
                    .par_iter()
                    .map(|&index| mine_field(index, &fields.all[index], finder, &settings).inspect(|_| advance()));
                for (spot, hardness) in found.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                    negatives.spots.push(spot);
                    negatives.hardness.push(hardness);
                }
            }
            negatives.by_source.push(start..negatives.spots.len());
        }
        Ok(negatives)
    }

    pub fn urn(&self) -> Urn {
        let weight = |hardness: &f32| hardness.min(HARDEST);
        Urn(self
            .by_source
            .iter()
            .map(|range| WeightedIndex::new(self.hardness[range.clone()].iter().map(weight)).ok())
            .collect())
    }

    /// A negative of the source, and its number; `None` if it has none.
    pub fn draw(&self, urn: &Urn, source: usize, rng: &mut impl Rng) -> Option<(usize, Spot)> {
        let index = self.by_source[source].start + urn.0[source].as_ref()?.sample(rng);
        Some((index, self.spots[index]))
    }

    /// `error` is the label less the score of one of the source's cells.
    pub fn lean(&mut self, source: usize, error: f32) {
        let step = LEANING_RATE * error;
        // Their sum stays zero, so that the network keeps what all sources share.
        let share = step / self.leanings.len() as f32;
        self.leanings.iter_mut().for_each(|leaning| *leaning -= share);
        self.leanings[source] += step;
    }

    pub fn record(&mut self, index: usize, score: f32) {
        self.hardness[index] += MEMORY * (score - self.hardness[index]);
    }
}

fn mine_field(index: usize, field: &Field, finder: &Frozen, settings: &Stages) -> Result<Vec<(Spot, f32)>> {
    let slide = field.slide();
    let peaks = finder::find(finder, settings, &slide)?;
    let unmarked = (peaks
        .iter()
        .map(|peak| ([peak.at.x, peak.at.y].map(|pixels| pixels as f32 * field.mpp), peak.score)))
    .filter(|&(at, _)| field.is_negative(at) && field.lookalikes.iter().all(|&marked| distance(marked, at) > 5.))
    .take((slide.area_mm2() as f32 * MOST_PER_MM2).ceil() as usize);
    let marked = field.lookalikes.iter().map(|&at| (at, 1.));
    Ok(marked.chain(unmarked).map(|(at, hardness)| (Spot { field: index, at }, hardness)).collect())
}
