//! A built module. It holds its definitions in the same form as the text reader gives them, so that
//! one checker serves both.
//!
//! Spans count call sites, as [`super::sites`] explains. The module numbers the sites of all its
//! definitions in one sequence.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

use super::function::Finished;
use super::results::ResultList;
use super::sites::{Sites, new_tag};
use super::value::{Kind, type_name};
use super::{Aggregate, Function, Item, Linkage, Type, print};
use crate::base::{Excerpt, HashSet, Id, IdVec};
use crate::front::check::{Declarations, Head, Surroundings};
use crate::front::syntax::{
    self, DataDef, Definition, Field, FieldKind, Log, Name, Number, Problem, Span, TypeDef,
};
use crate::ir::{self, AggregateId, Width};

/// Functions, data and types that are compiled together. It displays as IL.
///
/// Pass its [`source`](Self::source) to the JIT, [`object`](crate::object) or
/// [`assembly`](crate::assembly) to compile it.
#[derive(Clone)]
pub struct Module {
    pub(in crate::front) name: String,
    definitions: Vec<Definition<'static>>,
    /// For each definition, the number of its first site, and the rest of its content.
    parts: Vec<(usize, Arc<Part>)>,
    /// The tag of each aggregate type, which tells it from the types of other modules.
    tags: IdVec<AggregateId, u32>,
    /// The lists of results whose structures have been defined.
    result_lists: HashSet<ResultList>,
    /// The mistakes that have been made in building the module and its functions.
    problems: Vec<Problem>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "each is behind a pointer already"
)]
/// What a definition has besides its [`Definition`].
enum Part {
    Function(Finished),
    /// Data, a type or a debug file. For data, the list has its constants, so that they print as
    /// they were given.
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
    /// Returns an empty module, which is called `name` as a source.
    pub fn new(name: impl Into<String>) -> Module {
        Module {
            name: name.into(),
            // A definition is large, and a JIT's module often has just one.
            definitions: Vec::with_capacity(1),
            parts: Vec::new(),
            tags: IdVec::default(),
            result_lists: HashSet::default(),
            problems: Vec::new(),
        }
    }

    /// Adds a copy of a function as it now stands. Later changes to `function` do not affect it.
    pub fn function(&mut self, linkage: Linkage, function: &Function) {
        let mut function = function.finish();
        for list in function.result_lists() {
            self.define_results(list);
        }
        let base = self.site_count();
        for problem in function.problems.drain(..) {
            self.problems.push(problem.moved(|span| span.after(base)));
        }
        for &(aggregate, span) in &function.aggregates {
            self.expect_own(aggregate, span.after(base));
        }
        let linkage = linkage.at(Span::NOWHERE.after(base));
        let definition = function.definition(linkage, self.parts.len(), base);
        self.definitions.push(Definition::Function(definition));
        self.parts.push((base, Part::Function(function).into()));
    }

    /// Defines data whose address is a multiple of `align`, a power of two. The items are packed,
    /// with no padding between them.
    #[track_caller]
    pub fn data(&mut self, linkage: Linkage, name: &str, align: u32, items: &[Item]) {
        let base = self.site_count();
        let span = Span::NOWHERE.after(base);
        let number = |bits| Number { bits, span };
        let mut constants = Vec::new();
        let mut data = DataDef {
            linkage: linkage.at(span),
            name: Name::owned(name, span),
            align: Some(number(align.into())),
            items: Vec::new(),
            first_content: None,
        };
        for &item in items {
            match item {
                Item::Constant(value) => {
                    match value.kind {
                        Kind::Bits(bits) => data.push_bits(value.ty().width(), number(bits as u64)),
                        Kind::Lanes(bytes, _) => data.push_bytes(&bytes, span),
                        Kind::Result { .. } | Kind::Ellipsis => {
                            let rule = "data can hold only constants, and this value is computed";
                            self.problems.push(Problem::new(span, rule));
                            continue;
                        }
                    }
                    if let Some(syntax::Item::Bytes(bytes)) = data.items.last() {
                        constants.push(print::Constant {
                            item: data.items.len() - 1,
                            end: bytes.len(),
                            value,
                        });
                    }
                }
                Item::Bytes(bytes) => data.push_bytes(bytes, span),
                Item::Zeros(count) => data.items.push(syntax::Item::Zeros(count)),
                Item::Address(name, offset) => {
                    data.push_address(Name::owned(name, span), Width::Long, offset)
                }
            }
        }
        self.definitions.push(Definition::Data(data));
        self.parts
            .push((base, Part::Other(Sites::new(1), constants).into()));
    }

