use std::path::{Path, PathBuf};

use crate::{
    dataset::{BagOptions, Bags, Split, read_bags, select_split},
    fade::{Direction, Fill, Measure, Summary},
    regions::{self, Evaluator, Mapper, Model, Recipe, Rule, training_bags},
    review::{RegionEvaluation, RegionRecord, write_region_evaluation},
    slide::image_files,
};
use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use whyslide_store::write_whole;

use super::{
    Bars, Status,
    common::{self, Common},
    list, say, say_json, shown, warn_of_overlap,
};

#[derive(Subcommand)]
pub enum Command {
    /// Learn from one label per image
    Train {
        /// A folder with bags.csv, or with a folder of images for each class
        dataset: PathBuf,
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The class to find, where its name does not make that obvious
        #[arg(long, value_name = "CLASS")]
        positive: Option<String>,
        #[command(flatten)]
        rule: RuleChoice,
        #[command(flatten)]
        training: Training,
    },
    /// Score every patch of some images, and write a report on each
    Map {
        /// Images, or folders of them
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        #[arg(long, value_name = "FILE")]
        model: PathBuf,
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        rule: RuleChoice,
    },
    /// Score a model on labelled images, beside the baselines
    Eval(Eval),
}

#[derive(Args)]
pub struct Eval {
    dataset: PathBuf,
    /// Without one, a model is trained first, as `regions train` would
    #[arg(long, value_name = "FILE", conflicts_with = "Training")]
    model: Option<PathBuf>,
    /// train, val or test [default: test, or all images where there is none]
    #[arg(long, value_name = "NAME")]
    split: Option<Split>,
    /// Cross-validate by case: train this many models, each scored on the cases it has not seen
    #[arg(long, value_name = "K", conflicts_with_all = ["model", "split"])]
    #[arg(value_parser = clap::value_parser!(u8).range(2..))]
    folds: Option<u8>,
    #[arg(long, value_name = "CLASS")]
    positive: Option<String>,
    /// The column of bags.csv that names the masks [default: mask]
    #[arg(long, value_name = "COLUMN")]
    masks: Option<String>,
    /// Write a page with shape functions, heatmaps and F1 against the threshold
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    rule: RuleChoice,
    #[command(flatten)]
    training: Training,
}

#[derive(Args)]
pub struct RuleChoice {
    /// ω: the score from which a patch is marked [default: the model's]
    #[arg(long, value_parser = common::finite, allow_negative_numbers = true)]
    threshold: Option<f32>,
    /// θ: how many marked patches make an image positive [default: a sixteenth of them; for the paper, 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    least_patches: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    Spotlight,
    Paper,
    Clusters,
}

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct Training {
    /// The default method, the paper to the letter, or the paper's baseline [default: spotlight]
    #[arg(long, visible_alias = "method")]
    preset: Option<Preset>,
    /// Passes over the training images [default: 300 steps; for the paper, 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// The side of a patch [default: 32]
    #[arg(long, value_name = "PX", value_parser = clap::value_parser!(u32).range(16..=512))]
    patch: Option<u32>,
    /// Values of t in a fade [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=51))]
    steps: Option<u32>,
    /// black, white, mean or blur
    #[arg(long, value_parser = named::<Fill>)]
    fill: Option<Fill>,
    /// out (of the image) or in (to an empty one)
    #[arg(long, value_parser = named::<Direction>)]
    direction: Option<Direction>,
    /// distance, or position (along the axis between the classes)
    #[arg(long, value_parser = named::<Measure>)]
    measure: Option<Measure>,
    /// slope or area
    #[arg(long, value_parser = named::<Summary>)]
    summary: Option<Summary>,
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

    fn open(&self, path: &Path) -> Result<Model> {
        let mut model = Model::open(path)?;
        model.header.recipe.rule = self.over(model.header.recipe.rule);
        Ok(model)
    }
}

