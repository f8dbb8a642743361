//! One image to work on, from a file or from memory.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use whyslide_fade as fade;
use whyslide_results::{file_name, names::SAVED_PIXELS};
use whyslide_slide::{GivenScale, Microns, Point, Pyramid, RgbImage, Scale, Slide, View, encode_png};
use whyslide_store::{file_fingerprint, fingerprint, modification_stamp, write_whole_if_absent};

const MOST_READ_PIXELS: u64 = 1 << 30;
const MOST_FADED_PIXELS: u64 = 1 << 24;
/// How far from the image's corner a rectangle may reach, in full-resolution pixels.
const FARTHEST: f64 = (1 << 21) as f64;

#[derive(Clone)]
enum Origin {
    /// With its size and time of change when it was opened.
    File(PathBuf, String),
    Memory(Arc<RgbImage>),
}

/// An image or a whole slide. Clones share their pixels.
///
/// ```
/// use whyslide::{Image, dataset::paint, slide::Point};
///
/// let image = Image::from_pixels(paint(400, 300, 0).pixels, Some(0.25))?;
/// let at_20x = image.read(Point { x: 100., y: 50. }, (64, 64), Some(0.5))?;
/// assert_eq!((image.size(), at_20x.dimensions()), ((400, 300), (64, 64)));
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Image {
    origin: Origin,
    given: GivenScale,
    pub(crate) pyramid: Pyramid,
}

impl Image {
    /// Reads the file's headers. The scale may stay unknown, until some work needs it.
    pub fn open(path: impl AsRef<Path>, given: GivenScale) -> Result<Self> {
        let path = path.as_ref();
        let pyramid = Pyramid::open(path, given).with_context(|| path.display().to_string())?;
        // The working folder may change while the image is kept.
        Ok(Self { origin: Origin::File(std::path::absolute(path)?, modification_stamp(path)), given, pyramid })
    }

    /// `mpp` is microns per pixel.
    pub fn from_pixels(pixels: RgbImage, mpp: Option<f64>) -> Result<Self> {
        ensure!(pixels.width().min(pixels.height()) > 0, "the image has no pixels");
        let given = GivenScale { mpp, overrides: false };
        let pixels = Arc::new(pixels);
        let pyramid = Pyramid::from_pixels(pixels.clone(), given.reconcile(None, "")?);
        Ok(Self { origin: Origin::Memory(pixels), given, pyramid })
    }

    /// The file, unless the image is in memory.
    pub fn path(&self) -> Option<&Path> {
        if let Origin::File(path, _) = &self.origin { Some(path) } else { None }
    }

    /// Width and height in full-resolution pixels.
    pub fn size(&self) -> (u32, u32) {
        self.pyramid.size()
    }

    /// Microns per full-resolution pixel, if known.
    pub fn scale(&self) -> Option<Scale> {
        self.pyramid.scale()
    }

    /// What was said of the scale when the image was opened.
    pub fn given_scale(&self) -> GivenScale {
        self.given
    }

    /// What results and messages call it.
    pub(crate) fn name(&self) -> String {
        self.path().map_or(SAVED_PIXELS.into(), file_name)
    }

    /// Identifies the file's contents, or the pixels in memory.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        match &self.origin {
            Origin::File(path, _) => file_fingerprint(path),
            Origin::Memory(pixels) => Ok(fingerprint([&pixels.width().to_le_bytes()[..], pixels])),
        }
    }

    /// The fingerprint by which saved results know it. For an image in memory, that is of the file that it becomes.
    pub(crate) fn saved_fingerprint(&self) -> Result<String> {
        match &self.origin {
            Origin::File(path, _) => file_fingerprint(path),
            Origin::Memory(_) => file_fingerprint(&self.file_in(tempfile::tempdir()?.path(), SAVED_PIXELS)?),
        }
    }

    /// For reads that are measured in the image's own pixels, to which any scale gives the same result.
    fn at_any_scale(&self) -> Slide {
        self.pyramid.with_scale(self.scale().unwrap_or(Scale::square(1.)))
    }

    /// A rectangle of `size` pixels of `mpp` microns each, or else of the image's own. Its top left `corner` is in
    /// full-resolution pixels, and what lies outside the image is white.
    pub fn read(&self, corner: Point, (width, height): (u32, u32), mpp: Option<f64>) -> Result<RgbImage> {
        let slide = if mpp.is_some() { self.pyramid.scaled()? } else { self.at_any_scale() };
        let own = slide.scale().x;
        let view = View { origin: corner, pixel: Microns(mpp.unwrap_or(own)), width, height };
        ensure!((1..=MOST_READ_PIXELS).contains(&view.pixels()), "a read gives 1 to {MOST_READ_PIXELS} pixels");
        ensure!((1. / 64.0..=4096.).contains(&(view.pixel.0 / own)), "mpp is too far from the image's {own}");
        let reach = slide.corners(view).into_iter().flat_map(|corner| [corner.x, corner.y]);
        ensure!(reach.map(f64::abs).all(|at| at <= FARTHEST), "the rectangle lies far outside any slide");
        // Pixels that are not square stay as they are, unless a scale is asked for.
        if mpp.is_some() { slide.read(view) } else { self.pyramid.read_for_display(corner, [1.; 2], [width, height]) }
    }

    /// The whole image, with at most `side` pixels across and down.
    pub fn thumbnail(&self, side: u32) -> Result<RgbImage> {
        ensure!((1..=1 << 15).contains(&side), "a thumbnail has 1 to 32768 px a side");
        let slide = self.at_any_scale();
        let (width, height) = slide.size();
        let scale = slide.scale();
        let longest = (f64::from(width) * scale.x).max(f64::from(height) * scale.y);
        slide.read(slide.whole(Microns((longest / f64::from(side)).max(scale.mpp()))))
    }

    /// All its pixels, for a [`FadeMap`](crate::fade::FadeMap).
    pub fn for_fading(&self) -> Result<fade::Image> {
        let (width, height) = self.size();
        ensure!(
            u64::from(width) * u64::from(height) <= MOST_FADED_PIXELS,
            "at {width} × {height} px, the image is too large for a pass of the model per patch: read a part of it"
        );
        let pixels = self.read(Point { x: 0., y: 0. }, (width, height), None)?;
        Ok(fade::Image::from_bytes(width as usize, height as usize, &pixels))
    }

    /// The image's file. One in memory is first written into `folder`, under a name made from its pixels.
    pub(crate) fn file_in(&self, folder: &Path, prefix: &str) -> Result<PathBuf> {
        match &self.origin {
            Origin::File(path, modified) => {
                ensure!(*modified == modification_stamp(path), "{} has changed since it was opened", path.display());
                Ok(path.clone())
            }
            Origin::Memory(pixels) => {
                let file = encode_png(pixels)?;
                let path = folder.join(format!("{prefix}-{}.png", &fingerprint([&file[..]])[..12]));
                write_whole_if_absent(&path, file).map(|()| path)
            }
        }
    }
}
