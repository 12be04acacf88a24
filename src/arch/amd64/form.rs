//! The tables of real scalar instructions. A *form* is one opcode with one kind of each operand,
//! such as the addition of an 8-bit immediate to a 32-bit register or memory operand.

use iced_x86::Code::{self, *};

use super::inst::{AluOp, Cc, FloatOp, ShiftOp, WideOp};
use super::packed::Packed;
use crate::arch::wide;
use crate::ir::{Ty, Width};
use crate::machine::{Features, Size};

/// A form: iced's code for it, and its mnemonic, which is `name` followed by `suffix`.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub code: Code,
    pub name: &'static str,
    pub suffix: &'static str,
}

pub(super) const fn form(code: Code, name: &'static str) -> Form {
    Form {
        code,
        name,
        suffix: "",
    }
}

/// One operation's mnemonic, and its code at each [`Width`].
#[derive(Clone, Copy)]
pub(super) struct Sized(pub &'static str, pub [Code; 4]);

impl Sized {
    #[inline]
    pub fn at(&self, width: Width) -> Form {
        Form {
            code: self.1[width as usize],
            name: self.0,
            suffix: ["b", "w", "l", "q"][width as usize],
        }
    }
}

/// An operation with two operands, in its form for each kind of source.
pub(super) struct Family {
    pub from_reg: Sized,
    pub from_mem: Sized,
    pub from_imm: Sized,
    /// The form whose immediate is one sign-extended byte, if there is one.
    pub from_byte: Option<Sized>,
}

const fn family(
    name: &'static str,
    [from_reg, from_mem, from_imm]: [[Code; 4]; 3],
    from_byte: Option<[Code; 4]>,
) -> Family {
    Family {
        from_reg: Sized(name, from_reg),
        from_mem: Sized(name, from_mem),
        from_imm: Sized(name, from_imm),
        from_byte: if let Some(codes) = from_byte {
            Some(Sized(name, codes))
        } else {
            None
        },
    }
}

#[rustfmt::skip]
mod tables {
    use super::*;

    pub const ADD: Family = family("add", [
        [Add_rm8_r8, Add_rm16_r16, Add_rm32_r32, Add_rm64_r64],
        [Add_r8_rm8, Add_r16_rm16, Add_r32_rm32, Add_r64_rm64],
        [Add_rm8_imm8, Add_rm16_imm16, Add_rm32_imm32, Add_rm64_imm32],
    ], Some([Add_rm8_imm8, Add_rm16_imm8, Add_rm32_imm8, Add_rm64_imm8]));
    pub const SUB: Family = family("sub", [
        [Sub_rm8_r8, Sub_rm16_r16, Sub_rm32_r32, Sub_rm64_r64],
        [Sub_r8_rm8, Sub_r16_rm16, Sub_r32_rm32, Sub_r64_rm64],
        [Sub_rm8_imm8, Sub_rm16_imm16, Sub_rm32_imm32, Sub_rm64_imm32],
    ], Some([Sub_rm8_imm8, Sub_rm16_imm8, Sub_rm32_imm8, Sub_rm64_imm8]));
    pub const AND: Family = family("and", [
        [And_rm8_r8, And_rm16_r16, And_rm32_r32, And_rm64_r64],
        [And_r8_rm8, And_r16_rm16, And_r32_rm32, And_r64_rm64],
        [And_rm8_imm8, And_rm16_imm16, And_rm32_imm32, And_rm64_imm32],
    ], Some([And_rm8_imm8, And_rm16_imm8, And_rm32_imm8, And_rm64_imm8]));
    pub const OR: Family = family("or", [
        [Or_rm8_r8, Or_rm16_r16, Or_rm32_r32, Or_rm64_r64],
        [Or_r8_rm8, Or_r16_rm16, Or_r32_rm32, Or_r64_rm64],
        [Or_rm8_imm8, Or_rm16_imm16, Or_rm32_imm32, Or_rm64_imm32],
    ], Some([Or_rm8_imm8, Or_rm16_imm8, Or_rm32_imm8, Or_rm64_imm8]));
    pub const XOR: Family = family("xor", [
        [Xor_rm8_r8, Xor_rm16_r16, Xor_rm32_r32, Xor_rm64_r64],
        [Xor_r8_rm8, Xor_r16_rm16, Xor_r32_rm32, Xor_r64_rm64],
        [Xor_rm8_imm8, Xor_rm16_imm16, Xor_rm32_imm32, Xor_rm64_imm32],
    ], Some([Xor_rm8_imm8, Xor_rm16_imm8, Xor_rm32_imm8, Xor_rm64_imm8]));
    pub const CMP: Family = family("cmp", [
        [Cmp_rm8_r8, Cmp_rm16_r16, Cmp_rm32_r32, Cmp_rm64_r64],
        [Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64],
        [Cmp_rm8_imm8, Cmp_rm16_imm16, Cmp_rm32_imm32, Cmp_rm64_imm32],
    ], Some([Cmp_rm8_imm8, Cmp_rm16_imm8, Cmp_rm32_imm8, Cmp_rm64_imm8]));
    pub const MOV: Family = family("mov", [
        [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64],
        [Mov_r8_rm8, Mov_r16_rm16, Mov_r32_rm32, Mov_r64_rm64],
        [Mov_rm8_imm8, Mov_rm16_imm16, Mov_rm32_imm32, Mov_rm64_imm32],
    ], None);
    pub const TEST: Family = family("test", [
        [Test_rm8_r8, Test_rm16_r16, Test_rm32_r32, Test_rm64_r64],
        [INVALID; 4],
        [Test_rm8_imm8, Test_rm16_imm16, Test_rm32_imm32, Test_rm64_imm32],
    ], None);

    pub const IMUL: Sized = Sized("imul", [INVALID, INVALID, Imul_r32_rm32, Imul_r64_rm64]);
    pub const IMUL_IMM: Sized = Sized("imul", [INVALID, INVALID, Imul_r32_rm32_imm32, Imul_r64_rm64_imm32]);
    pub const IMUL_BYTE: Sized = Sized("imul", [INVALID, INVALID, Imul_r32_rm32_imm8, Imul_r64_rm64_imm8]);
    pub const NEG: Sized = Sized("neg", [INVALID, INVALID, Neg_rm32, Neg_rm64]);
    pub const NOT: Sized = Sized("not", [INVALID, INVALID, Not_rm32, Not_rm64]);
    pub const BSWAP: Sized = Sized("bswap", [INVALID, INVALID, Bswap_r32, Bswap_r64]);
    pub const LEA: Sized = Sized("lea", [INVALID, INVALID, Lea_r32_m, Lea_r64_m]);

    /// Indexed by [`ShiftOp`], then by the count (an immediate, one, or `cl`), then by [`wide`].
    pub const SHIFTS: [(&str, [[Code; 2]; 3]); 5] = [
        ("shl", [[Shl_rm32_imm8, Shl_rm64_imm8], [Shl_rm32_1, Shl_rm64_1], [Shl_rm32_CL, Shl_rm64_CL]]),
        ("shr", [[Shr_rm32_imm8, Shr_rm64_imm8], [Shr_rm32_1, Shr_rm64_1], [Shr_rm32_CL, Shr_rm64_CL]]),
        ("sar", [[Sar_rm32_imm8, Sar_rm64_imm8], [Sar_rm32_1, Sar_rm64_1], [Sar_rm32_CL, Sar_rm64_CL]]),
        ("ror", [[Ror_rm32_imm8, Ror_rm64_imm8], [Ror_rm32_1, Ror_rm64_1], [Ror_rm32_CL, Ror_rm64_CL]]),
        ("rol", [[Rol_rm32_imm8, Rol_rm64_imm8], [Rol_rm32_1, Rol_rm64_1], [Rol_rm32_CL, Rol_rm64_CL]]),
    ];

    /// Indexed by [`WideOp`].
    pub const WIDE: [Sized; 4] = [
        Sized("idiv", [INVALID, INVALID, Idiv_rm32, Idiv_rm64]),
        Sized("div", [INVALID, INVALID, Div_rm32, Div_rm64]),
        Sized("imul", [INVALID, INVALID, Imul_rm32, Imul_rm64]),
        Sized("mul", [INVALID, INVALID, Mul_rm32, Mul_rm64]),
    ];

    /// Indexed by [`FloatOp`], then by [`wide`].
    pub const FLOAT: [[Form; 2]; 11] = [
        [form(Addss_xmm_xmmm32, "addss"), form(Addsd_xmm_xmmm64, "addsd")],
        [form(Subss_xmm_xmmm32, "subss"), form(Subsd_xmm_xmmm64, "subsd")],
        [form(Mulss_xmm_xmmm32, "mulss"), form(Mulsd_xmm_xmmm64, "mulsd")],
        [form(Divss_xmm_xmmm32, "divss"), form(Divsd_xmm_xmmm64, "divsd")],
        [form(Minss_xmm_xmmm32, "minss"), form(Minsd_xmm_xmmm64, "minsd")],
        [form(Maxss_xmm_xmmm32, "maxss"), form(Maxsd_xmm_xmmm64, "maxsd")],
        [form(Andps_xmm_xmmm128, "andps"); 2],
        [form(Xorps_xmm_xmmm128, "xorps"); 2],
        [form(Orps_xmm_xmmm128, "orps"); 2],
        [form(Andnps_xmm_xmmm128, "andnps"); 2],
        [form(Unpcklps_xmm_xmmm128, "unpcklps"); 2],
    ];

    /// The AVX forms of [`FLOAT`], whose destination need not be a source.
    pub const FLOAT_AVX: [[Form; 2]; 11] = [
        [form(VEX_Vaddss_xmm_xmm_xmmm32, "vaddss"), form(VEX_Vaddsd_xmm_xmm_xmmm64, "vaddsd")],
        [form(VEX_Vsubss_xmm_xmm_xmmm32, "vsubss"), form(VEX_Vsubsd_xmm_xmm_xmmm64, "vsubsd")],
        [form(VEX_Vmulss_xmm_xmm_xmmm32, "vmulss"), form(VEX_Vmulsd_xmm_xmm_xmmm64, "vmulsd")],
        [form(VEX_Vdivss_xmm_xmm_xmmm32, "vdivss"), form(VEX_Vdivsd_xmm_xmm_xmmm64, "vdivsd")],
        [form(VEX_Vminss_xmm_xmm_xmmm32, "vminss"), form(VEX_Vminsd_xmm_xmm_xmmm64, "vminsd")],
        [form(VEX_Vmaxss_xmm_xmm_xmmm32, "vmaxss"), form(VEX_Vmaxsd_xmm_xmm_xmmm64, "vmaxsd")],
        [form(VEX_Vandps_xmm_xmm_xmmm128, "vandps"); 2],
        [form(VEX_Vxorps_xmm_xmm_xmmm128, "vxorps"); 2],
        [form(VEX_Vorps_xmm_xmm_xmmm128, "vorps"); 2],
        [form(VEX_Vandnps_xmm_xmm_xmmm128, "vandnps"); 2],
        [form(VEX_Vunpcklps_xmm_xmm_xmmm128, "vunpcklps"); 2],
    ];

    /// Indexed by `BmiOp`.
    pub const BMI: [Sized; 4] = [
        Sized("shlx", [INVALID, INVALID, VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64]),
        Sized("shrx", [INVALID, INVALID, VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64]),
        Sized("sarx", [INVALID, INVALID, VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64]),
        Sized("andn", [INVALID, INVALID, VEX_Andn_r32_r32_rm32, VEX_Andn_r64_r64_rm64]),
    ];
    pub const RORX: Sized = Sized("rorx", [INVALID, INVALID, VEX_Rorx_r32_rm32_imm8, VEX_Rorx_r64_rm64_imm8]);
    pub const BLSR: Sized = Sized("blsr", [INVALID, INVALID, VEX_Blsr_r32_rm32, VEX_Blsr_r64_rm64]);
    pub const BSR: Sized = Sized("bsr", [INVALID, INVALID, Bsr_r32_rm32, Bsr_r64_rm64]);
    /// Indexed by `Count`.
    pub const COUNTS: [Sized; 3] = [
        Sized("lzcnt", [INVALID, INVALID, Lzcnt_r32_rm32, Lzcnt_r64_rm64]),
        Sized("tzcnt", [INVALID, INVALID, Tzcnt_r32_rm32, Tzcnt_r64_rm64]),
        Sized("popcnt", [INVALID, INVALID, Popcnt_r32_rm32, Popcnt_r64_rm64]),
    ];
    pub const XADD: Sized = Sized("xadd", [Xadd_rm8_r8, Xadd_rm16_r16, Xadd_rm32_r32, Xadd_rm64_r64]);
    pub const ADC_BYTE: Sized = Sized("adc", [Adc_rm8_imm8, Adc_rm16_imm8, Adc_rm32_imm8, Adc_rm64_imm8]);
    pub const SBB_BYTE: Sized = Sized("sbb", [Sbb_rm8_imm8, Sbb_rm16_imm8, Sbb_rm32_imm8, Sbb_rm64_imm8]);
    pub const XCHG: Sized = Sized("xchg", [Xchg_rm8_r8, Xchg_rm16_r16, Xchg_rm32_r32, Xchg_rm64_r64]);
    pub const CMPXCHG: Sized = Sized("cmpxchg", [Cmpxchg_rm8_r8, Cmpxchg_rm16_r16, Cmpxchg_rm32_r32, Cmpxchg_rm64_r64]);

    /// For each [`Cc`]: its suffix, and the short jump, near jump, `set`, 32-bit `cmov` and 64-bit
    /// `cmov`.
    pub const CONDITIONAL: [(&str, [Code; 5]); 16] = [
        ("b", [Jb_rel8_64, Jb_rel32_64, Setb_rm8, Cmovb_r32_rm32, Cmovb_r64_rm64]),
        ("ae", [Jae_rel8_64, Jae_rel32_64, Setae_rm8, Cmovae_r32_rm32, Cmovae_r64_rm64]),
        ("e", [Je_rel8_64, Je_rel32_64, Sete_rm8, Cmove_r32_rm32, Cmove_r64_rm64]),
        ("ne", [Jne_rel8_64, Jne_rel32_64, Setne_rm8, Cmovne_r32_rm32, Cmovne_r64_rm64]),
        ("be", [Jbe_rel8_64, Jbe_rel32_64, Setbe_rm8, Cmovbe_r32_rm32, Cmovbe_r64_rm64]),
        ("a", [Ja_rel8_64, Ja_rel32_64, Seta_rm8, Cmova_r32_rm32, Cmova_r64_rm64]),
        ("p", [Jp_rel8_64, Jp_rel32_64, Setp_rm8, Cmovp_r32_rm32, Cmovp_r64_rm64]),
        ("np", [Jnp_rel8_64, Jnp_rel32_64, Setnp_rm8, Cmovnp_r32_rm32, Cmovnp_r64_rm64]),
        ("l", [Jl_rel8_64, Jl_rel32_64, Setl_rm8, Cmovl_r32_rm32, Cmovl_r64_rm64]),
        ("ge", [Jge_rel8_64, Jge_rel32_64, Setge_rm8, Cmovge_r32_rm32, Cmovge_r64_rm64]),
        ("le", [Jle_rel8_64, Jle_rel32_64, Setle_rm8, Cmovle_r32_rm32, Cmovle_r64_rm64]),
        ("g", [Jg_rel8_64, Jg_rel32_64, Setg_rm8, Cmovg_r32_rm32, Cmovg_r64_rm64]),
        ("o", [Jo_rel8_64, Jo_rel32_64, Seto_rm8, Cmovo_r32_rm32, Cmovo_r64_rm64]),
        ("no", [Jno_rel8_64, Jno_rel32_64, Setno_rm8, Cmovno_r32_rm32, Cmovno_r64_rm64]),
        ("s", [Js_rel8_64, Js_rel32_64, Sets_rm8, Cmovs_r32_rm32, Cmovs_r64_rm64]),
        ("ns", [Jns_rel8_64, Jns_rel32_64, Setns_rm8, Cmovns_r32_rm32, Cmovns_r64_rm64]),
    ];

    // These are indexed by the width of the float, and the conversions then by that of the integer.
    pub const FLOAT_LOAD: [Form; 2] = [form(Movss_xmm_xmmm32, "movss"), form(Movsd_xmm_xmmm64, "movsd")];
    pub const FLOAT_STORE: [Form; 2] = [form(Movss_xmmm32_xmm, "movss"), form(Movsd_xmmm64_xmm, "movsd")];
    pub const BITS_TO_FLOAT: [Form; 2] = [form(Movd_xmm_rm32, "movd"), form(Movq_xmm_rm64, "movq")];
    pub const FLOAT_TO_BITS: [Form; 2] = [form(Movd_rm32_xmm, "movd"), form(Movq_rm64_xmm, "movq")];
    pub const UCOMI: [Form; 2] = [form(Ucomiss_xmm_xmmm32, "ucomiss"), form(Ucomisd_xmm_xmmm64, "ucomisd")];
    pub const SQRT: [Form; 2] = [form(Sqrtss_xmm_xmmm32, "sqrtss"), form(Sqrtsd_xmm_xmmm64, "sqrtsd")];
    pub const ROUND: [Form; 2] = [form(Roundss_xmm_xmmm32_imm8, "roundss"), form(Roundsd_xmm_xmmm64_imm8, "roundsd")];
    pub const MASK: [Form; 2] = [form(Cmpss_xmm_xmmm32_imm8, "cmpss"), form(Cmpsd_xmm_xmmm64_imm8, "cmpsd")];
    pub const FMA: [Form; 2] = [form(VEX_Vfmadd231ss_xmm_xmm_xmmm32, "vfmadd231ss"), form(VEX_Vfmadd231sd_xmm_xmm_xmmm64, "vfmadd231sd")];
    pub const RESIZE_TO: [Form; 2] = [form(Cvtsd2ss_xmm_xmmm64, "cvtsd2ss"), form(Cvtss2sd_xmm_xmmm32, "cvtss2sd")];
    pub const INT_TO_FLOAT: [[Form; 2]; 2] = [
        [form(Cvtsi2ss_xmm_rm32, "cvtsi2ssl"), form(Cvtsi2ss_xmm_rm64, "cvtsi2ssq")],
        [form(Cvtsi2sd_xmm_rm32, "cvtsi2sdl"), form(Cvtsi2sd_xmm_rm64, "cvtsi2sdq")],
    ];
    pub const FLOAT_TO_INT: [[Form; 2]; 2] = [
        [form(Cvttss2si_r32_xmmm32, "cvttss2si"), form(Cvttss2si_r64_xmmm32, "cvttss2si")],
        [form(Cvttsd2si_r32_xmmm64, "cvttsd2si"), form(Cvttsd2si_r64_xmmm64, "cvttsd2si")],
    ];

    pub const VECTOR_LOAD: Form = form(Movups_xmm_xmmm128, "movups");
    pub const VECTOR_STORE: Form = form(Movups_xmmm128_xmm, "movups");

    /// Indexed by the source's [`Width`].
    pub const ZERO_EXTEND: [Form; 4] = [
        form(Movzx_r32_rm8, "movzbl"), form(Movzx_r32_rm16, "movzwl"), form(Mov_r32_rm32, "movl"), form(Mov_r64_rm64, "movq"),
    ];
    /// Indexed by the source's [`Width`], then by [`wide`] of the destination's.
    pub const SIGN_EXTEND: [[Form; 2]; 3] = [
        [form(Movsx_r32_rm8, "movsbl"), form(Movsx_r64_rm8, "movsbq")],
        [form(Movsx_r32_rm16, "movswl"), form(Movsx_r64_rm16, "movswq")],
        [form(Mov_r32_rm32, "movl"), form(Movsxd_r64_rm32, "movslq")],
    ];
}

pub(super) use tables::*;

/// Returns the form of a vector instruction at this size and CPU level, if it has one.
pub(super) fn vector(packed: &Packed, size: Size, features: Features) -> Option<Form> {
    let (code, name) = match (features.contains(Features::V3), size) {
        (true, Size::V256) => (packed.codes[2], "v"),
        (true, _) => (packed.codes[1], "v"),
        (false, Size::V256) => return None,
        (false, _) => (packed.codes[0], ""),
    };
    let suffix = packed.name;
    let exists = code != INVALID && features.contains(packed.since);
    exists.then_some(Form { code, name, suffix })
}

/// Returns the forms of `op`, or `None` for multiplication, which cannot write to memory.
pub(super) fn alu(op: AluOp) -> Option<&'static Family> {
    [&ADD, &SUB, &AND, &OR, &XOR].get(op as usize).copied()
}

