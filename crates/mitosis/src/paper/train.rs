//! The paper's training: SGD on augmented tiles, the epoch chosen by mAP, then the thresholds by F1.

use std::path::Path;

use anyhow::{Result, ensure};
use rand::seq::{SliceRandom, index};
use rayon::prelude::*;
use whyslide_dataset::augment::{Augmentation, Stains, choose_templates};
use whyslide_job::Progress;
use whyslide_job::bounded_map;
use whyslide_nn::{Sgd, Weights};
use whyslide_rcnn as rcnn;

use super::{
    FasterRcnn, Rect, Tiling,
    checkpoint::{State, Tally},
    scoring::{Boxes, best_thresholds, mean_average_precision},
    spool::{Entry, Spool, within},
    with_threshold,
};
use crate::{
    Settings,
    train::{Recipe, Seeds, TrainingSet},
};

const BATCH: usize = 2;
/// Steps between checkpoints.
const ROUND: usize = 200;

struct Course {
    tiling: Tiling,
    tiles: Spool,
    stains: Stains,
    seed: u64,
}

impl Course {
    fn steps_per_epoch(&self) -> usize {
        self.tiles.entries.len().div_ceil(BATCH)
    }

    fn seeds(&self, stage: u64) -> Seeds {
        Seeds { seed: self.seed, stage }
    }

    /// Gives the sum of the four losses.
    fn step(&self, trainer: &mut Sgd, step: usize) -> Result<f32> {
        let mut order: Vec<&Entry> = self.tiles.entries.iter().collect();
        order.shuffle(&mut self.seeds(1).rng(step / self.steps_per_epoch()));
        let entries = order.chunks(BATCH).nth(step % self.steps_per_epoch()).expect("an epoch has that many steps");
        let sample = |(index, entry): (usize, &&Entry)| {
            let (rng, side) = (&mut self.seeds(2).rng(step * BATCH + index), self.tiling.architecture.tile as f32);
            let alteration = Augmentation::draw(rng);
            // A cell is round, so its box does not grow as it turns.
            let truth = entry.truth.iter().map(|rect| Rect::around(alteration.moved(rect.centre(), side), rect.size()));
            Ok((alteration.apply(self.tiles.pixels(entry)?, &self.stains, rng).into_raw(), within(truth, side)))
        };
        let (pixels, truth): (Vec<_>, Vec<_>) = entries.par_iter().enumerate().map(sample).collect::<Result<_>>()?;
        let (batch, mut rng) = (self.tiling.batch(&pixels.concat()), self.seeds(3).rng(step));
        let choose = &mut |among, count| index::sample(&mut rng, among, count).into_vec();
        Ok(trainer.step(|net| rcnn::losses(net, &self.tiling.architecture, batch, &truth, choose))?.iter().sum())
    }
}

fn precision_on(tiles: &Spool, weights: &FasterRcnn<Weights>) -> Result<f64> {
    let (network, side) = (weights.frozen(), weights.settings.architecture.tile as f32);
    let boxes = |entry: &Entry| {
        let found = network.in_tile(&tiles.pixels(entry)?).iter().map(|one| (one.rect, one.score)).collect();
        Ok(Boxes { found, truth: within(entry.truth.clone(), side), area_mm2: 0. })
    };
    Ok(mean_average_precision(&bounded_map(&tiles.entries, boxes)?))
}

