//! Selects comparisons, and the instructions that act on them: branches, `csel` and its variants.

use super::super::inst::{A64, Cc, Check, Comparison, Flexible, Form, Test, form};
use super::Selector;
use crate::ir::{self, BinaryOp, Cond, UnaryOp, Value};

/// Returns the condition to test after `cmp` or `fcmp`. Those for ordered comparisons of floats are
/// false on a NaN.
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
    /// Returns the operands of `value`, if it is an `and` that can be folded into its user.
    fn masked(&self, value: Value) -> Option<(Value, Value)> {
        match self.absorbable(value)? {
            ir::Inst::Binary(BinaryOp::And, a, b) => Some(self.constant_last(a, b)),
            _ => None,
        }
    }

    /// Returns a branch's test that `condition` is not zero. A test of a register against zero, of
    /// one bit or of the sign needs no comparison.
    pub(in super::super) fn test(&mut self, condition: Value) -> Test {
        let (cond, a, b) = self.relation(condition);
        if let Some(test) = self.lane_test((cond, a, b)) {
            return self.branch_on_folded(test);
        }
        let width = self.func.ty(a).width();
        let is_zero = matches!(cond, Cond::Eq | Cond::Sge | Cond::Sgt);
        let constant = b.map_or(Some(0), |b| self.func.as_signed(b));
        match (cond, constant, self.masked(a)) {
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

    /// Returns the instruction that sets the flags for `condition`, and the condition that then
    /// means it is not zero. Signed overflow is tested by repeating the sum with `cmn` or `cmp`.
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
            return (self.compare_ints(form, a, b), Cc::VS);
        }
        let (cond, a, b) = self.relation(condition);
        let ty = self.func.ty(a);
        if ty.is_float() {
            let width = ty.width();
            let a = self.read(a);
            let b = b.map(|b| self.read(b));
            return (Comparison::Float { width, a, b }, cc(cond));
        }
        if let Some((cond, limit)) = b.and_then(|b| self.stack_comparison(cond, a, b)) {
            return (Comparison::Stack(self.read(limit)), cc(cond));
        }
        let (form, a, b) = match (b, self.masked(a)) {
            (None, Some((a, mask))) if matches!(cond, Cond::Eq | Cond::Ne) => {
                let immediate = self.logical_immediate(mask);
                let mask = immediate.unwrap_or_else(|| self.flexible(mask, false));
                (form::TST, a, mask)
            }
            (None, _) => (form::CMP, a, Flexible::Imm(0)),
            (Some(b), _) => match self.arithmetic_immediate(b, [form::CMP, form::CMN]) {
                Some((form, imm)) => (form, a, imm),
                None => (form::CMP, a, self.flexible(b, true)),
            },
        };
        (self.compare_ints(form, a, b), cc(cond))
    }

    /// Names the operands of `cmp`, `cmn` or `tst`.
    fn compare_ints(&mut self, form: Form, a: Value, b: Flexible<Value>) -> Comparison {
        Comparison::Int {
            form,
            width: self.func.ty(a).width(),
            a: self.read(a),
            b: b.map(|it| self.read(it)),
        }
    }

    /// Selects a comparison as a value, which is `csinc` of two zeros on the opposite condition.
    pub(super) fn set(&mut self, value: Value) {
        self.select_by(form::CSINC, value, (value, false), [None; 2]);
    }

    /// Returns a variant of `csel` that computes `value` from its second source, by incrementing,
    /// complementing or negating it, and that source. A source of `None` is the zero register.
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

    /// Selects a `select`, and folds in one side if a variant of `csel` can compute it.
    pub(super) fn choose(&mut self, value: Value, condition: Value, then: Value, otherwise: Value) {
        if self.func.ty(value).is_float() {
            let sources = [Some(then), Some(otherwise)];
            return self.select_by(form::FCSEL, value, (condition, true), sources);
        }
        let (when, unchanged, (form, changed)) =
            match (self.alternative(then), self.alternative(otherwise)) {
                (Some(it), None) => (false, otherwise, it),
                (_, it) => (true, then, it.unwrap_or((form::CSEL, Some(otherwise)))),
            };
        let sources = [Some(unchanged), changed].map(|source| self.unless_zero(source?));
        self.select_by(form, value, (condition, when), sources);
    }

    /// Emits `form`, which takes the first source if the truth of `condition` equals `when`. A
    /// source of `None` is the zero register.
    fn select_by(
        &mut self,
        form: Form,
        value: Value,
        (condition, when): (Value, bool),
        sources: [Option<Value>; 2],
    ) {
        // This may emit instructions, so it comes before any operand is named.
        let lane_test = self.lane_test(self.relation(condition));
        let [then, otherwise] = sources.map(|it| it.map(|it| self.read(it)));
        let (comparison, cc) = match lane_test {
            Some(test) => self.compare_folded(test),
            None => self.compare(condition),
        };
        let cc = if when { cc } else { cc.negated() };
        let width = self.func.ty(value).width();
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
