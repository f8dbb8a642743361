//! Times the networks on the shapes that the program gives them, and prints seconds as JSON for `compare.py`.

use std::time::Instant;

use rayon::prelude::*;
use serde_json::json;
use whyslide::mitosis::starter_model;
use whyslide_mitosis::{classifier, finder};
use whyslide_nn::{Frozen, Images, Schedule, Trainer, image_batch};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn median_seconds(mut work: impl FnMut()) -> f64 {
    let mut times: Vec<f64> = (0..11)
        .map(|_| {
            let start = Instant::now();
            work();
            start.elapsed().as_secs_f64()
        })
        .skip(2)
        .collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn pixels(count: usize, side: usize) -> Vec<u8> {
    (0..count * side * side * 3).map(|index| (index * index / 7 % 251) as u8).collect()
}

fn main() -> anyhow::Result<()> {
    let model = starter_model()?.into_two_stage().expect("the starter model is the default detector");
    let finder = Frozen::new(&model.finder);
    let classifier = Frozen::new(&model.classifier);
    let schedule = Schedule::new(100, 1e-5, 0.1);
    let normalisation = model.settings.normalisation;
    let [mut finder_trainer, mut classifier_trainer] =
        [model.finder, model.classifier].map(|weights| Trainer::new(weights, schedule));
    let tile = pixels(1, 1024);
    let crops = pixels(12, 96);
    let [collages, cells] =
        [(24, 64), (48, 96)].map(|(count, side)| image_batch(&pixels(count, side), side, side, normalisation));
    // As in detection, each thread takes a tile or a batch of its own. The time is per tile or batch.
    let threads = rayon::current_num_threads();
    let shared = |work: &(dyn Fn() -> Vec<f32> + Sync)| {
        median_seconds(|| (0..threads).into_par_iter().for_each(|_| drop(work()))) / threads as f64
    };
    let times = rayon::scope(|_| {
        json!({
            "vector bits": whyslide_nn::vector_bits(),
            "int8": whyslide_nn::supports_int8(),
            "finder": shared(&|| finder::infer(&finder, Images { pixels: &tile, height: 1024, width: 1024, normalisation })),
            "classifier": shared(&|| classifier::infer(&classifier, &crops, normalisation)),
            "finder step": median_seconds(|| {
                finder_trainer.step(|net| finder::forward(net, collages.clone()).square().mean()).unwrap();
            }),
            "classifier step": median_seconds(|| {
                classifier_trainer.step(|net| classifier::forward(net, cells.clone()).square().mean()).unwrap();
            }),
        })
    });
    println!("{times}");
    Ok(())
}
