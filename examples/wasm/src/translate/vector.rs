//! Vector operators. Most are one instruction of the IL, and the rest are made of two or three.

use qbers::build::{Comparison, Function, Lane, Type, Value, VectorBinary, VectorUnary};
use wasmparser::MemArg;

use super::Translator;

pub const ZEROS: [i32; 4] = [0; 4];
pub const ONES: [i32; 4] = [-1; 4];

/// Returns the type that one integer lane has in memory.
fn scalar(lane: Lane) -> Type {
    match lane {
        Lane::Byte => Type::UnsignedByte,
        Lane::Half => Type::UnsignedHalf,
        Lane::Word => Type::Word,
        _ => Type::Long,
    }
}

impl Translator<'_> {
    pub fn unary_lanes(&mut self, operator: VectorUnary, lane: Lane) {
        self.map(|f, x| f.vector_unary(operator, lane, x));
    }

    pub fn binary_lanes(&mut self, operator: VectorBinary, lane: Lane) {
        self.combine(|f, a, b| f.vector_binary(operator, lane, a, b));
    }

    pub fn compare_lanes(&mut self, relation: Comparison, lane: Lane) {
        self.combine(|f, a, b| f.vector_compare(relation, lane, a, b));
    }

    /// Takes each lane of the second vector that has this relation to the first's, and otherwise
    /// that of the first.
    pub fn pick(&mut self, relation: Comparison, lane: Lane) {
        self.combine(|f, a, b| {
            let mask = f.vector_compare(relation, lane, b, a);
            f.bit_select(mask, b, a)
        });
    }

    /// Replaces a vector with a word that has a bit set for each lane that is zero.
    fn zero_lanes(&mut self, lane: Lane) {
        self.map(|f, x| {
            let zeros = f.vector_compare(Comparison::Eq, lane, x, ZEROS);
            f.signs(lane, zeros)
        });
    }

    pub fn all_true(&mut self, lane: Lane) {
        self.zero_lanes(lane);
        self.is_zero();
    }

    pub fn any_true(&mut self) {
        self.zero_lanes(Lane::Byte);
        self.map(|f, zeros| f.compare(Comparison::Ne, zeros, 0xffff));
    }

    pub fn extract(&mut self, lane: Lane, index: u8) {
        self.map(|f, x| f.extract(lane, x, index));
    }

    pub fn extract_signed(&mut self, lane: Lane, index: u8) {
        self.extract(lane, index);
        self.sign_extend(match lane {
            Lane::Byte => Type::SignedByte,
            _ => Type::SignedHalf,
        });
    }

    /// Pops the scalar for a lane. The builder refuses a constant that does not fit, whereas
    /// WebAssembly takes its low bits.
    fn pop_scalar(&mut self, lane: Lane) -> Value {
        let value = self.pop();
        match (value.as_integer(), lane) {
            (Some(constant), Lane::Byte) => (constant as i32 & 0xff).into(),
            (Some(constant), Lane::Half) => (constant as i32 & 0xffff).into(),
            _ => value,
        }
    }

    pub fn splat(&mut self, lane: Lane) {
        let value = self.pop_scalar(lane);
        let vector = self.f.splat(lane, value);
        self.push(vector);
    }

    pub fn replace(&mut self, lane: Lane, index: u8) {
        let value = self.pop_scalar(lane);
        self.map(|f, vector| f.insert(lane, vector, index, value));
    }

    pub fn widen_and_multiply(&mut self, widen: VectorUnary, narrow: Lane, wide: Lane) {
        self.combine(|f, a, b| {
            let [a, b] = [a, b].map(|it| f.vector_unary(widen, narrow, it));
            f.vector_binary(VectorBinary::Mul, wide, a, b)
        });
    }

    pub fn words_to_doubles(&mut self, widen: VectorUnary) {
        self.unary_lanes(widen, Lane::Word);
        self.unary_lanes(VectorUnary::ToFloat, Lane::Long);
    }

    /// Converts two doubles to the first two words of a vector, whose other two are zero.
    pub fn saturate_doubles(&mut self, saturate: fn(&mut Function, Value) -> Value) {
        self.map(|f, x| {
            let [first, second] = [0, 1].map(|index| {
                let double = f.extract(Lane::Double, x, index);
                saturate(f, double)
            });
            f.lanes(Lane::Word, &[first, second, 0.into(), 0.into()])
        });
    }

    pub fn load_splat(&mut self, memarg: MemArg, lane: Lane) {
        self.load(memarg, scalar(lane));
        self.splat(lane);
    }

    pub fn load_lane(&mut self, memarg: MemArg, lane: Lane, index: u8) {
        let vector = self.pop();
        self.load(memarg, scalar(lane));
        self.map(|f, value| f.insert(lane, vector, index, value));
    }

    /// Loads a scalar into the first lane of a vector, whose other lanes are zero.
    pub fn load_first_lane(&mut self, memarg: MemArg, lane: Lane) {
        self.push(ZEROS);
        self.load_lane(memarg, lane, 0);
    }

    /// Loads half a vector, and widens its lanes.
    pub fn load_and_widen(&mut self, memarg: MemArg, widen: VectorUnary, lane: Lane) {
        self.load_first_lane(memarg, Lane::Long);
        self.unary_lanes(widen, lane);
    }

    pub fn store_lane(&mut self, memarg: MemArg, lane: Lane, index: u8) {
        self.extract(lane, index);
        self.store(memarg, scalar(lane));
    }
}
