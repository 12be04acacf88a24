//! Selects and encodes operations on 128-bit vectors, in NEON.
//!
//! One machine instruction stands for a whole IR operation. Where that takes several real
//! instructions, the emitter keeps intermediate results in the vector scratch registers.

use std::fmt::{self, Display};

use super::encode::{Emitter, Reg, fields, long};
use super::inst::{A64, Form, Vector, form};
use super::{Arm64, REGISTERS};
use crate::arch::reg;
use crate::arch::risc::{Isa, fits};

use crate::codegen::regalloc::Location;
use crate::ir::{Cond, Inst, Lane, Shift, Side, Ty, Value, VectorOp, Width};
use crate::machine::{Class, Features, PReg};

/// The registers for intermediate results.
const SPARE: [PReg; 2] = REGISTERS.vector_scratch;

/// Implements [`Costs::has_vector`](crate::machine::Costs::has_vector).
pub(super) fn has(op: VectorOp, lane: Lane, ty: Ty, _: Features) -> bool {
    use VectorOp::*;
    ty == Ty::V128
        && match op {
            Mul | Min | Max | UMin | UMax => lane != Lane::Long,
            Lesser | ShiftAll(_) | Interleave(_) => false,
            _ => true,
        }
}

impl crate::codegen::Selector<'_, Arm64> {
    /// Selects a vector load, store or operation. The end of vector code needs no instruction.
    pub(super) fn vector(&mut self, value: Value) {
        let inst = match self.func[value] {
            Inst::Vector(VectorOp::Shift(shift), lane, [a, count, _]) => {
                let count = self.func.as_bits(count).unwrap_or(0) as u8;
                let a = self.read(a);
                Vector::Shift(shift, count, lane, [self.write(value), a])
            }
            Inst::Vector(op, lane, [a, b, _]) => {
                let b = if op.arity() == 1 { a } else { b };
                let [a, b] = [a, b].map(|source| self.read(source));
                Vector::Op(op, lane, [self.write(value), a, b])
            }
            Inst::Load {
                address, offset, ..
            } => Vector::Access {
                is_store: false,
                base: self.read(address),
                reg: self.write(value),
                offset,
            },
            Inst::Store {
                value,
                address,
                offset,
                ..
            } => Vector::Access {
                is_store: true,
                base: self.read(address),
                reg: self.read(value),
                offset,
            },
            _ => return,
        };
        self.own(A64::Vector(inst));
    }
}

/// A vector register, with the number and width of its lanes, as in `v0.4s`.
#[derive(Clone, Copy)]
struct Lanes(PReg, u32, Width);

impl Display for Lanes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "v{}.{}{}", self.0.number(), self.1, letter(self.2))
    }
}

fn letter(width: Width) -> char {
    ['b', 'h', 's', 'd'][width as usize]
}

/// Returns all 128 bits of `reg`, as lanes of `width`.
fn whole(reg: PReg, width: Width) -> Lanes {
    Lanes(reg, 16 / width.bytes(), width)
}

/// Returns the narrow operand of a widening or narrowing instruction. Assembly names 64 bits for
/// the low side, and all 128 for the high side.
fn part(reg: PReg, width: Width, side: Side) -> Lanes {
    Lanes(reg, (8 << side as u32) / width.bytes(), width)
}

fn wider(width: Width) -> Width {
    Width::ALL[width as usize + 1]
}

