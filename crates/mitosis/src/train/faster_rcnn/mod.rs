//! The paper's training: SGD on augmented tiles, the epoch chosen by mAP, then the thresholds by F1.

mod tile_cache;

use anyhow::{Result, ensure};
use rand::seq::{SliceRandom, index};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tile_cache::{Entry, TileCache, within};
use whyslide_dataset::augment::{Augmentation, Stains, choose_templates};
use whyslide_job::bounded_map;
use whyslide_nn::{Sgd, Weights};
use whyslide_rcnn as rcnn;
use whyslide_store::Precision;

use super::{
    recipe::Recipe,
    run::{ROUND, Run},
    set::exhaustive,
};
use crate::{
    paper::{
        FasterRcnn, Rect, Tiling,
        scoring::{Boxes, best_thresholds, mean_average_precision},
        with_threshold,
    },
    settings::Settings,
};

const BATCH: usize = 2;

/// The stream of training samples.
struct Samples {
    tiling: Tiling,
    tiles: TileCache,
    stains: Stains,
    recipe: Recipe,
}

impl Samples {
    fn steps_per_epoch(&self) -> usize {
        self.tiles.entries.len().div_ceil(BATCH)
    }

    /// Returns the sum of the four losses.
    fn step(&self, trainer: &mut Sgd, step: usize) -> Result<f32> {
        let mut order: Vec<&Entry> = self.tiles.entries.iter().collect();
        order.shuffle(&mut self.recipe.seeds(1).rng(step / self.steps_per_epoch()));
        let entries = order.chunks(BATCH).nth(step % self.steps_per_epoch()).expect("an epoch has that many steps");
        let side = self.tiling.architecture.tile as f32;
        let sample = |(index, entry): (usize, &&Entry)| {
            let rng = &mut self.recipe.seeds(2).rng(step * BATCH + index);
            let augmentation = Augmentation::draw(rng);
            // A cell is round, so its box does not grow as it turns.
            let moved = |rect: &Rect| Rect::around(augmentation.moved(rect.centre(), side), rect.size());
            let pixels = augmentation.apply(self.tiles.pixels(entry)?, &self.stains, rng);
            Ok((pixels.into_raw(), within(entry.truth.iter().map(moved), side)))
        };
        let (pixels, truth): (Vec<_>, Vec<_>) = entries.par_iter().enumerate().map(sample).collect::<Result<_>>()?;
        let batch = self.tiling.batch(&pixels.concat());
        let mut rng = self.recipe.seeds(3).rng(step);
        let choose = &mut |among, count| index::sample(&mut rng, among, count).into_vec();
        Ok(trainer.step(|net| rcnn::losses(net, &self.tiling.architecture, batch, &truth, choose))?.iter().sum())
    }
}

/// What a checkpoint holds beside its tensors.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Counters {
    steps: usize,
    /// Summed over this epoch's steps.
    loss: f32,
    /// The best epoch so far, and its mean average precision.
    best: Option<(usize, f64)>,
}

fn precision_on(tiles: &TileCache, weights: &FasterRcnn<Weights>) -> Result<f64> {
    let network = weights.frozen();
    let side = weights.settings.architecture.tile as f32;
    let boxes = |entry: &Entry| {
        let found = network.in_tile(&tiles.pixels(entry)?).iter().map(|one| (one.rect, one.score)).collect();
        Ok(Boxes { found, truth: within(entry.truth.clone(), side), area_mm2: 0. })
    };
    Ok(mean_average_precision(&bounded_map(&tiles.entries, boxes)?))
}

