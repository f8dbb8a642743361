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
    desk.run("mitosis eval data --split val").fails(1, &["no val images"]);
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
    assert!(desk.run("mitosis eval crops").ok().err.contains("every mitosis"));

    // With the whole image searched and every call accepted, there is one field and nothing else.
    let outline = serde_json::json!([[0, 0], [1400, 0], [1400, 1400], [0, 1400]]);
    viewer.change("a", serde_json::json!({ "change": "searched", "outline": outline })).json();
    desk.run("review export out -o field").ok();
    assert_eq!(column(&desk.table("field/images.csv"), "exhaustive"), ["1"]);
    let result = desk.run("mitosis eval field --json").json();
    assert!(result["hits"] == 4 && result["recall"] == 1. && result["partly_marked"].is_null(), "{result}");
}
