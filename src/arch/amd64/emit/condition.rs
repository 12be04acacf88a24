//! Emits comparisons, and the instructions that turn the flags into a value.

use super::super::arg::Arg;
use super::super::form;
use super::super::inst::{Cc, Comparison, Test};
use super::super::packed::PTEST;
use super::{Emitter, Flags, mentions, word};
use crate::arch::wide;
use crate::codegen::regalloc::Location;
use crate::ir::Width;
use crate::machine::{Class, PReg, Size};

impl Emitter<'_> {
    /// Returns the two real operands of a test.
    fn compared(&mut self, test: Test, operands: &[Location]) -> [Arg; 2] {
        let width = match test.comparison {
            Comparison::Subtract(width) | Comparison::And(width) => width,
            Comparison::Float(ty) => ty.width(),
            Comparison::KeptFlags | Comparison::Vectors => Width::Word,
        };
        [test.a, test.b].map(|src| self.arg(src, width, operands))
    }

    /// Returns whether the arithmetic that made `a` has left the flag that `test` reads as comparing
    /// `a` with `b` would.
    fn has_flags_of_arithmetic(&self, test: Test, a: Arg, b: Arg) -> bool {
        let (Comparison::Subtract(_), Arg::Reg(..)) = (test.comparison, a) else {
            return false;
        };
        match (self.flags, b, test.cc) {
            (Flags::Sum(sum, term), _, Cc::Below | Cc::AboveOrEqual) => (sum, term) == (a, b),
            (
                Flags::Result(result) | Flags::Sum(result, _),
                Arg::Imm(0, _),
                Cc::Equal | Cc::NotEqual | Cc::Sign | Cc::NoSign,
            ) => result == a,
            _ => false,
        }
    }

    /// Sets the flags for `test`, unless they are known to be right already.
    pub(super) fn compare(&mut self, test: Test, operands: &[Location]) {
        let [a, b] = self.compared(test, operands);
        match (test.comparison, a, b) {
            (Comparison::KeptFlags, ..) => return self.flags = Flags::Unknown,
            _ if self.flags == Flags::Compared(test.comparison, a, b) => {}
            _ if self.has_flags_of_arithmetic(test, a, b) => return,
            (Comparison::Subtract(width), Arg::Reg(..), Arg::Imm(0, _)) => {
                self.apply(&form::TEST, width, a, a);
            }
            (Comparison::Subtract(width), ..) => self.apply(&form::CMP, width, a, b),
            (Comparison::And(width), ..) => self.apply(&form::TEST, width, a, b),
            (Comparison::Vectors, ..) => {
                self.packed(&PTEST, Size::V128, [Some(a), None, Some(b)], None)
            }
            (Comparison::Float(ty), ..) => self.put(form::UCOMI[wide(ty.width())], &[a, b]),
        }
        self.flags = Flags::Compared(test.comparison, a, b);
    }

    /// Sets `dst` to 1 if `test` holds, and otherwise to 0. A compound condition also sets `spare`,
    /// and joins the two with `and` or `or`.
    ///
    /// ```text
    /// xor dst, dst; cmp b, a; setcc dst
    /// cmp b, a; setcc dst; movzbl dst, dst     if the comparison reads dst, or is not needed
    /// ```
    pub(super) fn set(
        &mut self,
        test: Test,
        dst: PReg,
        spare: Option<PReg>,
        operands: &[Location],
    ) {
        let byte = |reg| Arg::Reg(reg, Width::Byte);
        let [a, b] = self.compared(test, operands);
        let is_cleared_later =
            mentions(a, dst) || mentions(b, dst) || self.has_flags_of_arithmetic(test, a, b);
        if !is_cleared_later {
            self.clear(dst);
        }
        self.compare(test, operands);
        if let Some(spare) = spare {
            let (first, second, join) = match test.cc {
                Cc::FloatEqual => (Cc::Equal, Cc::NoParity, &form::AND),
                _ => (Cc::NotEqual, Cc::Parity, &form::OR),
            };
            self.put(form::set(first), &[byte(dst)]);
            self.put(form::set(second), &[byte(spare)]);
            self.apply(join, Width::Byte, byte(dst), byte(spare));
        } else {
            self.put(form::set(test.cc), &[byte(dst)]);
        }
        if is_cleared_later {
            let movzbl = form::ZERO_EXTEND[Width::Byte as usize];
            self.put(movzbl, &[word(dst), byte(dst)]);
        }
    }

    /// Emits `mov otherwise, dst; cmovcc then, dst`, on flags that are already set. If `dst` holds
    /// `then`, the condition is negated instead. Floats have no `cmov`, so a branch skips their move.
    pub(super) fn select(&mut self, cc: Cc, width: Width, dst: PReg, then: PReg, otherwise: PReg) {
        let flags = self.flags;
        let (cc, then, otherwise) = if dst == then {
            (cc.negated(), otherwise, then)
        } else {
            (cc, then, otherwise)
        };
        self.start_from(dst, otherwise, width);
        if dst.class() == Class::Float {
            self.unless(cc.negated(), |this| this.start_from(dst, then, width));
        } else {
            let args = [dst, then].map(|reg| Arg::Reg(reg, width));
            self.put(form::cmov(cc, width), &args);
        }
        // Neither move changes the flags, so a further select on the same test need not compare.
        if matches!(flags, Flags::Compared(_, a, b) if !mentions(a, dst) && !mentions(b, dst)) {
            self.flags = flags;
        }
    }
}
