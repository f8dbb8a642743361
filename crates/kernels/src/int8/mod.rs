//! Quantized inference in 8-bit integers. With VNNI, a processor multiplies four pairs of them in the time that it
//! takes for one pair of floats.

mod dot;
mod filters;
mod maps;
mod quantization;

pub use dot::has_vnni;
pub use filters::QuantizedFilters;
pub use maps::QuantizedMaps;
pub use quantization::Quantization;
