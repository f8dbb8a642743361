//! Finds mitoses and tumour regions in H&E images and whole slides, and shows why. For research use only.
//!
//! ```
//! use whyslide::{Counter, Image, dataset::paint};
//!
//! // For a file: `Image::open("slide.svs", Default::default())`.
//! let image = Image::from_pixels(paint(600, 600, 0).pixels, Some(0.25))?;
//! let count = Counter::new(Default::default())?.count(&image, None, &())?;
//!
//! for figure in count.findings.called() {
//!     println!("{:?} scores {:.2}", figure.at, figure.score);
//! }
//! assert!(count.findings.record.hotspot.count > 0);
//! # anyhow::Ok(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | read a slide, or hold pixels | [`Image`] |
//! | count mitoses | [`Counter`]; with a sample sheet, [`Cohort`] |
//! | finish a folder of results, and read its table | [`merge`] |
//! | train and score a detector | [`Marked`] |
//! | learn regions from one label per image, and map them | [`regions`] |
//! | make a dataset of images in memory | [`ScratchDataset`] |
//! | explain any model by examples | [`Prototypes`] |
//! | explain any model by fading patches | [`fade::FadeMap`] |
//! | run on a graphics card | [`use_device`], with the feature `gpu` |
//! | follow or end a long job | [`Progress`], [`until_stopped`] |
//!
//! Coordinates are full-resolution pixels, as in OpenSlide's level 0. Bad input gives an [`anyhow::Error`], whose
//! `{:#}` names the file and the cause. The re-exported crates hold the parts that these are made of.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cohort;
mod datasets;
mod demo;
#[cfg(feature = "cli")]
mod flags;
mod image;
mod input;
mod marked;
pub mod mitosis;
mod pipeline;
mod pixel_array;
mod region_files;
pub mod regions;
pub mod review;
mod scratch_dataset;
mod vectors;
#[cfg(feature = "cli")]
mod viewer;

pub use cohort::{Cohort, Member};
pub use demo::{Demo, demo};
pub use input::{Input, RegionOfInterest};
pub use marked::{Marked, Scores, Training};
pub use mitosis::{Count, Counter, CounterOptions, merge};
pub use pipeline::Outcome;
pub use pixel_array::PixelArray;
pub use scratch_dataset::{Sample, ScratchDataset, Truth};
pub use vectors::{Fitting, Preset, Prototypes, Rows};
pub use whyslide_dataset as dataset;
pub use whyslide_fade as fade;
pub use whyslide_job::{Progress, Setting, SettingError, Stopped, describe_error, stop, thread_pool, until_stopped};
pub use whyslide_nn::{DeviceChoice, HAS_GPU_SUPPORT, use_device};
pub use whyslide_prototypes as prototypes;
pub use whyslide_report as report;
pub use whyslide_results as results;
pub use whyslide_slide as slide;

pub use self::image::Image;

/// The manual's example is compiled with the others.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
