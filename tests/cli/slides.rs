#[path = "../../crates/slide/tests/common/mod.rs"]
mod common;

use common::{Page, tiled_tiff};
use serde_json::json;
use whyslide::slide::{RgbImage, encode_png};

use super::*;

const APERIO: &str = "Aperio Image Library\n|MPP = 0.25|Patient = Secret";

fn slide(pixels: &RgbImage) -> Vec<u8> {
    let reduced = RgbImage::from_fn(pixels.width() / 2, pixels.height() / 2, |x, y| pixels[(2 * x, 2 * y)]);
    tiled_tiff(&[pixels, &reduced].map(|pixels| Page { pixels, tile: 240, description: APERIO, missing: &[] }))
}

/// A painted field of 1,200 px at (900, 300), on glass with a stroke of pen.
fn section() -> RgbImage {
    let field = paint(1200, 1200, 4).pixels;
    let glass = |x: u32| if (300..500).contains(&x) { [40, 140, 110] } else { [244; 3] };
    RgbImage::from_fn(2600, 1700, |x, y| {
        field.get_pixel_checked(x.wrapping_sub(900), y.wrapping_sub(300)).map_or(glass(x), |pixel| pixel.0).into()
    })
}

fn figures(desk: &Desk, name: &str) -> Vec<[f64; 3]> {
    list(&desk.json(name)["figures"]).iter().map(|figure| ["x", "y", "score"].map(|key| number(&figure[key]))).collect()
}

fn square(left: u32, right: u32, class: &str) -> Value {
    let ring = [[left, 0], [right, 0], [right, 1700], [left, 1700], [left, 0]];
    json!({ "type": "Feature", "geometry": { "type": "Polygon", "coordinates": [ring] }, "properties": { "classification": { "name": class } } })
}

#[test]
fn a_tiled_slide_gives_the_figures_of_the_flat_image_and_keeps_its_secrets() {
    let desk = Desk::new();
    desk.write("tiled.svs", slide(&section()));
    desk.write("flat.png", encode_png(&section()).unwrap());
    desk.run("mitosis detect tiled.svs flat.png --mpp 0.25 -o out").ok();
    assert!(figures(&desk, "out/flat/mitoses.json").len() > 8);
    assert_eq!(figures(&desk, "out/tiled/mitoses.json"), figures(&desk, "out/flat/mitoses.json"));
    assert!((number(&desk.json("out/tiled/mitoses.json")["tissue_mm2"]) - 0.09).abs() < 0.01);
    assert!(
        fs::read_dir(desk.path("out/tiled"))
            .unwrap()
            .all(|file| !String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).contains("Secret"))
    );

    desk.run("mitosis detect tiled.svs --mpp 0.5 -o other").fails(1, &["0.2500", "0.5", "--override-mpp"]);
    assert_eq!(desk.run("info tiled.svs --json --mpp 0.5 --override-mpp").json()["scale_source"], "--mpp");
    for feature in list(&desk.json("out/tiled/mitoses.geojson")["features"]) {
        let (properties, ring) = (&feature["properties"], list(&feature["geometry"]["coordinates"][0]));
        assert!(
            properties["objectType"].is_string()
                && list(&properties["classification"]["color"]).len() == 3
                && properties["measurements"].is_object()
        );
        assert!(ring.first() == ring.last() && !feature.to_string().contains("null"));
    }
}

#[test]
fn a_region_limits_figures_and_area_and_is_matched_by_name() {
    let desk = Desk::new();
    desk.write("a.svs", slide(&section()));
    desk.write("b.svs", desk.bytes("a.svs"));
    desk.write("drawn/a.geojson", json!([square(0, 1500, "Tumor"), square(1500, 2600, "Stroma")]).to_string());
    desk.run("mitosis detect a.svs -o all").ok();
    desk.run("mitosis detect a.svs --region drawn -o out").fails(1, &["--region-class"]);
    desk.run("mitosis detect a.svs b.svs --region drawn --region-class tumor -o out")
        .fails(1, &["b.svs", "no region file"]);
    let expected: Vec<_> =
        figures(&desk, "all/a/mitoses.json").into_iter().filter(|figure| figure[0] < 1500.).collect();
    let found = figures(&desk, "out/a/mitoses.json");
    assert!(
        found.len() == expected.len()
            && found.iter().zip(&expected).all(|(a, b)| a[..2] == b[..2] && (a[2] - b[2]).abs() < 1e-4)
    );
    assert!((number(&desk.json("out/a/mitoses.json")["hotspot"]["tissue_mm2"]) - 0.045).abs() < 0.005);

    desk.write("far.geojson", square(9000, 9900, "Tumor").to_string());
    desk.run("mitosis detect a.svs --region far.geojson -o out").fails(1, &["another slide's"]);
    desk.write("none.geojson", "[]");
    assert!(
        desk.run("mitosis detect a.svs --region none.geojson -o out").ok().err.contains("the region holds no tissue")
    );
}

#[test]
fn without_openslide_the_error_says_how_to_get_it() {
    let desk = Desk::new();
    desk.write("a.ndpi", "II*\0");
    let output = desk.command("info a.ndpi").env("WHYSLIDE_OPENSLIDE", desk.path("absent")).output().unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("pip install openslide-bin")
    );
}

#[test]
fn an_image_that_is_not_h_and_e_says_so() {
    let desk = Desk::new();
    desk.write("brown.png", encode_png(&RgbImage::from_pixel(300, 300, [150, 100, 40].into())).unwrap());
    assert!(desk.run("mitosis detect brown.png --mpp 0.25 -o out").ok().err.contains("not H&E"));
    assert!(
        desk.text("out/summary.csv").contains("not H&E") && desk.text("out/brown/report.html").contains("not H&amp;E")
    );
}
