//! Value range analysis for the vectoriser: finds how large a loop's integers can be, and so how
//! narrow their lanes.

use super::lanes::Lanes;
use crate::ir::{BinaryOp, Inst, UnaryOp, Value, Width};
use crate::opt::bounds::Range;
use crate::opt::induction::DEEPEST_SEARCH;

/// An instruction outside the loop uses up this many levels of the search depth, so that the search
/// does not go far outside the loop.
const OUTER_LEVELS: u32 = DEEPEST_SEARCH / 5;

impl Lanes<'_> {
    /// Returns the range of a value, read as signed.
    pub(super) fn range(&mut self, value: Value) -> Range {
        self.range_within(value, DEEPEST_SEARCH)
    }

    /// Does the work of `range`, through at most `depth` levels of operands.
    fn range_within(&mut self, value: Value, depth: u32) -> Range {
        let value = self.chosen(value);
        if let Some(&known) = self.ranges.get(&value) {
            return known;
        }
        let width = self.func().ty(value).width();
        let is_inside = self.induction.is_inside(value);
        let levels = if is_inside { 1 } else { OUTER_LEVELS };
        let mut range = Range::whole(width, true);
        // A result that does not fit its type may have wrapped.
        if depth >= levels
            && !self.func().ty(value).is_float()
            && let Some(derived) = self.derive(value, width, depth - levels)
            && derived.fits(width, true)
        {
            range = derived;
        }
        *self.ranges.entry(value).or_insert(range)
    }

    /// Returns the range that an instruction's result would have if it could not wrap.
    fn derive(&mut self, value: Value, width: Width, depth: u32) -> Option<Range> {
        use BinaryOp::*;
        let of = |this: &mut Self, it| this.range_within(it, depth);
        Some(match self.func()[value] {
            Inst::Bits(bits) => Range::new(width.signed(bits).into(), width.signed(bits).into()),
            Inst::Compare(..) => Range::new(0, 1),
            Inst::Load { access, .. } => Range::whole(access.width, access.signed),
            Inst::Select(_, a, b) => of(self, a).or(of(self, b)),
            Inst::Unary(op, a) => match (op, op.extension(), of(self, a)) {
                (_, Some((from, is_signed)), a) if !a.fits(from, is_signed) => {
                    Range::whole(from, is_signed)
                }
                (UnaryOp::Truncate, _, a) | (_, Some(_), a) => a,
                (UnaryOp::Neg, _, a) => Range::new(-a.most, -a.least),
                (UnaryOp::Abs, _, a) => Range::new(0, a.most.max(-a.least)),
                _ => return None,
            },
            Inst::Binary(op, a, b) => {
                let count = self.func().as_bits(b).map(|it| it as u32 % width.bits());
                let a = of(self, a);
                let b = of(self, b);
                match (op, count) {
                    (Add, _) => a.combine(b, |a, b| a + b),
                    (Sub, _) => a.combine(b, |a, b| a - b),
                    (Mul, _) => a.combine(b, |a, b| a * b),
                    (Min, _) => a.combine(b, i128::min),
                    (Max, _) => a.combine(b, i128::max),
                    (And | UMin, _) if a.least >= 0 && b.least >= 0 => {
                        Range::new(0, a.most.min(b.most))
                    }
                    (And | UMin, _) if a.least >= 0 => Range::new(0, a.most),
                    (And | UMin, _) if b.least >= 0 => Range::new(0, b.most),
                    (UMin | UMax, _) => a.or(b),
                    (And | Or | Xor, _) => {
                        // The result has no more bits than the wider operand.
                        let Range { least, most } = a.or(b);
                        let limit = 1 << (i128::BITS - most.max(!least).max(0).leading_zeros());
                        Range::new(if least < 0 { -limit } else { 0 }, limit - 1)
                    }
                    (Shl, Some(count)) => Range::new(a.least << count, a.most << count),
                    (Shr, Some(count)) if a.least < 0 => {
                        Range::new(0, (width.mask() >> count).into())
                    }
                    (Shr | Sar, Some(count)) => Range::new(a.least >> count, a.most >> count),
                    (Shr | Sar, None) if op == Sar || a.least >= 0 => a.or(Range::new(0, 0)),
                    (URem, _) if b.least > 0 => Range::new(0, b.most - 1),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// Returns the width of the widest array element that goes into a value. To compute it in
    /// narrower lanes, those elements would first have to be packed.
    pub(super) fn element_width(&mut self, value: Value) -> Width {
        self.element_width_within(value, DEEPEST_SEARCH)
    }

    /// Does the work of `element_width`, through at most `depth` levels of operands.
    fn element_width_within(&mut self, value: Value, depth: u32) -> Width {
        let value = self.chosen(value);
        if let Some(&known) = self.element_widths.get(&value) {
            return known;
        }
        let inst = self.func()[value];
        let element = match inst {
            // A value with a constant step is not built from array elements, so it sets no lower
            // limit.
            _ if self.linear(value).is_some() => self.narrowest,
            Inst::Load { access, .. } => access.width,
            _ if self.func().ty(value).is_float() => self.func().ty(value).width(),
            // Words are a safe guess: any value can be computed in lanes that are wider than it
            // needs.
            _ if depth == 0 => Width::Word,
            mut inst => {
                let mut element = self.narrowest;
                inst.for_each_inline_operand(|it| {
                    element = element.max(self.element_width_within(*it, depth - 1))
                });
                element
            }
        };
        *self.element_widths.entry(value).or_insert(element)
    }

    /// Returns the narrowest lanes that hold all of a value and need no packing. A use that needs
    /// wider lanes computes the value at this width and extends it.
    pub(super) fn natural_width(&mut self, value: Value) -> Width {
        self.element_width(value).max(self.range(value).width())
    }
}
