use anyhow::{Result, ensure};
use whyslide_nn::Frozen;
use whyslide_slide::{Microns, Point, RgbImage, Scale, Slide, Tissue, in_lanes};

use crate::{
    Model, Settings, classifier,
    finder::{self, Tile},
    nearby::suppress,
};

/// The halves of an anaphase or telophase are one figure.
const FIGURE_SPACING: Microns = Microns(10.);

/// A place that scored at least the floor.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub at: Point,
    pub score: f32,
    pub features: Vec<f32>,
}

/// A model, ready to run.
pub struct Detector {
    pub settings: Settings,
    /// The longest side of the finder's tiles, in its pixels. It changes memory and speed, not results.
    pub tile: u32,
    pub(crate) finder: Frozen,
    pub(crate) classifier: Frozen,
}

impl Detector {
    pub fn new(model: &Model) -> Self {
        let (finder, classifier) = rayon::join(|| Frozen::new(&model.finder), || Frozen::new(&model.classifier));
        Self { settings: model.settings.clone(), tile: finder::TILE, finder, classifier }
    }

    /// The candidates in the tissue, best first. `advance` is told each share of the work done.
    pub fn detect(&self, slide: &Slide, tissue: &Tissue, advance: &(dyn Fn(f64) + Sync)) -> Result<Vec<Candidate>> {
        self.settings.admit(slide.scale())?;
        let tiles =
            finder::tiles(slide, self.settings.finder_pixel, self.tile, |corners| tissue.extent_within(corners));
        let in_tile = |tile: &Tile| {
            let peaks = finder::find_in_tile(&self.finder, &self.settings, slide, tile)?;
            let places: Vec<Point> = peaks.iter().map(|peak| peak.at).filter(|&at| tissue.holds(at)).collect();
            classifier::judge(&self.classifier, &self.settings, slide, &places)
                .inspect(|_| advance(1. / tiles.len() as f64))
        };
        let candidates = in_lanes(&tiles, in_tile)?.concat();
        Ok(suppress(candidates, slide.scale(), FIGURE_SPACING, |candidate| (candidate.at, candidate.score)))
    }

    /// The classifier's crop from the centre of a picture.
    pub(crate) fn crop_of(&self, picture: &RgbImage, pixel: Microns) -> Result<RgbImage> {
        let centre = Point { x: f64::from(picture.width()) / 2., y: f64::from(picture.height()) / 2. };
        let slide = Slide::from_pixels(picture.clone(), Scale::square(pixel.0));
        slide.read(slide.around(centre, self.settings.classifier_pixel, classifier::CROP as u32))
    }

    /// The score and features of the cell at the centre of each picture, whose pixels have that size.
    pub fn judge_pictures(&self, pictures: &[RgbImage], pixel: Microns) -> Result<Vec<(f32, Vec<f32>)>> {
        let crops = pictures.iter().map(|picture| self.crop_of(picture, pixel)).collect::<Result<Vec<_>>>()?;
        let features = classifier::features(
            &self.classifier,
            &self.settings,
            &crops.iter().collect::<Vec<_>>(),
            0..self.settings.views,
        );
        Ok(features.into_iter().map(|features| (classifier::score(&features), features)).collect())
    }
}

impl Settings {
    /// Refuses an image too coarse to show mitoses.
    pub fn admit(&self, scale: Scale) -> Result<()> {
        let (mpp, coarsest) = (scale.x.max(scale.y), self.coarsest_pixel.0);
        ensure!(
            mpp <= coarsest,
            "at {mpp:.3} µm/px the image is too coarse to show mitoses: they need {coarsest} or finer (20× or 40×)"
        );
        Ok(())
    }
}
