mod common;

use std::fs;

use common::{Page, tiled_tiff, tiled_tiff_with};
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
    let full = plain(643, 483, 10);
    let quarter = plain(160, 120, 40);
    let sixteenth = plain(40, 30, 160);
    let label = plain(80, 60, 200);
    let macro_image = plain(90, 20, 220);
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

#[test]
fn tiles_missing_from_reduced_levels_are_redrawn_from_the_finer_ones() {
    let levels = [(256, 10), (128, 40), (64, 70)].map(|(side, grey)| plain(side, side, grey));
    // The top left tile is missing from both reduced levels. The bottom right one is missing from the full resolution too.
    let pages = [
        Page { missing: &[54, 55, 62, 63], ..page(&levels[0], APERIO) },
        Page { missing: &[0, 15], ..page(&levels[1], "") },
        Page { missing: &[0, 3], ..page(&levels[2], "") },
    ];
    with_file("a.svs", &tiled_tiff(&pages), |path| {
        let pyramid = Pyramid::open(path, GivenScale::default()).unwrap();
        let picture = pyramid.read_for_display(Point { x: 0., y: 0. }, [4.; 2], [64, 64]).unwrap();
        let greys = [(8, 8), (24, 8), (48, 8), (40, 40), (56, 56)].map(|place| picture[place][0]);
        assert_eq!(greys, [10, 40, 70, 40, GLASS]);
    });
}

#[test]
fn an_orientation_tag_turns_a_picture_but_not_a_slide() {
    let pixels = RgbImage::from_fn(100, 70, |x, y| [x as u8, y as u8, 0].into());
    let part = |description: &str, orientation: u8| {
        with_file("a.tif", &tiled_tiff_with(&[page(&pixels, description)], 3, orientation.into()), |path| {
            let pyramid = Pyramid::open(path, GivenScale::default()).unwrap();
            (pyramid.size(), pyramid.read_for_display(Point { x: 9., y: 20. }, [1.; 2], [50, 40]).unwrap())
        })
    };
    for orientation in 1..=8 {
        let mut upright = image::DynamicImage::from(pixels.clone());
        upright.apply_orientation(image::metadata::Orientation::from_exif(orientation).unwrap());
        let expected = ((upright.width(), upright.height()), upright.crop_imm(9, 20, 50, 40).into_rgb8());
        assert!(part("", orientation) == expected, "{orientation}");
        assert!(part(APERIO, orientation) == part("", 1), "{orientation}");
    }
}

#[test]
fn a_magnification_is_no_scale_but_can_contradict_one() {
    let mpp = |description: &str, mpp: Option<f64>, overrides: bool| {
        with_file("a.svs", &tiled_tiff(&[page(&plain(50, 40, 9), description)]), |path| {
            inspect(path, GivenScale { mpp, overrides }).map(|info| info.mpp).map_err(|error| error.to_string())
        })
    };
    let ome = r#"<OME><Instrument><Objective NominalMagnification="40"/></Instrument><Image><Pixels SizeX="50"/></Image></OME>"#;
    for forty in ["Aperio Image Library v12\r\n50x40|AppMag = 40", ome] {
        assert_eq!(mpp(forty, None, false), Ok(None));
        for real in [0.17, 0.2274, 0.263] {
            assert_eq!(mpp(forty, Some(real), false), Ok(Some(real)));
        }
        for wrong in [0.125, 0.44, 0.5] {
            assert!(mpp(forty, Some(wrong), false).unwrap_err().contains("states 40×"));
            assert_eq!(mpp(forty, Some(wrong), true), Ok(Some(wrong)));
        }
    }
    // Some scanners call 0.24 µm/px 20×, so a stated scale is trusted over the magnification.
    assert_eq!(mpp("Motic V1.0.0 50x40|AppMag = 20|MPP = 0.24", Some(0.24), false), Ok(Some(0.24)));
    assert_eq!(mpp("Motic V1.0.0 50x40|AppMag = 40|MPP = 0.2274", None, false), Ok(Some(0.2274)));
}

/// Set `WHYSLIDE_FUZZ` to a number of rounds for a longer run.
#[test]
fn mutated_slides_never_panic() {
    let rounds = std::env::var("WHYSLIDE_FUZZ").map_or(1500, |rounds| rounds.parse().unwrap());
    let [large, small] = [plain(40, 24, 0), plain(20, 12, 0)];
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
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
