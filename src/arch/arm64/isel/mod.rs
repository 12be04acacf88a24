//! Instruction selection for AArch64: the dispatch on each IR instruction, arithmetic, and indexed
//! addresses.
//!
//! Much of it folds a shift or an extension into the [`Flexible`] operand of its user. Where a
//! function takes `is_arithmetic`, that says the user is `add`, `sub` or a comparison, which can
//! extend an operand but not rotate it. Logic can rotate but not extend.

mod condition;
pub(super) mod vector;

use super::inst::{A64, Extension, Field, Flexible, Form, Shift, form};
use super::{Arm64, immediate};
use crate::codegen::Virtual;
use crate::ir::{self, BinaryOp, Mode, Order, Ty, UnaryOp, Value, Width};
use crate::machine::Class;

type Selector<'a> = crate::codegen::Selector<'a, Arm64>;

fn shift_of(op: BinaryOp) -> Option<Shift> {
    Some(match op {
        BinaryOp::Shl => Shift::Lsl,
        BinaryOp::Shr => Shift::Lsr,
        BinaryOp::Sar => Shift::Asr,
        BinaryOp::RotateRight => Shift::Ror,
        _ => return None,
    })
}

/// Returns the number of ones in `mask`, if they are its low bits and it has no others.
fn low_mask(mask: u64) -> Option<u8> {
    (mask != 0 && mask & mask.wrapping_add(1) == 0).then_some(mask.count_ones() as u8)
}

