//! One set of marks in every format, and what each reader refuses.

use std::{fs, path::Path};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_dataset::*;
use whyslide_slide::{GivenScale, Point, Region, RgbImage, encode_png};

/// Each has a mitosis at (20, 30) and a look-alike at (60, 50), in `a.png`.
const FORMS: [(&str, &str); 10] = [
    ("a.csv", "X;Y;Class\n20;30;Mitosis\n60,0;50;look-alike\n"),
    ("boxes.csv", "filename,xmin,ymin,xmax,ymax,label\na.tif,10,20,30,40,mitosis\na,55,45,65,55,hard negative\n"),
    (
        "a.geojson",
        r#"{"type":"FeatureCollection","features":[
        {"type":"Feature","geometry":{"type":"MultiPoint","coordinates":[[20,30]]},"properties":{"classification":{"name":"Mitosis","color":[1,2,3]}}},
        {"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[55,45],[65,45],[65,55],[55,45]]]},"properties":{"classification":{"names":["Non","mitosis"]}}}]}"#,
    ),
    (
        "a.png.json",
        r#"[{"type":"Feature","id":"PathAnnotationObject","geometry":{"type":"Point","coordinates":[20,30]},"properties":{"classification":{"name":"mitosis","colorRGB":-8397766},"measurements":[]}},
        {"type":"Feature","geometry":{"type":"Point","coordinates":[60,50]},"properties":{"classification":"non-mitosis"}}]"#,
    ),
    (
        "coco.json",
        r#"{"images":[{"id":7,"file_name":"a.png","width":100,"height":80.0},{"id":8,"file_name":"b.png"}],
        "categories":[{"id":1,"name":"mitotic figure"},{"id":2,"name":"not mitotic figure"}],
        "annotations":[{"image_id":7,"category_id":1,"bbox":[10,20,20,20]},{"image_id":7,"category_id":2,"bbox":[55,45,10,10]}]}"#,
    ),
    (
        "corners.json",
        r#"{"info":{"description":"MIDOG++"},"images":[{"id":7,"file_name":"a.png"}],
        "categories":[{"id":1,"name":"mitotic figure"},{"id":2,"name":"not mitotic figure"}],
        "annotations":[{"image_id":7,"category_id":1,"bbox":[10,20,30,40]},{"image_id":7,"category_id":2,"bbox":[55,45,65,55]}]}"#,
    ),
    (
        "a.xml",
        r#"<ASAP_Annotations><Annotations><Annotation Type="PointSet" PartOfGroup="mitosis"><Coordinates><Coordinate X="20,000" Y="30"/></Coordinates></Annotation>
        <Annotation Type="Rectangle" PartOfGroup="lookalike"><Coordinates><Coordinate X="55" Y="45"/><Coordinate X="65" Y="55"/></Coordinates></Annotation></Annotations></ASAP_Annotations>"#,
    ),
    (
        "Annotations/a.xml",
        "<annotation><size><width>100</width><height>80</height></size>
        <object><name>mitosis</name><bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object>
        <object><name>non-mitosis</name><bndbox><xmin>55</xmin><ymin>45</ymin><xmax>65</xmax><ymax>55</ymax></bndbox></object></annotation>",
    ),
    ("a.tsv", "\u{feff}Counted on Monday\r\n\r\nx\ty\tlabel\r\n20\t30\tMITOSIS\r\n60\t50\tNon mitosis\r\n"),
    (
        "a.png.xml",
        r#"<Annotations><Annotation Id="1" Name="Mitosis"><Regions><Region Type="5"><Vertices><Vertex X="20" Y="30"/></Vertices></Region></Regions></Annotation>
        <Annotation Id="2" Name="Look-alike"><Regions><Region Type="2"><Vertices><Vertex X="55" Y="45"/><Vertex X="65" Y="55"/></Vertices></Region></Regions></Annotation></Annotations>"#,
    ),
];

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("Annotations")).unwrap();
    ["a.png", "b.png"]
        .iter()
        .for_each(|name| fs::write(folder.path().join(name), encode_png(&RgbImage::new(100, 80)).unwrap()).unwrap());
    folder
}

