//! Files of painted pixels from the real writers. `python tests/external/writers.py crates/slide/tests/files` makes
//! them again.

#[path = "common/writers.rs"]
mod writers;

use std::{fs, path::PathBuf};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_slide::{GivenScale, Point, Pyramid, read_mask};

fn files() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/files")
}

#[test]
fn every_writer_gives_the_source_pixels() {
    assert_eq!(writers::cases(&files()).len(), 21);
    writers::assert_pixels_match(&files());
}

#[test]
fn damage_is_refused() {
    writers::assert_damage_is_refused(&files(), 40);
}

#[test]
fn a_mask_with_a_wrong_checksum_is_refused() {
    let case = writers::cases(&files()).into_iter().find(|case| case.file == "cmyk-deflate.tif").unwrap();
    let mut bytes = fs::read(files().join(&case.file)).unwrap();
    assert_eq!(read_mask(&files().join(&case.file)).unwrap().size, (84, 70));
    bytes[case.chunk.end - 1] ^= 1;
    let mask = tempfile::NamedTempFile::new().unwrap();
    fs::write(&mask, bytes).unwrap();
    assert!(read_mask(mask.path()).err().unwrap().to_string().contains("damaged"));
}

/// Set `WHYSLIDE_FUZZ` to a number of rounds for a longer run.
#[test]
fn mutated_files_never_panic() {
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(2000, |rounds| rounds.parse().unwrap());
    let cases = writers::cases(&files());
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tif");
    for round in 0..rounds {
        let case = cases.choose(rng).unwrap();
        let mut bytes = fs::read(files().join(&case.file)).unwrap();
        // Writers put their directories at the start or the end, and a chunk starts with its own header.
        let headers = [0..400, bytes.len() - 900..bytes.len(), case.chunk.start..case.chunk.start + 100];
        for _ in 0..rng.random_range(1..4) {
            let header = headers.choose(rng).unwrap().clone();
            bytes[rng.random_range(header)] = *[0, 1, 2, 3, 5, 8, b'0', b'9', 255, rng.random()].choose(rng).unwrap();
        }
        fs::write(&path, bytes).unwrap();
        let read = || {
            let pyramid = Pyramid::open(&path, GivenScale::default())?;
            let at = |step| pyramid.read_for_display(Point { x: 0., y: 0. }, [step; 2], [80, 80]);
            at(1.).and(at(2.))
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).is_ok(), "round {round}, {}", case.file);
    }
}
