//! Conversions between plain vectors and Burn's tensors.

use burn::tensor::{Tensor, TensorData};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Each 8-bit channel (red, green, blue) becomes `(value - mean) / deviation`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalisation {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl Normalisation {
    pub const UNIT: Self = Self { mean: [0.; 3], deviation: [255.; 3] };
    pub const IMAGENET: Self = Self { mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] };
}

pub fn tensor<const D: usize>(values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), &crate::device::current())
}

/// A constant on the same device as `other`, so that the two can be combined whether or not `other` tracks gradients.
pub fn tensor_beside<const D: usize, const E: usize>(
    other: &Tensor<E>,
    values: Vec<f32>,
    shape: [usize; D],
) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), &other.device())
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("every tensor holds f32")
}

pub fn rows(matrix: Tensor<2>) -> Vec<Vec<f32>> {
    let [_, width] = matrix.dims();
    values(matrix).chunks(width).map(<[f32]>::to_vec).collect()
}

/// A batch of 8-bit RGB images of one size, one after another in `pixels`.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub pixels: &'a [u8],
    pub height: usize,
    pub width: usize,
    pub normalisation: Normalisation,
}

impl Images<'_> {
    pub(crate) fn shape(self) -> [usize; 4] {
        [self.pixels.len() / (self.height * self.width * 3), self.height, self.width, 3]
    }

    pub fn batch(self) -> Tensor<4> {
        image_batch(self.pixels, self.height, self.width, self.normalisation)
    }
}

/// Normalises RGB images of one size, one after another in `pixels`, into a network's input.
pub fn image_batch<Value: Copy + Into<f32> + Sync>(
    pixels: &[Value],
    height: usize,
    width: usize,
    Normalisation { mean, deviation }: Normalisation,
) -> Tensor<4> {
    // Sixteen pixels are a whole number of vectors, so the loop needs no shuffles.
    const RUN: usize = 48;
    const BLOCK: usize = 1024 * RUN;
    let gain: [f32; RUN] = std::array::from_fn(|index| deviation[index % 3].recip());
    let bias: [f32; RUN] = std::array::from_fn(|index| -mean[index % 3] / deviation[index % 3]);
    let mut input = vec![0.; pixels.len()];
    input.par_chunks_mut(BLOCK).zip(pixels.par_chunks(BLOCK)).for_each(|(input, pixels)| {
        for (input, pixels) in input.chunks_mut(RUN).zip(pixels.chunks(RUN)) {
            for ((input, &pixel), (gain, bias)) in input.iter_mut().zip(pixels).zip(gain.iter().zip(&bias)) {
                *input = pixel.into() * gain + bias;
            }
        }
    });
    tensor(input, [pixels.len() / (height * width * 3), height, width, 3])
}
