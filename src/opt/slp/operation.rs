//! The operations that a pack can do, and the vector instructions for each.

use crate::base::HashMap;
use crate::ir::{
    Access, BinaryOp, Cond, Function, Inst, Lane, Shift, Side, Ty, UnaryOp, Value, VectorOp, Width,
    Writer,
};
use crate::opt::Context;

/// The cost of a division or a square root, where a simple instruction costs one.
const SLOW: f32 = 4.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    /// Loads consecutive elements, and extends them to fill their lanes.
    Load {
        width: Width,
        signed: bool,
    },
    /// Stores the low bits of each lane as consecutive elements.
    Store(Width),
    Param,
    /// A cast leaves the bits as they are, so it takes no instruction.
    Cast,
    Plain(VectorOp),
    Shift(Shift, u8),
    RotateRight(u8),
    /// Extends the low bits of each lane.
    Extend {
        width: Width,
        signed: bool,
    },
    /// Subtracts in the lanes whose bits are set here, and adds in the others.
    AddOrSub(u8),
    /// Gives a mask, with all ones in the lanes where the relation holds.
    Compare(Cond),
    Select,
    /// Folds the lanes of any number of vectors into one scalar.
    Sum(Sum),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Sum {
    pub op: BinaryOp,
    pub ty: Ty,
    pub terms: Terms,
}

/// What the operands of a sum hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Terms {
    /// Each has four words. A sum of longs extends them.
    Words { signed: bool },
    /// Each two have eight signed halves, whose products are the terms.
    Products,
}

/// Returns the operation that does `op` in each lane, if there is one.
fn lanewise(op: BinaryOp) -> Option<VectorOp> {
    Some(match op {
        BinaryOp::Add => VectorOp::Add,
        BinaryOp::Sub => VectorOp::Sub,
        BinaryOp::Mul => VectorOp::Mul,
        BinaryOp::And => VectorOp::And,
        BinaryOp::Or => VectorOp::Or,
        BinaryOp::Xor => VectorOp::Xor,
        BinaryOp::Min => VectorOp::Min,
        BinaryOp::Max => VectorOp::Max,
        BinaryOp::UMin => VectorOp::UMin,
        BinaryOp::UMax => VectorOp::UMax,
        _ => return None,
    })
}

impl Operation {
    /// Returns the operation that a pack of instructions like `value` would do.
    pub fn of(func: &Function, value: Value) -> Option<Operation> {
        use UnaryOp::*;
        let ty = func.ty(value);
        let plain = Operation::Plain;
        Some(match func[value] {
            _ if ty.is_vector() => return None,
            Inst::Param => Operation::Param,
            Inst::Load { access, .. } => Operation::Load {
                width: access.width,
                signed: access.signed,
            },
            Inst::Store { access, .. } => Operation::Store(access.width),
            Inst::Compare(Cond::Ordered | Cond::Unordered, ..) => return None,
            Inst::Compare(cond, ..) => Operation::Compare(cond),
            Inst::Select(..) => Operation::Select,
            Inst::Fma(..) => plain(VectorOp::Fma),
            Inst::Unary(_, a) if func.ty(a).width() != ty.width() => return None,
            Inst::Unary(op, _) => match op {
                Cast => Operation::Cast,
                Neg => plain(VectorOp::Neg),
                Abs => plain(VectorOp::Abs),
                Sqrt => plain(VectorOp::Sqrt),
                SignedToFloat if ty == Ty::Single => plain(VectorOp::ToFloat),
                FloatToSigned if ty == Ty::Word => plain(VectorOp::SinglesToWords),
                _ => {
                    let (width, signed) = op.extension()?;
                    Operation::Extend { width, signed }
                }
            },
            Inst::Binary(op, _, count) if op.is_shift() => {
                let count = (func.as_bits(count)? % u64::from(ty.width().bits())) as u8;
                match op {
                    BinaryOp::Shl => Operation::Shift(Shift::Left, count),
                    BinaryOp::Shr => Operation::Shift(Shift::Right, count),
                    BinaryOp::Sar => Operation::Shift(Shift::RightSigned, count),
                    BinaryOp::RotateRight => Operation::RotateRight(count),
                    _ => return None,
                }
            }
            Inst::Binary(BinaryOp::Div, ..) if ty.is_float() => plain(VectorOp::Div),
            Inst::Binary(op, ..) => plain(lanewise(op)?),
            _ => return None,
        })
    }

