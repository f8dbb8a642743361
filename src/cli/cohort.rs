use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use whyslide_store::write_whole_if_absent;

use super::{
    Bars, Status,
    common::{self, Common, ModelChoice},
    list, say, say_json,
};
use crate::{
    Cohort, Counter, CounterOptions,
    mitosis::{Done, HOTSPOT_MM2},
};

macro_rules! workflow_files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../workflow/", $name)))),*] };
}

#[derive(Subcommand)]
pub enum Command {
    /// Count on this machine; run the same command again to resume
    Detect {
        #[command(flatten)]
        counting: Counting,
        /// [default: the library beside the model, else the one in DIR, else one fitted to the whole cohort]
        #[arg(long, value_name = "FILE")]
        prototypes: Option<PathBuf>,
    },
    /// Write the Snakemake workflow, which runs one job per slide, here or on Slurm
    Workflow {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print a sheet's slides and their keys as JSON
    List { sheet: PathBuf },
    /// Before separate jobs: check the settings, and give each slide its folder
    Prepare(Counting),
    /// One slide's job, without explanations. A bad slide is put on record, and the exit status is still 0
    Job {
        #[command(flatten)]
        counting: Counting,
        /// As `cohort list` gives it
        key: String,
    },
}

#[derive(Args)]
pub struct Counting {
    /// A table with the column slide, and optionally mpp and region
    sheet: PathBuf,
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    model: ModelChoice,
    /// The score from which a figure is called [default: the model's]
    #[arg(long, value_parser = common::threshold)]
    threshold: Option<f32>,
    /// The area of the hotspot window
    #[arg(long, value_name = "MM2", default_value_t = HOTSPOT_MM2, value_parser = common::positive)]
    area: f64,
    /// Which of a region's polygons, where they are of several classes; may be repeated
    #[arg(long, value_name = "CLASS")]
    region_class: Vec<String>,
}

impl Counting {
    fn load(&self, prototypes: Option<PathBuf>, common: &Common) -> Result<(Cohort, Counter)> {
        let (model, area_mm2) = (self.model.model.clone(), Some(self.area));
        let options = CounterOptions { model, prototypes, threshold: self.threshold, area_mm2, seed: common.seed };
        Ok((Cohort::from_sheet(&self.sheet, common.scale(), &self.region_class)?, Counter::new(options)?))
    }
}

fn describe(Done { record, mitoses }: &Done) -> (String, Option<&String>) {
    (format!("{mitoses} mitoses, {} in the hotspot", record.hotspot.count), record.warning.as_ref())
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Detect { counting, prototypes } => {
                let (cohort, counter) = counting.load(prototypes, common)?;
                return list(&cohort.detect(&counter, &counting.output, bars)?, &counting.output, bars, describe);
            }
            Self::Workflow { folder } => write_workflow(&folder)?,
            Self::List { sheet } => {
                let cohort = Cohort::from_sheet(&sheet, common.scale(), &[])?;
                let members = cohort.members().map(|member| {
                    let (mpp, stamp) = (cohort.scale_of(&member).mpp, cohort.stamp_of(&member));
                    json!({ "key": member.key, "slide": member.slide.to_string_lossy(), "mpp": mpp, "stamp": stamp })
                });
                say_json(&members.collect::<Vec<_>>())?;
            }
            Self::Prepare(counting) => counting.load(None, common)?.0.prepare(&counting.output)?,
            Self::Job { counting, key } => {
                let (cohort, counter) = counting.load(None, common)?;
                list(&[cohort.detect_one(&key, &counter, &counting.output, bars)?], &counting.output, bars, describe)?;
            }
        }
        Ok(Status::AllDone)
    }
}

fn write_workflow(folder: &Path) -> Result<()> {
    let files = workflow_files!("Snakefile" "config.yaml" "profiles/default/config.yaml" "profiles/slurm/config.yaml");
    for (name, text) in files {
        let is_edited = std::fs::read(folder.join(name)).is_ok_and(|found| found != text.as_bytes());
        ensure!(!is_edited, "{} is there already, and differs: use another folder", folder.join(name).display());
    }
    files.iter().try_for_each(|(name, text)| write_whole_if_absent(&folder.join(name), text))?;
    say!("In {}, list the slides in samples.csv, look over config.yaml, and run one of:", folder.display());
    say!("  snakemake --cores all\n  snakemake --profile profiles/slurm");
    Ok(())
}
