//! One function for each format of AArch64 instruction, which emits either its bits or its assembly
//! text. The names of fields, such as `immr`, are those of Arm's reference manual.

mod vector;

use std::fmt::{self, Arguments, Display};

use super::inst::{Cc, Check, Condition, Extension, Field, Flexible, Form, Shift, form};
use super::{Arm64, SP, ZR, immediate};
use crate::arch::risc::{self, Link, Transfer, fits};
use crate::ir::Width;
use crate::machine::{Class, PReg};

pub(super) type Emitter<'a> = risc::Emitter<'a, Arm64>;

/// A register as an operand of this width. Number 31 is the zero register.
#[derive(Clone, Copy)]
pub(super) struct Reg(pub PReg, pub Width);

impl Reg {
    /// Returns the bit that makes an instruction on this register 64 bits wide, or zero if it is
    /// narrower.
    fn size(self) -> u32 {
        u32::from(self.1 == Width::Long) << if self.0.class() == Class::Int { 31 } else { 22 }
    }

    /// Returns the register's name in an operand where number 31 is the stack pointer.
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
        let letter = match self.0.class() {
            Class::Int if self.1 == Width::Long => 'x',
            Class::Int => 'w',
            Class::Float => letter(self.1),
        };
        if self.0 == ZR {
            write!(out, "{letter}zr")
        } else {
            write!(out, "{letter}{}", self.0.number())
        }
    }
}

/// Returns the letter that names a float register, or a vector's lane, of this width.
fn letter(width: Width) -> char {
    ['b', 'h', 's', 'd', 'q'][width as usize]
}

pub(super) fn long(reg: PReg) -> Reg {
    Reg(reg, Width::Long)
}

/// Returns the bits that name `regs` as `Rd`, `Rn`, `Rm` and `Ra`: the destination and three
/// sources.
pub(super) fn fields(regs: &[PReg]) -> u32 {
    regs.iter()
        .zip([0, 5, 16, 10])
        .map(|(reg, place)| u32::from(reg.number()) << place)
        .sum()
}

/// Returns the text of a second source in an instruction of `width`.
fn flexible(operand: Flexible<PReg>, width: Width) -> impl Display {
    fmt::from_fn(move |out| match operand {
        Flexible::Imm(imm @ ..0x1000) => write!(out, "#{imm}"),
        Flexible::Imm(imm) => write!(out, "#{imm:#x}"),
        Flexible::Shifted(reg, Shift::Lsl, 0) => Reg(reg, width).fmt(out),
        Flexible::Shifted(reg, shift, count) => {
            let Form(name, _) = form::SHIFTS[shift as usize];
            write!(out, "{}, {name} #{count}", Reg(reg, width))
        }
        Flexible::Extended(reg, Extension { from, signed }, count) => {
            let reg = Reg(reg, Width::Word);
            let size = ['b', 'h', 'w'][from as usize];
            write!(out, "{reg}, {}xt{size}", sign_letter(signed))?;
            if count > 0 {
                write!(out, " #{count}")?;
            }
            Ok(())
        }
    })
}

fn sign_letter(signed: bool) -> char {
    if signed { 's' } else { 'u' }
}

/// Returns the `option` field, which says how a register operand is extended.
fn option(Extension { from, signed }: Extension) -> u32 {
    (u32::from(signed) << 2 | from as u32) << 13
}

/// The `option` field of an address whose index is a whole register.
const OPTION_LSL: u32 = 3 << 13;

