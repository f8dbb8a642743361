//! Multiple-instance learning: learns from one label per image, then finds the patches that carry that label.

mod bag;
mod blocks;
mod clusters;
mod map;
pub mod metrics;
mod model;
mod networks;
mod siamese;
mod train;

pub use bag::{LoadedBag, load_bags, patch_truth};
pub use map::Mapper;
pub use model::{Header, Model};
pub use networks::{Embedder, layers};
pub use train::{train, train_loaded};
pub use whyslide_predictions::{Method, Network, Recipe, RegionMap, Rule};
