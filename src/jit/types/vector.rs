//! [`Vector`]: the Rust type that passes as the IL's `v`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::transmute;

use crate::front::build::{self, Lanes};

// Rust's `extern "C"` passes these types as C passes its own of the same names, in a vector
// register. An array or a `u128` would go in integer registers.
#[cfg(target_arch = "x86_64")]
type Native = std::arch::x86_64::__m128i;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
type Native = std::arch::aarch64::uint8x16_t;
/// No JIT runs on such a host, so only the size matters.
#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_endian = "little")
)))]
type Native = [u8; 16];

/// The IL's `v`: sixteen bytes, which pass as a vector of that size does in C.
///
/// It converts from any array of [`Lanes`], and [`lanes`](Self::lanes) converts back. It also
/// converts to and from `__m128i` on x86-64, and `uint8x16_t` on AArch64, whose layout and calling
/// convention it has. Vectors are equal if their bits are.
///
/// ```
/// use qbers::jit::Vector;
///
/// let il = "function v $sum(v %a, v %b) {\n@start\n %c =v add.w %a, %b\n ret %c\n}";
/// let sum = unsafe { qbers::jit::compile(il).call::<fn(Vector, Vector) -> Vector>() }?;
/// let result = sum([1, 2, 3, 4].into(), [10; 4].into());
/// assert_eq!(result.lanes::<[i32; 4]>(), [11, 12, 13, 14]);
/// # Ok::<(), qbers::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vector(Native);

impl Vector {
    /// Returns the vector's bits as an array of lanes, such as `[u8; 16]` or `[f32; 4]`.
    pub fn lanes<T: Lanes>(self) -> T {
        T::from_bits(self.bits())
    }

    /// Returns the vector's bits, with lane 0 in the lowest.
    fn bits(self) -> u128 {
        // SAFETY: both types are sixteen plain bytes.
        u128::from_le_bytes(unsafe { transmute::<Vector, [u8; 16]>(self) })
    }
}

impl<T: Lanes> From<T> for Vector {
    fn from(lanes: T) -> Vector {
        // SAFETY: both types are sixteen plain bytes.
        unsafe { transmute::<[u8; 16], Vector>(lanes.to_bits().to_le_bytes()) }
    }
}

#[cfg(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_endian = "little")
))]
mod native {
    use super::{Native, Vector};

    impl From<Native> for Vector {
        fn from(native: Native) -> Vector {
            Vector(native)
        }
    }

    impl From<Vector> for Native {
        fn from(vector: Vector) -> Native {
            vector.0
        }
    }
}

impl From<Vector> for build::Value {
    fn from(vector: Vector) -> build::Value {
        vector.lanes::<[u32; 4]>().into()
    }
}

impl Default for Vector {
    fn default() -> Vector {
        [0u8; 16].into()
    }
}

impl PartialEq for Vector {
    fn eq(&self, other: &Vector) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Vector {}

impl Hash for Vector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

/// Shows four words in hexadecimal, with lane 0 first.
impl fmt::Debug for Vector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d] = self.lanes::<[u32; 4]>();
        write!(out, "<{a:#010x}, {b:#010x}, {c:#010x}, {d:#010x}>")
    }
}