impl Emitter<'_> {
    /// Emits one instruction, as `word` or as `text`.
    #[inline]
    pub(super) fn put(&mut self, word: u32, text: Arguments) {
        self.buffer.put(&word.to_le_bytes(), text);
    }

    /// Emits an instruction with a relocation. In assembly, the target's name goes between `before`
    /// and `after`.
    pub(super) fn link(&mut self, word: u32, link: Link, before: Arguments, after: &str) {
        self.put_linked(&word.to_le_bytes(), link, before, format_args!("{after}"));
    }

    /// Emits arithmetic, logic or a comparison, in the encoding that suits `b`. In arithmetic with
    /// an immediate or an extended register, number 31 is the stack pointer and not zero.
    pub(super) fn alu(&mut self, Form(name, bits): Form, dst: Reg, a: PReg, b: Flexible<PReg>) {
        let is_arithmetic = bits & 1 << 24 != 0;
        let operation = bits & 3 << 29;
        let source = |reg: PReg| u32::from(reg.number()) << 16;
        let word = match b {
            Flexible::Imm(imm) => {
                let (format, field) = if is_arithmetic {
                    (0x1100_0000, immediate::arithmetic(imm))
                } else {
                    (0x1200_0000, immediate::logical(imm, dst.1))
                };
                format | operation | field.expect("the immediate was chosen to fit") << 10
            }
            Flexible::Shifted(reg, shift, count) => {
                bits | (shift as u32) << 22 | source(reg) | u32::from(count) << 10
            }
            Flexible::Extended(reg, how, count) => {
                bits | 1 << 21 | source(reg) | option(how) | u32::from(count) << 10
            }
        };
        let word = word | dst.size() | fields(&[dst.0, a]);
        let a = Reg(a, dst.1);
        let text = flexible(b, dst.1);
        match b {
            // A comparison sets the flags, and is written without its destination.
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

    /// Emits `ADD` or `SUB` of longs, where `dst` and `a` may be the stack pointer.
    pub(super) fn alu_on_stack(&mut self, Form(name, bits): Form, dst: PReg, a: PReg, b: PReg) {
        let word = bits | 0x8020_6000 | fields(&[dst, a, b]);
        let [dst, a] = [dst, a].map(|reg| long(reg).or_sp());
        self.put(word, format_args!("{name} {dst}, {a}, {}, uxtx", long(b)));
    }

    /// Emits `cmp sp, b`, in the extended-register form, which alone can name the stack pointer.
    pub(super) fn compare_stack(&mut self, b: PReg) {
        let word = 0xeb20_63ff | u32::from(b.number()) << 16;
        self.put(word, format_args!("cmp sp, {}", long(b)));
    }

    pub(super) fn mov(&mut self, to: PReg, from: PReg) {
        let word = 0xaa00_0000 | fields(&[to, ZR, from]);
        self.put(word, format_args!("mov {}, {}", long(to), long(from)));
    }

    /// Emits an instruction on registers alone. `widths` are those of the destination, `regs[0]`,
    /// and of the sources. An integer instruction takes its size from the destination, a float one
    /// from the sources, and one between the classes from both.
    pub(super) fn registers(&mut self, Form(name, bits): Form, widths: [Width; 2], regs: &[PReg]) {
        let [dst, a] = [0, 1].map(|at| Reg(regs[at], widths[at]));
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
        let word = bits | size | fields(regs);
        self.put(word, format_args!("{name} {dst}{sources}"));
    }

    /// Emits `movn`, `movz` or `movk` for the 16 bits from `shift` up.
    pub(super) fn move_wide(&mut self, Form(name, bits): Form, dst: Reg, imm: u16, shift: u32) {
        let word = bits | dst.size() | (shift / 16) << 21 | u32::from(imm) << 5 | fields(&[dst.0]);
        match shift {
            0 => self.put(word, format_args!("{name} {dst}, #{imm}")),
            _ => self.put(word, format_args!("{name} {dst}, #{imm:#x}, lsl #{shift}")),
        }
    }

    /// Emits `fmov` of the immediate `value`, whose encoding is `field`.
    pub(super) fn move_float(&mut self, dst: Reg, field: u32, value: f64) {
        let word = 0x1e20_1000 | dst.size() | field << 13 | fields(&[dst.0]);
        self.put(word, format_args!("fmov {dst}, #{value:?}"));
    }

    /// Emits `ubfm` or `sbfm`, which is printed as a shift, an insertion or an extraction. Its `N`
    /// bit, 22, must equal the size bit, 31.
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
        let a = Reg(a, dst.1);
        let sign = sign_letter(signed);
        let text = match (start + size == all, moves_up, signed) {
            (true, true, false) => format_args!("lsl {dst}, {a}, #{start}"),
            (true, false, false) => format_args!("lsr {dst}, {a}, #{start}"),
            (true, false, true) => format_args!("asr {dst}, {a}, #{start}"),
            (_, true, _) => format_args!("{sign}bfiz {dst}, {a}, #{start}, #{size}"),
            (_, false, _) => format_args!("{sign}bfx {dst}, {a}, #{start}, #{size}"),
        };
        self.put(word, text);
    }

    /// Emits a rotation to the right, which is encoded as `extr` of a register with itself. Its `N`
    /// bit, 22, must equal the size bit, 31.
    pub(super) fn rotate(&mut self, dst: Reg, a: PReg, count: u8) {
        let word = 0x1380_0000
            | dst.size()
            | dst.size() >> 9
            | u32::from(count) << 10
            | fields(&[dst.0, a, a]);
        self.put(word, format_args!("ror {dst}, {}, #{count}", Reg(a, dst.1)));
    }

    /// Emits `csel` or one of its variants.
    pub(super) fn choose(
        &mut self,
        Form(name, bits): Form,
        dst: Reg,
        then: PReg,
        otherwise: PReg,
        cc: Cc,
    ) {
        let word = bits | dst.size() | u32::from(cc.0) << 12 | fields(&[dst.0, then, otherwise]);
        let [then, otherwise] = [then, otherwise].map(|reg| Reg(reg, dst.1));
        let cc = Cc::NAMES[usize::from(cc.0)];
        let text = format_args!("{name} {dst}, {then}, {otherwise}, {cc}");
        self.put(word, text);
    }

    /// Compares `a` with `b`, or with zero if `b` is `None`.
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

    /// Emits a load or store. `mode` has the bits of the address other than its base, and `index`
    /// their text.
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
        // Bit 24 marks a scaled offset and bit 21 an index. With neither, this is `ldur` or `stur`.
        let unscaled = if mode & 0x0120_0000 == 0 { "u" } else { "" };
        let suffix = match reg.class() {
            Class::Int => {
                [["b", "h", "", ""], ["sb", "sh", "sw", ""]][operation as usize / 2][width as usize]
            }
            Class::Float => "",
        };
        // The field `size` has only two bits, so a vector has the third in `opc`.
        let size = (width as u32) << 30 | (width as u32 >> 2) << 23;
        let word = 0x3800_0000 | size | (reg.class() as u32) << 26 | operation << 22 | mode;
        let word = word | fields(&[reg, base]);
        let reg = Reg(reg, named);
        let base = long(base).or_sp();
        let text = format_args!("{stem}{unscaled}r{suffix} {reg}, [{base}{index}]");
        self.put(word, text);
    }

    /// Emits a load or store at an offset that is [`scaled`], or else fits nine signed bits.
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

    /// Emits a load or store at `base + index`. The index is a long or an extended word, and any
    /// shift must be the one that scales it by the size of the access.
    pub(super) fn access_indexed(
        &mut self,
        transfer: Transfer,
        reg: PReg,
        base: PReg,
        index: Flexible<PReg>,
    ) {
        let (source, option, shift) = match index {
            Flexible::Shifted(reg, _, shift) => (reg, OPTION_LSL, shift),
            Flexible::Extended(reg, how, shift) => (reg, option(how), shift),
            Flexible::Imm(_) => unreachable!("an index is a register"),
        };
        let mode =
            0x0020_0800 | u32::from(source.number()) << 16 | option | u32::from(shift > 0) << 12;
        let index = flexible(index, Width::Long);
        self.load_or_store(transfer, reg, base, mode, format_args!(", {index}"));
    }

    /// Emits `stp` or `ldp` of two 64-bit registers of one class.
    pub(super) fn pair(&mut self, transfer: Transfer, [a, b]: [PReg; 2], base: PReg, offset: i32) {
        let (name, load) = match transfer {
            Transfer::Store(_) => ("stp", 0),
            Transfer::Load { .. } => ("ldp", 1 << 22),
        };
        let format = match a.class() {
            Class::Int => 0xa900_0000,
            Class::Float => 0x6d00_0000,
        };
        let word = format
            | load
            | ((offset / 8) as u32 & 0x7f) << 15
            | u32::from(b.number()) << 10
            | fields(&[a, base]);
        let [a, b] = [a, b].map(long);
        let base = long(base).or_sp();
        self.put(word, format_args!("{name} {a}, {b}, [{base}, #{offset}]"));
    }

    /// Emits `blr` if `returns` is true, and otherwise `br`.
    pub(super) fn jump_to_register(&mut self, to: PReg, returns: bool) {
        let (name, bits) = if returns {
            ("blr", 0xd63f_0000)
        } else {
            ("br", 0xd61f_0000)
        };
        let word = bits | u32::from(to.number()) << 5;
        self.put(word, format_args!("{name} {}", long(to)));
    }

    /// Emits a branch of one instruction, which must [reach](reaches) `to`. `None` always branches.
    pub(super) fn short_branch(
        &mut self,
        condition: Option<Condition>,
        to: impl Display,
        distance: i64,
    ) {
        let field = (distance >> 2) as u32 & ((1 << reach(condition)) - 1);
        let negation = |is_zero| if is_zero { (0, "") } else { (1 << 24, "n") };
        match condition {
            None => self.put(0x1400_0000 | field, format_args!("b {to}")),
            Some(Check::Flags((), Cc(cc))) => {
                let word = 0x5400_0000 | field << 5 | u32::from(cc);
                self.put(word, format_args!("b.{} {to}", Cc::NAMES[usize::from(cc)]));
            }
            Some(Check::Zero {
                reg,
                width,
                is_zero,
            }) => {
                let (op, n) = negation(is_zero);
                let reg = Reg(reg, width);
                let word = 0x3400_0000 | reg.size() | op | field << 5 | fields(&[reg.0]);
                self.put(word, format_args!("cb{n}z {reg}, {to}"));
            }
            Some(Check::Bit { reg, bit, is_zero }) => {
                let (op, n) = negation(is_zero);
                let reg = Reg(reg, if bit < 32 { Width::Word } else { Width::Long });
                let operands = u32::from(bit % 32) << 19 | field << 5 | fields(&[reg.0]);
                let word = 0x3600_0000 | reg.size() | op | operands;
                self.put(word, format_args!("tb{n}z {reg}, #{bit}, {to}"));
            }
        }
    }
}

/// Returns the 12-bit field for `offset`, if it is a small enough multiple of the access's size.
pub(super) fn scaled(offset: i32, width: Width) -> Option<u32> {
    let offset = u32::try_from(offset)
        .ok()
        .filter(|it| it.is_multiple_of(width.bytes()))?;
    Some(offset / width.bytes()).filter(|&field| field < 0x1000)
}

/// Returns how many bits a branch has for its distance, which counts instructions.
fn reach(condition: Option<Condition>) -> u32 {
    match condition {
        None => 26,
        Some(Check::Bit { .. }) => 14,
        Some(_) => 19,
    }
}

/// Returns whether one branch instruction can go `distance` bytes.
pub(super) fn reaches(condition: Option<Condition>, distance: i64) -> bool {
    fits(distance >> 2, reach(condition))
}
