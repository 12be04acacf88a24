//! The machine instructions on vectors, and the table of NEON's opcodes.

use crate::arch::risc::Base;
use crate::codegen::Opd;
use crate::ir::{Side, Width};

/// How the lanes of an instruction's registers relate. A *wide* lane has twice the instruction's
/// width. Where only half of a register's lanes take part, the instruction names a [`Side`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// All registers have the same lanes.
    Same,
    /// The result is wide, and comes from one side of each source.
    Long,
    /// The result and the first source are wide, and one side of the second source takes part.
    Wide,
    /// The source is wide, and gives one side of the result. Writing the low side clears the high
    /// one, and writing the high side keeps the low one.
    Narrow,
    /// The result is wide, and each of its lanes comes from two neighbours in the source.
    Pairs,
}

/// A mnemonic, and its encoding for the narrowest lanes with every register zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opcode {
    pub name: &'static str,
    pub bits: u32,
    pub shape: Shape,
    /// Whether the lanes are floats, of which singles are the narrowest.
    pub is_float: bool,
}

impl Opcode {
    /// Returns the instruction for lanes of this width, on their low side if it has sides.
    pub fn on(self, width: Width) -> Operation {
        Operation {
            opcode: self,
            width,
            side: Side::Low,
            immediate: None,
        }
    }

    /// Returns the instruction for bytes, which is the only one that logic has.
    pub fn on_bytes(self) -> Operation {
        self.on(Width::Byte)
    }
}

/// An opcode for unsigned lanes and its twin for signed ones.
#[derive(Clone, Copy)]
pub(super) struct Twins {
    pub unsigned: Opcode,
    pub signed: Opcode,
}

impl Twins {
    pub fn of(self, is_signed: bool) -> Opcode {
        if is_signed {
            self.signed
        } else {
            self.unsigned
        }
    }
}

/// A constant in an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Immediate {
    /// The zero that a comparison has for its second source.
    Zero,
    /// The count of a shift to the left, which is less than the width.
    Left(u8),
    /// The count of a shift to the right, from one up to the width.
    Right(u8),
    /// The byte of the two sources at which `ext` starts.
    Start(u8),
    /// The one lane of the last source by which every lane is multiplied.
    Element(u8),
}

/// An instruction that computes a vector from others, apart from its registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub opcode: Opcode,
    /// The width of the narrowest lanes among the registers.
    pub width: Width,
    pub side: Side,
    pub immediate: Option<Immediate>,
}

impl Operation {
    pub fn at(self, side: Side) -> Operation {
        Operation { side, ..self }
    }

    pub fn with(self, immediate: Immediate) -> Operation {
        let immediate = Some(immediate);
        Operation { immediate, ..self }
    }
}

/// One lane of a vector. `R` is an IR value, an operand or a register, as selection and allocation
/// proceed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element<R> {
    pub vector: R,
    pub width: Width,
    pub index: u8,
}

impl<R> Element<R> {
    pub fn new(vector: R, width: Width, index: u8) -> Element<R> {
        Element {
            vector,
            width,
            index,
        }
    }

    /// Replaces the vector.
    pub fn map<S>(self, map: impl FnOnce(R) -> S) -> Element<S> {
        Element::new(map(self.vector), self.width, self.index)
    }
}

/// Where a scalar that goes into a vector comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Int(Opd),
    /// A lane of a vector. A float is the first lane of its register.
    Lane(Element<Opd>),
    /// Memory at a base and any offset.
    Memory(Base, i32),
}

/// An instruction on vectors.
///
/// Some of NEON's instructions also read their destination. Those have an operand `old`, which the
/// emitter copies to the destination first. No other source may then share the destination's
/// register, unless it is the same value as `old`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Vector {
    Compute {
        operation: Operation,
        dst: Opd,
        old: Option<Opd>,
        a: Opd,
        b: Option<Opd>,
    },
    /// Becomes `bsl`, `bit` or `bif`, by which source shares the destination's register.
    BitSelect {
        dst: Opd,
        mask: Opd,
        then: Opd,
        otherwise: Opd,
    },
    /// Becomes `tbl`, which looks bytes up in one vector or two, and gives zero beyond them.
    LookUp {
        dst: Opd,
        first: Opd,
        second: Option<Opd>,
        indices: Opd,
    },
    Splat {
        width: Width,
        dst: Opd,
        from: Origin,
    },
    Insert {
        dst: Element<Opd>,
        old: Opd,
        from: Origin,
    },
    /// Moves a lane to a register of either class. The rest of that is cleared, unless `signed_to`
    /// gives the width of an integer that the lane's sign is to fill.
    Extract {
        dst: Opd,
        from: Element<Opd>,
        signed_to: Option<Width>,
    },
    StoreLane {
        from: Element<Opd>,
        base: Base,
        offset: i32,
    },
}

/// The opcodes that an [`Operation`] can have.
pub(super) mod opcode {
    use super::Shape::{self, *};
    use super::{Opcode, Twins};

    const fn int(shape: Shape, name: &'static str, bits: u32) -> Opcode {
        Opcode {
            name,
            bits,
            shape,
            is_float: false,
        }
    }

