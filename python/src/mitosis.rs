use std::{path::PathBuf, sync::Arc};

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pythonize::pythonize;
use whyslide::{
    Cohort, Count, CounterOptions, RegionOfInterest,
    dataset::{MarkOptions, RegionClasses},
    results::{self, Job},
    slide::encode_png,
};

use crate::{
    datasets::{self, failures},
    errors::options,
    image::{Image, Scale},
    jobs::{run, run_briefly},
};

/// `region_class` and `exclude_class`.
#[derive(FromPyObject)]
struct Classes(Vec<String>, Vec<String>);

impl From<Classes> for RegionClasses {
    fn from(Classes(include, exclude): Classes) -> Self {
        Self { include, exclude }
    }
}

fn region_of_interest(path: Option<PathBuf>, classes: Classes) -> Option<RegionOfInterest> {
    path.map(|path| RegionOfInterest { path, classes: classes.into() })
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Counter(whyslide::Counter);

#[pymethods]
impl Counter {
    #[new]
    fn new(
        py: Python,
        model: Option<PathBuf>,
        prototypes: Option<PathBuf>,
        threshold: Option<f32>,
        area_mm2: Option<f64>,
        seed: u64,
    ) -> PyResult<Self> {
        run(py, move |_| whyslide::Counter::new(CounterOptions { model, prototypes, threshold, area_mm2, seed }))
            .map(Self)
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<(&str, Bound<'py, PyAny>)> {
        Ok((self.0.model(), pythonize(py, &self.0.settings())?))
    }

    fn count(&self, py: Python, image: &Image, region: Option<PathBuf>, classes: Classes) -> PyResult<Findings> {
        let counter = self.0.clone();
        let image = image.0.clone();
        let region = region_of_interest(region, classes);
        run(py, move |progress| Ok(Findings(counter.count(&image, region.as_ref(), progress)?.findings)))
    }

    fn png(&self, py: Python, findings: &Findings, image: &Image) -> PyResult<Vec<u8>> {
        let count = Count::new(findings.0.clone(), image.0.clone(), self.0.clone());
        run(py, move |_| encode_png(&count.picture()?))
    }

    /// Gives the report's path.
    fn save(&self, py: Python, findings: &Findings, image: &Image, results: PathBuf) -> PyResult<PathBuf> {
        let count = Count::new(findings.0.clone(), image.0.clone(), self.0.clone());
        run(py, move |progress| Ok(count.save(&results, progress)?.report(Job::Mitoses)))
    }

    fn count_files(
        &self,
        py: Python,
        inputs: Vec<PathBuf>,
        results: PathBuf,
        scale: Scale,
        region: Option<PathBuf>,
        classes: Classes,
    ) -> PyResult<Vec<String>> {
        let counter = self.0.clone();
        let region = region_of_interest(region, classes);
        run(py, move |progress| {
            failures(counter.count_files(&inputs, scale.into(), region.as_ref(), &results, progress))
        })
    }

    fn count_cohort(
        &self,
        py: Python,
        sheet: PathBuf,
        results: PathBuf,
        scale: Scale,
        classes: Classes,
    ) -> PyResult<Vec<String>> {
        let counter = self.0.clone();
        run(py, move |progress| {
            failures(Cohort::from_sheet(&sheet, scale.into(), &classes.into())?.detect(&counter, &results, progress))
        })
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Findings(results::Findings);

type Figures<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<f32>>, Bound<'py, PyArray2<f32>>);

#[pymethods]
impl Findings {
    #[new]
    fn new(py: Python, file: &[u8]) -> PyResult<Self> {
        run_briefly(py, || results::Findings::decode(file)).map(Self)
    }

    /// What pickle passes to the constructor.
    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((run_briefly(py, || self.0.encode())?,))
    }

    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.record)?)
    }

    fn called(&self) -> usize {
        self.0.called().len()
    }

    fn warning(&self) -> Option<&str> {
        self.0.record.warning.as_deref()
    }

    /// NaN where the model cannot tell.
    fn atypical<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_iter(py, self.0.figures.iter().map(|figure| figure.atypical.unwrap_or(f32::NAN)))
    }

    /// Places, scores and features.
    fn figures<'py>(&self, py: Python<'py>) -> PyResult<Figures<'py>> {
        let figures = &self.0.figures;
        let count = figures.len();
        let length = figures.first().map_or(0, |figure| figure.features.len());
        Ok((
            PyArray1::from_iter(py, figures.iter().flat_map(|figure| [figure.at.x, figure.at.y]))
                .reshape([count, 2])?,
            PyArray1::from_iter(py, figures.iter().map(|figure| figure.score)),
            PyArray1::from_iter(py, figures.iter().flat_map(|figure| figure.features.clone()))
                .reshape([count, length])?,
        ))
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Marked(Arc<whyslide::Marked>);

#[pymethods]
impl Marked {
    /// `classes` name the mitoses, the look-alikes and what to leave out.
    #[new]
    fn new(
        py: Python,
        datasets: Vec<PathBuf>,
        scale: Scale,
        images: Option<PathBuf>,
        classes: [Vec<String>; 3],
    ) -> PyResult<Self> {
        let [mitosis, lookalike, ignored] = classes;
        let options = MarkOptions { scale: scale.into(), images, mitosis, lookalike, ignored };
        run(py, move |progress| Ok(Self(whyslide::Marked::read(&datasets, &options, progress)?.into())))
    }

    fn train(&self, py: Python, training: &Bound<PyAny>, output: PathBuf) -> PyResult<()> {
        let (marked, training) = (self.0.clone(), options(training)?);
        run(py, move |progress| marked.train(&training, &output, progress).map(drop))
    }

    fn score(&self, py: Python, counter: &Counter, split: Option<&str>, with_views: bool) -> PyResult<Scores> {
        let (marked, counter, split) = (self.0.clone(), counter.0.clone(), datasets::split(split)?);
        run(py, move |progress| Ok(Scores(marked.score(&counter, split, with_views, progress)?.into())))
    }

    fn cross_validate(&self, py: Python, folds: usize, training: &Bound<PyAny>) -> PyResult<Scores> {
        let (marked, training) = (self.0.clone(), options(training)?);
        run(py, move |progress| Ok(Scores(marked.cross_validate(folds, &training, progress)?.into())))
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Scores(Arc<whyslide::Scores>);

#[pymethods]
impl Scores {
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.evaluation)?)
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<PathBuf> {
        let scores = self.0.clone();
        run(py, move |_| scores.save(&folder))
    }
}
