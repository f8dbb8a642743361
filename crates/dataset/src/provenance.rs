//! Which images a model was trained on, so that a score on those images is never mistaken for a test.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use image::ImageReader;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whyslide_store::{file_fingerprint, fingerprint};

use crate::Listed;

/// The number of hexadecimal digits kept of each hash.
const KEY_LENGTH: usize = 16;
/// Larger images take too long to decode, so they are recognised only by their file's contents.
const MOST_HASHED_PIXELS: u64 = 1 << 22;

/// The images that a model has seen, as hashes of their contents.
///
/// Models get shared, so nothing here is derived from the name of a file or a case. Even a salted hash would give
/// away a short patient number to anyone who tries them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The keys of the files that the weights were trained on.
    trained: BTreeSet<String>,
    /// The keys of the files that the thresholds were chosen on.
    calibrated: BTreeSet<String>,
    /// For each small image, the key of its pixels and that of its file. This finds a copy that was saved again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pixels: BTreeMap<String, String>,
}

/// Why a score on an image is no independent test of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// The model was trained on it.
    Trained,
    /// The model's thresholds were chosen on it.
    Calibrated,
    /// The model has seen another image that the dataset gives the same case.
    SameCase,
}

#[derive(Clone, Debug, Serialize)]
pub struct OverlapWarning {
    pub kind: Overlap,
    pub message: String,
    pub images: Vec<String>,
}

fn file_key(path: &Path) -> Result<String> {
    Ok(file_fingerprint(path)?[..KEY_LENGTH].into())
}

/// Gives `None` for a large image, and for anything but a plain PNG, TIFF or JPEG.
fn pixel_key(path: &Path) -> Option<String> {
    let open = || ImageReader::open(path).and_then(ImageReader::with_guessed_format).ok();
    let (width, height) = open()?.into_dimensions().ok()?;
    if u64::from(width) * u64::from(height) > MOST_HASHED_PIXELS {
        return None;
    }
    let pixels = open()?.decode().ok()?.into_rgb8();
    Some(fingerprint([&width.to_le_bytes()[..], pixels.as_raw()])[..KEY_LENGTH].into())
}

