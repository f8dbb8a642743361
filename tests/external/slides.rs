use std::{fs, path::Path};

use whyslide::{
    dataset::{Label, MarkOptions, Split, read_marked_images},
    slide::{GivenScale, Microns, Point, Pyramid, RgbImage, Slide, image_files},
};

use super::*;

fn pixels(path: &Path) -> RgbImage {
    let slide = Slide::open(path, GivenScale { mpp: Some(1.), overrides: true })
        .unwrap_or_else(|error| panic!("{path:?}: {error:#}"));
    slide.read(slide.whole(Microns(1.))).unwrap_or_else(|error| panic!("{path:?}: {error:#}"))
}

fn written_slides() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    output(Command::new("python").arg("tests/external/slides.py").arg(data("")).arg(folder.path()));
    folder
}

#[test]
#[ignore = "needs the real data, OpenSlide and tifffile"]
fn a_bad_tile_does_not_spoil_the_others_under_openslide() {
    let folder = written_slides();
    let [sound, damaged] = ["sound.scn", "damaged.scn"]
        .map(|name| Pyramid::open(&folder.path().join(name), GivenScale::default()).unwrap());
    let read = |slide: &Pyramid, x: f64| slide.read_for_display(Point { x, y: 10. }, [1.; 2], [100, 100]);
    let expected = read(&sound, 300.).unwrap();
    // As in the viewer, some threads meet the bad tile while others are reading good ones.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..20 {
                    assert!(read(&damaged, 10.).unwrap_err().to_string().contains("OpenSlide cannot read it"));
                    assert!(read(&damaged, 300.).unwrap() == expected);
                }
            });
        }
    });
}

#[test]
#[ignore = "needs the real data and OpenSlide"]
fn a_dicom_series_is_one_slide_and_opens_whole_through_a_link() {
    let dicom = data("formats/slides/dicom");
    let found = image_files(std::slice::from_ref(&dicom), &|_| false).unwrap();
    assert_eq!(found, ["boxes/boxes_1.dcm", "highdicom/sm_image.dcm"].map(|name| dicom.join(name)));
    #[cfg(unix)]
    for name in ["boxes/boxes_0.dcm", "boxes/boxes_1.dcm"] {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("P001.dcm");
        std::os::unix::fs::symlink(dicom.join(name), &link).unwrap();
        assert!(pixels(&link) == pixels(&found[0]), "{name}");
    }
}

#[test]
#[ignore = "needs the real data, OpenSlide and tifffile"]
fn pixels_match_openslides_and_the_bounds_offset_moves_shapes_both_ways() {
    let folder = written_slides();
    let references: Vec<PathBuf> = whyslide_store::entries(folder.path())
        .unwrap()
        .into_iter()
        .filter(|path| path.extension().unwrap() == "png")
        .collect();
    assert_eq!(references.len(), 23);
    for reference in references {
        let name = reference.file_stem().unwrap();
        let places = [
            folder.path().into(),
            data("formats/slides"),
            data("formats/slides/dicom/boxes"),
            data("formats/slides/dicom/highdicom"),
        ];
        let (found, expected) = (
            pixels(&places.map(|place| place.join(name)).into_iter().find(|path| path.exists()).unwrap()),
            pixels(&reference),
        );
        assert_eq!(found.dimensions(), expected.dimensions(), "{name:?}");
        let worst = found.iter().zip(expected.iter()).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
        // JPEG 2000's wavelets are in floating point, so two decoders may round differently.
        assert!(worst <= u8::from(name.to_str().unwrap().starts_with("TCGA")), "{name:?} is off by {worst}");
    }
    let run = |line: &str| whyslide(line).current_dir(&folder).output().unwrap();
    let read =
        |name: &str| serde_json::from_slice::<serde_json::Value>(&fs::read(folder.path().join(name)).unwrap()).unwrap();
    assert_eq!(json(whyslide("info pyramid.ome.tif").current_dir(&folder))["levels"], 2);
    assert!(String::from_utf8_lossy(&run("info jpeg-xr.czi").stderr).contains("JPEG XR, which OpenSlide cannot read"));

    // The scanned area starts at (1024, 512), and has a mitosis at (278, 337) in it.
    let region = r#"{"type":"Polygon","coordinates":[[[200,280],[360,280],[360,400],[200,400],[200,280]]]}"#;
    fs::write(folder.path().join("region.geojson"), region).unwrap();
    assert!(run("mitosis detect offset.scn --region region.geojson -o out").status.success());
    let (figure, exported) =
        (&read("out/offset/mitoses.json")["figures"][0], &read("out/offset/mitoses.geojson")["features"][0]);
    assert!((number(&figure["x"]) - 1302.).hypot(number(&figure["y"]) - 849.) < 30., "{figure}");
    let xs = exported["geometry"]["coordinates"][0].as_array().unwrap().iter().map(|corner| number(&corner[0]));
    assert_eq!(xs.fold(f64::INFINITY, f64::min), number(&figure["x"]) - 1024. - 25.);
    fs::copy(folder.path().join("out/offset/mitoses.geojson"), folder.path().join("offset.scn.geojson")).unwrap();
    assert_eq!(
        json(whyslide("mitosis eval offset.scn.geojson --ignore-class hotspot").current_dir(&folder))["missed"],
        0
    );
}

