//! The types that the builder shows to debuggers.

use std::fmt::{self, Display, Formatter};

use super::Type;
use crate::front::syntax::{Described, Name, Span};
use crate::image::{Core, Primitive, SourceType, Wrapper};

/// The type of a variable, as a debugger shows it. It displays as IL.
///
/// A [`Type`] converts to the number that it holds. A word and a long are then signed, and so is the
/// address of an aggregate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DebugType(pub(super) SourceType);

impl DebugType {
    /// Returns the structure that [`Module::debug_type`](super::Module::debug_type) defines under
    /// this name.
    pub fn named(name: &str) -> DebugType {
        DebugType(SourceType {
            wrappers: Vec::new(),
            core: Core::Named(name.as_bytes().into()),
        })
    }

    /// Returns the same type, with any integer in it unsigned.
    pub fn unsigned(mut self) -> DebugType {
        if let Core::Primitive(Primitive::Signed(size)) = self.0.core {
            self.0.core = Core::Primitive(Primitive::Unsigned(size));
        }
        self
    }

    /// Returns the type of a pointer to this one.
    pub fn pointer(mut self) -> DebugType {
        self.0.wrappers.insert(0, Wrapper::Pointer);
        self
    }

    /// Returns the type of an array of this one.
    pub fn array(mut self, length: u32) -> DebugType {
        self.0.wrappers.insert(0, Wrapper::Array(length));
        self
    }

    /// Returns the checker's form of something that has this type, and is described at `span`.
    pub(super) fn describing(self, name: &str, span: Span) -> Described<'static> {
        Described {
            name: Name::owned(name, span),
            ty: self.0,
            type_span: span,
        }
    }
}

impl From<Type> for DebugType {
    fn from(ty: Type) -> DebugType {
        let size = ty.width().bytes() as u8;
        DebugType(SourceType::primitive(match ty {
            Type::UnsignedByte | Type::UnsignedHalf => Primitive::Unsigned(size),
            Type::Single | Type::Double => Primitive::Float(size),
            Type::Vector => Primitive::Vector,
            _ => Primitive::Signed(size),
        }))
    }
}

impl Display for DebugType {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
