//! The regression problem that every optimiser solves.

use std::ops::Range;

use super::settings::Settings;
use crate::{
    ShiftedBoxCox,
    candidates::{Row, distance},
    kernel::Kernel,
    r2,
};

/// A prototype while it is being fitted.
#[derive(Clone, Debug)]
pub(super) struct Term {
    /// The index of its row in the problem.
    pub centre: usize,
    /// The coefficient's magnitude. Its sign is always that of its own row's target.
    pub size: f32,
    pub concentration: f32,
}

/// The candidates and their targets. The rows are in random order: the first `train_rows` are for training, and the
/// rest for validation.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub rows: Vec<&'a Row>,
    pub train_rows: usize,
    /// f(x) divided by `unit`, its root mean square, so that the penalties mean the same for any power λ.
    pub targets: Vec<f32>,
    pub unit: f64,
    pub kernel: Kernel,
    pub settings: &'a Settings,
}

impl<'a> Problem<'a> {
    pub fn new(
        rows: Vec<&'a Row>,
        train_rows: usize,
        transform: ShiftedBoxCox,
        kernel: Kernel,
        settings: &'a Settings,
    ) -> Self {
        let raw: Vec<f64> = rows.iter().map(|row| transform.target(row.score)).collect();
        let unit =
            (raw.iter().map(|target| target * target).sum::<f64>() / raw.len() as f64).sqrt().max(f64::MIN_POSITIVE);
        Self {
            targets: raw.iter().map(|target| (target / unit) as f32).collect(),
            rows,
            train_rows,
            unit,
            kernel,
            settings,
        }
    }

    /// The rows for early stopping. With too few to spare, these are the training rows.
    pub fn validation_rows(&self) -> Range<usize> {
        if self.train_rows < self.rows.len() { self.train_rows..self.rows.len() } else { 0..self.rows.len() }
    }

    /// Whether the row is one of the paper's "decision figures", whose score is more than the margin from the
    /// threshold.
    pub fn may_be_prototype(&self, row: usize) -> bool {
        self.rows[row].selectable && (self.rows[row].score - self.settings.threshold).abs() > self.settings.margin
    }

    pub fn sign(&self, row: usize) -> f32 {
        self.targets[row].signum()
    }

    /// The distance from one row to every row. If a row may not explain itself, its distance to itself is infinite.
    pub fn distances(&self, centre: usize) -> Vec<f32> {
        let mut all: Vec<f32> =
            self.rows.iter().map(|row| distance(&row.direction, &self.rows[centre].direction)).collect();
        if self.settings.leave_self_out {
            all[centre] = f32::INFINITY;
        }
        all
    }

    /// R² on the validation rows, each estimated without its own term.
    pub fn validation_r2(&self, terms: &[Term]) -> f64 {
        let pair = |row: usize| {
            let part = |term: &Term| {
                let apart = distance(&self.rows[row].direction, &self.rows[term.centre].direction);
                self.sign(term.centre) * term.size * self.kernel.at(term.concentration, apart)
            };
            let estimate: f32 = terms.iter().filter(|term| term.centre != row).map(part).sum();
            (f64::from(self.targets[row]), f64::from(estimate))
        };
        r2(self.validation_rows().map(pair).collect::<Vec<_>>().into_iter()).unwrap_or(0.)
    }

    /// What the term adds to each row's estimate for each unit of its size.
    pub fn column(&self, term: &Term) -> Vec<f32> {
        self.distances(term.centre)
            .iter()
            .map(|&distance| self.sign(term.centre) * self.kernel.at(term.concentration, distance))
            .collect()
    }
}
