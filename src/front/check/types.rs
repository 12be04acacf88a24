//! Lays out aggregate types. Each is flattened as it is defined, so nothing walks their nesting.

use std::sync::{Arc, Mutex, PoisonError};

use super::function::Fault;
use super::{Declarations, GIB, LARGEST_ALIGNMENT, Surroundings, plainly};
use crate::base::HashMap;
use crate::front::syntax::{Field, FieldKind, Log, Name, Number, Problem, TypeDef};
use crate::ir::{Aggregate, AggregateId, Member, MemberKind};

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

/// Lays out fields as C does. Each has a count, and says whether it starts a variant.
pub(crate) fn lay_out(
    name: &str,
    mut align: u32,
    fields: impl Iterator<Item = (MemberKind, u32, bool)>,
    is_union: bool,
) -> Aggregate {
    let (mut members, mut end, mut size) = (Vec::new(), 0u64, 0);
    for (kind, count, starts_variant) in fields {
        let (own_size, own_align) = kind.size_and_align();
        let offset = if starts_variant { 0 } else { end }.next_multiple_of(own_align.into());
        end = HUGE.min(offset + u64::from(own_size) * u64::from(count));
        (size, align) = (size.max(end as u32), align.max(own_align));
        members.push(Member {
            offset: offset as u32,
            count,
            kind,
        });
    }
    Aggregate::new(
        name,
        (size.next_multiple_of(align), align),
        Some(members),
        is_union,
    )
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
        self.module
            .aggregates
            .push(Aggregate::new("", (0, 1), None, false))
    }

    pub(super) fn aggregate(&mut self, def: &TypeDef, surroundings: &dyn Surroundings) {
        let (name, align) = (
            String::from_utf8_lossy(&def.name.bytes),
            def.align.map_or(1, |number| self.alignment(number)),
        );
        let opaque = def.size.map(|size| {
            Aggregate::new(
                &name,
                (self.saturated(size, "a type's size"), align),
                None,
                false,
            )
        });
        let field = |field: &Field| {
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
                    self.log = log;
                    MemberKind::Aggregate(self.module.aggregates[id].clone())
                }
            };
            (
                kind,
                field.count.map_or(1, |it| self.saturated(it, "a count")),
                field.starts_variant,
            )
        };
        let made = opaque
            .unwrap_or_else(|| lay_out(&name, align, def.fields.iter().map(field), def.is_union));
        let id = self
            .module
            .aggregates
            .push(def.known.clone().unwrap_or_else(|| made.into()));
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