fn read(name: &str, text: &str, options: &MarkOptions) -> Result<MarkedImages, String> {
    let folder = folder();
    fs::write(folder.path().join(name), text).unwrap();
    let options = MarkOptions { scale: GivenScale { mpp: Some(0.25), overrides: false }, ..options.clone() };
    let found = read_marked_images(folder.path(), &options).map_err(|error| format!("{error:#}"))?;
    found.images.iter().try_for_each(|image| image.open().map(drop)).map_err(|error| format!("{error:#}"))?;
    Ok(found)
}

#[test]
fn every_format_gives_the_same_marks_and_unlabelled_images_are_left_out() {
    for (name, text) in FORMS {
        let found = read(name, text, &MarkOptions::default()).unwrap_or_else(|error| panic!("{name}: {error}"));
        let [image] = &found.images[..] else { panic!("{name}: {found:?}") };
        let marks: Vec<_> = image.marks.iter().map(|mark| (mark.at.x, mark.at.y, mark.label)).collect();
        assert_eq!(
            (&*image.name, &marks[..]),
            ("a.png", &[(20., 30., Label::Mitosis), (60., 50., Label::NonMitosis)][..]),
            "{name}"
        );
        assert_eq!(found.unlabelled, ["b.png"], "{name}");
    }
}

#[test]
fn what_could_mean_two_things_is_named() {
    for (form, from, to, message) in [
        (0, "Mitosis", "Mitosis?", "a.csv, line 2: the label \"Mitosis?\""),
        (0, "20;", "120;", "the mark at (120, 30) is outside its 100 × 80 px"),
        (0, "Class", "Width", "a corner or a centre"),
        (1, "10,20,30,40", "-200,20,240,40", "110 µm across"),
        (1, "a.tif", "other/a.tif", "names images in two folders"),
        (1, "a.tif", "c.tif", "line 2: the image c.tif is not beside it"),
        (2, "\"classification\":{\"name\"", "\"other\":{\"name\"", "feature 1: the label \"unclassified\""),
        (1, "\na,55", "\na.2,55", "line 3: the image a.2 is not beside it"),
        (2, "[[20,30]]", "[[20]]", "feature 1"),
        (4, "\"width\":100", "\"width\":50", "was made for 50 × 80 px"),
        (4, "\"category_id\":2", "\"category_id\":3", "annotation 2: there is no category 3"),
        (6, "X=\"55\"", "X=\"left\"", "annotation 2: a coordinate is not a number"),
        (7, "<xmin>10", "<xmin>NaN", "object 1: xmin"),
    ] {
        let error = read(FORMS[form].0, &FORMS[form].1.replace(from, to), &MarkOptions::default()).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    let options = MarkOptions {
        mitosis: vec!["Unclassified".into()],
        ignored: vec!["lookalike".into()],
        ..MarkOptions::default()
    };
    let found = read("a.xml", &FORMS[6].1.replace("\"mitosis\"", "\"None\""), &options).unwrap();
    assert_eq!(found.images[0].marks.iter().map(|mark| mark.label).collect::<Vec<_>>(), [Label::Mitosis]);
}

#[test]
fn marks_find_an_ome_tiff_by_the_name_that_qupath_gives_it() {
    for name in ["x.geojson", "x.ome.geojson", "x.ome.tif.geojson"] {
        let folder = folder();
        RgbImage::new(100, 80).save(folder.path().join("x.ome.tif")).unwrap();
        fs::write(folder.path().join(name), FORMS[2].1).unwrap();
        let found = read_marked_images(&folder.path().join(name), &MarkOptions::default()).unwrap();
        assert_eq!((&*found.images[0].name, found.images[0].marks.len()), ("x.ome.tif", 2), "{name}");
    }
}

#[test]
fn formats_mix_in_a_folder_but_not_on_one_image() {
    let folder = folder();
    let add = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        read_marked_images(folder.path(), &MarkOptions::default())
            .map(|found| found.images.len())
            .map_err(|error| format!("{error:#}"))
    };
    assert_eq!(
        [add("a.xml", FORMS[6].1), add("notes.csv", "slide,grade\na,2\n"), add("b.csv", FORMS[0].1)],
        [Ok(1), Ok(1), Ok(2)]
    );
    assert!(add("a.csv", FORMS[0].1).unwrap_err().contains("both mark a.png"));
}