/// An image's header with no pixels behind it would be refused, so this is a tiled file with every tile left out.
fn stand_in(path: &Path, (width, height): (u64, u64)) {
    let tiles = (width.div_ceil(8192) * height.div_ceil(8192)) as u32;
    let fields = [
        (256u16, 1, width as u32),
        (257, 1, height as u32),
        (258, 1, 8),
        (262, 1, 1),
        (322, 1, 8192),
        (323, 1, 8192),
        (324, tiles, 0),
        (325, tiles, 0),
    ];
    let mut file = b"II*\0\x08\0\0\0\x08\0".to_vec();
    for (tag, count, value) in fields {
        file.extend(
            [
                &tag.to_le_bytes()[..],
                &[4, 0],
                &count.to_le_bytes(),
                &(if count > 1 { 112 } else { value }).to_le_bytes(),
            ]
            .concat(),
        );
    }
    file.resize(112 + 4 * tiles as usize, 0);
    fs::write(path, file).unwrap();
}

#[test]
#[ignore = "needs the real data"]
fn midogs_own_files_give_its_counts_and_splits() {
    let (folder, annotations) = (tempfile::tempdir().unwrap(), data("formats/annotations/midogpp/MIDOG++.json"));
    let coco: serde_json::Value = serde_json::from_slice(&fs::read(&annotations).unwrap()).unwrap();
    for image in coco["images"].as_array().unwrap() {
        stand_in(
            &folder.path().join(image["file_name"].as_str().unwrap()),
            (number(&image["width"]) as u64, number(&image["height"]) as u64),
        );
    }
    let options = MarkOptions {
        images: Some(folder.path().into()),
        scale: GivenScale { mpp: Some(0.25), overrides: false },
        ..MarkOptions::default()
    };
    let found = read_marked_images(&annotations, &options).unwrap();
    let count = |label| found.images.iter().flat_map(|image| &image.marks).filter(|mark| mark.label == label).count();
    assert_eq!((found.images.len(), found.unlabelled.len()), (503, 50));
    assert_eq!((count(Label::Mitosis), count(Label::NonMitosis)), (11_937, 14_349));
    assert_eq!(found.images.iter().filter(|image| image.split == Some(Split::Test)).count(), 111);
    found.images.iter().for_each(|image| drop(image.open().unwrap()));
}

#[test]
#[ignore = "needs the real data"]
fn other_tools_annotation_files_read() {
    let folder = tempfile::tempdir().unwrap();
    let options = MarkOptions {
        images: Some(folder.path().into()),
        mitosis: ["unclassified", "cell"].map(String::from).into(),
        ..MarkOptions::default()
    };
    for (name, marks, first) in [
        ("asap/asap-dot.xml", 1, (23072., 16831.)),
        ("asap/asap-pointset.xml", 5, (22794., 16651.)),
        ("asap/asap-polygon.xml", 1, (22880., 16631.)),
        ("qupath/qupath-point.json", 1, (26834., 15425.)),
        ("qupath/qupath-multipoint.json", 3, (26834., 15425.)),
        ("qupath/qupath-rectangle.json", 1, (26373., 15386.)),
        ("voc/H05_00Ab.xml", 3, (766., 483.)),
    ] {
        let path = data("formats/annotations").join(name);
        stand_in(&folder.path().join(path.file_stem().unwrap()).with_extension("tif"), (1663, 1485));
        let found = &read_marked_images(&path, &options).unwrap().images[0].marks;
        assert_eq!((found.len(), (found[0].at.x.round(), found[0].at.y.round())), (marks, first), "{name}");
    }
}
