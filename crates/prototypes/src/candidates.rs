//! The scored feature vectors that a library is fitted to, or explains.

use std::{collections::HashSet, fmt};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    Number(i64),
    Text(String),
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// Items that a model has scored, each with its features scaled to unit length.
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    pub(crate) rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub id: Id,
    pub score: f32,
    pub direction: Vec<f32>,
    /// Whether it may become a prototype. It is fitted in either case.
    pub selectable: bool,
}

impl Candidates {
    /// `features` holds a row of `length` for each score. The `ids` default to the rows' numbers.
    pub fn of_rows(features: &[f32], length: usize, scores: &[f32], ids: Option<Vec<Id>>) -> Result<Self> {
        let count = scores.len();
        let mut seen = HashSet::new();
        let mut candidates = Self::default();
        let ids = ids.unwrap_or_else(|| (0..count as i64).map(Id::Number).collect());
        ensure!(ids.len() == count, "there are {count} rows, but {} ids", ids.len());
        if let Some(id) = ids.iter().find(|&id| !seen.insert(id)) {
            bail!("the id {id} is there twice");
        }
        for (row, ((id, features), &score)) in ids.into_iter().zip(features.chunks(length)).zip(scores).enumerate() {
            candidates.push(id, features, score).with_context(|| format!("row {row}"))?;
        }
        Ok(candidates)
    }

    pub fn push(&mut self, id: Id, features: &[f32], score: f32) -> Result<()> {
        let length = self.rows.first().map_or(features.len(), |row| row.direction.len());
        ensure!(features.len() == length, "it has {} features, but the first row has {length}", features.len());
        ensure!(
            (0.0..=1.).contains(&score),
            "its score is {score}, not between 0 and 1 (for a logit, pass its sigmoid)"
        );
        self.rows.push(Row { id, score, direction: direction(features)?, selectable: true });
        Ok(())
    }

    /// Adds a candidate that the library should explain well, but never show as an example.
    pub fn push_unselectable(&mut self, features: &[f32], score: f32) -> Result<()> {
        self.push(Id::Number(-1), features, score)?;
        self.rows.last_mut().expect("just pushed").selectable = false;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each candidate's unit-length features and its score.
    pub fn iter(&self) -> impl Iterator<Item = (&[f32], f32)> {
        self.rows.iter().map(|row| (&row.direction[..], row.score))
    }
}

pub(crate) fn direction(features: &[f32]) -> Result<Vec<f32>> {
    let length = features.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    ensure!(length.is_finite(), "its features hold NaN or infinity");
    ensure!(length > 0., "its features are all zero, so they have no direction");
    Ok(features.iter().map(|&value| (f64::from(value) / length) as f32).collect())
}

/// The cosine distance of two unit vectors. It is computed from their difference, which stays accurate when they are
/// close.
pub(crate) fn distance(a: &[f32], b: &[f32]) -> f32 {
    let (a, a_rest) = a.as_chunks::<16>();
    let (b, b_rest) = b.as_chunks::<16>();
    // Sixteen separate sums let the compiler vectorise the loop.
    let mut sums = [0.; 16];
    for (a, b) in a.iter().zip(b) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += (a - b) * (a - b));
    }
    (sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum::<f32>()) / 2.
}
