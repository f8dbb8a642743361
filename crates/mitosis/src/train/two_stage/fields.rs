//! The training images in memory, and the cells in them to learn from. Places are in microns.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use whyslide_dataset::{
    Label, MarkedImage, MitosisKind,
    augment::{MeanDensity, Piece, Stencil},
};
use whyslide_slide::{Point, RgbImage, Scale, Slide, View};

/// A field at least this wide and high can fill a sample with its own tissue.
const LARGE: f32 = 64.;
/// Nearer than this to a marked mitosis, a place could be part of it.
const CLEARANCE: f32 = 9.5;
/// Nearer than this to a small field's edge, too little of a cell shows.
pub(super) const INSET: f32 = 5.;

/// An image that is not exhaustive and is narrower than this, in microns, was cut out around its marks.
const NARROWEST_ORDINARY: f64 = 128.;

pub(super) type Place = [f32; 2];

pub(super) fn distance(a: Place, b: Place) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// What the cells without a mark are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unmarked {
    /// Every mitosis is marked.
    Negative,
    /// Nobody looked for every mitosis, but in an ordinary field very few cells are one.
    LikelyNegative,
    /// A crop around a chosen cell, which often has further mitoses beside it.
    Unknown,
}

impl Unmarked {
    fn of(image: &MarkedImage, view: View) -> Self {
        if image.exhaustive {
            Self::Negative
        } else if f64::from(view.width.min(view.height)) * view.pixel.0 >= NARROWEST_ORDINARY {
            Self::LikelyNegative
        } else {
            Self::Unknown
        }
    }
}

pub(super) struct Field {
    pixels: Arc<RgbImage>,
    pub mpp: f32,
    pub density: MeanDensity,
    pub mitoses: Vec<Place>,
    pub lookalikes: Vec<Place>,
    pub unmarked: Unmarked,
    /// The image's central mitosis and its kind, where that is known and lies in this field.
    pub central: Option<(Place, MitosisKind)>,
}

impl Field {
    /// With those of the image's marks that lie in the view.
    pub fn read(slide: &Slide, view: View, image: &MarkedImage) -> Result<Self> {
        let pixels = Arc::new(slide.read(view)?);
        let [from, to] = slide.corners(view);
        let scale = slide.scale();
        let place = |at: Point| {
            let at = slide.nearest(at);
            let is_inside = (from.x - 1.0..=to.x + 1.).contains(&at.x) && (from.y - 1.0..=to.y + 1.).contains(&at.y);
            is_inside.then_some([((at.x - from.x) * scale.x) as f32, ((at.y - from.y) * scale.y) as f32])
        };
        let places =
            |label| image.marks.iter().filter(|mark| mark.label == label).filter_map(|mark| place(mark.at)).collect();
        let (width, height) = slide.size();
        let off_centre = |at: &Point| (at.x - f64::from(width) / 2.).hypot(at.y - f64::from(height) / 2.);
        let central = image.mitoses().min_by(|a, b| off_centre(a).total_cmp(&off_centre(b)));
        Ok(Self {
            density: MeanDensity::of(&pixels),
            pixels,
            mpp: view.pixel.0 as f32,
            mitoses: places(Label::Mitosis),
            lookalikes: places(Label::NonMitosis),
            unmarked: Unmarked::of(image, view),
            central: central.and_then(place).zip(image.kind.clone()),
        })
    }

    pub fn slide(&self) -> Slide {
        Slide::from_pixels(self.pixels.clone(), Scale::square(self.mpp.into()))
    }

    pub fn size(&self) -> [f32; 2] {
        [self.pixels.width(), self.pixels.height()].map(|pixels| pixels as f32 * self.mpp)
    }

    pub fn is_large(&self) -> bool {
        self.size().iter().all(|&side| side >= LARGE)
    }

    /// Whether an unmarked cell at this place can be taken for a negative.
    pub fn is_negative(&self, place: Place) -> bool {
        let shows = self.is_large() || place.iter().zip(self.size()).all(|(&at, side)| at.min(side - at) >= INSET);
        shows
            && self.unmarked != Unmarked::Unknown
            && self.mitoses.iter().all(|&mitosis| distance(mitosis, place) >= CLEARANCE)
    }

