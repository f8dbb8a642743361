//! The scores of an image's patches.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Rule;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RegionMap {
    pub columns: usize,
    /// For each patch, row by row. NaN for one in a block of bare glass, which was skipped.
    pub scores: Vec<f32>,
    pub marked: Vec<bool>,
    /// Whether the patch could be marked at all; see [`Rule::per_image`].
    pub eligible: Vec<bool>,
    /// Whether the patch counts towards the image's area. In a far larger image, only tissue does.
    pub counted: Vec<bool>,
    /// By patch. A far larger image keeps the strongest and a sample; the cluster baseline has none.
    pub shapes: BTreeMap<usize, Vec<f32>>,
    /// Whether the image is positive. `None` for one far larger than the training images: a rule tuned on those
    /// would call nearly every slide positive.
    pub verdict: Option<bool>,
    /// Ranks images; above 0 speaks for the positive class.
    pub evidence: Option<f32>,
}

impl RegionMap {
    pub fn blank(columns: usize, rows: usize) -> Self {
        let none = vec![false; columns * rows];
        Self {
            columns,
            scores: vec![f32::NAN; none.len()],
            marked: none.clone(),
            eligible: none.clone(),
            counted: none,
            ..Self::default()
        }
    }

    /// Marks the patches that reach the threshold, if any may be marked.
    pub fn from_scores(columns: usize, scores: Vec<f32>, threshold: f32, is_eligible: bool) -> Self {
        let marked = scores.iter().map(|&score| is_eligible && score >= threshold).collect();
        Self {
            columns,
            marked,
            eligible: vec![is_eligible; scores.len()],
            counted: vec![true; scores.len()],
            scores,
            ..Self::default()
        }
    }

    /// The counted patches with the highest scores, best first.
    pub fn strongest(&self, count: usize) -> Vec<usize> {
        let mut best: Vec<usize> = Vec::new();
        for index in (0..self.scores.len()).filter(|&index| self.counted[index]) {
            best.insert(best.partition_point(|&other| self.scores[other] >= self.scores[index]), index);
            best.truncate(count);
        }
        best
    }

    /// The score that must reach ω for the image to be positive.
    pub fn deciding_score(&self, rule: &Rule) -> f32 {
        self.strongest(rule.needed(self.scores.len())).last().map_or(f32::NAN, |&index| self.scores[index])
    }
}
