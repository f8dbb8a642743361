//! Bags (images with one label each) in memory, at the scale that a model works at.

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use whyslide_dataset::Bag;
use whyslide_fade::{Image, grid};
use whyslide_job::bounded_map;
use whyslide_slide::{GivenScale, Mask, Microns, Pyramid, RgbImage, Scale, Slide, Tissue, View, inspect, read_mask};

/// An image up to this size is scored whole, in training as in mapping.
pub(crate) const MOST_BAG_PIXELS: u64 = 25_000_000;
/// An image's pixels may be up to this many times as coarse as the model's.
const MOST_ENLARGED: f64 = 4.;
/// In training, a larger image is replaced by a square mosaic with this many blocks of its tissue on each side.
const MOSAIC_BLOCKS: u32 = 6;
/// The side of one such block in patches.
const MOSAIC_BLOCK: u32 = 8;

pub struct LoadedBag<'a> {
    pub bag: &'a Bag,
    pub pixels: RgbImage,
    /// Whether `pixels` is only a sample of a slide.
    is_sample: bool,
}

impl LoadedBag<'_> {
    pub fn image(&self) -> Image {
        fade_image(&self.pixels)
    }
}

pub(crate) fn fade_image(pixels: &RgbImage) -> Image {
    Image::from_bytes(pixels.width() as usize, pixels.height() as usize, pixels)
}

/// A model without a `pixel` size works pixel for pixel. For it alone, an image of unknown scale is laid out as if
/// its pixels were microns; no area is ever reported from that.
pub(crate) fn slide_for(pyramid: &Pyramid, pixel: Option<Microns>) -> Result<Slide> {
    if pixel.is_none() && pyramid.scale().is_none() {
        return Ok(pyramid.with_scale(Scale::square(1.)));
    }
    pyramid.scaled()
}

/// The whole slide at a model's pixel size, or pixel for pixel if the model has none.
pub(crate) fn working_view(slide: &Slide, pixel: Option<Microns>, patch: usize) -> Result<View> {
    let view = slide.whole(pixel.unwrap_or(Microns(slide.scale().x)));
    let finest = view.pixel.0 * MOST_ENLARGED;
    let own = slide.scale().x.max(slide.scale().y);
    ensure!(own <= finest, "at {own:.3} µm/px the image is too coarse for a model of {} µm/px", view.pixel.0);
    let scale = pixel.map_or(String::new(), |pixel| format!(" at {} µm/px", pixel.0));
    ensure!(
        view.width.min(view.height) as usize >= patch,
        "at {} × {} px{scale}, the image is smaller than one patch of {patch} px",
        view.width,
        view.height
    );
    Ok(view)
}

/// The median scale of the images; `None` if none has one.
pub(crate) fn common_pixel(bags: &[&Bag]) -> Result<Option<Microns>> {
    let scale = |bag: &&Bag| Ok(inspect(&bag.path, bag.scale).with_context(|| describe(bag))?.mpp);
    let scales = bags.par_iter().map(scale).collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?;
    let mut known: Vec<f64> = scales.iter().flatten().copied().collect();
    if let Some(index) = scales.iter().position(Option::is_none).filter(|_| !known.is_empty()) {
        bail!("{}: it has no scale, but other images have: give it in a column named mpp", describe(bags[index]));
    }
    known.sort_by(f64::total_cmp);
    Ok(known.get(known.len() / 2).copied().map(Microns))
}

fn describe(bag: &Bag) -> String {
    if bag.origin.ends_with(&bag.name) { bag.origin.clone() } else { format!("{}, {}", bag.origin, bag.name) }
}

/// A mosaic of blocks taken evenly from a slide's tissue, so that memory does not grow with the slide.
fn mosaic(slide: &Slide, view: View, patch: usize) -> Result<RgbImage> {
    let side = (MOSAIC_BLOCK * patch as u32).min(view.width).min(view.height);
    let tissue = Tissue::of(slide)?;
    let blocks = (0..view.height / side)
        .flat_map(|y| (0..view.width / side).map(move |x| slide.part(view, (x * side, y * side), (side, side))));
    let blocks: Vec<View> =
        blocks.filter(|&block| tissue.covers(slide.part(block, (side / 2, side / 2), (0, 0)).origin)).collect();
    ensure!(!blocks.is_empty(), "no H&E-stained tissue was found in it");
    let count = MOSAIC_BLOCKS * MOSAIC_BLOCKS;
    let mut mosaic = RgbImage::new(MOSAIC_BLOCKS * side, MOSAIC_BLOCKS * side);
    for index in 0..count {
        for (x, y, &pixel) in slide.read(blocks[index as usize * blocks.len() / count as usize])?.enumerate_pixels() {
            mosaic[(index % MOSAIC_BLOCKS * side + x, index / MOSAIC_BLOCKS * side + y)] = pixel;
        }
    }
    Ok(mosaic)
}

/// Loads the images at a pixel size. It fails on the first whose image or mask cannot be used.
pub fn load_bags<'a>(bags: &[&'a Bag], pixel: Option<Microns>, patch: usize) -> Result<Vec<LoadedBag<'a>>> {
    let load = |bag: &'a Bag| {
        let slide = slide_for(&Pyramid::open(&bag.path, bag.scale)?, pixel)?;
        if let Some(path) = &bag.mask {
            let mask = inspect(path, GivenScale::default()).with_context(|| format!("its mask {}", path.display()))?;
            let (width, height) = slide.size();
            ensure!(
                (mask.width, mask.height) == (width, height),
                "its mask is {} × {} px, but the image is {width} × {height}",
                mask.width,
                mask.height
            );
        }
        let view = working_view(&slide, pixel, patch)?;
        let is_sample = view.pixels() > MOST_BAG_PIXELS;
        Ok(LoadedBag {
            bag,
            pixels: if is_sample { mosaic(&slide, view, patch)? } else { slide.read(view)? },
            is_sample,
        })
    };
    bounded_map(bags, |bag| Ok(load(bag).with_context(|| describe(bag))))?.into_iter().collect()
}

/// For each patch, whether at least half of it is marked in the mask. This is for scoring only, never for training.
pub fn patch_truth(loaded: &LoadedBag, patch: usize) -> Result<Option<Vec<bool>>> {
    let Some(path) = &loaded.bag.mask else { return Ok(None) };
    ensure!(
        !loaded.is_sample,
        "{}: a mask can be scored only for an image of up to {MOST_BAG_PIXELS} pixels",
        describe(loaded.bag)
    );
    let Mask { marked, size } =
        read_mask(path).with_context(|| format!("{}: its mask {}", describe(loaded.bag), path.display()))?;
    let [width, height, mask_width, mask_height] =
        [loaded.pixels.width(), loaded.pixels.height(), size.0, size.1].map(|side| side as usize);
    let is_marked = |x: usize, y: usize| {
        marked[(2 * y + 1) * mask_height / (2 * height) * mask_width + (2 * x + 1) * mask_width / (2 * width)]
    };
    let truth = grid(width, height, patch).into_iter().map(|rect| {
        let area = rect.width * rect.height;
        2 * (0..area).filter(|index| is_marked(rect.x + index % rect.width, rect.y + index / rect.width)).count()
            >= area
    });
    Ok(Some(truth.collect()))
}