    /// Defines a structure that is laid out as in C, and returns its type. Each field is a type and
    /// an array length, which is 1 for a single element. The structure's alignment is the greatest
    /// of `align` and those of its fields.
    #[track_caller]
    pub fn structure(&mut self, align: u32, fields: &[(Type, u32)]) -> Type {
        self.aggregate(align, &[fields], false, None)
    }

    /// Defines a union, and returns its type. Each variant is a list of fields, as for
    /// [`structure`](Self::structure).
    #[track_caller]
    pub fn union(&mut self, align: u32, variants: &[&[(Type, u32)]]) -> Type {
        self.aggregate(align, variants, !variants.is_empty(), None)
    }

    /// Defines a type of which only the alignment and size are known, and returns it. It is passed
    /// in memory.
    #[track_caller]
    pub fn opaque(&mut self, align: u32, size: u32) -> Type {
        self.aggregate(align, &[], false, Some(size))
    }

    /// Defines a type with the exact layout of one that compiled code already uses.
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

    /// Defines a structure, a union or, if there is a `size`, an opaque type.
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
                _ => FieldKind::Scalar(ty.width(), !ty.held().is_int()),
            };
            Field {
                kind,
                count: Some(number(count)),
                starts_variant: index == 0,
            }
        };
        let fields = variants.iter().flat_map(|fields| fields.iter().enumerate());
        let fields = fields.map(field).collect();
        let tag = new_tag();
        let id = self.tags.push(tag);
        self.definitions.push(Definition::Type(TypeDef {
            name: Name::owned(&type_name(id), span),
            align: Some(number(align)),
            size: size.map(number),
            is_union,
            fields,
            known: None,
        }));
        Type::Aggregate(Aggregate { tag, id })
    }

    /// Defines the structure for a list of results, unless the module has it.
    fn define_results(&mut self, list: &ResultList) {
        if self.result_lists.insert(list.clone()) {
            let definition = list.definition(self.add_site());
            self.definitions.push(Definition::Type(definition));
        }
    }

    /// Records a mistake if this module did not define the type.
    fn expect_own(&mut self, Aggregate { tag, id }: Aggregate, span: Span) {
        if self.tags.get(id.index()) != Some(&tag) {
            self.problems
                .push(Problem::new(span, "this type belongs to another module"));
        }
    }

    /// Returns how many sites the definitions so far have in all.
    fn site_count(&self) -> usize {
        self.parts
            .last()
            .map_or(0, |(base, part)| base + part.sites().len())
    }

    /// Adds the part of a definition whose only site is the caller, and returns that site's span.
    #[track_caller]
    fn add_site(&mut self) -> Span {
        let base = self.site_count();
        self.parts
            .push((base, Part::Other(Sites::new(1), Vec::new()).into()));
        Span::NOWHERE.after(base)
    }

    /// Logs the module's mistakes, and returns its definitions. If there are mistakes it returns no
    /// definitions, since checking them would only add noise.
    pub(in crate::front) fn definitions(&self, log: &mut Log) -> &[Definition<'static>] {
        let file = log.file;
        for problem in &self.problems {
            log.error(|| problem.clone().in_file(file));
        }
        if self.problems.is_empty() {
            &self.definitions
        } else {
            &[]
        }
    }

    /// Copies the IR of the function `head` into `func`, in terms of the program's tables.
    pub(in crate::front) fn body(
        &self,
        func: &mut ir::Function,
        head: &Head,
        declared: &Declarations,
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) {
        let (base, part) = &self.parts[head.body.start];
        let Part::Function(function) = &**part else {
            unreachable!("a head is a function's")
        };
        function.relocate_into(func, *base, head, declared, surroundings, log);
    }

    /// Returns the place of the call that a span stands for.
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
                Part::Function(function) => {
                    out.write_str(&print::definition(definition, &[]))?;
                    out.write_str(&function.print())?
                }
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
