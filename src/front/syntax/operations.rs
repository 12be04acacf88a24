//! The table of IL operations, which gives each mnemonic its types and the IR that it builds.
//!
//! The text reader finds a row by its name, and the builder by its [`Builds`] and operand type. A
//! row whose `Builds` exists is all that the text reader needs. A new `Builds` also needs an arm in
//! `check/function/operate.rs` and a number in `build/rows.rs`, and the builder needs a public
//! operator or method to reach any new row.
//!
//! The only rows for vectors are those that move them. Any other operation on vectors has its name
//! in `ir/mnemonics.rs`, and takes its lanes and its types from `VectorOp`.

use crate::ir::{BinaryOp as B, Cond, Overflow, Ty, UnaryOp as U, Update, Width};

/// How an instruction is spelt and typed, and what it becomes.
#[derive(Debug)]
pub(crate) struct Operation {
    pub name: &'static str,
    pub results: Results,
    pub builds: Builds,
    /// The operands' types. They lie in the row itself, which saves the reader a load and a bounds
    /// check for each.
    operands: [Expects; 3],
    operand_count: u8,
    /// How many operands there are, or `u8::MAX` if the first is a vector. The reader's fast path
    /// takes only short lists, so this turns it away with no further test. It would take a literal
    /// for a vector.
    pub scalar_count: u8,
}

impl Operation {
    #[inline(always)]
    pub fn operands(&self) -> &[Expects] {
        &self.operands[..self.operand_count.into()]
    }

    #[inline(always)]
    pub fn operand_count(&self) -> usize {
        self.operand_count.into()
    }

    /// Returns the type of operand number `at`, given the type of the result.
    #[inline(always)]
    pub const fn operand_type(&self, at: usize, result: Ty) -> Ty {
        self.operands[at].ty(result)
    }
}

/// The set of types that a result may have. It holds only `Void` if there is no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Results(u8);

impl Results {
    pub const NONE: Results = Results::of(&[Ty::Void]);
    pub const LONG: Results = Results::of(&[Ty::Long]);
    pub const ANY: Results = Results(SCALAR.0 | VECTOR.0);
    /// Every result type of the IL, in the order of the discriminants of `Ty`.
    pub const TYPES: [Ty; 6] = [
        Ty::Word,
        Ty::Long,
        Ty::Single,
        Ty::Double,
        Ty::Void,
        Ty::V128,
    ];

    pub const fn of(types: &[Ty]) -> Results {
        match types {
            [] => Results(0),
            [first, rest @ ..] => Results(1 << *first as u8 | Results::of(rest).0),
        }
    }

    #[inline(always)]
    pub const fn contains(self, ty: Ty) -> bool {
        self.0 >> ty as u8 & 1 != 0
    }
}

/// The type that an operand must have, indexed by the type of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Expects([Ty; Results::TYPES.len()]);

impl Expects {
    /// The operand is an integer literal and not a value, as the size of a `blit` is.
    pub const LITERAL: Expects = Expects([Ty::Void; _]);

    #[inline(always)]
    pub const fn ty(&self, result: Ty) -> Ty {
        self.0[result as usize]
    }
}

/// The IR instruction that an operation builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builds {
    Unary(U),
    Binary(B),
    Compare(Cond),
    Overflows(Overflow),
    Select,
    Fma,
    Copy,
    /// A load that is as wide as the result.
    Load,
    LoadSigned(Width),
    LoadUnsigned(Width),
    Store(Width),
    /// A stack allocation with this alignment.
    Alloc(u32),
    Blit,
    VaStart,
    VaArg,
    Atomic(Update, Width),
    Fence,
    StackSave,
    StackRestore,
}

use Builds::*;

const NONE: Results = Results::NONE;
const INT: Results = Results::of(&[Ty::Word, Ty::Long]);
const FLOAT: Results = Results::of(&[Ty::Single, Ty::Double]);
const SCALAR: Results = Results(INT.0 | FLOAT.0);
const VECTOR: Results = Results::of(&[Ty::V128]);
const ANY: Results = Results::ANY;
const LONG: Results = Results::LONG;

const W: Expects = Expects([Ty::Word; _]);
const L: Expects = Expects([Ty::Long; _]);
const S: Expects = Expects([Ty::Single; _]);
const D: Expects = Expects([Ty::Double; _]);
const V: Expects = Expects([Ty::V128; _]);
/// The operand has the result's type.
const SAME: Expects = Expects(Results::TYPES);
/// The operand is as wide as the result, but is a float for an integer and an integer for a float.
const TWIN: Expects = Expects([
    Ty::Single,
    Ty::Double,
    Ty::Word,
    Ty::Long,
    Ty::Void,
    Ty::Void,
]);

