//! Tables for the unwinder.
//!
//! libgcc before version 13 searches its registered tables one by one, to unwind and to deregister,
//! so a table for each of 100,000 modules would make both take for ever. A module that fits in one
//! page therefore describes the whole page as if it were one function, and copies that entry into
//! a slot of its chunk's table, which is registered once. The unwinder indexes a table by address
//! and reads the rules only when it needs them, so a slot can be rewritten while its page is idle.

use std::ops::Range;

use super::host;
use super::process::process;
use crate::image::write::{FrameTable, Pointer};
use crate::image::{Cfi, Code, Image, Machine};

/// Enough for a few functions.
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

fn register(mut table: Vec<u8>) -> Frames {
    table.extend([0; 4]);
    // SAFETY: it is whole entries, now ends in a zero length, and stays until it is dropped.
    unsafe { host::set_frames_known(&table, true) };
    Frames(table)
}

/// The table of one image alone.
pub(super) struct OwnTable(Option<Frames>);

impl OwnTable {
    /// `stubs` have no frame.
    pub fn new<'a>(
        machine: &Machine,
        functions: impl Iterator<Item = (usize, &'a Code)>,
        stubs: Range<usize>,
    ) -> OwnTable {
        let spans = functions.map(|(start, code)| (start, code.body.len() as u32, &*code.unwind));
        let stubs = (!stubs.is_empty()).then_some((stubs.start, stubs.len() as u32, &[][..]));
        let table = encode(machine, spans.chain(stubs));
        let _process = process();
        OwnTable(Some(register(table)))
    }
}

impl Drop for OwnTable {
    fn drop(&mut self) {
        let _process = process();
        self.0 = None;
    }
}

/// The rules for one page: a common entry, then a description that is padded to fill a slot. The
/// description has a length, a link to the common entry, an address, a size and the rules.
pub(super) struct PageRules {
    bytes: [u8; SLOT],
    description: usize,
}

impl PageRules {
    /// `None` if they do not fit in a slot.
    pub fn new(image: &Image, page: usize, offset: impl Fn(&Code) -> usize) -> Option<PageRules> {
        let mut functions: Vec<_> = image.functions.iter().collect();
        functions.sort_by_key(|code| offset(code));
        let mut rules = Vec::new();
        for code in functions {
            let (start, end) = (offset(code) as u32, (offset(code) + code.body.len()) as u32);
            rules.extend(code.unwind.iter().map(|&(at, rule)| (start + at, rule)));
            // The next function starts afresh.
            rules.extend(image.machine.entry_unwind.iter().map(|&rule| (end, rule)));
            for &(_, rule) in &code.unwind {
                if let Cfi::Saved(reg, _) = rule {
                    rules.push((end, Cfi::Restored(reg)));
                }
            }
        }
        let table = encode(image.machine, [(0, page as u32, &*rules)].into_iter());
        // Zero is the rule that does nothing.
        let mut bytes = [0; SLOT];
        bytes.get_mut(..table.len())?.copy_from_slice(&table);
        let description = 4 + u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let length = (SLOT - description - 4) as u32;
        bytes[description..][..4].copy_from_slice(&length.to_le_bytes());
        Some(PageRules { bytes, description })
    }
}

/// A slot for each page of a chunk.
pub(super) struct PageTable(Frames);

impl PageTable {
    pub fn new(model: &PageRules, pages: impl Iterator<Item = usize>) -> PageTable {
        let slot = |page: usize| {
            let mut bytes = model.bytes;
            bytes[model.description + 8..][..8].copy_from_slice(&(page as u64).to_le_bytes());
            bytes
        };
        PageTable(register(
            pages.map(slot).collect::<Vec<_>>().into_flattened(),
        ))
    }

    pub fn set(&mut self, page: usize, rules: &PageRules) {
        let first_rule = rules.description + 24;
        self.0.0[page * SLOT..][first_rule..SLOT].copy_from_slice(&rules.bytes[first_rule..]);
    }
}