/// Returns the form that shifts by `count`, or by `cl` if that is `None`.
pub(super) fn shift(op: ShiftOp, width: Width, count: Option<u8>) -> Form {
    let (name, codes) = SHIFTS[op as usize];
    let by = count.map_or(2, |count| usize::from(count == 1));
    Sized(name, [codes[by][wide(width)]; 4]).at(width)
}

pub(super) fn wide_op(op: WideOp, width: Width) -> Form {
    WIDE[op as usize].at(width)
}

pub(super) fn float(op: FloatOp, ty: Ty) -> Form {
    FLOAT[op as usize][wide(ty.width())]
}

/// Returns the form in a column of [`CONDITIONAL`], whose mnemonic starts with `name`.
fn conditional(name: &'static str, cc: Cc, column: usize) -> Form {
    let (suffix, codes) = CONDITIONAL[cc as usize];
    let code = codes[column];
    Form { code, name, suffix }
}

/// Returns the jump on `cc`, or the unconditional one for `None`. A short jump has an 8-bit
/// distance.
pub(super) fn jump(cc: Option<Cc>, is_short: bool) -> Form {
    match cc {
        Some(cc) => conditional("j", cc, usize::from(!is_short)),
        None => form(if is_short { Jmp_rel8_64 } else { Jmp_rel32_64 }, "jmp"),
    }
}

pub(super) fn set(cc: Cc) -> Form {
    conditional("set", cc, 2)
}

pub(super) fn cmov(cc: Cc, width: Width) -> Form {
    conditional("cmov", cc, 3 + wide(width))
}
