//! Finds the operations that plain IL has to spell out.

use super::Simplifier;
use crate::ir::BinaryOp::*;
use crate::ir::{Cond, Inst, Overflow, Ty, UnaryOp, Value, fold};

const LOW_HALF: u64 = 0xffff_ffff;

/// The product of halves of two longs: for each, itself and whether the upper half is meant.
type Partial = [(Value, bool); 2];

impl Simplifier<'_> {
    /// A choice that is a minimum, a maximum or a magnitude.
    pub(super) fn extreme(&mut self, test: Value, then: Value, otherwise: Value) -> Option<Value> {
        let Inst::Compare(cond, a, b) = self.func[test] else {
            return None;
        };
        let (if_less, if_greater) = match cond {
            Cond::Slt | Cond::Sle | Cond::Ult | Cond::Ule => (then, otherwise),
            Cond::Sgt | Cond::Sge | Cond::Ugt | Cond::Uge => (otherwise, then),
            _ => return None,
        };
        let (least, greatest) = if cond.is_signed() {
            (Min, Max)
        } else {
            (UMin, UMax)
        };
        Some(match (if_less, if_greater) {
            pair if pair == (a, b) => self.binary(least, a, b),
            pair if pair == (b, a) => self.binary(greatest, a, b),
            _ if cond.is_signed()
                && self.func.as_bits(b) == Some(0)
                && if_greater == a
                && self.func[if_less] == Inst::Unary(UnaryOp::Neg, a) =>
            {
                self.unary(UnaryOp::Abs, self.func.ty(a), a)
            }
            _ => return None,
        })
    }

    pub(super) fn decide_overflow(&self, overflow: Overflow, a: Value, b: Value) -> Option<bool> {
        let at_most = || {
            fold::overflows(
                overflow,
                self.func.ty(a),
                self.possible(a),
                self.possible(b),
            )
        };
        let is_monotonic = overflow.op != Sub
            && (!overflow.is_signed || self.is_non_negative(a) && self.is_non_negative(b));
        match (self.func.as_bits(a), self.func.as_bits(b)) {
            (Some(_), Some(_)) => Some(at_most()),
            (_, Some(0)) => Some(false),
            _ => (is_monotonic && !at_most()).then_some(false),
        }
    }

    /// The predicate that a branch's condition spells out.
    pub(super) fn overflow_test(&mut self, condition: Value) -> Option<Value> {
        let func = &*self.func;
        let Inst::Compare(cond, left, right) = func[condition] else {
            return None;
        };
        let operands = |value, wanted| match func[value] {
            Inst::Binary(op, a, b) if op == wanted => vec![(a, b), (b, a)],
            _ => Vec::new(),
        };
        let narrow = |value| match func[value] {
            Inst::Unary(UnaryOp::SignExtend32, word) => Some(word),
            _ => None,
        };
        let (op, is_signed, a, b) = match (cond, func[left], func[right]) {
            // `a + b < a`
            (Cond::Ugt, _, Inst::Binary(Add, a, b)) if left == a || left == b => (Add, false, a, b),
            // `((s ^ a) & (s ^ b)) < 0` for a sum, and `((s ^ a) & (a ^ b)) < 0` for a difference.
            (Cond::Slt, Inst::Binary(And, ..), Inst::Bits(0)) => operands(left, And)
                .into_iter()
                .find_map(|(first, second)| {
                    operands(first, Xor)
                        .into_iter()
                        .find_map(|(result, a)| match func[result] {
                            Inst::Binary(Add, ..) => operands(result, Add)
                                .into_iter()
                                .find(|&(x, b)| {
                                    x == a && operands(second, Xor).contains(&(result, b))
                                })
                                .map(|(a, b)| (Add, true, a, b)),
                            Inst::Binary(Sub, x, b)
                                if x == a && operands(second, Xor).contains(&(a, b)) =>
                            {
                                Some((Sub, true, a, b))
                            }
                            _ => None,
                        })
                })?,
            // Words are combined as longs, and the result differs from its own low word.
            (
                Cond::Ne,
                Inst::Binary(op @ (Add | Sub | Mul), a, b),
                Inst::Unary(UnaryOp::SignExtend32, low),
            ) => {
                let (a, b) = (narrow(a)?, narrow(b)?);
                let is_own = func[low] == Inst::Binary(op, a, b)
                    || op != Sub && func[low] == Inst::Binary(op, b, a);
                is_own.then_some((op, true, a, b))?
            }
            _ => return None,
        };
        Some(self.make(Inst::Overflows(Overflow { op, is_signed }, a, b), Ty::Word))
    }

    /// The upper half of a product, summed from the four products of halves.
    ///
    /// It is `hh + (hl + lh + (ll >> 32) >> 32)`, where the inner sum would overflow. So it is added
    /// up in pieces, each of which gives its upper half to the total and its lower one to the next.
    pub(super) fn high_product(&mut self, a: Value, b: Value) -> Option<Value> {
        let is_term = |it| matches!(self.func[it], Inst::Binary(Add | Mul | Shr, ..));
        (is_term(a)
            && is_term(b)
            && [a, b]
                .iter()
                .any(|&it| matches!(self.func[it], Inst::Binary(Add, ..))))
        .then_some(())?;
        let mut terms = self.summands(&[a, b])?;
        let top = terms.iter().position(|&it| self.partial(it).is_some())?;
        let [(x, true), (y, true)] = self.partial(terms.swap_remove(top))? else {
            return None;
        };
        let mut pieces = terms
            .into_iter()
            .map(|it| self.half(it).filter(|it| it.1).map(|it| it.0))
            .collect::<Option<Vec<_>>>()?;
        let mut wanted = vec![
            [(x, true), (y, false)],
            [(x, false), (y, true)],
            [(x, false), (y, false)],
        ];
        for piece in pieces.clone() {
            let mut whole_products = 0;
            for term in self.summands(&[piece])? {
                let (partial, is_lowest) = match self.half(term) {
                    Some((earlier, false)) => {
                        pieces.swap_remove(pieces.iter().position(|&it| it == earlier)?);
                        continue;
                    }
                    Some((product, true)) => (self.partial(product)?, true),
                    None => (self.partial(term)?, false),
                };
                whole_products += u32::from(!is_lowest);
                (is_lowest == partial.iter().all(|it| !it.1) && whole_products <= 1)
                    .then_some(())?;
                wanted.swap_remove(
                    wanted
                        .iter()
                        .position(|&[p, q]| partial == [p, q] || partial == [q, p])?,
                );
            }
        }
        (wanted.is_empty() && pieces.len() == 1).then(|| self.binary(UMulHigh, x, y))
    }

    /// The terms of a sum, if there are few.
    fn summands(&self, roots: &[Value]) -> Option<Vec<Value>> {
        let mut terms = roots.to_vec();
        while let Some((at, a, b)) =
            terms
                .iter()
                .enumerate()
                .find_map(|(at, &it)| match self.func[it] {
                    Inst::Binary(Add, a, b) => Some((at, a, b)),
                    _ => None,
                })
        {
            (terms.len() < 4).then_some(())?;
            terms[at] = a;
            terms.push(b);
        }
        Some(terms)
    }

    fn half(&self, value: Value) -> Option<(Value, bool)> {
        match self.with_constant(value)? {
            (Shr, whole, 32) => Some((whole, true)),
            (And, whole, LOW_HALF) => Some((whole, false)),
            _ => None,
        }
    }

    fn partial(&self, value: Value) -> Option<Partial> {
        let Inst::Binary(Mul, a, b) = self.func[value] else {
            return None;
        };
        Some([self.half(a)?, self.half(b)?])
    }
}
