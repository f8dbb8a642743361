//! The product of bytes, on VNNI in either width. Both give the same bytes.

use std::sync::LazyLock;

use super::filters::BytePanel;

/// The windows of some maps: each has `kernel` rows, `row_len` apart.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Windows<'a> {
    pub bytes: &'a [u8],
    pub kernel: usize,
    pub row_len: usize,
}

type Convolve = unsafe fn(Windows, &[(usize, usize)], &BytePanel, usize, Option<&[u8]>, &mut [u8]);

static CONVOLVE: LazyLock<Option<Convolve>> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return x86::widest();
    #[cfg(not(target_arch = "x86_64"))]
    None
});

/// Whether this processor has the instructions. Without them, Winograd's method on floats is the faster.
pub fn has_byte_products() -> bool {
    CONVOLVE.is_some()
}

/// For each pair of `pixels`, takes the window that starts at the one, and writes the panel's channels, from `first`
/// on, at the other.
#[allow(unsafe_code)]
pub(super) fn convolve(
    windows: Windows,
    pixels: &[(usize, usize)],
    panel: &BytePanel,
    first: usize,
    residual: Option<&[u8]>,
    output: &mut [u8],
) {
    let convolve = CONVOLVE.expect("the processor has no instructions for bytes");
    // SAFETY: the function was chosen by the processor's features, which is all that it asks.
    unsafe { convolve(windows, pixels, panel, first, residual, output) }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;

    use super::{BytePanel, Convolve, Windows};
    use crate::{
        bytes::{QUAD, ROUNDER},
        gemm::PANEL,
        simd::{Limit, limit},
    };

    /// Pixels multiplied at once, which with their weights fill the register file.
    const ROWS: usize = 6;

    pub fn widest() -> Option<Convolve> {
        let has_wide = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
        let has_narrow = is_x86_feature_detected!("avxvnni") && is_x86_feature_detected!("fma");
        match limit() {
            None if has_wide => Some(wide),
            None | Some(Limit::AvxVnni) if has_narrow => Some(narrow),
            _ => None,
        }
    }

    #[inline(always)]
    fn finish(sums: &[i32; PANEL], panel: &BytePanel, residual: &[u8; PANEL], output: &mut [u8; PANEL]) {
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
                Windows { bytes, kernel, row_len }: Windows,
                pixels: &[(usize, usize)],
                panel: &BytePanel,
                first: usize,
                residual: Option<&[u8]>,
                output: &mut [u8],
            ) {
                let row_quads = panel.weights.len() / kernel;
                let reach = (kernel - 1) * row_len + row_quads * QUAD;
                for pixels in pixels.chunks(ROWS) {
                    // A short block repeats its last pixel.
                    let mut starts = [bytes.as_ptr(); ROWS];
                    for (row, start) in starts.iter_mut().enumerate() {
                        *start = bytes[pixels[row.min(pixels.len() - 1)].0..][..reach].as_ptr();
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
                                    // SAFETY: each start has `reach` bytes behind it, and this quad is among them.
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
                        finish(sums, panel, residual, output[to + first..].first_chunk_mut().expect("a whole panel"));
                    }
                }
            }
        };
    }

    convolve!(wide, "avx512vnni,avx512bw", 16 x 4, _mm512_set1_epi32, _mm512_loadu_si512, _mm512_storeu_si512, _mm512_dpbusd_epi32);
    convolve!(narrow, "avxvnni,fma", 8 x 2, _mm256_set1_epi32, _mm256_loadu_si256, _mm256_storeu_si256, _mm256_dpbusd_avx_epi32);
}
