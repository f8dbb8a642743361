use std::{path::PathBuf, sync::Arc};

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pythonize::pythonize;
use whyslide::{
    Input,
    dataset::BagOptions,
    regions::{self, Mapper, Model, Recipe, RuleChoice, Subject, Training},
    report::{Exhibit, RegionEvaluation, write_region_evaluation},
    results::Job,
};

use crate::{
    datasets::{self, failures},
    errors::options,
    image::{Image, Scale},
    jobs::{run, run_briefly},
};

/// The dataset, its scale, its positive class and its column of masks.
#[derive(FromPyObject)]
struct Bags(PathBuf, Scale, Option<String>, Option<String>);

impl Bags {
    fn options(&self) -> BagOptions<'_> {
        BagOptions { scale: self.1.into(), positive: self.2.as_deref(), masks: self.3.as_deref(), known: None }
    }
}

fn recipe(training: &Bound<PyAny>, seed: u64) -> PyResult<Recipe> {
    Ok(options::<Training>(training)?.recipe(&options(training)?, seed))
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct RegionModel {
    model: Arc<Model>,
    mapper: Arc<Mapper>,
}

impl RegionModel {
    fn of(model: Model) -> Self {
        Self { mapper: Mapper::new(&model).into(), model: model.into() }
    }
}

#[pymethods]
impl RegionModel {
    #[new]
    fn new(py: Python, path: PathBuf, rule: &Bound<PyAny>) -> PyResult<Self> {
        let rule: RuleChoice = options(rule)?;
        run(py, move |_| rule.open(&path).map(Self::of))
    }

    #[staticmethod]
    fn train(py: Python, bags: Bags, training: &Bound<PyAny>, seed: u64) -> PyResult<Self> {
        let recipe = recipe(training, seed)?;
        run(py, move |progress| regions::train_on(&bags.0, bags.options(), recipe, progress).map(Self::of))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_briefly(py, || self.model.save(&path))
    }

    /// The hash, the classes, the scale and the threshold.
    fn settings(&self) -> (&str, (&str, &str), Option<f64>, f32) {
        let (header, [negative, positive]) = (&self.model.header, &self.model.header.classes);
        (&self.model.hash, (negative, positive), header.pixel.map(|pixel| pixel.0), header.recipe.rule.threshold)
    }

    fn map(&self, py: Python, image: &Image) -> PyResult<Map> {
        let (mapper, image) = (self.mapper.clone(), image.0.clone());
        run(py, move |progress| Ok(Map(regions::Map::of(&image, mapper, progress)?.into())))
    }

    fn map_files(&self, py: Python, inputs: Vec<PathBuf>, results: PathBuf, scale: Scale) -> PyResult<Vec<String>> {
        let mapper = self.mapper.clone();
        run(py, move |progress| {
            failures(regions::map(&Input::search(&inputs, scale.into())?, &mapper, &results, progress))
        })
    }

    fn evaluate(&self, py: Python, bags: Bags, split: Option<&str>, seed: u64) -> PyResult<RegionScores> {
        let (model, split, recipe) =
            (self.model.clone(), datasets::split(split)?, Recipe { seed, ..Recipe::SPOTLIGHT });
        run(py, move |progress| {
            let subject = Subject::Split(split, Some(&model));
            Ok(RegionScores(regions::evaluate(&bags.0, bags.options(), subject, recipe, progress)?.into()))
        })
    }

    #[staticmethod]
    fn cross_validate(
        py: Python,
        bags: Bags,
        folds: usize,
        training: &Bound<PyAny>,
        seed: u64,
    ) -> PyResult<RegionScores> {
        let (subject, recipe) = (Subject::Folds(folds), recipe(training, seed)?);
        run(py, move |progress| {
            Ok(RegionScores(regions::evaluate(&bags.0, bags.options(), subject, recipe, progress)?.into()))
        })
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Map(Arc<regions::Map>);

type Patches<'py> = (Bound<'py, PyArray2<f32>>, Bound<'py, PyArray2<bool>>);

#[pymethods]
impl Map {
    /// From what `state` gave.
    #[new]
    fn new(py: Python, state: &Bound<PyAny>, image: &Image, model: &RegionModel) -> PyResult<Self> {
        let patches = options(state)?;
        run_briefly(py, || Ok(Self(regions::Map::new(patches, &image.0, model.mapper.clone())?.into())))
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.patches)?)
    }

    fn verdict(&self) -> Option<&str> {
        self.0.verdict()
    }

    fn warning(&self) -> Option<&str> {
        self.0.warning.as_deref()
    }

    /// Scores and marks.
    fn patches<'py>(&self, py: Python<'py>) -> PyResult<Patches<'py>> {
        let regions::RegionMap { scores, marked, columns, .. } = &self.0.patches;
        let shape = [scores.len() / columns, *columns];
        Ok((PyArray1::from_slice(py, scores).reshape(shape)?, PyArray1::from_slice(py, marked).reshape(shape)?))
    }

    /// Gives the report's path.
    fn save(&self, py: Python, results: PathBuf) -> PyResult<PathBuf> {
        let map = self.0.clone();
        run(py, move |_| Ok(map.save(&results)?.report(Job::Regions)))
    }
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct RegionScores(Arc<(RegionEvaluation, Vec<Exhibit>)>);

#[pymethods]
impl RegionScores {
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.0)?)
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<PathBuf> {
        let scores = self.0.clone();
        run(py, move |_| write_region_evaluation(&folder, &scores.0, &scores.1))
    }
}