    /// Anywhere at least `inset` from the edges, as far as the size allows.
    pub fn anywhere(&self, inset: f32, rng: &mut impl Rng) -> Place {
        self.size().map(|side| side / 2. + (side / 2. - inset).max(0.) * rng.random_range(-1.0..1.))
    }

    pub fn piece(&self, in_field: Place, on_canvas: Place, rng: &mut impl Rng) -> Piece<'_> {
        Piece::random(&self.pixels, self.mpp, in_field, on_canvas, rng)
    }

    pub fn stencil(&self, centre: Place, radius: f32) -> Stencil {
        Stencil { centre, radius, bounds: [0., 0., self.size()[0], self.size()[1]] }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub field: usize,
    pub at: Place,
}

/// One dataset.
pub(super) struct Source {
    pub fields: Vec<usize>,
    cases: usize,
    pub mitoses: Vec<Spot>,
    pub lookalikes: Vec<Spot>,
}

pub(super) struct Fields {
    pub all: Vec<Field>,
    pub sources: Vec<Source>,
    /// The fields that can serve as backgrounds.
    large: Vec<usize>,
}

impl Fields {
    /// `fields` has those of each image.
    pub fn new(images: &[&MarkedImage], fields: Vec<Vec<Field>>) -> Self {
        let images: Vec<_> =
            images.iter().zip(&fields).flat_map(|(image, fields)| fields.iter().map(move |_| image)).collect();
        let all: Vec<Field> = fields.into_iter().flatten().collect();
        let indices: Vec<usize> = (0..all.len()).collect();
        let source = |fields: &[usize]| {
            let spots = |places: fn(&Field) -> &[Place]| {
                fields.iter().flat_map(|&field| places(&all[field]).iter().map(move |&at| Spot { field, at })).collect()
            };
            Source {
                fields: fields.into(),
                cases: fields.iter().map(|&field| &images[field].case).collect::<HashSet<_>>().len(),
                mitoses: spots(|field| &field.mitoses),
                lookalikes: spots(|field| &field.lookalikes),
            }
        };
        let sources = indices.chunk_by(|&a, &b| images[a].source == images[b].source).map(source).collect();
        let large: Vec<usize> = indices.iter().copied().filter(|&index| all[index].is_large()).collect();
        Self { large: if large.is_empty() { indices } else { large }, sources, all }
    }

    /// Larger sources come up more often, but far less than in proportion: variety is what carries over.
    pub fn source(&self, rng: &mut impl Rng) -> usize {
        let weight =
            |&index: &usize| ((self.sources[index].mitoses.len() + self.sources[index].fields.len()) as f32).sqrt();
        *(0..self.sources.len()).collect::<Vec<_>>().choose_weighted(rng, weight).expect("every source has a field")
    }

    /// A source of whole fields, which hold most of the hard negatives. One with more cases comes up more often.
    pub fn large_source(&self, rng: &mut impl Rng) -> usize {
        let weight = |&index: &usize| {
            let source = &self.sources[index];
            f32::from(self.all[source.fields[0]].is_large()) * (source.cases as f32).cbrt()
        };
        let chosen = (0..self.sources.len()).collect::<Vec<_>>().choose_weighted(rng, weight).copied();
        chosen.unwrap_or_else(|_| self.source(rng))
    }

    pub fn background(&self, rng: &mut impl Rng) -> &Field {
        &self.all[*self.large.choose(rng).expect("there is a field")]
    }

    /// Any field of a source.
    pub fn field_of(&self, source: usize, rng: &mut impl Rng) -> usize {
        *self.sources[source].fields.choose(rng).expect("every source has a field")
    }

    /// The colour of any field, to restain a sample with.
    pub fn style(&self, rng: &mut impl Rng) -> MeanDensity {
        self.all[self.field_of(self.source(rng), rng)].density
    }
}
