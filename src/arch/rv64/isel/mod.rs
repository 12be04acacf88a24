//! Instruction selection for RISC-V: the dispatch on each IR instruction, and arithmetic. It must
//! leave every word sign-extended in its register.

mod condition;

use super::Rv64;

use super::inst::{Cc, Compared, Comparison, Form, Forms, Rv, form};
use crate::arch::risc::fits;
use crate::arch::wide;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constant, VReg};
use crate::ir::{self, BinaryOp, Function, Mode, Order, UnaryOp, Value, Width};
use crate::machine::Class;

type Selector<'a> = crate::codegen::Selector<'a, Rv64>;

/// Returns `Some` if the instruction behind `value` always gives a sign-extended word. The flag
/// says whether that word is also never negative.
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

/// Implements [`Target::alias`](crate::codegen::Target::alias). Sign extension of a word is always
/// free. Zero extension and truncation are free if they would not change the register.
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
    /// Selects the instructions for `value`.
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
            // An atomic load or store is a plain one between fences. A relaxed fence emits nothing.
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

    /// Returns a register that is 1 if `float` is not a NaN, and otherwise 0.
    fn is_number(&mut self, float: Value) -> VReg {
        let form = form::FEQ[wide(self.func.ty(float).width())];
        self.step(|this, flag| this.operate(form, flag, Some(float), Some(float)))
    }

    /// Selects a saturating conversion, as `fcvt(a) & -is_number(a)`. `fcvt` clamps, but gives the
    /// largest integer for a NaN, where the IL requires zero.
    fn saturate(&mut self, value: Value, form: Form, a: Value) {
        let clamped = self.step(|this, dst| this.convert(form, dst, a));
        let is_number = self.is_number(a);
        let mask =
            self.step(|this, mask| this.operate(form::SUB[1], mask, None::<VReg>, Some(is_number)));
        self.operate(form::AND, value, Some(clamped), Some(mask));
    }

    /// Selects a float `min` or `max`. `fmin` and `fmax` prefer a number to a NaN, so the result is
    /// replaced with a NaN unless both operands are numbers.
    fn extreme(&mut self, value: Value, forms: Forms, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let found = self.temporary(Class::Float);
        self.operate(forms[wide(ty.width())], found, Some(a), Some(b));
        let [a, b] = [a, b].map(|it| self.is_number(it));
        let both = self.step(|this, both| this.operate(form::AND, both, Some(a), Some(b)));
        let nan = self.constant(Constant::Bits(ty.quiet_nan(), ty));
        let inst = Rv::Select {
            test: Comparison(Cc::NE, self.compared(Some(both)), Compared::Source(None)),
            then: self.read(found),
            otherwise: self.read(nan),
            dst: self.write(value),
        };
        self.own(inst);
    }

    /// Emits `dst = a op b`. A source of `None` is the zero register.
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

    /// Emits `dst = a op imm`.
    fn immediate(&mut self, form: Form, dst: impl Virtual, a: impl Virtual, imm: i64) {
        let inst = Rv::Immediate {
            form,
            a: self.read(a),
            dst: self.write(dst),
            imm: imm as i16,
        };
        self.own(inst);
    }

    /// Returns a new integer register, which `fill` defines.
    fn step(&mut self, fill: impl FnOnce(&mut Self, VReg)) -> VReg {
        let step = self.temporary(Class::Int);
        fill(self, step);
        step
    }

    /// Returns `value` if it is a constant that fits a 12-bit immediate.
    fn small(&self, value: Value) -> Option<i64> {
        self.func.as_signed(value).filter(|&it| fits(it, 12))
    }

    /// Extends the low `size` bits of `a` and shifts them left by `shift`, with a left shift and
    /// then a right one. `shift` must be less than `64 - size`.
    fn extend(&mut self, value: Value, a: Value, size: u32, signed: bool, shift: u32) {
        let a = if size <= 32 { self.low_bits(a) } else { a };
        let spare = 64 - size;
        let top = self.step(|this, top| this.immediate(form::SLLI[1], top, a, spare.into()));
        let form = if signed { form::SRAI[1] } else { form::SRLI[1] };
        self.immediate(form, value, top, (spare - shift).into());
    }

    fn unary(&mut self, value: Value, op: UnaryOp, a: Value) {
        let ty = self.func.ty(value);
        let to = wide(ty.width());
        let from = wide(self.func.ty(a).width());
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
        self.convert(form, value, a);
    }

    /// Emits an instruction with one source.
    fn convert(&mut self, form: Form, dst: impl Virtual, a: Value) {
        let a = self.read(a);
        let dst = self.write(dst);
        self.own(Rv::Unary { form, dst, a });
    }

    fn binary(&mut self, value: Value, op: BinaryOp, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let size = wide(ty.width());
        let (mut a, mut b) = if op.is_commutative() {
            self.constant_last(a, b)
        } else {
            (a, b)
        };
        // Word instructions ignore the upper halves of their sources, so those need no truncation.
        // Logic has no word forms.
        if !matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) {
            [a, b] = [a, b].map(|operand| match self.low_bits(operand) {
                long if self.func[long].is_constant() => operand,
                long => long,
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

    /// Selects an integer operation if `b` is a constant that needs no register. Otherwise emits
    /// nothing and returns `None`.
    fn with_constant(&mut self, value: Value, op: BinaryOp, a: Value, b: Value) -> Option<()> {
        let width = self.func.ty(value).width();
        let size = wide(width);
        let bits = self.func.as_bits(b)?;
        let imm = self.func.as_signed(b)?;
        let count = self.shift_count(b, width)?;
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
        // An extension is a left shift and a right one, and a shorter right shift does this one
        // too.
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
