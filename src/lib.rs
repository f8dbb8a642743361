//! Finds mitoses and tumour regions in H&E images and whole slides, and shows why. For research use only.
//!
//! ```
//! use whyslide::{Counter, Image, dataset::paint};
//!
//! // For a file: `Image::open("slide.svs", Default::default())`.
//! let image = Image::from_pixels(paint(600, 600, 0).pixels, Some(0.25))?;
//! let count = Counter::new(Default::default())?.count(&image, None, &())?;
//!
//! for figure in count.findings.accepted() {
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
//! | train and score a detector | [`Marked`] |
//! | learn regions from one label per image, and map them | [`regions`] |
//! | make a dataset of images at hand | [`ScratchDataset`] |
//! | explain any model by examples | [`Prototypes`] |
//! | explain any model by fading patches | [`fade::FadeMap`] |
//! | run on a graphics card | [`use_device`], with the feature `gpu` |
//! | follow or end a long job | [`Progress`], [`until_stopped`] |
//!
//! Coordinates are full-resolution pixels, as in OpenSlide's level 0. Bad input gives an [`anyhow::Error`], whose
//! `{:#}` names the file and the cause. The re-exported crates hold the parts that these are made of.

mod batch;
#[doc(hidden)]
pub mod cli;
mod cohort;
mod count;
mod demo;
mod image;
mod lessons;
mod limit;
mod marked;
pub mod mitosis;
pub mod regions;
mod samples;
mod vectors;
pub mod view;

pub use batch::Outcome;
pub use cohort::{Cohort, Member};
pub use count::{Count, Counter, CounterOptions};
pub use demo::{Demo, demo};
pub use image::Image;
pub use lessons::{Lesson, ScratchDataset, Truth};
pub use limit::Limit;
pub use marked::{Marked, Preset, Scores, Training};
pub use samples::Samples;
pub use vectors::{Fitting, Prototypes, Rows};
pub use whyslide_dataset as dataset;
pub use whyslide_fade as fade;
pub use whyslide_job::{
    Progress, Setting, SettingError, Stopped, describe_error, in_shares, stop, thread_pool, until_stopped,
};
pub use whyslide_nn::{DeviceChoice, HAS_GPU_SUPPORT, use_device};
pub use whyslide_prototypes as prototypes;
pub use whyslide_review as review;
pub use whyslide_slide as slide;

/// The manual's example is compiled with the others.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
