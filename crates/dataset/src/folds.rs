//! Choosing a dataset's images by split or by fold, which always keeps a case together.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
};

use anyhow::{Result, ensure};
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use crate::{Listed, Split};

/// The images of a split, and their description. By default that is `test`, or all where there is no such split.
pub fn select_split<T: Deref<Target = Listed>>(images: &[T], split: Option<Split>) -> Result<(Vec<&T>, String)> {
    let has_test = images.iter().any(|image| image.split == Some(Split::Test));
    let Some(split) = split.or(has_test.then_some(Split::Test)) else {
        return Ok((images.iter().collect(), "all images".into()));
    };
    let chosen: Vec<_> = images.iter().filter(|image| image.split == Some(split)).collect();
    ensure!(!chosen.is_empty(), "the dataset has no {split} images");
    Ok((chosen, format!("{split} split")))
}

/// Deals items into folds of about equal size, given each item's case. Gives each item's fold.
pub fn folds_by_case(cases: &[&str], folds: usize, rng: &mut impl Rng) -> Result<Vec<usize>> {
    let mut sizes = BTreeMap::new();
    for &case in cases {
        *sizes.entry(case).or_insert(0) += 1;
    }
    ensure!(folds >= 2 && sizes.len() >= folds, "{} cases cannot make {folds} folds", sizes.len());
    let mut sizes: Vec<(&str, usize)> = sizes.into_iter().collect();
    sizes.shuffle(rng);
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let mut totals = vec![0; folds];
    let mut fold_of = HashMap::new();
    for (case, size) in sizes {
        let emptiest = (0..folds).min_by_key(|&fold| totals[fold]).expect("there are folds");
        totals[emptiest] += size;
        fold_of.insert(case, emptiest);
    }
    Ok(cases.iter().map(|case| fold_of[case]).collect())
}

/// The images that one model of a cross-validation learns from, and those it is scored on.
pub struct Fold<'a, T> {
    pub train: Vec<&'a T>,
    pub validation: Vec<&'a T>,
}

/// Folds of about equal size that keep each case together.
pub fn folds_of<'a, T: Deref<Target = Listed>>(images: &[&'a T], count: usize, seed: u64) -> Result<Vec<Fold<'a, T>>> {
    let cases: Vec<&str> = images.iter().map(|image| image.case.as_str()).collect();
    let fold_of = folds_by_case(&cases, count, &mut ChaCha8Rng::seed_from_u64(seed))?;
    let part = |fold: usize, validation: bool| {
        images.iter().zip(&fold_of).filter(|(_, of)| (**of == fold) == validation).map(|(image, _)| *image).collect()
    };
    Ok((0..count).map(|fold| Fold { train: part(fold, false), validation: part(fold, true) }).collect())
}
