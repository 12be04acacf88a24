//! Lays out aggregate types. Each is flattened as it is defined, so nothing walks their nesting.

use super::{GIB, LARGEST_ALIGNMENT, Reader};
use crate::base::{HashMap, IdVec};
use crate::front::syntax::{Field, Log, Number, Problem, Span, TypeDef};
use crate::ir::{Aggregate, AggregateId, Scalar, Width};

/// Stands for every size over the limit. Only a use that needs the size is refused.
const HUGE: u64 = GIB + LARGEST_ALIGNMENT;

/// A field of an aggregate, as it was written. The members of a union's variants overlap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub offset: u32,
    pub count: u32,
    pub kind: MemberKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MemberKind {
    /// With whether it is a float.
    Scalar(Width, bool),
    Aggregate(AggregateId),
}

type Scope = HashMap<Box<[u8]>, AggregateId>;

/// The aggregates defined so far, and their names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Types {
    pub aggregates: IdVec<AggregateId, Aggregate>,
    /// An opaque type has none.
    pub members: IdVec<AggregateId, Vec<Member>>,
    /// The names from earlier readings, which every file sees.
    published: Scope,
    /// The names of this file alone.
    own: Scope,
    /// The names of this reading's other files.
    pending: Scope,
}

impl Types {
    /// The newest type of this name, which is given without its colon.
    pub fn find(&self, name: &[u8]) -> Option<AggregateId> {
        let found = self.own.get(name).or_else(|| self.published.get(name));
        found.copied()
    }

    /// A name that is sure to mean this type in later readings, though its own may have been reused.
    #[cfg(feature = "cli")]
    pub fn lasting_name(&mut self, id: AggregateId) -> String {
        let mut name = self.aggregates[id].name.to_string();
        while *self.published.entry(name.as_bytes().into()).or_insert(id) != id {
            name += ".old";
        }
        name
    }

    pub(super) fn begin_file(&mut self) {
        self.pending.extend(std::mem::take(&mut self.own));
    }

    pub(super) fn publish(&mut self) {
        self.begin_file();
        self.published.extend(std::mem::take(&mut self.pending));
    }

    pub(super) fn resolve(&self, span: Span, text: &[u8], log: &mut Log) -> Option<AggregateId> {
        let spelling = &text[span.range()];
        let found = self.find(&spelling[1..]);
        if found.is_none() {
            log.error(|| {
                let names = self.own.keys().chain(self.published.keys());
                let names: Vec<_> = names.map(|name| [b":", &**name].concat()).collect();
                Problem::new(span, format!("undefined type {}", span.quote(text)))
                    .help("a type must be defined before its use, in the same file")
                    .suggest(spelling, names.iter().map(Vec::as_slice))
            });
        }
        found
    }

    fn size_and_align(&self, kind: MemberKind) -> (u32, u32) {
        match kind {
            MemberKind::Scalar(width, _) => (width.bytes(), width.bytes()),
            MemberKind::Aggregate(id) => (self.aggregates[id].size, self.aggregates[id].align),
        }
    }

    /// [`Aggregate::scalars`] for the members of a type of this size.
    fn flatten(&self, members: &[Member], size: u32) -> Option<Vec<Scalar>> {
        let is_large = size > Aggregate::LARGEST_IN_REGISTERS;
        let mut scalars = Vec::new();
        for member in members.iter().filter(|member| member.count > 0) {
            let inner = match member.kind {
                MemberKind::Scalar(width, is_float) => &[Scalar {
                    offset: 0,
                    width,
                    is_float,
                }][..],
                MemberKind::Aggregate(id) => self.aggregates[id].scalars.as_ref()?,
            };
            if is_large && scalars.len() + inner.len() * member.count as usize > 2 {
                return None;
            }
            let (size, _) = self.size_and_align(member.kind);
            for scalar in inner {
                scalars.extend((0..member.count).map(|index| Scalar {
                    offset: member.offset + index * size + scalar.offset,
                    ..*scalar
                }));
            }
            scalars.sort_unstable();
            scalars.dedup();
        }
        Some(scalars)
    }
}

impl Reader<'_> {
    pub(super) fn aggregate(&mut self, def: &TypeDef) {
        let mut align = def.align.map_or(1, |number| self.alignment(number));
        let (mut size, mut end, mut has_union) = (0, 0u64, def.is_union);
        let mut has_empty_array = false;
        let mut members = Vec::with_capacity(def.fields.len());
        for field in &def.fields {
            let Some(kind) = self.member_kind(field) else {
                continue;
            };
            let count = field.count.map_or(1, |it| self.saturated(it, "a count"));
            has_empty_array |= count == 0;
            if let MemberKind::Aggregate(id) = kind {
                has_union |= count > 0 && self.types.aggregates[id].has_union;
                has_empty_array |= self.types.aggregates[id].has_empty_array;
            }
            let (member_size, member_align) = self.types.size_and_align(kind);
            let start = if field.starts_variant { 0 } else { end };
            let offset = start.next_multiple_of(member_align.into());
            end = HUGE.min(offset + u64::from(member_size) * u64::from(count));
            (size, align) = (size.max(end as u32), align.max(member_align));
            members.push(Member {
                offset: offset as u32,
                count,
                kind,
            });
        }
        let size = match def.size {
            Some(opaque) => self.saturated(opaque, "a type's size"),
            None => size.next_multiple_of(align),
        };
        let is_flat = def.size.is_none();
        let name = &self.text[def.name.range()][1..];
        let id = self.types.aggregates.push(Aggregate {
            name: String::from_utf8_lossy(name).into(),
            size,
            align,
            scalars: is_flat
                .then(|| self.types.flatten(&members, size))
                .flatten(),
            has_union: has_union && size > 0,
            has_empty_array,
        });
        self.types.members.push(members);
        self.types.own.insert(name.into(), id);
    }

    fn saturated(&mut self, number: Number, what: &str) -> u32 {
        match number.bits as i64 {
            ..0 => self.bounded(number, what),
            _ => number.bits.min(HUGE) as u32,
        }
    }

    fn member_kind(&mut self, field: &Field) -> Option<MemberKind> {
        if let Some((width, is_float)) = field.scalar {
            return Some(MemberKind::Scalar(width, is_float));
        }
        let id = self.types.resolve(field.span, self.text, &mut self.log);
        id.map(MemberKind::Aggregate)
    }
}
