//! The paper's optimiser. It alternates between the first loss, L₁ (fidelity, sparsity and locality), and the second,
//! L₂ (the overlap of the kernels), with early stopping.

use rand::{Rng, seq::SliceRandom};
use rayon::prelude::*;

use super::problem::{Problem, Term};
use crate::r2;

const EPOCHS: usize = 10;

/// How long the descent may go on.
struct Schedule {
    most_rounds: usize,
    batch: usize,
    /// The descent stops after this many rounds in a row without an improvement.
    patience: usize,
}

const POLISHING: Schedule = Schedule { most_rounds: 20, batch: 256, patience: 1 };
/// The paper's start needs longer, because most of its prototypes have yet to be pruned.
const PRUNING: Schedule = Schedule { most_rounds: 60, batch: 64, patience: 5 };
/// Training stops once R² falls below this share of its best.
const KEPT_R2: f64 = 0.995;
/// Adam's learning rates for a term's size and for the logarithm of its concentration.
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
    /// The update for this gradient, at a learning rate of 1.
    fn step(&mut self, gradient: f32) -> f32 {
        self.steps += 1;
        self.mean += 0.1 * (gradient - self.mean);
        self.square += 0.001 * (gradient * gradient - self.square);
        -self.mean / (1. - 0.9f32.powi(self.steps)) / ((self.square / (1. - 0.999f32.powi(self.steps))).sqrt() + 1e-8)
    }
}

/// A term with its optimiser state.
struct Learner {
    term: Term,
    sign: f32,
    distances: Vec<f32>,
    /// The kernel's value and derivative at each row of the current batch.
    kernel_values: Vec<[f32; 2]>,
    size: Adam,
    concentration: Adam,
    /// The second loss has gradients of another scale, so it keeps its own state.
    spread: Adam,
}

pub(super) fn refine(problem: &Problem, terms: Vec<Term>, rng: &mut impl Rng) -> Vec<Term> {
    let learner = |term: &Term| {
        let [size, concentration, spread] = [Adam::default(); 3];
        Learner {
            term: term.clone(),
            sign: problem.sign(term.centre),
            distances: problem.distances(term.centre),
            kernel_values: Vec::new(),
            size,
            concentration,
            spread,
        }
    };
    let mut learners: Vec<Learner> = terms.par_iter().map(learner).collect();
    let mut order: Vec<usize> = (0..problem.train_rows).collect();
    // The paper does not give γ₂. Ours is scaled by the starting concentration, so that it means the same however close
    // together the features lie.
    let is_paper = problem.settings.method.paper;
    let locality = problem.settings.locality * terms.first().filter(|_| is_paper).map_or(1., |term| term.concentration);
    let mut kept = terms;
    let (mut least_loss, mut best_r2) = validate(problem, locality, &mut learners);
    let schedule = if is_paper { PRUNING } else { POLISHING };
    let mut failures = 0;
    for _ in 0..schedule.most_rounds {
        if problem.settings.separates {
            for _ in 0..EPOCHS {
                descend_overlap(problem, &mut learners);
            }
        }
        for _ in 0..EPOCHS {
            order.shuffle(rng);
            for batch in order.chunks(schedule.batch) {
                descend_fidelity(problem, locality, &mut learners, batch);
            }
        }
        learners.retain(|learner| learner.term.size > 0.);
        let (loss, r2) = validate(problem, locality, &mut learners);
        failures += 1;
        if loss < least_loss && r2 >= best_r2 - (1. - KEPT_R2) * best_r2.abs() {
            least_loss = loss;
            best_r2 = best_r2.max(r2);
            failures = 0;
            kept = learners.iter().map(|learner| learner.term.clone()).collect();
        } else if failures == schedule.patience {
            break;
        }
    }
    kept
}

