//! Selects sums, products and shifts of vectors. NEON can widen the operands of the first two, and
//! can add a product, a shift or a sum of pairs to its destination.

use super::Selector;
use crate::arch::arm64::neon::{Element, Immediate, Opcode, Operation, Twins, opcode};
use crate::codegen::Virtual;
use crate::codegen::lower::vector::patterns::{Widened, widened, widened_alike};
use crate::codegen::mach::VReg;
use crate::ir::{Inst, Lane, Shift, Side, Value, VectorOp, Width};

/// Returns the instruction of `twins` that widens its sources into `lane`, as `how` does.
fn widening(twins: Twins, how: Widened, lane: Lane) -> Operation {
    let opcode = twins.of(how.is_signed);
    opcode.on(lane.halved().width()).at(how.side)
}

impl Selector<'_> {
    /// Returns the register for an instruction to widen, in the place of reading `wide`.
    fn before_widening(&mut self, wide: Value, how: Widened) -> VReg {
        if self.has_one_use(wide) {
            self.side_of(how.source, how.side)
        } else {
            how.source.vreg(self)
        }
    }

    /// If both operands are widened into `lane` in the same way, and their user can do that itself,
    /// returns its instruction from among `twins`, and the registers to widen.
    fn on_widened(
        &mut self,
        twins: Twins,
        lane: Lane,
        a: Value,
        b: Value,
    ) -> Option<(Operation, [VReg; 2])> {
        self.foldable(a).and(self.foldable(b))?;
        let [first, second] = widened_alike(self.func, [a, b], lane)?;
        let sources = [
            self.before_widening(a, first),
            self.before_widening(b, second),
        ];
        Some((widening(twins, first, lane), sources))
    }

    /// Selects the integer `a + b` or `a - b`.
    pub(super) fn vector_sum(
        &mut self,
        value: Value,
        is_add: bool,
        lane: Lane,
        a: Value,
        b: Value,
    ) {
        let (plain, long, wide) = if is_add {
            (opcode::ADD, opcode::ADDL, opcode::ADDW)
        } else {
            (opcode::SUB, opcode::SUBL, opcode::SUBW)
        };
        if let Some((operation, sources)) = self.on_widened(long, lane, a, b) {
            return self.neon(operation, value, &sources);
        }
        for &(a, b) in &[(a, b), (b, a)][..1 + usize::from(is_add)] {
            if self.accumulate(value, is_add, lane, a, b).is_some() {
                return;
            }
            if let Some(how) = self.foldable(b).and(widened(self.func, b, lane)) {
                let sources = [a.vreg(self), self.before_widening(b, how)];
                return self.neon(widening(wide, how, lane), value, &sources);
            }
        }
        self.neon(plain.on(lane.width()), value, &[a, b]);
    }

    /// Selects `total + term` or `total - term` as an instruction that also computes the term. If
    /// there is none, it emits nothing and returns `None`.
    fn accumulate(
        &mut self,
        value: Value,
        is_add: bool,
        lane: Lane,
        total: Value,
        term: Value,
    ) -> Option<()> {
        use VectorOp::*;
        let Inst::Vector(op, own, [a, b, _]) = self.absorbable(term)? else {
            return None;
        };
        let width = own.width();
        let (plain, long) = if is_add {
            (opcode::MLA, opcode::MLAL)
        } else {
            (opcode::MLS, opcode::MLSL)
        };
        match op {
            AddPairs | UAddPairs if is_add && own.doubled() == lane => {
                let operation = opcode::ADALP.of(op == AddPairs).on(width);
                self.update(operation, value, total, &[a]);
            }
            _ if own != lane => return None,
            Mul => match self.on_widened(long, lane, a, b) {
                Some((operation, sources)) => self.update(operation, value, total, &sources),
                None if lane == Lane::Long => return None,
                None => self.update(plain.on(width), value, total, &[a, b]),
            },
            WordProduct | UWordProduct => {
                let sources = [a, b].map(|it| self.low_words(it));
                let operation = long.of(op == WordProduct).on(Width::Word);
                self.update(operation, value, total, &sources);
            }
            Shift(shift) if is_add && shift != self::Shift::Left => {
                let count = self.shift_count(b, width).filter(|&it| it > 0)?;
                let operation = opcode::SRA.of(shift == self::Shift::RightSigned).on(width);
                self.update(operation.with(Immediate::Right(count)), value, total, &[a]);
            }
            _ => return None,
        }
        Some(())
    }

    /// Selects the integer `a * b`.
    pub(super) fn vector_product(&mut self, value: Value, lane: Lane, a: Value, b: Value) {
        if let Some((operation, sources)) = self.on_widened(opcode::MULL, lane, a, b) {
            self.neon(operation, value, &sources);
        } else if lane == Lane::Long {
            let [how, _] = widened_alike(self.func, [a, b], lane).expect("the rest are spelt out");
            self.low_word_product(value, how.is_signed, a, b);
        } else {
            self.neon(opcode::MUL.on(lane.width()), value, &[a, b]);
        }
    }

    /// Returns a register that has the low word of each of these longs on its low side.
    fn low_words(&mut self, longs: Value) -> VReg {
        if let Some(Inst::Vector(VectorOp::Shift(Shift::Right), Lane::Long, [a, count, _])) =
            self.absorbable(longs)
            && let Some(count @ 1..=32) = self.shift_count(count, Width::Long)
        {
            let shift = opcode::SHRN.on(Width::Word).with(Immediate::Right(count));
            return self.neon_step(shift, &[a]);
        }
        self.neon_step(opcode::XTN.on(Width::Word), &[longs])
    }

    /// Selects the whole products of the low words of longs.
    pub(super) fn low_word_product(&mut self, value: Value, is_signed: bool, a: Value, b: Value) {
        let sources = [a, b].map(|it| self.low_words(it));
        self.neon(opcode::MULL.of(is_signed).on(Width::Word), value, &sources);
    }

    /// Selects a dot product: `smull` and `smull2` give eight products, and `addp` adds neighbours.
    pub(super) fn dot(&mut self, value: Value, a: Value, b: Value) {
        let multiply = opcode::MULL.signed.on(Width::Half);
        let products = [Side::Low, Side::High].map(|it| self.neon_step(multiply.at(it), &[a, b]));
        self.neon(opcode::ADDP.on(Width::Word), value, &products);
    }

    /// Selects sums of distances: `uabd` gives each byte's, and three `uaddlp` sum them into longs.
    pub(super) fn distances(&mut self, value: Value, a: Value, b: Value) {
        let add_pairs = |width| opcode::ADDLP.unsigned.on(width);
        let bytes = if self.is_zero_vector(b) {
            a.vreg(self)
        } else {
            self.neon_step(opcode::UABD.on_bytes(), &[a, b])
        };
        let halves = self.neon_step(add_pairs(Width::Byte), &[bytes]);
        let words = self.neon_step(add_pairs(Width::Half), &[halves]);
        self.neon(add_pairs(Width::Word), value, &[words]);
    }

    /// Returns the instruction and the sources for a product of floats. That is `by_element` if a
    /// factor is a splat, which then needs no instruction.
    fn factors(
        &self,
        [plain, by_element]: [Opcode; 2],
        lane: Lane,
        a: Value,
        b: Value,
    ) -> (Operation, [Value; 2]) {
        let width = lane.width();
        for (a, b) in [(a, b), (b, a)] {
            if let Some(Element { vector, index, .. }) = self.repeated(b, width) {
                let operation = by_element.on(width).with(Immediate::Element(index));
                return (operation, [a, vector]);
            }
        }
        (plain.on(width), [a, b])
    }

    pub(super) fn float_product(&mut self, value: Value, lane: Lane, a: Value, b: Value) {
        let (operation, sources) = self.factors([opcode::FMUL, opcode::FMUL_ELEMENT], lane, a, b);
        self.neon(operation, value, &sources);
    }

    /// Selects `a * b + c`, rounded once. The negation of a factor makes it a subtraction.
    pub(super) fn fused(&mut self, value: Value, lane: Lane, [a, b, c]: [Value; 3]) {
        let negated = |it| match self.absorbable(it)? {
            Inst::Vector(VectorOp::Neg, own, [a, ..]) if own == lane => Some(a),
            _ => None,
        };
        let subtract = [opcode::FMLS, opcode::FMLS_ELEMENT];
        let (operation, sources) = match (negated(a), negated(b)) {
            (Some(a), _) => self.factors(subtract, lane, a, b),
            (_, Some(b)) => self.factors(subtract, lane, a, b),
            _ => self.factors([opcode::FMLA, opcode::FMLA_ELEMENT], lane, a, b),
        };
        self.update(operation, value, c, &sources);
    }

    /// Selects a shift by the constant `count`. No shift to the right can encode a count of zero.
    pub(super) fn shift_lanes(
        &mut self,
        value: Value,
        shift: Shift,
        width: Width,
        a: Value,
        count: Value,
    ) {
        let count = self.shift_count(count, width);
        let count = count.expect("a shift by a variable is spelt out");
        let operation = if shift == Shift::Left || count == 0 {
            opcode::SHL.on(width).with(Immediate::Left(count))
        } else {
            let right = opcode::SHR.of(shift == Shift::RightSigned);
            right.on(width).with(Immediate::Right(count))
        };
        self.neon(operation, value, &[a]);
    }

    /// Selects a shift of each lane by its own count. NEON shifts right by a negative count.
    pub(super) fn shift_each(
        &mut self,
        value: Value,
        shift: Shift,
        width: Width,
        a: Value,
        counts: Value,
    ) {
        let counts = match shift {
            Shift::Left => counts.vreg(self),
            _ => self.neon_step(opcode::NEG.on(width), &[counts]),
        };
        let sources = [a.vreg(self), counts];
        let operation = opcode::SHL_EACH.of(shift == Shift::RightSigned).on(width);
        self.neon(operation, value, &sources);
    }
}
