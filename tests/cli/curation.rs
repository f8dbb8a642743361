//! Curating a library, and teaching from reviews.

use serde_json::json;
use whyslide::{
    dataset::{MarkOptions, read_marked_images},
    results::{Libraries, LibraryFile},
    slide::{GLASS, Microns},
};

use super::{
    served::{Served, detected, place},
    *,
};

fn id(figure: &Value) -> String {
    format!("a.png@{},{}", place(figure).0, place(figure).1)
}

#[test]
fn prototypes_are_removed_relabelled_and_promoted() {
    let (desk, found) = detected("");
    let survey = || desk.run("review library out --json").json();
    let (before, figures, old) = (survey(), list(&found["figures"]), desk.bytes("out/prototypes.safetensors"));
    for prototype in list(&before["prototypes"]) {
        let uses =
            figures.iter().filter(|figure| list(&figure["prototypes"]).iter().any(|one| one["id"] == prototype["id"]));
        assert_eq!(prototype["uses"], uses.count());
        assert!(number(&prototype["reach"]) * figures.len() as f64 >= number(&prototype["uses"]) - 1e-9);
    }
    let mut supporting = list(&before["prototypes"]).iter().filter(|one| one["supports"] == true);
    let [removed, relabelled] = [(); 2].map(|()| supporting.next().unwrap()["id"].as_str().unwrap());
    let newcomer =
        figures.iter().find(|figure| list(&before["prototypes"]).iter().all(|one| one["id"] != id(figure))).unwrap();
    let promote = id(newcomer).replace(".png", "");
    let curate =
        format!("review curate out --json --remove {removed} --relabel {relabelled}=non-mitosis --promote {promote}");
    desk.run(&curate).fails(1, &["nobody has reviewed a figure there"]);
    desk.run("review curate out --remove unknown").fails(1, &["no prototype unknown"]);
    desk.run("review curate out --relabel x=perhaps").fails(2, &["mitosis, non-mitosis or unverified"]);
    let viewer = Served::start(&desk, "out");
    viewer.decide("a", newcomer, "mitosis").json();
    viewer.decide("a", figures.iter().find(|figure| id(figure) == removed).unwrap(), "non-mitosis").json();
    let flagged: Vec<_> = list(&survey()["prototypes"]).iter().filter(|one| one["conflict"] == true).cloned().collect();
    assert!(flagged.len() == 1 && flagged[0]["id"] == removed);
    drop(viewer);

    let trial = desk.run(&format!("{curate} --dry-run")).json();
    desk.run(&format!("{curate} -o mine.safetensors")).ok();
    assert!(survey()["library"] == before["library"] && trial["before"] == before["fidelity"]);
    assert_eq!(desk.run(&curate).json(), trial);
    let after = survey();
    let find = |id: &str| list(&after["prototypes"]).iter().find(|one| one["id"] == id);
    assert!(find(removed).is_none() && find(relabelled).unwrap()["conflict"] == true);
    assert_eq!(find(&id(newcomer)).unwrap()["label"], "mitosis");
    assert!(after["fidelity"]["r2"] == trial["after"]["r2"] && !desk.text("out/a/mitoses.json").contains(removed));
    assert!(desk.bytes("mine.safetensors") == desk.bytes("out/prototypes.safetensors"));

    // Detecting again keeps the curated library, and the one before is still there.
    desk.run("mitosis detect a.png --mpp 0.25 -o out --area 1").ok();
    assert_eq!(survey()["library"], after["library"]);
    assert!(old == desk.bytes(&format!("out/libraries/{}.safetensors", &before["library"].as_str().unwrap()[..16])));
}

#[test]
fn a_curation_that_was_killed_is_finished_by_the_next_command() {
    let (desk, _) = detected("");
    desk.paint("b.png", 900, 2);
    desk.run("mitosis detect a.png b.png --mpp 0.25 -o out").ok();
    let removed = desk.run("review library out --json").json()["prototypes"][0]["id"].as_str().unwrap().to_owned();
    desk.run(&format!("review curate out --remove {removed} -o curated.safetensors")).ok();
    let curated = LibraryFile::open(&desk.path("curated.safetensors")).unwrap();
    // This is the curation's first step, after which no report has changed yet.
    Libraries::open(&desk.path("out")).unwrap().begin_adopting(&curated).unwrap();

    assert_eq!(desk.run("review library out --json").json()["library"], curated.id());
    for name in ["a", "b"] {
        assert_eq!(desk.json(&format!("out/{name}/mitoses.json"))["library"], curated.id());
    }
    assert!(desk.bytes("out/prototypes.safetensors") == desk.bytes("curated.safetensors"));
}

