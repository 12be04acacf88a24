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
    /// Vectors of this many bits.
    V128,
    V256,
}

impl Ty {
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Ty::Single | Ty::Double)
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        matches!(self, Ty::V128 | Ty::V256)
    }

    pub fn bytes(self) -> u32 {
        match self {
            Ty::V128 => 16,
            Ty::V256 => 32,
            _ => self.width().bytes(),
        }
    }

    /// Of a scalar.
    #[inline]
    pub fn width(self) -> Width {
        if matches!(self, Ty::Word | Ty::Single) {
            Width::Word
        } else {
            Width::Long
        }
    }

    /// The bits of the positive quiet NaN with no payload, for a float type.
    pub fn quiet_nan(self) -> u64 {
        match self {
            Ty::Single => 0x7fc0_0000,
            _ => 0x7ff8 << 48,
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
pub(crate) type Signatures = Shelf<SigId, Box<Signature>>;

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

    /// Without `members` it is opaque.
    pub fn new(
        name: &str,
        (size, align): (u32, u32),
        members: Option<Vec<Member>>,
        is_union: bool,
    ) -> Aggregate {
        let scalars = members.as_ref().and_then(|it| flatten(it, size));
        let members = members.unwrap_or_default();
        let has = |member: &Member, is_found: fn(&Aggregate) -> bool| matches!(&member.kind, MemberKind::Aggregate(it) if is_found(it));
        Aggregate {
            name: name.into(),
            size,
            align,
            scalars,
            has_union: size > 0
                && (is_union
                    || members
                        .iter()
                        .any(|it| it.count > 0 && has(it, |it| it.has_union))),
            has_empty_array: members
                .iter()
                .any(|it| it.count == 0 || has(it, |it| it.has_empty_array)),
            members,
        }
    }

    /// Whether the two also have the same fields. Those of an opaque or a vast type are not compared.
    pub fn has_fields_of(&self, other: &Aggregate) -> bool {
        let [own, others] = [self, other].map(Aggregate::leaves);
        self.is_like(other) && own.zip(others).is_none_or(|(own, others)| own == others)
    }

    fn leaves(&self) -> Option<Vec<Scalar>> {
        const MOST_STEPS: usize = 4096;
        let (mut leaves, mut work) = (Vec::new(), vec![(0, self)]);
        for _ in 0..MOST_STEPS {
            let Some((start, it)) = work.pop() else {
                leaves.sort_unstable();
                leaves.dedup();
                return Some(leaves);
            };
            (!it.members.is_empty() || it.size == 0).then_some(())?;
            for member in &it.members {
                (leaves.len() + work.len() + member.count as usize <= MOST_STEPS).then_some(())?;
                for offset in (0..member.count).map(|index| {
                    member
                        .kind
                        .size_and_align()
                        .0
                        .wrapping_mul(index)
                        .wrapping_add(member.offset)
                        .wrapping_add(start)
                }) {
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

/// [`Aggregate::scalars`] for the members of a type of this size.
fn flatten(members: &[Member], size: u32) -> Option<Vec<Scalar>> {
    let is_large = size > Aggregate::LARGEST_IN_REGISTERS;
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
        if is_large && scalars.len() + inner.len() * member.count as usize > 2 {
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

    pub fn of(ty: AbiType<Arc<Aggregate>>) -> MemberKind {
        match ty {
            AbiType::Aggregate(inner) => MemberKind::Aggregate(inner),
            AbiType::SubWord(op) if let Some((width, _)) = op.extension() => {
                MemberKind::Scalar(width, false)
            }
            _ => MemberKind::Scalar(ty.ty().width(), ty.ty().is_float()),
        }
    }

    /// A byte or a half counts as unsigned.
    pub fn ty(&self) -> AbiType<Arc<Aggregate>> {
        match *self {
            MemberKind::Aggregate(ref inner) => AbiType::Aggregate(inner.clone()),
            MemberKind::Scalar(Width::Word, true) => AbiType::Base(Ty::Single),
            MemberKind::Scalar(_, true) => AbiType::Base(Ty::Double),
            MemberKind::Scalar(width @ (Width::Word | Width::Long), _) => {
                AbiType::Base(Ty::int(width))
            }
            MemberKind::Scalar(width, _) => AbiType::SubWord(UnaryOp::extend(width, false)),
        }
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

    /// Leaves no parameter and no result, and keeps the allocation.
    pub fn clear(&mut self) {
        self.params.clear();
        self.named = None;
        self.result = None;
        self.is_system = false;
    }

    /// The result's type, and then the parameters'.
    pub fn types(&self) -> impl Iterator<Item = &AbiType<A>> {
        self.result.iter().chain(&self.params)
    }

    pub fn map<B>(&self, rename: impl FnMut(&A) -> B) -> Signature<B> {
        let mut mapped = Signature::default();
        self.map_into(&mut mapped, rename);
        mapped
    }

    /// Likewise, in the allocation that `out` has.
    pub fn map_into<B>(&self, out: &mut Signature<B>, mut rename: impl FnMut(&A) -> B) {
        out.result = self.result.as_ref().map(|it| it.map(&mut rename));
        out.params.clear();
        out.params
            .extend(self.params.iter().map(|it| it.map(&mut rename)));
        out.named = self.named;
        out.is_system = self.is_system;
    }
}
