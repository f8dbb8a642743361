//! The paper's rule: a hit is a box that overlaps a true one by at least half. Also COCO's mean average precision.

use anyhow::{Context, Result};
use whyslide_dataset::MarkedImage;
use whyslide_nn::Frozen;
use whyslide_predictions::scoring::{Counts, Matching, curve};
use whyslide_rcnn::Rect;
use whyslide_slide::Tissue;

use super::detect::FasterRcnn;
use crate::settings::Settings;

pub const HIT_OVERLAP: f32 = 0.5;

/// One image's detections, best first, and its true boxes.
#[derive(Clone, Debug, Default)]
pub struct Boxes {
    pub found: Vec<(Rect, f32)>,
    pub truth: Vec<Rect>,
    pub area_mm2: f64,
}

impl Boxes {
    /// As COCO does it: each detection in turn takes the free true box that it overlaps most.
    pub fn matching(&self, overlap: f32, least_area: f32) -> Matching {
        let mut is_taken = vec![false; self.truth.len()];
        let claim = |&(rect, score): &(Rect, f32)| {
            let fits = self.truth.iter().map(|true_box| true_box.iou(rect)).enumerate();
            let best =
                fits.filter(|&(index, fit)| fit >= overlap && !is_taken[index]).max_by(|a, b| a.1.total_cmp(&b.1));
            (score, best.map(|(index, _)| index).inspect(|&index| is_taken[index] = true))
        };
        let detections = self.found.iter().filter(|(rect, _)| rect.area() >= least_area).map(claim).collect();
        Matching { detections, marks: self.truth.len(), area_mm2: self.area_mm2 }
    }
}

fn curve_of(images: &[Boxes], overlap: f32, least_area: f32) -> Vec<(f32, Counts)> {
    let matchings: Vec<_> = images.iter().map(|image| image.matching(overlap, least_area)).collect();
    curve(&matchings.iter().collect::<Vec<_>>())
}

/// The best precision from each of 101 recalls on, averaged over those and over the overlaps 0.5, 0.55, … 0.95.
pub fn mean_average_precision(images: &[Boxes]) -> f64 {
    let average = |overlap: f32| {
        let points: Vec<_> = curve_of(images, overlap, 0.)
            .iter()
            .filter_map(|(_, counts)| counts.recall().zip(counts.precision()))
            .collect();
        let best_from =
            |recall: f64| points.iter().filter(|point| point.0 >= recall).fold(0., |best, point| point.1.max(best));
        (0..=100).map(|percent| best_from(f64::from(percent) * 0.01)).sum::<f64>() / 101.
    };
    (10..20u8).map(|twentieths| average(f32::from(twentieths) / 20.)).sum::<f64>() / 10.
}

/// The score and the least area that give the best F1, if any gives a hit. Of equals, the smallest area is taken.
pub(crate) fn best_thresholds(images: &[Boxes], usual_area: f32) -> Option<(f32, f32)> {
    let mut best = (0., None);
    for area in (0..25u8).map(|step| usual_area * f32::from(step) / 25.) {
        for (score, counts) in curve_of(images, HIT_OVERLAP, area) {
            best = counts.f1().filter(|&f1| f1 > best.0).map_or(best, |f1| (f1, Some((score, area))));
        }
    }
    best.1
}

impl FasterRcnn<Frozen> {
    /// Over the whole image. Errors name the file.
    pub(crate) fn boxes_in(&self, image: &MarkedImage, settings: &Settings, floor: f32) -> Result<Boxes> {
        let slide = image.open()?;
        let scan = || {
            settings.admit(slide.scale())?;
            let tissue = Tissue::of(&slide)?;
            let found = self.boxes(floor, &slide, &tissue, &|_| ())?.iter().map(|one| (one.rect, one.score)).collect();
            anyhow::Ok(Boxes { found, truth: self.settings.truth(image, &slide), area_mm2: tissue.area_mm2() })
        };
        scan().with_context(|| image.path.display().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_drop_small_and_doubtful_false_boxes() {
        let square = |x: f32, side: f32| Rect::around([x, 0.], [side; 2]);
        let found = [(300., 30., 0.99), (2., 49., 0.9), (103., 50., 0.8), (100., 50., 0.7), (500., 50., 0.6)];
        let found = found.map(|(x, side, score)| (square(x, side), score)).into();
        let image = Boxes { found, truth: vec![square(0., 50.), square(100., 50.), square(200., 50.)], area_mm2: 1. };
        assert_eq!(
            image.matching(HIT_OVERLAP, 0.).counts(0.),
            Counts { hits: 2, false_calls: 3, missed: 1, area_mm2: 1. }
        );
        assert_eq!(best_thresholds(&[image], 2500.), Some((0.8, 1000.)));
        assert_eq!(best_thresholds(&[Boxes::default()], 2500.), None);
    }
}
