//! Regions and the tissue in them, against counting by brute force.

use std::sync::Arc;

use geo::{Polygon, Rect, Validation};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_slide::{GrayImage, Point, Region, Scale, Slide, Tissue, TissueMask, encode_png};

/// At 1 µm/px. The last column and row of cells are cut short.
const SIZE: (u32, u32) = (100, 90);
const CELL: f64 = 16.;

fn slide() -> Slide {
    Slide::blank(SIZE, Scale::square(1.))
}

/// From a mask as version 0.3.0 stored it.
fn tissue(is_tissue: impl Fn(u32, u32) -> bool) -> Tissue {
    let cells = GrayImage::from_fn(7, 6, |x, y| [255 * u8::from(is_tissue(x, y))].into());
    Tissue::from_mask(&TissueMask { step: [CELL; 2], png: encode_png(&cells).unwrap() }, &slide()).unwrap()
}

fn rectangle(left: f64, top: f64, right: f64, bottom: f64) -> Region {
    Region::new(&[Rect::new((left, top), (right, bottom)).to_polygon()])
}

fn pixels() -> impl Iterator<Item = Point> {
    (0..SIZE.1).flat_map(|y| (0..SIZE.0).map(move |x| Point { x: x.into(), y: y.into() }))
}

fn area_px(tissue: &Tissue) -> f64 {
    tissue.area_mm2() * 1e6
}

/// Patches of 9 px, which touch at corners and enclose holes, and whether a place is in one.
fn patch_map(rng: &mut ChaCha8Rng) -> (Region, impl Fn(Point) -> bool + use<>) {
    let share = rng.random_range(0.3..0.9);
    let marked: Vec<bool> = (0..144).map(|_| rng.random_bool(share)).collect();
    let patch = |index: usize| {
        let corner = [index % 12, index / 12].map(|patches| patches as f64 * 9.);
        Rect::new((corner[0], corner[1]), (corner[0] + 9., corner[1] + 9.)).to_polygon()
    };
    let patches: Vec<Polygon> = (0..144).filter(|&index| marked[index]).map(patch).collect();
    (Region::new(&patches), move |at: Point| marked[at.y as usize / 9 * 12 + at.x as usize / 9])
}

#[test]
fn patch_maps_and_their_combinations_hold_exactly_their_pixels() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for round in 0..25 {
        let (first, in_first) = patch_map(rng);
        let (second, in_second) = patch_map(rng);
        let cases: [(Region, &dyn Fn(Point) -> bool); 4] = [
            (first.clone(), &in_first),
            (Region::union([&first, &second]), &|at| in_first(at) || in_second(at)),
            (first.intersection(&second), &|at| in_first(at) && in_second(at)),
            (first.difference(&second), &|at| in_first(at) && !in_second(at)),
        ];
        for (region, is_inside) in cases {
            let limited = tissue(|_, _| true).limited_to(Arc::new(region));
            assert!(pixels().all(|at| limited.holds(at) == is_inside(at)), "round {round}");
            // Each of the 42 cells is rounded to a 255th, which is one pixel.
            let expected = pixels().filter(|&at| is_inside(at)).count() as f64;
            assert!((area_px(&limited) - expected).abs() <= 21., "round {round}: {} {expected}", area_px(&limited));
        }
    }
}

#[test]
fn polygons_are_valid_and_give_the_same_region() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for round in 0..1000 {
        let (region, _) = patch_map(rng);
        let polygons = region.polygons();
        let again = Region::new(&polygons.0);
        assert!(again.difference(&region).is_empty() && region.difference(&again).is_empty(), "round {round}");
        assert!(polygons.iter().all(Validation::is_valid), "round {round}");
    }
}

