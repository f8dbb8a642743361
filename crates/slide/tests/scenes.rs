//! Files with several images: which are scenes, which are levels or labels, and which are colours.

mod common;

use common::{Page, tiled_tiff, tiled_tiff_with};
use image::imageops::{self, FilterType};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_slide::{GLASS, GivenScale, Info, Point, Pyramid, RgbImage, inspect};

const FINE: &str = r#"PhysicalSizeX="0.25" PhysicalSizeY="0.25""#;
const HALF: &str = r#"PhysicalSizeX="0.5" PhysicalSizeY="0.5""#;

/// Bright blotches, which differ for each seed.
fn tissue(width: u32, height: u32, seed: u64) -> RgbImage {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let blotches = RgbImage::from_fn(12, 12, |_, _| [(); 3].map(|()| rng.random_range(90..250)).into());
    imageops::resize(&blotches, width, height, FilterType::Triangle)
}

fn halved(pixels: &RgbImage) -> RgbImage {
    imageops::resize(pixels, pixels.width() / 2, pixels.height() / 2, FilterType::Nearest)
}

/// The XML for images of these names, pixels and attributes, whose planes follow each other in the file.
fn ome(images: &[(&str, &RgbImage, &str)]) -> String {
    let image = |(name, pixels, more): &(&str, &RgbImage, &str)| {
        let (width, height) = pixels.dimensions();
        format!(r#"<Image Name="{name}"><Pixels SizeX="{width}" SizeY="{height}" SizeC="3" {more}/></Image>"#)
    };
    format!("<OME>{}</OME>", images.iter().map(image).collect::<String>())
}

fn pages<'a>(description: &'a str, images: &[&'a RgbImage]) -> Vec<Page<'a>> {
    let descriptions = std::iter::once(description).chain(std::iter::repeat(""));
    let page = |(&pixels, description)| Page { pixels, tile: 32, description, missing: &[] };
    images.iter().zip(descriptions).map(page).collect()
}

fn open(bytes: &[u8]) -> Result<(Pyramid, Info), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let pyramid = Pyramid::open(file.path(), GivenScale::default()).map_err(|error| error.to_string())?;
    Ok((pyramid, inspect(file.path(), GivenScale::default()).unwrap()))
}

fn open_ome(images: &[(&str, &RgbImage, &str)]) -> Result<(Pyramid, Info), String> {
    open(&tiled_tiff(&pages(&ome(images), &images.iter().map(|image| image.1).collect::<Vec<_>>())))
}

/// The slide must be these scenes, the first at its corner, and otherwise glass.
#[track_caller]
fn assert_scenes(pyramid: &Pyramid, expected: &[&RgbImage]) {
    let scenes = pyramid.scenes();
    let sizes: Vec<_> = scenes.iter().map(|scene| (scene.width, scene.height)).collect();
    assert_eq!(sizes, expected.iter().map(|pixels| pixels.dimensions()).collect::<Vec<_>>());
    assert_eq!((scenes[0].x, scenes[0].y), (0, 0));
    assert!(scenes.windows(2).all(|pair| pair[1].x >= pair[0].x + pair[0].width + 512));
    let mut whole = RgbImage::from_pixel(pyramid.size().0, pyramid.size().1, [GLASS; 3].into());
    for (scene, pixels) in scenes.iter().zip(expected) {
        imageops::replace(&mut whole, *pixels, scene.x.into(), scene.y.into());
    }
    assert!(pyramid.read_for_display(Point { x: 0., y: 0. }, [1.; 2], pyramid.size().into()).unwrap() == whole);
}

#[test]
fn every_scene_is_on_the_slide_once_whatever_else_the_file_lists() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for round in 0..60 {
        // With so few sizes, one scene often has the shape of another's level.
        let scenes: Vec<RgbImage> = (0..rng.random_range(1..5))
            .map(|_| tissue(*[64, 128, 150].choose(rng).unwrap(), *[64, 128].choose(rng).unwrap(), rng.random()))
            .collect();
        let levels: Vec<RgbImage> = scenes.iter().map(halved).collect();
        let label = tissue(200, 200, rng.random());
        let mut images = Vec::new();
        for (scene, level) in scenes.iter().zip(&levels) {
            images.push(("macrophages.czi #1", scene, FINE));
            // A converter that flattens a pyramid may give a level its own scale, the scene's, or none.
            if rng.random() {
                images.push(("", level, *[HALF, FINE, ""].choose(rng).unwrap()));
            }
        }
        let name = ["label image", "macro mask image", "a.vsi - Overview", "LABELIMAGE"].choose(rng).unwrap();
        images.insert(rng.random_range(0..=images.len()), (name, &label, FINE));
        let (pyramid, info) = open_ome(&images).unwrap_or_else(|error| panic!("round {round}: {error}"));
        assert_scenes(&pyramid, &scenes.iter().collect::<Vec<_>>());
        assert_eq!((&info.scenes[..], info.mpp, pyramid.warning()), (pyramid.scenes(), Some(0.25), None));
    }
}

