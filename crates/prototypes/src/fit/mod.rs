//! Fits a library. It starts from a greedy choice of prototypes, or from every candidate as in the paper, and then
//! alternates between the paper's two losses.

mod all_candidates;
mod alternate;
mod greedy;
mod least_squares;
mod problem;
mod settings;

use anyhow::{Result, ensure};
use problem::{Problem, Term};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};
pub use settings::{Method, Settings};

use crate::{Candidates, Fidelity, Library, Prototype, ShiftedBoxCox, kernel::Kernel};

pub const FEWEST_CANDIDATES: usize = 8;
/// More candidates than this add time but no fidelity, so a seeded sample is taken.
const MOST_CANDIDATES: usize = 10_000;
/// One candidate in this many is kept for validation, if there are at least `FEWEST_TO_SPLIT`.
const VALIDATION_ONE_IN: usize = 6;
const FEWEST_TO_SPLIT: usize = 300;
/// The R² below which wider kernels are tried.
const GOOD_R2: f64 = 0.95;
/// The paper's optimiser tends to give longer explanations, so it must raise R² by this much to be chosen.
const LEAST_R2_GAIN: f64 = 0.03;
/// On simple features the paper's optimiser widens a few kernels until they cover everything, and its examples no
/// longer resemble what they explain. To be chosen, its strongest prototype must be among this share of the nearest
/// candidates, in the median.
const MOST_MEDIAN_RANK: f64 = 0.15;
/// The paper's optimiser is not tried on more candidates than this, because its time grows with their square.
const MOST_TO_PRUNE: usize = 3000;

pub struct Fitted {
    pub library: Library,
    /// For each prototype, the index of the candidate that it is.
    pub rows: Vec<usize>,
}

/// The paper's optimiser: it starts from every candidate, and prunes by gradient descent.
fn pruned(problem: &Problem, rng: &mut ChaCha8Rng) -> Vec<Term> {
    alternate::refine(problem, all_candidates::start(problem), rng)
}

/// The default method. It prefers a few prototypes with narrow kernels, because those resemble what they explain. If
/// they fit the scores badly, it tries wider kernels and then the paper's optimiser.
fn most_faithful(problem: &Problem, looks_alike: impl Fn(&[Term]) -> bool, rng: &mut ChaCha8Rng) -> Vec<Term> {
    let mut attempt = |widths| {
        let terms = alternate::refine(problem, greedy::select(problem, widths), rng);
        (problem.validation_r2(&terms), terms)
    };
    let narrow = attempt(greedy::NARROW);
    let wide = (narrow.0 < GOOD_R2).then(|| attempt(greedy::WIDE)).filter(|wide| wide.0 > narrow.0);
    let (r2, terms) = wide.unwrap_or(narrow);
    if r2 < GOOD_R2 && problem.rows.len() <= MOST_TO_PRUNE {
        let Settings { method, sparsity, locality, .. } =
            Method { paper: true, ..problem.settings.method }.settings(0., 0.);
        let settings = Settings { method, sparsity, locality, ..*problem.settings };
        let papers = pruned(&Problem { settings: &settings, ..problem.clone() }, rng);
        if problem.validation_r2(&papers) > r2 + LEAST_R2_GAIN && looks_alike(&papers) {
            return papers;
        }
    }
    least_squares::refit_sizes(problem, terms)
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
    // The candidates that may become prototypes go first, so that they are neither sampled away nor kept for
    // validation.
    chosen.sort_by_key(|&index| !candidates.rows[index].selectable);
    chosen.truncate(MOST_CANDIDATES);

    let rows: Vec<_> = chosen.iter().map(|&index| &candidates.rows[index]).collect();
    let transform = ShiftedBoxCox::estimate(&rows.iter().map(|row| row.score).collect::<Vec<_>>(), threshold);
    let train_rows =
        if rows.len() >= FEWEST_TO_SPLIT { rows.len() - rows.len() / VALIDATION_ONE_IN } else { rows.len() };
    let kernel = Kernel::new(settings.method.kernel, settings.truncation);
    let problem = Problem::new(rows, train_rows, transform, kernel, settings);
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
        fidelity.is_ok_and(|fidelity| fidelity.median_rank.is_some_and(|rank| rank <= MOST_MEDIAN_RANK))
    };
    let terms = if settings.method.paper { pruned(&problem, rng) } else { most_faithful(&problem, looks_alike, rng) };
    ensure!(
        !terms.is_empty(),
        "no candidate can serve as a prototype: none is clear of the threshold and like others on its side"
    );

    Ok(Fitted { library: library_of(&terms), rows: terms.iter().map(|term| chosen[term.centre]).collect() })
}
