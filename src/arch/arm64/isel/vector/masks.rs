//! Selects what makes and uses *masks*, whose lanes are all ones or all zeros: comparisons, logic,
//! and tests of the lanes' signs.

use super::Selector;
use crate::arch::arm64::inst::{A64, Cc, Check, Comparison, Flexible, Shift, Test, form};
use crate::arch::arm64::neon::{Element, Immediate, Opcode, Vector, opcode};
use crate::codegen::Virtual;
use crate::codegen::lower::vector::patterns::complemented;
use crate::codegen::mach::VReg;
use crate::ir::{Cond, Function, Inst, Ty, Value, VectorOp, Width};
use crate::machine::Class;

/// How many levels of logic are searched to show that a vector is a mask.
const DEEPEST_MASK: u32 = 3;

/// Returns the opcode that compares with zero, if there is one.
fn against_zero(cond: Cond) -> Option<Opcode> {
    Some(match cond {
        Cond::Eq | Cond::Ule => opcode::CMEQ_ZERO,
        Cond::Sgt => opcode::CMGT_ZERO,
        Cond::Sge => opcode::CMGE_ZERO,
        Cond::Slt => opcode::CMLT_ZERO,
        Cond::Sle => opcode::CMLE_ZERO,
        Cond::FloatEq => opcode::FCMEQ_ZERO,
        Cond::FloatGt => opcode::FCMGT_ZERO,
        Cond::FloatGe => opcode::FCMGE_ZERO,
        Cond::FloatLt => opcode::FCMLT_ZERO,
        Cond::FloatLe => opcode::FCMLE_ZERO,
        _ => return None,
    })
}

/// Returns whether each lane of `width` in `vector` is known to be all ones or all zeros.
fn is_mask(func: &Function, vector: Value, width: Width, depth: u32) -> bool {
    use VectorOp::*;
    match func[vector] {
        Inst::Vector(Compare(_), lane, _) => lane.width() >= width,
        Inst::Vector(And | Or | Xor | AndNot, _, [a, b, _]) if depth > 0 => [a, b]
            .into_iter()
            .all(|it| is_mask(func, it, width, depth - 1)),
        _ => func.as_lanes(vector) == Some(u128::MAX),
    }
}

/// A test for any or all lanes, once the vector has been folded into an integer register.
#[derive(Clone, Copy)]
pub(in super::super) struct LaneTest {
    long: VReg,
    /// Whether the register is compared with all ones, and not with zero.
    is_against_ones: bool,
    /// Whether the test holds if they are equal.
    is_equal: bool,
}

