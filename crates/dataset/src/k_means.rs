//! Lloyd's k-means, from a k-means++ start.

use rand::{Rng, seq::IndexedRandom};
use rayon::prelude::*;

const ROUNDS: usize = 50;

/// The number of the nearest centre, and its squared distance.
pub fn nearest<'a>(centres: impl IntoIterator<Item = &'a Vec<f32>>, point: &[f32]) -> (usize, f32) {
    let distances =
        centres.into_iter().map(|centre| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f32>());
    distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a centre")
}

/// Up to `count` clusters, each as its centre and its members. There must be a point.
pub fn k_means(points: &[Vec<f32>], count: usize, rng: &mut impl Rng) -> Vec<(Vec<f32>, Vec<usize>)> {
    let mut clusters = vec![(points[0].clone(), Vec::new())];
    let place = |clusters: &[(Vec<f32>, Vec<usize>)], point: &[f32]| nearest(clusters.iter().map(|one| &one.0), point);
    while clusters.len() < count
        && let Ok(centre) = points.choose_weighted(rng, |point| place(&clusters, point).1)
    {
        clusters.push((centre.clone(), Vec::new()));
    }
    for _ in 0..ROUNDS {
        let assigned: Vec<usize> = points.par_iter().map(|point| place(&clusters, point).0).collect();
        let settle = |index: usize| {
            let members: Vec<usize> = (0..points.len()).filter(|&point| assigned[point] == index).collect();
            let mean =
                |axis: usize| members.iter().map(|&point| points[point][axis]).sum::<f32>() / members.len() as f32;
            (!members.is_empty()).then(|| ((0..points[0].len()).map(mean).collect(), members.clone()))
        };
        clusters = (0..clusters.len()).filter_map(settle).collect();
    }
    clusters
}