/// The training samples, and the validation tiles.
fn cut_tiles(tiling: Tiling, run: &Run) -> Result<(Samples, TileCache)> {
    let Run { set, recipe, progress, checkpoint, .. } = *run;
    let train = exhaustive(&set.train);
    if train.len() < set.train.len() {
        progress.note(&format!(
            "Leaving out {} images that are not exhaustive: Faster R-CNN takes every unmarked cell for a negative",
            set.train.len() - train.len()
        ));
    }
    progress.begin("Cutting tiles", train.len() + set.val.len());
    // The system's temporary folder is often small, or held in memory.
    let folder =
        checkpoint.map_or(Ok(std::env::temp_dir()), |path| std::path::absolute(path.with_file_name("").join(".")))?;
    std::fs::create_dir_all(&folder)?;
    let tiles = TileCache::of(&train, &tiling, recipe.most_tiles, &folder, progress)?;
    let val = TileCache::of(&set.val, &tiling, recipe.most_tiles, &folder, progress)?;
    ensure!(!tiles.entries.is_empty(), "no tile holds a marked mitosis");
    let histograms: Vec<_> = tiles.entries.iter().map(|entry| entry.histogram.clone()).collect();
    let templates = choose_templates(&histograms, &mut recipe.seeds(0).rng(0));
    let templates = templates.iter().map(|&index| tiles.pixels(&tiles.entries[index])).collect::<Result<Vec<_>>>()?;
    Ok((Samples { tiling, tiles, stains: Stains::around(&templates), recipe }, val))
}

/// Returns the best epoch's network. Without validation tiles, the last is the best.
pub(super) fn train(start: FasterRcnn<Weights>, run: &Run) -> Result<FasterRcnn<Weights>> {
    let Run { recipe, progress, .. } = *run;
    let FasterRcnn { settings: tiling, network: mut best } = start;
    let (samples, val) = cut_tiles(tiling, run)?;
    let mut trainer = Sgd::new(best.clone(), rcnn::is_fixed, recipe.learning_rate);
    let mut counters = Counters::default();
    run.resume(|tensors, saved| {
        counters = saved;
        best = Weights::load(tiling.architecture.layers(), tensors, "best.")?;
        trainer.resume(tensors)
    })?;

    let per_epoch = samples.steps_per_epoch();
    let steps = recipe.epochs.saturating_mul(per_epoch);
    progress.begin("Training Faster R-CNN", steps.saturating_sub(counters.steps));
    while counters.steps < steps {
        counters.loss += samples.step(&mut trainer, counters.steps)?;
        let epoch = counters.steps / per_epoch + 1;
        let taken = counters.steps % per_epoch + 1;
        let loss = counters.loss / taken as f32;
        counters.steps += 1;
        progress.status(&format!("epoch {epoch}, loss {loss:.3}"));
        progress.advance(1);
        if taken == per_epoch {
            let weights = FasterRcnn { settings: tiling, network: trainer.weights() };
            let precision = precision_on(&val, &weights)?;
            let on_val = if val.entries.is_empty() { String::new() } else { format!(", val mAP {precision:.4}") };
            progress.note(&format!("Epoch {epoch}: {per_epoch} steps, loss {loss:.4}{on_val}"));
            if counters.best.is_none_or(|(_, best)| precision >= best) {
                counters.best = Some((epoch, precision));
                best = weights.network;
            }
            counters.loss = 0.;
        }
        if taken == per_epoch || taken % ROUND == 0 {
            run.save(|tensors| {
                trainer.store(tensors);
                best.store(tensors, "best.", Precision::Single);
                counters.clone()
            })?;
        }
    }
    if let Some((epoch, _)) = counters.best {
        progress.note(&format!("Keeping epoch {epoch}"));
    }
    Ok(FasterRcnn { settings: tiling, network: best })
}

/// Chooses the score and the area from which a box is called, on whole images, since it is used on those.
pub(super) fn calibrate(network: &mut FasterRcnn<Weights>, settings: &mut Settings, run: &Run) -> Result<()> {
    let Run { set, progress, .. } = *run;
    progress.begin("Choosing thresholds", set.val.len());
    network.settings.least_area = 0.;
    let frozen = network.frozen();
    let boxes = set.val.iter().map(|image| frozen.boxes_in(image, settings, 0.).inspect(|_| progress.advance(1)));
    let boxes = boxes.collect::<Result<Vec<_>>>()?;
    let Some((score, area)) = best_thresholds(&boxes, network.settings.box_side().powi(2)) else {
        progress
            .note(&format!("The threshold stays at {}: no mitosis was found in the val images", settings.threshold));
        return Ok(());
    };
    *settings = with_threshold(settings.clone(), ((score * 1e4).floor() / 1e4).min(0.9999));
    network.settings.least_area = area;
    Ok(())
}
