//! Settles an image's scale from what its file and its user say. It is never guessed.

use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};
use whyslide_job::{Setting, SettingError};

use crate::Scale;

/// The microns per pixel that a light microscope can give. Screens and printers, up to 2,400 dpi, state more.
const MICROSCOPE: RangeInclusive<f64> = 0.02..=10.;
/// Two scales this close agree: people write 0.25 for 0.2527.
const TOLERANCE: f64 = 0.02;
/// Scanners give about 10 µm/px divided by the magnification: 0.25 at 40×.
const MPP_AT_1X: f64 = 10.;
/// Scanners of one magnification differ by up to a third, and mistaking 20× for 40× is a factor of 2.
const MAGNIFICATION_SPREAD: f64 = 1.5;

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

    /// A magnification is too rough to serve as a scale, but it can show that a given one is wrong.
    pub(crate) fn check_magnification(self, magnification: f64) -> Result<()> {
        let usual = MPP_AT_1X / magnification;
        if let Some(mpp) = self.mpp.filter(|_| !self.overrides)
            && [mpp, usual].iter().all(|value| MICROSCOPE.contains(value))
            && (mpp / usual).max(usual / mpp) > MAGNIFICATION_SPREAD
        {
            let message = format!(
                "the file states {magnification}×, which is about {usual:.2} µm/px, but {mpp} was given; \
                 correct that, or insist"
            );
            bail!(SettingError::new(message, [Setting::OverrideMpp]));
        }
        Ok(())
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
