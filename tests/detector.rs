use std::sync::Mutex;

use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide::{
    dataset::{Label, PAINTED_MPP, paint},
    mitosis::{Detector, Model, starter_model},
    slide::{Microns, RgbImage, Scale, Slide, Tissue},
};

use whyslide_mitosis::{Networks, classifier, finder};
use whyslide_nn::Weights;
use whyslide_predictions::Detection;
use whyslide_store::{Format, Precision, Tensors};

/// The largest change of a score when the image is cut into small tiles. The candidates must be the same.
fn seam_error(model: &Model) -> f32 {
    let pixels = paint(1111, 903, 5).pixels;
    let mut detector = Detector::new(model);
    let whole = found_in(&pixels, &detector);
    detector.tile = 100;
    let tiled = found_in(&pixels, &detector);
    assert!(whole.len() > 5 && whole.len() == tiled.len());
    let change = |one: &Detection| (one.score - tiled.iter().find(|other| other.at == one.at).unwrap().score).abs();
    whole.iter().map(change).fold(0., f32::max)
}

fn in_floats(mut model: Model) -> Model {
    let Networks::TwoStage(networks) = &mut model.networks else { panic!("the starter is the default detector") };
    networks.finder = networks.finder.clone().without_ranges();
    networks.classifier = networks.classifier.clone().without_ranges();
    model
}

#[test]
fn the_tile_size_changes_no_candidate() {
    for model in [starter_model().unwrap(), in_floats(starter_model().unwrap())] {
        let error = seam_error(&model);
        assert!(error < 1e-4, "{error}");
    }
}

#[test]
fn even_colours_of_any_size_have_no_mitoses() {
    let detector = Detector::new(&starter_model().unwrap());
    // These are the colours of eosin and haematoxylin: on white, grey or black no network would run.
    for colour in [[235, 170, 205], [110, 60, 150], [40, 10, 70]] {
        for (width, height) in [(1, 1), (3, 700), (300, 200)] {
            let slide = Slide::from_pixels(RgbImage::from_pixel(width, height, colour.into()), Scale::square(0.25));
            let tissue = Tissue::of(&slide).unwrap();
            let work_done = Mutex::new(0.);
            let found = detector.detect(&slide, &tissue, &|share| *work_done.lock().unwrap() += share).unwrap();
            assert!(width < 300 || *work_done.lock().unwrap() > 0.99, "{colour:?} was not searched");
            assert!(found.iter().all(|found| found.score < detector.settings.threshold), "{colour:?}, {width}");
        }
        let scored = detector.classify_pictures(&[RgbImage::from_pixel(128, 128, colour.into())], Microns(0.25));
        assert!(scored.unwrap()[0].0 < detector.settings.threshold, "{colour:?}");
    }
}

#[test]
fn the_starter_model_fits_in_eight_megabytes() {
    assert!(whyslide_starter::MITOSIS_MODEL.len() <= 8_000_000);
}

#[test]
fn a_mitosis_score_rests_on_its_chromosomes() {
    let (painting, detector) = (paint(900, 900, 3), Detector::new(&starter_model().unwrap()));
    let slide = Slide::from_pixels(painting.pixels, Scale::square(PAINTED_MPP));
    let (mut middle, mut corners) = (0., 0.);
    for mark in painting.marks.iter().filter(|mark| mark.label == Label::Mitosis) {
        let picture = slide.read(slide.around(mark.at, Microns(0.25), 96)).unwrap();
        let support = detector.fade_map(&picture, Microns(0.25)).unwrap().support;
        let mass = |cells: [usize; 4]| cells.iter().map(|&cell| support[cell].abs()).sum::<f32>();
        (middle, corners) = (middle + mass([27, 28, 35, 36]), corners + mass([0, 7, 56, 63]));
    }
    assert!(middle > 3. * corners, "{middle} {corners}");
}

fn found_in(pixels: &RgbImage, detector: &Detector) -> Vec<Detection> {
    let slide = Slide::from_pixels(pixels.clone(), Scale::square(PAINTED_MPP));
    detector.detect(&slide, &Tissue::of(&slide).unwrap(), &|_| ()).unwrap()
}

/// The mean change of score, over the candidates that both have.
#[track_caller]
fn drift(before: &[Detection], after: &[Detection]) -> f32 {
    let change = |one: &Detection| {
        let same = after.iter().find(|other| (one.at.x - other.at.x).hypot(one.at.y - other.at.y) < 12.)?;
        Some((one.score - same.score).abs())
    };
    let changes: Vec<f32> = before.iter().filter_map(change).collect();
    assert!(changes.len() > 5 && 5 * changes.len() >= 4 * before.len(), "{} of {}", changes.len(), before.len());
    changes.iter().sum::<f32>() / changes.len() as f32
}

