use std::path::PathBuf;

use crate::{
    dataset::{BagOptions, Split},
    regions::{self, Mapper, Model, RuleChoice, Subject, Training},
    review::{RegionEvaluation, RegionRecord, write_region_evaluation},
    slide::image_files,
};
use anyhow::Result;
use clap::{Args, Subcommand};

use super::{Bars, Common, Status, list, say, say_json, shown, warn_of_overlap};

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
                let options =
                    BagOptions { scale: common.scale(), positive: positive.as_deref(), ..BagOptions::default() };
                let model = regions::train_on(&dataset, options, training.recipe(&rule, common.seed), bars)?;
                model.save(&output)?;
                bars.clear();
                let ([negative, positive], recipe) = (&model.header.classes, model.header.recipe);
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
                    &image_files(&inputs, &|_| false)?,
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
        let (positive, masks) = (self.positive.as_deref(), self.masks.as_deref());
        let options = BagOptions { scale: common.scale(), positive, masks, known: None };
        let subject = match self.folds {
            Some(folds) => Subject::Folds(folds.into()),
            None => Subject::Split(self.split, model.as_ref()),
        };
        let recipe = self.training.recipe(&self.rule, common.seed);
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
