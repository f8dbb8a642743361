//! Cuts a labelled image into fields. A large one gives a bounded sample, so memory does not grow with the slide.

use anyhow::{Context, Result};
use rand::{Rng, seq::SliceRandom};
use whyslide_dataset::MarkedImage;
use whyslide_slide::{Microns, Point, Slide, Tissue, View};

use super::fields::Field;
use crate::train::run::ImageSize;

/// Finer images are reduced to this, in µm/px: the networks make no use of finer detail.
const FINEST_MPP: f64 = 0.22;
/// The side of the fields of tissue that are sampled from a large image, in pixels.
const TISSUE_SIDE: u32 = 768;
/// The side of the fields around its other marks.
const MARK_SIDE: u32 = 144;

/// How many pixels to keep of each image, so that all of them take about 2 GB.
pub(super) fn allowance(sizes: &[ImageSize]) -> u64 {
    let least = 4 * u64::from(TISSUE_SIDE).pow(2);
    let most = 48 << 20;
    let fits = |each: &u64| sizes.iter().map(|size| size.pixels.min(*each)).sum::<u64>() <= 700 << 20;
    std::iter::successors(Some(most), |each| Some(each * 7 / 8))
        .take_while(|&each| each > least)
        .find(fits)
        .unwrap_or(least)
}

pub(super) fn fields_of(image: &MarkedImage, allowance: u64, rng: &mut impl Rng) -> Result<Vec<Field>> {
    let slide = image.open()?;
    let mut cut = || {
        let whole = slide.whole(Microns(slide.scale().x.min(slide.scale().y).max(FINEST_MPP)));
        let is_small = whole.pixels() <= allowance;
        let views = if is_small { vec![whole] } else { sample(image, &slide, whole, allowance, rng)? };
        views.into_iter().map(|view| Field::read(&slide, view, image)).collect::<Result<_>>()
    };
    cut().with_context(|| image.path.display().to_string())
}

/// Random fields of tissue, for negatives and backgrounds, and then one around each mark outside those.
fn sample(image: &MarkedImage, slide: &Slide, whole: View, allowance: u64, rng: &mut impl Rng) -> Result<Vec<View>> {
    let square = |(x, y): (u32, u32), side: u32| {
        let (width, height) = (side.min(whole.width), side.min(whole.height));
        slide.part(whole, (x.min(whole.width - width), y.min(whole.height - height)), (width, height))
    };
    let tissue = Tissue::of(slide)?;
    let corners = (0..whole.height)
        .step_by(TISSUE_SIDE as usize)
        .flat_map(|y| (0..whole.width).step_by(TISSUE_SIDE as usize).map(move |x| (x, y)));
    let mut views: Vec<View> = corners
        .map(|corner| square(corner, TISSUE_SIDE))
        .filter(|&view| tissue.extent_within(slide.corners(view)).is_some())
        .collect();
    views.shuffle(rng);
    views.truncate((allowance / u64::from(TISSUE_SIDE).pow(2)) as usize);

    let is_inside =
        |at: Point, [from, to]: [Point; 2]| (from.x..to.x).contains(&at.x) && (from.y..to.y).contains(&at.y);
    let outside = image.marks.iter().filter(|mark| !views.iter().any(|&view| is_inside(mark.at, slide.corners(view))));
    let start = |pixels: f64, mpp: f64| ((pixels * mpp / whole.pixel.0) as u32).saturating_sub(MARK_SIDE / 2);
    let around: Vec<View> = outside
        .map(|mark| square((start(mark.at.x, slide.scale().x), start(mark.at.y, slide.scale().y)), MARK_SIDE))
        .collect();
    Ok([views, around].concat())
}
