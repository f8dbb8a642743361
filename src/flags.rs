//! How the program names a setting in a message.

use whyslide_job::{Setting, describe_error};

/// Words an error, with each setting as its flag.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    describe_error(error, |setting| match setting {
        Setting::Start => "--from".into(),
        other => format!("--{}", other.name().replace('_', "-")),
    })
}
