//! Training samples: pieces of images turned, pasted together, restained, blurred and made noisy.

mod canvas;
mod optics;
mod patch;
mod stain;

pub use canvas::{Canvas, Piece, Stencil};
pub use patch::{Tinge, turn};
pub use stain::Tint;
