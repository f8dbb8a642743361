use std::sync::Mutex;

use whyslide::{
    dataset::{Label, PAINTED_MPP, paint},
    mitosis::{Detector, Model, starter_model},
    slide::{Microns, RgbImage, Scale, Slide, Tissue},
};

use whyslide_mitosis::Networks;
use whyslide_predictions::Detection;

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
fn restaining_each_crop_steadies_its_score() {
    let (pixels, mut model) = (paint(1200, 1200, 7).pixels, starter_model().unwrap());
    let mut bluer = pixels.clone();
    bluer.pixels_mut().for_each(|pixel| pixel[0] = (255. * (f32::from(pixel[0]) / 255.).powf(1.4)) as u8);
    let moved =
        |model: &Model| drift(&found_in(&pixels, &Detector::new(model)), &found_in(&bluer, &Detector::new(model)));
    let restained = moved(&model);
    let Networks::TwoStage(networks) = &mut model.networks else { panic!("the starter is the default detector") };
    networks.settings.mean_density = None;
    assert!(restained < moved(&model) / 2., "{restained} {}", moved(&model));
}
