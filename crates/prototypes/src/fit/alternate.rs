//! The paper's optimiser: L1 (fidelity, sparsity, locality) and L2 (overlap) in turn, with early stopping.

use rand::{Rng, seq::SliceRandom};
use rayon::prelude::*;

use super::{Problem, Term};
use crate::r2;

const EPOCHS: usize = 10;

/// How long the descent may go on.
struct Pace {
    most_rounds: usize,
    batch: usize,
    /// This many rounds in a row that are no better end it.
    patience: usize,
}

const POLISHING: Pace = Pace { most_rounds: 20, batch: 256, patience: 1 };
/// From the paper's start, most prototypes have yet to be pruned.
const PRUNING: Pace = Pace { most_rounds: 60, batch: 64, patience: 5 };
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
    /// The kernel and its slope at each row of the batch.
    reached: Vec<[f32; 2]>,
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
            reached: Vec::new(),
            size,
            concentration,
            spread,
        }
    };
    let mut learners: Vec<Learner> = terms.par_iter().map(learner).collect();
    let mut order: Vec<usize> = (0..problem.learnt_from).collect();
    // The paper's γ₂ is unknown, and ours is to mean the same however close together the features lie.
    let is_paper = problem.settings.method.paper;
    let locality = problem.settings.locality * terms.first().filter(|_| is_paper).map_or(1., |term| term.concentration);
    let (mut kept, (mut least_loss, mut best_r2)) = (terms, judge(problem, locality, &mut learners));
    let (pace, mut failures) = (if is_paper { PRUNING } else { POLISHING }, 0);
    for _ in 0..pace.most_rounds {
        (0..EPOCHS).filter(|_| problem.settings.separates).for_each(|_| descend_overlap(problem, &mut learners));
        for _ in 0..EPOCHS {
            order.shuffle(rng);
            order.chunks(pace.batch).for_each(|batch| descend_fidelity(problem, locality, &mut learners, batch));
        }
        learners.retain(|learner| learner.term.size > 0.);
        let (loss, r2) = judge(problem, locality, &mut learners);
        failures += 1;
        if loss < least_loss && r2 >= best_r2 - (1. - KEPT_R2) * best_r2.abs() {
            (least_loss, best_r2, failures) = (loss, best_r2.max(r2), 0);
            kept = learners.iter().map(|learner| learner.term.clone()).collect();
        } else if failures == pace.patience {
            break;
        }
    }
    kept
}

/// f̂ at some rows. Each learner keeps its kernel there.
fn estimates(problem: &Problem, learners: &mut [Learner], rows: &[usize]) -> Vec<f32> {
    learners.par_iter_mut().with_min_len(32).for_each(|Learner { term, distances, reached, .. }| {
        reached.clear();
        reached.extend(rows.iter().map(|&row| problem.kernel.with_slope(term.concentration, distances[row])));
    });
    let mut sums = vec![0.; rows.len()];
    for Learner { term, sign, reached, .. } in learners {
        sums.iter_mut().zip(reached).for_each(|(sum, [likeness, _])| *sum += *sign * term.size * *likeness);
    }
    sums
}

fn widest(learners: &[Learner]) -> f32 {
    learners.iter().map(|learner| learner.term.concentration).fold(f32::INFINITY, f32::min)
}

/// L1 and R² on the rows set aside.
fn judge(problem: &Problem, locality: f32, learners: &mut [Learner]) -> (f64, f64) {
    let rows: Vec<usize> = problem.judges().collect();
    let estimates = estimates(problem, learners, &rows).into_iter().map(f64::from);
    let pairs: Vec<(f64, f64)> = rows.iter().map(|&row| problem.targets[row].into()).zip(estimates).collect();
    let error = pairs.iter().map(|(target, estimate)| (target - estimate).powi(2)).sum::<f64>() / pairs.len() as f64;
    let settings = problem.settings;
    let each =
        learners.iter().map(|learner| settings.sparsity * learner.term.size + locality / learner.term.concentration);
    let penalty = each.sum::<f32>() + locality * settings.widest / widest(learners);
    (error + f64::from(penalty), r2(pairs.iter().copied()).unwrap_or(0.))
}

/// One step down L1 = mean (f − f̂)² + γ₁‖c‖₁ + γ₂(‖1/k‖₁ + γ₃‖1/k‖∞).
fn descend_fidelity(problem: &Problem, locality: f32, learners: &mut [Learner], batch: &[usize]) {
    let slope = |(estimate, &row): (f32, &usize)| 2. * (estimate - problem.targets[row]) / batch.len() as f32;
    let slopes: Vec<f32> = estimates(problem, learners, batch).into_iter().zip(batch).map(slope).collect();
    let (widest, settings) = (widest(learners), problem.settings);
    // One concentration is the widest only once, however many share it.
    let extra = settings.widest / if settings.shares_concentration { learners.len() as f32 } else { 1. };
    let resize = |learner: &mut Learner| {
        let Term { size, concentration, .. } = learner.term;
        let [by_size, by_concentration] = learner
            .reached
            .iter()
            .zip(&slopes)
            .fold([0.; 2], |sums, (reached, slope)| [0, 1].map(|part| sums[part] + slope * reached[part]));
        // Stopping at zero is the sign constraint.
        learner.term.size = (size + SIZE_RATE * learner.size.step(learner.sign * by_size + settings.sparsity)).max(0.);
        learner.sign * size * by_concentration
            - locality / concentration * (1. + if concentration == widest { extra } else { 0. })
    };
    let by_concentration: Vec<f32> = learners.par_iter_mut().with_min_len(32).map(resize).collect();
    let shared = settings.shares_concentration.then(|| by_concentration.iter().sum());
    for (learner, own) in learners.iter_mut().zip(by_concentration) {
        learner.term.concentration *= (CONCENTRATION_RATE * learner.concentration.step(shared.unwrap_or(own))).exp();
    }
}

/// One step down L2, the mean of every kernel at every prototype.
fn descend_overlap(problem: &Problem, learners: &mut [Learner]) {
    let centres: Vec<usize> = learners.iter().map(|learner| learner.term.centre).collect();
    for learner in learners {
        let concentration = learner.term.concentration;
        let slope: f32 =
            centres.iter().map(|&centre| problem.kernel.with_slope(concentration, learner.distances[centre])[1]).sum();
        learner.term.concentration *=
            (CONCENTRATION_RATE * learner.spread.step(slope / centres.len().pow(2) as f32)).exp();
    }
}
