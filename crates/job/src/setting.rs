//! Errors that the user mends with a setting, which is a flag on the command line and a keyword in Python.

use std::fmt;

/// A setting that an error can point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    Mpp,
    OverrideMpp,
    RegionClass,
    ExcludeClass,
    MitosisClass,
    LookalikeClass,
    IgnoreClass,
    Positive,
    Images,
    Split,
    Epochs,
    Preset,
    /// Where training starts.
    Start,
    Model,
    RegionModel,
    /// The output of an imported network that means a mitosis.
    Class,
}

impl Setting {
    /// In snake case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mpp => "mpp",
            Self::OverrideMpp => "override_mpp",
            Self::RegionClass => "region_class",
            Self::ExcludeClass => "exclude_class",
            Self::MitosisClass => "mitosis_class",
            Self::LookalikeClass => "lookalike_class",
            Self::IgnoreClass => "ignore_class",
            Self::Positive => "positive",
            Self::Images => "images",
            Self::Split => "split",
            Self::Epochs => "epochs",
            Self::Preset => "preset",
            Self::Start => "start",
            Self::Model => "model",
            Self::RegionModel => "region_model",
            Self::Class => "class",
        }
    }
}

/// Reads as its message, then "with", then the settings: "the scale is unknown: give it with --mpp".
#[derive(Clone, Debug)]
pub struct SettingError {
    message: String,
    /// Any one of them mends it.
    pub settings: Vec<Setting>,
}

impl SettingError {
    pub fn new(message: impl Into<String>, settings: impl Into<Vec<Setting>>) -> Self {
        Self { message: message.into(), settings: settings.into() }
    }

    fn worded(&self, name: &dyn Fn(Setting) -> String) -> String {
        let names: Vec<String> = self.settings.iter().copied().map(name).collect();
        match &names[..] {
            [others @ .., last] if !others.is_empty() => {
                format!("{} with {} or {last}", self.message, others.join(", "))
            }
            _ => format!("{} with {}", self.message, names.concat()),
        }
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.worded(&|setting| format!("the setting {}", setting.name())))
    }
}

impl std::error::Error for SettingError {}

/// The error and its causes, as `{:#}` gives them, with each setting under the name that an interface has for it.
pub fn describe_error(error: &anyhow::Error, name: impl Fn(Setting) -> String) -> String {
    let causes = error.chain().map(|cause| match cause.downcast_ref::<SettingError>() {
        Some(error) => error.worded(&name),
        None => cause.to_string(),
    });
    causes.collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_settings_are_reworded() {
        let error = SettingError::new("say which", [Setting::MitosisClass, Setting::LookalikeClass, Setting::Mpp]);
        let error = anyhow::Error::new(error).context("a --mpp b.png");
        assert_eq!(
            describe_error(&error, |setting| format!("{}=", setting.name())),
            "a --mpp b.png: say which with mitosis_class=, lookalike_class= or mpp="
        );
    }
}
