use super::*;

fn examples_of(result: &Value) -> Vec<&str> {
    list(&result["figures"])
        .iter()
        .flat_map(|figure| list(&figure["prototypes"]))
        .map(|one| one["id"].as_str().unwrap())
        .collect()
}

#[test]
fn the_demo_says_it_is_painted_and_explains_its_figures() {
    let desk = Desk::new();
    let ran = desk.run("demo").ok();
    let report = fs::read_to_string(ran.out.lines().last().unwrap().strip_prefix("Report: ").unwrap()).unwrap();
    assert!(ran.out.contains("painted"));
    for words in [
        "painted by a program",
        "supports +",
        "contradicts −",
        "unverified",
        "From examples",
        "Borderline, not counted",
    ] {
        assert!(report.contains(words), "{words}");
    }
    assert_eq!(report.matches("aria-label=\"Fade map\"").count(), 3);
    assert!(
        desk.text("whyslide-demo/painted/regions.html").contains("Shape functions") && report.contains("regions.html")
    );
    assert!(!report.contains("http:") && !report.contains("https:") && !report.contains("<script"));
}

#[test]
fn the_files_agree_with_each_other_and_with_the_painting() {
    let desk = Desk::new();
    let painting = desk.paint("a.png", 1400, 1);
    desk.run("mitosis detect a.png --mpp 0.25 --area 0.03 -o out").ok();
    let result = desk.json("out/a/mitoses.json");
    let accepted: Vec<_> = list(&result["figures"]).iter().filter(|figure| figure["accepted"] == true).collect();
    let rows: Vec<Vec<f64>> = desk
        .text("out/a/mitoses.csv")
        .lines()
        .skip(1)
        .map(|row| row.split(',').map(|cell| cell.parse().unwrap()).collect())
        .collect();
    assert_eq!(
        rows,
        accepted.iter().map(|figure| ["x", "y", "score"].map(|key| number(&figure[key])).to_vec()).collect::<Vec<_>>()
    );
    assert_eq!(list(&desk.json("out/a/mitoses.geojson")["features"]).len(), accepted.len() + 1);
    assert!(desk.text("out/summary.csv").contains(&format!("a.png,a,ok,{},", accepted.len())));

    let painted: Vec<_> = painting.marks.iter().filter(|mark| mark.label == Label::Mitosis).collect();
    let found =
        painted.iter().filter(|mark| rows.iter().any(|row| (row[0] - mark.at.x).hypot(row[1] - mark.at.y) < 20.));
    assert!(found.count() * 4 >= painted.len() * 3);
    assert!(
        (number(&result["tissue_mm2"]) - 0.1225).abs() < 0.005
            && (number(&result["hotspot"]["area_mm2"]) - 0.03).abs() < 1e-9
    );
    assert!((2..accepted.len()).contains(&(number(&result["hotspot"]["count"]) as usize)));
}

#[test]
fn a_run_keeps_its_library_and_no_figure_explains_itself_even_in_a_copy() {
    let desk = Desk::new();
    desk.paint("a.png", 1400, 1);
    desk.write("copy.png", desk.bytes("a.png"));
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let library = desk.bytes("out/prototypes.safetensors");
    desk.run("mitosis detect copy.png --mpp 0.25 -o out --threads 1").ok();
    assert!(library == desk.bytes("out/prototypes.safetensors"));
    let (result, copy) = (desk.json("out/a/mitoses.json"), desk.json("out/copy/mitoses.json"));
    assert!(result["figures"] == copy["figures"] && examples_of(&copy).len() > 10);
    for figure in list(&copy["figures"]) {
        let own = format!("a.png@{},{}", number(&figure["x"]), number(&figure["y"]));
        assert!(list(&figure["prototypes"]).iter().all(|one| one["id"] != *own));
    }
}

#[test]
fn too_few_candidates_are_explained_later_without_the_image() {
    let desk = Desk::new();
    desk.paint("small.png", 400, 2);
    desk.paint("large.png", 1400, 3);
    assert!(desk.run("mitosis detect small.png --mpp 0.25 -o out").ok().err.contains("prototypes fit"));
    assert!(
        desk.text("out/small/report.html").contains("too few candidates")
            && !desk.path("out/prototypes.safetensors").exists()
    );
    fs::remove_file(desk.path("small.png")).unwrap();
    desk.run("prototypes fit large.png --mpp 0.25 -o library.safetensors").ok();
    desk.run("mitosis explain out --prototypes library.safetensors").ok();
    let result = desk.json("out/small/mitoses.json");
    assert!(!examples_of(&result).is_empty() && examples_of(&result).iter().all(|id| id.starts_with("large.png@")));
}

