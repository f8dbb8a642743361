//! Checks a folder of files that `tests/external/writers.py` wrote.

use std::{fs, path::Path};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_slide::{GivenScale, Point, Pyramid, RgbImage};

/// What a disk or a network loses at once.
const SECTOR: usize = 4096;

pub struct Case {
    pub file: String,
    pub is_exact: bool,
    pub damage: String,
    /// Where the first tile or strip is in the file.
    pub chunk: std::ops::Range<usize>,
}

pub fn cases(folder: &Path) -> Vec<Case> {
    let case = |line: &str| {
        let [file, exact, damage, offset, length] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let [offset, length] = [offset, length].map(|number| number.parse::<usize>().unwrap());
        Case { file: file.into(), is_exact: exact == "1", damage: damage.into(), chunk: offset..offset + length }
    };
    fs::read_to_string(folder.join("cases.csv")).unwrap().lines().skip(1).map(case).collect()
}

/// The whole image, reduced by `factor`.
pub fn reduced(path: &Path, factor: u32) -> anyhow::Result<RgbImage> {
    let pyramid = Pyramid::open(path, GivenScale::default())?;
    let size = <[u32; 2]>::from(pyramid.size()).map(|side| side / factor);
    pyramid.read_for_display(Point { x: 0., y: 0. }, [factor.into(); 2], size)
}

pub fn mean_difference(found: &RgbImage, expected: &RgbImage) -> f64 {
    assert_eq!(found.dimensions(), expected.dimensions());
    found.iter().zip(expected.iter()).map(|(a, b)| f64::from(a.abs_diff(*b))).sum::<f64>() / found.len() as f64
}

/// Lossy compression is off by a few grey levels on average, and a wrong colour space by more than twenty.
pub fn assert_pixels_match(folder: &Path) {
    let mut faults = Vec::new();
    for case in cases(folder) {
        for (factor, allowed) in [(1, if case.is_exact { 0. } else { 5. }), (2, 7.)] {
            let source = reduced(&folder.join("source.png"), factor).unwrap();
            match reduced(&folder.join(&case.file), factor).map(|found| mean_difference(&found, &source)) {
                Ok(difference) if difference <= allowed => {}
                other => faults.push(format!(
                    "{} at 1/{factor}: {:?}",
                    case.file,
                    other.map_err(|cause| format!("{cause:#}"))
                )),
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(reduced(&folder.join("mislabelled.tif"), 1).unwrap_err().to_string().contains("rgbjpeg"));
}

/// Damage must be refused, unless it happens to leave the pixels as they were.
pub fn assert_damage_is_refused(folder: &Path, rounds: usize) {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("damaged.tif");
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let mut faults = Vec::new();
    for Case { file, damage, chunk, .. } in cases(folder).into_iter().filter(|case| case.damage != "none") {
        let sound = fs::read(folder.join(&file)).unwrap();
        let pixels = reduced(&folder.join(&file), 1).unwrap();
        let mut check = |what: &str, may_be_harmless: bool, spoil: &mut dyn FnMut(&mut [u8])| {
            let mut bytes = sound.clone();
            spoil(&mut bytes[chunk.clone()]);
            fs::write(&path, bytes).unwrap();
            match reduced(&path, 1) {
                Err(error) if error.to_string().contains("damaged") => {}
                Ok(found) if may_be_harmless && found == pixels => {}
                other => faults.push(format!("{file}, {what}: {:?}", other.map(drop))),
            }
        };
        let length = chunk.len();
        check("all zeroed", false, &mut |bytes| bytes.fill(0));
        if damage.contains("end") {
            check("its end zeroed", false, &mut |bytes| bytes[length - 8..].fill(0));
        }
        for _ in 0..rounds {
            if length > SECTOR {
                check("a sector zeroed", false, &mut |bytes| {
                    bytes[rng.random_range(0..length - SECTOR)..][..SECTOR].fill(0)
                });
            }
            if damage.contains("runs") {
                check("a quarter zeroed", true, &mut |bytes| {
                    bytes[rng.random_range(0..length / 2)..][..length / 4].fill(0)
                });
            }
            if damage.contains("bits") {
                check("a bit flipped", true, &mut |bytes| {
                    bytes[rng.random_range(0..length)] ^= 1 << rng.random_range(0..8)
                });
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
