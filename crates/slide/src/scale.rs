//! Settles an image's scale from what its file and its user say. It is never guessed.

use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};
use whyslide_job::{Setting, SettingError};

use crate::Scale;

/// Microns per pixel that a light microscope gives. Screens and printers, up to 2,400 dpi, state more.
const MICROSCOPE: RangeInclusive<f64> = 0.02..=10.;
/// Two scales this close agree: people write 0.25 for 0.2527.
const TOLERANCE: f64 = 0.02;

impl Scale {
    pub(crate) fn is_plausible(self) -> bool {
        MICROSCOPE.contains(&self.x) && MICROSCOPE.contains(&self.y)
    }
}

/// What the user said of the scale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GivenScale {
    pub mpp: Option<f64>,
    /// Use `mpp` even where the file states another value.
    pub overrides: bool,
}

impl GivenScale {
    /// `stated` is the scale that `source`, such as "the file", gives.
    pub fn reconcile(self, stated: Option<Scale>, source: &str) -> Result<Option<Scale>> {
        let Some(mpp) = self.mpp else { return Ok(stated) };
        let (finest, coarsest) = MICROSCOPE.into_inner();
        ensure!(
            Scale::square(mpp).is_plausible(),
            "{mpp} µm/px is not a microscope's scale ({finest} to {coarsest}); 40× is about 0.25 and 20× about 0.5"
        );
        match stated.filter(|_| !self.overrides) {
            None => Ok(Some(Scale::square(mpp))),
            Some(stated) if (stated.mpp() / mpp - 1.).abs() <= TOLERANCE => Ok(Some(stated)),
            Some(stated) => {
                let stated = stated.mpp();
                let message =
                    format!("{source} states {stated:.4} µm/px, but {mpp} was given; leave that out, or insist");
                bail!(SettingError::new(message, [Setting::OverrideMpp]))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_wins_unless_overridden() {
        let settle = |mpp, overrides, stated: Option<f64>| {
            GivenScale { mpp, overrides }
                .reconcile(stated.map(Scale::square), "the file")
                .map(|scale| scale.map(Scale::mpp))
        };
        assert_eq!(settle(None, false, None).unwrap(), None);
        assert_eq!(settle(Some(0.25), false, None).unwrap(), Some(0.25));
        assert_eq!(settle(Some(0.25), false, Some(0.2527)).unwrap(), Some(0.2527));
        assert_eq!(settle(Some(0.25), true, Some(0.5)).unwrap(), Some(0.25));
        let conflict = settle(Some(0.25), false, Some(0.5)).unwrap_err().to_string();
        assert!(conflict.contains("0.5000") && conflict.contains("0.25"));
        for absurd in [40., 0., -1., f64::NAN] {
            assert!(settle(Some(absurd), true, None).is_err());
        }
    }
}