#[test]
fn a_runs_own_library_grows_with_the_results_and_follows_a_corrected_scale() {
    let desk = Desk::new();
    desk.paint("in/a.png", 900, 1);
    desk.run("mitosis detect in --mpp 0.25 -o grown").ok();
    (2..5).for_each(|seed| drop(desk.paint(&format!("in/{seed}.png"), 900, seed)));
    desk.run("mitosis detect in --mpp 0.25 -o grown").ok();
    desk.run("mitosis detect in --mpp 0.27 -o corrected").ok();
    desk.run("mitosis detect in --mpp 0.25 -o corrected").ok();
    desk.run("mitosis detect in --mpp 0.25 -o clean").ok();
    for (results, file) in
        ["grown", "corrected"].iter().flat_map(|one| [(one, "prototypes.safetensors"), (one, "a/report.html")])
    {
        assert!(desk.bytes(&format!("{results}/{file}")) == desk.bytes(&format!("clean/{file}")), "{results}/{file}");
    }
}

#[test]
fn results_keep_a_library_that_came_from_elsewhere() {
    let (desk, _) = detected("");
    desk.paint("b.png", 1400, 2);
    desk.run("prototypes fit b.png --mpp 0.25 -o library.safetensors").ok();
    desk.run("mitosis explain out --prototypes library.safetensors").ok();
    let library = LibraryFile::open(&desk.path("library.safetensors")).unwrap().id();
    fs::remove_file(desk.path("library.safetensors")).unwrap();
    assert_eq!(desk.run("review library out --json").json()["library"], library);

    // For another threshold its examples are refitted, and for its own it comes back.
    desk.run("mitosis detect a.png --mpp 0.25 --threshold 0.6 -o out").ok();
    let examples = desk.json("out/a/mitoses.json")["figures"].to_string();
    assert!(examples.contains("b.png@") && !examples.contains("a.png@"));
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    assert_eq!(desk.json("out/a/mitoses.json")["library"], library);
}

#[test]
fn a_dataset_shows_only_what_was_reviewed() {
    let (desk, found) = detected("");
    desk.run("review export out -o exported").fails(1, &["no reviewed figure"]);
    let (viewer, painting) = (Served::start(&desk, "out"), paint(1400, 1400, 1));
    // Searched: the triangle above the diagonal. Every other call in it is left undecided, as are most outside.
    let is_searched = |(x, y): (f64, f64)| x + y < 1400.;
    viewer.change("a", json!({ "change": "searched", "outline": [[0, 0], [1400, 0], [0, 1400]] })).json();
    let calls = list(&found["figures"]).iter().filter(|figure| figure["accepted"] == true);
    let (inside, outside): (Vec<_>, Vec<_>) = calls.partition(|figure| is_searched(place(figure)));
    let (accepted, undecided): (Vec<&Value>, Vec<&Value>) =
        inside.chunks_exact(2).map(|pair| (pair[0], pair[1])).unzip();
    accepted.iter().for_each(|figure| drop(viewer.decide("a", figure, "mitosis").json()));
    viewer.decide("a", outside[0], "non-mitosis").json();
    desk.run("review export out -o exported").ok();
    desk.run("review export out -o exported").fails(1, &["will not be replaced"]);

    let images = read_marked_images(&desk.path("exported"), &MarkOptions::default()).unwrap().images;
    let [field, crop] = &images[..] else { panic!("{images:?}") };
    let slide = field.open().unwrap();
    let pixels = slide.read(slide.whole(Microns(0.25))).unwrap();
    assert!(accepted.len() >= 3 && field.marks.len() == accepted.len() && pixels.dimensions() == (1400, 1400));
    assert!(accepted.iter().all(|figure| field.mitoses().any(|at| (at.x, at.y) == place(figure))));
    let undecided: Vec<_> = undecided.into_iter().map(place).collect();
    let unmarked: Vec<_> = list(&found["figures"]).iter().filter(|one| !accepted.contains(one)).map(place).collect();
    for (x, y, pixel) in pixels.enumerate_pixels().step_by(23) {
        let at = (f64::from(x) + 0.5, f64::from(y) + 0.5);
        let is_near =
            |places: &[(f64, f64)], reach: f64| places.iter().any(|(x, y)| (x - at.0).hypot(y - at.1) < reach);
        if at.0 + at.1 > 1401. || is_near(&undecided, 27.) {
            assert_eq!(pixel.0, [GLASS; 3], "{at:?}");
        } else if at.0 + at.1 < 1399. && !is_near(&unmarked, 29.) {
            assert_eq!(*pixel, painting.pixels[(x, y)], "{at:?}");
        }
    }
    assert!(crop.open().unwrap().size() == (112, 112) && crop.case == field.case);
    assert!(crop.marks.iter().any(|mark| mark.label == Label::NonMitosis && (mark.at.x, mark.at.y) == (56., 56.)));

    fs::remove_file(desk.path("a.png")).unwrap();
    desk.run("review export out -o again").fails(1, &["its slide has moved"]);
    assert!(!desk.path("again").exists());
}
