use std::{process::Stdio, thread::sleep, time::Duration};

use whyslide::results::{ImageFolder, Job};

use super::*;

#[test]
fn finished_work_is_skipped_until_the_input_or_a_setting_changes() {
    let desk = Desk::new();
    desk.paint("a.png", 1000, 1);
    desk.paint("b.png", 300, 2);
    let skipped = |extra: &str| {
        desk.run(&format!("mitosis detect a.png b.png -o out {extra}")).ok().out.matches("already done").count()
    };
    let changed = || desk.path("out/a/report.html").metadata().unwrap().modified().unwrap();
    assert_eq!(skipped("--mpp 0.25"), 0);
    let first = changed();
    assert_eq!((skipped("--mpp 0.25 --threads 1"), changed()), (2, first));
    desk.paint("b.png", 300, 3);
    assert_eq!(skipped("--mpp 0.25"), 1);
    fs::remove_file(desk.path("out/b/mitoses.csv")).unwrap();
    assert_eq!(skipped("--mpp 0.25"), 1);
    assert_eq!(["--mpp 0.26", "--mpp 0.26 --area 2", "--mpp 0.26 --area 2 --threshold 0.6"].map(skipped), [0; 3]);
}

#[test]
fn a_run_killed_at_any_moment_leaves_nothing_that_passes_for_whole() {
    let desk = Desk::new();
    (0..4).for_each(|index| drop(desk.paint(&format!("in/{index}.png"), 600, index)));
    let detect =
        |folder: &str, threshold: &str| format!("mitosis detect in --mpp 0.25 -o {folder} --threshold {threshold}");
    desk.run(&detect("clean", "0.97")).ok();
    desk.run(&detect("out", "0.3")).ok();
    for delay in [20, 60, 90, 120, 150, 200, 260] {
        let mut child =
            desk.command(&detect("out", "0.97")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        sleep(Duration::from_millis(delay));
        child.kill().unwrap();
        child.wait().unwrap();
        // The table is read as the kill left it, and again once that is tidied up.
        for is_merged in [false, true] {
            if is_merged {
                desk.run("merge out").ok();
            }
            let rows = desk.table("out/summary.csv");
            assert_eq!(column(&rows, "folder"), ["0", "1", "2", "3"]);
            for row in rows.iter().filter(|row| is_merged || row["status"] != "updating") {
                let folder = format!("out/{}", row["folder"]);
                assert_eq!(row["status"], "ok");
                assert_eq!(desk.table(&format!("{folder}/mitoses.csv")).len().to_string(), row["mitoses"]);
                if is_merged {
                    let headline = format!("<b>{}</b> mitoses called", row["mitoses"]);
                    assert!(desk.text(&format!("{folder}/report.html")).contains(&headline));
                }
            }
        }
    }
    desk.run(&detect("out", "0.97")).ok();
    assert_eq!(desk.text("out/summary.csv"), desk.text("clean/summary.csv"));
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_part_way_is_a_failure_and_keeps_the_old_file() {
    let desk = Desk::new();
    desk.paint("a.png", 900, 1);
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let before = desk.bytes("out/a/candidates.safetensors");
    // A limit on the size of files stands in for a full disk.
    let line = "trap '' XFSZ; ulimit -f 40; exec \"$0\" mitosis detect a.png --mpp 0.25 --area 1 -o out";
    let output =
        Command::new("sh").args(["-c", line, env!("CARGO_BIN_EXE_whyslide")]).current_dir(&desk.0).output().unwrap();
    assert!(output.status.code() == Some(1) && desk.text("out/summary.csv").contains("cannot write"));
    assert!(before == desk.bytes("out/a/candidates.safetensors"));
    assert_eq!(desk.row()["status"], "ok");
}

#[test]
fn nothing_of_the_users_own_is_replaced() {
    let desk = Desk::new();
    desk.paint("a.png", 1400, 0);
    desk.write("out/summary.csv", "my own");
    desk.write("model.safetensors", whyslide_starter::MITOSIS_MODEL);
    desk.run("mitosis detect a.png --mpp 0.25 -o out").fails(1, &["summary.csv is not as whyslide wrote it"]);
    for (command, target) in
        [("regions train .", "out/summary.csv"), ("prototypes fit a.png --mpp 0.25", "model.safetensors")]
    {
        desk.run(&format!("{command} -o {target}")).fails(1, &[target, "will not be replaced"]);
    }
    assert!(
        desk.text("out/summary.csv") == "my own" && desk.bytes("model.safetensors") == whyslide_starter::MITOSIS_MODEL
    );
    (0..2).for_each(|_| drop(desk.run("prototypes fit a.png --mpp 0.25 -o library.safetensors").ok()));
}

#[test]
fn an_empty_folder_is_one_failed_input() {
    let desk = Desk::new();
    desk.paint("a.png", 100, 0);
    desk.write("empty/notes.txt", "");
    desk.run("mitosis detect empty a.png --mpp 0.25 -o out").fails(1, &["empty: it is a folder that holds no images"]);
    assert!(desk.text("out/summary.csv").contains("a.png,a,ok"));
}

#[test]
fn a_run_with_nothing_to_do_writes_nothing() {
    let (desk, found) = served::detected("");
    served::Served::start(&desk, "out").decide("a", &found["figures"][0], "mitosis").json();
    desk.run("merge out").ok();
    let before = desk.times("out");
    for line in ["mitosis detect a.png --mpp 0.25 -o out", "merge out", "mitosis explain out"] {
        desk.run(line).ok();
        assert_eq!(desk.times("out"), before, "{line}");
    }
}

#[test]
fn of_two_runs_on_one_image_only_the_one_whose_result_stands_succeeds() {
    let desk = Desk::new();
    desk.paint("a.png", 600, 1);
    desk.run("mitosis detect a.png --mpp 0.25 --threshold 0.5 -o out").ok();
    let folder = ImageFolder::named(&desk.path("out"), "a").unwrap();
    let first_run = folder.reserve(Job::Mitoses).unwrap().unwrap();
    desk.run("mitosis detect a.png --mpp 0.25 --area 1 -o out").fails(1, &["another run is working on this image"]);
    assert_eq!(cells(&desk.row(), ["status", "threshold", "error"]), ["ok", "0.5", ""]);
    drop(first_run);
    desk.run("mitosis detect a.png --mpp 0.25 --area 1 -o out").ok();
}

#[test]
fn a_table_that_mixes_settings_says_so_wherever_it_is_shown() {
    let (desk, _) = served::detected("--threshold 0.5 --area 2");
    desk.paint("b.png", 600, 2);
    desk.run("mitosis detect b.png --mpp 0.25 --threshold 0.5 --area 2 -o out").ok();
    assert!(!desk.run("merge out").ok().err.contains("mixes") && !desk.text("out/index.html").contains("mixes"));

    let detected = desk.run("mitosis detect b.png --mpp 0.25 --threshold 0.6 --area 1 -o out").ok().err;
    let viewed = served::Served::start(&desk, "out").get("catalogue").json()["warnings"].to_string();
    for text in [detected, desk.run("merge out").ok().err, desk.text("out/index.html"), viewed] {
        assert!(text.contains("mixes thresholds (0.5, 0.6)") && text.contains("areas (1 mm², 2 mm²)"), "{text}");
    }
    assert_eq!(column(&desk.table("out/summary.csv"), "version"), [env!("CARGO_PKG_VERSION"); 2]);
}
