//! Selects shuffles. It tries each permutation that is one instruction, on each choice of sources,
//! and otherwise looks the bytes up with `tbl`.

use super::{Selector, rotation};
use crate::arch::arm64::inst::A64;
use crate::arch::arm64::neon::{Element, Opcode, Operation, Origin, Vector, opcode};
use crate::codegen::Virtual;
use crate::ir::{Function, Ty, Value, Width};

/// Given the number of a result's lane and how many lanes a vector has, returns the lane that goes
/// there. Those of the second source are numbered on from those of the first.
type Permutation = fn(u8, u8) -> u8;

/// The permutations of two sources that exist for every width.
const PERMUTATIONS: [(Opcode, Permutation); 6] = [
    (opcode::ZIP1, |at, count| at / 2 + at % 2 * count),
    (opcode::ZIP2, |at, count| (at + count) / 2 + at % 2 * count),
    (opcode::UZP1, |at, _| 2 * at),
    (opcode::UZP2, |at, _| 2 * at + 1),
    (opcode::TRN1, |at, count| (at & !1) + at % 2 * count),
    (opcode::TRN2, |at, count| (at | 1) + at % 2 * count),
];

/// The instructions that reverse the lanes within each group of this width.
const REVERSALS: [(Opcode, Width); 3] = [
    (opcode::REV16, Width::Half),
    (opcode::REV32, Width::Word),
    (opcode::REV64, Width::Long),
];

/// A shuffle: for each byte of its result, a vector and the number of a byte in that.
struct Shuffle([(Value, u8); 16]);

impl Shuffle {
    fn of(func: &Function, [a, b, indices]: [Value; 3]) -> Shuffle {
        let indices = func.as_lanes(indices).expect("the indices are constant");
        let source = |index: u8| (if index < 16 { a } else { b }, index % 16);
        Shuffle(indices.to_le_bytes().map(source))
    }

    /// Returns the lane of `width` that has the byte which starts lane `index` of the result.
    fn source(&self, width: Width, index: u8) -> Element<Value> {
        let (vector, byte) = self.0[usize::from(index << width as u8)];
        Element::new(vector, width, byte >> width as u8)
    }

    /// Returns whether each lane of `width` comes whole from the one that `source` gives for its
    /// number.
    fn is(&self, width: Width, source: impl Fn(u8) -> (Value, u8)) -> bool {
        let size = width.bytes() as u8;
        self.0.iter().zip(0..).all(|(&byte, at)| {
            let (vector, lane) = source(at / size);
            byte == (vector, lane * size + at % size)
        })
    }

    /// Returns whether it is this permutation of the lanes of `sources`.
    fn permutes(&self, sources: [Value; 2], width: Width, lane: impl Fn(u8, u8) -> u8) -> bool {
        let count = 16 >> width as u8;
        self.is(width, |at| {
            let from = lane(at, count);
            (sources[usize::from(from / count)], from % count)
        })
    }

    /// Returns the lane of `width` that it repeats, if that is all it does.
    fn repeated(&self, width: Width) -> Option<Element<Value>> {
        let first = self.source(width, 0);
        let is_splat = self.is(width, |_| (first.vector, first.index));
        is_splat.then_some(first)
    }

    /// Returns the instruction that makes it from these two sources, if there is one.
    fn of_two(&self, sources: [Value; 2]) -> Option<Operation> {
        for width in Width::ALL {
            for (opcode, permutation) in PERMUTATIONS {
                if self.permutes(sources, width, permutation) {
                    return Some(opcode.on(width));
                }
            }
        }
        let (_, start) = self.0[0];
        let is_rotation = self.permutes(sources, Width::Byte, |at, _| start + at);
        is_rotation.then(|| rotation(start))
    }

    /// Returns the instruction that makes it by reversing groups of lanes in `source`, if any does.
    fn reversal(&self, source: Value) -> Option<Operation> {
        for (opcode, group) in REVERSALS {
            for &width in &Width::ALL[..group as usize] {
                let last = (group.bytes() / width.bytes() - 1) as u8;
                if self.is(width, |at| (source, at ^ last)) {
                    return Some(opcode.on(width));
                }
            }
        }
        None
    }

    /// If it only replaces one lane of `old`, returns that lane and the one that takes its place.
    fn replacement(&self, old: Value) -> Option<[Element<Value>; 2]> {
        let is_kept = |at: &u8| self.0[usize::from(*at)] == (old, *at);
        let changed = (0..16).find(|at| !is_kept(at))?;
        Width::ALL.into_iter().find_map(|width| {
            let index = changed >> width as u8;
            let new = self.source(width, index);
            let source = |at| {
                if at == index {
                    (new.vector, new.index)
                } else {
                    (old, at)
                }
            };
            let lanes = [Element::new(old, width, index), new];
            self.is(width, source).then_some(lanes)
        })
    }
}

impl Selector<'_> {
    /// If the shuffle with these operands only repeats one lane of `width`, returns that lane.
    pub(super) fn repeated_by(&self, operands: [Value; 3], width: Width) -> Option<Element<Value>> {
        Shuffle::of(self.func, operands).repeated(width)
    }

    pub(super) fn shuffle(&mut self, value: Value, a: Value, b: Value, indices: Value) {
        let shuffle = Shuffle::of(self.func, [a, b, indices]);
        if let Some(lane) = Width::ALL.into_iter().find_map(|it| shuffle.repeated(it)) {
            let inst = Vector::Splat {
                width: lane.width,
                from: Origin::Lane(lane.map(|it| self.read(it))),
                dst: self.write(value),
            };
            return self.own(A64::Vector(inst));
        }
        for sources in [[a, a], [b, b], [a, b], [b, a]] {
            if let Some(operation) = shuffle.of_two(sources) {
                return self.neon(operation, value, &sources);
            }
        }
        for source in [a, b] {
            if let Some(operation) = shuffle.reversal(source) {
                return self.neon(operation, value, &[source]);
            }
            if let Some([old, new]) = shuffle.replacement(source) {
                return self.replace_lane(value, old, |this, old| {
                    Origin::Lane(new.map(|it| this.read_beside(it, old)))
                });
            }
        }
        // An index beyond the table gives zero, so a source of zeros need not be in it.
        let is_needed = |it| !self.is_zero_vector(it) && shuffle.0.iter().any(|byte| byte.0 == it);
        if a != b && is_needed(a) && is_needed(b) {
            return self.look_up(value, a, Some(b), indices);
        }
        let only = if is_needed(a) { a } else { b };
        let index = |(vector, byte)| if vector == only { byte } else { u8::MAX };
        let indices = self.vector_constant(u128::from_le_bytes(shuffle.0.map(index)), Ty::V128);
        self.look_up(value, only, None, indices);
    }

    pub(super) fn look_up(
        &mut self,
        value: Value,
        a: Value,
        b: Option<Value>,
        indices: impl Virtual,
    ) {
        let inst = Vector::LookUp {
            first: self.read(a),
            second: b.map(|it| self.read(it)),
            indices: self.read(indices),
            dst: self.write(value),
        };
        self.own(A64::Vector(inst));
    }
}
