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

#[test]
fn the_tile_size_changes_no_figure() {
    let pixels = paint(1111, 903, 5).pixels;
    let mut detector = Detector::new(&starter_model().unwrap());
    let whole = found_in(&pixels, &detector);
    detector.tile = 100;
    let tiled = found_in(&pixels, &detector);
    assert!(whole.len() > 5 && whole.len() == tiled.len());
    assert!(whole.iter().all(|a| tiled.iter().any(|b| a.at == b.at && (a.score - b.score).abs() < 1e-3)));
}

#[test]
fn blank_images_of_any_size_have_no_mitoses() {
    let detector = Detector::new(&starter_model().unwrap());
    for (width, height, level) in [(1, 1, 255), (3, 700, 0), (300, 200, 255), (300, 200, 0), (300, 200, 128)] {
        let slide = Slide::from_pixels(RgbImage::from_pixel(width, height, [level; 3].into()), Scale::square(0.25));
        assert!(
            detector
                .detect(&slide, &Tissue::of(&slide).unwrap(), &|_| ())
                .unwrap()
                .iter()
                .all(|found| found.score < detector.settings.threshold)
        );
    }
}

#[test]
fn the_starter_model_fits_in_eight_megabytes() {
    assert!(whyslide_starter::MITOSIS_MODEL.len() <= 8_000_000);
}

#[test]
fn a_figures_score_rests_on_its_chromosomes() {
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
fn bytes_score_as_floats_do() {
    let (pixels, mut model) = (paint(1200, 1200, 6).pixels, starter_model().unwrap());
    let usual = found_in(&pixels, &Detector::new(&model));
    let Networks::TwoStage(networks) = &mut model.networks else { panic!("the starter is the default detector") };
    networks.finder = networks.finder.clone().without_ranges();
    networks.classifier = networks.classifier.clone().without_ranges();
    let drift = drift(&found_in(&pixels, &Detector::new(&model)), &usual);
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
    networks.settings.tint = None;
    assert!(restained < moved(&model) / 2., "{restained} {}", moved(&model));
}

#[test]
fn a_model_of_format_one_opens_whole_and_tiles_without_seams() {
    let (rng, mut tensors) = (&mut ChaCha8Rng::seed_from_u64(0), Tensors::default());
    let mut finder = Weights::random(finder::layers(2), rng);
    finder.get_mut("head.weight").iter_mut().for_each(|weight| *weight *= 0.01);
    finder.store(&mut tensors, "finder.", Precision::Half);
    Weights::random(classifier::layers(), rng).store(&mut tensors, "classifier.", Precision::Half);
    let header = r#"{"detector":{"coarsest_pixel":0.6,"threshold":0.5,"floor":0.0,"finder_pixel":0.5,"classifier_pixel":0.16,"normalisation":{"mean":[123.675,116.28,103.53],"deviation":[58.395,57.12,57.375]},"candidate_threshold":0.0,"views":1},"seen":SEEN}"#;
    let header = header.replace("SEEN", &serde_json::to_string(&whyslide::dataset::Provenance::default()).unwrap());
    let header = serde_json::value::RawValue::from_string(header).unwrap();
    let file = tensors.encode(Format { kind: "mitosis model", version: 1 }, &header).unwrap();
    let model = Model::decode(&file).unwrap();
    assert!(model.encode().unwrap() == file);

    let (pixels, mut detector) = (paint(500, 400, 8).pixels, Detector::new(&model));
    let whole = found_in(&pixels, &detector);
    detector.tile = 64;
    let tiled = found_in(&pixels, &detector);
    assert!(whole.len() == tiled.len() && drift(&whole, &tiled) < 1e-4);
}
