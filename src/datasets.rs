//! Reading several datasets of marked cells as one.

use std::path::PathBuf;

use anyhow::Result;
use whyslide_dataset::{MarkOptions, MarkedImage, read_marked_images};
use whyslide_job::Progress;

/// Images that nobody labelled are left out, with a note.
pub(crate) fn read_marked(
    datasets: &[PathBuf],
    options: &MarkOptions,
    progress: &dyn Progress,
) -> Result<Vec<MarkedImage>> {
    let mut images = Vec::new();
    for dataset in datasets {
        let found = read_marked_images(dataset, options)?;
        if let [first, ..] = &found.unlabelled[..] {
            let count = found.unlabelled.len();
            progress.note(&format!("{count} images have no labels, so they are left out; the first is {first}"));
        }
        images.extend(found.images);
    }
    Ok(images)
}