/// Gives the best epoch's network. Without `val` tiles, the last is the best.
pub(crate) fn learn(
    FasterRcnn { settings: tiling, network }: FasterRcnn<Weights>,
    lessons: &TrainingSet,
    recipe: Recipe,
    (run, checkpoint): (String, Option<&Path>),
    progress: &dyn Progress,
) -> Result<FasterRcnn<Weights>> {
    progress.begin("Cutting tiles", lessons.train.len() + lessons.val.len());
    // The system's temporary folder is often small, or held in memory.
    let folder =
        checkpoint.map_or(Ok(std::env::temp_dir()), |path| std::path::absolute(path.with_file_name("").join(".")))?;
    std::fs::create_dir_all(&folder)?;
    let spool = |images| Spool::of(images, &tiling, recipe.most_tiles, &folder, progress);
    let (tiles, val) = (spool(&lessons.train)?, spool(&lessons.val)?);
    ensure!(!tiles.entries.is_empty(), "no tile holds a marked mitosis");
    let histograms: Vec<_> = tiles.entries.iter().map(|entry| entry.histogram.clone()).collect();
    let templates = choose_templates(&histograms, &mut Seeds { seed: recipe.seed, stage: 0 }.rng(0));
    let templates = templates.iter().map(|&index| tiles.pixels(&tiles.entries[index])).collect::<Result<Vec<_>>>()?;
    let course = Course { tiling, tiles, stains: Stains::around(&templates), seed: recipe.seed };

    let trainer = Sgd::new(network.clone(), rcnn::is_fixed, recipe.learning_rate);
    let mut state = State { run, trainer, tally: Tally::default(), best: network };
    if let Some(path) = checkpoint.filter(|path| path.exists()) {
        state.resume(path, tiling.architecture.layers())?;
        progress.note(&format!("Resuming from {}", path.display()));
    }
    let (per_epoch, steps) = (course.steps_per_epoch(), recipe.epochs.saturating_mul(course.steps_per_epoch()));
    progress.begin("Training Faster R-CNN", steps.saturating_sub(state.tally.steps));
    while state.tally.steps < steps {
        let (tally, trainer) = (&mut state.tally, &mut state.trainer);
        tally.loss += course.step(trainer, tally.steps)?;
        let (epoch, taken) = (tally.steps / per_epoch + 1, tally.steps % per_epoch + 1);
        let loss = tally.loss / taken as f32;
        tally.steps += 1;
        progress.status(&format!("epoch {epoch}, loss {loss:.3}"));
        progress.advance(1);
        if taken == per_epoch {
            let weights = FasterRcnn { settings: tiling, network: trainer.weights() };
            let (precision, has_val) = (precision_on(&val, &weights)?, !val.entries.is_empty());
            let judged = if has_val { format!(", val mAP {precision:.4}") } else { String::new() };
            progress.note(&format!("Epoch {epoch}: {per_epoch} steps, loss {loss:.4}{judged}"));
            if tally.best.is_none_or(|(_, best)| precision >= best) {
                (tally.best, state.best) = (Some((epoch, precision)), weights.network);
            }
            tally.loss = 0.;
        }
        if let Some(path) = checkpoint.filter(|_| taken == per_epoch || taken % ROUND == 0) {
            state.save(path)?;
        }
    }
    state.tally.best.into_iter().for_each(|(epoch, _)| progress.note(&format!("Keeping epoch {epoch}")));
    Ok(FasterRcnn { settings: tiling, network: state.best })
}

/// Chooses the score and the area from which a box is called, on whole images, since it is used on those.
pub(crate) fn calibrate(
    network: &mut FasterRcnn<Weights>,
    settings: &mut Settings,
    lessons: &TrainingSet,
    progress: &dyn Progress,
) -> Result<()> {
    progress.begin("Choosing thresholds", lessons.val.len());
    network.settings.least_area = 0.;
    let frozen = network.frozen();
    let boxes = lessons.val.iter().map(|image| frozen.boxes_in(image, settings, 0.).inspect(|_| progress.advance(1)));
    let boxes = boxes.collect::<Result<Vec<_>>>()?;
    let Some((score, area)) = best_thresholds(&boxes, network.settings.box_side().powi(2)) else {
        progress
            .note(&format!("The threshold stays at {}: no mitosis was found in the val images", settings.threshold));
        return Ok(());
    };
    (*settings, network.settings.least_area) =
        (with_threshold(settings.clone(), ((score * 1e4).floor() / 1e4).min(0.9999)), area);
    Ok(())
}
