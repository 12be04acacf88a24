//! The types that cross calls: aggregates and signatures.

use std::sync::Arc;

use super::{Ty, UnaryOp, Width};
use crate::base::{Shelf, id};

id! {
    /// An aggregate type of the module.
    AggregateId
}

/// A member of an aggregate that has no members itself. A vector counts as one float.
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
    /// An integer, a float or a vector of this width. The flag is false for an integer.
    Scalar(Width, bool),
    Aggregate(Arc<Aggregate>),
}

pub(crate) type Aggregates = Shelf<AggregateId, Arc<Aggregate>>;
pub(crate) type Signatures = Shelf<SigId, Box<Signature>>;

/// An aggregate type, with the facts that calling conventions ask about.
#[derive(Debug)]
pub(crate) struct Aggregate {
    pub name: Box<str>,
    pub size: u32,
    pub align: u32,
    /// Every scalar at any depth, sorted and without repeats. It is `None` if the type or any
    /// member is opaque, or if the type is too large for any convention to look inside it.
    pub scalars: Option<Vec<Scalar>>,
    /// Whether it or any member is a union that is not empty.
    pub has_union: bool,
    /// Whether it has an array of no elements, at any depth.
    pub has_empty_array: bool,
    /// The fields, as they were written. An opaque type has none.
    pub members: Vec<Member>,
}

impl Aggregate {
    /// No convention passes a larger type in registers, unless it is two scalars and padding. This
    /// is the size of four vectors.
    pub const LARGEST_IN_REGISTERS: u32 = 64;
    /// The same limit for a type that has any member which is not a vector.
    const LARGEST_OF_SCALARS: u32 = 32;

    /// Makes an aggregate. It is opaque if `members` is `None`.
    pub fn new(
        name: &str,
        (size, align): (u32, u32),
        members: Option<Vec<Member>>,
        is_union: bool,
    ) -> Aggregate {
        let scalars = members.as_ref().and_then(|it| flatten(it, size));
        let members = members.unwrap_or_default();
        // An array of no elements has no union in it, but is itself an empty array.
        let mut has_union = is_union;
        let mut has_empty_array = false;
        for member in &members {
            has_empty_array |= member.count == 0;
            if let MemberKind::Aggregate(inner) = &member.kind {
                has_union |= member.count > 0 && inner.has_union;
                has_empty_array |= inner.has_empty_array;
            }
        }
        Aggregate {
            name: name.into(),
            size,
            align,
            scalars,
            has_union: size > 0 && has_union,
            has_empty_array,
            members,
        }
    }

    /// Whether the two are passed alike and also have the same fields. The fields of an opaque or a
    /// huge type are not compared.
    pub fn has_fields_of(&self, other: &Aggregate) -> bool {
        let [own, others] = [self, other].map(Aggregate::leaves);
        self.is_like(other) && own.zip(others).is_none_or(|(own, others)| own == others)
    }

    /// Returns every scalar at any depth, or `None` if the type is opaque or has too many to list.
    fn leaves(&self) -> Option<Vec<Scalar>> {
        const MOST_STEPS: usize = 4096;
        let mut leaves = Vec::new();
        let mut work = vec![(0u32, self)];
        for _ in 0..MOST_STEPS {
            let Some((start, it)) = work.pop() else {
                leaves.sort_unstable();
                leaves.dedup();
                return Some(leaves);
            };
            if it.members.is_empty() && it.size > 0 {
                return None;
            }
            for member in &it.members {
                if leaves.len() + work.len() + member.count as usize > MOST_STEPS {
                    return None;
                }
                let (size, _) = member.kind.size_and_align();
                let first = start.wrapping_add(member.offset);
                for index in 0..member.count {
                    let offset = first.wrapping_add(size.wrapping_mul(index));
                    match &member.kind {
                        &MemberKind::Scalar(width, is_float) => leaves.push(Scalar {
                            offset,
                            width,
                            is_float,
                        }),
                        MemberKind::Aggregate(inner) => work.push((offset, inner)),
                    }
                }
            }
        }
        None
    }

    /// Whether every convention passes the two alike.
    pub fn is_like(&self, other: &Aggregate) -> bool {
        let traits = |it: &Aggregate| (it.size, it.align, it.has_union, it.has_empty_array);
        traits(self) == traits(other) && self.scalars == other.scalars
    }
}

/// Computes [`Aggregate::scalars`] for the members of a type of this size.
fn flatten(members: &[Member], size: u32) -> Option<Vec<Scalar>> {
    let mut largest = Aggregate::LARGEST_IN_REGISTERS;
    let mut scalars = Vec::<Scalar>::new();
    for member in members.iter().filter(|member| member.count > 0) {
        let inner: &[Scalar] = match member.kind {
            MemberKind::Scalar(width, is_float) => &[Scalar {
                offset: 0,
                width,
                is_float,
            }][..],
            MemberKind::Aggregate(ref inner) => inner.scalars.as_ref()?,
        };
        if inner.iter().any(|it| !it.width.is_vector()) {
            largest = Aggregate::LARGEST_OF_SCALARS;
        }
        if size > largest && scalars.len() + inner.len() * member.count as usize > 2 {
            return None;
        }
        let (size, _) = member.kind.size_and_align();
        for scalar in inner {
            let offset = |index: u32| (member.offset + index * size).saturating_add(scalar.offset);
            scalars.extend((0..member.count).map(|index| Scalar {
                offset: offset(index),
                ..*scalar
            }));
        }
        scalars.sort_unstable();
        scalars.dedup();
    }
    Some(scalars)
}

