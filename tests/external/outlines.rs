use std::{fs, path::Path, sync::Arc};

use serde::Deserialize;
use whyslide::{
    dataset::{RegionClasses, RegionFile, read_region},
    slide::{GivenScale, GrayImage, Point, Scale, Slide, Tissue, TissueMask, encode_png},
};

use super::*;

fn read(path: &Path, include: &[&str], exclude: &[&str]) -> anyhow::Result<RegionFile> {
    let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    read_region(path, &RegionClasses { include: owned(include), exclude: owned(exclude) }, Point { x: 0., y: 0. })
}

#[derive(Deserialize)]
struct Truth {
    size: (u32, u32),
    cell: f64,
    cells: [u32; 2],
    tissue_columns: u32,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    /// In square pixels.
    area: f64,
    points: Vec<[f64; 2]>,
    inside: Vec<bool>,
}

#[test]
#[ignore = "needs Shapely"]
fn the_counted_area_and_the_points_in_it_are_shapelys() {
    let folder = tempfile::tempdir().unwrap();
    let shapely =
        |job: &str| output(Command::new("python").args(["tests/external/outlines.py", job]).arg(folder.path()));
    let truth: Truth = serde_json::from_slice(&shapely("write")).unwrap();
    let slide = Slide::blank(truth.size, Scale::square(1.));
    let cells =
        GrayImage::from_fn(truth.cells[0], truth.cells[1], |x, _| [255 * u8::from(x < truth.tissue_columns)].into());
    let tissue =
        Tissue::from_mask(&TissueMask { step: [truth.cell; 2], png: encode_png(&cells).unwrap() }, &slide).unwrap();

    let mut areas = Vec::new();
    for (index, case) in truth.cases.iter().enumerate() {
        let region = read(&folder.path().join(format!("{index}.geojson")), &["Tumor"], &["Stroma"]).unwrap().region;
        let polygons = region.polygons();
        let rings = polygons.iter().map(|polygon| {
            let rings = [polygon.exterior()].into_iter().chain(polygon.interiors());
            rings.map(|ring| ring.coords().map(|at| [at.x, at.y]).collect()).collect()
        });
        let rings: Vec<Vec<Vec<[f64; 2]>>> = rings.collect();
        fs::write(folder.path().join(format!("{index}.rings.json")), serde_json::to_vec(&rings).unwrap()).unwrap();
        areas.push(region.area());

        let counted = tissue.clone().limited_to(Arc::new(region));
        let area = counted.area_mm2() * 1e6;
        // The mask rounds each cell to a 255th, and that may add up to a tenth of one cell over a slide.
        assert!((area - case.area).abs() < truth.cell.powi(2) / 10., "case {index}: {area} is not {}", case.area);
        for (&[x, y], &inside) in case.points.iter().zip(&case.inside) {
            assert_eq!(counted.holds(Point { x, y }), inside, "case {index}: ({x}, {y})");
        }
    }
    let written: Vec<f64> = serde_json::from_slice(&shapely("check")).unwrap();
    assert!(written.len() == areas.len() && written.iter().zip(&areas).all(|(a, b)| (a - b).abs() < 1e-3));
}

#[test]
#[ignore = "needs the real data"]
fn region_files_that_were_misread_give_their_right_areas() {
    const HALF: f64 = 0.0153;
    let slide = Slide::open(&data("../cases/slides/plain.tif"), GivenScale::default()).unwrap();
    let tissue = Tissue::of(&slide).unwrap();
    let file = |name: &str| data("../cases/regions").join(name).with_extension("geojson");
    for (name, include, mm2, has_right_half) in [
        ("hole-touching-outline", &[][..], 0.0174, false),
        ("ignore-inside-tumour", &["Tumor"], HALF, false),
        ("closed-line", &[], 2. * HALF, true),
        ("class-in-label", &["Tumor"], HALF, false),
        ("empty-points", &[], HALF, false),
        ("tma-cores", &[], HALF, false),
    ] {
        let counted = tissue.clone().limited_to(Arc::new(read(&file(name), include, &[]).unwrap().region));
        assert!((counted.area_mm2() - mm2).abs() < 1.5e-4, "{name}: {}", counted.area_mm2());
        assert_eq!([200., 600.].map(|x| counted.holds(Point { x, y: 400. })), [true, has_right_half], "{name}");
    }
    assert!(read(&file("class-in-label"), &[], &[]).unwrap_err().to_string().contains("several classes"));
    let cores = read(&file("tma-cores"), &[], &[]).unwrap().annotations;
    assert_eq!(cores.iter().map(|core| &*core.name).collect::<Vec<_>>(), ["A-1"]);
}

#[test]
#[ignore = "needs the real data"]
fn region_files_that_were_misread_give_the_calls_that_lie_in_them() {
    let results = tempfile::tempdir().unwrap();
    let calls = |name: &str, options: &str| {
        let out = results.path().join(name);
        let mut command = whyslide(format!("mitosis detect {options}").trim_end());
        if !name.is_empty() {
            command.arg("--region").arg(data("../cases/regions").join(name).with_extension("geojson"));
        }
        output(command.arg(data("../cases/slides/plain.tif")).arg("-o").arg(&out));
        let mut table = csv::Reader::from_path(out.join("plain/mitoses.csv")).unwrap();
        table.deserialize().map(|row| row.map(|(x, y, _): (f64, f64, f64)| (x, y)).unwrap()).collect::<Vec<_>>()
    };
    let all = calls("", "");
    let left: Vec<_> = all.iter().copied().filter(|(x, _)| *x < 384.).collect();
    assert!(!left.is_empty() && left.len() < all.len());
    assert_eq!(calls("closed-line", ""), all);
    for (name, options) in [
        ("hole-touching-outline", ""),
        ("ignore-inside-tumour", "--region-class Tumor"),
        ("class-in-label", "--region-class Tumor"),
        ("empty-points", ""),
        ("tma-cores", ""),
    ] {
        assert_eq!(calls(name, options), left, "{name}");
    }
    let cores = fs::read_to_string(results.path().join("tma-cores/annotations.csv")).unwrap();
    assert!(cores.lines().count() == 2 && cores.contains(&format!(",A-1,,ok,{},", left.len())), "{cores}");
}

#[test]
#[ignore = "needs the real data"]
fn outlines_from_qupath_and_asap_read() {
    let file = |name: &str| data("formats/annotations").join(name);
    let names = |include: &[&str]| {
        let annotations = read(&file("qupath/qupath05.geojson"), include, &[]).unwrap().annotations;
        annotations.into_iter().map(|annotation| annotation.name).collect::<Vec<_>>()
    };
    assert_eq!(names(&[]), ["UT", "I", "I (2)"]);
    assert_eq!(names(&["I"]), ["I", "I (2)"]);
    let error = read(&file("qupath/qupath-polygon-cell-classified.json"), &[], &[]).unwrap_err();
    assert!(error.to_string().contains("(Cell, Nucleus)"), "{error}");
    // The areas are Shapely's.
    for (name, area) in [("qupath/qupath-rectangle.json", 36960.), ("asap/asap-polygon.xml", 28616.8)] {
        assert!((read(&file(name), &[], &[]).unwrap().region.area() - area).abs() < 2., "{name}");
    }
}
