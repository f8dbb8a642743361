//! `candidates.safetensors`: all that detection found in one image. Every other file about its mitoses is made from
//! this one, without the image or the model.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Annotation;
use whyslide_predictions::{Detection, FadeMap, count_atypical};
use whyslide_slide::{Microns, Picture, Point, Region, Slide, Tissue, TissueMask};
use whyslide_store::{Decoded, Format, Precision, Tensors};

use crate::{
    count::CountedArea,
    folder::{ImageFolder, names::CANDIDATES},
    record::Record,
};

const FORMAT: Format = Format { kind: "file of candidates", version: 1 };

/// A figure's picture shows 26 µm: the cell and its nearest neighbours.
pub const PICTURE_PIXEL: Microns = Microns(0.23);
pub const PICTURE_SIDE: u32 = 112;
/// High, because a library is refitted from these pictures.
const PICTURE_QUALITY: u8 = 93;
/// A report has cards for at most this many calls, and this many borderline figures.
const MOST_CARDS: [usize; 2] = [300, 150];

#[derive(Clone)]
pub struct Findings {
    pub record: Record,
    /// Every candidate, best first.
    pub figures: Vec<Detection>,
    /// The whole image, small.
    pub overview: Picture,
    /// The overview, with what was not analysed greyed out.
    pub analysed: Picture,
    /// The tissue that was analysed.
    pub mask: TissueMask,
    /// The outlines that limited the count. 0.3.0 kept only their trace in the mask.
    pub region: Option<Arc<Region>>,
    pub annotations: Vec<Annotation>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    record: Record,
    /// The length of each feature vector.
    features: usize,
    figures: Vec<(Point, f32, Option<FadeMap>)>,
    #[serde(rename = "cover")]
    mask_step: [f64; 2],
}

pub fn picture_at(slide: &Slide, at: Point) -> Result<Picture> {
    Picture::encode(&slide.read(slide.around(at, PICTURE_PIXEL, PICTURE_SIDE))?, PICTURE_QUALITY)
}

impl Findings {
    /// The candidates that score at least the threshold.
    pub fn called(&self) -> &[Detection] {
        &self.figures[..self.figures.partition_point(|figure| figure.score >= self.record.settings.threshold)]
    }

    /// How many calls count as atypical, where the model can tell.
    pub fn atypical(&self) -> Option<usize> {
        count_atypical(self.figures.iter().map(|figure| figure.atypical), self.called().len())
    }

    /// The indices of the figures that get a card, in order. Where there are too many, those in the hotspot go first.
    pub fn carded(&self) -> Vec<usize> {
        let called = self.called().len();
        let mut carded = Vec::new();
        for (range, most) in [0..called, called..self.figures.len()].into_iter().zip(MOST_CARDS) {
            let (inside, outside): (Vec<_>, Vec<_>) =
                range.partition(|&index| self.record.hotspot.contains(self.figures[index].at));
            carded.extend(inside.into_iter().chain(outside).take(most));
        }
        carded.sort_unstable();
        carded
    }

    /// Bare glass of the image's size and scale.
    pub(crate) fn blank_slide(&self) -> Slide {
        Slide::blank((self.record.image.width, self.record.image.height), self.record.image.mpp)
    }

    /// The area that the model counted in.
    pub fn counted_area(&self) -> Result<CountedArea> {
        let slide = self.blank_slide();
        let tissue = Tissue::from_mask(&self.mask, &slide)?;
        Ok(CountedArea::restored(slide, tissue, self.record.tissue_mm2, self.region.clone()))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        let features = self.figures.first().map_or(0, |figure| figure.features.len());
        let values: Vec<f32> = self.figures.iter().flat_map(|figure| figure.features.iter().copied()).collect();
        tensors.put_floats("features", &[self.figures.len(), features], &values, Precision::Single);
        let atypical: Vec<f32> = self.figures.iter().filter_map(|figure| figure.atypical).collect();
        if !atypical.is_empty() {
            tensors.put_floats("atypical", &[atypical.len()], &atypical, Precision::Single);
        }
        tensors.put_bytes("overview", self.overview.0.clone());
        tensors.put_bytes("analysed", self.analysed.0.clone());
        tensors.put_bytes("cover", self.mask.png.clone());
        if let Some(region) = &self.region {
            // Outlines can be larger than a safetensors header may be.
            tensors.put_bytes("outlines", serde_json::to_vec(&(&**region, &self.annotations))?);
        }
        for (index, figure) in self.figures.iter().enumerate() {
            if let Some(picture) = &figure.picture {
                tensors.put_bytes(&format!("picture.{index}"), picture.0.clone());
            }
        }
        let figures = self.figures.iter().map(|figure| (figure.at, figure.score, figure.fade.clone())).collect();
        tensors.encode(FORMAT, &Header { record: self.record.clone(), features, figures, mask_step: self.mask.step })
    }

    pub fn decode(file: &[u8]) -> Result<Self> {
        let Decoded { tensors, settings: Header { record, features, figures, mask_step }, .. } =
            Tensors::decode(file, FORMAT)?;
        let values = tensors.floats("features", &[figures.len(), features])?;
        let atypical =
            tensors.contains("atypical").then(|| tensors.floats("atypical", &[figures.len()])).transpose()?;
        let picture = |name: &str| tensors.bytes(name).map(|bytes| Picture(bytes.into()));
        let figures = figures.into_iter().enumerate().map(|(index, (at, score, fade))| Detection {
            picture: picture(&format!("picture.{index}")).ok(),
            fade,
            atypical: atypical.as_ref().map(|all| all[index]),
            ..Detection::new(at, score, values[index * features..][..features].into())
        });
        let outlines: Option<(Region, Vec<Annotation>)> =
            tensors.bytes("outlines").ok().map(serde_json::from_slice).transpose()?;
        let (region, annotations) = outlines.unzip();
        Ok(Self {
            record,
            figures: figures.collect(),
            overview: picture("overview")?,
            analysed: picture("analysed")?,
            mask: TissueMask { step: mask_step, png: tensors.bytes("cover")?.into() },
            region: region.map(Arc::new),
            annotations: annotations.unwrap_or_default(),
        })
    }

    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let path = folder.file(CANDIDATES);
        Self::decode(&whyslide_store::read(&path)?).with_context(|| format!("cannot use {}", path.display()))
    }
}
