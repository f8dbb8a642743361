use std::path::{Path, PathBuf};

use numpy::{IntoPyArray, PyArray3, PyReadonlyArrayDyn, PyUntypedArrayMethods, ndarray::Array3};
use pyo3::prelude::*;
use pythonize::pythonize;
use whyslide::{
    PixelArray, dataset,
    slide::{GivenScale, Point, RgbImage, encode_png, inspect},
};

use crate::jobs::{run, run_briefly};

/// Watching a read this small for Ctrl-C would show in its time.
const BRIEF_SIDE: u32 = 2048;

/// `mpp` and `override_mpp`.
#[derive(Clone, Copy, FromPyObject)]
pub struct Scale(Option<f64>, bool);

impl From<Scale> for GivenScale {
    fn from(Scale(mpp, overrides): Scale) -> Self {
        Self { mpp, overrides }
    }
}

#[derive(FromPyObject)]
enum Array<'py> {
    Bytes(PyReadonlyArrayDyn<'py, u8>),
    Words(PyReadonlyArrayDyn<'py, u16>),
    Floats(PyReadonlyArrayDyn<'py, f32>),
}

fn to_array(py: Python<'_>, pixels: RgbImage) -> Bound<'_, PyArray3<u8>> {
    let shape = [pixels.height() as usize, pixels.width() as usize, 3];
    Array3::from_shape_vec(shape, pixels.into_raw()).expect("an image fills its shape").into_pyarray(py)
}

#[pyclass(frozen, module = "whyslide._native")]
pub struct Image(pub whyslide::Image);

#[pymethods]
impl Image {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, scale: Scale) -> PyResult<Self> {
        run(py, move |_| whyslide::Image::open(path, scale.into())).map(Self)
    }

    /// The array is in C order.
    #[staticmethod]
    fn from_array(py: Python, array: Array, mpp: Option<f64>) -> PyResult<Self> {
        let (samples, shape) = match &array {
            Array::Bytes(array) => (PixelArray::Bytes(array.as_slice()?), array.shape()),
            Array::Words(array) => (PixelArray::Words(array.as_slice()?), array.shape()),
            Array::Floats(array) => (PixelArray::Floats(array.as_slice()?), array.shape()),
        };
        run_briefly(py, || whyslide::Image::from_pixels(samples.pixels(shape)?, mpp)).map(Self)
    }

    fn path(&self) -> Option<&Path> {
        self.0.path()
    }

    fn given_scale(&self) -> (Option<f64>, bool) {
        (self.0.given_scale().mpp, self.0.given_scale().overrides)
    }

    fn size(&self) -> (u32, u32) {
        self.0.size()
    }

    fn mpp(&self) -> Option<f64> {
        self.0.scale().map(whyslide::slide::Scale::mpp)
    }

    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let info = run_briefly(py, || self.0.path().map(|path| inspect(path, self.0.given_scale())).transpose())?;
        Ok(pythonize(py, &info)?)
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        corner: (f64, f64),
        size: (u32, u32),
        mpp: Option<f64>,
    ) -> PyResult<Bound<'py, PyArray3<u8>>> {
        let image = self.0.clone();
        let read = move || image.read(Point { x: corner.0, y: corner.1 }, size, mpp);
        let is_brief = mpp.is_none() && size.0.max(size.1) <= BRIEF_SIDE;
        Ok(to_array(py, if is_brief { run_briefly(py, read) } else { run(py, move |_| read()) }?))
    }

    fn thumbnail<'py>(&self, py: Python<'py>, side: u32) -> PyResult<Bound<'py, PyArray3<u8>>> {
        let image = self.0.clone();
        Ok(to_array(py, run(py, move |_| image.thumbnail(side))?))
    }

    fn png(&self, py: Python, side: u32) -> PyResult<Vec<u8>> {
        let image = self.0.clone();
        run(py, move |_| encode_png(&image.thumbnail(side)?))
    }
}

type Painting<'py> = (Bound<'py, PyArray3<u8>>, f64, Vec<(f64, f64, bool)>);

/// The pixels, their scale, and each mark with whether it is a mitosis.
#[pyfunction]
pub fn paint(py: Python<'_>, size: (u16, u16), seed: u64, is_tumour: bool) -> PyResult<Painting<'_>> {
    let painting = run(py, move |_| Ok(dataset::paint_partly(size.0.into(), size.1.into(), seed, |_, _| is_tumour)))?;
    let marks = painting.marks.iter().map(|mark| (mark.at.x, mark.at.y, mark.label == dataset::Label::Mitosis));
    Ok((to_array(py, painting.pixels), dataset::PAINTED_MPP, marks.collect()))
}
