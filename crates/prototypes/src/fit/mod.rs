//! Fits a library: a greedy choice of prototypes, or every candidate as in the paper, then the paper's two losses in alternation.

mod alternate;
mod everyone;
mod greedy;
mod least_squares;
mod problem;

use anyhow::{Result, ensure};
use problem::Problem;
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use crate::{Candidates, Fidelity, Library, Prototype, Shape, ShiftedBoxCox, kernel::Kernel};

pub const FEWEST_CANDIDATES: usize = 8;
/// More than this adds time and no fidelity, so a seeded sample is taken.
const MOST_CANDIDATES: usize = 10_000;
/// One in this many is set aside for early stopping, once there are enough to spare.
const SET_ASIDE: usize = 6;
const ENOUGH_TO_SPARE: usize = 300;
/// The R² below which wider kernels are tried.
const FAITHFUL: f64 = 0.95;
/// The gain in R² that is worth the longer explanations of the paper's way.
const CLEARLY_BETTER: f64 = 0.03;
/// On simple features the paper's way widens a few kernels over everything. Its strongest prototype must be among
/// this share of the nearest candidates, in the median.
const ALIKE: f64 = 0.15;
/// The time of the paper's way grows with the square of the candidates.
const MOST_TO_PRUNE: usize = 3000;

/// A way to fit, whatever the scores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Method {
    /// Start from every candidate and prune by gradient descent alone.
    pub paper: bool,
    pub kernel: Shape,
}

impl Method {
    pub fn settings(self, threshold: f32, floor: f32) -> Settings {
        let ours = Settings { method: self, ..Settings::new(threshold, floor) };
        if self.paper { Settings { sparsity: 2e-3, locality: 1e-5, ..ours } } else { ours }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// τ₀: the score from which the model says yes.
    pub threshold: f32,
    /// τℓ: candidates that score less are left out.
    pub floor: f32,
    /// ε: a prototype's score is at least this far from the threshold.
    pub margin: f32,
    /// ρ₀
    pub truncation: f32,
    /// α
    pub share: f64,
    /// γ₁, γ₂ and γ₃ of the first loss, for targets scaled to a mean square of 1.
    pub sparsity: f32,
    pub locality: f32,
    pub widest: f32,
    /// Whether all prototypes have one concentration.
    pub shares_concentration: bool,
    /// Whether the second loss is used.
    pub separates: bool,
    /// Fit each candidate without its own kernel, for libraries that are not to let a candidate explain itself.
    pub leave_self_out: bool,
    pub seed: u64,
}

impl Settings {
    pub fn new(threshold: f32, floor: f32) -> Self {
        Self {
            method: Method::default(),
            threshold,
            floor,
            margin: 0.04 * (1. - threshold).min(threshold - floor),
            truncation: 0.1,
            share: 0.9,
            sparsity: 2e-5,
            locality: 1e-4,
            widest: 1.,
            shares_concentration: false,
            separates: true,
            leave_self_out: false,
            seed: 0,
        }
    }
}

pub struct Fitted {
    pub library: Library,
    /// Which candidate each prototype is.
    pub rows: Vec<usize>,
}

/// A prototype while it is being fitted.
#[derive(Clone, Debug)]
struct Term {
    /// Its place among the problem's rows.
    centre: usize,
    /// The coefficient's size. Its sign is always that of the centre's own target.
    size: f32,
    concentration: f32,
}

fn pruned(problem: &Problem, rng: &mut ChaCha8Rng) -> Vec<Term> {
    alternate::refine(problem, everyone::start(problem), rng)
}

/// Close look-alikes, and few of them, are worth having only while they still account for the scores.
fn most_faithful(problem: &Problem, looks_alike: impl Fn(&[Term]) -> bool, rng: &mut ChaCha8Rng) -> Vec<Term> {
    let mut attempt = |breadth| {
        let terms = alternate::refine(problem, greedy::select(problem, breadth), rng);
        (problem.r2_of_others(&terms), terms)
    };
    let narrow = attempt(greedy::NARROW);
    let wide = (narrow.0 < FAITHFUL).then(|| attempt(greedy::WIDE)).filter(|wide| wide.0 > narrow.0);
    let (r2, terms) = wide.unwrap_or(narrow);
    if r2 < FAITHFUL && problem.rows.len() <= MOST_TO_PRUNE {
        let Settings { method, sparsity, locality, .. } =
            Method { paper: true, ..problem.settings.method }.settings(0., 0.);
        let settings = Settings { method, sparsity, locality, ..*problem.settings };
        let papers = pruned(&Problem { settings: &settings, ..problem.clone() }, rng);
        if problem.r2_of_others(&papers) > r2 + CLEARLY_BETTER && looks_alike(&papers) {
            return papers;
        }
    }
    least_squares::resize(problem, terms)
}

pub fn fit(candidates: &Candidates, settings: &Settings) -> Result<Fitted> {
    let Settings { threshold, floor, .. } = *settings;
    ensure!(
        0. <= floor && floor < threshold && threshold < 1.,
        "the floor ({floor}) must be below the threshold ({threshold}), and both from 0 to below 1"
    );
    let rng = &mut ChaCha8Rng::seed_from_u64(settings.seed);
    let mut chosen: Vec<usize> = (0..candidates.len()).filter(|&index| candidates.rows[index].score >= floor).collect();
    let count = chosen.len();
    ensure!(
        count >= FEWEST_CANDIDATES,
        "only {count} candidates score at least {floor}, and a library needs {FEWEST_CANDIDATES}"
    );
    chosen.shuffle(rng);
    // Where only some may become prototypes, those must not be sampled away or set aside.
    chosen.sort_by_key(|&index| !candidates.rows[index].selectable);
    chosen.truncate(MOST_CANDIDATES);

    let rows: Vec<_> = chosen.iter().map(|&index| &candidates.rows[index]).collect();
    let transform = ShiftedBoxCox::estimate(&rows.iter().map(|row| row.score).collect::<Vec<_>>(), threshold);
    let learnt_from = if rows.len() >= ENOUGH_TO_SPARE { rows.len() - rows.len() / SET_ASIDE } else { rows.len() };
    let kernel = Kernel::new(settings.method.kernel, settings.truncation);
    let problem = Problem::new(rows, learnt_from, transform, kernel, settings);
    let prototype = |term: &Term| {
        let row = problem.rows[term.centre];
        let coefficient = f64::from(term.size * problem.sign(term.centre)) * problem.unit;
        Prototype {
            id: row.id.clone(),
            score: row.score,
            coefficient,
            concentration: term.concentration,
            direction: row.direction.clone(),
        }
    };
    let library_of = |terms: &[Term]| Library {
        transform,
        floor,
        kernel: settings.method.kernel,
        truncation: settings.truncation,
        share: settings.share,
        features: problem.rows[0].direction.len(),
        prototypes: terms.iter().map(prototype).collect(),
    };
    let looks_alike = |terms: &[Term]| {
        let fidelity = Fidelity::of(&library_of(terms), candidates, |_, _| false);
        fidelity.is_ok_and(|fidelity| fidelity.median_rank.is_some_and(|rank| rank <= ALIKE))
    };
    let terms = if settings.method.paper { pruned(&problem, rng) } else { most_faithful(&problem, looks_alike, rng) };
    ensure!(
        !terms.is_empty(),
        "no candidate can serve as a prototype: none is clear of the threshold and like others on its side"
    );

    Ok(Fitted { library: library_of(&terms), rows: terms.iter().map(|term| chosen[term.centre]).collect() })
}
