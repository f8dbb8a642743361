//! Scores a region model, always beside three baselines.

use std::path::Path;

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use rayon::prelude::*;
use whyslide_dataset::{Bag, BagOptions, Bags, Fold, OverlapWarning, Split, folds_of, read_bags, select_split};
use whyslide_fade::{Sweep, grid};
use whyslide_job::Progress;
use whyslide_regions::{LoadedBag, Mapper, Model, Recipe, RegionMap, load_bags, metrics::midway, patch_truth};
use whyslide_report::{Exhibit, RegionEvaluation};

use super::{
    tally::Tally,
    train::{train, training_bags},
};

const EXHIBITS: usize = 4;
const NUCLEI: &str = "These masks mark nuclei, not tumour. In the UCSB breast set they cover one window \
    of about 200 px, in both classes, so patch scores say nothing about finding tumour \
    and cannot be compared with the paper's F1 of 0.71.";

/// Gathers the results of one model, or of one per fold.
#[derive(Default)]
pub struct Evaluator {
    method: String,
    thresholds: Vec<f32>,
    bags: usize,
    /// The model, then the clusters, darkness and the bag's label.
    tallies: [Tally; 4],
    overlap: Vec<OverlapWarning>,
    /// Negative images whose masks mark something.
    marked_negatives: usize,
    baselines_saw_these: bool,
    /// A few positive images, to be shown.
    pub exhibits: Vec<Exhibit>,
}

