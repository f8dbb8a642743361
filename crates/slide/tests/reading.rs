use std::{fs, io::Cursor, path::PathBuf};

use image::{DynamicImage, ImageEncoder, ImageFormat, Rgb, Rgba, RgbaImage};
use tempfile::TempDir;
use tiff::{
    encoder::{Rational, TiffEncoder, colortype::RGB8},
    tags::ResolutionUnit,
};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::*;

const GIVEN: GivenScale = GivenScale { mpp: Some(0.25), overrides: false };

fn pattern(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([(x * 7 + y) as u8, (x * y) as u8, (y * 5) as u8]))
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn file(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("image.dat");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn pixels(bytes: &[u8]) -> anyhow::Result<RgbImage> {
    let (_folder, path) = file(bytes);
    let slide = Slide::open(&path, GIVEN)?;
    slide.read(slide.whole(Microns(0.25)))
}

#[test]
fn lossless_files_give_their_pixels_back() {
    let deep = DynamicImage::from(pattern(50, 31)).into_rgb16();
    for format in [ImageFormat::Png, ImageFormat::Tiff] {
        assert!(pixels(&encoded(pattern(50, 31), format)).unwrap() == pattern(50, 31));
        assert!(pixels(&encoded(deep.clone(), format)).unwrap() == pattern(50, 31));
    }
}

#[test]
fn a_rotation_tag_is_applied() {
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::png::PngEncoder::new(&mut bytes);
    // One tag: orientation 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    pattern(50, 31).write_with_encoder(encoder).unwrap();
    assert!(pixels(&bytes).unwrap() == image::imageops::rotate90(&pattern(50, 31)));
}

#[test]
fn transparency_is_glass() {
    let clear = RgbaImage::from_pixel(4, 4, Rgba([0, 0, 0, 0]));
    assert!(pixels(&encoded(clear, ImageFormat::Png)).unwrap().iter().all(|&value| value == GLASS));
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Tiff] {
        let whole = encoded(pattern(120, 90), format);
        assert_eq!(pixels(&whole).unwrap().dimensions(), (120, 90));
        for percent in 1..100 {
            let error = pixels(&whole[..whole.len() * percent / 100])
                .err()
                .unwrap_or_else(|| panic!("{format:?} at {percent}%"));
            assert!(error.to_string().contains("cut short"), "{format:?} at {percent}%: {error:#}");
        }
    }
}

#[test]
fn a_file_without_its_end_marker_is_refused_and_bytes_after_it_are_not() {
    for format in [ImageFormat::Jpeg, ImageFormat::Png] {
        let whole = encoded(pattern(120, 90), format);
        assert!(pixels(&whole[..whole.len() - 2]).unwrap_err().to_string().contains("cut short"), "{format:?}");
        assert!(pixels(&[&whole[..], b"\0\0a camera's notes"].concat()).unwrap() == pixels(&whole).unwrap());
    }
}

#[test]
fn a_png_with_any_byte_changed_is_refused() {
    let whole = encoded(pattern(16, 12), ImageFormat::Png);
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 4;
        assert!(pixels(&bytes).is_err(), "byte {at}");
    }
}

