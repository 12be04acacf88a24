//! Value types, aggregates and signatures.

use super::{UnaryOp, Width};
use crate::base::id;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Ty {
    Word,
    Long,
    Single,
    Double,
    /// Of an instruction that has no result.
    Void,
}

impl Ty {
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Ty::Single | Ty::Double)
    }

    #[inline]
    pub fn width(self) -> Width {
        if matches!(self, Ty::Word | Ty::Single) {
            Width::Word
        } else {
            Width::Long
        }
    }

    /// The integer type that holds `width`.
    #[inline]
    pub fn int(width: Width) -> Ty {
        if width == Width::Long {
            Ty::Long
        } else {
            Ty::Word
        }
    }
}

id! {
    /// An aggregate type of the module.
    AggregateId
}

/// A scalar member of an aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scalar {
    pub offset: u32,
    pub width: Width,
    pub is_float: bool,
}

/// An aggregate type, flattened to what calling conventions ask about.
#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    pub name: Box<str>,
    pub size: u32,
    pub align: u32,
    /// Every scalar at any depth, sorted and without repeats. `None` if the type is larger than
    /// [`Aggregate::LARGEST_IN_REGISTERS`] and has over two, or it or any member is opaque.
    pub scalars: Option<Vec<Scalar>>,
    /// Whether it or any member is a union that is not empty.
    pub has_union: bool,
    /// Whether it has an array of no elements, at any depth.
    pub has_empty_array: bool,
}

impl Aggregate {
    /// No convention passes a larger type in registers, unless it is two scalars and padding.
    pub const LARGEST_IN_REGISTERS: u32 = 32;
}

/// The type of a parameter, argument or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AbiType {
    Base(Ty),
    /// `sb`, `ub`, `sh` or `uh`: a word, with the extension that fills it.
    SubWord(UnaryOp),
    /// The value is a pointer to the aggregate.
    Aggregate(AggregateId),
    Env,
}

impl AbiType {
    /// The type of the value that stands for it.
    pub fn ty(self) -> Ty {
        match self {
            AbiType::Base(ty) => ty,
            AbiType::SubWord(_) => Ty::Word,
            AbiType::Aggregate(_) | AbiType::Env => Ty::Long,
        }
    }
}

id! {
    /// A signature of the module. Equal signatures share an id.
    SigId
}

/// How a function is defined, or how one call uses its callee.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub params: Vec<AbiType>,
    /// How many of `params` stand before the `...`, if there is one.
    pub named: Option<usize>,
    pub result: Option<AbiType>,
}
