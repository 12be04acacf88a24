//! The machine instructions that selection produces, with one variant for each arrangement of
//! operands, and the table of opcodes that they name.

use crate::arch::risc::{Atomic, Source};
use crate::codegen::Opd;
use crate::ir::{Order, Width};
use crate::machine::PReg;

/// An instruction's mnemonic, and its encoding with every operand zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form(pub &'static str, pub u32);

/// The forms of an operation for 32 bits and for 64.
pub(super) type Forms = [Form; 2];

/// The opcodes.
#[rustfmt::skip]
pub(super) mod form {
    use super::{Form, Forms};

    // These take two registers.
    pub const ADD: Forms = [Form("addw", 0x0000_003b), Form("add", 0x0000_0033)];
    pub const SUB: Forms = [Form("subw", 0x4000_003b), Form("sub", 0x4000_0033)];
    pub const SLL: Forms = [Form("sllw", 0x0000_103b), Form("sll", 0x0000_1033)];
    pub const SRL: Forms = [Form("srlw", 0x0000_503b), Form("srl", 0x0000_5033)];
    pub const SRA: Forms = [Form("sraw", 0x4000_503b), Form("sra", 0x4000_5033)];
    pub const MUL: Forms = [Form("mulw", 0x0200_003b), Form("mul", 0x0200_0033)];
    pub const DIV: Forms = [Form("divw", 0x0200_403b), Form("div", 0x0200_4033)];
    pub const DIVU: Forms = [Form("divuw", 0x0200_503b), Form("divu", 0x0200_5033)];
    pub const REM: Forms = [Form("remw", 0x0200_603b), Form("rem", 0x0200_6033)];
    pub const REMU: Forms = [Form("remuw", 0x0200_703b), Form("remu", 0x0200_7033)];
    pub const MULH: Form = Form("mulh", 0x0200_1033);
    pub const MULHU: Form = Form("mulhu", 0x0200_3033);
    pub const SLT: Form = Form("slt", 0x2033);
    pub const SLTU: Form = Form("sltu", 0x3033);
    pub const XOR: Form = Form("xor", 0x4033);
    pub const OR: Form = Form("or", 0x6033);
    pub const AND: Form = Form("and", 0x7033);

    // These take a register and an immediate.
    pub const ADDI: Forms = [Form("addiw", 0x0000_001b), Form("addi", 0x0000_0013)];
    pub const SLLI: Forms = [Form("slliw", 0x0000_101b), Form("slli", 0x0000_1013)];
    pub const SRLI: Forms = [Form("srliw", 0x0000_501b), Form("srli", 0x0000_5013)];
    pub const SRAI: Forms = [Form("sraiw", 0x4000_501b), Form("srai", 0x4000_5013)];
    pub const SLTI: Form = Form("slti", 0x2013);
    pub const SLTIU: Form = Form("sltiu", 0x3013);
    pub const XORI: Form = Form("xori", 0x4013);
    pub const ORI: Form = Form("ori", 0x6013);
    pub const ANDI: Form = Form("andi", 0x7013);

    // These take two floats. Arithmetic rounds as the control register says.
    pub const FADD: Forms = [Form("fadd.s", 0x0000_7053), Form("fadd.d", 0x0200_7053)];
    pub const FSUB: Forms = [Form("fsub.s", 0x0800_7053), Form("fsub.d", 0x0a00_7053)];
    pub const FMUL: Forms = [Form("fmul.s", 0x1000_7053), Form("fmul.d", 0x1200_7053)];
    pub const FDIV: Forms = [Form("fdiv.s", 0x1800_7053), Form("fdiv.d", 0x1a00_7053)];
    pub const FMIN: Forms = [Form("fmin.s", 0x2800_0053), Form("fmin.d", 0x2a00_0053)];
    pub const FMAX: Forms = [Form("fmax.s", 0x2800_1053), Form("fmax.d", 0x2a00_1053)];
    pub const FSGNJ: Forms = [Form("fsgnj.s", 0x2000_0053), Form("fsgnj.d", 0x2200_0053)];
    pub const FSGNJN: Forms = [Form("fsgnjn.s", 0x2000_1053), Form("fsgnjn.d", 0x2200_1053)];
    pub const FSGNJX: Forms = [Form("fsgnjx.s", 0x2000_2053), Form("fsgnjx.d", 0x2200_2053)];
    pub const FLE: Forms = [Form("fle.s", 0xa000_0053), Form("fle.d", 0xa200_0053)];
    pub const FLT: Forms = [Form("flt.s", 0xa000_1053), Form("flt.d", 0xa200_1053)];
    pub const FEQ: Forms = [Form("feq.s", 0xa000_2053), Form("feq.d", 0xa200_2053)];