/// The estimate f̂ at some rows. It also leaves each learner's kernel at those rows in `kernel_values`.
fn estimates(problem: &Problem, learners: &mut [Learner], rows: &[usize]) -> Vec<f32> {
    learners.par_iter_mut().with_min_len(32).for_each(|Learner { term, distances, kernel_values, .. }| {
        kernel_values.clear();
        kernel_values
            .extend(rows.iter().map(|&row| problem.kernel.with_derivative(term.concentration, distances[row])));
    });
    let mut sums = vec![0.; rows.len()];
    for Learner { term, sign, kernel_values, .. } in learners {
        sums.iter_mut().zip(kernel_values).for_each(|(sum, [similarity, _])| *sum += *sign * term.size * *similarity);
    }
    sums
}

fn widest(learners: &[Learner]) -> f32 {
    learners.iter().map(|learner| learner.term.concentration).fold(f32::INFINITY, f32::min)
}

/// The first loss and R² on the validation rows.
fn validate(problem: &Problem, locality: f32, learners: &mut [Learner]) -> (f64, f64) {
    let rows: Vec<usize> = problem.validation_rows().collect();
    let estimates = estimates(problem, learners, &rows).into_iter().map(f64::from);
    let pairs: Vec<(f64, f64)> = rows.iter().map(|&row| problem.targets[row].into()).zip(estimates).collect();
    let error = pairs.iter().map(|(target, estimate)| (target - estimate).powi(2)).sum::<f64>() / pairs.len() as f64;
    let settings = problem.settings;
    let each =
        learners.iter().map(|learner| settings.sparsity * learner.term.size + locality / learner.term.concentration);
    let penalty = each.sum::<f32>() + locality * settings.widest / widest(learners);
    (error + f64::from(penalty), r2(pairs.iter().copied()).unwrap_or(0.))
}

/// One gradient step on L₁ = mean (f − f̂)² + γ₁‖c‖₁ + γ₂(‖1/k‖₁ + γ₃‖1/k‖∞).
fn descend_fidelity(problem: &Problem, locality: f32, learners: &mut [Learner], batch: &[usize]) {
    let gradient = |(estimate, &row): (f32, &usize)| 2. * (estimate - problem.targets[row]) / batch.len() as f32;
    let gradients: Vec<f32> = estimates(problem, learners, batch).into_iter().zip(batch).map(gradient).collect();
    let widest = widest(learners);
    let settings = problem.settings;
    // A shared concentration pays the penalty for the widest kernel only once, however many terms share it.
    let extra = settings.widest / if settings.shares_concentration { learners.len() as f32 } else { 1. };
    let refit_sizes = |learner: &mut Learner| {
        let Term { size, concentration, .. } = learner.term;
        let [by_size, by_concentration] =
            learner.kernel_values.iter().zip(&gradients).fold([0.; 2], |sums, (kernel_values, gradient)| {
                [0, 1].map(|part| sums[part] + gradient * kernel_values[part])
            });
        // Clamping at zero enforces the sign constraint.
        learner.term.size = (size + SIZE_RATE * learner.size.step(learner.sign * by_size + settings.sparsity)).max(0.);
        learner.sign * size * by_concentration
            - locality / concentration * (1. + if concentration == widest { extra } else { 0. })
    };
    let by_concentration: Vec<f32> = learners.par_iter_mut().with_min_len(32).map(refit_sizes).collect();
    let shared = settings.shares_concentration.then(|| by_concentration.iter().sum());
    for (learner, own) in learners.iter_mut().zip(by_concentration) {
        learner.term.concentration *= (CONCENTRATION_RATE * learner.concentration.step(shared.unwrap_or(own))).exp();
    }
}

/// One gradient step on L₂, the mean value of every kernel at every prototype.
fn descend_overlap(problem: &Problem, learners: &mut [Learner]) {
    let centres: Vec<usize> = learners.iter().map(|learner| learner.term.centre).collect();
    for learner in learners {
        let concentration = learner.term.concentration;
        let gradient: f32 = centres
            .iter()
            .map(|&centre| problem.kernel.with_derivative(concentration, learner.distances[centre])[1])
            .sum();
        learner.term.concentration *=
            (CONCENTRATION_RATE * learner.spread.step(gradient / centres.len().pow(2) as f32)).exp();
    }
}
