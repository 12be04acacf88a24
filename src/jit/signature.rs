//! Rust function types, and how they are matched with the IL's.

use std::any::Any;
use std::sync::Arc;

use crate::front::build::Type;

/// The parts of the public traits that only this crate may see or implement.
pub(super) mod sealed {
    use super::*;

    /// An IL type, or none for `()`.
    pub struct Il(pub(crate) Option<Type>);

    pub trait Returned: 'static {
        const IL: Il;
    }

    pub trait Signature {
        const PARAMS: &[Il];
        const RESULT: Il;
    }

    pub trait Callable {
        /// # Safety
        /// The code at `address` has this signature, and is sound to call while `owner` lives.
        unsafe fn bind(address: usize, owner: Owner) -> Self;
    }

    pub trait HostFunction<S> {
        /// The address of a C function that takes `&Self` and then the arguments.
        fn adapter() -> usize;
    }

    /// Whatever keeps code alive.
    pub struct Owner(pub(crate) Arc<dyn Any + Send + Sync>);
}
use sealed::{Il, Owner};

/// A type that can be passed to and from compiled code.
///
/// | Rust | IL |
/// | --- | --- |
/// | `i8`, `u8`, `i16`, `u16` | `sb`, `ub`, `sh`, `uh` |
/// | `i32`, `u32` | `w` |
/// | `i64`, `u64`, `isize`, `usize`, `*const T`, `*mut T` | `l` |
/// | `f32`, `f64` | `s`, `d` |
pub trait Scalar: sealed::Returned {}

/// A function type `fn(A, B, ..) -> R`, with up to twelve [`Scalar`] parameters, whose result is
/// a [`Scalar`] or `()`.
pub trait Signature: sealed::Signature {
    /// `Box<dyn Fn(A, B, ..) -> R + Send + Sync>`. It keeps the code that it calls alive.
    type Callable: sealed::Callable;
}

/// A Rust function or closure with the [`Signature`] `S`, which compiled code can call.
pub trait HostFunction<S>: sealed::HostFunction<S> + Send + Sync + 'static {}

impl sealed::Returned for () {
    const IL: Il = Il(None);
}

macro_rules! scalars {
    ($($il:expr => $($(<$param:ident>)? [$rust:ty]),*;)*) => {$($(
        impl$(<$param: 'static>)? sealed::Returned for $rust {
            const IL: Il = Il(Some($il));
        }
        impl$(<$param: 'static>)? Scalar for $rust {}
    )*)*};
}

scalars! {
    Type::SignedByte => [i8];
    Type::UnsignedByte => [u8];
    Type::SignedHalf => [i16];
    Type::UnsignedHalf => [u16];
    Type::Word => [i32], [u32];
    Type::Long => [i64], [u64], [isize], [usize], <T> [*const T], <T> [*mut T];
    Type::Single => [f32];
    Type::Double => [f64];
}

/// Implements the traits for this many parameters, and for every smaller number.
macro_rules! signatures {
    (@one $($arg:ident: $A:ident)*) => {
        impl<$($A: Scalar,)* R: sealed::Returned> sealed::Signature for fn($($A),*) -> R {
            const PARAMS: &[Il] = &[$($A::IL),*];
            const RESULT: Il = R::IL;
        }

        impl<$($A: Scalar,)* R: sealed::Returned> Signature for fn($($A),*) -> R {
            type Callable = Box<dyn Fn($($A),*) -> R + Send + Sync>;
        }

        impl<$($A: Scalar,)* R: sealed::Returned> sealed::Callable
            for Box<dyn Fn($($A),*) -> R + Send + Sync>
        {
            unsafe fn bind(address: usize, owner: Owner) -> Self {
                // SAFETY: the caller has checked the signature, and vouches for the code.
                let code = unsafe {
                    std::mem::transmute::<usize, extern "C-unwind" fn($($A),*) -> R>(address)
                };
                Box::new(move |$($arg),*| {
                    let _alive = &owner.0;
                    code($($arg),*)
                })
            }
        }

        impl<Func, $($A,)* R> sealed::HostFunction<fn($($A),*) -> R> for Func
        where
            Func: Fn($($A),*) -> R,
        {
            fn adapter() -> usize {
                extern "C-unwind" fn adapter<Func: Fn($($A),*) -> R, $($A,)* R>(
                    function: &Func,
                    $($arg: $A),*
                ) -> R {
                    function($($arg),*)
                }
                adapter::<Func, $($A,)* R> as *const () as usize
            }
        }

        impl<Func, $($A,)* R> HostFunction<fn($($A),*) -> R> for Func
        where
            Func: Fn($($A),*) -> R + Send + Sync + 'static,
        {
        }
    };
    () => { signatures!(@one); };
    ($first:ident: $First:ident $($arg:ident: $A:ident)*) => {
        signatures!(@one $first: $First $($arg: $A)*);
        signatures!($($arg: $A)*);
    };
}

signatures!(a: A b: B c: C d: D e: E f: F g: G h: H i: I j: J k: K l: L);
