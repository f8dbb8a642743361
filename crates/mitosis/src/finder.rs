//! The first stage: a fully convolutional network that proposes candidates.

use std::ops::Range;

use anyhow::Result;
use whyslide_nn::{Frozen, Images, Layer, Layers, Tensor, resnet, values};
use whyslide_slide::{Microns, Point, Slide, View};

use crate::{logistic::sigmoid, settings::Stages};

const STAGES: usize = 2;
/// Blocks in each stage. A second would double the work, and finds no more.
const BLOCKS: usize = 1;
/// Input pixels per cell of the heat map.
pub(crate) const STRIDE: usize = 8;
/// The longest side of a tile without its margins.
pub(crate) const TILE: u32 = 1024;
/// A cell sees 25 px either way. With this margin, the cells of a tile and their neighbours are the whole image's.
const MARGIN: u32 = 40;
/// In cells: how far from its own centre a cell may place a mitosis.
const MOST_SHIFT: f32 = 2.;

pub(crate) fn trunk() -> Vec<Layer> {
    resnet::layers(STAGES, BLOCKS)
}

pub fn layers() -> Vec<Layer> {
    [trunk(), vec![Layer::new("head", resnet::channels(STAGES), 3, 1)]].concat()
}

/// For each cell: the logit of a mitosis near it, and the way to that mitosis in cells, across and down.
pub fn forward(net: &dyn Layers, images: Tensor<4>) -> Tensor<4> {
    net.linear("head", resnet::forward(net, images))
}

/// [`forward`], as fast as this machine allows.
pub fn infer(net: &Frozen, images: Images) -> Vec<f32> {
    values(net.linear("head", net.resnet(images)))
}

/// Where a cell's receptive field is centred along an axis, in input pixels.
pub(crate) fn cell_centre(index: usize) -> f32 {
    (index * STRIDE) as f32 + 0.5
}

