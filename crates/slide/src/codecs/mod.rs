//! Decompressors. Each checks whatever checksum and end marker its format has.

pub(crate) mod jpeg;
pub(crate) mod jpeg2000;
pub(crate) mod lossless;
pub(crate) mod png;
mod samples;
pub(crate) mod webp;

pub(crate) use samples::Samples;