/// Returns the instruction for an operation whose operands all have the same lanes. Its size field
/// is zero, which means bytes, or singles for floats.
fn same_lanes(op: VectorOp, lane: Lane) -> Form {
    use VectorOp::*;
    match (op, lane.is_float()) {
        (Add, false) => Form("add", 0x4e20_8400),
        (Add, true) => Form("fadd", 0x4e20_d400),
        (Sub, false) => Form("sub", 0x6e20_8400),
        (Sub, true) => Form("fsub", 0x4ea0_d400),
        (Mul, false) => Form("mul", 0x4e20_9c00),
        (Mul, true) => Form("fmul", 0x6e20_dc00),
        (Div, _) => Form("fdiv", 0x6e20_fc00),
        (And, _) => Form("and", 0x4e20_1c00),
        (AndNot, _) => Form("bic", 0x4e60_1c00),
        (Or, _) => Form("orr", 0x4ea0_1c00),
        (Xor, _) => Form("eor", 0x6e20_1c00),
        (Min, false) => Form("smin", 0x4e20_6c00),
        (Min, true) => Form("fmin", 0x4ea0_f400),
        (Max, false) => Form("smax", 0x4e20_6400),
        (Max, true) => Form("fmax", 0x4e20_f400),
        (UMin, _) => Form("umin", 0x6e20_6c00),
        (UMax, _) => Form("umax", 0x6e20_6400),
        (Compare(Cond::Eq), _) => Form("cmeq", 0x6e20_8c00),
        (Compare(Cond::FloatEq), _) => Form("fcmeq", 0x4e20_e400),
        (Compare(Cond::Sgt), _) => Form("cmgt", 0x4e20_3400),
        (Compare(Cond::FloatGt), _) => Form("fcmgt", 0x6ea0_e400),
        (Compare(Cond::Ugt), _) => Form("cmhi", 0x6e20_3400),
        (Compare(Cond::FloatGe), _) => Form("fcmge", 0x6e20_e400),
        (Abs, _) => Form("abs", 0x4e20_b800),
        (Sqrt, _) => Form("fsqrt", 0x6ea1_f800),
        (ToFloat, _) => Form("scvtf", 0x4e21_d800),
        (SinglesToWords, _) => Form("fcvtzs", 0x4ea1_b800),
        (Truncate, _) => Form("uzp1", 0x4e00_1800),
        (ShiftEach(self::Shift::RightSigned), _) => Form("sshl", 0x4e20_4400),
        (ShiftEach(_), _) => Form("ushl", 0x6e20_4400),
        _ => unreachable!("{op:?} changes its lanes"),
    }
}

