use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{
    common::{self, Common, Counting, Marks, ModelChoice, one_of, summarise},
    output::{Status, list, say, say_json, shown, warn_of_overlap},
    paper,
    progress::Bars,
};
use crate::{
    Counter, CounterOptions, Marked, Preset, RegionOfInterest,
    dataset::Split,
    mitosis::{self, ExplainOptions, Fades, Recipe},
    report::{Evaluation, Score},
    results::Job,
};

#[derive(Subcommand)]
pub enum Command {
    /// Find the mitoses in images, and write a report on each
    #[command(mut_arg("region_class", |arg| arg.requires("region")), mut_arg("exclude_class", |arg| arg.requires("region")))]
    Detect {
        /// Images, or folders to search for them
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        counting: Counting,
        /// [default: the library beside the model, else the one in DIR, else one fitted to this run]
        #[arg(long, value_name = "FILE")]
        prototypes: Option<PathBuf>,
        /// Count only inside these outlines: one GeoJSON or XML file, a folder of them named after the slides, or the
        /// results of `regions map`
        #[arg(long, value_name = "FILE")]
        region: Option<PathBuf>,
    },
    /// Explain earlier results with another library, without detecting again
    Explain {
        #[arg(value_name = "DIR")]
        results: PathBuf,
        /// [default: the library in DIR, else one fitted to these results]
        #[arg(long, value_name = "FILE")]
        prototypes: Option<PathBuf>,
        /// Replace the library in DIR with one fitted to all results now there
        #[arg(long, conflicts_with = "prototypes")]
        refit: bool,
        /// Add fade maps: "all", or figures' numbers such as 2,7
        #[arg(long, value_name = "FIGURES", value_parser = fades)]
        fade: Option<Fades>,
        #[command(flatten)]
        model: ModelChoice,
    },
    /// Learn from marked points; run the same command again to resume
    Train {
        /// Folders with images.csv and points.csv, annotation files, or folders of those
        #[arg(required = true, value_name = "DATASET")]
        datasets: Vec<PathBuf>,
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        marks: Marks,
        #[command(flatten)]
        training: Training,
    },
    /// Score a model on marked points, by the MIDOG rule
    Eval(Eval),
    /// Make a model of a Faster R-CNN that was trained in torchvision
    Import(paper::Import),
    /// Train and score on MIDOG++ as the prototype paper does, and print its Table 1
    Reproduce(paper::Reproduce),
}

#[derive(Args)]
pub struct Training {
    /// "paper" is the prototype paper's Faster R-CNN and its training
    #[arg(long, default_value = "default", ignore_case = true, value_parser = one_of::<Preset>(&["default", "paper"]))]
    preset: Preset,
    /// "starter", "imagenet" or "coco" (downloads), or a model's or a ResNet's file [default: starter; for --folds,
    /// imagenet; for the paper preset, coco]
    #[arg(long)]
    from: Option<String>,
    #[arg(help = format!("For Faster R-CNN [default: {}]", Recipe::PAPER.epochs))]
    #[arg(long, value_name = "N", conflicts_with_all = ["finder_steps", "classifier_steps"])]
    epochs: Option<usize>,
    #[arg(long, value_name = "N", help = default_steps(|recipe| recipe.finder_steps))]
    finder_steps: Option<usize>,
    #[arg(long, value_name = "N", help = default_steps(|recipe| recipe.classifier_steps))]
    classifier_steps: Option<usize>,
    #[arg(long, value_name = "RATE", value_parser = common::positive)]
    learning_rate: Option<f64>,
}

#[derive(Args)]
#[command(mut_group("Training", |group| group.requires("folds")))]
pub struct Eval {
    dataset: PathBuf,
    #[command(flatten)]
    model: ModelChoice,
    /// train, val or test [default: test, or all images where there is none]
    #[arg(long, value_name = "NAME")]
    split: Option<Split>,
    /// [default: the model's]
    #[arg(long, value_parser = common::threshold)]
    threshold: Option<f32>,
    /// Write the precision-recall plot, and the correct, false and missed figures with their explanations
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// [default: the library beside the model, else one fitted to these images]
    #[arg(long, value_name = "FILE", requires = "output")]
    prototypes: Option<PathBuf>,
    #[arg(long)]
    json: bool,
    /// Score a Faster R-CNN's boxes by the paper's rule instead: a hit overlaps a true box by IoU ≥ 0.5
    #[arg(long, requires = "model", conflicts_with_all = ["output", "folds"])]
    iou: bool,
    /// Cross-validate by case instead: train this many models, each scored on the cases it has not seen
    #[arg(long, value_name = "K", conflicts_with_all = ["model", "split", "threshold", "prototypes"])]
    #[arg(value_parser = clap::value_parser!(u8).range(2..))]
    folds: Option<u8>,
    #[command(flatten)]
    marks: Marks,
    #[command(flatten, next_help_heading = "Training, with --folds")]
    training: Training,
}

fn default_steps(steps: fn(Recipe) -> usize) -> String {
    format!(
        "[default: {} from a model, {} from ImageNet weights]",
        steps(Recipe::FINE_TUNE),
        steps(Recipe::FROM_BACKBONE)
    )
}

