//! Rust's view of the IL's types. This file describes types at run time, [`signature`] derives such
//! descriptions from Rust's function types, and [`definition`] describes a compiled name.
//! [`vector`] has the one type that Rust lacks.

mod definition;
pub(super) mod signature;
mod vector;

use std::sync::Arc;

pub use definition::Definition;
pub use vector::Vector;

use crate::front::build::Type;
use crate::front::check::lay_out;
use crate::ir::{AbiType, Aggregate, MemberKind, Prototype, UnaryOp};

/// The type of a parameter, a result or a field.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A number, a vector, or the IL's `env` parameter. A field of type `b` or `h` counts as
    /// unsigned. A [`Type::Aggregate`] from the builder counts as an address.
    Scalar(Type),
    /// A structure, a union or an opaque type.
    Aggregate(Layout),
}

/// The layout of an aggregate type in memory.
#[derive(Clone, Debug)]
pub struct Layout(pub(crate) Arc<Aggregate>);

impl Shape {
    /// Converts from the IR's form of a type.
    pub(crate) fn of(ty: &AbiType<Arc<Aggregate>>) -> Shape {
        Shape::Scalar(match ty {
            AbiType::Aggregate(it) => return Shape::Aggregate(Layout(it.clone())),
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
            Shape::Scalar(Type::Aggregate(_)) => Shape::Scalar(Type::Long).passed(),
            Shape::Scalar(ty) => ty.passed().map(|_| unreachable!("it is a scalar")),
            Shape::Aggregate(layout) => AbiType::Aggregate(layout.0.clone()),
        }
    }

    /// Returns the size of a value in bytes.
    pub fn size(&self) -> usize {
        match self {
            Shape::Scalar(ty) => ty.width().bytes() as usize,
            Shape::Aggregate(layout) => layout.0.size as usize,
        }
    }
}

/// The types of a function's parameters and result.
#[derive(Clone)]
pub struct CallTypes {
    pub(crate) params: Vec<Shape>,
    pub(crate) result: Option<Shape>,
}

impl CallTypes {
    /// Converts to the IR's form of a signature.
    pub(crate) fn prototype(&self) -> Prototype {
        Prototype {
            params: self.params.iter().map(Shape::passed).collect(),
            result: self.result.as_ref().map(Shape::passed),
            ..Prototype::default()
        }
    }
}

/// Returns whether a call that was compiled for signature `a` also suits a function of signature
/// `b`. Aggregates are compared by their fields, and not by their names.
pub(super) fn is_alike(a: &Prototype, b: &Prototype) -> bool {
    let counts = |it: &Prototype| {
        (
            it.params.len(),
            it.named,
            it.result.is_some(),
            it.convention,
        )
    };
    let mut pairs = a.types().zip(b.types());
    counts(a) == counts(b)
        && pairs.all(|pair| match pair {
            (AbiType::Aggregate(a), AbiType::Aggregate(b)) => a.has_fields_of(b),
            // At most one is an aggregate. Erasing its layout makes the types comparable.
            (a, b) => a.map(|_| ()) == b.map(|_| ()),
        })
}

impl Layout {
    /// Lays out a structure as C would. Each field is a type and a number of elements.
    pub fn new(fields: &[(Shape, u32)]) -> Layout {
        // A structure is not a union, so no field starts a variant. Only the fields align it.
        let member = |(ty, count): &(Shape, u32)| (MemberKind::of(ty.passed()), *count, false);
        let least_align = 1;
        Layout(lay_out("struct", least_align, fields.iter().map(member), false).into())
    }

    /// Returns the offset, the type and the number of elements of each field. The fields of a union
    /// overlap, and an opaque type has none.
    pub fn fields(&self) -> impl Iterator<Item = (usize, Shape, usize)> {
        self.0.members.iter().map(|member| {
            let ty = Shape::of(&member.kind.ty());
            (member.offset as usize, ty, member.count as usize)
        })
    }
}
