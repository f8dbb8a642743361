//! The commands that bring in, reproduce and take apart the prototype paper's system.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::{
    common::{self, Common},
    output::{Status, say, say_json, shown},
    progress::Bars,
};
use crate::{
    dataset::MidogPlusPlus,
    mitosis::{self, Recipe, Spread, Start, paper},
    prototypes::{Ablated, Configuration, Estimate},
    slide::Microns,
};

#[derive(Args)]
pub struct Import {
    /// The state dict of a torchvision fasterrcnn_resnet50_fpn, as .pth or safetensors. Give the scale that it was
    /// trained at with --mpp [default: 0.25]
    weights: PathBuf,
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The side of the tiles that it was trained on
    #[arg(long, value_name = "PX", default_value_t = paper::TILE)]
    tile: u32,
    /// What torchvision resized those to: its min_size, which is 800 unless you set it
    #[arg(long, value_name = "PX", default_value_t = 800)]
    input_size: u32,
    /// The label of a mitosis, where it has several besides the background
    #[arg(long, value_name = "N")]
    class: Option<usize>,
    /// The ε of its batch norms; torchvision sets 0 when it loads its own COCO weights
    #[arg(long, value_name = "E", default_value = "0.00001", value_parser = common::floor)]
    norm_epsilon: f32,
    /// The score from which a figure is called
    #[arg(long, default_value = "0.5", value_parser = common::threshold)]
    threshold: f32,
}

impl Import {
    pub fn run(self, common: &Common) -> Result<Status> {
        let Self { weights, output, tile, input_size: input, class, norm_epsilon: epsilon, threshold } = self;
        let pixel = common.scale().mpp.map_or(paper::PIXEL, Microns);
        let import = paper::Import { pixel, tile, input, class, epsilon, threshold };
        mitosis::import(&weights, import, &output).with_context(|| format!("cannot import {}", weights.display()))?;
        say!("Model: {} (threshold {threshold})", output.display());
        say!("It takes tiles of {tile} px at {} µm/px, resized to {input} px. The weights do not say so:", pixel.0);
        say!("if it was trained otherwise, import it again with --tile, --mpp and --input-size.");
        Ok(Status::AllDone)
    }
}

#[derive(Args)]
pub struct Reproduce {
    /// The MIDOG++ repository, with its images downloaded
    #[arg(value_name = "MIDOGPP")]
    dataset: PathBuf,
    /// For the five models and the table
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Where the images are, if not in its folder named images
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// "coco" (a download), or a ResNet-50's file
    #[arg(long, default_value = "coco")]
    from: String,
    #[arg(long, value_name = "N", default_value_t = Recipe::PAPER.epochs)]
    epochs: usize,
    /// Go through every step with a few tiles and images, to check the setup
    #[arg(long, conflicts_with = "epochs")]
    rehearse: bool,
    #[arg(long)]
    json: bool,
}

impl Reproduce {
    pub fn run(self, common: &Common, bars: &Bars) -> Result<Status> {
        let data = MidogPlusPlus::read(&self.dataset, self.images, paper::PIXEL.0)?;
        let (start, recipe) = Start::named(&self.from).load(common.seed, bars)?;
        let recipe = Recipe { epochs: self.epochs, ..recipe };
        let table = mitosis::reproduce(&data, &start, recipe, self.rehearse, &self.output, bars)?;
        bars.clear();
        if self.json {
            return say_json(&table).map(|()| Status::AllDone);
        }
        say!("{:34}  images    precision       recall           F1", "tumour type");
        for score in &table.tumours {
            let cell = |spread: Option<Spread>| {
                spread.map_or("-".into(), |one| format!("{:.2} ± {:.2}", one.mean, one.deviation))
            };
            let [precision, recall, f1] = [score.precision, score.recall, score.f1].map(cell);
            say!("{:34}  {:6}  {precision:>11}  {recall:>11}  {f1:>11}", score.tumour, score.images);
        }
        say!("Hits overlap by IoU ≥ 0.5. Means and standard deviations are over the five folds' models.");
        if table.rehearsal {
            say!("This was a rehearsal: its scores mean nothing.");
        }
        Ok(Status::AllDone)
    }
}

pub fn print_ablation(rows: &[Ablated]) -> Result<()> {
    say!(
        "row  trim  L2   k         γ₁, γ₂  {:>15}{:>15}{:>15}{:>15}{:>15}{:>15}",
        "R²",
        "mean size",
        "median size",
        "library",
        "log10 κ",
        "uncovered"
    );
    for (number, row) in (1..).zip(rows) {
        let Configuration { trimmed, penalised, variable, separated } = row.configuration;
        let [trimmed, separated, penalised] = [trimmed, separated, penalised].map(|on| if on { "on" } else { "off" });
        let concentration = if variable { "variable" } else { "constant" };
        let cell = |(estimate, digits): (Option<Estimate>, usize)| {
            let [mean, error] =
                [estimate.map(|one| one.mean), estimate.and_then(|one| one.error)].map(|value| shown(value, digits));
            format!("{:>15}", format!("{mean} ± {error}"))
        };
        let cells = [
            (row.r2, 3),
            (row.mean_rs, 1),
            (row.median_rs, 1),
            (row.size, 1),
            (row.log10_condition, 2),
            (row.uncovered, 3),
        ];
        say!("{number:3}  {trimmed:4}  {separated:3}  {concentration}  {penalised:6}  {}", cells.map(cell).concat());
    }
    say!("Means over the seeds, with their standard errors.");
    Ok(())
}
