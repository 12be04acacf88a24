//! Instruction selection.

mod condition;

use super::inst::{A64, Field, Flexible, Form, Shift, form};
use super::{Arm64, immediate};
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

/// The number of ones in a mask of low bits.
fn low_mask(mask: u64) -> Option<u8> {
    (mask != 0 && mask & mask.wrapping_add(1) == 0).then_some(mask.count_ones() as u8)
}

impl Selector<'_> {
    pub(super) fn value(&mut self, value: Value) {
        match self.func[value] {
            ir::Inst::Unary(op, a) => self.unary(value, op, a),
            ir::Inst::Binary(op, a, b) => self.binary(value, op, a, b),
            ir::Inst::Compare(..) | ir::Inst::Overflows(..) => self.set(value),
            ir::Inst::Fma(a, b, c) => self.registers(form::FMADD, value, &[a, b, c]),
            ir::Inst::Vector(..)
            | ir::Inst::VectorLoad(..)
            | ir::Inst::VectorStore { .. }
            | ir::Inst::EndVectors => self.vector(value),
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
                let (address, (transfer, reg)) = (self.read(address), self.transferred(value));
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
                let (base, index) = (self.read(base), index.map(|it| self.read(it)));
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

    /// The instruction behind `value`, if an operand may as well repeat it: that costs nothing.
    fn foldable(&self, value: Value) -> Option<ir::Inst> {
        self.absorbable(value)
            .or_else(|| self.is_local(value).then(|| self.func[value]))
    }

    /// If `value` is a shift by a constant: of what, which way and how far.
    fn shifted(&self, value: Value) -> Option<(Value, Shift, u8)> {
        let ir::Inst::Binary(op, a, b) = self.foldable(value)? else {
            return None;
        };
        match (op, self.func.as_bits(b)?) {
            (BinaryOp::Mul, factor) if factor.is_power_of_two() => {
                Some((a, Shift::Lsl, factor.ilog2() as u8))
            }
            _ => Some((
                a,
                shift_of(op)?,
                self.shift_count(b, self.func.ty(value).width())?,
            )),
        }
    }

    /// If `value` is an extension that takes an instruction: of what, from what width and whether
    /// of the sign.
    fn extended(&self, value: Value) -> Option<(Value, Width, bool)> {
        let ir::Inst::Unary(op, a) = self.foldable(value)? else {
            return None;
        };
        let (from, signed) = op.extension()?;
        crate::arch::alias_of_loose_words(self.func, value)
            .is_none()
            .then_some((a, from, signed))
    }

    /// `value` as a register operand of arithmetic, or else of logic, if that does some of its work.
    fn folded(&self, value: Value, is_arithmetic: bool) -> Option<Flexible<Value>> {
        let shifted = self
            .shifted(value)
            .filter(|it| !is_arithmetic || it.1 != Shift::Ror);
        let (inner, kind, shift) = shifted.unwrap_or((value, Shift::Lsl, 0));
        match self.extended(inner) {
            Some((reg, from, signed)) if is_arithmetic && kind == Shift::Lsl && shift <= 4 => {
                Some(Flexible::Extended {
                    reg,
                    from,
                    signed,
                    shift,
                })
            }
            _ => shifted.map(|_| Flexible::Shifted(inner, kind, shift)),
        }
    }

    /// As `folded`, but only where the instruction that it saves then disappears.
    fn register_operand(&self, value: Value, is_arithmetic: bool) -> Option<Flexible<Value>> {
        self.folded(value, is_arithmetic)
            .filter(|_| self.has_one_use(value))
    }

    /// The base and index of an address that is a sum of two registers.
    fn indexed(&self, address: Value, width: Width) -> Option<(Value, Flexible<Value>)> {
        let ir::Inst::Binary(BinaryOp::Add, a, b) = self.foldable(address)? else {
            return None;
        };
        let is_scale = |shift| shift == 0 || shift == width as u8;
        let scaled = |base, index| match self.folded(index, true)? {
            it @ (Flexible::Shifted(_, Shift::Lsl, shift)
            | Flexible::Extended {
                from: Width::Word,
                shift,
                ..
            }) => is_scale(shift).then_some((base, it)),
            _ => None,
        };
        // A sum that can do a shift or hold a constant is better left to do so.
        let is_plain =
            |it| self.func.as_bits(it).is_none() && self.register_operand(it, true).is_none();
        scaled(a, b)
            .or_else(|| scaled(b, a))
            .or_else(|| (is_plain(a) && is_plain(b)).then_some((a, Flexible::plain(b))))
    }

    fn registers(&mut self, form: Form, value: Value, sources: &[Value]) {
        let mut regs = [None; 4];
        for (reg, &source) in regs[1..].iter_mut().zip(sources) {
            *reg = Some(self.read(source));
        }
        regs[0] = Some(self.write(value));
        let widths = [value, sources[0]].map(|it| self.func.ty(it).width());
        self.own(A64::Registers { form, widths, regs });
    }

    /// Without `a`, on zero.
    fn alu(&mut self, form: Form, value: Value, a: Option<Value>, b: Flexible<Value>) {
        let (a, b) = (a.map(|it| self.read(it)), b.map(|it| self.read(it)));
        let inst = A64::Alu {
            form,
            width: self.func.ty(value).width(),
            a,
            b,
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
                let (reversed, widths) = (self.temporary(Class::Int), [ty.width(); 2]);
                let regs = [Some(self.write(reversed)), Some(self.read(a)), None, None];
                self.own(A64::Registers {
                    form: form::RBIT,
                    widths,
                    regs,
                });
                let regs = [
                    Some(self.write(value)),
                    Some(self.read(reversed)),
                    None,
                    None,
                ];
                return self.own(A64::Registers {
                    form: form::CLZ,
                    widths,
                    regs,
                });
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
                return self.bitfield(
                    value,
                    a,
                    Field {
                        start: 0,
                        size: from.bits() as u8,
                        moves_up: false,
                        signed,
                    },
                );
            }
        };
        self.registers(form, value, &[a]);
    }

    fn negate(&mut self, value: Value, a: Value) {
        let shifted = self
            .register_operand(a, true)
            .filter(|it| matches!(it, Flexible::Shifted(..)));
        self.alu(
            form::SUB,
            value,
            None,
            shifted.unwrap_or(Flexible::plain(a)),
        );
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
                let a = self
                    .register_operand(a, false)
                    .unwrap_or(Flexible::plain(a));
                return self.alu(form::ORN, value, None, a);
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

    /// A constant that one of two opposite instructions can hold: the first, or the second negated.
    fn arithmetic_immediate(
        &self,
        value: Value,
        forms: [Form; 2],
    ) -> Option<(Form, Flexible<Value>)> {
        let imm = self.func.as_signed(value)?;
        immediate::arithmetic(imm.unsigned_abs())?;
        Some((
            forms[usize::from(imm < 0)],
            Flexible::Imm(imm.unsigned_abs()),
        ))
    }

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
                return self.registers(
                    if is_add { form::MADD } else { form::MSUB },
                    value,
                    &[x, y, a],
                );
            }
        }
        self.alu(forms[0], value, Some(a), Flexible::plain(b));
    }

    /// The shift for a factor that is one more than a power of two.
    fn shifted_sum(&self, factor: Value) -> Option<u8> {
        let less = self.func.as_bits(factor)?.wrapping_sub(1);
        less.is_power_of_two().then(|| less.ilog2() as u8)
    }

    fn multiply(&mut self, value: Value, a: Value, b: Value) {
        if let Some(factor) = self.func.as_bits(b).filter(|it| it.is_power_of_two()) {
            return self.shift_by(value, Shift::Lsl, a, factor.ilog2() as u8);
        }
        if let Some(shift) = self.shifted_sum(b) {
            return self.alu(
                form::ADD,
                value,
                Some(a),
                Flexible::Shifted(a, Shift::Lsl, shift),
            );
        }
        // A small constant reads the same as a word.
        let is_small = self.func.as_bits(b).is_some_and(|it| it < 1 << 31);
        match (self.extended(a), self.extended(b)) {
            (Some((a, Width::Word, signed)), other)
                if let Some(b) = other
                    .filter(|it| (it.1, it.2) == (Width::Word, signed))
                    .map(|it| it.0)
                    .or(is_small.then_some(b)) =>
            {
                self.registers(
                    if signed { form::SMULL } else { form::UMULL },
                    value,
                    &[a, b],
                );
            }
            _ => self.registers(form::MUL, value, &[a, b]),
        }
    }

    fn and(&mut self, value: Value, a: Value, b: Value) {
        if let Some(size) = self.func.as_bits(b).and_then(low_mask)
            && let Some((a, Shift::Lsr | Shift::Asr, start)) = self.shifted(a)
            && u32::from(start + size) <= self.func.ty(value).width().bits()
        {
            return self.bitfield(
                value,
                a,
                Field {
                    start,
                    size,
                    moves_up: false,
                    signed: false,
                },
            );
        }
        self.logic([form::AND, form::BIC], value, a, b);
    }

    fn logical_immediate(&self, value: Value) -> Option<Flexible<Value>> {
        let bits = self.func.as_bits(value)?;
        immediate::logical(bits, self.func.ty(value).width()).map(|_| Flexible::Imm(bits))
    }

    /// What `value` is the complement of.
    fn complemented(&self, value: Value) -> Option<Value> {
        match self.foldable(value)? {
            ir::Inst::Binary(BinaryOp::Xor, a, ones) if self.func.as_signed(ones) == Some(-1) => {
                Some(a)
            }
            _ => None,
        }
    }

    /// The second form complements its second source.
    fn logic(&mut self, [form, complementing]: [Form; 2], value: Value, a: Value, b: Value) {
        let folding = |a, b| match self.complemented(b) {
            Some(b) => Some((
                complementing,
                a,
                self.register_operand(b, false)
                    .unwrap_or(Flexible::plain(b)),
            )),
            None => Some((
                form,
                a,
                self.logical_immediate(b)
                    .or_else(|| self.register_operand(b, false))?,
            )),
        };
        let (form, a, b) =
            folding(a, b)
                .or_else(|| folding(b, a))
                .unwrap_or((form, a, Flexible::plain(b)));
        self.alu(form, value, Some(a), b);
    }

    fn shift(&mut self, value: Value, shift: Shift, a: Value, b: Value) {
        match self.shift_count(b, self.func.ty(value).width()) {
            Some(count) => self.shift_by(value, shift, a, count),
            None => self.registers(form::SHIFTS[shift as usize], value, &[a, b]),
        }
    }

    fn shift_by(&mut self, value: Value, shift: Shift, a: Value, count: u8) {
        let width = self.func.ty(value).width();
        let field = Field {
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
                self.bitfield(
                    value,
                    a,
                    Field {
                        size: field.size.min(from.bits() as u8),
                        signed,
                        ..field
                    },
                );
            }
            _ => self.bitfield(value, a, field),
        }
    }
}
