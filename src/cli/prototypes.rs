use std::path::{Path, PathBuf};

use crate::{
    Marked, Preset, Progress,
    dataset::{MarkedImage, Split, is_marked_dataset, select_split},
    mitosis::{Engine, Source, fidelity_on, fit_library_by, paper},
    prototypes::{Configuration, Fidelity, Method, Settings, Shape, ablate, fit, read_npz},
    review::LibraryFile,
    slide::image_files,
};
use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::{
    Bars,
    common::{self, Common, Marks, ModelChoice},
    paper::print_ablation,
    say, say_json, shown,
};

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
        fitting: Fitting,
        /// "paper" starts from every candidate, and prunes by gradient descent alone
        #[arg(long, default_value = "default", ignore_case = true)]
        preset: Preset,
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
    /// Fit the paper's method in seven configurations, and print its Table 2
    Ablate {
        /// Datasets with a test split, or an .npz to fit to and one to score on
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<PathBuf>,
        #[command(flatten)]
        fitting: Fitting,
        /// How many times each configuration is fitted
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1000))]
        seeds: u64,
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        marks: Marks,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Kernel {
    Gaussian,
    Wendland,
}

#[derive(Args)]
pub struct Fitting {
    #[command(flatten)]
    model: ModelChoice,
    /// The score from which the model says yes [default: the model's; for an .npz, 0.5, or the paper's 0.969]
    #[arg(long, value_parser = common::threshold)]
    threshold: Option<f32>,
    /// The lowest score to explain [default: the model's; for an .npz, a tenth of the threshold; for the paper's
    /// method and a threshold from 0.9, its 0.85]
    #[arg(long, value_parser = common::floor)]
    floor: Option<f32>,
    /// How likeness falls with distance
    #[arg(long, default_value = "gaussian", ignore_case = true)]
    kernel: Kernel,
}

impl Fitting {
    fn method(&self, paper: bool) -> Method {
        Method {
            paper,
            kernel: if matches!(self.kernel, Kernel::Wendland) { Shape::Wendland } else { Shape::Gaussian },
        }
    }

    fn for_npz(&self, paper: bool, seed: u64) -> Settings {
        let (preset, kernel) = (if paper { Preset::Paper } else { Preset::Default }, self.method(paper).kernel);
        crate::Fitting { threshold: self.threshold, floor: self.floor, preset, kernel, seed }.settings()
    }

    fn engine(&self, paper: bool) -> Result<Engine> {
        let mut model = self.model.load(self.threshold)?;
        if paper {
            model.settings.floor = paper::floor_under(model.settings.threshold).unwrap_or(model.settings.floor);
            model.keep_papers_boxes();
        }
        model.settings.floor = self.floor.unwrap_or(model.settings.floor);
        Ok(Engine::new(&model))
    }
}

fn npz(sources: &[PathBuf]) -> Option<&Path> {
    let [only] = sources else { return None };
    only.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")).then_some(only)
}

/// The images of the sources if they are datasets, and none if they are not.
fn marked_images(sources: &[PathBuf], marks: &Marks, common: &Common, bars: &Bars) -> Result<Vec<MarkedImage>> {
    marks
        .read(if sources.iter().any(|source| is_marked_dataset(source)) { sources } else { &[] }, common, bars)
        .map(Marked::into_images)
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<()> {
        let unlabelled = |sources| anyhow::Ok(Source::Unlabelled(image_files(sources, &|_| false)?, common.scale()));
        match self {
            Self::Fit { ref sources, output, fitting, preset, split, marks } => {
                LibraryFile::FORMAT.check_destination(&output)?;
                let paper = preset == Preset::Paper;
                let file = if let Some(path) = npz(sources) {
                    let settings = fitting.for_npz(paper, common.seed);
                    let fitted = fit(&read_npz(path)?, &settings).with_context(|| path.display().to_string())?;
                    LibraryFile { library: fitted.library, examples: None }
                } else {
                    let (images, engine) = (marked_images(sources, &marks, common, bars)?, fitting.engine(paper)?);
                    let source = if images.is_empty() {
                        unlabelled(sources)?
                    } else {
                        Source::Labelled(to_fit(&images, split)?)
                    };
                    fit_library_by(fitting.method(paper), &source, &engine, common.seed, bars)?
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
            Self::Ablate { ref sources, fitting, seeds, json, marks } => {
                let (fitted, held_out, settings) = match &sources[..] {
                    [fitted, held_out] if npz(&sources[..1]).is_some() => {
                        (read_npz(fitted)?, read_npz(held_out)?, fitting.for_npz(true, common.seed))
                    }
                    _ => {
                        let images = marked_images(sources, &marks, common, bars)?;
                        ensure!(
                            !images.is_empty(),
                            "name a dataset with a test split, or an .npz to fit to and one to score on"
                        );
                        let (test, engine) = (select_split(&images, Some(Split::Test))?.0, fitting.engine(true)?);
                        let candidates =
                            |images| Source::Labelled(images).candidates(&engine, bars).map(|found| found.0);
                        let settings =
                            fitting.method(true).settings(engine.settings().threshold, engine.settings().floor);
                        (
                            candidates(to_fit(&images, None)?)?,
                            candidates(test)?,
                            Settings { seed: common.seed, ..settings },
                        )
                    }
                };
                bars.note(&format!(
                    "{} candidates to fit to and {} to score on; threshold {}, floor {}",
                    fitted.len(),
                    held_out.len(),
                    settings.threshold,
                    settings.floor
                ));
                bars.begin("Fitting", Configuration::all().len() * seeds as usize);
                let rows = ablate(&fitted, &held_out, &settings, seeds, &|| bars.advance(1))?;
                bars.clear();
                if json { say_json(&rows)? } else { print_ablation(&rows)? }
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
    ensure!(!chosen.is_empty(), "the dataset has test images only; to fit to those, pass --split test");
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
