//! The vector operations of the IL, and the operands that are most likely to show a fault in them.

use std::fmt;
use std::sync::LazyLock;

/// The type of a vector's elements, by its suffix.
#[derive(Clone, Copy, PartialEq)]
pub struct Lane(pub char);

impl fmt::Display for Lane {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Lane {
    pub const ALL: [Lane; 6] = [
        Lane('b'),
        Lane('h'),
        Lane('w'),
        Lane('l'),
        Lane('s'),
        Lane('d'),
    ];
    pub const INTEGERS: [Lane; 4] = *Lane::ALL.first_chunk().unwrap();
    pub const FLOATS: [Lane; 2] = *Lane::ALL.last_chunk().unwrap();

    pub fn size(self) -> usize {
        match self.0 {
            'b' => 1,
            'h' => 2,
            'w' | 's' => 4,
            _ => 8,
        }
    }

    pub fn bits(self) -> usize {
        8 * self.size()
    }

    pub fn count(self) -> usize {
        16 / self.size()
    }

    pub fn is_float(self) -> bool {
        Lane::FLOATS.contains(&self)
    }

    /// Returns the lane of the same kind that is twice as wide.
    pub fn doubled(self) -> Lane {
        match self.0 {
            'b' => Lane('h'),
            'h' => Lane('w'),
            'w' => Lane('l'),
            _ => Lane('d'),
        }
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Returns the vector whose lane `n` has the low bits of `bits(n)`.
    pub fn join(self, mut bits: impl FnMut(usize) -> u64) -> u128 {
        let placed = |index| u128::from(bits(index) & self.mask()) << (index * self.bits());
        (0..self.count()).map(placed).sum()
    }

    /// Returns the instruction that gives a constant vector. Floats are written as their bits.
    pub fn literal(self, vector: u128) -> String {
        let lane = |index| ((vector >> (index * self.bits())) as u64 & self.mask()) as i64;
        if vector == self.join(|_| vector as u64) {
            return format!("splat.{self} {}", lane(0));
        }
        let lanes = Vec::from_iter((0..self.count()).map(|index| lane(index).to_string()));
        format!("lanes.{self} {}", lanes.join(", "))
    }

    /// Returns the bits of a number in this lane.
    pub fn number(self, number: f64) -> u64 {
        match self.0 {
            's' => (number as f32).to_bits().into(),
            'd' => number.to_bits(),
            _ => number as i64 as u64 & self.mask(),
        }
    }

    /// Returns the bits of the values at which an operation changes its behaviour.
    pub fn edges(self) -> &'static [u64] {
        static EDGES: LazyLock<[Vec<u64>; 6]> = LazyLock::new(|| {
            Lane::ALL.map(|lane| match lane.is_float() {
                true => lane.float_edges(),
                false => lane.integer_edges(),
            })
        });
        &EDGES[Lane::ALL.iter().position(|&it| it == self).unwrap()]
    }

    fn integer_edges(self) -> Vec<u64> {
        let (least, half) = (1_u64 << (self.bits() - 1), 1_u64 << (self.bits() / 2));
        let mut edges = vec![0, 1, 2, u64::MAX, u64::MAX - 1, 0x1234_5678_9abc_def5];
        // Sums saturate at these.
        edges.extend([least, least + 1, least - 1, least / 2, least / 2 * 3]);
        // Narrowing clamps at these. For bytes they include the last index of a swizzle.
        edges.extend([half - 1, half, half / 2 - 1, half / 2]);
        edges.extend([half / 2, half / 2 + 1].map(u64::wrapping_neg));
        // These lie halfway between two floats, or just beyond that.
        match self.0 {
            'w' => edges.extend([(1 << 24) + 1, (1 << 24) + 3, least + 128, least + 129]),
            'l' => edges.extend([(1 << 53) + 1, (1 << 53) + 3, least + 1024, least + 1025]),
            _ => {}
        }
        edges.iter().map(|bits| bits & self.mask()).collect()
    }

    fn float_edges(self) -> Vec<u64> {
        let limit = 2_f64.powi(self.bits() as i32);
        let last_tie = if self.0 == 's' {
            8388607.5
        } else {
            4503599627370495.5
        };
        let sizes = [
            0.0,
            0.5,
            1.0,
            1.5,
            2.5,
            last_tie,
            limit / 2.0,
            f64::INFINITY,
        ];
        let sign = 1 << (self.bits() - 1);
        let signed = |size| [self.number(size), self.number(size) | sign];
        let mut edges = Vec::from_iter(sizes.into_iter().flat_map(signed));
        // The neighbours of a tie, of the limits of conversions, and of infinity.
        let below = [0.5, limit / 2.0, -limit / 2.0, limit, f64::INFINITY];
        edges.extend(below.map(|it| self.number(it) - 1));
        edges.extend([
            self.number(-limit / 2.0) + 1,
            self.number(limit),
            self.number(-0.3),
        ]);
        // Subnormals, and NaNs: without a payload, with one, and signalling.
        let (nan, infinity) = (self.number(f64::NAN), self.number(f64::INFINITY));
        edges.extend([1, sign | ((nan - infinity) * 2 - 1)]);
        edges.extend([nan, sign | nan | 0x1234, infinity | 1]);
        if self.0 == 'd' {
            // As singles these are a tie, an overflow by rounding, and a subnormal.
            let tie = 1.0 + 2_f64.powi(-24);
            let too_large = f64::from(f32::MAX) + 2_f64.powi(103);
            edges.extend([tie, too_large, 1e-40, 4294967296.5].map(f64::to_bits));
        }
        edges
    }
}

/// An instruction that has a suffix, and whose operands and result are all vectors.
#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub lane: Lane,
    pub arity: usize,
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.name, self.lane)
    }
}

