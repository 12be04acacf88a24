//! The range that comparisons with constants leave for an integer.

use crate::ir::{Cond, Width};

/// The least and greatest that a value can be, taken as unsigned and as signed.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    width: Width,
    ranges: [(i128, i128); 2],
}

impl Bounds {
    pub fn whole(width: Width) -> Bounds {
        let half = 1 << (width.bits() - 1);
        Bounds {
            width,
            ranges: [(0, 2 * half - 1), (-half, half - 1)],
        }
    }

    fn readings(self, bits: u64) -> [i128; 2] {
        [
            (bits & self.width.mask()).into(),
            self.width.signed(bits).into(),
        ]
    }

    /// What is left of these where the value stands in `cond` to a constant.
    pub fn limited(mut self, cond: Cond, bits: u64) -> Bounds {
        let order = usize::from(cond.is_signed());
        let (constant, (least, most)) = (self.readings(bits)[order], &mut self.ranges[order]);
        match cond.unsigned() {
            Cond::Ult => *most = (*most).min(constant - 1),
            Cond::Ule => *most = (*most).min(constant),
            Cond::Ugt => *least = (*least).max(constant + 1),
            Cond::Uge => *least = (*least).max(constant),
            Cond::Eq => (*least, *most) = ((*least).max(constant), (*most).min(constant)),
            _ => {
                (*least, *most) = (
                    *least + i128::from(*least == constant),
                    *most - i128::from(*most == constant),
                )
            }
        }
        // Where the top bit is clear, the two orders are one.
        let [unsigned, signed] = self.ranges;
        if signed.0 >= 0 || unsigned.1 >> (self.width.bits() - 1) == 0 {
            self.ranges = [(unsigned.0.max(signed.0), unsigned.1.min(signed.1)); 2];
        }
        self
    }

    /// The bounds after adding a constant. An order in which that may wrap is lost.
    pub fn moved(self, bits: u64) -> Bounds {
        let (distance, mut result) = (self.readings(bits)[1], Bounds::whole(self.width));
        for (whole, (least, most)) in result.ranges.iter_mut().zip(self.ranges) {
            if least + distance >= whole.0 && most + distance <= whole.1 {
                *whole = (least + distance, most + distance);
            }
        }
        result
    }

    /// How a comparison with a constant comes out, if it is the same for every value in bounds.
    pub fn decide(self, cond: Cond, bits: u64) -> Option<bool> {
        let is_impossible = |cond| {
            self.limited(cond, bits)
                .ranges
                .iter()
                .any(|(least, most)| least > most)
        };
        if is_impossible(cond) {
            Some(false)
        } else {
            is_impossible(cond.negated()?).then_some(true)
        }
    }

    /// In the signed order or the other: the least value, and how far beyond it the greatest is.
    pub fn extent(self, is_signed: bool) -> Option<(u64, u64)> {
        let (least, most) = self.ranges[usize::from(is_signed)];
        Some((least as u64, u64::try_from(most - least).ok()?))
    }

    /// The values in bounds, as signed numbers, if there are no more than `limit`.
    pub fn members(self, limit: i128) -> Option<impl Iterator<Item = i64>> {
        let &(least, most) = self
            .ranges
            .iter()
            .find(|(least, most)| most - least < limit)?;
        let is_within = move |&bits: &u64| {
            self.readings(bits)
                .iter()
                .zip(self.ranges)
                .all(|(it, (least, most))| (least..=most).contains(it))
        };
        Some(
            (least..=most)
                .map(|it| it as u64)
                .filter(is_within)
                .map(move |bits| self.width.signed(bits)),
        )
    }
}