    // These take one source. Conversions are indexed by the integer's width, then the float's.
    pub const FSQRT: Forms = [Form("fsqrt.s", 0x5800_7053), Form("fsqrt.d", 0x5a00_7053)];
    pub const FCVT_TO: Forms = [Form("fcvt.s.d", 0x4010_7053), Form("fcvt.d.s", 0x4200_0053)];
    pub const FMV_TO_INT: Forms = [Form("fmv.x.w", 0xe000_0053), Form("fmv.x.d", 0xe200_0053)];
    pub const FMV_TO_FLOAT: Forms = [Form("fmv.w.x", 0xf000_0053), Form("fmv.d.x", 0xf200_0053)];
    pub const TO_SIGNED: [Forms; 2] = [
        [Form("fcvt.w.s", 0xc000_1053), Form("fcvt.w.d", 0xc200_1053)],
        [Form("fcvt.l.s", 0xc020_1053), Form("fcvt.l.d", 0xc220_1053)],
    ];
    pub const TO_UNSIGNED: [Forms; 2] = [
        [Form("fcvt.wu.s", 0xc010_1053), Form("fcvt.wu.d", 0xc210_1053)],
        [Form("fcvt.lu.s", 0xc030_1053), Form("fcvt.lu.d", 0xc230_1053)],
    ];
    pub const FROM_SIGNED: [Forms; 2] = [
        [Form("fcvt.s.w", 0xd000_7053), Form("fcvt.d.w", 0xd200_0053)],
        [Form("fcvt.s.l", 0xd020_7053), Form("fcvt.d.l", 0xd220_7053)],
    ];
    pub const FROM_UNSIGNED: [Forms; 2] = [
        [Form("fcvt.s.wu", 0xd010_7053), Form("fcvt.d.wu", 0xd210_0053)],
        [Form("fcvt.s.lu", 0xd030_7053), Form("fcvt.d.lu", 0xd230_7053)],
    ];
}

/// A branch's condition, as its `funct3` field encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cc(pub u8);

impl Cc {
    pub const NAMES: [&str; 8] = ["eq", "ne", "", "", "lt", "ge", "ltu", "geu"];
    pub const EQ: Cc = Cc(0);
    pub const NE: Cc = Cc(1);
    pub const LT: Cc = Cc(4);
    pub const GE: Cc = Cc(5);
    pub const LTU: Cc = Cc(6);
    pub const GEU: Cc = Cc(7);
}

/// The condition of a branch, and the two registers that it compares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison<R>(pub Cc, pub R, pub R);

impl<R> Comparison<R> {
    pub fn negated(self) -> Comparison<R> {
        Comparison(Cc(self.0.0 ^ 1), self.1, self.2)
    }
}

/// What a branch compares, before register allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Compared {
    Source(Source),
    StackPointer,
}

/// A branch's comparison before register allocation.
pub(crate) type Test = Comparison<Compared>;
/// A branch's comparison after register allocation.
pub(crate) type Condition = Comparison<PReg>;

/// The machine instructions that RISC-V does not share with AArch64.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rv {
    Unary {
        form: Form,
        dst: Opd,
        a: Opd,
    },
    Binary {
        form: Form,
        dst: Opd,
        a: Source,
        b: Source,
    },
    Immediate {
        form: Form,
        dst: Opd,
        a: Opd,
        imm: i16,
    },
    /// A fused multiply-add. The operands are the destination, the two factors and the addend.
    Fma(Width, [Opd; 4]),
    Atomic(Atomic<Opd>),
    Fence(Order),
    /// Gives `then` if the test holds, and else `otherwise`, with a short branch over a move.
    Select {
        test: Test,
        dst: Opd,
        then: Opd,
        otherwise: Opd,
    },
}