#[test]
fn outlines_that_cross_themselves_follow_the_even_odd_rule() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for round in 0..30 {
        let mut ring =
            || -> Vec<[f64; 2]> { (0..7).map(|_| [0, 1].map(|_| f64::from(rng.random_range(-20..120)))).collect() };
        let [outline, hole] = [ring(), ring()];
        let encloses = |ring: &[[f64; 2]], at: Point| {
            let crosses = |index: &usize| {
                let [[x0, y0], [x1, y1]] = [ring[*index], ring[(index + 1) % ring.len()]];
                (y0 > at.y) != (y1 > at.y) && at.x < x0 + (x1 - x0) * (at.y - y0) / (y1 - y0)
            };
            (0..ring.len()).filter(crosses).count() % 2 == 1
        };
        let is_inside = |at: Point| encloses(&outline, at) && !encloses(&hole, at);
        let region = Region::new(&[Polygon::new(outline.clone().into(), vec![hole.clone().into()])]);
        let mut inside = 0.;
        for pixel in pixels() {
            let at = Point { x: pixel.x + 0.47, y: pixel.y + 0.53 };
            inside += f64::from(u8::from(is_inside(at)));
            // Corners move by up to half a step of the grid.
            let mut around = [(-1., -1.), (-1., 1.), (1., -1.), (1., 1.)].into_iter();
            if around.all(|(x, y)| is_inside(Point { x: at.x + x / 100., y: at.y + y / 100. }) == is_inside(at)) {
                assert_eq!(region.contains(at), is_inside(at), "round {round}: {at:?}");
            }
        }
        let on_slide = region.intersection(&rectangle(0., 0., 100., 90.)).area();
        assert!((on_slide - inside).abs() < 40., "round {round}: {on_slide} {inside}");
        assert!((area_px(&tissue(|_, _| true).limited_to(Arc::new(region))) - on_slide).abs() < 8., "round {round}");
    }
}

#[test]
fn slivers_and_holes_inside_one_cell_are_measured() {
    let whole = rectangle(-5., -5., 200., 200.);
    let limited = |region: Region| tissue(|_, _| true).limited_to(Arc::new(region));
    assert!((area_px(&limited(whole.difference(&rectangle(18., 18., 22., 22.)))) - 8984.).abs() < 0.6);
    let sliver = limited(rectangle(19., 0., 20., 80.));
    assert!((area_px(&sliver) - 80.).abs() < 0.6 && sliver.holds(Point { x: 19., y: 40. }));
    let speck = limited(rectangle(20., 20., 20.25, 20.25));
    assert!(speck.extent_within([Point { x: 0., y: 0. }, Point { x: 100., y: 90. }]).is_some());
    assert!((area_px(&limited(rectangle(96., 80., 100., 90.))) - 40.).abs() < 1e-6);
}

#[test]
fn a_second_region_narrows_the_first_even_within_a_cell() {
    let left = tissue(|_, _| true).limited_to(Arc::new(rectangle(0., 0., 26., 80.)));
    let both = left.limited_to(Arc::new(rectangle(22., 0., 100., 80.)));
    assert!((area_px(&both) - 320.).abs() < 3., "{}", area_px(&both));
    assert_eq!([21., 22., 25., 26.].map(|x| both.holds(Point { x, y: 9. })), [false, true, true, false]);
}

#[test]
fn stored_tissue_and_regions_come_back_the_same() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for _ in 0..20 {
        let corners: Vec<[f64; 2]> = (0..4).map(|_| [0, 1].map(|_| rng.random_range(0.0..100.))).collect();
        let region = Region::new(&[Polygon::new(corners.into(), Vec::new())]);
        let stored: Region = serde_json::from_str(&serde_json::to_string(&region).unwrap()).unwrap();
        assert_eq!((&stored, stored.bounds), (&region, region.bounds));

        let is_tissue: Vec<bool> = (0..42).map(|_| rng.random_bool(0.5)).collect();
        let run = tissue(|x, y| is_tissue[(y * 7 + x) as usize]).limited_to(Arc::new(region));
        let reopened = Tissue::from_mask(&run.to_mask().unwrap(), &slide()).unwrap();
        assert_eq!(reopened.area_mm2(), run.area_mm2());
        let reopened = reopened.limited_to(Arc::new(stored));
        assert_eq!(reopened.area_mm2(), run.area_mm2());
        assert!(pixels().all(|at| reopened.holds(at) == run.holds(at)));
    }
}

#[test]
fn an_outline_that_reaches_far_outside_keeps_its_shape() {
    let wedge = Region::new(&[Polygon::new(vec![[0., 0.], [1e8, 0.], [1e8, 5e7]].into(), Vec::new())]);
    assert_eq!([39., 41.].map(|y| wedge.contains(Point { x: 80., y })), [true, false]);
    assert!(!Region::default().contains(Point { x: 0., y: 0. }) && rectangle(1., 1., 1., 9.).is_empty());
}