impl Provenance {
    /// Adds the images that the weights were trained on, and those that the thresholds were chosen on.
    pub fn record(&mut self, trained: &[&Listed], calibrated: &[&Listed]) -> Result<()> {
        // The training images come last, so that they win if the same pixels are in both lists.
        for (images, files) in [(calibrated, &mut self.calibrated), (trained, &mut self.trained)] {
            let keys = images.par_iter().map(|image| Ok((file_key(&image.path)?, pixel_key(&image.path))));
            for (file, pixels) in keys.collect::<Result<Vec<_>>>()? {
                if let Some(pixels) = pixels {
                    self.pixels.insert(pixels, file.clone());
                }
                files.insert(file);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.trained.is_empty()
    }

    /// Warns of the `scored` images that the model has seen, whatever they are now called.
    ///
    /// It also warns of those that share a case with such an image in `scored` or in `dataset`, so `dataset` should
    /// hold every split. A model stores no cases, so a shared case goes unnoticed if that image is in neither.
    pub fn overlap(&self, scored: &[&Listed], dataset: &[&Listed]) -> Result<Vec<OverlapWarning>> {
        let case_of = |image: &Listed| image.case.to_lowercase();
        let uses = scored.par_iter().map(|image| self.use_of(&image.path)).collect::<Result<Vec<_>>>()?;
        let mut seen_cases: BTreeSet<String> =
            scored.iter().zip(&uses).filter(|(_, used)| used.is_some()).map(|(image, _)| case_of(image)).collect();

        let scored_cases: BTreeSet<String> = scored.iter().map(|image| case_of(image)).collect();
        let scored_paths: BTreeSet<&Path> = scored.iter().map(|image| image.path.as_path()).collect();
        // Only the images that share a case with a scored one are read. One that cannot be read is not being scored,
        // so it is no reason to fail.
        let seen_siblings = (dataset.par_iter())
            .filter(|image| scored_cases.contains(&case_of(image)) && !scored_paths.contains(image.path.as_path()))
            .filter(|image| self.use_of(&image.path).is_ok_and(|used| used.is_some()));
        seen_cases.par_extend(seen_siblings.map(|image| case_of(image)));

        let mut names: BTreeMap<Overlap, Vec<String>> = BTreeMap::new();
        for (image, used) in scored.iter().zip(uses) {
            if let Some(kind) = used.or(seen_cases.contains(&case_of(image)).then_some(Overlap::SameCase)) {
                names.entry(kind).or_default().push(image.name.clone());
            }
        }
        Ok(names.into_iter().map(|(kind, images)| OverlapWarning::new(kind, images, scored.len())).collect())
    }

    /// What the model used this image for, if anything.
    fn use_of(&self, path: &Path) -> Result<Option<Overlap>> {
        if let Some(used) = self.use_of_file(&file_key(path)?) {
            return Ok(Some(used));
        }
        if self.pixels.is_empty() {
            return Ok(None);
        }
        Ok(pixel_key(path).and_then(|pixels| self.use_of_file(self.pixels.get(&pixels)?)))
    }

    fn use_of_file(&self, key: &str) -> Option<Overlap> {
        if self.trained.contains(key) {
            Some(Overlap::Trained)
        } else {
            self.calibrated.contains(key).then_some(Overlap::Calibrated)
        }
    }
}

impl OverlapWarning {
    fn new(kind: Overlap, images: Vec<String>, scored: usize) -> Self {
        let which = format!("{} of the {scored} images", images.len());
        let cause = match kind {
            Overlap::Trained => format!("The model was trained on {which}"),
            Overlap::Calibrated => format!("The model's threshold was chosen on {which}"),
            Overlap::SameCase => format!("The model has seen other images from the same cases as {which}"),
        };
        Self { kind, message: format!("{cause}, so these results flatter it."), images }
    }
}

#[cfg(test)]
mod tests {
    use image::RgbImage;

    use super::*;

    /// Saves an image whose pixels depend only on `shade`, in the format that the name's extension gives.
    fn saved(folder: &Path, name: &str, case: &str, shade: u8) -> Listed {
        let path = folder.join(name);
        RgbImage::from_fn(9, 7, |x, y| [shade, x as u8, y as u8].into()).save(&path).unwrap();
        Listed {
            exhaustive: true,
            kind: None,
            path,
            name: name.into(),
            source: "set".into(),
            case: case.into(),
            split: None,
            scale: Default::default(),
        }
    }

    fn overlap(provenance: &Provenance, scored: &[&Listed], dataset: &[&Listed]) -> Vec<(Overlap, String)> {
        let warnings = provenance.overlap(scored, dataset).unwrap();
        warnings.into_iter().map(|warning| (warning.kind, warning.images.join(" "))).collect()
    }

    #[test]
    fn a_copy_is_known_under_another_name_and_in_another_lossless_format() {
        let folder = tempfile::tempdir().unwrap();
        let save = |name, shade| saved(folder.path(), name, name, shade);
        let mut provenance = Provenance::default();
        provenance.record(&[&save("a.png", 1)], &[&save("b.png", 2)]).unwrap();
        let scored = [save("renamed.png", 1), save("a.tif", 1), save("b.tif", 2), save("a.png", 3)];
        assert_eq!(
            overlap(&provenance, &scored.each_ref(), &[]),
            [(Overlap::Trained, "renamed.png a.tif".into()), (Overlap::Calibrated, "b.tif".into())]
        );
    }

    #[test]
    fn a_shared_case_is_found_through_an_image_that_the_model_knows() {
        let folder = tempfile::tempdir().unwrap();
        let mut provenance = Provenance::default();
        provenance.record(&[&saved(folder.path(), "a.png", "old name", 1)], &[]).unwrap();
        let known = saved(folder.path(), "b.png", "P1", 1);
        let sibling = saved(folder.path(), "c.png", "p1", 2);
        let [stranger, its_sibling] =
            [("d.png", 3), ("e.png", 4)].map(|(name, shade)| saved(folder.path(), name, "P2", shade));

        let dataset = [&known, &sibling, &stranger, &its_sibling];
        assert_eq!(overlap(&provenance, &[&sibling, &stranger], &dataset), [(Overlap::SameCase, "c.png".into())]);
        assert_eq!(
            overlap(&provenance, &[&known, &sibling], &[]),
            [(Overlap::Trained, "b.png".into()), (Overlap::SameCase, "c.png".into())]
        );
        assert_eq!(overlap(&provenance, &[&sibling], &[&sibling, &stranger]), []);
    }

    #[test]
    fn what_is_stored_does_not_depend_on_names() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = [("1042.png", "1042"), ("7.png", "7")].map(|(name, case)| {
            let mut provenance = Provenance::default();
            provenance.record(&[&saved(folder.path(), name, case, 1)], &[]).unwrap();
            serde_json::to_string(&provenance).unwrap()
        });
        assert_eq!(one, other);
    }

    #[test]
    fn the_case_hashes_of_an_older_model_are_not_passed_on() {
        let older: Provenance =
            serde_json::from_str(r#"{"trained":["a","b"],"calibrated":["c"],"cases":["d"]}"#).unwrap();
        assert_eq!(serde_json::to_string(&older).unwrap(), r#"{"trained":["a","b"],"calibrated":["c"]}"#);
    }
}
