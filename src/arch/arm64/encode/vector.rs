//! Emits the instructions on vectors, as their bits or their assembly text.

use std::fmt::{self, Display};

use super::super::inst::form;
use super::super::neon::{Element, Immediate, Operation, Origin, Shape, Vector, opcode};
use super::super::{Arm64, REGISTERS};
use super::{Emitter, Reg, fields, letter, long};
use crate::arch::reg;
use crate::arch::risc::{Base, Isa};
use crate::codegen::regalloc::Location;
use crate::ir::{Side, Width};
use crate::machine::{Class, PReg};

/// The bit that makes most instructions work on 128 bits, and not 64.
const Q: u32 = 1 << 30;

/// A vector register, with the number and the width of its lanes, as in `v0.4s`.
#[derive(Clone, Copy)]
struct Lanes(PReg, u32, Width);

impl Display for Lanes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "v{}.{}{}", self.0.number(), self.1, letter(self.2))
    }
}

/// Returns all 128 bits of `reg`, as lanes of `width`.
fn whole(reg: PReg, width: Width) -> Lanes {
    Lanes(reg, 16 / width.bytes(), width)
}

impl Display for Element<PReg> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let number = self.vector.number();
        write!(out, "v{number}.{}[{}]", letter(self.width), self.index)
    }
}

impl Element<PReg> {
    /// Returns the number of the lane's first byte.
    fn start(self) -> u32 {
        u32::from(self.index) * self.width.bytes()
    }

    /// Returns the field `imm5`, whose lowest one gives the width, and whose rest is the index.
    fn imm5(self) -> u32 {
        (self.start() << 1 | self.width.bytes()) << 16
    }
}

impl Operation {
    /// Returns register number `at` of the instruction as assembly names it. The destination is
    /// first. The low side of a register is named as 64 bits, and the high side as all 128.
    fn lanes(self, at: usize, reg: PReg) -> Lanes {
        let width = self.width;
        match (self.opcode.shape, at) {
            (Shape::Same, _) | (Shape::Pairs, 1) => whole(reg, width),
            (Shape::Long, 1..) | (Shape::Wide, 2) | (Shape::Narrow, 0) => {
                Lanes(reg, (8 << self.side as u32) / width.bytes(), width)
            }
            _ => whole(reg, Width::ALL[width as usize + 1]),
        }
    }

    /// Returns the encoding with every register zero.
    fn bits(self) -> u32 {
        let width = self.width;
        let narrowest = if self.opcode.is_float {
            Width::Word
        } else {
            Width::Byte
        };
        let size = (width as u32 - narrowest as u32) << 22;
        let rest = match self.immediate {
            None | Some(Immediate::Zero) => size,
            // One field, `immh:immb`, has both the width and the count of a shift.
            Some(Immediate::Left(count)) => (width.bits() + u32::from(count)) << 16,
            Some(Immediate::Right(count)) => (2 * width.bits() - u32::from(count)) << 16,
            Some(Immediate::Start(start)) => u32::from(start) << 11,
            Some(Immediate::Element(index)) => {
                // The bits `H` and `L` count singles.
                let single = u32::from(index) * width.bytes() / 4;
                size | (single >> 1) << 11 | (single & 1) << 21
            }
        };
        let side = if self.side == Side::High { Q } else { 0 };
        self.opcode.bits | side | rest
    }

