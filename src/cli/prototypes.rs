use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    common::{self, Common, Marks, ModelChoice, one_of},
    output::{say, say_json, shown},
    paper::print_ablation,
    progress::Bars,
};
use crate::{
    Preset, Prototypes, Rows,
    dataset::Split,
    mitosis::CandidateSources,
    prototypes::{Fidelity, Shape, read_npz},
    results::LibraryFile,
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
        #[arg(long, default_value = "default", ignore_case = true, value_parser = one_of::<Preset>(&["default", "paper"]))]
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
    #[arg(long, default_value = "gaussian", ignore_case = true, value_parser = one_of::<Shape>(&["gaussian", "wendland"]))]
    kernel: Shape,
}

impl Fitting {
    fn with(&self, preset: Preset, seed: u64) -> crate::Fitting {
        crate::Fitting { threshold: self.threshold, floor: self.floor, preset, kernel: self.kernel, seed }
    }
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<()> {
        match self {
            Self::Fit { sources, output, fitting, preset, split, marks } => {
                LibraryFile::FORMAT.check_destination(&output)?;
                let model = fitting.model.model.as_deref();
                let sources = CandidateSources { paths: &sources, marks: &marks.options(common), model };
                let file = sources.fit(fitting.with(preset, common.seed), split, bars)?;
                file.save(&output)?;
                bars.clear();
                let all = file.library.prototypes.len();
                let supporting = file.library.prototypes.iter().filter(|one| one.coefficient > 0.).count();
                say!(
                    "{}: {all} prototypes, {supporting} supporting and {} contradicting",
                    output.display(),
                    all - supporting
                );
            }
            Self::Explain { features, prototypes, json } => explain(&features, &Prototypes::open(prototypes)?, json)?,
            Self::Eval { sources, prototypes, model, split, json, marks } => {
                let file = LibraryFile::open(&prototypes)?;
                let sources =
                    CandidateSources { paths: &sources, marks: &marks.options(common), model: model.model.as_deref() };
                let fidelity = sources.fidelity(&file, split, bars);
                let fidelity = fidelity.with_context(|| format!("cannot score {}", prototypes.display()))?;
                bars.clear();
                if json { say_json(&fidelity)? } else { print_fidelity(&fidelity)? }
            }
            Self::Ablate { sources, fitting, seeds, json, marks } => {
                let model = fitting.model.model.as_deref();
                let sources = CandidateSources { paths: &sources, marks: &marks.options(common), model };
                let rows = sources.ablate(fitting.with(Preset::Paper, common.seed), seeds, bars)?;
                bars.clear();
                if json { say_json(&rows)? } else { print_ablation(&rows)? }
            }
        }
        Ok(())
    }
}

fn explain(path: &Path, prototypes: &Prototypes, as_json: bool) -> Result<()> {
    let candidates = read_npz(path)?;
    let features: Vec<f32> = candidates.iter().flat_map(|(features, _)| features).copied().collect();
    let scores: Vec<f32> = candidates.iter().map(|(_, score)| score).collect();
    let length = features.len().checked_div(scores.len()).unwrap_or(1);
    let explanations = prototypes.explain(Rows { features: &features, length, scores: Some(&scores) }, &());
    let explanations = explanations.with_context(|| path.display().to_string())?;

    let mut rows = Vec::new();
    for (row, (explanation, score)) in explanations.iter().zip(scores).enumerate() {
        let id = |prototype: usize| &prototypes.library().prototypes[prototype].id;
        let weighted = explanation.contributions.iter().map(|one| (id(one.prototype), one.weight));
        let estimated_score = prototypes.estimated_score(explanation);
        if as_json {
            rows.push(json!({
                "target": explanation.target,
                "estimate": explanation.estimate,
                "estimated_score": estimated_score,
                "covered": estimated_score.is_some(),
                "prototypes": weighted.map(|(id, weight)| json!({ "id": id, "weight": weight })).collect::<Vec<_>>(),
            }));
        } else if let Some(estimate) = estimated_score {
            let listed: Vec<String> = weighted.map(|(id, weight)| format!("{id} ({weight:+.3})")).collect();
            say!("row {row}: score {score:.3}, from prototypes {estimate:.3}: {}", listed.join(", "));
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
