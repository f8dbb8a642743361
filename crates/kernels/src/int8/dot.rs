//! The int8 convolution's inner loop, for AVX-512 VNNI and for AVX-VNNI. Both give the same results.

use std::sync::LazyLock;

use super::filters::QuantizedPanel;

/// The input of a convolution. Each window has `kernel` rows, which lie `row_len` apart.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Windows<'a> {
    pub values: &'a [u8],
    pub kernel: usize,
    pub row_len: usize,
}

type Convolve = unsafe fn(Windows, &[(usize, usize)], &QuantizedPanel, usize, Option<&[u8]>, &mut [u8]);

static CONVOLVE: LazyLock<Option<Convolve>> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return x86::widest();
    #[cfg(not(target_arch = "x86_64"))]
    None
});

/// Whether the processor has the VNNI instructions that int8 needs. Without them, Winograd's method in `f32` is faster.
pub fn has_vnni() -> bool {
    CONVOLVE.is_some()
}

/// Each entry of `pixels` is the start of a window in the input and the start of its pixel in the output. This computes
/// the panel's output channels, which begin at channel `first`.
#[allow(unsafe_code)]
pub(super) fn convolve(
    windows: Windows,
    pixels: &[(usize, usize)],
    panel: &QuantizedPanel,
    first: usize,
    residual: Option<&[u8]>,
    output: &mut [u8],
) {
    let convolve = CONVOLVE.expect("the processor has no VNNI instructions");
    // SAFETY: the function needs only its target features, and it was chosen because the processor has them.
    unsafe { convolve(windows, pixels, panel, first, residual, output) }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Convolve, QuantizedPanel, Windows};
    use crate::{
        gemm::PANEL,
        int8::quantization::{QUAD, ROUNDER},
        simd::{Limit, limit},
    };

    /// Pixels multiplied at once. Their sums and the weights then fill the registers.
    const ROWS: usize = 6;

    pub fn widest() -> Option<Convolve> {
        let has_avx512_vnni = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
        let has_avx_vnni = is_x86_feature_detected!("avxvnni") && is_x86_feature_detected!("fma");
        match limit() {
            None if has_avx512_vnni => Some(convolve_avx512),
            None | Some(Limit::AvxVnni) if has_avx_vnni => Some(convolve_avx),
            _ => None,
        }
    }

    /// The epilogue: scales the sums, adds the bias and the residual, and saturates to 0..=255.
    #[inline(always)]
    fn requantize(sums: &[i32; PANEL], panel: &QuantizedPanel, residual: &[u8; PANEL], output: &mut [u8; PANEL]) {
        for channel in 0..PANEL {
            let rest = f32::from(residual[channel]).mul_add(panel.residual_gain[channel], panel.bias[channel]);
            let value = (sums[channel] as f32).mul_add(panel.gain[channel], rest);
            let value = if value > 0. { value } else { 0. };
            output[channel] = (if value < 255. { value } else { 255. } + ROUNDER).to_bits() as u8;
        }
    }

    macro_rules! convolve {
        ($name:ident, $features:literal, $lanes:literal x $vectors:literal, $splat:ident, $load:ident, $store:ident, $dot:ident) => {
            #[target_feature(enable = $features)]
            fn $name(
                Windows { values, kernel, row_len }: Windows,
                pixels: &[(usize, usize)],
                panel: &QuantizedPanel,
                first: usize,
                residual: Option<&[u8]>,
                output: &mut [u8],
            ) {
                let row_quads = panel.weights.len() / kernel;
                let window_len = (kernel - 1) * row_len + row_quads * QUAD;
                for pixels in pixels.chunks(ROWS) {
                    // A short block repeats its last pixel.
                    let mut starts = [values.as_ptr(); ROWS];
                    for (row, start) in starts.iter_mut().enumerate() {
                        *start = values[pixels[row.min(pixels.len() - 1)].0..][..window_len].as_ptr();
                    }
                    let mut all_sums = [[0; PANEL]; ROWS];
                    for column in (0..PANEL).step_by($lanes * $vectors) {
                        let mut sums = [[$splat(0); $vectors]; ROWS];
                        for (y, quads) in panel.weights.chunks_exact(row_quads).take(kernel).enumerate() {
                            for (index, quads) in quads.iter().enumerate() {
                                let mut right = [$splat(0); $vectors];
                                for (vector, right) in right.iter_mut().enumerate() {
                                    let weights = &quads.0[column + vector * $lanes..][..$lanes];
                                    // SAFETY: the slice is as long as a vector.
                                    *right = unsafe { $load(weights.as_ptr().cast()) };
                                }
                                for (sums, start) in sums.iter_mut().zip(starts) {
                                    let at = y * row_len + index * QUAD;
                                    // SAFETY: `window_len` bytes follow each start, and this quad is among them.
                                    let left = $splat(unsafe { start.add(at).cast::<i32>().read_unaligned() });
                                    for (sum, right) in sums.iter_mut().zip(right) {
                                        *sum = $dot(*sum, left, right);
                                    }
                                }
                            }
                        }
                        for (all_sums, sums) in all_sums.iter_mut().zip(sums) {
                            for (target, sum) in all_sums[column..].chunks_exact_mut($lanes).zip(sums) {
                                // SAFETY: the chunk is as long as a vector.
                                unsafe { $store(target.as_mut_ptr().cast(), sum) };
                            }
                        }
                    }
                    for (sums, &(_, to)) in all_sums.iter().zip(pixels) {
                        let residual = residual.and_then(|all| all[to + first..].first_chunk()).unwrap_or(&[0; PANEL]);
                        requantize(
                            sums,
                            panel,
                            residual,
                            output[to + first..].first_chunk_mut().expect("a whole panel"),
                        );
                    }
                }
            }
        };
    }

    convolve!(convolve_avx512, "avx512vnni,avx512bw", 16 x 4, _mm512_set1_epi32, _mm512_loadu_si512, _mm512_storeu_si512, _mm512_dpbusd_epi32);
    convolve!(convolve_avx, "avxvnni,fma", 8 x 2, _mm256_set1_epi32, _mm256_loadu_si256, _mm256_storeu_si256, _mm256_dpbusd_avx_epi32);
}
