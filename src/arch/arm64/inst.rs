//! The machine instructions that selection produces, with one variant for each arrangement of
//! operands, and the table of opcodes that they name.

use super::neon::Vector;
use crate::arch::risc::{Atomic, Source, Transfer};
use crate::codegen::Opd;
use crate::ir::{Order, Width};
use crate::machine::PReg;

/// An instruction's mnemonic, and its encoding with every operand zero and every size 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form(pub &'static str, pub u32);

/// The opcodes of the scalar instructions.
pub(super) mod form {
    use super::Form;

    // These are arithmetic and logic, in their encodings for a shifted register.
    pub const ADD: Form = Form("add", 0x0b00_0000);
    pub const SUB: Form = Form("sub", 0x4b00_0000);
    pub const CMN: Form = Form("cmn", 0x2b00_0000);
    pub const CMP: Form = Form("cmp", 0x6b00_0000);
    pub const AND: Form = Form("and", 0x0a00_0000);
    pub const ORR: Form = Form("orr", 0x2a00_0000);
    pub const EOR: Form = Form("eor", 0x4a00_0000);
    pub const TST: Form = Form("tst", 0x6a00_0000);
    pub const BIC: Form = Form("bic", 0x0a20_0000);
    pub const ORN: Form = Form("orn", 0x2a20_0000);
    pub const EON: Form = Form("eon", 0x4a20_0000);

    // These move sixteen bits of a constant.
    pub const MOVN: Form = Form("movn", 0x1280_0000);
    pub const MOVZ: Form = Form("movz", 0x5280_0000);
    pub const MOVK: Form = Form("movk", 0x7280_0000);

    // These take only registers.
    pub const REV32: Form = Form("rev", 0x5ac0_0800);
    pub const REV64: Form = Form("rev", 0x5ac0_0c00);
    pub const RBIT: Form = Form("rbit", 0x5ac0_0000);
    pub const CLZ: Form = Form("clz", 0x5ac0_1000);
    pub const UDIV: Form = Form("udiv", 0x1ac0_0800);
    pub const SDIV: Form = Form("sdiv", 0x1ac0_0c00);
    /// The shifts by a register, indexed by [`Shift`](super::Shift).
    pub const SHIFTS: [Form; 4] = [
        Form("lsl", 0x1ac0_2000),
        Form("lsr", 0x1ac0_2400),
        Form("asr", 0x1ac0_2800),
        Form("ror", 0x1ac0_2c00),
    ];
    pub const MUL: Form = Form("mul", 0x1b00_7c00);
    pub const SMULH: Form = Form("smulh", 0x1b40_7c00);
    pub const UMULH: Form = Form("umulh", 0x1bc0_7c00);
    pub const MADD: Form = Form("madd", 0x1b00_0000);
    pub const MSUB: Form = Form("msub", 0x1b00_8000);
    pub const SMULL: Form = Form("smull", 0x1b20_7c00);
    pub const UMULL: Form = Form("umull", 0x1ba0_7c00);

    pub const FMOV: Form = Form("fmov", 0x1e20_4000);
    pub const FABS: Form = Form("fabs", 0x1e20_c000);
    pub const FNEG: Form = Form("fneg", 0x1e21_4000);
    pub const FSQRT: Form = Form("fsqrt", 0x1e21_c000);
    pub const FCVT_TO_SINGLE: Form = Form("fcvt", 0x1e22_4000);
    pub const FCVT_TO_DOUBLE: Form = Form("fcvt", 0x1e22_c000);
    pub const FMUL: Form = Form("fmul", 0x1e20_0800);
    pub const FDIV: Form = Form("fdiv", 0x1e20_1800);
    pub const FADD: Form = Form("fadd", 0x1e20_2800);
    pub const FSUB: Form = Form("fsub", 0x1e20_3800);
    pub const FMAX: Form = Form("fmax", 0x1e20_4800);
    pub const FMIN: Form = Form("fmin", 0x1e20_5800);
    pub const FMADD: Form = Form("fmadd", 0x1f00_0000);
    pub const FRINTN: Form = Form("frintn", 0x1e24_4000);
    pub const FRINTP: Form = Form("frintp", 0x1e24_c000);
    pub const FRINTM: Form = Form("frintm", 0x1e25_4000);
    pub const FRINTZ: Form = Form("frintz", 0x1e25_c000);
    pub const SCVTF: Form = Form("scvtf", 0x1e22_0000);
    pub const UCVTF: Form = Form("ucvtf", 0x1e23_0000);
    pub const FCVTZS: Form = Form("fcvtzs", 0x1e38_0000);
    pub const FCVTZU: Form = Form("fcvtzu", 0x1e39_0000);
    pub const FMOV_TO_INT: Form = Form("fmov", 0x1e26_0000);
    pub const FMOV_TO_FLOAT: Form = Form("fmov", 0x1e27_0000);

    // These choose by a condition.
    pub const CSEL: Form = Form("csel", 0x1a80_0000);
    pub const CSINC: Form = Form("csinc", 0x1a80_0400);
    pub const CSINV: Form = Form("csinv", 0x5a80_0000);
    pub const CSNEG: Form = Form("csneg", 0x5a80_0400);
    pub const FCSEL: Form = Form("fcsel", 0x1e20_0c00);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

/// The second source of arithmetic or logic, or the index of an address. `R` is an IR value, an
/// operand or a register, as selection and allocation proceed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Flexible<R> {
    /// An immediate that the instruction can encode.
    Imm(u64),
    /// A register, shifted by a constant.
    Shifted(R, Shift, u8),
    /// A register that is extended, and then shifted left by up to four.
    Extended(R, Extension, u8),
}