#[test]
fn bad_inputs_are_named_and_the_others_finish() {
    let desk = Desk::new();
    desk.paint("in/good.PNG", 300, 0);
    desk.write("in/cut.png", &desk.bytes("in/good.PNG")[..9000]);
    desk.write("in/._good.png", "a Mac's twin");
    desk.write("in/notes.txt", "not an image");
    desk.run("mitosis detect in gone.jpg --mpp 0.25 -o out")
        .fails(1, &["cut.png: the image is damaged or cut short", "gone.jpg: cannot read"]);
    let summary = desk.text("out/summary.csv");
    assert!(
        summary.lines().count() == 4 && summary.contains("good.PNG,good,ok") && summary.contains("cut.png,cut,failed"),
        "{summary}"
    );

    let before = desk.bytes("out/good/mitoses.json");
    desk.run("mitosis detect in/good.PNG -o out").fails(1, &["good.PNG", "--mpp"]);
    desk.run("mitosis detect in/good.PNG --mpp 1 -o out").fails(1, &["good.PNG", "too coarse"]);
    assert!(before == desk.bytes("out/good/mitoses.json"));
}

#[test]
fn damaged_models_and_libraries_are_named() {
    let desk = Desk::new();
    desk.paint("a.png", 100, 0);
    let mut model = whyslide_starter::MITOSIS_MODEL.to_vec();
    desk.write("model.safetensors", &model);
    desk.write("cut.safetensors", &model[..model.len() / 2]);
    *model.last_mut().unwrap() ^= 4;
    desk.write("flipped.safetensors", &model);
    for (flag, messages) in [
        ("--model cut.safetensors", ["cut.safetensors", "cut short"]),
        ("--model flipped.safetensors", ["flipped.safetensors", "checksum"]),
        ("--prototypes a.png", ["a.png as a library", "not a safetensors file"]),
        ("--prototypes model.safetensors", ["model.safetensors", "not a prototype library"]),
    ] {
        desk.run(&format!("mitosis detect a.png --mpp 0.25 -o out {flag}")).fails(1, &messages);
    }
}

#[test]
fn inputs_with_one_stem_never_share_a_folder_nor_take_a_users_own() {
    let desk = Desk::new();
    for (seed, name) in (0..).zip(["one/x.png", "two/x.png", "three/x.png", "mine.png", "index.html.png", "...png"]) {
        desk.paint(name, 100, seed);
    }
    desk.write("out/mine/report.html", "my own notes");
    desk.run("mitosis detect one two mine.png index.html.png ...png --mpp 0.25 -o out").ok();
    desk.run("mitosis detect three two ./two/x.png --mpp 0.25 -o out").ok();
    let summary = desk.text("out/summary.csv");
    assert_eq!((summary.matches(",ok,").count(), summary.matches("x.png,x").count()), (6, 3));
    assert_eq!(desk.text("out/mine/report.html"), "my own notes");
    fs::remove_file(desk.path("out/summary.csv")).unwrap();
    desk.run("merge out").ok();
    assert_eq!(desk.text("out/summary.csv"), summary);
}

#[cfg(unix)]
#[test]
fn file_names_stay_text() {
    let desk = Desk::new();
    desk.paint("=<u>\"#1.png", 1400, 1);
    desk.run("mitosis detect . --mpp 0.25 -o out").ok();
    assert!(desk.text("out/summary.csv").contains("\"'=<u>\"\"#1.png\""));
    assert!(desk.text("out/index.html").contains("%3D%3Cu%3E%22%231/report.html"));
    assert!(!desk.text("out/index.html").contains("<u>") && !desk.text("out/=<u>\"#1/report.html").contains("<u>"));
}

#[test]
fn fade_maps_come_on_request() {
    let desk = Desk::new();
    desk.paint("a.png", 1000, 1);
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let maps = |request: &str| {
        desk.run(&format!("mitosis explain out --fade {request}")).ok();
        desk.text("out/a/report.html").matches("aria-label=\"Fade map\"").count()
    };
    assert_eq!([maps("1,2,999"), maps("all")], [5, list(&desk.json("out/a/mitoses.json")["figures"]).len()]);
}
