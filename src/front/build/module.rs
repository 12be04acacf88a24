//! A built module. It holds its definitions in the same form as the text reader gives them, so that
//! one checker serves both.
//!
//! Spans count call sites, as [`super::sites`] explains. The module numbers the sites of all its
//! definitions in one sequence.

use std::fmt::{self, Debug, Display, Formatter};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::function::{Buffers, Finished, OnDemand, Relocation};
use super::results::ResultList;
use super::sites::{Sites, new_tag};
use super::value::{Kind, type_name};
use super::{Aggregate, DebugType, Declaration, Function, Item, Linkage, Type, Value, print};
use crate::base::{Excerpt, HashSet, Id, IdVec};
use crate::front::check::{Declarations, Head, Surroundings};
use crate::front::syntax::{
    self, DataDef, DebugTypeDef, Definition, Field, FieldKind, Log, Mention, Name, Number, Problem,
    Span, TypeDef,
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

/// What a definition has besides its [`Definition`].
enum Part {
    Function(Box<Finished>),
    OnDemand(OnDemand),
    /// Anything but a function. For data, the list has its constants, so that they print as they
    /// were given.
    Other(Sites, Vec<print::Constant>),
}

impl Part {
    fn sites(&self) -> &Sites {
        match self {
            Part::Function(function) => &function.sites,
            Part::OnDemand(function) => &function.sites,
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
        self.parts
            .push((base, Part::Function(function.into()).into()));
    }

    /// Adds a function whose body is built only when it is compiled, and is dropped afterwards. A
    /// large program then never lies in memory whole, and a [lazy](crate::Options::lazy) one builds
    /// only the functions that are called.
    ///
    /// `body` gets a function that has the declared parameters, and their values. It may name only
    /// the globals that this module defines or [imports](Self::import), and only the types that
    /// have been defined so far. It may run on any thread, and runs again whenever the body is
    /// needed again: to print or compile the module once more, or to optimise tiered code.
    ///
    /// A mistake in the body, a [refusal](Function::refuse) or a panic is an error from compiling.
    /// At a lazy function's first call it is a [trap](crate::jit::TrapKind::Compilation). There,
    /// `body` runs with signals blocked and `fork` delayed, so it must not use the JIT or fork.
    ///
    /// ```
    /// use qbers::build::{Binary, Declaration, Linkage, Module, Type};
    ///
    /// let mut module = Module::new("example");
    /// module.import("labs");
    /// let declaration = Declaration::new("distance", &[Type::Long; 2], Some(Type::Long));
    /// module.function_on_demand(Linkage::exported(), declaration, |function, parameters| {
    ///     let difference = function.binary(Binary::Sub, parameters[0], parameters[1]);
    ///     let labs = function.global("labs");
    ///     let distance = function.call(Type::Long, labs, &[difference]);
    ///     function.ret(Some(distance));
    /// });
    ///
    /// let compiled = qbers::jit::compile_with(&[module.source()], &qbers::Options::new().lazy(true));
    /// // SAFETY: the function only computes.
    /// let distance = unsafe { compiled.call::<fn(i64, i64) -> i64>() }?;
    /// assert_eq!(distance(8, 50), 42);
    /// # Ok::<(), qbers::Error>(())
    /// ```
    #[track_caller]
    pub fn function_on_demand(
        &mut self,
        linkage: Linkage,
        declaration: Declaration,
        body: impl Fn(&mut Function, &[Value]) + Send + Sync + 'static,
    ) {
        let function = OnDemand {
            declaration,
            sites: Sites::new(1),
            callback: AssertUnwindSafe(Box::new(body)),
        };
        self.add_on_demand(linkage, function);
    }

    /// Does [`Self::function_on_demand`], without being generic.
    fn add_on_demand(&mut self, linkage: Linkage, function: OnDemand) {
        let header = function.header();
        if let Some(list) = header.result_list() {
            self.define_results(list);
        }
        let base = self.site_count();
        let span = Span::NOWHERE.after(base);
        self.problems.extend(header.problems(span));
        for aggregate in header.aggregates() {
            self.expect_own(aggregate, span);
        }
        let size = function.declaration.size;
        let definition = header.definition(linkage.at(span), self.parts.len(), span, size);
        self.definitions.push(Definition::Function(definition));
        self.parts.push((base, Part::OnDemand(function).into()));
    }

    /// Lets [bodies on demand](Self::function_on_demand) name a function or data that this module
    /// does not define. No other function needs this.
    #[track_caller]
    pub fn import(&mut self, name: &str) {
        let name = Name::owned(name, self.add_site());
        let import = Definition::Import(name, Mention::default());
        self.definitions.push(import);
    }

    /// Works as [`import`](Self::import) does, for thread-local data. That may be in a shared
    /// library, as if it had been [marked](Function::mark_extern) so.
    #[track_caller]
    pub fn import_thread_local(&mut self, name: &str) {
        let name = Name::owned(name, self.add_site());
        let mention = Mention {
            is_thread_local: true,
            is_extern: true,
            is_callee: false,
        };
        self.definitions.push(Definition::Import(name, mention));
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

    /// Defines a structure of `size` bytes for debuggers, which [`DebugType::named`] refers to. Each
    /// field is a name, a type and an offset. Fields may overlap, as those of a union do.
    #[track_caller]
    pub fn debug_type(&mut self, name: &str, size: u32, fields: &[(&str, DebugType, u32)]) {
        let span = self.add_site();
        let number = |it: u32| Number {
            bits: it.into(),
            span,
        };
        let field = |(name, ty, offset): &(&str, DebugType, u32)| {
            (ty.clone().describing(name, span), number(*offset))
        };
        self.definitions.push(Definition::DebugType(DebugTypeDef {
            name: Name::owned(name, span),
            size: number(size),
            fields: fields.iter().map(field).collect(),
        }));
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
    fn expect_own(&mut self, aggregate: Aggregate, span: Span) {
        if !self.is_own(aggregate) {
            self.problems.push(Problem::new(span, Aggregate::FOREIGN));
        }
    }

    fn is_own(&self, Aggregate { tag, id }: Aggregate) -> bool {
        self.tags.get(id.index()) == Some(&tag)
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

    /// Returns whether the body of the function `head` is built on demand.
    pub(in crate::front) fn is_on_demand(&self, head: &Head) -> bool {
        matches!(*self.parts[head.body.start].1, Part::OnDemand(_))
    }

    /// Puts the IR of the function `head` in `func`, in terms of the program's tables. A body on
    /// demand is built in `buffers`, which are made at the first need.
    pub(in crate::front) fn body(
        &self,
        func: &mut ir::Function,
        buffers: &mut Option<Buffers>,
        head: &Head,
        declared: &Declarations,
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) {
        let (base, part) = &self.parts[head.body.start];
        let mut to = Relocation {
            base: *base,
            head,
            declared,
            surroundings,
        };
        let on_demand = match &**part {
            Part::Function(function) => return function.relocate_into(func, &to, log),
            Part::OnDemand(function) => function,
            Part::Other(..) => unreachable!("a head is a function's"),
        };
        // The IR is built in the buffers of the last function that was compiled.
        let mut lent = buffers.take().unwrap_or_else(Buffers::spare);
        std::mem::swap(lent.function(), func);
        let mut function = match on_demand.build(lent) {
            Ok(function) => function,
            Err(message) => return log.error(|| Problem::new(head.name, message)),
        };
        // The body's sites are numbered after the module's, for as long as the body exists.
        to.base = self.site_count();
        function.finish_for(&to, |it| self.is_own(it), log);
        log.settle(head.name, |span| {
            let mut excerpt = function
                .sites()
                .excerpt(span.range().start.checked_sub(to.base)?);
            excerpt.function = Some(ir::print::global(on_demand.declaration.name.as_bytes()));
            Some(excerpt)
        });
        std::mem::swap(buffers.insert(function.take_buffers()).function(), func);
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
        let externs = self.definitions.iter().filter_map(|it| match it {
            Definition::Import(name, mention) if mention.is_extern => Some(&*name.bytes),
            _ => None,
        });
        let externs: HashSet<_> = externs.collect();
        for (definition, (_, part)) in self.definitions.iter().zip(&self.parts) {
            match &**part {
                Part::OnDemand(function) => match function.build(Buffers::spare()) {
                    Ok(mut function) => {
                        function.mark_externs(|name| externs.contains(name.as_bytes()));
                        let function = function.finish();
                        // The module may not have these types yet. Text can define one again.
                        for list in function.result_lists() {
                            let list = Definition::Type(list.definition(Span::NOWHERE));
                            writeln!(out, "{}", print::definition(&list, &[]))?;
                        }
                        out.write_str(&print::definition(definition, &[]))?;
                        out.write_str(&function.print())?
                    }
                    Err(message) => writeln!(out, "# {message}")?,
                },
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