#[test]
fn int8_scores_as_floats_do() {
    let pixels = paint(1200, 1200, 6).pixels;
    let usual = found_in(&pixels, &Detector::new(&starter_model().unwrap()));
    let drift = drift(&found_in(&pixels, &Detector::new(&in_floats(starter_model().unwrap()))), &usual);
    assert!(drift < 0.015 && (drift > 0.) == whyslide_nn::supports_int8(), "{drift}");
}

#[test]
fn a_dim_lamp_or_a_colour_cast_hardly_moves_a_score() {
    let pixels = paint(1200, 1200, 7).pixels;
    let detector = Detector::new(&starter_model().unwrap());
    let usual = found_in(&pixels, &detector);
    for gains in [[0.8; 3], [0.9, 0.95, 1.], [1., 1., 0.88]] {
        let mut lit = pixels.clone();
        lit.pixels_mut().for_each(|pixel| pixel.0 = [0, 1, 2].map(|c| (f32::from(pixel[c]) * gains[c]).round() as u8));
        let drift = drift(&usual, &found_in(&lit, &detector));
        assert!(drift < 0.03, "{gains:?}: {drift}");
    }
}

#[test]
fn a_speck_of_dust_on_glass_is_not_called() {
    let detector = Detector::new(&starter_model().unwrap());
    let speck = |radius: f32| {
        RgbImage::from_fn(128, 128, |x, y| {
            let (across, down) = (x as f32 - 64., y as f32 - 64.);
            let outline = radius * (1. + 0.25 * (5. * down.atan2(across)).sin());
            let darkness = ((outline - across.hypot(down)) / 3. + 0.5).clamp(0., 1.);
            [(238. - 200. * darkness) as u8; 3].into()
        })
    };
    for (score, _) in detector.classify_pictures(&[5., 9., 13.].map(speck), Microns(0.25)).unwrap() {
        assert!(score < detector.settings.threshold, "{score}");
    }
}

#[test]
fn a_model_in_the_format_of_0_3_0_scores_as_that_version_did() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let mut tensors = Tensors::default();
    let mut finder = Weights::random(finder::layers(), rng);
    finder.get_mut("head.weight").iter_mut().for_each(|weight| *weight *= 0.01);
    finder.store(&mut tensors, "finder.", Precision::Half);
    Weights::random(classifier::layers(Default::default()), rng).store(&mut tensors, "classifier.", Precision::Half);
    let header = r#"{"detector":{"coarsest_pixel":0.6,"threshold":0.02,"floor":0.01,"finder_pixel":0.5,"classifier_pixel":0.16,"normalisation":{"mean":[123.675,116.28,103.53],"deviation":[58.395,57.12,57.375]},"candidate_threshold":0.0,"views":4,"tint":[0.40464485,0.9075566,0.4529869]},"seen":{"trained":[],"calibrated":[],"cases":[]}}"#;
    let header = serde_json::value::RawValue::from_string(header.into()).unwrap();
    let model = Model::decode(&tensors.encode(Format { kind: "mitosis model", version: 3 }, &header).unwrap()).unwrap();

    // The hash, the scores and the features are what 0.3.0 wrote for this file and this painting.
    assert_eq!(model.hash(), "e8860517fa61cb7c09a40e0c7c8f51f32e244c4ed8ecbac79f049ba290c4b9ef");
    let expected = [
        (2, 160, 0.367587),
        (1, 1, 0.366179),
        (83, 160, 0.366114),
        (179, 160, 0.364468),
        (98, 1, 0.364441),
        (2, 97, 0.364357),
        (146, 1, 0.363601),
        (179, 33, 0.353441),
        (178, 97, 0.3529),
        (99, 81, 0.349018),
        (115, 129, 0.345655),
    ];
    let found = found_in(&paint(200, 160, 8).pixels, &Detector::new(&model));
    assert_eq!(found.len(), expected.len());
    for (one, (x, y, score)) in found.iter().zip(expected) {
        assert!((one.at.x, one.at.y) == (x.into(), y.into()) && (one.score - score).abs() < 2e-5, "{one:?}");
        assert_eq!((one.features.len(), one.atypical), (32, None));
    }
    assert!(found[0].features.iter().zip([-58.1265, -109.4506, 28.4638]).all(|(a, b)| (a - b).abs() < 0.01));
}