/// Makes a row of the table.
const fn op(
    name: &'static str,
    results: Results,
    expected: &'static [Expects],
    builds: Builds,
) -> Operation {
    let mut operands = [Expects::LITERAL; 3];
    let (used, _) = operands.split_at_mut(expected.len());
    used.copy_from_slice(expected);
    Operation {
        name,
        results,
        operands,
        operand_count: expected.len() as u8,
        scalar_count: match operands[0].ty(Ty::Void) {
            Ty::V128 => u8::MAX,
            _ => expected.len() as u8,
        },
        builds,
    }
}

/// Makes the row of a test for overflow.
const fn overflows(
    name: &'static str,
    op: B,
    is_signed: bool,
    operands: &'static [Expects],
) -> Operation {
    self::op(name, INT, operands, Overflows(Overflow { op, is_signed }))
}

/// Makes the row of an atomic update, whose last operand is the address.
const fn atomic(name: &'static str, update: Update, width: Width) -> Operation {
    let operands: &[Expects] = match (update, width) {
        (Update::CompareAndSwap, Width::Long) => &[L, L, L],
        (Update::CompareAndSwap, _) => &[W, W, L],
        (_, Width::Long) => &[L, L],
        _ => &[W, L],
    };
    op(name, INT, operands, Atomic(update, width))
}

