//! Scalarisation: writes a vector operation as a scalar one for each lane.
//!
//! [`scalars`] has the arithmetic, and leaves it to its caller how lanes are taken out of a vector
//! and put back. [`lanewise`] does that with `Extract` and `Insert`, for a machine that has vector
//! registers but lacks the operation.
//!
//! Bytes and halves are computed as words. Each operation asks for the extension that it needs of
//! its operands, and leaves anything in the upper bits of its results.

use std::cell::RefCell;

use super::super::Term;
use crate::ir::{
    Access, BinaryOp, Cond, Inst, Lane, Shift, Side, Ty, UnaryOp, Value, VectorOp, Width, Writer,
};

/// What a word has above the byte or half that it holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upper {
    Anything,
    Zeros,
    Sign,
}

impl Upper {
    /// Writes the extension of `scalar`, whose low bits are a `lane`, if it needs one.
    pub fn extend(self, out: &mut Writer, scalar: Value, lane: Lane) -> Value {
        let width = lane.width();
        if self == Upper::Anything || width >= Width::Word {
            return scalar;
        }
        let is_signed = self == Upper::Sign;
        match out.func.as_bits(scalar) {
            Some(bits) => out.func.bits(width.extend(bits, is_signed), Ty::Word),
            None => out.unary(UnaryOp::extend(width, is_signed), Ty::Word, scalar),
        }
    }
}

/// A way to take lanes out of vectors.
pub(super) trait Unpack {
    /// Writes what gives one lane of `vector`, which is not a constant, and returns that scalar.
    fn unpack(&self, out: &mut Writer, vector: Value, lane: Lane, index: u8, upper: Upper)
    -> Value;
}

/// A vector, as a scalar for each of its lanes.
#[derive(Clone)]
pub(super) struct Scalars {
    pub lane: Lane,
    pub values: Vec<Value>,
}

/// The result of an operation.
pub(super) enum Computed {
    Scalar(Value),
    Vector(Scalars),
}

/// Takes lanes out of vector registers.
struct Extracting;

impl Unpack for Extracting {
    fn unpack(
        &self,
        out: &mut Writer,
        vector: Value,
        lane: Lane,
        index: u8,
        upper: Upper,
    ) -> Value {
        let scalar = out.vector(VectorOp::Extract(index), lane, &[vector]);
        match upper {
            Upper::Sign => upper.extend(out, scalar, lane),
            Upper::Anything | Upper::Zeros => scalar,
        }
    }
}

/// Writes the 128-bit operation `value` in terms of `Extract`, scalar operations and `Insert`, and
/// returns its result. It must be an operation of the IL other than those two, or `AndNot`,
/// `Lesser` or `Greater`.
#[cold]
pub(super) fn lanewise(out: &mut Writer, value: Value) -> Value {
    let Scalars { lane, values } = match scalars(out, value, &Extracting) {
        Computed::Scalar(scalar) => return scalar,
        Computed::Vector(scalars) => scalars,
    };
    let known = lane.join(values.iter().map(|&it| out.func.as_bits(it).unwrap_or(0)));
    let mut vector = out.func.lanes(known, Ty::V128);
    for (scalar, index) in values.into_iter().zip(0..) {
        if out.func.as_bits(scalar).is_none() {
            vector = out.vector(VectorOp::Insert(index), lane, &[vector, scalar]);
        }
    }
    vector
}

/// Writes the scalar operations that compute the vector operation `value`.
pub(super) fn scalars(out: &mut Writer, value: Value, source: &dyn Unpack) -> Computed {
    let Inst::Vector(op, mut lane, mut operands) = out.func[value] else {
        unreachable!("only a vector operation has lanes");
    };
    for operand in &mut operands[..op.arity()] {
        *operand = out.func.resolve(*operand);
    }
    if matches!(
        op,
        VectorOp::And | VectorOp::Or | VectorOp::Xor | VectorOp::AndNot | VectorOp::BitSelect
    ) {
        lane = Lane::Long;
    }
    let out = &RefCell::new(out);
    let operation = Operation {
        out,
        source,
        lane,
        operands,
    };
    let vector = match op {
        VectorOp::Extract(index) => {
            return Computed::Scalar(operation.get(0, index, Upper::Zeros).value);
        }
        VectorOp::Signs => return Computed::Scalar(operation.signs().value),
        VectorOp::Shift(shift) => operation.shift(shift),
        VectorOp::Shuffle => operation.shuffle(),
        VectorOp::Swizzle => operation.swizzle(),
        _ => collect(result_lane(op, lane), |index| operation.compute(op, index)),
    };
    Computed::Vector(vector)
}

/// Returns the lanes of an operation's result, given those of its operands.
fn result_lane(op: VectorOp, lane: Lane) -> Lane {
    use VectorOp::*;
    match op {
        Widen(_) | UWiden(_) | AddPairs | UAddPairs | Dot => lane.doubled(),
        Narrow | UNarrow => lane.halved(),
        ToFloat | UToFloat => Lane::float(lane.width()),
        ToInt | ToUInt | Compare(_) => Lane::int(lane.width()),
        _ => lane,
    }
}

