//! How a region model is made, and how its scores become marks. A map's results record this.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_fade::{Direction, Fill, Measure, Summary, Sweep};

/// How many patches of each image a training step of the default network sees.
pub const PATCHES_PER_BAG: usize = 16;
const SMALLEST_PATCH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// Table I of the paper, on the whole image.
    Paper,
    /// A ResNet on each patch, max-pooled over the image.
    Patches,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A Siamese network, and a fade sweep over it.
    Fade(Network),
    /// The paper's baseline: an autoencoder, k-means, and each cluster's share of patches from positive images.
    Clusters,
}

/// From patch scores to marked patches and a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// Divide an image's scores by its highest. Some patch then always reaches ω, so patches are marked only in
    /// images whose embedding is nearer the positive class.
    pub per_image: bool,
    /// ω: the score from which a patch is marked.
    pub threshold: f32,
    /// θ: how many marked patches make an image positive. 1 is the "any patch" rule.
    pub least_patches: usize,
    /// Raises θ to this share of an image's patches. Among hundreds, a few always score high by chance.
    pub least_share: f32,
}

impl Rule {
    /// θ for an image of that many patches.
    pub fn needed(&self, patches: usize) -> usize {
        self.least_patches.max((self.least_share * patches as f32).round() as usize)
    }
}

/// Everything that decides how a model is made. A preset is one value of this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub method: Method,
    pub sweep: Sweep,
    pub rule: Rule,
    /// Choose ω from the training images' labels, in place of the rule's.
    pub learn_threshold: bool,
    /// Passes over the training images; `None` for as many as make a few hundred steps.
    pub epochs: Option<usize>,
    pub bags_per_step: usize,
    pub learning_rate: f32,
    /// τ and μ of the contrastive loss.
    pub margin: f32,
    pub weight_penalty: f32,
    pub seed: u64,
}

impl Recipe {
    /// Konstantinov and Utkin's.
    pub const PAPER: Self = Self {
        method: Method::Fade(Network::Paper),
        sweep: Sweep {
            patch: 32,
            steps: 4,
            fill: Fill::Black,
            direction: Direction::Out,
            measure: Measure::Distance,
            summary: Summary::Slope,
        },
        rule: Rule { per_image: true, threshold: 0.5, least_patches: 1, least_share: 0. },
        learn_threshold: false,
        epochs: Some(20),
        bags_per_step: 8,
        learning_rate: 1e-3,
        margin: 1.,
        weight_penalty: 1e-5,
        seed: 0,
    };

    /// The default: each patch is shown alone, and scored by how far it moves an empty image towards the
    /// positive class.
    pub const SPOTLIGHT: Self = Self {
        method: Method::Fade(Network::Patches),
        sweep: Sweep { fill: Fill::White, direction: Direction::In, measure: Measure::Position, ..Self::PAPER.sweep },
        rule: Rule { per_image: false, least_share: 1. / PATCHES_PER_BAG as f32, ..Self::PAPER.rule },
        learn_threshold: true,
        epochs: None,
        bags_per_step: 16,
        weight_penalty: 0.,
        ..Self::PAPER
    };

    pub const CLUSTERS: Self = Self { method: Method::Clusters, ..Self::SPOTLIGHT };

    pub fn check(&self) -> Result<()> {
        self.sweep.check()?;
        ensure!(self.sweep.patch >= SMALLEST_PATCH, "these networks need patches of at least {SMALLEST_PATCH} px");
        ensure!(
            self.rule.least_patches >= 1 && self.bags_per_step >= 2,
            "a verdict needs one patch, and a step two images"
        );
        ensure!(self.epochs != Some(0), "training needs at least one epoch");
        ensure!(self.rule.threshold.is_finite(), "the threshold must be a finite number");
        Ok(())
    }

    pub fn name(&self) -> &'static str {
        match self.method {
            Method::Fade(Network::Paper) => "paper",
            Method::Fade(Network::Patches) => "spotlight",
            Method::Clusters => "clusters",
        }
    }
}
