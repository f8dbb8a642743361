//! The library's side of `python.py`: for each line of "work size", does that work once and prints the seconds.

use std::{env, fs, hint::black_box, io, path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Context, Result, bail};
use whyslide::{
    Counter, Image, Prototypes, Rows,
    regions::{Map, Mapper, Model},
    slide::{GivenScale, Point, RgbImage},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args().nth(1).context("this is run by benches/python.py")?);
    let pool = whyslide::thread_pool(None)?;
    let counter = Counter::new(Default::default())?;
    let mapper = Arc::new(Mapper::new(&Model::open(&folder.join("regions.safetensors"))?));
    let prototypes = Prototypes::open(folder.join("library.safetensors"))?;
    let slide = Image::open(folder.join("slide.svs"), GivenScale::default())?;
    let floats = |name: &str| {
        let bytes = fs::read(folder.join(name))?;
        anyhow::Ok(bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect::<Vec<_>>())
    };
    let features = floats("features")?;
    let scores = floats("scores")?;
    let length = prototypes.library().features;
    let origin = Point { x: 0., y: 0. };

    for line in io::stdin().lines() {
        let line = line?;
        let (work, size) = line.split_once(' ').context("a line is \"work size\"")?;
        let side: u32 = size.parse()?;
        let count: usize = size.parse()?;
        let pixels = matches!(work, "detect" | "map").then(|| slide.read(origin, (side, side), None)).transpose()?;
        let image = |pixels: Option<RgbImage>| Image::from_pixels(pixels.expect("they were read"), Some(0.25));
        let rows = || Rows { features: &features[..count * length], length, scores: Some(&scores[..count]) };
        let start = Instant::now();
        pool.install(|| match work {
            "read" => slide.read(origin, (side, side), None).map(|found| drop(black_box(found))),
            "detect" => counter.count(&image(pixels)?, None, &()).map(drop),
            "map" => Map::of(&image(pixels)?, mapper.clone(), &()).map(drop),
            "fit" => Prototypes::fit(&rows().candidates(None)?, Default::default()).map(drop),
            "explain" => prototypes.explain(rows(), &()).map(drop),
            _ => bail!("there is no work called {work}"),
        })?;
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
