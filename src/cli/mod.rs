//! The command line: parses, calls the library and prints.

mod cohort;
mod common;
mod curate;
mod examples;
mod mitosis;
mod paper;
mod progress;
mod prototypes;
mod regions;
mod view;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Outcome, dataset::OverlapWarning, review, slide};
use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use common::Common;
pub(crate) use common::finite;
use progress::Bars;
use serde::Serialize;

/// Finds mitoses and tumour regions in H&E images, and shows why. For research use only.
#[derive(Parser)]
#[command(version, bin_name = "whyslide")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Paint an H&E-like image and run the real pipeline on it
    Demo {
        #[arg(short, long, value_name = "DIR", default_value = "whyslide-demo")]
        output: PathBuf,
    },
    /// Show an image's size and scale
    Info {
        image: PathBuf,
        #[arg(long)]
        json: bool,
    },
    /// Detect, explain, train and evaluate
    #[command(subcommand)]
    Mitosis(mitosis::Command),
    /// Fit, apply and evaluate libraries of examples
    #[command(subcommand)]
    Prototypes(prototypes::Command),
    /// Learn from one label per image, and map the patches that carry it
    #[command(subcommand)]
    Regions(regions::Command),
    /// Check, overrule and teach the model in the browser
    View(view::Arguments),
    /// Export what was reviewed, and curate a library of examples
    #[command(subcommand)]
    Review(curate::Command),
    /// Rebuild summary.csv and index.html from the per-image folders
    Merge {
        #[arg(value_name = "DIR")]
        results: PathBuf,
    },
    /// Count mitoses in the slides of a sample sheet, here or on a cluster
    #[command(subcommand)]
    Cohort(cohort::Command),
    /// Print a script that completes whyslide's commands in a shell
    Completions { shell: clap_complete::Shell },
}

pub enum Status {
    AllDone,
    SomeFailed,
}

impl Status {
    fn failed_if(any_failed: bool) -> Self {
        if any_failed { Self::SomeFailed } else { Self::AllDone }
    }
}

/// Prints a line of results. Unlike `println!`, it does not panic when the reader has left.
macro_rules! say {
    ($($argument:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($argument)*)))?
    };
}
use say;

fn say_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// A number, or a dash where there is none.
fn shown(value: Option<f64>, digits: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.digits$}"))
}

fn warn_of_overlap(warnings: &[OverlapWarning]) {
    warnings.iter().for_each(|warning| eprintln!("warning: overlap with training data. {}", warning.message));
}

/// Prints a line for each input. `summarise` gives its summary and any warning.
fn list<T>(
    outcomes: &[Outcome<T>],
    results: &Path,
    bars: &Bars,
    summarise: fn(&T) -> (String, Option<&String>),
) -> Result<Status> {
    bars.clear();
    for Outcome { input, folder, result, was_finished } in outcomes {
        match result.as_ref().map(summarise) {
            Ok((summary, warning)) => {
                say!(
                    "{input}: {summary}, {}{}",
                    folder.report().display(),
                    if *was_finished { " (already done)" } else { "" }
                );
                warning.into_iter().for_each(|warning| eprintln!("warning: {input}: {warning}"));
            }
            Err(error) => eprintln!("error: {input}: {}", describe(error)),
        }
    }
    if outcomes.len() > 1 {
        say!("All results: {}", results.join("index.html").display());
    }
    Ok(Status::failed_if(outcomes.iter().any(|outcome| outcome.result.is_err())))
}

/// Words an error, with each setting as its flag.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    crate::describe_error(error, |setting| match setting {
        crate::Setting::Start => "--from".into(),
        other => format!("--{}", other.name().replace('_', "-")),
    })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn definition() -> clap::Command {
    examples::added_to(Cli::command(), "whyslide")
}

/// The whole program, given its name and arguments. Gives the exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = definition().try_get_matches_from(arguments).and_then(|matches| Cli::from_arg_matches(&matches));
    match cli.map(Cli::run) {
        Ok(Ok(Status::AllDone)) => 0,
        Ok(Ok(Status::SomeFailed)) => 1,
        Ok(Err(error)) if is_closed_pipe(&error) => 0,
        Ok(Err(error)) => {
            eprintln!("error: {}", describe(&error));
            1
        }
        Err(wrong_call_or_help) => {
            // The reader may have left, as `head` does.
            wrong_call_or_help.print().ok();
            wrong_call_or_help.exit_code() as u8
        }
    }
}

impl Cli {
    fn run(self) -> Result<Status> {
        if !matches!(self.command, Command::Info { .. } | Command::Merge { .. } | Command::Completions { .. }) {
            self.common.start_device()?;
        }
        // On a thread of the pool, a parallel step needs no hand-over from outside.
        self.common.thread_pool()?.install(|| self.command.run(&self.common, &Bars::new()))
    }
}

impl Command {
    fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Demo { output } => {
                let pages = crate::demo(&output, common.seed, bars)?;
                bars.clear();
                say!("The image is painted, not real tissue; the models and their explanations are the real ones.");
                say!("To review its calls in the browser: whyslide view {}", output.display());
                say!("Regions: {}", std::path::absolute(pages.regions)?.display());
                say!("Report: {}", std::path::absolute(pages.mitoses)?.display());
            }
            Self::Info { image, json } => {
                let info = slide::inspect(&image, common.scale()).with_context(|| image.display().to_string())?;
                if json {
                    say_json(&info)?;
                } else {
                    print_info(&info)?;
                }
            }
            Self::Mitosis(command) => return command.run(common, bars),
            Self::Regions(command) => return command.run(common, bars),
            Self::Prototypes(command) => command.run(common, bars)?,
            Self::View(arguments) => return arguments.run(common, bars),
            Self::Review(command) => return command.run(common, bars),
            Self::Cohort(command) => return command.run(common, bars),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut definition(), "whyslide", &mut script);
                io::stdout().write_all(&script)?;
            }
            Self::Merge { results } => {
                let rows = review::merge(&results)?;
                let failed = rows.iter().filter(|row| row.error.is_some()).count();
                say!("{} inputs, {failed} failed: {}", rows.len(), results.join("index.html").display());
                return Ok(Status::failed_if(failed > 0));
            }
        }
        Ok(Status::AllDone)
    }
}

fn print_info(info: &slide::Info) -> Result<()> {
    say!("format  {}\nsize    {} × {} px", info.format, info.width, info.height);
    match info.scale.zip(info.scale_source) {
        Some((scale, source)) if scale.x == scale.y => say!("scale   {:.4} µm/px, from {source}", scale.x),
        Some((scale, source)) => say!("scale   {:.4} × {:.4} µm/px, from {source}", scale.x, scale.y),
        None => say!("scale   unknown: the file states none, or not a microscope's (give it with --mpp)"),
    }
    let downsamples: Vec<String> =
        info.downsamples.iter().map(|factor| ((factor * 1e3).round() / 1e3).to_string()).collect();
    say!("levels  {} (downsampled by {})", info.levels, downsamples.join(", "));
    if let Some(magnification) = info.magnification {
        say!("lens    {magnification}×");
    }
    if info.scenes.len() > 1 {
        say!("scenes  {} (laid side by side)", info.scenes.len());
        for scene in &info.scenes {
            say!("        {} × {} px at {}, {}", scene.width, scene.height, scene.x, scene.y);
        }
    }
    if info.planes > 1 {
        say!("planes  {} (only the first is read)", info.planes);
    }
    if (info.offset.x, info.offset.y) != (0., 0.) {
        say!("offset  {}, {} (QuPath's coordinates are less by this)", info.offset.x, info.offset.y);
    }
    Ok(())
}
