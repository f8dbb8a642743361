use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};

use super::{
    common::{Common, ModelChoice},
    output::{Status, say, say_json, shown},
    progress::Bars,
};
use crate::{
    Counter,
    dataset::Label,
    results::LibraryFile,
    review::{Comparison, Curator, Edits, ExportedDataset, Survey, export_dataset},
    slide::Point,
};

const LABELS: [(&str, Option<Label>); 3] =
    [("mitosis", Some(Label::Mitosis)), ("non-mitosis", Some(Label::NonMitosis)), ("unverified", None)];

#[derive(Subcommand)]
pub enum Command {
    /// Write what was reviewed as a dataset for `mitosis train` and `prototypes fit`
    Export {
        #[arg(value_name = "DIR")]
        results: PathBuf,
        /// A new folder
        #[arg(short, long, value_name = "DATASET")]
        output: PathBuf,
    },
    /// List the prototypes that explain the results, with their labels, reach and use
    Library(Choice),
    /// Remove, relabel or promote prototypes, refit, and explain the results again
    Curate {
        #[command(flatten)]
        choice: Choice,
        /// A prototype's id, as `review library` lists it; may be repeated, as may the next two
        #[arg(long, value_name = "ID")]
        remove: Vec<String>,
        /// The label is mitosis, non-mitosis or unverified
        #[arg(long, value_name = "ID=LABEL", value_parser = relabelling)]
        relabel: Vec<(String, Option<Label>)>,
        /// A reviewed figure: its slide's folder in DIR, and its place as in reviewed.csv
        #[arg(long, value_name = "SLIDE@X,Y", value_parser = figure)]
        promote: Vec<(String, Point)>,
        /// Only show the fidelity before and after
        #[arg(long)]
        dry_run: bool,
        /// Write the new library here, and leave DIR as it is
        #[arg(short, long, value_name = "FILE", conflicts_with = "dry_run")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Choice {
    #[arg(value_name = "DIR")]
    results: PathBuf,
    /// Whose library, where the slides have several [default: the first slide's]
    #[arg(long, value_name = "SLIDE")]
    slide: Option<String>,
    #[command(flatten)]
    model: ModelChoice,
    #[arg(long)]
    json: bool,
}

fn relabelling(text: &str) -> Result<(String, Option<Label>)> {
    let (id, name) = text.rsplit_once('=').context("it must be ID=LABEL")?;
    match LABELS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known)) {
        Some(&(_, label)) => Ok((id.into(), label)),
        None => bail!("the label must be mitosis, non-mitosis or unverified"),
    }
}

fn figure(text: &str) -> Result<(String, Point)> {
    let parts = text.rsplit_once('@').and_then(|(slide, place)| Some((slide, place.split_once(',')?)));
    let (slide, (x, y)) = parts.context("it must be SLIDE@X,Y")?;
    Ok((slide.into(), Point { x: x.trim().parse()?, y: y.trim().parse()? }))
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Export { results, output } => {
                let ExportedDataset { fields, crops, mitoses, non_mitoses, failed } =
                    export_dataset(&results, &output)?;
                say!(
                    "{}: {mitoses} mitoses and {non_mitoses} non-mitoses, in {fields} searched fields and {crops} \
                     single figures",
                    output.display()
                );
                failed.iter().for_each(|failure| eprintln!("error: left out {failure}"));
                return Ok(Status::failed_if(!failed.is_empty()));
            }
            Self::Library(choice) => {
                let counter = Counter::new(choice.model.options(common))?;
                let survey = Curator::open(&choice.results, choice.slide.as_deref(), &counter, bars)?.survey()?;
                bars.clear();
                if choice.json { say_json(&survey)? } else { print_survey(&survey)? }
            }
            Self::Curate { choice, remove, relabel, promote, dry_run, output } => {
                output.iter().try_for_each(|path| LibraryFile::FORMAT.check_destination(path))?;
                let counter = Counter::new(choice.model.options(common))?;
                let curator = Curator::open(&choice.results, choice.slide.as_deref(), &counter, bars)?;
                let (file, comparison) = curator.refit(&Edits { remove, relabel, promote })?;
                match output {
                    Some(path) => file.save(&path)?,
                    None if dry_run => {}
                    None => curator.adopt(&file, bars)?,
                }
                bars.clear();
                if choice.json { say_json(&comparison)? } else { print_comparison(&comparison)? }
            }
        }
        Ok(Status::AllDone)
    }
}

fn print_survey(Survey { prototypes, fidelity, images, .. }: &Survey) -> Result<()> {
    let (size, candidates) = (prototypes.len(), fidelity.candidates);
    say!("{size} prototypes; R² {} on {candidates} candidates in {images} images", shown(fidelity.r2, 3));
    say!("sign         label        score  reach   uses  id");
    for one in prototypes {
        let label = LABELS.iter().find(|(_, label)| *label == one.label).map_or("", |(name, _)| name);
        say!(
            "{:11}  {label:11}  {:5.2}  {:4.0}%  {:5}  {}{}",
            if one.supports { "supports" } else { "contradicts" },
            one.score,
            100. * one.reach,
            one.uses,
            one.id,
            if one.conflict { "  ! its label, or a review of it, contradicts its sign" } else { "" }
        );
    }
    Ok(())
}

fn print_comparison(Comparison { before, after, dropped, idle }: &Comparison) -> Result<()> {
    say!("                    before   after");
    let both = [before, after];
    for (name, digits, [before, after]) in [
        ("R²", 3, both.map(|fidelity| fidelity.r2)),
        ("median explanation", 1, both.map(|fidelity| fidelity.median_rs)),
        ("uncovered, %", 1, both.map(|fidelity| Some(100. * fidelity.uncovered))),
        ("prototypes", 0, both.map(|fidelity| Some(fidelity.size as f64))),
    ] {
        say!("{name:18}  {:>6}  {:>6}", shown(before, digits), shown(after, digits));
    }
    for (ids, fate) in [(dropped, "unverified and no longer needed"), (idle, "kept without weight")] {
        for id in ids {
            say!("{fate}: {id}");
        }
    }
    Ok(())
}