impl Emitter<'_> {
    /// Emits an instruction on `operands`, the destination first. `last` is any further text.
    fn neon(&mut self, name: impl Display, bits: u32, operands: &[Lanes], last: impl Display) {
        let regs = Vec::from_iter(operands.iter().map(|it| it.0));
        let sources = fmt::from_fn(|out| {
            operands[1..]
                .iter()
                .try_for_each(|it| write!(out, ", {it}"))
        });
        let text = format_args!("{name} {}{sources}{last}", operands[0]);
        self.put(bits | fields(&regs), text);
    }

    /// Emits an instruction whose registers all have lanes of `lane`.
    fn on_lanes(&mut self, Form(name, bits): Form, lane: Lane, regs: &[PReg]) {
        let size = if lane.is_float() {
            u32::from(lane == Lane::Double)
        } else {
            lane as u32
        };
        let operands = Vec::from_iter(regs.iter().map(|&it| whole(it, lane.width())));
        self.neon(name, bits | size << 22, &operands, "");
    }

    /// Emits an instruction between narrow lanes on one `side` and wide lanes. For the high side
    /// its mnemonic ends in 2.
    fn across(&mut self, Form(name, bits): Form, side: Side, operands: &[Lanes], last: &str) {
        let name = format_args!("{name}{}", ["", "2"][side as usize]);
        self.neon(name, bits | (side as u32) << 30, operands, last);
    }

    /// Extends the integer lanes on one side of `a`, which are of `width`, to twice that width.
    fn widen(&mut self, dst: PReg, a: PReg, width: Width, side: Side, is_signed: bool) {
        let Form(name, bits) = if is_signed {
            Form("sshll", 0x0f00_a400)
        } else {
            Form("ushll", 0x2f00_a400)
        };
        let form = Form(name, bits | width.bits() << 16);
        let operands = [whole(dst, wider(width)), part(a, width, side)];
        self.across(form, side, &operands, ", #0");
    }

    /// Narrows two vectors of 64-bit lanes into the low and high sides of `dst`.
    fn narrow_both(&mut self, form: Form, dst: PReg, sources: [PReg; 2]) {
        for (source, side) in sources.into_iter().zip([Side::Low, Side::High]) {
            let narrow = part(SPARE[0], Width::Word, side);
            self.across(form, side, &[narrow, whole(source, Width::Long)], "");
        }
        self.copy_vector(dst, SPARE[0]);
    }

    /// Rotates `a` down by `count` bytes.
    fn rotate_bytes(&mut self, dst: PReg, a: PReg, count: u8) {
        let bits = 0x6e00_0000 | u32::from(count) << 11;
        let operands = [dst, a, a].map(|reg| whole(reg, Width::Byte));
        self.neon("ext", bits, &operands, format_args!(", #{count}"));
    }

    pub(super) fn copy_vector(&mut self, to: PReg, from: PReg) {
        self.vector_op(VectorOp::Or, Lane::Byte, [to, from, from]);
    }

    /// Loads or stores 16 bytes at any offset. The temporary takes one that cannot be encoded.
    pub(super) fn access_vector(
        &mut self,
        is_store: bool,
        reg: PReg,
        (mut base, mut offset): (PReg, i32),
    ) {
        let is_scaled = |offset: i32| offset % 16 == 0 && (0..0x1_0000).contains(&offset);
        if !is_scaled(offset) && !fits(offset.into(), 9) {
            Arm64::add_offset(self, Arm64::TEMPORARY, base, offset);
            base = Arm64::TEMPORARY;
            offset = 0;
        }
        let (unscaled, mode) = if is_scaled(offset) {
            ("", 1 << 24 | (offset as u32 / 16) << 10)
        } else {
            ("u", (offset as u32 & 0x1ff) << 12)
        };
        let (stem, direction) = if is_store { ("st", 0) } else { ("ld", 1 << 22) };
        let text = format_args!(
            "{stem}{unscaled}r q{}, [{}, #{offset}]",
            reg.number(),
            long(base).or_sp()
        );
        self.put(0x3c80_0000 | direction | mode | fields(&[reg, base]), text);
    }

    /// Emits a vector instruction whose operands are at the locations `operands`.
    pub(super) fn vector(&mut self, inst: Vector, operands: &[Location]) {
        let at = |operand| reg(operands[operand]);
        match inst {
            Vector::Op(op, lane, regs) => self.vector_op(op, lane, regs.map(at)),
            Vector::Shift(shift, count, lane, regs) => {
                let width = lane.width();
                let left = width.bits() + u32::from(count);
                let right = 2 * width.bits() - u32::from(count);
                let (name, bits) = match shift {
                    Shift::Left => ("shl", 0x4f00_5400 | left << 16),
                    Shift::Right => ("ushr", 0x6f00_0400 | right << 16),
                    Shift::RightSigned => ("sshr", 0x4f00_0400 | right << 16),
                };
                let operands = regs.map(|reg| whole(at(reg), width));
                self.neon(name, bits, &operands, format_args!(", #{count}"));
            }
            Vector::Access {
                is_store,
                reg,
                base,
                offset,
            } => self.access_vector(is_store, at(reg), (at(base), offset)),
        }
    }

    /// Emits `dst = op(a, b)`. An operation with one operand ignores `b`.
    fn vector_op(&mut self, op: VectorOp, lane: Lane, [dst, a, b]: [PReg; 3]) {
        use VectorOp::*;
        let width = lane.width();
        match op {
            And | Or | Xor => self.on_lanes(same_lanes(op, lane), Lane::Byte, &[dst, a, b]),
            AndNot => self.on_lanes(same_lanes(op, lane), Lane::Byte, &[dst, b, a]),
            ToFloat => self.on_lanes(same_lanes(op, Lane::Single), Lane::float(width), &[dst, a]),
            Truncate => self.on_lanes(same_lanes(op, lane), lane.halved(), &[dst, a, b]),
            Abs | Sqrt | SinglesToWords => self.on_lanes(same_lanes(op, lane), lane, &[dst, a]),
            // NEON shifts right by shifting left by a negative count.
            ShiftEach(shift) if shift != self::Shift::Left => {
                self.on_lanes(Form("neg", 0x6e20_b800), lane, &[SPARE[0], b]);
                self.on_lanes(same_lanes(op, lane), lane, &[dst, a, SPARE[0]]);
            }
            // `uzp1` gathers the low words of each source, and `smull` or `umull` multiplies them.
            WordProduct | UWordProduct => {
                let is_signed = op == WordProduct;
                for (low, source) in SPARE.into_iter().zip([a, b]) {
                    self.on_lanes(
                        same_lanes(Truncate, lane),
                        Lane::Word,
                        &[low, source, source],
                    );
                }
                let [a, b] = SPARE.map(|it| part(it, Width::Word, Side::Low));
                let form = if is_signed {
                    Form("smull", 0x0ea0_c000)
                } else {
                    Form("umull", 0x2ea0_c000)
                };
                self.across(form, Side::Low, &[whole(dst, width), a, b], "");
            }
            // `smull` and `smull2` give the eight products, and `addp` adds neighbours.
            Dot => {
                for (products, side) in SPARE.into_iter().zip([Side::Low, Side::High]) {
                    let [a, b] = [a, b].map(|reg| part(reg, width, side));
                    let operands = [whole(products, Width::Word), a, b];
                    self.across(Form("smull", 0x0e60_c000), side, &operands, "");
                }
                let addp = Form("addp", 0x4e20_bc00);
                self.on_lanes(addp, Lane::Word, &[dst, SPARE[0], SPARE[1]]);
            }
            // `uabd` gives each byte's distance, and three `uaddlp` sum them into longs.
            Distances => {
                self.on_lanes(Form("uabd", 0x6e20_7400), lane, &[dst, a, b]);
                for from in [Width::Byte, Width::Half, Width::Word] {
                    let operands = [whole(dst, wider(from)), whole(dst, from)];
                    self.neon("uaddlp", 0x6e20_2800 | (from as u32) << 22, &operands, "");
                }
            }
            Widen(side) if lane.is_float() => {
                let operands = [whole(dst, Width::Long), part(a, width, side)];
                self.across(Form("fcvtl", 0x0e61_7800), side, &operands, "");
            }
            Widen(side) => self.widen(dst, a, width, side, true),
            UWiden(side) => self.widen(dst, a, width, side, false),
            WordsToDoubles(side) => {
                self.widen(dst, a, width, side, true);
                self.vector_op(ToFloat, Lane::Double, [dst; 3]);
            }
            Narrow if lane.is_float() => self.narrow_both(Form("fcvtn", 0x0e61_6800), dst, [a, b]),
            // Narrowing saturates, as the scalar conversion does.
            DoublesToWords => {
                self.vector_op(SinglesToWords, Lane::Double, [SPARE[0], a, a]);
                self.vector_op(SinglesToWords, Lane::Double, [SPARE[1], b, b]);
                self.narrow_both(Form("sqxtn", 0x0ea1_4800), dst, SPARE);
            }
            Reverse if width == Width::Long => self.rotate_bytes(dst, a, 8),
            Reverse => {
                self.on_lanes(Form("rev64", 0x4e20_0800), lane, &[dst, a]);
                self.rotate_bytes(dst, dst, 8);
            }
            Down(count) => self.rotate_bytes(dst, a, count),
            Splat => {
                let bits = width.bytes() << 16 | fields(&[dst, a]);
                let to = whole(dst, width);
                match a.class() {
                    Class::Int => self.put(
                        0x4e00_0c00 | bits,
                        format_args!("dup {to}, {}", Reg(a, width)),
                    ),
                    Class::Float => self.put(
                        0x4e00_0400 | bits,
                        format_args!("dup {to}, v{}.{}[0]", a.number(), letter(width)),
                    ),
                }
            }
            Extract(_) => self.registers(form::FMOV_TO_INT, [width.max(Width::Word); 2], &[dst, a]),
            _ => self.on_lanes(same_lanes(op, lane), lane, &[dst, a, b]),
        }
    }
}
