use std::path::{Path, PathBuf};

use crate::{
    dataset::{MarkedImage, Split, is_marked_dataset, select_split},
    mitosis::{Engine, Source, fidelity_on, fit_library},
    prototypes::{Fidelity, Settings, fit, read_npz},
    review::LibraryFile,
    slide::image_files,
};
use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

use super::{
    Bars,
    common::{self, Common, Marks, ModelChoice},
    say, say_json, shown,
};

/// For another model's scores, about which nothing is known.
const NPZ_THRESHOLD: f32 = 0.5;
const NPZ_FLOOR_SHARE: f32 = 0.1;

#[derive(Subcommand)]
pub enum Command {
    /// Choose the examples that explain a model's scores
    Fit {
        /// Datasets, images or folders of them, or one .npz with `features`, `scores` and optionally `ids`
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<PathBuf>,
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        model: ModelChoice,
        /// The score from which the model says yes [default: the model's; for an .npz, 0.5]
        #[arg(long, value_parser = common::threshold)]
        threshold: Option<f32>,
        /// The lowest score to explain [default: the model's; for an .npz, a tenth of the threshold]
        #[arg(long, value_parser = common::floor)]
        floor: Option<f32>,
        /// train, val or test [default: all but test]
        #[arg(long, value_name = "NAME")]
        split: Option<Split>,
        #[command(flatten)]
        marks: Marks,
    },
    /// Explain each row of an .npz
    Explain {
        features: PathBuf,
        #[arg(long, value_name = "FILE")]
        prototypes: PathBuf,
        #[arg(long)]
        json: bool,
    },
    /// Measure how faithful and compact a library's explanations are
    Eval {
        /// As for `fit`
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<PathBuf>,
        #[arg(long, value_name = "FILE")]
        prototypes: PathBuf,
        #[command(flatten)]
        model: ModelChoice,
        /// train, val or test [default: test, or all images where there is none]
        #[arg(long, value_name = "NAME")]
        split: Option<Split>,
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        marks: Marks,
    },
}

fn npz(sources: &[PathBuf]) -> Option<&Path> {
    let [only] = sources else { return None };
    only.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")).then_some(only)
}

/// The images of the sources if they are datasets, and none if they are not.
fn marked_images(sources: &[PathBuf], marks: &Marks, common: &Common, bars: &Bars) -> Result<Vec<MarkedImage>> {
    marks.read(if sources.iter().any(|source| is_marked_dataset(source)) { sources } else { &[] }, common, bars)
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<()> {
        let unlabelled = |sources| anyhow::Ok(Source::Unlabelled(image_files(sources)?, common.scale()));
        match self {
            Self::Fit { ref sources, output, model, threshold, floor, split, marks } => {
                LibraryFile::FORMAT.check_destination(&output)?;
                let file = if let Some(path) = npz(sources) {
                    let threshold = threshold.unwrap_or(NPZ_THRESHOLD);
                    let settings = Settings {
                        seed: common.seed,
                        ..Settings::new(threshold, floor.unwrap_or(threshold * NPZ_FLOOR_SHARE))
                    };
                    let fitted = fit(&read_npz(path)?, &settings).with_context(|| path.display().to_string())?;
                    LibraryFile { library: fitted.library, examples: None }
                } else {
                    let (images, mut model) = (marked_images(sources, &marks, common, bars)?, model.load(threshold)?);
                    model.settings.floor = floor.unwrap_or(model.settings.floor);
                    let source = if images.is_empty() {
                        unlabelled(sources)?
                    } else {
                        Source::Labelled(to_fit(&images, split)?)
                    };
                    fit_library(&source, &Engine::new(&model), common.seed, bars)?
                };
                file.save(&output)?;
                bars.clear();
                let (all, supporting) = (
                    file.library.prototypes.len(),
                    file.library.prototypes.iter().filter(|one| one.coefficient > 0.).count(),
                );
                say!(
                    "{}: {all} prototypes, {supporting} supporting and {} contradicting",
                    output.display(),
                    all - supporting
                );
            }
            Self::Explain { features, prototypes, json } => explain(&features, &LibraryFile::open(&prototypes)?, json)?,
            Self::Eval { ref sources, prototypes, model, split, json, marks } => {
                let file = LibraryFile::open(&prototypes)?;
                let fidelity = if let Some(path) = npz(sources) {
                    Fidelity::of(&file.library, &read_npz(path)?, |_, _| false)
                        .with_context(|| path.display().to_string())?
                } else {
                    let (images, mut model) = (marked_images(sources, &marks, common, bars)?, model.load(None)?);
                    (model.settings.threshold, model.settings.floor) =
                        (file.library.transform.threshold, file.library.floor);
                    let source = if images.is_empty() {
                        unlabelled(sources)?
                    } else {
                        Source::Labelled(select_split(&images, split)?.0)
                    };
                    fidelity_on(&source, &file, &Engine::new(&model), bars)
                        .with_context(|| format!("cannot score {}", prototypes.display()))?
                };
                bars.clear();
                if json { say_json(&fidelity)? } else { print_fidelity(&fidelity)? }
            }
        }
        Ok(())
    }
}

