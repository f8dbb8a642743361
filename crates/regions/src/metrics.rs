//! Metrics over (score, truth) pairs. Each is `None` where it is undefined.

/// The area under the ROC curve: the chance that a positive scores above a negative, with ties counting half.
pub fn auc(pairs: &[(f32, bool)]) -> Option<f64> {
    let mut sorted = pairs.to_vec();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut negatives = 0.;
    let mut wins = 0.;
    for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
        let positives = tied.iter().filter(|pair| pair.1).count() as f64;
        wins += positives * (negatives + (tied.len() as f64 - positives) / 2.);
        negatives += tied.len() as f64 - positives;
    }
    Some(wins / (negatives * (pairs.len() as f64 - negatives))).filter(|auc| auc.is_finite())
}

/// The F1 score of (called, truth) pairs.
pub fn f1(pairs: impl Iterator<Item = (bool, bool)>) -> Option<f64> {
    let (hits, either) = pairs.fold((0, 0), |(hits, either), (called, truth)| {
        (hits + u64::from(called && truth), either + u64::from(called) + u64::from(truth))
    });
    (either > 0).then(|| 2. * hits as f64 / either as f64)
}

/// The point midway between the two classes' median scores. Both classes must occur.
pub fn midway(pairs: &[(f32, bool)]) -> f32 {
    let median = |class: bool| {
        let mut scores: Vec<f32> = pairs.iter().filter(|pair| pair.1 == class).map(|pair| pair.0).collect();
        scores.sort_by(f32::total_cmp);
        (scores[scores.len() / 2] + scores[(scores.len() - 1) / 2]) / 2.
    };
    (median(false) + median(true)) / 2.
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn auc_counts_every_pair() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        for _ in 0..50 {
            let pairs: Vec<(f32, bool)> =
                (0..40).map(|index| (rng.random_range(0..6) as f32, index % 3 == 0)).collect();
            let duels = pairs
                .iter()
                .filter(|a| a.1)
                .flat_map(|a| pairs.iter().filter(|b| !b.1).map(|b| 0.5 + f64::from(a.0.total_cmp(&b.0) as i8) / 2.));
            assert!((auc(&pairs).unwrap() - duels.sum::<f64>() / (14. * 26.)).abs() < 1e-12);
        }
        assert_eq!(auc(&[(1., true), (2., true)]), None);
    }

    #[test]
    fn f1_and_midway_by_hand() {
        assert_eq!(
            f1([(true, true), (true, false), (false, true), (true, true), (false, false)].into_iter()),
            Some(2. / 3.)
        );
        assert_eq!(midway(&[(0., false), (1., false), (9., false), (4., true), (6., true)]), 3.);
    }
}
