//! Which outlines of a file are counted, in every format, and which file is an image's.

use std::{f64::consts::PI, fs, path::PathBuf};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::{Value, json};
use whyslide_dataset::*;
use whyslide_job::{Setting, SettingError};
use whyslide_slide::Point;

const NO_OFFSET: Point = Point { x: 0., y: 0. };

fn ring([left, top, right, bottom]: [i32; 4]) -> Value {
    json!([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]])
}

fn feature(geometry: Value, properties: Value) -> Value {
    json!({ "type": "Feature", "geometry": geometry, "properties": properties })
}

fn rectangle(bounds: [i32; 4], properties: Value) -> Value {
    feature(json!({ "type": "Polygon", "coordinates": [ring(bounds)] }), properties)
}

/// As QuPath exports it.
fn drawn(class: &str, bounds: [i32; 4]) -> Value {
    rectangle(bounds, json!({ "objectType": "annotation", "classification": { "name": class } }))
}

/// A class that begins with `-` is to be left out.
fn classes(words: &[&str]) -> RegionClasses {
    RegionClasses {
        include: words.iter().filter(|word| !word.starts_with('-')).map(|&word| word.into()).collect(),
        exclude: words.iter().filter_map(|word| word.strip_prefix('-')).map(Into::into).collect(),
    }
}

fn read_file(name: &str, bytes: impl AsRef<[u8]>, words: &[&str], offset: Point) -> anyhow::Result<RegionFile> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read_region(&folder.path().join(name), &classes(words), offset)
}

fn read(features: &[Value], words: &[&str]) -> anyhow::Result<RegionFile> {
    read_file("a.geojson", json!({ "type": "FeatureCollection", "features": features }).to_string(), words, NO_OFFSET)
}

#[track_caller]
fn area(features: &[Value], words: &[&str]) -> f64 {
    read(features, words).unwrap().region.area()
}

/// The message of an error that these settings mend.
#[track_caller]
fn question(outcome: anyhow::Result<RegionFile>, settings: &[Setting]) -> String {
    let error = outcome.unwrap_err().downcast::<SettingError>().unwrap();
    assert_eq!(error.settings, settings);
    error.to_string()
}

fn rows(file: &RegionFile) -> Vec<(&str, f64)> {
    file.annotations.iter().map(|row| (&*row.name, row.region.area())).collect()
}

const WHOLE: [i32; 4] = [0, 0, 100, 100];
const INNER: [i32; 4] = [20, 20, 60, 60];
const ISLAND: [i32; 4] = [30, 30, 40, 40];
const BESIDE: [i32; 4] = [100, 0, 150, 100];
const EITHER: [Setting; 2] = [Setting::RegionClass, Setting::ExcludeClass];

#[test]
fn plain_exclusions_are_subtracted_whether_or_not_a_class_is_chosen() {
    for class in ["Ignore*", "Folds*", "Region*", "Necrosis", "ARTEFACT", "artifacts", "Exclude 2", "Tumor: Necrosis"] {
        for words in [&["tumour"][..], &[]] {
            let file = read(&[drawn(class, INNER), drawn("Tumor", WHOLE)], words).unwrap();
            assert_eq!(file.region.area(), 8400., "{class}");
            assert_eq!([file.classes, file.excluded_classes], [["Tumor"], [class]]);
        }
    }
    assert_eq!(area(&[drawn("Tumor", WHOLE), rectangle(INNER, json!({ "name": "necrosis" }))], &[]), 8400.);
    assert_eq!(area(&[drawn("Tumor", WHOLE), drawn("Ignore*", [90, 0, 300, 100])], &[]), 9000.);
    assert!(read(&[drawn("Tumor", WHOLE), drawn("Ignore*", BESIDE)], &[]).unwrap().excluded_classes.is_empty());
    assert_eq!(area(&[drawn("Tumor", WHOLE), drawn("Necrosis", INNER)], &["necrosis"]), 1600.);
}

