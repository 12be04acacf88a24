//! One function for each format of instruction, which gives both its bits and its text.

use std::fmt::{self, Arguments, Display};

use super::inst::{Cc, Check, Condition, Field, Flexible, Form, Shift, form};
use super::{Arm64, SP, ZR, immediate};
use crate::arch::risc::{self, Link, Transfer, fits};
use crate::ir::Width;
use crate::machine::{Class, PReg};

pub(super) type Emitter<'a> = risc::Emitter<'a, Arm64>;

/// A register as an operand of this width. Number 31 is the zero register.
#[derive(Clone, Copy)]
pub(super) struct Reg(pub PReg, pub Width);

impl Reg {
    /// The bit that makes an instruction on this class of register 64 bits wide.
    fn size(self) -> u32 {
        u32::from(self.1 == Width::Long) << if self.0.class() == Class::Int { 31 } else { 22 }
    }

    /// As written where number 31 is the stack pointer.
    pub fn or_sp(self) -> impl Display {
        fmt::from_fn(move |out| {
            if self.0 == SP {
                out.write_str("sp")
            } else {
                self.fmt(out)
            }
        })
    }
}

impl Display for Reg {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let letter =
            [['w', 'x'], ['s', 'd']][self.0.class() as usize][usize::from(self.1 == Width::Long)];
        if self.0 == ZR {
            write!(out, "{letter}zr")
        } else {
            write!(out, "{letter}{}", self.0.number())
        }
    }
}

pub(super) fn long(reg: PReg) -> Reg {
    Reg(reg, Width::Long)
}

/// Registers in the places of the destination and the three sources.
pub(super) fn fields(regs: &[PReg]) -> u32 {
    regs.iter()
        .zip([0, 5, 16, 10])
        .map(|(reg, place)| u32::from(reg.number()) << place)
        .sum()
}

fn flexible(operand: Flexible<PReg>, width: Width) -> impl Display {
    fmt::from_fn(move |out| match operand {
        Flexible::Imm(imm @ ..0x1000) => write!(out, "#{imm}"),
        Flexible::Imm(imm) => write!(out, "#{imm:#x}"),
        Flexible::Shifted(reg, Shift::Lsl, 0) => Reg(reg, width).fmt(out),
        Flexible::Shifted(reg, shift, count) => write!(
            out,
            "{}, {} #{count}",
            Reg(reg, width),
            form::SHIFTS[shift as usize].0
        ),
        Flexible::Extended {
            reg,
            from,
            signed,
            shift,
        } => {
            write!(
                out,
                "{}, {}xt{}",
                Reg(reg, Width::Word),
                sign_letter(signed),
                ['b', 'h', 'w'][from as usize]
            )?;
            if shift > 0 {
                write!(out, " #{shift}")
            } else {
                Ok(())
            }
        }
    })
}

fn sign_letter(signed: bool) -> char {
    if signed { 's' } else { 'u' }
}