impl Operation {
    /// Returns the lane of the result, if the operation may compute a NaN.
    pub fn lane_of_nans(self) -> Option<Lane> {
        match self.name {
            _ if !self.lane.is_float() => None,
            "neg" | "abs" | "toint" | "touint" => None,
            name if FLOAT_COMPARISONS.split(' ').any(|it| it == name) => None,
            "widenlo" | "widenhi" => Some(Lane('d')),
            "narrow" => Some(Lane('s')),
            _ => Some(self.lane),
        }
    }
}

pub const INTEGER_COMPARISONS: &str = "ceq cne cslt csle csgt csge cult cule cugt cuge";
pub const FLOAT_COMPARISONS: &str = "ceq cne clt cle cgt cge";

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let table = [
        ("add sub mul min max", "bhwlsd", 2),
        ("neg abs", "bhwlsd", 1),
        ("umin umax", "bhwl", 2),
        ("div", "sd", 2),
        ("sqrt floor ceil trunc nearest toint touint", "sd", 1),
        ("fma", "sd", 3),
        ("popcnt", "b", 1),
        (INTEGER_COMPARISONS, "bhwl", 2),
        (FLOAT_COMPARISONS, "sd", 2),
        ("addsat subsat uaddsat usubsat uavg", "bh", 2),
        ("mulq15 dot", "h", 2),
        ("widenlo widenhi", "bhws", 1),
        ("uwidenlo uwidenhi", "bhw", 1),
        ("narrow", "hwld", 2),
        ("unarrow", "hwl", 2),
        ("addpairs uaddpairs", "bh", 1),
        ("tofloat utofloat", "wl", 1),
    ];
    let mut all = Vec::new();
    for (names, lanes, arity) in table {
        for name in names.split(' ') {
            all.extend(
                lanes
                    .chars()
                    .map(Lane)
                    .map(|lane| Operation { name, lane, arity }),
            );
        }
    }
    all
});

/// The indices of a `shuffle`.
pub type Pattern = [u8; 16];

/// Returns the pattern that takes its lane `n` from lane `source(n)` of the two operands.
pub fn pattern(lane: Lane, mut source: impl FnMut(usize) -> usize) -> Pattern {
    let sources = Vec::from_iter((0..lane.count()).map(&mut source));
    let size = lane.size();
    std::array::from_fn(|at| (sources[at / size] * size + at % size) as u8)
}

/// The shuffles that some machine has an instruction for, in families.
pub static USUAL_SHUFFLES: LazyLock<[Vec<Pattern>; 9]> = LazyLock::new(|| {
    let mut families: [Vec<Pattern>; 9] = Default::default();
    let [
        broadcasts,
        interleaves,
        alternates,
        transposes,
        windows,
        rotations,
        reversals,
        blends,
        moves,
    ] = &mut families;
    for lane in Lane::INTEGERS {
        let count = lane.count();
        for index in 0..count {
            broadcasts.push(pattern(lane, |_| index));
            let from = count + (3 * index + 1) % count;
            moves.push(pattern(lane, |n| if n == index { from } else { n }));
        }
        for side in 0..2 {
            interleaves.push(pattern(lane, |n| side * count / 2 + n / 2 + n % 2 * count));
            alternates.push(pattern(lane, |n| 2 * n + side));
            transposes.push(pattern(lane, |n| n - n % 2 + side + n % 2 * count));
        }
        for group in (1..=count.ilog2()).map(|power| 1 << power) {
            reversals.push(pattern(lane, |n| n ^ (group - 1)));
            blends.push(pattern(lane, |n| n + count * usize::from(n % group == 0)));
        }
    }
    for by in 0..16 {
        windows.push(pattern(Lane('b'), |n| n + by));
        // With a second operand of zeros, these two and the window above shift by bytes.
        windows.push(pattern(Lane('b'), |n| n.checked_sub(by).unwrap_or(16)));
        windows.push(pattern(Lane('b'), |n| (n + by).min(16)));
        rotations.push(pattern(Lane('b'), |n| (n + by) % 16));
    }
    for (size, by) in [(4, 1), (4, 3), (8, 1), (8, 2), (8, 5)] {
        rotations.push(pattern(Lane('b'), |n| n - n % size + (n + by) % size));
    }
    families
});

pub fn listed(pattern: Pattern) -> String {
    pattern.map(|index| index.to_string()).join(", ")
}
