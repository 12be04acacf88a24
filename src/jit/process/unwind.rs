//! Makes `.eh_frame` tables for compiled code, and registers them with the unwinder.
//!
//! libgcc before version 13 searches its registered tables one by one, both to unwind and to
//! deregister, so a table for each of 100,000 units would make both very slow. A unit that fits in
//! one page therefore describes the whole page as if it were one function. It copies that
//! description into a *slot* of its chunk's table, which is registered once. The unwinder indexes a
//! table by address, and reads the rules only when it needs them, so a slot can be rewritten while
//! its page is not in use.
//!
//! A [*unit*](crate::jit::link::Unit) is one linked image in memory.

use std::ops::Range;

use super::lock_process;
use crate::image::write::{FrameTable, Pointer};
use crate::image::{Cfi, Code, Image, Machine};
use crate::jit::host;

/// The size in bytes of a slot, which is enough for the rules of a few functions.
const SLOT: usize = 256;

/// An `.eh_frame` section that the unwinder knows for as long as this lives. It is made and dropped
/// under the process's lock.
struct Frames(Vec<u8>);

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: the table was registered.
        unsafe { host::set_frames_known(&self.0, false) }
    }
}

/// Encodes a table. Each span has an address, a size, and rules at offsets from that address.
fn encode<'a>(
    machine: &Machine,
    spans: impl Iterator<Item = (usize, u32, &'a [(u32, Cfi)])>,
) -> Vec<u8> {
    let mut table = FrameTable::new(machine, Pointer::Absolute, SLOT);
    for (start, size, rules) in spans {
        table.add(start as u64, size, rules);
    }
    table.into_bytes()
}

/// Ends a table, and gives it to the unwinder. The caller holds the process's lock.
fn register(mut table: Vec<u8>) -> Frames {
    table.extend([0; 4]);
    // SAFETY: the table is well formed, ends in a zero length, and stays until it is dropped.
    unsafe { host::set_frames_known(&table, true) };
    Frames(table)
}

/// A registered table that serves one unit alone. It is `None` only while it is being dropped.
pub(crate) struct OwnTable(Option<Frames>);

impl OwnTable {
    /// Registers the rules of functions at these addresses, and of `stubs`, which have no frame and
    /// lead to functions that free `freed` bytes.
    pub fn new<'a>(
        machine: &Machine,
        functions: impl Iterator<Item = (usize, &'a Code)>,
        stubs: Range<usize>,
        freed: u32,
    ) -> OwnTable {
        let rules = machine.stub_unwind(freed);
        let spans = functions.map(|(start, code)| (start, code.body.len() as u32, &*code.unwind));
        let stubs = (!stubs.is_empty()).then_some((stubs.start, stubs.len() as u32, &*rules));
        let table = encode(machine, spans.chain(stubs));
        let _process = lock_process();
        OwnTable(Some(register(table)))
    }
}

impl Drop for OwnTable {
    fn drop(&mut self) {
        let _process = lock_process();
        self.0 = None;
    }
}

/// The contents of one slot: a common information entry (CIE), and a frame description entry (FDE)
/// that is padded to fill the slot. The FDE has a 4-byte length, a 4-byte link to the CIE, an
/// 8-byte address, an 8-byte size, and then the rules.
pub(crate) struct PageRules {
    bytes: [u8; SLOT],
    /// The offset of the FDE.
    description: usize,
}

impl PageRules {
    /// Joins the rules of an image's functions, which lie at `offset` in a page of `page` bytes.
    /// Returns `None` if the rules do not fit in a slot.
    pub fn new(image: &Image, page: usize, offset: impl Fn(&Code) -> usize) -> Option<PageRules> {
        let mut functions: Vec<_> = image.functions.iter().collect();
        functions.sort_by_key(|code| offset(code));
        let mut rules = Vec::new();
        for code in functions {
            let start = offset(code) as u32;
            let end = start + code.body.len() as u32;
            rules.extend(code.unwind.iter().map(|&(at, rule)| (start + at, rule)));
            // The rules go back to their initial state for the next function.
            for &(_, rule) in &code.unwind {
                if let Cfi::Saved(reg, _) = rule {
                    rules.push((end, Cfi::Restored(reg)));
                }
            }
            // These come last, since libgcc forgets a restored rule in the place of resetting it.
            rules.extend(image.machine.entry_unwind.iter().map(|&rule| (end, rule)));
        }
        let table = encode(image.machine, [(0, page as u32, &*rules)].into_iter());
        // The padding is `DW_CFA_nop`, which is zero.
        let mut bytes = [0; SLOT];
        bytes.get_mut(..table.len())?.copy_from_slice(&table);
        let description = 4 + u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let length = (SLOT - description - 4) as u32;
        bytes[description..][..4].copy_from_slice(&length.to_le_bytes());
        Some(PageRules { bytes, description })
    }
}

/// A chunk's registered table, which has a slot for each of its code pages.
pub(crate) struct PageTable(Frames);

impl PageTable {
    /// Registers a table for the pages at these addresses, with a copy of `model` in each slot.
    pub fn new(model: &PageRules, pages: impl Iterator<Item = usize>) -> PageTable {
        let slot = |page: usize| {
            let mut bytes = model.bytes;
            bytes[model.description + 8..][..8].copy_from_slice(&(page as u64).to_le_bytes());
            bytes
        };
        PageTable(register(Vec::from_iter(pages.map(slot)).into_flattened()))
    }

    /// Replaces the rules of the page at this index, whose code must not be in use.
    pub fn set(&mut self, page: usize, rules: &PageRules) {
        let first_rule = rules.description + 24;
        self.0.0[page * SLOT..][first_rule..SLOT].copy_from_slice(&rules.bytes[first_rule..]);
    }
}
