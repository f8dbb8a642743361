//! Scores every patch of an image.

use anyhow::Result;
use whyslide_fade::{Model as _, Shapes};
use whyslide_nn::Frozen;
use whyslide_slide::{Pyramid, RgbImage, Slide, View};

use crate::{
    Embedder, Method, Model, RegionMap,
    bag::{self, MOST_BAG_PIXELS, fade_image, working_view},
    blocks, clusters,
    model::Header,
};

/// An image with more than this many times the area of the largest training image gets no verdict.
const FAR_LARGER: u64 = 4;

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

    /// The slide as this model reads it. A model with a scale needs the image's scale; any other takes the pixels as
    /// they are.
    pub fn slide_of(&self, pyramid: &Pyramid) -> Result<Slide> {
        bag::slide_for(pyramid, self.header.pixel)
    }

    /// The view of the slide, at the model's scale, that the patches are cut from.
    pub fn view(&self, slide: &Slide) -> Result<View> {
        working_view(slide, self.header.pixel, self.header.recipe.sweep.patch)
    }

    /// Gives the patches' scores and shape functions. Some methods also give their own evidence that the whole image is
    /// positive.
    fn sweep(&self, pixels: &RgbImage) -> (Vec<f32>, Shapes, Option<f32>) {
        let Header { recipe, axis, clusters, .. } = &self.header;
        match &self.scorer {
            Scorer::Clusters(net) => {
                let scores = clusters::scores(net, clusters, pixels, recipe.sweep.patch);
                // The most positive cluster occurs in nearly every image, so images are ranked by their mean score, not
                // their highest.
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

    /// Maps an image that is already at the model's scale, and classifies it as a whole.
    pub fn map_bag(&self, pixels: &RgbImage) -> RegionMap {
        let (scores, shapes, evidence) = self.sweep(pixels);
        let recipe = &self.header.recipe;
        let rule = recipe.rule;
        let columns = (pixels.width() as usize).div_ceil(recipe.sweep.patch);
        let map = RegionMap::from_scores(columns, scores, rule.threshold, !rule.per_image || evidence >= Some(0.));
        let verdict = map.marked.iter().filter(|&&marked| marked).count() >= rule.needed(map.scores.len());
        let evidence = evidence.unwrap_or_else(|| map.deciding_score(&rule) - rule.threshold);
        RegionMap { shapes: (0..).zip(shapes).collect(), verdict: Some(verdict), evidence: Some(evidence), ..map }
    }

    /// Maps a slide of any size. `advance` is called with each fraction of the work as it is done.
    pub fn map(&self, slide: &Slide, advance: &(dyn Fn(f64) + Sync)) -> Result<RegionMap> {
        let view = self.view(slide)?;
        let (width, height) = self.header.largest;
        if view.pixels() > (FAR_LARGER * u64::from(width) * u64::from(height)).min(MOST_BAG_PIXELS) {
            return blocks::map(&self.header, |block| self.map_bag(block), slide, view, advance);
        }
        let map = self.map_bag(&slide.read(view)?);
        advance(1.);
        Ok(map)
    }
}
