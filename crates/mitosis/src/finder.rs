//! The first stage: a fully convolutional network that proposes candidates.

use std::ops::Range;

use anyhow::Result;
use whyslide_nn::{Layer, Layers, Tensor, image_batch, resnet, values};
use whyslide_slide::{Microns, Point, Slide, View};

use crate::{Stages, sigmoid};

pub(crate) const STAGES: usize = 2;
/// Input pixels per cell of the heat map.
pub(crate) const STRIDE: usize = 8;
/// A cell sees 49 px either way. With this margin a tile's cells, and their neighbours, are the whole image's.
const MARGIN: u32 = 64;
/// The longest side of a tile without its margins.
pub(crate) const TILE: u32 = 1024;
/// In cells: how far from its own centre a cell may place a mitosis.
const MOST_SHIFT: f32 = 2.;

pub fn layers() -> Vec<Layer> {
    [resnet::layers(STAGES), vec![Layer::new("head", resnet::channels(STAGES), 3, 1)]].concat()
}

/// For each cell: the logit of a mitosis near it, and the way to that mitosis in cells, across and down.
pub fn forward(net: &dyn Layers, images: Tensor<4>) -> Tensor<4> {
    net.linear("head", resnet::forward(net, STAGES, images))
}

/// Where a cell's receptive field is centred along an axis, in input pixels.
pub(crate) fn cell_centre(index: usize) -> f32 {
    (index * STRIDE) as f32 + 0.5
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Peak {
    pub at: Point,
    pub score: f32,
}

/// One axis of a tile, in the finder's pixels.
#[derive(Clone)]
struct Span {
    read: Range<u32>,
    /// The part whose cells this tile answers for.
    owned: Range<u32>,
}

impl Span {
    /// The cells that `owned` has, with their margins, as far as the axis goes.
    fn around(owned: Range<u32>, length: u32) -> Self {
        Self { read: owned.start.saturating_sub(MARGIN)..length.min(owned.end + MARGIN - STRIDE as u32), owned }
    }
}

/// A part of a slide. The grid of cells is anchored to the slide, so how it is tiled changes no result.
pub(crate) struct Tile([Span; 2]);

/// Tiles with sides of at most `most`, which cover the rectangles that `within` gives for each.
/// That gets two corners in full-resolution pixels, and gives the part between them that is worth a look.
pub(crate) fn tiles(
    slide: &Slide,
    pixel: Microns,
    most: u32,
    within: impl Fn([Point; 2]) -> Option<[Point; 2]>,
) -> Vec<Tile> {
    let (whole, stride) = (slide.whole(pixel), STRIDE as u32);
    // Rounded up, so that a cell lies near the far edge too.
    let lengths = [whole.width, whole.height].map(|length| (length + stride / 2).next_multiple_of(stride));
    let [across, down] = lengths.map(|length| {
        let size = length.div_ceil(length.div_ceil(most)).next_multiple_of(stride);
        (0..length).step_by(size as usize).map(|start| start..start + size).collect::<Vec<_>>()
    });
    let (steps, reach) =
        ([pixel.0 / slide.scale().x, pixel.0 / slide.scale().y], f64::from(MOST_SHIFT) * STRIDE as f64 + 2.);
    let tile = |owned: [&Range<u32>; 2]| {
        // A cell may point at a place some way off.
        let corner =
            |x: u32, y: u32, out: f64| Point { x: (f64::from(x) + out) * steps[0], y: (f64::from(y) + out) * steps[1] };
        let [from, to] =
            within([corner(owned[0].start, owned[1].start, -reach), corner(owned[0].end, owned[1].end, reach)])?;
        let spans = [(0, from.x, to.x), (1, from.y, to.y)].map(|(axis, from, to): (usize, f64, f64)| {
            let (start, end) = (
                (from / steps[axis] - reach) as u32 / stride * stride,
                ((to / steps[axis] + reach) as u32 + 1).next_multiple_of(stride),
            );
            Span::around(owned[axis].start.max(start)..owned[axis].end.min(end), lengths[axis])
        });
        spans.iter().all(|span| !span.owned.is_empty()).then_some(Tile(spans))
    };
    down.iter().flat_map(|rows| across.iter().filter_map(|columns| tile([columns, rows])).collect::<Vec<_>>()).collect()
}

/// The peaks of a whole small slide, best first.
pub(crate) fn find(net: &impl Layers, settings: &Stages, slide: &Slide) -> Result<Vec<Peak>> {
    let mut peaks = Vec::new();
    for tile in tiles(slide, settings.finder_pixel, TILE, Some) {
        peaks.extend(find_in_tile(net, settings, slide, &tile)?);
    }
    peaks.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(peaks)
}

/// The cells that reach the candidate threshold and beat their eight neighbours.
pub(crate) fn find_in_tile(
    net: &impl Layers,
    settings: &Stages,
    slide: &Slide,
    Tile([column, row]): &Tile,
) -> Result<Vec<Peak>> {
    let pixel = settings.finder_pixel;
    let place =
        |x: f64, y: f64| slide.scale().shifted(Point { x: 0., y: 0. }, Microns(x * pixel.0), Microns(y * pixel.0));
    let (width, height) = (column.read.len(), row.read.len());
    let origin = place(column.read.start.into(), row.read.start.into());
    let pixels = slide.read(View { origin, pixel, width: width as u32, height: height as u32 })?;
    let cells = values(forward(net, image_batch(&pixels, height, width, settings.normalisation)));

    let (cells, columns) = (cells.as_chunks::<3>().0, width / STRIDE);
    let near = |at: usize, length: usize| at.saturating_sub(1)..length.min(at + 2);
    let peaks = cells.iter().enumerate().filter_map(|(index, &[logit, across, down])| {
        let score = Some(sigmoid(logit)).filter(|&score| score >= settings.candidate_threshold)?;
        let mut neighbours = near(index / columns, height / STRIDE)
            .flat_map(|y| near(index % columns, columns).map(move |x| y * columns + x));
        neighbours.all(|other| (cells[other][0], index) <= (logit, other)).then_some(())?;
        let along = |span: &Span, index: usize, shift: f32| {
            let inside = cell_centre(index) + shift.clamp(-MOST_SHIFT, MOST_SHIFT) * STRIDE as f32;
            span.owned
                .contains(&(span.read.start + (index * STRIDE) as u32))
                .then(|| f64::from(span.read.start) + f64::from(inside))
        };
        let at = place(along(column, index % columns, across)?, along(row, index / columns, down)?);
        // Whole pixels, so that rounding in the network rarely moves the classifier's crop.
        Some(Peak { at: slide.nearest(Point { x: at.x.round(), y: at.y.round() }), score })
    });
    Ok(peaks.collect())
}
