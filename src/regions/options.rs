//! What a user may choose, under the same names on the command line and in Python.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use whyslide_fade::{Direction, Fill, Measure, Summary};
use whyslide_regions::{Model, Recipe, Rule};

/// Changes to a model's rule for marking patches and judging images.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct RuleChoice {
    /// ω: the score from which a patch is marked.
    pub threshold: Option<f32>,
    /// θ: how many marked patches make an image positive.
    pub least_patches: Option<u32>,
}

/// A method, with its settings.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Spotlight,
    Paper,
    Clusters,
}

/// How to train: a preset, and changes to it.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Training {
    /// The default method, the paper to the letter, or the paper's baseline.
    pub preset: Option<Preset>,
    /// Passes over the training images.
    pub epochs: Option<u32>,
    /// The side of a patch.
    pub patch: Option<u32>,
    /// Values of t in a fade.
    pub steps: Option<u32>,
    /// What a patch fades to.
    pub fill: Option<Fill>,
    /// Whether it fades out of the image, or into an empty one.
    pub direction: Option<Direction>,
    /// What is measured of the embedding.
    pub measure: Option<Measure>,
    /// How a shape function becomes a score.
    pub summary: Option<Summary>,
}

impl RuleChoice {
    fn over(&self, rule: Rule) -> Rule {
        Rule {
            threshold: self.threshold.unwrap_or(rule.threshold),
            least_patches: self.least_patches.map_or(rule.least_patches, |count| count as usize),
            least_share: if self.least_patches.is_some() { 0. } else { rule.least_share },
            ..rule
        }
    }

    /// Opens a model, with these changes.
    pub fn open(&self, path: &Path) -> Result<Model> {
        let mut model = Model::open(path)?;
        model.header.recipe.rule = self.over(model.header.recipe.rule);
        model.header.recipe.check().map(|()| model)
    }
}

impl Training {
    /// The preset's recipe, with the changes.
    pub fn recipe(&self, rule: &RuleChoice, seed: u64) -> Recipe {
        let preset =
            [Recipe::SPOTLIGHT, Recipe::PAPER, Recipe::CLUSTERS][self.preset.unwrap_or(Preset::Spotlight) as usize];
        let mut sweep = preset.sweep;
        sweep.patch = self.patch.map_or(sweep.patch, |side| side as usize);
        sweep.steps = self.steps.map_or(sweep.steps, |steps| steps as usize);
        sweep.fill = self.fill.unwrap_or(sweep.fill);
        sweep.direction = self.direction.unwrap_or(sweep.direction);
        sweep.measure = self.measure.unwrap_or(sweep.measure);
        sweep.summary = self.summary.unwrap_or(sweep.summary);
        let epochs = self.epochs.map(|epochs| epochs as usize).or(preset.epochs);
        let learn_threshold = preset.learn_threshold && rule.threshold.is_none();
        Recipe { sweep, rule: rule.over(preset.rule), learn_threshold, epochs, seed, ..preset }
    }
}
