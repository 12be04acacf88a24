//! A table of references.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use anyhow::{Context, Result};
use wasmparser::TableType;

use super::range;
use crate::trap::Trap;

/// The most elements that this engine gives a table.
const CAPACITY: u64 = 10_000_000;

/// The address of a `Callee`, of an exception or of anything of the host's. Null is zero.
pub type Reference = usize;

pub struct Table {
    /// The address of the elements, for compiled code.
    pub base: Cell<*mut Reference>,
    /// The number of elements, for compiled code.
    pub length: Cell<usize>,
    pub ty: TableType,
    elements: RefCell<Vec<Reference>>,
}

impl Table {
    pub fn new(ty: TableType, initial: Reference) -> Result<Table> {
        let table = Table {
            base: Cell::default(),
            length: Cell::new(0),
            ty,
            elements: RefCell::default(),
        };
        table
            .grow(ty.initial, initial)
            .context("the table is too large")?;
        Ok(table)
    }

    /// Adds elements, and returns how many there were before.
    pub fn grow(&self, count: u64, initial: Reference) -> Option<u64> {
        let old = self.length.get() as u64;
        let new = old.checked_add(count)?;
        if new > CAPACITY.min(self.ty.maximum.unwrap_or(CAPACITY)) {
            return None;
        }
        let mut elements = self.elements.borrow_mut();
        elements.resize(new as usize, initial);
        self.base.set(elements.as_mut_ptr());
        self.length.set(elements.len());
        Some(old)
    }

    fn range(&self, start: usize, count: usize) -> Result<Range<usize>, Trap> {
        range(start, count, self.length.get()).ok_or(Trap::TableBounds)
    }

    pub fn read(&self, start: usize, count: usize) -> Result<Vec<Reference>, Trap> {
        Ok(self.elements.borrow()[self.range(start, count)?].to_vec())
    }

    pub fn write(&self, start: usize, references: &[Reference]) -> Result<(), Trap> {
        let range = self.range(start, references.len())?;
        self.elements.borrow_mut()[range].copy_from_slice(references);
        Ok(())
    }

    pub fn fill(&self, start: usize, count: usize, reference: Reference) -> Result<(), Trap> {
        let range = self.range(start, count)?;
        self.elements.borrow_mut()[range].fill(reference);
        Ok(())
    }
}
