//! Learns from one label per image, and maps the patches that carry it.
//!
//! ```
//! use whyslide::{Image, Sample, ScratchDataset, Truth, dataset::paint_partly, regions};
//!
//! let painted = |seed, is_tumour| Image::from_pixels(paint_partly(96, 96, seed, |_, _| is_tumour).pixels, Some(0.25));
//! let mut samples = Vec::new();
//! for (seed, class) in (0..8).zip(["tumour", "normal"].into_iter().cycle()) {
//!     let truth = Truth::Label { class: class.into(), mask: None };
//!     samples.push(Sample { image: painted(seed, class == "tumour")?, truth, case: None, split: None });
//! }
//! let recipe = regions::Recipe { epochs: Some(8), ..regions::Recipe::SPOTLIGHT };
//! let model = regions::train_on(&ScratchDataset::of(&samples)?.path(), Default::default(), recipe, &())?;
//!
//! let map = regions::Map::of(&painted(99, true)?, regions::Mapper::new(&model).into(), &())?;
//! assert_eq!((map.verdict(), map.patches.scores.len()), (Some("tumour"), 9));
//! # anyhow::Ok(())
//! ```

mod evaluate;
mod map;
mod mapping;
mod options;
mod tally;
mod train;

pub use evaluate::{Evaluator, Subject, cross_validate, evaluate};
pub use map::Map;
pub use mapping::map;
pub use options::{Preset, RuleChoice, Training};
pub use train::{train, train_on, training_bags};
pub use whyslide_regions::{Mapper, Method, Model, Network, Recipe, RegionMap, Rule};
