//! Convolution at stride 1 by Winograd's F(4×4, 3×3) and F(2×2, 5×5), which need 25% and 36% of the multiplications.
//!
//! Channel counts must be multiples of `MAX_LANES`.

mod matrices;
pub(crate) mod stem;
mod tiles;

use rayon::prelude::*;
use tiles::{Block, Grid, Planes, plane_stride};

use crate::{
    Conv, Epilogue,
    buffer::{Output, Scratch},
    direct::copy_panel,
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply_prefetching, panel_columns, strided_offsets},
    gradient_parts::{GradientPart, sum_parts},
    prefetch::Prefetcher,
};

/// Tiles transformed at once in a narrow layer, whose weights fit in the L2 cache together with the tiles.
const SMALL_BLOCK: usize = 18;
/// Tiles transformed at once in a wide layer. Its weights come from slower memory, so each is reused for more tiles.
const LARGE_BLOCK: usize = 48;
const GRADIENT_BLOCK: usize = 32;
/// The weight gradient is summed in about this many independent parts.
const GRADIENT_PARTS: usize = 8;

pub(crate) fn pack(shape: Conv, weights: &[f32]) -> Panels {
    let inputs = shape.input.channels;
    Panels::new(
        shape.outputs,
        |width| 36 * plane_stride(inputs * width),
        |first, width, planes| {
            let mut taps = Scratch::new(shape.depth() * width);
            copy_panel(weights, shape.outputs, first, width, &mut taps);
            tiles::transform_filters(shape.input.kernel, &taps, inputs * width, planes);
        },
    )
}

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, epilogue: Epilogue, mut output: &mut Output) {
    let inputs = shape.input.channels;
    let grid @ Grid { side, down, across } = Grid::of(shape);
    let height = shape.input.out_height();
    let row_len = shape.input.out_width() * shape.outputs;
    let most = if inputs * shape.outputs > PANEL * PANEL { LARGE_BLOCK } else { SMALL_BLOCK };

    // A job takes whole rows of tiles, so that its output is one slice. Each tile's result is the same in any job.
    let tile_rows = shape.input.batch * down;
    let job_count = tile_rows.div_ceil((most / across).max(1)).next_multiple_of(rayon::current_num_threads());
    let job_rows = tile_rows.div_ceil(job_count);
    let first_row_of = |tile_row: usize| tile_row / down * height + tile_row % down * side;
    let mut jobs = Vec::new();
    for start in (0..tile_rows).step_by(job_rows) {
        let end = tile_rows.min(start + job_rows);
        let rows = output.split_off_mut(..(first_row_of(end) - first_row_of(start)) * row_len);
        jobs.push((start * across..end * across, first_row_of(start), rows.expect("the rows cover the output")));
    }

    let rows = strided_offsets(most, inputs);
    let depth = strided_offsets(inputs, 1);
    jobs.into_par_iter().for_each(|(job, first_row, output)| {
        let size = job.len().div_ceil(job.len().div_ceil(most)).next_multiple_of(6).min(job.len());
        let mut transformed = Planes::new(size * inputs);
        let mut products = Planes::new(size * PANEL);
        for start in job.clone().step_by(size) {
            let block = Block { shape, tiles: start..job.end.min(start + size), channels: 0..inputs };
            tiles::transform_input(&block, input, &mut transformed);
            let mut prefetcher = Prefetcher::default();
            let next = block.tiles.end..block.tiles.end + size;
            grid.prefetch(&mut prefetcher, next, input.as_ptr(), shape.input.shape(), 1);
            let all_output = output.as_ptr().cast::<f32>().wrapping_sub(first_row * row_len);
            for batch in epilogue.residual.map(<[f32]>::as_ptr).into_iter().chain([all_output]) {
                grid.prefetch(&mut prefetcher, block.tiles.clone(), batch, shape.input.out_shape(shape.outputs), 0);
            }
            for (first, Panel { values: filters, width }) in weights.iter() {
                let filters = filters.chunks(plane_stride(inputs * width));
                for ((values, filters), product) in transformed.iter().zip(filters).zip(products.iter_mut()) {
                    // The widest layers' weights overflow the last-level cache, so they are prefetched too.
                    if inputs > 2 * PANEL {
                        prefetcher.add(filters.as_ptr_range().end, filters.len());
                    }
                    let tiles = Gathered { values, rows: &rows[..block.tiles.len()], depth: &depth };
                    multiply_prefetching(
                        tiles,
                        Panel { values: filters, width },
                        product,
                        Store::Replace,
                        &mut prefetcher,
                    );
                }
                let block = Block { channels: first..first + width, ..block.clone() };
                tiles::write_output(&block, &products, epilogue.skip(first_row * row_len), first_row, output);
            }
        }
    });
}

/// Each part covers one panel of inputs and one of outputs, so that its sums stay in cache however wide the layer is.
pub(crate) fn weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let grid = Grid::of(shape);
    let kernel = shape.input.kernel;
    let tile_count = shape.input.batch * grid.down * grid.across;
    let pairs: Vec<_> = panel_columns(shape.input.channels)
        .flat_map(|inputs| panel_columns(shape.outputs).map(move |outputs| (inputs, outputs)))
        .collect();
    let part_tiles = tile_count.div_ceil(GRADIENT_PARTS.div_ceil(pairs.len())).next_multiple_of(GRADIENT_BLOCK);
    let jobs: Vec<_> =
        (0..tile_count).step_by(part_tiles).flat_map(|start| pairs.iter().map(move |&pair| (start, pair))).collect();

    let parts = jobs.into_par_iter().map(|(start, ((first_input, inputs), (first_output, width)))| {
        let rows = strided_offsets(inputs, 1);
        let depth = strided_offsets(GRADIENT_BLOCK, inputs);
        let mut sums = Planes::new(inputs * width);
        let mut left = Planes::new(GRADIENT_BLOCK * inputs);
        let mut right = Planes::new(GRADIENT_BLOCK * width);
        for first in (start..tile_count.min(start + part_tiles)).step_by(GRADIENT_BLOCK) {
            let tiles = first..tile_count.min(first + GRADIENT_BLOCK);
            let block = |channels| Block { shape, tiles: tiles.clone(), channels };
            tiles::transform_input(&block(first_input..first_input + inputs), input, &mut left);
            tiles::transform_gradient(&block(first_output..first_output + width), gradient, &mut right);
            let mut prefetcher = Prefetcher::default();
            let next = tiles.end..tiles.end + GRADIENT_BLOCK;
            grid.prefetch(&mut prefetcher, next.clone(), gradient.as_ptr(), shape.input.out_shape(shape.outputs), 0);
            grid.prefetch(&mut prefetcher, next, input.as_ptr(), shape.input.shape(), 0);
            for ((values, right), sums) in left.iter().zip(right.iter()).zip(sums.iter_mut()) {
                let transposed = Gathered { values, rows: &rows, depth: &depth[..tiles.len()] };
                multiply_prefetching(
                    transposed,
                    Panel { values: right, width },
                    sums,
                    Store::summing(first == start),
                    &mut prefetcher,
                );
            }
        }
        let mut values = vec![0.; kernel * kernel * inputs * width];
        tiles::inverse_transform_filters(kernel, &sums.values, inputs * width, &mut values);
        GradientPart { inputs: first_input..first_input + inputs, first_output, width, values }
    });
    sum_parts(shape, &parts.collect::<Vec<_>>())
}
