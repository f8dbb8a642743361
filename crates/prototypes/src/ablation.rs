//! The ablation in the paper's Table 2, which shows what each part of the method contributes.

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;

use crate::{Candidates, Fidelity, Settings, fit};

/// A mean over the seeds, and its standard error where there are two or more.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub mean: f64,
    pub error: Option<f64>,
}

impl Estimate {
    /// Summarises the values. It gives `None` if any is missing.
    pub fn of(values: impl IntoIterator<Item = Option<f64>>) -> Option<Self> {
        let values = values.into_iter().collect::<Option<Vec<f64>>>().filter(|values| !values.is_empty())?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { mean, error: (count > 1.).then(|| (squares / (count - 1.) / count).sqrt()) })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Configuration {
    /// Whether kernels are truncated (ρ₀ > 0).
    pub trimmed: bool,
    /// Whether the sparsity and locality penalties (γ₁ and γ₂) are used.
    pub penalised: bool,
    /// Whether each prototype learns a concentration of its own.
    pub variable: bool,
    /// Whether the second loss, which penalises overlapping kernels, is used.
    pub separated: bool,
}

impl Configuration {
    /// The seven configurations, in the table's order.
    pub fn all() -> [Self; 7] {
        std::array::from_fn(|row| Self {
            trimmed: row >= 3,
            penalised: ![0, 3].contains(&row),
            variable: row == 2 || row >= 5,
            separated: row == 6,
        })
    }

    fn of(self, full: &Settings) -> Settings {
        let [trimmed, penalised] = [self.trimmed, self.penalised].map(f32::from);
        Settings {
            truncation: full.truncation * trimmed,
            sparsity: full.sparsity * penalised,
            locality: full.locality * penalised,
            shares_concentration: !self.variable,
            separates: self.separated,
            ..*full
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Ablated {
    #[serde(flatten)]
    pub configuration: Configuration,
    pub r2: Option<Estimate>,
    pub mean_rs: Option<Estimate>,
    pub median_rs: Option<Estimate>,
    pub size: Option<Estimate>,
    pub log10_condition: Option<Estimate>,
    pub uncovered: Option<Estimate>,
}

/// Fits each configuration of the `full` method with that many seeds, and scores it on `held_out`.
pub fn ablate(
    fitted: &Candidates,
    held_out: &Candidates,
    full: &Settings,
    seeds: u64,
    advance: &(dyn Fn() + Sync),
) -> Result<Vec<Ablated>> {
    let row = |(index, configuration): (usize, Configuration)| {
        let run = |seed: u64| {
            let library =
                fit(fitted, &Settings { seed: full.seed.wrapping_add(seed), ..configuration.of(full) })?.library;
            Fidelity::of(&library, held_out, |_, _| false).inspect(|_| advance())
        };
        let runs = (0..seeds).map(run).collect::<Result<Vec<_>>>().with_context(|| format!("row {}", index + 1))?;
        let over_seeds = |measure: fn(&Fidelity) -> Option<f64>| Estimate::of(runs.iter().map(measure));
        Ok(Ablated {
            configuration,
            r2: over_seeds(|run| run.r2),
            mean_rs: over_seeds(|run| run.mean_rs),
            median_rs: over_seeds(|run| run.median_rs),
            size: over_seeds(|run| Some(run.size as f64)),
            log10_condition: over_seeds(|run| run.log10_condition),
            uncovered: over_seeds(|run| Some(run.uncovered)),
        })
    };
    Configuration::all().into_par_iter().with_max_len(1).enumerate().map(row).collect()
}
