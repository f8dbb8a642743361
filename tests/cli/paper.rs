//! The paper's detector, with random weights and small tiles.

use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide::{
    dataset::{MarkOptions, read_marked_images},
    mitosis::{Model, Recipe, paper::Architecture},
};
use whyslide_mitosis::train::{TrainingSet, train};
use whyslide_nn::{Weights, resnet50};
use whyslide_store::{Format, Precision, Tensors};

use super::*;

pub const IMPORT: &str = "mitosis import weights -o model --tile 64 --input-size 64";

/// Under torchvision's present names.
pub fn state_dict(classes: usize) -> Tensors {
    let (rng, mut tensors) = (&mut ChaCha8Rng::seed_from_u64(0), Tensors::default());
    let layers = resnet50::layers("backbone.body.");
    let mut backbone = Weights::random(layers.clone(), rng);
    // Otherwise each block doubles the size of the activations.
    for norm in layers.iter().filter_map(|layer| layer.norm.as_ref()).filter(|norm| norm.ends_with("bn3")) {
        backbone.get_mut(&format!("{norm}.weight")).fill(0.1);
    }
    let architecture = Architecture { tile: 64, input: 64, classes, class: 1 };
    architecture.untrained(backbone, rng).store(&mut tensors, "", Precision::Half);
    for layer in architecture.layers().iter().filter(|layer| layer.name.starts_with("roi_heads")) {
        tensors
            .reshape(&format!("{}.weight", layer.name), &[layer.outputs, layer.inputs * layer.kernel.pow(2)])
            .unwrap();
    }
    tensors
}

pub fn save(desk: &Desk, tensors: &Tensors) {
    desk.write("weights", tensors.encode(Format { kind: "state dict", version: 1 }, &()).unwrap());
}

#[test]
fn older_and_wrapped_names_give_the_same_model() {
    let (desk, tensors) = (Desk::new(), state_dict(2));
    save(&desk, &tensors);
    desk.run(IMPORT).ok();
    let first = desk.bytes("model");
    let older = |name: &str| {
        let is_fpn = name.starts_with("backbone.fpn");
        let name = if is_fpn {
            name.replace(".0.weight", ".weight").replace(".0.bias", ".bias")
        } else {
            name.replace("conv.0.0", "conv")
        };
        Some(format!("model.module.{name}"))
    };
    save(&desk, &tensors.renamed(older));
    desk.run(IMPORT).ok();
    assert!(desk.bytes("model") == first);
}

#[test]
fn weights_of_another_network_are_refused_by_name() {
    let (desk, tensors) = (Desk::new(), state_dict(3));
    let refused = |tensors: &Tensors, flags: &str, messages: &[&str]| {
        save(&desk, tensors);
        desk.run(&format!("{IMPORT}{flags}")).fails(1, messages);
    };
    refused(&tensors, "", &["classes 1 to 2", "--class"]);
    refused(&tensors, " --class 3", &["no class 3"]);
    let lost = "backbone.body.layer3.2.bn2.running_var";
    refused(&tensors.clone().renamed(|name| (name != lost).then(|| name.into())), " --class 2", &[lost, "missing"]);
    for (name, shape, message) in [
        ("rpn.head.cls_logits.weight", &[15, 256, 1, 1][..], "[15, 256, 1, 1], not [3, 256, 1, 1]"),
        ("roi_heads.box_head.fc7.weight", &[512, 2048], "[512, 2048], not [1024, 1024]"),
        ("backbone.body.layer3.22.conv1.weight", &[1], "belongs to no layer"),
    ] {
        let mut changed = tensors.clone();
        changed.put_floats(name, shape, &vec![0.; shape.iter().product()], Precision::Half);
        refused(&changed, " --class 2", &[name, message]);
    }
    assert!(!desk.path("model").exists());
}

#[test]
fn a_pickle_is_never_run() {
    let desk = Desk::new();
    // In Python, this makes the folder "ran".
    for file in [&b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R."[..], b"", b"PK\x03\x04 cut short"] {
        desk.write("weights", file);
        desk.run(IMPORT).fails(1, &["cannot import weights"]);
    }
    assert!(!desk.path("ran").exists());
}

#[test]
fn an_imported_model_is_run_and_explained_like_any_other() {
    let desk = Desk::new();
    save(&desk, &state_dict(2));
    desk.run(&format!("{IMPORT} --threshold 0.3")).ok();
    desk.paint("a.png", 150, 1);
    desk.run("mitosis detect a.png --mpp 0.25 --model model -o out").ok();
    let results = desk.json("out/a/mitoses.json");
    let figures = list(&results["figures"]);
    assert!(figures.len() >= 8 && figures.iter().all(|one| (0.0..=150.).contains(&number(&one["x"]))));
    assert!(figures.iter().any(|one| !list(&one["prototypes"]).is_empty()));

    desk.write("marks/a.png", desk.bytes("a.png"));
    desk.write("marks/a.csv", "x,y,label\n70,80,mitosis\n");
    let scored = desk.run("mitosis eval marks --mpp 0.25 --model model --iou --json").json();
    assert_eq!(number(&scored["hits"]) + number(&scored["missed"]), 1.);
    let calls = figures.iter().filter(|one| one["accepted"] == true).count();
    assert_eq!(number(&scored["hits"]) + number(&scored["false_calls"]), calls as f64);

    // Its library has pictures, which the default detector reads. With random weights they show no mitosis, so no
    // library can be made of them, and the count stands without its report.
    desk.paint("b.png", 900, 2);
    desk.run("mitosis detect b.png --mpp 0.25 --prototypes out/prototypes.safetensors -o other")
        .fails(1, &["refitting", "cannot refit the library"]);
    assert!(!desk.table("other/b/mitoses.csv").is_empty() && !desk.path("other/b/report.html").exists());
}

#[test]
fn training_goes_on_from_its_checkpoint_to_the_very_same_model() {
    let desk = Desk::new();
    save(&desk, &state_dict(2));
    desk.run(IMPORT).ok();
    desk.dataset("data", &["train", "val"]);
    desk.run("mitosis train data -o next --from model --finder-steps 3").fails(1, &["--epochs"]);
    desk.run("mitosis train data -o next --preset paper --from starter").fails(1, &["ResNet-50"]);
    desk.run("mitosis train data -o next --epochs 3").fails(1, &["choose \"paper\" with --preset"]);

    let (mut images, start) = (
        read_marked_images(&desk.path("data"), &MarkOptions::default()).unwrap().images,
        Model::open(&desk.path("model")).unwrap(),
    );
    // Too few to choose thresholds on, which would take a pass over the whole image.
    images[1].marks.retain(|mark| mark.label == Label::Mitosis);
    images[1].marks.truncate(1);
    let set = TrainingSet::new(&images, 0).unwrap();
    let run = |epochs: usize, checkpoint: &str| {
        let recipe = Recipe { epochs, most_tiles: 2, ..Recipe::PAPER };
        train(start.clone(), &set, recipe, Some(&desk.path(checkpoint)), &()).unwrap().hash().to_owned()
    };
    run(1, "stopped");
    assert_eq!(run(2, "stopped"), run(2, "straight"));
    assert!(desk.bytes("stopped") == desk.bytes("straight"));
    let other = train(start, &set, Recipe { seed: 1, ..Recipe::PAPER }, Some(&desk.path("stopped")), &());
    assert!(format!("{:#}", other.err().unwrap()).contains("other data, settings or seed"));
}
