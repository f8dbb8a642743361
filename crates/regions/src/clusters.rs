//! The paper's baseline (Yamamoto et al.): an autoencoder on patches, k-means on its codes, and for each cluster
//! the share of its patches that come from positive images.

use anyhow::Result;
use rand::{Rng, seq::IndexedRandom};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whyslide_dataset::k_means::{k_means, nearest};
use whyslide_fade::Rect;
use whyslide_job::Progress;
use whyslide_nn::{Frozen, Layer, Layers, Normalisation, Schedule, Tensor, Trainer, Weights, image_batch, rows};
use whyslide_slide::RgbImage;

use crate::{LoadedBag, Recipe, networks::patches::cells};

pub(crate) const CODE: usize = 32;
const CLUSTERS: usize = 20;
const BATCH: usize = 64;
/// The most patches that are clustered.
const MOST_PATCHES: usize = 50_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub centre: Vec<f32>,
    /// The share of the cluster's training patches that came from positive images.
    pub share: f32,
}

pub(crate) fn layers(side: usize) -> Vec<Layer> {
    let halving = |name: &str, inputs, outputs| {
        Layer::new(name, inputs, outputs, 3).with_stride(2).with_norm(format!("{name}.norm"))
    };
    vec![
        halving("encode1", 3, 16),
        halving("encode2", 16, 32),
        halving("encode3", 32, 64),
        Layer::new("code", 64, CODE, side.div_ceil(8)).unpadded(),
        Layer::new("decode1", CODE, 128, 1),
        Layer::new("decode2", 128, side * side * 3, 1),
    ]
}

fn encode(net: &dyn Layers, patches: Tensor<4>) -> Tensor<4> {
    net.linear("code", ["encode1", "encode2", "encode3"].iter().fold(patches, |maps, name| net.relu(name, maps)))
}

fn batch(patches: &[(&RgbImage, Rect)]) -> Tensor<4> {
    let rows = patches.iter().flat_map(|&(image, rect)| {
        (rect.y..rect.y + rect.height)
            .map(move |y| &image.as_raw()[(y * image.width() as usize + rect.x) * 3..][..rect.width * 3])
    });
    image_batch(&rows.collect::<Vec<_>>().concat(), patches[0].1.height, patches[0].1.width, Normalisation::IMAGENET)
}

fn codes(net: &Frozen, patches: &[(&RgbImage, Rect)]) -> Vec<Vec<f32>> {
    patches.par_chunks(BATCH).flat_map_iter(|patches| rows(encode(net, batch(patches)).flatten(1, 3))).collect()
}

fn patches_of(image: &RgbImage, side: usize) -> impl Iterator<Item = (&RgbImage, Rect)> {
    cells(image.width() as usize, image.height() as usize, side).into_iter().map(move |rect| (image, rect))
}

/// Gives the autoencoder, the clusters, and the share of all patches that come from positive images.
pub(crate) fn train(
    bags: &[LoadedBag],
    recipe: &Recipe,
    rng: &mut impl Rng,
    progress: &dyn Progress,
) -> Result<(Weights, Vec<Cluster>, f32)> {
    let side = recipe.sweep.patch;
    let all: Vec<_> = bags
        .iter()
        .flat_map(|loaded| patches_of(&loaded.pixels, side).map(|patch| (patch, loaded.bag.positive)))
        .collect();
    let (patches, labels): (Vec<_>, Vec<_>) = all.sample(rng, MOST_PATCHES).copied().unzip();

    let schedule = Schedule::new(crate::siamese::steps(recipe, bags.len()), recipe.learning_rate, 0.);
    let mut trainer = Trainer::new(Weights::random(layers(side), rng), schedule);
    progress.begin("Training the autoencoder", schedule.steps);
    while !trainer.is_finished() {
        let input = batch(&patches.sample(rng, BATCH).copied().collect::<Vec<_>>());
        trainer.step(|net| {
            let rebuilt = net.linear("decode2", net.relu("decode1", encode(net, input.clone())));
            (rebuilt.reshape(input.dims()) - input.autodiff()).square().mean()
        })?;
        progress.advance(1);
    }
    let weights = trainer.weights();
    let overall = labels.iter().filter(|&&positive| positive).count() as f32 / labels.len() as f32;
    let cluster = |(centre, members): (Vec<f32>, Vec<usize>)| Cluster {
        centre,
        share: members.iter().filter(|&&patch| labels[patch]).count() as f32 / members.len() as f32,
    };
    let clusters = k_means(&codes(&Frozen::new(&weights), &patches), CLUSTERS, rng).into_iter().map(cluster).collect();
    Ok((weights, clusters, overall))
}

/// Scores each patch by the share of its cluster that came from positive images.
pub(crate) fn scores(net: &Frozen, clusters: &[Cluster], image: &RgbImage, side: usize) -> Vec<f32> {
    codes(net, &patches_of(image, side).collect::<Vec<_>>())
        .iter()
        .map(|code| clusters[nearest(clusters.iter().map(|cluster| &cluster.centre), code).0].share)
        .collect()
}
