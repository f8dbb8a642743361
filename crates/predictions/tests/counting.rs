//! Matching and hotspots against brute force.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_predictions::{Hotspot, scoring::*};
use whyslide_slide::{Point, RgbImage, Scale, Slide, Tissue};

fn scattered(rng: &mut ChaCha8Rng, most: usize, side: u32) -> Vec<Point> {
    (0..rng.random_range(0..=most))
        .map(|_| Point { x: rng.random_range(0..side).into(), y: rng.random_range(0..side).into() })
        .collect()
}

fn most_pairs(detections: &[Point], marks: &[Point]) -> usize {
    let Some((first, rest)) = detections.split_first() else { return 0 };
    let paired =
        (0..marks.len()).filter(|&mark| (first.x - marks[mark].x).hypot(first.y - marks[mark].y) * 0.25 <= 7.5);
    paired
        .map(|mark| 1 + most_pairs(rest, &[&marks[..mark], &marks[mark + 1..]].concat()))
        .fold(most_pairs(rest, marks), usize::max)
}

#[test]
fn hits_are_the_most_that_any_pairing_gives_at_every_threshold() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for _ in 0..400 {
        let (places, marks) = (scattered(rng, 7, 90), scattered(rng, 6, 90));
        let detections: Vec<_> = places.iter().enumerate().map(|(rank, &at)| (at, 1. - rank as f32 / 10.)).collect();
        let matching = Matching::new(&detections, &marks, Scale::square(0.25), 1.);
        for (called, (threshold, counts)) in (1..).zip(curve(&[&matching])) {
            let hits = most_pairs(&places[..called], &marks);
            assert_eq!(counts, Counts { hits, false_calls: called - hits, missed: marks.len() - hits, area_mm2: 1. });
            assert_eq!(counts, matching.counts(threshold));
        }
    }
}

#[test]
fn counts_are_summed_before_f1() {
    let images =
        [(9, 1, 0), (0, 0, 2)].map(|(hits, false_calls, missed)| Counts { hits, false_calls, missed, area_mm2: 1. });
    let total: Counts = images.into_iter().sum();
    assert_eq!((total.precision(), total.recall(), total.f1()), (Some(0.9), Some(9. / 11.), Some(18. / 21.)));
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    assert_eq!(f1_interval(&images, rng), Some([0., 18. / 19.]));
    assert_eq!((f1_interval(&images[..1], rng), Counts::default().f1()), (None, None));
}

#[test]
fn no_window_holds_more_than_the_hotspot() {
    let slide = Slide::from_pixels(RgbImage::from_pixel(100, 100, [200, 120, 180].into()), Scale::square(10.));
    let (tissue, rng) = (Tissue::of(&slide).unwrap(), &mut ChaCha8Rng::seed_from_u64(2));
    for _ in 0..100 {
        let (figures, area) = (scattered(rng, 60, 100), rng.random_range(0.01..1.6));
        let found = Hotspot::find(&figures, area, &slide, &tissue);
        let held = |x: u32, y: u32| {
            figures.iter().filter(|&&at| Hotspot { x: x.into(), y: y.into(), ..found }.contains(at)).count()
        };
        assert_eq!(found.count, (0..10_000).map(|corner| held(corner % 100, corner / 100)).max().unwrap());
        assert_eq!(found.count, figures.iter().filter(|&&at| found.contains(at)).count());
        assert!(found.x >= 0. && found.x + found.width <= 100. && (found.tissue_mm2 - found.area_mm2).abs() < 1e-9);
        assert!(area > 0.75 || (found.area_mm2 - area).abs() < 1e-9);
    }
}

#[test]
fn only_calls_count_as_atypical_and_only_where_the_model_can_tell() {
    use whyslide_predictions::count_atypical;
    let candidates = [0.9, 0.29, 0.3, 0.8].map(Some);
    assert_eq!([0, 2, 3].map(|calls| count_atypical(candidates.into_iter(), calls)), [Some(0), Some(1), Some(2)]);
    assert_eq!(count_atypical([None, None].into_iter(), 1), None);
}
