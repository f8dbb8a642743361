//! Options that several commands share.

use std::path::PathBuf;

use crate::{
    DeviceChoice, HAS_GPU_SUPPORT, Marked, Progress,
    dataset::MarkOptions,
    mitosis::{Model, library_beside, starter_model},
    slide::GivenScale,
};
use anyhow::{Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{EnumValueParser, TypedValueParser},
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
    /// Where the networks run. `auto` takes a graphics card, if there is one and this build has GPU support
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
        crate::use_device(self.device).map(|gpu| gpu.into_iter().for_each(|name| eprintln!("Using the GPU: {name}")))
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
    pub fn load(&self, threshold: Option<f32>) -> Result<Model> {
        let mut model = self.model.as_deref().map_or_else(starter_model, Model::open)?;
        threshold.into_iter().for_each(|threshold| model.settings.set_threshold(threshold));
        Ok(model)
    }

    /// The library named, or else the one that training left beside the model.
    pub fn library(&self, named: Option<PathBuf>) -> Option<PathBuf> {
        named.or_else(|| self.model.as_deref().map(library_beside).filter(|path| path.exists()))
    }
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
    pub fn read(&self, datasets: &[PathBuf], common: &Common, progress: &dyn Progress) -> Result<Marked> {
        let [mitosis, lookalike, ignored] =
            [&self.mitosis_class, &self.lookalike_class, &self.ignore_class].map(Vec::clone);
        let options = MarkOptions { scale: common.scale(), images: self.images.clone(), mitosis, lookalike, ignored };
        Marked::read(datasets, &options, progress)
    }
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
