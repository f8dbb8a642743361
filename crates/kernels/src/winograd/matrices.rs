//! Winograd's matrices for tiles of 6 (Lavin and Gray), and the transposes that the weight gradient needs.
//!
//! Filters and outputs are treated as polynomials, evaluated at 0, 1, −1, 2, −2 and ∞. The same code therefore serves
//! for any filter length.

use rten_simd::ops::NumOps;

/// A fixed linear map from `FROM` values to `TO`.
pub(super) trait Matrix<const FROM: usize, const TO: usize> {
    fn apply<O: NumOps<f32>>(ops: O, values: [O::Simd; FROM]) -> [O::Simd; TO];
}

/// Unrolls a loop of up to six iterations. The compiler does not unroll bodies this large by itself, and it keeps a
/// tile in registers only if they are unrolled.
macro_rules! unrolled {
    ($index:ident < $count:tt, $body:block) => { unrolled!($index, $count, $body, 0 1 2 3 4 5) };
    ($index:ident, $count:tt, $body:block, $($iteration:literal)*) => {
        $(if const { $iteration < $count } {
            let $index: usize = $iteration % $count;
            $body
        })*
    };
}
pub(super) use unrolled;

/// Applies a matrix to the columns and then the rows of a square tile. `load` and `store` take a row-major index.
macro_rules! transform {
    ($ops:ident, $matrix:ty, $from:tt => $to:tt, |$source:ident| $load:expr, |$target:ident, $value:ident| $store:expr) => {{
        let mut halfway = [[$ops.zero(); $from]; $to];
        unrolled!(x < $from, {
            let mut column = [$ops.zero(); $from];
            unrolled!(y < $from, {
                let $source = y * $from + x;
                column[y] = $load;
            });
            let column = <$matrix as Matrix<$from, $to>>::apply($ops, column);
            unrolled!(y < $to, { halfway[y][x] = column[y] });
        });
        unrolled!(y < $to, {
            let row = <$matrix as Matrix<$from, $to>>::apply($ops, halfway[y]);
            unrolled!(x < $to, {
                let $target = y * $to + x;
                let $value = row[x];
                $store;
            });
        });
    }};
}
pub(super) use transform;

/// Compiles `$body` for each kernel size, with `$kernel` and `$tile`, the side of an output tile, as constants.
macro_rules! for_kernel {
    ($size:expr, |$kernel:ident, $tile:ident| $body:expr) => {
        for_kernel!($size, $kernel, $tile, $body, 3 5)
    };
    ($size:expr, $kernel:ident, $tile:ident, $body:expr, $($known:literal)*) => {
        match $size {
            $($known => {
                const $kernel: usize = $known;
                #[allow(dead_code)]
                const $tile: usize = 7 - $kernel;
                $body
            })*
            _ => unreachable!("Winograd's method is used for kernels of 3 and 5 only"),
        }
    };
}
pub(super) use for_kernel;

/// `a·x + y`
#[inline(always)]
fn axpy<O: NumOps<f32>>(ops: O, a: f32, x: O::Simd, y: O::Simd) -> O::Simd {
    ops.mul_add(ops.splat(a), x, y)
}

/// Bᵀ transforms an input tile.
pub(super) struct InputTransform;
impl Matrix<6, 6> for InputTransform {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, d: [O::Simd; 6]) -> [O::Simd; 6] {
        let (even, odd) = (axpy(ops, -4., d[2], d[4]), axpy(ops, -4., d[1], d[3]));
        let (even_step, odd_step) = (ops.sub(d[4], d[2]), ops.sub(d[3], d[1]));
        [
            axpy(ops, 4., d[0], axpy(ops, -5., d[2], d[4])),
            ops.add(even, odd),
            ops.sub(even, odd),
            axpy(ops, 2., odd_step, even_step),
            axpy(ops, -2., odd_step, even_step),
            axpy(ops, 4., d[1], axpy(ops, -5., d[3], d[5])),
        ]
    }
}

/// A evaluates a polynomial at the six points. It transforms an output tile's gradient.
pub(super) struct Evaluate;
impl<const N: usize> Matrix<N, 6> for Evaluate {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, terms: [O::Simd; N]) -> [O::Simd; 6] {
        // These are the sums of the even and of the odd terms, at 1 (`near`) and at 2 (`far`).
        let (mut near, mut far) = ([terms[0], terms[1]], [terms[0], ops.add(terms[1], terms[1])]);
        for (power, &term) in terms.iter().enumerate().skip(2) {
            near[power % 2] = ops.add(near[power % 2], term);
            far[power % 2] = axpy(ops, (1 << power) as f32, term, far[power % 2]);
        }
        let (at_one, at_two) = (ops.add(near[0], near[1]), ops.add(far[0], far[1]));
        [terms[0], at_one, ops.sub(near[0], near[1]), at_two, ops.sub(far[0], far[1]), terms[N - 1]]
    }
}

/// Aᵀ turns the six products back into outputs.
pub(super) struct InverseTransform;
impl<const N: usize> Matrix<6, N> for InverseTransform {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, m: [O::Simd; 6]) -> [O::Simd; N] {
        let (near, far) = ([ops.add(m[1], m[2]), ops.sub(m[1], m[2])], [ops.add(m[3], m[4]), ops.sub(m[3], m[4])]);
        let mut terms = [ops.add(ops.add(m[0], near[0]), far[0]); N];
        for (power, term) in terms.iter_mut().enumerate().skip(1) {
            *term = axpy(ops, (1 << power) as f32, far[power % 2], near[power % 2]);
        }
        terms[N - 1] = ops.add(terms[N - 1], m[5]);
        terms
    }
}

/// Applies each point's interpolation weight. It is folded into the filters once, instead of into every tile.
#[inline(always)]
fn weighted<O: NumOps<f32>>(ops: O, mut values: [O::Simd; 6]) -> [O::Simd; 6] {
    for (value, weight) in values.iter_mut().zip([0.25, -1. / 6., -1. / 6., 1. / 24., 1. / 24.]) {
        *value = ops.mul(*value, ops.splat(weight));
    }
    values
}

/// G transforms a filter.
pub(super) struct FilterTransform;
impl<const N: usize> Matrix<N, 6> for FilterTransform {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, taps: [O::Simd; N]) -> [O::Simd; 6] {
        weighted(ops, Evaluate::apply(ops, taps))
    }
}

/// Gᵀ turns a transformed filter's gradient back into that of its taps.
pub(super) struct FilterGradient;
impl<const N: usize> Matrix<6, N> for FilterGradient {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, sums: [O::Simd; 6]) -> [O::Simd; N] {
        InverseTransform::apply(ops, weighted(ops, sums))
    }
}
