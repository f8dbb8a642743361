//! `whyslide._native`: converts between Python's values and the library's, and does nothing else.

mod datasets;
mod errors;
mod fade;
mod image;
mod jobs;
mod mitosis;
mod prototypes;
mod regions;

use pyo3::prelude::*;

// As in the program: the networks make and drop large tensors all the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        datasets::{ScratchDataset, merge},
        fade::FadeMap,
        image::{Image, paint},
        jobs::{set_threads, use_device},
        mitosis::{Counter, Findings, Marked, Scores},
        prototypes::Prototypes,
        regions::{Map, RegionModel, RegionScores},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| whyslide::cli::main(arguments))
    }
}
