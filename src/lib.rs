//! Finds mitoses and tumour regions in H&E images, and shows why.
//!
//! ```
//! use whyslide::{dataset, mitosis, slide};
//!
//! let painting = dataset::paint(400, 300, 0);
//! let slide = slide::Slide::from_pixels(painting.pixels, slide::Scale::square(dataset::PAINTED_MPP));
//! let detector = mitosis::Detector::new(&mitosis::starter_model()?);
//! for candidate in detector.detect(&slide, &slide::Tissue::of(&slide)?, &|_| ())? {
//!     println!("{:?} scores {:.2}", candidate.at, candidate.score);
//! }
//! # anyhow::Ok(())
//! ```

mod batch;
#[doc(hidden)]
pub mod cli;
mod demo;
mod limit;
pub mod mitosis;
pub mod regions;
pub mod view;

pub use batch::Outcome;
pub use demo::{Demo, demo};
pub use limit::Limit;
pub use whyslide_dataset as dataset;
pub use whyslide_fade as fade;
pub use whyslide_nn::Progress;
pub use whyslide_prototypes as prototypes;
pub use whyslide_review as review;
pub use whyslide_slide as slide;
