use std::{process::Stdio, thread::sleep, time::Duration};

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
        desk.run("merge out");
        for row in desk.text("out/summary.csv").lines().filter(|row| row.contains(",ok,")) {
            let cells: Vec<&str> = row.split(',').collect();
            assert_eq!(
                desk.text(&format!("out/{}/mitoses.csv", cells[1])).lines().count() - 1,
                cells[3].parse::<usize>().unwrap()
            );
            assert!(
                desk.text(&format!("out/{}/report.html", cells[1]))
                    .contains(&format!("<b>{}</b> mitoses called", cells[3]))
            );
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
