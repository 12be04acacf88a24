//! Decodes and validates a module's sections. The bodies of functions are only located here, since
//! each is validated as it is translated.

use std::ops::Range;

use anyhow::{Result, bail};
use wasmparser::{
    BinaryReader, ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, FuncToValidate,
    FuncType, FuncValidator, FuncValidatorAllocations, FunctionBody, GlobalType, MemoryType,
    Parser, Payload, TableInit, TableType, TypeRef, ValidPayload, Validator, ValidatorResources,
    WasmFeatures, WasmModuleResources,
};

use crate::constant::Expression;

/// GC is on only for the sake of what it adds to other features, such as `nullfuncref`. Its own
/// types and instructions are refused where they are met.
const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .difference(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// A decoded module. In each list of functions, tables, memories, globals or tags, the imported
/// ones come first.
#[derive(Default)]
pub struct Module {
    pub bytes: Vec<u8>,
    pub types: Vec<FuncType>,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    /// The index of each function's type.
    pub functions: Vec<u32>,
    pub tables: Vec<Table>,
    pub memories: Vec<MemoryType>,
    pub globals: Vec<Global>,
    /// The index of each tag's type.
    pub tags: Vec<u32>,
    pub elements: Vec<Segment<Vec<Expression>>>,
    /// Each segment's content is a range of `bytes`.
    pub data: Vec<Segment<Range<usize>>>,
    pub start: Option<u32>,
    bodies: Vec<Body>,
}

pub struct Import {
    pub module: String,
    pub name: String,
    pub ty: TypeRef,
}

pub struct Export {
    pub name: String,
    pub kind: ExternalKind,
    pub index: u32,
}

pub struct Table {
    pub ty: TableType,
    /// What the table is first filled with, if not with null.
    pub initial: Option<Expression>,
}

pub struct Global {
    pub ty: GlobalType,
    /// An imported global has no initial value.
    pub initial: Option<Expression>,
}

impl Global {
    pub fn is_imported(&self) -> bool {
        self.initial.is_none()
    }
}

/// A segment of elements or of data.
pub struct Segment<T> {
    pub content: T,
    /// The table or memory that instantiation copies an active segment to, and the offset there.
    pub destination: Option<(u32, Expression)>,
}

struct Body {
    range: Range<usize>,
    validation: FuncToValidate<ValidatorResources>,
}

impl Module {
    pub fn decode(bytes: Vec<u8>) -> Result<Module> {
        let mut module = Module::default();
        let mut validator = Validator::new_with_features(FEATURES);
        let mut parser = Parser::new(0);
        parser.set_features(FEATURES);
        for payload in parser.parse_all(&bytes) {
            let payload = payload?;
            if let ValidPayload::Func(validation, body) = validator.payload(&payload)? {
                let range = body.range().start as usize..body.range().end as usize;
                module.bodies.push(Body { range, validation });
            } else {
                module.add_section(payload)?;
            }
        }
        module.bytes = bytes;
        Ok(module)
    }

    /// Records what a valid section declares.
    fn add_section(&mut self, payload: Payload) -> Result<()> {
        match payload {
            Payload::TypeSection(section) => {
                for ty in section.into_iter_err_on_gc_types() {
                    let Ok(ty) = ty else {
                        bail!("the types of GC are not supported");
                    };
                    self.types.push(ty);
                }
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    self.add_import(import?)?;
                }
            }
            Payload::FunctionSection(section) => {
                for ty in section {
                    self.functions.push(ty?);
                }
            }
            Payload::TableSection(section) => {
                for table in section {
                    let wasmparser::Table { ty, init } = table?;
                    let initial = match init {
                        TableInit::RefNull => None,
                        TableInit::Expr(it) => Some(Expression::decode(&it)?),
                    };
                    self.tables.push(Table { ty, initial });
                }
            }
            Payload::MemorySection(section) => {
                for ty in section {
                    self.memories.push(ty?);
                }
            }
            Payload::TagSection(section) => {
                for tag in section {
                    self.tags.push(tag?.func_type_idx);
                }
            }
            Payload::GlobalSection(section) => {
                for global in section {
                    let wasmparser::Global { ty, init_expr } = global?;
                    let initial = Some(Expression::decode(&init_expr)?);
                    self.globals.push(Global { ty, initial });
                }
            }
            Payload::ExportSection(section) => {
                for export in section {
                    let wasmparser::Export { name, kind, index } = export?;
                    let name = name.into();
                    self.exports.push(Export { name, kind, index });
                }
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(section) => {
                for segment in section {
                    self.elements.push(element_segment(segment?)?);
                }
            }
            Payload::DataSection(section) => {
                for segment in section {
                    self.data.push(data_segment(segment?)?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_import(&mut self, import: wasmparser::Import) -> Result<()> {
        match import.ty {
            TypeRef::Func(ty) => self.functions.push(ty),
            TypeRef::Table(ty) => self.tables.push(Table { ty, initial: None }),
            TypeRef::Memory(ty) => self.memories.push(ty),
            TypeRef::Global(ty) => self.globals.push(Global { ty, initial: None }),
            TypeRef::Tag(tag) => self.tags.push(tag.func_type_idx),
            TypeRef::FuncExact(_) => bail!("exact imports are not supported"),
        }
        self.imports.push(Import {
            module: import.module.into(),
            name: import.name.into(),
            ty: import.ty,
        });
        Ok(())
    }

    /// Returns the indices of the functions that are not imported.
    pub fn defined_functions(&self) -> Range<u32> {
        (self.functions.len() - self.bodies.len()) as u32..self.functions.len() as u32
    }

    pub fn function_type(&self, function: u32) -> &FuncType {
        &self.types[self.functions[function as usize] as usize]
    }

    /// Returns an estimate of how many instructions a defined function has.
    pub fn size(&self, function: u32) -> usize {
        self.stored_body(function).range.len() / 2
    }

    /// Returns whether a defined function can be reached other than by a direct call.
    pub fn escapes(&self, function: u32) -> bool {
        let resources = &self.stored_body(function).validation.resources;
        resources.is_function_referenced(function) || self.start == Some(function)
    }

    fn stored_body(&self, function: u32) -> &Body {
        &self.bodies[(function - self.defined_functions().start) as usize]
    }

    /// Returns a reader of a defined function's body, and a validator that is ready for it.
    pub fn body(
        &self,
        function: u32,
        allocations: FuncValidatorAllocations,
    ) -> (BinaryReader<'_>, FuncValidator<&ValidatorResources>) {
        let Body { range, validation } = self.stored_body(function);
        let validation = FuncToValidate {
            resources: &validation.resources,
            index: function,
            ty: validation.ty,
            features: FEATURES,
        };
        let bytes = &self.bytes[range.clone()];
        let reader = BinaryReader::new_features(bytes, range.start as u64, FEATURES);
        (reader, validation.into_validator(allocations))
    }

    /// Validates every body now, for a caller that cannot wait until each is translated.
    pub fn validate_bodies(&self) -> Result<()> {
        for function in self.defined_functions() {
            let (reader, mut validator) = self.body(function, Default::default());
            validator.validate(&FunctionBody::new(reader))?;
        }
        Ok(())
    }
}

fn destination(index: u32, offset: &ConstExpr) -> Result<Option<(u32, Expression)>> {
    Ok(Some((index, Expression::decode(offset)?)))
}

fn element_segment(segment: wasmparser::Element) -> Result<Segment<Vec<Expression>>> {
    let mut content = Vec::new();
    match segment.items {
        ElementItems::Functions(functions) => {
            for function in functions {
                content.push(Expression::function(function?));
            }
        }
        ElementItems::Expressions(_, expressions) => {
            for expression in expressions {
                content.push(Expression::decode(&expression?)?);
            }
        }
    }
    let destination = match segment.kind {
        ElementKind::Active {
            table_index,
            offset_expr,
        } => destination(table_index.unwrap_or(0), &offset_expr)?,
        ElementKind::Passive => None,
        ElementKind::Declared => {
            // Such a segment behaves as a passive one that has been dropped.
            content.clear();
            None
        }
    };
    Ok(Segment {
        content,
        destination,
    })
}

fn data_segment(segment: wasmparser::Data) -> Result<Segment<Range<usize>>> {
    let end = segment.range.end as usize;
    Ok(Segment {
        content: end - segment.data.len()..end,
        destination: match segment.kind {
            DataKind::Active {
                memory_index,
                offset_expr,
            } => destination(memory_index, &offset_expr)?,
            DataKind::Passive => None,
        },
    })
}
