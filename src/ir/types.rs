//! Value types, aggregates and signatures.

use std::sync::Arc;

use super::{UnaryOp, Width};
use crate::base::{Shelf, id};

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

/// A field of an aggregate, as it was written. The members of a union's variants overlap.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub offset: u32,
    pub count: u32,
    pub kind: MemberKind,
}

#[derive(Clone, Debug)]
pub(crate) enum MemberKind {
    /// With whether it is a float.
    Scalar(Width, bool),
    Aggregate(Arc<Aggregate>),
}

pub(crate) type Aggregates = Shelf<AggregateId, Arc<Aggregate>>;
pub(crate) type Signatures = Shelf<SigId, Signature>;

/// An aggregate type, flattened to what calling conventions ask about.
#[derive(Debug)]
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
    /// An opaque type has none.
    pub members: Vec<Member>,
}

impl Aggregate {
    /// No convention passes a larger type in registers, unless it is two scalars and padding.
    pub const LARGEST_IN_REGISTERS: u32 = 32;

    /// Whether every convention passes the two alike.
    pub fn is_like(&self, other: &Aggregate) -> bool {
        let traits = |it: &Aggregate| (it.size, it.align, it.has_union, it.has_empty_array);
        traits(self) == traits(other) && self.scalars == other.scalars
    }
}

/// Types may nest deeper than the stack does.
impl Drop for Aggregate {
    fn drop(&mut self) {
        while let Some(member) = self.members.pop() {
            if let MemberKind::Aggregate(inner) = member.kind
                && let Some(mut inner) = Arc::into_inner(inner)
            {
                self.members.append(&mut inner.members);
            }
        }
    }
}

/// The type of a parameter, argument or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AbiType<A = AggregateId> {
    Base(Ty),
    /// `sb`, `ub`, `sh` or `uh`: a word, with the extension that fills it.
    SubWord(UnaryOp),
    /// The value is a pointer to the aggregate.
    Aggregate(A),
    Env,
}

impl<A> AbiType<A> {
    pub fn map<B>(&self, rename: impl FnOnce(&A) -> B) -> AbiType<B> {
        match self {
            AbiType::Base(ty) => AbiType::Base(*ty),
            AbiType::SubWord(op) => AbiType::SubWord(*op),
            AbiType::Aggregate(aggregate) => AbiType::Aggregate(rename(aggregate)),
            AbiType::Env => AbiType::Env,
        }
    }

    /// The type of the value that stands for it.
    pub fn ty(&self) -> Ty {
        match *self {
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Signature<A = AggregateId> {
    pub params: Vec<AbiType<A>>,
    /// How many of `params` stand before the `...`, if there is one.
    pub named: Option<usize>,
    pub result: Option<AbiType<A>>,
    /// It enters the kernel. The first parameter is the call's number, and the callee means nothing.
    pub is_system: bool,
}

/// A signature that needs no module.
pub(crate) type Prototype = Signature<Arc<Aggregate>>;

impl<A> Default for Signature<A> {
    fn default() -> Self {
        Signature {
            params: Vec::new(),
            named: None,
            result: None,
            is_system: false,
        }
    }
}

impl<A> Signature<A> {
    /// Of a system call with this many operands, its number among them.
    pub fn system(count: usize, has_result: bool) -> Self {
        let long = || AbiType::Base(Ty::Long);
        Signature {
            params: (0..count).map(|_| long()).collect(),
            named: None,
            result: has_result.then(long),
            is_system: true,
        }
    }

    /// The result's type, and then the parameters'.
    pub fn types(&self) -> impl Iterator<Item = &AbiType<A>> {
        self.result.iter().chain(&self.params)
    }

    pub fn map<B>(&self, mut rename: impl FnMut(&A) -> B) -> Signature<B> {
        Signature {
            result: self.result.as_ref().map(|it| it.map(&mut rename)),
            params: self.params.iter().map(|it| it.map(&mut rename)).collect(),
            named: self.named,
            is_system: self.is_system,
        }
    }
}
