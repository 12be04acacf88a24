//! The builder's types and values.

use std::fmt::{self, Display, Formatter, from_fn};

/// The type of a value, a parameter, a field or an access to memory. It displays as IL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A 32-bit integer.
    Word,
    /// A 64-bit integer or an address.
    Long,
    /// A 32-bit float.
    Single,
    /// A 64-bit float.
    Double,
    /// Eight bits, held in a word with their sign extended.
    SignedByte,
    /// Eight bits, held in a word with zeros above them.
    UnsignedByte,
    /// Sixteen bits, held in a word with their sign extended.
    SignedHalf,
    /// Sixteen bits, held in a word with zeros above them.
    UnsignedHalf,
    /// A structure or union. Its value is its address, but calls and returns copy the content.
    Aggregate(Aggregate),
    /// A closure's environment: a long that is passed where C functions do not look.
    Environment,
}

/// A structure, union or opaque type. It belongs to the [`Module`](super::Module) that defined it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate(pub(super) u32);

impl Type {
    /// The type of the temporary that holds one.
    pub(super) fn held(self) -> Type {
        match self {
            Type::Long | Type::Aggregate(_) | Type::Environment => Type::Long,
            Type::Single | Type::Double => self,
            _ => Type::Word,
        }
    }

    pub(super) fn is_sub_word(self) -> bool {
        self != Type::Word && self.held() == Type::Word
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Type::Single | Type::Double)
    }

    /// As a field, an item of data or the end of a store's name.
    pub(super) fn stored(self) -> impl Display {
        from_fn(move |out| match self {
            Type::SignedByte | Type::UnsignedByte => out.write_str("b"),
            Type::SignedHalf | Type::UnsignedHalf => out.write_str("h"),
            Type::Environment => out.write_str("l"),
            _ => write!(out, "{self}"),
        })
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Type::Word => "w",
            Type::Long => "l",
            Type::Single => "s",
            Type::Double => "d",
            Type::SignedByte => "sb",
            Type::UnsignedByte => "ub",
            Type::SignedHalf => "sh",
            Type::UnsignedHalf => "uh",
            Type::Aggregate(Aggregate(number)) => return write!(out, ":t{number}"),
            Type::Environment => "env",
        })
    }
}

/// A constant, or a result within the [`Function`](super::Function) that made it. It displays as IL.
///
/// Constants come from Rust's numbers: an `i32` is a word, an `i64` a long, an `f32` a single and
/// an `f64` a double. In an operation, an assignment or a return, an integer constant takes the
/// type that is wanted there, and a float constant the float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    kind: Kind,
    ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Temporary(u32),
    Bits(i64),
    Ellipsis,
}

impl Value {
    /// Stands between the fixed and the variable arguments of a call.
    pub const ELLIPSIS: Value = Value {
        kind: Kind::Ellipsis,
        ty: Type::Word,
    };

    /// The value's type.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// The same bits under another type: to pass an address as the aggregate that it points to, or
    /// to store the low byte of a word. Nothing is converted.
    pub fn with_type(self, ty: Type) -> Value {
        Value { ty, ..self }
    }

    pub(super) fn temporary(number: u32, ty: Type) -> Value {
        Value {
            kind: Kind::Temporary(number),
            ty,
        }
    }

    /// Two operands, and the type in which they are combined. Results of different types take the
    /// wider, so that the checker refuses the other and nothing is cut short in silence.
    pub(super) fn unify(self, other: Value) -> (Type, Value, Value) {
        let rank = |value: &Value| {
            let (ty, is_result) = (value.ty.held(), matches!(value.kind, Kind::Temporary(_)));
            (
                ty.is_float(),
                is_result,
                matches!(ty, Type::Long | Type::Double),
            )
        };
        let ty = std::cmp::max_by_key(self, other, rank).ty.held();
        (ty, self.fitted(ty), other.fitted(ty))
    }

    /// A constant as the nearest number of a float type, since the IL would take its bits.
    pub(super) fn fitted(self, ty: Type) -> Value {
        let Kind::Bits(bits) = self.kind else {
            return self;
        };
        match (self.ty.held(), ty) {
            (Type::Word | Type::Long, Type::Single) => (bits as f32).into(),
            (Type::Word | Type::Long, Type::Double) => (bits as f64).into(),
            (Type::Single, Type::Double) => f64::from(f32::from_bits(bits as u32)).into(),
            (Type::Double, Type::Single) => (f64::from_bits(bits as u64) as f32).into(),
            _ => self,
        }
    }

    /// As a parameter or an argument.
    pub(super) fn passed(&self) -> impl Display {
        from_fn(move |out| match self.kind {
            Kind::Ellipsis => write!(out, "{self}"),
            _ => write!(out, "{} {self}", self.ty),
        })
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bits = match self.kind {
            Kind::Temporary(number) => return write!(out, "%t{number}"),
            Kind::Ellipsis => return out.write_str("..."),
            Kind::Bits(bits) => bits,
        };
        // Only an integer keeps a NaN's payload.
        match (
            self.ty,
            f32::from_bits(bits as u32),
            f64::from_bits(bits as u64),
        ) {
            (Type::Single, single, _) if !single.is_nan() => write!(out, "s_{single:?}"),
            (Type::Double, _, double) if !double.is_nan() => write!(out, "d_{double:?}"),
            _ => write!(out, "{bits}"),
        }
    }
}

macro_rules! constants {
    ($($rust:ty => $ty:ident $bits:expr;)*) => {$(
        impl From<$rust> for Value {
            fn from(number: $rust) -> Value {
                Value { kind: Kind::Bits($bits(number) as i64), ty: Type::$ty }
            }
        }
    )*};
}

constants! {
    i32 => Word std::convert::identity;
    i64 => Long std::convert::identity;
    f32 => Single f32::to_bits;
    f64 => Double f64::to_bits;
}
