//! Chooses the starting prototypes (D₀) by matching pursuit: one at a time, each the one that best fits the residuals.

use rayon::prelude::*;

use super::{
    least_squares::LeastSquares,
    problem::{Problem, Term},
};

/// The most candidates that are tried as centres.
const MOST_CENTRES: usize = 1200;

/// The kernel widths to try. Wider kernels fit more easily, but their prototypes are less like what they explain.
#[derive(Clone, Copy)]
pub(super) struct KernelWidths {
    /// Four kernels are tried at each centre, and reach these shares of the rows.
    reaches: [f32; 4],
    most_prototypes: usize,
}

pub(super) const NARROW: KernelWidths = KernelWidths { reaches: [0.02, 0.05, 0.1, 0.2], most_prototypes: 95 };
pub(super) const WIDE: KernelWidths = KernelWidths { reaches: [0.04, 0.1, 0.2, 0.4], most_prototypes: 150 };
/// Each kernel reaches at least this many rows.
const FEWEST_REACHED: [usize; 4] = [3, 5, 8, 12];
/// A prototype must remove this share of the targets' mean square.
const LEAST_GAIN: f32 = 1e-5;
/// The least distance that a kernel reaches. It avoids a division by zero where candidates have equal features.
const LEAST_REACH: f32 = 1e-6;

/// The kernels that could be placed on one centre.
struct CentreKernels {
    centre: usize,
    /// The centre's nearest rows, nearest first.
    rows: Vec<u32>,
    /// Each kernel's concentration, and its signed values at `rows`, scaled to unit length.
    kernels: Vec<(f32, Vec<f32>)>,
}

impl CentreKernels {
    fn new(problem: &Problem, centre: usize, reaches: [f32; 4]) -> Self {
        let mut nearest: Vec<(f32, u32)> = problem
            .distances(centre)
            .into_iter()
            .zip(0..problem.train_rows as u32)
            .filter(|(distance, _)| distance.is_finite())
            .collect();
        nearest.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let kernels = [0, 1, 2, 3].map(|size| {
            let share = reaches[size];
            let fewest = FEWEST_REACHED[size];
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

    /// The kernel that best matches the residuals, with the length of their projection onto it.
    fn best(&self, residuals: &[f32]) -> (f32, Term) {
        let near: Vec<f32> = self.rows.iter().map(|&row| residuals[row as usize]).collect();
        let matches = self.kernels.iter().map(|(concentration, values)| {
            let projection = values.iter().zip(&near).map(|(value, residual)| value * residual).sum::<f32>();
            (projection, Term { centre: self.centre, size: 0., concentration: *concentration })
        });
        matches.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are kernels")
    }
}

pub(super) fn select(problem: &Problem, widths: KernelWidths) -> Vec<Term> {
    let centres: Vec<usize> =
        (0..problem.train_rows).filter(|&row| problem.may_be_prototype(row)).take(MOST_CENTRES).collect();
    let mut unused: Vec<CentreKernels> =
        centres.into_par_iter().map(|centre| CentreKernels::new(problem, centre, widths.reaches)).collect();
    let mut solver = LeastSquares::new(problem, problem.train_rows);
    let most = widths.most_prototypes;
    // A later choice can shrink an earlier one to zero, which makes room for another prototype.
    while solver.in_use().count() < most && solver.terms.len() < 2 * most {
        let residuals = solver.residuals();
        let matches = unused.par_iter().map(|centre| centre.best(&residuals)).enumerate();
        let Some((index, (projection, term))) = matches.max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)) else { break };
        if projection <= (LEAST_GAIN * problem.train_rows as f32).sqrt() {
            break;
        }
        unused.swap_remove(index);
        solver.add(term);
        solver.solve();
    }
    solver.in_use().cloned().collect()
}
