//! The IL's names for the operations on vectors, which the reader and the printer share.

use super::{Cond, Lane, Shift, Side, VectorOp};

/// Each operation that the IL has, by its name without the suffix. Two rows share a name if their
/// lanes tell them apart. The index of `extract` and `insert` is an operand in the IL, and zero
/// here.
static NAMES: &[(&str, VectorOp)] = {
    use VectorOp::*;
    &[
        ("add", Add),
        ("sub", Sub),
        ("mul", Mul),
        ("and", And),
        ("or", Or),
        ("xor", Xor),
        ("splat", Splat),
        ("extract", Extract(0)),
        ("insert", Insert(0)),
        ("shuffle", Shuffle),
        ("swizzle", Swizzle),
        ("bitselect", BitSelect),
        ("signs", Signs),
        ("shl", Shift(self::Shift::Left)),
        ("shr", Shift(self::Shift::Right)),
        ("sar", Shift(self::Shift::RightSigned)),
        ("neg", Neg),
        ("abs", Abs),
        ("min", Min),
        ("max", Max),
        ("umin", UMin),
        ("umax", UMax),
        ("popcnt", CountOnes),
        ("div", Div),
        ("sqrt", Sqrt),
        ("floor", Floor),
        ("ceil", Ceil),
        ("trunc", RoundToZero),
        ("nearest", RoundToEven),
        ("fma", Fma),
        ("ceq", Compare(Cond::Eq)),
        ("ceq", Compare(Cond::FloatEq)),
        ("cne", Compare(Cond::Ne)),
        ("cne", Compare(Cond::FloatNe)),
        ("cslt", Compare(Cond::Slt)),
        ("csle", Compare(Cond::Sle)),
        ("csgt", Compare(Cond::Sgt)),
        ("csge", Compare(Cond::Sge)),
        ("cult", Compare(Cond::Ult)),
        ("cule", Compare(Cond::Ule)),
        ("cugt", Compare(Cond::Ugt)),
        ("cuge", Compare(Cond::Uge)),
        ("clt", Compare(Cond::FloatLt)),
        ("cle", Compare(Cond::FloatLe)),
        ("cgt", Compare(Cond::FloatGt)),
        ("cge", Compare(Cond::FloatGe)),
        ("addsat", AddSat),
        ("subsat", SubSat),
        ("uaddsat", UAddSat),
        ("usubsat", USubSat),
        ("uavg", UAverage),
        ("mulq15", MulQ15),
        ("widenlo", Widen(Side::Low)),
        ("widenhi", Widen(Side::High)),
        ("uwidenlo", UWiden(Side::Low)),
        ("uwidenhi", UWiden(Side::High)),
        ("narrow", Narrow),
        ("unarrow", UNarrow),
        ("addpairs", AddPairs),
        ("uaddpairs", UAddPairs),
        ("dot", Dot),
        ("tofloat", ToFloat),
        ("utofloat", UToFloat),
        ("toint", ToInt),
        ("touint", ToUInt),
    ]
};

impl VectorOp {
    /// Returns every name. One may come twice.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|&(name, _)| name)
    }

    /// Returns the operations that have this name.
    pub fn named(name: &[u8]) -> impl Iterator<Item = VectorOp> {
        let rows = NAMES.iter().filter(move |it| it.0.as_bytes() == name);
        rows.map(|&(_, op)| op)
    }

    /// Returns the lanes that an operation of this name may have.
    pub fn lanes_of(name: &[u8]) -> impl Iterator<Item = Lane> {
        let is_allowed = move |&lane: &Lane| VectorOp::named(name).any(|op| op.allows(lane));
        Lane::ALL.into_iter().filter(is_allowed)
    }

    /// Returns the operation's name, if the IL has the operation.
    pub fn name(self) -> Option<&'static str> {
        let op = self.with_index(0);
        NAMES.iter().find(|it| it.1 == op).map(|&(name, _)| name)
    }

    /// Returns whether a suffix such as `.w` follows the name. An operation with none has the lane
    /// [`Lane::BITS`].
    pub fn has_suffix(self) -> bool {
        use VectorOp::*;
        !matches!(
            self,
            And | Or
                | Xor
                | AndNot
                | BitSelect
                | Shuffle
                | Swizzle
                | Down(_)
                | LookupEach
                | Join
                | LowerHalf
        )
    }

    /// Returns the index of the lane that is extracted or inserted.
    pub fn index(self) -> Option<u8> {
        match self {
            VectorOp::Extract(index) | VectorOp::Insert(index) => Some(index),
            _ => None,
        }
    }

    /// Returns the same operation with another index, if it has one.
    pub fn with_index(self, index: u8) -> VectorOp {
        match self {
            VectorOp::Extract(_) => VectorOp::Extract(index),
            VectorOp::Insert(_) => VectorOp::Insert(index),
            _ => self,
        }
    }
}
