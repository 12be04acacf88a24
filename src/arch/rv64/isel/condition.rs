//! Selects comparisons, and the instructions that act on them. RISC-V has no flags: a branch
//! compares two integer registers, and any other comparison gives 0 or 1 in a register.

use super::super::inst::{Cc, Compared, Comparison, Rv, Test, form};
use super::Selector;
use crate::arch::risc::fits;
use crate::arch::wide;
use crate::codegen::Virtual;
use crate::codegen::mach::VReg;
use crate::ir::{self, Cond, Value};

/// Returns the branch condition for `cond`, and whether it takes the operands in the other order.
/// Returns `None` for a comparison of floats.
fn cc(cond: Cond) -> Option<(Cc, bool)> {
    Some(match cond {
        Cond::Eq => (Cc::EQ, false),
        Cond::Ne => (Cc::NE, false),
        Cond::Slt => (Cc::LT, false),
        Cond::Sgt => (Cc::LT, true),
        Cond::Sge => (Cc::GE, false),
        Cond::Sle => (Cc::GE, true),
        Cond::Ult => (Cc::LTU, false),
        Cond::Ugt => (Cc::LTU, true),
        Cond::Uge => (Cc::GEU, false),
        Cond::Ule => (Cc::GEU, true),
        _ => return None,
    })
}

/// Returns whether a comparison of floats is computed as its opposite, and then negated.
fn is_negated(cond: Cond) -> bool {
    matches!(cond, Cond::FloatNe | Cond::Unordered)
}

impl Selector<'_> {
    /// Returns a branch's test that `condition` is not zero.
    pub(in super::super) fn test(&mut self, condition: Value) -> Test {
        let (cond, a, b) = self.relation(condition);
        let on_stack = b.and_then(|b| self.stack_comparison(cond, a, b));
        let cond = on_stack.map_or(cond, |it| it.0);
        let Some((cc, is_swapped)) = cc(cond) else {
            let flag = self.step(|this, flag| this.compare_floats(flag, condition));
            let cc = if is_negated(cond) { Cc::EQ } else { Cc::NE };
            return Comparison(cc, self.compared(Some(flag)), Compared::Source(None));
        };
        let (a, b) = match on_stack {
            Some((_, limit)) => (Compared::StackPointer, self.compared(Some(limit))),
            None => (self.compared(Some(a)), self.compared(b)),
        };
        if is_swapped {
            Comparison(cc, b, a)
        } else {
            Comparison(cc, a, b)
        }
    }

    /// Names one side of a branch's comparison. `None` stands for zero.
    pub(super) fn compared(&mut self, value: Option<impl Virtual>) -> Compared {
        Compared::Source(value.map(|it| self.read(it)))
    }

    /// Puts the result of `comparison` in `dst`, or its opposite if it [is negated](is_negated).
    fn compare_floats(&mut self, dst: impl Virtual, comparison: Value) {
        let ir::Inst::Compare(cond, a, b) = self.func[comparison] else {
            unreachable!("only a comparison has floats");
        };
        let size = wide(self.func.ty(a).width());
        let (forms, a, b) = match cond {
            Cond::FloatLt => (form::FLT, a, b),
            Cond::FloatGt => (form::FLT, b, a),
            Cond::FloatLe => (form::FLE, a, b),
            Cond::FloatGe => (form::FLE, b, a),
            Cond::FloatEq | Cond::FloatNe => (form::FEQ, a, b),
            _ => {
                let [a, b] = [a, b].map(|float| self.is_number(float));
                return self.operate(form::AND, dst, Some(a), Some(b));
            }
        };
        self.operate(forms[size], dst, Some(a), Some(b));
    }

    /// Defines `value` as the 0 or 1 that `fill` computes, or with `is_opposite` as its negation.
    fn flag(&mut self, value: Value, is_opposite: bool, fill: impl FnOnce(&mut Self, VReg)) {
        if is_opposite {
            let opposite = self.step(fill);
            self.immediate(form::XORI, value, opposite, 1);
        } else {
            let dst = value.vreg(self);
            fill(self, dst);
        }
    }

    /// Selects a comparison as a value. Equality tests the `xor` of the operands against zero. An
    /// ordering is `slt` or one of its variants, with swapped operands or a negated result as
    /// needed.
    pub(super) fn set(&mut self, value: Value) {
        let (cond, a, b) = self.relation(value);
        let Some((cc, is_swapped)) = cc(cond) else {
            return self.flag(value, is_negated(cond), |this, dst| {
                this.compare_floats(dst, value)
            });
        };
        if matches!(cc, Cc::EQ | Cc::NE) {
            let difference = match b.map(|b| (b, self.small(b))) {
                None => a.vreg(self),
                Some((_, Some(imm))) => {
                    self.step(|this, dst| this.immediate(form::XORI, dst, a, imm))
                }
                Some((b, None)) => {
                    self.step(|this, dst| this.operate(form::XOR, dst, Some(a), Some(b)))
                }
            };
            return match cc {
                Cc::EQ => self.immediate(form::SLTIU, value, difference, 1),
                _ => self.operate(form::SLTU, value, None::<VReg>, Some(difference)),
            };
        }
        let is_signed = matches!(cc, Cc::LT | Cc::GE);
        let is_opposite = matches!(cc, Cc::GE | Cc::GEU);
        // Against zero, an immediate is used only if the result then needs no negation.
        let is_worthwhile = b.is_some() || is_opposite == is_swapped;
        // `a <= 4` is `a < 5`, unless the sum wraps around.
        if let Some(imm) = b.map_or(Some(0), |b| self.small(b))
            && let imm = imm + i64::from(is_swapped)
            && fits(imm, 12)
            && (is_signed || imm != 0)
            && is_worthwhile
        {
            let form = if is_signed { form::SLTI } else { form::SLTIU };
            return self.flag(value, is_opposite != is_swapped, |this, dst| {
                this.immediate(form, dst, a, imm)
            });
        }
        let a = Some(a);
        let (a, b) = if is_swapped { (b, a) } else { (a, b) };
        let form = if is_signed { form::SLT } else { form::SLTU };
        self.flag(value, is_opposite, |this, dst| {
            this.operate(form, dst, a, b)
        });
    }

    pub(super) fn choose(&mut self, value: Value, condition: Value, then: Value, otherwise: Value) {
        let test = self.test(condition);
        let inst = Rv::Select {
            test,
            then: self.read(then),
            otherwise: self.read(otherwise),
            dst: self.write(value),
        };
        self.own(inst);
    }
}
