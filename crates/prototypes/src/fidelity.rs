//! How faithful and how compact a library's explanations are.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Candidates, Explanation, Library, candidates::distance, kernel::Kernel};

/// The most candidates that are compared for [`Fidelity::median_rank`].
const RANKED_AMONG: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fidelity {
    /// The number of candidates at or above the floor. All of them are evaluated.
    pub candidates: usize,
    /// R² of the estimates against the targets, or `None` when all scores are equal.
    pub r2: Option<f64>,
    /// The mean and the median number of prototypes in an explanation, over the candidates that have one.
    pub mean_rs: Option<f64>,
    pub median_rs: Option<f64>,
    /// The number of prototypes in the library.
    pub size: usize,
    /// log₁₀ of the condition number of the prototypes' kernel matrix, or `None` when that is singular.
    pub log10_condition: Option<f64>,
    /// The share of candidates that no prototype reaches.
    pub uncovered: f64,
    /// The share of candidates below the threshold.
    pub rejected: f64,
    /// How closely prototypes resemble what they explain: the share of other candidates that are nearer to a candidate
    /// than its strongest prototype is. This is the median, and lower is better.
    pub median_rank: Option<f64>,
}

/// The share of the targets' variance that the estimates account for, given (target, estimate) pairs.
pub fn r2(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Option<f64> {
    let mean = pairs.clone().map(|(target, _)| target).sum::<f64>() / pairs.clone().count() as f64;
    let (error, spread) = pairs.fold((0., 0.), |(error, spread), (target, estimate)| {
        (error + (target - estimate).powi(2), spread + (target - mean).powi(2))
    });
    (spread > f64::EPSILON * mean * mean).then(|| 1. - error / spread)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.)
}

impl Fidelity {
    /// `is_itself` takes a candidate's index and a prototype's, and says whether they are the same item.
    pub fn of(
        library: &Library,
        candidates: &Candidates,
        is_itself: impl Fn(usize, usize) -> bool + Sync,
    ) -> Result<Self> {
        let rows: Vec<_> = candidates.rows.iter().enumerate().filter(|(_, row)| row.score >= library.floor).collect();
        ensure!(!rows.is_empty(), "no candidate scores at least the library's floor of {}", library.floor);
        let explanations: Vec<Explanation> = (rows.par_iter())
            .map(|(index, row)| library.explain(&row.direction, row.score, |prototype| is_itself(*index, prototype)))
            .collect::<Result<_>>()?;
        let sizes: Vec<f64> =
            explanations.iter().map(|one| one.contributions.len() as f64).filter(|&size| size > 0.).collect();

        let sample = || (0..rows.len()).step_by(rows.len().div_ceil(RANKED_AMONG));
        let rank = |index: usize| {
            let from = |other: &[f32]| distance(&rows[index].1.direction, other);
            let strongest = from(&library.prototypes[explanations[index].contributions.first()?.prototype].direction);
            let nearer = sample().filter(|&other| other != index && from(&rows[other].1.direction) < strongest);
            Some(nearer.count() as f64 / sample().count() as f64)
        };
        let share = |count: usize| count as f64 / rows.len() as f64;
        Ok(Self {
            candidates: rows.len(),
            r2: r2(explanations.iter().map(|one| (one.target, one.estimate))),
            mean_rs: (!sizes.is_empty()).then(|| sizes.iter().sum::<f64>() / sizes.len() as f64),
            uncovered: share(rows.len() - sizes.len()),
            median_rs: median(sizes),
            size: library.prototypes.len(),
            log10_condition: log10_condition(library),
            rejected: share(rows.iter().filter(|(_, row)| row.score < library.transform.threshold).count()),
            median_rank: median(sample().filter_map(rank).collect()),
        })
    }
}

fn log10_condition(library: &Library) -> Option<f64> {
    let all = &library.prototypes;
    let kernel = Kernel::new(library.kernel, library.truncation);
    let entry =
        |i: usize, j: usize| f64::from(kernel.at(all[j].concentration, distance(&all[i].direction, &all[j].direction)));
    let singular = faer::Mat::from_fn(all.len(), all.len(), entry).singular_values().ok()?;
    Some((singular.first()? / singular.last()?).log10()).filter(|condition| condition.is_finite())
}
