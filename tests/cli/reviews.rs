//! Decisions: that they are counted rightly, and never lost.

use std::{collections::HashMap, thread};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IteratorRandom};
use serde_json::json;
use whyslide::{report::Export, results::ImageFolder, review::SlideReview};

use super::{
    served::{Served, detected, place},
    *,
};

fn is_in(window: &Value, (x, y): (f64, f64)) -> bool {
    let (left, top) = place(window);
    (left..=left + number(&window["width"])).contains(&x) && (top..=top + number(&window["height"])).contains(&y)
}

fn decisions(desk: &Desk, folder: &str) -> usize {
    desk.text(&format!("{folder}/reviewed.csv")).matches(",tester,").count()
}

#[test]
fn any_sequence_of_changes_is_counted_as_a_plain_replay_counts_it() {
    let (desk, found) = detected("--area 0.03");
    let (viewer, figures, rng) =
        (Served::start(&desk, "out"), list(&found["figures"]), &mut ChaCha8Rng::seed_from_u64(0));
    assert_eq!(place(&viewer.get("slides/a/review").json()["tally"]["window"]), place(&found["hotspot"]));
    let (mut live, mut pinned): (Vec<(Value, Value)>, Option<Value>) = (Vec::new(), None);
    for _ in 0..80 {
        let (figure, label) =
            (rng.random_range(0..figures.len()), [Some("mitosis"), Some("non-mitosis"), None][rng.random_range(0..3)]);
        let change = match rng.random_range(0..6) {
            0 if !live.is_empty() => {
                json!({ "change": "undo", "entry": live.remove(rng.random_range(0..live.len())).0 })
            }
            1 => json!({ "change": "threshold", "value": rng.random_range(0.3f32..1.) }),
            _ => json!({ "change": "decide", "at": figures[figure], "label": label, "figure": figure }),
        };
        let shown = viewer.change("a", change.clone()).json();
        if change["change"] != "undo" {
            live.push((shown["entry"].clone(), change));
        }

        let changes = || live.iter().map(|(_, change)| change);
        let labels: HashMap<_, _> =
            changes().filter_map(|one| Some((one["figure"].as_u64()? as usize, one["label"].as_str()))).collect();
        let threshold =
            changes().rev().find_map(|one| one["value"].as_f64()).unwrap_or(number(&found["settings"]["threshold"]));
        let label = |index: usize| labels.get(&index).copied().flatten();
        let is_call = |index: &usize| number(&figures[*index]["score"]) >= threshold;
        let counts = |index: &usize| label(*index).map_or(is_call(index), |label| label == "mitosis");
        let counted: Vec<_> = (0..figures.len()).filter(counts).map(|index| place(&figures[index])).collect();
        let within = |window: &Value| counted.iter().filter(|&&at| is_in(window, at)).count();
        let at = |x: f64, y: f64| json!({ "x": x, "y": y, "width": found["hotspot"]["width"], "height": found["hotspot"]["height"] });
        let most =
            counted.iter().flat_map(|left| counted.iter().map(|top| within(&at(left.0, top.1)))).max().unwrap_or(0);

        let (tally, has_begun) = (&shown["tally"], labels.values().any(Option::is_some));
        let checked = (0..figures.len()).filter(is_call).filter(|&index| label(index).is_some()).count();
        assert_eq!([&tally["whole"]["reviewed"], &tally["whole"]["checked"]], [counted.len(), checked]);
        assert_eq!(tally["hotspot"]["reviewed"], within(&tally["window"]));
        assert_eq!(tally["overtaken_by"]["count"].as_u64(), (most > within(&tally["window"])).then_some(most as u64));
        assert!(tally["pinned"] == has_begun && (has_begun || tally["overtaken_by"].is_null()));
        assert!(!has_begun || pinned.is_none_or(|window| window == tally["window"]));
        pinned = has_begun.then(|| tally["window"].clone());
    }
}

#[test]
fn two_viewers_deciding_at_once_lose_nothing_even_when_killed() {
    let (desk, found) = detected("");
    let (figures, before) = (list(&found["figures"]), desk.bytes("out/a/mitoses.csv"));
    let viewers = [Served::start(&desk, "out"), Served::start(&desk, "out")];
    thread::scope(|scope| {
        for (figure, viewer) in figures.iter().zip(viewers.iter().cycle()) {
            scope.spawn(move || viewer.decide("a", figure, "non-mitosis").json());
        }
    });
    drop(viewers);
    desk.run("merge out").ok();
    let tally = desk.json("out/a/reviewed.json");
    assert!(decisions(&desk, "out/a") == figures.len() && before == desk.bytes("out/a/mitoses.csv"));
    assert_eq!([&tally["whole"]["reviewed"], &tally["whole"]["share_reviewed"]].map(number), [0., 1.]);
    assert!(desk.text("out/index.html").contains("reviewed.html\">0</a> (100%)"));
}

