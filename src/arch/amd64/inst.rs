//! The machine instructions, one variant for each shape of operands.
//!
//! They have three addresses. Where the destination has not been given the first source's
//! register, the emitter copies it there first, so the second source is read late.

use super::packed::Packed;
use crate::codegen::Opd;
use crate::ir::{Slot, Symbol, Ty, Update, Width};
use crate::machine::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    None,
    Reg(Opd),
    Slot(Slot),
    /// Relative to the instruction pointer, so it takes no index.
    Symbol(Symbol),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub base: Base,
    pub index: Option<Opd>,
    pub scale: u8,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Src {
    /// A register, or the spill slot that the allocator puts in its place.
    Opd(Opd),
    Mem(Address),
    Imm(i32),
    /// A float constant in memory.
    Literal(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AluOp {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Mul,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Neg,
    Not,
    ByteSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShiftOp {
    Shl,
    Shr,
    Sar,
    Ror,
    Rol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    /// `a < b ? a : b` and `a > b ? a : b`, to the letter.
    Min,
    Max,
    /// These take only registers. `AndNot` complements its first operand.
    And,
    Xor,
    Or,
    AndNot,
    /// The low single of each.
    Pair,
}

/// A comparison of floats that gives all ones or all zeros, as it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    NotEqual,
    Ordered = 7,
}

/// As it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    ToEven,
    Down,
    Up,
    ToZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    LeadingZeros,
    TrailingZeros,
    Ones,
}

/// BMI's instructions on three registers. `AndNot` complements its first source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BmiOp {
    Shl,
    Shr,
    Sar,
    AndNot,
}

/// The instructions that work on `rdx:rax`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WideOp {
    Div,
    UDiv,
    Mul,
    UMul,
}

/// Instructions that write their whole destination from one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// The low `Width` bits, with zeros above, from either class to either.
    Bits(Width),
    SignExtend {
        from: Width,
        to: Width,
    },
    IntToFloat {
        from: Width,
        to: Ty,
    },
    FloatToInt {
        from: Ty,
        to: Width,
    },
    FloatResize {
        to: Ty,
    },
    HighSingle,
    Sqrt(Ty),
    Round(Ty, Rounding),
    Count(Count, Width),
    ClearLowestBit(Width),
}

/// A condition on the flags. They are in pairs, each the other's negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cc {
    Below,
    AboveOrEqual,
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Parity,
    NoParity,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
    Overflow,
    NoOverflow,
    /// Equal and no parity, which takes two instructions.
    FloatEqual,
    FloatNotEqual,
}

impl Cc {
    pub fn negated(self) -> Cc {
        use Cc::*;
        [
            AboveOrEqual,
            Below,
            NotEqual,
            Equal,
            Above,
            BelowOrEqual,
            NoParity,
            Parity,
            GreaterOrEqual,
            Less,
            Greater,
            LessOrEqual,
            NoOverflow,
            Overflow,
            FloatNotEqual,
            FloatEqual,
        ][self as usize]
    }

    pub fn is_compound(self) -> bool {
        matches!(self, Cc::FloatEqual | Cc::FloatNotEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Subtract(Width),
    And(Width),
    Float(Ty),
    /// None: the flags are those of the [`X64::KeepFlags`] just before.
    Kept,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub comparison: Comparison,
    pub a: Src,
    pub b: Src,
    pub cc: Cc,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum X64 {
    Alu {
        op: AluOp,
        width: Width,
        dst: Opd,
        a: Opd,
        b: Src,
    },
    MulImm {
        width: Width,
        dst: Opd,
        a: Src,
        imm: i32,
    },
    /// Read, modify and write.
    Update {
        op: AluOp,
        width: Width,
        address: Address,
        b: Src,
    },
    Unary {
        op: UnaryOp,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    /// Without a count, by `cl`.
    Shift {
        op: ShiftOp,
        width: Width,
        dst: Opd,
        a: Opd,
        count: Option<u8>,
    },
    Wide {
        op: WideOp,
        width: Width,
        b: Src,
    },
    Float {
        op: FloatOp,
        ty: Ty,
        dst: Opd,
        a: Opd,
        b: Src,
    },
    Lea {
        width: Width,
        dst: Opd,
        address: Address,
    },
    Transfer {
        kind: Transfer,
        dst: Opd,
        src: Src,
    },
    Store {
        width: Width,
        address: Address,
        src: Src,
    },
    /// A compound condition needs the spare register.
    Set {
        test: Test,
        dst: Opd,
        spare: Option<Opd>,
    },
    Select {
        test: Test,
        width: Width,
        dst: Opd,
        then: Opd,
        otherwise: Opd,
    },
    Bmi {
        op: BmiOp,
        width: Width,
        dst: Opd,
        a: Opd,
        b: Opd,
    },
    /// Counts zeros where the instruction leaves its destination alone if no bit is set.
    Scan {
        count: Count,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    Mask {
        predicate: Predicate,
        ty: Ty,
        dst: Opd,
        a: Opd,
        b: Src,
    },
    /// `a * b + c`.
    Fma {
        ty: Ty,
        dst: Opd,
        a: Opd,
        b: Src,
        c: Opd,
    },
    /// Arithmetic whose flags the next instruction tests. Without `op` it is an unsigned product,
    /// from `rax`. The moves between the two leave the flags alone.
    KeepFlags {
        op: Option<AluOp>,
        width: Width,
        dst: Opd,
        a: Opd,
        b: Src,
    },
    /// An atomic [`X64::Update`].
    Locked {
        op: AluOp,
        width: Width,
        address: Address,
        b: Src,
    },
    /// A swap has `rax` for `dst` and for what it expects. So has logic, which loops with the spare.
    Atomic {
        update: Update,
        width: Width,
        dst: Opd,
        address: Opd,
        value: Opd,
        spare: Option<Opd>,
    },
    /// Without AVX, `a` is copied to the destination first.
    Packed {
        form: &'static Packed,
        size: Size,
        dst: Opd,
        a: Option<Opd>,
        b: Option<Src>,
        imm: Option<u8>,
    },
    PackedStore {
        size: Size,
        address: Address,
        src: Opd,
    },
    /// Clears the upper halves of AVX's registers, which would slow SSE code down.
    EndVectors,
    Fence,
    SaveStack(Opd),
    RestoreStack(Opd),
    /// At least 16 bytes, through the scratch register.
    Blit {
        from: Address,
        to: Address,
        size: u32,
    },
    /// `rcx` bytes from `rsi` to `rdi`.
    CopyString,
    Alloc {
        dst: Opd,
        size: Opd,
    },
    /// In some models, a call that returns in `rax`.
    ThreadLocal {
        dst: Opd,
        symbol: Symbol,
    },
}
