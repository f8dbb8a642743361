use super::*;

#[test]
fn counts_follow_the_marks_and_the_page_has_three_views() {
    let desk = Desk::new();
    desk.dataset("data", &["train", "test"]);
    desk.run("mitosis detect data/1.png --mpp 0.25 -o out").ok();
    // Marks made from the calls: one left out, one moved to 7 µm, one to 8 µm, and the rest where they are.
    let calls = desk.text("out/1/mitoses.csv");
    let marks = calls.lines().skip(2).enumerate().map(|(index, row)| {
        let [x, y, _] = row.split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>()[..] else { panic!() };
        format!("1.png,{},{y},mitosis\n", x + [28., 32.].get(index).unwrap_or(&0.) * (600. - x).signum())
    });
    desk.write("data/points.csv", "image,x,y,label\n".to_owned() + &marks.collect::<String>());

    let (result, hits) = (desk.run("mitosis eval data --json -o report").json(), calls.lines().count() as f64 - 3.);
    assert_eq!(["images", "hits", "false_calls", "missed"].map(|key| number(&result[key])), [1., hits, 2., 1.]);
    assert!((number(&result["f1"]) - 2. * hits / (2. * hits + 3.)).abs() < 1e-12);
    assert!((number(&result["false_calls_per_mm2"]) - 2. / 0.09).abs() < 0.5);
    assert!(result["cases"][0]["case"] == "painted1" && list(&result["overlap"]).is_empty());
    let page = desk.text("report/evaluation.html");
    for words in ["Correct (", "False positives (2)", "Missed (1)", "<span>mitosis", "<span>non-mitosis"] {
        assert!(page.contains(words), "{words}");
    }
    assert!(desk.text("report/precision-recall.svg").contains("Recall"));
    assert!(desk.text("report/froc.svg").contains("False calls per mm²") && page.contains("(FROC)"));
    // The moved mark is lost, and at the end of the curve every other candidate is false.
    let candidates = list(&desk.json("out/1/mitoses.json")["figures"]).len() as f64;
    let last = list(&result["froc"]).last().unwrap();
    assert!((number(&last[0]) * number(&result["area_mm2"]) - (candidates - hits)).abs() < 1e-6);
    assert_eq!(number(&last[1]), hits / (hits + 1.));
    desk.run("mitosis eval data --split val").fails(1, &["no val images"]);
}

#[test]
fn each_mark_is_counted_at_the_stage_that_lost_it() {
    let desk = Desk::new();
    // Painted cells, then even cytoplasm, then glass.
    let painting = whyslide::dataset::paint(1000, 1000, 4);
    let pixels = whyslide::slide::RgbImage::from_fn(1800, 1000, |x, y| match x {
        0..1000 => painting.pixels[(x, y)],
        1000..1400 => [235, 170, 205].into(),
        _ => [245; 3].into(),
    });
    desk.write("data/a.png", whyslide::slide::encode_png(&pixels).unwrap());
    desk.write("data/images.csv", "image,mpp\na.png,0.25\n");
    desk.run("mitosis detect data/a.png --mpp 0.25 -o out").ok();
    let found = desk.json("out/a/mitoses.json");
    let figures = list(&found["figures"]);
    let (best, last) = (&figures[0], figures.last().unwrap());
    assert!(best["accepted"] == true && last["accepted"] == false);
    // The second mark on the best call is within the finder's reach, but has no candidate of its own.
    let [best, last] = [best, last].map(|figure| (number(&figure["x"]), number(&figure["y"])));
    let marks =
        [best, (best.0 + 1., best.1), last, (1200., 300.), (1200., 700.), (1700., 200.), (1700., 500.), (1700., 800.)];
    let rows: String = marks.iter().map(|(x, y)| format!("a.png,{x},{y},mitosis\n")).collect();
    desk.write("data/points.csv", "image,x,y,label\n".to_owned() + &rows);

    let expected = serde_json::json!({
        "outside_tissue": 3, "not_proposed": 2, "under_floor": 1, "borderline": 1, "called": 1,
        "candidates": figures.len(),
    });
    assert_eq!(desk.run("mitosis eval data --json").json()["stages"], expected);
    let printed = desk.run("mitosis eval data").ok().out;
    assert!(printed.contains("holds 25.0% of the 8 marks") && printed.contains("25.0% by the finder"), "{printed}");
}

#[test]
fn each_figure_has_a_probability_of_atypia_and_each_slide_a_count() {
    let (desk, found) = served::detected("");
    let figures = list(&found["figures"]);
    assert!(figures.iter().all(|figure| (0.0..=1.).contains(&number(&figure["atypical"]))));
    let calls = figures.iter().filter(|figure| figure["accepted"] == true);
    let atypical = calls.filter(|figure| number(&figure["atypical"]) >= 0.3).count();
    assert_eq!(desk.row()["atypical"], atypical.to_string());
    let page = desk.text("out/a/report.html");
    assert!(page.contains(&format!("<b>{atypical}</b> of them may be atypical")) && page.contains("<dt>Atypical</dt>"));

    // It is kept with the candidates, from which the other files are made again.
    fs::remove_file(desk.path("out/a/mitoses.json")).unwrap();
    desk.run("merge out").ok();
    assert_eq!(desk.json("out/a/mitoses.json")["figures"], found["figures"]);
}

#[test]
fn an_image_that_cannot_be_scored_is_listed() {
    let desk = Desk::new();
    desk.dataset("data", &["test", "test"]);
    desk.write("data/points.csv", desk.text("data/points.csv") + "1.png,5000,7,mitosis\n");
    let ran = desk.run("mitosis eval data").fails(1, &["1.png: the mark at (5000, 7) is outside"]);
    assert!(ran.out.contains("painted0") && !ran.out.contains("painted1"));
}

#[test]
fn recall_comes_only_from_images_in_which_every_mitosis_is_marked() {
    let (desk, found) = served::detected("");
    let viewer = served::Served::start(&desk, "out");
    let calls: Vec<_> = list(&found["figures"]).iter().filter(|figure| figure["accepted"] == true).take(4).collect();
    calls.iter().for_each(|call| drop(viewer.decide("a", call, "mitosis").json()));
    desk.run("review export out -o crops").ok();
    assert_eq!(column(&desk.table("crops/images.csv"), "exhaustive"), ["0"; 4]);
    let result = desk.run("mitosis eval crops --json").json();
    assert!(result["recall"].is_null() && result["f1"].is_null() && result["hits"] == 0, "{result}");
    assert_eq!(result["partly_marked"]["images"], 4);
    assert!(desk.run("mitosis eval crops").ok().err.contains("give no precision, recall or F1"));

    // With the whole image searched and every call accepted, there is one field and nothing else.
    let outline = serde_json::json!([[0, 0], [1400, 0], [1400, 1400], [0, 1400]]);
    viewer.change("a", serde_json::json!({ "change": "searched", "outline": outline })).json();
    desk.run("review export out -o field").ok();
    assert_eq!(column(&desk.table("field/images.csv"), "exhaustive"), ["1"]);
    let result = desk.run("mitosis eval field --json").json();
    assert!(result["hits"] == 4 && result["recall"] == 1. && result["partly_marked"].is_null(), "{result}");
}
