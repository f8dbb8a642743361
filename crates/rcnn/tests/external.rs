//! Against torchvision, on real tiles, with the COCO-trained backbone.

use std::{env, fs, process::Command};

use whyslide_nn::{Frozen, Normalisation, Sgd, Weights, coco_resnet50, image_batch};
use whyslide_rcnn::{Architecture, FEATURES, Rect, backbone_in, detect, is_fixed, losses, read_state_dict};
use whyslide_store::{Precision, Tensors};

fn stored(weights: &Weights) -> Tensors {
    let mut tensors = Tensors::default();
    weights.store(&mut tensors, "", Precision::Single);
    tensors
}

fn floats(tensors: &Tensors, name: &str) -> Vec<f32> {
    tensors.floats(name, tensors.shape(name).unwrap()).unwrap()
}

fn max_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

fn compare(tile: u32, input: u32, classes: usize) {
    let folder = tempfile::tempdir().unwrap();
    let backbone = stored(&backbone_in(coco_resnet50(|_| ()).unwrap()).unwrap());
    let format = whyslide_store::Format { kind: "backbone", version: 1 };
    fs::write(folder.path().join("backbone"), backbone.encode(format, &()).unwrap()).unwrap();
    let mut python = Command::new("python");
    python.env("PYTHONPATH", "../../benches").arg("tests/reference.py").arg(env::var("WHYSLIDE_DATA").unwrap());
    python
        .arg(folder.path().join("backbone"))
        .arg(folder.path())
        .args([tile, input, classes as u32].map(|n| n.to_string()));
    assert!(python.status().unwrap().success());
    let expected = read_state_dict(&folder.path().join("found.safetensors")).unwrap();
    let state = read_state_dict(&folder.path().join("weights.pth")).unwrap();
    let (architecture, weights) = Architecture::import(state, tile, input, Some(classes - 1)).unwrap();
    let pixels = expected.bytes("pixels").unwrap();
    let side = tile as usize;
    let batch = |pixels: &[u8]| image_batch(pixels, side, side, Normalisation::IMAGENET);

    let net = Frozen::new(&weights);
    for (index, pixels) in pixels.chunks(side * side * 3).enumerate() {
        let found = detect(&net, &architecture, batch(pixels));
        let theirs = floats(&expected, &format!("detections.{index}"));
        assert!(found.len() > 10 && found.len() * (5 + FEATURES) == theirs.len(), "{} boxes", found.len());
        let mut worst = [0f32; 3];
        for theirs in theirs.chunks(5 + FEATURES) {
            // Scores that nearly tie may come in either order.
            let ours = found.iter().min_by_key(|one| max_difference(&one.rect.0, &theirs[..4]).to_bits()).unwrap();
            let errors = [
                max_difference(&ours.rect.0, &theirs[..4]),
                (ours.score - theirs[4]).abs(),
                max_difference(&ours.features, &theirs[5..]),
            ];
            // Each is checked here, because `max` would drop a NaN.
            assert!(errors[0] < 0.1 && errors[1] < 1e-3 && errors[2] < 1e-3, "{errors:?}");
            worst = [0, 1, 2].map(|part| worst[part].max(errors[part]));
        }
        println!("{} detections: boxes, scores and fc7 are within {worst:?}", found.len());
    }

    let truth =
        ["truth.0", "truth.1"].map(|name| floats(&expected, name).as_chunks().0.iter().copied().map(Rect).collect());
    let mut trainer = Sgd::new(weights.clone(), is_fixed, 1e-3);
    let mut step = |step: usize, tolerance: f32| {
        let first = &mut |_, count| (0..count).collect();
        let ours = trainer.step(|net| losses(net, &architecture, batch(pixels), &truth, first)).unwrap();
        let theirs = floats(&expected, &format!("losses.{step}"));
        println!("losses {ours:?}, theirs {theirs:?}");
        assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() < tolerance * theirs));
        [trainer.velocities(), trainer.weights()].map(|weights| stored(&weights))
    };
    let [gradients, learnt] = step(0, 1e-3);
    let start = stored(&weights);
    let mut worst = 0f32;
    for name in start.names() {
        if expected.contains(&format!("gradient.{name}")) {
            let ours = floats(&gradients, name);
            let theirs = floats(&expected, &format!("gradient.{name}"));
            let length = |values: &mut dyn Iterator<Item = f32>| {
                values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt()
            };
            let error = length(&mut ours.iter().zip(&theirs).map(|(a, b)| a - b))
                / length(&mut theirs.iter().copied()).max(1e-12);
            assert!(error < 0.01, "the gradient of {name} is off by {error}");
            worst = worst.max(error as f32);
        } else {
            assert!(floats(&learnt, name) == floats(&start, name), "{name} is fixed in torchvision");
        }
    }
    println!("gradients are within {worst} of their length");
    // The first step's rounding may change a few of the second's proposals.
    step(1, 0.02);
}

#[test]
#[ignore = "needs the real data, torchvision and a download"]
fn detection_and_training_match_torchvision() {
    compare(512, 512, 2);
}

#[test]
#[ignore = "needs the real data, torchvision and a download"]
fn a_resized_and_padded_tile_with_several_classes_matches_torchvision() {
    compare(300, 400, 3);
}
