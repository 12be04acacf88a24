//! The traits that describe Rust's function types, so that they can be checked against the IL's
//! signatures. Macros implement them for the scalar types, and for up to twelve parameters.

use std::any::Any;
use std::sync::Arc;

use super::{CallTypes, Layout, Shape, Vector};
use crate::front::build::Type;

/// The parts of the public traits that only this crate may see or implement.
pub(crate) mod sealed {
    use super::*;

    /// A type that a function can return.
    pub trait Returned: 'static {
        /// Returns the IL's type for it, or `None` for `()`.
        fn value_type() -> Option<Shape>;
    }

    pub trait Signature {
        fn types() -> CallTypes;
    }

    pub trait Field {}

    pub trait Callable {
        /// Wraps compiled code in a closure that holds `owner`.
        ///
        /// # Safety
        /// The code at `address` has this signature, and is sound to call while `owner` lives.
        unsafe fn bind(address: usize, owner: Owner) -> Self;
    }

    pub trait HostFunction<S> {
        /// Returns the address of a C function that takes `&Self` and the arguments, and calls it.
        fn adapter() -> usize;
    }

    /// A reference that keeps compiled code alive.
    pub struct Owner(pub(crate) Arc<dyn Any + Send + Sync>);
}
use sealed::Owner;

/// A type that can be passed to and from compiled code.
///
/// | Rust | IL |
/// | --- | --- |
/// | `i8`, `u8`, `i16`, `u16` | `sb`, `ub`, `sh`, `uh` |
/// | `i32`, `u32` | `w` |
/// | `i64`, `u64`, `isize`, `usize`, `*const T`, `*mut T` | `l` |
/// | `f32`, `f64` | `s`, `d` |
/// | [`Vector`] | `v` |
/// | A [`Struct`] | An aggregate type with the same fields |
pub trait Scalar: sealed::Returned {}

/// A struct that is passed by value. [`structure!`](crate::structure) defines one.
///
/// # Safety
/// The type must be `#[repr(C)]` and have exactly the fields of its layout, and every bit pattern
/// must be valid for those fields.
pub unsafe trait Struct: Copy + 'static {
    /// Returns the layout of the struct's fields.
    fn layout() -> Layout;
}

/// A type that a field of a [`Struct`] can have: a [`Scalar`], or an array of such types.
pub trait Field: sealed::Field {
    /// Returns the type of the elements, and how many there are. Only `structure!` calls this.
    #[doc(hidden)]
    fn elements() -> (Shape, u32);
}

impl<T: Scalar> sealed::Field for T {}
impl<T: Scalar> Field for T {
    fn elements() -> (Shape, u32) {
        (T::value_type().expect("only `()` has no type"), 1)
    }
}

impl<T: Field, const COUNT: usize> sealed::Field for [T; COUNT] {}
impl<T: Field, const COUNT: usize> Field for [T; COUNT] {
    fn elements() -> (Shape, u32) {
        let (ty, count) = T::elements();
        let length = COUNT.try_into().unwrap_or(u32::MAX);
        (ty, count.saturating_mul(length))
    }
}

impl<T: Struct> Scalar for T {}
impl<T: Struct> sealed::Returned for T {
    fn value_type() -> Option<Shape> {
        Some(Shape::Aggregate(T::layout()))
    }
}

/// Defines a `#[repr(C)]` struct that can be passed to and from compiled code by value.
///
/// ```
/// qbers::structure! {
///     #[derive(Debug, PartialEq)]
///     pub struct Point { x: f64, y: f64 }
/// }
///
/// let il = "type :point = { d, d }\nfunction :point $same(:point %p) {\n@start\n ret %p\n}";
/// let same = unsafe { qbers::jit::compile(il).call::<fn(Point) -> Point>() }?;
/// assert_eq!(same(Point { x: 1.0, y: 2.0 }), Point { x: 1.0, y: 2.0 });
/// # Ok::<(), qbers::Error>(())
/// ```
#[macro_export]
macro_rules! structure {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[doc = $doc:literal])* $field_vis:vis $field:ident: $ty:ty),+ $(,)? }) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        $vis struct $name { $($(#[doc = $doc])* $field_vis $field: $ty),+ }

        // SAFETY: the layout is made from the fields, and checked here against any other `repr`.
        unsafe impl $crate::jit::Struct for $name {
            fn layout() -> $crate::jit::Layout {
                #[repr(C)]
                struct Plain($($ty),+);
                const { assert!(size_of::<$name>() == size_of::<Plain>() && align_of::<$name>() == align_of::<Plain>()) };
                $crate::jit::Layout::new(&[$(<$ty as $crate::jit::Field>::elements()),+])
            }
        }
    };
}

/// A function type `fn(A, B, ..) -> R`, with up to twelve [`Scalar`] parameters, whose result is
/// a [`Scalar`] or `()`.
pub trait Signature: sealed::Signature {
    /// The closure's type, `Box<dyn Fn(A, B, ..) -> R + Send + Sync>`. It keeps its code alive.
    type Callable: sealed::Callable;
}

/// A Rust function or closure with the [`Signature`] `S`, which compiled code can call.
pub trait HostFunction<S>: sealed::HostFunction<S> + Send + Sync + 'static {}

impl sealed::Returned for () {
    fn value_type() -> Option<Shape> {
        None
    }
}

/// Implements [`Scalar`] for the Rust types that stand for each type of the IL.
macro_rules! scalars {
    ($($il:expr => $($(<$param:ident>)? [$rust:ty]),*;)*) => {$($(
        impl$(<$param: 'static>)? sealed::Returned for $rust {
            fn value_type() -> Option<Shape> {
                Some(Shape::Scalar($il))
            }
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
    Type::Vector => [Vector];
}

/// Implements the traits for this many parameters, and for every smaller number.
macro_rules! signatures {
    (@one $($arg:ident: $A:ident)*) => {
        impl<$($A: Scalar,)* R: sealed::Returned> sealed::Signature for fn($($A),*) -> R {
            fn types() -> CallTypes {
                let params = vec![$(<$A as Field>::elements().0),*];
                CallTypes { params, result: R::value_type() }
            }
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
