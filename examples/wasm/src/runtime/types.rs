//! Types that can be compared across modules.
//!
//! A module's types name each other by index. In the *canonical* form of a type, each such index is
//! replaced by a number that the whole store shares, so equal types are equal values.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use wasmparser::{AbstractHeapType, FuncType, HeapType, RefType, UnpackedIndex, ValType};

use crate::glue::{self, Entry};
use crate::layout::{Shape, Slot};

/// A function's type. There is one for each distinct type, so its address identifies it.
pub struct Signature {
    /// The type, in canonical form.
    pub ty: FuncType,
    pub shape: Shape,
    number: u32,
    entry: OnceCell<Entry>,
}

impl Signature {
    /// Calls a function. The way in is compiled when the first function of this type is called.
    ///
    /// # Safety
    /// `code` must be a function of this type. `slots` must hold valid arguments for it, and have
    /// room for its results.
    pub unsafe fn call(&self, code: *const u8, slots: *mut Slot) {
        // SAFETY: passed on to the caller.
        let compile = || unsafe { glue::entry(&self.shape) }.expect("glue always compiles");
        self.entry.get_or_init(compile)(code, slots);
    }
}

#[derive(Default)]
pub struct Signatures(HashMap<FuncType, Rc<Signature>>);

impl Signatures {
    /// Returns the signature for a type. `earlier` has those of the types before it in its module.
    pub fn intern(&mut self, ty: &FuncType, earlier: &[Rc<Signature>]) -> Rc<Signature> {
        let convert = |&ty| canonical(ty, earlier);
        let ty = FuncType::new(
            ty.params().iter().map(convert),
            ty.results().iter().map(convert),
        );
        let number = self.0.len() as u32;
        let signature = self.0.entry(ty).or_insert_with_key(|ty| {
            Rc::new(Signature {
                ty: ty.clone(),
                shape: Shape::of(ty),
                number,
                entry: OnceCell::new(),
            })
        });
        signature.clone()
    }
}

/// Returns the canonical form of a type, given the signatures of its module's types.
pub fn canonical(ty: ValType, signatures: &[Rc<Signature>]) -> ValType {
    match ty {
        ValType::Ref(reference) => ValType::Ref(canonical_reference(reference, signatures)),
        number => number,
    }
}

pub fn canonical_reference(ty: RefType, signatures: &[Rc<Signature>]) -> RefType {
    let HeapType::Concrete(UnpackedIndex::Module(index)) = ty.heap_type() else {
        return ty;
    };
    let index = match signatures.get(index as usize) {
        Some(signature) => UnpackedIndex::Module(signature.number),
        // The type that is being defined names itself.
        None => UnpackedIndex::RecGroup(0),
    };
    RefType::new(ty.is_nullable(), HeapType::Concrete(index)).expect("a store has few types")
}

/// Returns whether every value of the canonical type `a` is also a `b`.
pub fn is_subtype(a: ValType, b: ValType) -> bool {
    use AbstractHeapType::*;
    let (ValType::Ref(a), ValType::Ref(b)) = (a, b) else {
        return a == b;
    };
    let abstractly = |ty: RefType| match ty.heap_type() {
        HeapType::Abstract { ty, .. } => Some(ty),
        _ => Option::None,
    };
    let is_below = matches!(
        (abstractly(a), abstractly(b)),
        (Option::None | Some(NoFunc), Some(Func))
            | (Some(NoFunc), Option::None)
            | (Some(NoExtern), Some(Extern))
            | (Some(NoExn), Some(Exn))
            | (Some(None), Some(Any | Eq | I31 | Struct | Array))
            | (Some(I31 | Struct | Array), Some(Any | Eq))
            | (Some(Eq), Some(Any))
    );
    (is_below || a.heap_type() == b.heap_type()) && (b.is_nullable() || !a.is_nullable())
}
