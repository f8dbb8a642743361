//! Options that several commands share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{EnumValueParser, PossibleValuesParser, TypedValueParser},
};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::{
    Counter, CounterOptions, DeviceChoice, HAS_GPU_SUPPORT,
    dataset::{MarkOptions, RegionClasses},
    mitosis::HOTSPOT_MM2,
    results::MitosisResult,
    slide::GivenScale,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Device {
    Auto,
    Cpu,
    Gpu,
}

impl Device {
    fn if_built(self) -> Result<DeviceChoice> {
        ensure!(self != Self::Gpu || HAS_GPU_SUPPORT, "this build of whyslide has no GPU support; use --device cpu");
        Ok(match self {
            Self::Auto => DeviceChoice::Auto,
            Self::Cpu => DeviceChoice::Cpu,
            Self::Gpu => DeviceChoice::Gpu,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Microns per pixel, for files that do not state it (40× is about 0.25, 20× about 0.5)
    #[arg(long, global = true, value_parser = mpp)]
    mpp: Option<f64>,
    /// Use --mpp even where a file states another scale
    #[arg(long, global = true, requires = "mpp")]
    override_mpp: bool,
    /// [default: all cores]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Where the networks run. `auto` takes a graphics card only if a short trial shows that it agrees with the CPU
    /// and is faster
    #[arg(long, global = true, default_value = "auto")]
    #[arg(value_parser = EnumValueParser::<Device>::new().try_map(Device::if_built))]
    device: DeviceChoice,
    /// The same seed gives the same result
    #[arg(long, global = true, default_value_t = 0)]
    pub seed: u64,
}

impl Common {
    pub fn scale(&self) -> GivenScale {
        GivenScale { mpp: self.mpp, overrides: self.override_mpp }
    }

    pub fn start_device(&self) -> Result<()> {
        if let Some(name) = crate::use_device(self.device)? {
            eprintln!("Using the GPU: {name}");
        }
        Ok(())
    }

    pub fn thread_pool(&self) -> Result<rayon::ThreadPool> {
        crate::thread_pool(self.threads.map(usize::from))
    }
}

#[derive(Args)]
pub struct ModelChoice {
    /// [default: the starter model]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
}

impl ModelChoice {
    /// With the model's own settings.
    pub fn options(&self, common: &Common) -> CounterOptions {
        CounterOptions { model: self.model.clone(), seed: common.seed, ..CounterOptions::default() }
    }
}

/// The settings of a count.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Counting {
    #[command(flatten)]
    model: ModelChoice,
    /// The score from which a figure is called [default: the model's]
    #[arg(long, value_parser = threshold)]
    threshold: Option<f32>,
    /// The area of the hotspot window
    #[arg(long, value_name = "MM2", default_value_t = HOTSPOT_MM2, value_parser = positive)]
    area: f64,
    /// Which of a region's outlines to count, where they are of several classes; may be repeated
    #[arg(long, value_name = "CLASS")]
    region_class: Vec<String>,
    /// A class of outlines to subtract from those counted; may be repeated
    #[arg(long, value_name = "CLASS")]
    exclude_class: Vec<String>,
}

impl Counting {
    pub fn counter(&self, prototypes: Option<PathBuf>, common: &Common) -> Result<Counter> {
        let area_mm2 = Some(self.area);
        Counter::new(CounterOptions { prototypes, threshold: self.threshold, area_mm2, ..self.model.options(common) })
    }

    pub fn classes(&self) -> RegionClasses {
        RegionClasses { include: self.region_class.clone(), exclude: self.exclude_class.clone() }
    }
}

/// A count in one line, and its warning.
pub fn summarise(MitosisResult { record, mitoses, .. }: &MitosisResult) -> (String, Option<&String>) {
    let mut line = format!("{mitoses} mitoses (unreviewed) in {:.2} mm² of tissue", record.tissue_mm2);
    let hotspot = &record.hotspot;
    if hotspot.tissue_mm2 < record.tissue_mm2 * 0.999 {
        line += &format!(", {} of them in the hotspot's {:.2} mm²", hotspot.count, hotspot.tissue_mm2);
    }
    (line, record.warning.as_ref())
}

#[derive(Args)]
#[command(next_help_heading = "Annotations")]
pub struct Marks {
    /// Where the images are, if not beside the annotations or in a folder named images
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// A class that means a mitosis ("unclassified" for marks without one); may be repeated, as may the next two
    #[arg(long, value_name = "CLASS")]
    mitosis_class: Vec<String>,
    /// A class that means a cell that is no mitosis
    #[arg(long, value_name = "CLASS")]
    lookalike_class: Vec<String>,
    /// A class to leave out
    #[arg(long, value_name = "CLASS")]
    ignore_class: Vec<String>,
}

impl Marks {
    pub fn options(self, common: &Common) -> MarkOptions {
        let Self { images, mitosis_class: mitosis, lookalike_class: lookalike, ignore_class: ignored } = self;
        MarkOptions { scale: common.scale(), images, mitosis, lookalike, ignored }
    }
}

/// Parses one of these names into the setting that has it in files.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    let parse = |name: String| -> Result<T, value::Error> { T::deserialize(name.to_lowercase().into_deserializer()) };
    PossibleValuesParser::new(names).try_map(parse)
}

fn number(text: &str) -> Result<f64> {
    Ok(text.trim().replace(',', ".").parse()?)
}

fn mpp(text: &str) -> Result<f64> {
    let mpp = number(text)?;
    GivenScale { mpp: Some(mpp), overrides: false }.reconcile(None, "").map(|_| mpp)
}

pub fn finite(text: &str) -> Result<f32> {
    let value = number(text)? as f32;
    ensure!(value.is_finite(), "it must be a finite number");
    Ok(value)
}

pub fn threshold(text: &str) -> Result<f32> {
    let value = number(text)? as f32;
    ensure!(0. < value && value < 1., "it must be between 0 and 1");
    Ok(value)
}

pub fn floor(text: &str) -> Result<f32> {
    if number(text)? == 0. { Ok(0.) } else { threshold(text) }
}

pub fn positive(text: &str) -> Result<f64> {
    let value = number(text)?;
    ensure!(value > 0. && value.is_finite(), "it must be above 0");
    Ok(value)
}
