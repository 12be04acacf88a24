//! Checks the types and the global variables that the input describes for debuggers, and resolves
//! the names in them.
//!
//! A name means the last `dbgtype` of that name before it in the same source. If there is none, it
//! means the first one after it, except as a field's own type, which would let a type hold itself.

use super::function::Fault;
use super::{Declarations, GIB, Head, Positions};
use crate::base::{HashMap, Id};
use crate::front::syntax::{DebugTypeDef, Described, Log, Name, Problem, Span, quote};
use crate::image::{Core, SourceName, SourceType, Struct, StructId, Symbol, Wrapper};

/// What has been described, and waits for all the types to be known.
#[derive(Default)]
pub(super) struct Descriptions {
    /// The definitions of each name in each source, in order.
    names: HashMap<(usize, SourceName), Vec<StructId>>,
    /// Each structure, with its source.
    structs: Vec<(usize, DebugTypeDef<'static>)>,
    /// Each global, with its place among the sources and the types, and its index among the data.
    globals: Vec<(Point, usize, Symbol, Described<'static>)>,
}

/// A source, and how many structures have been defined in all sources so far.
type Point = (usize, usize);

impl Descriptions {
    pub fn count(&self) -> usize {
        self.structs.len()
    }
}

/// Returns a name as a debugger can take it, or an error if it cannot.
pub(crate) fn source_name(name: &Name) -> Result<SourceName, Fault> {
    if name.bytes.is_empty() || name.bytes.contains(&0) {
        let rule = "a name for the debugger cannot be empty or hold a zero byte";
        return Err(Fault::Rule(name.span, rule));
    }
    Ok((*name.bytes).into())
}

impl Declarations {
    pub(super) fn add_debug_type(&mut self, def: &DebugTypeDef) {
        let Descriptions { names, structs, .. } = &mut self.descriptions;
        let versions = names.entry((self.log.file, (*def.name.bytes).into()));
        versions.or_default().push(StructId::new(structs.len()));
        structs.push((self.log.file, def.to_static()));
    }

    /// Notes that the data which is about to be added holds a variable. It `has_no_place` if the
    /// linker or the thread decides where it lies.
    pub(super) fn add_debug_global(
        &mut self,
        symbol: Symbol,
        described: &Described,
        has_no_place: bool,
    ) {
        let rule = match self.positions {
            _ if has_no_place => Some("thread-local or common data cannot be described"),
            Positions::None => Some("a global variable needs a `dbgfile` before it"),
            _ => None,
        };
        if let Some(rule) = rule {
            return self.log.error(|| Problem::new(described.name.span, rule));
        }
        let point = (self.log.file, self.descriptions.count());
        let global = (point, self.module.data.len(), symbol, described.to_static());
        self.descriptions.globals.push(global);
    }

    /// Resolves the types of the fields and of the globals.
    pub(super) fn finish_descriptions(&mut self) {
        let mut log = std::mem::take(&mut self.log);
        for (index, (file, def)) in self.descriptions.structs.iter().enumerate() {
            match self.lay_out_struct(def, (*file, index)) {
                Ok(made) => _ = self.module.debug.structs.push(made.into()),
                // The later structures cannot be numbered, so they are not checked.
                Err(problem) => {
                    log.file = *file;
                    log.error(|| problem);
                    return self.log = log;
                }
            }
        }
        for (point, index, symbol, described) in &self.descriptions.globals {
            if log.is_full() {
                break;
            }
            match self.resolve_described(described, *point) {
                Ok((name, ty)) if self.is_linked_data(*index) => {
                    self.module.debug.globals.push((*symbol, name, ty))
                }
                Ok(_) => {}
                Err(problem) => {
                    log.file = point.0;
                    log.error(|| problem);
                }
            }
        }
        self.log = log;
    }

    /// Checks the structure that is defined at `point`.
    fn lay_out_struct(&self, def: &DebugTypeDef, point: Point) -> Result<Struct, Problem> {
        if def.size.bits > GIB {
            return Err(Problem::new(
                def.size.span,
                "a type's size must be from 0 to 1 GiB",
            ));
        }
        let mut fields = Vec::new();
        for (field, offset) in &def.fields {
            // Behind a pointer, a structure's own name means itself.
            let is_indirect = field.ty.wrappers.contains(&Wrapper::Pointer);
            let (name, ty) =
                self.resolve_described(field, (point.0, point.1 + usize::from(is_indirect)))?;
            let Some(size) = self.size_of(&ty) else {
                let problem = Problem::new(field.type_span, "this type is not defined yet");
                return Err(problem.help("only a pointer can name its own or a later structure"));
            };
            if offset.bits.saturating_add(size) > def.size.bits {
                let message = "this field does not fit in its structure's size";
                return Err(Problem::new(offset.span, message));
            }
            fields.push((name, ty, offset.bits as u32));
        }
        Ok(Struct {
            name: source_name(&def.name).map_err(Fault::into_problem)?,
            size: def.size.bits as u32,
            fields,
        })
    }

    /// Returns a type's size, unless that needs a structure which has not been laid out.
    fn size_of(&self, ty: &SourceType) -> Option<u64> {
        let mut count = 1u64;
        for wrapper in &ty.wrappers {
            match *wrapper {
                Wrapper::Pointer => return Some(count.saturating_mul(8)),
                Wrapper::Array(length) => count = count.saturating_mul(length.into()),
            }
        }
        let size = match ty.core {
            Core::Primitive(primitive) => primitive.size(),
            Core::Struct(id) => self.module.debug.structs.get(id.index())?.size,
            Core::Named(_) => return None,
        };
        Some(count.saturating_mul(size.into()))
    }

    fn resolve_described(
        &self,
        described: &Described,
        point: Point,
    ) -> Result<(SourceName, SourceType), Problem> {
        let mut ty = described.ty.clone();
        self.resolve_core(&mut ty, described.type_span, point)?;
        Ok((
            source_name(&described.name).map_err(Fault::into_problem)?,
            ty,
        ))
    }

    /// Resolves any name in the type of one of `head`'s variables, which is written at `span`.
    pub fn resolve_debug_type(&self, head: &Head, ty: &mut SourceType, span: Span, log: &mut Log) {
        if !log.is_full()
            && let Err(problem) = self.resolve_core(ty, span, (head.file, head.debug_type_count))
        {
            log.error(|| problem);
        }
    }

    fn resolve_core(
        &self,
        ty: &mut SourceType,
        span: Span,
        (file, count): Point,
    ) -> Result<(), Problem> {
        let Core::Named(name) = &ty.core else {
            return Ok(());
        };
        let names = &self.descriptions.names;
        let Some(versions) = names.get(&(file, name.clone())) else {
            let mut known = Vec::from_iter(names.keys().filter(|it| it.0 == file).map(|it| &*it.1));
            known.sort_unstable();
            let problem = Problem::new(span, format!("no `dbgtype` defines {}", quote(name)));
            return Err(problem.suggest(name, known.into_iter()));
        };
        let earlier = versions.partition_point(|it| it.index() < count);
        ty.core = Core::Struct(versions[earlier.saturating_sub(1)]);
        Ok(())
    }
}