/// Every operation with the regular grammar. Calls, phis, terminators and `dbgloc` are not here, as
/// each has a grammar of its own.
pub(crate) static OPERATIONS: &[Operation] = &[
    op("add", SCALAR, &[SAME, SAME], Binary(B::Add)),
    op("sub", SCALAR, &[SAME, SAME], Binary(B::Sub)),
    op("mul", SCALAR, &[SAME, SAME], Binary(B::Mul)),
    op("div", SCALAR, &[SAME, SAME], Binary(B::Div)),
    op("neg", SCALAR, &[SAME], Unary(U::Neg)),
    op("udiv", INT, &[SAME, SAME], Binary(B::UDiv)),
    op("rem", INT, &[SAME, SAME], Binary(B::Rem)),
    op("urem", INT, &[SAME, SAME], Binary(B::URem)),
    op("and", INT, &[SAME, SAME], Binary(B::And)),
    op("or", INT, &[SAME, SAME], Binary(B::Or)),
    op("xor", INT, &[SAME, SAME], Binary(B::Xor)),
    op("shl", INT, &[SAME, W], Binary(B::Shl)),
    op("shr", INT, &[SAME, W], Binary(B::Shr)),
    op("sar", INT, &[SAME, W], Binary(B::Sar)),
    // Memory
    op("loadl", SCALAR, &[L], Load),
    op("loads", SCALAR, &[L], Load),
    op("loadd", SCALAR, &[L], Load),
    op("loadv", VECTOR, &[L], Load),
    // Of the rows that build the same, the builder takes the last, so that must have every type.
    op("load", ANY, &[L], Load),
    op("loadw", INT, &[L], LoadSigned(Width::Word)),
    op("loadsw", INT, &[L], LoadSigned(Width::Word)),
    op("loaduw", INT, &[L], LoadUnsigned(Width::Word)),
    op("loadsh", INT, &[L], LoadSigned(Width::Half)),
    op("loaduh", INT, &[L], LoadUnsigned(Width::Half)),
    op("loadsb", INT, &[L], LoadSigned(Width::Byte)),
    op("loadub", INT, &[L], LoadUnsigned(Width::Byte)),
    op("storeb", NONE, &[W, L], Store(Width::Byte)),
    op("storeh", NONE, &[W, L], Store(Width::Half)),
    op("storew", NONE, &[W, L], Store(Width::Word)),
    op("storel", NONE, &[L, L], Store(Width::Long)),
    op("stores", NONE, &[S, L], Store(Width::Word)),
    op("stored", NONE, &[D, L], Store(Width::Long)),
    op("storev", NONE, &[V, L], Store(Width::V128)),
    op("blit", NONE, &[L, L, Expects::LITERAL], Blit),
    op("alloc4", LONG, &[L], Alloc(4)),
    op("alloc8", LONG, &[L], Alloc(8)),
    op("alloc16", LONG, &[L], Alloc(16)),
    op("alloc1", LONG, &[L], Alloc(4)),
    op("alloc2", LONG, &[L], Alloc(4)),
    // Comparisons
    op("ceqw", INT, &[W, W], Compare(Cond::Eq)),
    op("cnew", INT, &[W, W], Compare(Cond::Ne)),
    op("csltw", INT, &[W, W], Compare(Cond::Slt)),
    op("cslew", INT, &[W, W], Compare(Cond::Sle)),
    op("csgtw", INT, &[W, W], Compare(Cond::Sgt)),
    op("csgew", INT, &[W, W], Compare(Cond::Sge)),
    op("cultw", INT, &[W, W], Compare(Cond::Ult)),
    op("culew", INT, &[W, W], Compare(Cond::Ule)),
    op("cugtw", INT, &[W, W], Compare(Cond::Ugt)),
    op("cugew", INT, &[W, W], Compare(Cond::Uge)),
    op("ceql", INT, &[L, L], Compare(Cond::Eq)),
    op("cnel", INT, &[L, L], Compare(Cond::Ne)),
    op("csltl", INT, &[L, L], Compare(Cond::Slt)),
    op("cslel", INT, &[L, L], Compare(Cond::Sle)),
    op("csgtl", INT, &[L, L], Compare(Cond::Sgt)),
    op("csgel", INT, &[L, L], Compare(Cond::Sge)),
    op("cultl", INT, &[L, L], Compare(Cond::Ult)),
    op("culel", INT, &[L, L], Compare(Cond::Ule)),
    op("cugtl", INT, &[L, L], Compare(Cond::Ugt)),
    op("cugel", INT, &[L, L], Compare(Cond::Uge)),
    op("ceqs", INT, &[S, S], Compare(Cond::FloatEq)),
    op("cnes", INT, &[S, S], Compare(Cond::FloatNe)),
    op("clts", INT, &[S, S], Compare(Cond::FloatLt)),
    op("cles", INT, &[S, S], Compare(Cond::FloatLe)),
    op("cgts", INT, &[S, S], Compare(Cond::FloatGt)),
    op("cges", INT, &[S, S], Compare(Cond::FloatGe)),
    op("cos", INT, &[S, S], Compare(Cond::Ordered)),
    op("cuos", INT, &[S, S], Compare(Cond::Unordered)),
    op("ceqd", INT, &[D, D], Compare(Cond::FloatEq)),
    op("cned", INT, &[D, D], Compare(Cond::FloatNe)),
    op("cltd", INT, &[D, D], Compare(Cond::FloatLt)),
    op("cled", INT, &[D, D], Compare(Cond::FloatLe)),
    op("cgtd", INT, &[D, D], Compare(Cond::FloatGt)),
    op("cged", INT, &[D, D], Compare(Cond::FloatGe)),
    op("cod", INT, &[D, D], Compare(Cond::Ordered)),
    op("cuod", INT, &[D, D], Compare(Cond::Unordered)),
    // Conversions
    op("extsb", INT, &[W], Unary(U::SignExtend8)),
    op("extub", INT, &[W], Unary(U::ZeroExtend8)),
    op("extsh", INT, &[W], Unary(U::SignExtend16)),
    op("extuh", INT, &[W], Unary(U::ZeroExtend16)),
    op("extsw", LONG, &[W], Unary(U::SignExtend32)),
    op("extuw", LONG, &[W], Unary(U::ZeroExtend32)),
    op(
        "exts",
        Results::of(&[Ty::Double]),
        &[S],
        Unary(U::FloatResize),
    ),
    op(
        "truncd",
        Results::of(&[Ty::Single]),
        &[D],
        Unary(U::FloatResize),
    ),
    op("stosi", INT, &[S], Unary(U::FloatToSigned)),
    op("stoui", INT, &[S], Unary(U::FloatToUnsigned)),
    op("dtosi", INT, &[D], Unary(U::FloatToSigned)),
    op("dtoui", INT, &[D], Unary(U::FloatToUnsigned)),
    op("swtof", FLOAT, &[W], Unary(U::SignedToFloat)),
    op("uwtof", FLOAT, &[W], Unary(U::UnsignedToFloat)),
    op("sltof", FLOAT, &[L], Unary(U::SignedToFloat)),
    op("ultof", FLOAT, &[L], Unary(U::UnsignedToFloat)),
    op("cast", SCALAR, &[TWIN], Unary(U::Cast)),
    op("copy", ANY, &[SAME], Copy),
    // Variadic functions
    op("vastart", NONE, &[L], VaStart),
    op("vaarg", SCALAR, &[L], VaArg),
    // The stack pointer, and memory ordering
    op("stacksave", LONG, &[], StackSave),
    op("stackrestore", NONE, &[L], StackRestore),
    op("fence", NONE, &[], Fence),
    // Further arithmetic
    op("select", ANY, &[W, SAME, SAME], Select),
    op("fma", FLOAT, &[SAME, SAME, SAME], Fma),
    op("clz", INT, &[SAME], Unary(U::CountLeadingZeros)),
    op("ctz", INT, &[SAME], Unary(U::CountTrailingZeros)),
    op("popcnt", INT, &[SAME], Unary(U::CountOnes)),
    op("bswap", INT, &[SAME], Unary(U::ByteSwap)),
    op("abs", SCALAR, &[SAME], Unary(U::Abs)),
    op("sqrt", FLOAT, &[SAME], Unary(U::Sqrt)),
    op("floor", FLOAT, &[SAME], Unary(U::Floor)),
    op("ceil", FLOAT, &[SAME], Unary(U::Ceil)),
    op("trunc", FLOAT, &[SAME], Unary(U::RoundToZero)),
    op("nearest", FLOAT, &[SAME], Unary(U::RoundToEven)),
    op("rotl", INT, &[SAME, W], Binary(B::RotateLeft)),
    op("rotr", INT, &[SAME, W], Binary(B::RotateRight)),
    op("mulh", INT, &[SAME, SAME], Binary(B::MulHigh)),
    op("umulh", INT, &[SAME, SAME], Binary(B::UMulHigh)),
    op("min", SCALAR, &[SAME, SAME], Binary(B::Min)),
    op("max", SCALAR, &[SAME, SAME], Binary(B::Max)),
    op("umin", INT, &[SAME, SAME], Binary(B::UMin)),
    op("umax", INT, &[SAME, SAME], Binary(B::UMax)),
    op("copysign", FLOAT, &[SAME, SAME], Binary(B::CopySign)),
    op("stosisat", INT, &[S], Unary(U::SaturateToSigned)),
    op("stouisat", INT, &[S], Unary(U::SaturateToUnsigned)),
    op("dtosisat", INT, &[D], Unary(U::SaturateToSigned)),
    op("dtouisat", INT, &[D], Unary(U::SaturateToUnsigned)),
    overflows("saddow", B::Add, true, &[W, W]),
    overflows("saddol", B::Add, true, &[L, L]),
    overflows("uaddow", B::Add, false, &[W, W]),
    overflows("uaddol", B::Add, false, &[L, L]),
    overflows("ssubow", B::Sub, true, &[W, W]),
    overflows("ssubol", B::Sub, true, &[L, L]),
    overflows("usubow", B::Sub, false, &[W, W]),
    overflows("usubol", B::Sub, false, &[L, L]),
    overflows("smulow", B::Mul, true, &[W, W]),
    overflows("smulol", B::Mul, true, &[L, L]),
    overflows("umulow", B::Mul, false, &[W, W]),
    overflows("umulol", B::Mul, false, &[L, L]),
    // Read-modify-write operations, which are written after `atomic`
    atomic("addb", Update::Add, Width::Byte),
    atomic("addh", Update::Add, Width::Half),
    atomic("addw", Update::Add, Width::Word),
    atomic("addl", Update::Add, Width::Long),
    atomic("subb", Update::Sub, Width::Byte),
    atomic("subh", Update::Sub, Width::Half),
    atomic("subw", Update::Sub, Width::Word),
    atomic("subl", Update::Sub, Width::Long),
    atomic("andb", Update::And, Width::Byte),
    atomic("andh", Update::And, Width::Half),
    atomic("andw", Update::And, Width::Word),
    atomic("andl", Update::And, Width::Long),
    atomic("orb", Update::Or, Width::Byte),
    atomic("orh", Update::Or, Width::Half),
    atomic("orw", Update::Or, Width::Word),
    atomic("orl", Update::Or, Width::Long),
    atomic("xorb", Update::Xor, Width::Byte),
    atomic("xorh", Update::Xor, Width::Half),
    atomic("xorw", Update::Xor, Width::Word),
    atomic("xorl", Update::Xor, Width::Long),
    atomic("xchgb", Update::Exchange, Width::Byte),
    atomic("xchgh", Update::Exchange, Width::Half),
    atomic("xchgw", Update::Exchange, Width::Word),
    atomic("xchgl", Update::Exchange, Width::Long),
    atomic("casb", Update::CompareAndSwap, Width::Byte),
    atomic("cash", Update::CompareAndSwap, Width::Half),
    atomic("casw", Update::CompareAndSwap, Width::Word),
    atomic("casl", Update::CompareAndSwap, Width::Long),
];
