mod evaluation;
mod layer;
mod outline;
mod pictures;
mod report;

pub use evaluation::{Exhibit, MethodScore, RegionEvaluation, write_region_evaluation};
pub use layer::{Patch, RegionLayer};
pub use report::{RegionRecord, publish_regions};
