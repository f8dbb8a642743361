//! Real tissue, as each writer of slides saves it.

#[path = "../../crates/slide/tests/common/writers.rs"]
mod table;

use std::path::Path;

use table::{mean_difference, reduced};
use whyslide::{
    results::{Findings, ImageFolder},
    slide::{GivenScale, Point, Pyramid, RgbImage, inspect},
};

use super::*;

/// Files that all hold the pixels of `plain.tif`.
fn sample(name: &str) -> PathBuf {
    data("../cases/slides").join(name)
}

#[test]
#[ignore = "needs the real data, tifffile, libvips and OpenJPEG"]
fn every_writer_compression_and_layout_gives_the_source_pixels_and_shows_damage() {
    let folder = tempfile::tempdir().unwrap();
    let picture = data("mitosis/atypia14/images/H03_00Aa.jpg");
    output(Command::new("python").arg("tests/external/writers.py").arg(folder.path()).arg(picture));
    assert_eq!(table::cases(folder.path()).len(), 145);
    table::assert_pixels_match(folder.path());
    table::assert_damage_is_refused(folder.path(), 10);
}

#[test]
#[ignore = "needs the real data"]
fn scanners_and_converters_files_give_the_pixels_and_calls_of_a_plain_tiff() {
    let files = whyslide_store::entries(&sample("")).unwrap();
    assert_eq!(files.len(), 12);
    let results = tempfile::tempdir().unwrap();
    let detect = |file: &Path| {
        let out = results.path().join(file.file_name().unwrap());
        output(whyslide("mitosis detect --mpp 0.2274 -o").arg(&out).arg(file));
        Findings::open(&ImageFolder::all(&out).unwrap()[0]).unwrap()
    };
    let plain = detect(&sample("plain.tif"));
    assert!(plain.called().len() >= 2 && (plain.record.tissue_mm2 - 0.0305).abs() < 0.001);
    for file in &files {
        // Reduced by 8, the pixels come from the lower levels of those files that have them.
        for factor in [1, 8] {
            let plain = reduced(&sample("plain.tif"), factor).unwrap();
            let difference = mean_difference(&without_gaps(file, factor), &plain);
            assert!(difference < 4., "{file:?} at 1/{factor} is off by {difference}");
        }
        let found = detect(file);
        assert!((found.record.tissue_mm2 - plain.record.tissue_mm2).abs() < 0.001, "{file:?}");
        // Lossy compression moves a score a little, which may take it across the threshold. Scenes are moved sideways.
        for (one, other) in [(&plain, &found), (&found, &plain)] {
            for call in one.called() {
                let twin = other.figures.iter().find(|figure| (figure.at.y - call.at.y).abs() < 3.);
                assert!(twin.is_some_and(|twin| (twin.score - call.score).abs() < 0.07), "{file:?}: {:?}", call.at);
            }
        }
        let stated = inspect(file, GivenScale::default()).unwrap().mpp.map(|mpp| (mpp * 1e4).round());
        assert_eq!(stated, (!file.ends_with("magnification-only.svs")).then_some(2274.), "{file:?}");
    }
    let contradiction = inspect(&sample("magnification-only.svs"), GivenScale { mpp: Some(0.5), overrides: false });
    assert!(contradiction.unwrap_err().to_string().contains("states 40×"));
}

/// The file's scenes, reduced by `factor` and pushed together from left to right.
fn without_gaps(file: &Path, factor: u32) -> RgbImage {
    let slide = Pyramid::open(file, GivenScale::default()).unwrap();
    let read = |scene: &whyslide::slide::Scene| {
        let corner = Point { x: scene.x.into(), y: scene.y.into() };
        slide.read_for_display(corner, [factor.into(); 2], [scene.width / factor, scene.height / factor]).unwrap()
    };
    let scenes: Vec<RgbImage> = slide.scenes().iter().map(read).collect();
    let columns: Vec<_> = scenes.iter().flat_map(|scene| (0..scene.width()).map(move |x| (scene, x))).collect();
    RgbImage::from_fn(columns.len() as u32, scenes[0].height(), |x, y| {
        let (scene, x) = columns[x as usize];
        scene[(x, y)]
    })
}

#[test]
#[ignore = "needs the real data and libvips"]
fn jpeg_2000_is_read_as_its_writers_own_readers_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let reference = folder.path().join("reference.png");
    let assert_close = |name: &str, allowed: u8| {
        let [found, expected] = [&sample(name), &reference].map(|path| reduced(path, 1).unwrap());
        let worst = found.iter().zip(expected.iter()).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
        assert!(worst <= allowed, "{name} is off by {worst}");
    };
    // The decoders may round a sample of YCbCr differently, and the conversion to RGB magnifies that.
    for (name, loader) in [("aperio-jpeg2000-422.svs", "openslideload"), ("vips-jpeg2000.tif", "tiffload")] {
        output(Command::new("vips").arg(loader).arg(sample(name)).arg(&reference));
        assert_close(name, 3);
    }
    // These are lossless copies of one picture.
    std::fs::copy(sample("three-planes.ome.tif"), &reference).unwrap();
    assert_close("bioformats-jpeg2000.ome.tif", 0);
    assert_close("bfconvert-planar-jpeg2000.ome.tif", 0);
}
