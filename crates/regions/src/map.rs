//! Scores every patch of an image.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use whyslide_fade::{Model as _, Shapes};
use whyslide_nn::Frozen;
use whyslide_slide::{GivenScale, RgbImage, Slide, View};

use crate::{
    Embedder, Method, Model, Rule,
    bag::{self, fade_image, working_view},
    blocks, clusters,
    model::Header,
};

/// An image with more than this many times the area of the largest training image gets no verdict.
const FAR_LARGER: u64 = 4;
/// An image up to this size is judged whole, in training as in mapping.
pub(crate) const MOST_BAG_PIXELS: u64 = 25_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegionMap {
    pub columns: usize,
    /// For each patch, row by row. NaN for one in a block of bare glass, which was skipped.
    pub scores: Vec<f32>,
    pub marked: Vec<bool>,
    /// Whether the patch could be marked at all; see [`crate::Rule::per_image`].
    pub eligible: Vec<bool>,
    /// Whether the patch counts towards the image's area. In a far larger image, only tissue does.
    pub counted: Vec<bool>,
    /// By patch. A far larger image keeps the strongest and a sample; the cluster baseline has none.
    pub shapes: BTreeMap<usize, Vec<f32>>,
    /// Whether the image is positive. `None` for one far larger than the training images: a rule tuned on those
    /// would call nearly every slide positive.
    pub verdict: Option<bool>,
    /// Ranks images; above 0 speaks for the positive class.
    pub evidence: Option<f32>,
}

impl RegionMap {
    pub(crate) fn blank(columns: usize, rows: usize) -> Self {
        let none = vec![false; columns * rows];
        Self {
            columns,
            scores: vec![f32::NAN; none.len()],
            marked: none.clone(),
            eligible: none.clone(),
            counted: none,
            ..Self::default()
        }
    }

    /// Marks the patches that reach the threshold, if any may be marked.
    pub fn from_scores(columns: usize, scores: Vec<f32>, threshold: f32, is_eligible: bool) -> Self {
        let marked = scores.iter().map(|&score| is_eligible && score >= threshold).collect();
        Self {
            columns,
            marked,
            eligible: vec![is_eligible; scores.len()],
            counted: vec![true; scores.len()],
            scores,
            ..Self::default()
        }
    }

    /// The counted patches with the highest scores, best first.
    pub fn strongest(&self, count: usize) -> Vec<usize> {
        let mut best: Vec<usize> = Vec::new();
        for index in (0..self.scores.len()).filter(|&index| self.counted[index]) {
            best.insert(best.partition_point(|&other| self.scores[other] >= self.scores[index]), index);
            best.truncate(count);
        }
        best
    }

    /// The score that must reach ω for the image to be positive.
    pub(crate) fn deciding_score(&self, rule: &Rule) -> f32 {
        self.strongest(rule.needed(self.scores.len())).last().map_or(f32::NAN, |&index| self.scores[index])
    }
}

enum Scorer {
    Fade(Embedder),
    Clusters(Frozen),
}

/// A model, ready to run.
pub struct Mapper {
    pub header: Header,
    pub hash: String,
    scorer: Scorer,
}

impl Mapper {
    pub fn new(model: &Model) -> Self {
        let scorer = match model.header.recipe.method {
            Method::Fade(network) => {
                Scorer::Fade(Embedder::new(network, &model.weights, model.header.recipe.sweep.patch))
            }
            Method::Clusters => Scorer::Clusters(Frozen::new(&model.weights)),
        };
        Self { header: model.header.clone(), hash: model.hash.clone(), scorer }
    }

    /// A model with a scale needs the image's; one without takes the pixels as they are.
    pub fn open(&self, path: &Path, given: GivenScale) -> Result<Slide> {
        bag::open(path, given, self.header.pixel)
    }

    /// What the patches are cut from.
    pub fn view(&self, slide: &Slide) -> Result<View> {
        working_view(slide, self.header.pixel, self.header.recipe.sweep.patch)
    }

    /// The patches' scores and shape functions, and the whole's evidence where the method has its own.
    fn sweep(&self, pixels: &RgbImage) -> (Vec<f32>, Shapes, Option<f32>) {
        let Header { recipe, axis, clusters, .. } = &self.header;
        match &self.scorer {
            Scorer::Clusters(net) => {
                let scores = clusters::scores(net, clusters, pixels, recipe.sweep.patch);
                // The best cluster occurs in nearly every image, so the top score would not rank them.
                let evidence = scores.iter().sum::<f32>() / scores.len() as f32 - recipe.rule.threshold;
                (scores, Shapes::new(), Some(evidence))
            }
            Scorer::Fade(embedder) => {
                let image = fade_image(pixels);
                let (shapes, whole) = recipe.sweep.shapes(embedder, axis, &image);
                let mut scores: Vec<f32> = shapes.iter().map(|shape| recipe.sweep.score(shape)).collect();
                let evidence = recipe.rule.per_image.then(|| {
                    let highest = scores.iter().fold(f32::MIN_POSITIVE, |most, score| most.max(score.abs()));
                    scores.iter_mut().for_each(|score| *score /= highest);
                    axis.position(&whole.unwrap_or_else(|| embedder.embed(&[image]).remove(0))) - 0.5
                });
                (scores, shapes, evidence)
            }
        }
    }

    /// The map of an image that is already at the model's scale, judged as one bag.
    pub fn map_bag(&self, pixels: &RgbImage) -> RegionMap {
        let ((scores, shapes, evidence), recipe) = (self.sweep(pixels), &self.header.recipe);
        let (rule, columns) = (recipe.rule, (pixels.width() as usize).div_ceil(recipe.sweep.patch));
        let map = RegionMap::from_scores(columns, scores, rule.threshold, !rule.per_image || evidence >= Some(0.));
        let verdict = map.marked.iter().filter(|&&marked| marked).count() >= rule.needed(map.scores.len());
        let evidence = evidence.unwrap_or_else(|| map.deciding_score(&rule) - rule.threshold);
        RegionMap { shapes: (0..).zip(shapes).collect(), verdict: Some(verdict), evidence: Some(evidence), ..map }
    }

    /// `advance` is told each share of the work done.
    pub fn map(&self, slide: &Slide, advance: &(dyn Fn(f64) + Sync)) -> Result<RegionMap> {
        let (view, (width, height)) = (self.view(slide)?, self.header.largest);
        if view.pixels() > (FAR_LARGER * u64::from(width) * u64::from(height)).min(MOST_BAG_PIXELS) {
            return blocks::map(self, slide, view, advance);
        }
        Ok(self.map_bag(&slide.read(view)?)).inspect(|_| advance(1.))
    }
}
