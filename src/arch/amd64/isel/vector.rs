//! Selects operations on whole vectors, in SSE or AVX2. Lowering has left only those that take one
//! instruction, or a few.
//!
//! Most of AVX2's shuffles work on each 128-bit half separately, so an operation that moves lanes
//! between the halves takes a further instruction.

use super::super::inst::{Predicate, Rounding, X64};
use super::super::packed::*;
use super::super::shuffle::{self, Sources};
use super::super::vector::main_form;
use super::Selector;
use super::step::{Input, Step};
use crate::codegen::Virtual;
use crate::codegen::lower::vector::patterns::complemented;
use crate::codegen::mach::{Constraint, Role, VReg};
use crate::ir::{Cond, Inst, Lane, Side, Ty, Value, VectorOp, Width};
use crate::machine::Size;

// These are immediates for `pshufd` and the like. Each two bits name the source of one lane.
const REVERSED: u8 = 0b00_01_10_11;
const HALVES_SWAPPED: u8 = 0b01_00_11_10;
const MIDDLE_SWAPPED: u8 = 0b11_01_10_00;
const EVEN_OF_BOTH: u8 = 0b10_00_10_00;

/// Returns the immediate that an operation's instruction needs, if it is always the same.
fn immediate(op: VectorOp) -> Option<u8> {
    Some(match op {
        VectorOp::Compare(Cond::FloatEq) => Predicate::Equal as u8,
        VectorOp::Compare(Cond::FloatNe) => Predicate::NotEqual as u8,
        VectorOp::Compare(Cond::FloatLt) => Predicate::Less as u8,
        VectorOp::Compare(Cond::FloatLe) => Predicate::LessOrEqual as u8,
        VectorOp::Compare(Cond::Unordered) => Predicate::Unordered as u8,
        VectorOp::Floor => Rounding::Down.immediate(),
        VectorOp::Ceil => Rounding::Up.immediate(),
        VectorOp::RoundToZero => Rounding::ToZero.immediate(),
        VectorOp::RoundToEven => Rounding::ToEven.immediate(),
        VectorOp::Truncate => EVEN_OF_BOTH,
        VectorOp::Down(count) => count,
        VectorOp::Join => 1,
        _ => return None,
    })
}

