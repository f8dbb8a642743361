//! Times a tile and a training step, and prints seconds as JSON for `benches/paper.py`, which makes the input.

use std::{path::PathBuf, time::Instant};

use whyslide_nn::{Frozen, Normalisation, Sgd, image_batch};
use whyslide_rcnn::{Architecture, Rect, detect, is_fixed, losses, read_state_dict};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn seconds(repeats: usize, mut work: impl FnMut()) -> Vec<f64> {
    let timed = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..repeats).map(timed).collect()
}

fn main() -> anyhow::Result<()> {
    let Some(path) = std::env::args_os().nth(1).map(PathBuf::from).filter(|path| path.exists()) else { return Ok(()) };
    let given = read_state_dict(&path)?;
    let (architecture, weights) = Architecture::import(given.clone(), 512, 512, None)?;
    let boxes =
        |name| anyhow::Ok(given.floats(name, given.shape(name)?)?.as_chunks().0.iter().copied().map(Rect).collect());
    let pixels = given.bytes("pixels")?;
    let truth = [boxes("truth.0")?, boxes("truth.1")?];
    let batch = |pixels| image_batch(pixels, 512, 512, Normalisation::IMAGENET);
    let net = Frozen::new(&weights);
    let mut trainer = Sgd::new(weights, is_fixed, 1e-3);
    rayon::scope(|_| {
        let tile = seconds(11, || drop(detect(&net, &architecture, batch(&pixels[..pixels.len() / 2]))));
        let step = seconds(5, || {
            let spread = &mut |among, count| (0..count).map(|index| index * among / count).collect();
            trainer
                .step(|net| losses(net, &architecture, batch(pixels), &truth, spread))
                .expect("the losses are finite");
        });
        println!(r#"{{"vector bits": {}, "tile": {tile:?}, "step": {step:?}}}"#, whyslide_nn::vector_bits());
    });
    Ok(())
}