/// Returns the vector whose lanes `compute` gives, by their indices.
fn collect<'a, 'f: 'a>(lane: Lane, compute: impl Fn(u8) -> Term<'a, 'f>) -> Scalars {
    let values = (0..lane.count()).map(|it| compute(it).value).collect();
    Scalars { lane, values }
}

/// Clamps the signed `x` to the range of a narrower integer.
fn clamp<'a, 'f>(x: Term<'a, 'f>, to: Lane, is_signed: bool) -> Term<'a, 'f> {
    let greatest = to.width().mask() >> u32::from(is_signed);
    let least = if is_signed { !greatest } else { 0 };
    x.with(BinaryOp::Max, least).with(BinaryOp::Min, greatest)
}

/// The operands of a vector operation, with what it takes to write scalar operations on them.
#[derive(Clone, Copy)]
struct Operation<'a, 'f> {
    out: &'a RefCell<&'a mut Writer<'f>>,
    source: &'a dyn Unpack,
    lane: Lane,
    operands: [Value; 3],
}

impl<'a, 'f> Operation<'a, 'f> {
    fn term(self, write: impl FnOnce(&mut Writer<'f>) -> Value) -> Term<'a, 'f> {
        Term::new(self.out, write(&mut self.out.borrow_mut()))
    }

    /// Gives one lane of operand number `operand`.
    fn get(self, operand: usize, index: u8, upper: Upper) -> Term<'a, 'f> {
        let lane = self.lane;
        let vector = self.operands[operand];
        self.term(|out| match out.func.as_lanes(vector) {
            Some(bits) => {
                let scalar = out.func.bits(lane.get(bits, index), lane.ty());
                upper.extend(out, scalar, lane)
            }
            None => self.source.unpack(out, vector, lane, index, upper),
        })
    }

    /// Gives one lane of the result of `op`.
    fn compute(self, op: VectorOp, index: u8) -> Term<'a, 'f> {
        use {Upper::*, VectorOp::*};
        let lane = self.lane;
        let result = result_lane(op, lane);
        let a = |upper| self.get(0, index, upper);
        let b = |upper| self.get(1, index, upper);
        let c = || self.get(2, index, Anything);
        let unary = |op, upper| a(upper).unary(op, result.ty());
        let binary = |op, upper| a(upper).with(op, b(upper));
        // Gives the two neighbouring lanes that make this one.
        let pair = |operand, upper| [0, 1].map(|it| self.get(operand, 2 * index + it, upper));
        match op {
            And => binary(BinaryOp::And, Anything),
            Or => binary(BinaryOp::Or, Anything),
            Xor => binary(BinaryOp::Xor, Anything),
            AndNot => (a(Anything) ^ u64::MAX) & b(Anything),
            BitSelect => {
                let otherwise = c();
                (b(Anything) ^ otherwise) & a(Anything) ^ otherwise
            }
            Add => binary(BinaryOp::Add, Anything),
            Sub => binary(BinaryOp::Sub, Anything),
            Mul => binary(BinaryOp::Mul, Anything),
            Div => binary(BinaryOp::Div, Anything),
            Min => binary(BinaryOp::Min, Sign),
            Max => binary(BinaryOp::Max, Sign),
            UMin => binary(BinaryOp::UMin, Zeros),
            UMax => binary(BinaryOp::UMax, Zeros),
            Neg => unary(UnaryOp::Neg, Anything),
            Abs => unary(UnaryOp::Abs, Sign),
            Sqrt => unary(UnaryOp::Sqrt, Anything),
            Floor => unary(UnaryOp::Floor, Anything),
            Ceil => unary(UnaryOp::Ceil, Anything),
            RoundToZero => unary(UnaryOp::RoundToZero, Anything),
            RoundToEven => unary(UnaryOp::RoundToEven, Anything),
            CountOnes => unary(UnaryOp::CountOnes, Zeros),
            ToFloat => unary(UnaryOp::SignedToFloat, Anything),
            UToFloat => unary(UnaryOp::UnsignedToFloat, Anything),
            ToInt => unary(UnaryOp::SaturateToSigned, Anything),
            ToUInt => unary(UnaryOp::SaturateToUnsigned, Anything),
            Fma => {
                let inst = Inst::Fma(a(Anything).value, b(Anything).value, c().value);
                self.term(|out| out.push(inst, lane.ty()))
            }
            Compare(cond) => {
                let upper = if cond.is_signed() { Sign } else { Zeros };
                let inst = Inst::Compare(cond, a(upper).value, b(upper).value);
                -self.term(|out| out.push(inst, result.ty()))
            }
            Lesser | Greater => {
                let [a, b] = [a(Anything), b(Anything)];
                let cond = if op == Lesser {
                    Cond::FloatLt
                } else {
                    Cond::FloatGt
                };
                b.unless(a.is(cond, b), a)
            }
            AddSat => clamp(a(Sign) + b(Sign), lane, true),
            SubSat => clamp(a(Sign) - b(Sign), lane, true),
            UAddSat => (a(Zeros) + b(Zeros)).with(BinaryOp::Min, lane.width().mask()),
            USubSat => (a(Zeros) - b(Zeros)).with(BinaryOp::Max, 0),
            UAverage => (a(Zeros) + b(Zeros) + 1) >> 1,
            MulQ15 => {
                let rounded = (a(Sign) * b(Sign) + 0x4000).with(BinaryOp::Sar, 15);
                rounded.with(BinaryOp::Min, 0x7fff)
            }
            Widen(side) => self.widen(side, index, Sign),
            UWiden(side) => self.widen(side, index, Zeros),
            Narrow | UNarrow => {
                let wide = self.of_both(index, Sign);
                if lane.is_float() {
                    wide.unary(UnaryOp::FloatResize, result.ty())
                } else {
                    clamp(wide, result, op == Narrow).to(result.ty())
                }
            }
            AddPairs | UAddPairs => {
                let [even, odd] = pair(0, if op == AddPairs { Sign } else { Zeros });
                even + odd
            }
            Dot => {
                let [a, b] = [pair(0, Sign), pair(1, Sign)];
                a[0] * b[0] + a[1] * b[1]
            }
            Splat => Term::new(self.out, self.operands[0]),
            Insert(at) if at == index => Term::new(self.out, self.operands[1]),
            Insert(_) => a(Anything),
            _ => unreachable!("{op:?} is made only for a machine that has it"),
        }
    }

    /// Gives a lane of the first two operands, counting on from the first into the second.
    fn of_both(self, index: u8, upper: Upper) -> Term<'a, 'f> {
        let count = self.lane.count();
        self.get(usize::from(index / count), index % count, upper)
    }

    /// Gives a lane on one side of the operand, at twice its width.
    fn widen(self, side: Side, index: u8, upper: Upper) -> Term<'a, 'f> {
        let start = side as u8 * self.lane.count() / 2;
        let narrow = self.get(0, start + index, upper);
        match self.lane {
            Lane::Single => narrow.unary(UnaryOp::FloatResize, Ty::Double),
            Lane::Word => {
                narrow.unary(UnaryOp::extend(Width::Word, upper == Upper::Sign), Ty::Long)
            }
            _ => narrow,
        }
    }

    fn shift(self, shift: Shift) -> Scalars {
        let (op, upper) = match shift {
            Shift::Left => (BinaryOp::Shl, Upper::Anything),
            Shift::Right => (BinaryOp::Shr, Upper::Zeros),
            Shift::RightSigned => (BinaryOp::Sar, Upper::Sign),
        };
        let width = self.lane.width();
        let mask = u64::from(width.bits() - 1);
        let count = self.operands[1];
        // The shift of a word or a long takes its count modulo the width already.
        let count = self.term(|out| match out.func.as_bits(count) {
            Some(bits) => out.func.bits(bits & mask, Ty::Word),
            None if width < Width::Word => out.binary_with(BinaryOp::And, count, mask),
            None => count,
        });
        collect(self.lane, |index| self.get(0, index, upper).with(op, count))
    }

    fn signs(self) -> Term<'a, 'f> {
        let top = u64::from(self.lane.width().bits() - 1);
        let sign = |index| (self.get(0, index, Upper::Zeros) >> top).to(Ty::Word);
        (1..self.lane.count()).fold(sign(0), |signs, index| {
            signs | sign(index) << u64::from(index)
        })
    }

    /// Moves the widest lanes that the shuffle keeps whole.
    fn shuffle(self) -> Scalars {
        let indices = self.out.borrow().func.as_lanes(self.operands[2]);
        let indices = indices
            .expect("a shuffle has constant indices")
            .to_le_bytes();
        let keeps_whole = |width: &Width| {
            let size = width.bytes() as u8;
            let is_lane = |bytes: &[u8]| {
                let start = bytes[0] / size * size;
                bytes.iter().copied().eq(start..start + size)
            };
            indices.chunks(size.into()).all(is_lane)
        };
        let width = Width::ALL.into_iter().rfind(keeps_whole);
        let lane = Lane::int(width.unwrap_or(Width::Byte));
        let size = lane.width().bytes() as u8;
        collect(lane, |index| {
            let from = indices[usize::from(index * size)] / size;
            Operation { lane, ..self }.of_both(from, Upper::Anything)
        })
    }

    /// Looks each byte up in a copy of the vector in a slot, where a zero follows it.
    fn swizzle(self) -> Scalars {
        let table = self.term(|out| out.slot(24, 8));
        let lane = Lane::Long;
        let [low, high] = [0, 1].map(|it| Operation { lane, ..self }.get(0, it, Upper::Anything));
        for (long, offset) in [(low, 0), (high, 8), (low.like(0), 16)] {
            self.out.borrow_mut().store(long.value, table.value, offset);
        }
        collect(Lane::Byte, |index| {
            let address = table + self.get(1, index, Upper::Zeros).with(BinaryOp::UMin, 16);
            let inst = Inst::load(Access::plain(Width::Byte), address.value, 0);
            self.term(|out| out.push(inst, Ty::Word))
        })
    }
}
