//! Fits the sizes of the coefficients while the kernels stay fixed: non-negative least squares with an L1 penalty.

use rayon::prelude::*;

use super::problem::{Problem, Term};

const MOST_SWEEPS: usize = 500;
const TOLERANCE: f64 = 1e-5;

pub(super) struct LeastSquares<'a> {
    problem: &'a Problem<'a>,
    /// Only this many of the first rows are fitted.
    rows: usize,
    pub terms: Vec<Term>,
    columns: Vec<Vec<f32>>,
    gram: Vec<Vec<f64>>,
    /// The right-hand side of the normal equations: each column's product with the targets, minus the penalty.
    right_side: Vec<f64>,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

impl<'a> LeastSquares<'a> {
    pub fn new(problem: &'a Problem, rows: usize) -> Self {
        Self { problem, rows, terms: Vec::new(), columns: Vec::new(), gram: Vec::new(), right_side: Vec::new() }
    }

    pub fn add(&mut self, term: Term) {
        self.columns.push(self.problem.column(&term));
        self.terms.push(term);
        let column = &self.columns[self.columns.len() - 1][..self.rows];
        let products: Vec<f64> = self.columns.par_iter().with_min_len(16).map(|other| dot(column, other)).collect();
        self.gram.iter_mut().zip(&products).for_each(|(row, &product)| row.push(product));
        self.gram.push(products);
        self.right_side.push(
            dot(column, &self.problem.targets) - f64::from(self.problem.settings.sparsity) * self.rows as f64 / 2.,
        );
    }

    /// Coordinate descent from the present sizes.
    pub fn solve(&mut self) {
        let mut sizes: Vec<f64> = self.terms.iter().map(|term| term.size.into()).collect();
        for _ in 0..MOST_SWEEPS {
            let mut moved = 0f64;
            for (index, row) in self.gram.iter().enumerate() {
                let slope =
                    self.right_side[index] - row.iter().zip(&sizes).map(|(product, size)| product * size).sum::<f64>();
                let size = if row[index] > 0. { (sizes[index] + slope / row[index]).max(0.) } else { 0. };
                moved = moved.max((size - std::mem::replace(&mut sizes[index], size)).abs());
            }
            if moved < TOLERANCE {
                break;
            }
        }
        self.terms.iter_mut().zip(sizes).for_each(|(term, size)| term.size = size as f32);
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.size > 0.)
    }

    /// The target minus the estimate, for every row.
    pub fn residuals(&self) -> Vec<f32> {
        let mut residuals = self.problem.targets.clone();
        for (term, column) in self.terms.iter().zip(&self.columns).filter(|(term, _)| term.size > 0.) {
            residuals.iter_mut().zip(column).for_each(|(residual, value)| *residual -= term.size * value);
        }
        residuals
    }
}

/// Fits the terms' sizes again on all rows, including the validation rows.
pub(super) fn refit_sizes(problem: &Problem, terms: Vec<Term>) -> Vec<Term> {
    let mut solver = LeastSquares::new(problem, problem.rows.len());
    for term in terms {
        solver.add(term);
    }
    solver.solve();
    solver.in_use().cloned().collect()
}