fn extension(from: Width, signed: bool) -> u32 {
    (u32::from(signed) << 2 | from as u32) << 13
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn put(&mut self, word: u32, text: Arguments) {
        self.buffer.put(&word.to_le_bytes(), text);
    }

    /// The link's target follows `before`.
    pub(super) fn link(&mut self, word: u32, link: Link, before: Arguments, after: &str) {
        self.put_linked(&word.to_le_bytes(), link, before, format_args!("{after}"));
    }

    /// Arithmetic on an immediate or an extended register takes the stack pointer, not zero.
    pub(super) fn alu(&mut self, Form(name, bits): Form, dst: Reg, a: PReg, b: Flexible<PReg>) {
        let (is_arithmetic, operation) = (bits & 1 << 24 != 0, bits & 3 << 29);
        let source = |reg: PReg| u32::from(reg.number()) << 16;
        let word = match b {
            Flexible::Imm(imm) => {
                let (format, field) = match is_arithmetic {
                    true => (0x1100_0000, immediate::arithmetic(imm)),
                    false => (0x1200_0000, immediate::logical(imm, dst.1)),
                };
                format | operation | field.expect("the immediate was chosen to fit") << 10
            }
            Flexible::Shifted(reg, shift, count) => {
                bits | (shift as u32) << 22 | source(reg) | u32::from(count) << 10
            }
            Flexible::Extended {
                reg,
                from,
                signed,
                shift,
            } => bits | 1 << 21 | source(reg) | extension(from, signed) | u32::from(shift) << 10,
        };
        let word = word | dst.size() | fields(&[dst.0, a]);
        let (a, text) = (Reg(a, dst.1), flexible(b, dst.1));
        match b {
            _ if dst.0 == ZR && bits & 1 << 29 != 0 => {
                self.put(word, format_args!("{name} {a}, {text}"))
            }
            Flexible::Imm(_) if is_arithmetic => self.put(
                word,
                format_args!("{name} {}, {}, {text}", dst.or_sp(), a.or_sp()),
            ),
            _ => self.put(word, format_args!("{name} {dst}, {a}, {text}")),
        }
    }

    /// `ADD` or `SUB` of longs, where the first two may be the stack pointer.
    pub(super) fn alu_on_stack(&mut self, Form(name, bits): Form, dst: PReg, a: PReg, b: PReg) {
        let word = bits | 0x8020_6000 | fields(&[dst, a, b]);
        self.put(
            word,
            format_args!(
                "{name} {}, {}, {}, uxtx",
                long(dst).or_sp(),
                long(a).or_sp(),
                long(b)
            ),
        );
    }

    pub(super) fn mov(&mut self, to: PReg, from: PReg) {
        self.put(
            0xaa00_0000 | fields(&[to, ZR, from]),
            format_args!("mov {}, {}", long(to), long(from)),
        );
    }

    /// The destination sets an integer's size, and the first source a float's, unless one is alone
    /// of its class.
    pub(super) fn registers(&mut self, Form(name, bits): Form, widths: [Width; 2], regs: &[PReg]) {
        let (dst, a) = (Reg(regs[0], widths[0]), Reg(regs[1], widths[1]));
        let size = match (dst.0.class(), a.0.class()) {
            (Class::Int, Class::Int) => dst.size(),
            (Class::Float, Class::Float) => a.size(),
            _ => dst.size() | a.size(),
        };
        let sources = fmt::from_fn(|out| {
            regs[1..]
                .iter()
                .try_for_each(|&reg| write!(out, ", {}", Reg(reg, a.1)))
        });
        self.put(
            bits | size | fields(regs),
            format_args!("{name} {dst}{sources}"),
        );
    }

    /// `movn`, `movz` or `movk`, for the 16 bits from `shift` up.
    pub(super) fn move_wide(&mut self, Form(name, bits): Form, dst: Reg, imm: u16, shift: u32) {
        let word = bits | dst.size() | (shift / 16) << 21 | u32::from(imm) << 5 | fields(&[dst.0]);
        match shift {
            0 => self.put(word, format_args!("{name} {dst}, #{imm}")),
            _ => self.put(word, format_args!("{name} {dst}, #{imm:#x}, lsl #{shift}")),
        }
    }

    pub(super) fn move_float(&mut self, dst: Reg, field: u32, value: f64) {
        self.put(
            0x1e20_1000 | dst.size() | field << 13 | fields(&[dst.0]),
            format_args!("fmov {dst}, #{value:?}"),
        );
    }

    pub(super) fn bitfield(&mut self, field: Field, dst: Reg, a: PReg) {
        let Field {
            start,
            size,
            moves_up,
            signed,
        } = field;
        let all = dst.1.bits() as u8;
        let (immr, imms) = if moves_up {
            ((all - start) % all, size - 1)
        } else {
            (start, start + size - 1)
        };
        let format = if signed { 0x1300_0000 } else { 0x5300_0000 };
        let word = format
            | dst.size()
            | dst.size() >> 9
            | u32::from(immr) << 16
            | u32::from(imms) << 10
            | fields(&[dst.0, a]);
        let (a, sign) = (Reg(a, dst.1), sign_letter(signed));
        match (start + size == all, moves_up, signed) {
            (true, true, false) => self.put(word, format_args!("lsl {dst}, {a}, #{start}")),
            (true, false, false) => self.put(word, format_args!("lsr {dst}, {a}, #{start}")),
            (true, false, true) => self.put(word, format_args!("asr {dst}, {a}, #{start}")),
            (_, true, _) => self.put(
                word,
                format_args!("{sign}bfiz {dst}, {a}, #{start}, #{size}"),
            ),
            (_, false, _) => self.put(
                word,
                format_args!("{sign}bfx {dst}, {a}, #{start}, #{size}"),
            ),
        }
    }

    pub(super) fn rotate(&mut self, dst: Reg, a: PReg, count: u8) {
        let word = 0x1380_0000
            | dst.size()
            | dst.size() >> 9
            | u32::from(count) << 10
            | fields(&[dst.0, a, a]);
        self.put(word, format_args!("ror {dst}, {}, #{count}", Reg(a, dst.1)));
    }

    pub(super) fn choose(
        &mut self,
        Form(name, bits): Form,
        dst: Reg,
        then: PReg,
        otherwise: PReg,
        cc: Cc,
    ) {
        let word = bits | dst.size() | u32::from(cc.0) << 12 | fields(&[dst.0, then, otherwise]);
        let (then, otherwise, cc) = (
            Reg(then, dst.1),
            Reg(otherwise, dst.1),
            Cc::NAMES[usize::from(cc.0)],
        );
        self.put(
            word,
            format_args!("{name} {dst}, {then}, {otherwise}, {cc}"),
        );
    }

    /// Without `b`, with zero.
    pub(super) fn compare_floats(&mut self, a: Reg, b: Option<PReg>) {
        let word = 0x1e20_2000 | a.size() | u32::from(a.0.number()) << 5;
        match b {
            Some(b) => self.put(
                word | u32::from(b.number()) << 16,
                format_args!("fcmp {a}, {}", Reg(b, a.1)),
            ),
            None => self.put(word | 8, format_args!("fcmp {a}, #0.0")),
        }
    }

    /// `mode` is the bits of the address after its base, and `index` their text.
    fn load_or_store(
        &mut self,
        transfer: Transfer,
        reg: PReg,
        base: PReg,
        mode: u32,
        index: Arguments,
    ) {
        let width = transfer.width();
        let (stem, operation, named) = match transfer {
            Transfer::Store(_) => ("st", 0, width),
            Transfer::Load { signed: false, .. } => ("ld", 1, width),
            Transfer::Load { to, .. } => ("ld", if to == Width::Long { 2 } else { 3 }, to),
        };
        let unscaled = if mode & 0x0120_0000 == 0 { "u" } else { "" };
        let suffix =
            [["b", "h", "", ""], ["sb", "sh", "sw", ""]][operation as usize / 2][width as usize];
        let word = 0x3800_0000
            | (width as u32) << 30
            | (reg.class() as u32) << 26
            | operation << 22
            | mode;
        self.put(
            word | fields(&[reg, base]),
            format_args!(
                "{stem}{unscaled}r{suffix} {}, [{}{index}]",
                Reg(reg, named),
                long(base).or_sp()
            ),
        );
    }

    pub(super) fn access_offset(&mut self, transfer: Transfer, reg: PReg, base: PReg, offset: i32) {
        let mode = match scaled(offset, transfer.width()) {
            Some(field) => 1 << 24 | field << 10,
            None => (offset as u32 & 0x1ff) << 12,
        };
        match offset {
            0 => self.load_or_store(transfer, reg, base, mode, format_args!("")),
            _ => self.load_or_store(transfer, reg, base, mode, format_args!(", #{offset}")),
        }
    }

    /// The index is a long or an extended word, and any shift scales it to the access.
    pub(super) fn access_indexed(
        &mut self,
        transfer: Transfer,
        reg: PReg,
        base: PReg,
        index: Flexible<PReg>,
    ) {
        let (source, option, shift) = match index {
            Flexible::Shifted(reg, _, shift) => (reg, extension(Width::Long, false), shift),
            Flexible::Extended {
                reg,
                from,
                signed,
                shift,
            } => (reg, extension(from, signed), shift),
            Flexible::Imm(_) => unreachable!("an index is a register"),
        };
        let mode =
            0x0020_0800 | u32::from(source.number()) << 16 | option | u32::from(shift > 0) << 12;
        self.load_or_store(
            transfer,
            reg,
            base,
            mode,
            format_args!(", {}", flexible(index, Width::Long)),
        );
    }

    pub(super) fn pair(&mut self, transfer: Transfer, [a, b]: [PReg; 2], base: PReg, offset: i32) {
        let (name, load) = if transfer == Transfer::SPILL {
            ("stp", 0)
        } else {
            ("ldp", 1 << 22)
        };
        let format = if a.class() == Class::Int {
            0xa900_0000
        } else {
            0x6d00_0000
        };
        let word = format
            | load
            | ((offset / 8) as u32 & 0x7f) << 15
            | u32::from(b.number()) << 10
            | fields(&[a, base]);
        self.put(
            word,
            format_args!(
                "{name} {}, {}, [{}, #{offset}]",
                long(a),
                long(b),
                long(base).or_sp()
            ),
        );
    }

    /// `br` or `blr`.
    pub(super) fn jump_to_register(&mut self, to: PReg, returns: bool) {
        let (name, bits) = if returns {
            ("blr", 0xd63f_0000)
        } else {
            ("br", 0xd61f_0000)
        };
        self.put(
            bits | u32::from(to.number()) << 5,
            format_args!("{name} {}", long(to)),
        );
    }

    /// One instruction, which [reaches] `to`.
    pub(super) fn short_branch(
        &mut self,
        condition: Option<Condition>,
        to: impl Display,
        distance: i64,
    ) {
        let field = (distance >> 2) as u32 & ((1 << reach(condition)) - 1);
        let non = |is_zero| if is_zero { (0, "") } else { (1 << 24, "n") };
        match condition {
            None => self.put(0x1400_0000 | field, format_args!("b {to}")),
            Some(Check::Flags((), Cc(cc))) => {
                self.put(
                    0x5400_0000 | field << 5 | u32::from(cc),
                    format_args!("b.{} {to}", Cc::NAMES[usize::from(cc)]),
                );
            }
            Some(Check::Zero {
                reg,
                width,
                is_zero,
            }) => {
                let ((bit, non), reg) = (non(is_zero), Reg(reg, width));
                self.put(
                    0x3400_0000 | reg.size() | bit | field << 5 | fields(&[reg.0]),
                    format_args!("cb{non}z {reg}, {to}"),
                );
            }
            Some(Check::Bit {
                reg,
                bit: tested,
                is_zero,
            }) => {
                let ((bit, non), reg) = (
                    non(is_zero),
                    Reg(
                        reg,
                        if tested < 32 {
                            Width::Word
                        } else {
                            Width::Long
                        },
                    ),
                );
                let word = 0x3600_0000
                    | reg.size()
                    | bit
                    | u32::from(tested % 32) << 19
                    | field << 5
                    | fields(&[reg.0]);
                self.put(word, format_args!("tb{non}z {reg}, #{tested}, {to}"));
            }
        }
    }
}

/// The field for an offset that is a small multiple of the access's size.
pub(super) fn scaled(offset: i32, width: Width) -> Option<u32> {
    let offset = u32::try_from(offset)
        .ok()
        .filter(|it| it.is_multiple_of(width.bytes()))?;
    Some(offset / width.bytes()).filter(|&field| field < 0x1000)
}

/// How many bits a branch has for its distance in instructions.
fn reach(condition: Option<Condition>) -> u32 {
    match condition {
        None => 26,
        Some(Check::Bit { .. }) => 14,
        Some(_) => 19,
    }
}

pub(super) fn reaches(condition: Option<Condition>, distance: i64) -> bool {
    fits(distance >> 2, reach(condition))
}
