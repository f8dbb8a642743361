//! The classifier's training samples and its loss.
//!
//! Both classes get the same pasting and restaining, so that neither the background nor the laboratory gives the
//! label away.

use anyhow::Result;
use rand::{Rng, RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use whyslide_dataset::{
    MitosisKind,
    augment::{Canvas, SCANS_AT_20X, standardise},
};
use whyslide_nn::{Frozen, Tensor, Trainer, activation, image_batch, resnet, rows, tensor_beside, values};

use super::{
    fields::{Fields, INSET, Spot},
    negatives::{self, PRIOR, Sampler},
    source_bias::SourceBias,
};
use crate::{
    classifier::{self, CROP, GAIN},
    logistic::sigmoid,
    settings::Stages,
    train::recipe::Seeds,
};

const BATCH: usize = 48;
const MITOSES_PER_BATCH: usize = 18;
/// The share of negatives taken from whole fields, over and above their sources' own share.
const FROM_WHOLE_FIELDS: f64 = 0.45;
/// How far, in microns, a candidate may be from the centre of its cell.
const JITTER: f32 = 1.6;
/// In microns: the disc of its own surroundings that a cell keeps.
const RADII: std::ops::Range<f32> = 7.5..14.;
/// The share of 40× cells that are shown as at 20×, before both classes are brought to the same share.
const REDUCED: f64 = 0.2;
/// The weights of atypia and of form in the loss, beside 1 for the score.
const ATYPIA_WEIGHT: f32 = 0.35;
const FORM_WEIGHT: f32 = 0.2;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Mitosis,
    Mined(usize),
    Ordinary,
    /// An ordinary place with painted granules on it.
    Speckled,
    /// Painted granules on bare glass, which looks like cytoplasm once it is standardised.
    Dust,
}

pub(super) struct Cell {
    role: Role,
    source: usize,
    spot: Spot,
}

/// The stream of the classifier's samples.
pub(super) struct Crops<'a> {
    pub fields: &'a Fields,
    pub settings: &'a Stages,
    pub seeds: Seeds,
    /// Stands in for pathologists' kinds where the data has none, so that fine-tuning does not unlearn them.
    pub teacher: Option<Frozen>,
}

/// What [`MitosisKind::targets`] gives, or nothing where a cell's kind is unknown.
type KindTargets = [Option<f32>; MitosisKind::TARGETS];

impl Crops<'_> {
    /// A step's cells, with the mitoses first, and their pictures laid end to end.
    pub fn batch(&self, negatives: &Sampler, step: usize) -> (Vec<Cell>, Vec<u8>) {
        let rng = &mut self.seeds.rng(step * (BATCH + 1));
        let cells: Vec<_> =
            (0..BATCH).map(|index| choose(self.fields, negatives, index < MITOSES_PER_BATCH, rng)).collect();
        let pixels = self.pictures(&cells, step);
        (cells, pixels)
    }

    /// Each `step` gives other pictures of the same cells.
    pub fn pictures(&self, cells: &[Cell], step: usize) -> Vec<u8> {
        // If one class were at 20× more often than the other, the network would learn the magnification.
        let is_coarse = |cell: &Cell| self.fields.all[cell.spot.field].mpp >= SCANS_AT_20X.start;
        let (mitoses, others) = cells.split_at(MITOSES_PER_BATCH);
        let coarse = [mitoses, others]
            .map(|cells| cells.iter().filter(|cell| is_coarse(cell)).count() as f64 / cells.len() as f64);
        let left_fine = (1. - coarse[0].max(coarse[1])) * (1. - REDUCED);

        let mut pixels = vec![0; BATCH * CROP * CROP * 3];
        pixels.par_chunks_mut(CROP * CROP * 3).zip(cells).enumerate().for_each(|(index, (pixels, cell))| {
            let rng = &mut self.seeds.rng(step * (BATCH + 1) + 1 + index);
            let fine = 1. - coarse[usize::from(index >= MITOSES_PER_BATCH)];
            // Cells that are at 20× already are scanned again too, or the marks of that scan would mean a mitosis.
            let at_20x = is_coarse(cell) || !rng.random_bool(left_fine / fine);
            picture(self.fields, cell, self.settings.classifier_pixel.0 as f32, at_20x, rng, pixels);
        });
        pixels
    }

    pub fn images(&self, pixels: &[u8]) -> Tensor<4> {
        image_batch(pixels, CROP, CROP, self.settings.normalisation)
    }

    /// Also updates the hardness of the negatives that it shows, and the sources' biases.
    pub fn step(
        &self,
        trainer: &mut Trainer,
        sampler: &Sampler,
        hardness: &mut [f32],
        bias: &mut SourceBias,
    ) -> Result<f32> {
        let (cells, pixels) = self.batch(sampler, trainer.steps_done());
        let kinds = self.kinds(&cells, &pixels);
        trainer.step(|net| {
            let pooled = resnet::global_average_pool(resnet::forward(net, self.images(&pixels)));
            let hidden = classifier::head(net, "hidden", &pooled);
            let column =
                |value: &dyn Fn(&Cell) -> f32| tensor_beside(&hidden, cells.iter().map(value).collect(), [BATCH, 1]);
            let cosines = hidden.clone().narrow(1, 0, 1) / (hidden.clone().square().sum_dim(1) + 1e-12).sqrt();
            let logits = cosines * GAIN + column(&|cell| PRIOR + bias.of(cell.source));
            for (cell, logit) in cells.iter().zip(values(logits.clone())) {
                bias.learn(cell.source, f32::from(cell.role == Role::Mitosis) - sigmoid(logit));
                if let Role::Mined(index) = cell.role {
                    negatives::record(&mut hardness[index], sigmoid(logit));
                }
            }
            let signs = column(&|cell| if cell.role == Role::Mitosis { 1. } else { -1. });
            let loss = -activation::log_sigmoid(signs * logits).mean();
            if net.has("kinds") { loss + kinds_loss(classifier::head(net, "kinds", &pooled), &kinds) } else { loss }
        })
    }

    /// The targets of the batch's mitoses.
    fn kinds(&self, cells: &[Cell], pixels: &[u8]) -> Vec<KindTargets> {
        let Some(teacher) = &self.teacher else {
            let targets = |Cell { spot, .. }: &Cell| match &self.fields.all[spot.field].central {
                Some((at, kind)) if *at == spot.at => kind.targets(),
                _ => KindTargets::default(),
            };
            return cells[..MITOSES_PER_BATCH].iter().map(targets).collect();
        };
        let mitoses = &pixels[..MITOSES_PER_BATCH * CROP * CROP * 3];
        let pooled = classifier::pooled(teacher, mitoses, self.settings.normalisation);
        let (atypia, forms) = atypia_and_forms(classifier::head(teacher, "kinds", &pooled));
        let targets = rows(Tensor::cat(vec![activation::sigmoid(atypia), activation::softmax(forms, 1)], 1));
        targets.iter().map(|row| std::array::from_fn(|index| Some(row[index]))).collect()
    }
}

