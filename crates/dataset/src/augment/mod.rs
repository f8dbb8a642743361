//! Training samples: pieces of images turned, pasted together, restained, blurred and made noisy.

mod canvas;
mod optics;
mod stain;

pub use canvas::{Canvas, Piece, Stencil};
pub use stain::Tint;
