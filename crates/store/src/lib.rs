//! Files that are written whole or not at all, and versioned tensor files.

mod tensors;
mod whole;

pub use tensors::{Decoded, Format, Precision, Tensors};
pub use whole::{entries, file_fingerprint, fingerprint, read, write_whole, write_whole_if_absent};
