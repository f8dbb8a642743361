//! Datasets from images in memory or in scattered files. Training and scoring read files, so these are written out as a folder.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::TempDir;
use whyslide_dataset::Split;
use whyslide_slide::Point;
use whyslide_store::write_whole;

use crate::image::Image;

/// What is known of an image.
#[derive(Clone)]
pub enum Truth {
    /// For the mitosis detector.
    Marks {
        /// Every mitosis in the image.
        mitoses: Vec<Point>,
        /// Cells that look like mitoses and are not.
        lookalikes: Vec<Point>,
    },
    /// For a region model.
    Label {
        /// One of the two classes.
        class: String,
        /// Bright where the class to find is; for scoring only.
        mask: Option<Image>,
    },
}

/// One image of a [`ScratchDataset`].
#[derive(Clone)]
pub struct Sample {
    /// From a file or from memory.
    pub image: Image,
    /// Of the same kind for all images.
    pub truth: Truth,
    /// Images of one case stay in one split. Without one, an image is a case of its own.
    pub case: Option<String>,
    /// For all images, or for none.
    pub split: Option<Split>,
}

/// A dataset in a temporary folder, which goes when this does.
pub struct ScratchDataset(TempDir);

impl ScratchDataset {
    /// Images in memory are written without loss; files stay where they are.
    pub fn of(samples: &[Sample]) -> Result<Self> {
        let is_marked = |sample: &Sample| matches!(sample.truth, Truth::Marks { .. });
        let has_marks = is_marked(samples.first().context("the dataset has no images")?);
        ensure!(samples.iter().all(|sample| is_marked(sample) == has_marks), "marked and labelled images do not mix");
        let dataset = Self(tempfile::tempdir()?);
        let folder = dataset.path();
        let name = |image: &Image, prefix: String| {
            let file = image.file_in(&folder, &prefix)?;
            anyhow::Ok(file.strip_prefix(&folder).unwrap_or(&file).to_string_lossy().into_owned())
        };
        let names = samples.par_iter().enumerate().map(|(index, sample)| name(&sample.image, format!("image{index}")));

        let [mut images, mut points] = [(); 2].map(|()| csv::Writer::from_writer(Vec::new()));
        images.write_record(["image", "case", "split", "mpp", "label", "mask"])?;
        points.write_record(["image", "x", "y", "label"])?;
        for (Sample { image, truth, case, split }, file) in samples.iter().zip(names.collect::<Result<Vec<_>>>()?) {
            let listed = (&file, case, split.map(|split| split.to_string()), image.given_scale().mpp);
            match truth {
                Truth::Marks { mitoses, lookalikes } => {
                    images.serialize((listed, "", ""))?;
                    for (places, label) in [(mitoses, "mitosis"), (lookalikes, "non-mitosis")] {
                        places.iter().try_for_each(|at| points.serialize((&file, at.x, at.y, label)))?;
                    }
                }
                Truth::Label { class, mask } => {
                    images.serialize((
                        listed,
                        class,
                        mask.as_ref().map(|mask| name(mask, "mask".into())).transpose()?,
                    ))?;
                }
            }
        }
        write_whole(&folder.join(if has_marks { "images.csv" } else { "bags.csv" }), images.into_inner()?)?;
        if has_marks {
            write_whole(&folder.join("points.csv"), points.into_inner()?)?;
        }
        Ok(dataset)
    }

    /// The folder. Its name is always the same, since a model remembers it and a training resumes by it.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("arrays")
    }
}
