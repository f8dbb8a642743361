//! Runs one small network on the CPU and on a graphics card, to see whether the card is correct and worth using.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use burn::tensor::{Device, Tensor, TensorData};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{
    Layer, Layers,
    ops::{self, Filters, Pool},
    resnet, stock, values,
};

/// The side of the trial's tile in pixels. On a much smaller one, a card's fixed costs would hide its speed.
const TILE: usize = 512;
/// The first two stages of a ResNet have every kind of layer that the rest of it has.
const STAGES: usize = 2;
/// The largest difference allowed, as a share of the largest output. Rounding in `f32` stays far below it.
const TOLERANCE: f32 = 1e-3;
/// The trial runs in `f32`, but many CPUs run the real networks twice as fast in int8. The margin also keeps a card
/// that is only about as fast as the CPU from being chosen in one run and not in the next.
const LEAST_SPEEDUP: u32 = 2;

/// What one device computed, and how long it took.
struct Run {
    output: Vec<f32>,
    time: Duration,
}

pub(crate) struct Trial {
    cpu: Run,
    gpu: Run,
}

impl Trial {
    pub fn run(gpu: &Device) -> Self {
        Self {
            cpu: run_network(&Device::flex(), ops::tuned_conv, ops::tuned_max_pool),
            gpu: run_network(gpu, stock::conv, stock::max_pool),
        }
    }

    pub fn favours_gpu(&self) -> bool {
        self.outputs_agree() && self.gpu.time * LEAST_SPEEDUP <= self.cpu.time
    }

    /// A NaN fails the comparison, so it counts as a disagreement.
    fn outputs_agree(&self) -> bool {
        let largest = self.cpu.output.iter().fold(0f32, |most, value| most.max(value.abs()));
        self.cpu.output.len() == self.gpu.output.len()
            && self.cpu.output.iter().zip(&self.gpu.output).all(|(cpu, gpu)| (cpu - gpu).abs() <= TOLERANCE * largest)
    }
}

type Conv = fn(&Layer, &Filters, Tensor<4>, Option<Tensor<4>>, bool) -> Tensor<4>;
type MaxPool = fn(Tensor<4>, Pool) -> Tensor<4>;

/// A network that is told which operations to use, because the process has not chosen its device yet.
struct TrialNet {
    layers: HashMap<String, (Layer, Filters)>,
    conv: Conv,
    max_pool: MaxPool,
}

impl Layers for TrialNet {
    fn has(&self, name: &str) -> bool {
        self.layers.contains_key(name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let (layer, filters) = &self.layers[name];
        (self.conv)(layer, filters, input, residual, relu)
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        (self.max_pool)(self.relu(name, input), pool)
    }
}

/// The seed is fixed, so every device gets the same weights and the same tile.
fn run_network(device: &Device, conv: Conv, max_pool: MaxPool) -> Run {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut random = |len: usize| (0..len).map(|_| rng.random_range(-0.1..0.1)).collect::<Vec<f32>>();
    let tile = random(TILE * TILE * 3);
    let mut vector = |len: usize| Tensor::<1>::from_data(TensorData::new(random(len), [len]), device);
    let with_filters = |layer: Layer| {
        let weight = vector(layer.kernel * layer.kernel * layer.inputs * layer.outputs);
        let filters = Filters::new(weight, Some(vector(layer.outputs)));
        (layer.name.clone(), (layer, filters))
    };
    let net = TrialNet { layers: resnet::layers(STAGES, 1).into_iter().map(with_filters).collect(), conv, max_pool };

    // The time includes the copies to and from the device, as detection does.
    let timed = || {
        let start = Instant::now();
        let input = Tensor::<4>::from_data(TensorData::new(tile.clone(), [1, TILE, TILE, 3]), device);
        let output = values(resnet::forward(&net, input));
        Run { output, time: start.elapsed() }
    };
    // The first run compiles shaders or packs weights, so the fastest of three is taken.
    [timed(), timed(), timed()].into_iter().min_by_key(|run| run.time).expect("there are runs")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn favours(output: &[f32], milliseconds: u64) -> bool {
        let cpu = Run { output: vec![0., 5., -10.], time: Duration::from_millis(100) };
        let gpu = Run { output: output.into(), time: Duration::from_millis(milliseconds) };
        Trial { cpu, gpu }.favours_gpu()
    }

    #[test]
    fn a_card_must_both_agree_and_be_clearly_faster() {
        assert!(favours(&[0.001, 5., -10.001], 40));
        assert!(!favours(&[0., 5., -10.], 60));
        assert!(!favours(&[0., 5., -10.], 300));
        for wrong in [&[0., 5.1, -10.][..], &[0., f32::NAN, -10.], &[0., 0., 0.], &[0., 5.], &[]] {
            assert!(!favours(wrong, 1), "{wrong:?}");
        }
    }

    /// Burn's stock operations on the CPU stand in for a correct card.
    #[test]
    fn a_correct_device_agrees_and_one_wrong_operation_is_caught() {
        let trial = Trial::run(&Device::flex());
        assert!(trial.outputs_agree());

        let ignores_residual: Conv =
            |layer, filters, input, _, relu| ops::tuned_conv(layer, filters, input, None, relu);
        let gpu = run_network(&Device::flex(), ignores_residual, ops::tuned_max_pool);
        assert!(!Trial { gpu, ..trial }.outputs_agree());
    }
}