#[test]
fn another_class_inside_is_asked_about() {
    for class in ["Stroma", "Non-necrotic", "Necrosis?"] {
        let features = [drawn("Tumor", WHOLE), drawn(class, INNER)];
        assert!(question(read(&features, &["Tumor"]), &EITHER).contains(&format!("{class} inside those of Tumor")));
        assert!(question(read(&features, &[]), &[Setting::RegionClass]).contains("several classes"));
        assert_eq!(area(&features, &["Tumor", class]), 10000.);
        assert_eq!(area(&features, &["Tumor", &format!("-{class}")]), 8400.);
        assert_eq!(area(&features, &[&format!("-{class}")]), 8400.);
    }
    let parts = json!({ "type": "MultiPolygon", "coordinates": [[ring(ISLAND)], [ring([200, 0, 900, 900])]] });
    question(read(&[drawn("Tumor", WHOLE), feature(parts, json!({ "class": "Stroma" }))], &["Tumor"]), &EITHER);
    question(read(&[drawn("Tumor", WHOLE), drawn("Stroma", WHOLE)], &["Tumor"]), &EITHER);
    assert!(read(&[drawn("Tumor", WHOLE)], &["Tumor", "-tumor"]).unwrap_err().to_string().contains("both"));
}

#[test]
fn neighbours_frames_marks_and_our_own_exports_change_nothing() {
    for other in [
        drawn("Stroma", [97, 0, 150, 100]),
        drawn("Slide", [-50, -50, 150, 150]),
        drawn("Section", [-500, -500, 80, 500]),
        drawn("Region*", [-50, -50, 150, 150]),
        drawn("Region*", [50, 50, 150, 150]),
        drawn("Mitosis", ISLAND),
        drawn("Hotspot", INNER),
        drawn("Searched", INNER),
        rectangle(ISLAND, json!({ "objectType": "cell", "classification": { "name": "Necrosis" } })),
        rectangle(ISLAND, json!({ "objectType": "detection", "classification": { "name": "Immune" } })),
    ] {
        assert_eq!(area(&[other.clone(), drawn("Tumor", WHOLE)], &["Tumor"]), 10000., "{other}");
    }
    assert_eq!(area(&[drawn("Tumor", WHOLE), drawn("Mitosis", ISLAND)], &[]), 10000.);
    assert_eq!(area(&[drawn("Tumor", WHOLE), drawn("Necrosis", INNER), drawn("Pus", ISLAND)], &["Tumor"]), 8400.);
}

#[test]
fn an_island_is_counted_but_not_all_that_lies_in_an_excluded_area() {
    for (class, words) in [("Necrosis", &[][..]), ("Ignore*", &[]), ("Stroma", &["-stroma"])] {
        assert_eq!(area(&[drawn("Tumor", ISLAND), drawn(class, INNER), drawn("Tumor", WHOLE)], words), 8500.);
    }
    let inside = |class: &str, words: &[&str]| area(&[drawn("Tumor", ISLAND), drawn(class, INNER)], words);
    assert_eq!([inside("Necrosis", &[]), inside("Necrosis", &["-necrosis"]), inside("Ignore*", &[])], [100., 0., 0.]);
}

#[test]
fn a_file_of_exclusions_alone_is_asked_about() {
    let features = [drawn("Artefact", INNER)];
    assert!(question(read(&features, &[]), &EITHER).contains("no outlines but Artefact"));
    assert_eq!(area(&features, &["artefact"]), 1600.);
    let rest = read(&features, &["-artefact"]).unwrap();
    assert_eq!([30., 70., 90_000.].map(|x| rest.region.contains(Point { x, y: 30. })), [false, true, true]);
    assert!(rest.classes.is_empty());
    assert_eq!(area(&[drawn("Region*", WHOLE), drawn("Ignore*", INNER)], &[]), 8400.);
}

#[test]
fn a_class_may_be_absent_from_a_slide_but_not_from_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let files = [("a.geojson", "Tumor"), ("b.geojson", "DCIS")].map(|(name, class)| {
        fs::write(folder.path().join(name), drawn(class, WHOLE).to_string()).unwrap();
        folder.path().join(name)
    });
    assert_eq!(read_region(&files[0], &classes(&["tumor", "dcis"]), NO_OFFSET).unwrap().absent_classes, ["dcis"]);
    check_region_classes(&classes(&["tumor", "dcis"]), &files).unwrap();
    let error = check_region_classes(&classes(&["tumor", "dics"]), &files).unwrap_err().to_string();
    assert!(error.contains("class dics, only: DCIS, Tumor"), "{error}");
    let error = read_region(&files[0], &classes(&["dcis"]), NO_OFFSET).unwrap_err().to_string();
    assert!(error.contains("no outline of class dcis, only: Tumor"), "{error}");
}

