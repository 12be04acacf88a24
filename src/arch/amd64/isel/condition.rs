//! Selects comparisons, and the instructions that act on them: `set` and integer selects.

use super::super::inst::{AluOp, Cc, Comparison, Src, Test, X64};
use super::Selector;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constraint, Role};
use crate::ir::{self, BinaryOp, Cond, Value, Width};
use crate::machine::Class;

/// Returns the condition to test after the comparison for `cond`. For `FloatLt` and `FloatLe` the
/// caller must swap the operands.
fn cc(cond: Cond) -> Cc {
    match cond {
        Cond::Eq => Cc::Equal,
        Cond::Ne => Cc::NotEqual,
        Cond::Slt => Cc::Less,
        Cond::Sle => Cc::LessOrEqual,
        Cond::Sgt => Cc::Greater,
        Cond::Sge => Cc::GreaterOrEqual,
        Cond::Ult => Cc::Below,
        Cond::Ule => Cc::BelowOrEqual,
        // A NaN sets the flags as "below" does, so ordered comparisons of floats test for "above".
        Cond::Ugt | Cond::FloatGt | Cond::FloatLt => Cc::Above,
        Cond::Uge | Cond::FloatGe | Cond::FloatLe => Cc::AboveOrEqual,
        Cond::FloatEq => Cc::FloatEqual,
        Cond::FloatNe => Cc::FloatNotEqual,
        Cond::Ordered => Cc::NoParity,
        Cond::Unordered => Cc::Parity,
    }
}

/// Works as [`cc`] does, given the second operand. A test of the sign alone can use the flags of
/// the arithmetic that made the first.
fn cc_against(cond: Cond, b: Src) -> Cc {
    match (cond, b) {
        (Cond::Slt, Src::Imm(0)) => Cc::Sign,
        (Cond::Sge, Src::Imm(0)) => Cc::NoSign,
        _ => cc(cond),
    }
}