/// Each patch's mean darkness, from 0 to 1.
fn darkness(loaded: &LoadedBag, patch: usize) -> Vec<f32> {
    let image = loaded.image();
    grid(image.width, image.height, patch).into_iter().map(|rect| 1. - mean(&image.crop(rect).values) / 255.).collect()
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

/// A map made of bare scores, which classifies the image by their mean if `has_verdict`.
fn trivial(scores: Vec<f32>, threshold: f32, has_verdict: bool) -> RegionMap {
    let evidence = has_verdict.then(|| mean(&scores) - threshold);
    RegionMap {
        verdict: evidence.map(|evidence| evidence >= 0.),
        evidence,
        ..RegionMap::from_scores(scores.len(), scores, threshold, true)
    }
}

impl Evaluator {
    /// Scores `model` on `bags`. The baselines learn from `training`.
    pub fn score(
        &mut self,
        model: &Model,
        bags: &[&Bag],
        training: &[&Bag],
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<()> {
        let header = &model.header;
        let patch = header.recipe.sweep.patch;
        let loaded = load_bags(bags, header.pixel, patch)?;
        let truths = loaded.par_iter().map(|loaded| patch_truth(loaded, patch)).collect::<Result<Vec<_>>>()?;
        let [scored, others] = [bags, training].map(|bags| bags.iter().map(|bag| &bag.listed).collect::<Vec<_>>());
        self.overlap.extend(header.seen.overlap(&scored, &others)?);
        self.baselines_saw_these |= training.iter().any(|bag| bags.contains(bag));

        // Baselines that learn need both classes.
        let loaded_training = load_bags(training, header.pixel, patch)?;
        let can_learn = [false, true].iter().all(|&positive| training.iter().any(|bag| bag.positive == positive));
        let recipe = Recipe { sweep: Sweep { patch, ..Recipe::CLUSTERS.sweep }, seed, ..Recipe::CLUSTERS };
        let clusters = can_learn
            .then(|| {
                whyslide_regions::train_loaded(&loaded_training, &header.classes, header.pixel, recipe, None, progress)
            })
            .transpose()?;
        let dark_from = can_learn.then(|| {
            midway(
                &loaded_training
                    .iter()
                    .map(|loaded| (mean(&darkness(loaded, patch)), loaded.bag.positive))
                    .collect::<Vec<_>>(),
            )
        });

        progress.begin("Scoring", bags.len());
        let mapper = Mapper::new(model);
        let clusters = clusters.as_ref().map(Mapper::new);
        let positives: Vec<&Bag> = bags.iter().copied().filter(|bag| bag.positive).collect();
        let shown: Vec<_> =
            positives.sample(&mut ChaCha8Rng::seed_from_u64(seed), EXHIBITS - self.exhibits.len()).collect();
        for (loaded, truth) in loaded.into_iter().zip(truths) {
            let bag = loaded.bag;
            let map = mapper.map_bag(&loaded.pixels);
            let baselines = [
                clusters.as_ref().map(|clusters| clusters.map_bag(&loaded.pixels)),
                dark_from.map(|threshold| trivial(darkness(&loaded, patch), threshold, true)),
                Some(trivial(vec![f32::from(bag.positive); map.scores.len()], 0.5, false)),
            ];
            for (tally, map) in
                self.tallies.iter_mut().zip([Some(&map)].into_iter().chain(baselines.iter().map(Option::as_ref)))
            {
                if let Some(map) = map {
                    tally.add(map, bag.positive, truth.as_deref());
                }
            }
            self.marked_negatives += usize::from(!bag.positive && truth.iter().flatten().any(|&marked| marked));
            if shown.contains(&&bag) {
                self.exhibits.push(Exhibit {
                    name: bag.name.clone(),
                    pixels: loaded.pixels,
                    recipe: header.recipe,
                    map,
                    truth,
                });
            }
            progress.advance(1);
        }
        self.method = header.recipe.name().into();
        self.thresholds.push(header.recipe.rule.threshold);
        self.bags += bags.len();
        Ok(())
    }

    /// `masks` is the column that the masks came from, if not the usual one.
    pub fn evaluation(&self, subject: String, masks: Option<&str>) -> RegionEvaluation {
        let [model, baselines @ ..] = &self.tallies;
        let caveats = [
            (masks.is_some_and(|column| column.eq_ignore_ascii_case("nuclei")), NUCLEI.into()),
            (
                self.marked_negatives > 0,
                format!(
                    "The masks mark patches in {} negative images, so they may not show the positive class.",
                    self.marked_negatives
                ),
            ),
            (
                self.baselines_saw_these,
                "The cluster and darkness baselines learnt from images that they are scored on, which flatters them."
                    .into(),
            ),
        ];
        RegionEvaluation {
            subject,
            method: self.method.clone(),
            thresholds: self.thresholds.clone(),
            bags: self.bags,
            patches: model.patches(),
            score: model.score(),
            baselines: ["clusters", "darkness", "bag_label"]
                .into_iter()
                .zip(baselines.iter().map(Tally::score))
                .collect(),
            curve: model.curve(),
            overlap: self.overlap.clone(),
            caveats: caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect(),
        }
    }
}

/// Scores each fold of cases with a model trained on the others. A `test` split takes no part.
pub fn cross_validate(dataset: &Bags, folds: usize, recipe: Recipe, progress: &dyn Progress) -> Result<Evaluator> {
    ensure!(folds >= 2, "cross-validation needs at least 2 folds");
    let bags: Vec<&Bag> = dataset.bags.iter().filter(|bag| bag.split != Some(Split::Test)).collect();
    let mut evaluator = Evaluator::default();
    for (fold, Fold { train: training, validation }) in folds_of(&bags, folds, recipe.seed)?.into_iter().enumerate() {
        progress.note(&format!("Fold {} of {folds}", fold + 1));
        evaluator.score(
            &train(&training, &dataset.classes, recipe, progress)?,
            &validation,
            &training,
            recipe.seed,
            progress,
        )?;
    }
    Ok(evaluator)
}

/// What to score.
pub enum Subject<'a> {
    /// A model on a split, by default `test`. Without a model, one is trained first.
    Split(Option<Split>, Option<&'a Model>),
    /// This many models, each on the cases that it has not seen.
    Folds(usize),
}

/// The scores of a model and of the baselines, and the images for its page. `recipe` gives the seed, and trains where need be.
pub fn evaluate(
    dataset: &Path,
    options: BagOptions,
    subject: Subject,
    recipe: Recipe,
    progress: &dyn Progress,
) -> Result<(RegionEvaluation, Vec<Exhibit>)> {
    let known = if let Subject::Split(_, Some(model)) = subject { Some(&model.header.classes) } else { None };
    let dataset = read_bags(dataset, BagOptions { known, ..options })?;
    let (evaluator, part) = match subject {
        Subject::Folds(folds) => (cross_validate(&dataset, folds, recipe, progress)?, format!("{folds} folds by case")),
        Subject::Split(split, model) => {
            let (bags, part) = select_split(&dataset.bags, split)?;
            let training = training_bags(&dataset);
            let model = model.cloned().map_or_else(|| train(&training, &dataset.classes, recipe, progress), Ok)?;
            let mut evaluator = Evaluator::default();
            evaluator.score(
                &model,
                &bags,
                if training.is_empty() { &bags } else { &training },
                recipe.seed,
                progress,
            )?;
            (evaluator, part)
        }
    };
    Ok((evaluator.evaluation(format!("{}, {part}", dataset.bags[0].source), options.masks), evaluator.exhibits))
}
