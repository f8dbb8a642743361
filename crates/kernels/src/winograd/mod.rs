//! Convolution at stride 1 by Winograd's F(4×4, 3×3) and F(2×2, 5×5), which need 25% and 36% of the multiplications.
//!
//! Channel counts must be multiples of `MAX_LANES`.

mod matrices;
pub(crate) mod stem;
mod tiles;

use rayon::prelude::*;
use tiles::{Block, Grid, Planes, plane_stride};

use crate::{
    Conv, Finish,
    buffer::{Output, Scratch},
    conv::{GradientPart, sum_parts},
    direct::copy_panel,
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply_fetching, panel_columns, steps},
    lookahead::Lookahead,
};

/// Tiles transformed at once when the weights are small: they and the tiles then share the second-level cache.
const SMALL_BLOCK: usize = 18;
/// Wide layers stream their weights from further away, so each fetch must serve more tiles.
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

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, finish: Finish, mut output: &mut Output) {
    let (inputs, grid @ Grid { side, down, across }) = (shape.input.channels, Grid::of(shape));
    let (height, row_len) = (shape.input.out_height(), shape.input.out_width() * shape.outputs);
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

    let (rows, depth) = (steps(most, inputs), steps(inputs, 1));
    jobs.into_par_iter().for_each(|(job, first_row, output)| {
        let size = job.len().div_ceil(job.len().div_ceil(most)).next_multiple_of(6).min(job.len());
        let (mut transformed, mut products) = (Planes::new(size * inputs), Planes::new(size * PANEL));
        for start in job.clone().step_by(size) {
            let block = Block { shape, tiles: start..job.end.min(start + size), channels: 0..inputs };
            tiles::transform_input(&block, input, &mut transformed);
            let (mut ahead, next) = (Lookahead::default(), block.tiles.end..block.tiles.end + size);
            grid.look_ahead(&mut ahead, next, input.as_ptr(), shape.input.shape(), 1);
            let all_output = output.as_ptr().cast::<f32>().wrapping_sub(first_row * row_len);
            for batch in finish.residual.map(<[f32]>::as_ptr).into_iter().chain([all_output]) {
                grid.look_ahead(&mut ahead, block.tiles.clone(), batch, shape.input.out_shape(shape.outputs), 0);
            }
            for (first, Panel { values: filters, width }) in weights.iter() {
                let filters = filters.chunks(plane_stride(inputs * width));
                for ((values, filters), product) in transformed.iter().zip(filters).zip(products.iter_mut()) {
                    // The widest layers' weights do not fit the last-level cache together.
                    if inputs > 2 * PANEL {
                        ahead.add(filters.as_ptr_range().end, filters.len());
                    }
                    let tiles = Gathered { values, rows: &rows[..block.tiles.len()], depth: &depth };
                    multiply_fetching(tiles, Panel { values: filters, width }, product, Store::Replace, &mut ahead);
                }
                let block = Block { channels: first..first + width, ..block.clone() };
                tiles::write_output(&block, &products, finish.skip(first_row * row_len), first_row, output);
            }
        }
    });
}

/// Each part takes one panel of inputs and one of outputs, so that its sums stay in cache however wide the layer.
pub(crate) fn weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (grid, kernel) = (Grid::of(shape), shape.input.kernel);
    let tile_count = shape.input.batch * grid.down * grid.across;
    let pairs: Vec<_> = panel_columns(shape.input.channels)
        .flat_map(|inputs| panel_columns(shape.outputs).map(move |outputs| (inputs, outputs)))
        .collect();
    let part_tiles = tile_count.div_ceil(GRADIENT_PARTS.div_ceil(pairs.len())).next_multiple_of(GRADIENT_BLOCK);
    let jobs: Vec<_> =
        (0..tile_count).step_by(part_tiles).flat_map(|start| pairs.iter().map(move |&pair| (start, pair))).collect();

    let parts = jobs.into_par_iter().map(|(start, ((first_input, inputs), (first_output, width)))| {
        let (rows, depth) = (steps(inputs, 1), steps(GRADIENT_BLOCK, inputs));
        let mut sums = Planes::new(inputs * width);
        let (mut left, mut right) = (Planes::new(GRADIENT_BLOCK * inputs), Planes::new(GRADIENT_BLOCK * width));
        for first in (start..tile_count.min(start + part_tiles)).step_by(GRADIENT_BLOCK) {
            let tiles = first..tile_count.min(first + GRADIENT_BLOCK);
            let block = |channels| Block { shape, tiles: tiles.clone(), channels };
            tiles::transform_input(&block(first_input..first_input + inputs), input, &mut left);
            tiles::transform_gradient(&block(first_output..first_output + width), gradient, &mut right);
            let (mut ahead, next) = (Lookahead::default(), tiles.end..tiles.end + GRADIENT_BLOCK);
            grid.look_ahead(&mut ahead, next.clone(), gradient.as_ptr(), shape.input.out_shape(shape.outputs), 0);
            grid.look_ahead(&mut ahead, next, input.as_ptr(), shape.input.shape(), 0);
            for ((values, right), sums) in left.iter().zip(right.iter()).zip(sums.iter_mut()) {
                let transposed = Gathered { values, rows: &rows, depth: &depth[..tiles.len()] };
                multiply_fetching(
                    transposed,
                    Panel { values: right, width },
                    sums,
                    Store::summing(first == start),
                    &mut ahead,
                );
            }
        }
        let mut values = vec![0.; kernel * kernel * inputs * width];
        tiles::collect_filters(kernel, &sums.values, inputs * width, &mut values);
        GradientPart { inputs: first_input..first_input + inputs, first_output, width, values }
    });
    sum_parts(shape, &parts.collect::<Vec<_>>())
}
