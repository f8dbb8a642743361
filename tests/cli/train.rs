use std::{process::Stdio, thread::sleep, time::Duration};

use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide::mitosis::{Model, Recipe};

use super::*;

const BRIEF: &str = "--finder-steps 2 --classifier-steps 12";

#[test]
fn a_killed_run_resumes_to_the_same_file_on_any_number_of_threads() {
    let desk = Desk::new();
    desk.dataset("data", &["train"]);
    let train = |name: &str| format!("mitosis train data -o {name}.safetensors --finder-steps 2 --classifier-steps 40");
    desk.run(&train("straight")).ok();
    assert!(!desk.path("straight.checkpoint.safetensors").exists());

    let mut child = desk.command(&(train("resumed") + " --threads 1")).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path("resumed.checkpoint.safetensors").exists() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    desk.run(&(train("resumed") + " --seed 1"))
        .fails(1, &["resumed.checkpoint.safetensors", "other data, settings or seed"]);
    assert!(desk.run(&(train("resumed") + " --threads 3")).ok().err.contains("Resuming"));
    assert!(desk.bytes("straight.safetensors") == desk.bytes("resumed.safetensors"));
}

#[test]
fn a_trained_model_knows_its_images_and_has_its_own_library() {
    let desk = Desk::new();
    desk.dataset("data", &["train", "val", "test"]);
    desk.run(&format!("mitosis train data -o own.safetensors {BRIEF}")).ok();
    let overlap = |split: &str| {
        desk.run(&format!("mitosis eval data --model own.safetensors --split {split} --json")).json()["overlap"].clone()
    };
    assert_eq!([&overlap("train")[0]["kind"], &overlap("val")[0]["kind"]], ["trained", "calibrated"]);
    assert!(list(&overlap("test")).is_empty());

    desk.run("mitosis detect data/2.png --mpp 0.25 --model own.safetensors -o own").ok();
    assert!(
        desk.text("own/2/report.html").contains("<span>mitosis")
            && !desk.text("own/2/report.html").contains("unverified")
    );

    // Another model's library is refitted from its pictures, keeps its labels, and is left as it was.
    let library = desk.bytes("own.prototypes.safetensors");
    let ran = desk.run("mitosis detect data/2.png --mpp 0.25 --prototypes own.prototypes.safetensors -o starter").ok();
    assert!(ran.err.contains("refitting") && desk.text("starter/2/report.html").contains("<span>mitosis"));
    assert!(library == desk.bytes("own.prototypes.safetensors"));
    desk.run("prototypes eval data --prototypes own.prototypes.safetensors").fails(1, &["another model"]);
}

#[test]
fn cross_validation_scores_each_case_unseen_and_refuses_a_trained_start() {
    let desk = Desk::new();
    desk.dataset("data", &["train", "val", "test"]);
    desk.write(
        "blank.safetensors",
        Model::untrained(None, &mut ChaCha8Rng::seed_from_u64(0)).unwrap().encode().unwrap(),
    );
    let result = desk.run(&format!("mitosis eval data --folds 2 --from blank.safetensors --json {BRIEF}")).json();
    assert_eq!(list(&result["cases"]).iter().map(|case| &case["case"]).collect::<Vec<_>>(), ["painted0", "painted1"]);
    assert!(list(&result["overlap"]).is_empty() && result["models"][0] != result["models"][1]);
    desk.run("mitosis eval data --folds 2 --from starter").fails(1, &["starts from a pretrained backbone"]);
}

#[test]
fn test_images_are_never_trained_on() {
    let desk = Desk::new();
    desk.dataset("data", &["test"]);
    desk.run("mitosis train data -o model.safetensors").fails(1, &["never trained on"]);
    desk.run("prototypes fit data -o library.safetensors")
        .fails(1, &["test images only", "name that split with --split"]);
}

#[test]
fn no_steps_change_nothing_but_the_thresholds() {
    let desk = Desk::new();
    desk.dataset("data", &["train"]);
    desk.run("mitosis train data -o same --finder-steps 0 --classifier-steps 0").ok();
    let (mut same, starter) = (Model::open(&desk.path("same")).unwrap(), whyslide::mitosis::starter_model().unwrap());
    same.seen.clone_from(&starter.seen);
    assert!(same.encode().unwrap() == starter.encode().unwrap());
}

#[test]
fn names_that_differ_after_a_dot_get_libraries_of_their_own() {
    let desk = Desk::new();
    desk.dataset("data", &["train"]);
    for name in ["run.1", "run.2"] {
        desk.run(&format!("mitosis train data -o {name} --finder-steps 0 --classifier-steps 0")).ok();
        assert!(desk.path(format!("{name}.prototypes.safetensors")).exists());
    }
    assert!(!desk.path("run.prototypes.safetensors").exists());
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_data_is_read() {
    let desk = Desk::new();
    desk.write("file", "");
    for command in ["mitosis", "regions"] {
        desk.run(&format!("{command} train no-such-data -o file/model")).fails(1, &["cannot write", "file/model"]);
    }
}

#[test]
fn the_help_states_the_steps_that_are_taken() {
    let help = Desk::new().run("mitosis train --help").ok().out;
    for recipe in [Recipe::FINE_TUNE, Recipe::FROM_BACKBONE] {
        for (option, steps) in
            [("--finder-steps", recipe.finder_steps), ("--classifier-steps", recipe.classifier_steps)]
        {
            let text = help.split_once(option).unwrap().1.split_once("]").unwrap().0;
            assert!(
                text.split(|letter: char| !letter.is_ascii_digit()).any(|number| number == steps.to_string()),
                "{text}"
            );
        }
    }
}
