//! Finds the two-byte form that an instruction has in the C extension. It picks the same forms as
//! an assembler does, so that objects and assembled text agree.

use crate::arch::risc::fits;

const SP: u32 = 2;

/// Returns the listed bits of `value`, laid out from the instruction's bit `top` down.
pub(super) fn scatter(value: i32, top: u32, bits: &[u32]) -> u32 {
    bits.iter()
        .zip((0..=top).rev())
        .map(|(bit, place)| (value as u32 >> bit & 1) << place)
        .sum()
}

/// Returns the three-bit number of a register from 8 to 15. Most short forms can name no others.
pub(super) fn short(reg: u32) -> Option<u32> {
    (reg / 8 == 1).then_some(reg % 8)
}

/// Encodes the CI format, which has a register and a six-bit immediate.
fn with_immediate(bits: u32, reg: u32, imm: i32) -> u32 {
    bits | reg << 7 | scatter(imm, 12, &[5]) | (imm as u32 & 31) << 2
}

/// Compresses a load or store. `kind` is the short form's top three bits: 1 to 3 are `fld`, `lw`
/// and `ld`, and 5 to 7 the matching stores.
fn access(kind: u32, reg: u32, base: u32, offset: i32) -> Option<u32> {
    let is_store = kind > 3;
    let is_word = kind % 4 == 2;
    let size = if is_word { 4 } else { 8 };
    let is_within = |count: i32| (0..count * size).contains(&offset) && offset % size == 0;
    let last = |of_word, of_long| if is_word { of_word } else { of_long };
    let fields = match (base, is_store) {
        (SP, _) if !is_within(64) => return None,
        (SP, false) => {
            2 | reg << 7 | scatter(offset, 12, &[5]) | scatter(offset, 6, &[4, 3, last(2, 8), 7, 6])
        }
        (SP, true) => 2 | reg << 2 | scatter(offset, 12, &[5, 4, 3, last(2, 8), 7, 6]),
        _ if !is_within(32) => return None,
        _ => {
            short(base)? << 7
                | short(reg)? << 2
                | scatter(offset, 12, &[5, 4, 3])
                | scatter(offset, 6, &[last(2, 7), 6])
        }
    };
    Some(kind << 13 | fields)
}

/// Compresses `addi` to `c.li`, `c.mv`, `c.addi`, `c.addi16sp` or `c.addi4spn`, in that order.
fn add_immediate(dst: u32, a: u32, imm: i32) -> Option<u32> {
    let is_small = fits(imm.into(), 6);
    Some(match a {
        0 if is_small => with_immediate(0x4001, dst, imm),
        _ if imm == 0 => 0x8002 | dst << 7 | a << 2,
        _ if a == dst && is_small => with_immediate(0x0001, dst, imm),
        SP if dst == SP && imm % 16 == 0 && fits(imm.into(), 10) => {
            0x6101 | scatter(imm, 12, &[9]) | scatter(imm, 6, &[4, 6, 8, 7, 5])
        }
        SP if imm % 4 == 0 && (4..1024).contains(&imm) => {
            short(dst)? << 2 | scatter(imm, 12, &[5, 4, 9, 8, 7, 6, 2, 3])
        }
        _ => return None,
    })
}

/// Returns the two-byte form of the instruction `word`, if it has one.
pub(super) fn compress(word: u32) -> Option<u16> {
    let [dst, a, b] = [7, 15, 20].map(|place| word >> place & 31);
    let opcode = word & 0x7f;
    let funct3 = word >> 12 & 7;
    let funct7 = word >> 25;
    let imm = word as i32 >> 20;
    let is_small = fits(imm.into(), 6);
    // These are the immediates of `lui` and of a store.
    let upper = word as i32 >> 12;
    let stored = imm & !31 | dst as i32;
    let two_short = |bits: u32| Some(bits | short(dst)? << 7 | short(b)? << 2);
    let half = match (opcode, funct3) {
        // These are `lw` or `ld`, `fld`, `sw` or `sd`, `fsd`, and `addi`.
        (0x03, 2 | 3) => access(funct3, dst, a, imm)?,
        (0x07, 3) => access(1, dst, a, imm)?,
        (0x23, 2 | 3) => access(4 + funct3, b, a, stored)?,
        (0x27, 3) => access(5, b, a, stored)?,
        (0x13, 0) => add_immediate(dst, a, imm)?,
        // These are `lui`, and then `jalr`.
        (0x37, _) if fits(upper.into(), 6) => with_immediate(0x6001, dst, upper),
        (0x67, 0) if imm == 0 => 0x8002 | dst << 12 | a << 7,
        // The rest overwrite their first source.
        _ if dst != a => return None,
        // These are `addiw`, `slli`, `srli` or `srai`, and `andi`.
        (0x1b, 0) if is_small => with_immediate(0x2001, dst, imm),
        (0x13, 1) if imm != 0 => with_immediate(0x0002, dst, imm),
        (0x13, 5) if imm & 63 != 0 => with_immediate(0x8001 | imm as u32 & 0x400, short(dst)?, imm),
        (0x13, 7) if is_small => with_immediate(0x8801, short(dst)?, imm),
        // These are `add`, `sub`, `xor`, `or`, `and`, `subw` and `addw`.
        (0x33, 0) if funct7 == 0 && b != 0 => 0x9002 | dst << 7 | b << 2,
        (0x33, 0) if funct7 == 0x20 => two_short(0x8c01)?,
        (0x33, 4) if funct7 == 0 => two_short(0x8c21)?,
        (0x33, 6) if funct7 == 0 => two_short(0x8c41)?,
        (0x33, 7) if funct7 == 0 => two_short(0x8c61)?,
        (0x3b, 0) if funct7 == 0x20 => two_short(0x9c01)?,
        (0x3b, 0) if funct7 == 0 => two_short(0x9c21)?,
        _ => return None,
    };
    Some(half as u16)
}
