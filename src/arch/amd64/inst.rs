//! The machine instructions that selection produces, with one variant for each arrangement of
//! operands. The emitter expands each into one or a few real instructions.
//!
//! Unlike real instructions, they have a destination apart from their sources. If the allocator
//! does not give the destination the first source's register, the emitter copies that source there
//! first. So the second source is a late use: it must not share the destination's register.

use super::packed::Packed;
use crate::codegen::Opd;
use crate::ir::{Slot, Symbol, Ty, Update, Width};
use crate::machine::Size;

/// The base of an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    None,
    Reg(Opd),
    Slot(Slot),
    /// A symbol is addressed relative to the instruction pointer, so it takes no index.
    Symbol(Symbol),
}

/// The address `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub base: Base,
    pub index: Option<Opd>,
    pub scale: u8,
    pub offset: i32,
}

/// A source operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Src {
    /// A register, or the spill slot that the allocator puts in its place.
    Opd(Opd),
    Mem(Address),
    Imm(i32),
    /// A float constant in memory.
    Literal(u64),
    StackPointer,
}

/// The source of a vector instruction that may be in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VectorSrc {
    Plain(Src),
    /// A constant vector in memory.
    Literal([u8; 16]),
}

impl From<Src> for VectorSrc {
    fn from(src: Src) -> VectorSrc {
        VectorSrc::Plain(src)
    }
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
    /// Exactly `a < b ? a : b`, so a NaN or two zeros give `b`.
    Min,
    /// Exactly `a > b ? a : b`.
    Max,
    /// The bitwise operations take only registers, since a memory operand would be 16 bytes.
    And,
    Xor,
    Or,
    /// Computes `!a & b`.
    AndNot,
    /// Puts the low singles of the two sources side by side.
    Pair,
}

/// A comparison of floats that gives all ones or all zeros. Its value is the immediate of `cmpsd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    NotEqual,
    Ordered = 7,
}

/// A rounding direction, numbered as the machine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    ToEven,
    Down,
    Up,
    ToZero,
}

impl Rounding {
    /// Returns the immediate of `roundsd`, whose bit 3 suppresses the inexact exception.
    pub fn immediate(self) -> u8 {
        self as u8 | 8
    }
}

/// Which bits an instruction counts.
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

/// An operation that computes its destination from one source, which may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// Moves the low bits from either class to either, with zeros above.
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
    /// Extracts the second single of a pair.
    HighSingle,
    Sqrt(Ty),
    Round(Ty, Rounding),
    Count(Count, Width),
    ClearLowestBit(Width),
}

/// A condition on the flags. The variants are in pairs, each the negation of the other.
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
    Sign,
    NoSign,
    /// The zero flag is set and the parity flag is clear, which takes two instructions to test.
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
            NoSign,
            Sign,
            FloatNotEqual,
            FloatEqual,
        ][self as usize]
    }

    /// Returns whether testing the condition takes two instructions.
    pub fn is_compound(self) -> bool {
        matches!(self, Cc::FloatEqual | Cc::FloatNotEqual)
    }
}

/// The instruction that sets the flags for a [`Test`]: `cmp`, `test`, `ucomiss`, `ucomisd` or
/// `ptest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Subtract(Width),
    And(Width),
    Float(Ty),
    /// Tests whether two vectors have no ones in common.
    Vectors,
    /// No instruction is needed: the flags are those of the [`X64::KeepFlags`] just before.
    KeptFlags,
}

/// A comparison of `a` with `b`, and the condition to test after it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub comparison: Comparison,
    pub a: Src,
    pub b: Src,
    pub cc: Cc,
}

/// A machine instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) enum X64 {
    /// Computes `dst = a op b`.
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
    /// Computes `*address = *address op b`.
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
    /// Shifts by `count`, or by `cl` if that is `None`.
    Shift {
        op: ShiftOp,
        width: Width,
        dst: Opd,
        a: Opd,
        count: Option<u8>,
    },
    /// Multiplies or divides `rax` by `b`, with results in `rax` and `rdx`.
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
    /// Sets `dst` to 1 if the test holds, and otherwise to 0. A compound condition needs `spare`.
    Set {
        test: Test,
        dst: Opd,
        spare: Option<Opd>,
    },
    /// Chooses between two integers with `cmov`, or between two floats with a branch around a move.
    /// The condition is not compound.
    Select {
        test: Test,
        width: Width,
        dst: Opd,
        then: Opd,
        otherwise: Opd,
    },
    /// Adds one to `a` if the test holds, or subtracts one. The condition is `Below`, which is the
    /// carry flag.
    Carry {
        op: AluOp,
        test: Test,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    Bmi {
        op: BmiOp,
        width: Width,
        dst: Opd,
        a: Opd,
        b: Opd,
    },
    /// Counts leading or trailing zeros below `x86-64-v3`. It writes `dst` before it reads `a`.
    Scan {
        count: Count,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    /// Compares floats, and gives all ones or all zeros in a float register.
    Mask {
        predicate: Predicate,
        ty: Ty,
        dst: Opd,
        a: Opd,
        b: Src,
    },
    /// Computes `a * b + c`, rounded once.
    Fma {
        ty: Ty,
        dst: Opd,
        a: Opd,
        b: Src,
        c: Opd,
    },
    /// Arithmetic whose flags the next instruction tests. If `op` is `None`, it is an unsigned
    /// multiplication of `rax`. Any moves between the two instructions leave the flags alone.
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
    /// An atomic update that gives the old value. For a compare-and-swap, `dst` is `rax`, which
    /// also holds the expected value. For logic `dst` is `rax` too, and a loop needs `spare`.
    Atomic {
        update: Update,
        width: Width,
        dst: Opd,
        address: Opd,
        value: Opd,
        spare: Option<Opd>,
    },
    /// A vector instruction. Without AVX, `a` is copied to the destination first, unless `b` is
    /// there, which selection allows only if the two may be exchanged.
    Packed {
        form: &'static Packed,
        size: Size,
        dst: Opd,
        a: Option<Opd>,
        b: Option<VectorSrc>,
        imm: Option<u8>,
    },
    /// Stores a vector, or one of its lanes.
    PackedStore {
        form: &'static Packed,
        size: Size,
        address: Address,
        src: Opd,
        imm: Option<u8>,
    },
    /// Computes `a * b + c` in each lane, rounded once.
    PackedFma {
        form: &'static Packed,
        size: Size,
        dst: Opd,
        a: Opd,
        b: VectorSrc,
        c: Opd,
    },
    /// Chooses each byte by the top bit of the same byte of `mask`.
    Blend {
        size: Size,
        dst: Opd,
        mask: Opd,
        then: Opd,
        otherwise: Opd,
    },
    /// Clears the upper halves of AVX's registers, which would slow SSE code down.
    EndVectors,
    /// A full memory fence.
    Fence,
    /// Reads the stack pointer.
    SaveStack(Opd),
    /// Sets the stack pointer.
    RestoreStack(Opd),
    /// Copies `size` bytes, at least 16, through the scratch register.
    Blit {
        from: Address,
        to: Address,
        size: u32,
    },
    /// Copies `rcx` bytes from `rsi` to `rdi`.
    CopyString,
    /// Takes `size` bytes of stack, a multiple of 16, and gives their address.
    Alloc {
        dst: Opd,
        size: Opd,
    },
    /// Gives a thread-local's address. In some models it is a call, and `dst` is `rax`.
    ThreadLocal {
        dst: Opd,
        symbol: Symbol,
    },
}
