//! Comparisons, and the instructions that act on them.

use super::super::encode::wide;
use super::super::inst::{Cc, Comparison, Rv, Test, form};
use super::Selector;
use crate::arch::risc::fits;
use crate::codegen::Virtual;
use crate::codegen::mach::VReg;
use crate::ir::{self, Cond, Value};

/// A branch's comparison, and whether it takes the operands the other way round.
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

/// The comparisons of floats that take the opposite one and a negation.
fn is_negated(cond: Cond) -> bool {
    matches!(cond, Cond::FloatNe | Cond::Unordered)
}

impl Selector<'_> {
    pub(in super::super) fn test(&mut self, condition: Value) -> Test {
        let (cond, a, b) = self.relation(condition);
        let Some((cc, is_swapped)) = cc(cond) else {
            let flag = self.step(|this, flag| this.compare_floats(flag, condition));
            return Comparison(
                if is_negated(cond) { Cc::EQ } else { Cc::NE },
                Some(self.read(flag)),
                None,
            );
        };
        let (a, b) = (Some(self.read(a)), b.map(|b| self.read(b)));
        if is_swapped {
            Comparison(cc, b, a)
        } else {
            Comparison(cc, a, b)
        }
    }

    /// Gives the comparison's result, or its opposite if it [is negated](is_negated).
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
                let [a, b] = [a, b].map(|it| {
                    self.step(|this, flag| this.operate(form::FEQ[size], flag, Some(it), Some(it)))
                });
                return self.operate(form::AND, dst, Some(a), Some(b));
            }
        };
        self.operate(forms[size], dst, Some(a), Some(b));
    }

    /// Lets `fill` give the value, or else its opposite.
    fn flag(&mut self, value: Value, is_opposite: bool, fill: impl FnOnce(&mut Self, VReg)) {
        if is_opposite {
            let opposite = self.step(fill);
            self.immediate(form::XORI, value, opposite, 1);
        } else {
            let dst = value.vreg(self);
            fill(self, dst);
        }
    }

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
        let (is_signed, is_opposite) = (
            matches!(cc, Cc::LT | Cc::GE),
            matches!(cc, Cc::GE | Cc::GEU),
        );
        // `a <= 4` is `a < 5`, unless the sum wraps around.
        let imm = b
            .map_or(Some(0), |b| self.small(b))
            .map(|imm| imm + i64::from(is_swapped));
        match imm.filter(|&imm| {
            fits(imm, 12) && (is_signed || imm != 0) && (b.is_some() || is_opposite == is_swapped)
        }) {
            Some(imm) => {
                let form = if is_signed { form::SLTI } else { form::SLTIU };
                self.flag(value, is_opposite != is_swapped, |this, dst| {
                    this.immediate(form, dst, a, imm)
                });
            }
            None => {
                let (a, b) = if is_swapped {
                    (b, Some(a))
                } else {
                    (Some(a), b)
                };
                let form = if is_signed { form::SLT } else { form::SLTU };
                self.flag(value, is_opposite, |this, dst| {
                    this.operate(form, dst, a, b)
                });
            }
        }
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
