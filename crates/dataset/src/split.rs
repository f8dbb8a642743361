//! Splits, which always keep a case together.

use std::{collections::HashMap, fmt, str::FromStr};

use anyhow::{Result, bail, ensure};

use crate::{names::fold, table::plain};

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
    /// Gives the case as first spelt, since letter case or the form of an accent must not make one patient two.
    pub fn admit(&mut self, case: &str, split: Option<Split>) -> Result<String> {
        let (spelling, known) = self.0.entry(fold(case)).or_insert((case.into(), split));
        if let (Some(known), Some(split)) = (*known, split) {
            ensure!(known == split, "case {case} is in both {known} and {split}; a case must stay in one split");
        }
        Ok(spelling.clone())
    }
}
