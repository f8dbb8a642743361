use whyslide::{
    dataset::{Label, PAINTED_MPP, paint},
    mitosis::{Detector, starter_model},
    slide::{Microns, RgbImage, Scale, Slide, Tissue},
};

#[test]
fn the_tile_size_changes_no_figure() {
    let slide = Slide::from_pixels(paint(1111, 903, 5).pixels, Scale::square(PAINTED_MPP));
    let mut detector = Detector::new(&starter_model().unwrap());
    let whole = detector.detect(&slide, &Tissue::of(&slide).unwrap(), &|_| ()).unwrap();
    detector.tile = 100;
    let tiled = detector.detect(&slide, &Tissue::of(&slide).unwrap(), &|_| ()).unwrap();
    assert!(whole.len() > 5 && whole.len() == tiled.len());
    assert!(whole.iter().all(|a| tiled.iter().any(|b| a.at == b.at && (a.score - b.score).abs() < 1e-4)));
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