impl Selector<'_> {
    /// Selects a vector load, store or operation, or the end of vector code.
    #[inline(never)]
    pub(super) fn vector(&mut self, value: Value) {
        let ty = self.func.ty(value);
        match self.func[value] {
            Inst::Load {
                address, offset, ..
            } => self.load_step(Step(&LOAD, ty, None), value, (address, offset)),
            Inst::Store {
                value,
                address,
                offset,
                ..
            } => {
                let step = Step(&STORE, self.func.ty(value), None);
                self.store_step(step, value, (address, offset));
            }
            Inst::Vector(op, lane, operands) => self.vector_op(value, op, lane, operands),
            _ => self.emit(X64::EndVectors),
        }
    }

    fn vector_op(&mut self, value: Value, op: VectorOp, lane: Lane, operands: [Value; 3]) {
        use VectorOp::*;
        let [a, b, _] = operands;
        let ty = self.func.ty(value);
        match op {
            Shuffle => return self.shuffle(value, operands),
            BitSelect => return self.blend_bytes(value, operands),
            And if self.and_not(value, a, b) || self.and_not(value, b, a) => return,
            _ => {}
        }
        let form = main_form(op, lane).expect("the operation has been lowered");
        let step = Step(form, ty, immediate(op));
        match op {
            Splat => self.splat(value, lane, a),
            Extract(index) => self.extract(form, value, (lane, index), a),
            Insert(index) => self.insert(form, value, (lane, index), [a, b]),
            Signs => self.unary_step(Step(form, Ty::V128, None), value, a),
            Down(16) => self.unary_step(Step(&EXTRACT, ty, Some(1)), value, a),
            Down(_) => self.in_place_step(step, value, a),
            Shift(_) => {
                let count = self
                    .func
                    .as_bits(b)
                    .expect("any other count has been lowered");
                let count = count % u64::from(lane.width().bits());
                self.in_place_step(Step(form, ty, Some(count as u8)), value, a);
            }
            Fma => self.vector_fma(step, value, operands),
            Widen(side) | UWiden(side) | WordsToDoubles(side) => self.widen(step, value, a, side),
            Narrow | DoublesToWords if lane.is_float() => {
                let [low, high] =
                    [a, b].map(|it| self.made(ty, |this, to| this.unary_step(step, to, it)));
                let join = if ty == Ty::V256 {
                    Step(&INSERT, ty, Some(1))
                } else {
                    Step(&MOVLHPS, ty, None)
                };
                self.binary_step(join, value, low, high);
            }
            Narrow | UNarrow | Truncate => self.then_across(value, MIDDLE_SWAPPED, |this, to| {
                this.binary_step(step, to, a, b)
            }),
            Reverse => self.reverse(value, lane, a),
            _ if op.arity() == 1 => self.unary_step(step, value, a),
            _ if op.is_commutative() => self.commutative_step(step, value, a, b),
            _ => self.binary_step(step, value, a, b),
        }
    }

    /// Selects `value = a & b` as `pandn`, if `a` is a complement, and returns whether it is.
    fn and_not(&mut self, value: Value, a: Value, b: Value) -> bool {
        let Some(original) = self.absorbable(a).and(complemented(self.func, a)) else {
            return false;
        };
        self.binary_step(Step(&PANDN, self.func.ty(value), None), value, original, b);
        true
    }

    fn shuffle(&mut self, value: Value, operands: [Value; 3]) {
        let found = shuffle::find(self.func, operands, self.settings.platform.features);
        let found = found.expect("any other shuffle has been lowered");
        let step = Step(found.form, Ty::V128, found.imm);
        let [a, b] = found.operands;
        match found.sources {
            Sources::One => self.unary_step(step, value, a),
            Sources::InPlace => self.in_place_step(step, value, a),
            Sources::Two => self.binary_step(step, value, a, b),
        }
    }

    /// Selects a `BitSelect` whose mask is a comparison, with AVX.
    fn blend_bytes(&mut self, value: Value, [mask, then, otherwise]: [Value; 3]) {
        let inst = X64::Blend {
            size: Size::of(self.func.ty(value)),
            mask: self.read(mask),
            then: self.read(then),
            otherwise: self.read(otherwise),
            dst: self.write(value),
        };
        self.emit(inst);
    }

    fn vector_fma(&mut self, step: Step, value: Value, [a, b, c]: [Value; 3]) {
        let (a, b) = self.with_memory_second(a, b);
        let inst = X64::PackedFma {
            form: step.0,
            size: Size::of(step.1),
            c: self.read(c),
            a: self.operand(a, Role::LateUse, Constraint::Register),
            b: self.last_source(step, b.into(), Role::LateUse),
            dst: self.write_tied(value),
        };
        self.emit(inst);
    }

    /// Defines `value` with `write`. If it has 256 bits, `vpermq` then puts its four longs in
    /// `order`.
    fn then_across(&mut self, value: Value, order: u8, write: impl FnOnce(&mut Self, VReg)) {
        if self.func.ty(value) == Ty::V128 {
            let to = value.vreg(self);
            return write(self, to);
        }
        let within = self.made(Ty::V256, write);
        self.unary_step(Step(&PERMQ, Ty::V256, Some(order)), value, within);
    }

    /// Widens one side of `a`. `step` reads the low half of its source, so the high side is first
    /// moved down, or is read straight from memory.
    fn widen(&mut self, step: Step, value: Value, a: Value, side: Side) {
        let ty = step.1;
        let absorbed = self
            .absorbable_load(a)
            .map(|(_, address, offset)| (address, offset));
        if let Some((address, offset)) = absorbed.or(self.repeatable_load(a)) {
            let offset = offset + side as i32 * ty.bytes() as i32 / 2;
            return self.load_step(step, value, (address, offset));
        }
        // The IL has no load of half a vector, so its front ends load a long and put it in one.
        if let Some(
            Inst::Vector(VectorOp::Splat, lane, [long, ..])
            | Inst::Vector(VectorOp::Insert(0), lane, [_, long, _]),
        ) = self.absorbable(a)
            && (ty, lane.width(), side) == (Ty::V128, Width::Long, Side::Low)
            && let Some((access, address, offset)) = self.absorbable_load(long)
            && access.width == Width::Long
        {
            return self.load_step(step, value, (address, offset));
        }
        let down = if ty == Ty::V256 {
            Step(&EXTRACT, ty, Some(1))
        } else {
            Step(&PSHUFD, ty, Some(HALVES_SWAPPED))
        };
        let half = match side {
            Side::Low => a.into(),
            Side::High => Input::from(self.made(ty, |this, to| this.unary_step(down, to, a))),
        };
        self.unary_step(step, value, half);
    }

    /// Reverses the lanes of `a`, from the smallest units up.
    ///
    /// ```text
    /// psllw $8; psrlw $8; por    swap the bytes in each half, for bytes
    /// pshuflw; pshufhw           reverse the halves in each long, for bytes and halves
    /// pshufd                     reverse the words, or swap the longs, in each 128 bits
    /// vpermq                     swap the 128-bit halves, for 256 bits
    /// ```
    fn reverse(&mut self, value: Value, lane: Lane, a: Value) {
        let ty = self.func.ty(value);
        let mut a = Input::from(a);
        if lane == Lane::Byte {
            let [left, right] = [&PSLLW, &PSRLW].map(|form| {
                let shift = Step(form, ty, Some(8));
                self.made(ty, |this, to| this.in_place_step(shift, to, a))
            });
            let or = Step(&POR, ty, None);
            a = self
                .made(ty, |this, to| this.binary_step(or, to, left, right))
                .into();
        }
        if lane.width() <= Width::Half {
            for form in [&PSHUFLW, &PSHUFHW] {
                let shuffle = Step(form, ty, Some(REVERSED));
                a = self
                    .made(ty, |this, to| this.unary_step(shuffle, to, a))
                    .into();
            }
        }
        let order = match lane.width() {
            Width::Word => REVERSED,
            _ => HALVES_SWAPPED,
        };
        self.then_across(value, HALVES_SWAPPED, |this, to| {
            this.unary_step(Step(&PSHUFD, ty, Some(order)), to, a)
        });
    }
}
