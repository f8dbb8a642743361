//! What a model has seen, so that a score on the same images is never taken for a test.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whyslide_store::{file_fingerprint, fingerprint};

use crate::Listed;

const KEY_LENGTH: usize = 16;

/// Held as hashes: file and case names may identify patients, and models get shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    trained: BTreeSet<String>,
    calibrated: BTreeSet<String>,
    cases: BTreeSet<String>,
}

/// Why a score on an image is no independent test of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    Trained,
    /// The model's thresholds were chosen on it.
    Calibrated,
    /// The model has seen another image with the same case name.
    SameCase,
}

#[derive(Clone, Debug, Serialize)]
pub struct OverlapWarning {
    pub kind: Overlap,
    pub message: String,
    pub images: Vec<String>,
}

fn image_keys(images: &[&Listed]) -> Result<Vec<String>> {
    images.par_iter().map(|image| Ok(file_fingerprint(&image.path)?[..KEY_LENGTH].into())).collect()
}

fn case_key(image: &Listed) -> String {
    fingerprint([image.case.to_lowercase().as_bytes()])[..KEY_LENGTH].into()
}

impl Provenance {
    pub fn record(&mut self, trained: &[&Listed], calibrated: &[&Listed]) -> Result<()> {
        self.trained.extend(image_keys(trained)?);
        self.calibrated.extend(image_keys(calibrated)?);
        self.cases.extend(trained.iter().chain(calibrated).map(|image| case_key(image)));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.trained.is_empty()
    }

    /// Images are known by their contents, whatever they are called.
    pub fn overlap(&self, images: &[&Listed]) -> Result<Vec<OverlapWarning>> {
        let mut found: BTreeMap<Overlap, Vec<String>> = BTreeMap::new();
        for (image, key) in images.iter().zip(image_keys(images)?) {
            let kinds = [
                (self.trained.contains(&key), Overlap::Trained),
                (self.calibrated.contains(&key), Overlap::Calibrated),
                (self.cases.contains(&case_key(image)), Overlap::SameCase),
            ];
            if let Some((_, kind)) = kinds.into_iter().find(|(applies, _)| *applies) {
                found.entry(kind).or_default().push(image.name.clone());
            }
        }
        let warn = |(kind, names): (Overlap, Vec<String>)| {
            let which = format!("{} of the {} images", names.len(), images.len());
            let cause = match kind {
                Overlap::Trained => format!("The model was trained on {which}, so"),
                Overlap::Calibrated => format!("The model's threshold was chosen on {which}, so"),
                Overlap::SameCase => {
                    format!("{which} have a case name that the model has met; if the cases are the same,")
                }
            };
            OverlapWarning { kind, message: format!("{cause} these figures flatter it."), images: names }
        };
        Ok(found.into_iter().map(warn).collect())
    }
}
