//! The types of compiled IL, for a host that learns them only at run time.

use std::sync::Arc;

use crate::front::build::Type;
use crate::ir::{AbiType, Aggregate, MemberKind, Ty, UnaryOp, Width};

/// The type of a parameter, a result or a field.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A number, or an environment. A field of type `b` or `h` counts as unsigned.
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

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Shape::Scalar(ty) => ty.width().bytes() as usize,
            Shape::Aggregate(layout) => layout.0.size as usize,
        }
    }
}

impl Layout {
    /// Each field's offset, type and count. Those of a union overlap, and an opaque type has none.
    pub fn fields(&self) -> impl Iterator<Item = (usize, Shape, usize)> {
        self.0.members.iter().map(|member| {
            let ty = match member.kind {
                MemberKind::Aggregate(ref inner) => AbiType::Aggregate(inner.clone()),
                MemberKind::Scalar(Width::Word, true) => AbiType::Base(Ty::Single),
                MemberKind::Scalar(_, true) => AbiType::Base(Ty::Double),
                MemberKind::Scalar(width @ (Width::Word | Width::Long), _) => {
                    AbiType::Base(Ty::int(width))
                }
                MemberKind::Scalar(width, _) => AbiType::SubWord(UnaryOp::extend(width, false)),
            };
            (
                member.offset as usize,
                Shape::of(&ty),
                member.count as usize,
            )
        })
    }
}
