use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{
    common::{Common, finite, one_of},
    output::{Status, list, say, say_json, shown, warn_of_overlap},
    progress::Bars,
};
use crate::{
    Input,
    dataset::{BagOptions, Split},
    fade::{Direction, Fill, Measure, Summary},
    regions::{self, Mapper, Model, Preset, Recipe, Subject},
    report::{RegionEvaluation, write_region_evaluation},
    results::{Job, RegionRecord},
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
        /// Images, or folders to search for them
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

/// Changes to a model's rule for marking patches and judging images.
#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct RuleChoice {
    /// ω: the score from which a patch is marked [default: the model's]
    #[arg(long, value_parser = finite, allow_negative_numbers = true)]
    threshold: Option<f32>,
    /// θ: how many marked patches make an image positive [default: a sixteenth of them; for the paper, 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    least_patches: Option<u32>,
}

/// How to train: a preset, and changes to it.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Training", about = None, long_about = None)]
pub struct Training {
    /// The default method, the paper to the letter, or the paper's baseline [default: spotlight]
    #[arg(long, visible_alias = "method", ignore_case = true, value_parser = one_of::<Preset>(&["spotlight", "paper", "clusters"]))]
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
    /// What a patch fades to
    #[arg(long, ignore_case = true, value_parser = one_of::<Fill>(&["black", "white", "mean", "blur"]))]
    fill: Option<Fill>,
    /// Out of the image, or into an empty one
    #[arg(long, ignore_case = true, value_parser = one_of::<Direction>(&["out", "in"]))]
    direction: Option<Direction>,
    /// How far the embedding moves, or where it lies on the axis between the classes
    #[arg(long, ignore_case = true, value_parser = one_of::<Measure>(&["distance", "position"]))]
    measure: Option<Measure>,
    /// How a shape function becomes a score
    #[arg(long, ignore_case = true, value_parser = one_of::<Summary>(&["slope", "area"]))]
    summary: Option<Summary>,
}

impl From<RuleChoice> for regions::RuleChoice {
    fn from(RuleChoice { threshold, least_patches }: RuleChoice) -> Self {
        Self { threshold, least_patches }
    }
}

impl Training {
    fn recipe(self, rule: RuleChoice, seed: u64) -> Recipe {
        let Self { preset, epochs, patch, steps, fill, direction, measure, summary } = self;
        regions::Training { preset, epochs, patch, steps, fill, direction, measure, summary }.recipe(&rule.into(), seed)
    }
}

fn summarise(record: &RegionRecord) -> (String, Option<&String>) {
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
                let options =
                    BagOptions { scale: common.scale(), positive: positive.as_deref(), ..BagOptions::default() };
                let model = regions::train_on(&dataset, options, training.recipe(rule, common.seed), bars)?;
                model.save(&output)?;
                bars.clear();
                let [negative, positive] = &model.header.classes;
                let recipe = model.header.recipe;
                say!(
                    "Model: {} ({}; finds \"{positive}\" against \"{negative}\"; threshold {:.3})",
                    output.display(),
                    recipe.name(),
                    recipe.rule.threshold
                );
                Ok(Status::AllDone)
            }
            Self::Map { inputs, model, output, rule } => {
                let mapper = Mapper::new(&regions::RuleChoice::from(rule).open(&model)?);
                let outcomes = regions::map(&Input::search(&inputs, common.scale())?, &mapper, &output, bars)?;
                list(&outcomes, Job::Regions, &output, bars, summarise)
            }
            Self::Eval(eval) => eval.run(common, bars).map(|()| Status::AllDone),
        }
    }
}

impl Eval {
    fn run(self, common: &Common, bars: &Bars) -> Result<()> {
        let model = self.model.as_deref().map(|path| regions::RuleChoice::from(self.rule).open(path)).transpose()?;
        let (positive, masks) = (self.positive.as_deref(), self.masks.as_deref());
        let options = BagOptions { scale: common.scale(), positive, masks, known: None };
        let subject = match self.folds {
            Some(folds) => Subject::Folds(folds.into()),
            None => Subject::Split(self.split, model.as_ref()),
        };
        let recipe = self.training.recipe(self.rule, common.seed);
        let (evaluation, exhibits) = regions::evaluate(&self.dataset, options, subject, recipe, bars)?;
        let page = self.output.map(|folder| write_region_evaluation(&folder, &evaluation, &exhibits)).transpose()?;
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