#[test]
fn named_outlines_and_cores_are_annotations() {
    let named = |name: &str, bounds| rectangle(bounds, json!({ "name": name, "classification": { "name": "Tumor" } }));
    let features =
        [named("Front", WHOLE), drawn("Necrosis", INNER), named("Front", BESIDE), drawn("Tumor", [0, 200, 9, 209])];
    assert_eq!(rows(&read(&features, &[]).unwrap()), [("Front", 8400.), ("Front (2)", 5000.)]);
    assert_eq!(area(&features, &["front"]), 13400.);

    let core = |name: &str, bounds, is_missing: bool| {
        rectangle(bounds, json!({ "objectType": "tmaCore", "name": name, "isMissing": is_missing }))
    };
    let mut array =
        vec![core("A-1", WHOLE, false), core("A-2", [99, 0, 150, 100], true), core("B-1", [0, 99, 100, 150], false)];
    assert_eq!(rows(&read(&array, &[]).unwrap()), [("A-1", 10000.), ("B-1", 5100.)]);
    assert_eq!(rows(&read(&array, &["b-1"]).unwrap()), [("B-1", 5100.)]);
    assert!(read(&array[1..2], &[]).unwrap().region.is_empty());
    array.extend([drawn("Tumor", INNER), drawn("Tumor", [110, 10, 120, 20])]);
    let tumour = read(&array, &["Tumor"]).unwrap();
    assert_eq!((rows(&tumour), tumour.region.area()), (vec![("A-1", 1600.)], 1600.));
    assert!(question(read(&array, &[]), &[Setting::RegionClass]).contains("(TMA core, Tumor)"));
}

#[test]
fn other_tools_keep_the_class_elsewhere() {
    let forms: [fn(&str) -> Value; 7] = [
        |class| json!({ "label": class }),
        |class| json!({ "label": { "value": class } }),
        |class| json!({ "class_name": class, "type": "annotation" }),
        |class| json!({ "className": class }),
        |class| json!({ "type": class }),
        |class| json!({ "classification": class, "label": "ROI" }),
        |class| json!({ "classification": { "names": [class, "Positive"] } }),
    ];
    for form in forms {
        let features = [rectangle(WHOLE, form("Tumor")), rectangle(BESIDE, form("Stroma"))];
        assert_eq!(area(&features, &["Tumor"]), 10000., "{}", form("Tumor"));
        question(read(&features, &[]), &[Setting::RegionClass]);
    }
    assert_eq!(
        area(&[rectangle(WHOLE, json!({ "class": 1 })), rectangle(BESIDE, json!({ "class": 2 }))], &["2"]),
        5000.
    );
}

#[test]
fn lines_count_when_closed_and_empty_shapes_are_passed_over() {
    let shape =
        |kind: &str, coordinates: Value| feature(json!({ "type": kind, "coordinates": coordinates }), json!([]));
    let with = |other: Value| area(&[rectangle(WHOLE, Value::Null), other], &[]) - 10000.;
    assert_eq!(with(shape("LineString", ring(BESIDE))), 5000.);
    assert_eq!(with(shape("MultiLineString", json!([[[100, 0], [150, 0], [150, 100], [100, 100], [100, 4]]]))), 5000.);
    assert_eq!(with(shape("LineString", json!([[100, 0], [150, 0], [150, 100], [100, 100]]))), 0.);
    for kind in ["Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon"] {
        assert_eq!(with(shape(kind, json!([]))), 0.);
    }
    assert_eq!([shape("Polygon", json!([[]])), feature(Value::Null, json!({ "class": "A" }))].map(with), [0., 0.]);
    assert!(read(&[], &["Tumor"]).unwrap().region.is_empty());

    let error = |features: &[Value]| format!("{:#}", read(features, &[]).unwrap_err());
    assert!(error(&[shape("Point", json!([1, 2]))]).contains("points or open lines, but no outline"));
    assert!(error(&[rectangle(WHOLE, json!({ "objectType": "cell" }))]).contains("has cells, but no outline"));
    assert!(error(&[shape("Polygon", json!([[1, 2]]))]).contains("feature 1: it has no valid geometry"));
    assert_eq!(area(&[rectangle(WHOLE, json!({ "objectType": "tile" }))], &[]), 10000.);
}

