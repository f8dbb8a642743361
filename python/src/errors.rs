//! The library's errors as Python's own exceptions.

use std::io;

use pyo3::{exceptions::PyValueError, prelude::*};
use whyslide::{Setting, describe_error};

/// Words an error, with each setting as its keyword argument.
pub fn describe(error: &anyhow::Error) -> String {
    describe_error(error, |setting| match setting {
        Setting::OverrideMpp => "override_mpp=True".into(),
        other => format!("{}=", other.name()),
    })
}

/// An `OSError` of the right kind where the system refused something, and otherwise a `ValueError`.
pub fn exception(error: anyhow::Error) -> PyErr {
    let error = match error.downcast::<PyErr>() {
        Ok(raised_in_python) => return raised_in_python,
        Err(error) => error,
    };
    let message = describe(&error);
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
