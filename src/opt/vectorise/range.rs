//! How large a loop's integers can be, and so how narrow their lanes.

use super::lanes::Lanes;
use crate::ir::{BinaryOp, Inst, UnaryOp, Value, Width};
use crate::opt::induction::DEEPEST_SEARCH;

/// Of a value, taken as signed.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub least: i128,
    pub most: i128,
}

impl Range {
    pub fn whole(width: Width, is_signed: bool) -> Range {
        let least = if is_signed {
            -(1 << (width.bits() - 1))
        } else {
            0
        };
        Range {
            least,
            most: least + i128::from(width.mask()),
        }
    }

    fn spanning(values: impl IntoIterator<Item = i128> + Copy) -> Range {
        let all = || values.into_iter();
        Range {
            least: all().fold(i128::MAX, i128::min),
            most: all().fold(i128::MIN, i128::max),
        }
    }

    pub fn or(self, other: Range) -> Range {
        Range::spanning([self.least, self.most, other.least, other.most])
    }

    pub fn fits(self, width: Width, is_signed: bool) -> bool {
        let whole = Range::whole(width, is_signed);
        whole.least <= self.least && self.most <= whole.most
    }

    /// The narrowest lane that holds it: as signed if it may be negative, else as unsigned.
    pub fn width(self) -> Width {
        let fitting = Width::ALL
            .into_iter()
            .find(|&it| self.fits(it, self.least < 0));
        fitting.unwrap_or(Width::Long)
    }

    pub fn is_flag(self) -> bool {
        self.least >= 0 && self.most <= 1
    }

    /// All that has no more bits than it does.
    fn filled(self) -> Range {
        let bits = i128::BITS - self.most.max(!self.least).max(0).leading_zeros();
        Range {
            least: if self.least < 0 { -(1 << bits) } else { 0 },
            most: (1 << bits) - 1,
        }
    }
}

/// An instruction outside the loop counts as this many levels of a search, since few are worth a look.
const OUTER_LEVELS: u32 = DEEPEST_SEARCH / 5;

impl Lanes<'_> {
    pub(super) fn range(&mut self, value: Value) -> Range {
        self.range_within(value, DEEPEST_SEARCH)
    }

    fn range_within(&mut self, value: Value, depth: u32) -> Range {
        let value = self.chosen(value);
        if let Some(&known) = self.ranges.get(&value) {
            return known;
        }
        let width = self.func().ty(value).width();
        let is_inside = self.induction.is_inside(value);
        let depth = depth.checked_sub(if is_inside { 1 } else { OUTER_LEVELS });
        let derived = depth
            .filter(|_| !self.func().ty(value).is_float())
            .and_then(|it| self.derive(value, width, it));
        let range = derived
            .filter(|it| it.fits(width, true))
            .unwrap_or(Range::whole(width, true));
        *self.ranges.entry(value).or_insert(range)
    }

    fn derive(&mut self, value: Value, width: Width, depth: u32) -> Option<Range> {
        use BinaryOp::*;
        let of = |this: &mut Self, it| this.range_within(it, depth);
        Some(match self.func()[value] {
            Inst::Bits(bits) => Range::spanning([width.signed(bits).into()]),
            Inst::Compare(..) => Range { least: 0, most: 1 },
            Inst::Load { access, .. } => Range::whole(access.width, access.signed),
            Inst::Select(_, a, b) => of(self, a).or(of(self, b)),
            Inst::Unary(op, a) => match (op, op.extension(), of(self, a)) {
                (_, Some((from, is_signed)), a) if !a.fits(from, is_signed) => {
                    Range::whole(from, is_signed)
                }
                (UnaryOp::Truncate, _, a) | (_, Some(_), a) => a,
                (UnaryOp::Neg, _, a) => Range::spanning([-a.least, -a.most]),
                (UnaryOp::Abs, _, a) => Range {
                    least: 0,
                    most: a.most.max(-a.least),
                },
                _ => return None,
            },
            Inst::Binary(op, a, b) => {
                let count = self.func().as_bits(b).map(|it| it as u32 % width.bits());
                let (a, b) = (of(self, a), of(self, b));
                let corners = |combine: fn(i128, i128) -> i128| {
                    Range::spanning(
                        [
                            (a.least, b.least),
                            (a.least, b.most),
                            (a.most, b.least),
                            (a.most, b.most),
                        ]
                        .map(|(a, b)| combine(a, b)),
                    )
                };
                match (op, count) {
                    (Add, _) => corners(|a, b| a + b),
                    (Sub, _) => corners(|a, b| a - b),
                    (Mul, _) => corners(|a, b| a * b),
                    (Min, _) => corners(i128::min),
                    (Max, _) => corners(i128::max),
                    (And | UMin, _) if a.least >= 0 || b.least >= 0 => {
                        let most = [a, b]
                            .into_iter()
                            .filter(|it| it.least >= 0)
                            .map(|it| it.most)
                            .min()?;
                        Range { least: 0, most }
                    }
                    (UMin | UMax, _) => a.or(b),
                    (And | Or | Xor, _) => a.or(b).filled(),
                    (Shl, Some(count)) => Range::spanning([a.least << count, a.most << count]),
                    (Shr, Some(count)) if a.least < 0 => Range {
                        least: 0,
                        most: (width.mask() >> count).into(),
                    },
                    (Shr | Sar, Some(count)) => {
                        Range::spanning([a.least >> count, a.most >> count])
                    }
                    (Shr | Sar, None) if op == Sar || a.least >= 0 => a.or(Range::spanning([0])),
                    (URem, _) if b.least > 0 => Range {
                        least: 0,
                        most: b.most - 1,
                    },
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// The widest element that goes into a value. Narrower lanes would have to be packed first.
    pub(super) fn floor(&mut self, value: Value) -> Width {
        self.floor_within(value, DEEPEST_SEARCH)
    }

    fn floor_within(&mut self, value: Value, depth: u32) -> Width {
        let value = self.chosen(value);
        if let Some(&known) = self.floors.get(&value) {
            return known;
        }
        let inst = self.func()[value];
        let floor = match inst {
            _ if self.linear(value).is_some() => self.narrowest,
            Inst::Load { access, .. } => access.width,
            _ if self.func().ty(value).is_float() => self.func().ty(value).width(),
            // Words are a safe guess: any value can be computed in lanes that are wider than it needs.
            _ if depth == 0 => Width::Word,
            mut inst => {
                let mut floor = self.narrowest;
                inst.for_each_inline_operand(|it| {
                    floor = floor.max(self.floor_within(*it, depth - 1))
                });
                floor
            }
        };
        *self.floors.entry(value).or_insert(floor)
    }

    /// The lanes in which a value is best computed whole. Wider ones are filled from those.
    pub(super) fn home(&mut self, value: Value) -> Width {
        self.floor(value).max(self.range(value).width())
    }
}