impl Training {
    fn recipe(&self, rule: &RuleChoice, seed: u64) -> Recipe {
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

fn describe(record: &RegionRecord) -> (String, Option<&String>) {
    let area = record.positive_mm2.map_or(String::new(), |area| format!(" ({area:.3} mm²)"));
    let verdict = record.verdict.as_deref().unwrap_or("no verdict for so large an image");
    (
        format!("{verdict}, {:.0}%{area} marked as {}", 100. * record.positive_share, record.classes[1]),
        record.warning.as_ref(),
    )
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Train { dataset, output, positive, rule, training } => {
                Model::FORMAT.check_destination(&output)?;
                let dataset = read_bags(
                    &dataset,
                    BagOptions { scale: common.scale(), positive: positive.as_deref(), ..BagOptions::default() },
                )?;
                let model = regions::train(
                    &training_bags(&dataset),
                    &dataset.classes,
                    training.recipe(&rule, common.seed),
                    bars,
                )?;
                write_whole(&output, model.encode()?)?;
                bars.clear();
                let ([negative, positive], recipe) = (&dataset.classes, model.header.recipe);
                say!(
                    "Model: {} ({}; finds \"{positive}\" against \"{negative}\"; threshold {:.3})",
                    output.display(),
                    recipe.name(),
                    recipe.rule.threshold
                );
                Ok(Status::AllDone)
            }
            Self::Map { inputs, model, output, rule } => {
                let outcomes = regions::map(
                    &image_files(&inputs)?,
                    common.scale(),
                    &Mapper::new(&rule.open(&model)?),
                    &output,
                    false,
                    bars,
                )?;
                list(&outcomes, &output, bars, describe)
            }
            Self::Eval(eval) => eval.run(common, bars).map(|()| Status::AllDone),
        }
    }
}

impl Eval {
    fn run(self, common: &Common, bars: &Bars) -> Result<()> {
        let model = self.model.as_deref().map(|path| self.rule.open(path)).transpose()?;
        let known = model.as_ref().map(|model| &model.header.classes);
        let options = BagOptions {
            scale: common.scale(),
            positive: self.positive.as_deref(),
            known,
            masks: self.masks.as_deref(),
        };
        let (dataset, recipe) = (read_bags(&self.dataset, options)?, self.training.recipe(&self.rule, common.seed));
        let (evaluator, part) = match self.folds {
            Some(folds) => {
                (regions::cross_validate(&dataset, folds.into(), recipe, bars)?, format!("{folds} folds by case"))
            }
            None => self.on_split(&dataset, model, recipe, bars)?,
        };
        let evaluation = evaluator.evaluation(format!("{}, {part}", dataset.bags[0].source), self.masks.as_deref());
        let page =
            self.output.map(|folder| write_region_evaluation(&folder, &evaluation, &evaluator.exhibits)).transpose()?;
        bars.clear();
        warn_of_overlap(&evaluation.overlap);
        evaluation.caveats.iter().for_each(|caveat| eprintln!("warning: {caveat}"));
        if self.json {
            return say_json(&evaluation);
        }
        print_table(&evaluation)?;
        say!(
            "{}",
            page.map_or("Add -o DIR for the plots and heatmaps.".into(), |page| format!("Report: {}", page.display()))
        );
        Ok(())
    }

    fn on_split(
        &self,
        dataset: &Bags,
        model: Option<Model>,
        recipe: Recipe,
        bars: &Bars,
    ) -> Result<(Evaluator, String)> {
        let ((bags, part), taught) = (select_split(&dataset.bags, self.split)?, training_bags(dataset));
        let model = model.map_or_else(|| regions::train(&taught, &dataset.classes, recipe, bars), Ok)?;
        let mut evaluator = Evaluator::default();
        evaluator.score(&model, &bags, if taught.is_empty() { &bags } else { &taught }, recipe.seed, bars)?;
        Ok((evaluator, part))
    }
}

fn print_table(evaluation: &RegionEvaluation) -> Result<()> {
    say!("{}: {} images, {} patches with a mask", evaluation.subject, evaluation.bags, evaluation.patches);
    say!("method               bag AUC  bag accuracy  patch AUC  patch F1  best patch F1");
    let baselines =
        evaluation.baselines.iter().map(|(name, score)| (format!("baseline: {}", name.replace('_', " ")), score));
    for (name, score) in [(evaluation.method.clone(), &evaluation.score)].into_iter().chain(baselines) {
        let [a, b, c, d, e] = [score.bag_auc, score.bag_accuracy, score.patch_auc, score.patch_f1, score.best_patch_f1]
            .map(|value| shown(value, 3));
        say!("{name:20} {a:>7}  {b:>12}  {c:>9}  {d:>8}  {e:>13}");
    }
    Ok(())
}