    /// Writes the operation on the vectors `inputs`, whose lanes are `lane`. An access is to the
    /// address and the offset in `place`.
    pub fn write(
        self,
        out: &mut Writer,
        lane: Lane,
        inputs: &[Value],
        place: Option<(Value, i32)>,
    ) -> Value {
        let place = || place.expect("an access has a place");
        let top = lane.width().bits() as u8;
        match self {
            Operation::Load { width, signed } => load(out, lane, width, signed, place()),
            Operation::Store(width) => store(out, lane, width, inputs[0], place()),
            Operation::Param | Operation::Cast => inputs[0],
            Operation::Plain(op) => apply(out, op, lane, inputs),
            Operation::Shift(direction, count) => shift(out, direction, lane, inputs[0], count),
            Operation::RotateRight(count) => {
                let low = shift(out, Shift::Right, lane, inputs[0], count);
                let high = shift(out, Shift::Left, lane, inputs[0], top - count);
                apply(out, VectorOp::Or, lane, &[low, high])
            }
            Operation::Extend { width, signed } if signed => {
                let spare = top - width.bits() as u8;
                let high = shift(out, Shift::Left, lane, inputs[0], spare);
                shift(out, Shift::RightSigned, lane, high, spare)
            }
            Operation::Extend { width, .. } => {
                let mask = out.func.lanes(lane.repeat(width.mask()), Ty::V128);
                apply(out, VectorOp::And, lane, &[inputs[0], mask])
            }
            // Doing both in every lane could raise an exception, so some lanes are negated instead.
            Operation::AddOrSub(subtracted) => {
                let flipped = if lane.is_float() {
                    1 << (top - 1)
                } else {
                    u64::MAX
                };
                let flips = (0..lane.count()).map(|at| flipped * u64::from(subtracted >> at & 1));
                let flips = out.func.lanes(lane.join(flips), Ty::V128);
                let mut term = apply(out, VectorOp::Xor, lane, &[inputs[1], flips]);
                if !lane.is_float() {
                    term = apply(out, VectorOp::Sub, lane, &[term, flips]);
                }
                apply(out, VectorOp::Add, lane, &[inputs[0], term])
            }
            Operation::Compare(cond) => apply(out, VectorOp::Compare(cond), lane, inputs),
            Operation::Select => apply(out, VectorOp::BitSelect, lane, inputs),
            Operation::Sum(sum) => sum.write(out, inputs),
        }
    }
}

fn apply(out: &mut Writer, op: VectorOp, lane: Lane, operands: &[Value]) -> Value {
    let lane = if op.has_suffix() { lane } else { Lane::BITS };
    out.vector(op, lane, operands)
}

fn shift(out: &mut Writer, direction: Shift, lane: Lane, a: Value, count: u8) -> Value {
    let count = out.func.bits(count.into(), Ty::Word);
    out.vector(VectorOp::Shift(direction), lane, &[a, count])
}

fn widen(out: &mut Writer, side: Side, from: Lane, signed: bool, a: Value) -> Value {
    let op = if signed {
        VectorOp::Widen(side)
    } else {
        VectorOp::UWiden(side)
    };
    out.vector(op, from, &[a])
}

/// Returns a vector that has an integer in its first lane, and zeros in the rest.
pub(super) fn holding(out: &mut Writer, scalar: Value) -> Value {
    let lane = Lane::int(out.func.ty(scalar).width());
    let zeros = out.func.zero(Ty::V128);
    out.vector(VectorOp::Insert(0), lane, &[zeros, scalar])
}

/// Loads an element of `width` for each lane, and no other byte.
fn load(out: &mut Writer, lane: Lane, width: Width, signed: bool, place: (Value, i32)) -> Value {
    if width == lane.width() {
        return out.load(Ty::V128, place.0, place.1);
    }
    let all = Width::within(width.bytes() * u32::from(lane.count()));
    let elements = out.load(Ty::int(all), place.0, place.1);
    let mut vector = holding(out, elements);
    let mut from = Lane::int(width);
    while from != lane {
        vector = widen(out, Side::Low, from, signed, vector);
        from = from.doubled();
    }
    vector
}

fn store(out: &mut Writer, lane: Lane, width: Width, mut a: Value, place: (Value, i32)) -> Value {
    let mut from = lane;
    while from.width() > width {
        a = out.vector(VectorOp::Truncate, from, &[a, a]);
        from = from.halved();
    }
    if from != lane {
        let all = Width::within(width.bytes() * u32::from(lane.count()));
        a = out.vector(VectorOp::Extract(0), Lane::int(all), &[a]);
    }
    let access = Access::plain(out.func.ty(a).width());
    out.push(Inst::store(access, a, place.0, place.1), Ty::Void)
}

