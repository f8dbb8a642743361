//! What a user may choose, under the same names on the command line and in Python.

use std::path::Path;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IntoDeserializer, value},
};
use whyslide_fade::{Direction, Fill, Measure, Summary};
use whyslide_regions::{Model, Recipe, Rule};

/// Changes to a model's rule for marking patches and judging images.
#[derive(Args, Clone, Copy, Default, Deserialize)]
#[command(about = None, long_about = None)]
pub struct RuleChoice {
    /// ω: the score from which a patch is marked [default: the model's]
    #[arg(long, value_parser = crate::cli::finite, allow_negative_numbers = true)]
    pub threshold: Option<f32>,
    /// θ: how many marked patches make an image positive [default: a sixteenth of them; for the paper, 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub least_patches: Option<u32>,
}

/// A method, with its settings.
#[derive(Clone, Copy, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Spotlight,
    Paper,
    Clusters,
}

/// How to train: a preset, and changes to it.
#[derive(Args, Clone, Copy, Default, Deserialize)]
#[command(next_help_heading = "Training", about = None, long_about = None)]
pub struct Training {
    /// The default method, the paper to the letter, or the paper's baseline [default: spotlight]
    #[arg(long, visible_alias = "method")]
    pub preset: Option<Preset>,
    /// Passes over the training images [default: 300 steps; for the paper, 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub epochs: Option<u32>,
    /// The side of a patch [default: 32]
    #[arg(long, value_name = "PX", value_parser = clap::value_parser!(u32).range(16..=512))]
    pub patch: Option<u32>,
    /// Values of t in a fade [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=51))]
    pub steps: Option<u32>,
    /// black, white, mean or blur
    #[arg(long, value_parser = named::<Fill>)]
    pub fill: Option<Fill>,
    /// out (of the image) or in (to an empty one)
    #[arg(long, value_parser = named::<Direction>)]
    pub direction: Option<Direction>,
    /// distance, or position (along the axis between the classes)
    #[arg(long, value_parser = named::<Measure>)]
    pub measure: Option<Measure>,
    /// slope or area
    #[arg(long, value_parser = named::<Summary>)]
    pub summary: Option<Summary>,
}

/// A setting by the name that it has in files.
fn named<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.to_lowercase().into_deserializer())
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
        let (epochs, learn_threshold) = (
            self.epochs.map(|epochs| epochs as usize).or(preset.epochs),
            preset.learn_threshold && rule.threshold.is_none(),
        );
        Recipe { sweep, rule: rule.over(preset.rule), learn_threshold, epochs, seed, ..preset }
    }
}
