//! Intervals of integers, for the passes that do value range analysis.

use crate::ir::{Cond, Width};

/// The integers from `least` to `most`, both included. It is empty if `least` is the greater.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub least: i128,
    pub most: i128,
}

impl Range {
    pub fn new(least: i128, most: i128) -> Range {
        Range { least, most }
    }

    /// Returns all the values of an integer type.
    pub fn whole(width: Width, is_signed: bool) -> Range {
        let least = -(i128::from(is_signed) << (width.bits() - 1));
        Range::new(least, least + i128::from(width.mask()))
    }

    /// Returns the smallest range that holds both.
    pub fn or(self, other: Range) -> Range {
        Range::new(self.least.min(other.least), self.most.max(other.most))
    }

    /// Returns the intersection.
    fn and(self, other: Range) -> Range {
        Range::new(self.least.max(other.least), self.most.min(other.most))
    }

    /// Returns the range of `op(a, b)`, for an `op` that has its extremes at the ends of its
    /// operands' ranges.
    pub fn combine(self, other: Range, op: fn(i128, i128) -> i128) -> Range {
        let with = |a| {
            let [x, y] = [op(a, other.least), op(a, other.most)];
            Range::new(x.min(y), x.max(y))
        };
        with(self.least).or(with(self.most))
    }

    fn contains(self, number: i128) -> bool {
        self.least <= number && number <= self.most
    }

    /// Whether an integer type holds the whole range.
    pub fn fits(self, width: Width, is_signed: bool) -> bool {
        let whole = Range::whole(width, is_signed);
        whole.least <= self.least && self.most <= whole.most
    }

    /// Returns the narrowest width that holds the range: as signed if it has negative numbers, and
    /// otherwise as unsigned.
    pub fn width(self) -> Width {
        let fits = |&width: &Width| self.fits(width, self.least < 0);
        Width::ALL.into_iter().find(fits).unwrap_or(Width::Long)
    }
}

/// What comparisons with constants have shown about an integer.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    width: Width,
    /// Its range when it is read as unsigned, and its range when it is read as signed.
    ranges: [Range; 2],
}

impl Bounds {
    /// Returns the bounds of an integer about which nothing is known.
    pub fn whole(width: Width) -> Bounds {
        let ranges = [Range::whole(width, false), Range::whole(width, true)];
        Bounds { width, ranges }
    }

    /// Reads a constant as unsigned and as signed.
    fn readings(self, bits: u64) -> [i128; 2] {
        let width = self.width;
        [(bits & width.mask()).into(), width.signed(bits).into()]
    }

    /// Narrows the bounds, given that the value stands in relation `cond` to a constant.
    pub fn limited(mut self, cond: Cond, bits: u64) -> Bounds {
        let order = usize::from(cond.is_signed());
        let constant = self.readings(bits)[order];
        let range = &mut self.ranges[order];
        match cond.unsigned() {
            Cond::Ult => range.most = range.most.min(constant - 1),
            Cond::Ule => range.most = range.most.min(constant),
            Cond::Ugt => range.least = range.least.max(constant + 1),
            Cond::Uge => range.least = range.least.max(constant),
            Cond::Eq => *range = range.and(Range::new(constant, constant)),
            _ => {
                range.least += i128::from(range.least == constant);
                range.most -= i128::from(range.most == constant);
            }
        }
        // If the top bit is known to be clear, the two readings are the same number.
        let [unsigned, signed] = self.ranges;
        if signed.least >= 0 || unsigned.most >> (self.width.bits() - 1) == 0 {
            self.ranges = [unsigned.and(signed); 2];
        }
        self
    }

    /// Returns the bounds after adding a constant. A reading in which the sum may wrap becomes
    /// unknown.
    pub fn moved(self, bits: u64) -> Bounds {
        let distance = self.readings(bits)[1];
        let mut result = Bounds::whole(self.width);
        for (whole, range) in result.ranges.iter_mut().zip(self.ranges) {
            let moved = Range::new(range.least + distance, range.most + distance);
            if moved.least >= whole.least && moved.most <= whole.most {
                *whole = moved;
            }
        }
        result
    }

    /// Returns the result of a comparison with a constant, if it is the same for every value in
    /// bounds.
    pub fn decide(self, cond: Cond, bits: u64) -> Option<bool> {
        let is_impossible = |cond| {
            let ranges = self.limited(cond, bits).ranges;
            ranges.iter().any(|it| it.least > it.most)
        };
        if is_impossible(cond) {
            Some(false)
        } else {
            is_impossible(cond.negated()?).then_some(true)
        }
    }

    /// Returns the least value in one reading, and the distance from it to the greatest. Empty
    /// bounds give `None`.
    pub fn start_and_length(self, is_signed: bool) -> Option<(u64, u64)> {
        let Range { least, most } = self.ranges[usize::from(is_signed)];
        Some((least as u64, u64::try_from(most - least).ok()?))
    }

    /// Lists the values in bounds as signed numbers, if there are no more than `limit`.
    pub fn members(self, limit: i128) -> Option<impl Iterator<Item = i64>> {
        let range = self.ranges.iter().find(|it| it.most - it.least < limit)?;
        let is_within = move |&bits: &u64| {
            let [unsigned, signed] = self.readings(bits);
            self.ranges[0].contains(unsigned) && self.ranges[1].contains(signed)
        };
        let candidates = (range.least..=range.most).map(|it| it as u64);
        Some(
            candidates
                .filter(is_within)
                .map(move |bits| self.width.signed(bits)),
        )
    }
}
