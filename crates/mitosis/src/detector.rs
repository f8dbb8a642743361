//! One interface to either kind of detector.

use anyhow::{Result, bail};
use whyslide_dataset::MarkedImage;
use whyslide_fade::Image;
use whyslide_nn::Frozen;
use whyslide_predictions::{
    Detection, Precision,
    scoring::{HIT_RADIUS, Matching},
};
use whyslide_slide::{Microns, Point, RgbImage, Scale, Slide, Tissue};

use crate::{
    classifier::{self, CROP, HIDDEN},
    finder,
    logistic::sigmoid,
    model::{Model, Networks},
    paper::scoring::HIT_OVERLAP,
    settings::Settings,
};

/// A model, ready to run.
pub struct Detector {
    pub settings: Settings,
    /// The longest side of the default finder's tiles, in its pixels. It changes memory and speed, not results.
    pub tile: u32,
    pub(crate) networks: Networks<Frozen>,
}

impl Detector {
    pub fn new(model: &Model) -> Self {
        let networks = match &model.networks {
            Networks::TwoStage(networks) => Networks::TwoStage(networks.frozen()),
            Networks::FasterRcnn(network) => Networks::FasterRcnn(network.frozen()),
        };
        Self { settings: model.settings.clone(), tile: finder::TILE, networks }
    }

    /// The candidates in the tissue, best first. `advance` is told each share of the work done.
    pub fn detect(&self, slide: &Slide, tissue: &Tissue, advance: &(dyn Fn(f64) + Sync)) -> Result<Vec<Detection>> {
        self.settings.admit(slide.scale())?;
        match &self.networks {
            Networks::TwoStage(networks) => networks.detect(self.settings.floor, self.tile, slide, tissue, advance),
            Networks::FasterRcnn(network) => network.detect(self.settings.floor, slide, tissue, advance),
        }
    }

    /// Whether the finder proposes a place that would be a hit on this one. Faster R-CNN has no finder, and counts as
    /// looking everywhere.
    pub fn proposes(&self, slide: &Slide, at: Point) -> Result<bool> {
        let Networks::TwoStage(networks) = &self.networks else { return Ok(true) };
        Ok(!finder::find_near(&networks.finder, &networks.settings, slide, at, HIT_RADIUS)?.is_empty())
    }

    /// The image's candidates, matched to its marks by the paper's rule.
    pub fn matching_by_overlap(&self, image: &MarkedImage) -> Result<Matching> {
        let Networks::FasterRcnn(network) = &self.networks else {
            bail!("the default detector finds points, not boxes")
        };
        Ok(network.boxes_in(image, &self.settings, self.settings.floor)?.matching(HIT_OVERLAP, 0.))
    }

    pub fn precision(&self) -> Precision {
        let is_int8 = matches!(&self.networks, Networks::TwoStage(networks) if networks.classifier.is_quantized());
        if is_int8 { Precision::Int8 } else { Precision::F32 }
    }

    /// The size of a pixel in the crops by which single cells are classified.
    pub(crate) fn crop_pixel(&self) -> Microns {
        match &self.networks {
            Networks::TwoStage(networks) => networks.settings.classifier_pixel,
            Networks::FasterRcnn(network) => network.settings.pixel,
        }
    }

    /// The crop from the centre of a picture.
    pub(crate) fn crop_of(&self, picture: &RgbImage, pixel: Microns) -> Result<RgbImage> {
        let centre = Point { x: f64::from(picture.width()) / 2., y: f64::from(picture.height()) / 2. };
        let slide = Slide::from_pixels(picture.clone(), Scale::square(pixel.0));
        match &self.networks {
            Networks::TwoStage(networks) => classifier::crop(&networks.settings, &slide, centre),
            Networks::FasterRcnn(_) => slide.read(slide.around(centre, self.crop_pixel(), CROP as u32)),
        }
    }

    /// The score and features of the cell at the centre of each picture, whose pixels have that size.
    pub fn classify_pictures(&self, pictures: &[RgbImage], pixel: Microns) -> Result<Vec<(f32, Vec<f32>)>> {
        let crops = pictures.iter().map(|picture| self.crop_of(picture, pixel)).collect::<Result<Vec<_>>>()?;
        Ok(match &self.networks {
            Networks::TwoStage(two) => {
                let all =
                    classifier::classify(&two.classifier, &two.settings, &crops, two.settings.more_views_from(0.));
                all.iter().map(|outputs| (outputs.score(), outputs.features())).collect()
            }
            Networks::FasterRcnn(network) => {
                let pixels: Vec<u8> = crops.into_iter().flat_map(RgbImage::into_raw).collect();
                network.classify(&pixels).into_iter().map(|(logit, features)| (sigmoid(logit), features)).collect()
            }
        })
    }

    /// The logit of each crop, from a single view.
    pub(crate) fn logits(&self, crops: &[Image]) -> Vec<f32> {
        let pixels = Image::stacked(crops);
        match &self.networks {
            Networks::TwoStage(two) => {
                let pixels: Vec<u8> = pixels.iter().map(|level| (level + 0.5) as u8).collect();
                let hidden = classifier::infer(&two.classifier, &pixels, two.settings.normalisation);
                hidden.chunks(HIDDEN).map(classifier::logit).collect()
            }
            Networks::FasterRcnn(network) => network.classify(&pixels).into_iter().map(|(logit, _)| logit).collect(),
        }
    }
}
