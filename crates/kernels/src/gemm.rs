//! The matrix product (GEMM) that every convolution is built on.

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};

use crate::{
    buffer::Scratch,
    prefetch::{LINE, Prefetcher},
    simd::{MAX_LANES, vectorised},
};

/// The columns in a panel. That is four AVX-512 vectors, so the sums of six rows fill the registers.
pub(crate) const PANEL: usize = 64;

/// A matrix whose element `(i, k)` is `values[rows[i] + depth[k]]`.
///
/// This describes a plain matrix, its transpose and the overlapping windows of an image, all without a copy.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<'a> {
    pub values: &'a [f32],
    pub rows: &'a [usize],
    pub depth: &'a [usize],
}

/// Offsets `0, step, 2·step, …` for a [`Gathered`] matrix.
pub(crate) fn strided_offsets(count: usize, step: usize) -> Vec<usize> {
    (0..count).map(|index| index * step).collect()
}

/// A row-major matrix whose width is a multiple of `MAX_LANES`.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'a> {
    pub values: &'a [f32],
    pub width: usize,
}

/// The first column and the padded width of each panel of a matrix.
pub(crate) fn panel_columns(columns: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..columns).step_by(PANEL).map(move |first| (first, PANEL.min(columns - first).next_multiple_of(MAX_LANES)))
}

/// A matrix cut into panels of columns, each contiguous and aligned.
pub(crate) struct Panels(Vec<(usize, usize, Scratch)>);

impl Panels {
    /// `fill` gets a panel's first column, its width and its `len(width)` values to overwrite.
    pub fn new(
        columns: usize,
        len: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(usize, usize, &mut [f32]) + Sync,
    ) -> Self {
        let panels = panel_columns(columns).collect::<Vec<_>>().into_par_iter().map(|(first, width)| {
            let mut values = Scratch::new(len(width));
            fill(first, width, &mut values);
            (first, width, values)
        });
        Self(panels.collect())
    }

    /// Each panel with its first column.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Panel<'_>)> {
        self.0.iter().map(|(first, width, values)| (*first, Panel { values, width: *width }))
    }
}

/// Whether a product overwrites its destination or is added to it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Store {
    Replace,
    Add,
}

impl Store {
    /// The first term of a sum replaces the old contents, which saves zeroing them.
    pub fn summing(first: bool) -> Self {
        if first { Self::Replace } else { Self::Add }
    }
}

/// Stores `a · b` in `product`, which is row-major and as wide as `b`.
pub(crate) fn multiply(a: Gathered, b: Panel, product: &mut [f32], store: Store) {
    multiply_prefetching(a, b, product, store, &mut Prefetcher::default());
}

vectorised! {
    /// Like [`multiply`], and meanwhile prefetches the memory that `prefetcher` lists.
    pub(crate) fn multiply_prefetching<'a>(
        ops,
        a: Gathered<'a>,
        b: Panel<'a>,
        product: &'a mut [f32],
        store: Store,
        prefetcher: &'a mut Prefetcher,
    ) {
        let largest = |offsets: &[usize]| offsets.iter().fold(0, |most, &offset| most.max(offset));
        let fits = |rows: usize, len: usize| rows.checked_mul(b.width).is_some_and(|needed| needed <= len);
        assert!(largest(a.rows).saturating_add(largest(a.depth)) < a.values.len());
        assert!(b.width.is_multiple_of(MAX_LANES));
        assert!(fits(a.depth.len(), b.values.len()) && fits(a.rows.len(), product.len()));

        let lanes = ops.len();
        let mut column = 0;
        while column < b.width {
            // Narrower instruction sets have half the registers.
            let vectors = ((b.width - column) / lanes).min(if lanes == MAX_LANES { 4 } else { 2 });
            let mut row = 0;
            macro_rules! blocks {
                ($vectors:literal: $($rows:literal)*) => {{
                    $(while a.rows.len() - row >= $rows {
                        // SAFETY: the assertions above hold, and the block lies within `a`'s rows and `b`'s width.
                        #[allow(unsafe_code)]
                        unsafe { block::<_, $rows, $vectors>(ops, a, b, product, (row, column), store, prefetcher) };
                        row += $rows;
                    })*
                    column += $vectors * lanes;
                }};
            }
            match vectors {
                4 => blocks!(4: 6 4 2 1),
                2 | 3 => blocks!(2: 6 4 2 1),
                _ => blocks!(1: 8 4 1),
            }
        }
    }
}

/// One `ROWS` × `VECTORS` block of the product, held in registers.
///
/// # Safety
/// Every element of `a` lies in its values; `b` has a row for each of `a`'s depths, and `product` one for each of
/// its rows; `row + ROWS` is at most `a`'s rows, and `column` plus `VECTORS` vectors at most `b`'s width.
#[inline(always)]
#[allow(unsafe_code, clippy::needless_range_loop)]
unsafe fn block<O: NumOps<f32>, const ROWS: usize, const VECTORS: usize>(
    ops: O,
    a: Gathered,
    b: Panel,
    product: &mut [f32],
    (row, column): (usize, usize),
    store: Store,
    prefetcher: &mut Prefetcher,
) {
    let lanes = ops.len();
    let mut sums = [[ops.zero(); VECTORS]; ROWS];
    let (mut wanted, step) = prefetcher.take(a.depth.len()).map_or((b.values.as_ptr(), 0), |start| (start, LINE));
    // SAFETY: the caller guarantees that every element read or written here is in bounds.
    unsafe {
        let mut a_rows = [a.values.as_ptr(); ROWS];
        for i in 0..ROWS {
            a_rows[i] = a_rows[i].add(a.rows[row + i]);
        }
        let mut b_row = b.values.as_ptr().wrapping_add(column);
        for &offset in a.depth {
            let mut right = [ops.zero(); VECTORS];
            for j in 0..VECTORS {
                right[j] = ops.load_ptr(b_row.add(j * lanes));
            }
            for i in 0..ROWS {
                let left = ops.splat(*a_rows[i].add(offset));
                for j in 0..VECTORS {
                    sums[i][j] = ops.mul_add(left, right[j], sums[i][j]);
                }
            }
            b_row = b_row.wrapping_add(b.width);
            ops.prefetch(wanted);
            wanted = wanted.wrapping_add(step);
        }
        let corner = product.as_mut_ptr().add(row * b.width + column);
        for i in 0..ROWS {
            for j in 0..VECTORS {
                let target = corner.add(i * b.width + j * lanes);
                let sum = if store == Store::Add { ops.add(sums[i][j], ops.load_ptr(target)) } else { sums[i][j] };
                ops.store_ptr(sum, target);
            }
        }
    }
}

/// Transposes a row-major matrix.
pub(crate) fn transpose(matrix: &[f32], columns: usize, transposed: &mut [f32]) {
    let rows = matrix.len() / columns;
    // Sixteen rows are taken at a time, so that each cache line of the result is written in one go.
    for (band, band_rows) in matrix.chunks(16 * columns).enumerate() {
        for (column, target) in transposed.chunks_exact_mut(rows).enumerate() {
            for (target, row) in target[band * 16..].iter_mut().zip(band_rows.chunks_exact(columns)) {
                *target = row[column];
            }
        }
    }
}
