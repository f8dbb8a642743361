//! Trains a network so that images of one class embed close together, and of different classes a margin apart.

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use whyslide_dataset::augment::StainJitter;
use whyslide_fade::{Axis, Model};
use whyslide_job::Progress;
use whyslide_nn::{Layers, Schedule, Tensor, Trainer, Weights, activation, image_batch, tensor_beside};
use whyslide_predictions::PATCHES_PER_BAG;

use crate::{
    Embedder, LoadedBag, Network, Recipe,
    networks::{paper, patches},
};

/// The number of steps if the recipe gives no number of epochs.
const DEFAULT_STEPS: usize = 300;
/// The strength of the stain jitter, on a logarithmic scale.
const STAIN_JITTER: f32 = 0.15;

pub(crate) fn steps(recipe: &Recipe, bags: usize) -> usize {
    recipe.epochs.map_or(DEFAULT_STEPS, |epochs| (epochs * bags).div_ceil(recipe.bags_per_step))
}

pub(crate) fn train(
    network: Network,
    start: Weights,
    bags: &[LoadedBag],
    recipe: &Recipe,
    rng: &mut impl Rng,
    progress: &dyn Progress,
) -> Result<Weights> {
    let schedule = Schedule {
        weight_penalty: recipe.weight_penalty,
        ..Schedule::new(steps(recipe, bags.len()), recipe.learning_rate, 0.)
    };
    let classes =
        [false, true].map(|positive| bags.iter().filter(|loaded| loaded.bag.positive == positive).collect::<Vec<_>>());
    let mut trainer = Trainer::new(start, schedule);
    progress.begin("Training", schedule.steps);
    while !trainer.is_finished() {
        // Half of the bags come from each class, so that matching and non-matching pairs are about equally common.
        let chosen: Vec<&LoadedBag> = classes
            .iter()
            .flat_map(|class| class.sample(rng, recipe.bags_per_step / 2).copied().collect::<Vec<_>>())
            .collect();
        let labels: Vec<bool> = chosen.iter().map(|loaded| loaded.bag.positive).collect();
        let loss = trainer.step(|net| {
            let embeddings = match network {
                Network::Paper => whole_images(net, &chosen),
                Network::Patches => patches::pool(sampled_patches(net, &chosen, recipe.sweep.patch, rng), chosen.len()),
            };
            contrastive_loss(embeddings, &labels, recipe.margin)
        })?;
        progress.status(&format!("loss {loss:.3}"));
        progress.advance(1);
    }
    Ok(trainer.weights())
}

/// Embeds the images one at a time, since their sizes may differ.
fn whole_images(net: &dyn Layers, bags: &[&LoadedBag]) -> Tensor<2> {
    let embed = |LoadedBag { pixels, .. }: &&LoadedBag| {
        paper::forward(
            net,
            image_batch(pixels, pixels.height() as usize, pixels.width() as usize, paper::NORMALISATION),
        )
    };
    Tensor::cat(bags.iter().map(embed).collect(), 0)
}

fn sampled_patches(net: &dyn Layers, bags: &[&LoadedBag], side: usize, rng: &mut impl Rng) -> Tensor<2> {
    let mut batch = Vec::new();
    for LoadedBag { pixels, .. } in bags {
        let width = pixels.width() as usize;
        let height = pixels.height() as usize;
        let jitter = StainJitter::random(STAIN_JITTER, rng);
        let cells = patches::cells(width, height, side);
        let chosen: Vec<_> = cells.sample(rng, PATCHES_PER_BAG).collect();
        for cell in chosen.iter().cycle().take(PATCHES_PER_BAG) {
            let mut shifted = |at: usize, length: usize| {
                (at + rng.random_range(0..=side)).saturating_sub(side / 2).min(length - side)
            };
            jitter.cut(
                pixels,
                (shifted(cell.x, width), shifted(cell.y, height)),
                side,
                rng.random_range(0..8),
                &mut batch,
            );
        }
    }
    patches::forward(net, image_batch(&batch, side, side, patches::NORMALISATION))
}

/// The contrastive loss (the paper's equation 3), averaged over all pairs: d² within a class, and max(0, τ − d)²
/// between the classes.
fn contrastive_loss(embeddings: Tensor<2>, labels: &[bool], margin: f32) -> Tensor<1> {
    let count = labels.len();
    let alike = labels.iter().flat_map(|a| labels.iter().map(move |b| f32::from(a == b))).collect();
    let alike = tensor_beside(&embeddings, alike, [count, count, 1]);
    let squared = (embeddings.clone().unsqueeze_dim::<3>(0) - embeddings.unsqueeze_dim::<3>(1)).square().sum_dim(2);
    let short = activation::relu(-(squared.clone() + 1e-9).sqrt() + margin).square();
    (squared * alike.clone() + short * (-alike + 1.)).sum() / (count * (count - 1)) as f32
}

/// The line between the classes' mean embeddings.
pub(crate) fn class_axis(embedder: &Embedder, bags: &[LoadedBag]) -> Axis {
    let [negative, positive] = [false, true].map(|positive| {
        let embeddings: Vec<_> = bags
            .iter()
            .filter(|loaded| loaded.bag.positive == positive)
            .flat_map(|loaded| embedder.embed(&[loaded.image()]))
            .collect();
        (0..embeddings[0].len())
            .map(|index| embeddings.iter().map(|embedding| embedding[index]).sum::<f32>() / embeddings.len() as f32)
            .collect()
    });
    Axis { negative, positive }
}

#[cfg(test)]
mod tests {
    use whyslide_nn::{tensor, values};

    use super::*;

    #[test]
    fn the_loss_pulls_alike_pairs_and_pushes_only_within_the_margin() {
        let embeddings = tensor(vec![0., 0., 3., 4., 0., 0.5], [3, 2]);
        let loss = values(contrastive_loss(embeddings, &[true, true, false], 2.))[0];
        assert!((loss - (25. + 1.5 * 1.5 + 0.) / 3.).abs() < 1e-5, "{loss}");
    }
}
