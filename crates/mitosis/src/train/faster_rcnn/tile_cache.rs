//! The tiles that hold a mitosis. MIDOG++ has gigabytes of them, so they wait in a temporary file.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
    sync::Mutex,
};

use anyhow::{Context, Result};
use whyslide_dataset::{MarkedImage, augment::colour_histogram};
use whyslide_job::{Progress, bounded_map};
use whyslide_slide::RgbImage;

use crate::paper::{Rect, Tiling};

pub(super) struct Entry {
    offset: u64,
    /// The boxes whose centres are in the tile, not yet cut to it.
    pub truth: Vec<Rect>,
    pub histogram: Vec<f32>,
}

pub(super) struct TileCache {
    file: Mutex<File>,
    side: u32,
    pub entries: Vec<Entry>,
}

/// The boxes whose centres lie in a tile of that side, cut to it.
pub(super) fn within(truth: impl IntoIterator<Item = Rect>, side: f32) -> Vec<Rect> {
    let inside = truth.into_iter().filter(|rect| rect.centre().iter().all(|at| (0.0..side).contains(at)));
    inside.filter_map(|rect| rect.clipped(side, 1.)).collect()
}

impl TileCache {
    /// Takes at most `most` tiles of each image. The file has no name in `folder`, and goes when the run ends.
    pub fn of(
        images: &[&MarkedImage],
        tiling: &Tiling,
        most: usize,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let cannot = || format!("cannot keep the training tiles in {}", folder.display());
        let file = Mutex::new(tempfile::tempfile_in(folder).with_context(cannot)?);
        let side = tiling.architecture.tile;
        let of_image = |image: &&MarkedImage| {
            let slide = image.open()?;
            let mut entries = Vec::new();
            let all = tiling.truth(image, &slide);
            for tile in tiling.tiles(&slide) {
                let moved = all.iter().map(|rect| rect.moved(tile.map(|span| -(span.start as f32))));
                let truth: Vec<Rect> = moved.filter(|&rect| !within([rect], side as f32).is_empty()).collect();
                if !truth.is_empty() && entries.len() < most {
                    let pixels = tiling.read(&slide, tile).with_context(|| image.path.display().to_string())?;
                    let histogram = colour_histogram(&pixels);
                    let mut file = file.lock().expect("writing does not panic");
                    entries.push(Entry { offset: file.stream_position()?, truth, histogram });
                    file.write_all(&pixels).with_context(cannot)?;
                }
            }
            progress.advance(1);
            Ok(entries)
        };
        let entries = bounded_map(images, of_image)?.into_iter().flatten().collect();
        Ok(Self { file, side, entries })
    }

    pub fn pixels(&self, entry: &Entry) -> Result<RgbImage> {
        let mut pixels = RgbImage::new(self.side, self.side);
        let mut file = self.file.lock().expect("reading does not panic");
        file.seek(SeekFrom::Start(entry.offset))?;
        file.read_exact(&mut pixels)?;
        Ok(pixels)
    }
}
