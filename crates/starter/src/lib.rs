//! The mitosis model that ships with whyslide. Its model card is this crate's README.

/// The model's file.
pub static MITOSIS_MODEL: &[u8] = include_bytes!("../mitosis.safetensors");
