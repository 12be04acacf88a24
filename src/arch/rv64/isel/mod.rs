//! Instruction selection.

mod condition;

use super::Rv64;
use super::encode::wide;
use super::inst::{Cc, Comparison, Form, Forms, Rv, form};
use crate::arch::risc::fits;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constant, VReg};
use crate::ir::{self, BinaryOp, Function, Mode, Order, UnaryOp, Value, Width};
use crate::machine::Class;

type Selector<'a> = crate::codegen::Selector<'a, Rv64>;

/// Whether an integer is plainly a sign-extended word, and if so whether it is never negative.
fn as_word(func: &Function, value: Value) -> Option<bool> {
    let extension = |from: Width, signed: bool| match from {
        Width::Byte | Width::Half => Some(!signed),
        _ => signed.then_some(false),
    };
    match func[value] {
        ir::Inst::Compare(..) => Some(true),
        ir::Inst::Load { access, .. } => extension(access.width, access.signed),
        ir::Inst::Unary(op, _) => op
            .extension()
            .and_then(|(from, signed)| extension(from, signed)),
        ir::Inst::Binary(BinaryOp::And, _, mask) => (func.as_bits(mask)? < 1 << 31).then_some(true),
        ir::Inst::Binary(op @ (BinaryOp::Shr | BinaryOp::Sar), _, count) => {
            let bits = u64::from(func.ty(value).width().bits());
            let left = bits - func.as_bits(count)? % bits;
            if op == BinaryOp::Shr {
                (left < 32).then_some(true)
            } else {
                (left <= 32).then_some(false)
            }
        }
        _ => None,
    }
}

pub(super) fn alias(func: &Function, value: Value) -> Option<Value> {
    match func[value] {
        ir::Inst::Unary(UnaryOp::SignExtend32, word) => Some(word),
        ir::Inst::Unary(UnaryOp::ZeroExtend32, word) => {
            (as_word(func, word) == Some(true)).then_some(word)
        }
        ir::Inst::Unary(UnaryOp::Truncate, long) => as_word(func, long).map(|_| long),
        _ => None,
    }
}