impl MemberKind {
    pub fn size_and_align(&self) -> (u32, u32) {
        match self {
            MemberKind::Scalar(width, _) => (width.bytes(), width.bytes()),
            MemberKind::Aggregate(inner) => (inner.size, inner.align),
        }
    }

    /// Returns the kind of member that holds a value of this type.
    pub fn of(ty: AbiType<Arc<Aggregate>>) -> MemberKind {
        match ty {
            AbiType::Aggregate(inner) => MemberKind::Aggregate(inner),
            AbiType::SubWord(op) if let Some((width, _)) = op.extension() => {
                MemberKind::Scalar(width, false)
            }
            _ => MemberKind::Scalar(ty.ty().width(), !ty.ty().is_int()),
        }
    }

    /// Returns the type with which such a member is passed. A byte or a half counts as unsigned.
    pub fn ty(&self) -> AbiType<Arc<Aggregate>> {
        match *self {
            MemberKind::Aggregate(ref inner) => AbiType::Aggregate(inner.clone()),
            MemberKind::Scalar(Width::V128, _) => AbiType::Base(Ty::V128),
            MemberKind::Scalar(Width::Word, true) => AbiType::Base(Ty::Single),
            MemberKind::Scalar(_, true) => AbiType::Base(Ty::Double),
            MemberKind::Scalar(width @ (Width::Word | Width::Long), _) => {
                AbiType::Base(Ty::int(width))
            }
            MemberKind::Scalar(width, _) => AbiType::SubWord(UnaryOp::extend(width, false)),
        }
    }
}

/// Types may nest deeper than the stack could recurse, so they are dropped by a loop.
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
    /// `sb`, `ub`, `sh` or `uh`. It travels as a word, which this extension fills.
    SubWord(UnaryOp),
    /// The value is a pointer to the aggregate.
    Aggregate(A),
    /// The `env` parameter, which has a register of its own.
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

    /// Returns the type of the IR value that stands for it.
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

/// A calling convention. A function and every call of it must have the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convention {
    /// The convention of the platform's C compiler. Every host function has it.
    #[default]
    C,
    /// The IL's `tailcc`. The callee frees its stack arguments, so a tail call is possible with any
    /// arguments. A function with this convention cannot be variadic.
    Tail,
}

impl Convention {
    /// Returns what the IL writes before `function` or `call`, with any space.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Convention::C => "",
            Convention::Tail => "tailcc ",
        }
    }
}

/// How a function is defined, or how one call uses its callee.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Signature<A = AggregateId> {
    pub params: Vec<AbiType<A>>,
    /// How many of `params` stand before the `...`, if there is one.
    pub named: Option<usize>,
    pub result: Option<AbiType<A>>,
    /// The call is a system call. The first parameter is its number, and the callee is ignored.
    pub is_system: bool,
    /// The call promises that no garbage collector runs during it.
    pub is_leaf: bool,
    pub convention: Convention,
}

/// A signature that holds its aggregates itself, and so needs no module.
pub(crate) type Prototype = Signature<Arc<Aggregate>>;

impl<A> Default for Signature<A> {
    fn default() -> Self {
        Signature {
            params: Vec::new(),
            named: None,
            result: None,
            is_system: false,
            is_leaf: false,
            convention: Convention::C,
        }
    }
}

impl<A> Signature<A> {
    /// Returns the signature of a system call with this many operands, counting its number.
    pub fn system(count: usize, has_result: bool) -> Self {
        let long = || AbiType::Base(Ty::Long);
        Signature {
            params: (0..count).map(|_| long()).collect(),
            named: None,
            result: has_result.then(long),
            is_system: true,
            is_leaf: true,
            convention: Convention::C,
        }
    }

    /// Removes the parameters and the result, and keeps the allocation.
    pub fn clear(&mut self) {
        self.params.clear();
        self.named = None;
        self.result = None;
        self.is_system = false;
        self.is_leaf = false;
        self.convention = Convention::C;
    }

    /// Returns the result's type, and then the parameters' types.
    pub fn types(&self) -> impl Iterator<Item = &AbiType<A>> {
        self.result.iter().chain(&self.params)
    }

    /// Returns the same signature, with each aggregate renamed.
    pub fn map<B>(&self, rename: impl FnMut(&A) -> B) -> Signature<B> {
        let mut mapped = Signature::default();
        self.map_into(&mut mapped, rename);
        mapped
    }

    /// Works as [`Signature::map`] does, but reuses the allocation of `out`.
    pub fn map_into<B>(&self, out: &mut Signature<B>, mut rename: impl FnMut(&A) -> B) {
        out.result = self.result.as_ref().map(|it| it.map(&mut rename));
        out.params.clear();
        out.params
            .extend(self.params.iter().map(|it| it.map(&mut rename)));
        out.named = self.named;
        out.is_system = self.is_system;
        out.is_leaf = self.is_leaf;
        out.convention = self.convention;
    }
}
