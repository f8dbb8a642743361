//! Trains a region model by any of the three methods.

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use rayon::prelude::*;
use whyslide_dataset::{Bag, Provenance};
use whyslide_fade::Axis;
use whyslide_job::Progress;
use whyslide_nn::Weights;
use whyslide_slide::Microns;

use crate::{
    Embedder, LoadedBag, Mapper, Method, Model, Network, Recipe, bag::common_pixel, clusters, load_bags,
    metrics::midway, model::Header, siamese,
};

/// The largest image for the paper's network. A step on eight images of this size needs about 10 GB.
const MOST_WHOLE_PIXELS: u64 = 2_400_000;

/// Trains on the images' labels. Masks are only checked for their size. The patch network starts from the first stage
/// of `backbone`, a ResNet-18.
pub fn train(
    bags: &[&Bag],
    classes: &[String; 2],
    recipe: Recipe,
    backbone: &Weights,
    progress: &dyn Progress,
) -> Result<Model> {
    recipe.check()?;
    for (class, positive) in classes.iter().zip([false, true]) {
        ensure!(
            bags.iter().any(|bag| bag.positive == positive),
            "none of the {} training images is \"{class}\": two classes are needed",
            bags.len()
        );
    }
    let pixel = common_pixel(bags)?;
    train_loaded(&load_bags(bags, pixel, recipe.sweep.patch)?, classes, pixel, recipe, Some(backbone), progress)
}

/// [`train`], on images of both classes that are already in memory at that pixel size.
pub fn train_loaded(
    loaded: &[LoadedBag],
    classes: &[String; 2],
    pixel: Option<Microns>,
    recipe: Recipe,
    backbone: Option<&Weights>,
    progress: &dyn Progress,
) -> Result<Model> {
    let sizes = loaded.iter().map(|loaded| loaded.pixels.dimensions());
    let largest = sizes.max_by_key(|&(width, height)| u64::from(width) * u64::from(height)).expect("there are images");
    ensure!(
        recipe.method != Method::Fade(Network::Paper)
            || u64::from(largest.0) * u64::from(largest.1) <= MOST_WHOLE_PIXELS,
        "the paper's network learns from whole images of up to {MOST_WHOLE_PIXELS} pixels, and one is {} × {}",
        largest.0,
        largest.1
    );
    let axis = Axis { negative: Vec::new(), positive: Vec::new() };
    let mut header = Header {
        recipe,
        classes: classes.clone(),
        pixel,
        largest,
        axis,
        clusters: Vec::new(),
        seen: Provenance::default(),
    };
    header.seen.record(&loaded.iter().map(|loaded| &loaded.bag.listed).collect::<Vec<_>>(), &[])?;

    let rng = &mut ChaCha8Rng::seed_from_u64(recipe.seed);
    let (weights, neutral_share) = match recipe.method {
        Method::Fade(network) => {
            let mut start = Weights::random(crate::networks::layers(network), rng);
            if network == Network::Patches {
                // If the backbone has no second block, this zero scale makes that block start as the identity.
                start.get_mut("layer1.1.bn2.weight").fill(0.);
                if let Some(backbone) = backbone {
                    start.adopt(backbone.clone().standardised());
                }
                // Embeddings start well within the margin of each other.
                start.get_mut("embedding.weight").iter_mut().for_each(|weight| *weight *= 0.1);
            }
            let weights = siamese::train(network, start, loaded, &recipe, rng, progress)?;
            header.axis = siamese::class_axis(&Embedder::new(network, &weights, recipe.sweep.patch), loaded);
            (weights, None)
        }
        Method::Clusters => {
            let (weights, clusters, overall) = clusters::train(loaded, &recipe, rng, progress)?;
            header.clusters = clusters;
            (weights, Some(overall))
        }
    };
    let mut model = Model { header, weights, hash: String::new() };
    if recipe.learn_threshold {
        model.header.recipe.rule.threshold = neutral_share.unwrap_or_else(|| learn_threshold(&model, loaded, progress));
    }
    Model::decode(&model.encode()?)
}

/// A threshold that needs no masks: midway between the two classes' median deciding scores. An image's deciding score
/// is that of the patch which tips its verdict.
fn learn_threshold(model: &Model, bags: &[LoadedBag], progress: &dyn Progress) -> f32 {
    progress.begin("Choosing the threshold", bags.len());
    let mapper = Mapper::new(model);
    let deciding = |loaded: &LoadedBag| {
        progress.advance(1);
        (mapper.map_bag(&loaded.pixels).deciding_score(&model.header.recipe.rule), loaded.bag.positive)
    };
    midway(&bags.par_iter().map(deciding).collect::<Vec<_>>())
}
