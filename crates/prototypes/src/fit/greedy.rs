//! Chooses the starting prototypes (D₀) one at a time, each the one that best fits what is still unexplained.

use rayon::prelude::*;

use super::{Problem, Term, least_squares::LeastSquares};

/// Candidates tried as centres.
const MOST_CENTRES: usize = 1200;

/// Wider kernels fit more easily, but their prototypes are less like what they explain.
#[derive(Clone, Copy)]
pub(super) struct Breadth {
    /// The share of the rows that each kernel tried at a centre reaches.
    reaches: [f32; 4],
    most_prototypes: usize,
}

pub(super) const NARROW: Breadth = Breadth { reaches: [0.02, 0.05, 0.1, 0.2], most_prototypes: 95 };
pub(super) const WIDE: Breadth = Breadth { reaches: [0.04, 0.1, 0.2, 0.4], most_prototypes: 150 };
/// Each kernel reaches at least this many rows.
const FEWEST_REACHED: [usize; 4] = [3, 5, 8, 12];
/// A prototype must remove this share of the targets' mean square.
const LEAST_GAIN: f32 = 1e-5;
/// Stands in for the reach among candidates whose features coincide.
const LEAST_REACH: f32 = 1e-6;

/// A centre's nearest rows, nearest first, and each kernel's concentration and signed unit-length values on them.
struct Offer {
    centre: usize,
    rows: Vec<u32>,
    kernels: Vec<(f32, Vec<f32>)>,
}

impl Offer {
    fn new(problem: &Problem, centre: usize, reaches: [f32; 4]) -> Self {
        let mut nearest: Vec<(f32, u32)> = problem
            .distances(centre)
            .into_iter()
            .zip(0..problem.learnt_from as u32)
            .filter(|(distance, _)| distance.is_finite())
            .collect();
        nearest.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let kernels = [0, 1, 2, 3].map(|size| {
            let (share, fewest) = (reaches[size], FEWEST_REACHED[size]);
            let count = ((share * nearest.len() as f32) as usize).max(fewest).min(nearest.len());
            let concentration = 0.999 * problem.kernel.limit / nearest[count - 1].0.max(LEAST_REACH);
            let values = nearest
                .iter()
                .map(|&(distance, _)| problem.kernel.at(concentration, distance))
                .take_while(|&value| value > 0.);
            let length = values.clone().map(|value| value * value).sum::<f32>().sqrt();
            (concentration, values.map(|value| problem.sign(centre) * value / length).collect::<Vec<_>>())
        });
        let reached = kernels.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
        Self { centre, rows: nearest[..reached].iter().map(|&(_, row)| row).collect(), kernels: kernels.into() }
    }

    /// Its kernel that best matches the residuals, and the length of their part along it.
    fn best(&self, residuals: &[f32]) -> (f32, Term) {
        let near: Vec<f32> = self.rows.iter().map(|&row| residuals[row as usize]).collect();
        let matches = self.kernels.iter().map(|(concentration, values)| {
            let along = values.iter().zip(&near).map(|(value, residual)| value * residual).sum::<f32>();
            (along, Term { centre: self.centre, size: 0., concentration: *concentration })
        });
        matches.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are kernels")
    }
}

pub(super) fn select(problem: &Problem, breadth: Breadth) -> Vec<Term> {
    let centres: Vec<usize> =
        (0..problem.learnt_from).filter(|&row| problem.may_be_prototype(row)).take(MOST_CENTRES).collect();
    let mut offers: Vec<Offer> =
        centres.into_par_iter().map(|centre| Offer::new(problem, centre, breadth.reaches)).collect();
    let (mut squares, most) = (LeastSquares::new(problem, problem.learnt_from), breadth.most_prototypes);
    // A later choice can push an earlier one to size zero, which frees its place.
    while squares.in_use().count() < most && squares.terms.len() < 2 * most {
        let residuals = squares.residuals();
        let bids = offers.par_iter().map(|offer| offer.best(&residuals)).enumerate();
        let Some((index, (along, term))) = bids.max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)) else { break };
        if along <= (LEAST_GAIN * problem.learnt_from as f32).sqrt() {
            break;
        }
        offers.swap_remove(index);
        squares.add(term);
        squares.solve();
    }
    squares.in_use().cloned().collect()
}
