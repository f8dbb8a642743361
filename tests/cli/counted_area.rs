//! Counting in regions: per annotation, less exclusions, and under a review.

use serde_json::json;

use super::{
    served::{Served, detected, place},
    *,
};

/// A band over the image's whole height.
fn band(left: f64, right: f64, class: &str, name: Option<&str>) -> Value {
    let ring = [[left, 0.], [right, 0.], [right, 1400.], [left, 1400.], [left, 0.]];
    let properties = json!({ "classification": { "name": class }, "name": name });
    json!({ "type": "Feature", "geometry": { "type": "Polygon", "coordinates": [ring] }, "properties": properties })
}

fn calls_between(found: &Value, left: f64, right: f64) -> Vec<&Value> {
    let calls = list(&found["figures"]).iter().filter(|figure| figure["accepted"] == true);
    calls.filter(|figure| (left..right).contains(&place(figure).0)).collect()
}

#[test]
fn each_named_outline_has_a_row_with_the_models_count_and_the_reviewed_one() {
    let (desk, found) = detected("");
    let outlines = [band(0., 600., "Tumor", Some("=Centre")), band(600., 1200., "Tumor", Some("Front"))];
    desk.write("a.geojson", json!([&outlines[0], &outlines[1], band(1200., 1400., "Tumor", None)]).to_string());
    desk.run("mitosis detect a.png --mpp 0.25 --region a.geojson -o out").ok();
    let [centre, front] = [0., 600.].map(|left| calls_between(&found, left, left + 600.));
    Served::start(&desk, "out").decide("a", front[0], "non-mitosis").json();
    desk.run("merge out").ok();

    let rows = desk.table("out/annotations.csv");
    assert_eq!(column(&rows, "annotation"), ["'=Centre", "Front"]);
    assert_eq!(column(&rows, "mitoses"), [centre.len(), front.len()].map(|count| count.to_string()));
    assert_eq!(column(&rows, "reviewed_mitoses"), [centre.len(), front.len() - 1].map(|count| count.to_string()));
    assert_eq!(column(&rows, "tissue_mm2"), ["0.0525"; 2]);
    assert_eq!(desk.row()["mitoses"], calls_between(&found, 0., 1400.).len().to_string());

    // No row outlives its region.
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    assert!(desk.table("out/annotations.csv").is_empty());
}

#[test]
fn a_class_inside_the_tumour_is_subtracted_or_asked_about() {
    let (desk, found) = detected("");
    let outlines = [band(0., 1400., "Tumor", None), band(0., 300., "Necrosis", None), band(900., 1400., "Fat", None)];
    desk.write("a.geojson", json!(outlines).to_string());
    let detect =
        |options: &str| desk.run(&format!("mitosis detect a.png --mpp 0.25 --region a.geojson {options} -o out"));
    detect("--region-class Tumor").fails(1, &["Fat", "--exclude-class"]);
    detect("--region-class Tumor --region-class Strome --exclude-class Fat").fails(1, &["Strome"]);
    detect("--region-class Tumor --exclude-class Fat").ok();
    let expected = calls_between(&found, 300., 900.).len().to_string();
    assert_eq!(cells(&desk.row(), ["mitoses", "tissue_mm2"]), [&*expected, "0.0525"]);
    let record = desk.json("out/a/mitoses.json");
    assert_eq!(
        [&record["region_classes"], &record["excluded_classes"]],
        [&json!(["Tumor"]), &json!(["Fat", "Necrosis"])]
    );
}

#[test]
fn a_reviewers_figure_counts_by_the_same_edge_as_the_models() {
    let (desk, found) = detected("");
    // The edge passes half a pixel from a call, far within one square of the tissue mask.
    let call = calls_between(&found, 400., 1400.)[0];
    Served::start(&desk, "out").decide("a", call, "mitosis").json();
    for (edge, inside) in [(place(call).0 - 0.5, 0), (place(call).0 + 0.5, 1)] {
        desk.write("a.geojson", band(0., edge, "Tumor", None).to_string());
        desk.run("mitosis detect a.png --mpp 0.25 --region a.geojson -o out").ok();
        let whole = &desk.json("out/a/reviewed.json")["whole"];
        let others = calls_between(&found, 0., place(call).0 - 0.5).len();
        assert!(whole["model"] == others + inside && whole["reviewed"] == others + inside, "{whole}");
    }
}

#[test]
fn a_map_is_matched_by_contents_and_not_by_name() {
    let desk = Desk::new();
    regions::bags(&desk);
    desk.run("regions train data -o model --epochs 1").ok();
    desk.paint("one/x.png", 900, 1);
    desk.paint("two/x.png", 900, 2);
    desk.run("regions map one/x.png --mpp 0.25 --model model --threshold 0 -o maps").ok();
    desk.run("mitosis detect two/x.png --mpp 0.25 --region maps -o other").fails(1, &["no region map of this image"]);

    desk.rename("one/x.png", "renamed.png");
    desk.run("mitosis detect renamed.png --mpp 0.25 --region maps -o out").ok();
    let marked = number(&desk.json("maps/x/regions.json")["positive_mm2"]);
    assert!(marked > 0.01 && (number(&desk.json("out/renamed/mitoses.json")["tissue_mm2"]) - marked).abs() < 1e-4);
}

#[test]
fn staleness_follows_the_regions_file_to_where_it_was_last_named() {
    let (desk, _) = detected("");
    let status = |line: &str| {
        desk.run(line).ok();
        desk.row()["status"].clone()
    };
    for name in ["first.geojson", "second.geojson"] {
        desk.write(name, band(0., 600., "Tumor", None).to_string());
        assert_eq!(status(&format!("mitosis detect a.png --mpp 0.25 --region {name} -o out")), "ok");
    }
    for (edited, expected) in [("first.geojson", "ok"), ("second.geojson", "stale")] {
        desk.write(edited, band(0., 900., "Tumor", None).to_string());
        assert_eq!(status("merge out"), expected);
    }
}

#[test]
fn the_viewer_does_not_finish_a_stopped_run_without_its_region() {
    let desk = Desk::new();
    desk.paint("a.png", 300, 1);
    desk.write("a.geojson", band(0., 100., "Tumor", None).to_string());
    desk.write("samples.csv", "slide,mpp,region\na.png,0.25,a.geojson\n");
    desk.run("cohort prepare samples.csv -o out").ok();
    let viewer = Served::start(&desk, "out");
    let chosen = json!([{ "path": viewer.settled()["waiting"][0]["path"], "mpp": 0.25 }]);
    viewer.post("detect", &chosen).refuses("was to be counted in a region");
}
