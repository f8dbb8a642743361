//! A ResNet on each patch, max-pooled over the image. A faded patch changes only the patches that it overlaps.

use rayon::prelude::*;
use whyslide_dataset::augment::turn;
use whyslide_fade::{Edit, Editor, Embedding, Image, Rect, grid};
use whyslide_nn::{Frozen, Layer, Layers, Normalisation, Tensor, image_batch, resnet, rows, tensor_beside, values};

pub(crate) const NORMALISATION: Normalisation = Normalisation::IMAGENET;
pub(crate) const EMBEDDING: usize = 16;
/// Only the first stage is used. Deeper ones learn the look of a whole image, and localise its label less well.
const STAGES: usize = 1;
/// A patch's embedding is the mean over these rotations and flips.
const VIEWS: [usize; 4] = [0, 1, 6, 7];
const BATCH: usize = 12;

pub(super) fn layers() -> Vec<Layer> {
    [resnet::layers(STAGES, resnet::BLOCKS), vec![Layer::new("embedding", resnet::channels(STAGES), EMBEDDING, 1)]]
        .concat()
}

/// The embedding of each patch.
pub(crate) fn forward(net: &dyn Layers, patches: Tensor<4>) -> Tensor<2> {
    net.linear("embedding", resnet::global_average_pool(resnet::forward(net, patches))).flatten(1, 3)
}

/// Max pooling over each bag's patches. `embeddings` has the same number of patches for every bag.
pub(crate) fn pool(embeddings: Tensor<2>, bags: usize) -> Tensor<2> {
    let each = embeddings.dims()[0] / bags;
    let all = values(embeddings.clone());
    let mut argmax_mask = vec![0.; bags * each * EMBEDDING];
    for (bag, dimension) in (0..bags).flat_map(|bag| (0..EMBEDDING).map(move |dimension| (bag, dimension))) {
        let places = (0..each).map(|patch| (bag * each + patch) * EMBEDDING + dimension);
        argmax_mask[places.max_by(|&a, &b| all[a].total_cmp(&all[b])).expect("a bag has patches")] = 1.;
    }
    (tensor_beside(&embeddings, argmax_mask, embeddings.dims()) * embeddings)
        .reshape([bags, each, EMBEDDING])
        .sum_dim(1)
        .flatten(1, 2)
}

/// Full squares that cover an image. If its size is not a multiple of `side`, the last ones overlap their neighbours.
pub(crate) fn cells(width: usize, height: usize, side: usize) -> Vec<Rect> {
    grid(width, height, side).into_iter().map(|rect| rect.grown_to(side)).collect()
}

fn embed_patches<T: Sync>(net: &Frozen, items: &[T], patch: impl Fn(&T) -> Image + Sync) -> Vec<Embedding> {
    let of_batch = |items: &[T]| {
        let patches: Vec<Image> = items.iter().map(&patch).collect();
        let side = patches[0].width;
        let mut pixels: Vec<[f32; 3]> = Vec::with_capacity(patches.len() * VIEWS.len() * side * side);
        for (patch, view, y) in patches
            .iter()
            .flat_map(|patch| VIEWS.into_iter().flat_map(move |view| (0..side).map(move |y| (patch, view, y))))
        {
            pixels.extend(
                (0..side).map(|x| turn(view, side, (x, y))).map(|(x, y)| patch.values.as_chunks().0[y * side + x]),
            );
        }
        let views = forward(net, image_batch(pixels.as_flattened(), side, side, NORMALISATION));
        rows(views.reshape([patches.len(), VIEWS.len(), EMBEDDING]).mean_dim(1).flatten(1, 2))
    };
    items.par_chunks(BATCH).flat_map_iter(of_batch).collect()
}

fn elementwise_max<'a>(embeddings: impl IntoIterator<Item = &'a Embedding>) -> Embedding {
    let raise =
        |most: Embedding, next: &Embedding| most.iter().zip(next).map(|(most, value)| most.max(*value)).collect();
    embeddings.into_iter().fold(vec![f32::NEG_INFINITY; EMBEDDING], raise)
}

pub(super) fn embed(net: &Frozen, side: usize, images: &[Image]) -> Vec<Embedding> {
    let cells = cells(images[0].width, images[0].height, side);
    let all: Vec<_> = images.iter().flat_map(|image| cells.iter().map(move |&cell| (image, cell))).collect();
    embed_patches(net, &all, |(image, cell)| image.crop(*cell)).chunks(cells.len()).map(elementwise_max).collect()
}

pub(super) struct Incremental<'a> {
    net: &'a Frozen,
    base: &'a Image,
    cells: Vec<Rect>,
    /// For each dimension of the embedding, every cell's value and index, largest first.
    ranked: Vec<Vec<(f32, usize)>>,
}

impl<'a> Incremental<'a> {
    pub fn new(net: &'a Frozen, side: usize, base: &'a Image) -> Self {
        let cells = cells(base.width, base.height, side);
        let embeddings = embed_patches(net, &cells, |&cell| base.crop(cell));
        let rank = |dimension: usize| {
            let mut ranked: Vec<(f32, usize)> =
                embeddings.iter().map(|embedding| embedding[dimension]).zip(0..).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            ranked
        };
        Self { net, base, cells, ranked: (0..EMBEDDING).map(rank).collect() }
    }
}

impl Editor for Incremental<'_> {
    fn unedited(&self) -> Embedding {
        self.ranked.iter().map(|ranked| ranked[0].0).collect()
    }

    fn edited(&self, edits: &[Edit]) -> Vec<Embedding> {
        let touches = |edit: &Edit, cell: Rect| edit.rect.intersection(cell).is_some();
        let touched: Vec<(usize, Rect)> = (0..edits.len())
            .flat_map(|index| {
                self.cells.iter().filter(move |&&cell| touches(&edits[index], cell)).map(move |&cell| (index, cell))
            })
            .collect();
        let fresh = embed_patches(self.net, &touched, |&(index, cell)| edits[index].applied_within(self.base, cell));
        let after = |(index, edit): (usize, &Edit)| {
            let untouched = |ranked: &Vec<(f32, usize)>| {
                ranked
                    .iter()
                    .find(|(_, cell)| !touches(edit, self.cells[*cell]))
                    .map_or(f32::NEG_INFINITY, |best| best.0)
            };
            let own = touched.iter().zip(&fresh).filter(|((of, _), _)| *of == index).map(|(_, embedding)| embedding);
            elementwise_max(own.chain([&self.ranked.iter().map(untouched).collect()]))
        };
        edits.iter().enumerate().map(after).collect()
    }
}
