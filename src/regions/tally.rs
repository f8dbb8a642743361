//! One method's calls, set against the truth.

use whyslide_regions::{
    RegionMap,
    metrics::{auc, f1},
};
use whyslide_report::MethodScore;

const CURVE_POINTS: usize = 101;

struct Patch {
    score: f32,
    marked: bool,
    eligible: bool,
    truth: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    /// Evidence, verdict and label.
    bags: Vec<(f32, bool, bool)>,
    patches: Vec<Patch>,
}

impl Tally {
    pub fn add(&mut self, map: &RegionMap, label: bool, truth: Option<&[bool]>) {
        self.bags.extend(map.evidence.zip(map.verdict).map(|(evidence, verdict)| (evidence, verdict, label)));
        let patch = |(index, &truth): (usize, &bool)| Patch {
            score: map.scores[index],
            marked: map.marked[index],
            eligible: map.eligible[index],
            truth,
        };
        self.patches.extend(truth.unwrap_or_default().iter().enumerate().map(patch));
    }

    pub fn patches(&self) -> usize {
        self.patches.len()
    }

    /// Patch F1 at thresholds from the lowest score to the highest.
    pub fn curve(&self) -> Vec<(f32, f64)> {
        let scores = || self.patches.iter().map(|patch| patch.score);
        let Some((low, high)) = scores().reduce(f32::min).zip(scores().reduce(f32::max)) else { return Vec::new() };
        let at = |step: usize| {
            let threshold = low + (high - low) * step as f32 / (CURVE_POINTS - 1) as f32;
            Some((
                threshold,
                f1(self.patches.iter().map(|patch| (patch.eligible && patch.score >= threshold, patch.truth)))?,
            ))
        };
        (0..CURVE_POINTS).filter_map(at).collect()
    }

    pub fn score(&self) -> MethodScore {
        let right = self.bags.iter().filter(|(_, verdict, label)| verdict == label).count();
        let patch_f1 = f1(self.patches.iter().map(|patch| (patch.marked, patch.truth)));
        MethodScore {
            bag_auc: auc(&self.bags.iter().map(|&(evidence, _, label)| (evidence, label)).collect::<Vec<_>>()),
            bag_accuracy: (!self.bags.is_empty()).then(|| right as f64 / self.bags.len() as f64),
            patch_auc: auc(&self.patches.iter().map(|patch| (patch.score, patch.truth)).collect::<Vec<_>>()),
            patch_f1,
            best_patch_f1: self.curve().into_iter().map(|(_, f1)| f1).chain(patch_f1).reduce(f64::max),
        }
    }
}
