//! Instantiation: fills the slots of a module's state, copies its active segments and starts it.

use std::rc::Rc;

use anyhow::Result;
use qbers::jit;
use wasmparser::{ExternalKind, GlobalType, TableType};

use super::external::Tag;
use super::table::Reference;
use super::types::{Signature, canonical, canonical_reference};
use super::{Callee, Exports, External, Memory, Segment, Store, Table, Unlinkable};
use crate::constant::Scope;
use crate::layout::{Area, Layout, STATE, Slot, function_name};
use crate::module::{Import, Module};

/// Makes an instance from a module and a fresh copy of its code, and returns its exports.
///
/// # Safety
/// `code` must have been compiled from `module`, and each import must be of this store.
pub unsafe fn instantiate(
    store: &mut Store,
    module: &Module,
    code: jit::Module,
    resolve: impl Fn(&Import) -> Option<External>,
) -> Result<Exports> {
    let mut instance = Instance {
        module,
        layout: Layout::of(module),
        // SAFETY: the code has no constructors.
        state: unsafe { code.address(STATE) }?,
        // Even if this fails half way, an imported table may already hold some of the functions.
        code: store.keep(code),
        signatures: Vec::new(),
        functions: Vec::new(),
        tables: Vec::new(),
        memories: Vec::new(),
        globals: Vec::new(),
        tags: Vec::new(),
    };
    instance.set(Area::StackLimit, 0, store.stack_limit);
    for (index, ty) in (0..).zip(&module.types) {
        let signature = store.signatures.intern(ty, &instance.signatures);
        instance.set(Area::Signature, index, Rc::as_ptr(&signature));
        instance.signatures.push(signature);
    }
    for import in &module.imports {
        let name = || format!("{}.{}", import.module, import.name);
        let external = resolve(import).ok_or_else(|| Unlinkable::Unknown(name()))?;
        if !external.suits(import.ty, &instance.signatures) {
            return Err(Unlinkable::Incompatible(name()).into());
        }
        instance.add(external);
    }
    instance.define_functions()?;
    instance.define_globals();
    instance.define_objects(store)?;
    instance.define_segments(store)?;
    if let Some(start) = module.start {
        // SAFETY: the function is of this store, and takes no arguments.
        unsafe { store.call(&instance.external(ExternalKind::Func, start), &[]) }?;
    }
    let exports = module.exports.iter();
    Ok(exports
        .map(|it| (it.name.clone(), instance.external(it.kind, it.index)))
        .collect())
}

/// An instance while it is being made. Afterwards, its state is all that there is to it.
struct Instance<'a> {
    module: &'a Module,
    layout: Layout,
    state: *mut u8,
    code: Rc<jit::Module>,
    signatures: Vec<Rc<Signature>>,
    functions: Vec<(Rc<Signature>, *const u8)>,
    tables: Vec<Rc<Table>>,
    memories: Vec<Rc<Memory>>,
    globals: Vec<(GlobalType, *mut Slot)>,
    tags: Vec<Rc<Tag>>,
}

