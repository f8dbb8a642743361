//! Fade maps (Konstantinov and Utkin): fades each patch of an image, and measures how a model's embedding changes. It
//! works on any model that turns an image into a vector.

mod fades;
mod image;
mod map;
mod model;
mod shapes;
mod sweep;

pub use image::{Fill, Image, Rect};
pub use map::{FadeMap, Options};
pub use model::{Edit, Editor, Embedding, FullPasses, Model};
pub use shapes::Shapes;
pub use sweep::{Axis, Direction, Measure, Summary, Sweep, grid};
