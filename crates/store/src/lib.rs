//! Files that are written whole or not at all, and versioned tensor files.

mod fingerprint;
mod tensors;
mod whole;

pub use fingerprint::{file_fingerprint, file_stamp, fingerprint};
pub use safetensors::Dtype;
pub use tensors::{Decoded, Format, Precision, Tensors};
pub use whole::{entries, read, write_whole, write_whole_if_absent, write_whole_with};
