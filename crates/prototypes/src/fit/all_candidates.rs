//! The paper's starting dictionary D₀: every candidate that may be a prototype, all with one concentration.

use rayon::prelude::*;

use super::problem::{Problem, Term};

/// The paper does not say how wide its kernels start. Ours fall to 0.1 at the distance that takes in this share of the
/// candidates.
const REACH: f32 = 0.1;
const FEWEST_REACHED: usize = 4;

/// The estimate starts as a weighted mean of the targets, so it does not overshoot where many candidates are alike.
pub(super) fn start(problem: &Problem) -> Vec<Term> {
    let centres: Vec<usize> = (0..problem.train_rows).filter(|&row| problem.may_be_prototype(row)).collect();
    let reached = ((REACH * problem.rows.len() as f32) as usize).max(FEWEST_REACHED);
    let reach_of = |&centre: &usize| *problem.distances(centre).select_nth_unstable_by(reached, f32::total_cmp).1;
    let mut reaches: Vec<f32> = centres.par_iter().step_by(centres.len().div_ceil(100).max(1)).map(reach_of).collect();
    reaches.sort_by(f32::total_cmp);
    let concentration = std::f32::consts::LN_10 / reaches.get(reaches.len() / 2).map_or(1., |reach| reach.max(1e-6));
    let term = |&centre: &usize| {
        let distances = problem.distances(centre);
        let density: f32 = centres.iter().map(|&other| problem.kernel.at(concentration, distances[other])).sum();
        Term { centre, size: problem.targets[centre].abs() / density.max(1.), concentration }
    };
    centres.par_iter().map(term).collect()
}
