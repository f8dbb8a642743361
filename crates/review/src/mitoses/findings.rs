//! What detection found in one image, kept so that it can be explained again without the image or the model.

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whyslide_predictions::{Detection, FadeMap, Hotspot};
use whyslide_slide::{Microns, Picture, Point, Scale, Slide, Tissue, TissueMask};
use whyslide_store::{Decoded, Format, Precision, Tensors, write_whole};

use super::density::{analysed, cover_in};
use crate::{
    ImageFolder,
    page::{OVERVIEW_QUALITY, overview},
};

const FILE: &str = "candidates.safetensors";
const FORMAT: Format = Format { kind: "file of candidates", version: 1 };

/// A figure's picture shows 26 µm: the cell and its nearest neighbours.
pub const PICTURE_PIXEL: Microns = Microns(0.23);
pub const PICTURE_SIDE: u32 = 112;
/// High, because a library is refitted from these pictures.
const PICTURE_QUALITY: u8 = 93;
/// A report has cards for at most this many accepted figures, and this many borderline ones.
const MOST_CARDS: [usize; 2] = [300, 150];
/// Pictures kept beyond those of the cards, as examples for a library.
const MOST_SPARE_PICTURES: usize = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    pub threshold: f32,
    pub floor: f32,
    /// Of the hotspot window asked for.
    pub area_mm2: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The input's file name.
    pub image: String,
    /// Identifies the input's contents.
    pub fingerprint: String,
    pub painted: bool,
    pub width: u32,
    pub height: u32,
    pub mpp: Scale,
    /// What QuPath's coordinates are less than these.
    pub offset: Point,
    /// The name of the file of polygons that limited the analysis.
    pub region: Option<String>,
    /// Why the count should not be trusted.
    pub warning: Option<String>,
    /// The model's hash.
    pub model: String,
    pub precision: whyslide_predictions::Precision,
    pub settings: RunSettings,
    pub tissue_mm2: f64,
    pub hotspot: Hotspot,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    pub at: Point,
    pub score: f32,
    pub features: Vec<f32>,
    pub picture: Option<Picture>,
    /// Made for a few figures only, since it takes many passes.
    pub fade: Option<FadeMap>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    pub record: Record,
    /// Every candidate at or above the floor, best first.
    pub figures: Vec<Figure>,
    pub overview: Picture,
    /// The overview, with what was not analysed greyed out.
    pub analysed: Picture,
    cover: Option<TissueMask>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    record: Record,
    features: usize,
    figures: Vec<(Point, f32, Option<FadeMap>)>,
    /// The size of the tissue mask's cells. Version 0.1.0 kept no mask.
    cover: Option<[f64; 2]>,
}

pub fn picture_at(slide: &Slide, at: Point) -> Result<Picture> {
    Picture::encode(&slide.read(slide.around(at, PICTURE_PIXEL, PICTURE_SIDE))?, PICTURE_QUALITY)
}

impl Findings {
    /// Takes the pictures that the report and a library will need.
    pub fn new(record: Record, candidates: Vec<Detection>, slide: &Slide, tissue: &Tissue) -> Result<Self> {
        let figures = candidates.into_iter().map(|Detection { at, score, features, .. }| Figure {
            at,
            score,
            features,
            picture: None,
            fade: None,
        });
        let mut findings = Self {
            record,
            figures: figures.collect(),
            overview: Picture::default(),
            analysed: Picture::default(),
            cover: Some(tissue.to_mask()?),
        };
        let (carded, stride) = (findings.carded(), findings.figures.len().div_ceil(MOST_SPARE_PICTURES));
        let wanted = findings
            .figures
            .par_iter_mut()
            .enumerate()
            .filter(|(index, _)| index % stride == 0 || carded.contains(index));
        let take =
            |(_, figure): (_, &mut Figure)| picture_at(slide, figure.at).map(|picture| figure.picture = Some(picture));
        let maps = || {
            let plain = overview(slide)?;
            anyhow::Ok(
                [&plain, &analysed(&plain, slide, tissue)].map(|pixels| Picture::encode(pixels, OVERVIEW_QUALITY)),
            )
        };
        let (maps, taken) = rayon::join(maps, || wanted.try_for_each(take));
        let [overview, analysed] = taken.and(maps)?;
        Ok(Self { overview: overview?, analysed: analysed?, ..findings })
    }

    /// What was analysed.
    pub fn cover(&self) -> Result<TissueMask> {
        self.cover.clone().map_or_else(|| cover_in(&self.analysed.decode()?, &self.record), Ok)
    }

    pub fn accepted(&self) -> &[Figure] {
        &self.figures[..self.figures.partition_point(|figure| figure.score >= self.record.settings.threshold)]
    }

    /// The figures that get a card, in order. Where there are too many, those in the hotspot go first.
    pub fn carded(&self) -> Vec<usize> {
        let accepted = self.accepted().len();
        let kinds = [0..accepted, accepted..self.figures.len()].into_iter().zip(MOST_CARDS);
        let mut carded: Vec<usize> = (kinds.flat_map(|(range, most)| {
            let (inside, outside): (Vec<_>, Vec<_>) =
                range.partition(|&index| self.record.hotspot.contains(self.figures[index].at));
            inside.into_iter().chain(outside).take(most)
        }))
        .collect();
        carded.sort_unstable();
        carded
    }

    pub fn save(&self, folder: &ImageFolder) -> Result<()> {
        let mut tensors = Tensors::default();
        let features = self.figures.first().map_or(0, |figure| figure.features.len());
        let values: Vec<f32> = self.figures.iter().flat_map(|figure| figure.features.iter().copied()).collect();
        tensors.put_floats("features", &[self.figures.len(), features], &values, Precision::Single);
        tensors.put_bytes("overview", self.overview.0.clone());
        tensors.put_bytes("analysed", self.analysed.0.clone());
        self.cover.iter().for_each(|cover| tensors.put_bytes("cover", cover.png.clone()));
        for (index, figure) in self.figures.iter().enumerate() {
            if let Some(picture) = &figure.picture {
                tensors.put_bytes(&format!("picture.{index}"), picture.0.clone());
            }
        }
        let figures = self.figures.iter().map(|figure| (figure.at, figure.score, figure.fade.clone())).collect();
        let cover = self.cover.as_ref().map(|cover| cover.step);
        write_whole(
            &folder.file(FILE),
            tensors.encode(FORMAT, &Header { record: self.record.clone(), features, figures, cover })?,
        )
    }

    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let path = &folder.file(FILE);
        let decode = |file: &[u8]| -> Result<Self> {
            let Decoded { tensors, settings: Header { record, features, figures, cover }, .. } =
                Tensors::decode(file, FORMAT)?;
            let values = tensors.floats("features", &[figures.len(), features])?;
            let picture = |name: &str| tensors.bytes(name).map(|bytes| Picture(bytes.into()));
            let figures = figures.into_iter().enumerate().map(|(index, (at, score, fade))| {
                let picture = picture(&format!("picture.{index}")).ok();
                Figure { at, score, features: values[index * features..][..features].into(), picture, fade }
            });
            Ok(Self {
                record,
                figures: figures.collect(),
                overview: picture("overview")?,
                analysed: picture("analysed")?,
                cover: cover
                    .map(|step| tensors.bytes("cover").map(|png| TissueMask { step, png: png.into() }))
                    .transpose()?,
            })
        };
        decode(&whyslide_store::read(path)?).with_context(|| format!("cannot use {}", path.display()))
    }
}
