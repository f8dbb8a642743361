//! Pages and files about region maps.

mod evaluation;
mod files;
mod pictures;

pub use evaluation::{Exhibit, MethodScore, RegionEvaluation, write_region_evaluation};
pub use files::{MappedSlide, write_regions};
pub use pictures::{layer_png, ramp_ends};
