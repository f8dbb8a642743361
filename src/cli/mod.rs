//! The command line: parses, calls the library and prints.

mod cohort;
mod common;
mod examples;
mod mitosis;
mod output;
mod paper;
mod progress;
mod prototypes;
mod regions;
mod review;
mod view;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use common::Common;
use output::{Status, say, say_json};
use progress::Bars;

use crate::{flags::describe, results::RowStatus, slide};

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
    Review(review::Command),
    /// Finish what stopped runs left, and rebuild summary.csv and index.html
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
        // On a thread of the pool, a parallel step needs no hand-over from outside.
        self.common.thread_pool()?.install(|| {
            if self.command.runs_a_network() {
                self.common.start_device()?;
            }
            self.command.run(&self.common, &Bars::new())
        })
    }
}

impl Command {
    /// Choosing the device takes a trial, which other commands should not wait for.
    fn runs_a_network(&self) -> bool {
        match self {
            Self::Info { .. } | Self::Merge { .. } | Self::Completions { .. } => false,
            Self::Cohort(command) => {
                !matches!(command, cohort::Command::Workflow { .. } | cohort::Command::List { .. })
            }
            Self::Prototypes(command) => !matches!(command, prototypes::Command::Explain { .. }),
            Self::Review(command) => matches!(command, review::Command::Curate { .. }),
            Self::Demo { .. } | Self::Mitosis(_) | Self::Regions(_) | Self::View(_) => true,
        }
    }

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
                let mut info = slide::inspect(&image, common.scale()).with_context(|| image.display().to_string())?;
                if info.scale_source == Some(slide::GIVEN_SCALE) {
                    info.scale_source = Some("--mpp");
                }
                if json {
                    say_json(&info)?;
                } else {
                    print_info(&info)?;
                }
            }
            Self::Mitosis(command) => return command.run(common, bars),
            Self::Regions(command) => return command.run(common, bars),
            Self::Prototypes(command) => command.run(common, bars)?,
            Self::View(arguments) => return arguments.run(common),
            Self::Review(command) => return command.run(common, bars),
            Self::Cohort(command) => return command.run(common, bars),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut definition(), "whyslide", &mut script);
                io::stdout().write_all(&script)?;
            }
            Self::Merge { results } => {
                let summary = crate::merge(&results, bars)?;
                bars.clear();
                summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
                let failed = summary.rows.iter().filter(|row| row.error.is_some()).count();
                let others =
                    [(RowStatus::Pending, "not analysed yet"), (RowStatus::Stale, "stale")].map(|(status, words)| {
                        let count = summary.rows.iter().filter(|row| row.status == status).count();
                        if count == 0 { String::new() } else { format!(", {count} {words}") }
                    });
                say!(
                    "{} inputs, {failed} failed{}: {}",
                    summary.rows.len(),
                    others.concat(),
                    results.join("index.html").display()
                );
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
