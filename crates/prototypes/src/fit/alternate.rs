//! The paper's optimiser: L1 (fidelity, sparsity, locality) and L2 (overlap) in turn, with early stopping.

use rand::{Rng, seq::SliceRandom};
use rayon::prelude::*;

use super::{Problem, Term};
use crate::r2;

const EPOCHS: usize = 10;
const MOST_ROUNDS: usize = 20;
const BATCH: usize = 256;
/// Training stops once R² falls below this share of its best.
const KEPT_R2: f64 = 0.995;
/// Adam's step for a term's size and for the logarithm of its concentration.
const SIZE_RATE: f32 = 0.002;
const CONCENTRATION_RATE: f32 = 0.005;

/// Adam's state for one number.
#[derive(Clone, Copy, Default)]
struct Adam {
    mean: f32,
    square: f32,
    steps: i32,
}

impl Adam {
    /// The step down this slope, at a rate of 1.
    fn step(&mut self, slope: f32) -> f32 {
        self.steps += 1;
        self.mean += 0.1 * (slope - self.mean);
        self.square += 0.001 * (slope * slope - self.square);
        -self.mean / (1. - 0.9f32.powi(self.steps)) / ((self.square / (1. - 0.999f32.powi(self.steps))).sqrt() + 1e-8)
    }
}

struct Learner {
    term: Term,
    sign: f32,
    distances: Vec<f32>,
    size: Adam,
    concentration: Adam,
    /// The second loss has slopes of another scale, so it keeps its own state.
    spread: Adam,
}

pub(super) fn refine(problem: &Problem, terms: Vec<Term>, rng: &mut impl Rng) -> Vec<Term> {
    let learner = |term: &Term| {
        let [size, concentration, spread] = [Adam::default(); 3];
        Learner {
            term: term.clone(),
            sign: problem.sign(term.centre),
            distances: problem.distances(term.centre),
            size,
            concentration,
            spread,
        }
    };
    let mut learners: Vec<Learner> = terms.par_iter().map(learner).collect();
    let mut order: Vec<usize> = (0..problem.learnt_from).collect();
    let (mut kept, (mut least_loss, mut best_r2)) = (terms, judge(problem, &learners));
    for _ in 0..MOST_ROUNDS {
        (0..EPOCHS).for_each(|_| descend_overlap(problem, &mut learners));
        for _ in 0..EPOCHS {
            order.shuffle(rng);
            order.chunks(BATCH).for_each(|batch| descend_fidelity(problem, &mut learners, batch));
        }
        learners.retain(|learner| learner.term.size > 0.);
        let (loss, r2) = judge(problem, &learners);
        if loss >= least_loss || r2 < KEPT_R2 * best_r2 {
            break;
        }
        (least_loss, best_r2) = (loss, best_r2.max(r2));
        kept = learners.iter().map(|learner| learner.term.clone()).collect();
    }
    kept
}

fn estimate(problem: &Problem, learners: &[Learner], row: usize) -> f32 {
    let part = |learner: &Learner| {
        learner.sign * learner.term.size * problem.kernel.at(learner.term.concentration, learner.distances[row])
    };
    learners.iter().map(part).sum()
}

fn widest(learners: &[Learner]) -> f32 {
    learners.iter().map(|learner| learner.term.concentration).fold(f32::INFINITY, f32::min)
}

/// L1 and R² on the rows set aside.
fn judge(problem: &Problem, learners: &[Learner]) -> (f64, f64) {
    let pairs: Vec<(f64, f64)> =
        problem.judges().map(|row| (problem.targets[row].into(), estimate(problem, learners, row).into())).collect();
    let error = pairs.iter().map(|(target, estimate)| (target - estimate).powi(2)).sum::<f64>() / pairs.len() as f64;
    let settings = problem.settings;
    let each = learners
        .iter()
        .map(|learner| settings.sparsity * learner.term.size + settings.locality / learner.term.concentration);
    let penalty = each.sum::<f32>() + settings.locality * settings.widest / widest(learners);
    (error + f64::from(penalty), r2(pairs.iter().copied()).unwrap_or(0.))
}

/// One step down L1 = mean (f − f̂)² + γ₁‖c‖₁ + γ₂(‖1/k‖₁ + γ₃‖1/k‖∞).
fn descend_fidelity(problem: &Problem, learners: &mut [Learner], batch: &[usize]) {
    let slope = |&row: &usize| 2. * (estimate(problem, learners, row) - problem.targets[row]) / batch.len() as f32;
    let (slopes, widest, settings) =
        (batch.par_iter().with_min_len(64).map(slope).collect::<Vec<_>>(), widest(learners), problem.settings);
    learners.par_iter_mut().with_min_len(32).for_each(|learner| {
        let Term { size, concentration, .. } = learner.term;
        let mut by_size = settings.sparsity;
        let mut by_concentration =
            -settings.locality / concentration * (1. + if concentration == widest { settings.widest } else { 0. });
        for (&row, slope) in batch.iter().zip(&slopes) {
            let likeness = problem.kernel.at(concentration, learner.distances[row]);
            if likeness > 0. {
                by_size += slope * learner.sign * likeness;
                by_concentration -= slope * learner.sign * likeness * size * concentration * learner.distances[row];
            }
        }
        // Stopping at zero is the sign constraint.
        learner.term.size = (size + SIZE_RATE * learner.size.step(by_size)).max(0.);
        learner.term.concentration *= (CONCENTRATION_RATE * learner.concentration.step(by_concentration)).exp();
    });
}

/// One step down L2, the mean of every kernel at every prototype.
fn descend_overlap(problem: &Problem, learners: &mut [Learner]) {
    let centres: Vec<usize> = learners.iter().map(|learner| learner.term.centre).collect();
    for learner in learners {
        let concentration = learner.term.concentration;
        let others = centres.iter().map(|&centre| learner.distances[centre]).filter(|distance| distance.is_finite());
        let slope: f32 =
            others.map(|distance| -concentration * distance * problem.kernel.at(concentration, distance)).sum();
        learner.term.concentration *=
            (CONCENTRATION_RATE * learner.spread.step(slope / centres.len().pow(2) as f32)).exp();
    }
}