#[test]
fn a_review_follows_its_image_through_moves_copies_and_new_runs() {
    let (desk, found) = detected("");
    let (figures, viewer) = (list(&found["figures"]), Served::start(&desk, "out"));
    let (best, weakest) = (&figures[0], figures.last().unwrap());
    // A click beside a candidate is a decision on it, and no second figure.
    let beside = json!({ "x": place(weakest).0 + 9., "y": place(weakest).1 - 9. });
    viewer.decide("a", &beside, "mitosis").json();
    assert_eq!(viewer.decide("a", best, "non-mitosis").json()["others"], json!([]));
    drop(viewer);

    fs::create_dir(desk.path("moved")).unwrap();
    fs::rename(desk.path("a.png"), desk.path("moved/a.png")).unwrap();
    desk.run("mitosis detect moved --mpp 0.25 -o out").ok();
    desk.write("copy/a.png", desk.bytes("moved/a.png"));
    for name in ["input.json", "review.json", "mitoses.json", "mitoses.state"] {
        desk.write(&format!("copy/out/a/{name}"), desk.bytes(&format!("out/a/{name}")));
    }
    // Another scale gives other candidates.
    desk.run("mitosis detect copy --mpp 0.26 --threshold 0.9 -o copy/out").ok();
    for results in ["out", "copy/out"] {
        let whole = &desk.json(&format!("{results}/a/reviewed.json"))["whole"];
        assert_eq!(
            (desk.text(&format!("{results}/summary.csv")).lines().count(), decisions(&desk, &format!("{results}/a"))),
            (2, 2)
        );
        assert!(whole["reviewed"] == whole["model"] && whole["rejected"] == 1 && whole["added"] == 1, "{whole}");
    }

    let image = desk.bytes("moved/a.png");
    desk.paint("moved/a.png", 1400, 2);
    desk.run("mitosis detect moved --mpp 0.25 -o out").ok();
    assert!(decisions(&desk, "out/a") == 0 && !desk.text("out/summary.csv").contains("tester"));
    desk.write("moved/a.png", image);
    desk.run("mitosis detect moved --mpp 0.25 -o out").ok();
    assert_eq!(decisions(&desk, "out/a"), 2);
}

#[test]
fn a_review_that_cannot_be_read_is_never_replaced() {
    let (desk, found) = detected("");
    let viewer = Served::start(&desk, "out");
    for (text, message) in
        [(r#"{"format":1,"ima"#, "review.json is damaged"), (r#"{"format":2}"#, "use a newer whyslide")]
    {
        desk.write("out/a/review.json", text);
        viewer.decide("a", &found["figures"][0], "mitosis").refuses(message);
        assert!(desk.run("merge out").code == 1 && desk.text("out/summary.csv").contains(message));
        assert_eq!(desk.text("out/a/review.json"), text);
    }
}

#[test]
fn a_table_of_the_users_own_is_not_replaced_by_an_export() {
    let (desk, found) = detected("");
    desk.write("out/a/reviewed.csv", "my own counts");
    Served::start(&desk, "out").decide("a", &found["figures"][0], "mitosis").json();
    assert!(desk.run("merge out").code == 1 && desk.text("out/summary.csv").contains("is not as whyslide wrote it"));
    assert_eq!(desk.text("out/a/reviewed.csv"), "my own counts");
    fs::remove_file(desk.path("out/a/reviewed.csv")).unwrap();
    desk.run("merge out").ok();
    assert_eq!(decisions(&desk, "out/a"), 1);
}

#[test]
fn a_mutated_review_is_counted_or_refused_without_a_panic() {
    let (desk, found) = detected("--area 0.03");
    let viewer = Served::start(&desk, "out");
    viewer.decide("a", &found["figures"][0], "mitosis").json();
    for kind in ["region", "searched"] {
        viewer.change("a", json!({ "change": kind, "outline": [[0, 0], [900, 40], [30, 1300], [700, 1000]] })).json();
    }
    viewer.change("a", json!({ "change": "threshold", "value": 0.5 })).json();
    drop(viewer);
    let review = SlideReview::open(&ImageFolder::named(&desk.path("out"), "a").unwrap()).unwrap();
    let (text, rng, mut counted) = (desk.text("out/a/review.json"), &mut ChaCha8Rng::seed_from_u64(0), 0);
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(200, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let mut pieces: Vec<String> = text.split_inclusive([':', ',', '[']).map(String::from).collect();
        let piece = pieces
            .iter_mut()
            .filter(|piece| piece.starts_with(|first: char| first.is_ascii_digit()))
            .choose(rng)
            .unwrap();
        let number = ["0", "-1", "1e-300", "9e7", "-9e7", "1e300", "null"][rng.random_range(0..7)];
        *piece =
            format!("{number}{}", piece.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.'));
        desk.write("out/a/review.json", pieces.concat());
        if let Ok(state) = review.state() {
            assert!(
                state.counts.hotspot.reviewed <= state.counts.whole.reviewed && state.counts.hotspot.tissue_mm2 >= 0.
            );
            Export::GeoJson.of(&review, &state, None).unwrap();
            counted += 1;
        }
    }
    assert!(counted > rounds / 4 && counted < rounds);
}
