//! Writes `.eh_frame`, as the Linux Standard Base lays it out and as DWARF encodes its rules.
//!
//! There are only three kinds of rule, and they are written straight to bytes. gimli's writer would
//! first build each function's list of them again, which is slow enough to show at `-O0`.

use gimli::{DwCfa, DwEhPe};

use crate::image::{Cfi, Machine};

/// Registers are saved at multiples of this from the canonical frame address.
const DATA_ALIGNMENT: i32 = -8;
/// The operand of a rule that has one in its opcode must be less than this.
const INLINE_LIMIT: u32 = 1 << 6;

/// How an entry gives the address of its code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pointer {
    /// It gives the 64-bit address itself.
    Absolute,
    /// It gives a 32-bit distance from the field.
    Near,
    /// It gives a 64-bit distance from the field.
    Far,
}

impl Pointer {
    /// Returns the size of the field in bytes.
    pub fn size(self) -> u8 {
        if self == Pointer::Near { 4 } else { 8 }
    }

    /// Returns DWARF's name for this encoding.
    pub fn encoding(self) -> DwEhPe {
        match self {
            Pointer::Absolute => gimli::DW_EH_PE_absptr,
            Pointer::Near => gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4,
            Pointer::Far => gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_absptr,
        }
    }
}

/// An `.eh_frame` section: one common information entry (CIE), and a frame description entry (FDE)
/// for each span of code. With no spans it has no bytes at all.
pub(crate) struct FrameTable<'a> {
    machine: &'a Machine,
    pointer: Pointer,
    bytes: Vec<u8>,
}

impl FrameTable<'_> {
    /// Returns an empty table with room for `capacity` bytes.
    pub fn new(machine: &Machine, pointer: Pointer, capacity: usize) -> FrameTable<'_> {
        FrameTable {
            machine,
            pointer,
            bytes: Vec::with_capacity(capacity),
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Adds the entry for a span of code, whose `rules` each start at an offset in it. Returns the
    /// offset in the table of the field that holds `address`.
    pub fn add(&mut self, address: u64, size: u32, rules: &[(u32, Cfi)]) -> usize {
        if self.bytes.is_empty() {
            self.add_common_entry();
        }
        let start = self.begin_entry();
        // This is the distance back to the common entry.
        self.bytes.extend((start as u32 + 4).to_le_bytes());
        let field = self.bytes.len();
        for number in [address, size.into()] {
            match self.pointer {
                Pointer::Near => self.bytes.extend((number as u32).to_le_bytes()),
                _ => self.bytes.extend(number.to_le_bytes()),
            }
        }
        if self.pointer != Pointer::Absolute {
            // There is no augmentation data.
            self.bytes.push(0);
        }
        let mut reached = 0;
        for &(offset, rule) in rules {
            self.advance(offset - reached);
            reached = offset;
            self.rule(rule);
        }
        self.end_entry(start);
        field
    }

    /// Writes the CIE. Its augmentation `zR` declares the encoding of pointers that are not
    /// absolute.
    fn add_common_entry(&mut self) {
        const VERSION: u8 = 1;
        const CODE_ALIGNMENT: u32 = 1;
        let is_augmented = self.pointer != Pointer::Absolute;
        let start = self.begin_entry();
        self.bytes.extend([0, 0, 0, 0, VERSION]);
        self.bytes
            .extend(if is_augmented { &b"zR\0"[..] } else { b"\0" });
        self.unsigned(CODE_ALIGNMENT);
        self.signed(DATA_ALIGNMENT);
        self.bytes.push(self.machine.return_address.0 as u8);
        if is_augmented {
            self.bytes.extend([1, self.pointer.encoding().0]);
        }
        for &rule in self.machine.entry_unwind {
            self.rule(rule);
        }
        self.end_entry(start);
    }

    /// Leaves room for an entry's length, and returns the entry's offset.
    fn begin_entry(&mut self) -> usize {
        self.bytes.extend([0; 4]);
        self.bytes.len() - 4
    }

    /// Pads an entry with rules that do nothing, and fills in its length.
    fn end_entry(&mut self, start: usize) {
        let end = self.bytes.len().next_multiple_of(8);
        self.bytes.extend([gimli::DW_CFA_nop.0; 8]);
        self.bytes.truncate(end);
        let length = (end - start - 4) as u32;
        self.bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
    }

    /// Writes the shortest instruction that moves the current location on by `distance` bytes.
    #[inline(always)]
    fn advance(&mut self, distance: u32) {
        match distance {
            0 => {}
            1..INLINE_LIMIT => self.opcode(gimli::DW_CFA_advance_loc, distance),
            INLINE_LIMIT..0x100 => {
                self.bytes
                    .extend([gimli::DW_CFA_advance_loc1.0, distance as u8]);
            }
            0x100..0x1_0000 => {
                self.opcode(gimli::DW_CFA_advance_loc2, 0);
                self.bytes.extend((distance as u16).to_le_bytes());
            }
            _ => {
                self.opcode(gimli::DW_CFA_advance_loc4, 0);
                self.bytes.extend(distance.to_le_bytes());
            }
        }
    }

    /// Writes the shortest instruction for a rule.
    #[inline(always)]
    fn rule(&mut self, rule: Cfi) {
        let (Cfi::Cfa(reg, _) | Cfi::Saved(reg, _) | Cfi::Restored(reg)) = rule;
        let reg = u32::from(reg.0);
        match rule {
            Cfi::Cfa(_, offset @ 0..) => {
                self.on_register(gimli::DW_CFA_def_cfa, reg);
                self.unsigned(offset as u32);
            }
            Cfi::Cfa(_, offset) => {
                self.on_register(gimli::DW_CFA_def_cfa_sf, reg);
                self.signed(factored(offset));
            }
            Cfi::Saved(_, offset @ ..=0) => {
                if reg < INLINE_LIMIT {
                    self.opcode(gimli::DW_CFA_offset, reg);
                } else {
                    self.on_register(gimli::DW_CFA_offset_extended, reg);
                }
                self.unsigned(factored(offset) as u32);
            }
            Cfi::Saved(_, offset) => {
                self.on_register(gimli::DW_CFA_offset_extended_sf, reg);
                self.signed(factored(offset));
            }
            Cfi::Restored(_) if reg < INLINE_LIMIT => self.opcode(gimli::DW_CFA_restore, reg),
            Cfi::Restored(_) => self.on_register(gimli::DW_CFA_restore_extended, reg),
        }
    }

    /// Writes an opcode, with an operand in its low six bits.
    #[inline(always)]
    fn opcode(&mut self, opcode: DwCfa, inline: u32) {
        self.bytes.push(opcode.0 | inline as u8);
    }

    /// Writes an opcode whose first operand is a register.
    #[inline(always)]
    fn on_register(&mut self, opcode: DwCfa, reg: u32) {
        self.opcode(opcode, 0);
        self.unsigned(reg);
    }

    /// Writes an unsigned LEB128 number.
    #[inline(always)]
    fn unsigned(&mut self, number: u32) {
        match u8::try_from(number) {
            Ok(byte @ ..0x80) => self.bytes.push(byte),
            _ => _ = gimli::leb128::write::unsigned(&mut self.bytes, number.into()),
        }
    }

    /// Writes a signed LEB128 number.
    fn signed(&mut self, number: i32) {
        // A vector takes any write.
        _ = gimli::leb128::write::signed(&mut self.bytes, number.into());
    }
}

