//! Which images are trained on, and which choose the thresholds.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use whyslide_dataset::{MarkedImage, Split, folds_of};

/// With fewer marked mitoses than this, a chosen threshold would be mostly noise.
pub(super) const FEWEST_TO_CALIBRATE: usize = 10;

/// The images to learn from, and those to choose thresholds on. Test images are in neither.
pub struct TrainingSet<'a> {
    pub train: Vec<&'a MarkedImage>,
    /// Only exhaustive images, since a threshold needs to know which calls are false.
    pub val: Vec<&'a MarkedImage>,
}

impl<'a> TrainingSet<'a> {
    /// Without a `val` split, about a fifth of the cases become one, if they hold enough mitoses.
    pub fn new(images: impl IntoIterator<Item = &'a MarkedImage>, seed: u64) -> Result<Self> {
        let usable = images.into_iter().filter(|image| image.split != Some(Split::Test));
        let (val, train): (Vec<_>, Vec<_>) = usable.partition(|image| image.split == Some(Split::Val));
        ensure!(
            mitoses_in(&train) > 0,
            "there is no marked mitosis to learn from (val and test images are never trained on)"
        );
        let val = exhaustive(&val);
        if val.is_empty()
            && let Some(split) = Self::split_by_case(&train, seed)
        {
            return Ok(split);
        }
        Ok(Self { train, val })
    }

    fn split_by_case(images: &[&'a MarkedImage], seed: u64) -> Option<Self> {
        let whole = exhaustive(images);
        let val = (2..=5).rev().find_map(|count| folds_of(&whole, count, seed).ok()?.pop())?.validation;
        let held_out: HashSet<&str> = val.iter().map(|image| image.case.as_str()).collect();
        let train: Vec<_> = images.iter().copied().filter(|image| !held_out.contains(image.case.as_str())).collect();
        (mitoses_in(&train).min(mitoses_in(&val)) >= FEWEST_TO_CALIBRATE).then_some(Self { train, val })
    }

    pub(super) fn can_calibrate(&self) -> bool {
        mitoses_in(&self.val) >= FEWEST_TO_CALIBRATE
    }

    /// The training images, and then the validation images.
    pub(super) fn all(&self) -> Vec<&'a MarkedImage> {
        [&self.train[..], &self.val].concat()
    }
}

pub(super) fn exhaustive<'a>(images: &[&'a MarkedImage]) -> Vec<&'a MarkedImage> {
    images.iter().copied().filter(|image| image.exhaustive).collect()
}

pub(super) fn mitoses_in(images: &[&MarkedImage]) -> usize {
    images.iter().flat_map(|image| image.mitoses()).count()
}

#[cfg(test)]
mod tests {
    use whyslide_dataset::{Label, Listed, Mark};
    use whyslide_slide::Point;

    use super::*;

    fn image(case: usize, split: Option<Split>, exhaustive: bool) -> MarkedImage {
        let listed = Listed {
            path: Default::default(),
            name: String::new(),
            source: String::new(),
            case: case.to_string(),
            split,
            scale: Default::default(),
            exhaustive,
            kind: None,
        };
        MarkedImage { listed, marks: vec![Mark { at: Point { x: 0., y: 0. }, label: Label::Mitosis, size: 0. }; 20] }
    }

    #[test]
    fn thresholds_come_only_from_exhaustive_images_of_cases_that_are_not_trained_on() {
        let crops: Vec<_> = (0..5).map(|case| image(case, None, false)).collect();
        let set = TrainingSet::new(&crops, 0).unwrap();
        assert_eq!((set.train.len(), set.val.len()), (5, 0));

        let fields: Vec<_> = (0..5).map(|case| image(case, None, true)).collect();
        let set = TrainingSet::new(crops.iter().chain(&fields), 0).unwrap();
        assert_eq!((set.train.len(), set.val.len()), (8, 1));
        assert!(set.val[0].exhaustive && set.train.iter().all(|image| image.case != set.val[0].case));

        let given = [image(0, Some(Split::Train), true), image(1, Some(Split::Val), false)];
        let set = TrainingSet::new(&given, 0).unwrap();
        assert_eq!((set.train.len(), set.val.len()), (1, 0));
    }
}
