//! Fits the head whose features say how a cell looks.
//!
//! The score needs only one direction of the trunk's output, so a head that is trained on it forgets the rest. This
//! head keeps the directions in which cells differ most, counting only differences that survive augmentation: turning
//! and restaining a cell should not change which cells it resembles.

use whyslide_nn::{Frozen, Weights, rows};

use super::{classifier_step::Crops, negatives::Sampler};
use crate::classifier::{self, APPEARANCE, POOLED};

const BATCHES: usize = 24;
const POWER_ITERATIONS: usize = 60;

/// Sets the `appearance` head of a trained classifier.
pub(super) fn fit(classifier: &mut Weights, crops: &Crops, negatives: &Sampler) {
    let net = Frozen::new(classifier);
    let pooled = |pixels: &[u8]| rows(classifier::pooled(&net, pixels, crops.settings.normalisation).flatten(1, 3));
    let mut pairs = Vec::new();
    for step in 0..BATCHES {
        let (cells, pixels) = crops.batch(negatives, step);
        pairs.extend(pooled(&pixels).into_iter().zip(pooled(&crops.pictures(&cells, BATCHES + step))));
    }
    let (mean, covariance) = shared_covariance(&pairs);
    for (output, (variance, direction)) in principal_components(covariance, APPEARANCE).into_iter().enumerate() {
        // Whitening halfway keeps the first few directions from drowning out the others.
        let scale = variance.max(1e-8).powf(-0.25);
        let weights = classifier.get_mut("appearance.weight")[output..].iter_mut().step_by(APPEARANCE);
        weights.zip(&direction).for_each(|(weight, along)| *weight = scale * along);
        classifier.get_mut("appearance.bias")[output] = -scale * dot(&direction, &mean);
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The mean of all vectors, and the covariance between the two of a pair, to which what they do not share adds nothing.
fn shared_covariance(pairs: &[(Vec<f32>, Vec<f32>)]) -> (Vec<f32>, Vec<Vec<f32>>) {
    let count = 2. * pairs.len() as f32;
    let mean: Vec<f32> =
        (0..POOLED).map(|axis| pairs.iter().map(|(a, b)| a[axis] + b[axis]).sum::<f32>() / count).collect();
    let mut covariance = vec![vec![0.; POOLED]; POOLED];
    for (first, second) in pairs {
        let [a, b] =
            [first, second].map(|vector| vector.iter().zip(&mean).map(|(x, mean)| x - mean).collect::<Vec<_>>());
        for (row, (a_row, b_row)) in covariance.iter_mut().zip(a.iter().zip(&b)) {
            row.iter_mut().zip(a.iter().zip(&b)).for_each(|(sum, (a, b))| *sum += (a_row * b + b_row * a) / count);
        }
    }
    (mean, covariance)
}

/// The eigenvalues of largest size of a symmetric matrix, with their eigenvectors, by power iteration.
fn principal_components(mut matrix: Vec<Vec<f32>>, count: usize) -> Vec<(f32, Vec<f32>)> {
    let times = |matrix: &[Vec<f32>], vector: &[f32]| matrix.iter().map(|row| dot(row, vector)).collect::<Vec<_>>();
    let component = |_| {
        let mut vector = vec![1.; matrix.len()];
        for _ in 0..POWER_ITERATIONS {
            vector = classifier::unit(&times(&matrix, &vector));
        }
        let value = dot(&vector, &times(&matrix, &vector));
        for (row, along) in matrix.iter_mut().zip(&vector) {
            row.iter_mut().zip(&vector).for_each(|(entry, across)| *entry -= value * along * across);
        }
        (value.abs(), vector)
    };
    (0..count).map(component).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn components_are_the_directions_that_pairs_share_and_not_the_noisiest() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let mut pair = || {
            let shared = [3., 1.5].map(|reach: f32| rng.random_range(-reach..reach));
            let mut vector = || {
                let mut vector = vec![7.; POOLED];
                vector[5] += shared[0];
                vector[9] += shared[1];
                vector[2] += rng.random_range(-4.0..4.);
                vector
            };
            (vector(), vector())
        };
        let (mean, covariance) = shared_covariance(&(0..2000).map(|_| pair()).collect::<Vec<_>>());
        assert!(mean.iter().all(|mean| (mean - 7.).abs() < 0.2));
        // A uniform distribution from -r to r has the variance r² / 3.
        for ((variance, direction), (axis, expected)) in
            principal_components(covariance, 2).iter().zip([(5, 3.), (9, 0.75)])
        {
            assert!((variance / expected - 1.).abs() < 0.1 && direction[axis].abs() > 0.98, "{variance} {axis}");
        }
    }
}
