use std::path::PathBuf;

use anyhow::Result;
use pyo3::prelude::*;
use pythonize::pythonize;
use whyslide::{Outcome, Sample, Truth, dataset::Split, slide::Point};

use crate::{
    errors::{describe, exception},
    image::Image,
    jobs::run,
};

pub fn split(name: Option<&str>) -> PyResult<Option<Split>> {
    name.map(str::parse).transpose().map_err(exception)
}

#[derive(FromPyObject)]
enum Known {
    Label(String, Option<Py<Image>>),
    Marks(Vec<[f64; 2]>, Vec<[f64; 2]>),
}

/// The image, what is known of it, its case and its split.
#[derive(FromPyObject)]
struct Entry(Py<Image>, Known, Option<String>, Option<String>);

impl Entry {
    fn sample(self) -> PyResult<Sample> {
        let points = |places: Vec<[f64; 2]>| places.into_iter().map(|[x, y]| Point { x, y }).collect();
        let truth = match self.1 {
            Known::Label(class, mask) => Truth::Label { class, mask: mask.map(|mask| mask.get().0.clone()) },
            Known::Marks(mitoses, lookalikes) => {
                Truth::Marks { mitoses: points(mitoses), lookalikes: points(lookalikes) }
            }
        };
        Ok(Sample { image: self.0.get().0.clone(), truth, case: self.2, split: split(self.3.as_deref())? })
    }
}

#[pyclass(module = "whyslide._native")]
pub struct ScratchDataset(Option<whyslide::ScratchDataset>);

#[pymethods]
impl ScratchDataset {
    #[new]
    fn new(py: Python, entries: Vec<Entry>) -> PyResult<Self> {
        let samples = entries.into_iter().map(Entry::sample).collect::<PyResult<Vec<_>>>()?;
        run(py, move |_| whyslide::ScratchDataset::of(&samples)).map(Some).map(Self)
    }

    fn path(&self) -> Option<PathBuf> {
        self.0.as_ref().map(whyslide::ScratchDataset::path)
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

/// For each input of a batch that failed, its name and the cause.
pub fn failures<T>(outcomes: Result<Vec<Outcome<T>>>) -> Result<Vec<String>> {
    let failure = |Outcome { input, result, .. }| Some(format!("{input}: {}", describe(&result.err()?)));
    Ok(outcomes?.into_iter().filter_map(failure).collect())
}

#[pyfunction]
pub fn merge(py: Python<'_>, results: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    Ok(pythonize(py, &run(py, move |progress| whyslide::merge(&results, progress))?)?)
}
