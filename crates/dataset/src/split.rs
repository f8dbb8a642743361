//! Splits, which always keep a case together.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    str::FromStr,
};

use anyhow::{Result, bail, ensure};
use rand::{Rng, seq::SliceRandom};

use crate::table::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Train,
    Val,
    Test,
}

impl FromStr for Split {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match plain(name).as_str() {
            "train" | "training" => Self::Train,
            "val" | "valid" | "validation" => Self::Val,
            "test" | "testing" => Self::Test,
            _ => bail!("the split \"{name}\" is none of train, val and test"),
        })
    }
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["train", "val", "test"][*self as usize])
    }
}

/// Remembers each case's spelling and split while a table is read.
#[derive(Default)]
pub(crate) struct Cases(HashMap<String, (String, Option<Split>)>);

impl Cases {
    /// Gives the case as first spelt, since letter case must not make one patient two.
    pub fn admit(&mut self, case: &str, split: Option<Split>) -> Result<String> {
        let (spelling, known) = self.0.entry(case.to_lowercase()).or_insert((case.into(), split));
        if let (Some(known), Some(split)) = (*known, split) {
            ensure!(known == split, "case {case} is in both {known} and {split}; a case must stay in one split");
        }
        Ok(spelling.clone())
    }
}

/// Deals items into folds of about equal size, given each item's case. Gives each item's fold.
pub fn folds_by_case(cases: &[&str], folds: usize, rng: &mut impl Rng) -> Result<Vec<usize>> {
    let mut sizes = BTreeMap::new();
    cases.iter().for_each(|&case| *sizes.entry(case).or_insert(0) += 1);
    ensure!(folds >= 2 && sizes.len() >= folds, "{} cases cannot make {folds} folds", sizes.len());
    let mut sizes: Vec<(&str, usize)> = sizes.into_iter().collect();
    sizes.shuffle(rng);
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let (mut totals, mut fold_of) = (vec![0; folds], HashMap::new());
    for (case, size) in sizes {
        let emptiest = (0..folds).min_by_key(|&fold| totals[fold]).expect("there are folds");
        totals[emptiest] += size;
        fold_of.insert(case, emptiest);
    }
    Ok(cases.iter().map(|case| fold_of[case]).collect())
}