    /// Returns the text of the instruction on `regs`. For the high side, a mnemonic ends in 2.
    fn text(self, regs: &[PReg]) -> impl Display {
        fmt::from_fn(move |out| {
            let side = if self.side == Side::High { "2" } else { "" };
            write!(out, "{}{side} {}", self.opcode.name, self.lanes(0, regs[0]))?;
            for (at, &vector) in regs.iter().enumerate().skip(1) {
                match self.immediate {
                    Some(Immediate::Element(index)) if at == 2 => {
                        write!(out, ", {}", Element::new(vector, self.width, index))?
                    }
                    _ => write!(out, ", {}", self.lanes(at, vector))?,
                }
            }
            match self.immediate {
                Some(Immediate::Zero) if self.opcode.is_float => write!(out, ", #0.0"),
                Some(Immediate::Zero) => write!(out, ", #0"),
                Some(Immediate::Left(it) | Immediate::Right(it) | Immediate::Start(it)) => {
                    write!(out, ", #{it}")
                }
                Some(Immediate::Element(_)) | None => Ok(()),
            }
        })
    }
}

impl Emitter<'_> {
    /// Emits a vector instruction whose operands are at the locations `operands`.
    #[inline(never)]
    pub(in super::super) fn vector(&mut self, inst: Vector, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        match inst {
            Vector::Compute {
                operation,
                dst,
                old,
                a,
                b,
            } => {
                if let Some(old) = old {
                    self.copy_vector(at(dst), at(old));
                }
                match b {
                    Some(b) => self.neon(operation, &[dst, a, b].map(at)),
                    None => self.neon(operation, &[dst, a].map(at)),
                }
            }
            Vector::BitSelect {
                dst,
                mask,
                then,
                otherwise,
            } => self.bit_select(at(dst), at(mask), at(then), at(otherwise)),
            Vector::LookUp {
                dst,
                first,
                second,
                indices,
            } => self.look_up(at(dst), at(first), second.map(at), at(indices)),
            Vector::Splat { width, dst, from } => self.splat(at(dst), width, from, operands),
            Vector::Insert { dst, old, from } => {
                self.copy_vector(at(dst.vector), at(old));
                self.insert(dst.map(at), from, operands);
            }
            Vector::Extract {
                dst,
                from,
                signed_to,
            } => self.extract(at(dst), from.map(at), signed_to),
            Vector::StoreLane { from, base, offset } => {
                let address = self.exact_address(base, offset, operands);
                self.access_lane("st1", 0x0d00_0000, from.map(at), address);
            }
        }
    }

    /// Emits `operation` on `regs`, of which the destination is first.
    fn neon(&mut self, operation: Operation, regs: &[PReg]) {
        let word = operation.bits() | fields(regs);
        self.put(word, format_args!("{}", operation.text(regs)));
    }

    /// Copies a vector, unless it is in place.
    pub(in super::super) fn copy_vector(&mut self, to: PReg, from: PReg) {
        if to != from {
            let word = opcode::ORR.bits | fields(&[to, from, from]);
            let [to, from] = [to, from].map(|reg| whole(reg, Width::Byte));
            self.put(word, format_args!("mov {to}, {from}"));
        }
    }

    fn bit_select(&mut self, dst: PReg, mask: PReg, then: PReg, otherwise: PReg) {
        if dst == otherwise {
            self.neon(opcode::BIT.on_bytes(), &[dst, then, mask]);
        } else if dst == then {
            self.neon(opcode::BIF.on_bytes(), &[dst, otherwise, mask]);
        } else {
            self.copy_vector(dst, mask);
            self.neon(opcode::BSL.on_bytes(), &[dst, then, otherwise]);
        }
    }

    /// Emits `tbl`. A table of two registers must have consecutive ones, so it is copied to the two
    /// scratch registers if it does not.
    fn look_up(&mut self, dst: PReg, first: PReg, second: Option<PReg>, indices: PReg) {
        if let Some(second) = second
            && second.number() != first.number() + 1
        {
            let [low, high] = REGISTERS.vector_scratch;
            self.copy_vector(low, first);
            self.copy_vector(high, second);
            return self.look_up(dst, low, Some(high), indices);
        }
        let word = 0x4e00_0000 | u32::from(second.is_some()) << 13 | fields(&[dst, first, indices]);
        let [dst, first, indices] = [dst, first, indices].map(|reg| whole(reg, Width::Byte));
        let rest = fmt::from_fn(|out| match second {
            Some(second) => write!(out, ", {}", whole(second, Width::Byte)),
            None => Ok(()),
        });
        self.put(
            word,
            format_args!("tbl {dst}, {{{first}{rest}}}, {indices}"),
        );
    }

    fn splat(&mut self, dst: PReg, width: Width, from: Origin, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        let to = whole(dst, width);
        match from {
            Origin::Int(int) => {
                let word = 0x4e00_0c00 | width.bytes() << 16 | fields(&[dst, at(int)]);
                self.put(word, format_args!("dup {to}, {}", Reg(at(int), width)));
            }
            Origin::Lane(from) => {
                let from = from.map(at);
                let word = 0x4e00_0400 | from.imm5() | fields(&[dst, from.vector]);
                self.put(word, format_args!("dup {to}, {from}"));
            }
            Origin::Memory(base, offset) => {
                let address = self.exact_address(base, offset, operands);
                let word = 0x4d40_c000 | (width as u32) << 10 | fields(&[dst, address]);
                let address = long(address).or_sp();
                self.put(word, format_args!("ld1r {{{to}}}, [{address}]"));
            }
        }
    }

    fn insert(&mut self, to: Element<PReg>, from: Origin, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        match from {
            Origin::Int(int) => {
                let word = 0x4e00_1c00 | to.imm5() | fields(&[to.vector, at(int)]);
                self.put(word, format_args!("ins {to}, {}", Reg(at(int), to.width)));
            }
            Origin::Lane(from) => {
                let from = from.map(at);
                let lanes = to.imm5() | from.start() << 11;
                let word = 0x6e00_0400 | lanes | fields(&[to.vector, from.vector]);
                self.put(word, format_args!("ins {to}, {from}"));
            }
            Origin::Memory(base, offset) => {
                let address = self.exact_address(base, offset, operands);
                self.access_lane("ld1", 0x0d40_0000, to, address);
            }
        }
    }

    fn extract(&mut self, dst: PReg, from: Element<PReg>, signed_to: Option<Width>) {
        let (name, bits, to) = match signed_to {
            _ if dst.class() == Class::Float => ("dup", 0x5e00_0400, from.width),
            Some(to) => ("smov", 0x0e00_2c00, to),
            None if from.index == 0 && from.width >= Width::Word => {
                return self.registers(form::FMOV_TO_INT, [from.width; 2], &[dst, from.vector]);
            }
            None => ("umov", 0x0e00_3c00, from.width),
        };
        let size = if to == Width::Long { Q } else { 0 };
        let word = bits | size | from.imm5() | fields(&[dst, from.vector]);
        self.put(word, format_args!("{name} {}, {from}", Reg(dst, to)));
    }

    /// Returns a register that holds an address, for an instruction that takes no offset.
    fn exact_address(&mut self, base: Base, offset: i32, operands: &[Location]) -> PReg {
        let (base, offset) = self.address(base, offset, operands);
        if offset == 0 {
            return base;
        }
        Arm64::add_offset(self, Arm64::TEMPORARY, base, offset);
        Arm64::TEMPORARY
    }

    /// Emits `ld1` or `st1` of one lane. The fields `Q`, `S` and `size` together hold the number of
    /// its first byte, and the rest says how wide it is.
    fn access_lane(&mut self, name: &str, bits: u32, lane: Element<PReg>, address: PReg) {
        let width = [0, 0x4000, 0x8000, 0x8400][lane.width as usize];
        let start = (lane.start() >> 3) << 30 | (lane.start() & 7) << 10;
        let word = bits | width | start | fields(&[lane.vector, address]);
        let list = format_args!("{{v{}.{}}}", lane.vector.number(), letter(lane.width));
        let address = long(address).or_sp();
        self.put(
            word,
            format_args!("{name} {list}[{}], [{address}]", lane.index),
        );
    }
}
