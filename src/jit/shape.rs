//! The types of compiled IL, for a host that learns them only at run time.

use std::sync::Arc;

use crate::front::build::Type;
use crate::front::check::lay_out;
use crate::ir::{AbiType, Aggregate, MemberKind, Prototype, UnaryOp};

/// The type of a parameter, a result or a field.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A number, or an environment. A field of type `b` or `h` counts as unsigned, and one of
    /// the builder's aggregates as its address.
    Scalar(Type),
    /// A structure, a union or an opaque type.
    Aggregate(Layout),
}

/// An aggregate type, as it lies in memory.
#[derive(Clone, Debug)]
pub struct Layout(pub(super) Arc<Aggregate>);

impl Shape {
    pub(super) fn of(ty: &AbiType<Arc<Aggregate>>) -> Shape {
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

    /// One of the builder's aggregates, which only its module knows, is taken as an address.
    pub(super) fn passed(&self) -> AbiType<Arc<Aggregate>> {
        match self {
            Shape::Scalar(Type::Aggregate(_)) => Shape::Scalar(Type::Long).passed(),
            Shape::Scalar(ty) => ty.passed().map(|_| unreachable!("it is a scalar")),
            Shape::Aggregate(layout) => AbiType::Aggregate(layout.0.clone()),
        }
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Shape::Scalar(ty) => ty.width().bytes() as usize,
            Shape::Aggregate(layout) => layout.0.size as usize,
        }
    }
}

pub(super) fn prototype(params: &[Shape], result: Option<&Shape>) -> Prototype {
    Prototype {
        params: params.iter().map(Shape::passed).collect(),
        result: result.map(Shape::passed),
        ..Prototype::default()
    }
}

impl Layout {
    /// A structure, laid out as in C. Each field has a shape and a count.
    pub fn new(fields: &[(Shape, u32)]) -> Layout {
        let fields = fields
            .iter()
            .map(|(shape, count)| (MemberKind::of(shape.passed()), *count, false));
        Layout(lay_out("struct", 1, fields, false).into())
    }

    /// Each field's offset, type and count. Those of a union overlap, and an opaque type has none.
    pub fn fields(&self) -> impl Iterator<Item = (usize, Shape, usize)> {
        let members = self.0.members.iter();
        members.map(|it| {
            (
                it.offset as usize,
                Shape::of(&it.kind.ty()),
                it.count as usize,
            )
        })
    }
}
