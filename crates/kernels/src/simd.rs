//! Chooses vector instructions at run time.

use rten_simd::{Isa, SimdOp, ops::BitOps};

/// The most `f32` lanes of any instruction set. A width padded to this is a whole number of vectors on all of them.
pub(crate) const MAX_LANES: usize = 16;

/// The instruction set that `WHYSLIDE_SIMD` limits the kernels to, so that tests can run an older processor's code.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Avx2,
    /// AVX2 with its int8 dot products.
    AvxVnni,
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn limit() -> Option<Limit> {
    static LIMIT: std::sync::OnceLock<Option<Limit>> = std::sync::OnceLock::new();
    *LIMIT.get_or_init(|| match &*std::env::var("WHYSLIDE_SIMD").ok()? {
        "avx2" => Some(Limit::Avx2),
        "avx-vnni" => Some(Limit::AvxVnni),
        _ => None,
    })
}

/// Runs `op` on the widest instructions available and allowed.
#[allow(unsafe_code)]
pub(crate) fn run<Op: SimdOp>(op: Op) -> Op::Output {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,avx,fma,f16c")]
        fn with_avx2<Op: SimdOp>(isa: impl Isa, op: Op) -> Op::Output {
            op.eval(isa)
        }
        if limit().is_some()
            && let Some(isa) = rten_simd::isa::Avx2Isa::new()
        {
            // SAFETY: an `Avx2Isa` exists only where the processor has these features.
            return unsafe { with_avx2(isa, op) };
        }
    }
    op.dispatch()
}

/// Defines a function whose body is compiled once per instruction set, with `$ops` bound to its `f32` operations.
/// Plain loops in the body are vectorised for that set too, provided that whatever they call is inlined.
macro_rules! vectorised {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$life:lifetime>($ops:pat, $($arg:ident: $ty:ty),* $(,)?) $body:block) => {
        $(#[$meta])*
        $vis fn $name<$life>($($arg: $ty),*) {
            struct Op<$life> { $($arg: $ty),* }
            // Arguments, unlike fields, tell the compiler that the slices do not overlap.
            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            fn body<$life>(isa: impl rten_simd::Isa, $($arg: $ty),*) {
                let $ops = isa.f32();
                $body
            }
            impl rten_simd::SimdOp for Op<'_> {
                type Output = ();
                #[inline(always)]
                fn eval<I: rten_simd::Isa>(self, isa: I) {
                    body(isa, $(self.$arg),*)
                }
            }
            $crate::simd::run(Op { $($arg),* })
        }
    };
}
pub(crate) use vectorised;

/// The width of the vectors that the kernels use on this machine.
pub fn vector_bits() -> usize {
    vectorised! {
        fn count<'a>(ops, lanes: &'a mut usize) { *lanes = ops.len() }
    }
    let mut lanes = 0;
    count(&mut lanes);
    lanes * 32
}
