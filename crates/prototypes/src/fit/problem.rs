use std::ops::Range;

use super::{Settings, Term};
use crate::{
    ShiftedBoxCox,
    candidates::{Row, distance},
    kernel::Kernel,
    r2,
};

/// What is to be fitted. The rows are in random order; the first ones are learnt from, the rest judge.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub rows: Vec<&'a Row>,
    pub learnt_from: usize,
    /// f(x) over `unit`, so that the penalties mean the same for any power λ.
    pub targets: Vec<f32>,
    pub unit: f64,
    pub kernel: Kernel,
    pub settings: &'a Settings,
}

impl<'a> Problem<'a> {
    pub fn new(
        rows: Vec<&'a Row>,
        learnt_from: usize,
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
            learnt_from,
            unit,
            kernel,
            settings,
        }
    }

    /// The rows by which early stopping judges.
    pub fn judges(&self) -> Range<usize> {
        if self.learnt_from < self.rows.len() { self.learnt_from..self.rows.len() } else { 0..self.rows.len() }
    }

    /// Whether the row is a positive or negative decision figure: clear of the threshold by the margin.
    pub fn may_be_prototype(&self, row: usize) -> bool {
        self.rows[row].selectable && (self.rows[row].score - self.settings.threshold).abs() > self.settings.margin
    }

    pub fn sign(&self, row: usize) -> f32 {
        self.targets[row].signum()
    }

    /// From one row to every row. A row that may not explain itself is out of its own reach.
    pub fn distances(&self, centre: usize) -> Vec<f32> {
        let mut all: Vec<f32> =
            self.rows.iter().map(|row| distance(&row.direction, &self.rows[centre].direction)).collect();
        if self.settings.leave_self_out {
            all[centre] = f32::INFINITY;
        }
        all
    }

    /// R² on the rows that judge, none of which is explained by its own term.
    pub fn r2_of_others(&self, terms: &[Term]) -> f64 {
        let pair = |row: usize| {
            let part = |term: &Term| {
                let apart = distance(&self.rows[row].direction, &self.rows[term.centre].direction);
                self.sign(term.centre) * term.size * self.kernel.at(term.concentration, apart)
            };
            let estimate: f32 = terms.iter().filter(|term| term.centre != row).map(part).sum();
            (f64::from(self.targets[row]), f64::from(estimate))
        };
        r2(self.judges().map(pair).collect::<Vec<_>>().into_iter()).unwrap_or(0.)
    }

    /// What the term adds to each row's estimate for each unit of its size.
    pub fn column(&self, term: &Term) -> Vec<f32> {
        self.distances(term.centre)
            .iter()
            .map(|&distance| self.sign(term.centre) * self.kernel.at(term.concentration, distance))
            .collect()
    }
}
