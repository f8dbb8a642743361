use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::{intern, prelude::*, types::PyDict};
use pythonize::pythonize;
use whyslide::{
    Rows,
    prototypes::{Candidates, Explanation, Id},
};

use crate::{
    errors::options,
    jobs::{run, run_borrowing, run_briefly},
};

/// Features in C order, and their scores.
#[derive(FromPyObject)]
struct Arrays<'py>(PyReadonlyArray2<'py, f32>, Option<PyReadonlyArray1<'py, f32>>);

impl Arrays<'_> {
    fn rows(&self) -> PyResult<Rows<'_>> {
        let scores = self.1.as_ref().map(|scores| scores.as_slice()).transpose()?;
        Ok(Rows { features: self.0.as_slice()?, length: self.0.shape()[1], scores })
    }

    fn candidates(&self, py: Python, ids: Option<Vec<Id>>) -> PyResult<Candidates> {
        let rows = self.rows()?;
        run_briefly(py, || rows.candidates(ids))
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Prototypes(std::sync::Arc<whyslide::Prototypes>);

#[pymethods]
impl Prototypes {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        run_briefly(py, || Ok(Self(whyslide::Prototypes::open(path)?.into())))
    }

    #[staticmethod]
    fn fit(py: Python, arrays: Arrays, ids: &Bound<PyAny>, fitting: &Bound<PyAny>) -> PyResult<Self> {
        let (candidates, fitting) = (arrays.candidates(py, options(ids)?)?, options(fitting)?);
        run(py, move |_| Ok(Self(whyslide::Prototypes::fit(&candidates, fitting)?.into())))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_briefly(py, || self.0.save(path))
    }

    fn library<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.library())?)
    }

    /// Arrays with a value for each row, and `prototypes` and `weights` with `sizes` values for each.
    fn explain<'py>(&self, py: Python<'py>, arrays: Arrays) -> PyResult<Bound<'py, PyDict>> {
        let (rows, columns) = (arrays.rows()?, PyDict::new(py));
        let ((targets, estimates, scores, sizes), (prototypes, weights)) = run_borrowing(py, |progress| {
            let all = self.0.explain(rows, progress)?;
            let of_row = |one: &Explanation| {
                (
                    one.target,
                    one.estimate,
                    self.0.estimated_score(one).unwrap_or(f32::NAN),
                    one.contributions.len() as i64,
                )
            };
            let per_row = || all.iter().map(of_row).collect::<(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>();
            let per_part = || {
                let count = all.iter().map(|one| one.contributions.len()).sum();
                let mut parts = (Vec::with_capacity(count), Vec::with_capacity(count));
                parts.extend(
                    all.iter().flat_map(|one| &one.contributions).map(|part| (part.prototype as i64, part.weight)),
                );
                parts
            };
            Ok(rayon::join(per_row, per_part))
        })?;
        columns.set_item(intern!(py, "targets"), PyArray1::from_vec(py, targets))?;
        columns.set_item(intern!(py, "estimates"), PyArray1::from_vec(py, estimates))?;
        columns.set_item(intern!(py, "estimated_scores"), PyArray1::from_vec(py, scores))?;
        columns.set_item(intern!(py, "sizes"), PyArray1::from_vec(py, sizes))?;
        columns.set_item(intern!(py, "prototypes"), PyArray1::from_vec(py, prototypes))?;
        columns.set_item(intern!(py, "weights"), PyArray1::from_vec(py, weights))?;
        Ok(columns)
    }

    fn fidelity<'py>(&self, py: Python<'py>, arrays: Arrays) -> PyResult<Bound<'py, PyAny>> {
        let (prototypes, candidates) = (self.0.clone(), arrays.candidates(py, None)?);
        Ok(pythonize(py, &run(py, move |_| prototypes.fidelity(&candidates))?)?)
    }
}
