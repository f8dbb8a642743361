//! A result stays until another is finished, and says when it should be made again.

use serde_json::json;

use super::{
    served::{Served, detected},
    *,
};

const COUNTS: [&str; 4] = ["status", "mitoses", "hotspot_count", "reviewed_mitoses"];

#[test]
fn a_failed_attempt_leaves_the_result_and_its_review_in_use() {
    let (desk, found) = detected("");
    Served::start(&desk, "out").decide("a", &found["figures"][0], "non-mitosis").json();
    desk.run("merge out").ok();
    let (before, image) = (desk.row(), desk.bytes("a.png"));

    desk.run("mitosis detect a.png -o out").fails(1, &["--mpp"]);
    assert!(cells(&desk.row(), COUNTS) == cells(&before, COUNTS) && desk.row()["error"].contains("--mpp"));
    fs::remove_file(desk.path("a.png")).unwrap();
    desk.run("mitosis detect a.png --mpp 0.25 -o out").fails(1, &["cannot read"]);
    assert!(cells(&desk.row(), COUNTS) == cells(&before, COUNTS) && desk.row()["error"].contains("earlier result"));

    desk.write("a.png", image);
    assert!(desk.run("mitosis detect a.png --mpp 0.25 -o out").ok().out.contains("already done"));
    assert_eq!(desk.row(), before);
    desk.run("mitosis detect a.png -o out").fails(1, &["--mpp"]);
    assert_eq!(Served::start(&desk, "out").decide("a", &found["figures"][1], "non-mitosis").json()["entry"], 2);
}

#[test]
fn stopping_a_scale_correction_leaves_the_result() {
    let desk = Desk::new();
    desk.paint("a.png", 2600, 1);
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let (before, viewer) = (desk.row(), Served::start(&desk, "out"));
    viewer.post("slides/a/scale", &json!(0.55)).json();
    viewer.post("stop", &Value::Null).json();
    assert_eq!(viewer.settled()["detection"]["stopped"], true);
    assert_eq!(desk.row(), before);
    viewer.decide("a", &desk.json("out/a/mitoses.json")["figures"][0], "mitosis").json();
}

#[test]
fn a_rescanned_slide_is_stale_until_the_viewer_counts_it_again() {
    let (desk, _) = detected("--area 0.05");
    desk.paint("a.png", 900, 2);
    desk.run("merge out").ok();
    assert!(desk.row()["status"] == "stale" && desk.row()["warning"].contains("file has changed"));
    assert!(desk.text("out/index.html").contains("file has changed"));

    let viewer = Served::start(&desk, "out");
    assert!(viewer.settled()["rows"][0]["stale"].is_string());
    viewer.post("redo", &json!(["a"])).json();
    assert!(viewer.settled()["rows"][0]["stale"].is_null());
    desk.run("mitosis detect a.png --mpp 0.25 --area 0.05 -o clean").ok();
    assert_eq!(desk.text("out/summary.csv"), desk.text("clean/summary.csv"));
}

#[test]
fn a_count_is_stale_once_its_map_has_changed() {
    let desk = Desk::new();
    regions::bags(&desk);
    desk.run("regions train data -o model --epochs 1").ok();
    desk.paint("a.png", 900, 1);
    let map = |threshold| {
        desk.run(&format!("regions map a.png --mpp 0.25 --model model --threshold {threshold} -o out")).ok()
    };
    map("1");
    desk.run("mitosis detect a.png --mpp 0.25 --region out -o out").ok();
    let before = desk.row();
    map("0");
    assert!(desk.row()["status"] == "stale" && desk.row()["warning"].contains("region has changed"));

    let viewer = Served::start(&desk, "out");
    viewer.post("redo", &json!(["a"])).json();
    viewer.settled();
    assert!(desk.row()["status"] == "ok" && desk.row()["tissue_mm2"] != before["tissue_mm2"], "{:#?}", desk.row());
    assert_eq!(desk.json("out/a/mitoses.json")["region_classes"], json!(["Tumour"]));
}

#[test]
fn a_pinned_hotspot_keeps_its_area_at_a_corrected_scale() {
    let (desk, found) = detected("--area 0.03");
    let viewer = Served::start(&desk, "out");
    let before = viewer.decide("a", &found["figures"][0], "mitosis").json()["tally"].clone();
    viewer.post("slides/a/scale", &json!(0.3)).json();
    viewer.settled();
    let after = &viewer.get("slides/a/review").json()["tally"];
    let area = |tally: &Value, mpp: f64| {
        number(&tally["window"]["width"]) * number(&tally["window"]["height"]) * mpp * mpp / 1e6
    };
    assert!(
        after["pinned"] == true && (area(&before, 0.25) - 0.03).abs() + (area(after, 0.3) - 0.03).abs() < 1e-9,
        "{after}"
    );
    for (corner, side) in [("x", "width"), ("y", "height")] {
        let [old, new] =
            [&before, after].map(|tally| number(&tally["window"][corner]) + number(&tally["window"][side]) / 2.);
        assert!((old - new).abs() < 1e-6);
    }
    assert_eq!(desk.row()["reviewed_hotspot_tissue_mm2"], "0.03");
}
