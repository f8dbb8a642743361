//! Applies a picture's orientation tag.

use anyhow::Result;
use image::{
    DynamicImage, RgbImage,
    metadata::Orientation::{self, *},
};

use crate::{
    source::{Excerpt, Level, Reader, Source, StatedScale},
    units::Scale,
};

struct Upright {
    stored: Source,
    orientation: Orientation,
}

/// The full-resolution level of `stored`, turned upright.
pub(super) fn turn(stored: Source, orientation: Orientation) -> Source {
    let (size, scale) = size_and_scale(orientation, stored.size(), stored.scale);
    Source::new(&stored.format.clone(), vec![Level::of(size, size)], scale, Upright { stored, orientation })
}

/// The size and scale of the upright image, from those of the stored one.
pub(super) fn size_and_scale(
    orientation: Orientation,
    size: (u32, u32),
    scale: Option<StatedScale>,
) -> ((u32, u32), Option<StatedScale>) {
    if !swaps_axes(orientation) {
        return (size, scale);
    }
    ((size.1, size.0), scale.map(|(Scale { x, y }, field)| (Scale { x: y, y: x }, field)))
}

fn swaps_axes(orientation: Orientation) -> bool {
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

impl Reader for Upright {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let mut spans = [(excerpt.left, excerpt.width), (excerpt.top, excerpt.height)];
        if swaps_axes(self.orientation) {
            spans.reverse();
        }
        let [(mut left, width), (mut top, height)] = spans;
        if matches!(self.orientation, FlipHorizontal | Rotate180 | Rotate270 | Rotate270FlipH) {
            left = i64::from(self.stored.size().0) - left - i64::from(width);
        }
        if matches!(self.orientation, FlipVertical | Rotate180 | Rotate90 | Rotate270FlipH) {
            top = i64::from(self.stored.size().1) - top - i64::from(height);
        }
        let mut stored = Excerpt::new(left, top, width, height);
        self.stored.reader.read(level, &mut stored)?;
        let pixels = RgbImage::from_raw(width, height, stored.pixels).expect("the excerpt has that size");
        let mut image = DynamicImage::from(pixels);
        image.apply_orientation(self.orientation);
        excerpt.pixels = image.into_bytes();
        Ok(())
    }
}