#[test]
fn a_scene_stays_in_place_in_reduced_levels_that_it_lacks() {
    let [first, second] = [tissue(130, 128, 1), tissue(100, 60, 2)];
    let (pyramid, info) = open_ome(&[("", &first, FINE), ("", &halved(&first), HALF), ("", &second, FINE)]).unwrap();
    assert_eq!(info.downsamples, [1., 2.]);
    let corner = Point { x: info.scenes[1].x.into(), y: 0. };
    let found = pyramid.read_for_display(corner, [2.; 2], [50, 30]).unwrap();
    let expected = Pyramid::from_pixels(second, None).read_for_display(Point { x: 0., y: 0. }, [2.; 2], [50, 30]);
    assert!(found == expected.unwrap());
}

#[test]
fn focal_planes_and_unnamed_labels_are_not_scenes() {
    let images = [tissue(128, 96, 1), tissue(128, 96, 2), tissue(90, 96, 3), tissue(30, 40, 4), tissue(200, 70, 5)];
    let stack = format!(r#"{FINE} SizeZ="2""#);
    let overview = r#"PhysicalSizeX="8" PhysicalSizeY="8""#;
    let xml =
        ome(&[("", &images[0], &stack), ("", &images[2], FINE), ("", &images[3], ""), ("", &images[4], overview)]);
    let (pyramid, _) = open(&tiled_tiff(&pages(&xml, &images.each_ref()))).unwrap();
    assert_scenes(&pyramid, &[&images[0], &images[2]]);
    let warning = pyramid.warning().unwrap();
    assert!(warning.contains("2 planes") && warning.contains("1 small unnamed image"), "{warning}");
}

#[test]
fn scenes_of_different_scales_are_refused() {
    let [first, second, third] = [tissue(128, 128, 1), tissue(64, 64, 2), tissue(100, 128, 3)];
    let error = |other, scale| open_ome(&[("", &first, FINE), ("", other, scale)]).err().unwrap();
    assert!(error(&second, HALF).contains("different scales (0.2500 and 0.5000"));
    assert!(error(&third, "").contains("only some of its scenes state a scale"));
}

#[test]
fn a_listed_scene_must_be_there_unless_it_is_in_another_file() {
    let [first, second] = [tissue(128, 96, 1), tissue(90, 96, 2)];
    let cut = tiled_tiff(&pages(&ome(&[("", &first, FINE), ("", &second, FINE)]), &[&first]));
    assert!(open(&cut).err().unwrap().contains("an image that it lists is missing"));
    let image = |width: u32, uuid: &str| {
        format!(r#"<Image><Pixels SizeX="{width}"><TiffData IFD="0"><UUID>{uuid}</UUID></TiffData></Pixels></Image>"#)
    };
    let set = format!(r#"<OME UUID="b">{}{}</OME>"#, image(128, "a"), image(90, "b"));
    assert_scenes(&open(&tiled_tiff(&pages(&set, &[&second]))).unwrap().0, &[&second]);
}

#[test]
fn a_plain_tiff_can_have_scenes_too() {
    let [first, second, third] = [tissue(130, 100, 1), tissue(130, 100, 2), tissue(70, 110, 3)];
    fn shaped(pixels: &RgbImage) -> Page<'_> {
        Page { pixels, tile: 32, description: r#"{"shape": [100, 130, 3]}"#, missing: &[] }
    }
    assert_scenes(&open(&tiled_tiff(&[shaped(&first), shaped(&second)])).unwrap().0, &[&first, &second]);
    // A stack that was written a page at a time has the same tags, but its pages show the same tissue.
    let (stack, info) = open(&tiled_tiff(&[shaped(&first), shaped(&imageops::blur(&first, 1.5))])).unwrap();
    assert_scenes(&stack, &[&first]);
    assert_eq!(info.planes, 2);
    // The last page has the size of a level that is padded to whole tiles.
    let file = tiled_tiff(&pages("", &[&first, &halved(&first), &third, &tissue(96, 64, 4)]));
    assert_scenes(&open(&file).unwrap().0, &[&first, &third]);
}

/// Opens a file whose pages are these channels of `pixels`.
fn open_planes(description: &str, pixels: &RgbImage, channels: &[usize]) -> Result<Pyramid, String> {
    let plane = |&channel: &usize| RgbImage::from_fn(70, 50, |x, y| [pixels[(x, y)][channel]; 3].into());
    let planes: Vec<RgbImage> = channels.iter().map(plane).collect();
    Ok(open(&tiled_tiff_with(&pages(description, &planes.iter().collect::<Vec<_>>()), 1, 1))?.0)
}

fn three_channels(attributes: &str, channels: [&str; 3]) -> String {
    let channels = channels.map(|channel| format!("<Channel {channel}/>")).concat();
    format!(r#"<OME><Image><Pixels SizeX="70" SizeC="3" {attributes}>{channels}<TiffData/></Pixels></Image></OME>"#)
}

#[test]
fn three_planes_are_red_green_and_blue_in_the_stated_order() {
    let pixels = tissue(70, 50, 0);
    let brightfield = r#"Name="TL Brightfield" IlluminationType="Transmitted""#;
    for (description, channels) in [
        (three_channels("", [""; 3]), &[0, 1, 2][..]),
        (three_channels("", [brightfield; 3]), &[0, 1, 2]),
        (three_channels("", [r#"Name="Channel 0""#, r#"Name="Channel 1""#, r#"Name="Channel 2""#]), &[0, 1, 2]),
        (three_channels("", [r#"Name="Blue""#, r#"Name="Green""#, r#"Name="Red""#]), &[2, 1, 0]),
        (three_channels("", [r#"Color="65535""#, r#"Color="-16776961""#, r#"Color="16711935""#]), &[2, 0, 1]),
        (three_channels(r#"SizeZ="2" DimensionOrder="XYZCT""#, [""; 3]), &[0, 2, 1, 0, 2, 1]),
        ("ImageJ=1.54\nimages=3\nchannels=3\n".into(), &[0, 1, 2]),
    ] {
        assert_scenes(&open_planes(&description, &pixels, channels).unwrap(), &[&pixels]);
    }
}

#[test]
fn fluorescence_is_refused() {
    let bright = tissue(70, 50, 0);
    let dark =
        RgbImage::from_fn(70, 50, |x, y| if (x / 5 + y / 5) % 6 == 0 { [30, 200, 220] } else { [0, 0, 0] }.into());
    for (channels, pixels, reason) in [
        ([r#"Name="DAPI""#, r#"Name="FITC""#, r#"Name="Cy5""#], &bright, "named after dyes"),
        ([r#"Name="CD3""#, r#"Name="CD8""#, r#"Name="CD20""#], &bright, "named after dyes"),
        ([r#"IlluminationType="Epifluorescence""#; 3], &bright, "described as fluorescence"),
        ([r#"ExcitationWavelength="488""#, "", ""], &bright, "described as fluorescence"),
        ([r#"Fluor="DAPI""#, "", ""], &bright, "described as fluorescence"),
        ([""; 3], &dark, "mostly dark"),
    ] {
        let error = open_planes(&three_channels("", channels), pixels, &[0, 1, 2]).err().unwrap();
        assert!(error.contains("3 separate channels") && error.contains(reason), "{error}");
    }
}

#[test]
fn mutated_xml_never_panics() {
    let pixels = tissue(70, 50, 0);
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let numbers = ["0", "1", "2", "3", "70", "-1", "18446744073709551615", "4294967296", "NaN", ""];
    for _ in 0..500 {
        let mut attributes = |names: &[&str]| {
            let mut attribute =
                |name| rng.random_bool(0.4).then(|| format!(r#"{name}="{}" "#, numbers.choose(rng).unwrap()));
            names.iter().filter_map(&mut attribute).collect::<String>()
        };
        let mut image = || {
            let sizes = attributes(&["SizeC", "SizeZ", "SizeT", "PhysicalSizeX", "PhysicalSizeY"]);
            let data = attributes(&["IFD", "PlaneCount", "FirstC", "FirstZ", "FirstT"]);
            format!(r#"<Image><Pixels SizeX="70" DimensionOrder="XYZTC" {sizes}><TiffData {data}/></Pixels></Image>"#)
        };
        let xml = format!("<OME>{}{}</OME>", image(), image());
        if let Ok(pyramid) = open_planes(&xml, &pixels, &[0, 1, 2]) {
            assert!(pyramid.scenes().iter().all(|scene| (scene.width, scene.height) == (70, 50)), "{xml}");
        }
    }
}