/// Coarse enough that a float's last bits rarely move the classifier's crop, and fine enough that a move matters little.
fn on_grid(pixels: f64) -> f64 {
    (pixels * 8.).round() / 8.
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Peak {
    pub at: Point,
    pub score: f32,
}

/// One axis of a tile, in the finder's pixels.
struct Span {
    /// The part in which this tile reports peaks.
    owned: Range<u32>,
    /// The length of the whole axis.
    length: u32,
}

impl Span {
    /// The pixels to read: the owned part and its margins.
    fn read(&self) -> Range<u32> {
        self.owned.start.saturating_sub(MARGIN)..self.length.min(self.owned.end + MARGIN - STRIDE as u32)
    }
}

/// A part of a slide. The grid of cells is anchored to the slide, so how it is tiled changes no result.
pub(crate) struct Tile([Span; 2]);

/// Tiles with sides of at most `most` pixels. `within` gets a tile's corners in full-resolution pixels, and returns
/// the corners of the part that needs searching, to which the tile is cut down.
pub(crate) fn tiles(
    slide: &Slide,
    pixel: Microns,
    most: u32,
    within: impl Fn([Point; 2]) -> Option<[Point; 2]>,
) -> Vec<Tile> {
    let whole = slide.whole(pixel);
    let stride = STRIDE as u32;
    // Rounded up, so that a cell lies near the far edge too.
    let lengths = [whole.width, whole.height].map(|length| (length + stride / 2).next_multiple_of(stride));
    let [across, down] = lengths.map(|length| {
        let size = length.div_ceil(length.div_ceil(most)).next_multiple_of(stride);
        (0..length).step_by(size as usize).map(|start| start..start + size).collect::<Vec<_>>()
    });
    let steps = [pixel.0 / slide.scale().x, pixel.0 / slide.scale().y];
    let reach = f64::from(MOST_SHIFT) * STRIDE as f64 + 2.;
    let tile = |owned: [&Range<u32>; 2]| {
        // A cell may point at a place some way off.
        let corner =
            |x: u32, y: u32, out: f64| Point { x: (f64::from(x) + out) * steps[0], y: (f64::from(y) + out) * steps[1] };
        let [from, to] =
            within([corner(owned[0].start, owned[1].start, -reach), corner(owned[0].end, owned[1].end, reach)])?;
        let spans = [(0, from.x, to.x), (1, from.y, to.y)].map(|(axis, from, to): (usize, f64, f64)| {
            let start = (from / steps[axis] - reach) as u32 / stride * stride;
            let end = ((to / steps[axis] + reach) as u32 + 1).next_multiple_of(stride);
            Span { owned: owned[axis].start.max(start)..owned[axis].end.min(end), length: lengths[axis] }
        });
        spans.iter().all(|span| !span.owned.is_empty()).then_some(Tile(spans))
    };
    down.iter().flat_map(|rows| across.iter().filter_map(|columns| tile([columns, rows])).collect::<Vec<_>>()).collect()
}

/// The peaks of a whole small slide, best first.
pub(crate) fn find(net: &Frozen, settings: &Stages, slide: &Slide) -> Result<Vec<Peak>> {
    find_within(net, settings, slide, Some)
}

/// The peaks within `radius` of a place, as a search of the whole slide gives them.
pub(crate) fn find_near(
    net: &Frozen,
    settings: &Stages,
    slide: &Slide,
    at: Point,
    radius: Microns,
) -> Result<Vec<Peak>> {
    let scale = slide.scale();
    let [low, high] = [Microns(-radius.0), radius].map(|reach| scale.shifted(at, reach, reach));
    let mut peaks = find_within(net, settings, slide, |[from, to]| {
        let from = Point { x: from.x.max(low.x), y: from.y.max(low.y) };
        let to = Point { x: to.x.min(high.x), y: to.y.min(high.y) };
        (from.x <= to.x && from.y <= to.y).then_some([from, to])
    })?;
    peaks.retain(|peak| ((peak.at.x - at.x) * scale.x).hypot((peak.at.y - at.y) * scale.y) <= radius.0);
    Ok(peaks)
}

fn find_within(
    net: &Frozen,
    settings: &Stages,
    slide: &Slide,
    within: impl Fn([Point; 2]) -> Option<[Point; 2]>,
) -> Result<Vec<Peak>> {
    let mut peaks = Vec::new();
    for tile in tiles(slide, settings.finder_pixel, TILE, within) {
        peaks.extend(find_in_tile(net, settings, slide, &tile)?);
    }
    peaks.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(peaks)
}

/// The cells that reach the candidate threshold and beat their eight neighbours.
pub(crate) fn find_in_tile(
    net: &Frozen,
    settings: &Stages,
    slide: &Slide,
    Tile([column, row]): &Tile,
) -> Result<Vec<Peak>> {
    let pixel = settings.finder_pixel;
    let place =
        |x: f64, y: f64| slide.scale().shifted(Point { x: 0., y: 0. }, Microns(x * pixel.0), Microns(y * pixel.0));
    let [read_across, read_down] = [column, row].map(|span| span.read());
    let (width, height) = (read_across.len(), read_down.len());
    let origin = place(read_across.start.into(), read_down.start.into());
    let pixels = slide.read(View { origin, pixel, width: width as u32, height: height as u32 })?;
    let cells = infer(net, Images { pixels: &pixels, height, width, normalisation: settings.normalisation });

    let cells = cells.as_chunks::<3>().0;
    let columns = width / STRIDE;
    let near = |at: usize, length: usize| at.saturating_sub(1)..length.min(at + 2);
    let peaks = cells.iter().enumerate().filter_map(|(index, &[logit, across, down])| {
        let score = Some(sigmoid(logit)).filter(|&score| score >= settings.candidate_threshold)?;
        let mut neighbours = near(index / columns, height / STRIDE)
            .flat_map(|y| near(index % columns, columns).map(move |x| y * columns + x));
        neighbours.all(|other| (cells[other][0], index) <= (logit, other)).then_some(())?;
        let along = |span: &Span, start: u32, index: usize, shift: f32| {
            let inside = cell_centre(index) + shift.clamp(-MOST_SHIFT, MOST_SHIFT) * STRIDE as f32;
            span.owned.contains(&(start + (index * STRIDE) as u32)).then(|| f64::from(start) + f64::from(inside))
        };
        let at = place(
            along(column, read_across.start, index % columns, across)?,
            along(row, read_down.start, index / columns, down)?,
        );
        Some(Peak { at: slide.nearest(Point { x: on_grid(at.x), y: on_grid(at.y) }), score })
    });
    Ok(peaks.collect())
}
