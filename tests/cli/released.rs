//! What users stored with a released version opens whole.
//!
//! `tests/released/0.3.0` was written by that version, from a painted image: a region model, a map, a count in a
//! region, and a review with every kind of change. Only the reports and the heat map were taken out, for their size.

use serde_json::json;
use whyslide::results::LibraryFile;

use super::{served::Served, *};

const LIBRARY: &str = "60df71a88d5e955a5f19bb6ebdf5f98e818aa14c7c023b125e4ea9ed74125873";

/// A desk with the stored files. Its results are in `out`.
fn stored() -> Desk {
    let (desk, source) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/0.3.0"));
    for path in desk.times(&source).into_keys() {
        desk.write(path.strip_prefix(&source).unwrap().to_str().unwrap(), fs::read(&path).unwrap());
    }
    desk.rename("results", "out");
    desk
}

/// Whether `new` has all that `old` has.
fn extends(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, value)| extends(&new[key], value)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| extends(new, old))
        }
        (Value::Number(_), Value::Number(_)) => (number(new) - number(old)).abs() < 1e-5,
        _ => new == old,
    }
}

#[test]
fn results_and_their_review_give_the_same_table_again() {
    let desk = stored();
    let (row, decisions, log) = (desk.row(), desk.text("out/a/reviewed.csv"), desk.bytes("out/a/review.json"));
    let [found, mut reviewed] = ["mitoses", "reviewed"].map(|name| desk.json(&format!("out/a/{name}.json")));
    // These are made again from the candidates, the library and the review.
    for name in ["mitoses.json", "reviewed.json", "reviewed.csv"] {
        fs::remove_file(desk.path("out/a").join(name)).unwrap();
    }
    assert!(desk.run("merge out").ok().err.contains("made by whyslide 0.3.0"));

    let again = desk.row();
    // 0.3.0 measured the tissue inside a drawn region more coarsely. This one has 630,500 px², or 0.0394 mm².
    let areas = ["reviewed_tissue_mm2", "reviewed_hotspot_tissue_mm2", "reviewed_hotspot_per_mm2"];
    for (column, cell) in row.iter().filter(|(column, _)| !areas.contains(&column.as_str())) {
        assert_eq!(&again[column], cell, "{column}");
    }
    assert_eq!(again["atypical"], "", "that version's model could not tell");
    assert_eq!(cells(&again, [areas[0], areas[1]]), ["0.0394", "0.0199"]);
    reviewed.as_object_mut().unwrap().remove("stamp");
    for part in ["whole", "hotspot"] {
        reviewed[part].as_object_mut().unwrap().remove("tissue_mm2");
    }
    assert!(extends(&desk.json("out/a/reviewed.json"), &reviewed), "{}", desk.text("out/a/reviewed.json"));
    assert!(extends(&desk.json("out/a/mitoses.json"), &found), "{}", desk.text("out/a/mitoses.json"));
    assert_eq!(desk.text("out/a/reviewed.csv"), decisions);
    assert!(desk.bytes("out/a/review.json") == log && desk.text("out/a/report.html").contains("<b>9</b> mitoses"));
}

#[test]
fn a_library_keeps_its_id_and_its_explanations() {
    let desk = stored();
    assert_eq!(LibraryFile::open(&desk.path("out/prototypes.safetensors")).unwrap().id(), LIBRARY);
    let expected = json!({ "library": LIBRARY, "fidelity": { "candidates": 14, "size": 11, "r2": 0.999246 } });
    assert!(extends(&desk.run("review library out --json").json(), &expected));
}

#[test]
fn the_viewer_shows_the_map_and_goes_on_with_the_review() {
    let desk = stored();
    let viewer = Served::start(&desk, "out");
    assert_eq!(viewer.get("slides/a/about").json()["available"], true);
    let first = &desk.table("out/a/regions.csv")[0];
    let patch = viewer.get("slides/a/patch?x=5&y=5").json();
    assert!((number(&patch["patch"]["score"]) - first["score"].parse::<f64>().unwrap()).abs() < 1e-4, "{patch}");

    let before = desk.json("out/a/review.json");
    let tally = &viewer.decide("a", &json!({ "x": 420, "y": 221 }), "non-mitosis").json()["tally"];
    assert!(tally["whole"]["reviewed"] == 4 && tally["hotspot"]["reviewed"] == 4, "{tally}");
    let entries = |log: &Value| list(log["images"].as_object().unwrap().values().next().unwrap()).to_vec();
    let (before, after) = (entries(&before), entries(&desk.json("out/a/review.json")));
    assert!(after.len() == before.len() + 1 && extends(&after[..before.len()].into(), &before.into()));
}

#[test]
fn a_new_count_keeps_the_folder_and_the_decisions() {
    let desk = stored();
    let decided = || {
        let rows = desk.table("out/a/reviewed.csv").into_iter().filter(|row| !row["decision"].is_empty());
        let mut decided: Vec<_> = rows.map(|row| cells(&row, ["decision", "reviewer", "note"])).collect();
        decided.sort();
        decided
    };
    let before = decided();
    desk.run("mitosis detect a.jpg --mpp 0.25 --region out --area 0.02 -o out").ok();
    assert_eq!(cells(&desk.row(), ["folder", "status", "reviewers"]), ["a", "ok", "reviewer one, reviewer two"]);
    assert!(before.len() == 4 && decided() == before);
}

#[test]
fn a_region_model_gives_the_same_map() {
    let desk = stored();
    desk.run("regions map a.jpg --mpp 0.25 --model regions.safetensors -o again").ok();
    let [before, after] = ["out", "again"].map(|results| regions::rows(&desk, &format!("{results}/a/regions.csv")));
    let is_same = |(old, new): (&Vec<f64>, &Vec<f64>)| old[..2] == new[..2] && (old[2] - new[2]).abs() < 2e-3;
    assert!(before.len() == 784 && after.len() == 784 && before.iter().zip(&after).all(is_same));
    assert_eq!(desk.json("again/a/regions.json")["model"], desk.json("out/a/regions.json")["model"]);
}
