//! The builder's types, values and items of data, and the rule for fitting a constant to a type.

use std::fmt::{self, Display, Formatter};

use super::Lanes;
use super::sites::Origin;
use crate::base::Id;
use crate::ir::{self, AbiType, AggregateId, Ty, UnaryOp, Width, print};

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
    /// A signed 8-bit integer, which is held sign-extended in a word.
    SignedByte,
    /// An unsigned 8-bit integer, which is held zero-extended in a word.
    UnsignedByte,
    /// A signed 16-bit integer, which is held sign-extended in a word.
    SignedHalf,
    /// An unsigned 16-bit integer, which is held zero-extended in a word.
    UnsignedHalf,
    /// A structure or union. Its value is its address, but calls and returns copy the content.
    Aggregate(Aggregate),
    /// A closure's environment, which is the IL's `env`: a long that is passed in a register that C
    /// functions ignore.
    Environment,
    /// Sixteen bytes, which each operation divides into [lanes](super::Lane). It passes as C's
    /// vectors of that size do, but never as a variable argument. As a field it is aligned to 16.
    Vector,
}

/// A structure, union or opaque type. It belongs to the [`Module`](super::Module) that defined it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// A number that no other type in the process has, which identifies the type's module.
    pub(super) tag: u32,
    pub(super) id: AggregateId,
}

impl Aggregate {
    /// The message for a use of a type in a module that did not define it.
    pub(super) const FOREIGN: &str = "this type belongs to another module";
}

/// Returns the name under which a module defines and prints an aggregate type.
pub(super) fn type_name(id: AggregateId) -> String {
    format!("t{}", id.index())
}

impl Type {
    /// Returns how a value of this type is passed in a call.
    #[inline]
    pub(crate) fn passed(self) -> AbiType {
        match self {
            Type::Word => AbiType::Base(Ty::Word),
            Type::Long => AbiType::Base(Ty::Long),
            Type::Single => AbiType::Base(Ty::Single),
            Type::Double => AbiType::Base(Ty::Double),
            Type::Vector => AbiType::Base(Ty::V128),
            Type::SignedByte => AbiType::SubWord(UnaryOp::SignExtend8),
            Type::UnsignedByte => AbiType::SubWord(UnaryOp::ZeroExtend8),
            Type::SignedHalf => AbiType::SubWord(UnaryOp::SignExtend16),
            Type::UnsignedHalf => AbiType::SubWord(UnaryOp::ZeroExtend16),
            Type::Aggregate(it) => AbiType::Aggregate(it.id),
            Type::Environment => AbiType::Env,
        }
    }

    /// Returns the type of the IR value that holds a value of this type.
    #[inline(always)]
    pub(super) fn held(self) -> Ty {
        match self {
            Type::Long | Type::Aggregate(_) | Type::Environment => Ty::Long,
            Type::Single => Ty::Single,
            Type::Double => Ty::Double,
            Type::Vector => Ty::V128,
            _ => Ty::Word,
        }
    }

    /// Returns the base type for an IR type. `Void` gives a word.
    #[inline(always)]
    pub(crate) fn of(ty: Ty) -> Type {
        match ty {
            Ty::Long => Type::Long,
            Ty::Single => Type::Single,
            Ty::Double => Type::Double,
            Ty::V128 => Type::Vector,
            _ => Type::Word,
        }
    }

    /// Returns the extension that fills the rest of a byte's or a half's word, or `None` for any
    /// other type.
    #[inline]
    pub(super) fn extension(self) -> Option<UnaryOp> {
        match self.passed() {
            AbiType::SubWord(op) => Some(op),
            _ => None,
        }
    }

    /// Returns the width of a scalar or a vector of this type in memory.
    #[inline]
    pub(crate) fn width(self) -> Width {
        let extension = self.extension().and_then(UnaryOp::extension);
        extension.map_or(self.held().width(), |(width, _)| width)
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&print::abi_type(&self.passed(), |&id| type_name(id)))
    }
}

/// A part of a data definition, for [`Module::data`](super::Module::data). It displays as IL.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// A constant, as wide as its type.
    Constant(Value),
    /// These bytes, with no terminating zero added.
    Bytes(&'a [u8]),
    /// This many zero bytes.
    Zeros(u64),
    /// The 64-bit address of the named global, plus an offset.
    Address(&'a str, i64),
}

/// A constant, or a result that is valid in the [`Function`](super::Function) that made it. It
/// displays as IL.
///
/// Constants convert from Rust's numbers: an `i32` is a word, an `i64` a long, an `f32` a single
/// and an `f64` a double. In an operation, an assignment or a return, an integer constant takes the
/// type that is wanted there, and a float constant takes the float type that is wanted. A constant
/// that does not fit that type is an error. An array of [`Lanes`], such as `[1, 2, 3, 4]`, converts
/// to a constant vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub(super) kind: Kind,
    ty: Type,
    /// The IR type that holds a `ty`. It is cached because every call needs it.
    held: Ty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Result {
        id: ir::Value,
        /// The number of the temporary that the value prints as.
        number: u32,
        /// The block that computes the value, which has to dominate each use.
        block: ir::Block,
        origin: Origin,
        /// The type of `id`, which [`Value::with_type`] does not change.
        made_as: Ty,
    },
    /// A constant scalar's bits. An integer's are sign-extended.
    Bits(i64),
    /// A constant vector's bytes, and the lanes in which it prints.
    Lanes([u8; 16], ir::Lane),
    Ellipsis,
}

impl Value {
    /// The IL's `...`, which goes between the fixed and the variable arguments of a call.
    pub const ELLIPSIS: Value = Value {
        kind: Kind::Ellipsis,
        ty: Type::Word,
        held: Ty::Word,
    };

