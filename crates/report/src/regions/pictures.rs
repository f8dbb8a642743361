//! Heatmaps and shape functions.

use anyhow::Result;
use whyslide_fade::{Measure, Sweep};
use whyslide_predictions::{Method, Recipe, RegionMap};
use whyslide_slide::{RgbImage, RgbaImage, encode_png};

use crate::plot::{self, Axis, Corner, Line};

const OPACITY: f32 = 0.55;
/// The opacity of unmarked and of marked patches in the viewer's layer.
const LAYER_OPACITY: [u8; 2] = [70, 140];
pub(super) const STRONGEST: usize = 5;
/// More faint lines than this add weight to a page and nothing to a plot.
const MOST_SHAPES: usize = 700;

/// The scores at the two ends of the colour ramp. ω is always its middle, so that colours compare between images.
pub fn ramp_ends(recipe: &Recipe) -> [f32; 2] {
    // Positions have no natural zero, but their classes lie 1 apart. Other scores start from 0.
    let is_position = recipe.method != Method::Clusters && recipe.sweep.measure == Measure::Position;
    let reach = if is_position { 1. } else { recipe.rule.threshold.abs().max(0.05) };
    [recipe.rule.threshold - reach, recipe.rule.threshold + reach]
}

/// The colour at a place from 0 to 1. Viridis reads the same to colour-blind eyes and in grey.
fn ramp(place: f32) -> [u8; 3] {
    colorous::VIRIDIS.eval_continuous(place.into()).into_array()
}

/// A pixel for each patch, for the viewer to lay over the slide.
pub fn layer_png(map: &RegionMap, recipe: &Recipe) -> Result<Vec<u8>> {
    let RegionMap { columns, scores, marked, .. } = map;
    let [low, high] = ramp_ends(recipe);
    encode_png(&RgbaImage::from_fn(*columns as u32, (scores.len() / columns) as u32, |x, y| {
        let index = y as usize * columns + x as usize;
        if scores[index].is_nan() {
            return [0; 4].into();
        }
        let [red, green, blue] = ramp((scores[index] - low) / (high - low));
        [red, green, blue, LAYER_OPACITY[usize::from(marked[index])]].into()
    }))
}

/// For each pixel of a picture of the whole image, in order, the patch under it. `size` is that of the image at
/// the model's scale.
fn patches_under(picture: &RgbImage, size: (u32, u32), patch: usize) -> impl Iterator<Item = usize> + use<> {
    let (width, height) = (picture.width() as usize, picture.height() as usize);
    let along =
        move |pixel: usize, pixels: usize, length: u32| (2 * pixel + 1) * length as usize / (2 * pixels) / patch;
    (0..width * height).map(move |index| {
        along(index / width, height, size.1) * (size.0 as usize).div_ceil(patch) + along(index % width, width, size.0)
    })
}

/// The picture in grey under a colour for each patch, given as a place from 0 to 1 on the ramp.
/// A patch without one stays as it is.
pub(super) fn coloured(
    picture: &RgbImage,
    size: (u32, u32),
    patch: usize,
    place: impl Fn(usize) -> Option<f32>,
) -> RgbImage {
    let mut result = picture.clone();
    for (pixel, index) in result.pixels_mut().zip(patches_under(picture, size, patch)) {
        let Some(colour) = place(index).map(ramp) else { continue };
        let grey = pixel.0.map(f32::from).iter().sum::<f32>() / 3.;
        pixel.0 = colour.map(|value| (grey + OPACITY * (f32::from(value) - grey)) as u8);
    }
    result
}

pub(super) fn heatmap(picture: &RgbImage, size: (u32, u32), map: &RegionMap, recipe: &Recipe) -> RgbImage {
    let [low, high] = ramp_ends(recipe);
    coloured(picture, size, recipe.sweep.patch, |index| {
        map.counted[index].then(|| (map.scores[index] - low) / (high - low))
    })
}

/// Every patch's shape function, with the strongest marked. `None` for a method that has none.
pub(super) fn shape_plot(map: &RegionMap, sweep: &Sweep) -> Result<Option<String>> {
    if map.shapes.is_empty() {
        return Ok(None);
    }
    let order = map.strongest(STRONGEST);
    let levels = sweep.levels();
    let line = |index: usize, name: Option<String>| {
        let points = levels.iter().zip(&map.shapes[&index]).map(|(&t, &value)| (f64::from(t), f64::from(value)));
        Line { name, points: points.collect(), marked: None }
    };
    let faint = map.shapes.keys().step_by(map.shapes.len().div_ceil(MOST_SHAPES)).map(|&index| line(index, None));
    let lines: Vec<Line> = faint
        .chain((1..=STRONGEST).zip(&order).map(|(rank, &index)| line(index, Some(format!("patch {rank}")))))
        .collect();
    let title = if sweep.measure == Measure::Distance { "Distance d(t)" } else { "Position (0 negative, 1 positive)" };
    let falls = order.first().is_some_and(|top| map.shapes[top].first() > map.shapes[top].last());
    let legend = if falls { Corner::UpperRight } else { Corner::UpperLeft };
    let y = Axis::around(title, lines.iter().flat_map(|line| &line.points).map(|point| point.1));
    plot::lines(Axis { title: "t (0 faded, 1 as it is)", range: 0.0..1. }, y, &lines, legend).map(Some)
}
