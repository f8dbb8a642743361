//! The library's errors as Python's own exceptions.

use std::io;

use pyo3::{exceptions::PyValueError, prelude::*};

/// Options that messages name, and that are keyword arguments here.
const OPTIONS: [(&str, &str); 11] = [
    ("--override-mpp", "override_mpp=True"),
    ("--mpp", "mpp="),
    ("--region-class", "region_class="),
    ("--mitosis-class", "mitosis_class="),
    ("--lookalike-class", "lookalike_class="),
    ("--ignore-class", "ignore_class="),
    ("--positive", "positive="),
    ("--images", "images="),
    ("--split", "split="),
    ("--epochs", "epochs="),
    ("--from", "start="),
];

/// An `OSError` of the right kind where the system refused something, and otherwise a `ValueError`.
pub fn exception(error: anyhow::Error) -> PyErr {
    let error = match error.downcast::<PyErr>() {
        Ok(raised_in_python) => return raised_in_python,
        Err(error) => error,
    };
    let reword =
        |text: String, (flag, keyword): &(&str, &str)| text.replace(&format!(" {flag}"), &format!(" {keyword}"));
    let message = OPTIONS.iter().fold(format!("{error:#}"), reword);
    let mut refusals = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    match refusals.find(|refusal| refusal.raw_os_error().is_some()) {
        Some(refusal) => io::Error::new(refusal.kind(), message).into(),
        None => PyValueError::new_err(message),
    }
}

/// Options from a `dict`.
pub fn options<T: serde::de::DeserializeOwned>(values: &Bound<PyAny>) -> PyResult<T> {
    pythonize::depythonize(values).map_err(|error| PyValueError::new_err(error.to_string()))
}