    /// Returns the value's type.
    #[inline]
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Returns the number if this is an integer constant, and `None` if it is anything else, such as
    /// the result of an instruction. A word's bits are read as signed.
    ///
    /// A front end can use it to leave out a check that a constant cannot fail.
    ///
    /// ```
    /// use qbers::build::Value;
    ///
    /// assert_eq!(Value::from(-7).as_integer(), Some(-7));
    /// assert_eq!(Value::from(7.0).as_integer(), None);
    /// ```
    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        self.bits().filter(|_| self.held.is_int())
    }

    /// Returns the same bits under another type, and emits no conversion. Use it to pass an address
    /// as the aggregate that it points to, or to store the low byte of a word. A constant that
    /// becomes a vector fills its lowest bytes, and the rest are zero.
    #[inline]
    pub fn with_type(self, ty: Type) -> Value {
        let kind = match self.kind {
            Kind::Bits(bits) if ty == Type::Vector => {
                let bits = bits as u64 & self.ty.width().mask();
                return Value::vector(bits.into(), ir::Lane::Long);
            }
            Kind::Lanes(bytes, _) if ty != Type::Vector => {
                return Value::from(u128::from_le_bytes(bytes) as i64).with_type(ty);
            }
            Kind::Bits(bits) if ty.held() == Ty::Word => {
                Kind::Bits(Width::Word.signed(bits as u64))
            }
            kind => kind,
        };
        Value::new(kind, ty)
    }

    #[inline]
    pub(super) fn new(kind: Kind, ty: Type) -> Value {
        Value::held_as(kind, ty, ty.held())
    }

    /// Works as [`Self::new`] does, for a caller that already knows `ty.held()`.
    #[inline(always)]
    pub(super) fn held_as(kind: Kind, ty: Type, held: Ty) -> Value {
        debug_assert!(held == ty.held() || held == Ty::Void);
        Value { kind, ty, held }
    }

    /// Returns the constant vector that has these bits, and prints in these lanes.
    pub(super) fn vector(bits: u128, lane: ir::Lane) -> Value {
        Value::new(Kind::Lanes(bits.to_le_bytes(), lane), Type::Vector)
    }

    #[inline(always)]
    pub(super) fn held(&self) -> Ty {
        self.held
    }

    /// Returns a constant scalar's bits, or `None` for any other value.
    #[inline]
    pub(super) fn bits(self) -> Option<i64> {
        match self.kind {
            Kind::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    /// Returns the type in which to combine these values. It prefers floats to integers, results to
    /// constants, and wide types to narrow ones. The checker then refuses any result of another
    /// type, so nothing is truncated in silence.
    #[inline(always)]
    pub(super) fn common_type<const N: usize>(values: [Value; N]) -> Ty {
        if values.iter().all(|it| it.held == values[0].held) {
            return values[0].held;
        }
        let rank = |it: &&Value| (it.held.is_float(), it.bits().is_none(), it.held.width());
        values
            .iter()
            .max_by_key(rank)
            .map_or(Ty::Void, |it| it.held)
    }
}

/// Converts a constant's bits to another type, or returns `None` if that cannot hold it. Only a
/// float may be rounded. A word holds any signed 32-bit integer, and also any unsigned one unless
/// `is_signed`.
pub(super) fn fit(bits: i64, from: Ty, to: Type, is_signed: bool) -> Option<u64> {
    let exactly = |float: f64| float as i128 == bits.into();
    let in_default_mode = crate::base::in_default_float_mode;
    match (from, to.held()) {
        (Ty::Word | Ty::Long, Ty::Word | Ty::Long) => {
            let either = (to.width(), is_signed);
            let (width, signed) = to
                .extension()
                .and_then(UnaryOp::extension)
                .unwrap_or(either);
            let fits = |signed| width.extend(bits as u64, signed) == bits as u64;
            (fits(signed) || to == Type::Word && fits(true)).then_some(bits as u64)
        }
        // The checker refuses this, and says how to make a vector.
        (_, Ty::V128) => Some(bits as u64),
        (from, to) if from == to => Some(bits as u64),
        (_, Ty::Word | Ty::Long | Ty::Void) => None,
        (from, to) => in_default_mode(move || {
            let number = match from {
                Ty::Single => f32::from_bits(bits as u32).into(),
                Ty::Double => f64::from_bits(bits as u64),
                _ => std::hint::black_box(bits) as f64,
            };
            let (fitted, bits) = match to {
                Ty::Single => (f64::from(number as f32), (number as f32).to_bits().into()),
                _ => (number, number.to_bits()),
            };
            let keeps_range =
                fitted.is_finite() == number.is_finite() && (fitted == 0.0) == (number == 0.0);
            (keeps_range && (from.is_float() || exactly(fitted))).then_some(bits)
        }),
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Result { number, .. } => write!(out, "%t{number}"),
            Kind::Ellipsis => out.write_str("..."),
            Kind::Bits(bits) => out.write_str(&print::constant(bits as u64, self.held)),
            Kind::Lanes(bytes, lane) => {
                out.write_str(&print::literal(u128::from_le_bytes(bytes), lane))
            }
        }
    }
}

macro_rules! constants {
    ($($rust:ty => $ty:ident $bits:expr;)*) => {$(
        impl From<$rust> for Value {
            #[inline]
            fn from(number: $rust) -> Value {
                Value::new(Kind::Bits($bits(number) as i64), Type::$ty)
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

impl<T: Lanes> From<T> for Value {
    fn from(lanes: T) -> Value {
        Value::vector(lanes.to_bits(), T::LANE.op())
    }
}