impl Selector<'_> {
    /// Selects the instructions for `value`.
    pub(super) fn value(&mut self, value: Value) {
        match self.func[value] {
            ir::Inst::Unary(op, a) => self.unary(value, op, a),
            ir::Inst::Binary(op, a, b) => self.binary(value, op, a, b),
            ir::Inst::Compare(..) | ir::Inst::Overflows(..) => self.set(value),
            ir::Inst::Fma(a, b, c) => self.registers(form::FMADD, value, &[a, b, c]),
            ir::Inst::Vector(op, lane, operands) => self.vector(value, op, lane, operands),
            ir::Inst::EndVectors => {}
            ir::Inst::Store { value: stored, .. }
                if matches!(self.func[stored], ir::Inst::Vector(..))
                    && self.store_lane(value).is_some() => {}
            ir::Inst::Fence(order) => self.own(A64::Fence(order)),
            ir::Inst::Atomic { .. } => {
                let atomic = self.atomic(value);
                self.own(A64::Atomic(atomic));
            }
            ir::Inst::Load {
                access, address, ..
            }
            | ir::Inst::Store {
                access, address, ..
            } if matches!(access.mode, Mode::Atomic(order) if order != Order::Relaxed) => {
                let address = self.read(address);
                let (transfer, reg) = self.transferred(value);
                self.own(A64::Ordered {
                    transfer,
                    reg,
                    address,
                });
            }
            ir::Inst::Select(condition, then, otherwise) => {
                self.choose(value, condition, then, otherwise)
            }
            ir::Inst::Load {
                access,
                address,
                offset: 0,
            }
            | ir::Inst::Store {
                access,
                address,
                offset: 0,
                ..
            } if let Some((base, index)) = self.indexed(address, access.width) => {
                let base = self.read(base);
                let index = index.map(|it| self.read(it));
                let (transfer, reg) = self.transferred(value);
                self.own(A64::Indexed {
                    transfer,
                    reg,
                    base,
                    index,
                });
            }
            _ => self.memory(value),
        }
    }

    /// Returns the instruction behind `value`, if its user may repeat it within an operand.
    fn foldable(&self, value: Value) -> Option<ir::Inst> {
        let is_foldable = self.absorbable(value).is_some() || self.is_local(value);
        is_foldable.then_some(self.func[value])
    }

    /// If `value` is a foldable shift by a constant, returns its operand, its kind and its count.
    fn shifted(&self, value: Value) -> Option<(Value, Shift, u8)> {
        let ir::Inst::Binary(op, a, b) = self.foldable(value)? else {
            return None;
        };
        match (op, self.func.as_bits(b)?) {
            (BinaryOp::Mul, factor) if factor.is_power_of_two() => {
                Some((a, Shift::Lsl, factor.ilog2() as u8))
            }
            _ => {
                let width = self.func.ty(value).width();
                Some((a, shift_of(op)?, self.shift_count(b, width)?))
            }
        }
    }

    /// If `value` is a foldable extension that would take an instruction, returns its operand, the
    /// width that it extends from, and whether it is signed.
    fn extended(&self, value: Value) -> Option<(Value, Width, bool)> {
        let ir::Inst::Unary(op, a) = self.foldable(value)? else {
            return None;
        };
        let (from, signed) = op.extension()?;
        let is_free = crate::arch::free_conversion_operand(self.func, value).is_some();
        (!is_free).then_some((a, from, signed))
    }

    /// Returns `value` as a shifted or extended register, if it is one.
    fn folded(&self, value: Value, is_arithmetic: bool) -> Option<Flexible<Value>> {
        let shifted = self
            .shifted(value)
            .filter(|&(_, kind, _)| !is_arithmetic || kind != Shift::Ror);
        let (inner, kind, shift) = shifted.unwrap_or((value, Shift::Lsl, 0));
        match self.extended(inner) {
            Some((reg, from, signed)) if is_arithmetic && kind == Shift::Lsl && shift <= 4 => {
                Some(Flexible::Extended(reg, Extension { from, signed }, shift))
            }
            _ => shifted.map(|_| Flexible::Shifted(inner, kind, shift)),
        }
    }

    /// Works as [`Self::folded`] does, but only if `value` has no other use, so that its
    /// instruction disappears.
    fn register_operand(&self, value: Value, is_arithmetic: bool) -> Option<Flexible<Value>> {
        if !self.has_one_use(value) {
            return None;
        }
        self.folded(value, is_arithmetic)
    }

    /// Returns `value` as a register operand, with a shift or extension folded in if that pays.
    fn flexible(&self, value: Value, is_arithmetic: bool) -> Flexible<Value> {
        let folded = self.register_operand(value, is_arithmetic);
        folded.unwrap_or(Flexible::plain(value))
    }

    /// Returns the base and index for an access of `width`, if `address` is a sum of two registers.
    fn indexed(&self, address: Value, width: Width) -> Option<(Value, Flexible<Value>)> {
        let ir::Inst::Binary(BinaryOp::Add, a, b) = self.foldable(address)? else {
            return None;
        };
        let is_scale = |shift| shift == 0 || shift == width as u8;
        let scaled = |base, index| {
            let index = self.folded(index, true)?;
            let fits = match index {
                Flexible::Shifted(_, kind, shift) => kind == Shift::Lsl && is_scale(shift),
                Flexible::Extended(_, how, shift) => how.from == Width::Word && is_scale(shift),
                Flexible::Imm(_) => false,
            };
            fits.then_some((base, index))
        };
        // If the addition could fold a constant or some other shift, it stays an instruction.
        let is_plain =
            |it| self.func.as_bits(it).is_none() && self.register_operand(it, true).is_none();
        scaled(a, b)
            .or_else(|| scaled(b, a))
            .or_else(|| (is_plain(a) && is_plain(b)).then_some((a, Flexible::plain(b))))
    }

    /// Selects `value` as an instruction whose sources are all plain registers.
    fn registers(&mut self, form: Form, value: Value, sources: &[Value]) {
        let mut regs = [None; 4];
        for (reg, &source) in regs[1..].iter_mut().zip(sources) {
            *reg = Some(self.read(source));
        }
        regs[0] = Some(self.write(value));
        let widths = [value, sources[0]].map(|it| self.func.ty(it).width());
        self.own(A64::Registers { form, widths, regs });
    }

    /// Selects `value = a op b`. If `a` is `None`, it is the zero register.
    fn alu(&mut self, form: Form, value: Value, a: Option<Value>, b: Flexible<Value>) {
        let inst = A64::Alu {
            form,
            width: self.func.ty(value).width(),
            a: a.map(|it| self.read(it)),
            b: b.map(|it| self.read(it)),
            dst: self.write(value),
        };
        self.own(inst);
    }

    fn bitfield(&mut self, value: Value, a: Value, field: Field) {
        let inst = A64::Bitfield {
            field,
            width: self.func.ty(value).width(),
            a: self.read(a),
            dst: self.write(value),
        };
        self.own(inst);
    }

    /// Emits one instruction of a sequence, whose operands may be temporaries.
    fn unary_step(&mut self, form: Form, width: Width, dst: impl Virtual, a: impl Virtual) {
        let regs = [Some(self.write(dst)), Some(self.read(a)), None, None];
        let widths = [width; 2];
        self.own(A64::Registers { form, widths, regs });
    }

    fn unary(&mut self, value: Value, op: UnaryOp, a: Value) {
        let ty = self.func.ty(value);
        let form = match op {
            UnaryOp::Neg if ty.is_float() => form::FNEG,
            UnaryOp::Neg => return self.negate(value, a),
            UnaryOp::Abs => form::FABS,
            UnaryOp::Sqrt => form::FSQRT,
            UnaryOp::ByteSwap if ty == Ty::Long => form::REV64,
            UnaryOp::ByteSwap => form::REV32,
            UnaryOp::Cast if ty.is_float() => form::FMOV_TO_FLOAT,
            UnaryOp::Cast => form::FMOV_TO_INT,
            UnaryOp::FloatResize if ty == Ty::Double => form::FCVT_TO_DOUBLE,
            UnaryOp::FloatResize => form::FCVT_TO_SINGLE,
            UnaryOp::Floor => form::FRINTM,
            UnaryOp::Ceil => form::FRINTP,
            UnaryOp::RoundToZero => form::FRINTZ,
            UnaryOp::RoundToEven => form::FRINTN,
            UnaryOp::CountLeadingZeros => form::CLZ,
            UnaryOp::CountTrailingZeros => {
                let reversed = self.temporary(Class::Int);
                self.unary_step(form::RBIT, ty.width(), reversed, a);
                return self.unary_step(form::CLZ, ty.width(), value, reversed);
            }
            UnaryOp::CountOnes => {
                let inst = A64::CountOnes {
                    width: ty.width(),
                    a: self.read(a),
                    spare: self.spare(Class::Float),
                    dst: self.write(value),
                };
                return self.own(inst);
            }
            UnaryOp::FloatToSigned | UnaryOp::SaturateToSigned => form::FCVTZS,
            UnaryOp::FloatToUnsigned | UnaryOp::SaturateToUnsigned => form::FCVTZU,
            UnaryOp::SignedToFloat => form::SCVTF,
            UnaryOp::UnsignedToFloat => form::UCVTF,
            _ => {
                let (from, signed) = op.extension().expect("a truncation is an alias");
                if matches!(self.func[a], ir::Inst::Vector(..))
                    && self.extend_lane(value, a, from, signed).is_some()
                {
                    return;
                }
                return self.bitfield(value, a, Field::extension(from, signed));
            }
        };
        self.registers(form, value, &[a]);
    }

    /// Selects `0 - a`. It folds no extension, since that encoding has no zero register.
    fn negate(&mut self, value: Value, a: Value) {
        let a = match self.flexible(a, true) {
            shifted @ Flexible::Shifted(..) => shifted,
            _ => Flexible::plain(a),
        };
        self.alu(form::SUB, value, None, a);
    }

    fn binary(&mut self, value: Value, op: BinaryOp, a: Value, b: Value) {
        let is_float = self.func.ty(value).is_float();
        let (a, b) = if op.is_commutative() {
            self.constant_last(a, b)
        } else {
            (a, b)
        };
        let form = match op {
            BinaryOp::Add if is_float => form::FADD,
            BinaryOp::Sub if is_float => form::FSUB,
            BinaryOp::Mul if is_float => form::FMUL,
            BinaryOp::Div if is_float => form::FDIV,
            BinaryOp::Sub if self.func.as_bits(a) == Some(0) => return self.negate(value, b),
            BinaryOp::Add | BinaryOp::Sub => return self.sum(value, op == BinaryOp::Add, a, b),
            BinaryOp::Mul => return self.multiply(value, a, b),
            BinaryOp::And => return self.and(value, a, b),
            BinaryOp::Or => return self.logic([form::ORR, form::ORN], value, a, b),
            BinaryOp::Xor if self.func.as_signed(b) == Some(-1) => {
                return self.alu(form::ORN, value, None, self.flexible(a, false));
            }
            BinaryOp::Xor => return self.logic([form::EOR, form::EON], value, a, b),
            BinaryOp::Min => form::FMIN,
            BinaryOp::Max => form::FMAX,
            BinaryOp::Div => form::SDIV,
            BinaryOp::UDiv => form::UDIV,
            BinaryOp::MulHigh => form::SMULH,
            BinaryOp::UMulHigh => form::UMULH,
            _ => return self.shift(value, shift_of(op).expect("the rest are spelt out"), a, b),
        };
        self.registers(form, value, &[a, b]);
    }

    /// If `value` is a constant whose magnitude is an arithmetic immediate, returns that with the
    /// instruction to use: `forms[0]`, or its opposite `forms[1]` for a negative constant.
    fn arithmetic_immediate(
        &self,
        value: Value,
        forms: [Form; 2],
    ) -> Option<(Form, Flexible<Value>)> {
        let imm = self.func.as_signed(value)?;
        let size = imm.unsigned_abs();
        immediate::arithmetic(size)?;
        Some((forms[usize::from(imm < 0)], Flexible::Imm(size)))
    }

    /// Selects `a + b` or `a - b`, and folds in an immediate, a shift, an extension or a product.
    fn sum(&mut self, value: Value, is_add: bool, a: Value, b: Value) {
        let forms = if is_add {
            [form::ADD, form::SUB]
        } else {
            [form::SUB, form::ADD]
        };
        if let Some((form, imm)) = self.arithmetic_immediate(b, forms) {
            return self.alu(form, value, Some(a), imm);
        }
        for &(a, b) in &[(a, b), (b, a)][..1 + usize::from(is_add)] {
            if let Some(b) = self.register_operand(b, true) {
                return self.alu(forms[0], value, Some(a), b);
            }
            if let Some(ir::Inst::Binary(BinaryOp::Mul, x, y)) = self.absorbable(b)
                && self.shifted_sum(y).is_none()
            {
                let form = if is_add { form::MADD } else { form::MSUB };
                return self.registers(form, value, &[x, y, a]);
            }
        }
        self.alu(forms[0], value, Some(a), Flexible::plain(b));
    }

    /// Returns `n` if `factor` is the constant `2^n + 1`, by which one `add` can multiply.
    fn shifted_sum(&self, factor: Value) -> Option<u8> {
        let less = self.func.as_bits(factor)?.wrapping_sub(1);
        less.is_power_of_two().then(|| less.ilog2() as u8)
    }

    /// Selects a multiplication: as a shift or an `add` for some constants, as `smull` or `umull`
    /// for extended words, and otherwise as `mul`.
    fn multiply(&mut self, value: Value, a: Value, b: Value) {
        if let Some(factor) = self.func.as_bits(b).filter(|it| it.is_power_of_two()) {
            return self.shift_by(value, Shift::Lsl, a, factor.ilog2() as u8);
        }
        if let Some(shift) = self.shifted_sum(b) {
            let shifted = Flexible::Shifted(a, Shift::Lsl, shift);
            return self.alu(form::ADD, value, Some(a), shifted);
        }
        // A constant below 2^31 is its own low word, extended in either way.
        let is_small = self.func.as_bits(b).is_some_and(|it| it < 1 << 31);
        if let Some((a, Width::Word, signed)) = self.extended(a) {
            let form = if signed { form::SMULL } else { form::UMULL };
            match self.extended(b) {
                Some((b, Width::Word, other)) if other == signed => {
                    return self.registers(form, value, &[a, b]);
                }
                _ if is_small => return self.registers(form, value, &[a, b]),
                _ => {}
            }
        }
        self.registers(form::MUL, value, &[a, b]);
    }

    /// Selects an `and`. A right shift and a mask of low bits become one `ubfx`.
    fn and(&mut self, value: Value, a: Value, b: Value) {
        if let Some(size) = self.func.as_bits(b).and_then(low_mask)
            && let Some((a, Shift::Lsr | Shift::Asr, start)) = self.shifted(a)
            && u32::from(start + size) <= self.func.ty(value).width().bits()
        {
            let field = Field {
                start,
                size,
                moves_up: false,
                signed: false,
            };
            return self.bitfield(value, a, field);
        }
        self.logic([form::AND, form::BIC], value, a, b);
    }

    /// Returns `value` as an operand, if it is a constant that logic can encode.
    fn logical_immediate(&self, value: Value) -> Option<Flexible<Value>> {
        let bits = self.func.as_bits(value)?;
        immediate::logical(bits, self.func.ty(value).width()).map(|_| Flexible::Imm(bits))
    }

    /// Returns `a` if `value` is a foldable `a ^ -1`.
    fn complemented(&self, value: Value) -> Option<Value> {
        match self.foldable(value)? {
            ir::Inst::Binary(BinaryOp::Xor, a, ones) if self.func.as_signed(ones) == Some(-1) => {
                Some(a)
            }
            _ => None,
        }
    }

    /// Selects logic with `form`, or with `complementing`, which complements its second source.
    fn logic(&mut self, [form, complementing]: [Form; 2], value: Value, a: Value, b: Value) {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(b) = self.complemented(b) {
                return self.alu(complementing, value, Some(a), self.flexible(b, false));
            }
            let immediate = self.logical_immediate(b);
            if let Some(b) = immediate.or_else(|| self.register_operand(b, false)) {
                return self.alu(form, value, Some(a), b);
            }
        }
        self.alu(form, value, Some(a), Flexible::plain(b));
    }

    fn shift(&mut self, value: Value, shift: Shift, a: Value, b: Value) {
        match self.shift_count(b, self.func.ty(value).width()) {
            Some(count) => self.shift_by(value, shift, a, count),
            None => self.registers(form::SHIFTS[shift as usize], value, &[a, b]),
        }
    }

    /// Selects a shift by a constant. A left shift folds in an extension of its operand.
    fn shift_by(&mut self, value: Value, shift: Shift, a: Value, count: u8) {
        let width = self.func.ty(value).width();
        let mut field = Field {
            start: count,
            size: width.bits() as u8 - count,
            moves_up: shift == Shift::Lsl,
            signed: shift == Shift::Asr,
        };
        match (shift, self.extended(a)) {
            (Shift::Ror, _) => {
                let inst = A64::Rotate {
                    count,
                    width,
                    a: self.read(a),
                    dst: self.write(value),
                };
                self.own(inst);
            }
            (Shift::Lsl, Some((a, from, signed))) => {
                field.size = field.size.min(from.bits() as u8);
                field.signed = signed;
                self.bitfield(value, a, field);
            }
            _ => self.bitfield(value, a, field),
        }
    }
}
