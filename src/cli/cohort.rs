use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use whyslide_store::write_whole_if_absent;

use super::{
    common::{Common, Counting, summarise},
    output::{Status, list, say, say_json},
    progress::Bars,
};
use crate::{
    Cohort, Counter,
    results::{Job, path_text},
};

macro_rules! workflow_files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../workflow/", $name)))),*] };
}

#[derive(Subcommand)]
pub enum Command {
    /// Count on this machine; run the same command again to resume
    Detect {
        #[command(flatten)]
        sheet: Sheet,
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
    Prepare(Sheet),
    /// One slide's job, without explanations. A bad slide is put on record, and the exit status is still 0
    Job {
        #[command(flatten)]
        sheet: Sheet,
        /// As `cohort list` gives it
        key: String,
    },
}

#[derive(Args)]
pub struct Sheet {
    /// A table with the column slide, and optionally mpp and region
    sheet: PathBuf,
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    counting: Counting,
}

impl Sheet {
    fn load(&self, prototypes: Option<PathBuf>, common: &Common) -> Result<(Cohort, Counter)> {
        let cohort = Cohort::from_sheet(&self.sheet, common.scale(), &self.counting.classes())?;
        Ok((cohort, self.counting.counter(prototypes, common)?))
    }
}

impl Command {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        match self {
            Self::Detect { sheet, prototypes } => {
                let (cohort, counter) = sheet.load(prototypes, common)?;
                let outcomes = cohort.detect(&counter, &sheet.output, bars)?;
                return list(&outcomes, Job::Mitoses, &sheet.output, bars, summarise);
            }
            Self::Workflow { folder } => write_workflow(&folder)?,
            Self::List { sheet } => {
                let cohort = Cohort::from_sheet(&sheet, common.scale(), &Default::default())?;
                let members = cohort.members().map(|crate::Member { key, input, stamp }| {
                    json!({ "key": key, "slide": path_text(&input.path), "mpp": input.scale.mpp, "stamp": stamp })
                });
                say_json(&members.collect::<Vec<_>>())?;
            }
            Self::Prepare(sheet) => {
                let (cohort, counter) = sheet.load(None, common)?;
                cohort.prepare(&counter, &sheet.output)?;
            }
            Self::Job { sheet, key } => {
                let (cohort, counter) = sheet.load(None, common)?;
                let outcome = cohort.detect_one(&key, &counter, &sheet.output, bars)?;
                list(&[outcome], Job::Mitoses, &sheet.output, bars, summarise)?;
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