/// Returns an offset in units of [`DATA_ALIGNMENT`], as most rules encode it.
fn factored(offset: i32) -> i32 {
    debug_assert!(offset % DATA_ALIGNMENT == 0);
    offset / DATA_ALIGNMENT
}

#[cfg(test)]
mod tests {
    use gimli::write::{self, Address, CallFrameInstruction, CommonInformationEntry, EndianVec};
    use gimli::{Encoding, Format, LittleEndian, Register};

    use super::*;
    use crate::image::{DwarfReg, Processor};

    fn instruction(rule: Cfi) -> CallFrameInstruction {
        match rule {
            Cfi::Cfa(reg, offset) => CallFrameInstruction::Cfa(Register(reg.0), offset),
            Cfi::Saved(reg, offset) => CallFrameInstruction::Offset(Register(reg.0), offset),
            Cfi::Restored(reg) => CallFrameInstruction::Restore(Register(reg.0)),
        }
    }

    #[test]
    fn every_form_of_rule_is_encoded_as_gimli_does() {
        let machine = Machine {
            processor: Processor::Amd64,
            padding: &[],
            return_address: DwarfReg(16),
            entry_unwind: &[Cfi::Cfa(DwarfReg(7), 8), Cfi::Saved(DwarfReg(16), -8)],
        };
        let mut rules = Vec::new();
        let mut at = 0;
        let mut steps = [0, 1, 63, 64, 255, 256, 65535, 65536].into_iter().cycle();
        for reg in [0, 63, 64, 127, 128].map(DwarfReg) {
            for offset in [0, 8, -8, 120, 128, 512, 520, -1024, 1 << 30, -1 << 30] {
                for rule in [
                    Cfi::Cfa(reg, offset),
                    Cfi::Saved(reg, offset),
                    Cfi::Restored(reg),
                ] {
                    at += steps.next().unwrap();
                    rules.push((at, rule));
                }
            }
        }
        let encoding = Encoding {
            address_size: 8,
            format: Format::Dwarf32,
            version: 1,
        };
        for pointer in [Pointer::Absolute, Pointer::Near, Pointer::Far] {
            let mut common = CommonInformationEntry::new(encoding, 1, -8, Register(16));
            common.fde_address_encoding = pointer.encoding();
            for &rule in machine.entry_unwind {
                common.add_instruction(instruction(rule));
            }
            let mut theirs = write::FrameTable::default();
            let common = theirs.add_cie(common);
            let mut ours = FrameTable::new(&machine, pointer, 0);
            for count in (0..9).chain([rules.len()]) {
                let field = ours.add(7, at, &rules[..count]);
                // gimli takes the place of a distance's field away from the address.
                let address = 7 + if pointer == Pointer::Absolute {
                    0
                } else {
                    field
                };
                let mut entry =
                    write::FrameDescriptionEntry::new(Address::Constant(address as u64), at);
                for &(offset, rule) in &rules[..count] {
                    entry.add_instruction(offset, instruction(rule));
                }
                theirs.add_fde(common, entry);
            }
            let mut section = write::EhFrame(EndianVec::new(LittleEndian));
            theirs.write_eh_frame(&mut section).unwrap();
            assert_eq!(ours.into_bytes(), section.0.into_vec());
        }
    }
}
