//! How a region model did beside the baselines, and the page that shows it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use minijinja::{Value, context};
use serde::Serialize;
use whyslide_dataset::OverlapWarning;
use whyslide_predictions::{Recipe, RegionMap};
use whyslide_slide::RgbImage;
use whyslide_store::write_whole;

use super::pictures::{coloured, heatmap, shape_plot};
use crate::{
    page::{overview_url, render},
    plot::{self, Axis, Corner, Line},
};

/// Each is `None` where the data cannot give it.
#[derive(Clone, Debug, Serialize)]
pub struct MethodScore {
    pub bag_auc: Option<f64>,
    pub bag_accuracy: Option<f64>,
    pub patch_auc: Option<f64>,
    pub patch_f1: Option<f64>,
    /// At the best threshold for these very masks, which no user can know.
    pub best_patch_f1: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RegionEvaluation {
    /// What was scored, in words.
    pub subject: String,
    pub method: String,
    /// ω: one, or one per fold.
    pub thresholds: Vec<f32>,
    pub bags: usize,
    /// How many patches have a mask.
    pub patches: usize,
    #[serde(flatten)]
    pub score: MethodScore,
    pub baselines: BTreeMap<&'static str, MethodScore>,
    /// ω, and patch F1 there.
    pub curve: Vec<(f32, f64)>,
    pub overlap: Vec<OverlapWarning>,
    pub caveats: Vec<String>,
}

/// A scored image, to be shown.
pub struct Exhibit {
    pub name: String,
    pub pixels: RgbImage,
    pub recipe: Recipe,
    pub map: RegionMap,
    pub truth: Option<Vec<bool>>,
}

impl Exhibit {
    fn shown(&self) -> Result<Value> {
        let size = self.pixels.dimensions();
        let mask = self.truth.as_ref().map(|truth| {
            overview_url(&coloured(&self.pixels, size, self.recipe.sweep.patch, |index| Some(f32::from(truth[index]))))
        });
        Ok(context! {
            name => self.name,
            plain => overview_url(&self.pixels)?,
            mask => mask.transpose()?,
            heat => overview_url(&heatmap(&self.pixels, size, &self.map, &self.recipe))?,
        })
    }
}

fn f1_plot(evaluation: &RegionEvaluation) -> Result<String> {
    let points: Vec<(f64, f64)> = evaluation.curve.iter().map(|&(threshold, f1)| (threshold.into(), f1)).collect();
    let x = Axis::around("Threshold ω", points.iter().map(|point| point.0));
    let own = (evaluation.thresholds.len() == 1)
        .then(|| f64::from(evaluation.thresholds[0]))
        .filter(|own| x.range.contains(own));
    let level = |(name, score): (&&str, &MethodScore)| {
        let f1 = score.patch_f1?;
        Some(Line {
            name: Some(name.replace('_', " ")),
            points: vec![(x.range.start, f1), (x.range.end, f1)],
            marked: None,
        })
    };
    let model = Line { name: Some(evaluation.method.clone()), points, marked: own.zip(evaluation.score.patch_f1) };
    let lines: Vec<Line> = [model].into_iter().chain(evaluation.baselines.iter().filter_map(level)).collect();
    plot::lines(x, Axis { title: "Patch F1", range: 0.0..1. }, &lines, Corner::LowerLeft)
}

/// Writes the page, with the paper's Figs. 2 to 4, and the results as JSON. Gives the page's path.
pub fn write_region_evaluation(folder: &Path, evaluation: &RegionEvaluation, exhibits: &[Exhibit]) -> Result<PathBuf> {
    let mut shapes = Vec::new();
    for exhibit in exhibits.iter().take(2) {
        shapes
            .extend(shape_plot(&exhibit.map, &exhibit.recipe.sweep)?.map(|plot| context!(plot, name => exhibit.name)));
    }
    let plot = (!evaluation.curve.is_empty()).then(|| f1_plot(evaluation)).transpose()?;
    if let Some(plot) = &plot {
        write_whole(&folder.join("f1-against-threshold.svg"), plot)?;
    }
    let page = folder.join("evaluation.html");
    let exhibits = exhibits.iter().map(Exhibit::shown).collect::<Result<Vec<_>>>()?;
    write_whole(&folder.join("evaluation.json"), serde_json::to_vec_pretty(evaluation)?)?;
    write_whole(&page, render("region-evaluation.html", context!(evaluation, plot, shapes, exhibits))?)?;
    Ok(page)
}
