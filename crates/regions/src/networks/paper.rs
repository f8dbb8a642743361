//! The network in Table I of Konstantinov and Utkin. A faded patch changes only the cells of the last feature map whose
//! receptive field it touches, so the incremental pass recomputes just those and updates the pooled means.

use std::ops::Range;

use rayon::prelude::*;
use whyslide_fade::{Edit, Editor, Embedding, Image, Rect};
use whyslide_nn::{
    Frozen, Layer, Layers, Normalisation, Tensor, image_batch, ops::Pool, rows, tensor, tensor_beside, values,
};

pub(crate) const NORMALISATION: Normalisation = Normalisation::UNIT;
pub(crate) const EMBEDDING: usize = 32;
const CHANNELS: usize = 64;
/// The feature map is averaged over this many bins, across and down.
const BINS: usize = 4;
/// Cell i of the feature map sees pixels 2i to 2i + 13.
const STRIDE: usize = 2;
const FIELD: usize = 14;
/// The rows of the feature map that are computed at once. A small number keeps the first layer's output small.
const BAND: usize = 24;

pub(super) fn layers() -> Vec<Layer> {
    let shapes = [
        ("conv1", 3, 32, 5),
        ("conv2", 32, CHANNELS, 5),
        ("dense1", CHANNELS, 256, BINS),
        ("dense2", 256, 256, 1),
        ("dense3", 256, EMBEDDING, 1),
    ];
    shapes
        .map(|(name, inputs, outputs, kernel)| Layer::new(name, inputs, outputs, kernel).unpadded().with_prelu())
        .into()
}

fn feature_map(net: &dyn Layers, images: Tensor<4>) -> Tensor<4> {
    net.relu("conv2", net.relu_pooled("conv1", images, Pool { kernel: 2, stride: 2, padding: 0 }))
}

fn head(net: &dyn Layers, binned: Tensor<4>) -> Tensor<2> {
    net.relu("dense3", net.relu("dense2", net.relu("dense1", binned))).flatten(1, 3)
}

/// The cells of one bin along an axis, as PyTorch's adaptive pooling has them: neighbours may share a cell.
fn bin(index: usize, length: usize) -> Range<usize> {
    index * length / BINS..((index + 1) * length).div_ceil(BINS)
}

/// Averages the middle axis into bins.
fn average(maps: Tensor<3>) -> Tensor<3> {
    let length = maps.dims()[1];
    let shares = (0..BINS)
        .map(|index| bin(index, length))
        .flat_map(|bin| (0..length).map(move |cell| f32::from(bin.contains(&cell)) / bin.len() as f32));
    tensor_beside(&maps, shares.collect(), [1, BINS, length]).matmul(maps)
}

pub(crate) fn forward(net: &dyn Layers, images: Tensor<4>) -> Tensor<2> {
    let maps = feature_map(net, images);
    let [batch, height, width, _] = maps.dims();
    let rows = average(maps.reshape([batch, height, width * CHANNELS]));
    head(net, average(rows.reshape([batch * BINS, width, CHANNELS])).reshape([batch, BINS, BINS, CHANNELS]))
}

fn input(images: &[Image]) -> Tensor<4> {
    image_batch(&Image::stacked(images), images[0].height, images[0].width, NORMALISATION)
}

pub(super) fn embed(net: &Frozen, images: &[Image]) -> Vec<Embedding> {
    rows(forward(net, input(images)))
}

pub(super) struct Incremental<'a> {
    net: &'a Frozen,
    base: &'a Image,
    /// The unedited feature map: its extent, and its rows in bands.
    map: Rect,
    bands: Vec<Vec<f32>>,
    binned: Vec<f32>,
}

/// The receptive field of a rectangle of cells in the feature map.
fn receptive_field(cells: Rect) -> Rect {
    let side = |cells: usize| (cells - 1) * STRIDE + FIELD;
    Rect { x: cells.x * STRIDE, y: cells.y * STRIDE, width: side(cells.width), height: side(cells.height) }
}

