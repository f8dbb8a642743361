use super::*;

const SQUARE: &str = r#"{"type":"Polygon","coordinates":[[[0,0],[300,0],[300,300],[0,300],[0,0]]]}"#;

fn slides(desk: &Desk) {
    for (seed, name) in (0..).zip(["one/x.png", "two/x.png", "y.png"]) {
        desk.paint(name, 500, seed);
    }
    desk.write("bad.svs", "not a slide");
}

#[test]
fn separate_jobs_in_any_order_give_the_table_of_a_batch() {
    let desk = Desk::new();
    slides(&desk);
    desk.write("samples.csv", "slide,mpp\none/x.png,0.25\ntwo/x.png,0.25\nbad.svs,\nlost.svs,\ny.png,0.25\n");
    // A sheet's paths are made whole, and the table's message quotes the missing one.
    let lost = desk.path("").canonicalize().unwrap().join("lost.svs");
    desk.run(&format!("mitosis detect one/x.png two/x.png bad.svs {} y.png --mpp 0.25 -o batch", lost.display()))
        .fails(1, &["bad.svs"]);
    desk.run("cohort detect samples.csv -o together").fails(1, &["bad.svs", "lost.svs"]);

    desk.run("cohort prepare samples.csv -o jobs").ok();
    for member in list(&desk.run("cohort list samples.csv").json()).iter().rev() {
        desk.run(&format!("cohort job samples.csv {} -o jobs", member["key"].as_str().unwrap())).ok();
    }
    assert!(!desk.path("jobs/summary.csv").exists() && !desk.path("jobs/prototypes.safetensors").exists());
    desk.run("mitosis explain jobs --refit").ok();
    for file in ["summary.csv", "x/mitoses.json", "y/report.html"] {
        for results in ["together", "jobs"] {
            assert!(desk.text(&format!("{results}/{file}")) == desk.text(&format!("batch/{file}")), "{results}/{file}");
        }
    }
    let resumed = desk.run("mitosis detect one/x.png y.png --mpp 0.25 -o jobs").ok();
    assert_eq!(resumed.out.matches("already done").count(), 2);
}

#[test]
fn each_row_has_its_own_scale_and_region_however_the_sheet_was_saved() {
    let desk = Desk::new();
    slides(&desk);
    desk.write("part.geojson", SQUARE);
    let sheet = "\u{feff}Our cohort\r\n\r\nNote;SLIDE;Scale;Region\r\na;..\\y.png;0,25;../part.geojson\r\n;;;\r\nb;../one/x.png;0,5;NA\r\n";
    desk.write("sheets/samples.csv", sheet);
    desk.run("cohort detect sheets/samples.csv -o cohort").ok();
    desk.run("mitosis detect y.png --mpp 0.25 --region part.geojson -o single").ok();
    desk.run("mitosis detect one/x.png --mpp 0.5 -o single").ok();
    assert_eq!(desk.text("cohort/summary.csv"), desk.text("single/summary.csv"));
}

#[test]
fn a_bad_sheet_is_refused_with_its_cause() {
    let desk = Desk::new();
    slides(&desk);
    for (sheet, message) in [
        ("name\ny.png\n", "no header row"),
        ("slide,mpp\n", "lists no slides"),
        ("slide,mpp\ny.png,40\n", "line 2: 40 µm/px is not a microscope's"),
        ("slide,mpp\ny.png,40x\n", "line 2: mpp is \"40x\""),
        ("slide,mpp\n,0.25\n", "line 2: slide is empty"),
        ("slide\ny.png\n./y.png\n", "line 3: ./y.png is listed twice"),
        ("slide\ny.png\none/../y.png\n", "are the same file"),
    ] {
        desk.write("samples.csv", sheet);
        desk.run("cohort prepare samples.csv -o results").fails(1, &[message]);
    }
}

#[test]
fn the_workflow_never_replaces_an_edited_copy() {
    let desk = Desk::new();
    desk.run("cohort workflow mine").ok();
    desk.write("mine/config.yaml", "edited");
    desk.run("cohort workflow mine").fails(1, &["config.yaml", "differs"]);
    assert_eq!(desk.text("mine/config.yaml"), "edited");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(Desk::new().run(&format!("completions {shell}")).ok().out.contains("region-class"), "{shell}");
    }
}
