mod evaluation;
mod outline;
mod pictures;
mod report;

pub use evaluation::{Exhibit, MethodScore, RegionEvaluation, write_region_evaluation};
pub use report::{RegionRecord, publish_regions};
