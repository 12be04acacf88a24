//! Gathers definitions, in the form in which the reader of IL gives them too.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

use super::function::Finished;
use super::sites::{Sites, new_tag};
use super::value::type_name;
use super::{Aggregate, Function, Linkage, Type, Value, print};
use crate::base::{Excerpt, IdVec};
use crate::front::Source;
use crate::front::check::{Declarations, Head, Surroundings};
use crate::front::syntax::{
    self, DataDef, Definition, Field, FieldKind, Log, Name, Number, Problem, Span, TypeDef,
};
use crate::ir::{self, AggregateId, Width};

/// A part of a data definition. It displays as IL.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// A constant, as wide as its type.
    Constant(Value),
    /// These bytes, with no zero added.
    Bytes(&'a [u8]),
    /// This many zero bytes.
    Zeros(u64),
    /// The address of a global, plus an offset.
    Address(&'a str, i64),
}

/// Functions, data and types that are compiled together. It displays as IL.
#[derive(Clone)]
pub struct Module {
    name: String,
    definitions: Vec<Definition<'static>>,
    /// For each definition, how many sites come before its own.
    parts: Vec<(usize, Arc<Part>)>,
    tags: IdVec<AggregateId, u32>,
    problems: Vec<Problem>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "each is behind a pointer already"
)]
enum Part {
    Function(Finished),
    /// With the constants of data, which print as they were given.
    Other(Sites, Vec<print::Constant>),
}

impl Part {
    fn sites(&self) -> &Sites {
        match self {
            Part::Function(function) => &function.sites,
            Part::Other(sites, _) => sites,
        }
    }
}

impl Module {
    /// An empty module.
    pub fn new(name: impl Into<String>) -> Module {
        let (parts, tags, problems) = Default::default();
        Module {
            name: name.into(),
            // A definition is large, and a JIT's module often has just one.
            definitions: Vec::with_capacity(1),
            parts,
            tags,
            problems,
        }
    }

