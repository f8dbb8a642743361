//! Every network on wgpu, against the CPU. `.ci/release` runs these on Mesa's software driver, which is slow.

use whyslide_store::Tensors;

use super::*;

/// Runs the line on each device, with the device's name for `DEVICE`.
fn on_both(desk: &Desk, line: &str) {
    for device in ["cpu", "gpu"] {
        let line = format!("{} --device {device}", line.replace("DEVICE", device));
        let ran = Ran::of(desk.command(&line).env("WHYSLIDE_PRECISION", "f32")).ok();
        assert_eq!(ran.err.contains("Using the GPU: "), device == "gpu", "{}", ran.err);
    }
}

#[track_caller]
fn assert_same_figures(desk: &Desk) {
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| desk.json(&format!("{device}/a/mitoses.json"))["figures"].clone());
    assert!(list(&cpu).len() >= 2 && list(&cpu).len() == list(&gpu).len(), "{cpu} {gpu}");
    for one in list(&cpu) {
        let is_near = |other: &Value, key: &str, most: f64| (number(&one[key]) - number(&other[key])).abs() <= most;
        let is_same =
            |other: &Value| is_near(other, "x", 0.2) && is_near(other, "y", 0.2) && is_near(other, "score", 2e-3);
        assert!(list(&gpu).iter().any(is_same), "{one} is not among {gpu}");
    }
}

/// Of the filters whose names start so: the two devices' differ far less than training moved them.
#[track_caller]
fn assert_same_steps(desk: &Desk, start: &[u8], prefix: &str) {
    let [start, cpu, gpu] = [start, &desk.bytes("cpu.model"), &desk.bytes("gpu.model")].map(|file| {
        let tensors = Tensors::parse(file).unwrap();
        let names = tensors.names().filter(|name| name.starts_with(prefix) && name.ends_with(".weight"));
        names.flat_map(|name| tensors.floats(name, tensors.shape(name).unwrap()).unwrap()).collect::<Vec<f32>>()
    });
    let distance = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from((a - b).abs())).sum::<f64>();
    let (apart, moved) = (distance(&cpu, &gpu), distance(&cpu, &start));
    println!("{prefix}: {apart} apart, after moving {moved}");
    assert!(apart < 0.05 * moved);
}

#[test]
fn auto_leaves_a_software_driver_alone() {
    let desk = Desk::new();
    desk.paint("a.png", 64, 0);
    let detect =
        |device: &str| desk.run(&format!("mitosis detect a.png --mpp 0.25 -o {device} --device {device}")).ok().err;
    // A real card may be passed over too, if it is slow.
    assert!(!(detect("gpu").contains("llvmpipe") && detect("auto").contains("Using the GPU")));
}

#[test]
fn the_default_detector_counts_and_learns_alike() {
    let desk = Desk::new();
    let painting = desk.paint("a.png", 500, 3);
    on_both(&desk, "mitosis detect a.png --mpp 0.25 -o DEVICE");
    assert_same_figures(&desk);

    let mitoses = painting.marks.iter().filter(|mark| mark.label == Label::Mitosis);
    let rows: String = mitoses.map(|mark| format!("{},{},mitosis\n", mark.at.x, mark.at.y)).collect();
    desk.write("marks/a.png", desk.bytes("a.png"));
    desk.write("marks/a.csv", format!("x,y,label\n{rows}"));
    on_both(
        &desk,
        "mitosis train marks --mpp 0.25 -o DEVICE.model --finder-steps 2 --classifier-steps 2 --learning-rate 0.002",
    );
    assert_same_steps(&desk, whyslide_starter::MITOSIS_MODEL, "finder.");
    assert_same_steps(&desk, whyslide_starter::MITOSIS_MODEL, "classifier.");
}

#[test]
fn faster_rcnn_counts_and_learns_alike() {
    let desk = Desk::new();
    paper::save(&desk, &paper::state_dict(2));
    desk.run(&format!("{} --threshold 0.3 --device cpu", paper::IMPORT)).ok();
    desk.paint("marks/a.png", 64, 1);
    on_both(&desk, "mitosis detect marks/a.png --mpp 0.25 --model model -o DEVICE");
    assert_same_figures(&desk);

    desk.write("marks/a.csv", "x,y,label\n30,34,mitosis\n");
    on_both(&desk, "mitosis train marks --mpp 0.25 --from model -o DEVICE.model --epochs 1");
    for part in ["backbone.", "rpn.", "roi_heads."] {
        assert_same_steps(&desk, &desk.bytes("model"), part);
    }
}

#[test]
fn each_region_method_learns_and_maps_alike() {
    for preset in ["spotlight", "paper", "clusters"] {
        let desk = Desk::new();
        regions::bags(&desk);
        // The same seed and fewer steps: the way from there is what the devices must agree on.
        desk.run(&format!("regions train data -o start --preset {preset} --epochs 1 --device cpu")).ok();
        on_both(&desk, &format!("regions train data -o DEVICE.model --preset {preset} --epochs 4"));
        assert_same_steps(&desk, &desk.bytes("start"), "");

        on_both(&desk, "regions map data/9.png --mpp 1 --model cpu.model -o DEVICE");
        let [cpu, gpu] = ["cpu", "gpu"].map(|device| regions::rows(&desk, &format!("{device}/9/regions.csv")));
        assert!(cpu.len() == 8 && cpu.iter().zip(&gpu).all(|(a, b)| (a[2] - b[2]).abs() < 2e-3), "{cpu:?} {gpu:?}");
    }
}