impl<'a> Incremental<'a> {
    pub fn new(net: &'a Frozen, base: &'a Image) -> Self {
        let map =
            Rect { x: 0, y: 0, width: (base.width - FIELD) / STRIDE + 1, height: (base.height - FIELD) / STRIDE + 1 };
        let band = |index: usize| {
            let cells = Rect { y: index * BAND, height: BAND.min(map.height - index * BAND), ..map };
            values(feature_map(net, input(&[base.crop(receptive_field(cells))])))
        };
        let bands = (0..map.height.div_ceil(BAND)).into_par_iter().map(band).collect();
        let mut this = Self { net, base, map, bands, binned: Vec::new() };
        this.binned = this.bin_means(map, |y, columns, sums| add_cells(this.row(y, columns), sums, 1.));
        this
    }

    fn row(&self, y: usize, columns: Range<usize>) -> &[f32] {
        &self.bands[y / BAND][y % BAND * self.map.width * CHANNELS..][columns.start * CHANNELS..columns.end * CHANNELS]
    }

    /// What the `cells` add to each bin's mean. `add` sums a range of columns in one row.
    fn bin_means(&self, cells: Rect, add: impl Fn(usize, Range<usize>, &mut [f32; CHANNELS])) -> Vec<f32> {
        let of_bin = |index: usize| {
            let (across, down) = (bin(index % BINS, self.map.width), bin(index / BINS, self.map.height));
            let mut total = [0.; CHANNELS];
            if let Some(shared) =
                cells.intersection(Rect { x: across.start, y: down.start, width: across.len(), height: down.len() })
            {
                for y in shared.y..shared.y + shared.height {
                    // Each row is summed on its own, so that rounding errors do not build up over a large bin.
                    let mut sums = [0.; CHANNELS];
                    add(y, shared.x..shared.x + shared.width, &mut sums);
                    add_cells(&sums, &mut total, ((across.len() * down.len()) as f32).recip());
                }
            }
            total
        };
        (0..BINS * BINS).flat_map(of_bin).collect()
    }

    fn binned_after(&self, edit: &Edit) -> Vec<f32> {
        let first = |pixel: usize| (pixel + 1).saturating_sub(FIELD).div_ceil(STRIDE);
        let Rect { x, y, width, height } = edit.rect;
        let reached = Rect {
            x: first(x),
            y: first(y),
            width: (x + width).div_ceil(STRIDE) - first(x),
            height: (y + height).div_ceil(STRIDE) - first(y),
        };
        // An odd last row or column of pixels is dropped by the pooling, and changes nothing.
        let Some(cells) = reached.intersection(self.map) else { return self.binned.clone() };
        let fresh = values(feature_map(self.net, input(&[edit.applied_within(self.base, receptive_field(cells))])));
        let change = self.bin_means(cells, |y, columns, sums| {
            add_cells(
                &fresh[((y - cells.y) * cells.width + columns.start - cells.x) * CHANNELS..]
                    [..columns.len() * CHANNELS],
                sums,
                1.,
            );
            add_cells(self.row(y, columns), sums, -1.);
        });
        change.iter().zip(&self.binned).map(|(change, mean)| mean + change).collect()
    }

    fn heads(&self, binned: Vec<f32>) -> Vec<Embedding> {
        let count = binned.len() / self.binned.len();
        rows(head(self.net, tensor(binned, [count, BINS, BINS, CHANNELS])))
    }
}

fn add_cells(cells: &[f32], sums: &mut [f32; CHANNELS], factor: f32) {
    for cell in cells.as_chunks::<CHANNELS>().0 {
        sums.iter_mut().zip(cell).for_each(|(sum, value)| *sum += factor * value);
    }
}

impl Editor for Incremental<'_> {
    fn unedited(&self) -> Embedding {
        self.heads(self.binned.clone()).remove(0)
    }

    fn edited(&self, edits: &[Edit]) -> Vec<Embedding> {
        self.heads(edits.iter().flat_map(|edit| self.binned_after(edit)).collect())
    }
}
