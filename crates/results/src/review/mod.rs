//! What a person made of the model's calls.

mod counts;
mod log;
mod slide_review;
mod state;

pub use counts::{AreaCounts, ReviewCounts, ReviewedFile, Rival};
pub use log::{Change, Mark, Outline, Review, ReviewIndex, polygon, union};
pub use slide_review::SlideReview;
pub use state::{Cell, ReviewState};
