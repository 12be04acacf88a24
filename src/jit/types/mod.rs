//! Rust's view of the IL's types. This file describes types at run time, [`signature`] derives such
//! descriptions from Rust's function types, and [`definition`] describes a compiled name.

mod definition;
pub(super) mod signature;

use std::sync::Arc;

pub use definition::Definition;

use crate::front::build::Type;
use crate::front::check::lay_out;
use crate::ir::{AbiType, Aggregate, MemberKind, Prototype, UnaryOp};

/// The type of a parameter, a result or a field.
#[derive(Clone, Debug)]
pub enum ValueType {
    /// A number, or an environment. A field of type `b` or `h` counts as unsigned. A
    /// [`Type::Aggregate`] from the builder counts as an address.
    Scalar(Type),
    /// A structure, a union or an opaque type.
    Aggregate(Layout),
}

/// The layout of an aggregate type in memory.
#[derive(Clone, Debug)]
pub struct Layout(pub(crate) Arc<Aggregate>);

impl ValueType {
    /// Converts from the IR's form of a type.
    pub(crate) fn of(ty: &AbiType<Arc<Aggregate>>) -> ValueType {
        ValueType::Scalar(match ty {
            AbiType::Aggregate(it) => return ValueType::Aggregate(Layout(it.clone())),
            AbiType::Base(ty) => Type::of(*ty),
            AbiType::SubWord(UnaryOp::SignExtend8) => Type::SignedByte,
            AbiType::SubWord(UnaryOp::ZeroExtend8) => Type::UnsignedByte,
            AbiType::SubWord(UnaryOp::SignExtend16) => Type::SignedHalf,
            AbiType::SubWord(_) => Type::UnsignedHalf,
            AbiType::Env => Type::Environment,
        })
    }

    /// Converts to the IR's form of a type. An aggregate from the builder is taken as an address,
    /// since only its own module knows its layout.
    pub(crate) fn passed(&self) -> AbiType<Arc<Aggregate>> {
        match self {
            ValueType::Scalar(Type::Aggregate(_)) => ValueType::Scalar(Type::Long).passed(),
            ValueType::Scalar(ty) => ty.passed().map(|_| unreachable!("it is a scalar")),
            ValueType::Aggregate(layout) => AbiType::Aggregate(layout.0.clone()),
        }
    }

    /// Returns the size of a value in bytes.
    pub fn size(&self) -> usize {
        match self {
            ValueType::Scalar(ty) => ty.width().bytes() as usize,
            ValueType::Aggregate(layout) => layout.0.size as usize,
        }
    }
}

/// The types of a function's parameters and result.
#[derive(Clone)]
pub struct CallTypes {
    pub(crate) params: Vec<ValueType>,
    pub(crate) result: Option<ValueType>,
}

impl CallTypes {
    /// Converts to the IR's form of a signature.
    pub(crate) fn prototype(&self) -> Prototype {
        Prototype {
            params: self.params.iter().map(ValueType::passed).collect(),
            result: self.result.as_ref().map(ValueType::passed),
            ..Prototype::default()
        }
    }
}

/// Returns whether code that calls one signature can call the other. Aggregates are compared by
/// their fields, and not by their names.
pub(super) fn is_alike(a: &Prototype, b: &Prototype) -> bool {
    let counts = |it: &Prototype| (it.params.len(), it.named, it.result.is_some());
    let mut pairs = a.types().zip(b.types());
    counts(a) == counts(b)
        && pairs.all(|pair| match pair {
            (AbiType::Aggregate(a), AbiType::Aggregate(b)) => a.has_fields_of(b),
            (a, b) => a.map(|_| ()) == b.map(|_| ()),
        })
}

impl Layout {
    /// Lays out a structure as C would. Each field is a type and a number of elements.
    pub fn new(fields: &[(ValueType, u32)]) -> Layout {
        let member = |(ty, count): &(ValueType, u32)| (MemberKind::of(ty.passed()), *count, false);
        Layout(lay_out("struct", 1, fields.iter().map(member), false).into())
    }

    /// Returns the offset, the type and the number of elements of each field. The fields of a union
    /// overlap, and an opaque type has none.
    pub fn fields(&self) -> impl Iterator<Item = (usize, ValueType, usize)> {
        self.0.members.iter().map(|member| {
            let ty = ValueType::of(&member.kind.ty());
            (member.offset as usize, ty, member.count as usize)
        })
    }
}
