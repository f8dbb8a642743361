//! What a model's file gives away, and what is said of files that are not models.

use whyslide_store::fingerprint;

use super::*;

/// The first 16 digits of a case name's hash, which is what version 0.3.0 stored.
fn case_hash(case: &str) -> String {
    fingerprint([case.as_bytes()])[..16].into()
}

#[test]
fn a_trained_model_holds_no_hash_of_a_case_name() {
    let desk = Desk::new();
    desk.dataset("marks", &["train"]);
    desk.run("mitosis train marks -o detector --finder-steps 0 --classifier-steps 0").ok();
    let detector = String::from_utf8_lossy(&desk.bytes("detector")).into_owned();
    for secret in ["painted0", &case_hash("painted0")] {
        assert!(!detector.contains(secret), "{secret}");
    }

    regions::bags(&desk);
    desk.run("regions train data -o mapper --epochs 1").ok();
    let mapper = String::from_utf8_lossy(&desk.bytes("mapper")).into_owned();
    for case in ["c0", "c1", "c2", "c3"] {
        assert!(!mapper.contains(&case_hash(case)), "{case}");
    }
}

#[test]
fn pytorch_weights_given_as_a_model_point_to_import() {
    let desk = Desk::new();
    desk.paint("a.png", 100, 0);
    let header = br#"{"conv1.weight":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
    desk.write("plain.safetensors", [&(header.len() as u64).to_le_bytes()[..], header, &[0; 4]].concat());
    desk.write("saved.pth", [b"PK\x03\x04", &[0; 26][..], b"saved/data.pkl"].concat());
    for file in ["plain.safetensors", "saved.pth"] {
        desk.run(&format!("mitosis detect a.png --mpp 0.25 -o out --model {file}"))
            .fails(1, &[file, "PyTorch weights", "mitosis import"]);
    }
}
