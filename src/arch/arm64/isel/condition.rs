//! Comparisons, and the instructions that act on them.

use super::super::inst::{A64, Cc, Check, Comparison, Flexible, Form, Test, form};
use super::Selector;
use crate::ir::{self, BinaryOp, Cond, UnaryOp, Value};

fn cc(cond: Cond) -> Cc {
    match cond {
        Cond::Eq | Cond::FloatEq => Cc::EQ,
        Cond::Ne | Cond::FloatNe => Cc::NE,
        Cond::Slt => Cc::LT,
        Cond::Sle => Cc::LE,
        Cond::Sgt | Cond::FloatGt => Cc::GT,
        Cond::Sge | Cond::FloatGe => Cc::GE,
        Cond::Ult => Cc::LO,
        Cond::Ule | Cond::FloatLe => Cc::LS,
        Cond::Ugt => Cc::HI,
        Cond::Uge => Cc::HS,
        Cond::FloatLt => Cc::MI,
        Cond::Ordered => Cc::VC,
        Cond::Unordered => Cc::VS,
    }
}

impl Selector<'_> {
    /// The operands of `value`, if it is an `and` that its user may as well do.
    fn masked(&self, value: Value) -> Option<(Value, Value)> {
        match self.absorbable(value)? {
            ir::Inst::Binary(BinaryOp::And, a, b) => Some(self.constant_last(a, b)),
            _ => None,
        }
    }

    pub(in super::super) fn test(&mut self, condition: Value) -> Test {
        let (cond, a, b) = self.relation(condition);
        let width = self.func.ty(a).width();
        let is_zero = matches!(cond, Cond::Eq | Cond::Sge | Cond::Sgt);
        match (
            cond,
            b.map_or(Some(0), |b| self.func.as_signed(b)),
            self.masked(a),
        ) {
            (Cond::Eq | Cond::Ne, Some(0), None) if self.overflow_test(condition).is_none() => {
                Check::Zero {
                    reg: self.read(a),
                    width,
                    is_zero,
                }
            }
            (Cond::Eq | Cond::Ne, Some(0), Some((a, mask)))
                if let Some(mask) = self.func.as_bits(mask).filter(|it| it.is_power_of_two()) =>
            {
                Check::Bit {
                    reg: self.read(a),
                    bit: mask.ilog2() as u8,
                    is_zero,
                }
            }
            (Cond::Slt | Cond::Sge, Some(0), _) | (Cond::Sle | Cond::Sgt, Some(-1), _) => {
                Check::Bit {
                    reg: self.read(a),
                    bit: width.bits() as u8 - 1,
                    is_zero,
                }
            }
            _ => {
                let (comparison, cc) = self.compare(condition);
                Check::Flags(comparison, cc)
            }
        }
    }

    fn compare(&mut self, condition: Value) -> (Comparison, Cc) {
        if let Some((overflow, a, b)) = self.overflow_test(condition) {
            let forms = if overflow.op == BinaryOp::Add {
                [form::CMN, form::CMP]
            } else {
                [form::CMP, form::CMN]
            };
            let (form, b) = self
                .arithmetic_immediate(b, forms)
                .unwrap_or((forms[0], Flexible::plain(b)));
            return (
                Comparison::Int {
                    form,
                    width: self.func.ty(a).width(),
                    a: self.read(a),
                    b: b.map(|it| self.read(it)),
                },
                Cc::VS,
            );
        }
        let (cond, a, b) = self.relation(condition);
        let ty = self.func.ty(a);
        if ty.is_float() {
            return (
                Comparison::Float {
                    width: ty.width(),
                    a: self.read(a),
                    b: b.map(|b| self.read(b)),
                },
                cc(cond),
            );
        }
        let (form, a, b) = match (b, self.masked(a)) {
            (None, Some((a, mask))) if matches!(cond, Cond::Eq | Cond::Ne) => {
                let folded = self
                    .logical_immediate(mask)
                    .or_else(|| self.register_operand(mask, false));
                (form::TST, a, folded.unwrap_or(Flexible::plain(mask)))
            }
            (None, _) => (form::CMP, a, Flexible::Imm(0)),
            (Some(b), _) => match self.arithmetic_immediate(b, [form::CMP, form::CMN]) {
                Some((form, imm)) => (form, a, imm),
                None => (
                    form::CMP,
                    a,
                    self.register_operand(b, true).unwrap_or(Flexible::plain(b)),
                ),
            },
        };
        (
            Comparison::Int {
                form,
                width: ty.width(),
                a: self.read(a),
                b: b.map(|it| self.read(it)),
            },
            cc(cond),
        )
    }

    pub(super) fn set(&mut self, value: Value) {
        self.select_by(form::CSINC, value, (value, false), [None; 2]);
    }

    /// A form that makes `value` from a register, or with `None` from zero.
    fn alternative(&self, value: Value) -> Option<(Form, Option<Value>)> {
        Some(match (self.func.as_signed(value), self.absorbable(value)) {
            (Some(1), _) => (form::CSINC, None),
            (Some(-1), _) => (form::CSINV, None),
            (_, Some(ir::Inst::Binary(BinaryOp::Add, a, one)))
                if self.func.as_bits(one) == Some(1) =>
            {
                (form::CSINC, Some(a))
            }
            (_, Some(ir::Inst::Unary(UnaryOp::Neg, a))) => (form::CSNEG, Some(a)),
            _ => (form::CSINV, Some(self.complemented(value)?)),
        })
    }

    pub(super) fn choose(&mut self, value: Value, condition: Value, then: Value, otherwise: Value) {
        if self.func.ty(value).is_float() {
            return self.select_by(
                form::FCSEL,
                value,
                (condition, true),
                [Some(then), Some(otherwise)],
            );
        }
        let (when, kept, (form, changed)) =
            match (self.alternative(then), self.alternative(otherwise)) {
                (Some(it), None) => (false, otherwise, it),
                (_, it) => (true, then, it.unwrap_or((form::CSEL, Some(otherwise)))),
            };
        let sources =
            [Some(kept), changed].map(|it| it.filter(|&it| self.func.as_bits(it) != Some(0)));
        self.select_by(form, value, (condition, when), sources);
    }

    /// Takes the first source if the condition comes out as `when`.
    fn select_by(
        &mut self,
        form: Form,
        value: Value,
        (condition, when): (Value, bool),
        sources: [Option<Value>; 2],
    ) {
        let [then, otherwise] = sources.map(|it| it.map(|it| self.read(it)));
        let (comparison, cc) = self.compare(condition);
        let (cc, width) = (
            if when { cc } else { cc.negated() },
            self.func.ty(value).width(),
        );
        let dst = self.write(value);
        self.own(A64::Select {
            form,
            comparison,
            cc,
            width,
            dst,
            then,
            otherwise,
        });
    }
}
