//! The finder's training samples and its loss.
//!
//! A sample is a collage: cells of every source and of both classes, pasted on mixed backgrounds.

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use whyslide_dataset::augment::{Canvas, Piece, Stencil};
use whyslide_nn::{Tensor, Trainer, activation, image_batch, tensor_beside};

use super::fields::{Field, Fields, INSET, Place, Spot, Unmarked, distance};
use crate::{
    finder::{self, STRIDE, cell_centre},
    settings::Stages,
    train::recipe::Seeds,
};

const BATCH: usize = 24;
const SIDE: usize = 64;
const CELLS: usize = SIDE / STRIDE;
/// In microns: cells of the heat map this near a mitosis are positive.
const NEAR: f32 = 3.5;
/// In microns: cells between `NEAR` and this are neither positive nor negative.
const UNSURE: f32 = 7.5;
/// How deep in a piece a mitosis must lie to count as whole, and how far outside it to be out of sight.
const WHOLE: f32 = 4.;

/// What one cell of the heat map is to learn.
#[derive(Clone, Copy, Default)]
pub(super) struct Target {
    positive: f32,
    negative: f32,
    /// The way to the nearest mitosis in cells, where it is near enough to be learnt.
    shift: Option<[f32; 2]>,
}

/// The stream of the finder's samples.
pub(super) struct Collages<'a> {
    pub fields: &'a Fields,
    pub settings: &'a Stages,
    pub seeds: Seeds,
}

impl Collages<'_> {
    pub fn batch(&self, step: usize) -> (Tensor<4>, Vec<Target>) {
        let mpp = self.settings.finder_pixel.0 as f32;
        let mut pixels = vec![0; BATCH * SIDE * SIDE * 3];
        let samples = pixels.par_chunks_mut(SIDE * SIDE * 3).enumerate();
        let targets = samples
            .flat_map_iter(|(index, pixels)| {
                collage(self.fields, mpp, &mut self.seeds.rng(step * BATCH + index), pixels)
            })
            .collect();
        (image_batch(&pixels, SIDE, SIDE, self.settings.normalisation), targets)
    }

    pub fn step(&self, trainer: &mut Trainer) -> Result<f32> {
        let (images, targets) = self.batch(trainer.steps_done());
        trainer.step(|net| loss(finder::forward(net, images), &targets))
    }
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
    let mut canvas = Canvas::new(SIDE, mpp);
    let side = SIDE as f32 * mpp;
    let somewhere = |inset: f32, rng: &mut dyn Rng| [(); 2].map(|()| rng.random_range(inset..side - inset));
    let base = fields.background(rng);
    let in_base =
        base.mitoses.choose(rng).copied().filter(|_| rng.random_bool(0.2)).unwrap_or_else(|| base.anywhere(10., rng));
    let piece = base.piece(in_base, somewhere(8., rng), rng);
    let stencil = base.stencil([0.; 2], f32::INFINITY);
    canvas.paste(&piece, &stencil, [1.; 3]);
    // Each mitosis on the canvas, and whether it shows whole.
    let mut mitoses: Vec<(Place, bool)> = base.mitoses.iter().map(|&at| (piece.on_canvas(at), true)).collect();
    let mut layers = vec![(base, piece, stencil)];

    for _ in 0..rng.random_range(0..4) {
        let Spot { field, at } = any_spot(fields, rng);
        let field = &fields.all[field];
        let place = somewhere(4., rng);
        let radius = rng.random_range(8.5..19.);
        // Off centre, so that the seam does not point at the cell.
        let centre = place.map(|along| along + (radius - 8.5) * rng.random_range(-0.7..0.7));
        let piece = field.piece(at, place, rng);
        let stencil = field.stencil(centre, radius);
        canvas.paste(&piece, &stencil, field.density.gain_towards(base.density, rng.random_range(0.5..1.)));
        mitoses.retain(|&(at, _)| piece.depth(&stencil, at) < 2. * WHOLE);
        mitoses.iter_mut().for_each(|(at, whole)| *whole &= piece.depth(&stencil, *at) < -WHOLE);
        let pasted = field.mitoses.iter().map(|&at| piece.on_canvas(at)).map(|at| (at, piece.depth(&stencil, at)));
        mitoses.extend(pasted.filter(|&(_, depth)| depth > -WHOLE).map(|(at, depth)| (at, depth >= WHOLE)));
        layers.push((field, piece, stencil));
    }
    // The finder's own pixels are those of a scan at 20×.
    canvas.develop(base.density, fields.style(rng), false, rng, pixels);
    (0..CELLS * CELLS)
        .map(|cell| [cell % CELLS, cell / CELLS].map(|index| cell_centre(index) * mpp))
        .map(|centre| target(centre, &mitoses, is_labelled(centre, &layers), mpp))
        .collect()
}

/// Whether a place on the canvas, if it is near no marked mitosis, can be taken for a negative.
fn is_labelled(place: Place, layers: &[(&Field, Piece, Stencil)]) -> bool {
    let uppermost = layers.iter().rev().find(|(_, piece, stencil)| piece.depth(stencil, place) > 0.);
    uppermost.is_none_or(|(field, piece, _)| {
        field.unmarked != Unmarked::Unknown
            || field.lookalikes.iter().any(|&at| distance(piece.on_canvas(at), place) < UNSURE)
    })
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

fn target(centre: Place, mitoses: &[(Place, bool)], is_labelled: bool, mpp: f32) -> Target {
    let nearest =
        mitoses.iter().map(|&(at, whole)| (distance(at, centre), at, whole)).min_by(|a, b| a.0.total_cmp(&b.0));
    match nearest.filter(|&(away, ..)| away < UNSURE) {
        Some((away, at, true)) => Target {
            positive: f32::from(away <= NEAR),
            negative: 0.,
            shift: Some([0, 1].map(|axis| (at[axis] - centre[axis]) / (STRIDE as f32 * mpp))),
        },
        Some(_) => Target::default(),
        None => Target { negative: f32::from(is_labelled), ..Target::default() },
    }
}