impl Selector<'_> {
    pub(super) fn value(&mut self, value: Value) {
        match self.func[value] {
            ir::Inst::Unary(op, a) => self.unary(value, op, a),
            ir::Inst::Binary(op, a, b) => self.binary(value, op, a, b),
            ir::Inst::Compare(..) => self.set(value),
            ir::Inst::Select(condition, then, otherwise) => {
                self.choose(value, condition, then, otherwise)
            }
            ir::Inst::Fma(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|it| self.read(it));
                let inst = Rv::Fma(self.func.ty(value).width(), [self.write(value), a, b, c]);
                self.own(inst);
            }
            ir::Inst::Fence(order) => self.own(Rv::Fence(order)),
            ir::Inst::Atomic { .. } => {
                let atomic = self.atomic(value);
                self.own(Rv::Atomic(atomic));
            }
            inst @ (ir::Inst::Load { access, .. } | ir::Inst::Store { access, .. })
                if let Mode::Atomic(order) = access.mode =>
            {
                let given = |holds, order| if holds { order } else { Order::Relaxed };
                let full = given(order == Order::SeqCst, order);
                let (before, after) = match inst {
                    ir::Inst::Load { .. } => (full, given(order.acquires(), Order::Acquire)),
                    _ => (given(order.releases(), Order::Release), full),
                };
                self.own(Rv::Fence(before));
                self.memory(value);
                self.own(Rv::Fence(after));
            }
            _ => self.memory(value),
        }
    }

    /// One if the float is not a NaN.
    fn is_number(&mut self, float: Value) -> VReg {
        let form = form::FEQ[wide(self.func.ty(float).width())];
        self.step(|this, flag| this.operate(form, flag, Some(float), Some(float)))
    }

    /// The machine clamps, but takes a NaN for the largest number.
    fn saturate(&mut self, value: Value, form: Form, a: Value) {
        let clamped = self.step(|this, dst| {
            let inst = Rv::Unary {
                form,
                a: this.read(a),
                dst: this.write(dst),
            };
            this.own(inst);
        });
        let is_number = self.is_number(a);
        let mask =
            self.step(|this, mask| this.operate(form::SUB[1], mask, None::<VReg>, Some(is_number)));
        self.operate(form::AND, value, Some(clamped), Some(mask));
    }

    /// The machine lets a number win over a NaN.
    fn extreme(&mut self, value: Value, forms: Forms, a: Value, b: Value) {
        let (ty, found) = (self.func.ty(value), self.temporary(Class::Float));
        self.operate(forms[wide(ty.width())], found, Some(a), Some(b));
        let [a, b] = [a, b].map(|it| self.is_number(it));
        let both = self.step(|this, both| this.operate(form::AND, both, Some(a), Some(b)));
        let nan = self.constant(Constant::Bits(ty.quiet_nan(), ty));
        let inst = Rv::Select {
            test: Comparison(Cc::NE, Some(self.read(both)), None),
            then: self.read(found),
            otherwise: self.read(nan),
            dst: self.write(value),
        };
        self.own(inst);
    }

    /// `None` is zero.
    fn operate(
        &mut self,
        form: Form,
        dst: impl Virtual,
        a: Option<impl Virtual>,
        b: Option<impl Virtual>,
    ) {
        let inst = Rv::Binary {
            form,
            a: a.map(|it| self.read(it)),
            b: b.map(|it| self.read(it)),
            dst: self.write(dst),
        };
        self.own(inst);
    }

    fn immediate(&mut self, form: Form, dst: impl Virtual, a: impl Virtual, imm: i64) {
        let inst = Rv::Immediate {
            form,
            a: self.read(a),
            dst: self.write(dst),
            imm: imm as i16,
        };
        self.own(inst);
    }

    /// A new register, which `fill` writes.
    fn step(&mut self, fill: impl FnOnce(&mut Self, VReg)) -> VReg {
        let step = self.temporary(Class::Int);
        fill(self, step);
        step
    }

    fn small(&self, value: Value) -> Option<i64> {
        self.func.as_signed(value).filter(|&it| fits(it, 12))
    }

    /// Extends the low `size` bits of `a`, and then shifts them left by less than the bits to spare.
    fn extend(&mut self, value: Value, a: Value, size: u32, signed: bool, shift: u32) {
        let (a, spare) = (if size <= 32 { self.low_bits(a) } else { a }, 64 - size);
        let top = self.step(|this, top| this.immediate(form::SLLI[1], top, a, spare.into()));
        self.immediate(
            if signed { form::SRAI[1] } else { form::SRLI[1] },
            value,
            top,
            (spare - shift).into(),
        );
    }

    fn unary(&mut self, value: Value, op: UnaryOp, a: Value) {
        let ty = self.func.ty(value);
        let (to, from) = (wide(ty.width()), wide(self.func.ty(a).width()));
        let form = match op {
            UnaryOp::Neg if ty.is_float() => {
                return self.operate(form::FSGNJN[to], value, Some(a), Some(a));
            }
            UnaryOp::Abs => return self.operate(form::FSGNJX[to], value, Some(a), Some(a)),
            UnaryOp::Neg => {
                return self.operate(form::SUB[to], value, None::<Value>, Some(self.low_bits(a)));
            }
            UnaryOp::Truncate => return self.immediate(form::ADDI[0], value, a, 0),
            UnaryOp::ZeroExtend8 => {
                return self.immediate(form::ANDI, value, self.low_bits(a), 0xff);
            }
            UnaryOp::Sqrt => form::FSQRT[to],
            UnaryOp::Cast if ty.is_float() => form::FMV_TO_FLOAT[to],
            UnaryOp::Cast => form::FMV_TO_INT[to],
            UnaryOp::FloatResize => form::FCVT_TO[to],
            UnaryOp::FloatToSigned => form::TO_SIGNED[to][from],
            UnaryOp::FloatToUnsigned => form::TO_UNSIGNED[to][from],
            UnaryOp::SaturateToSigned => return self.saturate(value, form::TO_SIGNED[to][from], a),
            UnaryOp::SaturateToUnsigned => {
                return self.saturate(value, form::TO_UNSIGNED[to][from], a);
            }
            UnaryOp::SignedToFloat => form::FROM_SIGNED[from][to],
            UnaryOp::UnsignedToFloat => form::FROM_UNSIGNED[from][to],
            _ => {
                let (from, signed) = op.extension().expect("the rest are spelt out");
                return self.extend(value, a, from.bits(), signed, 0);
            }
        };
        let inst = Rv::Unary {
            form,
            a: self.read(a),
            dst: self.write(value),
        };
        self.own(inst);
    }

    fn binary(&mut self, value: Value, op: BinaryOp, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let size = wide(ty.width());
        let (mut a, mut b) = if op.is_commutative() {
            self.constant_last(a, b)
        } else {
            (a, b)
        };
        // Only logic has no word forms, which ignore the upper halves.
        if !matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) {
            [a, b] = [a, b].map(|it| {
                if self.func[self.low_bits(it)].is_constant() {
                    it
                } else {
                    self.low_bits(it)
                }
            });
        }
        if !ty.is_float() && self.with_constant(value, op, a, b).is_some() {
            return;
        }
        let form = match op {
            BinaryOp::Add if ty.is_float() => form::FADD[size],
            BinaryOp::Sub if ty.is_float() => form::FSUB[size],
            BinaryOp::Mul if ty.is_float() => form::FMUL[size],
            BinaryOp::Div if ty.is_float() => form::FDIV[size],
            BinaryOp::Add => form::ADD[size],
            BinaryOp::Sub => form::SUB[size],
            BinaryOp::Mul => form::MUL[size],
            BinaryOp::Div => form::DIV[size],
            BinaryOp::UDiv => form::DIVU[size],
            BinaryOp::Rem => form::REM[size],
            BinaryOp::URem => form::REMU[size],
            BinaryOp::And => form::AND,
            BinaryOp::Or => form::OR,
            BinaryOp::Xor => form::XOR,
            BinaryOp::Shl => form::SLL[size],
            BinaryOp::Shr => form::SRL[size],
            BinaryOp::Sar => form::SRA[size],
            BinaryOp::MulHigh => form::MULH,
            BinaryOp::UMulHigh => form::MULHU,
            BinaryOp::CopySign => form::FSGNJ[size],
            BinaryOp::Min => return self.extreme(value, form::FMIN, a, b),
            BinaryOp::Max => return self.extreme(value, form::FMAX, a, b),
            _ => unreachable!("{op:?} is spelt out"),
        };
        let is_zero = !ty.is_float() && self.func.as_bits(a) == Some(0);
        self.operate(form, value, (!is_zero).then_some(a), Some(b));
    }

    /// Selects an integer operation, if its second operand is a constant that needs no register.
    fn with_constant(&mut self, value: Value, op: BinaryOp, a: Value, b: Value) -> Option<()> {
        let (width, bits, imm) = (
            self.func.ty(value).width(),
            self.func.as_bits(b)?,
            self.func.as_signed(b)?,
        );
        let (size, count) = (wide(width), self.shift_count(b, width)?);
        match op {
            BinaryOp::Add => self.immediate(form::ADDI[size], value, a, self.small(b)?),
            BinaryOp::Sub if fits(imm.wrapping_neg(), 12) => {
                self.immediate(form::ADDI[size], value, a, -imm)
            }
            BinaryOp::Mul if bits.is_power_of_two() => self.shift_left(value, a, bits.ilog2()),
            BinaryOp::And if (0..2048).contains(&imm) => {
                self.immediate(form::ANDI, value, self.low_bits(a), imm)
            }
            BinaryOp::And if imm > 0 && (bits + 1).is_power_of_two() => {
                self.extend(value, a, bits.count_ones(), false, 0);
            }
            BinaryOp::And => self.immediate(form::ANDI, value, a, self.small(b)?),
            BinaryOp::Or => self.immediate(form::ORI, value, a, self.small(b)?),
            BinaryOp::Xor => self.immediate(form::XORI, value, a, self.small(b)?),
            BinaryOp::Shl => self.shift_left(value, a, count.into()),
            BinaryOp::Shr => self.immediate(form::SRLI[size], value, a, count.into()),
            BinaryOp::Sar => self.immediate(form::SRAI[size], value, a, count.into()),
            _ => return None,
        }
        Some(())
    }

    fn shift_left(&mut self, value: Value, a: Value, count: u32) {
        let ty = self.func.ty(value);
        // An extension that takes two shifts can do this one as well.
        if let Some(ir::Inst::Unary(op, narrow)) = self.absorbable(a)
            && let Some((from, signed)) = op.extension()
            && alias(self.func, a).is_none()
            && from.bits() + count < ty.width().bits()
        {
            return self.extend(value, narrow, from.bits(), signed, count);
        }
        self.immediate(form::SLLI[wide(ty.width())], value, a, count.into());
    }
}