impl Instance<'_> {
    fn slot(&self, area: Area, index: u32) -> *mut Slot {
        self.state
            .wrapping_add(self.layout.offset(area, index))
            .cast()
    }

    fn set<T>(&self, area: Area, index: u32, content: T) {
        const { assert!(size_of::<T>() <= size_of::<Slot>()) };
        // SAFETY: the code's data has this layout, and validation has checked each index.
        unsafe { self.slot(area, index).cast::<T>().write(content) };
    }

    /// Gives something the next index of its kind, and tells the code where it is.
    fn add(&mut self, external: External) {
        match external {
            External::Function(signature, code) => {
                let callee = Callee {
                    code,
                    signature: Rc::as_ptr(&signature),
                };
                self.set(Area::Function, self.functions.len() as u32, callee);
                self.functions.push((signature, code));
            }
            External::Table(table) => {
                self.set(Area::Table, self.tables.len() as u32, Rc::as_ptr(&table));
                self.tables.push(table);
            }
            External::Memory(memory) => {
                let index = self.memories.len() as u32;
                self.set(Area::MemoryBase, index, memory.base());
                self.set(Area::Memory, index, Rc::as_ptr(&memory));
                self.memories.push(memory);
            }
            External::Global(ty, address) => {
                self.set(Area::Global, self.globals.len() as u32, address);
                self.globals.push((ty, address));
            }
            External::Tag(tag) => {
                self.set(Area::Tag, self.tags.len() as u32, Rc::as_ptr(&tag));
                self.tags.push(tag);
            }
        }
    }

    fn external(&self, kind: ExternalKind, index: u32) -> External {
        let index = index as usize;
        match kind {
            ExternalKind::Func | ExternalKind::FuncExact => {
                External::Function(self.functions[index].0.clone(), self.functions[index].1)
            }
            ExternalKind::Table => External::Table(self.tables[index].clone()),
            ExternalKind::Memory => External::Memory(self.memories[index].clone()),
            ExternalKind::Global => External::Global(self.globals[index].0, self.globals[index].1),
            ExternalKind::Tag => External::Tag(self.tags[index].clone()),
        }
    }

    fn define_functions(&mut self) -> Result<()> {
        for index in self.module.defined_functions() {
            let mut code = std::ptr::null();
            if self.module.escapes(index) {
                // SAFETY: the code has no constructors.
                code = unsafe { self.code.address(&function_name(index)) }?;
            }
            let signature = &self.signatures[self.module.functions[index as usize] as usize];
            self.add(External::Function(signature.clone(), code));
        }
        Ok(())
    }

    fn define_globals(&mut self) {
        for (index, global) in (0..).zip(&self.module.globals) {
            if let Some(initial) = &global.initial {
                self.set(Area::Global, index, initial.evaluate(self));
                let ty = GlobalType {
                    content_type: canonical(global.ty.content_type, &self.signatures),
                    ..global.ty
                };
                self.globals.push((ty, self.slot(Area::Global, index)));
            }
        }
    }

    /// Makes the tables, memories and tags that are not imported.
    fn define_objects(&mut self, store: &mut Store) -> Result<()> {
        let module = self.module;
        for table in &module.tables[self.tables.len()..] {
            let ty = TableType {
                element_type: canonical_reference(table.ty.element_type, &self.signatures),
                ..table.ty
            };
            let initial = table.initial.as_ref().map_or(0, |it| it.evaluate(self));
            self.add(External::Table(store.table(ty, initial as Reference)?));
        }
        for &ty in &module.memories[self.memories.len()..] {
            self.add(External::Memory(store.memory(ty)?));
        }
        for &ty in &module.tags[self.tags.len()..] {
            let tag = Tag(self.signatures[ty as usize].clone());
            self.add(External::Tag(store.keep(tag)));
        }
        Ok(())
    }

    /// Copies the active segments to their places, and keeps the passive ones.
    fn define_segments(&mut self, store: &mut Store) -> Result<()> {
        // Copying may trap after some functions have been shared, so all segments must exist first.
        let mut elements = Vec::new();
        for (index, segment) in (0..).zip(&self.module.elements) {
            let references = segment
                .content
                .iter()
                .map(|it| it.evaluate(self) as Reference);
            let kept = store.keep(Segment::new(references.collect()));
            self.set(Area::Elements, index, Rc::as_ptr(&kept));
            elements.push(kept);
        }
        let mut data = Vec::new();
        for (index, segment) in (0..).zip(&self.module.data) {
            let bytes = &self.module.bytes[segment.content.clone()];
            let kept = store.keep(Segment::new(bytes.to_vec()));
            self.set(Area::Data, index, Rc::as_ptr(&kept));
            data.push(kept);
        }
        for (segment, kept) in self.module.elements.iter().zip(elements) {
            if let Some((table, offset)) = &segment.destination {
                let table = &self.tables[*table as usize];
                table.write(offset.evaluate(self) as usize, &kept.borrow())?;
                kept.take();
            }
        }
        for (segment, kept) in self.module.data.iter().zip(data) {
            if let Some((memory, offset)) = &segment.destination {
                let memory = &self.memories[*memory as usize];
                memory.write(offset.evaluate(self) as usize, &kept.borrow())?;
                kept.take();
            }
        }
        Ok(())
    }
}

impl Scope for Instance<'_> {
    fn global(&self, index: u32) -> Slot {
        // SAFETY: the store keeps every global alive.
        unsafe { *self.globals[index as usize].1 }
    }

    fn function_reference(&self, index: u32) -> Slot {
        self.slot(Area::Function, index) as Slot
    }
}
