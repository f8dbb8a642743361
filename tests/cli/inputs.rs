//! Every slide that a user points at gets exactly one row, under the name that they gave it.

use super::{
    served::{Served, detected},
    *,
};

fn listed(desk: &Desk) -> Vec<[String; 3]> {
    desk.table("out/summary.csv").iter().map(|row| cells(row, ["image", "folder", "status"])).collect()
}

fn assert_never_named(desk: &Desk, name: &str) {
    for file in desk.times("out").into_keys() {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(name), "{file:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf_8_stay_apart() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let desk = Desk::new();
    for (seed, name) in (0..).zip([b"in/M\xFCller.png", b"in/M\xF6ller.png"]) {
        desk.paint("in/new.png", 300, seed);
        fs::rename(desk.path("in/new.png"), desk.path(OsStr::from_bytes(name))).unwrap();
    }
    desk.run("mitosis detect in --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["M%F6ller.png", "M%F6ller", "ok"], ["M%FCller.png", "M%FCller", "ok"]]);
    assert_eq!(desk.run("mitosis detect in --mpp 0.25 -o out").ok().out.matches("already done").count(), 2);
    assert_eq!(Served::start(&desk, "out").get("slides/M%25FCller/about").json()["available"], true);
}

#[test]
fn an_image_named_like_one_of_our_files_gets_another_folder() {
    let desk = Desk::new();
    let names = ["Index.html.png", "libraries.png", "prototypes.safetensors.png", "summary.csv.png"];
    (0..).zip(names).for_each(|(seed, name)| drop(desk.paint(&format!("in/{name}"), 700, seed)));
    desk.run("mitosis detect in --mpp 0.25 -o out").ok();
    let rows = listed(&desk);
    assert_eq!(rows.len(), names.len());
    for ([image, folder, status], name) in rows.iter().zip(names) {
        assert!(image == name && status == "ok" && folder.starts_with(&name.replace(".png", "-")), "{rows:?}");
    }
}

#[cfg(unix)]
#[test]
fn each_link_has_a_row_and_its_target_is_never_named() {
    let desk = Desk::new();
    desk.paint("archive/Surname.png", 900, 1);
    fs::create_dir(desk.path("study")).unwrap();
    for link in ["study/P001.png", "study/P002.png"] {
        std::os::unix::fs::symlink("../archive/Surname.png", desk.path(link)).unwrap();
    }
    desk.run("mitosis detect study --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["P001.png", "P001", "ok"], ["P002.png", "P002", "ok"]]);
    assert_never_named(&desk, "Surname");
}

#[test]
fn subfolders_are_searched_but_not_results() {
    let desk = Desk::new();
    desk.paint("cases/0a1b/x.png", 300, 1);
    desk.paint("cases/9f8e/deeper/y.png", 300, 2);
    desk.write("cases/9f8e/z.kfb", "a scanner's own format");
    regions::bags(&desk);
    desk.run("regions train data -o model --epochs 1").ok();
    // These results hold a heat map, which is an image too.
    desk.run("regions map cases/0a1b --mpp 1 --model model -o cases/maps").ok();
    desk.run("mitosis detect cases --mpp 0.25 -o out").fails(1, &["z.kfb", "SVS"]);
    assert_eq!(listed(&desk), [["x.png", "x", "ok"], ["y.png", "y", "ok"], ["z.kfb", "z", "failed"]]);
}

#[test]
fn a_file_that_is_named_twice_has_one_row() {
    let desk = Desk::new();
    desk.paint("in/a.png", 300, 1);
    desk.run("mitosis detect in in/a.png in/../in/a.png --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["a.png", "a", "ok"]]);
}

#[test]
fn slides_that_no_run_has_reached_are_pending_and_leave_no_ghosts_when_they_move() {
    let desk = Desk::new();
    (0..3).for_each(|seed| drop(desk.paint(&format!("in/{seed}.png"), 300, seed)));
    desk.write("samples.csv", "slide,mpp\nin/0.png,0.25\nin/1.png,0.25\nin/2.png,0.25\n");
    desk.run("cohort prepare samples.csv -o out").ok();
    desk.run("mitosis detect in/0.png --mpp 0.25 -o out").ok();
    assert_eq!(column(&desk.table("out/summary.csv"), "status"), ["ok", "pending", "pending"]);

    desk.rename("in", "renamed");
    desk.rename("renamed/2.png", "renamed/two.png");
    desk.run("mitosis detect renamed --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["0.png", "0", "ok"], ["1.png", "1", "ok"], ["two.png", "two", "ok"]]);
}

#[test]
fn a_renamed_slide_keeps_its_review_and_loses_its_old_name() {
    let desk = Desk::new();
    desk.paint("Surname.png", 900, 1);
    desk.run("mitosis detect Surname.png --mpp 0.25 -o out").ok();
    let figure = &desk.json("out/Surname/mitoses.json")["figures"][0];
    Served::start(&desk, "out").decide("Surname", figure, "non-mitosis").json();
    desk.rename("Surname.png", "P001.png");
    desk.run("mitosis detect P001.png --mpp 0.25 -o out").ok();
    assert_eq!(cells(&desk.row(), ["image", "folder", "reviewers"]), ["P001.png", "P001", "tester"]);
    assert_never_named(&desk, "Surname");
}

#[test]
fn a_copy_starts_with_the_review_and_says_when_the_two_have_parted() {
    let (desk, found) = detected("");
    Served::start(&desk, "out").decide("a", &found["figures"][0], "non-mitosis").json();
    desk.write("b.png", desk.bytes("a.png"));
    desk.run("mitosis detect b.png --mpp 0.25 -o out").ok();
    let rows = desk.table("out/summary.csv");
    assert!(column(&rows, "reviewers") == ["tester"; 2] && column(&rows, "warning") == [""; 2], "{rows:#?}");

    Served::start(&desk, "out").decide("b", &found["figures"][1], "non-mitosis").json();
    desk.run("merge out").ok();
    assert!(desk.text("out/summary.csv").contains("whose review has other decisions"));
    desk.run("review export out -o exported").ok();
    assert_eq!(column(&desk.table("exported/images.csv"), "case"), ["b"; 2]);
}

#[test]
fn slides_with_results_among_them_are_found_after_a_move() {
    let desk = Desk::new();
    desk.paint("study/batch/a.png", 300, 1);
    desk.run("mitosis detect study/batch --mpp 0.25 -o study/batch").ok();
    desk.rename("study", "moved");
    desk.run("mitosis detect moved --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["a.png", "a", "ok"]]);
}

#[test]
fn a_folder_that_was_unmounted_loses_its_failed_row_once_it_is_back() {
    let desk = Desk::new();
    desk.paint("share/a.png", 300, 1);
    desk.run("mitosis detect share --mpp 0.25 -o out").ok();
    desk.rename("share", "away");
    desk.run("mitosis detect share --mpp 0.25 -o out").fails(1, &["share"]);
    assert_eq!(listed(&desk), [["a.png", "a", "ok"], ["share", "share", "failed"]]);
    desk.rename("away", "share");
    desk.run("mitosis detect share --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["a.png", "a", "ok"]]);
}

#[test]
fn no_slide_has_two_rows_that_are_ok() {
    let desk = Desk::new();
    desk.paint("project/in/a.png", 300, 1);
    desk.paint("project/in/rescan.png", 300, 2);
    desk.run("mitosis detect project/in --mpp 0.25 -o project/out").ok();
    ["in", "out"].into_iter().for_each(|name| desk.rename(&format!("project/{name}"), name));
    desk.paint("in/a.png", 300, 3);
    desk.run("mitosis detect in --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["a.png", "a", "ok"], ["rescan.png", "rescan", "ok"]]);

    desk.rename("in/rescan.png", "in/a.png");
    desk.run("mitosis detect in --mpp 0.25 -o out").ok();
    assert_eq!(listed(&desk), [["a.png", "a", "ok"], ["rescan.png", "rescan", "stale"]]);
}

#[test]
fn decisions_follow_slides_whose_names_are_swapped_and_swapped_back() {
    let (desk, found) = detected("");
    desk.paint("b.png", 300, 2);
    for (figure, folder) in list(&found["figures"]).iter().zip(["a", "b"]) {
        Served::start(&desk, "out").decide(folder, figure, "non-mitosis").json();
        for (from, to) in [("a.png", "spare.png"), ("b.png", "a.png"), ("spare.png", "b.png")] {
            desk.rename(from, to);
        }
        desk.run("mitosis detect a.png b.png --mpp 0.25 -o out").ok();
    }
    assert_eq!(desk.json("out/a/reviewed.json")["whole"]["rejected"], 2);
}