    /// The module as the JIT, [`object`](crate::object) and the other entry points take it.
    pub fn source(&self) -> Source<'_> {
        Source::built(&self.name, self)
    }

    /// Adds a function, as it now stands.
    pub fn function(&mut self, linkage: Linkage, function: &Function) {
        let (mut function, base) = (function.finish(), self.site_count());
        self.problems.extend(
            function
                .problems
                .drain(..)
                .map(|it| it.moved(|span| span.after(base))),
        );
        function
            .aggregates
            .iter()
            .for_each(|&(it, span)| self.expect_own(it, span.after(base)));
        let definition = function.definition(
            linkage.at(Span::NOWHERE.after(base)),
            self.parts.len(),
            base,
        );
        self.definitions.push(Definition::Function(definition));
        self.parts.push((base, Part::Function(function).into()));
    }

    /// Adds data. Its items are packed, with no padding between them.
    #[track_caller]
    pub fn data(&mut self, linkage: Linkage, name: &str, align: u32, items: &[Item]) {
        let (span, mut constants) = (Span::NOWHERE.after(self.site_count()), Vec::new());
        let align = Some(Number {
            bits: align.into(),
            span,
        });
        let mut data = DataDef {
            linkage: linkage.at(span),
            name: Name::owned(name, span),
            align,
            items: Vec::new(),
            first_content: None,
        };
        for &item in items {
            match item {
                Item::Constant(value) => match value.bits() {
                    Some(bits) => {
                        data.push_bits(
                            value.ty().width(),
                            Number {
                                bits: bits as u64,
                                span,
                            },
                        );
                        if let Some(syntax::Item::Bytes(bytes)) = data.items.last() {
                            constants.push(print::Constant {
                                item: data.items.len() - 1,
                                end: bytes.len(),
                                value,
                            });
                        }
                    }
                    None => self.problems.push(Problem::new(
                        span,
                        "data can hold only constants, and this value is computed",
                    )),
                },
                Item::Bytes(bytes) => data.push_bytes(bytes, span),
                Item::Zeros(count) => data.items.push(syntax::Item::Zeros(count)),
                Item::Address(name, offset) => {
                    data.push_address(Name::owned(name, span), Width::Long, offset)
                }
            }
        }
        self.definitions.push(Definition::Data(data));
        self.parts.push((
            self.site_count(),
            Part::Other(Sites::new(1), constants).into(),
        ));
    }

    /// Defines a structure, laid out as in C. Each field has a type and a count. Its alignment is
    /// its fields', or `align` if that is more.
    #[track_caller]
    pub fn structure(&mut self, align: u32, fields: &[(Type, u32)]) -> Type {
        self.aggregate(align, &[fields], false, None)
    }

    /// Defines a union, whose variants are written as for [`structure`](Self::structure).
    #[track_caller]
    pub fn union(&mut self, align: u32, variants: &[&[(Type, u32)]]) -> Type {
        self.aggregate(align, variants, !variants.is_empty(), None)
    }

    /// Defines a type of which only the alignment and size are known. It is passed in memory.
    #[track_caller]
    pub fn opaque(&mut self, align: u32, size: u32) -> Type {
        self.aggregate(align, &[], false, Some(size))
    }

    /// A type that compiled code already has.
    pub(crate) fn adopt(&mut self, aggregate: &Arc<ir::Aggregate>) -> Type {
        let ty = self.opaque(aggregate.align, aggregate.size);
        if let Some(Definition::Type(def)) = self.definitions.last_mut() {
            def.known = Some(aggregate.clone());
        }
        ty
    }

    /// Names the file that [`Function::debug_location`] refers to, in the functions added later.
    #[track_caller]
    pub fn debug_file(&mut self, name: &str) {
        let name = Name::owned(name, self.add_site());
        self.definitions.push(Definition::DebugFile(name));
    }

    #[track_caller]
    fn aggregate(
        &mut self,
        align: u32,
        variants: &[&[(Type, u32)]],
        is_union: bool,
        size: Option<u32>,
    ) -> Type {
        let span = self.add_site();
        let number = |it: u32| Number {
            bits: it.into(),
            span,
        };
        let field = |(index, &(ty, count)): (usize, &(Type, u32))| {
            let kind = match ty {
                Type::Aggregate(it) => {
                    self.expect_own(it, span);
                    FieldKind::Aggregate(Name::owned(&type_name(it.id), span))
                }
                _ => FieldKind::Scalar(ty.width(), ty.held().is_float()),
            };
            Field {
                kind,
                count: Some(number(count)),
                starts_variant: index == 0,
            }
        };
        let fields = variants
            .iter()
            .flat_map(|it| it.iter().enumerate())
            .map(field)
            .collect();
        let tag = new_tag();
        let id = self.tags.push(tag);
        let (name, align, size) = (
            Name::owned(&type_name(id), span),
            Some(number(align)),
            size.map(number),
        );
        self.definitions.push(Definition::Type(TypeDef {
            name,
            align,
            size,
            is_union,
            fields,
            known: None,
        }));
        Type::Aggregate(Aggregate { tag, id })
    }

    fn expect_own(&mut self, Aggregate { tag, id }: Aggregate, span: Span) {
        if self.tags.get(crate::base::Id::index(id)) != Some(&tag) {
            self.problems
                .push(Problem::new(span, "this type belongs to another module"));
        }
    }

    fn site_count(&self) -> usize {
        self.parts
            .last()
            .map_or(0, |(base, part)| base + part.sites().len())
    }

    #[track_caller]
    fn add_site(&mut self) -> Span {
        let base = self.site_count();
        self.parts
            .push((base, Part::Other(Sites::new(1), Vec::new()).into()));
        Span::NOWHERE.after(base)
    }

    /// None if there are mistakes, as any further message would be noise.
    pub(in crate::front) fn definitions(&self, log: &mut Log) -> &[Definition<'static>] {
        let file = log.file;
        self.problems
            .iter()
            .for_each(|it| log.error(|| it.clone().in_file(file)));
        if self.problems.is_empty() {
            &self.definitions
        } else {
            &[]
        }
    }

    /// The IR of a function, in the buffers of `spare`.
    pub(in crate::front) fn body(
        &self,
        spare: ir::Function,
        head: &Head,
        declared: &Declarations,
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) -> ir::Function {
        let (base, part) = &self.parts[head.body.start];
        let Part::Function(function) = &**part else {
            unreachable!("a head is a function's")
        };
        function.relocated(spare, *base, head, declared, surroundings, log)
    }

    pub(in crate::front) fn excerpt(&self, span: Span) -> Excerpt {
        let site = span.range().start;
        let index = self.parts.partition_point(|it| it.0 <= site) - 1;
        let (base, part) = &self.parts[index];
        let mut excerpt = part.sites().excerpt(site - base);
        if let Definition::Function(def) = &self.definitions[index] {
            excerpt.function = Some(ir::print::global(&def.name.bytes));
        }
        excerpt
    }
}

impl Display for Module {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (definition, (_, part)) in self.definitions.iter().zip(&self.parts) {
            match &**part {
                Part::Function(function) => write!(
                    out,
                    "{}{}",
                    print::definition(definition, &[]),
                    function.print()
                )?,
                Part::Other(_, constants) => {
                    writeln!(out, "{}", print::definition(definition, constants))?
                }
            }
        }
        Ok(())
    }
}

impl Debug for Module {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Module")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
