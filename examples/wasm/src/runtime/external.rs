//! What a module can import and export, and when an export suits an import.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::rc::Rc;

use wasmparser::{GlobalType, TypeRef};

use super::types::{Signature, canonical, canonical_reference, is_subtype};
use super::{Memory, Table};
use crate::layout::Slot;

/// A function, as compiled code finds it in a slot.
#[repr(C)]
pub struct Callee {
    pub code: *const u8,
    pub signature: *const Signature,
}

/// A kind of exception. Its address identifies it.
pub struct Tag(pub Rc<Signature>);

/// Something that can be imported. It may be used only with the store that it comes from, which
/// keeps its pointers valid. Its types are canonical.
#[derive(Clone)]
pub enum External {
    Function(Rc<Signature>, *const u8),
    Table(Rc<Table>),
    Memory(Rc<Memory>),
    Global(GlobalType, *mut Slot),
    Tag(Rc<Tag>),
}

pub type Exports = HashMap<String, External>;

impl External {
    /// Returns whether this suits an import, given the signatures of the importer's types.
    pub fn suits(&self, wanted: TypeRef, signatures: &[Rc<Signature>]) -> bool {
        let is_type = |signature, index: u32| Rc::ptr_eq(signature, &signatures[index as usize]);
        match (self, wanted) {
            (External::Function(signature, _), TypeRef::Func(index)) => is_type(signature, index),
            (External::Tag(tag), TypeRef::Tag(wanted)) => is_type(&tag.0, wanted.func_type_idx),
            (External::Table(table), TypeRef::Table(wanted)) => {
                table.ty.element_type == canonical_reference(wanted.element_type, signatures)
                    && table.ty.table64 == wanted.table64
                    && table.length.get() as u64 >= wanted.initial
                    && is_within(table.ty.maximum, wanted.maximum)
            }
            (External::Memory(memory), TypeRef::Memory(wanted)) => {
                (memory.ty.memory64, memory.ty.shared) == (wanted.memory64, wanted.shared)
                    && memory.pages() >= wanted.initial
                    && is_within(memory.ty.maximum, wanted.maximum)
            }
            (External::Global(ty, _), TypeRef::Global(wanted)) => {
                let content = canonical(wanted.content_type, signatures);
                ty.mutable == wanted.mutable
                    && is_subtype(ty.content_type, content)
                    && (!ty.mutable || ty.content_type == content)
            }
            _ => false,
        }
    }
}

fn is_within(maximum: Option<u64>, wanted: Option<u64>) -> bool {
    wanted.is_none_or(|wanted| maximum.is_some_and(|it| it <= wanted))
}

/// An import that cannot be supplied, with its name.
#[derive(Debug)]
pub enum Unlinkable {
    Unknown(String),
    Incompatible(String),
}

impl Display for Unlinkable {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Unlinkable::Unknown(name) => write!(out, "unknown import: {name}"),
            Unlinkable::Incompatible(name) => write!(out, "incompatible import type: {name}"),
        }
    }
}

impl std::error::Error for Unlinkable {}