#[test]
fn a_png_whose_data_was_damaged_before_its_crc_was_computed_is_refused() {
    let png = |flipped: u8| {
        let mut stream = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
        std::io::Write::write_all(&mut stream, &[0, 1, 2, 3]).unwrap();
        let mut data = stream.finish().unwrap();
        let last_sample = data.len() - 5;
        data[last_sample] ^= flipped;
        let mut bytes = Vec::new();
        png::Encoder::new(&mut bytes, 3, 1).write_header().unwrap().write_chunk(png::chunk::IDAT, &data).unwrap();
        bytes
    };
    assert_eq!(pixels(&png(0)).unwrap()[(2, 0)].0, [3; 3]);
    assert!(pixels(&png(8)).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let mut vast = encoded(pattern(8, 8), ImageFormat::Jpeg);
    let frame = vast.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    vast[frame + 5..frame + 9].fill(0xF0);
    for (bytes, message) in [(&b""[..], "is empty"), (b"x,y\n1,2\n", "not a JPEG, PNG"), (&vast, "past the limit")] {
        assert!(pixels(bytes).unwrap_err().to_string().contains(message), "{message}");
    }
}

#[test]
fn only_a_microscopes_resolution_counts_as_a_scale() {
    for (unit, pixels_per_unit, mpp) in [
        (ResolutionUnit::Centimeter, 40_000, Some(0.25)),
        (ResolutionUnit::Inch, 50_800, Some(0.5)),
        (ResolutionUnit::Inch, 72, None),
        (ResolutionUnit::Inch, 4800, None),
        (ResolutionUnit::None, 40_000, None),
    ] {
        let mut bytes = Cursor::new(Vec::new());
        let mut tiff = TiffEncoder::new(&mut bytes).unwrap();
        let mut image = tiff.new_image::<RGB8>(6, 4).unwrap();
        image.resolution(unit, Rational { n: pixels_per_unit, d: 1 });
        image.write_data(&pattern(6, 4)).unwrap();
        let (_folder, path) = file(bytes.get_ref());
        assert_eq!(inspect(&path, GivenScale::default()).unwrap().mpp, mpp);
        assert_eq!(
            Slide::open(&path, GivenScale::default()).is_err_and(|error| error
                .downcast_ref::<SettingError>()
                .unwrap()
                .settings
                == [Setting::Mpp]),
            mpp.is_none()
        );
    }
}

#[test]
fn a_pixel_is_the_same_in_any_view_and_outside_is_glass() {
    let slide = Slide::from_pixels(pattern(200, 160), Scale { x: 0.2274, y: 0.26 });
    for pixel in [Microns(0.5), Microns(0.15)] {
        let whole = slide.read(slide.whole(pixel)).unwrap();
        let origin = slide.scale().shifted(Point { x: 0., y: 0. }, Microns(pixel.0 * 13.), Microns(pixel.0 * -8.));
        for (x, y, found) in slide.read(View { origin, pixel, width: 40, height: 30 }).unwrap().enumerate_pixels() {
            match y {
                0..4 => assert_eq!(found.0, [GLASS; 3]),
                4..8 => {}
                _ => assert!(found.0.iter().zip(whole[(x + 13, y - 8)].0).all(|(a, b)| a.abs_diff(b) <= 1)),
            }
        }
    }
}

#[test]
fn tissue_is_told_from_glass_and_ink() {
    let stripes = [
        [230, 150, 200],
        [240, 222, 236],
        [90, 60, 140],
        [244, 244, 246],
        [30, 30, 30],
        [40, 150, 90],
        [40, 80, 190],
        [0, 0, 0],
    ];
    let image = RgbImage::from_fn(800, 100, |x, _| Rgb(stripes[x as usize / 100]));
    let tissue = Tissue::of(&Slide::from_pixels(image, Scale::square(4.))).unwrap();
    assert!((tissue.area_mm2() - 3. * 0.16).abs() < 0.015, "{}", tissue.area_mm2());
    assert!((tissue.area_within_mm2(Point { x: 50., y: 0. }, Point { x: 150., y: 50. }) - 0.08).abs() < 1e-9);
}

#[test]
fn faint_texture_is_tissue_and_tinted_glass_red_ink_and_specks_are_not() {
    let area = |colour: fn(u32, u32) -> [u8; 3]| {
        Tissue::of(&Slide::from_pixels(RgbImage::from_fn(250, 250, |x, y| Rgb(colour(x, y))), Scale::square(4.)))
            .unwrap()
    };
    assert!(area(|x, y| [240, 230 + ((x + y) % 2) as u8 * 6, 240]).area_mm2() > 0.99);
    assert!(area(|x, y| [80 + (x * y % 3) as u8 * 20, 85 + (x * y % 3) as u8 * 20, 180]).area_mm2() > 0.9);
    assert_eq!([area(|_, _| [240, 235, 241]), area(|_, _| [220, 50, 60])].map(|tissue| tissue.area_mm2()), [0.; 2]);
    let speck = area(|x, y| if (x / 4, y / 4) == (9, 9) { [120, 60, 150] } else { [245; 3] });
    assert!(speck.area_mm2() > 0. && !speck.holds(Point { x: 38., y: 38. }));
    assert!(area(|x, y| [100 + ((x + y) % 2) as u8 * 40; 3]).is_grey && area(|_, _| [150, 100, 40]).is_foreign);
}