fn to_fit(images: &[MarkedImage], split: Option<Split>) -> Result<Vec<&MarkedImage>> {
    if split.is_some() {
        return Ok(select_split(images, split)?.0);
    }
    let chosen: Vec<_> = images.iter().filter(|image| image.split != Some(Split::Test)).collect();
    anyhow::ensure!(!chosen.is_empty(), "the dataset has test images only; to fit to those, pass --split test");
    Ok(chosen)
}

fn explain(path: &Path, LibraryFile { library, .. }: &LibraryFile, as_json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for (row, (features, score)) in read_npz(path)?.iter().enumerate() {
        let explanation =
            library.explain(features, score, |_| false).with_context(|| format!("{}: row {row}", path.display()))?;
        let weighted = explanation.contributions.iter().map(|one| (&library.prototypes[one.prototype].id, one.weight));
        let (target, estimate, covered) =
            (explanation.target, explanation.estimate, !explanation.contributions.is_empty());
        if as_json {
            let prototypes: Vec<_> = weighted.map(|(id, weight)| json!({ "id": id, "weight": weight })).collect();
            let estimated_score = covered.then(|| library.transform.score(estimate));
            rows.push(json!({
                "target": target,
                "estimate": estimate,
                "estimated_score": estimated_score,
                "covered": covered,
                "prototypes": prototypes,
            }));
        } else if covered {
            let listed: Vec<String> = weighted.map(|(id, weight)| format!("{id} ({weight:+.3})")).collect();
            say!(
                "row {row}: score {score:.3}, from prototypes {:.3}: {}",
                library.transform.score(estimate),
                listed.join(", ")
            );
        } else {
            say!("row {row}: score {score:.3}, not covered by the library");
        }
    }
    if as_json { say_json(&rows) } else { Ok(()) }
}

fn print_fidelity(fidelity: &Fidelity) -> Result<()> {
    let percent = |share: Option<f64>| shown(share.map(|share| 100. * share), 1);
    say!("candidates           {} ({}% rejected)", fidelity.candidates, percent(Some(fidelity.rejected)));
    say!("R²                   {}", shown(fidelity.r2, 3));
    say!("explanation size     median {}, mean {}", shown(fidelity.median_rs, 1), shown(fidelity.mean_rs, 1));
    say!("library size         {}", fidelity.size);
    say!("uncovered            {}%", percent(Some(fidelity.uncovered)));
    say!("log10 condition      {}", shown(fidelity.log10_condition, 2));
    say!("strongest prototype  among the nearest {}% of candidates, in the median", percent(fidelity.median_rank));
    Ok(())
}