impl Sum {
    fn write(self, out: &mut Writer, inputs: &[Value]) -> Value {
        let lane = Lane::int(self.ty.width());
        let op = lanewise(self.op).expect("any operator that folds has a vector form");
        let (signed, arity) = match self.terms {
            Terms::Words { signed } => (signed, 1),
            Terms::Products => (true, 2),
        };
        // Two products can add up to 2^31, but never to -2^31. So one less than their sum fits a
        // signed word, and the ones are added back at the end.
        let is_biased = self.terms == Terms::Products && lane == Lane::Long;
        let mut total = None;
        for operands in inputs.chunks(arity) {
            let mut words = match self.terms {
                Terms::Words { .. } => operands[0],
                Terms::Products => out.vector(VectorOp::Dot, Lane::Half, operands),
            };
            if is_biased {
                let minus_one = out.func.lanes(u128::MAX, Ty::V128);
                words = out.vector(VectorOp::Add, Lane::Word, &[words, minus_one]);
            }
            let mut part = words;
            if lane == Lane::Long {
                let sides =
                    [Side::Low, Side::High].map(|it| widen(out, it, Lane::Word, signed, words));
                part = apply(out, op, lane, &sides);
            }
            total = Some(total.map_or(part, |total| apply(out, op, lane, &[total, part])));
        }
        let mut total = total.expect("a sum has operands");
        for bytes in [8, 4].into_iter().filter(|&it| it >= self.ty.bytes()) {
            let upper = out.vector(VectorOp::Down(bytes as u8), Lane::BITS, &[total]);
            total = apply(out, op, lane, &[total, upper]);
        }
        let total = out.vector(VectorOp::Extract(0), lane, &[total]);
        if is_biased {
            return out.binary_with(BinaryOp::Add, total, 2 * inputs.len() as u64);
        }
        total
    }
}

/// Returns the cost of a scalar instruction, where a simple one costs one.
pub(super) fn scalar_cost(func: &Function, value: Value) -> f32 {
    use BinaryOp::*;
    match func[value] {
        // A parameter takes no instruction, but it does take a register.
        Inst::Param => 0.25,
        Inst::Binary(Div, ..) | Inst::Unary(UnaryOp::Sqrt, _) => SLOW,
        Inst::Binary(Min | Max | UMin | UMax, ..) | Inst::Select(..) => 2.0,
        Inst::Unary(UnaryOp::Abs, _) if func.ty(value).is_int() => 2.0,
        // An extension is mostly a part of a load.
        Inst::Unary(op, a) if op.extension().is_some() && func[a].as_access().is_some() => 0.0,
        _ => 1.0,
    }
}

/// Finds what operations cost on this machine, by writing them into a spare function.
pub(super) struct Prices<'a> {
    context: &'a Context<'a>,
    spare: Function,
    known: HashMap<(Operation, Lane, usize), Option<f32>>,
}

impl<'a> Prices<'a> {
    pub fn new(func: &Function, context: &'a Context<'a>) -> Self {
        Prices {
            context,
            spare: Function::new(func.symbol, func.signature),
            known: HashMap::default(),
        }
    }

    /// Returns the cost of an operation on this many vectors, or `None` if the machine would do it
    /// lane by lane.
    pub fn of(&mut self, operation: Operation, lane: Lane, arity: usize) -> Option<f32> {
        let Context {
            costs, features, ..
        } = *self.context;
        let spare = &mut self.spare;
        let price = || {
            let inputs = Vec::from_iter((0..arity).map(|_| spare.add(Inst::Param, Ty::V128)));
            let place = Some((spare.add(Inst::Param, Ty::Long), 0));
            let (_, steps) =
                Writer::new(spare).aside(|out| operation.write(out, lane, &inputs, place));
            let cost = |step: Value| match spare[step] {
                Inst::Vector(VectorOp::Div | VectorOp::Sqrt, ..) => Some(SLOW),
                // This is a part of the load or the store beside it.
                Inst::Vector(VectorOp::Insert(0) | VectorOp::Extract(0), ..) => Some(0.0),
                Inst::Vector(op, lane, _) if (costs.has_vector)(op, lane, Ty::V128, features) => {
                    Some(1.0)
                }
                inst @ Inst::Vector(..) => {
                    (costs.vector_steps)(spare, inst, Ty::V128, features).map(|it| it as f32)
                }
                _ => Some(1.0),
            };
            steps.into_iter().map(cost).sum()
        };
        *self
            .known
            .entry((operation, lane, arity))
            .or_insert_with(price)
    }
}
