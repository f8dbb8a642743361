use anyhow::Result;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;
use whyslide::{
    PixelArray,
    fade::{self, Embedding},
    slide::encode_png,
};

use crate::{
    errors::{exception, options},
    image::Image,
    jobs::run_briefly,
};

/// Calls `model` with a batch of n × height × width × 3 from 0 to 1.
fn embed(model: &Py<PyAny>, batch: &[fade::Image], share: f64) -> Result<Vec<Embedding>> {
    let mut values = Vec::with_capacity(batch.len() * batch[0].values.len());
    batch.iter().for_each(|image| values.extend(image.values.iter().map(|value| value / 255.)));
    Ok(Python::attach(|py| {
        py.check_signals()?;
        let images = PyArray1::from_vec(py, values).reshape([batch.len(), batch[0].height, batch[0].width, 3])?;
        let rows: PyReadonlyArray2<f32> = model.bind(py).call1((images, share))?.extract()?;
        PyResult::Ok(rows.as_array().rows().into_iter().map(|row| row.to_vec()).collect())
    })?)
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct FadeMap {
    map: fade::FadeMap,
    image: fade::Image,
}

type Patches<'py> = (Vec<[usize; 4]>, Bound<'py, PyArray1<f32>>, Bound<'py, PyArray2<f32>>);

#[pymethods]
impl FadeMap {
    /// The model is called on this thread, whose settings it may depend on.
    #[new]
    fn new(py: Python, model: Py<PyAny>, image: &Image, settings: &Bound<PyAny>) -> PyResult<Self> {
        let (image, settings) = (run_briefly(py, || image.0.for_fading())?, options(settings)?);
        let map = py.detach(|| fade::FadeMap::of(&image, &settings, |batch, share| embed(&model, batch, share)));
        Ok(Self { map: map.map_err(exception)?, image })
    }

    fn levels(&self) -> Vec<f32> {
        self.map.sweep.levels()
    }

    fn columns(&self) -> usize {
        self.image.width.div_ceil(self.map.sweep.patch)
    }

    /// Rectangles, scores and shape functions.
    fn patches<'py>(&self, py: Python<'py>) -> PyResult<Patches<'py>> {
        let rectangles = self.map.patches.iter().map(|rect| [rect.x, rect.y, rect.width, rect.height]);
        Ok((
            rectangles.collect(),
            PyArray1::from_slice(py, &self.map.scores),
            PyArray2::from_vec2(py, &self.map.shapes)?,
        ))
    }

    fn png(&self, py: Python) -> PyResult<Vec<u8>> {
        run_briefly(py, || {
            let fade::Image { width, height, values } = self.map.painted_on(&self.image);
            let bytes: Vec<u8> = values.into_iter().map(|value| value as u8).collect();
            encode_png(&PixelArray::Bytes(&bytes).pixels(&[height, width, 3])?)
        })
    }
}