/// An extension of a register's low byte, half or word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extension {
    pub from: Width,
    pub signed: bool,
}

impl<R> Flexible<R> {
    /// Returns the operand that is just `reg`.
    pub fn plain(reg: R) -> Flexible<R> {
        Flexible::Shifted(reg, Shift::Lsl, 0)
    }

    /// Returns the operand that extends the low `from` bits of `reg`, with no shift.
    pub fn extended(reg: R, from: Width, signed: bool) -> Flexible<R> {
        Flexible::Extended(reg, Extension { from, signed }, 0)
    }

    /// Replaces the register, if there is one.
    pub fn map<S>(self, map: impl FnOnce(R) -> S) -> Flexible<S> {
        match self {
            Flexible::Imm(imm) => Flexible::Imm(imm),
            Flexible::Shifted(reg, shift, count) => Flexible::Shifted(map(reg), shift, count),
            Flexible::Extended(reg, how, count) => Flexible::Extended(map(reg), how, count),
        }
    }
}

/// The run of bits that `ubfm` or `sbfm` moves to or from the low end of a register. Shifts by a
/// constant and extensions are special cases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub start: u8,
    pub size: u8,
    /// Whether the low bits move up to `start`. Otherwise the bits at `start` move down.
    pub moves_up: bool,
    /// Whether the field's top bit fills the bits above it.
    pub signed: bool,
}

impl Field {
    /// Returns the field that extends the low `from` bits of a register.
    pub fn extension(from: Width, signed: bool) -> Field {
        Field {
            start: 0,
            size: from.bits() as u8,
            moves_up: false,
            signed,
        }
    }
}

/// A condition on the flags, as it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cc(pub u8);

impl Cc {
    pub const NAMES: [&str; 14] = [
        "eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le",
    ];
    pub const EQ: Cc = Cc(0);
    pub const NE: Cc = Cc(1);
    pub const HS: Cc = Cc(2);
    pub const LO: Cc = Cc(3);
    pub const MI: Cc = Cc(4);
    pub const VS: Cc = Cc(6);
    pub const VC: Cc = Cc(7);
    pub const HI: Cc = Cc(8);
    pub const LS: Cc = Cc(9);
    pub const GE: Cc = Cc(10);
    pub const LT: Cc = Cc(11);
    pub const GT: Cc = Cc(12);
    pub const LE: Cc = Cc(13);

    pub fn negated(self) -> Cc {
        Cc(self.0 ^ 1)
    }
}

/// An instruction that sets the flags.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Int {
        form: Form,
        width: Width,
        a: Opd,
        b: Flexible<Opd>,
    },
    Float {
        width: Width,
        a: Opd,
        b: Source,
    },
    /// Compares the stack pointer with a register.
    Stack(Opd),
}

/// What a branch tests: the flags that `F` sets (`b.cc`), a whole register (`cbz`, `cbnz`) or one
/// bit of it (`tbz`, `tbnz`).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Check<F, R> {
    Flags(F, Cc),
    Zero { reg: R, width: Width, is_zero: bool },
    Bit { reg: R, bit: u8, is_zero: bool },
}

/// A branch's test as selection makes it, with the comparison that sets the flags.
pub(crate) type Test = Check<Comparison, Opd>;
/// A branch's test once any comparison has been emitted.
pub(crate) type Condition = Check<(), PReg>;

impl Condition {
    pub fn negated(mut self) -> Condition {
        match &mut self {
            Check::Flags((), cc) => *cc = cc.negated(),
            Check::Zero { is_zero, .. } | Check::Bit { is_zero, .. } => *is_zero ^= true,
        }
        self
    }
}

/// The machine instructions that AArch64 does not share with RISC-V.
#[derive(Clone, Copy, Debug)]
pub(crate) enum A64 {
    /// Computes `dst = a op b`.
    Alu {
        form: Form,
        width: Width,
        dst: Opd,
        a: Source,
        b: Flexible<Opd>,
    },
    /// An instruction on registers alone. `regs` has the destination and up to three sources, and
    /// `widths` the width of the destination and that of the sources.
    Registers {
        form: Form,
        widths: [Width; 2],
        regs: [Option<Opd>; 4],
    },
    Bitfield {
        field: Field,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    Rotate {
        count: u8,
        width: Width,
        dst: Opd,
        a: Opd,
    },
    /// Compares, and gives `then` if `cc` holds. Otherwise it gives `otherwise`, which `form` may
    /// increment, complement or negate.
    Select {
        form: Form,
        comparison: Comparison,
        cc: Cc,
        width: Width,
        dst: Opd,
        then: Source,
        otherwise: Source,
    },
    /// Counts set bits in the float register `spare`, since only NEON has the instruction.
    CountOnes {
        width: Width,
        dst: Opd,
        a: Opd,
        spare: Opd,
    },
    /// A load that acquires, or a store that releases.
    Ordered {
        transfer: Transfer,
        reg: Source,
        address: Opd,
    },
    Atomic(Atomic<Opd>),
    Fence(Order),
    Vector(Vector),
    /// A load or store at `base + index`.
    Indexed {
        transfer: Transfer,
        reg: Source,
        base: Opd,
        index: Flexible<Opd>,
    },
}
