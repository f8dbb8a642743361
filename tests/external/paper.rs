use std::fs;

use whyslide::mitosis::paper::{
    Rect,
    scoring::{Boxes, mean_average_precision},
};

use super::*;

fn made(job: &str, given: Option<PathBuf>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    output(Command::new("python").args(["tests/external/paper.py", job]).args(given).arg(folder.path()));
    folder
}

#[test]
#[ignore = "needs pycocotools"]
fn mean_average_precision_is_that_of_pycocotools() {
    type Image = (Vec<[f32; 4]>, Vec<([f32; 4], f32)>);
    let file = fs::read(made("precision", None).path().join("boxes.json")).unwrap();
    let (theirs, images): (f64, Vec<Image>) = serde_json::from_slice(&file).unwrap();
    let rect = |[x, y, width, height]: [f32; 4]| Rect([x, y, x + width, y + height]);
    let boxes = |(truth, mut found): Image| {
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        let found = found.into_iter().map(|(edges, score)| (rect(edges), score)).collect();
        Boxes { found, truth: truth.into_iter().map(rect).collect(), area_mm2: 0. }
    };
    let ours = mean_average_precision(&images.into_iter().map(boxes).collect::<Vec<_>>());
    assert!((0.1..0.9).contains(&theirs) && (ours - theirs).abs() < 1e-9, "{ours} is not {theirs}");
}

#[test]
#[ignore = "needs torchvision"]
fn every_way_of_saving_a_network_imports_alike() {
    let folder = made("saved", None);
    let import =
        |name: &str| whyslide(&format!("mitosis import {name} -o model")).current_dir(&folder).output().unwrap();
    let hash = |name: &str| {
        let ran = import(name);
        assert!(ran.status.success(), "{name}: {ran:?}");
        whyslide_store::file_fingerprint(&folder.path().join("model")).unwrap()
    };
    let plain = hash("plain.safetensors");
    for name in ["legacy.pth", "checkpoint.pth", "whole.pth", "half.pth"] {
        assert_eq!(hash(name), plain, "{name}");
    }
    assert!(String::from_utf8_lossy(&import("v2.pth").stderr).contains("fasterrcnn_resnet50_fpn_v2"));
}

#[test]
#[ignore = "needs the real data and a download"]
fn table_one_is_rehearsed_on_the_real_annotations() {
    let folder = made("midogpp", Some(data("")));
    let table = json(whyslide("mitosis reproduce . -o out --rehearse").current_dir(&folder));
    assert_eq!(["test_images", "training_images", "left_out"].map(|key| number(&table[key])), [111., 370., 22.]);
    let tumours = table["tumours"].as_array().unwrap();
    assert_eq!((tumours.len(), tumours[0]["tumour"].as_str()), (7, Some("canine cutaneous mast cell tumor")));
    let folds = |tumour: &serde_json::Value| tumour["folds"].as_array().unwrap().clone();
    assert!(tumours.iter().all(|tumour| folds(tumour).len() == 5));
    assert!(
        tumours.iter().flat_map(folds).map(|counts| number(&counts["hits"]) + number(&counts["missed"])).sum::<f64>()
            > 0.
    );

    let refused = whyslide("mitosis reproduce . -o out").current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("other settings"), "{refused:?}");
}