impl Selector<'_> {
    /// Selects `dst` as the mask of the lanes where `cond` holds.
    pub(super) fn compare_lanes(
        &mut self,
        dst: impl Virtual,
        cond: Cond,
        width: Width,
        a: Value,
        b: Value,
    ) {
        let (cond, a, b) = if self.is_zero_vector(a) {
            (cond.swapped(), b, a)
        } else {
            (cond, a, b)
        };
        let is_zero = self.is_zero_vector(b);
        if let Some(opcode) = against_zero(cond).filter(|_| is_zero) {
            return self.neon(opcode.on(width).with(Immediate::Zero), dst, &[a]);
        }
        let is_signed = cond.is_signed();
        let (opcode, sources) = match cond.unsigned() {
            Cond::Ne | Cond::Ugt if is_zero => match self.absorbable(a) {
                Some(Inst::Vector(VectorOp::And, _, [a, b, _])) => (opcode::CMTST, [a, b]),
                _ => (opcode::CMTST, [a, a]),
            },
            Cond::Eq => (opcode::CMEQ, [a, b]),
            Cond::Ugt => (opcode::CMGT.of(is_signed), [a, b]),
            Cond::Ult => (opcode::CMGT.of(is_signed), [b, a]),
            Cond::Uge => (opcode::CMGE.of(is_signed), [a, b]),
            Cond::Ule => (opcode::CMGE.of(is_signed), [b, a]),
            Cond::FloatEq => (opcode::FCMEQ, [a, b]),
            Cond::FloatGt => (opcode::FCMGT, [a, b]),
            Cond::FloatLt => (opcode::FCMGT, [b, a]),
            Cond::FloatGe => (opcode::FCMGE, [a, b]),
            Cond::FloatLe => (opcode::FCMGE, [b, a]),
            _ => {
                let equal = self.equal_lanes(cond.is_float(), width, a, b);
                return self.neon(opcode::MVN.on_bytes(), dst, &[equal]);
            }
        };
        self.neon(opcode.on(width), dst, &sources);
    }

    /// Returns a new register with the mask of the lanes in which `a` and `b` are equal.
    fn equal_lanes(&mut self, is_float: bool, width: Width, a: Value, b: Value) -> VReg {
        let equal = self.like(Ty::V128);
        let cond = if is_float { Cond::FloatEq } else { Cond::Eq };
        self.compare_lanes(equal, cond, width, a, b);
        equal
    }

    /// Returns a register with the complement of `vector`, if that is the cheaper one to compute.
    fn complement(&mut self, vector: Value) -> Option<VReg> {
        match self.foldable(vector)? {
            Inst::Vector(VectorOp::Compare(Cond::Ne), lane, [a, b, _])
                if self.has_one_use(vector) && !self.is_zero_vector(b) =>
            {
                Some(self.equal_lanes(false, lane.width(), a, b))
            }
            _ => Some(complemented(self.func, vector)?.vreg(self)),
        }
    }

    /// Selects logic with `plain`, or with `complementing`, which complements its second source.
    pub(super) fn vector_logic(
        &mut self,
        [plain, complementing]: [Opcode; 2],
        value: Value,
        a: Value,
        b: Value,
    ) {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(complement) = self.complement(b) {
                let sources = [a.vreg(self), complement];
                return self.neon(complementing.on_bytes(), value, &sources);
            }
        }
        self.neon(plain.on_bytes(), value, &[a, b]);
    }

    pub(super) fn bit_select(&mut self, value: Value, mask: Value, then: Value, otherwise: Value) {
        let (mask, then, otherwise) = match self.complement(mask) {
            Some(complement) => (complement, otherwise, then),
            None => (mask.vreg(self), then, otherwise),
        };
        // The result is tied to the first source that allows it. The mask comes last, so that a
        // vector which a loop updates can stay in its register.
        let inst = Vector::BitSelect {
            otherwise: self.read(otherwise),
            then: self.read(then),
            mask: self.read(mask),
            dst: self.write_tied(value),
        };
        self.own(A64::Vector(inst));
    }

    /// Selects the word that has each lane's sign. The signs are moved to the lanes' lowest bits.
    /// Each `usra` then puts those of a lane's upper half beside those of its lower half, in lanes
    /// twice as wide, until the first byte of each long has the signs of that long.
    pub(super) fn signs(&mut self, value: Value, mut width: Width, a: Value) {
        let down = |twin: Opcode, width, count| twin.on(width).with(Immediate::Right(count));
        let top = width.bits() as u8 - 1;
        let mut bits = self.neon_step(down(opcode::SHR.unsigned, width, top), &[a]);
        let mut gathered = 1;
        for &wider in &Width::ALL[width as usize + 1..] {
            let sum = self.like(Ty::V128);
            let operation = down(opcode::SRA.unsigned, wider, width.bits() as u8 - gathered);
            self.update(operation, sum, bits, &[bits]);
            bits = sum;
            width = wider;
            gathered *= 2;
        }
        let [low, high] = [0, 8].map(|index| {
            let byte = self.temporary(Class::Int);
            self.extract(byte, Element::new(bits, Width::Byte, index), None);
            byte
        });
        let inst = A64::Alu {
            form: form::ORR,
            width: Width::Word,
            a: Some(self.read(low)),
            b: Flexible::Shifted(self.read(high), Shift::Lsl, gathered),
            dst: self.write(value),
        };
        self.own(inst);
    }

    /// If this relation only asks whether any or all of a vector's lanes have their signs, emits
    /// the instructions that come before its comparison. The operands are as
    /// [`relation`](Self::relation) gives them.
    #[inline]
    pub(in super::super) fn lane_test(
        &mut self,
        (cond, a, b): (Cond, Value, Option<Value>),
    ) -> Option<LaneTest> {
        match self.func[a] {
            Inst::Vector(..) => self.fold_signs(cond, a, b),
            _ => None,
        }
    }

    /// Does the work of [`Self::lane_test`]. A pairwise maximum or minimum brings all 128 bits into
    /// 64, which are all zeros or all ones just if those were.
    #[cold]
    fn fold_signs(&mut self, cond: Cond, signs: Value, b: Option<Value>) -> Option<LaneTest> {
        let Inst::Vector(VectorOp::Signs, lane, [vector, ..]) = self.absorbable(signs)? else {
            return None;
        };
        let bits = b.map_or(Some(0), |b| self.func.as_bits(b))?;
        let is_all = bits == (1 << lane.count()) - 1;
        if !matches!(cond, Cond::Eq | Cond::Ne) || bits != 0 && !is_all {
            return None;
        }
        let (vector, is_against_ones) = self.uniform_if(vector, lane.width(), is_all);
        let fold = if is_against_ones {
            opcode::UMINP
        } else {
            opcode::UMAXP
        };
        let folded = self.neon_step(fold.on(Width::Word), &[vector, vector]);
        let long = self.temporary(Class::Int);
        self.extract(long, Element::new(folded, Width::Long, 0), None);
        Some(LaneTest {
            long,
            is_against_ones,
            is_equal: cond == Cond::Eq,
        })
    }

    /// Returns a register whose bits are all equal to the returned flag just if every lane of
    /// `vector` has the sign `sign`.
    fn uniform_if(&mut self, vector: Value, width: Width, sign: bool) -> (VReg, bool) {
        if !is_mask(self.func, vector, width, DEEPEST_MASK) {
            let differs = if sign {
                opcode::CMGE_ZERO
            } else {
                opcode::CMLT_ZERO
            };
            let differs = differs.on(width).with(Immediate::Zero);
            return (self.neon_step(differs, &[vector]), false);
        }
        // To ask whether all lanes are zero needs no comparison.
        let is_zero = if sign { Cond::Eq } else { Cond::Ne };
        if let Some(Inst::Vector(VectorOp::Compare(cond), _, [a, b, _])) = self.absorbable(vector)
            && cond == is_zero
            && self.is_zero_vector(b)
        {
            return (a.vreg(self), false);
        }
        match self.complement(vector) {
            Some(complement) => (complement, !sign),
            None => (vector.vreg(self), sign),
        }
    }

    /// Names the operands of the comparison that ends `test`, and returns it with the condition
    /// under which the test holds.
    pub(in super::super) fn compare_folded(&mut self, test: LaneTest) -> (Comparison, Cc) {
        let comparison = Comparison::Int {
            form: if test.is_against_ones {
                form::CMN
            } else {
                form::CMP
            },
            width: Width::Long,
            a: self.read(test.long),
            b: Flexible::Imm(test.is_against_ones.into()),
        };
        (comparison, if test.is_equal { Cc::EQ } else { Cc::NE })
    }

    /// Returns the branch's test that ends `test`.
    pub(in super::super) fn branch_on_folded(&mut self, test: LaneTest) -> Test {
        if test.is_against_ones {
            let (comparison, cc) = self.compare_folded(test);
            return Check::Flags(comparison, cc);
        }
        Check::Zero {
            reg: self.read(test.long),
            width: Width::Long,
            is_zero: test.is_equal,
        }
    }
}
