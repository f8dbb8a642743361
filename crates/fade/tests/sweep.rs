//! The sweep on a model simple enough to work out by hand.

use whyslide_fade::*;

/// Embeds an image as the sum of its red values.
struct Redness;

impl Model for Redness {
    fn embed(&self, images: &[Image]) -> Vec<Embedding> {
        images.iter().map(|image| vec![image.values.iter().step_by(3).sum()]).collect()
    }
}

const PAPER: Sweep = Sweep {
    patch: 2,
    steps: 4,
    fill: Fill::Black,
    direction: Direction::Out,
    measure: Measure::Distance,
    summary: Summary::Slope,
};

/// 5 × 2 px, whose red is 10, 20, 30, 40 and 150 from left to right: two whole patches and one cut short.
fn scores(sweep: Sweep) -> Vec<f32> {
    let bytes: Vec<u8> = [10, 20, 30, 40, 150].repeat(2).into_iter().flat_map(|red| [red, 0, 0]).collect();
    let (shapes, _) =
        sweep.shapes(&Redness, &Axis { negative: vec![100.], positive: vec![102.] }, &Image::from_bytes(5, 2, &bytes));
    assert!(shapes.iter().all(|shape| shape.len() == sweep.steps));
    shapes.iter().map(|shape| (sweep.score(shape) * 10.).round() / 10.).collect()
}

#[test]
fn the_papers_levels() {
    assert_eq!(PAPER.levels(), [0., 0.33, 0.66, 1.]);
}

#[test]
fn every_setting_gives_what_it_should() {
    let position = Sweep { measure: Measure::Position, ..PAPER };
    assert_eq!(scores(PAPER), [60., 140., 300.]);
    assert_eq!(scores(Sweep { summary: Summary::Area, steps: 7, ..PAPER }), [30., 70., 150.]);
    assert_eq!(scores(Sweep { fill: Fill::White, ..PAPER }), [960., 880., 210.]);
    assert_eq!(scores(Sweep { fill: Fill::Mean, ..position }), [-70., -30., 100.]);
    assert_eq!(scores(Sweep { fill: Fill::Mean, summary: Summary::Area, ..position }), [-35., -15., 50.]);
    // Blurred, the columns are 15, 20, 30, 73.3 and 95.
    assert_eq!(scores(Sweep { fill: Fill::Blur, ..position }), [-5., -33.3, 55.]);
    // Alone, the last patch is grown back to the columns of 40 and 150.
    assert_eq!(scores(Sweep { direction: Direction::In, ..PAPER }), [60., 140., 380.]);
    assert_eq!(scores(Sweep { direction: Direction::In, summary: Summary::Area, ..position }), [15., 35., 95.]);
    assert_eq!(scores(Sweep { direction: Direction::In, fill: Fill::Blur, ..position }), [-5., -33.3, 21.7]);
}

#[test]
fn batches_of_any_size_give_the_sweeps_own_shapes() {
    let bytes: Vec<u8> = (0..7 * 5 * 3_u32).map(|index| (index * index % 251) as u8).collect();
    let image = Image::from_bytes(7, 5, &bytes);
    let axis = Axis { negative: vec![0.], positive: vec![1.] };
    for fill in [Fill::Black, Fill::White, Fill::Mean, Fill::Blur] {
        for (direction, batch_size) in
            [(Direction::Out, 1), (Direction::Out, 5), (Direction::In, 2), (Direction::In, 99)]
        {
            let options = Options { patch: 2, fill, direction, batch_size, ..Options::default() };
            let mut done = 0.;
            let embed = |batch: &[Image], share: f64| {
                assert!(batch.len() <= batch_size);
                done += share;
                Ok(Redness.embed(batch))
            };
            let map = FadeMap::of(&image, &options, embed).unwrap();
            assert_eq!(map.shapes, map.sweep.shapes(&Redness, &axis, &image).0);
            assert!((done - 1.).abs() < 1e-9);
        }
    }
}