fn region(path: &Path, wanted: &[&str]) -> anyhow::Result<Region> {
    let classes = RegionClasses { include: wanted.iter().map(|&name| name.into()).collect(), exclude: Vec::new() };
    Ok(read_region(path, &classes, Point { x: 1000., y: 0. })?.region)
}

const POLYGONS: &str = r#"[
    {"type":"Feature","properties":{"classification":{"name":"Tumor"}},"geometry":{"type":"Polygon","coordinates":[[[0,0],[30,0],[30,30],[0,30],[0,0]],[[10,10],[20,10],[20,20],[10,20],[10,10]]]}},
    {"type":"Feature","properties":{"classification":{"name":"tumor"}},"geometry":{"type":"MultiPolygon","coordinates":[[[[25,0],[25,5],[40,5],[40,0],[25,0]]],[[[50,0],[70,20],[70,0],[50,20],[50,0]]]]}},
    {"type":"Feature","properties":{"classification":{"name":"Stroma"}},"geometry":{"type":"Polygon","coordinates":[[[0,40],[9,40],[9,49],[0,40]]]}},
    {"type":"Feature","properties":{"objectType":"cell","classification":{"name":"Immune"}},"geometry":{"type":"Polygon","coordinates":[[[0,60],[9,60],[9,69],[0,60]]]}}]"#;

#[test]
fn regions_have_holes_overlaps_crossings_classes_and_an_offset() {
    let folder = folder();
    let path = folder.path().join("regions.geojson");
    fs::write(&path, POLYGONS).unwrap();
    let tumour = region(&path, &["TUMOR"]).unwrap();
    let inside = [(5., 5.), (27., 2.), (35., 2.), (52., 10.), (68., 10.)].map(|at| (at, true));
    for ((x, y), expected) in
        inside.into_iter().chain([(15., 15.), (60., 2.), (8., 42.), (45., 2.)].map(|at| (at, false)))
    {
        assert_eq!(tumour.contains(Point { x: x + 1000., y }), expected, "{x}, {y}");
    }
    let error = |wanted| region(&path, wanted).err().unwrap().to_string();
    assert!(error(&[]).contains("several classes (Stroma, Tumor): choose with the setting region_class"));
    assert!(error(&["immune"]).contains("no outline of class immune"));
}

/// Set `WHYSLIDE_FUZZ` to a number of rounds for a longer run.
#[test]
fn mutated_files_never_panic() {
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(150, |rounds| rounds.parse().unwrap());
    let (folder, rng) = (folder(), &mut ChaCha8Rng::seed_from_u64(0));
    let tokens = [
        "",
        "-",
        "1e308",
        "-1e7",
        "0",
        "[]",
        "[",
        "]",
        "null",
        "\"",
        ",",
        ";",
        "\n",
        "é",
        "..",
        "{}",
        "9999999999999999999999",
    ];
    for (name, text) in FORMS.into_iter().chain([("r.geojson", POLYGONS)]) {
        let path = folder.path().join(name);
        for _ in 0..rounds {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..rng.random_range(1..3) {
                let start = rng.random_range(0..bytes.len());
                bytes.splice(
                    start..bytes.len().min(start + rng.random_range(0..4)),
                    tokens.choose(rng).unwrap().bytes(),
                );
            }
            fs::write(&path, &bytes).unwrap();
            let outcome = std::panic::catch_unwind(|| {
                (read_marked_images(&path, &MarkOptions::default()).is_ok(), region(&path, &["tumor"]).is_ok())
            });
            assert!(outcome.is_ok(), "{}", String::from_utf8_lossy(&bytes));
        }
    }
}