impl Training {
    fn with_seed(self, seed: u64) -> crate::Training {
        let Self { preset, from: start, epochs, finder_steps, classifier_steps, learning_rate } = self;
        let learning_rate = learning_rate.map(|rate| rate as f32);
        crate::Training { preset: Some(preset), start, epochs, finder_steps, classifier_steps, learning_rate, seed }
    }
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Detect { inputs, output, counting, prototypes, region } => {
                let region = region.map(|path| RegionOfInterest { path, classes: counting.classes() });
                let counter = counting.counter(prototypes, common)?;
                let outcomes = counter.count_files(&inputs, common.scale(), region.as_ref(), &output, bars)?;
                list(&outcomes, Job::Mitoses, &output, bars, summarise)
            }
            Self::Explain { results, prototypes, refit, fade, model } => {
                let options = ExplainOptions { library: prototypes.as_deref(), refit, fades: fade.as_ref() };
                let outcomes = Counter::new(model.options(common))?.explain(&results, options, bars)?;
                list(&outcomes, Job::Mitoses, &results, bars, summarise)
            }
            Self::Train { datasets, output, marks, training } => {
                mitosis::check_destinations(&output)?;
                let marked = Marked::read(&datasets, &marks.options(common), bars)?;
                let model = marked.train(&training.with_seed(common.seed), &output, bars)?;
                bars.clear();
                say!(
                    "Model: {} (threshold {}, floor {})",
                    output.display(),
                    model.settings.threshold,
                    model.settings.floor
                );
                if let Some(library) = Some(mitosis::library_beside(&output)).filter(|path| path.exists()) {
                    say!("Library: {}", library.display());
                }
                Ok(Status::AllDone)
            }
            Self::Eval(eval) => eval.run(common, bars),
            Self::Import(import) => import.run(common),
            Self::Reproduce(reproduce) => reproduce.run(common, bars),
        }
    }
}

fn fades(text: &str) -> Result<Fades> {
    let numbers = text.split(',').map(|number| number.trim().parse());
    Ok(if text.eq_ignore_ascii_case("all") { Fades::All } else { Fades::Numbered(numbers.collect::<Result<_, _>>()?) })
}

impl Eval {
    fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        let marked = Marked::read(&[self.dataset], &self.marks.options(common), bars)?;
        let scores = if let Some(folds) = self.folds {
            marked.cross_validate(folds.into(), &self.training.with_seed(common.seed), bars)?
        } else {
            let Self { prototypes, threshold, .. } = self;
            let counter = Counter::new(CounterOptions { prototypes, threshold, ..self.model.options(common) })?;
            if self.iou {
                marked.score_boxes(&counter, self.split, bars)?
            } else {
                marked.score(&counter, self.split, self.output.is_some(), bars)?
            }
        };
        let page = self.output.map(|folder| scores.save(&folder)).transpose()?;
        let evaluation = scores.evaluation;
        bars.clear();
        evaluation.failed.iter().for_each(|failure| eprintln!("error: left out {failure}"));
        warn_of_overlap(&evaluation.overlap);
        if let Some(partly_marked) = &evaluation.partly_marked {
            eprintln!("note: {partly_marked}");
        }
        if self.json {
            say_json(&evaluation)?;
        } else {
            print_table(&evaluation)?;
            for sentences in evaluation.about_recall() {
                say!("{sentences}");
            }
            match page {
                Some(page) => say!("Report: {}", page.display()),
                None if self.iou => {}
                None => say!("Add -o DIR for the plots and the figures."),
            }
        }
        Ok(Status::failed_if(!evaluation.failed.is_empty()))
    }
}

fn print_table(evaluation: &Evaluation) -> Result<()> {
    let thresholds: Vec<String> = evaluation.thresholds.iter().map(f32::to_string).collect();
    say!(
        "{}; threshold {}; the overall interval resamples {}",
        evaluation.subject,
        thresholds.join(", "),
        evaluation.resampled
    );
    let rows =
        evaluation.cases.iter().map(|case| (case.case.as_str(), &case.score)).chain([("all", &evaluation.overall)]);
    let width = rows.clone().map(|(name, _)| name.chars().count()).max().unwrap_or(0).max(4);
    say!("{:width$}  images   hits  false missed  precision recall     F1  95% interval  false/mm²", "case");
    for (name, Score { images, counts, precision, recall, f1, f1_interval, false_calls_per_mm2 }) in rows {
        let [precision, recall, f1] = [precision, recall, f1].map(|value| shown(*value, 3));
        let interval = f1_interval.map_or("-".into(), |[low, high]| format!("{low:.2} to {high:.2}"));
        say!(
            "{name:width$}  {images:6} {:6} {:6} {:6}  {precision:>9} {recall:>6} {f1:>6}  {interval:>12}  {:>9}",
            counts.hits,
            counts.false_calls,
            counts.missed,
            shown(*false_calls_per_mm2, 1)
        );
    }
    Ok(())
}