impl Selector<'_> {
    /// Returns a test that `condition` is not zero. `is_exit` says that it is for the block's
    /// terminator.
    pub(in super::super) fn test(&mut self, condition: Value, is_exit: bool) -> Test {
        if let Some((overflow, a, b)) = self.overflow_test(condition) {
            return self.test_overflow(overflow, a, b, is_exit);
        }
        if !self.has_one_use(condition) {
            self.absorb_no_loads();
        }
        match self.comparison(condition) {
            Some((cond, a, b)) => self.compare(cond, a, b),
            None => self.against_zero(condition, Cc::NotEqual),
        }
    }

    /// Returns the test for `a cond b`.
    fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Test {
        let ty = self.func.ty(a);
        if ty.is_float() {
            let is_swapped = matches!(cond, Cond::FloatLt | Cond::FloatLe);
            let (a, b) = if is_swapped { (b, a) } else { (a, b) };
            return Test {
                comparison: Comparison::Float(ty),
                a: Src::Opd(self.read(a)),
                b: self.reg_or_mem(b, ty.width(), Role::Use),
                cc: cc(cond),
            };
        }
        if let Some((cond, limit)) = self.stack_comparison(cond, a, b) {
            return Test {
                comparison: Comparison::Subtract(Width::Long),
                a: Src::StackPointer,
                b: self.source(limit, Role::Use),
                cc: cc(cond),
            };
        }
        // Only the second operand can be an immediate, and it is the one that folds a load.
        let width = ty.width();
        let goes_second = |value| {
            self.immediate(value)
                .map_or(u8::from(self.is_loadable(value, width)), |_| 2)
        };
        let (cond, a, b) = if goes_second(a) > goes_second(b) {
            (cond.swapped(), b, a)
        } else {
            (cond, a, b)
        };
        match self.immediate(b) {
            Some(0) if matches!(cond, Cond::Eq | Cond::Ne) => self.against_zero(a, cc(cond)),
            Some(imm) => self.against_immediate(a, imm, cond),
            None => Test {
                comparison: Comparison::Subtract(width),
                a: Src::Opd(self.read(a)),
                b: self.reg_or_mem(b, width, Role::Use),
                cc: cc(cond),
            },
        }
    }

    /// Returns the test for `a cond imm`. If `a` is a narrow load, the comparison reads it from
    /// memory at its own width where that gives the same answer.
    fn against_immediate(&mut self, a: Value, imm: i32, cond: Cond) -> Test {
        if matches!(self.func[a], ir::Inst::Vector(..))
            && matches!(cond, Cond::Eq | Cond::Ne)
            && let Some(test) = self.test_lanes(a, imm, cc(cond))
        {
            return test;
        }
        let mut width = self.func.ty(a).width();
        if let Some((access, ..)) = self.whole_load(a) {
            // Both extensions preserve the unsigned order, but only sign extension the signed one.
            let extended = access.width.extend(imm as u64, access.signed) as i64;
            if extended == imm.into() && (access.signed || !cond.is_signed()) {
                width = access.width;
            }
        }
        let a = self.reg_or_mem(a, width, Role::Use);
        Test {
            comparison: Comparison::Subtract(width),
            a,
            b: Src::Imm(width.signed(imm as u64) as i32),
            cc: cc_against(cond, Src::Imm(imm)),
        }
    }

    /// Returns a test of `value` against zero, where `cc` is `Equal` or `NotEqual`. An `and` is
    /// folded into a `test`, at the narrowest width that its mask allows.
    fn against_zero(&mut self, value: Value, cc: Cc) -> Test {
        let Some(ir::Inst::Binary(BinaryOp::And, a, b)) = self.absorbable(value) else {
            return Test {
                cc,
                ..self.against_immediate(value, 0, Cond::Eq)
            };
        };
        let (width, b) = match self.immediate(b) {
            Some(mask @ 0..=0xff) => (Width::Byte, Src::Imm(i32::from(mask as i8))),
            Some(mask @ 0..) => (Width::Word, Src::Imm(mask)),
            _ => (self.func.ty(value).width(), self.reg_or_imm(b)),
        };
        Test {
            comparison: Comparison::And(width),
            a: self.reg_or_mem(a, width, Role::Use),
            b,
            cc,
        }
    }

    /// Sets `value` to 1 if `condition` is not zero, and otherwise to 0.
    pub(super) fn set(&mut self, value: impl Virtual, condition: Value) {
        let test = self.test(condition, false);
        let spare = test.cc.is_compound().then(|| self.spare(Class::Int));
        let dst = self.write(value);
        self.emit(X64::Set { test, dst, spare });
    }

    /// Selects a `select` that acts on the flags.
    pub(super) fn choose(&mut self, value: Value, condition: Value, then: Value, otherwise: Value) {
        let inst = X64::Select {
            width: self.func.ty(value).width(),
            otherwise: self.read(otherwise),
            then: self.read(then),
            test: self.plain_test(condition),
            dst: self.write_tied(value),
        };
        self.emit(inst);
    }

    /// Returns a test that one `cmov` can act on. It folds no load, so that the select needs at
    /// most four registers.
    fn plain_test(&mut self, condition: Value) -> Test {
        if let Some((cond @ (Cond::Eq | Cond::Ne), masked, zero)) = self.comparison(condition)
            && self.immediate(zero) == Some(0)
            && self.has_one_use(condition)
            && let Some(ir::Inst::Binary(BinaryOp::And, ..)) = self.absorbable(masked)
        {
            self.absorb_no_loads();
            return self.against_zero(masked, cc(cond));
        }
        let (cond, a, b) = match self.comparison(condition) {
            Some((cond @ (Cond::FloatLt | Cond::FloatLe), a, b)) => (cond, b, Some(a)),
            Some((cond, a, b)) if !cc(cond).is_compound() => (cond, a, Some(b)),
            _ => (Cond::Ne, condition, None),
        };
        let ty = self.func.ty(a);
        let a = Src::Opd(self.read(a));
        let subtract = Comparison::Subtract(ty.width());
        let (comparison, b) = match b {
            Some(b) if ty.is_float() => (Comparison::Float(ty), Src::Opd(self.read(b))),
            Some(b) if let Some(imm) = self.immediate(b) => (subtract, Src::Imm(imm)),
            Some(b) => {
                let b = self.operand(b, Role::Use, Constraint::Anywhere);
                (subtract, Src::Opd(b))
            }
            None => (subtract, Src::Imm(0)),
        };
        Test {
            comparison,
            a,
            b,
            cc: cc_against(cond, b),
        }
    }

    /// Selects a sum or a difference as `adc` or `sbb`, if a term is an unsigned comparison that
    /// leaves its result in the carry flag. Returns whether it has done so.
    pub(super) fn with_carry(&mut self, op: BinaryOp, value: Value, a: Value, b: Value) -> bool {
        if op == BinaryOp::Sub {
            return self.add_carry(AluOp::Sub, value, a, b);
        }
        self.add_carry(AluOp::Add, value, a, b) || self.add_carry(AluOp::Add, value, b, a)
    }

    fn add_carry(&mut self, op: AluOp, value: Value, a: Value, flag: Value) -> bool {
        let compared = match self.absorbable(flag) {
            Some(ir::Inst::Unary(ir::UnaryOp::ZeroExtend32, word)) => self.absorbable(word),
            inst => inst,
        };
        let Some(ir::Inst::Compare(Cond::Ult, x, y) | ir::Inst::Compare(Cond::Ugt, y, x)) =
            compared
        else {
            return false;
        };
        if self.func[x].is_constant() {
            return false;
        }
        let a = self.read(a);
        let test = Test {
            comparison: Comparison::Subtract(self.func.ty(x).width()),
            a: Src::Opd(self.read(x)),
            b: self.reg_or_imm(y),
            cc: Cc::Below,
        };
        let inst = X64::Carry {
            op,
            test,
            width: self.func.ty(value).width(),
            a,
            dst: self.write_tied(value),
        };
        self.emit(inst);
        true
    }
}
