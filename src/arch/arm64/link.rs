//! What the JIT needs to know of AArch64: how to apply relocations, the code of its stubs, and
//! disassembly. `amd64/link.rs` has the same interface.

use std::fmt::Write;

use crate::image::{Code, Field, Machine, Reach, Reloc, RelocKind, RelocTarget, Symbol, Width};

pub(crate) const MACHINE: &Machine = &super::MACHINE;
pub(crate) const STUB_SIZE: usize = 16;

const ADRP: u32 = 0x9000_0000;
const ADD: u32 = 0x9100_0000;
const LDR: u32 = 0xf940_0000;
const BR_X16: u32 = 0xd61f_0200;
const BRK: u32 = 0xd420_0000;

/// Does nothing, since this encoder has no tables to build.
pub(crate) fn prepare_encoder() {}

/// Applies a relocation. `bytes` starts with the field or instruction, whose address is `at`, and
/// `target` includes the addend. Returns `None` if the target is out of reach or misaligned.
pub(crate) fn patch(kind: RelocKind, bytes: &mut [u8], at: usize, target: usize) -> Option<()> {
    let signed = |value: i64, bits| {
        crate::arch::risc::fits(value, bits).then_some(value as u32 & (u32::MAX >> (32 - bits)))
    };
    let distance = target.wrapping_sub(at) as i64;
    let low = target as u32 & 0xfff;
    let old = u32::from_le_bytes(*bytes.first_chunk()?);
    let (mask, new) = match kind.1 {
        Field::Whole(Width::Long) => {
            *bytes.first_chunk_mut()? = (target as u64).to_le_bytes();
            return Some(());
        }
        Field::Whole(_) => (u32::MAX, u32::try_from(target).ok()?),
        Field::Distance => (u32::MAX, signed(distance, 32)?),
        Field::Branch if distance % 4 == 0 => (0x03ff_ffff, signed(distance >> 2, 26)?),
        // `adrp` counts in 4 KiB, whatever the system's page size.
        Field::High => {
            let pages = signed((target >> 12) as i64 - (at >> 12) as i64, 21)?;
            (0x60ff_ffe0, (pages & 3) << 29 | pages >> 2 << 5)
        }
        Field::AddLow => (0xfff << 10, low << 10),
        Field::LoadLow if low.is_multiple_of(8) => (0xfff << 10, (low / 8) << 10),
        Field::Branch | Field::LoadLow => return None,
        Field::Marker => (0, 0),
    };
    bytes[..4].copy_from_slice(&(old & !mask | new).to_le_bytes());
    Some(())
}

/// Returns a jump through the word at `slot`, encoded for the address `at`. It changes only `x16`.
///
/// ```text
/// adrp x16, slot
/// ldr x16, [x16, :lo12:slot]
/// br x16
/// brk #0
/// ```
pub(crate) fn stub(at: usize, slot: usize) -> [u8; STUB_SIZE] {
    let mut words = [ADRP | 16, LDR | 16 << 5 | 16, BR_X16, BRK].map(u32::to_le_bytes);
    for (word, field) in words.iter_mut().zip([Field::High, Field::LoadLow]) {
        patch(RelocKind(Reach::Direct, field), word, at, slot)
            .expect("a slot is aligned, and near its stub");
    }
    std::array::from_fn(|at| words.as_flattened()[at])
}

/// Returns code for `function` that jumps through the word at `offset` in `table`, and leaves that
/// word's address in `x15`.
///
/// ```text
/// adrp x15, table+offset
/// add x15, x15, :lo12:table+offset
/// ldr x16, [x15]
/// br x16
/// ```
pub(crate) fn forwarder(function: Symbol, table: Symbol, offset: usize) -> Code {
    let words = [ADRP | 15, ADD | 15 << 5 | 15, LDR | 15 << 5 | 16, BR_X16];
    let reloc = |(at, field)| Reloc {
        offset: at,
        kind: RelocKind(Reach::Direct, field),
        target: RelocTarget::Symbol(table),
        addend: offset as i64,
    };
    let relocs = [(0, Field::High), (4, Field::AddLow)].map(reloc);
    let bytes = words.map(u32::to_le_bytes).concat();
    Code::bare(function, bytes, relocs.into())
}

/// Returns the address that the instruction `word` at `at` refers to, if it is a `b` or `bl`, or
/// completes an `adrp` in `previous`.
fn target(at: usize, word: u32, previous: u32) -> Option<usize> {
    if word & 0x7c00_0000 == 0x1400_0000 {
        return Some(at.wrapping_add_signed(((word << 6) as i32 >> 4) as isize));
    }
    if previous & 0x9f00_0000 != ADRP || previous & 31 != word >> 5 & 31 {
        return None;
    }
    let pages = ((previous >> 5 << 13 | (previous >> 29 & 3) << 11) as i32 >> 11) as isize;
    let low = (word >> 10 & 0xfff) as usize * if word & 0xffc0_0000 == ADD { 1 } else { 8 };
    Some(((at - 4) & !0xfff).wrapping_add_signed(pages << 12) + low)
}

/// Lists each instruction's address, bits and text, and the name of what it refers to.
pub(crate) fn disassemble(code: &[u8], name_of: impl Fn(usize) -> Option<String>) -> String {
    let mut listing = String::new();
    let mut previous = 0;
    let addresses = (code.as_ptr() as usize..).step_by(4);
    for (&bytes, at) in code.as_chunks().0.iter().zip(addresses) {
        let word = u32::from_le_bytes(bytes);
        let mut text = String::new();
        if let Some(inst) = disarm64::decoder::decode(word) {
            _ = disarm64::format_insn::format_insn_pc(at as u64, &mut text, &inst);
        }
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        _ = write!(listing, "{at:x}  {word:08x}  {text}");
        if let Some(name) = target(at, word, previous).and_then(&name_of) {
            _ = write!(listing, "  # {name}");
        }
        listing.push('\n');
        previous = word;
    }
    listing
}