#[test]
fn holes_may_touch_overlap_or_have_been_given_to_another_outline() {
    let polygon = |rings: &[[i32; 4]]| {
        let rings: Vec<Value> = rings.iter().copied().map(ring).collect();
        feature(json!({ "type": "Polygon", "coordinates": rings }), json!({ "classification": "Tumor" }))
    };
    assert_eq!(area(&[polygon(&[WHOLE, [0, 20, 20, 40], [20, 40, 40, 60]])], &[]), 9200.);
    assert_eq!(area(&[polygon(&[WHOLE, INNER, ISLAND, [90, 0, 120, 10]])], &[]), 8300.);
    let map = read(&[polygon(&[WHOLE]), polygon(&[[200, 0, 210, 10], INNER]), polygon(&[ISLAND])], &[]).unwrap();
    assert_eq!((map.region.area(), map.excluded_classes.len()), (8600., 0));
}

#[test]
fn json_reads_as_windows_python_and_qupath_save_it() {
    let text = rectangle(WHOLE, json!({ "name": "NaN \"I\" é\\", "measurements": { "a": 1, "b": 2, "c": 3 } }))
        .to_string()
        .replace(":1,", ":NaN,")
        .replace(":2,", ":-Infinity,");
    let marked = format!("\u{feff}{text}");
    for bytes in [text.into(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()] {
        let file = read_file("a.json", &bytes, &[], Point { x: 7., y: 9. }).unwrap();
        assert_eq!(rows(&file), [("NaN \"I\" é\\", 10000.)]);
        assert_eq!(file.region.bounds.unwrap()[0], Point { x: 7., y: 9. });
        assert!(read_file("a.json", &bytes[..bytes.len() - 2], &[], NO_OFFSET).is_err());
    }
    for number in ["NaN", "Infinity", "1e9"] {
        let text = rectangle([0, 0, 77, 9], Value::Null).to_string().replace("77", number);
        assert!(format!("{:#}", read_file("a.json", text, &[], NO_OFFSET).unwrap_err()).contains("feature 1"));
    }
}

const ASAP: &str = r#"<?xml version="1.0"?>
<ASAP_Annotations><Annotations>
<Annotation Name="Box" Type="Rectangle" PartOfGroup="Invasive"><Coordinates>
  <Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="100,0" Y="100"/>
  <Coordinate Order="1" X="100" Y="0"/><Coordinate Order="3" X="0" Y="100"/></Coordinates></Annotation>
<Annotation Name="Gap" Type="Polygon" PartOfGroup="Exclusion"><Coordinates>
  <Coordinate Order="0" X="10" Y="10"/><Coordinate Order="1" X="30" Y="10"/><Coordinate Order="2" X="10" Y="30"/>
</Coordinates></Annotation>
<Annotation Name="Curve" Type="Spline" PartOfGroup="Tumor"><Coordinates>
  <Coordinate Order="0" X="200" Y="0"/><Coordinate Order="1" X="300" Y="0"/>
  <Coordinate Order="2" X="300" Y="100"/><Coordinate Order="3" X="200" Y="100"/></Coordinates></Annotation>
<Annotation Name="Ruler" Type="Measurement" PartOfGroup="None"><Coordinates>
  <Coordinate Order="0" X="1" Y="1"/><Coordinate Order="1" X="9" Y="9"/></Coordinates></Annotation>
<Annotation Name="Cells" Type="PointSet" PartOfGroup="None"><Coordinates>
  <Coordinate Order="0" X="1" Y="1"/><Coordinate Order="1" X="9" Y="9"/><Coordinate Order="2" X="1" Y="9"/>
</Coordinates></Annotation>
</Annotations><AnnotationGroups>
<Group Name="Tumor" PartOfGroup="None"/><Group Name="Invasive" PartOfGroup="Tumor"/>
<Group Name="Exclusion" PartOfGroup="None"/></AnnotationGroups></ASAP_Annotations>"#;

#[test]
fn asap_has_groups_and_splines_and_ignores_the_offset() {
    let file = read_file("a.XML", ASAP, &["tumor"], Point { x: 1000., y: 0. }).unwrap();
    let [("Box", 9800.), ("Curve", curve)] = rows(&file)[..] else { panic!("{file:?}") };
    // By integration, each side of the square bulges by 11/120 of its area.
    assert!((curve - 10000. * (1. + 4. * 11. / 120.)).abs() < 30., "{curve}");
    assert!(file.region.contains(Point { x: 250., y: -12. }) && !file.region.contains(Point { x: 250., y: -13. }));
    assert_eq!(read_file("a.xml", ASAP, &["invasive"], NO_OFFSET).unwrap().region.area(), 9800.);
}

fn imagescope(layers: &[(&str, &[String])]) -> String {
    let layer = |(index, (name, regions)): (usize, &(&str, &[String]))| {
        format!(r#"<Annotation Id="{}" Name="{name}"><Regions>{}</Regions></Annotation>"#, index + 1, regions.concat())
    };
    format!(
        r#"<Annotations MicronsPerPixel="0.25">{}</Annotations>"#,
        layers.iter().enumerate().map(layer).collect::<String>()
    )
}

fn stroke(tool: u8, is_negative: bool, corners: &[[f64; 2]]) -> String {
    let vertices: String = corners.iter().map(|[x, y]| format!(r#"<Vertex X="{x}" Y="{y}" Z="0"/>"#)).collect();
    let negative = u8::from(is_negative);
    format!(r#"<Region Type="{tool}" Text="" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>"#)
}

fn square(is_negative: bool, bounds: [i32; 4]) -> String {
    let [left, top, right, bottom] = bounds.map(f64::from);
    stroke(1, is_negative, &[[left, top], [right, top], [right, bottom], [left, bottom]])
}

#[test]
fn imagescope_has_layers_ellipses_strokes_and_a_negative_pen() {
    let read = |layers: &[(&str, &[String])], words: &[&str]| read_file("a.xml", imagescope(layers), words, NO_OFFSET);
    let area = |layers: &[(&str, &[String])], words: &[&str]| read(layers, words).unwrap().region.area();
    let ruler = stroke(4, false, &[[0., 0.], [500., 500.]]);
    let nested =
        read(&[("", &[square(false, WHOLE), square(true, INNER), square(false, ISLAND), ruler])], &[]).unwrap();
    assert_eq!(nested.region.area(), 8500.);
    assert_eq!([nested.classes, nested.excluded_classes], [["Layer 1"], ["negative pen"]]);
    assert_eq!(area(&[("Tumor", &[square(false, WHOLE)]), ("", &[square(true, INNER)])], &[]), 8400.);
    // A hole in one layer leaves the others alone.
    let layers = [("Stroma", &[square(false, WHOLE), square(true, INNER)][..]), ("Tumor", &[square(false, INNER)])];
    assert_eq!([area(&layers, &["Tumor"]), area(&layers, &["Stroma"])], [1600., 8400.]);

    assert!((area(&[("", &[stroke(2, false, &[[0., 0.], [200., 100.]])])], &[]) - PI * 5000.).abs() < 2.);
    let arc = |degrees: &mut dyn Iterator<Item = i32>| {
        let corners = degrees.map(|angle| f64::from(angle).to_radians()).map(|angle| [angle.cos(), angle.sin()]);
        stroke(0, false, &corners.map(|at| at.map(|unit| 100. * unit)).collect::<Vec<_>>())
    };
    let thirds = [arc(&mut (0..119)), arc(&mut (240..359)), arc(&mut (120..239).rev())];
    assert!((area(&[("", &thirds)], &[]) - PI * 10000.).abs() < 5.);

    let shifted = read_file("a.xml", imagescope(&layers), &["Tumor"], Point { x: 5., y: 0. });
    assert!(format!("{:#}", shifted.unwrap_err()).contains("ImageScope may have turned"));
}

/// Set `WHYSLIDE_FUZZ` to a number of rounds for a longer run.
#[test]
fn mutated_files_never_panic() {
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(300, |rounds| rounds.parse().unwrap());
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let tokens =
        ["", "-", "0", "7", "1e308", "3e6", "9e7", ".001", "NaN", "[]", "[", "]", "null", "\"", ",", "é", "{}"];
    let pen =
        |from: i32| stroke(0, false, &(from..from + 9).map(|x| [x, x * x % 7].map(f64::from)).collect::<Vec<_>>());
    let regions = [square(false, WHOLE), square(true, INNER), stroke(2, false, &[[0., 0.], [9., 9.]]), pen(0), pen(8)];
    let core = rectangle(BESIDE, json!({ "objectType": "tmaCore", "isMissing": false }));
    let holed = json!({ "type": "MultiPolygon", "coordinates": [[ring(WHOLE), ring(ISLAND)]] });
    let features =
        json!([feature(holed, json!({ "label": "Tumor" })), drawn("Ignore*", INNER), drawn("Fat", BESIDE), core]);
    for (name, text) in
        [("a.xml", ASAP.into()), ("a.xml", imagescope(&[("Tumor", &regions)])), ("a.json", features.to_string())]
    {
        let digits: Vec<usize> = text.match_indices(|letter: char| letter.is_ascii_digit()).map(|(at, _)| at).collect();
        for _ in 0..rounds {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..rng.random_range(1..4) {
                // Most changes are to numbers, since those get past the parser and reach the geometry.
                let start =
                    if rng.random_bool(0.8) { *digits.choose(rng).unwrap() } else { rng.random_range(0..text.len()) };
                let span = start.min(bytes.len())..bytes.len().min(start + rng.random_range(0..2));
                bytes.splice(span, tokens.choose(rng).unwrap().bytes());
            }
            let outcome = std::panic::catch_unwind(|| read_file(name, &bytes, &["tumor"], NO_OFFSET).is_ok());
            assert!(outcome.is_ok(), "{}", String::from_utf8_lossy(&bytes));
        }
    }
}

/// The name of each image's file, `""` for none, or `"!"` and the error.
fn matched(files: &[&str], images: &[&str]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for name in files {
        fs::write(folder.path().join(name), "").unwrap();
    }
    let images: Vec<PathBuf> = images.iter().map(Into::into).collect();
    let regions = RegionFolder::open(folder.path(), &images).unwrap();
    let name = |image: &PathBuf| match regions.file_for(image) {
        Ok(file) => file.map(|file| file.file_name().unwrap().to_str().unwrap().to_owned()).unwrap_or_default(),
        Err(error) => format!("!{error}"),
    };
    images.iter().map(name).collect()
}

#[test]
fn a_file_is_matched_by_any_form_of_its_images_name() {
    for file in ["x.ome.tif.geojson", "x.ome.geojson", "x.geojson", "X.JSON", "x.xml"] {
        assert_eq!(matched(&[file, "x.txt"], &["in/x.ome.tif", "x.1.svs"]), [file, ""]);
    }
    assert_eq!(
        matched(&["a.1.geojson", "a.geojson"], &["a.1.svs", "a.2.svs", "a.svs"]),
        ["a.1.geojson", "", "a.geojson"]
    );
    assert_eq!(matched(&["a.svs.json", "a.tif.json"], &["a.svs", "a.tif"]), ["a.svs.json", "a.tif.json"]);
    assert_eq!(matched(&["a.json"], &["one/a.svs", "two/A.svs"]), ["a.json", ""]);
    for images in [["a.svs", "a.ome.tif"], ["one/a.svs", "two/a.svs"]] {
        assert!(matched(&["a.json"], &images).iter().all(|error| error.contains("could as well belong to")));
    }
    assert!(matched(&["a.json", "a.svs.xml"], &["a.svs"])[0].contains("both named after it"));
}
