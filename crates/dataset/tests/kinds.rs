//! The column `exhaustive` and the table `kinds.csv`.

use std::fs;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{MarkOptions, MarkedImage, read_marked_images};

const IMAGES: &str = "image\na.png\nb.png\nc.png\n";
const POINTS: &str =
    "image,x,y,label\na.png,1,1,mitosis\nb.png,1,1,mitosis\nb.png,5,5,mitosis\nc.png,1,1,non-mitosis\n";
const KINDS: &str =
    "image,atypical,form_1,form_2\na.png,1,AMF bipolar assymetric,Metaphase\nb.png,no,,\ngone.png,0,,\n";

fn read(images: &str, kinds: impl AsRef<[u8]>) -> Result<Vec<MarkedImage>, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("images.csv", images), ("points.csv", POINTS), ("a.png", ""), ("b.png", ""), ("c.png", "")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    fs::write(folder.path().join("kinds.csv"), kinds).unwrap();
    let found = read_marked_images(folder.path(), &MarkOptions::default());
    found.map(|found| found.images).map_err(|error| format!("{error:#}"))
}

#[test]
fn images_are_exhaustive_unless_the_listing_says_no() {
    let flags = |images: &str| read(images, KINDS).map(|all| all.iter().map(|one| one.exhaustive).collect::<Vec<_>>());
    assert_eq!(flags(IMAGES).unwrap(), [true; 3]);
    for (yes, no) in [("1", "0"), ("TRUE", "False"), ("yes", "No"), ("1.0", "0.0")] {
        let listing = format!("image,Exhaustive\na.png,{yes}\nb.png,{no}\nc.png,\n");
        assert_eq!(flags(&listing).unwrap(), [true, false, true]);
    }
    let error = flags("image,exhaustive\na.png,partly\nb.png,1\nc.png,1\n").unwrap_err();
    assert!(error.contains("line 2") && error.contains("partly"), "{error}");
}

#[test]
fn kinds_give_atypia_and_each_readers_form() {
    let images = read(IMAGES, KINDS).unwrap();
    let targets = |index: usize| images[index].kind.as_ref().map(|kind| kind.targets().to_vec());
    assert_eq!(targets(0), Some([1., 0., 0.5, 0., 0., 0.5, 0., 0., 0.].map(Some).to_vec()));
    assert_eq!(targets(1), Some([vec![Some(0.)], vec![None; 8]].concat()));
    assert_eq!(targets(2), None);
}

#[test]
fn an_unclear_kind_is_refused_with_its_line() {
    for (row, cause) in
        [("c.png,1,,", "no marked mitosis"), ("a.png,0,,", "twice"), ("b.png,,,", "empty"), ("b.png,0,odd,", "odd")]
    {
        let error = read(IMAGES, format!("image,atypical,form_1,form_2\na.png,1,,\n{row}\n")).unwrap_err();
        assert!(error.contains("kinds.csv, line 3") && error.contains(cause), "{error}");
    }
}

#[test]
fn mutated_kinds_are_read_or_refused_by_name() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for _ in 0..200 {
        let mut bytes = KINDS.as_bytes().to_vec();
        bytes[rng.random_range(0..KINDS.len())] = rng.random();
        if let Err(error) = read(IMAGES, bytes) {
            assert!(error.contains("kinds.csv"), "{error}");
        }
    }
}
