//! Files that are written whole or not at all, locks, fingerprints, and versioned tensor files.

mod fingerprint;
mod format;
mod lock;
mod tensors;
mod whole;

pub use fingerprint::{file_fingerprint, fingerprint, is_sampled, modification_stamp};
pub use format::{ForeignWeights, Format};
pub use lock::{Lock, lock, try_lock};
pub use safetensors::Dtype;
pub use tensors::{Decoded, Precision, Tensors};
pub use whole::{
    check_writable, entries, read, write_if_changed, write_whole, write_whole_if_absent, write_whole_with,
};