fn atypia_and_forms(kinds: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
    (kinds.clone().narrow(1, 0, 1), kinds.narrow(1, 1, MitosisKind::TARGETS - 1))
}

/// Cross-entropy on atypia and on form, for the first rows of `logits`.
fn kinds_loss(logits: Tensor<2>, targets: &[KindTargets]) -> Tensor<1> {
    let table = |value: fn(f32) -> f32| {
        let values = targets.iter().flatten().map(|target| target.map_or(0., value)).collect();
        atypia_and_forms(tensor_beside(&logits, values, [targets.len(), MitosisKind::TARGETS]))
    };
    let (atypical, chosen_forms) = table(|target| target);
    let (normal, _) = table(|target| 1. - target);
    let (atypia, forms) = atypia_and_forms(logits.narrow(0, 0, targets.len()));
    let atypia = atypical * activation::log_sigmoid(atypia.clone()) + normal * activation::log_sigmoid(-atypia);
    let forms = chosen_forms * activation::log_softmax(forms, 1);
    -(atypia.sum() * ATYPIA_WEIGHT + forms.sum() * FORM_WEIGHT) / targets.len() as f32
}

fn choose(fields: &Fields, negatives: &Sampler, mitosis: bool, rng: &mut impl Rng) -> Cell {
    for _ in 0..100 {
        let source =
            if !mitosis && rng.random_bool(FROM_WHOLE_FIELDS) { fields.large_source(rng) } else { fields.source(rng) };
        let chosen = if mitosis {
            fields.sources[source].mitoses.choose(rng).map(|&spot| (Role::Mitosis, spot))
        } else {
            let mined = negatives.draw(source, rng).filter(|_| rng.random_bool(0.9));
            mined.map(|(index, spot)| (Role::Mined(index), spot)).or_else(|| {
                let field = fields.field_of(source, rng);
                let role = [Role::Ordinary, Role::Speckled, Role::Dust][rng.random_range(0..3)];
                let at = fields.all[field].anywhere(0., rng);
                fields.all[field].is_negative(at).then_some((role, Spot { field, at }))
            })
        };
        if let Some((role, spot)) = chosen {
            return Cell { role, source, spot };
        }
    }
    // The data has next to none of that class. A background with nothing pasted on it will do.
    Cell { role: Role::Ordinary, source: 0, spot: Spot { field: 0, at: [-100.; 2] } }
}

fn picture(fields: &Fields, cell: &Cell, mpp: f32, at_20x: bool, rng: &mut impl Rng, pixels: &mut [u8]) {
    let mut canvas = Canvas::new(CROP, mpp);
    if cell.role != Role::Dust {
        paste(fields, cell.spot, mpp, rng, &mut canvas);
    }
    match cell.role {
        Role::Speckled => canvas.speckle(1.5..5., rng),
        Role::Dust => canvas.speckle(0.3..3., rng),
        _ => {}
    }
    canvas.develop(fields.all[cell.spot.field].density, fields.style(rng), at_20x, rng, pixels);
    standardise(pixels);
}

/// Every cell is pasted onto another background, even one with room around it: only some sources have such room.
fn paste(fields: &Fields, spot: Spot, mpp: f32, rng: &mut impl Rng, canvas: &mut Canvas) {
    let field = &fields.all[spot.field];
    let middle = [CROP as f32 * mpp / 2.; 2];
    let behind = fields.background(rng);
    let backdrop = behind.piece(behind.anywhere(16., rng), middle, rng);
    let gain = behind.density.gain_towards(field.density, rng.random_range(0.7..1.));
    // Sometimes glass stays behind the cell, as at an image's edge.
    if rng.random_bool(0.95) {
        canvas.paste(&backdrop, &behind.stencil(middle, f32::INFINITY), gain);
    }
    let mut stencil = field.stencil(middle, rng.random_range(RADII));
    // The negatives of a small image lie by its edges, so a cell in the clear gets false edges like theirs.
    for axis in 0..2 {
        let room = spot.at[axis].min(field.size()[axis] - spot.at[axis]);
        if room > 2. * INSET && rng.random_bool(0.55) {
            let side = rng.random_range(0..2);
            let cut = rng.random_range(INSET..2. * INSET);
            stencil.bounds[axis + 2 * side] = spot.at[axis] + [-cut, cut][side];
        }
    }
    canvas.paste(
        &field.piece(spot.at, middle.map(|along| along + rng.random_range(-JITTER..JITTER)), rng),
        &stencil,
        [1.; 3],
    );
}
