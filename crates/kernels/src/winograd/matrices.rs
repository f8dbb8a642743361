//! The three matrices of F(4×4, 3×3) (Lavin and Gray), and the transposes that the weight gradient needs.

use rten_simd::ops::NumOps;

/// A fixed linear map from `FROM` values to `TO`.
pub(super) trait Matrix<const FROM: usize, const TO: usize> {
    fn apply<O: NumOps<f32>>(ops: O, values: [O::Simd; FROM]) -> [O::Simd; TO];
}

/// A loop of up to six turns, written out: the compiler will not unroll bodies this large, and keeps a tile in
/// registers only if they are.
macro_rules! unrolled {
    ($index:ident < $count:literal, $body:block) => { unrolled!($index, $count, $body, 0 1 2 3 4 5) };
    ($index:ident, $count:literal, $body:block, $($turn:literal)*) => {
        $(if const { $turn < $count } {
            let $index: usize = $turn % $count;
            $body
        })*
    };
}
pub(super) use unrolled;

/// Applies a matrix down and then across a square tile, given how to `load` and `store` at a row-major index.
macro_rules! transform {
    ($ops:ident, $matrix:ty, $from:literal => $to:literal, |$source:ident| $load:expr, |$target:ident, $value:ident| $store:expr) => {{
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
                let ($target, $value) = (y * $to + x, row[x]);
                $store;
            });
        });
    }};
}
pub(super) use transform;

/// `a·x + y`
#[inline(always)]
fn axpy<O: NumOps<f32>>(ops: O, a: f32, x: O::Simd, y: O::Simd) -> O::Simd {
    ops.mul_add(ops.splat(a), x, y)
}

/// Bᵀ
pub(super) struct Input;
impl Matrix<6, 6> for Input {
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

/// Aᵀ, and A for the gradient.
pub(super) struct Product;
impl Matrix<6, 4> for Product {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, m: [O::Simd; 6]) -> [O::Simd; 4] {
        let (near_sum, near_gap) = (ops.add(m[1], m[2]), ops.sub(m[1], m[2]));
        let (far_sum, far_gap) = (ops.add(m[3], m[4]), ops.sub(m[3], m[4]));
        [
            ops.add(ops.add(m[0], near_sum), far_sum),
            axpy(ops, 2., far_gap, near_gap),
            axpy(ops, 4., far_sum, near_sum),
            ops.add(axpy(ops, 8., far_gap, near_gap), m[5]),
        ]
    }
}
impl Matrix<4, 6> for Product {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, y: [O::Simd; 4]) -> [O::Simd; 6] {
        let (even, odd) = (ops.add(y[0], y[2]), ops.add(y[1], y[3]));
        let (far_even, far_odd) = (axpy(ops, 4., y[2], y[0]), axpy(ops, 8., y[3], ops.add(y[1], y[1])));
        [y[0], ops.add(even, odd), ops.sub(even, odd), ops.add(far_even, far_odd), ops.sub(far_even, far_odd), y[3]]
    }
}

/// G, and Gᵀ for the gradient.
pub(super) struct Filter;
impl Matrix<3, 6> for Filter {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, g: [O::Simd; 3]) -> [O::Simd; 6] {
        let ends = ops.mul(ops.splat(-1. / 6.), ops.add(g[0], g[2]));
        let far_ends = axpy(ops, 1. / 24., g[0], ops.mul(ops.splat(1. / 6.), g[2]));
        [
            ops.mul(ops.splat(0.25), g[0]),
            axpy(ops, -1. / 6., g[1], ends),
            axpy(ops, 1. / 6., g[1], ends),
            axpy(ops, 1. / 12., g[1], far_ends),
            axpy(ops, -1. / 12., g[1], far_ends),
            g[2],
        ]
    }
}
impl Matrix<6, 3> for Filter {
    #[inline(always)]
    fn apply<O: NumOps<f32>>(ops: O, u: [O::Simd; 6]) -> [O::Simd; 3] {
        let near_sum = ops.mul(ops.splat(-1. / 6.), ops.add(u[1], u[2]));
        let near_gap = ops.mul(ops.splat(-1. / 6.), ops.sub(u[1], u[2]));
        let (far_sum, far_gap) = (ops.add(u[3], u[4]), ops.sub(u[3], u[4]));
        [
            axpy(ops, 0.25, u[0], axpy(ops, 1. / 24., far_sum, near_sum)),
            axpy(ops, 1. / 12., far_gap, near_gap),
            ops.add(u[5], axpy(ops, 1. / 6., far_sum, near_sum)),
        ]
    }
}
