mod common;

use std::fs;

use common::{Page, tiled_tiff};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_slide::*;

const APERIO: &str = "Aperio Image Library v12\r\n(64x64) RAW|AppMag = 40|MPP = 0.25";

fn page<'a>(pixels: &'a RgbImage, description: &'a str) -> Page<'a> {
    Page { pixels, tile: 32, description, missing: &[] }
}

fn plain(width: u32, height: u32, level: u8) -> RgbImage {
    RgbImage::from_pixel(width, height, [level; 3].into())
}

fn with_file<T>(name: &str, bytes: &[u8], work: impl FnOnce(&std::path::Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    work(&folder.path().join(name))
}

#[test]
fn a_level_is_chosen_by_its_true_downsample_and_labels_are_never_levels() {
    // Each page has a grey of its own. The label has the shape of a level, and the levels are out of order.
    let (full, quarter, sixteenth, label, macro_image) =
        (plain(643, 483, 10), plain(160, 120, 40), plain(40, 30, 160), plain(80, 60, 200), plain(90, 20, 220));
    let pages = [
        page(&full, APERIO),
        page(&sixteenth, ""),
        page(&label, "Aperio Image Library\nlabel 80x60"),
        page(&quarter, ""),
        page(&macro_image, ""),
    ];
    with_file("a.svs", &tiled_tiff(&pages), |path| {
        let info = inspect(path, GivenScale::default()).unwrap();
        assert_eq!(
            (info.downsamples, info.mpp, info.scale_source),
            (vec![1., 4., 16.], Some(0.25), Some("Aperio's MPP"))
        );
        let slide = Slide::open(path, GivenScale::default()).unwrap();
        for (mpp, grey) in [(0.25, 10), (0.5, 10), (1., 10), (2., 40), (4., 40), (8., 160), (16., 160)] {
            assert_eq!(
                slide.read(slide.around(Point { x: 320., y: 240. }, Microns(mpp), 2)).unwrap()[(0, 0)][0],
                grey,
                "{mpp}"
            );
        }
    });
}

#[test]
fn further_planes_are_not_passed_over_in_silence() {
    let pixels = plain(40, 40, 9);
    let warning = |planes: &[Page]| {
        with_file("a.tif", &tiled_tiff(planes), |path| Slide::open(path, GivenScale::default()).unwrap().warning())
    };
    assert_eq!(warning(&[page(&pixels, APERIO)]), None);
    assert!(warning(&[page(&pixels, APERIO), page(&pixels, "")]).unwrap().contains("2 planes"));
}

#[test]
fn a_mark_stays_in_place_at_every_zoom() {
    // 1,031 px halves to 515, 257 and 128, so a ratio of sizes would move the far end by up to 7 px.
    let level = |factor: u32| {
        RgbImage::from_fn(1031 / factor, 256 / factor, |x, _| {
            [if (896..960).contains(&(x * factor)) { 0 } else { 255 }; 3].into()
        })
    };
    let levels = [1, 2, 4, 8].map(level);
    with_file("a.svs", &tiled_tiff(&levels.each_ref().map(|pixels| page(pixels, APERIO))), |path| {
        let slide = Slide::open(path, GivenScale::default()).unwrap();
        for mpp in [0.25, 0.7, 1., 2.2, 4., 5.] {
            let picture = slide.read(slide.whole(Microns(mpp))).unwrap();
            let darkness = |x: u32| f64::from(255 - picture[(x, picture.height() / 2)][0]);
            let centre = (0..picture.width()).map(|x| darkness(x) * (f64::from(x) + 0.5)).sum::<f64>()
                / (0..picture.width()).map(darkness).sum::<f64>();
            assert!((centre * mpp / 0.25 - 928.).abs() < 1., "{mpp}: {}", centre * mpp / 0.25);
        }
    });
}

#[test]
fn tiles_join_up_and_missing_ones_are_glass() {
    let pixels = RgbImage::from_fn(100, 70, |x, y| [x as u8, y as u8, (x ^ y) as u8].into());
    with_file("a.svs", &tiled_tiff(&[Page { missing: &[1, 11], ..page(&pixels, APERIO) }]), |path| {
        let slide = Slide::open(path, GivenScale::default()).unwrap();
        for (x, y, found) in slide.read(slide.whole(Microns(0.25))).unwrap().enumerate_pixels() {
            assert_eq!(found.0, if [1, 11].contains(&(y / 32 * 4 + x / 32)) { [GLASS; 3] } else { pixels[(x, y)].0 });
        }
    });
}

#[test]
fn ome_gives_each_axis_its_own_scale_and_channels_are_refused() {
    let ome = |extra: &str| {
        format!(
            r#"<OME><Image><Pixels SizeX="50" PhysicalSizeX="250" PhysicalSizeXUnit="nm" PhysicalSizeY="0.5" PhysicalSizeYUnit="µm" {extra}/></Image></OME>"#
        )
    };
    let open = |extra: &str| {
        with_file("a.ome.tif", &tiled_tiff(&[page(&plain(50, 40, 9), &ome(extra))]), |path| {
            Slide::open(path, GivenScale::default())
        })
    };
    let slide = open("SizeC=\"3\"").unwrap();
    assert_eq!(
        (slide.scale(), slide.whole(Microns(0.5)).width, slide.whole(Microns(0.5)).height),
        (Scale { x: 0.25, y: 0.5 }, 25, 40)
    );
    assert!(open("SizeC=\"7\"").err().unwrap().to_string().contains("7 separate channels"));
}

/// Set `WHYSLIDE_FUZZ` to a number of rounds for a longer run.
#[test]
fn mutated_slides_never_panic() {
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(1500, |rounds| rounds.parse().unwrap());
    let (large, small, rng) = (plain(40, 24, 0), plain(20, 12, 0), &mut ChaCha8Rng::seed_from_u64(0));
    let sound = tiled_tiff(&[Page { tile: 16, ..page(&large, APERIO) }, Page { tile: 16, ..page(&small, "") }]);
    // The pixels are zero, so this aims at the headers.
    let targets: Vec<usize> =
        (4..sound.len() - 4).filter(|&at| sound[at - 3..=at].iter().any(|&byte| byte != 0)).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.svs");
    for round in 0..rounds {
        let mut bytes = sound.clone();
        for _ in 0..rng.random_range(1..4) {
            bytes[*targets.choose(rng).unwrap()] =
                *[0, 1, 2, 3, 4, 5, 6, 7, 8, 16, 127, 255, rng.random()].choose(rng).unwrap();
        }
        fs::write(&path, bytes).unwrap();
        let read = || {
            let slide = Slide::open(&path, GivenScale { mpp: Some(0.25), overrides: true })?;
            [0.25, 2.]
                .into_iter()
                .try_for_each(|mpp| slide.read(slide.around(Point { x: 20., y: 12. }, Microns(mpp), 48)).map(drop))
        };
        assert!(std::panic::catch_unwind(|| read().is_ok()).is_ok(), "round {round}");
    }
}
