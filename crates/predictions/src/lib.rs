//! What models predict, as plain data: detections, hotspots, scores and patch maps.
//!
//! The models make these and the results keep them, so reading a result needs no network.

mod detection;
mod hotspot;
pub mod nearby;
mod recipe;
mod region_map;
pub mod scoring;

pub use detection::{Detection, FadeMap, Precision, count_atypical};
pub use hotspot::{HOTSPOT_MM2, Hotspot, Window};
pub use recipe::{Method, Network, PATCHES_PER_BAG, Recipe, Rule};
pub use region_map::RegionMap;
