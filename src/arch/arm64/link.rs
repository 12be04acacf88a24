//! What the JIT needs to know of AArch64: relocations, stubs and disassembly.

use std::fmt::Write;

use crate::image::{Code, Field, Machine, Reach, Reloc, RelocKind, RelocTarget, Symbol, Width};

pub(crate) const MACHINE: &Machine = &super::MACHINE;
pub(crate) const STUB_SIZE: usize = 16;

const ADRP: u32 = 0x9000_0000;
const ADD: u32 = 0x9100_0000;
const LDR: u32 = 0xf940_0000;
const BR_X16: u32 = 0xd61f_0200;
const BRK: u32 = 0xd420_0000;

/// There are no tables to build.
pub(crate) fn prepare_encoder() {}

/// Makes the field that starts `bytes`, at address `at`, refer to `target`. `None` if it cannot.
pub(crate) fn patch(kind: RelocKind, bytes: &mut [u8], at: usize, target: usize) -> Option<()> {
    let signed = |value: i64, bits| {
        crate::arch::risc::fits(value, bits).then_some(value as u32 & (u32::MAX >> (32 - bits)))
    };
    let (distance, low) = (target.wrapping_sub(at) as i64, target as u32 & 0xfff);
    let (old, (mask, new)) = (
        u32::from_le_bytes(*bytes.first_chunk()?),
        match kind.1 {
            Field::Whole(Width::Long) => {
                return bytes
                    .first_chunk_mut()
                    .map(|it| *it = (target as u64).to_le_bytes());
            }
            Field::Whole(_) => (u32::MAX, u32::try_from(target).ok()?),
            Field::Distance => (u32::MAX, signed(distance, 32)?),
            Field::Branch => (
                0x03ff_ffff,
                signed(distance >> 2, 26).filter(|_| distance % 4 == 0)?,
            ),
            // Whatever the size of a page, this counts in 4 KiB.
            Field::High => {
                let pages = signed((target >> 12) as i64 - (at >> 12) as i64, 21)?;
                (0x60ff_ffe0, (pages & 3) << 29 | pages >> 2 << 5)
            }
            Field::AddLow => (0xfff << 10, low << 10),
            Field::LoadLow => (
                0xfff << 10,
                low.is_multiple_of(8).then_some((low / 8) << 10)?,
            ),
            Field::Marker => (0, 0),
        },
    );
    bytes[..4].copy_from_slice(&(old & !mask | new).to_le_bytes());
    Some(())
}

/// A jump through the word at `slot`, for the address `at`. It changes only `x16`.
pub(crate) fn stub(at: usize, slot: usize) -> [u8; STUB_SIZE] {
    let mut words = [ADRP | 16, LDR | 16 << 5 | 16, BR_X16, BRK].map(u32::to_le_bytes);
    for (word, field) in words.iter_mut().zip([Field::High, Field::LoadLow]) {
        patch(RelocKind(Reach::Direct, field), word, at, slot)
            .expect("a slot is aligned, and near its stub");
    }
    std::array::from_fn(|at| words.as_flattened()[at])
}

/// A function that jumps through the word at `offset` in `table`, with that word's address in `x17`.
pub(crate) fn forwarder(function: Symbol, table: Symbol, offset: usize) -> Code {
    let words = [ADRP | 17, ADD | 17 << 5 | 17, LDR | 17 << 5 | 16, BR_X16];
    let reloc = |(at, field)| Reloc {
        offset: at,
        kind: RelocKind(Reach::Direct, field),
        target: RelocTarget::Symbol(table),
        addend: offset as i64,
    };
    let relocs = [(0, Field::High), (4, Field::AddLow)].map(reloc);
    Code::bare(
        function,
        words.map(u32::to_le_bytes).concat(),
        relocs.into(),
    )
}

/// What a branch goes to, or what an `adrp` and the instruction after it come to.
fn target(at: usize, word: u32, previous: u32) -> Option<usize> {
    if word & 0x7c00_0000 == 0x1400_0000 {
        return Some(at.wrapping_add_signed(((word << 6) as i32 >> 4) as isize));
    }
    (previous & 0x9f00_0000 == ADRP && previous & 31 == word >> 5 & 31).then_some(())?;
    let pages = ((previous >> 5 << 13 | (previous >> 29 & 3) << 11) as i32 >> 11) as isize;
    let low = (word >> 10 & 0xfff) as usize * if word & 0xffc0_0000 == ADD { 1 } else { 8 };
    Some(((at - 4) & !0xfff).wrapping_add_signed(pages << 12) + low)
}

/// Lists each instruction's address, bits and text, and the name of what it refers to.
pub(crate) fn disassemble(code: &[u8], name_of: impl Fn(usize) -> Option<String>) -> String {
    let (mut listing, mut previous) = (String::new(), 0);
    for (&bytes, at) in code
        .as_chunks()
        .0
        .iter()
        .zip((code.as_ptr() as usize..).step_by(4))
    {
        let (word, mut text) = (u32::from_le_bytes(bytes), String::new());
        if let Some(inst) = disarm64::decoder::decode(word) {
            _ = disarm64::format_insn::format_insn_pc(at as u64, &mut text, &inst);
        }
        _ = write!(
            listing,
            "{at:x}  {word:08x}  {}",
            Vec::from_iter(text.split_whitespace()).join(" ")
        );
        if let Some(name) =
            target(at, word, std::mem::replace(&mut previous, word)).and_then(&name_of)
        {
            _ = write!(listing, "  # {name}");
        }
        listing.push('\n');
    }
    listing
}
