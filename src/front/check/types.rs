//! Lays out aggregate types. Each is flattened as it is defined, so nothing walks their nesting.

use std::sync::{Arc, Mutex, PoisonError};

use super::function::Fault;
use super::{Declarations, GIB, LARGEST_ALIGNMENT, Surroundings, plainly};
use crate::base::HashMap;
use crate::front::syntax::{FieldKind, Log, Name, Number, Problem, TypeDef};
use crate::ir::{Aggregate, AggregateId, Member, MemberKind, Scalar};

/// Stands for every size over the limit. Only a use that needs the size is refused.
const HUGE: u64 = GIB + LARGEST_ALIGNMENT;

/// For each name, its definitions in order, each with how many types came before it.
type Scope = HashMap<Box<[u8]>, Vec<(usize, AggregateId)>>;

#[derive(Default)]
pub(super) struct Types {
    pub count: usize,
    files: Vec<Scope>,
    /// Those that have been taken from the surroundings.
    borrowed: Mutex<HashMap<Box<[u8]>, AggregateId>>,
}

impl Types {
    pub fn begin_file(&mut self) {
        self.files.push(Scope::default());
    }
}

fn size_and_align(kind: &MemberKind) -> (u32, u32) {
    match kind {
        MemberKind::Scalar(width, _) => (width.bytes(), width.bytes()),
        MemberKind::Aggregate(inner) => (inner.size, inner.align),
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
        let (size, _) = size_and_align(&member.kind);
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

fn empty() -> Aggregate {
    Aggregate {
        name: "".into(),
        size: 0,
        align: 1,
        scalars: None,
        has_union: false,
        has_empty_array: false,
        members: Vec::new(),
    }
}

impl Declarations {
    /// The last type of each name in each file.
    pub fn defined_types(&self) -> impl Iterator<Item = &Arc<Aggregate>> {
        let latest = self
            .types
            .files
            .iter()
            .flat_map(Scope::values)
            .filter_map(|it| it.last());
        latest.map(|&(_, id)| &self.module.aggregates[id])
    }

    /// The type that a name means in a file, after `count` types have been defined.
    pub(super) fn resolve_type(
        &self,
        name: &Name,
        (file, count): (usize, usize),
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) -> AggregateId {
        let scope = &self.types.files[file];
        let versions = scope.get(&*name.bytes).map_or(&[][..], |it| it);
        if let Some(&(_, id)) = versions[..versions.partition_point(|it| it.0 < count)].last() {
            return id;
        }
        let mut borrowed = self
            .types
            .borrowed
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = borrowed.get(&*name.bytes) {
            return id;
        } else if let Some(known) = surroundings.aggregate(&name.bytes) {
            return *borrowed
                .entry((*name.bytes).into())
                .or_insert(self.module.aggregates.push(known));
        }
        log.error(|| {
            let mut names: Vec<_> = scope.keys().map(|name| [b":", &**name].concat()).collect();
            names.sort_unstable();
            Problem::new(name.span, format!("undefined type {}", name.quote(":")))
                .help("a type must be defined before its use, in the same file")
                .suggest(
                    &[b":", &*name.bytes].concat(),
                    names.iter().map(Vec::as_slice),
                )
        });
        self.module.aggregates.push(empty().into())
    }

    pub(super) fn aggregate(&mut self, def: &TypeDef, surroundings: &dyn Surroundings) {
        let (mut it, mut end) = (empty(), 0u64);
        it.name = String::from_utf8_lossy(&def.name.bytes).into();
        (it.align, it.has_union) = (
            def.align.map_or(1, |number| self.alignment(number)),
            def.is_union,
        );
        for field in &def.fields {
            let count = field.count.map_or(1, |it| self.saturated(it, "a count"));
            it.has_empty_array |= count == 0;
            let kind = match &field.kind {
                &FieldKind::Scalar(width, is_float) => MemberKind::Scalar(width, is_float),
                FieldKind::Aggregate(name) => {
                    let mut log = std::mem::take(&mut self.log);
                    let id = self.resolve_type(
                        name,
                        (log.file, self.types.count),
                        surroundings,
                        &mut log,
                    );
                    let inner = self.module.aggregates[id].clone();
                    self.log = log;
                    it.has_union |= count > 0 && inner.has_union;
                    it.has_empty_array |= inner.has_empty_array;
                    MemberKind::Aggregate(inner)
                }
            };
            let (size, align) = size_and_align(&kind);
            let offset = if field.starts_variant { 0 } else { end }.next_multiple_of(align.into());
            end = HUGE.min(offset + u64::from(size) * u64::from(count));
            (it.size, it.align) = (it.size.max(end as u32), it.align.max(align));
            it.members.push(Member {
                offset: offset as u32,
                count,
                kind,
            });
        }
        it.size = def
            .size
            .map_or(it.size.next_multiple_of(it.align), |opaque| {
                self.saturated(opaque, "a type's size")
            });
        it.scalars = def
            .size
            .is_none()
            .then(|| flatten(&it.members, it.size))
            .flatten();
        it.has_union &= it.size > 0;
        let id = self.module.aggregates.push(it.into());
        let versions = self.types.files[self.log.file].entry((*def.name.bytes).into());
        versions.or_default().push((self.types.count, id));
        self.types.count += 1;
    }

    fn saturated(&mut self, Number { bits, span }: Number, what: &'static str) -> u32 {
        if bits.cast_signed() < 0 {
            self.log
                .error(|| plainly(Fault::OutOfBounds(span, what, bits)));
        }
        bits.min(HUGE) as u32
    }
}
