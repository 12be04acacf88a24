//! Lays out aggregate types, and resolves their names. A type's layout is computed when it is
//! defined, so nothing has to recurse through nested types later.

use std::sync::{Arc, Mutex, PoisonError};

use super::function::Fault;
use super::{Declarations, GIB, LARGEST_ALIGNMENT, Surroundings};
use crate::base::HashMap;
use crate::front::syntax::{Field, FieldKind, Log, Name, Number, Problem, TypeDef};
use crate::ir::{Aggregate, AggregateId, Member, MemberKind};

/// Sizes saturate at this value, which is over the limit. Such a type is an error only where its
/// size is needed.
const HUGE: u64 = GIB + LARGEST_ALIGNMENT;

/// The types of one file. A name may be defined again, so each has a list of definitions, each with
/// the number of types that were defined before it.
type Scope = HashMap<Box<[u8]>, Vec<(usize, AggregateId)>>;

/// The names of the program's aggregate types.
#[derive(Default)]
pub(super) struct Types {
    /// How many types have been defined, in all files.
    pub count: usize,
    files: Vec<Scope>,
    /// The types that have been taken from the [`Surroundings`], by name.
    borrowed: Mutex<HashMap<Box<[u8]>, AggregateId>>,
}

impl Types {
    pub fn begin_file(&mut self) {
        self.files.push(Scope::default());
    }
}

/// Lays out a structure or a union as C does. Each field comes with its array length, and with
/// whether it starts a variant. `align` is the least alignment of the result.
pub(crate) fn lay_out(
    name: &str,
    mut align: u32,
    fields: impl Iterator<Item = (MemberKind, u32, bool)>,
    is_union: bool,
) -> Aggregate {
    let mut members = Vec::new();
    let mut end = 0u64;
    let mut size = 0;
    for (kind, count, starts_variant) in fields {
        let (own_size, own_align) = kind.size_and_align();
        let offset = if starts_variant { 0 } else { end }.next_multiple_of(own_align.into());
        end = HUGE.min(offset + u64::from(own_size) * u64::from(count));
        size = size.max(end as u32);
        align = align.max(own_align);
        members.push(Member {
            offset: offset as u32,
            count,
            kind,
        });
    }
    let size = size.next_multiple_of(align);
    Aggregate::new(name, (size, align), Some(members), is_union)
}

impl Declarations {
    /// Returns the last definition of each type name in each file.
    pub fn defined_types(&self) -> impl Iterator<Item = &Arc<Aggregate>> {
        let versions = self.types.files.iter().flat_map(Scope::values);
        let latest = versions.filter_map(|it| it.last());
        latest.map(|&(_, id)| &self.module.aggregates[id])
    }

    /// Returns the type that a name means in `file`, at the point where `count` types have been
    /// defined. An undefined name is logged, and gives an empty type.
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
        let lock = self.types.borrowed.lock();
        let mut borrowed = lock.unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = borrowed.get(&*name.bytes) {
            return id;
        } else if let Some(known) = surroundings.aggregate(&name.bytes) {
            let id = self.module.aggregates.push(known);
            borrowed.insert((*name.bytes).into(), id);
            return id;
        }
        log.error(|| {
            let mut names: Vec<_> = scope.keys().map(|name| [b":", &**name].concat()).collect();
            names.sort_unstable();
            let typed = [b":", &*name.bytes].concat();
            Problem::new(name.span, format!("undefined type {}", name.quote(":")))
                .help("a type must be defined before its use, in the same file")
                .suggest(&typed, names.iter().map(Vec::as_slice))
        });
        let empty = Aggregate::new("", (0, 1), None, false);
        self.module.aggregates.push(empty)
    }

    /// Lays out a type definition, and gives it its name in the current file.
    pub(super) fn add_type(&mut self, def: &TypeDef, surroundings: &dyn Surroundings) {
        let name = String::from_utf8_lossy(&def.name.bytes);
        let align = def.align.map_or(1, |number| self.alignment(number));
        let opaque_size = def.size.map(|size| self.saturated(size, "a type's size"));
        let field = |field: &Field| {
            let kind = match &field.kind {
                &FieldKind::Scalar(width, is_float) => MemberKind::Scalar(width, is_float),
                FieldKind::Aggregate(name) => {
                    let mut log = std::mem::take(&mut self.log);
                    let point = (log.file, self.types.count);
                    let id = self.resolve_type(name, point, surroundings, &mut log);
                    self.log = log;
                    MemberKind::Aggregate(self.module.aggregates[id].clone())
                }
            };
            let count = field.count.map_or(1, |it| self.saturated(it, "a count"));
            (kind, count, field.starts_variant)
        };
        let made = match opaque_size {
            Some(size) => Aggregate::new(&name, (size, align), None, false),
            None => lay_out(&name, align, def.fields.iter().map(field), def.is_union),
        };
        let aggregate = def.known.clone().unwrap_or_else(|| made.into());
        let id = self.module.aggregates.push(aggregate);
        let versions = self.types.files[self.log.file].entry((*def.name.bytes).into());
        versions.or_default().push((self.types.count, id));
        self.types.count += 1;
    }

    /// Returns a size or a count, at most [`HUGE`]. A negative one is logged, and called `what`.
    fn saturated(&mut self, Number { bits, span }: Number, what: &'static str) -> u32 {
        if bits.cast_signed() < 0 {
            self.log
                .error(|| Fault::OutOfBounds(span, what, bits).into_problem());
        }
        bits.min(HUGE) as u32
    }
}
