//! Teaches the finder on collages: cells of every source and both classes, pasted on mixed backgrounds.

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use whyslide_dataset::augment::Canvas;
use whyslide_nn::{Tensor, Trainer, Weights, activation, image_batch, tensor_beside};

use super::{
    GAUGED_BATCHES, Seeds,
    fields::{Fields, INSET, Place, Spot, distance},
};
use crate::{
    Stages,
    finder::{self, STRIDE, cell_centre},
};

const BATCH: usize = 24;
const SIDE: usize = 64;
const CELLS: usize = SIDE / STRIDE;
/// In microns: cells this near a mitosis are to fire, and from there to `UNSURE` they may do as they like.
const NEAR: f32 = 3.5;
const UNSURE: f32 = 7.5;
/// How deep in a piece a mitosis must lie to count as whole, and how far outside it to be out of sight.
const WHOLE: f32 = 4.;

/// What one cell of the heat map is to learn.
#[derive(Clone, Copy, Default)]
struct Target {
    positive: f32,
    negative: f32,
    /// The way to the nearest mitosis in cells, where it is near enough to be learnt.
    shift: Option<[f32; 2]>,
}

fn batch(fields: &Fields, settings: &Stages, seeds: Seeds, step: usize) -> (Tensor<4>, Vec<Target>) {
    let mut pixels = vec![0; BATCH * SIDE * SIDE * 3];
    let samples = pixels.par_chunks_mut(SIDE * SIDE * 3).enumerate();
    let targets = samples.flat_map_iter(|(index, pixels)| {
        collage(fields, settings.finder_pixel.0 as f32, &mut seeds.rng(step * BATCH + index), pixels)
    });
    let targets = targets.collect();
    (image_batch(&pixels, SIDE, SIDE, settings.normalisation), targets)
}

pub(super) fn step(trainer: &mut Trainer, fields: &Fields, settings: &Stages, seeds: Seeds) -> Result<f32> {
    let (images, targets) = batch(fields, settings, seeds, trainer.steps_done());
    trainer.step(|net| loss(finder::forward(net, images), &targets))
}

/// The weights so far, ready to run in bytes.
pub(super) fn result(trainer: &Trainer, fields: &Fields, settings: &Stages, seeds: Seeds) -> Weights {
    let batches = (0..GAUGED_BATCHES).map(|step| batch(fields, settings, seeds, step).0);
    trainer.weights().with_ranges(batches)
}

/// Focal loss on the heat, which dwells on the hard cells among thousands of easy ones, and L1 on the shifts.
fn loss(cells: Tensor<4>, targets: &[Target]) -> Tensor<1> {
    let cells = cells.reshape([targets.len(), 3]);
    let column =
        |value: &dyn Fn(&Target) -> f32| tensor_beside(&cells, targets.iter().map(value).collect(), [targets.len(), 1]);
    let logit = cells.clone().narrow(1, 0, 1);
    let focal = |logit: Tensor<2>| -activation::sigmoid(-logit.clone()).square() * activation::log_sigmoid(logit);
    let heat =
        focal(logit.clone()) * column(&|target| target.positive) + focal(-logit) * column(&|target| target.negative);
    let miss = |axis: usize| {
        (cells.clone().narrow(1, 1 + axis, 1) - column(&|target| target.shift.map_or(0., |shift| shift[axis]))).abs()
    };
    let shifts = (miss(0) + miss(1)) * column(&|target| if target.shift.is_some() { 0.1 } else { 0. });
    (heat + shifts).sum() / (2 * BATCH) as f32
}

fn collage(fields: &Fields, mpp: f32, rng: &mut impl Rng, pixels: &mut [u8]) -> Vec<Target> {
    let (mut canvas, side) = (Canvas::new(SIDE, mpp), SIDE as f32 * mpp);
    let somewhere = |inset: f32, rng: &mut dyn Rng| [(); 2].map(|()| rng.random_range(inset..side - inset));
    let base = fields.background(rng);
    let in_base =
        base.mitoses.choose(rng).copied().filter(|_| rng.random_bool(0.2)).unwrap_or_else(|| base.anywhere(10., rng));
    let (piece, stencil) = (base.piece(in_base, somewhere(8., rng), rng), base.stencil([0.; 2], f32::INFINITY));
    canvas.paste(&piece, &stencil, [1.; 3]);
    // Each mitosis on the canvas, and whether it shows whole.
    let mut mitoses: Vec<(Place, bool)> = base.mitoses.iter().map(|&at| (piece.on_canvas(at), true)).collect();

    for _ in 0..rng.random_range(0..4) {
        let Spot { field, at } = any_spot(fields, rng);
        let (field, place, radius) = (&fields.all[field], somewhere(4., rng), rng.random_range(8.5..19.));
        // Off centre, so that the seam does not point at the cell.
        let centre = place.map(|along| along + (radius - 8.5) * rng.random_range(-0.7..0.7));
        let (piece, stencil) = (field.piece(at, place, rng), field.stencil(centre, radius));
        canvas.paste(&piece, &stencil, field.tint.gain_towards(base.tint, rng.random_range(0.5..1.)));
        mitoses.retain(|&(at, _)| piece.depth(&stencil, at) < 2. * WHOLE);
        mitoses.iter_mut().for_each(|(at, whole)| *whole &= piece.depth(&stencil, *at) < -WHOLE);
        let pasted = field.mitoses.iter().map(|&at| piece.on_canvas(at)).map(|at| (at, piece.depth(&stencil, at)));
        mitoses.extend(pasted.filter(|&(_, depth)| depth > -WHOLE).map(|(at, depth)| (at, depth >= WHOLE)));
    }
    canvas.develop(base.tint, fields.style(rng), rng, pixels);
    (0..CELLS * CELLS)
        .map(|cell| target([cell % CELLS, cell / CELLS].map(|index| cell_centre(index) * mpp), &mitoses, mpp))
        .collect()
}

fn any_spot(fields: &Fields, rng: &mut impl Rng) -> Spot {
    let source = fields.source(rng);
    let marked =
        if rng.random_bool(0.6) { &fields.sources[source].mitoses } else { &fields.sources[source].lookalikes };
    marked.choose(rng).copied().unwrap_or_else(|| {
        let field = fields.field_of(source, rng);
        Spot { field, at: fields.all[field].anywhere(INSET, rng) }
    })
}

fn target(centre: Place, mitoses: &[(Place, bool)], mpp: f32) -> Target {
    let nearest =
        mitoses.iter().map(|&(at, whole)| (distance(at, centre), at, whole)).min_by(|a, b| a.0.total_cmp(&b.0));
    match nearest.filter(|&(away, ..)| away < UNSURE) {
        Some((away, at, true)) => Target {
            positive: f32::from(away <= NEAR),
            negative: 0.,
            shift: Some([0, 1].map(|axis| (at[axis] - centre[axis]) / (STRIDE as f32 * mpp))),
        },
        Some(_) => Target::default(),
        None => Target { negative: 1., ..Target::default() },
    }
}
