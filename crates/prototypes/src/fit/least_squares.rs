//! The best sizes for kernels that are held fixed: non-negative least squares with the L1 penalty.

use rayon::prelude::*;

use super::{Problem, Term};

const MOST_SWEEPS: usize = 500;
const SETTLED: f64 = 1e-5;

pub(super) struct LeastSquares<'a> {
    problem: &'a Problem<'a>,
    /// How many of the first rows count.
    rows: usize,
    pub terms: Vec<Term>,
    columns: Vec<Vec<f32>>,
    gram: Vec<Vec<f64>>,
    /// Each column's product with the targets, less the penalty.
    pull: Vec<f64>,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

impl<'a> LeastSquares<'a> {
    pub fn new(problem: &'a Problem, rows: usize) -> Self {
        Self { problem, rows, terms: Vec::new(), columns: Vec::new(), gram: Vec::new(), pull: Vec::new() }
    }

    pub fn add(&mut self, term: Term) {
        self.columns.push(self.problem.column(&term));
        self.terms.push(term);
        let column = &self.columns[self.columns.len() - 1][..self.rows];
        let products: Vec<f64> = self.columns.par_iter().with_min_len(16).map(|other| dot(column, other)).collect();
        self.gram.iter_mut().zip(&products).for_each(|(row, &product)| row.push(product));
        self.gram.push(products);
        self.pull.push(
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
                    self.pull[index] - row.iter().zip(&sizes).map(|(product, size)| product * size).sum::<f64>();
                let size = if row[index] > 0. { (sizes[index] + slope / row[index]).max(0.) } else { 0. };
                moved = moved.max((size - std::mem::replace(&mut sizes[index], size)).abs());
            }
            if moved < SETTLED {
                break;
            }
        }
        self.terms.iter_mut().zip(sizes).for_each(|(term, size)| term.size = size as f32);
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.size > 0.)
    }

    /// Target less estimate, for every row.
    pub fn residuals(&self) -> Vec<f32> {
        let mut residuals = self.problem.targets.clone();
        for (term, column) in self.terms.iter().zip(&self.columns).filter(|(term, _)| term.size > 0.) {
            residuals.iter_mut().zip(column).for_each(|(residual, value)| *residual -= term.size * value);
        }
        residuals
    }
}

/// The terms with their best sizes over all rows, those set aside too.
pub(super) fn resize(problem: &Problem, terms: Vec<Term>) -> Vec<Term> {
    let mut squares = LeastSquares::new(problem, problem.rows.len());
    terms.into_iter().for_each(|term| squares.add(term));
    squares.solve();
    squares.in_use().cloned().collect()
}
