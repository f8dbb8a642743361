//! The one way from a list of inputs to a folder of results, for every interface and for both methods.
//!
//! One bad input never stops the others, finished work is not done again, and a run that fails or is killed takes
//! away no finished result.

mod batch;
mod groups;
mod plan;
mod run;
mod summary;
mod task;

pub(crate) use groups::map_in_groups;
#[cfg(feature = "cli")]
pub(crate) use plan::settings_stamp;
pub use run::Outcome;
pub(crate) use run::{prepare, run, run_job};
pub(crate) use summary::SummaryWriter;
pub(crate) use task::{Failures, Task, Work};
