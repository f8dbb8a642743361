//! Fade maps (Konstantinov and Utkin): fades each patch of an image, and watches a model's embedding move.
//! It works on any model that turns an image into a vector.

mod fades;
mod image;
mod map;
mod model;
mod sweep;

pub use image::{Fill, Image, Rect};
pub use map::{FadeMap, Options};
pub use model::{Edit, Editor, Embedding, FullPasses, Model};
pub use sweep::{Axis, Direction, Measure, Shapes, Summary, Sweep, grid};