    const fn float(shape: Shape, name: &'static str, bits: u32) -> Opcode {
        Opcode {
            is_float: true,
            ..int(shape, name, bits)
        }
    }

    /// `bits` are those of the signed twin. The unsigned one also has bit 29, which is called `U`.
    const fn twins(shape: Shape, [unsigned, signed]: [&'static str; 2], bits: u32) -> Twins {
        Twins {
            unsigned: int(shape, unsigned, bits | 1 << 29),
            signed: int(shape, signed, bits),
        }
    }

    // These are logic.
    pub const AND: Opcode = int(Same, "and", 0x4e20_1c00);
    pub const BIC: Opcode = int(Same, "bic", 0x4e60_1c00);
    pub const ORR: Opcode = int(Same, "orr", 0x4ea0_1c00);
    pub const ORN: Opcode = int(Same, "orn", 0x4ee0_1c00);
    pub const EOR: Opcode = int(Same, "eor", 0x6e20_1c00);
    pub const MVN: Opcode = int(Same, "mvn", 0x6e20_5800);
    pub const BSL: Opcode = int(Same, "bsl", 0x6e60_1c00);
    pub const BIT: Opcode = int(Same, "bit", 0x6ea0_1c00);
    pub const BIF: Opcode = int(Same, "bif", 0x6ee0_1c00);

    // These are integer arithmetic.
    pub const ADD: Opcode = int(Same, "add", 0x4e20_8400);
    pub const SUB: Opcode = int(Same, "sub", 0x6e20_8400);
    pub const MUL: Opcode = int(Same, "mul", 0x4e20_9c00);
    pub const MLA: Opcode = int(Same, "mla", 0x4e20_9400);
    pub const MLS: Opcode = int(Same, "mls", 0x6e20_9400);
    pub const NEG: Opcode = int(Same, "neg", 0x6e20_b800);
    pub const ABS: Opcode = int(Same, "abs", 0x4e20_b800);
    pub const CNT: Opcode = int(Same, "cnt", 0x4e20_5800);
    pub const UABD: Opcode = int(Same, "uabd", 0x6e20_7400);
    pub const URHADD: Opcode = int(Same, "urhadd", 0x6e20_1400);
    pub const SQRDMULH: Opcode = int(Same, "sqrdmulh", 0x6e20_b400);
    pub const MIN: Twins = twins(Same, ["umin", "smin"], 0x4e20_6c00);
    pub const MAX: Twins = twins(Same, ["umax", "smax"], 0x4e20_6400);
    pub const QADD: Twins = twins(Same, ["uqadd", "sqadd"], 0x4e20_0c00);
    pub const QSUB: Twins = twins(Same, ["uqsub", "sqsub"], 0x4e20_2c00);

    // These combine neighbouring lanes.
    pub const ADDP: Opcode = int(Same, "addp", 0x4e20_bc00);
    pub const UMINP: Opcode = int(Same, "uminp", 0x6e20_ac00);
    pub const UMAXP: Opcode = int(Same, "umaxp", 0x6e20_a400);
    pub const ADDLP: Twins = twins(Pairs, ["uaddlp", "saddlp"], 0x4e20_2800);
    pub const ADALP: Twins = twins(Pairs, ["uadalp", "sadalp"], 0x4e20_6800);

    // These shift by an immediate, except for the last, which shifts each lane by its own count.
    pub const SHL: Opcode = int(Same, "shl", 0x4f00_5400);
    pub const SHR: Twins = twins(Same, ["ushr", "sshr"], 0x4f00_0400);
    pub const SRA: Twins = twins(Same, ["usra", "ssra"], 0x4f00_1400);
    pub const SHL_EACH: Twins = twins(Same, ["ushl", "sshl"], 0x4e20_4400);

    // These widen or narrow.
    pub const SHLL: Twins = twins(Long, ["ushll", "sshll"], 0x0f00_a400);
    pub const ADDL: Twins = twins(Long, ["uaddl", "saddl"], 0x0e20_0000);
    pub const SUBL: Twins = twins(Long, ["usubl", "ssubl"], 0x0e20_2000);
    pub const ADDW: Twins = twins(Wide, ["uaddw", "saddw"], 0x0e20_1000);
    pub const SUBW: Twins = twins(Wide, ["usubw", "ssubw"], 0x0e20_3000);
    pub const MULL: Twins = twins(Long, ["umull", "smull"], 0x0e20_c000);
    pub const MLAL: Twins = twins(Long, ["umlal", "smlal"], 0x0e20_8000);
    pub const MLSL: Twins = twins(Long, ["umlsl", "smlsl"], 0x0e20_a000);
    pub const XTN: Opcode = int(Narrow, "xtn", 0x0e21_2800);
    pub const SHRN: Opcode = int(Narrow, "shrn", 0x0f00_8400);
    pub const SQXTN: Opcode = int(Narrow, "sqxtn", 0x0e21_4800);
    pub const SQXTUN: Opcode = int(Narrow, "sqxtun", 0x2e21_2800);
    pub const FCVTL: Opcode = float(Long, "fcvtl", 0x0e61_7800);
    pub const FCVTN: Opcode = float(Narrow, "fcvtn", 0x0e61_6800);

    // These compare two vectors.
    pub const CMEQ: Opcode = int(Same, "cmeq", 0x6e20_8c00);
    pub const CMTST: Opcode = int(Same, "cmtst", 0x4e20_8c00);
    pub const CMGT: Twins = twins(Same, ["cmhi", "cmgt"], 0x4e20_3400);
    pub const CMGE: Twins = twins(Same, ["cmhs", "cmge"], 0x4e20_3c00);
    pub const FCMEQ: Opcode = float(Same, "fcmeq", 0x4e20_e400);
    pub const FCMGT: Opcode = float(Same, "fcmgt", 0x6ea0_e400);
    pub const FCMGE: Opcode = float(Same, "fcmge", 0x6e20_e400);

    // These compare a vector with zero.
    pub const CMEQ_ZERO: Opcode = int(Same, "cmeq", 0x4e20_9800);
    pub const CMGT_ZERO: Opcode = int(Same, "cmgt", 0x4e20_8800);
    pub const CMGE_ZERO: Opcode = int(Same, "cmge", 0x6e20_8800);
    pub const CMLT_ZERO: Opcode = int(Same, "cmlt", 0x4e20_a800);
    pub const CMLE_ZERO: Opcode = int(Same, "cmle", 0x6e20_9800);
    pub const FCMEQ_ZERO: Opcode = float(Same, "fcmeq", 0x4ea0_d800);
    pub const FCMGT_ZERO: Opcode = float(Same, "fcmgt", 0x4ea0_c800);
    pub const FCMGE_ZERO: Opcode = float(Same, "fcmge", 0x6ea0_c800);
    pub const FCMLT_ZERO: Opcode = float(Same, "fcmlt", 0x4ea0_e800);
    pub const FCMLE_ZERO: Opcode = float(Same, "fcmle", 0x6ea0_d800);

    // These are float arithmetic and conversions.
    pub const FADD: Opcode = float(Same, "fadd", 0x4e20_d400);
    pub const FSUB: Opcode = float(Same, "fsub", 0x4ea0_d400);
    pub const FMUL: Opcode = float(Same, "fmul", 0x6e20_dc00);
    pub const FDIV: Opcode = float(Same, "fdiv", 0x6e20_fc00);
    pub const FMLA: Opcode = float(Same, "fmla", 0x4e20_cc00);
    pub const FMLS: Opcode = float(Same, "fmls", 0x4ea0_cc00);
    pub const FMUL_ELEMENT: Opcode = float(Same, "fmul", 0x4f80_9000);
    pub const FMLA_ELEMENT: Opcode = float(Same, "fmla", 0x4f80_1000);
    pub const FMLS_ELEMENT: Opcode = float(Same, "fmls", 0x4f80_5000);
    pub const FMIN: Opcode = float(Same, "fmin", 0x4ea0_f400);
    pub const FMAX: Opcode = float(Same, "fmax", 0x4e20_f400);
    pub const FNEG: Opcode = float(Same, "fneg", 0x6ea0_f800);
    pub const FABS: Opcode = float(Same, "fabs", 0x4ea0_f800);
    pub const FSQRT: Opcode = float(Same, "fsqrt", 0x6ea1_f800);
    pub const FRINTM: Opcode = float(Same, "frintm", 0x4e21_9800);
    pub const FRINTP: Opcode = float(Same, "frintp", 0x4ea1_8800);
    pub const FRINTZ: Opcode = float(Same, "frintz", 0x4ea1_9800);
    pub const FRINTN: Opcode = float(Same, "frintn", 0x4e21_8800);
    pub const SCVTF: Opcode = float(Same, "scvtf", 0x4e21_d800);
    pub const UCVTF: Opcode = float(Same, "ucvtf", 0x6e21_d800);
    pub const FCVTZS: Opcode = float(Same, "fcvtzs", 0x4ea1_b800);
    pub const FCVTZU: Opcode = float(Same, "fcvtzu", 0x6ea1_b800);

    // These permute lanes.
    pub const ZIP1: Opcode = int(Same, "zip1", 0x4e00_3800);
    pub const ZIP2: Opcode = int(Same, "zip2", 0x4e00_7800);
    pub const UZP1: Opcode = int(Same, "uzp1", 0x4e00_1800);
    pub const UZP2: Opcode = int(Same, "uzp2", 0x4e00_5800);
    pub const TRN1: Opcode = int(Same, "trn1", 0x4e00_2800);
    pub const TRN2: Opcode = int(Same, "trn2", 0x4e00_6800);
    pub const REV16: Opcode = int(Same, "rev16", 0x4e20_1800);
    pub const REV32: Opcode = int(Same, "rev32", 0x6e20_0800);
    pub const REV64: Opcode = int(Same, "rev64", 0x4e20_0800);
    pub const EXT: Opcode = int(Same, "ext", 0x6e00_0000);
}
