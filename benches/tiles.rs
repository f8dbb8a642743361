//! Reads a square of a slide's level 0 in views of 1,024 px on all threads, and prints the seconds, for `slides.py`.

use std::{env, path::PathBuf, time::Instant};

use whyslide::slide::{GivenScale, Microns, Pyramid, Scale};
use whyslide_job::bounded_map;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let [_, path, side] = &env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("this is run by benches/slides.py")
    };
    let start = Instant::now();
    let side = side.parse()?;
    let slide = Pyramid::open(&PathBuf::from(path), GivenScale::default())?.with_scale(Scale::square(1.));
    let whole = slide.whole(Microns(slide.scale().x));
    let corners: Vec<(u32, u32)> =
        (0..side).step_by(1024).flat_map(|y| (0..side).step_by(1024).map(move |x| (x, y))).collect();
    bounded_map(&corners, |&corner| slide.read(slide.part(whole, corner, (1024, 1024))).map(drop))?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
