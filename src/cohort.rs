//! Many slides, each with a scale and a region of its own, counted together or by one job each.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail};
use serde_json::json;
use whyslide_dataset::{RegionClasses, Sample, read_sheet};
use whyslide_job::Progress;
use whyslide_results::{MitosisResult, path_text};
use whyslide_slide::{GivenScale, Scale};
use whyslide_store::{fingerprint, modification_stamp};

use crate::{
    input::{Input, RegionOfInterest},
    mitosis::{Counter, Counting},
    pipeline::{self, Outcome},
    region_files::RegionFiles,
};

/// Slides whose results go into one folder, with one table and one library of examples.
///
/// ```
/// use whyslide::{Cohort, Counter, dataset::paint, slide};
///
/// let folder = tempfile::tempdir()?;
/// std::fs::write(folder.path().join("a.png"), slide::encode_png(&paint(300, 300, 0).pixels)?)?;
/// std::fs::write(folder.path().join("samples.csv"), "slide,mpp\na.png,0.25\nlost.svs,\n")?;
///
/// let cohort = Cohort::from_sheet(&folder.path().join("samples.csv"), Default::default(), &Default::default())?;
/// let outcomes = cohort.detect(&Counter::new(Default::default())?, &folder.path().join("results"), &())?;
/// assert!(outcomes[0].result.is_ok() && outcomes[1].result.is_err());
/// # anyhow::Ok(())
/// ```
pub struct Cohort {
    inputs: Vec<Input>,
}

/// One slide of a [`Cohort`].
pub struct Member<'a> {
    /// Names the slide by its path alone, in letters that are safe anywhere.
    pub key: String,
    pub input: &'a Input,
    /// Changes with the slide's row, its file and its region.
    pub stamp: String,
}

impl Cohort {
    /// The slides of a sample sheet. `given` is for rows without a scale, and `classes` choose among outlines.
    pub fn from_sheet(sheet: &Path, given: GivenScale, classes: &RegionClasses) -> Result<Self> {
        let input = |Sample { slide, mpp, region }| {
            let scale = given.reconcile(mpp.map(Scale::square), "the sheet").with_context(|| path_text(&slide))?;
            let region = region.map(|path| RegionOfInterest { path, classes: classes.clone() });
            Ok(Input { region, ..Input::new(slide, GivenScale { mpp: scale.map(Scale::mpp), ..given }) })
        };
        let inputs = read_sheet(sheet)?.into_iter().map(input).collect::<Result<Vec<_>>>()?;

        // Two rows for one file could ask for two results in one folder. Two links are two slides.
        let mut seen = HashMap::new();
        for Input { path, .. } in &inputs {
            let folder = path.parent().and_then(|parent| parent.canonicalize().ok());
            if let Some(other) = folder.and_then(|folder| seen.insert((folder, path.file_name()), path)) {
                bail!("{} and {} are the same file", other.display(), path.display());
            }
        }
        Ok(Self { inputs })
    }

    /// In the sheet's order.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let regions = RegionFiles::new(&self.inputs);
        self.inputs.iter().map(move |input| {
            let region = regions
                .of_input(input)
                .ok()
                .flatten()
                .map(|file| (path_text(&file.path), modification_stamp(&file.path)));
            let state = json!([
                input.scale.mpp,
                input.scale.overrides,
                modification_stamp(&input.path),
                input.region.is_some(),
                region
            ]);
            Member { key: key_of(input), input, stamp: short_hash(state.to_string().as_bytes()) }
        })
    }

    /// Counts in every slide, explains all results in the folder by one library, and writes the table.
    pub fn detect(
        &self,
        counter: &Counter,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<MitosisResult>>> {
        counter.count_inputs(&self.inputs, results, progress)
    }

    /// Before separate jobs: gives each slide its folder, so that the names do not depend on which job ends first,
    /// and the table lists a slide whose job never does.
    pub fn prepare(&self, counter: &Counter, results: &Path) -> Result<()> {
        pipeline::prepare(&Counting::without_explanations(counter), &self.inputs, results)
    }

    /// One slide's job. It leaves the explanations and the table to [`Counter::explain`], and fails only if the
    /// outcome, good or bad, could not be put on record.
    pub fn detect_one(
        &self,
        key: &str,
        counter: &Counter,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Outcome<MitosisResult>> {
        let input = self.inputs.iter().find(|input| key_of(input) == key);
        let input = input.with_context(|| format!("no slide has the key {key}"))?;
        pipeline::run_job(&Counting::without_explanations(counter), input, &self.inputs, results, progress)
    }
}

fn key_of(input: &Input) -> String {
    short_hash(input.path.as_os_str().as_encoded_bytes())
}

fn short_hash(bytes: &[u8]) -> String {
    fingerprint([bytes])[..16].into()
}
